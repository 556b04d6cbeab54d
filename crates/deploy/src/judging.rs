//! Hands an object to the tracker: to be watched, or with a verdict that is known already.

use std::sync::Arc;

use moorline_json::Value;
use moorline_object::{ObjectId, kinds};
use moorline_plan::hooks::Due;
use moorline_plan::record::{Revision, RunState};
use moorline_plan::{Fault, FaultClass, ObjectPlan, Stage, effect};
use moorline_verdict::{Completion, HealthRules, Jobs, Outcome, Problem, Reason, Verdict};

use crate::site::Site;
use crate::watch::Tracker;

pub(crate) fn start_judging(
    tracker: &mut Tracker,
    object: &ObjectPlan,
    written: Option<&Arc<Value>>,
) {
    match (object.earlier_run(), object.subject(written)) {
        (Some(state), _) => tracker.set_verdict(object.id(), accepted(state)),
        // A hook that has only started holds nothing back.
        (_, Some(hook)) if object.stage == Stage::Hooks => {
            tracker.watch_until(hook, Jobs::Complete)
        }
        (_, Some(subject)) => tracker.watch(subject),
        (None, None) => {}
    }
}

/// Keeps an object from a pass if the server took its manifest, and yet that may not be in effect.
/// `ran_before` is a pod or Job of the set that is not run again.
pub(crate) fn doubt_effect(
    site: &Site,
    tracker: &mut Tracker,
    object: &ObjectPlan,
    written: Option<&Arc<Value>>,
    ran_before: Option<&ObjectId>,
) {
    let discarded = effect::discarded(object, written.map(Arc::as_ref));
    let (reason, cause, advice) = match ran_before {
        _ if !discarded.is_empty() => (
            Reason::FieldDiscarded,
            format!(
                "the server accepted {} and did not store it",
                discarded.join(", ")
            ),
            "Check whether it needs a feature gate or another field, or whether a webhook removes it.",
        ),
        Some(one_off) if effect::lost_its_filling(object) => (
            Reason::Recreated,
            format!(
                "it had been deleted, and {one_off}, which may have filled it in, already ran and is not run again"
            ),
            "To run that again, delete it if it is still there, and pass --one-offs every-deploy.",
        ),
        _ => return,
    };
    let source = Some(object.declared.source.to_string());
    site.session
        .warn_about(source, format!("{}: {cause}", object.id()));
    // The record must still learn that a run has passed.
    if !kinds::runs_once(&object.id().kind) {
        tracker.reserve(object.id(), reason.because(cause).advising(advice));
    }
}

/// Judges a stored revision by the rules that it was deployed with. The run's own rules replace those
/// if they were given for it, and not for the deploy that it undoes.
pub(crate) fn use_stored_rules(
    tracker: &mut Tracker,
    revision: &Revision,
    is_undo: bool,
) -> Result<(), Fault> {
    let has_own = *tracker.health_rules() != HealthRules::default();
    if revision.health_rules.is_empty() || (has_own && !is_undo) {
        return Ok(());
    }
    let rules = HealthRules::compile(&revision.health_rules).map_err(|error| {
        let message = format!(
            "The health rules of revision {} do not compile: {error}",
            revision.number
        );
        Fault::new(FaultClass::Configuration, message).advise("Give others with --health-rules.")
    })?;
    tracker.judge_by(rules);
    Ok(())
}

/// The verdict on a pod or Job that ran in an earlier deploy and is gone.
fn accepted(state: RunState) -> Verdict {
    if state == RunState::Passed {
        return fixed_verdict(Outcome::Passed, "Already ran", "already ran", None);
    }
    let cause = "an earlier deploy started it, and it was cleaned up before any deploy saw it end";
    let problem = Reason::OutcomeUnknown
        .because(cause)
        .advising("It is not run again. Change its name or content to run it.");
    fixed_verdict(
        Outcome::Unverified,
        "Already ran",
        "already ran, outcome unknown",
        Some(problem),
    )
}

/// The verdict on a hook that is not waited for.
pub(crate) fn made(due: &Due) -> Verdict {
    if !due.is_unwatched() {
        return fixed_verdict(Outcome::Passed, "Exists", "exists", None);
    }
    let problem = Reason::Unverified
        .because("it is a hook of Helm's, and of those only Jobs and pods are waited for")
        .advising("With --strict it is judged before the next hook is made.");
    fixed_verdict(
        Outcome::Unverified,
        "Exists",
        "exists, not judged",
        Some(problem),
    )
}

/// The verdict on a hook that has failed, or that a run did not get to.
pub(crate) fn owed(event: &str) -> Verdict {
    let cause = format!("this {event} hook has not passed");
    let problem = Reason::NotInEffect
        .because(&cause)
        .advising("Deploy again, or roll back.");
    fixed_verdict(Outcome::Failed, "Not passed", &cause, Some(problem))
}

pub(crate) fn fixed_verdict(
    outcome: Outcome,
    status: &str,
    summary: &str,
    problem: Option<Problem>,
) -> Verdict {
    Verdict {
        outcome,
        completion: Completion::Full,
        status: status.to_owned(),
        summary: summary.to_owned(),
        problems: problem.into_iter().collect(),
        notes: Vec::new(),
        facts: Vec::new(),
        leniency: None,
        limit: String::new(),
        evidence: moorline_verdict::Evidence::default(),
        recheck_at: None,
    }
}
