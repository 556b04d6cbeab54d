//! Where each node stands with a HostUnit, and which nodes go next.

mod admission;
mod bystanders;
mod placed;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use moorline_json::Value;

use crate::{Entry, Node, Pace, Phase, Report, Spec, Status, lease};
pub use admission::{MaxUnavailable, advance};
pub use bystanders::Bystanders;

/// A Node and its agent's report.
pub struct Member<'a> {
    pub node: Node,
    pub report: Report<'a>,
    /// When the report ceases to count, or why it does not count now.
    pub valid_until: Result<Timestamp, String>,
    /// It has been silent for so long that its lease has run out too.
    is_long_gone: bool,
}

/// One HostUnit across the nodes.
pub struct Rollout<'a> {
    /// The HostUnit's name.
    pub object: String,
    pub spec: Spec,
    pub revision: String,
    pub status: Status,
    /// The nodes that match, and those that have the unit or are giving it up, in name order.
    pub places: Vec<Place<'a>>,
}

pub struct Place<'a> {
    pub member: &'a Member<'a>,
    /// If not, the node is to give the unit up.
    pub matches: bool,
    pub admitted: bool,
    pub entry: Entry,
    pub standing: Standing,
    /// The unit is unchanged, and has not been ready since its node took the set's change.
    is_exposed: bool,
    /// The unit is for one node, and another has yet to give it up.
    is_held_back: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// No live agent vouches for the node.
    Silent,
    /// Its agent has not yet seen this revision.
    Unaware,
    /// It waits to be admitted.
    Queued,
    /// It has taken this revision, or is admitted to it.
    At(Phase),
}

/// How a set's HostUnits get on together. One that is itself through still waits for the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SetProgress {
    /// Pairs of a unit and a node.
    pub done: i64,
    /// It has halted, or every node that can be heard has had its turn.
    pub is_at_rest: bool,
}

impl SetProgress {
    pub fn of<'a>(set: impl Iterator<Item = &'a Rollout<'a>> + Clone) -> Self {
        let done = set
            .clone()
            .flat_map(|rollout| &rollout.places)
            .filter(|place| place.is_done())
            .count();
        let mut under_way = set.clone().filter(|rollout| rollout.is_under_way());
        Self {
            done: done.try_into().unwrap_or(i64::MAX),
            is_at_rest: set.clone().any(Rollout::is_halted)
                || under_way.all(Rollout::has_run_its_course),
        }
    }
}

/// Both lists are in name order. A report without a Node, or of an earlier Node of its name, is a leftover.
pub fn members<'a>(
    nodes: &[Arc<Value>],
    reports: &'a [Arc<Value>],
    now: Timestamp,
) -> Vec<Member<'a>> {
    let reports: BTreeMap<&str, &Value> = reports
        .iter()
        .filter_map(|report| Some((report["metadata"]["name"].as_str()?, &**report)))
        .collect();
    let member = |node: &Arc<Value>| {
        let is_its_own = |report: &&Value| {
            let owner = &report["metadata"]["ownerReferences"][0]["uid"];
            owner.is_null() || *owner == node["metadata"]["uid"]
        };
        let node = Node::of(node);
        let report = Report::new(reports.get(node.name.as_str()).copied().filter(is_its_own));
        Member {
            node,
            report,
            valid_until: report.valid_until(now),
            is_long_gone: report
                .heartbeat()
                .parse()
                .is_ok_and(|last| now.duration_since(last).unsigned_abs() > 2 * lease::EXPIRY)
                && report.valid_until(now).is_err(),
        }
    };
    nodes.iter().map(member).collect()
}

