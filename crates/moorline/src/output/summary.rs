//! What is printed when a run has ended. Remarks come first, so that a failure's cause and the
//! result share the last screen.

use std::fmt::Display;

use moorline_deploy::{Fault, Kept, Report, RunOutcome, WriteState};
use moorline_verdict::{ObjectId, Outcome};

use super::line::{Line, Tone, clip};
use super::{Invocation, Verb, failure, words};

/// How many objects one remark names, and how many remarks of one sort are printed.
const NAMES: usize = 30;
const REMARKS: usize = 10;
/// How many further places of one fault are named.
const PLACES: usize = 8;

pub(super) fn summary(report: &Report, invocation: &Invocation) -> Vec<Line> {
    if report.outcome == RunOutcome::Refused && !invocation.verb.writes() {
        return faults(&report.faults);
    }
    let mut lines = notes(report);
    lines.extend(remarks(report, invocation));
    let trouble = trouble(report, invocation);
    if !trouble.is_empty() && (report.context.is_some() || !lines.is_empty()) {
        lines.push(Line::default());
    }
    lines.extend(trouble);
    lines.extend(result(report, invocation));
    lines
}

pub(super) fn notes(report: &Report) -> Vec<Line> {
    let notes = report.notes.iter().flat_map(|notes| {
        let text = Line::each(Tone::Plain, "", notes);
        [Line::default(), Line::new(Tone::Heading, "NOTES:")]
            .into_iter()
            .chain(text)
            .chain([Line::default()])
    });
    notes.collect()
}

/// Every cause once, with its places and what to do.
pub(crate) fn faults(faults: &[Fault]) -> Vec<Line> {
    let mut lines = Vec::new();
    for (_, alike) in words::group(faults.iter().map(|fault| (cause(fault), fault))) {
        let Some((fault, others)) = alike.split_first() else {
            continue;
        };
        let text = words::located_fault(fault);
        let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
        lines.push(super::streams::error_line(clip(first, 2000)));
        lines.extend(Line::each(Tone::Plain, "  ", &clip(rest, 4000)));
        if !others.is_empty() {
            let place = |other: &&Fault| match (&other.object, &other.source) {
                (Some(id), Some(source)) => format!("{id} ({source})"),
                (Some(id), None) => id.to_string(),
                (None, source) => source.as_ref().map(ToString::to_string).unwrap_or_default(),
            };
            let places = words::list(others.iter().map(place), PLACES);
            lines.push(Line::plain(format!("  the same for {places}")));
        }
        if let Some(advice) = &fault.advice {
            lines.push(Line::new(Tone::Heading, "  help: ").then(Tone::Plain, advice));
        }
    }
    lines
}

/// A fault's words without its object's name, which the server likes to quote.
fn cause(fault: &Fault) -> (String, Option<String>) {
    let Some(id) = &fault.object else {
        return (fault.message.clone(), fault.advice.clone());
    };
    let opening = format!(" \"{}\" is ", id.name);
    let text = fault
        .message
        .split_once(&opening)
        .map_or(fault.message.as_str(), |(_, rest)| rest);
    let advice = fault
        .advice
        .as_ref()
        .map(|it| it.replace(&format!("/{}", id.name), ""));
    (text.replace(&format!("\"{}\"", id.name), ""), advice)
}

/// Why the run did not pass; nothing if it did.
pub(super) fn trouble(report: &Report, invocation: &Invocation) -> Vec<Line> {
    let mut lines = faults(&report.faults);
    let culprits = failure::culprits(report, invocation);
    if !lines.is_empty() && !culprits.is_empty() {
        lines.push(Line::default());
    }
    lines.extend(failure::report(&culprits, invocation));
    lines.extend(writes(report));
    lines
}

