//! Phases, states, flags and error fields.

use moorline_json::Value;

use super::words::{
    Tone, is_among, is_done, is_duty, is_switched_off, tone, tone_of, truth, words,
};
use super::{Sign, Signs, status_message};
use crate::fields::Fields;

const PHASES: &str = "phase state status health result compliant";
const FLAGS: &str =
    "ready readyToUse healthy available bound synced applied provisioned valid succeeded success";
/// A word such as `Error` in one of these is a name or a setting.
const SETTINGS: &str = "action args command id image kind level message mode name names namespace policy priority reason ref \
    revision selector severity strategy type url version";
/// Kinds that end this way run to an end, so for them running is not enough.
const TASKS: &str = "backup build evaluation execution experiment job migration request restore run task test workflow";
/// With one of these in its name, such a kind never ends.
const STANDING: &str = "continuous cron periodic recurring scheduled session stream streaming";
/// For a kind with one of these in its name, to be scheduled is to be well.
const TIMERS: &str = "cron periodic recurring schedule scheduled";
const DEPTH: usize = 3;

/// Whether a field keeps what was, what is wanted, or a cloud's own view of its resource.
pub(super) fn is_about_the_past(key: &str) -> bool {
    let others =
        "last previous prev old history histories recent desired target expected provider spec";
    // An operation that failed is the present state until another begins.
    !is_among(key, "lastOperation lastObservedState lastKnownState")
        && words(key).iter().any(|word| is_among(word, others))
}

pub(super) fn is_task(object: &Value) -> bool {
    let kind = words(object["kind"].text());
    kind.last().is_some_and(|last| is_among(last, TASKS))
        && !kind.iter().any(|word| is_among(word, STANDING))
}

/// The object's own phase in lower case, if it says that all is well.
pub(super) fn good_phase(object: &Value) -> Option<String> {
    let status = &object["status"];
    let mut texts = ["phase", "state", "status"]
        .into_iter()
        .filter_map(|key| status[key].as_str());
    let text = texts.next()?;
    let (sign, _) = phase("", text, status, is_task(object))?;
    (sign == Sign::Ready).then(|| text.to_lowercase())
}

/// Whether a phase that reads like work is the one that the object stays in.
fn is_routine(object: &Value, phase: &str, has_summary: bool) -> bool {
    let kind = words(object["kind"].text());
    match phase.to_lowercase().as_str() {
        "scheduled" => kind.iter().any(|word| is_among(word, TIMERS)),
        // The first copy has the same name, so it takes a condition to tell them apart.
        "mirroring" | "replicating" => has_summary && !is_task(object),
        _ => false,
    }
}

/// Such as `errors`, `failedMessage` or `syncError`.
fn holds_error(key: &str) -> bool {
    let is_error = |word: &String| is_among(word, "error errors err failure failed");
    !is_about_the_past(key)
        && match words(key).as_slice() {
            [.., word, last] if is_among(last, "message msg reason description details") => {
                is_error(word)
            }
            [.., last] => is_error(last) && last != "failed",
            [] => false,
        }
}

/// A field of any name that says `Faulted`, or a flag such as `failed`.
fn stray_error(key: &str, value: &Value) -> Option<(Sign, String)> {
    let name = words(key);
    let is_setting =
        is_about_the_past(key) || name.last().is_none_or(|last| is_among(last, SETTINGS));
    let sign = match value {
        _ if is_setting => return None,
        Value::String(text)
            if words(text).len() <= 2
                && !text.contains(['-', '/'])
                && tone(text) == Tone::Error =>
        {
            Sign::Error
        }
        Value::Bool(true) if tone_of(&name) == Tone::Error && name.len() <= 2 => Sign::Error,
        _ => return None,
    };
    Some((
        sign,
        format!("{key} is {}", value.as_str().unwrap_or("true")),
    ))
}

