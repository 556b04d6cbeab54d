//! The type of a scalar: where kubectl's YAML and Ruby's differ most.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use granit_parser::Tag;

use super::{Cause, Value};
use crate::Dialect;

const TAG_PREFIX: &str = "tag:yaml.org,2002:";

pub(super) struct Scalar<'a> {
    pub text: &'a str,
    /// Neither quoted nor a block.
    pub plain: bool,
    pub tag: Option<&'a Tag>,
}

impl Scalar<'_> {
    pub(super) fn is_merge_key(&self, dialect: Dialect) -> bool {
        self.text == "<<"
            && match (dialect, self.tag_name(dialect).as_deref()) {
                (Dialect::Kubectl, None) => self.plain,
                (Dialect::Kubectl, Some(tag)) => tag == "merge",
                (Dialect::Krane, tag) => tag != Some("str"),
            }
    }

    pub(super) fn resolve(&self, dialect: Dialect) -> Result<Value, Cause> {
        let string = || Value::String(self.text.into());
        let typed = || {
            let value = match dialect {
                Dialect::Kubectl => as_kubectl(self.text),
                Dialect::Krane => as_ruby(self.text),
            };
            match value {
                Some(Value::Float(number)) if !number.is_finite() => Err(Cause::NotFinite),
                value => Ok(value.unwrap_or_else(string)),
            }
        };
        match self.tag_name(dialect).as_deref() {
            None if self.plain => typed(),
            None | Some("str") => Ok(string()),
            Some("binary") => binary(self.text),
            Some("float") => match typed()? {
                Value::Int(number) => Ok(Value::Float(number as f64)),
                float @ Value::Float(_) => Ok(float),
                _ => decimal(self.text).ok_or(Cause::TagMismatch),
            },
            Some(_) if dialect == Dialect::Krane => typed(),
            Some(tag @ ("int" | "bool" | "null")) => match (tag, typed()?) {
                ("int", value @ Value::Int(_))
                | ("bool", value @ Value::Bool(_))
                | ("null", value @ Value::Null) => Ok(value),
                _ => Err(Cause::TagMismatch),
            },
            Some(_) => Ok(string()),
        }
    }

    /// The name of a standard tag; empty for any other tag.
    fn tag_name(&self, dialect: Dialect) -> Option<String> {
        let (handle, suffix) = self.tag?.parts();
        let full = format!("{handle}{suffix}");
        let name = match (dialect, full.as_str()) {
            (Dialect::Krane, "!str" | "!binary" | "!float") => full.strip_prefix('!'),
            _ => full.strip_prefix(TAG_PREFIX),
        };
        Some(name.unwrap_or_default().to_owned())
    }
}

/// A float used as a key, as kubectl spells it: Go's shortest `%g` of the nearest 32-bit float.
pub(super) fn float_key(number: f64) -> String {
    let number = number as f32;
    let scientific = format!("{number:e}");
    let parts = scientific
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
    match parts {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}

/// `None` means a string.
fn as_kubectl(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(Value::Bool(true))
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(Value::Bool(false))
        }
        ".nan" | ".NaN" | ".NAN" => Some(Value::Float(f64::NAN)),
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => {
            Some(Value::Float(f64::INFINITY))
        }
        _ if text.starts_with('.') => {
            underscores_join_digits(text).then(|| decimal(&text.replace('_', "")))?
        }
        _ if text
            .starts_with(|first: char| first.is_ascii_digit() || first == '+' || first == '-') =>
        {
            let number = text.replace('_', "");
            let digits = unsigned(&number).to_ascii_lowercase();
            let (radix, digits) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)]
                .into_iter()
                .find_map(|(prefix, radix)| Some((radix, digits.strip_prefix(prefix)?)))?;
            let largest = if text.starts_with('+') {
                i128::from(i64::MAX)
            } else {
                i128::from(u64::MAX)
            };
            let fits = |value: &i128| (i128::from(i64::MIN)..=largest).contains(value);
            match integer(&number, digits, radix).filter(fits) {
                Some(value) => Some(Value::Int(value)),
                None if unsigned(&number) == "0" => Some(Value::Int(0)),
                None => decimal(&number),
            }
        }
        _ => None,
    }
}

/// Ruby's typing, except that `80,443`, `12:30`, dates and `:symbols` stay the text they are.
fn as_ruby(text: &str) -> Option<Value> {
    let is = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is(&["", "~", "null"]) {
        return Some(Value::Null);
    }
    if is(&["yes", "true", "on", "no", "false", "off"]) {
        return Some(Value::Bool(is(&["yes", "true", "on"])));
    }
    if is(&[".inf", "+.inf", "-.inf", ".nan"]) {
        return Some(Value::Float(f64::NAN));
    }
    let number = unsigned(text);
    if !number.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
        return None;
    }
    if let Some((_, fraction)) = number.split_once('.') {
        let exponent_is_signed = fraction
            .split_once(['e', 'E'])
            .is_none_or(|(_, power)| power.starts_with(['+', '-']));
        return (exponent_is_signed && !fraction.contains('_'))
            .then(|| decimal(&text.replace('_', "")))?;
    }
    let (radix, digits) = match (number.strip_prefix("0x"), number.strip_prefix("0b")) {
        (Some(digits), _) => (16, digits),
        (_, Some(digits)) => (2, digits),
        _ if number.starts_with('0') => (8, number),
        _ => (10, underscores_join_digits(number).then_some(number)?),
    };
    integer(text, &digits.replace('_', ""), radix).map(Value::Int)
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn underscores_join_digits(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let parts = || text.split('_');
    parts()
        .zip(parts().skip(1))
        .all(|(left, right)| left.ends_with(is_digit) && right.starts_with(is_digit))
}

/// The value of `digits`, with the sign of `written`.
fn integer(written: &str, digits: &str, radix: u32) -> Option<i128> {
    let magnitude = i128::from_str_radix(digits, radix)
        .ok()
        .filter(|_| unsigned(digits) == digits)?;
    Some(if written.starts_with('-') {
        -magnitude
    } else {
        magnitude
    })
}

/// Too large a number stays a string, which keeps a commit id such as `1234e567` intact.
fn decimal(text: &str) -> Option<Value> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .map(Value::Float)
}

fn binary(text: &str) -> Result<Value, Cause> {
    let bytes = STANDARD
        .decode(text.split_ascii_whitespace().collect::<String>())
        .map_err(|_| Cause::TagMismatch)?;
    Ok(Value::String(String::from_utf8_lossy(&bytes).into()))
}
