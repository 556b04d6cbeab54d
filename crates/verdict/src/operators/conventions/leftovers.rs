//! Conditions that were true at an earlier stage, and that their operator never takes back.

use jiff::Timestamp;
use moorline_json::Value;

use super::Condition;
use super::words::{is_among, words};
use crate::fields::Fields;

/// Work that is done once, before an object is first ready. An upgrade is not among it, since
/// readiness may come back between two of its steps.
const FIRST_WORK: &str = "bootstrapping creating initializing pending provisioning starting";
/// By Kubernetes' conventions these are kept current, and may hold beside readiness.
const KEPT_CURRENT: &str = "degraded progressing reconciling stalled";
const ENDINGS: &str = "complete completed succeeded success successful";

/// `phase` is the object's own in lower case, if that says that all is well.
pub(super) fn remove(conditions: &mut Vec<Condition>, phase: Option<&str>) {
    let since = |is_wanted: &dyn Fn(&str) -> bool| {
        let holding = conditions.iter().filter(|it| it.holds_for_whole());
        let wanted = holding.filter(|it| is_wanted(&it.name().to_lowercase()));
        wanted
            .filter_map(|it| it.json["lastTransitionTime"].time())
            .max()
    };
    // `Available` may be true with the first of many replicas.
    let ready = since(&|name| is_among(name, "ready healthy") || Some(name) == phase);
    let has_ended = phase.is_some_and(|phase| is_among(phase, ENDINGS));
    let ended = since(&|name| has_ended && is_among(name, ENDINGS));
    // A list to which each phase is added as it is entered has nothing false in it.
    let is_journal = conditions.iter().all(Condition::holds_for_whole);
    let entered = since(&|name| is_journal && Some(name) == phase);
    conditions.retain(|it| {
        let name = it.name().to_lowercase();
        let is_before = |time| last_touched(it.json).is_some_and(|own| Some(own) < time);
        let is_phase = words(it.name()).len() == 1 && it.generation().is_none();
        let is_leftover = (is_among(&name, FIRST_WORK) && is_before(ready))
            || (it.is_interim() && is_before(ended))
            || (is_phase && is_before(entered));
        !is_leftover || !it.holds_for_whole() || it.is_decisive() || is_among(&name, KEPT_CURRENT)
    });
}

fn last_touched(condition: &Value) -> Option<Timestamp> {
    let fields = condition.as_object()?.values();
    fields.filter_map(Value::time).max()
}
