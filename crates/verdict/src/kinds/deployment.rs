//! A Deployment passes when the required share of its latest ReplicaSet is available.

use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;

use super::{Rule, replica_set, workload};
use crate::assessment::{Assessment, Deadline, Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::{Fields, non_empty, plural};
use crate::pods::Blame;
use crate::required_rollout::RequiredRollout;
use crate::{
    EventSource, Fact, Filter, GroupKind, ObjectId, Outcome, Reason, Selector, Timeouts, Unknown,
};

pub(super) const RULE: Rule = Rule::new("apps", "Deployment", 420, assess);

const REVISION: &str = "deployment.kubernetes.io/revision";
/// Lets the controller be the one to say that the progress deadline has passed.
const CONTROLLER_MARGIN: Duration = Duration::from_secs(30);
const SETTLING_TIME: Duration = Duration::from_secs(1);

fn assess(cx: &mut RuleContext) -> Assessment {
    let selector = Selector::of_workload(cx.live);
    let sets = cx.find("apps", "ReplicaSet", Filter::Labels(selector.clone()));
    let pods = cx.pods(&selector);
    let status = workload::replica_counts(
        cx.live,
        &[
            "updatedReplicas",
            "availableReplicas",
            "unavailableReplicas",
        ],
    );
    let waiting = Assessment::waiting(status, workload::UNOBSERVED);
    let (sets, pods) = match (visible(sets), visible(pods)) {
        (Ok(sets), Ok(pods)) => (sets, pods),
        (Err(unknown), _) => return waiting.blocked_by("its ReplicaSets", &unknown),
        (_, Err(unknown)) => return waiting.blocked_by("its pods", &unknown),
    };
    let latest = sets
        .iter()
        .flatten()
        .find(|set| is_latest(set, cx.live))
        .map(Arc::as_ref);
    let mut assessment = if cx.live.is_current() {
        rollout(cx, sets.is_some(), latest, pods, waiting)
    } else {
        waiting
    };
    add_deadline(cx, &mut assessment);
    if let Some(set) = latest {
        let (name, namespace) = (set.name().to_owned(), cx.subject.id.namespace.clone());
        for facts in [&mut assessment.failure_facts, &mut assessment.timeout_facts] {
            facts.push(Fact::LatestReplicaSet(name.clone()));
        }
        let id = ObjectId::new(GroupKind::new("apps", "ReplicaSet"), name, namespace);
        assessment.evidence.events.insert(
            0,
            EventSource {
                id,
                uid: set.uid().to_owned(),
            },
        );
    }
    assessment
}

/// `None` for what will never be readable.
fn visible(found: crate::Found) -> Result<Option<Vec<Arc<Value>>>, Unknown> {
    match found {
        Err(Unknown::Forbidden(_)) => Ok(None),
        other => other.map(Some),
    }
}

fn rollout(
    cx: &mut RuleContext,
    sets_are_visible: bool,
    latest: Option<&Value>,
    pods: Option<Vec<Arc<Value>>>,
    mut assessment: Assessment,
) -> Assessment {
    let deployment = cx.live;
    let [total, updated, available] = ["replicas", "updatedReplicas", "availableReplicas"]
        .map(|field| deployment["status"][field].count());
    let (desired, old) = (deployment.desired_replicas(), (total - updated).max(0));
    let ready = latest.map_or((available - old).max(0), |set| {
        set["status"]["readyReplicas"].count()
    });
    assessment.summary = workload::summary(ready, desired, old);
    assessment.progress = vec![updated, ready, -old];

    if deployment["spec"]["paused"] == true
        && (old > 0 || deployment.annotation(REVISION).is_null())
    {
        return paused(cx, old, assessment);
    }
    if sets_are_visible && latest.is_none() {
        return without_replica_set(cx, desired, assessment);
    }
    let are_visible = pods.is_some() && sets_are_visible;
    let pods = pods
        .filter(|_| are_visible)
        .unwrap_or_else(|| workload::without_pods(cx));
    let group = workload::examine(
        cx,
        pods.iter()
            .filter(|pod| latest.is_some_and(|set| pod.is_owned_by(set))),
    );
    group.explain(cx, Blame::AllPods, &mut assessment);
    // The Deployment's own condition may be copied from an old ReplicaSet.
    let mut refusal = workload::replica_failure(cx, latest.unwrap_or(deployment), &pods);
    // Once a new pod is available an old one goes, and gives its share of a quota back.
    let is_starting = |set: &Value| {
        set["status"]["availableReplicas"].count() < set["status"]["replicas"].count()
    };
    if let Some(symptom) = &mut refusal
        && symptom.problem.reason == Reason::QuotaExceeded
        && old > 0
        && latest.is_some_and(is_starting)
    {
        symptom.tolerance = Tolerance::Unlimited;
    }
    assessment.symptoms.extend(refusal);

    let required = RequiredRollout::of(&cx.subject.manifest);
    let needs_a_pod =
        cx.policy.checks.whole_rollout && required != RequiredRollout::None && desired > 0;
    let needed = required.minimum(deployment).max(needs_a_pod.into());
    let is_met = match (required, latest) {
        (RequiredRollout::Full, _) => {
            let set_is_done = latest.is_none_or(|set| {
                replica_set::is_complete(set) && set.desired_replicas() == desired
            });
            let old_may_stay = !cx.policy.checks.whole_rollout && latest.is_some();
            set_is_done && updated == desired && available == desired && (old == 0 || old_may_stay)
        }
        (_, Some(set)) => {
            set.desired_replicas()
                .min(ready)
                .min(set["status"]["availableReplicas"].count())
                >= needed
        }
        (_, None) => ready >= needed,
    };
    // krane polls, and so shows the counts of a rollout that has settled. Scripts match those.
    let is_settling = is_met
        && !cx.policy.checks.whole_rollout
        && required == RequiredRollout::Full
        && old > 0
        && !cx.has_lasted("met", SETTLING_TIME);
    if is_met && !is_settling {
        workload::confirm(cx, are_visible.then_some(&group), needed, &mut assessment);
    }
    if assessment.outcome == Outcome::Passed && ready < desired {
        cx.note(format!(
            "the rollout goes on: required-rollout asks for {needed} of {desired} pods"
        ));
    }
    assessment
}

/// The revision annotation alone will not do: under `Recreate` it names the old set until that is empty.
fn is_latest(set: &Value, deployment: &Value) -> bool {
    let (theirs, ours) = (&set["spec"]["template"], &deployment["spec"]["template"]);
    let labels = |template: &Value| {
        let mut labels = template["metadata"]["labels"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        labels.remove("pod-template-hash");
        labels
    };
    set.is_owned_by(deployment)
        && set.annotation(REVISION) == deployment.annotation(REVISION)
        && theirs["spec"] == ours["spec"]
        && theirs["metadata"]["annotations"] == ours["metadata"]["annotations"]
        && labels(theirs) == labels(ours)
}

fn paused(cx: &mut RuleContext, old: i64, assessment: Assessment) -> Assessment {
    let advice = "Resume it with `kubectl rollout resume`, or set spec.paused to false.";
    let assessment = Assessment {
        summary: format!("paused, {}", assessment.summary),
        ..assessment
    };
    if cx.subject.manifest["spec"]["paused"] != true
        && (cx.policy.checks.side_reports || cx.subject.written["spec"]["paused"] != true)
    {
        let problem = Reason::Paused
            .because("something else paused the Deployment, so this template is not rolled out")
            .advising(advice);
        return assessment.with(problem, cx.grace_or_wait());
    }
    let cause = format!(
        "the Deployment is paused, so this template is not rolled out ({} on an old revision)",
        plural(old, "pod")
    );
    cx.held_back(assessment, Reason::Paused.because(cause).advising(advice))
}

fn without_replica_set(cx: &mut RuleContext, desired: i64, assessment: Assessment) -> Assessment {
    if cx.live["spec"]["paused"] == true && desired == 0 {
        return paused(cx, 0, assessment);
    }
    let progressing = cx.live.condition("Progressing");
    if progressing["reason"] == "ReplicaSetCreateError" {
        return assessment.with(
            Reason::CreateRefused.because(progressing["message"].text()),
            cx.grace_or_wait(),
        );
    }
    Assessment {
        summary: format!("{}, waiting for a new ReplicaSet", assessment.summary),
        ..assessment
    }
}

fn add_deadline(cx: &RuleContext, assessment: &mut Assessment) {
    let deployment = cx.live;
    let limit = super::limit_of(&cx.subject.id.kind, &cx.subject.manifest, deployment, None);
    let progressing = deployment.condition("Progressing");
    let has_given_up = progressing.is_false() && deployment.is_current();
    assessment.deadline = match cx.policy.timeouts {
        _ if progressing.is_null() || has_given_up => Deadline::OfKind,
        Timeouts::Krane => Deadline::Never,
        // The controller runs no deadline once a rollout has been complete, whatever its pods do next.
        Timeouts::Stall if progressing["reason"] == "NewReplicaSetAvailable" => Deadline::OfKind,
        Timeouts::Stall => Deadline::After(limit.duration.saturating_add(CONTROLLER_MARGIN)),
    };
    if has_given_up && assessment.outcome == Outcome::Waiting && !limit.is_override() {
        let cause = format!(
            "the rollout has made no progress within its deadline ({})",
            progressing["reason"].text()
        );
        assessment.symptoms.push(Symptom::new(
            Reason::ProgressDeadlineExceeded.because(cause),
            Tolerance::Unremarkable,
        ));
    }
    if assessment.timeout_facts.is_empty() {
        let cause = assessment
            .symptoms
            .first()
            .map(|symptom| &symptom.problem.cause);
        assessment
            .timeout_facts
            .extend(cause.cloned().map(Fact::Reported));
    }
    if !limit.is_override() {
        let reason = non_empty(progressing["reason"].text());
        assessment
            .timeout_facts
            .push(Fact::ProgressDeadline(reason));
    }
}
