//! A map in the order of its keys, on which stored digests depend.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};

use either::Either::{self, Left, Right};

use crate::{Text, Value};

/// Above this, a search from the start and a shift of the later entries cost more than a tree.
const FEW: usize = 24;

type Entry = (Text, Value);

#[derive(Clone)]
pub struct Map(Entries);

#[derive(Clone)]
#[expect(clippy::box_collection, reason = "it keeps every value a word smaller")]
enum Entries {
    Few(Vec<Entry>),
    Many(Box<BTreeMap<Text, Value>>),
}

use Entries::{Few, Many};

impl Map {
    pub const fn new() -> Self {
        Self(Few(Vec::new()))
    }

    pub fn len(&self) -> usize {
        self.iter().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        match &self.0 {
            Few(entries) => {
                (entries.iter().find(|(other, _)| other == key)).map(|(_, value)| value)
            }
            Many(entries) => entries.get(key),
        }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        match &mut self.0 {
            Few(entries) => {
                (entries.iter_mut().find(|(other, _)| other == key)).map(|(_, value)| value)
            }
            Many(entries) => entries.get_mut(key),
        }
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// The value of this key, which is added as null if it is missing.
    pub fn slot(&mut self, key: impl Into<Text>) -> &mut Value {
        let key = key.into();
        if let Few(entries) = &mut self.0
            && entries.len() >= FEW
        {
            self.0 = Many(Box::new(entries.drain(..).collect()));
        }
        match &mut self.0 {
            Few(entries) => match entries.binary_search_by(|(other, _)| other.cmp(&key)) {
                Ok(index) => &mut entries[index].1,
                Err(index) => {
                    entries.reserve_exact(1);
                    &mut entries.insert_mut(index, (key, Value::Null)).1
                }
            },
            Many(entries) => entries.entry(key).or_default(),
        }
    }

    pub fn insert(&mut self, key: impl Into<Text>, value: Value) {
        *self.slot(key) = value;
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        match &mut self.0 {
            Few(entries) => {
                let index = entries.iter().position(|(other, _)| other == key)?;
                Some(entries.remove(index).1)
            }
            Many(entries) => entries.remove(key),
        }
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&Text, &mut Value) -> bool) {
        match &mut self.0 {
            Few(entries) => entries.retain_mut(|(key, value)| keeps(key, value)),
            Many(entries) => entries.retain(keeps),
        }
    }

    pub fn iter(&self) -> <&Self as IntoIterator>::IntoIter {
        self.into_iter()
    }

    pub fn iter_mut(&mut self) -> <&mut Self as IntoIterator>::IntoIter {
        self.into_iter()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Text> + Clone {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Value> + Clone {
        self.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.iter_mut().map(|(_, value)| value)
    }

    /// Of equal keys, the last counts.
    pub(crate) fn of(mut entries: Vec<Entry>) -> Self {
        if entries.len() > FEW {
            return Self(Many(Box::new(entries.into_iter().collect())));
        }
        if !entries.is_sorted_by(|one, other| one.0 < other.0) {
            entries.reverse();
            entries.sort_by(|one, other| one.0.cmp(&other.0));
            entries.dedup_by(|one, other| one.0 == other.0);
        }
        Self(Few(entries))
    }
}

impl Default for Map {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<Text>> FromIterator<(K, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        // `collect` would make room for at least four.
        let mut all = Vec::with_capacity(entries.size_hint().0);
        all.extend(entries.map(|(key, value)| (key.into(), value)));
        Self::of(all)
    }
}

impl<K: Into<Text>> Extend<(K, Value)> for Map {
    fn extend<I: IntoIterator<Item = (K, Value)>>(&mut self, entries: I) {
        for (key, value) in entries {
            self.insert(key, value);
        }
    }
}

impl IntoIterator for Map {
    type Item = Entry;
    type IntoIter =
        Either<std::vec::IntoIter<Entry>, std::collections::btree_map::IntoIter<Text, Value>>;

    fn into_iter(self) -> Self::IntoIter {
        match self.0 {
            Few(entries) => Left(entries.into_iter()),
            Many(entries) => Right(entries.into_iter()),
        }
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a Text, &'a Value);
    type IntoIter = Either<
        std::iter::Map<std::slice::Iter<'a, Entry>, fn(&'a Entry) -> Self::Item>,
        std::collections::btree_map::Iter<'a, Text, Value>,
    >;

    fn into_iter(self) -> Self::IntoIter {
        match &self.0 {
            Few(entries) => Left(entries.iter().map(|(key, value)| (key, value))),
            Many(entries) => Right(entries.iter()),
        }
    }
}

impl<'a> IntoIterator for &'a mut Map {
    type Item = (&'a Text, &'a mut Value);
    type IntoIter = Either<
        std::iter::Map<std::slice::IterMut<'a, Entry>, fn(&'a mut Entry) -> Self::Item>,
        std::collections::btree_map::IterMut<'a, Text, Value>,
    >;

    fn into_iter(self) -> Self::IntoIter {
        match &mut self.0 {
            Few(entries) => Left(entries.iter_mut().map(|(key, value)| (&*key, value))),
            Many(entries) => Right(entries.iter_mut()),
        }
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().eq(other)
    }
}

impl Eq for Map {}

impl Hash for Map {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.len().hash(state);
        self.iter().for_each(|entry| entry.hash(state));
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}
