//! Another manager's leftover that makes a valid manifest invalid, as its `value` does beside our
//! `valueFrom`. Only the server's complaint shows where it is.

use moorline_json::{Map, Value, json};
use moorline_verdict::field_sets;

use super::ownership::is_leaf;
use super::path::{self, Step};

/// Where the undeclared fields of others are taken, and so removed.
#[derive(Clone, Debug, PartialEq)]
pub struct Clash {
    /// Each without the items of lists, whose indexes the server counts in the merged object.
    places: Vec<Vec<String>>,
    /// Whether whole items go too.
    takes_items: bool,
}

/// Too much stands beside the fields of these.
const WIDE: [&str; 4] = ["spec", "metadata", "containers", "initContainers"];

impl Clash {
    /// What to try for the fields that the server complains of, the narrowest first.
    pub fn around<'a>(fields: impl Iterator<Item = &'a str>) -> Vec<Self> {
        let name = |step| match step {
            Step::Key(name) if name.parse::<usize>().is_err() => Some(name),
            _ => None,
        };
        let paths = fields
            .filter_map(path::parse)
            .filter(|path| !path.is_empty());
        let own: Vec<Vec<String>> = paths
            .map(|path| path.into_iter().filter_map(name).collect())
            .collect();
        let around = |keys: &Vec<String>| match keys.as_slice() {
            [parents @ .., _]
                if parents
                    .last()
                    .is_some_and(|last| !WIDE.contains(&last.as_str())) =>
            {
                parents.to_vec()
            }
            _ => keys.clone(),
        };
        let wider: Vec<_> = own.iter().map(around).collect();
        let tries = [(own, false), (wider.clone(), false), (wider, true)];
        let mut tries = Vec::from(tries.map(|(places, takes_items)| Self {
            places,
            takes_items,
        }));
        tries.dedup();
        tries
    }

    /// Moves the fields out of another manager's set.
    pub(super) fn take(&self, set: &mut Value, desired: &Value) -> Vec<Value> {
        let taken = self
            .places
            .iter()
            .filter_map(|keys| self.take_at(set, desired, keys));
        taken.collect()
    }

    fn take_at(&self, set: &mut Value, desired: &Value, keys: &[String]) -> Option<Value> {
        let mut taken = Map::new();
        set.as_object_mut()?.retain(|key, node| {
            let (field, declared) = (key.strip_prefix("f:"), field_sets::child(desired, key));
            let rest = match (field, keys.split_first()) {
                _ if key == "." => return true,
                (Some(name), Some((first, rest))) if name == first => rest,
                (Some(_), Some(_)) => return true,
                _ => keys,
            };
            if declared.is_null() && rest.is_empty() && (field.is_some() || self.takes_items) {
                taken.insert(key.clone(), node.take());
                return false;
            }
            let is_their_item = declared.is_null() && field.is_none();
            let Some(below) = (!is_their_item)
                .then(|| self.take_at(node, declared, rest))
                .flatten()
            else {
                return true;
            };
            taken.insert(key.clone(), below);
            !is_leaf(node) && *node != json!({".": {}})
        });
        (!taken.is_empty()).then(|| taken.into())
    }
}
