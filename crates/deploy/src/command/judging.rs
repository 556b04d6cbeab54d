//! Hands a step to the tracker: to be watched, or with a verdict that is known already.

use moorline_verdict::{Outcome, Problem, Verdict};

use crate::plan::Step;
use crate::record::RunState;
use crate::watch::Tracker;

pub(super) fn start_judging(tracker: &mut Tracker, step: &Step) {
    match step.earlier_run {
        Some(state) => tracker.decree(step.id(), accepted(state)),
        None => step
            .subject()
            .into_iter()
            .for_each(|subject| tracker.watch(subject)),
    }
}

/// The verdict on a pod or Job that ran in an earlier deploy and is gone.
fn accepted(state: RunState) -> Verdict {
    if state == RunState::Passed {
        return decreed(Outcome::Passed, "Already ran", "already ran", None);
    }
    let problem = Problem {
        reason: "OutcomeUnknown".to_owned(),
        cause: "an earlier deploy started it, and it was cleaned up before any deploy saw it end"
            .to_owned(),
        advice: Some("It is not run again. Change its name or content to run it.".to_owned()),
        ..Problem::default()
    };
    decreed(
        Outcome::Unverified,
        "Already ran",
        "already ran, outcome unknown",
        Some(problem),
    )
}

pub(crate) fn decreed(
    outcome: Outcome,
    status: &str,
    summary: &str,
    problem: Option<Problem>,
) -> Verdict {
    Verdict {
        outcome,
        status: status.to_owned(),
        summary: summary.to_owned(),
        problems: problem.into_iter().collect(),
        notes: Vec::new(),
        krane_message: None,
        limit: String::new(),
        evidence: moorline_verdict::Evidence::default(),
        recheck_at: None,
    }
}
