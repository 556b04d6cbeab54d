//! Whose turn it is to be disturbed, and whether the others can carry the cluster meanwhile.

use super::{Awaited, Round, Situation, Step, checks};
use crate::Failure;
use crate::applied::Applied;
use crate::event::refuse_if_any;
use crate::facts::Facts;
use crate::record::Phase;
use crate::spec::{Host, Role};

/// A listed member that was reached.
pub(super) struct Seen<'a> {
    pub host: &'a Host,
    pub facts: &'a Facts,
    pub applied: Applied,
}

impl Situation<'_> {
    pub(super) fn members(&self) -> impl Iterator<Item = Seen<'_>> {
        self.joined().filter_map(|host| {
            let facts = self.own_facts(&host.name)?;
            Some(Seen {
                host,
                facts,
                applied: facts.settings(self.spec, host, self.record),
            })
        })
    }

    pub(super) fn control_planes(&self) -> impl Iterator<Item = Seen<'_>> {
        self.members()
            .filter(|member| member.host.role == Role::ControlPlane)
    }

    pub(super) fn joined(&self) -> impl Iterator<Item = &Host> {
        let hosts = self.spec.hosts.iter();
        hosts.filter(|host| self.record.phase(&host.name) == Some(Phase::Joined))
    }

    /// The step of one control plane, once all others are well. One that is down already goes first.
    /// `step` is also told whether none has had its turn yet.
    pub(super) fn in_turn(&self, step: impl Fn(&Seen<'_>, bool) -> Option<Step>) -> Round {
        let is_first = self
            .control_planes()
            .all(|member| step(&member, true).is_some());
        let due = self
            .control_planes()
            .filter_map(|member| Some((member.host, step(&member, is_first)?)));
        let Some((host, step)) = due.min_by_key(|(host, _)| self.ailment(&host.name).is_none())
        else {
            return Ok(Vec::new());
        };
        if !matches!(step, Step::RenewCertificates { .. }) {
            refuse_if_any(
                self.control_planes()
                    .flat_map(|member| self.edits_by_hand(&member))
                    .collect(),
            )?;
        }
        let waits = self.waits_for_control_planes(&host.name)?;
        Ok(if waits.is_empty() { vec![step] } else { waits })
    }

    pub(super) fn waits_for_control_planes(&self, except: &str) -> Round {
        let is_listed = |id: &String| {
            let mut listed = self.spec.control_planes();
            listed.any(|host| {
                self.cluster
                    .etcd_member(&host.name)
                    .is_some_and(|member| member.id == *id)
            })
        };
        let unlisted = self
            .cluster
            .etcd
            .iter()
            .filter(|member| !is_listed(&member.id));
        refuse_if_any(unlisted.map(|member| Failure::new(format!(
            "control planes change only while all are listed, and the etcd member {} is not; list it, or remove it in an apply of its own",
            member.label()
        ))).collect())?;
        let others = self
            .spec
            .control_planes()
            .filter(|host| host.name != except && self.cluster.etcd_member(&host.name).is_some());
        self.waits_for(others, |host| self.ailment(host))
    }

    pub(super) fn waits_for<'a>(
        &self,
        hosts: impl Iterator<Item = &'a Host>,
        problem: impl Fn(&str) -> Option<String>,
    ) -> Round {
        let (reached, unreached): (Vec<_>, Vec<_>) =
            hosts.partition(|host| self.own_facts(&host.name).is_some());
        let refusal = |host: &&Host| {
            let name = &host.name;
            let cause = checks::unreachable(name, self.world.hosts.get(name)).message;
            Failure::on(
                name,
                format!(
                    "{cause}. No host is changed while it is away: bring it back, or put {{name: {name}, dead: true}} in remove"
                ),
            )
        };
        refuse_if_any(unreached.iter().map(refusal).collect())?;
        let wait = |host: &&Host| {
            Some(Step::Await {
                host: host.name.clone(),
                what: Awaited::Health(problem(&host.name)?),
            })
        };
        Ok(reached.iter().filter_map(wait).collect())
    }

    fn ailment(&self, control_plane: &str) -> Option<String> {
        let api = self
            .record
            .members
            .get(control_plane)
            .and_then(|member| member.api);
        if !self
            .cluster
            .etcd_member(control_plane)
            .is_some_and(|member| member.is_healthy_voter())
        {
            return Some("its etcd is not a healthy voter".to_owned());
        }
        let is_ready = api.is_some_and(|api| self.cluster.ready_api_servers.contains(&api));
        (!is_ready).then(|| "its API server is not ready".to_owned())
    }
}
