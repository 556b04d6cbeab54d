//! Durations as krane writes them: ISO 8601, with the leading `PT` optional.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a duration; write one such as 45s, 3m, 1h30m or P1D")]
pub struct DurationError {
    text: String,
}

/// Whole seconds, rounded towards zero. The result may be negative.
pub fn parse_duration(text: &str) -> Result<i64, DurationError> {
    let upper = text.trim().to_ascii_uppercase();
    components(&upper, TIME_UNITS)
        .and_then(|parts| total(&parts))
        .or_else(|| iso_8601(&upper))
        .ok_or_else(|| DurationError {
            text: text.to_owned(),
        })
}

const TIME_UNITS: &[(char, i128)] = &[('H', 3600), ('M', 60), ('S', 1)];
const WEEK: i128 = 604_800;
const DATE_UNITS: &[(char, i128)] = &[
    ('Y', 31_556_952),
    ('M', 2_629_746),
    ('W', WEEK),
    ('D', 86_400),
];
/// Amounts are held in billionths, so that `0.1h` is exactly 360 s.
const SCALE: i128 = 1_000_000_000;

struct Component {
    amount: i128,
    unit_seconds: i128,
}

fn iso_8601(text: &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let body = text
        .strip_prefix(['-', '+'])
        .unwrap_or(text)
        .strip_prefix('P')?;
    let (date, time) = body
        .split_once('T')
        .map_or((body, None), |(date, time)| (date, Some(time)));
    let mut parts = if date.is_empty() && time.is_some() {
        Vec::new()
    } else {
        components(date, DATE_UNITS)?
    };
    if parts.len() > 1 && parts.iter().any(|part| part.unit_seconds == WEEK) {
        return None;
    }
    if let Some(time) = time {
        parts.extend(components(time, TIME_UNITS)?);
    }
    total(&parts)?.checked_mul(sign)
}

/// At least one number with its unit; no unit may come twice.
fn components(text: &str, units: &[(char, i128)]) -> Option<Vec<Component>> {
    let mut parts: Vec<Component> = Vec::new();
    for piece in text.split_inclusive(|c: char| c.is_ascii_alphabetic()) {
        let (number, unit_seconds) = units
            .iter()
            .find_map(|(unit, seconds)| Some((piece.strip_suffix(*unit)?, *seconds)))?;
        if parts.iter().any(|part| part.unit_seconds == unit_seconds) {
            return None;
        }
        parts.push(Component {
            amount: amount(number)?,
            unit_seconds,
        });
    }
    (!parts.is_empty()).then_some(parts)
}

fn amount(number: &str) -> Option<i128> {
    let (sign, digits) = number
        .strip_prefix('-')
        .map_or((1, number), |rest| (-1, rest));
    let (whole, fraction) = digits.split_once(['.', ',']).unwrap_or((digits, "0"));
    if ![whole, fraction]
        .iter()
        .all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit()))
    {
        return None;
    }
    format!("{whole}{fraction:0<9.9}")
        .parse::<i128>()
        .ok()?
        .checked_mul(sign)
}

fn total(parts: &[Component]) -> Option<i64> {
    if parts
        .iter()
        .filter(|part| part.amount != 0)
        .rev()
        .skip(1)
        .any(|part| part.amount % SCALE != 0)
    {
        return None;
    }
    let sum = parts.iter().try_fold(0i128, |sum, part| {
        sum.checked_add(part.amount.checked_mul(part.unit_seconds)?)
    })?;
    i64::try_from(sum / SCALE).ok()
}
