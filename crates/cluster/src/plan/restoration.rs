//! Plans the return of a cluster from a backup: every listed control plane starts from its snapshot.

use std::collections::BTreeSet;
use std::net::SocketAddrV4;

use moorline_json::Value;
use moorline_object::Fields;

use super::{Round, Step, arrival, checks, edits, fitness, members, preparation, rescue};
use crate::Failure;
use crate::backup::Contents;
use crate::certificates::Term;
use crate::event::refuse_if_any;
use crate::facts::{Facts, Traces};
use crate::names::KUBELET_CERTIFICATE;
use crate::record::{Phase, Record};
use crate::setup::Blueprint;
use crate::spec::{Host, Role, Spec};
use crate::world::{Build, World};

/// `world` is as it was seen, and `backup.cluster` as it will be again.
pub(crate) struct Restoration<'a> {
    pub spec: &'a Spec,
    pub build: &'a Build,
    pub world: &'a World,
    pub backup: &'a Contents,
    /// The mesh files of surviving hosts, which know what has changed since the backup.
    pub meshes: &'a [Value],
}

impl Restoration<'_> {
    /// `serving` are the control planes whose etcd has a quorum, and a cluster in it.
    pub(crate) fn check(&self, serving: &[String]) -> Result<(), Vec<Failure>> {
        let (name, wanted) = (&self.backup.record.name, self.spec.version());
        if *name != self.spec.name {
            return Err(vec![Failure::new(format!(
                "the backup is of the cluster {name}, and the file is for {}",
                self.spec.name
            ))]);
        }
        let mut failures = Vec::new();
        for host in &self.spec.hosts {
            let problems = match self.world.hosts.get(&host.name) {
                Some(Ok(facts)) => self.problems(host, facts),
                _ if host.role == Role::Worker => Vec::new(),
                unknown => {
                    let cause = checks::unreachable(&host.name, unknown).message;
                    vec![format!("{cause}; {}", fencing(&host.name))]
                }
            };
            failures.extend(
                problems
                    .into_iter()
                    .map(|problem| Failure::on(&host.name, problem)),
            );
        }
        refuse_if_any(failures)?;
        if !serving.is_empty() && !self.has_begun() {
            return Err(vec![Failure::new(format!(
                "the cluster is alive: etcd has its quorum and its data on {}, so nothing is restored; \
                 replace a lost control plane with `moorline cluster apply`",
                serving.join(", ")
            ))]);
        }
        let mut failures = Vec::new();
        if let Some(own) = self
            .backup
            .cluster
            .version()
            .filter(|own| wanted < *own || wanted.minors_ahead_of(*own) > 1)
        {
            failures.push(Failure::new(format!(
                "the backup is of {own}, and kubernetesVersion is {wanted}; that may be the same, or up to one minor version later"
            )));
        }
        let running = self
            .involved()
            .filter_map(|(_, facts)| facts.version_of("kube-apiserver"))
            .max();
        // New hosts get the programs and images of the file's version, and start with the backup's.
        let needed = running.or(self.backup.cluster.version());
        if let Some(needed) = needed.filter(|needed| {
            wanted < *needed || (running.is_none() && wanted != *needed && !self.has_begun())
        }) {
            failures.push(Failure::new(format!(
                "the control planes come back with {needed}; set kubernetesVersion to that"
            )));
        }
        let (network, settings) = (&self.backup.record.network, &self.spec.settings);
        if (
            network.pod_network,
            network.service_network,
            network.mesh_network,
        ) != (
            settings.pod_network,
            settings.service_network,
            settings.mesh_network,
        ) {
            failures.push(Failure::new(
                "the file has other networks than the backup; make it agree",
            ));
        }
        let unlisted = self.record()?.members.into_iter().filter(|(name, member)| {
            member.role == Role::ControlPlane && self.spec.host(name).is_none()
        });
        failures.extend(unlisted.map(|(name, _)| {
            Failure::on(
                &name,
                format!(
                    "it is a control plane in the backup; list it, or {}",
                    fencing(&name)
                ),
            )
        }));
        refuse_if_any(failures)
    }

    /// Whether an earlier restore of this backup has started etcd.
    pub(crate) fn has_begun(&self) -> bool {
        let mut seen = self.world.hosts.values().flatten();
        seen.any(|facts| facts.restoring.as_ref() == Some(&self.backup.taken))
    }

    /// What the hosts need before etcd can start: programs, and tunnels to the new control planes.
    pub(crate) fn next(&self) -> Round {
        let has_mesh = self.spec.settings.mesh_network.is_some();
        let installations = self
            .involved()
            .filter(|(_, facts)| arrival::needs_installation(facts, self.build, has_mesh));
        let mut steps = Vec::from_iter(installations.map(|(host, _)| Step::Install {
            host: host.name.clone(),
        }));
        if steps.is_empty() {
            steps.extend(self.involved().filter_map(|(host, facts)| {
                preparation::step(self.spec, Some(&self.backup.cluster), host, facts)
            }));
        }
        if !steps.is_empty() {
            return Ok(steps);
        }
        let record = self.record()?;
        let blueprint = Blueprint {
            record: &record,
            cluster: Some(&self.backup.cluster),
            program: &self.build.digest,
            spec: self.spec,
            departed: Vec::new(),
        };
        let configure = |(host, facts): (&Host, &Facts)| {
            let setup = match facts.token {
                Some(_) => blueprint.membership(&host.name, facts),
                None => blueprint.whole(&host.name, facts, false),
            };
            let changes = setup.differences(facts);
            (!changes.is_empty()).then(|| Step::Configure {
                host: host.name.clone(),
                setup,
                token_for: None,
                changes,
                takes_over: false,
            })
        };
        Ok(self.involved().filter_map(configure).collect())
    }

    /// The backup's record, with what has happened since.
    pub(crate) fn record(&self) -> Result<Record, Vec<Failure>> {
        let mut record = self.backup.record.clone();
        let in_use = BTreeSet::from_iter(
            self.involved()
                .filter_map(|(_, facts)| facts.mesh_key.as_deref()),
        );
        let removals = self.meshes.iter().flat_map(|mesh| mesh["remove"].items());
        for (name, key) in removals.map(|entry| (entry["name"].text(), entry["publicKey"].text())) {
            if record.holder_of_key(key) == Some(name) && !in_use.contains(key) {
                record.forget(name);
            }
            if !record.bans(key) && !in_use.contains(key) && record.holder_of_key(key).is_none() {
                record
                    .removed
                    .entry(name.to_owned())
                    .or_default()
                    .mesh_keys
                    .push(key.to_owned());
            }
        }
        // A worker that was wiped joins afresh.
        let wiped = self.spec.hosts.iter().filter(|host| {
            host.role == Role::Worker
                && self
                    .world
                    .facts(&host.name)
                    .is_some_and(|facts| facts.traces == Traces::None)
        });
        let dead = self.spec.remove.iter().filter(|removal| removal.dead);
        for name in wiped
            .map(|host| &host.name)
            .chain(dead.map(|removal| &removal.name))
        {
            record.forget(name);
        }
        // Those that have a mesh address already come first, so that no other is given it.
        let mut hosts = Vec::from_iter(self.involved().map(|(host, facts)| {
            let mut nodes = self.meshes.iter().flat_map(|mesh| mesh["nodes"].items());
            let listed = nodes
                .find(|node| node["name"] == *host.name)
                .and_then(|node| node["address"].text().parse().ok());
            let recorded = record
                .members
                .get(&host.name)
                .and_then(|member| member.mesh_address);
            (
                Host {
                    mesh_address: listed.or(recorded).or(host.mesh_address),
                    ..host.clone()
                },
                facts,
            )
        }));
        hosts.sort_by_key(|(host, _)| host.mesh_address.is_none());
        for (host, facts) in hosts {
            let old = record.members.get(&host.name).cloned();
            if old
                .as_ref()
                .is_some_and(|old| old.mesh_key != facts.mesh_key)
            {
                record.forget(&host.name);
            }
            let mut member = members::newcomer(self.spec, &record, &host, facts, Phase::Joined)
                .map_err(|failure| vec![failure])?;
            // A fenced control plane does not show what it advertises.
            let kept = old
                .filter(|old| old.address == host.address)
                .and_then(|old| old.api);
            member.api = member
                .api
                .map(|api: SocketAddrV4| facts.api.or(kept).unwrap_or(api));
            record.members.insert(host.name, member);
        }
        Ok(record)
    }

    /// Every control plane, and the workers that are still nodes.
    fn involved(&self) -> impl Iterator<Item = (&Host, &Facts)> {
        let seen = self
            .spec
            .hosts
            .iter()
            .filter_map(|host| Some((host, self.world.facts(&host.name)?)));
        seen.filter(|(host, facts)| host.role == Role::ControlPlane || facts.traces == Traces::Node)
    }

    fn problems(&self, host: &Host, facts: &Facts) -> Vec<String> {
        let cluster = Some(&self.backup.cluster);
        if let Some(reason) = facts.foreignness(
            &self.spec.name,
            &self.backup.cluster.authority.digest,
            &host.name,
        ) {
            return vec![format!("the backup is not of its cluster: {reason}")];
        }
        let facts = &preparation::foreseen(self.spec, cluster, host, facts);
        let mut problems = fitness::of_any(self.spec, self.build, host, facts);
        if facts.traces == Traces::None {
            problems.extend(fitness::to_join(self.spec, cluster, host, facts));
        }
        if facts.is_busy {
            problems
                .push("another run is still at work there; try again when it has ended".to_owned());
        }
        if let Some(other) = facts
            .restoring
            .as_ref()
            .filter(|taken| **taken != self.backup.taken)
        {
            problems.push(format!(
                "it is being restored from the backup of {other}; finish that, or delete {} there",
                crate::names::RESTORE
            ));
        }
        problems.extend(edits::moved_etcd(&self.backup.cluster, facts));
        let is_needed = |term: &Term| term.is_renewable() || term.file == KUBELET_CERTIFICATE;
        if facts.can_sign() && rescue::has_expired(facts, is_needed) {
            problems.push("its certificates have expired, which may be all that is wrong; run `moorline cluster apply` first".to_owned());
        }
        problems
    }
}

/// Two clusters with one CA would each take the nodes for their own.
fn fencing(host: &str) -> String {
    format!("make sure that it is off, and put {{name: {host}, dead: true}} in remove")
}
