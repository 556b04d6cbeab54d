//! A Job is judged by its `Complete` and `Failed` conditions; its pods say why.

use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;

use super::{Rule, workload};
use crate::assessment::{Assessment, Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::{Fields, span};
use crate::pods::{self, Blame, PodGroup, Role};
use crate::{Completion, Fact, Jobs, Outcome, Reason, Unknown, events};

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

fn assess(cx: &mut RuleContext) -> Assessment {
    let job = cx.live;
    if has_completed(job) {
        return Assessment::passed("Succeeded", "complete");
    }
    let [active, succeeded] = ["active", "succeeded"].map(|field| job["status"][field].count());
    let has_failed = job.condition("Failed").is_true();
    if job["spec"]["suspend"] == true && !has_failed {
        return suspended(cx);
    }
    let has_started = active > 0 && has_run_a_while(cx);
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
    let pods = match workload::owned_pods(cx) {
        Ok(pods) => pods,
        Err(Unknown::Forbidden(_)) => workload::without_pods(cx),
        Err(_) if has_failed && cx.has_lasted("failed", EVIDENCE_WAIT) => Vec::new(),
        Err(unknown) => return assessment.blocked_by("its pods", &unknown),
    };
    let group = explain(cx, &pods, &mut assessment);
    if has_failed {
        return failed(cx, assessment);
    }
    if active == 0 {
        assessment
            .symptoms
            .extend(events::failed_create(cx, job, &pods));
    }
    if cx.policy.jobs != Jobs::Started {
        return assessment;
    }
    // A pod that cannot even start counts as active.
    let mut symptoms = assessment.symptoms.iter();
    let is_stuck = symptoms.any(|symptom| symptom.tolerance < Tolerance::Recovering);
    let is_doomed = job.condition("FailureTarget").is_true();
    let is_running = has_started && !is_stuck && !is_doomed && is_under_way(cx, &group);
    // Between two pods of a healthy Job, none is running.
    let is_between_pods = !is_doomed
        && assessment
            .symptoms
            .iter()
            .all(|symptom| symptom.tolerance == Tolerance::Unremarkable);
    let stays_started = is_between_pods || !cx.policy.checks.started_jobs;
    cx.memory.job_started = is_running || (cx.memory.job_started && stays_started);
    if cx.memory.job_started {
        assessment = started(assessment);
    }
    assessment.settling = pods.iter().any(|pod| pod["status"]["phase"] == "Running")
        && assessment.symptoms.is_empty();
    assessment
}

fn started(assessment: Assessment) -> Assessment {
    Assessment {
        outcome: Outcome::Passed,
        completion: Completion::Started,
        status: "Started".to_owned(),
        ..assessment
    }
}

fn has_run_a_while(cx: &mut RuleContext) -> bool {
    let Some(start) = cx.live["status"]["startTime"].time() else {
        return false;
    };
    let remaining = STARTED_AFTER.saturating_sub(span(start, cx.now.server));
    remaining.is_zero()
        || (cx.policy.jobs == Jobs::Started
            && cx.has_reached(cx.now.elapsed.saturating_add(remaining)))
}

/// Whether an attempt is running, and has been for the stability window.
fn is_under_way(cx: &mut RuleContext, attempts: &PodGroup) -> bool {
    let window = pods::stability_window(cx, cx.live).duration();
    let must_run = cx.policy.checks.started_jobs || !window.is_zero();
    if !must_run || attempts.reports.is_empty() {
        return true;
    }
    // Each pod of a Job with many completions may be over within the window.
    let has_succeeded = cx.live["status"]["succeeded"].count() > 0;
    attempts.reports.iter().any(|attempt| {
        attempt.pod["status"]["phase"] == "Running"
            && attempt.is_sound()
            && (has_succeeded || pods::has_run_for(cx, attempt.pod, window))
    })
}

fn explain<'a>(
    cx: &mut RuleContext,
    pods: &'a [Arc<Value>],
    assessment: &mut Assessment,
) -> PodGroup<'a> {
    let mut newest_first: Vec<_> = pods.iter().collect();
    newest_first.sort_by_key(|pod| std::cmp::Reverse(pod.created()));
    let group = PodGroup::examine(cx, newest_first, Role::Attempt);
    group.explain(cx, Blame::NoPod, assessment);
    assessment.proven = Some(cx.live["status"]["succeeded"].count());
    let attempts: Vec<Symptom> = assessment
        .symptoms
        .iter()
        .filter(|symptom| symptom.problem.exit_code.is_some())
        .cloned()
        .collect();
    for attempt in &attempts {
        cx.remember(format!("an attempt failed: {}", attempt.problem.cause));
    }
    if !attempts.is_empty() {
        cx.memory.failed_attempts = attempts;
    }
    group
}

fn failed(cx: &mut RuleContext, mut assessment: Assessment) -> Assessment {
    let condition = cx.live.condition("Failed");
    let problem = Reason::JobFailed.because(format!("the Job failed: {}", condition.explanation()));
    if cx.memory.job_started && !cx.policy.checks.started_jobs {
        cx.note(format!("after it had started, {}", problem.cause));
        return started(Assessment::waiting("", "started, then failed"));
    }
    let ran_out_of_tries = condition["reason"] != "DeadlineExceeded";
    let has_pods = !assessment.evidence.events.is_empty();
    let pods_lag = ran_out_of_tries
        && has_pods
        && assessment.symptoms.is_empty()
        && cx.memory.failed_attempts.is_empty();
    if pods_lag && !cx.has_lasted("failed", EVIDENCE_WAIT) {
        return assessment;
    }
    if assessment.symptoms.is_empty() {
        assessment.symptoms = cx.memory.failed_attempts.clone();
    }
    // The exit code says more than that the tries ran out.
    for symptom in assessment
        .symptoms
        .iter_mut()
        .filter(|symptom| ran_out_of_tries && symptom.problem.exit_code.is_some())
    {
        symptom.tolerance = Tolerance::None;
    }
    cx.memory.incidents.clear();
    Assessment {
        summary: "failed".to_owned(),
        failure_facts: vec![Fact::Reported(condition.explanation())],
        ..assessment.failed(problem)
    }
}

fn suspended(cx: &mut RuleContext) -> Assessment {
    let waiting = Assessment::waiting("Suspended", "suspended");
    if cx.subject.manifest["spec"]["suspend"] == true {
        return cx.held_back(
            waiting,
            Reason::Suspended.because("the Job is suspended, so it has not run"),
        );
    }
    // A queue suspends the Jobs that it manages until their turn.
    waiting.with(
        Reason::Suspended.because("something else has suspended the Job"),
        Tolerance::Unlimited,
    )
}
