//! `format` and `String#%`.

use std::iter::{Peekable, from_fn};
use std::str::Chars;

use super::number::rounds_clearly;
use crate::builtin::budget::{self, append};
use crate::builtin::compare::exact_float;
use crate::builtin::display;
use crate::builtin::halt::{OrUnsupported, Outcome, unsupported};
use crate::builtin::value::Key;
use crate::builtin::value::Value::{self, Float, Hash, Int};

const CONSTRUCT: &str = "this format string with these values";

pub(in crate::builtin) fn format(pattern: &str, values: &[Value]) -> Outcome {
    budget::scan(pattern.len())?;
    let mut out = String::new();
    let mut input = pattern.chars().peekable();
    let mut unused = values.iter();
    let mut uses_names = false;
    while let Some(character) = input.next() {
        if character != '%' || input.next_if_eq(&'%').is_some() {
            out.push(character);
            continue;
        }
        let piece = match (input.next_if(|c| matches!(c, '{' | '<')), values) {
            (Some(bracket), [Hash(table)]) => {
                uses_names = true;
                let name: String =
                    from_fn(|| input.next_if(|c| c.is_ascii_alphanumeric() || *c == '_')).collect();
                input
                    .next_if_eq(if bracket == '{' { &'}' } else { &'>' })
                    .or_unsupported(CONSTRUCT)?;
                let value = table
                    .get()
                    .get(&Key::Sym(name.into()))
                    .cloned()
                    .or_unsupported(CONSTRUCT)?;
                if bracket == '{' {
                    display::to_s(&value)?
                } else {
                    field(&mut input, &value)?
                }
            }
            (Some(_), _) => return unsupported(CONSTRUCT),
            (None, _) => field(&mut input, unused.next().or_unsupported(CONSTRUCT)?)?,
        };
        append(&mut out, &piece)?;
    }
    if uses_names && unused.len() != values.len() {
        return unsupported(CONSTRUCT);
    }
    Ok(Value::str(out))
}

fn field(input: &mut Peekable<Chars<'_>>, value: &Value) -> Outcome<String> {
    let flags: String = from_fn(|| input.next_if(|c| matches!(c, '-' | '0' | '+'))).collect();
    let width = digits(input)?;
    let precision = input.next_if_eq(&'.').map(|_| digits(input)).transpose()?;
    let sign = |negative: bool| {
        Some(if negative {
            "-"
        } else if flags.contains('+') {
            "+"
        } else {
            ""
        })
    };
    let (sign, body) = match (input.next(), value, precision) {
        (Some('s'), _, _) => (
            None,
            display::to_s(value)?
                .chars()
                .take(precision.unwrap_or(usize::MAX))
                .collect(),
        ),
        (Some('d' | 'i'), Int(number), None) => {
            (sign(*number < 0), number.unsigned_abs().to_string())
        }
        (Some('x'), Int(number @ 0..), None) => (sign(false), format!("{number:x}")),
        (Some('o'), Int(number @ 0..), None) => (sign(false), format!("{number:o}")),
        (Some('f'), Int(_) | Float(_), None | Some(..=10)) => {
            let (number, precision) = (exact_float(value)?, precision.unwrap_or(6));
            if !rounds_clearly(number, precision) {
                return unsupported(CONSTRUCT);
            }
            (
                sign(number.is_sign_negative()),
                format!("{:.precision$}", number.abs()),
            )
        }
        _ => return unsupported(CONSTRUCT),
    };
    let is_number = sign.is_some();
    let sign = sign.unwrap_or_default();
    let missing = width.saturating_sub(sign.len() + body.chars().count());
    Ok(if flags.contains('-') {
        format!("{sign}{body}{}", " ".repeat(missing))
    } else if flags.contains('0') && is_number {
        format!("{sign}{}{body}", "0".repeat(missing))
    } else {
        format!("{}{sign}{body}", " ".repeat(missing))
    })
}

fn digits(input: &mut Peekable<Chars<'_>>) -> Outcome<usize> {
    let digits: String = std::iter::once('0')
        .chain(from_fn(|| input.next_if(char::is_ascii_digit)))
        .collect();
    digits
        .parse::<u16>()
        .ok()
        .map(usize::from)
        .or_unsupported(CONSTRUCT)
}
