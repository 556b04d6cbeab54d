//! Equality and order.

use std::cmp::Ordering;

use super::budget;
use super::halt::{Outcome, raise, unsupported};
use super::value::Value::{
    self, Array, BigInt, Bool, Constant, Float, Hash, Int, Nil, Range, Str, Sym,
};

/// Ruby's `==`.
pub(super) fn equal(left: &Value, right: &Value) -> Outcome<bool> {
    alike(left, right, false)
}

/// Whether `items` holds `wanted` by Ruby's `eql?`, under which 1 is not 1.0.
pub(super) fn holds_identical(items: &[Value], wanted: &Value) -> Outcome<bool> {
    for item in items {
        if alike(item, wanted, true)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn position(items: &[Value], wanted: &Value) -> Outcome<Option<usize>> {
    for (index, item) in items.iter().enumerate() {
        if equal(item, wanted)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Ruby's `<=>`.
pub(super) fn order(left: &Value, right: &Value) -> Outcome<Option<Ordering>> {
    budget::nested(|| match (left, right) {
        (Int(left), Int(right)) => Ok(Some(left.cmp(right))),
        (Int(_) | Float(_) | BigInt(_), Int(_) | Float(_) | BigInt(_)) => {
            Ok(exact_float(left)?.partial_cmp(&exact_float(right)?))
        }
        (Str(left), Str(right)) => {
            budget::scan(left.get().len()).map(|()| Some(left.get().cmp(&right.get())))
        }
        (Sym(left), Sym(right)) => budget::scan(left.len()).map(|()| Some(left.cmp(right))),
        (Array(left), Array(right)) => {
            let (left, right) = (left.get(), right.get());
            for (left, right) in left.iter().zip(right.iter()) {
                match order(left, right)? {
                    Some(Ordering::Equal) => {}
                    decided => return Ok(decided),
                }
            }
            Ok(Some(left.len().cmp(&right.len())))
        }
        _ => Ok(equal(left, right)?.then_some(Ordering::Equal)),
    })
}

pub(super) fn strict_order(left: &Value, right: &Value) -> Outcome<Ordering> {
    order(left, right)?.map_or_else(
        || {
            raise(format!(
                "comparison of {} with {} failed",
                left.class(),
                right.class()
            ))
        },
        Ok,
    )
}

/// Sorts `(key, item)` pairs by key. The order of ties depends on Ruby's C library.
pub(super) fn sorted(pairs: Vec<(Value, Value)>) -> Outcome<Vec<Value>> {
    let pairs = merge_sort(pairs)?;
    for ((key, item), (next_key, next_item)) in pairs.iter().zip(pairs.iter().skip(1)) {
        if strict_order(key, next_key)?.is_eq() && !alike(item, next_item, true)? {
            return unsupported("sorting different items that rank the same");
        }
    }
    Ok(pairs.into_iter().map(|(_, item)| item).collect())
}

/// A number as a float, if no precision is lost.
pub(super) fn exact_float(number: &Value) -> Outcome<f64> {
    match number {
        Float(number) if !number.is_nan() => Ok(*number),
        Int(number) if number.unsigned_abs() <= 1 << 53 => Ok(*number as f64),
        _ => unsupported("calculating with a very large integer or NaN"),
    }
}

/// The standard sort cannot take a comparison that fails.
fn merge_sort(mut pairs: Vec<(Value, Value)>) -> Outcome<Vec<(Value, Value)>> {
    if pairs.len() < 2 {
        return Ok(pairs);
    }
    let mut right = merge_sort(pairs.split_off(pairs.len() / 2))?
        .into_iter()
        .peekable();
    let mut merged = Vec::new();
    for pair in merge_sort(pairs)? {
        while let Some((key, _)) = right.peek()
            && strict_order(key, &pair.0)?.is_lt()
        {
            merged.extend(right.next());
        }
        merged.push(pair);
    }
    merged.extend(right);
    Ok(merged)
}

fn alike(left: &Value, right: &Value, same_class: bool) -> Outcome<bool> {
    budget::nested(|| match (left, right) {
        (Nil, Nil) => Ok(true),
        (Bool(left), Bool(right)) => Ok(left == right),
        (Int(left), Int(right)) => Ok(left == right),
        (Int(_), Float(_)) | (Float(_), Int(_)) if same_class => Ok(false),
        (Float(left), Float(right)) if same_class && *left == 0.0 && *right == 0.0 => {
            unsupported("telling 0.0 from -0.0")
        }
        (Int(_) | Float(_) | BigInt(_), Int(_) | Float(_) | BigInt(_)) => {
            Ok(exact_float(left)? == exact_float(right)?)
        }
        (Sym(left), Sym(right)) => budget::scan(left.len()).map(|()| left == right),
        (Str(left), Str(right)) => {
            budget::scan(left.get().len()).map(|()| left.get() == right.get())
        }
        (Range(left), Range(right)) => Ok(left == right),
        (Constant(left), Constant(right)) => Ok(left == right),
        (Array(left), Array(right)) => {
            let (left, right) = (left.get(), right.get());
            if left.len() != right.len() {
                return Ok(false);
            }
            for (left, right) in left.iter().zip(right.iter()) {
                if !alike(left, right, same_class)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        (Hash(left), Hash(right)) => {
            let (left, right) = (left.get(), right.get());
            for (key, value) in left.iter() {
                if !right
                    .get(key)
                    .map_or(Ok(false), |other| alike(value, other, same_class))?
                {
                    return Ok(false);
                }
            }
            Ok(left.len() == right.len())
        }
        (Value::Time(_), _) => unsupported("comparing times"),
        _ if left.class() == right.class() => {
            unsupported(format!("comparing objects of class {}", left.class()))
        }
        _ => Ok(false),
    })
}
