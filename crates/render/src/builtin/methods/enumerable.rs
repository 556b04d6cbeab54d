//! What arrays, hashes, ranges and enumerators have in common.

use std::cmp::Ordering;

use indexmap::IndexMap;

use super::array::{kept, unique, unique_by};
use super::{Answer, number, size};
use crate::builtin::call::Block;
use crate::builtin::compare::{equal, position, sorted, strict_order};
use crate::builtin::halt::{Outcome, unsupported};
use crate::builtin::value::Value::{self, Array, Bool, Float, Hash, Int, Nil, Sym};
use crate::builtin::value::{ITEM_BYTES, Key, Table};
use crate::builtin::{Machine, budget};

/// Spares listing a collection's items for a method that needs none.
pub(super) fn has(name: &str) -> bool {
    const NAMES: &str = "all? any? collect collect_concat count detect drop drop_while each each_cons each_slice each_with_index \
        each_with_object entries filter filter_map find find_all find_index first flat_map grep grep_v group_by include? inject map max \
        max_by member? min min_by none? one? partition reduce reject reverse_each select sort sort_by sum take take_while tally to_a \
        to_h uniq zip";
    NAMES.split(' ').any(|known| known == name)
}

/// Runs `visit` on a collection's items; those of a hash are pairs.
pub(in crate::builtin) fn with_items<R>(
    collection: &Value,
    visit: impl FnOnce(&[Value]) -> Outcome<R>,
) -> Outcome<R> {
    match collection {
        Array(items) => items.walk(|items| visit(items)),
        Hash(table) => table.walk(|table| {
            visit(
                &table
                    .iter()
                    .map(|(key, value)| Value::array([key.value(), value.clone()]))
                    .collect::<Vec<_>>(),
            )
        }),
        Value::Range(range) => {
            let members = number::members(*range)?;
            let bytes = members.size_hint().0.saturating_mul(ITEM_BYTES);
            budget::afford(bytes)?;
            budget::allocated(bytes);
            visit(&members.map(Int).collect::<Vec<_>>())
        }
        other => unsupported(format!("going through a value of class {}", other.class())),
    }
}

/// What `*value` stands for.
pub(in crate::builtin) fn spread(value: &Value) -> Outcome<Vec<Value>> {
    match value {
        Nil => Ok(Vec::new()),
        Bool(_) | Int(_) | Value::BigInt(_) | Float(_) | Sym(_) | Value::Str(_) => {
            Ok(vec![value.clone()])
        }
        collection => with_items(collection, |items| {
            budget::spend(items.len()).map(|()| items.to_vec())
        }),
    }
}

pub(super) fn sort(items: &[Value]) -> Outcome<Vec<Value>> {
    sorted(
        items
            .iter()
            .map(|item| (item.clone(), item.clone()))
            .collect(),
    )
}

pub(super) fn table_of(pairs: &[Value]) -> Outcome {
    let mut table = Table::new();
    for pair in pairs {
        let items = if let Array(items) = pair {
            items.get()
        } else {
            Default::default()
        };
        let [key, value] = items.as_slice() else {
            return unsupported("making a hash of what are not pairs");
        };
        budget::spend(1)?;
        table.insert(key.key()?, value.clone());
    }
    Ok(Value::hash(table))
}

