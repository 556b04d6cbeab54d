//! Hashes, with ActiveSupport's merging and key methods.

use super::Answer;
use super::array::dig;
use super::enumerable::table_of;
use crate::builtin::call::Block;
use crate::builtin::compare::position;
use crate::builtin::halt::{Cause, Halt, OrUnsupported, Outcome, raise_about, unsupported};
use crate::builtin::value::Value::{self, Array, Bool, Hash, Nil};
use crate::builtin::value::{Key, Shared, Table};
use crate::builtin::{Machine, budget, display};

pub(super) fn method(hash: &Shared<Table>, name: &str, arguments: &[Value]) -> Answer {
    if let Some(value) = change(hash, name, arguments)? {
        return Ok(Some(value));
    }
    let table = hash.get();
    let get = |key: &Value| key.key().map(|key| table.get(&key).cloned());
    Ok(Some(match (name, arguments) {
        ("[]", [key]) => get(key)?.into(),
        ("fetch", [key]) => get(key)?.map_or_else(|| key_not_found(key), Ok)?,
        ("fetch", [key, default]) => get(key)?.unwrap_or_else(|| default.clone()),
        ("dig", [_, ..]) => dig(Hash(hash.clone()), arguments)?,
        ("key?" | "has_key?" | "include?" | "member?", [key]) => Bool(get(key)?.is_some()),
        ("value?" | "has_value?" | "key", [value]) => {
            budget::spend(table.len())?;
            let found = position(&table.values().cloned().collect::<Vec<_>>(), value)?
                .and_then(|index| table.get_index(index));
            if name == "key" {
                found.map(|(key, _)| key.value()).into()
            } else {
                Bool(found.is_some())
            }
        }
        ("keys", []) => Value::array(table.keys().map(Key::value)),
        ("values", []) => Value::array(table.values().cloned()),
        ("values_at", _) => Value::array(
            arguments
                .iter()
                .map(|key| get(key).map(Value::from))
                .collect::<Outcome<Vec<_>>>()?,
        ),
        ("length" | "size", []) => Value::count(table.len()),
        ("empty?", []) => Bool(table.is_empty()),
        ("to_h" | "to_hash", []) => Hash(hash.clone()),
        _ => return Ok(derived(&table, name, arguments)?.map(Value::hash)),
    }))
}

pub(super) fn key_not_found(key: &Value) -> Outcome {
    raise_about("key not found", &display::to_s(key)?)
}

/// Guards a method that changes its receiver only at the end, where Ruby does so as it goes.
pub(super) fn completed(outcome: Outcome) -> Outcome {
    match outcome {
        Err(Halt::Fault(fault)) if !matches!(fault.cause, Cause::Unsupported(_)) => {
            unsupported("an error in the middle of changing a collection")
        }
        Err(Halt::Break(_) | Halt::Return(_)) => {
            unsupported("leaving in the middle of changing a collection")
        }
        other => other,
    }
}

/// The methods that give a new hash.
fn derived(table: &Table, name: &str, arguments: &[Value]) -> Outcome<Option<Table>> {
    Ok(Some(match (name, arguments) {
        ("merge", _) => {
            let mut merged = table.clone();
            for other in arguments {
                let Hash(other) = other else {
                    return super::no_conversion(other, "Hash");
                };
                budget::spend(other.get().len())?;
                merged.extend(Table::clone(&other.get()));
            }
            merged
        }
        ("reverse_merge" | "with_defaults", [Hash(defaults)]) => Table::clone(&defaults.get())
            .into_iter()
            .chain(table.clone())
            .collect(),
        ("deep_merge", [Hash(other)]) => deep_merge(table, &other.get())?,
        ("slice", _) => {
            let keys = arguments
                .iter()
                .map(Value::key)
                .collect::<Outcome<Vec<_>>>()?;
            keys.into_iter()
                .filter_map(|key| table.get(&key).cloned().map(|value| (key, value)))
                .collect()
        }
        ("except", _) => {
            let keys = arguments
                .iter()
                .map(Value::key)
                .collect::<Outcome<indexmap::IndexSet<_>>>()?;
            budget::spend(table.len())?;
            table
                .clone()
                .into_iter()
                .filter(|(key, _)| !keys.contains(key))
                .collect()
        }
        ("compact", []) => budget::spend(table.len()).map(|()| {
            table
                .clone()
                .into_iter()
                .filter(|(_, value)| !value.is_nil())
                .collect()
        })?,
        ("invert", []) => table
            .iter()
            .map(|(key, value)| Ok((value.key()?, key.value())))
            .collect::<Outcome<_>>()?,
        (
            "stringify_keys" | "symbolize_keys" | "deep_stringify_keys" | "deep_symbolize_keys",
            [],
        ) => rekeyed(table, name)?,
        _ => return Ok(None),
    }))
}

fn change(hash: &Shared<Table>, name: &str, arguments: &[Value]) -> Answer {
    match (name, arguments) {
        ("[]=" | "store", [key, value]) => {
            let key = key.key()?;
            hash.change(|table| table.insert(key, value.clone()))?;
            return Ok(Some(value.clone()));
        }
        ("delete", [key]) => {
            let key = key.key()?;
            budget::scan(hash.get().len())?;
            return Ok(Some(hash.change(|table| table.shift_remove(&key))?.into()));
        }
        ("clear", []) => hash.set(Table::new())?,
        ("merge!" | "update" | "deep_merge!" | "reverse_merge!", [_]) => {
            let plain = name.strip_suffix('!').unwrap_or("merge");
            let Some(new) = derived(&hash.get(), plain, arguments)? else {
                return Ok(None);
            };
            budget::spend(new.len())?;
            hash.set(new)?;
        }
        _ => return Ok(None),
    }
    Ok(Some(Hash(hash.clone())))
}

