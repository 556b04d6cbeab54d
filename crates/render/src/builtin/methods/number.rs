//! Integers, floats and ranges of integers.

use super::Answer;
use crate::builtin::Machine;
use crate::builtin::call::Block;
use crate::builtin::compare::{exact_float, order};
use crate::builtin::halt::{OrUnsupported, Outcome, raise, unsupported};
use crate::builtin::value::Range;
use crate::builtin::value::Value::{self, Array, BigInt, Bool, Float, Hash, Int, Nil, Str, Sym};

pub(super) fn method(receiver: &Value, name: &str, arguments: &[Value]) -> Answer {
    match (receiver, name, arguments) {
        (
            _,
            "+" | "-" | "*" | "/" | "%" | "**",
            [other @ (Nil | Bool(_) | Str(_) | Sym(_) | Array(_) | Hash(_))],
        ) => raise(format!(
            "{} can't be coerced into {}",
            if other.is_nil() { "nil" } else { other.class() },
            receiver.class()
        )),
        (
            Int(left),
            "+" | "-" | "*" | "/" | "%" | "**" | "&" | "|" | "^" | "<<" | ">>" | "div" | "modulo"
            | "divmod",
            [Int(right)],
        ) => integer_operation(*left, name, *right).map(Some),
        (_, "+" | "-" | "*" | "/" | "fdiv", [other @ (Int(_) | Float(_))]) => {
            let (left, right) = (exact_float(receiver)?, exact_float(other)?);
            Ok(Some(Float(match name {
                "+" => left + right,
                "-" => left - right,
                "*" => left * right,
                _ => left / right,
            })))
        }
        (Int(number), _, _) => integer_method(*number, name, arguments),
        (Float(number), _, _) => float_method(*number, name, arguments),
        _ => Ok(None),
    }
}

pub(in crate::builtin) fn checked(number: Option<i64>) -> Outcome<i64> {
    number.or_unsupported("an integer beyond 64 bits")
}

/// A float without a fraction, as an integer.
pub(super) fn whole(number: f64) -> Outcome {
    checked((number.abs() < 9e18).then_some(number as i64)).map(Int)
}

pub(super) fn covers(range: Range, value: &Value) -> Outcome<bool> {
    if !matches!(value, Int(_) | Float(_) | BigInt(_)) {
        return range
            .first
            .or(range.last)
            .map(|_| false)
            .or_unsupported("a range without ends");
    }
    let from_first = range
        .first
        .map(|first| order(value, &Int(first)))
        .transpose()?
        .flatten();
    let to_last = range
        .last
        .map(|last| order(value, &Int(last)))
        .transpose()?
        .flatten();
    Ok(from_first.is_none_or(|order| order.is_ge())
        && to_last.is_none_or(|order| order.is_lt() || (order.is_eq() && !range.exclusive)))
}

pub(super) fn members(range: Range) -> Outcome<std::ops::RangeInclusive<i64>> {
    let (first, last) = range
        .first
        .zip(range.last)
        .or_unsupported("going through a range without an end")?;
    Ok(first..=checked(last.checked_sub(i64::from(range.exclusive)))?)
}

/// `String#to_i` and `String#to_f`, which read as much of a number as there is.
pub(super) fn parse_prefix(text: &str, with_fraction: bool) -> Outcome {
    let text = text.trim_start_matches(super::string::SPACES);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let after_whole = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = match after_whole.strip_prefix('.') {
        Some(fraction) if with_fraction => {
            fraction.trim_start_matches(|c: char| c.is_ascii_digit())
        }
        _ => after_whole,
    };
    let number = text.strip_suffix(rest).unwrap_or_default();
    let is_unusual = if with_fraction {
        rest.starts_with(['_', 'e', 'E', 'x', 'X']) || number.len() > 17
    } else {
        rest.starts_with(['_', 'd', 'D'])
    };
    if !number.contains(|c: char| c.is_ascii_digit()) && (!with_fraction || number.is_empty()) {
        return Ok(if with_fraction { Float(0.0) } else { Int(0) });
    }
    if is_unusual
        && (with_fraction || rest.starts_with('_') || unsigned.strip_suffix(rest) == Some("0"))
        || (with_fraction && after_whole == unsigned)
    {
        return unsupported("reading a number with an underscore, a prefix or an exponent");
    }
    if with_fraction {
        number
            .parse()
            .ok()
            .map(Float)
            .or_unsupported("reading this float")
    } else {
        checked(number.parse().ok()).map(Int)
    }
}

/// `Integer(text)` and `Float(text)`.
pub(super) fn parse_strictly(class: &str, text: &str) -> Outcome {
    if !text.contains(|c: char| c.is_ascii_digit()) {
        return raise(format!("invalid value for {class}()"));
    }
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    match class {
        "Integer" if is_digits(unsigned) && (unsigned == "0" || !unsigned.starts_with('0')) => {
            parse_prefix(text, false)
        }
        "Float" if unsigned.splitn(2, '.').all(is_digits) => parse_prefix(text, true),
        _ => unsupported(format!(
            "`{class}()` of text that is no plain decimal number"
        )),
    }
}