/// The last line, and that of an automatic rollback.
pub(super) fn result(report: &Report, invocation: &Invocation) -> Vec<Line> {
    let (tone, word) = words::run_outcome(report.outcome);
    let word = match invocation.verb {
        Verb::Uninstall if report.outcome.is_success() => "uninstalled",
        Verb::HandBack if report.outcome.is_success() => "handed back",
        _ => word,
    };
    let headline = Line::new(tone, words::capitalise(word));
    let mut lines = vec![headline.then(Tone::Plain, account(report, invocation))];
    lines.extend(rollback(report, invocation));
    lines
}

pub(super) fn rollback(report: &Report, invocation: &Invocation) -> Vec<Line> {
    let Some(rollback) = &report.rollback else {
        return Vec::new();
    };
    let (tone, word) = words::run_outcome(rollback.outcome);
    let mut lines = remarks(rollback, invocation);
    lines.extend(trouble(rollback, invocation));
    if !lines.is_empty() {
        lines.insert(0, Line::default());
    }
    let headline = Line::new(tone, format!("Rollback {word}"));
    lines.push(headline.then(Tone::Plain, account(rollback, invocation)));
    lines
}

/// What the reader should know besides the verdict.
pub(super) fn remarks(report: &Report, invocation: &Invocation) -> Vec<Line> {
    let verdicts = || {
        report
            .objects
            .iter()
            .filter_map(|o| Some((o, o.verdict.as_ref()?)))
    };
    let notes = verdicts().flat_map(|(o, verdict)| verdict.notes.iter().map(|note| (note, &o.id)));
    let unverified = verdicts()
        .filter(|(_, verdict)| verdict.outcome == Outcome::Unverified && !invocation.strict)
        .map(|(object, _)| (failure::cause(object), &object.id));

    let mut lines = takeovers(report);
    lines.extend(remark("Note: ", by_text(notes)));
    lines.extend(remark(
        "Unverified (--strict would fail): ",
        by_text(unverified),
    ));
    lines.extend(spared(&report.kept, &report.leftovers));
    lines
}

pub(super) fn takeovers(report: &Report) -> Vec<Line> {
    let written = || {
        report
            .objects
            .iter()
            .filter(|object| object.write == WriteState::Written)
    };
    let adopted = written().filter_map(|o| Some((o.takeover.object_from.as_ref()?, &o.id)));
    let adopted = words::group(adopted)
        .into_iter()
        .map(|(holder, ids)| format!("from {holder}: {}", words::list(ids, NAMES)));
    let fields = written().flat_map(|object| {
        object.takeover.fields.iter().map(|(manager, fields)| {
            format!(
                "from {manager}: {} of {}",
                words::list(fields, 3),
                object.id
            )
        })
    });
    remark("Taken over ", adopted.chain(fields))
}

/// What is outside the set and was not pruned.
pub(super) fn spared(kept: &[Kept], leftovers: &[ObjectId]) -> Vec<Line> {
    let reasons = kept.iter().map(|kept| (kept.reason.to_string(), &kept.id));
    let mut lines = remark("Kept, not pruned: ", by_text(reasons));
    if !leftovers.is_empty() {
        let text = format!(
            "{}: applied by kubectl or krane and held by no release; \
             --prune-scope namespace would prune them",
            words::list(leftovers, NAMES)
        );
        lines.extend(remark("Left alone: ", [text]));
    }
    lines
}

/// For a run that stopped part-way.
pub(super) fn writes(report: &Report) -> Vec<Line> {
    let ids = |state: WriteState| {
        let objects = report
            .objects
            .iter()
            .filter(move |object| object.write == state);
        words::list(objects.map(|object| &object.id), NAMES)
    };
    let lists = [
        ("Written: ", ids(WriteState::Written)),
        ("Sent, with no answer: ", ids(WriteState::Uncertain)),
        ("Not written: ", ids(WriteState::NotWritten)),
    ];
    let is_partial = lists.iter().skip(1).any(|(_, ids)| !ids.is_empty());
    match report.outcome {
        RunOutcome::Refused => return Vec::new(),
        RunOutcome::Interrupted => {}
        _ if !is_partial => return Vec::new(),
        _ => {}
    }
    let lists = lists.into_iter().filter(|(_, ids)| !ids.is_empty());
    lists
        .map(|(label, ids)| Line::new(Tone::Strong, label).then(Tone::Plain, ids))
        .collect()
}

