//! What the rules of all workloads share.

use std::sync::Arc;

use moorline_json::Value;

use crate::assessment::{Assessment, Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::{Fields, plural};
use crate::pods::{self, PodGroup, Role};
use crate::{Found, Outcome, Problem, Reason, Selector, Unknown, Write, events};

pub(super) const UNOBSERVED: &str = "waiting for its controller";

/// krane's status line, such as `1 replica, 1 updatedReplica`.
pub(super) fn replica_counts(workload: &Value, fields: &[&str]) -> String {
    let shown = ["replicas"].iter().chain(
        fields
            .iter()
            .filter(|field| workload["status"][**field].is_number()),
    );
    shown
        .map(|field| {
            plural(
                workload["status"][*field].count(),
                field.trim_end_matches('s'),
            )
        })
        .collect::<Vec<_>>()
        .join(", ")
}

pub(super) fn summary(ready: i64, desired: i64, old: i64) -> String {
    let ready = format!("{ready}/{desired} ready");
    if old > 0 {
        format!("{ready}, {old} old")
    } else {
        ready
    }
}

pub(super) fn owned_pods(cx: &RuleContext) -> Found {
    let mut pods = cx.pods(&Selector::of_workload(cx.live))?;
    pods.retain(|pod| pod.is_owned_by(cx.live));
    Ok(pods)
}

/// Also whether they may be read. Only they show that a restart has replaced them.
pub(super) fn pods_if_visible(cx: &mut RuleContext) -> Result<(Vec<Arc<Value>>, bool), Unknown> {
    match owned_pods(cx) {
        Err(Unknown::Forbidden(_)) if cx.subject.replaced_pods.is_empty() => {
            Ok((without_pods(cx), false))
        }
        found => Ok((found?, true)),
    }
}

pub(super) fn without_pods(cx: &mut RuleContext) -> Vec<Arc<Value>> {
    cx.note("its pods may not be read, so it is judged by its status alone");
    Vec::new()
}

pub(super) fn examine<'a>(
    cx: &mut RuleContext,
    pods: impl IntoIterator<Item = &'a Arc<Value>>,
) -> PodGroup<'a> {
    let window = pods::stability_window(cx, cx.live);
    PodGroup::examine(cx, pods, Role::Serving(window))
}

pub(super) fn replica_failure(
    cx: &RuleContext,
    workload: &Value,
    pods: &[Arc<Value>],
) -> Option<Symptom> {
    let condition = workload.condition("ReplicaFailure");
    let is_refused = condition.is_true() && condition["reason"] != "FailedDelete";
    is_refused.then(|| events::refusal(cx, condition["message"].text(), pods))
}

/// For a workload whose status says that it is done: passes it once `needed` of its pods bear that out.
/// Where they cannot be seen, the status has to hold for the stability window instead.
pub(super) fn confirm(
    cx: &mut RuleContext,
    pods: Option<&PodGroup>,
    needed: i64,
    assessment: &mut Assessment,
) {
    let (is_proven, is_ready) = match pods {
        Some(pods) => (pods.proven() >= needed, pods.ready() >= needed),
        None => {
            let window = pods::stability_window(cx, cx.live);
            (
                needed == 0
                    || cx.subject.write == Write::Unchanged
                    || cx.has_lasted("complete", window.duration()),
                true,
            )
        }
    };
    if is_proven {
        assessment.outcome = Outcome::Passed;
    } else if is_ready {
        assessment.settling = true;
        assessment.summary.push_str(", checking that they stay up");
    }
}

/// For a workload whose controller replaces no pod by itself. Pods already on the new revision must be sound.
pub(super) fn on_delete(
    cx: &mut RuleContext,
    pods: Option<&PodGroup>,
    updated: i64,
    old: i64,
    mut assessment: Assessment,
) -> Assessment {
    if cx.policy.checks.whole_rollout {
        confirm(cx, pods, updated, &mut assessment);
        if assessment.outcome != Outcome::Passed {
            return assessment;
        }
    }
    let cause = format!(
        "updateStrategy is set to OnDelete, so pods are updated only when deleted ({} on the old revision)",
        plural(old, "pod")
    );
    cx.held_back(
        assessment,
        Reason::OnDelete
            .because(cause)
            .advising("Delete the old pods to update them."),
    )
}

/// For an `OnDelete` workload whose rollout has to be full.
pub(super) fn undeleted<'a>(mut old_pods: impl Iterator<Item = &'a Arc<Value>>) -> Option<Symptom> {
    let pod = old_pods.find(|pod| !pod.is_terminating())?;
    let cause =
        "updateStrategy is OnDelete and required-rollout is full, so old pods have to be deleted";
    Some(Symptom::new(obstacle(pod, cause), Tolerance::Unlimited))
}

/// An old pod that holds up the rollout until someone deletes it.
pub(super) fn obstacle(pod: &Value, cause: &str) -> Problem {
    let advice = format!("Delete pod {} to have it replaced.", pod.name());
    Problem {
        pods: vec![pod.name().to_owned()],
        ..Reason::OldPodBlocks.because(cause).advising(advice)
    }
}
