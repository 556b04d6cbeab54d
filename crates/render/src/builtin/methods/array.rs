//! What arrays can do beyond other collections.

use super::{Answer, no_conversion, offset, selection, size};
use crate::builtin::call::Block;
use crate::builtin::compare::{equal, holds_identical, position};
use crate::builtin::halt::{OrUnsupported, Outcome, raise, unsupported};
use crate::builtin::value::Value::{self, Array, Bool, Hash, Int, Nil, Str, Sym};
use crate::builtin::value::{ITEM_BYTES, Shared};
use crate::builtin::{Machine, budget, display};

pub(super) fn method(array: &Shared<Vec<Value>>, name: &str, arguments: &[Value]) -> Answer {
    if let Some(value) = change(array, name, arguments)? {
        return Ok(Some(value));
    }
    let items = array.get();
    let at = |index: i64| {
        offset(index, items.len())
            .and_then(|index| items.get(index))
            .cloned()
    };
    Ok(Some(match (name, arguments) {
        ("length" | "size", []) => Value::count(items.len()),
        ("empty?", []) => Bool(items.is_empty()),
        ("to_a", []) => Array(array.clone()),
        ("[]" | "at" | "slice", [Int(index)]) => at(*index).into(),
        ("[]", [other @ (Nil | Str(_) | Sym(_))]) => return no_conversion(other, "Integer"),
        ("[]" | "slice", _) => match selection(arguments, items.len()) {
            Some(part) => part
                .and_then(|part| items.get(part))
                .map(|part| Value::array(part.to_vec()))
                .into(),
            None => return Ok(None),
        },
        ("fetch", [Int(index)]) => {
            at(*index).map_or_else(|| raise("index outside of array bounds"), Ok)?
        }
        ("fetch", [Int(index), default]) => at(*index).unwrap_or_else(|| default.clone()),
        ("dig", [_, ..]) => dig(Array(array.clone()), arguments)?,
        ("values_at", _) if arguments.iter().all(|index| matches!(index, Int(_))) => {
            Value::array(arguments.iter().map(|index| {
                if let Int(index) = index {
                    at(*index).into()
                } else {
                    Nil
                }
            }))
        }
        ("last", []) => items.last().cloned().into(),
        ("last", [Int(count)]) => Value::array(
            items
                .iter()
                .skip(items.len().saturating_sub(size(*count)?))
                .cloned(),
        ),
        ("index", [wanted]) => position(&items, wanted)?.map(Value::count).into(),
        ("join", [] | [Nil]) => join(&items, "")?,
        ("join" | "*", [Str(separator)]) => join(&items, &separator.get())?,
        ("reverse", []) => Value::array(items.iter().rev().cloned()),
        ("compact", []) => budget::scan(items.len())
            .map(|()| Value::array(items.iter().filter(|item| !item.is_nil()).cloned()))?,
        ("flatten", []) => Value::array(flattened(&items, -1)?),
        ("flatten", [Int(depth)]) => Value::array(flattened(&items, *depth)?),
        ("+", [Array(more)]) => Value::array(items.iter().chain(more.get().iter()).cloned()),
        ("+" | "-", [other @ (Nil | Str(_) | Int(_) | Hash(_))]) => {
            return no_conversion(other, "Array");
        }
        ("-" | "difference", [Array(other)]) => Value::array(kept(&items, |item| {
            Ok(!holds_identical(&other.get(), item)?)
        })?),
        ("&" | "intersection", [Array(other)]) => Value::array(unique(&kept(&items, |item| {
            holds_identical(&other.get(), item)
        })?)?),
        ("|" | "union", [Array(other)]) => {
            Value::array(unique(&[items.as_slice(), &other.get()].concat())?)
        }
        ("*", [Int(times)]) => {
            let length = items.len().saturating_mul(size(*times)?);
            budget::afford(length.saturating_mul(ITEM_BYTES))?;
            Value::array(items.iter().cycle().take(length).cloned())
        }
        ("product", [Array(other)]) => {
            let other = other.get();
            budget::afford(
                items
                    .len()
                    .saturating_mul(other.len())
                    .saturating_mul(6 * ITEM_BYTES),
            )?;
            Value::array(items.iter().flat_map(|left| {
                other
                    .iter()
                    .map(|right| Value::array([left.clone(), right.clone()]))
            }))
        }
        _ => return Ok(None),
    }))
}

pub(super) fn dig(mut value: Value, path: &[Value]) -> Outcome {
    for step in path {
        value = match (&value, step) {
            (Nil, _) => break,
            (Hash(table), _) => table.get().get(&step.key()?).cloned().into(),
            (Array(items), Int(index)) => offset(*index, items.get().len())
                .and_then(|index| items.get().get(index).cloned())
                .into(),
            (Array(_), Str(_) | Sym(_) | Nil) => return no_conversion(step, "Integer"),
            (Array(_) | Value::Constant(_), _) => return unsupported("this use of `dig`"),
            (other, _) => return raise(format!("{} does not have #dig method", other.class())),
        };
    }
    Ok(value)
}

pub(super) fn kept(
    items: &[Value],
    mut keep: impl FnMut(&Value) -> Outcome<bool>,
) -> Outcome<Vec<Value>> {
    budget::spend(items.len())?;
    items
        .iter()
        .filter_map(|item| {
            keep(item)
                .map(|keep| keep.then(|| item.clone()))
                .transpose()
        })
        .collect()
}

