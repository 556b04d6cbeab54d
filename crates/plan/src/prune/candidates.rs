//! What has left the set, and the reasons to spare it that lie in the run and not in the object.

use std::collections::BTreeMap;

use moorline_json::Value;
use moorline_object::{Fields, ObjectId, kinds};
use moorline_verdict::Outcome;

use crate::record::{HeldObject, Record};
use crate::{KeepReason, ObjectPlan, Release, Settings, Verdicts, set};

/// An object that is not in the set, and that the record or the last-applied annotation points to.
#[derive(Clone)]
pub struct Candidate {
    pub id: ObjectId,
    pub held: Option<HeldObject>,
    /// Why it stays, where the command knows better than the safeguards.
    pub reprieve: Option<KeepReason>,
}

/// In id order. `annotated` are the objects outside the set that `--prune-scope namespace` found.
pub fn candidates(
    release: &Release,
    record: &Record,
    objects: &[ObjectPlan],
    annotated: Vec<ObjectId>,
) -> Vec<Candidate> {
    let in_set = |id: &ObjectId| {
        objects
            .binary_search_by(|object| object.id().cmp(id))
            .is_ok()
    };
    let held = record.objects.iter().map(|held| (held.id(release), held));
    let held = held
        .filter(|(id, _)| !in_set(id))
        .map(|(id, held)| (id, Some(held.clone())));
    let all: BTreeMap<_, _> = annotated
        .into_iter()
        .map(|id| (id, None))
        .chain(held)
        .collect();
    all.into_iter()
        .map(|(id, held)| Candidate::new(id, held))
        .collect()
}

impl Candidate {
    pub(super) fn new(id: ObjectId, held: Option<HeldObject>) -> Self {
        Self {
            id,
            held,
            reprieve: None,
        }
    }

    /// Going back must not delete what was there before.
    pub fn spare_if_taken_over(&mut self) {
        if self.held.as_ref().is_some_and(|held| held.taken_over) {
            self.reprieve = Some(KeepReason::TakenOver);
        }
    }

    /// A deploy that could not create it does not delete it.
    pub fn spare_if_out_of_scope(&mut self, release: &Release, settings: &Settings) {
        if !set::admits(release, settings, &self.id) {
            let why = "it is outside this deploy's namespace; --cluster-wide would prune it";
            self.reprieve = Some(KeepReason::Deferred(why.to_owned()));
        }
    }

    /// A chart leaves out what it has for an API that does not answer.
    pub fn spare_while_unread(&mut self, api: Option<&str>) {
        if let Some(api) = api {
            let why = format!(
                "{api} does not answer, and the chart may have left it out for that; see `kubectl get apiservices`"
            );
            self.reprieve.get_or_insert(KeepReason::Deferred(why));
        }
    }

    /// Without verification, only what left the set earlier may go, and only from a healthy release.
    pub fn spare_if_unverified(&mut self, settings: &Settings, is_healthy: bool) {
        if settings.defers_pruning() && !(is_healthy && self.left_earlier()) {
            let why = "nothing was verified; the next deploy that finds the release healthy will prune it, as would --prune-when applied";
            self.reprieve
                .get_or_insert(KeepReason::Deferred(why.to_owned()));
        }
    }

    /// Whether an earlier deploy has already found it gone from the set, and kept it.
    pub fn left_earlier(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.kept)
    }
}

/// An object that is not known to work cannot stand in for a workload that does. That goes for one
/// that was written since the workload left the set, and for a workload that has no pod.
/// `is_written` says whether the verdicts are from after this deploy's writes.
pub fn spare_without_successor(
    candidates: &mut [Candidate],
    objects: &[ObjectPlan],
    is_written: bool,
    verdicts: &Verdicts,
) {
    let unproven = objects.iter().filter(|object| {
        kinds::may_serve(&object.id().kind)
            && verdicts.outcome_of(object.id()) != Some(Outcome::Passed)
    });
    let unproven: Vec<&ObjectPlan> = unproven.collect();
    let in_doubt = |object: &&&ObjectPlan| is_written && (object.writes() || has_no_pod(object));
    let for_all = unproven.iter().find(in_doubt);
    // A successor that has left the set in its turn is no better for that.
    let departed = candidates.iter().map(|candidate| candidate.id.clone());
    let departed =
        departed.filter(|id| !is_written && verdicts.outcome_of(id) != Some(Outcome::Passed));
    let doubtful = unproven
        .iter()
        .map(|object| object.id().clone())
        .chain(departed);
    let doubtful: BTreeMap<String, ObjectId> = doubtful.map(|id| (id.to_string(), id)).collect();
    for candidate in candidates {
        let mut awaited = candidate.held.iter().flat_map(|held| &held.awaits);
        let successor = for_all.map(|object| object.id());
        let successor = successor.or_else(|| awaited.find_map(|name| doubtful.get(name)));
        if let Some(id) = successor.filter(|_| kinds::may_serve(&candidate.id.kind)) {
            candidate
                .reprieve
                .get_or_insert(KeepReason::UnprovenSuccessor(id.clone()));
        }
    }
}

fn has_no_pod(object: &ObjectPlan) -> bool {
    let kind = &object.id().kind;
    let status = object
        .before
        .as_ref()
        .map_or(&Value::Null, |live| &live["status"]);
    (kind.group == "apps" || kinds::is_host_unit(kind))
        && status["readyReplicas"].count() + status["numberReady"].count() == 0
}
