//! What an unready pod in which nothing has gone wrong is waiting for.

use std::time::Duration;

use moorline_json::Value;

use super::{PodReport, Role, container_statuses, containers};
use crate::assessment::{Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::{LogSource, Probe, Problem, Reason, events};

/// How long a start may take before it is remarked on.
pub(super) const SLOW_START: Duration = Duration::from_secs(30);

pub(super) fn find(cx: &mut RuleContext, report: &PodReport, was_ready: bool) -> Option<Symptom> {
    let pod = report.pod;
    let scheduled = pod.condition("PodScheduled");
    if scheduled.is_false() {
        let message = scheduled["message"].text();
        let detail = message
            .split_once(" preemption: ")
            .map_or(message, |(detail, _)| detail);
        let detail = detail.trim_end_matches(" no new claims to deallocate,");
        let problem = Reason::Unschedulable.because(format!("no node can take the pod: {detail}"));
        return Some(Symptom::new(problem, Tolerance::Unlimited));
    }
    let running = container_statuses(pod)
        .find(|status| status["state"]["running"].is_object() && status["ready"] != true);
    if let Some(status) = running {
        return matches!(report.role, Role::Serving(_))
            .then(|| unready_container(cx, pod, status["name"].text(), was_ready));
    }
    if pod["status"]["phase"] == "Running" {
        let is_shut = |gate: &&Value| !pod.condition(gate["conditionType"].text()).is_true();
        let gate =
            pod["spec"]["readinessGates"].items().iter().find(is_shut)?["conditionType"].text();
        let problem =
            Reason::NotReady.because(format!("the pod's readiness gate {gate} is not met"));
        let after = if was_ready {
            Duration::ZERO
        } else {
            SLOW_START
        };
        return Some(remark(cx, pod, problem, after));
    }
    let state =
        container_statuses(pod).find_map(|status| status["state"]["waiting"]["reason"].as_str());
    let problem = Reason::Starting.because(format!(
        "the pod has not started: {}",
        state.unwrap_or("Pending")
    ));
    let starting = remark(cx, pod, problem, SLOW_START * 2);
    let has_sandbox =
        pod.condition("PodReadyToStartContainers").is_true() || report.steps_taken() > 1;
    let is_stuck = pod["spec"]["nodeName"].is_string()
        && !has_sandbox
        && events::is_stuck(cx, &format!("creating {}", pod.uid()));
    is_stuck
        .then(|| events::stuck_creating(cx, pod))
        .flatten()
        .or(Some(starting))
}

pub(super) fn probe_demand(container: &Value) -> Option<Probe> {
    let probe = &container["readinessProbe"];
    if probe["httpGet"].is_object() {
        let path = probe["httpGet"]["path"].as_str().unwrap_or("/");
        return Some(Probe::Path(path.to_owned()));
    }
    let command: Vec<_> = probe["exec"]["command"]
        .as_array()?
        .iter()
        .map(Value::text)
        .collect();
    Some(Probe::Command(command.join(" ")))
}

fn unready_container(cx: &mut RuleContext, pod: &Value, name: &str, was_ready: bool) -> Symptom {
    let spec = containers(pod)
        .find(|spec| spec["name"] == name)
        .unwrap_or(&Value::Null);
    let is_probed = spec["readinessProbe"].is_object() || spec["startupProbe"].is_object();
    let cause = match (pod["status"]["phase"].text(), probe_demand(spec)) {
        ("Pending", _) if !is_probed => format!("init container {name} has not finished"),
        _ if was_ready && is_probed => {
            format!("container {name} was ready, but now fails its readiness probe")
        }
        (_, Some(demand)) => {
            format!("container {name} has not passed its readiness probe: it {demand}")
        }
        _ => format!("container {name} is running but has not passed its probes"),
    };
    let log = LogSource {
        pod: pod.name().to_owned(),
        container: name.to_owned(),
        previous: false,
    };
    let problem = Problem {
        container: Some(name.to_owned()),
        log: Some(log),
        ..Reason::NotReady.because(cause)
    };
    if was_ready {
        return Symptom::new(problem, Tolerance::Unlimited);
    }
    remark(
        cx,
        pod,
        problem,
        SLOW_START.saturating_add(spec["readinessProbe"]["initialDelaySeconds"].seconds()),
    )
}

fn remark(cx: &mut RuleContext, pod: &Value, problem: Problem, after: Duration) -> Symptom {
    let is_slow = cx.age(pod.created()) >= after
        || cx.has_lasted(&format!("{} {}", problem.reason, pod.uid()), after);
    Symptom::new(
        problem,
        if is_slow {
            Tolerance::Unlimited
        } else {
            Tolerance::Unremarkable
        },
    )
}
