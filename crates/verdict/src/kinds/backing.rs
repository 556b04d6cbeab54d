//! Ties an object that waits for someone else's pods, a Service or an autoscaler, to their fate.

use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;

use super::limit_duration;
use crate::assessment::{Assessment, Deadline, Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::{Fields, count_of};
use crate::pods::{Blame, PodGroup, Role, Window, is_finished};
use crate::{Timeouts, events};

/// Lets the workload reach its own verdict first, or replace pods that an earlier release left broken.
const HEAD_START: Duration = Duration::from_secs(5);

/// Waits while the workloads may still succeed, and not much longer.
pub(super) fn follow(
    cx: &mut RuleContext,
    workloads: &[Arc<Value>],
    pods: &[Arc<Value>],
    assessment: &mut Assessment,
) {
    let alive = || {
        pods.iter()
            .filter(|pod| !pod.is_terminating() && !is_finished(pod))
    };
    let newest = alive()
        .max_by_key(|pod| pod.created())
        .map(|pod| revision(pod))
        .unwrap_or_default();
    let group = PodGroup::examine(
        cx,
        alive().filter(|pod| revision(pod) == newest),
        Role::Serving(Window::Ready(HEAD_START)),
    );
    let mut theirs = Assessment::waiting("", "");
    group.explain(cx, Blame::AnyPod, &mut theirs);
    for workload in workloads {
        let refusal = workload.condition("ReplicaFailure");
        if refusal.is_true() {
            theirs
                .symptoms
                .push(events::refusal(cx, refusal["message"].text(), pods));
        } else if alive().next().is_none() {
            theirs
                .symptoms
                .extend(events::failed_create(cx, workload, pods));
        }
    }
    assessment
        .symptoms
        .extend(theirs.symptoms.into_iter().map(|symptom| Symptom {
            tolerance: match symptom.tolerance {
                Tolerance::None => Tolerance::For(HEAD_START),
                Tolerance::For(grace) => Tolerance::For(grace.max(HEAD_START)),
                // The workload reports these itself.
                Tolerance::Unlimited => Tolerance::Unremarkable,
                other => other,
            },
            clock: format!("{} {newest}", symptom.clock),
            ..symptom
        }));
    assessment.proven = theirs.proven;
    assessment.progress = theirs.progress;
    assessment.progress.push(count_of(alive()));
    if cx.policy.timeouts == Timeouts::Stall
        && let Some(longest) = workloads
            .iter()
            .map(|workload| limit_duration(workload, None))
            .max()
    {
        assessment.deadline = Deadline::Borrowed(longest.saturating_add(HEAD_START));
    }
}

fn revision(pod: &Value) -> String {
    format!(
        "{} {}",
        pod["metadata"]["ownerReferences"][0]["uid"].text(),
        pod.label("controller-revision-hash")
    )
}
