//! Sets hosts up, and joins them.

use super::{Awaited, Round, Situation, Step, quorum};
use crate::Failure;
use crate::facts::{Facts, Traces};
use crate::names;
use crate::record::Phase;
use crate::setup::Blueprint;
use crate::spec::{Host, Role};
use crate::world::Build;

const WAVES: usize = 10;

pub(super) fn needs_installation(facts: &Facts, build: &Build, needs_key: bool) -> bool {
    facts.program.as_ref() != Some(&build.digest) || (needs_key && facts.mesh_key.is_none())
}

impl Situation<'_> {
    pub(super) fn installations(&self) -> Vec<Step> {
        let has_mesh = self.spec.settings.mesh_network.is_some();
        let is_needed = |host: &&String| {
            let Some(facts) = self.own_facts(host) else {
                return false;
            };
            match (self.spec.host(host), self.cause(host)) {
                (Some(_), None) => needs_installation(facts, self.build, has_mesh),
                // The program does the reset.
                (_, Some(_)) => {
                    self.has_remains(host, facts) && needs_installation(facts, self.build, false)
                }
                (None, None) => false,
            }
        };
        let hosts = self.world.hosts.keys().filter(is_needed);
        hosts
            .map(|host| Step::Install { host: host.clone() })
            .collect()
    }

    pub(super) fn configurations(&self) -> Vec<Step> {
        let is_gone = |name: &&String| {
            !self.record.members.contains_key(*name) && !self.cluster.nodes.contains_key(*name)
        };
        let named = self.spec.remove.iter().map(|removal| &removal.name);
        let mut departed: Vec<_> = self
            .record
            .removed
            .keys()
            .chain(named)
            .filter(is_gone)
            .map(String::as_str)
            .collect();
        departed.sort_unstable();
        departed.dedup();
        let blueprint = Blueprint {
            record: self.record,
            cluster: Some(self.cluster),
            program: &self.build.digest,
            spec: self.spec,
            departed,
        };
        let members = self.record.members.keys();
        let configurations = members.filter_map(|host| self.configuration(&blueprint, host));
        let (restarts, mut steps): (Vec<_>, Vec<_>) =
            configurations.partition(|step| self.is_restart(step));
        // The tunnels come up everywhere before the first route moves.
        let is_takeover = |step: &Step| {
            matches!(
                step,
                Step::Configure {
                    takes_over: true,
                    ..
                }
            )
        };
        if !steps.iter().all(is_takeover) {
            steps.retain(|step| !is_takeover(step));
        }
        steps.extend(self.first_wave(restarts, (self.record.members.len() / WAVES).max(1)));
        let is_harmless = |step: &Step| matches!(step, Step::Label { stops, starts, .. } if stops.is_empty() && starts.is_empty());
        steps.extend(
            self.spec
                .hosts
                .iter()
                .filter_map(|host| self.labels(host))
                .filter(is_harmless),
        );
        steps
    }

    /// Labels that move host units change on one host at a time.
    pub(super) fn relabelling(&self) -> Vec<Step> {
        self.first_wave(
            self.spec
                .hosts
                .iter()
                .filter_map(|host| self.labels(host))
                .collect(),
            1,
        )
    }

    /// So many of the workers' steps; once there are none, that of one control plane.
    fn first_wave(&self, steps: Vec<Step>, size: usize) -> Vec<Step> {
        let is_worker = |step: &Step| {
            let member = step.host().and_then(|host| self.record.members.get(host));
            member.is_some_and(|member| member.role == Role::Worker)
        };
        let (workers, others): (Vec<_>, Vec<_>) = steps.into_iter().partition(is_worker);
        match workers.is_empty() {
            true => others.into_iter().take(1).collect(),
            false => workers.into_iter().take(size).collect(),
        }
    }

    /// Whether it interrupts the services of a member that is at work.
    fn is_restart(&self, step: &Step) -> bool {
        let Step::Configure {
            host,
            setup,
            takes_over: false,
            ..
        } = step
        else {
            return false;
        };
        self.own_facts(host)
            .is_some_and(|facts| setup.has_joined && facts.token.is_some() && setup.restarts(facts))
    }

    /// One control plane at most, and every worker.
    pub(super) fn joins(&self) -> Round {
        let joining = || {
            self.spec
                .hosts
                .iter()
                .filter(|host| self.record.phase(&host.name) == Some(Phase::Joining))
        };
        let has_begun = |host: &&Host| {
            self.own_facts(&host.name)
                .is_none_or(|facts| facts.traces != Traces::None)
        };
        let waits: Vec<_> = joining()
            .filter(has_begun)
            .map(|host| Step::Await {
                host: host.name.clone(),
                what: Awaited::Membership,
            })
            .collect();
        if !waits.is_empty() {
            return Ok(waits);
        }
        let control_plane = joining().find(|host| host.role == Role::ControlPlane);
        if let Some((host, objection)) =
            control_plane.and_then(|host| Some((host, self.objection_to_join()?)))
        {
            let message = format!("it cannot join while {objection}; repair or remove that first");
            return Err(vec![Failure::on(&host.name, message)]);
        }
        let workers = joining().filter(|host| host.role == Role::Worker);
        let join = |host: &Host| Step::Join {
            host: host.name.clone(),
            api: self
                .record
                .members
                .get(&host.name)
                .and_then(|member| member.api),
        };
        Ok(control_plane.into_iter().chain(workers).map(join).collect())
    }

    fn objection_to_join(&self) -> Option<String> {
        quorum::objection_to_join(&self.cluster.etcd).or_else(|| {
            self.record.members.iter().find_map(|(name, member)| {
                let api = member.api?;
                let has_begun = self.cluster.etcd_member(name).is_some();
                if has_begun && !self.cluster.ready_api_servers.contains(&api) {
                    return Some(format!("the API server of {name} is not ready"));
                }
                // A member that cannot be told of the newcomer could not reach it, and one that
                // cannot be seen may be joining.
                let must_be_seen = member.mesh_address.is_some() || member.phase == Phase::Joining;
                (must_be_seen && self.own_facts(name).is_none())
                    .then(|| format!("{name} cannot be reached"))
            })
        })
    }

    fn configuration(&self, blueprint: &Blueprint<'_>, host: &str) -> Option<Step> {
        let facts = self.own_facts(host)?;
        let phase = self.record.phase(host)?;
        // Its pods have a network, and that is not the mesh.
        let is_taken_on = self.record.network.mesh_network.is_some()
            && self
                .cluster
                .nodes
                .get(host)
                .is_some_and(|node| node.is_ready)
            && !facts.files.contains_key(names::MESH_CNI);
        let (setup, token_for) = if self.spec.host(host).is_some() {
            // Such a host first gets tunnels alone, as one does that is about to join.
            let has_joined = phase == Phase::Joined
                && (!is_taken_on || facts.files.contains_key(names::MESH_FILE));
            let node = self.cluster.nodes.get(host).filter(|_| has_joined);
            let has_token = |uid: &&String| {
                facts.token.as_ref().is_some_and(|token| {
                    token.node_uid == **uid && !token.is_nearly_spent(self.world.now)
                })
            };
            let token_for = node.map(|node| &node.uid).filter(|uid| !has_token(uid));
            (blueprint.whole(host, facts, has_joined), token_for.cloned())
        } else if phase != Phase::Leaving && facts.identity.is_some() && facts.program.is_some() {
            (blueprint.membership(host, facts), None)
        } else {
            return None;
        };
        let mut changes = setup.differences(facts);
        changes.extend(token_for.iter().map(|_| "its agent's token".to_owned()));
        let host = host.to_owned();
        let takes_over = is_taken_on && setup.has_joined && setup.restarts(facts);
        (!changes.is_empty()).then_some(Step::Configure {
            host,
            setup,
            token_for,
            changes,
            takes_over,
        })
    }

    fn labels(&self, host: &Host) -> Option<Step> {
        let node = self.cluster.nodes.get(&host.name)?;
        let is_current = node.own_labels.iter().eq(host.labels.keys())
            && host
                .labels
                .iter()
                .all(|(key, value)| node.labels.get(key) == Some(value));
        if is_current {
            return None;
        }
        let mut labels = node.labels.clone();
        labels.retain(|key, _| !node.own_labels.contains(key));
        labels.extend(host.labels.clone());
        let [before, after] = [&node.labels, &labels].map(|labels| moorline_hostunit::Node {
            name: host.name.clone(),
            labels: moorline_json::json!(labels),
            machine_id: node.machine_id.clone(),
            is_cordoned: false,
        });
        let only_on = |one, other| {
            let units = self
                .cluster
                .host_units
                .iter()
                .filter(|(_, spec)| spec.matches(one) && !spec.matches(other));
            units
                .map(|(object, spec)| (object.clone(), spec.unit.clone()))
                .collect()
        };
        Some(Step::Label {
            host: host.name.clone(),
            labels: host.labels.clone(),
            stops: only_on(&before, &after),
            starts: only_on(&after, &before),
        })
    }
}
