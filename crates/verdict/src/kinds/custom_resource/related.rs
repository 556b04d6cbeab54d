//! Other objects on which a custom resource's verdict hangs, as the table of operators names them.

use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;

use crate::assessment::Assessment;
use crate::context::RuleContext;
use crate::field_sets::last_write;
use crate::fields::Fields;
use crate::operators::{self, Entry, Health};
use crate::{Filter, GroupKind, Unknown, field_sets, parse_duration};

/// A canary is not written when its workload is, and keeps the verdict on the release before until its
/// controller comes round.
pub(super) fn await_target(cx: &mut RuleContext, entry: Option<&Entry>) -> Option<Assessment> {
    let target = entry?.target.as_ref()?;
    let reference = cx.live.pointer(&target.reference)?;
    let (kind, name) = (GroupKind::of(reference), reference["name"].text());
    let id = format!("{}/{name}", kind.kind);
    let waiting = Assessment::waiting("Unknown", format!("waiting for it to take up {id}"));
    let workload = match cx.find(&kind.group, &kind.kind, Filter::Name(name.to_owned())) {
        Ok(found) => found.into_iter().next()?,
        Err(Unknown::Forbidden(_)) => return None,
        Err(unknown) => return Some(waiting.blocked_by(&id, &unknown)),
    };
    let entries = workload["metadata"]["managedFields"].items().iter();
    let changed = entries
        .filter(|entry| field_sets::of(entry)["f:spec"].get("f:template").is_some())
        .filter_map(|entry| entry["time"].time())
        .max()?;
    let interval = target.interval.as_ref().and_then(|pointer| {
        u64::try_from(parse_duration(cx.live.pointer(pointer)?.as_str()?).ok()?).ok()
    });
    // Not every change starts a rollout, so after two rounds the old verdict stands.
    let patience = Duration::from_secs(interval.unwrap_or(target.seconds).saturating_mul(2));
    let remaining = patience.saturating_sub(cx.age(Some(changed)));
    let is_taken_up = last_write(cx.live, "f:status") > Some(changed);
    let is_due = is_taken_up || cx.has_reached(cx.now.elapsed.saturating_add(remaining));
    (!is_due).then_some(waiting)
}

/// A queue cannot be made before its broker is up.
pub(super) fn has_starting_host(cx: &RuleContext, entry: Option<&Entry>) -> bool {
    let Some(host) = entry.and_then(|entry| entry.host.as_ref()) else {
        return false;
    };
    let Some(name) = cx.live.pointer(&host.name).and_then(Value::as_str) else {
        return false;
    };
    let kind = GroupKind::new(&cx.subject.id.kind.group, &host.kind);
    let is_starting = |host: &Arc<Value>| {
        operators::read(host, operators::entry_for(&kind)).health == Health::Working
    };
    match cx.find(&kind.group, &kind.kind, Filter::Name(name.to_owned())) {
        Ok(found) => found.iter().any(is_starting),
        Err(unknown) => unknown == Unknown::Loading,
    }
}
