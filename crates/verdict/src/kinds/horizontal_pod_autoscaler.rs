//! An autoscaler passes when it is able to scale and its target has reached the minimum.

use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;

use super::{Rule, backing};
use crate::assessment::{Assessment, Tolerance};
use crate::context::RuleContext;
use crate::fields::{Fields, non_empty};
use crate::{Fact, Filter, GroupKind, Outcome, Problem, Reason, Selector, Unknown, Write};

pub(super) const RULE: Rule = Rule::new("autoscaling", "HorizontalPodAutoscaler", 180, assess);

/// The controller comes round every 15 s, and its conditions name no generation.
const NEXT_SYNC: Duration = Duration::from_secs(20);
/// A metrics server needs two readings of a new pod, up to a minute apart.
const METRICS_WAIT: Duration = Duration::from_secs(90);
/// How the controller says that the cluster serves no such metrics API.
const NO_METRICS_API: [&str; 3] = [
    "could not find the requested resource",
    "no custom metrics API",
    "no known available metric versions",
];

fn assess(cx: &mut RuleContext) -> Assessment {
    let autoscaler = cx.live;
    let (active, able) = (
        autoscaler.condition("ScalingActive"),
        autoscaler.condition("AbleToScale"),
    );
    let is_disabled = active.is_false() && active["reason"] == "ScalingDisabled";
    let checks = cx.policy.checks;
    let is_unable = able.is_false() && (checks.side_reports || able["reason"] == "FailedGetScale");
    let names_generation = autoscaler["status"]["observedGeneration"].is_number()
        && autoscaler["metadata"]["generation"].is_number();
    let is_behind = match names_generation {
        true => !autoscaler.is_current(),
        false => {
            checks.side_reports
                && (active.is_true() || is_disabled)
                && cx.awaits_response(NEXT_SYNC)
        }
    };
    let is_misdeclared = checks.side_reports && lacks_requests(cx, active);
    let lacks_metrics = (checks.backends && !is_unable && !is_behind && !is_misdeclared)
        .then(|| lasting_lack_of_metrics(cx, active))
        .flatten();
    let mut assessment = if lacks_metrics.is_some() {
        Assessment::passed(active["reason"].text(), "has no metrics")
    } else if (active.is_true() || is_disabled) && !is_unable && !is_behind {
        Assessment::passed(
            if is_disabled {
                "ScalingDisabled"
            } else {
                "Configured"
            },
            if is_disabled {
                "scaling is off"
            } else {
                "active"
            },
        )
    } else {
        inactive(
            cx,
            if is_unable || active.is_null() {
                able
            } else {
                active
            },
            is_misdeclared,
        )
    };
    let minimum = autoscaler["spec"]["minReplicas"].as_i64().unwrap_or(1);
    let may_be_short = cx.subject.write == Write::Changed
        || autoscaler["status"]["currentReplicas"].count() < minimum;
    if cx.policy.checks.backends && may_be_short {
        assessment = await_minimum(cx, minimum, is_disabled && !is_unable, assessment);
    }
    match lacks_metrics {
        Some(problem) if assessment.outcome == Outcome::Passed => assessment.unverified(problem),
        _ => assessment,
    }
}

/// Metrics that are not worth waiting for any longer. The release runs without them, but does not scale.
fn lasting_lack_of_metrics(cx: &mut RuleContext, active: &Value) -> Option<Problem> {
    if !active.is_false() || !active["reason"].text().starts_with("FailedGet") {
        return None;
    }
    let message = active["message"].text();
    let has_no_api = NO_METRICS_API.iter().any(|sign| message.contains(sign));
    let is_old = cx.age(active["lastTransitionTime"].time()) >= METRICS_WAIT;
    let patience = match (has_no_api || is_old, predates_write(cx, active)) {
        (false, _) => METRICS_WAIT,
        (true, true) => NEXT_SYNC,
        (true, false) => Duration::ZERO,
    };
    let detail = message.trim_start_matches("the HPA was unable to compute the replica count: ");
    let problem = if has_no_api {
        Reason::NoMetrics
            .because(
                "it cannot scale, because the cluster does not serve the metrics API that it needs",
            )
            .advising("Install metrics-server, or the adapter for its custom or external metrics.")
    } else {
        Reason::NoMetrics.because(format!(
            "it cannot scale, because it gets no metrics: {detail}"
        ))
    };
    cx.has_lasted("no metrics", patience).then_some(problem)
}

