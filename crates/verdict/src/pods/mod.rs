//! What pods say about a release.

mod container;
mod delay;
mod disruption;
mod group;
mod report;

use std::time::Duration;

use moorline_json::Value;

pub(crate) use group::{Blame, PodGroup};
pub(crate) use report::{PodReport, Role, examine, is_finished, is_ready, node_is_ready, node_of};

use crate::ContainerFault;
use crate::assessment::Symptom;
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::memory::Spell;

/// Something wrong with one pod.
struct Ailment {
    symptom: Symptom,
    /// Set if it is bad enough for krane to count the pod as failed.
    doom: Option<Doom>,
}

enum Doom {
    OfPod,
    OfContainer(ContainerFault),
}

/// How long a new container must run without a restart, unless the user says otherwise.
const DEFAULT_WINDOW: Duration = Duration::from_secs(5);

/// What a pod must keep up before it is believed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Window {
    Ready(Duration),
    /// Counted from each container's start, so the time that a probe takes to pass is not added to it.
    Running(Duration),
}

impl Window {
    pub(crate) fn duration(self) -> Duration {
        let (Self::Ready(duration) | Self::Running(duration)) = self;
        duration
    }
}

pub(crate) fn stability_window(cx: &RuleContext, workload: &Value) -> Window {
    match cx.policy.stable_for {
        Some(duration) => Window::Ready(duration),
        None if workload["spec"]["minReadySeconds"].count() > 0 => Window::Ready(Duration::ZERO),
        None => Window::Running(DEFAULT_WINDOW),
    }
}

/// Whether every running container of a pod that has been examined has run this long without a restart.
pub(crate) fn has_run_for(cx: &mut RuleContext, pod: &Value, window: Duration) -> bool {
    let history = cx.memory.pods.get(pod.uid());
    let containers = history.into_iter().flat_map(|pod| pod.containers.values());
    let runs: Vec<Spell> = containers.filter_map(|it| it.running.clone()).collect();
    runs.iter().all(|run| cx.has_reached(run.reaches(window)))
}

/// Whether the pod was seen to crash and has not been seen to get over it.
pub(crate) fn is_on_probation(cx: &RuleContext, pod: &Value) -> bool {
    cx.memory.pods.get(pod.uid()).is_some_and(|history| {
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
