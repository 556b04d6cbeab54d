//! The tree that a document parses into.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

/// A value and its line; in a mapping, the line of its key. Serializes in the order written.
#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

/// Aliases share what they refer to, so cloning is cheap. `Debug` hides the content.
#[derive(Clone)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i128),
    /// Always finite.
    Float(f64),
    String(Arc<str>),
    Sequence(Arc<[Node]>),
    /// Merges are applied, and keys are unique and turned into strings.
    Mapping(Arc<[(Arc<str>, Node)]>),
}

impl Node {
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_mapping()?
            .iter()
            .find(|(name, _)| **name == *key)
            .map(|(_, node)| node)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::String(text) = &self.value {
            Some(text)
        } else {
            None
        }
    }

    pub fn as_sequence(&self) -> Option<&[Node]> {
        if let Value::Sequence(items) = &self.value {
            Some(items)
        } else {
            None
        }
    }

    pub fn as_mapping(&self) -> Option<&[(Arc<str>, Node)]> {
        if let Value::Mapping(entries) = &self.value {
            Some(entries)
        } else {
            None
        }
    }

    /// What Rails calls blank: null, false, an empty collection, or only white space.
    pub fn is_blank(&self) -> bool {
        match &self.value {
            Value::Null | Value::Bool(false) => true,
            Value::String(text) => text.trim().is_empty(),
            Value::Sequence(items) => items.is_empty(),
            Value::Mapping(entries) => entries.is_empty(),
            Value::Bool(true) | Value::Int(_) | Value::Float(_) => false,
        }
    }

    /// Applies the `<<` keys that [`parse_unmerged`](super::parse_unmerged) has left.
    pub fn merged(&self) -> Node {
        let value = match &self.value {
            Value::Sequence(items) => Value::Sequence(items.iter().map(Node::merged).collect()),
            Value::Mapping(entries) => {
                let mut all = IndexMap::new();
                for (key, node) in entries.iter() {
                    let node = node.merged();
                    let sources = node.as_sequence().unwrap_or(std::slice::from_ref(&node));
                    let sources = sources.iter().rev().map(Node::as_mapping);
                    match sources
                        .collect::<Option<Vec<_>>>()
                        .filter(|_| &**key == "<<")
                    {
                        Some(sources) => all.extend(sources.into_iter().flatten().cloned()),
                        None => drop(all.insert(Arc::clone(key), node)),
                    }
                }
                Value::Mapping(all.into_iter().collect())
            }
            scalar => scalar.clone(),
        };
        Node { value, ..*self }
    }

    /// The JSON that kubectl would send, in which a whole number is an integer if it fits 64 bits.
    pub fn to_json(&self) -> moorline_json::Value {
        match &self.value {
            Value::Null => moorline_json::Value::Null,
            Value::Bool(value) => (*value).into(),
            Value::Int(value) => {
                i64::try_from(*value).map_or_else(|_| (*value as f64).into(), Into::into)
            }
            Value::Float(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => {
                (*value as i64).into()
            }
            Value::Float(value) => (*value).into(),
            Value::String(text) => (**text).into(),
            Value::Sequence(items) => items.iter().map(Node::to_json).collect(),
            Value::Mapping(entries) => entries
                .iter()
                .map(|(key, node)| (&**key, node.to_json()))
                .collect(),
        }
    }
}

impl Value {
    /// The type, as a message names it.
    pub fn description(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Float(_) => "a number",
            Self::String(_) => "a string",
            Self::Sequence(_) => "a list",
            Self::Mapping(_) => "a mapping",
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.description())
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(value) => serializer.serialize_bool(*value),
            Value::Int(value) => serializer.serialize_i128(*value),
            Value::Float(value) => serializer.serialize_f64(*value),
            Value::String(text) => serializer.serialize_str(text),
            Value::Sequence(items) => serializer.collect_seq(items.iter()),
            Value::Mapping(entries) => {
                serializer.collect_map(entries.iter().map(|(key, node)| (key, node)))
            }
        }
    }
}