impl<'a> Rollout<'a> {
    pub fn of(object: &Value, members: &'a [Member<'a>]) -> Result<Self, serde_json::Error> {
        let (spec, status) = (Spec::of(object)?, Status::of(object));
        let (name, revision) = (
            object["metadata"]["name"].as_str().unwrap_or_default(),
            spec.revision(),
        );
        let place = |member: &'a Member<'a>| {
            if spec.is_placed() {
                return placed::place(
                    member,
                    name,
                    &revision,
                    spec.rollout == Pace::Immediate || status.admits(&revision, &member.node.name),
                );
            }
            let matches = spec.matches(&member.node);
            let entry = member
                .report
                .entry(name)
                .filter(|it| !(it.placed && member.is_long_gone));
            // One that has given the unit up counts until the end, since that may have broken another.
            let has_left = !matches && entry.is_none();
            let had_turn =
                status.revision == revision && status.admitted.contains(&member.node.name);
            if has_left && !had_turn {
                return None;
            }
            let entry = entry.unwrap_or_default();
            let admitted =
                spec.rollout == Pace::Immediate || status.admits(&revision, &member.node.name);
            let is_withdrawing = !matches && admitted && entry.revision.is_empty();
            let standing = match () {
                () if member.valid_until.is_err() => Standing::Silent,
                () if has_left => Standing::At(Phase::Ready),
                () if matches && entry.revision == revision => Standing::At(entry.phase),
                () if is_withdrawing => Standing::At(entry.phase.max(Phase::Pending)),
                () if admitted => Standing::At(Phase::Pending),
                () if entry.awaits.as_ref() == Some(&revision) => Standing::Queued,
                () => Standing::Unaware,
            };
            Some(Place {
                member,
                matches,
                admitted,
                entry,
                standing,
                is_exposed: false,
                is_held_back: false,
            })
        };
        let mut places: Vec<Place<'a>> = members.iter().filter_map(place).collect();
        if spec.machine_id.is_some() && places.iter().any(|it| !it.matches && !it.is_done()) {
            // Nor do the others give it up while that cannot be seen through.
            let is_blocked = places
                .iter()
                .any(|it| !it.matches && it.standing == Standing::Silent);
            places
                .iter_mut()
                .for_each(|it| it.is_held_back = (it.matches || is_blocked) && !it.admitted);
        }
        Ok(Self {
            object: name.to_owned(),
            spec,
            revision,
            status,
            places,
        })
    }

    /// Whether some nodes are not admitted yet.
    pub fn is_under_way(&self) -> bool {
        self.spec.rollout == Pace::Gradual
            && !(self.status.complete && self.status.revision == self.revision)
    }

    /// Whether every node that can be heard has finished.
    fn has_run_its_course(&self) -> bool {
        self.places.iter().all(|place| {
            place.is_done() || place.is_held_back || place.standing == Standing::Silent
        })
    }

    /// Whether a node that was let in has failed or gone silent, for which the change may be to blame.
    pub fn is_halted(&self) -> bool {
        let is_casualty = |place: &Place<'_>| {
            place.admitted && (place.is_troubled() || place.standing == Standing::Silent)
        };
        let is_harmed = |place: &Place<'_>| place.is_exposed && place.is_troubled();
        (self.is_under_way() && self.places.iter().any(is_casualty))
            || self.places.iter().any(is_harmed)
    }
}

/// Why a placed unit has no node, as the agent that places tells it of this revision.
pub fn unplaced(rollout: &Rollout<'_>, members: &[Member<'_>]) -> Option<String> {
    let mut told = members
        .iter()
        .filter(|it| it.valid_until.is_ok())
        .filter_map(|it| it.report.unplaced(&rollout.object));
    told.find(|it| it.revision == rollout.revision)
        .map(|it| it.reason)
}

/// Whether any agent places units.
pub fn has_placer(members: &[Member<'_>]) -> bool {
    members
        .iter()
        .any(|it| it.valid_until.is_ok() && it.report.is_of_the_placer())
}

impl Place<'_> {
    pub fn node(&self) -> &str {
        &self.member.node.name
    }

    pub fn is_done(&self) -> bool {
        matches!(
            self.standing,
            Standing::At(Phase::Ready | Phase::Unverified)
        )
    }

    pub fn is_troubled(&self) -> bool {
        matches!(self.standing, Standing::At(Phase::Failing | Phase::Failed))
    }
}
