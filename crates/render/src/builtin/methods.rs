//! Ruby's methods. Each table lists exact argument forms; any other form is left to Ruby.

mod array;
mod enumerable;
mod enumerator;
mod format;
mod hash;
mod inflect;
mod library;
mod number;
mod object;
mod pattern;
mod string;
mod time;
mod uri;

pub(super) use self::enumerable::{spread, with_items};
pub(super) use self::enumerator::Enumerator;
pub(super) use self::format::format;
pub(super) use self::number::checked;
pub(super) use self::object::convert;
pub(super) use self::time::format_time;
pub(super) use self::uri::Uri;
use super::call::Block;
use super::halt::{Outcome, raise, unsupported};
use super::value::{Range, Value};
use super::{Machine, budget, names};

/// A method's result, or `None` if the table has no such method.
type Answer = Outcome<Option<Value>>;

impl Machine<'_> {
    pub(super) fn send(
        &mut self,
        receiver: &Value,
        name: &str,
        arguments: &[Value],
        block: Option<&Block<'_>>,
    ) -> Outcome {
        let answer =
            budget::nested(
                || match self.send_by_class(receiver, name, arguments, block)? {
                    None => self.object_method(receiver, name, arguments, block),
                    answer => Ok(answer),
                },
            )?;
        match (answer, receiver) {
            (Some(value), _) => Ok(value),
            (None, Value::Nil) if !names::is_nil_method(name) => {
                raise(format!("undefined method `{name}' for nil"))
            }
            (None, _) => unsupported(describe(receiver, name, arguments, block.is_some())),
        }
    }

    fn send_by_class(
        &mut self,
        receiver: &Value,
        name: &str,
        arguments: &[Value],
        block: Option<&Block<'_>>,
    ) -> Answer {
        if block.is_none()
            && let Some(enumerator) = Enumerator::of(receiver, name, arguments)
        {
            return Ok(Some(enumerator));
        }
        let answer = match (receiver, block) {
            (Value::Str(text), _) => self.string_method(text, name, arguments, block)?,
            (Value::Sym(symbol), None) => self.symbol_method(symbol, name, arguments)?,
            (Value::Int(_) | Value::Float(_), None) => number::method(receiver, name, arguments)?,
            (Value::Int(number), Some(block)) => {
                self.count_with(*number, name, arguments, block)?
            }
            (Value::Array(items), None) => array::method(items, name, arguments)?,
            (Value::Array(items), Some(block)) => {
                self.change_array_with(items, name, arguments, block)?
            }
            (Value::Hash(table), None) => hash::method(table, name, arguments)?,
            (Value::Hash(table), Some(block)) => {
                self.hash_method_with(table, name, arguments, block)?
            }
            (Value::Range(range), _) => self.range_method(*range, name, arguments, block)?,
            (Value::Enumerator(enumerator), _) => {
                self.enumerator_method(enumerator, name, arguments, block)?
            }
            (Value::Regexp(_), None) => self.regexp_method(receiver, name, arguments)?,
            (Value::Match(found), None) => pattern::match_method(found, name, arguments)?,
            (Value::Time(time), None) => time::method(time, name, arguments)?,
            (Value::Uri(uri), None) => uri.method(name, arguments),
            (Value::Constant("ENV"), _) => self.env_method(name, arguments, block)?,
            (Value::Constant(constant), None) => library::method(constant, name, arguments)?,
            _ => None,
        };
        match (answer, receiver) {
            (None, Value::Array(_) | Value::Hash(_) | Value::Range(_)) if enumerable::has(name) => {
                with_items(receiver, |items| {
                    self.enumerable_method(receiver, items, name, arguments, block)
                })
            }
            (answer, _) => Ok(answer),
        }
    }
}

/// Names a call without showing a value: `String#center(Integer, Float)`.
fn describe(receiver: &Value, name: &str, arguments: &[Value], has_block: bool) -> String {
    let method = match receiver {
        Value::Constant(constant) => format!("{constant}.{name}"),
        other => format!("{}#{name}", other.class()),
    };
    let classes: Vec<_> = arguments.iter().take(8).map(Value::class).collect();
    let arguments = if classes.is_empty() {
        String::new()
    } else {
        format!("({})", classes.join(", "))
    };
    format!(
        "`{method}{arguments}`{}",
        if has_block { " with a block" } else { "" }
    )
}

/// An index that may count from the end.
fn offset(index: i64, length: usize) -> Option<usize> {
    let magnitude = usize::try_from(index.unsigned_abs()).ok()?;
    if index < 0 {
        length.checked_sub(magnitude)
    } else {
        Some(magnitude)
    }
}

/// The part that `[start, count]` or `[range]` selects: `None` for other arguments, `Some(None)` for nil.
fn selection(arguments: &[Value], length: usize) -> Option<Option<std::ops::Range<usize>>> {
    let start_at = |index: i64| offset(index, length).filter(|start| *start <= length);
    Some(match arguments {
        [Value::Int(start), Value::Int(count)] => start_at(*start)
            .zip(usize::try_from(*count).ok())
            .map(|(start, count)| start..start.saturating_add(count).min(length)),
        [
            Value::Range(Range {
                first,
                last,
                exclusive,
            }),
        ] => start_at(first.unwrap_or(0)).map(|start| {
            let end = last.map_or(length, |last| {
                offset(last, length).map_or(0, |end| end.saturating_add(usize::from(!exclusive)))
            });
            start..end.clamp(start, length)
        }),
        _ => return None,
    })
}

fn size(number: i64) -> Outcome<usize> {
    usize::try_from(number).or_else(|_| raise("negative argument"))
}

fn no_conversion<T>(value: &Value, class: &str) -> Outcome<T> {
    raise(format!(
        "no implicit conversion of {} into {class}",
        if value.is_nil() { "nil" } else { value.class() }
    ))
}