fn by_text<'a, T: Ord + Clone + Display>(
    pairs: impl Iterator<Item = (T, &'a ObjectId)>,
) -> impl Iterator<Item = String> {
    let groups = words::group(pairs).into_iter();
    groups.map(|(text, ids)| format!("{}: {text}", words::list(ids, NAMES)))
}

fn remark(label: &str, texts: impl IntoIterator<Item = String>) -> Vec<Line> {
    let line = |text: String| Line::new(Tone::Caution, label).then(Tone::Plain, clip(&text, 2000));
    let mut texts = texts.into_iter();
    let mut lines: Vec<_> = texts.by_ref().take(REMARKS).map(line).collect();
    if let rest @ 1.. = texts.count() {
        lines.push(line(format!("{rest} more; --output json lists all")));
    }
    lines
}

/// Such as ` in 3.2s: revision 4, 12 objects (2 updated, 10 unchanged), 1 pruned.`
fn account(report: &Report, invocation: &Invocation) -> String {
    let nothing = if report.created_namespace {
        " Only the namespace was created."
    } else if invocation.verb.writes() {
        " Nothing was written."
    } else {
        ""
    };
    if report.outcome == RunOutcome::Refused {
        return format!(": {}.{nothing}", words::count(report.faults.len(), "error"));
    }
    let parts = counts(report, invocation);
    let time = match (invocation.verb.waits(), report.outcome.is_success()) {
        (false, _) => String::new(),
        (true, true) => format!(" in {}", words::seconds(report.duration)),
        (true, false) => format!(" after {}", words::seconds(report.duration)),
    };
    let prunes = invocation.prune
        && matches!(
            invocation.verb,
            Verb::Deploy | Verb::GlobalDeploy | Verb::Rollback
        );
    let ending = match report.outcome {
        RunOutcome::Applied => " Verification was switched off.",
        outcome if outcome.is_success() => "",
        _ if invocation.verb == Verb::HandBack => "",
        _ if !report.has_written() => nothing,
        _ if prunes && report.pruned.is_empty() => " Nothing was pruned.",
        _ => "",
    };
    format!(
        "{time}{}{parts}.{ending}",
        if parts.is_empty() { "" } else { ": " }
    )
}

/// Such as `revision 4, 12 objects (2 updated, 10 unchanged), 1 pruned`.
pub(super) fn counts(report: &Report, invocation: &Invocation) -> String {
    let (hooks, objects): (Vec<_>, Vec<_>) =
        report.objects.iter().partition(|it| it.hook.is_some());
    let total = words::count(objects.len(), "object");
    let breakdown = if report.outcome.is_success() && invocation.verb.writes() {
        words::tally(objects.iter().map(|object| words::done(object.action)))
    } else {
        let mut outcomes: Vec<_> = objects.iter().map(|it| failure::outcome(it)).collect();
        outcomes.sort_by(|a, b| b.cmp(a));
        words::tally(
            outcomes
                .iter()
                .map(|o| o.map_or("not judged", |o| words::outcome(o).1)),
        )
    };
    let drifted = report
        .objects
        .iter()
        .filter(|object| object.drift.is_some())
        .count();
    let parts = [
        report
            .revision
            .map(|revision| format!("revision {revision}")),
        (!objects.is_empty()).then(|| format!("{total} ({breakdown})")),
        (!hooks.is_empty()).then(|| words::count(hooks.len(), "hook")),
        (drifted > 0).then(|| format!("{drifted} drifted")),
        (!report.pruned.is_empty()).then(|| format!("{} pruned", report.pruned.len())),
    ];
    words::list(parts.into_iter().flatten(), usize::MAX)
}