impl Machine<'_> {
    pub(super) fn count_with(
        &mut self,
        number: i64,
        name: &str,
        arguments: &[Value],
        block: &Block<'_>,
    ) -> Answer {
        match (name, arguments) {
            ("times", []) => self.count(0..number, block)?,
            ("upto", [Int(last)]) => self.count(number..=*last, block)?,
            ("downto", [Int(last)]) => self.count((*last..=number).rev(), block)?,
            ("step", [Int(last), Int(step @ 1..)]) => {
                self.count((number..=*last).step_by(super::size(*step)?), block)?
            }
            _ => return Ok(None),
        }
        Ok(Some(Int(number)))
    }

    pub(super) fn range_method(
        &mut self,
        range: Range,
        name: &str,
        arguments: &[Value],
        block: Option<&Block<'_>>,
    ) -> Answer {
        Ok(Some(match (name, arguments, block) {
            ("each", [], Some(block)) => self
                .count(members(range)?, block)
                .map(|()| Value::Range(range))?,
            ("step", [Int(step @ 1..)], Some(block)) => self
                .count(members(range)?.step_by(super::size(*step)?), block)
                .map(|()| Value::Range(range))?,
            ("include?" | "member?" | "cover?", [value @ (Int(_) | Float(_) | Nil)], None) => {
                Bool(covers(range, value)?)
            }
            ("first" | "begin", [], None) => Int(*members(range)?.start()),
            ("last" | "end", [], None) => Int(range
                .last
                .or_unsupported("the end of a range without one")?),
            ("size", [], None) => self.send(&Value::Range(range), "count", &[], None)?,
            _ => return Ok(None),
        }))
    }

    fn count(&mut self, mut numbers: impl Iterator<Item = i64>, block: &Block<'_>) -> Outcome<()> {
        numbers.try_for_each(|number| self.yield_one(block, &Int(number)).map(drop))
    }
}

fn integer_operation(left: i64, operator: &str, right: i64) -> Outcome {
    if right == 0 && matches!(operator, "/" | "%" | "div" | "modulo" | "divmod") {
        return raise("divided by 0");
    }
    // Ruby rounds a quotient down, so a remainder has the sign of the divisor.
    let floored = || {
        let (quotient, remainder) = (left.checked_div(right)?, left.checked_rem(right)?);
        Some(if remainder != 0 && (remainder < 0) != (right < 0) {
            (quotient - 1, remainder + right)
        } else {
            (quotient, remainder)
        })
    };
    let exponent = || {
        u32::try_from(right)
            .ok()
            .or_unsupported("a negative or huge exponent")
    };
    checked(match operator {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" | "div" => floored().map(|(quotient, _)| quotient),
        "%" | "modulo" => floored().map(|(_, remainder)| remainder),
        "divmod" => {
            return Ok(Value::array([
                integer_operation(left, "/", right)?,
                integer_operation(left, "%", right)?,
            ]));
        }
        "**" => left.checked_pow(exponent()?),
        "<<" => 2_i64
            .checked_pow(exponent()?)
            .and_then(|factor| left.checked_mul(factor)),
        ">>" => Some(left >> exponent()?.min(63)),
        "&" => Some(left & right),
        "|" => Some(left | right),
        _ => Some(left ^ right),
    })
    .map(Int)
}

fn integer_method(number: i64, name: &str, arguments: &[Value]) -> Answer {
    Ok(Some(match (name, arguments) {
        ("to_i" | "to_int" | "floor" | "ceil" | "round" | "truncate" | "+@", []) => Int(number),
        ("to_f", []) => Float(number as f64),
        ("-@", []) => Int(checked(number.checked_neg())?),
        ("abs", []) => Int(checked(number.checked_abs())?),
        ("succ" | "next", []) => Int(checked(number.checked_add(1))?),
        ("pred", []) => Int(checked(number.checked_sub(1))?),
        ("zero?", []) => Bool(number == 0),
        ("positive?", []) => Bool(number > 0),
        ("negative?", []) => Bool(number < 0),
        ("even?", []) => Bool(number % 2 == 0),
        ("odd?", []) => Bool(number % 2 != 0),
        ("chr", []) if (0..128).contains(&number) => Value::str(char::from(number as u8)),
        ("to_s", [Int(base @ 2..=36)]) => {
            let base = base.unsigned_abs();
            let places = std::iter::successors(Some(number.unsigned_abs()), |rest| {
                Some(rest / base).filter(|rest| *rest > 0)
            });
            let digits = places
                .filter_map(|rest| char::from_digit((rest % base) as u32, 36))
                .chain((number < 0).then_some('-'));
            Value::str(digits.collect::<Vec<_>>().iter().rev().collect::<String>())
        }
        _ => return Ok(None),
    }))
}

fn float_method(number: f64, name: &str, arguments: &[Value]) -> Answer {
    Ok(Some(match (name, arguments) {
        ("to_f" | "+@", []) => Float(number),
        ("-@", []) => Float(-number),
        ("abs", []) => Float(number.abs()),
        ("to_i" | "to_int" | "truncate", []) => whole(number.trunc())?,
        ("floor", []) => whole(number.floor())?,
        ("ceil", []) => whole(number.ceil())?,
        ("round", [] | [Int(0)]) => whole(number.round())?,
        ("round", [Int(digits @ 1..=6)])
            if rounds_clearly(number, *digits as usize) && number.abs() >= 0.1 =>
        {
            let scale = 10_u32.pow(*digits as u32);
            Float((number * f64::from(scale)).round() / f64::from(scale))
        }
        ("zero?", []) => Bool(number == 0.0),
        ("positive?", []) => Bool(number > 0.0),
        ("negative?", []) => Bool(number < 0.0),
        _ => return Ok(None),
    }))
}

/// Ruby has rules of its own for a number that is all but halfway between two roundings.
pub(super) fn rounds_clearly(number: f64, digits: usize) -> bool {
    let scaled = number.abs() * 10_f64.powi(digits.min(30) as i32);
    scaled < 1e11 && (scaled.fract() - 0.5).abs() > 1e-3
}
