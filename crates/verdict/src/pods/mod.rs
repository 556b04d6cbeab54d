//! What pods say about a release.

pub(crate) mod backing;
mod container;
mod delay;
mod disruption;
mod group;
mod report;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

pub(crate) use group::{Blame, PodGroup};
pub(crate) use report::{PodReport, Role, examine, is_finished, is_ready, node_is_ready, node_of};

use crate::assessment::Fault;
use crate::fields::Fields;
use crate::look::Look;

/// What one pod has shown so far.
#[derive(Default)]
pub(crate) struct PodHistory {
    containers: BTreeMap<String, container::History>,
    ready: Option<Spell>,
    was_ready: bool,
}

/// Something wrong with one pod.
struct Symptom {
    fault: Fault,
    /// krane's line for it, if krane counts the pod as failed.
    doom: Option<String>,
}

/// An unbroken stretch of being ready or of running.
#[derive(Clone)]
struct Spell {
    /// Changes when the stretch was broken between two looks.
    mark: String,
    seen_at: Duration,
    /// How long it had lasted when first seen.
    credit: Duration,
}

impl Spell {
    fn continued(previous: Option<Self>, mark: String, look: &Look, credit: Duration) -> Self {
        previous.filter(|spell| spell.mark == mark).unwrap_or(Self {
            mark,
            seen_at: look.now.elapsed,
            credit,
        })
    }

    fn has_lasted(&self, look: &mut Look, window: Duration) -> bool {
        look.has_reached(
            self.seen_at
                .saturating_add(window.saturating_sub(self.credit)),
        )
    }
}

/// How long a workload's new pods must stay ready.
pub(crate) fn stability_window(look: &Look, workload: &Value) -> Duration {
    // One container's probe says nothing about its neighbours.
    let has_probe = lasting_containers(&workload["spec"]["template"])
        .all(|container| container["readinessProbe"].is_object());
    let vouches_for_itself = has_probe || workload["spec"]["minReadySeconds"].count() > 0;
    look.policy
        .stable_for
        .unwrap_or(Duration::from_secs(if vouches_for_itself { 0 } else { 5 }))
}

/// Whether the pod was seen to crash and has not been seen to get over it.
pub(crate) fn is_on_probation(look: &Look, pod: &Value) -> bool {
    look.memory.pods.get(pod.uid()).is_some_and(|history| {
        history
            .containers
            .values()
            .any(|container| container.has_crashed)
    })
}

/// The containers and sidecars of a pod or a pod template.
pub(crate) fn lasting_containers(pod: &Value) -> impl Iterator<Item = &Value> {
    let init = pod["spec"]["initContainers"].items().iter();
    init.filter(|container| container["restartPolicy"] == "Always")
        .chain(pod["spec"]["containers"].items())
}

/// Init containers first.
fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod["spec"]["initContainers"]
        .items()
        .iter()
        .chain(pod["spec"]["containers"].items())
}

fn container_statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    pod["status"]["initContainerStatuses"]
        .items()
        .iter()
        .chain(pod["status"]["containerStatuses"].items())
}
