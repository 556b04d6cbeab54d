//! A StatefulSet passes when every pod that its controller will update is updated, and all are ready.

use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;

use super::{Rule, workload};
use crate::assessment::{Assessment, Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::{Fields, count_of, plural};
use crate::pods::{self, Blame, PodGroup, Role, Window};
use crate::{Outcome, Reason, annotations, events};

pub(super) const RULE: Rule = Rule::new("apps", "StatefulSet", 600, assess);

/// How long an old pod may be unready before it is named as what holds up the rollout.
const OLD_POD_PATIENCE: Duration = Duration::from_secs(10);

fn assess(cx: &mut RuleContext) -> Assessment {
    let (set, replaced) = (cx.live, &cx.subject.replaced_pods);
    let status = workload::replica_counts(set, &["readyReplicas", "currentReplicas"]);
    let mut assessment = Assessment::waiting(status, workload::UNOBSERVED);
    let (pods, are_visible) = match workload::pods_if_visible(cx) {
        Ok(found) => found,
        Err(unknown) => return assessment.blocked_by("its pods", &unknown),
    };
    if !set.is_current() {
        return assessment;
    }
    let [total, ready, updated] =
        ["replicas", "readyReplicas", "updatedReplicas"].map(|field| set["status"][field].count());
    let desired = set.desired_replicas();
    let (new_pods, old_pods): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| {
        set["status"]["updateRevision"] == pod.label("controller-revision-hash")
            && !replaced.iter().any(|uid| uid == pod.uid())
    });
    let old = if are_visible {
        count_of(old_pods.iter().filter(|pod| !pod.is_terminating()))
    } else {
        (total - updated).max(0)
    };
    let group = workload::examine(cx, new_pods);
    let seen = are_visible.then_some(&group);
    assessment.summary = workload::summary(
        seen.map_or((ready - old).max(0), PodGroup::ready),
        desired,
        old,
    );
    assessment.progress = vec![updated, (ready - old).max(0), -total];
    group.explain(cx, Blame::AnyPod, &mut assessment);

    let strategy = &set["spec"]["updateStrategy"];
    let is_on_delete = strategy["type"] == "OnDelete";
    let wants_all = annotations::get(&cx.subject.manifest, "required-rollout") == Some("full")
        || !replaced.is_empty();
    if is_on_delete && !wants_all && (old > 0 || !cx.policy.checks.whole_rollout) {
        return workload::on_delete(cx, seen, updated, old, assessment);
    }
    let is_ordered = set["spec"]["podManagementPolicy"] != "Parallel";
    if total < desired && (!is_ordered || ready == total) {
        assessment
            .symptoms
            .extend(events::failed_create(cx, set, &pods));
    }
    let partition = if is_on_delete {
        0
    } else {
        strategy["rollingUpdate"]["partition"].count().min(desired)
    };
    let is_available = set["spec"]["minReadySeconds"].count() == 0
        || set["status"]["availableReplicas"].count() >= desired;
    let is_tidy = !cx.policy.checks.whole_rollout || (total == desired && is_available);
    if is_on_delete && replaced.is_empty() {
        assessment
            .symptoms
            .extend(workload::undeleted(old_pods.iter().copied()));
    } else if is_ordered || partition > 0 || is_idle(cx, &group, &pods) {
        assessment.symptoms.extend(blocking_old_pod(cx, &old_pods));
    }
    if ready == desired && (desired - partition..=desired).contains(&updated) && is_tidy {
        workload::confirm(cx, seen, updated, &mut assessment);
    }
    if assessment.outcome == Outcome::Passed && updated < desired {
        let cause = format!(
            "partition {partition} keeps {} on the old revision",
            plural(desired - updated, "pod")
        );
        if updated == 0 {
            return cx.held_back(assessment, Reason::Partitioned.because(cause));
        }
        cx.note(cause);
    }
    assessment
}

/// A `Parallel` set replaces a broken pod in its turn, except in some versions of Kubernetes. There the
/// controller is left with nothing else to wait for.
fn is_idle(cx: &mut RuleContext, updated: &PodGroup, pods: &[Arc<Value>]) -> bool {
    let patience = OLD_POD_PATIENCE.saturating_add(cx.live["spec"]["minReadySeconds"].seconds());
    updated.reports.len() < pods.len()
        && updated.reports.iter().all(|report| report.ready)
        && !pods.iter().any(|pod| pod.is_terminating())
        && cx.has_lasted(&format!("idle at {}", updated.reports.len()), patience)
}

/// The controller will not replace a pod that an earlier release left broken; it waits for it for ever.
fn blocking_old_pod(cx: &mut RuleContext, old_pods: &[&Arc<Value>]) -> Option<Symptom> {
    // A crash loop is ready for an instant at each restart, which must not renew the grace.
    let is_suspect = |pod: &&&Arc<Value>| {
        !pod.is_terminating() && (!pods::is_ready(pod) || pods::is_on_probation(cx, pod))
    };
    let pod = old_pods.iter().find(is_suspect)?;
    let report = pods::examine(cx, pod, Role::Serving(Window::Ready(Duration::ZERO)));
    let is_lasting = cx.has_lasted("old pod unready", OLD_POD_PATIENCE);
    let cause = "a pod of an earlier revision is not ready, and the controller waits for it";
    let Some(breakage) = report.breakage() else {
        let tolerance = if is_lasting {
            Tolerance::Unlimited
        } else {
            Tolerance::Unremarkable
        };
        return (!report.ready).then(|| Symptom::new(workload::obstacle(pod, cause), tolerance));
    };
    let tolerance = match breakage.tolerance {
        _ if !cx.policy.checks.lasting_faults => Tolerance::Unlimited,
        Tolerance::Recovering => Tolerance::Recovering,
        _ => Tolerance::For(cx.policy.failure_grace.max(OLD_POD_PATIENCE)),
    };
    let cause = format!("{cause}: {}", breakage.problem.cause);
    Some(Symptom::new(workload::obstacle(pod, &cause), tolerance))
}
