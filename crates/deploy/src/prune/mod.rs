//! Removes what has left the set, and only that.

mod mass;
mod safeguards;
mod scan;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use moorline_api::{Deletion, Error, Resource, Shape};
use moorline_verdict::{GroupKind, ObjectId};
use serde_json::Value;

pub(crate) use mass::refusal as mass_prune_refusal;
pub(crate) use scan::{leftovers, protect_ejson_keys};

use crate::object::Object;
use crate::plan::Step;
use crate::record::{Holding, Record};
use crate::site::{ByName, Site, failed_to};
use crate::{Event, Fault, KeepReason, Kept, PruneScope, PruneWhen, Settings, kinds};
use safeguards::{Facts, Fate};

/// An object that is not in the set, and that the record or the last-applied annotation points to.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub(crate) id: ObjectId,
    holding: Option<Holding>,
    /// Why it stays, where the command knows better than the safeguards.
    pub(crate) reprieve: Option<KeepReason>,
}

/// An object that every safeguard lets go.
pub(crate) struct Doomed {
    pub(crate) candidate: Candidate,
    resource: Resource,
    uid: String,
}

#[derive(Default)]
pub(crate) struct Decision {
    pub(crate) doomed: Vec<Doomed>,
    pub(crate) kept: Vec<Kept>,
    /// Already gone, or no longer the release's.
    pub(crate) released: Vec<ObjectId>,
    /// Those of the kept that could not be read, and may be pruned once they can.
    unread: Vec<Candidate>,
    /// Of the kinds that were read.
    plurals: BTreeMap<GroupKind, String>,
}

/// When the decision is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    /// Before any write, only to see how much would go.
    Sizing,
    /// Before any write, as if the set's workloads had rolled out.
    Forecast,
    Pruning,
}

/// What cannot be read is kept, so a broken aggregated API need not be waited for.
const CUSTOM_KIND_PATIENCE: Duration = Duration::from_secs(10);

pub(crate) async fn candidates(
    site: &Site,
    settings: &Settings,
    steps: &[Step],
    record: &Record,
) -> Result<Vec<Candidate>, Fault> {
    let mut found: BTreeMap<ObjectId, Option<Holding>> = BTreeMap::new();
    if settings.prune_scope == PruneScope::Namespace {
        found.extend(
            scan::annotated(site, steps)
                .await?
                .into_iter()
                .map(|id| (id, None)),
        );
    }
    let in_set = |id: &ObjectId| steps.binary_search_by(|step| step.id().cmp(id)).is_ok();
    let held = record
        .holdings
        .iter()
        .map(|holding| (holding.id(site.namespace()), holding));
    found.extend(
        held.filter(|(id, _)| !in_set(id))
            .map(|(id, holding)| (id, Some(holding.clone()))),
    );
    Ok(found
        .into_iter()
        .map(|(id, holding)| Candidate {
            id,
            holding,
            reprieve: None,
        })
        .collect())
}

/// Reads the candidates afresh and applies the safeguards.
pub(crate) async fn decide(
    site: &Site,
    settings: &Settings,
    candidates: &[Candidate],
    steps: &[Step],
    moment: Moment,
) -> Decision {
    let mut by_kind: BTreeMap<&GroupKind, Vec<&Candidate>> = BTreeMap::new();
    for candidate in candidates {
        by_kind
            .entry(&candidate.id.kind)
            .or_default()
            .push(candidate);
    }
    let reads = join_all(
        by_kind
            .iter()
            .map(|(kind, candidates)| read_kind(site, settings, kind, candidates)),
    )
    .await;
    // One object can be served under two groups.
    let set_uids: BTreeSet<&str> = steps
        .iter()
        .filter_map(|step| step.live.as_deref())
        .map(Object::uid)
        .collect();
    let mut decision = Decision::default();
    for (candidates, read) in by_kind.into_values().zip(reads) {
        for candidate in candidates {
            let id = candidate.id.clone();
            let (read, live) = match &read {
                Ok(Some(read)) => match read
                    .objects
                    .get(&id.name)
                    .filter(|live| !set_uids.contains(live.uid()))
                {
                    Some(live) => (read, live),
                    None => {
                        decision.released.push(id);
                        continue;
                    }
                },
                Ok(None) => {
                    decision.released.push(id);
                    continue;
                }
                Err(error) => {
                    decision.kept.push(Kept {
                        id,
                        reason: KeepReason::Unknown(format!("it could not be read: {error}")),
                    });
                    decision.unread.push(candidate.clone());
                    continue;
                }
            };
            decision
                .plurals
                .entry(id.kind.clone())
                .or_insert_with(|| read.resource.plural.clone());
            let label = site.release.label(id.namespace.is_some());
            let facts = Facts {
                settings,
                selector: &site.selector,
                label: &label,
                crd: read.crd.as_deref(),
            };
            let fate = match (
                safeguards::fate(&id, candidate.holding.as_ref(), live, &facts),
                &candidate.reprieve,
            ) {
                (Fate::Prune, Some(reason)) => Fate::Keep(reason.clone()),
                (fate, _) => fate,
            };
            match fate {
                Fate::Keep(reason @ KeepReason::TakenOver) => {
                    decision.released.push(id.clone());
                    decision.kept.push(Kept { id, reason });
                }
                Fate::Prune => decision.doomed.push(Doomed {
                    candidate: candidate.clone(),
                    resource: read.resource.clone(),
                    uid: live.uid().to_owned(),
                }),
                Fate::Keep(reason) => decision.kept.push(Kept { id, reason }),
                Fate::Release => decision.released.push(id),
            }
        }
    }
    usage::spare_definitions(&mut decision, steps);
    if moment != Moment::Sizing && settings.prune_when == PruneWhen::Verified {
        usage::spare_what_is_used(site, &mut decision, steps, moment).await;
    }
    decision
}

