//! Parses the values of flags.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

pub(super) fn message(text: &str) -> Result<String, &'static str> {
    match text.len() <= 4096 {
        true => Ok(text.to_owned()),
        false => Err("it is longer than 4096 bytes"),
    }
}

pub(super) fn choice<T: Copy + Send + Sync + 'static>(
    table: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(table.iter().map(|(name, _)| *name)).try_map(|given| {
        let row = table.iter().find(|(name, _)| *name == given);
        row.map(|(_, value)| *value)
            .ok_or("not one of the possible values")
    })
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    match seconds(text)? {
        ..0 => Err("Error parsing duration: it must not be negative".to_owned()),
        seconds => Ok(Duration::from_secs(seconds.unsigned_abs())),
    }
}

/// As in krane, a negative timeout is one that has already run out.
pub(super) fn timeout(text: &str) -> Result<Duration, String> {
    Ok(Duration::from_secs(seconds(text)?.max(0).unsigned_abs()))
}

fn seconds(text: &str) -> Result<i64, String> {
    // As good as for ever, and safe to add to a clock.
    const CENTURY: i64 = 100 * 365 * 24 * 3600;
    moorline_verdict::parse_duration(text)
        .map(|seconds| seconds.min(CENTURY))
        .map_err(|error| format!("Error parsing duration: {error}"))
}
