//! Decides what to do next from the file and what was seen. Nothing here does I/O.
//!
//! A run asks again after each round of steps, so every step is confirmed by observation before
//! the next, and a run that follows a killed one is like any other.

mod arrival;
mod checks;
mod departure;
mod edits;
mod effects;
mod fitness;
mod forecast;
mod founding;
mod kubelets;
mod members;
mod network;
mod preparation;
pub(crate) mod quorum;
mod reconfiguration;
mod rescue;
mod restoration;
mod step;
mod turns;
mod upgrade;
mod wording;

#[cfg(test)]
mod tests;

pub(crate) use forecast::forecast;
pub(crate) use restoration::Restoration;
pub(crate) use step::{Awaited, Cause, Change, Part, Purpose, Step};

use crate::Failure;
use crate::facts::Facts;
use crate::kubeadm::Encryption;
use crate::record::{Phase, Record};
use crate::spec::Spec;
use crate::world::{Build, Cluster, World};

/// Steps that may run at the same time; none once all is done. Or every reason not to go on.
pub(crate) type Round = Result<Vec<Step>, Vec<Failure>>;

/// A cluster that has a record, and what is wanted of it.
struct Situation<'a> {
    spec: &'a Spec,
    build: &'a Build,
    world: &'a World,
    cluster: &'a Cluster,
    record: &'a Record,
}

pub(crate) fn next(spec: &Spec, build: &Build, world: &World) -> Round {
    let busy = world
        .hosts
        .keys()
        .filter(|host| world.facts(host).is_some_and(|facts| facts.is_busy));
    let waits: Vec<_> = busy
        .map(|host| Step::Await {
            host: host.clone(),
            what: Awaited::Kubeadm,
        })
        .collect();
    if !waits.is_empty() {
        return Ok(waits);
    }
    let rescue = rescue::next(spec, build, world)?;
    if !rescue.is_empty() {
        return Ok(rescue);
    }
    let cluster = match &world.cluster {
        Ok(cluster) if !founding::is_unfinished(spec, world, cluster) => cluster,
        _ => return founding::next(spec, build, world),
    };
    let (record, change) = match &cluster.record {
        Some(record) => (record.clone(), None),
        None => {
            let (record, change) = founding::first_record(spec, world, cluster);
            (record, Some(change))
        }
    };
    let situation = Situation {
        spec,
        build,
        world,
        cluster,
        record: &record,
    };
    situation.check()?;
    let Some(change) = change else {
        return situation.next();
    };
    // What a new cluster needs first does not depend on its record.
    let besides = match change {
        Change::Found => [situation.revocation(), situation.resources()].concat(),
        _ => Vec::new(),
    };
    let record = record_step(situation.with_members()?, change);
    Ok([vec![record], besides].concat())
}