pub(super) fn unique(items: &[Value]) -> Outcome<Vec<Value>> {
    unique_by(items, |item| Ok(item.clone()))
}

pub(super) fn unique_by(
    items: &[Value],
    mut key_of: impl FnMut(&Value) -> Outcome,
) -> Outcome<Vec<Value>> {
    let mut seen = Vec::new();
    kept(items, |item| {
        let key = key_of(item)?;
        let is_new = !holds_identical(&seen, &key)?;
        seen.extend(is_new.then_some(key));
        Ok(is_new)
    })
}

impl Machine<'_> {
    /// `map!` and its like, as the plain method followed by a replacement.
    pub(super) fn change_array_with(
        &mut self,
        array: &Shared<Vec<Value>>,
        name: &str,
        arguments: &[Value],
        block: &Block<'_>,
    ) -> Answer {
        let plain = match name {
            "map!" | "collect!" => "map",
            "select!" | "filter!" | "keep_if" => "select",
            "reject!" | "delete_if" => "reject",
            "sort_by!" => "sort_by",
            "index" => {
                return self
                    .send(&Array(array.clone()), "find_index", arguments, Some(block))
                    .map(Some);
            }
            _ => return Ok(None),
        };
        let Array(new) = super::hash::completed(self.send(
            &Array(array.clone()),
            plain,
            arguments,
            Some(block),
        ))?
        else {
            return Ok(None);
        };
        let unchanged = new.get().len() == array.get().len()
            && matches!(name, "select!" | "filter!" | "reject!");
        array.set(new.get().to_vec())?;
        Ok(Some(if unchanged { Nil } else { Array(array.clone()) }))
    }
}

fn change(array: &Shared<Vec<Value>>, name: &str, arguments: &[Value]) -> Answer {
    let length = array.get().len();
    if matches!(
        name,
        "unshift" | "prepend" | "insert" | "shift" | "delete_at" | "reverse!"
    ) {
        budget::scan(length)?;
    }
    match (name, arguments) {
        ("<<", [_]) | ("push" | "append", _) => {
            array.change(|items| items.extend_from_slice(arguments))?
        }
        ("unshift" | "prepend", _) => {
            array.change(|items| drop(items.splice(0..0, arguments.iter().cloned())))?
        }
        ("insert", [Int(index), new @ ..]) => {
            let index = offset(*index, length + 1)
                .filter(|index| *index <= length)
                .or_unsupported("inserting outside an array")?;
            array.change(|items| drop(items.splice(index..index, new.iter().cloned())))?;
        }
        ("concat", [Array(more)]) => {
            let more = more.get();
            array.change(|items| items.extend_from_slice(&more))?;
        }
        ("clear", []) => array.set(Vec::new())?,
        ("reverse!", []) => array.change(|items| items.reverse())?,
        ("sort!", []) => array.set(super::enumerable::sort(&array.get())?)?,
        ("uniq!" | "compact!" | "flatten!", []) => {
            let old = array.get();
            let new = match name {
                "uniq!" => unique(&old)?,
                "compact!" => kept(&old, |item| Ok(!item.is_nil()))?,
                _ => flattened(&old, -1)?,
            };
            let changed = if name == "flatten!" {
                old.iter().any(|item| matches!(item, Array(_)))
            } else {
                new.len() != length
            };
            array.set(new)?;
            return Ok(Some(changed.then(|| Array(array.clone())).into()));
        }
        ("pop", []) => return Ok(Some(array.change(Vec::pop)?.into())),
        ("shift", []) => return change(array, "delete_at", &[Int(0)]),
        ("delete_at", [Int(index)]) => {
            let index = offset(*index, length).filter(|index| *index < length);
            return Ok(Some(
                array
                    .change(|items| index.map(|index| items.remove(index)))?
                    .into(),
            ));
        }
        ("delete", [unwanted]) => {
            let old = array.get();
            array.set(kept(&old, |item| Ok(!equal(item, unwanted)?))?)?;
            return Ok(Some(kept(&old, |item| equal(item, unwanted))?.pop().into()));
        }
        ("[]=", [Int(index), value]) => {
            let index =
                offset(*index, length).or_unsupported("assigning before the start of an array")?;
            budget::afford(index.saturating_sub(length).saturating_mul(ITEM_BYTES))?;
            array.change(|items| {
                items.resize(length.max(index + 1), Nil);
                items
                    .get_mut(index)
                    .into_iter()
                    .for_each(|slot| *slot = value.clone());
            })?;
            return Ok(Some(value.clone()));
        }
        _ => return Ok(None),
    }
    Ok(Some(Array(array.clone())))
}

/// A negative depth has no limit.
fn flattened(items: &[Value], depth: i64) -> Outcome<Vec<Value>> {
    budget::spend(items.len())?;
    let mut flat = Vec::new();
    for item in items {
        match item {
            Array(inner) if depth != 0 => flat.extend(budget::nested(|| {
                flattened(&inner.get(), depth.saturating_sub(1))
            })?),
            other => flat.push(other.clone()),
        }
    }
    budget::scan(flat.len())?;
    Ok(flat)
}

fn join(items: &[Value], separator: &str) -> Outcome {
    let mut out = String::new();
    for (index, item) in items.iter().enumerate() {
        let text = budget::nested(|| match item {
            Array(inner) => display::to_s(&join(&inner.get(), separator)?),
            other => display::to_s(other),
        })?;
        budget::append(&mut out, if index == 0 { "" } else { separator })?;
        budget::append(&mut out, &text)?;
    }
    Ok(Value::str(out))
}
