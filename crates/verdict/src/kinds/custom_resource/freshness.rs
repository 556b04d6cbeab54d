//! Whether a status speaks of the latest change.

use std::time::Duration;

use moorline_json::Value;

use crate::Write;
use crate::context::RuleContext;
use crate::field_sets::last_write;
use crate::fields::Fields;
use crate::operators::{self, Condition, Entry};

const GENERATIONS: [&str; 6] = [
    "observedGeneration",
    "lastGeneration",
    "lastObservedGeneration",
    "lastEvaluatedGeneration",
    "reconciledGeneration",
    "lastReconciledGeneration",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Freshness {
    Fresh,
    /// It names an earlier generation.
    Stale,
    /// It names no generation, and nothing has been reported since the change.
    Doubtful,
    /// It names no generation. It was written since the change, but still gives the verdict of before.
    Unconfirmed,
}

/// `named` are the conditions that a rule reads, beside those that always count.
pub(super) fn of(cx: &RuleContext, entry: Option<&Entry>, named: &[String]) -> Freshness {
    let live = cx.live;
    if let Some(is_current) = by_generation(cx, entry, named) {
        return match is_current {
            true => Freshness::Fresh,
            false => Freshness::Stale,
        };
    }
    let proof = entry.and_then(|entry| live.pointer(entry.generation.as_ref()?)?.as_str());
    let proven = proof.and_then(|text| text.split('-').next()?.parse().ok());
    if proven.is_some() && proven == live["metadata"]["generation"].integer() {
        return Freshness::Fresh;
    }
    let written = &*cx.subject.written;
    // After a change of labels alone, the status is as good as it was.
    let found = match (cx.subject.write, cx.subject.before.as_deref()) {
        (Write::Unchanged, _) => written,
        (_, Some(before)) if generation(before) == generation(written) => before,
        _ if written["status"] == live["status"] => return Freshness::Doubtful,
        _ => return after_change(written, live, named),
    };
    match (predates_change(found), found["status"] == live["status"]) {
        (true, true) if predates_change(live) => Freshness::Doubtful,
        (true, _) => after_change(found, live, named),
        (false, _) if may_wait(cx) && is_carried_over(cx) => Freshness::Unconfirmed,
        (false, _) => Freshness::Fresh,
    }
}

/// `None` if the status names no generation.
pub(super) fn by_generation(
    cx: &RuleContext,
    entry: Option<&Entry>,
    named: &[String],
) -> Option<bool> {
    let (live, subject) = (cx.live, cx.subject);
    let latest = generation(live)?;
    // Without a status subresource, writing the status raises the generation too.
    let wanted = match subject.write {
        _ if subject.has_status => latest,
        Write::Changed => generation(&subject.written)?,
        Write::Unchanged => latest.saturating_sub(1),
    };
    let mut conditions = operators::conditions(live);
    conditions.retain(|it| !entry.is_some_and(|entry| it.is_among(&entry.ignores)));
    // A number past the object's own is a hash, or comes from a backup.
    let known = |observed: &i64| *observed != 0 && *observed <= latest;
    // A step that was done once may never be reported again, but a summary is.
    let is_summed_up = conditions
        .iter()
        .any(|it| it.is_summary() && it.generation().is_some());
    let decides = |it: &&Condition| match is_summed_up {
        true => it.is_summary() || it.is_among(named),
        false => it.is_decisive() || it.is_among(named),
    };
    let (decisive, others): (Vec<&Condition>, _) = conditions.iter().partition(decides);
    let generations = |conditions: Vec<&Condition>| -> Vec<i64> {
        let named = conditions.into_iter().filter_map(Condition::generation);
        named.filter(known).collect()
    };
    let (decisive, others) = (generations(decisive), generations(others));
    let own = GENERATIONS
        .iter()
        .find_map(|key| live["status"][key].integer())
        .filter(known);
    let newest = decisive.iter().chain(&others).max().copied();
    // An error is reported for the new generation while the rest of the status stays behind.
    let is_error = matches!(
        operators::read(live, entry).health,
        operators::Health::Failing | operators::Health::Failed
    );
    if is_error && decisive.iter().all(|it| *it >= wanted) && newest >= Some(wanted) {
        return Some(true);
    }
    let of_parts = || {
        let parts = live["status"].as_object()?.values().flat_map(Value::items);
        parts
            .filter_map(|part| part["observedGeneration"].integer())
            .filter(known)
            .max()
    };
    let oldest = decisive
        .into_iter()
        .chain(own)
        .min()
        .or(newest)
        .or_else(of_parts)?;
    Some(oldest >= wanted)
}

fn generation(object: &Value) -> Option<i64> {
    object["metadata"]["generation"].integer()
}

fn after_change(old: &Value, live: &Value, named: &[String]) -> Freshness {
    let verdict = |object: &Value| -> Vec<Value> {
        let conditions = operators::conditions(object);
        let has_decisive = conditions.iter().any(Condition::is_decisive);
        let counted = conditions
            .iter()
            .filter(|it| !has_decisive || it.is_decisive() || it.is_among(named));
        let parts = counted
            .flat_map(|it| ["type", "status", "lastTransitionTime"].map(|key| &it.json[key]));
        let phases =
            ["phase", "state", "status", "health", "ready"].map(|key| &object["status"][key]);
        parts.chain(phases).cloned().collect()
    };
    let says_the_same = operators::read(old, None).health == operators::read(live, None).health;
    match !old["status"].is_null() && says_the_same && verdict(old) == verdict(live) {
        true => Freshness::Unconfirmed,
        false => Freshness::Fresh,
    }
}

/// Whether a change that another run has only just made left every condition as it was.
fn is_carried_over(cx: &RuleContext) -> bool {
    let changed = last_write(cx.live, "f:spec");
    let conditions = cx.live["status"]["conditions"].items().iter();
    let turned = conditions
        .filter_map(|it| it["lastTransitionTime"].time())
        .max();
    generation(cx.live) > Some(1) && cx.age(changed) < super::FIRST_WORD && turned < changed
}

/// Whether the status was last written before the last change, so that a rerun doubts it too.
fn predates_change(object: &Value) -> bool {
    let times = last_write(object, "f:status").zip(last_write(object, "f:spec"));
    generation(object) > Some(1) && times.is_some_and(|(status, spec)| status < spec)
}

/// One look at an object that was not written, as in `status`, waits for nothing to settle.
pub(super) fn may_wait(cx: &RuleContext) -> bool {
    cx.subject.write == Write::Changed || cx.policy.stable_for != Some(Duration::ZERO)
}

/// Whether this long has passed since the last change, by this run or another.
pub(super) fn has_had_time(cx: &mut RuleContext, patience: Duration) -> bool {
    let changed = last_write(cx.live, "f:spec").max(cx.live.created());
    (cx.subject.write == Write::Unchanged && cx.age(changed) >= patience)
        || cx.has_reached(cx.since.saturating_add(patience))
}
