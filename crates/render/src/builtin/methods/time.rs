//! `Time.now`, which templates use to force a rollout.

use std::cell::Cell;
use std::rc::Rc;

use jiff::tz::TimeZone;

use super::Answer;
use crate::builtin::halt::{OrUnsupported, Outcome};
use crate::builtin::value::{Time, Value};

pub(super) fn now() -> Value {
    Value::Time(Rc::new(Time {
        instant: jiff::Timestamp::now(),
        utc: Cell::new(false),
    }))
}

pub(super) fn method(time: &Rc<Time>, name: &str, arguments: &[Value]) -> Answer {
    Ok(Some(match (name, arguments) {
        ("to_i", []) => Value::Int(time.instant.as_second()),
        ("utc", []) => {
            time.utc.set(true);
            Value::Time(time.clone())
        }
        ("iso8601", []) => Value::str(format_time(
            time,
            if time.utc.get() { "%FT%TZ" } else { "%FT%T%:z" },
        )?),
        ("strftime", [Value::Str(pattern)]) => Value::str(format_time(time, &pattern.get())?),
        _ => return Ok(None),
    }))
}

pub(in crate::builtin) fn format_time(time: &Time, pattern: &str) -> Outcome<String> {
    let is_shared = |rest: &str| {
        rest.starts_with(['Y', 'y', 'm', 'd', 'H', 'M', 'S', 'F', 'T', 's', 'z'])
            || rest.starts_with(":z")
    };
    let zoned = time.instant.to_zoned(if time.utc.get() {
        TimeZone::UTC
    } else {
        TimeZone::system()
    });
    let pattern = Some(pattern)
        .filter(|pattern| pattern.len() < 1000 && pattern.split('%').skip(1).all(is_shared));
    pattern
        .and_then(|pattern| jiff::fmt::strtime::format(pattern, &zoned).ok())
        .or_unsupported("this time format")
}