/// Where conditions sum the object up, only its own phase and errors can gainsay them.
pub(super) fn signs(object: &Value, has_summary: bool) -> Signs {
    let is_task = is_task(object);
    let status = &object["status"];
    if let Some(text) = status.as_str() {
        return Vec::from_iter(phase("status", text, &Value::Null, is_task));
    }
    let fields = || status.as_object().into_iter().flatten();
    let mut signs = Signs::new();
    for (key, value) in fields() {
        match value {
            Value::String(text)
                if is_among(key, PHASES) && is_routine(object, text, has_summary) =>
            {
                signs.push((Sign::Good, String::new()));
            }
            Value::String(text) if is_among(key, PHASES) => {
                signs.extend(phase(key, text, status, is_task));
            }
            _ if is_among(key, FLAGS) => signs.extend(truth(value).map(|flag| {
                let message = status_message(status);
                let sign = match flag {
                    true => Sign::Ready,
                    false if tone(&message) == Tone::Error => Sign::Trouble,
                    false => Sign::Lacking,
                };
                (sign, format!("{key} is {flag}{message}"))
            })),
            _ if holds_error(key) && !value.is_boolean() => signs.extend(error(value)),
            _ => signs.extend(stray_error(key, value).filter(|_| !has_summary)),
        }
    }
    // Where the state is a code or a word of its own, the explanation may still be plain.
    let is_understood = signs.iter().any(|(sign, _)| *sign != Sign::Unclear);
    let explanation = status_message(status);
    if !has_summary
        && !is_understood
        && status["conditions"].items().is_empty()
        && tone(&explanation) == Tone::Error
    {
        signs.push((Sign::Error, format!("it reports an error{explanation}")));
    }
    let is_ready = signs.iter().any(|(sign, _)| *sign == Sign::Ready);
    // What failed on the way does not matter once a task has succeeded.
    if has_summary || (is_ready && is_task) {
        signs.retain(|(sign, _)| !has_summary || *sign != Sign::Ready);
        return signs;
    }
    let mut parts = Signs::new();
    for (key, value) in fields().filter(|(key, value)| !is_among(key, PHASES) || !value.is_string())
    {
        collect(key, key, value, status, (is_task, DEPTH), &mut parts);
    }
    let has_phase = !signs.is_empty();
    let is_well = signs
        .iter()
        .chain(&parts)
        .any(|(sign, _)| *sign == Sign::Ready);
    signs.extend(failures(status).filter(|_| !is_well));
    signs.extend(parts.into_iter().filter_map(|(sign, cause)| match sign {
        Sign::Error => Some((sign, cause)),
        _ if has_phase => None,
        Sign::Ready => Some((Sign::Good, cause)),
        _ => Some((sign, cause)),
    }));
    signs
}

/// A count such as `failed: 2`, of the object or in its summary.
fn failures(status: &Value) -> Option<(Sign, String)> {
    let counts = [status, &status["summary"]]
        .into_iter()
        .filter_map(Value::as_object);
    let is_of_failures = |key: &str| {
        words(key)
            .iter()
            .any(|word| is_among(word, "failed errors degraded unhealthy"))
    };
    let mut failures = counts
        .flatten()
        .filter(|(key, count)| count.count() > 0 && is_of_failures(key) && !is_about_the_past(key));
    failures
        .next()
        .map(|(key, count)| (Sign::Trouble, format!("{key} is {count}")))
}

fn collect(
    path: &str,
    key: &str,
    value: &Value,
    parent: &Value,
    (is_task, depth): (bool, usize),
    signs: &mut Signs,
) {
    if key == "conditions" || is_about_the_past(key) {
        return;
    }
    match value {
        Value::String(text) if is_switched_off(text) && !holds_error(key) => {}
        Value::String(text) if words(key).last().is_some_and(|it| is_among(it, PHASES)) => {
            signs.extend(phase(path, text, parent, is_task));
        }
        // A part's field may also hold its last remark.
        _ if depth < DEPTH
            && (is_among(key, "error errors")
                || (holds_error(key) && tone(value.text()) == Tone::Error)) =>
        {
            signs.extend(error(value))
        }
        Value::Object(fields) if depth > 0 => {
            for (key, field) in fields.iter().take(100) {
                let path = format!("{path}.{key}");
                collect(&path, key, field, value, (is_task, depth - 1), signs);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate().take(100) {
                if item.is_object() {
                    let path = format!("{path}[{index}]");
                    collect(&path, key, item, parent, (is_task, depth), signs);
                }
            }
        }
        _ => {}
    }
}

fn phase(path: &str, text: &str, parent: &Value, is_task: bool) -> Option<(Sign, String)> {
    let words = words(text);
    let has = |list: &str| words.iter().any(|word| is_among(word, list));
    let sign = match tone_of(&words) {
        _ if words.is_empty() => return None,
        Tone::Error => Sign::Error,
        _ if words == ["warning"] => Sign::Trouble,
        Tone::Trouble => Sign::Trouble,
        Tone::Paused => Sign::Paused,
        // For what keeps running, this is as far as it gets.
        Tone::Busy if !is_task && (is_duty(&words) || words == ["started"] || is_done(text)) => {
            Sign::Good
        }
        Tone::Busy => Sign::Busy,
        Tone::NotYet if tone(&status_message(parent)) == Tone::Error => Sign::Trouble,
        Tone::NotYet => Sign::Lacking,
        Tone::Good if is_task && has("running active created initialized accepted") => Sign::Busy,
        Tone::Good if has("created updated initialized accepted approved") => Sign::Good,
        Tone::Good => Sign::Ready,
        Tone::Plain => Sign::Unclear,
    };
    let cause = format!("{path} is {text}{}", status_message(parent));
    Some((sign, cause))
}

fn error(field: &Value) -> Option<(Sign, String)> {
    let first = field.get(0).unwrap_or(field);
    let text = first.as_str().or(first["message"].as_str())?;
    (!is_among(
        &words(text).concat(),
        " 0 false na nil noerror noerrors none null ok",
    ))
    .then(|| (Sign::Error, format!("it reports an error: {text}")))
}
