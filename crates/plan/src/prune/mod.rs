//! Decides what may go.
//!
//! Every deletion, by a prune, a rollback, a forced replace or an uninstall, passes the same guard. It
//! asks about the object itself (`safeguards`), what goes with it (`dependents`) and what still needs
//! it (`usage`). Each question first says what it needs to have listed.

mod candidates;
mod dependents;
mod gaps;
mod kept;
mod mass;
mod order;
mod rivalry;
mod safeguards;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, ObjectId, Resource, Shape, kinds};
use safeguards::{Facts, Fate};

use crate::record::{HeldObject, Record};
use crate::set::Method;
use crate::{ObjectPlan, Release, Settings};

pub use candidates::{Candidate, candidates, spare_without_successor};
pub use dependents::Operated;
pub use gaps::Gaps;
pub(crate) use gaps::is_directory;
pub use kept::{KeepReason, Kept};
pub use mass::refusal as mass_prune_refusal;
pub use rivalry::{Extent, Rivalry, without_addresses_of};
pub(crate) use safeguards::keep_mark;
pub use safeguards::{NEVER_PRUNED, held_by_finalizers};

/// A candidate as it is now.
pub struct Found {
    pub resource: Resource,
    pub live: Arc<Value>,
    /// The definition of a custom kind, if it matters and could be read.
    pub crd: Option<Arc<Value>>,
}

/// Why something could not be read.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Unreadable {
    pub is_forbidden: bool,
    pub message: String,
}

/// A list that the guard needs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Search {
    pub resource: Resource,
    /// `None` for all.
    pub namespace: Option<String>,
    pub shape: Shape,
}

pub type Listings = BTreeMap<Search, Result<Vec<Value>, Unreadable>>;

/// An object that the guard has so far let go.
pub struct Doomed {
    pub candidate: Candidate,
    pub resource: Resource,
    pub live: Arc<Value>,
    /// What the garbage collector would delete after it.
    takes: Vec<ObjectId>,
}

#[derive(Default)]
pub struct Decision {
    pub doomed: Vec<Doomed>,
    pub kept: Vec<Kept>,
    /// Already gone, or no longer the release's.
    pub released: Vec<ObjectId>,
    /// Those of the kept that could not be read, and may be pruned once they can.
    unread: Vec<Candidate>,
    /// Those of the kept that could, since what they name has to stay too.
    survivors: Vec<(ObjectId, Arc<Value>)>,
    /// Of the kinds that were read.
    plurals: BTreeMap<GroupKind, String>,
}

/// When the decision is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// Before any write, only to see how much would go.
    Sizing,
    /// As if the set's workloads had rolled out.
    Forecast,
    Pruning,
}

impl Decision {
    /// Judges each candidate by itself. `None` stands for one that is gone.
    pub fn new(
        release: &Release,
        settings: &Settings,
        objects: &[ObjectPlan],
        found: Vec<(&Candidate, Result<Option<Found>, Unreadable>)>,
    ) -> Self {
        // One object can be served under two groups.
        let declared = objects.iter().filter_map(|object| object.before.as_deref());
        let declared: BTreeSet<&str> = declared.map(Fields::uid).collect();
        let mut decision = Self::default();
        for (candidate, found) in found {
            match found {
                Ok(Some(found)) if !declared.contains(found.live.uid()) => {
                    decision.judge(release, settings, candidate, found);
                }
                Ok(_) => decision.released.push(candidate.id.clone()),
                Err(error) => {
                    decision.kept.push(Kept {
                        id: candidate.id.clone(),
                        reason: KeepReason::Unknown(format!("it could not be read: {error}")),
                    });
                    decision.unread.push(candidate.clone());
                }
            }
        }
        decision.spare_definitions(objects);
        decision
    }

    /// Judges a forced replace. The object comes back, so only what would not counts.
    pub fn of_replace(settings: &Settings, object: &ObjectPlan) -> Option<Self> {
        let (id, live) = (object.id(), object.before.clone()?);
        let crd = object.declared.served.crd.as_deref();
        let loses_data = !settings.prune_data && safeguards::may_hold_data(id, &live, crd);
        // The annotation that asks for the replace outranks our own against pruning.
        let is_forced = object.declared.method == Method::ReplaceForce;
        // A run that is to be made afresh each time is nothing to keep.
        let is_turnover = is_forced && kinds::runs_once(&id.kind);
        let own = safeguards::untouchable(id, &live)
            .filter(|why| !is_turnover && (!is_forced || *why != KeepReason::OptedOut));
        let reason = own.or(loses_data.then_some(KeepReason::Data));
        let doomed = Doomed {
            candidate: Candidate::new(id.clone(), None),
            resource: object.declared.resource().clone(),
            live,
            takes: Vec::new(),
        };
        let mut decision = Self {
            doomed: vec![doomed],
            ..Self::default()
        };
        decision.spare(|_| reason.clone());
        Some(decision)
    }

