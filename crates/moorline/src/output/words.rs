//! The words for counts, times, actions and outcomes, so that every format uses the same ones.

use std::fmt::Display;
use std::time::Duration;

use moorline_deploy::{Action, Drift, Fault, RunOutcome, Takeover, Warning};
use moorline_verdict::Outcome;

use super::line::Tone;

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a, b, c`, or past the limit `a, b and 7 more`.
pub(super) fn list(items: impl IntoIterator<Item = impl Display>, limit: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items
        .by_ref()
        .take(limit)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// `3 created, 1 updated`, in order of first appearance.
pub(super) fn tally<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let groups = group(words.into_iter().map(|word| (word, ())));
    list(
        groups
            .iter()
            .map(|(word, members)| format!("{} {word}", members.len())),
        usize::MAX,
    )
}

/// Groups in order of first appearance.
pub(super) fn group<K: Ord + Clone, V>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> Vec<(K, Vec<V>)> {
    let mut places = std::collections::BTreeMap::new();
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in pairs {
        let place = *places.entry(key.clone()).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, members)) => members.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}

pub(super) fn seconds(duration: Duration) -> String {
    format!("{:.1}s", duration.as_secs_f64())
}

pub(super) fn capitalise(text: &str) -> String {
    let mut characters = text.chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(characters).collect()
}

pub(super) fn done(action: Action) -> &'static str {
    match action {
        Action::Create => "created",
        Action::Update => "updated",
        Action::Replace => "replaced",
        Action::Recreate => "recreated",
        Action::Restart => "restarted",
        Action::Unchanged => "unchanged",
        Action::AlreadyRan => "already ran",
    }
}

/// Also the value in JSON.
pub(super) fn action(action: Action) -> &'static str {
    match action {
        Action::Create => "create",
        Action::Update => "update",
        Action::Replace => "replace",
        Action::Recreate => "recreate",
        Action::Restart => "restart",
        Action::Unchanged => "unchanged",
        Action::AlreadyRan => "already-ran",
    }
}

pub(super) fn is_change(action: Action) -> bool {
    !matches!(action, Action::Unchanged | Action::AlreadyRan)
}

pub(super) fn outcome(outcome: Outcome) -> (Tone, &'static str) {
    match outcome {
        Outcome::Waiting => (Tone::Plain, "waiting"),
        Outcome::Passed => (Tone::Good, "verified"),
        Outcome::Unverified => (Tone::Caution, "unverified"),
        Outcome::Failed => (Tone::Bad, "failed"),
        Outcome::TimedOut => (Tone::Caution, "timed out"),
    }
}

pub(super) fn run_outcome(outcome: RunOutcome) -> (Tone, &'static str) {
    match outcome {
        RunOutcome::Verified => (Tone::Good, "verified"),
        RunOutcome::Unverified => (Tone::Caution, "unverified"),
        RunOutcome::Applied => (Tone::Caution, "applied"),
        RunOutcome::Refused => (Tone::Bad, "refused"),
        RunOutcome::Failed => (Tone::Bad, "failed"),
        RunOutcome::TimedOut => (Tone::Caution, "timed out"),
        RunOutcome::Interrupted => (Tone::Caution, "interrupted"),
    }
}

/// `the object from kubectl`, `spec.replicas from kubectl-scale`.
pub(super) fn takeovers(takeover: &Takeover) -> Vec<String> {
    let object = takeover
        .object_from
        .iter()
        .map(|holder| format!("the object from {holder}"));
    let fields = takeover.fields.iter();
    object
        .chain(fields.map(|(manager, fields)| format!("{} from {manager}", list(fields, 3))))
        .collect()
}

pub(super) fn drift(drift: &Drift) -> String {
    match drift {
        Drift::Deleted => "deleted".to_owned(),
        Drift::Replaced => "replaced by another object of its name".to_owned(),
        Drift::Edited { by, fields } => {
            let mut text = "edited".to_owned();
            if !by.is_empty() {
                text = format!("{text} by {}", list(by, 3));
            }
            if !fields.is_empty() {
                text = format!("{text}: {}", list(fields, 5));
            }
            text
        }
    }
}

/// The message, after the object unless it names that itself.
pub(super) fn fault(fault: &Fault) -> String {
    match fault.object.as_ref().map(ToString::to_string) {
        Some(id) if !fault.message.contains(&id) => format!("{id}: {}", fault.message),
        _ => fault.message.clone(),
    }
}

pub(super) fn located_fault(located: &Fault) -> String {
    match &located.source {
        Some(source) => format!("{source}: {}", fault(located)),
        None => fault(located),
    }
}

pub(super) fn warning(warning: &Warning) -> String {
    match &warning.source {
        Some(source) => format!("{source}: {}", warning.message),
        None => warning.message.clone(),
    }
}