/// Utilisation is a share of the pods' requests, so without those no metric will ever come. Pods that
/// a rollout is about to replace do not count.
fn lacks_requests(cx: &RuleContext, active: &Value) -> bool {
    if !active.is_false() || !active["message"].text().contains("missing request for") {
        return false;
    }
    let reference = &cx.live["spec"]["scaleTargetRef"];
    let (kind, name) = (GroupKind::of(reference), reference["name"].text());
    let is_rolled_out = |target: &Arc<Value>| {
        target.is_current() && target["status"]["updatedReplicas"] == target["status"]["replicas"]
    };
    cx.find(&kind.group, &kind.kind, Filter::Name(name.to_owned()))
        .is_ok_and(|found| found.iter().any(is_rolled_out))
}

fn predates_write(cx: &RuleContext, condition: &Value) -> bool {
    cx.subject.write == Write::Changed
        && cx.subject.written.condition(condition["type"].text()) == condition
}

fn inactive(cx: &mut RuleContext, condition: &Value, is_misdeclared: bool) -> Assessment {
    let reason = condition["reason"].as_str().unwrap_or("Unknown");
    let facts = Vec::from_iter(non_empty(condition["message"].text()).map(Fact::Reported));
    let waiting = Assessment {
        failure_facts: facts.clone(),
        timeout_facts: facts,
        ..Assessment::waiting(reason, "waiting to be active")
    };
    if !condition.is_false() || reason == "ScalingDisabled" {
        return waiting;
    }
    let grace = cx
        .policy
        .failure_grace
        .max(if predates_write(cx, condition) {
            NEXT_SYNC
        } else {
            Duration::ZERO
        });
    let tolerance = match reason {
        "FailedGetScale" if cx.policy.checks.backends => Tolerance::For(grace.max(NEXT_SYNC)),
        "FailedUpdateScale" if cx.policy.checks.side_reports => {
            Tolerance::For(grace.max(NEXT_SYNC))
        }
        _ if is_misdeclared => Tolerance::For(grace.max(NEXT_SYNC)),
        // Metrics appear only some time after the pods do.
        _ if reason.starts_with("FailedGet") || condition["type"] != "ScalingActive" => {
            Tolerance::Unlimited
        }
        _ => Tolerance::For(grace),
    };
    waiting.with(
        Reason::CannotScale.because(format!("it cannot scale: {}", condition.explanation())),
        tolerance,
    )
}

fn await_minimum(
    cx: &mut RuleContext,
    minimum: i64,
    is_off: bool,
    mut assessment: Assessment,
) -> Assessment {
    let reference = &cx.live["spec"]["scaleTargetRef"];
    let (kind, name) = (GroupKind::of(reference), reference["name"].text());
    let id = format!("{}/{name}", kind.kind);
    // Only these kinds are known to count their available pods.
    let is_known = kind.group == "apps"
        && matches!(
            kind.kind.as_str(),
            "Deployment" | "StatefulSet" | "ReplicaSet"
        );
    let target =
        match is_known.then(|| cx.find(&kind.group, &kind.kind, Filter::Name(name.to_owned()))) {
            None | Some(Err(Unknown::Forbidden(_))) => None,
            Some(Err(unknown)) => return assessment.blocked_by(&id, &unknown),
            Some(Ok(found)) if found.is_empty() => {
                assessment.outcome = Outcome::Waiting;
                assessment.summary = format!("waiting for {id}");
                return assessment.with(
                    Reason::MissingTarget.because(format!("its target {id} does not exist")),
                    cx.grace_or_wait(),
                );
            }
            Some(Ok(found)) => found.into_iter().next(),
        };
    let (available, is_off) = match &target {
        Some(target) => (
            target["status"]["availableReplicas"].count(),
            target.desired_replicas() == 0,
        ),
        None => (cx.live["status"]["currentReplicas"].count(), is_off),
    };
    if available >= minimum || is_off {
        return assessment;
    }
    assessment.outcome = Outcome::Waiting;
    assessment.summary = format!("{available}/{minimum} available in {id}");
    if let Some(target) = target {
        let pods = cx.pods(&Selector::of_workload(&target)).unwrap_or_default();
        backing::follow(cx, &[target], &pods, &mut assessment);
    }
    assessment
}
