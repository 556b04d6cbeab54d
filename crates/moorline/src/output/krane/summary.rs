//! The sentence and the paragraphs under krane's result banner.

use moorline_deploy::{ObjectReport, Report, RunOutcome};
use moorline_verdict::{ObjectId, Outcome};

use super::log::{Banner, Summary, status_line};
use super::{diagnosis, refusal};
use crate::output::line::{Line, Tone};
use crate::output::words::count;
use crate::output::{Invocation, Verb, failure, summary as own};

pub(super) fn banner(report: &Report) -> Banner {
    match report.outcome {
        outcome if outcome.is_success() => Banner::Success,
        RunOutcome::TimedOut => Banner::TimedOut,
        _ => Banner::Failure,
    }
}

/// The command as a verb, and that verb's past tense.
pub(super) fn operation(verb: Verb) -> (&'static str, &'static str) {
    match verb {
        Verb::Restart => ("restart", "restarted"),
        Verb::Run => ("run", "ran"),
        _ => ("deploy", "deployed"),
    }
}

/// `streamed` is the pod whose log has been shown as it came.
pub(super) fn summary(
    report: &Report,
    streamed: Option<&ObjectId>,
    invocation: &Invocation,
) -> Summary {
    let mut summary = Summary::default();
    if !report.pruned.is_empty() {
        summary
            .fragments
            .push(format!("pruned {}", count(report.pruned.len(), "resource")));
    }
    for warning in &report.warnings {
        let Some(file) = &warning.source else {
            continue;
        };
        let mut lines = vec![
            Line::new(Tone::Caution, format!("Template warning: {file}")),
            Line::plain("> Warning message:"),
        ];
        lines.extend(Line::each(Tone::Plain, "    ", &warning.message));
        summary.paragraphs.push(lines);
    }
    match report.outcome {
        RunOutcome::Refused => {}
        RunOutcome::Applied => unverified(report, invocation, &mut summary),
        _ => {
            verdicts(report, invocation, &mut summary);
            for object in failure::culprits(report, invocation) {
                let was_streamed = object.log_streamed && streamed == Some(&object.id);
                summary.paragraphs.push(diagnosis::block(
                    object,
                    was_streamed,
                    &invocation.environment,
                ));
            }
        }
    }
    refusal::describe(report, invocation.verb, &mut summary);
    if report.outcome == RunOutcome::Interrupted {
        summary.fragments.push("interrupted".to_owned());
    }
    if report.outcome == RunOutcome::Refused && !report.has_written() {
        summary
            .paragraphs
            .push(vec![Line::plain("Nothing was written.")]);
    }
    summary.paragraphs.extend([
        own::writes(report),
        own::takeovers(report),
        own::spared(&report.kept, &report.leftovers),
        own::rollback(report, invocation),
    ]);
    summary
}

fn unverified(report: &Report, invocation: &Invocation, summary: &mut Summary) {
    let mut lines = Vec::new();
    if matches!(invocation.verb, Verb::Restart | Verb::Run) {
        lines.push(Line::new(
            Tone::Caution,
            "Result verification is disabled for this task.",
        ));
    } else {
        summary.fragments.push(format!(
            "deployed {}",
            count(report.objects.len(), "resource")
        ));
        lines.push(Line::new(
            Tone::Caution,
            "Deploy result verification is disabled for this deploy.",
        ));
    }
    lines.push(Line::plain(
        "Kubernetes accepted the changes; whether they work was not checked.",
    ));
    if invocation.verb == Verb::Run {
        lines.extend(report.objects.iter().map(status));
    }
    summary.paragraphs.push(lines);
}

fn verdicts(report: &Report, invocation: &Invocation, summary: &mut Summary) {
    let (verb, done) = operation(invocation.verb);
    let culprits = failure::culprits(report, invocation);
    let has = |object: &ObjectReport, outcome| failure::outcome(object) == Some(outcome);
    let passed = report.objects.iter().filter(|object| {
        has(object, Outcome::Passed) || (has(object, Outcome::Unverified) && !invocation.strict)
    });
    let passed: Vec<_> = passed.map(status).collect();
    let timed_out = culprits
        .iter()
        .filter(|object| has(object, Outcome::TimedOut))
        .count();
    let waiting = culprits
        .iter()
        .filter(|object| has(object, Outcome::Waiting))
        .count();
    let failed = culprits.len() - timed_out - waiting;

    if report.stopped_in_predeploy {
        if failed + timed_out > 0 {
            let resources = count(failed + timed_out, "priority resource");
            summary
                .fragments
                .push(format!("failed to deploy {resources}"));
        }
    } else {
        if !passed.is_empty() {
            let resources = count(passed.len(), "resource");
            summary
                .fragments
                .push(format!("successfully {done} {resources}"));
            let heading = Line::new(Tone::Good, "Successful resources");
            summary
                .paragraphs
                .push([heading].into_iter().chain(passed).collect());
        }
        if timed_out > 0 {
            let resources = count(timed_out, "resource");
            summary
                .fragments
                .push(format!("timed out waiting for {resources} to {verb}"));
        }
        if failed > 0 {
            summary
                .fragments
                .push(format!("failed to {verb} {}", count(failed, "resource")));
        }
    }
}

fn status(object: &ObjectReport) -> Line {
    // A pod that is not waited for was last seen as it was created.
    let unjudged = if object.id.kind.is("", "Pod") {
        "Pending"
    } else {
        "Unknown"
    };
    let status = object
        .verdict
        .as_ref()
        .map_or(unjudged, |verdict| &verdict.status);
    Line::plain(status_line(&object.id, status))
}