impl Machine<'_> {
    pub(super) fn enumerable_method(
        &mut self,
        receiver: &Value,
        items: &[Value],
        name: &str,
        arguments: &[Value],
        block: Option<&Block<'_>>,
    ) -> Answer {
        match block {
            Some(block) => match self.visit_with(receiver, items, name, arguments, block)? {
                None if arguments.is_empty() => self.select_with(items, name, block),
                answer => Ok(answer),
            },
            None => self.summarize(items, name, arguments),
        }
    }

    fn summarize(&mut self, items: &[Value], name: &str, arguments: &[Value]) -> Answer {
        Ok(Some(match (name, arguments) {
            ("to_a" | "entries", []) => Value::array(items.to_vec()),
            ("to_h", []) => table_of(items)?,
            ("first", []) => items.first().cloned().into(),
            ("first" | "take", [Int(count)]) => {
                Value::array(items.iter().take(size(*count)?).cloned())
            }
            ("drop", [Int(count)]) => Value::array(items.iter().skip(size(*count)?).cloned()),
            ("count", []) => Value::count(items.len()),
            ("count", [wanted]) => Value::count(kept(items, |item| equal(item, wanted))?.len()),
            ("include?" | "member?", [wanted]) => Bool(position(items, wanted)?.is_some()),
            ("find_index", [wanted]) => position(items, wanted)?.map(Value::count).into(),
            ("any?" | "all?" | "none?" | "one?", []) => {
                quantify(items, name, |item| Ok(item.is_truthy()))?
            }
            ("any?" | "all?" | "none?" | "one?" | "grep" | "grep_v", [pattern]) => {
                let answer = match name {
                    "grep" | "grep_v" => Value::array(kept(items, |item| {
                        Ok(self.covers(pattern, item)? == (name == "grep"))
                    })?),
                    _ => quantify(items, name, |item| self.covers(pattern, item))?,
                };
                self.frame.last_match = None;
                answer
            }
            ("sort", []) => Value::array(sort(items)?),
            ("min", []) => extreme(items, items, Ordering::Less)?,
            ("max", []) => extreme(items, items, Ordering::Greater)?,
            ("sum", []) => self.sum(Int(0), items)?,
            ("sum", [start]) => self.sum(start.clone(), items)?,
            ("uniq", []) => Value::array(unique(items)?),
            ("tally", []) => Value::hash(
                grouped(items, items)?
                    .into_iter()
                    .map(|(key, group)| (key, Value::count(group.len())))
                    .collect(),
            ),
            ("inject" | "reduce", [start @ .., Sym(operator)]) if start.len() < 2 => {
                self.fold(start, items, &Block::Symbol(operator))?
            }
            ("zip", [Array(other)]) => {
                budget::afford(items.len() * 6 * ITEM_BYTES)?;
                let other = other.get();
                Value::array(items.iter().enumerate().map(|(index, item)| {
                    Value::array([item.clone(), other.get(index).cloned().into()])
                }))
            }
            _ => return Ok(None),
        }))
    }

    fn visit_with(
        &mut self,
        receiver: &Value,
        items: &[Value],
        name: &str,
        arguments: &[Value],
        block: &Block<'_>,
    ) -> Answer {
        match (name, arguments) {
            ("each", []) => items
                .iter()
                .try_for_each(|item| self.yield_one(block, item).map(drop))?,
            ("reverse_each", []) => items
                .iter()
                .rev()
                .try_for_each(|item| self.yield_one(block, item).map(drop))?,
            ("each_with_index", []) => items.iter().enumerate().try_for_each(|(index, item)| {
                self.yield_two(block, item, &Value::count(index)).map(drop)
            })?,
            ("each_slice", [Int(count @ 1..)]) => {
                items.chunks(size(*count)?).try_for_each(|part| {
                    self.yield_one(block, &Value::array(part.to_vec()))
                        .map(drop)
                })?
            }
            ("each_cons", [Int(count @ 1..)]) => {
                items.windows(size(*count)?).try_for_each(|part| {
                    self.yield_one(block, &Value::array(part.to_vec()))
                        .map(drop)
                })?
            }
            ("each_with_object", [memo]) => {
                items
                    .iter()
                    .try_for_each(|item| self.yield_two(block, item, memo).map(drop))?;
                return Ok(Some(memo.clone()));
            }
            ("inject" | "reduce", [] | [_]) => return self.fold(arguments, items, block).map(Some),
            ("sum", [] | [_]) => {
                let terms = self.mapped(items, block)?;
                return self
                    .sum(arguments.first().cloned().unwrap_or(Int(0)), &terms)
                    .map(Some);
            }
            _ => return Ok(None),
        }
        Ok(Some(receiver.clone()))
    }

    fn select_with(&mut self, items: &[Value], name: &str, block: &Block<'_>) -> Answer {
        Ok(Some(match name {
            "map" | "collect" => Value::array(self.mapped(items, block)?),
            "filter_map" => Value::array(
                self.mapped(items, block)?
                    .into_iter()
                    .filter(Value::is_truthy),
            ),
            "flat_map" | "collect_concat" => {
                let mut flat = Vec::new();
                for item in items {
                    match self.yield_one(block, item)? {
                        several @ Array(_) => flat.extend(spread(&several)?),
                        one => flat.push(one),
                    }
                }
                Value::array(flat)
            }
            "select" | "filter" | "find_all" => {
                Value::array(kept(items, |item| self.accepts(block, item))?)
            }
            "reject" => Value::array(kept(items, |item| Ok(!self.accepts(block, item)?))?),
            "count" => Value::count(kept(items, |item| self.accepts(block, item))?.len()),
            "partition" => {
                let mut rejected = Vec::new();
                let accepted = kept(items, |item| {
                    self.accepts(block, item)
                        .inspect(|accepted| rejected.extend((!accepted).then(|| item.clone())))
                })?;
                Value::array([Value::array(accepted), Value::array(rejected)])
            }
            "find" | "detect" => self
                .first_where(items, block, true)?
                .and_then(|index| items.get(index))
                .cloned()
                .into(),
            "find_index" => self
                .first_where(items, block, true)?
                .map(Value::count)
                .into(),
            "take_while" => Value::array(
                items
                    .iter()
                    .take(
                        self.first_where(items, block, false)?
                            .unwrap_or(items.len()),
                    )
                    .cloned(),
            ),
            "drop_while" => Value::array(
                items
                    .iter()
                    .skip(
                        self.first_where(items, block, false)?
                            .unwrap_or(items.len()),
                    )
                    .cloned(),
            ),
            "any?" | "all?" | "none?" | "one?" => {
                quantify(items, name, |item| self.accepts(block, item))?
            }
            "sort_by" => Value::array(sorted(
                self.mapped(items, block)?
                    .into_iter()
                    .zip(items.iter().cloned())
                    .collect(),
            )?),
            "min_by" => extreme(&self.mapped(items, block)?, items, Ordering::Less)?,
            "max_by" => extreme(&self.mapped(items, block)?, items, Ordering::Greater)?,
            "group_by" => Value::hash(
                grouped(&self.mapped(items, block)?, items)?
                    .into_iter()
                    .map(|(key, group)| (key, Value::array(group)))
                    .collect(),
            ),
            // Ruby does not call the block for a lone item.
            "uniq" if items.len() > 1 => {
                Value::array(unique_by(items, |item| self.yield_one(block, item))?)
            }
            "uniq" => Value::array(items.to_vec()),
            "to_h" => table_of(&self.mapped(items, block)?)?,
            _ => return Ok(None),
        }))
    }

    fn mapped(&mut self, items: &[Value], block: &Block<'_>) -> Outcome<Vec<Value>> {
        items
            .iter()
            .map(|item| self.yield_one(block, item))
            .collect()
    }

    fn first_where(
        &mut self,
        items: &[Value],
        block: &Block<'_>,
        wanted: bool,
    ) -> Outcome<Option<usize>> {
        for (index, item) in items.iter().enumerate() {
            if self.accepts(block, item)? == wanted {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn fold(&mut self, start: &[Value], items: &[Value], block: &Block<'_>) -> Outcome {
        let mut values = start.iter().chain(items);
        let first = values.next().cloned().into();
        values.try_fold(first, |memo, item| match block {
            Block::Symbol(operator) => self.send(&memo, operator, std::slice::from_ref(item), None),
            _ => self.yield_two(block, &memo, item),
        })
    }

    fn sum(&mut self, start: Value, terms: &[Value]) -> Outcome {
        if terms
            .iter()
            .chain([&start])
            .any(|term| matches!(term, Float(_)))
        {
            return unsupported("`sum` of floats, which Ruby corrects for rounding");
        }
        self.fold(&[start], terms, &Block::Symbol("+"))
    }
}

fn quantify(
    items: &[Value],
    name: &str,
    mut holds: impl FnMut(&Value) -> Outcome<bool>,
) -> Outcome {
    let decisive = if name == "one?" { 2 } else { 1 };
    let mut found = 0;
    for item in items {
        budget::spend(1)?;
        found += usize::from(holds(item)? != (name == "all?"));
        if found == decisive {
            break;
        }
    }
    Ok(Bool(found == usize::from(matches!(name, "any?" | "one?"))))
}

/// The first item whose key is furthest in the `wanted` direction.
fn extreme(keys: &[Value], items: &[Value], wanted: Ordering) -> Outcome {
    let mut best: Option<(&Value, &Value)> = None;
    for (key, item) in keys.iter().zip(items) {
        if best.map_or(Ok(wanted), |(best_key, _)| strict_order(key, best_key))? == wanted {
            best = Some((key, item));
        }
    }
    Ok(best.map(|(_, item)| item.clone()).into())
}

fn grouped(keys: &[Value], items: &[Value]) -> Outcome<IndexMap<Key, Vec<Value>>> {
    budget::spend(items.len())?;
    let mut groups = IndexMap::<Key, Vec<Value>>::new();
    for (key, item) in keys.iter().zip(items) {
        groups.entry(key.key()?).or_default().push(item.clone());
    }
    Ok(groups)
}
