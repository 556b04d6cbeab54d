//! A Job is judged by its `Complete` and `Failed` conditions; its pods say why.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Rule, workload};
use crate::assessment::{Assessment, Fault, Tolerance};
use crate::fields::{Fields, span};
use crate::look::Look;
use crate::pods::{Blame, PodGroup, Role};
use crate::{Jobs, Outcome, Problem, Unknown, events};

pub(super) const RULE: Rule = Rule {
    has_completed,
    ..Rule::new("batch", "Job", 600, assess)
};

/// How long a Job must have run to count as started.
const STARTED_AFTER: Duration = Duration::from_secs(5);
/// How long a failed Job waits for its pods to show why.
const EVIDENCE_WAIT: Duration = Duration::from_secs(2);

fn has_completed(job: &Value) -> bool {
    job.condition("Complete").is_true() || job.condition("SuccessCriteriaMet").is_true()
}

fn assess(look: &mut Look) -> Assessment {
    let job = look.live;
    if has_completed(job) {
        return Assessment::passed("Succeeded", "complete");
    }
    let [active, succeeded] = ["active", "succeeded"].map(|field| job["status"][field].count());
    let has_failed = job.condition("Failed").is_true();
    if job["spec"]["suspend"] == true && !has_failed {
        return suspended(look);
    }
    let has_started = active > 0 && has_run_a_while(look);
    let status = match (has_failed, has_started) {
        (true, _) => "Failed",
        (_, true) => "Started",
        _ => "Unknown",
    };
    let completions = job["spec"]["completions"].count().max(1);
    let mut assessment = Assessment::waiting(
        status,
        format!("{succeeded}/{completions} complete, {active} active"),
    );
    assessment.progress.push(succeeded);
    let pods = match workload::owned_pods(look) {
        Ok(pods) => pods,
        Err(Unknown::Forbidden(_)) => workload::without_pods(look),
        Err(_) if has_failed && look.has_lasted("failed", EVIDENCE_WAIT) => Vec::new(),
        Err(unknown) => return assessment.blocked_by("its pods", &unknown),
    };
    explain(look, &pods, &mut assessment);
    if has_failed {
        return failed(look, assessment);
    }
    if active == 0 {
        assessment
            .faults
            .extend(events::failed_create(look, job, &pods));
    }
    // A pod that cannot even start counts as active.
    let is_stuck = assessment
        .faults
        .iter()
        .any(|fault| fault.tolerance < Tolerance::Recovering)
        || (look.fails_on_any()
            && !pods.is_empty()
            && pods.iter().all(|pod| pod["status"]["phase"] != "Running"));
    look.memory.job_started |= look.policy.jobs == Jobs::Started && has_started && !is_stuck;
    if look.memory.job_started {
        (assessment.outcome, assessment.status) = (Outcome::Passed, "Started".to_owned());
    }
    assessment
}

fn has_run_a_while(look: &mut Look) -> bool {
    let Some(start) = look.live["status"]["startTime"].time() else {
        return false;
    };
    let remaining = STARTED_AFTER.saturating_sub(span(start, look.now.server));
    remaining.is_zero()
        || (look.policy.jobs == Jobs::Started
            && look.has_reached(look.now.elapsed.saturating_add(remaining)))
}

fn explain(look: &mut Look, pods: &[Arc<Value>], assessment: &mut Assessment) {
    let mut newest_first: Vec<_> = pods.iter().collect();
    newest_first.sort_by_key(|pod| std::cmp::Reverse(pod.created()));
    PodGroup::examine(look, newest_first, Role::Attempt).explain(look, Blame::NoPod, assessment);
    assessment.proven = Some(look.live["status"]["succeeded"].count());
    let attempts: Vec<Fault> = assessment
        .faults
        .iter()
        .filter(|fault| fault.problem.exit_code.is_some())
        .cloned()
        .collect();
    for attempt in &attempts {
        look.remember(format!("an attempt failed: {}", attempt.problem.cause));
    }
    if !attempts.is_empty() {
        look.memory.failed_attempts = attempts;
    }
}

fn failed(look: &mut Look, mut assessment: Assessment) -> Assessment {
    let condition = look.live.condition("Failed");
    let problem = Problem::new(
        "JobFailed",
        format!("the Job failed: {}", condition.explanation()),
    );
    if look.memory.job_started && !look.fails_on_any() {
        look.note(format!("after it had started, {}", problem.cause));
        return Assessment::passed("Started", "started, then failed");
    }
    let ran_out_of_tries = condition["reason"] != "DeadlineExceeded";
    let has_pods = !assessment.evidence.events.is_empty();
    let pods_lag = ran_out_of_tries
        && has_pods
        && assessment.faults.is_empty()
        && look.memory.failed_attempts.is_empty();
    if pods_lag && !look.has_lasted("failed", EVIDENCE_WAIT) {
        return assessment;
    }
    if assessment.faults.is_empty() {
        assessment.faults = look.memory.failed_attempts.clone();
    }
    // The exit code says more than that the tries ran out.
    for fault in assessment
        .faults
        .iter_mut()
        .filter(|fault| ran_out_of_tries && fault.problem.exit_code.is_some())
    {
        fault.tolerance = Tolerance::None;
    }
    look.memory.incidents.clear();
    Assessment {
        summary: "failed".to_owned(),
        krane_failure: Some(condition.explanation()),
        ..assessment.failed(problem)
    }
}

fn suspended(look: &mut Look) -> Assessment {
    let waiting = Assessment::waiting("Suspended", "suspended");
    if look.subject.manifest["spec"]["suspend"] == true {
        return look.held_back(
            waiting,
            Problem::new("Suspended", "the Job is suspended, so it has not run"),
        );
    }
    // A queue suspends the Jobs that it manages until their turn.
    waiting.with(
        Problem::new("Suspended", "something else has suspended the Job"),
        Tolerance::Unlimited,
    )
}