/// Deletes the doomed objects, and adds each to `pruned` as it goes, so that an interrupt loses none.
pub(crate) async fn execute(
    site: &Site,
    decision: &mut Decision,
    pruned: &mut Vec<ObjectId>,
) -> Vec<Fault> {
    let deletions = decision.doomed.iter().map(|doomed| async move {
        (
            doomed,
            site.client
                .delete(
                    doomed
                        .resource
                        .at(site.namespace(), &doomed.candidate.id.name),
                    &doomed.uid,
                )
                .await,
        )
    });
    let mut results: FuturesUnordered<_> = deletions.collect();
    let mut faults = Vec::new();
    while let Some((doomed, result)) = results.next().await {
        let id = doomed.candidate.id.clone();
        match result {
            Ok(Deletion::NameTaken) => decision.released.push(id),
            Ok(Deletion::Done) => {
                let resource = format!("{}/{}", id.kind.to_string().to_lowercase(), id.name);
                site.session.emit(Event::Pruned {
                    id: id.clone(),
                    resource,
                });
                pruned.push(id);
            }
            Err(error) if error.is_forbidden() => {
                site.session.warn(format!("{id} was not pruned: {error}"));
                decision.kept.push(Kept {
                    id,
                    reason: KeepReason::Unknown("the server refused to delete it".to_owned()),
                });
            }
            Err(error) => faults.push(failed_to("prune it", &error).about(&id, None)),
        }
    }
    pruned.sort();
    faults
}

struct KindRead {
    resource: Resource,
    objects: ByName,
    crd: Option<Arc<Value>>,
}

/// `None` if the server no longer serves the kind.
async fn read_kind(
    site: &Site,
    settings: &Settings,
    kind: &GroupKind,
    candidates: &[&Candidate],
) -> Result<Option<KindRead>, Error> {
    let custom = kinds::is_custom(&kind.group);
    let site = &if custom {
        site.impatient(CUSTOM_KIND_PATIENCE)
    } else {
        site.clone()
    };
    let Some(resource) = site.catalog.find(kind).await? else {
        return Ok(None);
    };
    let names = candidates
        .iter()
        .map(|candidate| candidate.id.name.as_str())
        .collect();
    let shape = if kind.is("apps", "StatefulSet") {
        Shape::Lean
    } else {
        Shape::Metadata
    };
    let objects = site.look_up(&resource, &names, shape).await?;
    let crd = match custom && !settings.prune_data {
        // A CRD that cannot be read says nothing, and so the object is kept.
        true => {
            let name = format!("{}.{}", resource.plural, resource.group);
            site.client
                .get(
                    Resource::builtin("CustomResourceDefinition").at("", &name),
                    Shape::Metadata,
                )
                .await
                .ok()
                .flatten()
        }
        false => None,
    };
    Ok(Some(KindRead {
        resource,
        objects,
        crd: crd.map(Arc::new),
    }))
}

impl Candidate {
    /// Going back must not delete what was there before.
    pub(crate) fn spare_if_taken_over(&mut self) {
        if self
            .holding
            .as_ref()
            .is_some_and(|holding| holding.taken_over)
        {
            self.reprieve = Some(KeepReason::TakenOver);
        }
    }
}

impl Decision {
    pub(crate) fn is_unread(&self, id: &ObjectId) -> bool {
        self.unread.iter().any(|candidate| candidate.id == *id)
    }
}
