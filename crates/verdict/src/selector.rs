//! Label selectors.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// Requirements on labels, by key, all of which must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector(pub Vec<(String, Requirement)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Requirement {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn equal_to(labels: &BTreeMap<String, String>) -> Self {
        let equals = |(key, value): (&String, &String)| {
            (key.clone(), Requirement::In([value.clone()].into()))
        };
        Self(labels.iter().map(equals).collect())
    }

    /// `labels` is a JSON map such as `metadata.labels`; anything else counts as no labels.
    pub fn matches(&self, labels: &Value) -> bool {
        self.0.iter().all(|(key, requirement)| {
            let value = labels[key].as_str();
            match requirement {
                Requirement::In(values) => value.is_some_and(|value| values.contains(value)),
                Requirement::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
                Requirement::Exists => value.is_some(),
                Requirement::DoesNotExist => value.is_none(),
            }
        })
    }
}
