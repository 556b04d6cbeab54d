//! Lets a set's HostUnits onto the nodes, a few nodes at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use moorline_api::Error;
use moorline_hostunit::rollout::{Bystanders, MaxUnavailable, Place, Rollout, SetProgress};
use moorline_hostunit::{GROUP, REPORT_KIND, Spec, Status, rollout};
use moorline_json::{Value, json};
use moorline_object::{Fields, GroupKind, ObjectId, Resource, Shape};
use moorline_plan::ObjectPlan;
use moorline_verdict::{Filter, Query, Selector, annotations};

use crate::site::Site;
use crate::watch::Observer;

#[derive(Default)]
pub(super) struct Waves {
    units: BTreeMap<ObjectId, Unit>,
    stable_for: Option<Duration>,
    /// Those whose failures this run has asked the agents to try again.
    retried: BTreeSet<ObjectId>,
    bystanders: Bystanders,
    pub(super) progress: SetProgress,
    /// For each that is being withdrawn, what it waits for; `None` once it is gone from every node.
    pub(super) withdrawals: BTreeMap<ObjectId, Option<Remains>>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Remains {
    /// The nodes that are next to give a unit up, each with what is known of it.
    pub(super) nodes: Vec<String>,
    /// Only someone on a node can move it on.
    pub(super) is_stuck: bool,
}

struct Unit {
    resource: Resource,
    /// What we wrote, which is all that we may admit nodes to.
    written: Arc<Value>,
    limit: MaxUnavailable,
}

struct Change {
    id: ObjectId,
    status: Status,
    /// The version on which the decision rests.
    version: Value,
    is_retry: bool,
}

/// Not the manager of our applies, which would otherwise remove the status.
const MANAGER: &str = "moorline-rollout";
const PARALLEL_WRITES: usize = 16;

impl Waves {
    pub(super) fn new<'a>(
        units: impl Iterator<Item = (&'a ObjectPlan, &'a Arc<Value>)>,
        stable_for: Option<Duration>,
    ) -> Self {
        let unit = |(object, live): (&ObjectPlan, &Arc<Value>)| {
            let resource = object.declared.resource().clone();
            (object.id().clone(), Unit::new(resource, live.clone()))
        };
        Self {
            units: units.map(unit).collect(),
            stable_for,
            ..Self::default()
        }
    }

    /// Takes on a HostUnit that has been made to match no node.
    pub(super) fn withdraw(&mut self, id: &ObjectId, resource: Resource, written: Arc<Value>) {
        self.units.insert(id.clone(), Unit::new(resource, written));
        self.withdrawals
            .insert(id.clone(), Some(Remains::default()));
    }

    /// Call before the withdrawn are deleted.
    pub(super) fn forget_withdrawals(&mut self) {
        let withdrawn = std::mem::take(&mut self.withdrawals);
        self.units.retain(|id, _| !withdrawn.contains_key(id));
    }

    /// Admits the nodes whose turn has come. `None` if there was nothing to write; else what failed.
    pub(super) async fn advance(
        &mut self,
        site: &Site,
        observer: &Observer,
        has_failed: bool,
    ) -> Option<Vec<(ObjectId, Error)>> {
        if self.units.is_empty() {
            return None;
        }
        let changes = self.plan(site, observer, has_failed)?;
        let results = self.write(site, changes).await;
        let mut failures = Vec::new();
        let mut wrote = false;
        for (Change { id, is_retry, .. }, result) in results {
            match result {
                Ok(object) => {
                    observer.note_written(&id, &Arc::new(object));
                    self.retried.extend(is_retry.then_some(id));
                    wrote = true;
                }
                // The watch is about to bring the newer object.
                Err(error) if error.is_conflict() => {}
                Err(error) => failures.push((id, error)),
            }
        }
        (wrote || !failures.is_empty()).then_some(failures)
    }

    /// For a deploy that does not verify, and so cannot know when to go on.
    pub(super) async fn admit_all(&self, site: &Site) -> Vec<(ObjectId, Error)> {
        let change = |(id, unit): (&ObjectId, &Unit)| {
            let before = Status::of(&unit.written);
            let status = before.clone().completed(Spec::of(&unit.written).ok()?);
            (status != before).then(|| Change {
                id: id.clone(),
                status,
                version: Value::Null,
                is_retry: false,
            })
        };
        let changes: Vec<Change> = self.units.iter().filter_map(change).collect();
        if !changes.is_empty() {
            site.session
                .warn("Without verification, changed units go to all nodes at once.");
        }
        let results = self.write(site, changes).await.into_iter();
        results
            .filter_map(|(change, result)| Some((change.id, result.err()?)))
            .collect()
    }

