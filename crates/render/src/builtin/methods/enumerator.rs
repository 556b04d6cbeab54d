//! Iterating methods that were called without a block, as in `each_with_index.map`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Answer;
use crate::builtin::call::Block;
use crate::builtin::value::ITEM_BYTES;
use crate::builtin::value::Value::{self, Array, Hash, Int, Range, Str};
use crate::builtin::{Machine, budget};

pub(in crate::builtin) struct Enumerator {
    pub(in crate::builtin) receiver: Value,
    method: String,
    arguments: Vec<Value>,
}

impl Enumerator {
    pub(super) fn of(receiver: &Value, method: &str, arguments: &[Value]) -> Option<Value> {
        let is_collection = matches!(receiver, Array(_) | Hash(_) | Range(_));
        let enumerates = match (method, arguments) {
            ("each" | "each_with_index" | "map" | "collect" | "flat_map" | "reverse_each", []) => {
                is_collection
            }
            ("each_slice" | "each_cons", [Int(1..)]) => is_collection,
            ("select" | "reject", []) => matches!(receiver, Array(_) | Range(_)),
            ("times", []) | ("upto" | "downto", [Int(_)]) | ("step", [Int(_), Int(1..)]) => {
                matches!(receiver, Int(_))
            }
            ("step", [Int(1..)]) => matches!(receiver, Range(_)),
            ("each_line" | "each_char", []) => matches!(receiver, Str(_)),
            _ => false,
        };
        enumerates.then(|| {
            budget::allocated(4 * ITEM_BYTES);
            Value::Enumerator(Rc::new(Enumerator {
                receiver: receiver.clone(),
                method: method.to_owned(),
                arguments: arguments.to_vec(),
            }))
        })
    }
}

impl Machine<'_> {
    pub(super) fn enumerator_method(
        &mut self,
        enumerator: &Enumerator,
        name: &str,
        arguments: &[Value],
        block: Option<&Block<'_>>,
    ) -> Answer {
        let Enumerator {
            receiver,
            method,
            arguments: own,
        } = enumerator;
        let numbering = |block, first| Block::Numbering(block, Cell::new(first));
        match (name, arguments, block) {
            ("each", [], Some(block)) => self.send(receiver, method, own, Some(block)).map(Some),
            ("with_index" | "each_with_index", [], Some(block)) => self
                .send(receiver, method, own, Some(&numbering(block, 0)))
                .map(Some),
            ("with_index", [Int(first)], Some(block)) => self
                .send(receiver, method, own, Some(&numbering(block, *first)))
                .map(Some),
            (_, _, Some(block)) if method == "each_with_index" && !block.takes_pairs_apart() => {
                Ok(None)
            }
            (
                "map" | "collect" | "flat_map" | "filter_map" | "select" | "reject" | "to_a"
                | "to_h" | "first" | "count" | "sum",
                _,
                _,
            ) => {
                let gathered = RefCell::new(Vec::new());
                self.send(receiver, method, own, Some(&Block::Gathering(&gathered)))?;
                let items = gathered.into_inner();
                match receiver {
                    Array(watched) => watched
                        .walk(|_| self.enumerable_method(receiver, &items, name, arguments, block)),
                    Hash(watched) => watched
                        .walk(|_| self.enumerable_method(receiver, &items, name, arguments, block)),
                    _ => self.enumerable_method(receiver, &items, name, arguments, block),
                }
            }
            _ => Ok(None),
        }
    }
}