/// What the operator should know, though it stops nothing.
pub(crate) fn notices(spec: &Spec, world: &World) -> Vec<String> {
    let voters = spec.control_planes().count();
    let even = voters.is_multiple_of(2).then(|| {
        format!(
            "{voters} control planes outlast no more failures than {}; list an odd number",
            voters.saturating_sub(1)
        )
    });
    let Ok(cluster) = &world.cluster else {
        return Vec::from_iter(even);
    };
    let record = cluster.record.as_ref();
    let mut members: Vec<_> = record
        .iter()
        .flat_map(|record| record.members.keys())
        .collect();
    members.extend(cluster.nodes.keys());
    members.extend(cluster.stray_etcd_members().map(|member| &member.name));
    members.retain(|name| !name.is_empty());
    members.sort();
    members.dedup();
    let unlisted = members
        .iter()
        .filter(|name| spec.host(name).is_none() && spec.removal(name).is_none())
        .map(|name| {
            let caveat = match record.and_then(|record| record.phase(name)) {
                Some(_) => "",
                None => ", and is told of no removal until it has been listed",
            };
            format!("{name} is a member, but is in neither hosts nor remove; it stays{caveat}")
        });
    let unknown = spec
        .remove
        .iter()
        .map(|removal| &removal.name)
        .filter(|name| !members.contains(name) && cluster.etcd_member(name).is_none())
        .filter(|name| record.is_none_or(|record| !record.has_removed(name)))
        .map(|name| format!("{name} is in remove, but has never been a member"));
    // A newcomer is refused for these, but a member must not keep a repair from being made.
    let is_member =
        |host: &str| record.and_then(|record| record.phase(host)) == Some(Phase::Joined);
    let swapping = spec
        .hosts
        .iter()
        .filter(|host| is_member(&host.name))
        .filter_map(|host| {
            let problem = fitness::returning_swap(spec, Some(cluster), world.facts(&host.name)?)?;
            Some(Failure::on(&host.name, problem))
        });
    let flaws = swapping
        .chain(fitness::clones(spec, world, is_member))
        .map(|flaw| flaw.to_string());
    even.into_iter()
        .chain(unlisted)
        .chain(unknown)
        .chain(flaws)
        .collect()
}

impl Situation<'_> {
    /// The dead go first, since no control plane can join while one is missing. The living go
    /// after the joins, when their replacements are there.
    ///
    /// Settings come before an upgrade, which may not accept the old ones. Hosts join at the new
    /// version, and in time to take the pods of those that are drained.
    fn next(&self) -> Round {
        let stages: [fn(&Self) -> Round; _] = [
            |s| Ok(s.revocation()),
            |s| Ok(s.mesh_switch()),
            |s| Ok(s.policy_switch()),
            // The program takes the snapshot that comes before a removal.
            |s| Ok(s.installations()),
            |s| s.take_out(&[Cause::Dead]),
            |s| s.take_out(&[Cause::FailedJoin, Cause::Rejoin]),
            |s| Ok(s.preparations()),
            Self::update_record,
            |s| Ok(s.resources()),
            |s| Ok(s.configurations()),
            |s| Ok(s.mesh_departures()),
            |s| Ok(s.probe_pods()),
            |s| Ok(s.relabelling()),
            Self::upgrade_start,
            |s| Ok(s.encryption_start()),
            Self::etcd_stepping_stone,
            Self::new_settings,
            |s| s.encryption(Encryption::Reads),
            |s| s.encryption(Encryption::Writes),
            Self::publication,
            Self::control_plane_upgrade,
            Self::upgrade_barrier,
            Self::joins,
            |s| s.take_out(&[Cause::Removed]),
            Self::kubelets,
            Self::upgrade_end,
            |s| Ok(s.renewals()),
            |s| Ok(s.dns_spread()),
        ];
        for stage in stages {
            let steps = stage(self)?;
            if !steps.is_empty() {
                return Ok(steps);
            }
        }
        Ok(Vec::new())
    }

    fn revocation(&self) -> Vec<Step> {
        Vec::from_iter(self.cluster.has_tokens.then_some(Step::RevokeTokens))
    }

    fn resources(&self) -> Vec<Step> {
        let for_policies = self.record.network.enforces_policies;
        let is_due = !self.cluster.has_resources || self.cluster.has_policy_rights != for_policies;
        Vec::from_iter(is_due.then_some(Step::ApplyResources { for_policies }))
    }

    /// The facts of a host that was reached, and that is this cluster's or nobody's.
    fn own_facts(&self, host: &str) -> Option<&Facts> {
        let facts = self.world.facts(host)?;
        self.foreignness(host, facts).is_none().then_some(facts)
    }

    fn foreignness(&self, host: &str, facts: &Facts) -> Option<String> {
        facts.foreignness(&self.spec.name, &self.cluster.authority.digest, host)
    }
}

fn record_step(record: Record, change: Change) -> Step {
    Step::Record {
        record: Box::new(record),
        change,
    }
}