    /// `None` while anything is unknown, or is not what we wrote; the judges tell of that.
    fn plan(&mut self, site: &Site, observer: &Observer, has_failed: bool) -> Option<Vec<Change>> {
        let find = |kind, filter| {
            observer
                .find(&Query {
                    kind,
                    namespace: None,
                    filter,
                })
                .ok()
        };
        let all = |group, kind| {
            find(
                GroupKind::new(group, kind),
                Filter::Labels(Selector::default()),
            )
        };
        let (nodes, reports) = (all("", "Node")?, all(GROUP, REPORT_KIND)?);
        let members = rollout::members(&nodes, &reports, site.client.server_time());
        let (mut set, mut versions) = (Vec::new(), Vec::new());
        for (id, unit) in &self.units {
            let live = find(id.kind.clone(), Filter::Name(id.name.clone()))?.pop()?;
            if live.uid() != unit.written.uid() || live["spec"] != unit.written["spec"] {
                return None;
            }
            set.push((Rollout::of(&live, &members).ok()?, unit.limit));
            versions.push(live["metadata"]["resourceVersion"].clone());
        }
        self.bystanders
            .expose(set.iter_mut().map(|(rollout, _)| rollout));
        self.progress = SetProgress::of(set.iter().map(|(rollout, _)| rollout));
        self.progress.is_at_rest |= has_failed;
        for (id, (rollout, _)) in self.units.keys().zip(&set) {
            self.withdrawals
                .entry(id.clone())
                .and_modify(|remains| *remains = Remains::of(rollout));
        }
        let is_out = set.iter().all(|(rollout, _)| !rollout.is_under_way());
        let mut changes = Vec::new();
        for (((id, version), (rollout, _)), mut status) in self
            .units
            .keys()
            .zip(versions)
            .zip(&set)
            .zip(rollout::advance(&set, has_failed))
        {
            let is_due =
                (is_out || rollout.is_halted()) && !has_failed && !self.retried.contains(id);
            let is_retry = is_due && rollout.places.iter().any(Place::is_troubled);
            status.retry = status.retry.saturating_add(is_retry.into());
            if status != rollout.status {
                status.stable_millis = self
                    .stable_for
                    .and_then(|time| time.as_millis().try_into().ok());
                changes.push(Change {
                    id: id.clone(),
                    status,
                    version,
                    is_retry,
                });
            }
        }
        Some(changes)
    }

    async fn write(
        &self,
        site: &Site,
        changes: Vec<Change>,
    ) -> Vec<(Change, Result<Value, Error>)> {
        let writes = changes.into_iter().filter_map(|change| {
            let unit = self.units.get(&change.id)?;
            let mut patch =
                json!({"metadata": {"uid": unit.written.uid()}, "status": change.status});
            if !change.version.is_null() {
                patch["metadata"]["resourceVersion"] = change.version.clone();
            }
            forget_older_selectors(
                &mut patch["status"]["previous"],
                &unit.written["status"]["previous"],
            );
            Some(async move {
                let reply = site
                    .client
                    .merge_patch(
                        unit.resource.at("", &change.id.name),
                        &patch,
                        MANAGER,
                        Shape::Full,
                    )
                    .await;
                (change, reply.map(|reply| reply.object))
            })
        });
        stream::iter(writes)
            .buffer_unordered(PARALLEL_WRITES)
            .collect()
            .await
    }
}

impl Unit {
    fn new(resource: Resource, written: Arc<Value>) -> Self {
        let limit = annotations::get(&written, "max-unavailable")
            .and_then(|text| MaxUnavailable::parse(text).ok());
        Self {
            resource,
            written,
            limit: limit.unwrap_or_default(),
        }
    }
}

impl Remains {
    fn of(rollout: &Rollout<'_>) -> Option<Self> {
        let left = || rollout.places.iter().filter(|place| !place.is_done());
        let describe = |place: &Place<'_>| {
            let state = match (&place.member.valid_until, place.entry.message.as_str()) {
                (Err(silence), _) => silence.as_str(),
                (Ok(_), "") => "it has not stopped",
                (Ok(_), message) => message,
            };
            format!("{} ({state})", place.node())
        };
        let is_silent = |place: &Place<'_>| place.member.valid_until.is_err();
        let is_stuck = rollout.is_halted() || (left().next().is_some() && left().all(is_silent));
        (rollout.is_under_way() || left().next().is_some()).then(|| Self {
            nodes: left()
                .filter(|place| place.admitted || is_silent(place))
                .map(describe)
                .collect(),
            is_stuck,
        })
    }
}

/// A merge patch keeps every key that it does not set to null.
fn forget_older_selectors(new: &mut Value, old: &Value) {
    let (Some(new), Some(old)) = (new.as_object_mut(), old.as_object()) else {
        return;
    };
    for (key, old) in old {
        forget_older_selectors(new.slot(key.clone()), old);
    }
}
