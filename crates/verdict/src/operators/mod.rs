//! What a custom resource's status says, by the table of known operators or else by convention.
//! Whether it speaks of the latest change is not decided here.

mod conventions;
mod table;
#[cfg(test)]
mod tests;

use moorline_json::Value;

pub(crate) use conventions::{Condition, conditions};
pub(crate) use table::{Entry, entry_for};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reading {
    pub health: Health,
    /// In the operator's own words, where it has any.
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Health {
    Healthy,
    /// All that it reports is good, but nothing says that this is all.
    Promising,
    Working,
    /// An error that might heal.
    Failing,
    /// Its controller has given up.
    Failed,
    /// It has stopped short, which may be meant.
    Held,
    Paused,
    /// It says nothing that is understood.
    Silent,
    /// It has no health to report.
    Inert,
}

impl Reading {
    pub(crate) fn new(health: Health, cause: impl Into<String>) -> Self {
        Self {
            health,
            cause: cause.into(),
        }
    }
}

pub(crate) fn read(object: &Value, entry: Option<&Entry>) -> Reading {
    let Some(entry) = entry else {
        return conventions::read(object, &[]);
    };
    if let Some(reading) = entry.cases.iter().find_map(|case| case.read(object)) {
        return reading;
    }
    let reading = conventions::read(object, &entry.ignores);
    let reported = conditions(object);
    let mut needed = entry.needs.iter();
    let missing = needed.find(|name| reported.iter().all(|condition| condition.name() != *name));
    match (reading.health, missing) {
        (Health::Silent, _) if entry.may_be_silent => Reading::new(Health::Inert, ""),
        (Health::Healthy | Health::Promising | Health::Silent, Some(name)) => {
            Reading::new(Health::Working, format!("it has yet to report {name}"))
        }
        (Health::Silent, None) => Reading::new(Health::Working, reading.cause),
        (Health::Promising, None) if !entry.needs.is_empty() || entry.may_be_silent => {
            Reading::new(Health::Healthy, "")
        }
        _ => reading,
    }
}