fn deep_merge(base: &Table, other: &Table) -> Outcome<Table> {
    budget::spend(base.len() + other.len())?;
    let mut merged = base.clone();
    for (key, value) in other {
        let value = match (base.get(key), value) {
            (Some(Hash(old)), Hash(new)) => {
                Value::hash(budget::nested(|| deep_merge(&old.get(), &new.get()))?)
            }
            _ => value.clone(),
        };
        merged.insert(key.clone(), value);
    }
    Ok(merged)
}

fn rekeyed(table: &Table, method: &str) -> Outcome<Table> {
    let entry = |(key, value): (&Key, &Value)| {
        let key = match key {
            _ if method.ends_with("stringify_keys") => Value::str(display::to_s(&key.value())?),
            Key::Str(text) => Value::sym(text),
            other => other.value(),
        };
        Ok((
            key.key()?,
            if method.starts_with("deep") {
                deeply_rekeyed(value, method)?
            } else {
                value.clone()
            },
        ))
    };
    table.iter().map(entry).collect()
}

fn deeply_rekeyed(value: &Value, method: &str) -> Outcome {
    budget::nested(|| match value {
        Hash(table) => rekeyed(&table.get(), method).map(Value::hash),
        Array(items) => items
            .get()
            .iter()
            .map(|item| deeply_rekeyed(item, method))
            .collect::<Outcome<Vec<_>>>()
            .map(Value::array),
        other => Ok(other.clone()),
    })
}

impl Machine<'_> {
    pub(super) fn hash_method_with(
        &mut self,
        hash: &Shared<Table>,
        name: &str,
        arguments: &[Value],
        block: &Block<'_>,
    ) -> Answer {
        match (name, arguments) {
            ("each" | "each_pair" | "each_key" | "each_value", []) => {
                self.each_entry(hash, name, block)?
            }
            ("fetch", [key]) => {
                return hash
                    .get()
                    .get(&key.key()?)
                    .cloned()
                    .map_or_else(|| self.yield_one(block, key), Ok)
                    .map(Some);
            }
            ("select!" | "reject!" | "keep_if" | "delete_if" | "transform_values!", []) => {
                let plain = name.strip_suffix('!').unwrap_or(if name == "keep_if" {
                    "select"
                } else {
                    "reject"
                });
                let Hash(new) = completed(self.send(&Hash(hash.clone()), plain, &[], Some(block)))?
                else {
                    return Ok(None);
                };
                let unchanged =
                    new.get().len() == hash.get().len() && matches!(name, "select!" | "reject!");
                hash.set(Table::clone(&new.get()))?;
                if unchanged {
                    return Ok(Some(Nil));
                }
            }
            _ => return hash.walk(|table| self.derive_with(table, name, arguments, block)),
        }
        Ok(Some(Hash(hash.clone())))
    }

    /// Reads the hash afresh for each entry, because a block may assign to the keys that it has.
    fn each_entry(&mut self, hash: &Shared<Table>, name: &str, block: &Block<'_>) -> Outcome<()> {
        const CONSTRUCT: &str = "adding or removing keys of a hash while iterating over it";
        let keys: Vec<Key> = hash.get().keys().cloned().collect();
        budget::spend(keys.len())?;
        for (index, key) in keys.iter().enumerate() {
            let value = hash
                .get()
                .get_index(index)
                .filter(|(found, _)| *found == key)
                .map(|(_, value)| value.clone())
                .or_unsupported(CONSTRUCT)?;
            let item = match name {
                "each_key" => key.value(),
                "each_value" => value,
                _ => Value::array([key.value(), value]),
            };
            let outcome = self.yield_one(block, &item);
            if hash.get().len() != keys.len() || hash.get().get_index_of(key) != Some(index) {
                return unsupported(CONSTRUCT);
            }
            outcome?;
        }
        Ok(())
    }

    fn derive_with(
        &mut self,
        table: &Table,
        name: &str,
        arguments: &[Value],
        block: &Block<'_>,
    ) -> Answer {
        let mut new = Table::new();
        match (name, arguments) {
            ("select" | "filter" | "reject", []) => {
                for (key, value) in table {
                    if self.yield_two(block, &key.value(), value)?.is_truthy() != (name == "reject")
                    {
                        new.insert(key.clone(), value.clone());
                    }
                }
            }
            ("transform_values", []) => {
                for (key, value) in table {
                    new.insert(key.clone(), self.yield_one(block, value)?);
                }
            }
            ("transform_keys", []) => {
                for (key, value) in table {
                    new.insert(self.yield_one(block, &key.value())?.key()?, value.clone());
                }
            }
            ("to_h", []) => {
                let pairs = table
                    .iter()
                    .map(|(key, value)| self.yield_two(block, &key.value(), value));
                return table_of(&pairs.collect::<Outcome<Vec<_>>>()?).map(Some);
            }
            _ => return Ok(None),
        }
        Ok(Some(Value::hash(new)))
    }
}
