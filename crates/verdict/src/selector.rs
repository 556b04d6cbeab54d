//! Label selectors.

use std::collections::{BTreeMap, BTreeSet};

use moorline_json::Value;

use crate::fields::Fields;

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

    /// From a plain map of labels, as in a Service.
    pub fn from_map(labels: &Value) -> Self {
        Self::equal_to(&labels.texts())
    }

    /// A workload's `spec.selector`, which is a plain map in a ReplicationController.
    pub(crate) fn of_workload(workload: &Value) -> Self {
        let selector = &workload["spec"]["selector"];
        if selector
            .as_object()
            .is_some_and(|map| map.values().all(Value::is_string))
        {
            return Self::from_map(selector);
        }
        Self::of_labels(selector)
    }

    /// From `matchLabels` and `matchExpressions`.
    pub fn of_labels(selector: &Value) -> Self {
        let mut requirements = Self::from_map(&selector["matchLabels"]).0;
        requirements.extend(
            selector["matchExpressions"]
                .items()
                .iter()
                .filter_map(|expression| {
                    let values = expression["values"]
                        .items()
                        .iter()
                        .map(|value| value.text().to_owned())
                        .collect();
                    let requirement = match expression["operator"].text() {
                        "In" => Requirement::In(values),
                        "NotIn" => Requirement::NotIn(values),
                        "Exists" => Requirement::Exists,
                        "DoesNotExist" => Requirement::DoesNotExist,
                        _ => return None,
                    };
                    Some((expression["key"].text().to_owned(), requirement))
                }),
        );
        Self(requirements)
    }
}