    pub fn is_unread(&self, id: &ObjectId) -> bool {
        self.unread.iter().any(|candidate| candidate.id == *id)
    }

    /// What is deleted, and held by its finalizers.
    pub fn lingering(&self) -> impl Iterator<Item = &Kept> {
        self.kept
            .iter()
            .filter(|kept| matches!(kept.reason, KeepReason::Terminating(_)))
    }

    /// The record that an uninstall leaves, so that a later one finds what was kept.
    pub fn what_stays(&self, release: &Release, record: &Record) -> Record {
        let kept = self.kept.iter().filter(|kept| !kept.reason.is_final());
        let kept: BTreeSet<&ObjectId> = kept.map(|kept| &kept.id).collect();
        let staying = record
            .objects
            .iter()
            .filter(|held| kept.contains(&held.id(release)));
        Record {
            objects: staying
                .map(|held| HeldObject {
                    kept: true,
                    ..held.clone()
                })
                .collect(),
            uninstalling: true,
            project: record.project.clone(),
            ..Record::default()
        }
    }

    fn judge(
        &mut self,
        release: &Release,
        settings: &Settings,
        candidate: &Candidate,
        found: Found,
    ) {
        let id = candidate.id.clone();
        let plural = found.resource.plural.clone();
        self.plurals.insert(id.kind.clone(), plural);
        let facts = Facts {
            settings,
            selector: &release.selector,
            label: &release.label(id.namespace.as_deref()),
            crd: found.crd.as_deref(),
        };
        let reason = match safeguards::fate(&id, candidate.held.as_ref(), &found.live, &facts) {
            Fate::Release => return self.released.push(id),
            Fate::Keep(reason) => Some(reason),
            Fate::Prune => candidate.reprieve.clone().or_else(|| {
                let heir = settings.declared_elsewhere.get(&candidate.id)?;
                Some(KeepReason::Deferred(format!(
                    "it moves to the release {heir}"
                )))
            }),
        };
        let Some(reason) = reason else {
            return self.doomed.push(Doomed {
                candidate: candidate.clone(),
                resource: found.resource,
                live: found.live,
                takes: Vec::new(),
            });
        };
        if matches!(reason, KeepReason::TakenOver | KeepReason::ChartDefinition) {
            self.released.push(id.clone());
        }
        self.survivors.push((id.clone(), found.live));
        self.kept.push(Kept { id, reason });
    }

    /// Keeps the doomed for which there is a reason, and says whether there were any.
    fn spare(&mut self, reason: impl Fn(&Doomed) -> Option<KeepReason>) -> bool {
        let before = self.kept.len();
        self.doomed.retain(|doomed| {
            let Some(reason) = reason(doomed) else {
                return true;
            };
            let id = doomed.candidate.id.clone();
            self.survivors.push((id.clone(), doomed.live.clone()));
            self.kept.push(Kept { id, reason });
            false
        });
        self.kept.len() > before
    }

    /// What runs a custom resource's finalizer, and all that it needs for that, may be leaving too.
    pub fn wait_for_finalizers(&mut self) {
        let lingering = self
            .lingering()
            .find(|kept| kinds::is_custom(&kept.id.kind.group));
        if let Some(id) = lingering.map(|kept| kept.id.clone()) {
            self.spare(|_| {
                let why = format!("{id} may need it to finish its own deletion");
                Some(KeepReason::Deferred(why))
            });
        }
    }

    /// A workload that waits for its successor must go on working, with its Service and its rights.
    pub fn keep_together(&mut self) {
        let waiting = self
            .kept
            .iter()
            .find(|kept| matches!(kept.reason, KeepReason::UnprovenSuccessor(_)));
        if let Some(reason) = waiting.map(|kept| kept.reason.clone()) {
            self.spare(|_| Some(reason.clone()));
        }
    }
}

/// The first few, and how many more there are.
pub fn named<'a>(ids: impl ExactSizeIterator<Item = &'a ObjectId>) -> String {
    const NAMED: usize = 8;
    let more = match ids.len().saturating_sub(NAMED) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let names: Vec<String> = ids.take(NAMED).map(ToString::to_string).collect();
    names.join(", ") + &more
}
