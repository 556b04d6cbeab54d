//! Tells what the cluster did to a pod from what is wrong with the release.

use moorline_json::Value;

use super::delay::SLOW_START;
use super::{container_statuses, is_finished, is_ready, node_is_ready, node_of};
use crate::context::RuleContext;
use crate::fields::{Fields, non_empty};
use crate::memory::PodHistory;
use crate::{Problem, Reason, Unknown};

pub(super) fn removal(pod: &Value) -> Option<Problem> {
    let (status, target, node) = (
        &pod["status"],
        pod.condition("DisruptionTarget"),
        node_of(pod),
    );
    let is_target = target.is_true() && (pod.is_terminating() || is_finished(pod));
    let (reason, verb) = match (
        status["reason"].text(),
        if is_target {
            target["reason"].text()
        } else {
            ""
        },
    ) {
        ("Preempting", _) | (_, "PreemptionByScheduler") => (Reason::Preempted, "preempted on"),
        ("Evicted", _) | (_, "EvictionByEvictionAPI") => (Reason::Evicted, "evicted from"),
        ("NodeLost" | "Shutdown" | "NodeShutdown" | "Terminated", _)
        | (_, "DeletionByTaintManager" | "DeletionByPodGC") => (Reason::NodeLost, "lost with"),
        (own, _)
            if own.starts_with("OutOf")
                || matches!(own, "NodeAffinity" | "UnexpectedAdmissionError") =>
        {
            (Reason::Rejected, "rejected by")
        }
        _ if is_target => (Reason::Evicted, "evicted from"),
        _ => return None,
    };
    let message = status["message"]
        .as_str()
        .unwrap_or(target["message"].text());
    // Later sentences give amounts, which differ from pod to pod.
    let detail = message
        .split(". ")
        .next()
        .and_then(non_empty)
        .map(|detail| format!(": {detail}"))
        .unwrap_or_default();
    Some(reason.because(format!("a pod was {verb} node {node}{detail}")))
}

/// Nodes are read only when a pod looks abandoned by its kubelet.
pub(super) fn lost_node(
    cx: &mut RuleContext,
    pod: &Value,
    history: &PodHistory,
) -> Option<Problem> {
    let node = pod["spec"]["nodeName"]
        .as_str()
        .filter(|_| !is_ready(pod) && !is_finished(pod) && !pod.is_terminating())?;
    // The node controller clears `Ready`, and leaves all else as the kubelet last wrote it.
    let is_abandoned = pod.condition("ContainersReady").is_true()
        && pod["spec"]["readinessGates"].items().is_empty();
    let went_quiet = history.was_ready
        && container_statuses(pod).all(|status| status["restartCount"].count() == 0);
    if !is_abandoned && !went_quiet && !cx.has_lasted(&format!("unready {}", pod.uid()), SLOW_START)
    {
        return None;
    }
    let is_lost = match cx.all_in_cluster("", "Node") {
        Ok(nodes) => !nodes
            .iter()
            .any(|candidate| candidate.name() == node && node_is_ready(candidate)),
        Err(Unknown::Forbidden(_)) => is_abandoned,
        Err(Unknown::Loading | Unknown::Unreadable(_)) => false,
    };
    is_lost.then(|| {
        Reason::NodeLost.because(format!(
            "node {node} is not ready or is gone, and a pod with it"
        ))
    })
}
