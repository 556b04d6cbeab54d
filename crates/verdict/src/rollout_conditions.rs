//! The conditions by which a CRD says when its instances have rolled out.

use moorline_json::{Value, json};

use crate::annotations;
use crate::fields::{Fields, non_empty};
use crate::jsonpath::{Path, PathError};

pub(crate) const ANNOTATION: &str = "instance-rollout-conditions";

pub(crate) struct RolloutConditions {
    success: Vec<Condition>,
    failure: Vec<Condition>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConditionsError {
    #[error("Rollout conditions are not valid JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("Error parsing rollout conditions: expected `true` or a JSON object")]
    NotAnObject,
    #[error("{list} should be Array but found {found}")]
    NotAList {
        list: &'static str,
        found: &'static str,
    },
    #[error("success_conditions must contain at least one entry")]
    NoSuccess,
    #[error("Missing required key(s) for {list}: {keys}")]
    MissingKeys { list: &'static str, keys: String },
    #[error("Error parsing rollout conditions: {0} must be a string")]
    NotAPath(&'static str),
    #[error("Error parsing rollout conditions: {0}")]
    Path(#[from] PathError),
}

struct Condition {
    path: Path,
    value: Value,
    message_path: Option<Path>,
    custom_message: Option<String>,
}

impl RolloutConditions {
    pub(crate) fn are_declared(crd: Option<&Value>) -> bool {
        crd.is_some_and(|crd| annotations::get(crd, ANNOTATION).is_some())
    }

    pub(crate) fn parse(text: &str) -> Result<Self, ConditionsError> {
        let document = if text.trim().eq_ignore_ascii_case("true") {
            short_form()
        } else {
            serde_json::from_str(text)?
        };
        if !document.is_object() {
            return Err(ConditionsError::NotAnObject);
        }
        let success = conditions(&document, "success_conditions")?;
        if success.is_empty() {
            return Err(ConditionsError::NoSuccess);
        }
        Ok(Self {
            success,
            failure: conditions(&document, "failure_conditions")?,
        })
    }

    /// The first success condition that does not hold, in words.
    pub(crate) fn unmet(&self, object: &Value) -> Option<String> {
        let Condition { path, value, .. } = self
            .success
            .iter()
            .find(|condition| !condition.holds(object))?;
        Some(format!("{path} to be {value}"))
    }

    /// One line for each failure condition that holds.
    pub(crate) fn failures(&self, object: &Value) -> Vec<String> {
        self.failure
            .iter()
            .filter(|condition| condition.holds(object))
            .map(|condition| condition.message(object))
            .collect()
    }
}

impl Condition {
    fn holds(&self, object: &Value) -> bool {
        let found = self.path.first(object);
        match (found.as_f64(), self.value.as_f64()) {
            (Some(left), Some(right)) if found.is_f64() || self.value.is_f64() => left == right,
            _ => found == self.value,
        }
    }

    fn message(&self, object: &Value) -> String {
        let reported = || match self.message_path.as_ref()?.first(object) {
            Value::Null => None,
            Value::String(text) => non_empty(&text),
            other => Some(other.to_string()),
        };
        self.custom_message
            .clone()
            .or_else(reported)
            .unwrap_or_else(|| format!("{} is {}", self.path, self.value))
    }
}

fn short_form() -> Value {
    let field =
        |name: &str, field: &str| format!(r#"$.status.conditions[?(@.type == "{name}")].{field}"#);
    json!({
        "success_conditions": [{"path": field("Ready", "status"), "value": "True"}],
        "failure_conditions": [
            {"path": field("Failed", "status"), "value": "True", "error_msg_path": field("Failed", "message")}
        ],
    })
}

fn conditions(document: &Value, list: &'static str) -> Result<Vec<Condition>, ConditionsError> {
    let found = match &document[list] {
        Value::Array(entries) => {
            return entries.iter().map(|entry| condition(entry, list)).collect();
        }
        Value::Null => return Ok(Vec::new()),
        Value::Object(_) => "Hash",
        Value::String(_) => "String",
        Value::Number(_) => "Number",
        Value::Bool(_) => "Boolean",
    };
    Err(ConditionsError::NotAList { list, found })
}

fn condition(entry: &Value, list: &'static str) -> Result<Condition, ConditionsError> {
    let missing: Vec<_> = ["path", "value"]
        .into_iter()
        .filter(|key| entry.get(key).is_none())
        .collect();
    if !missing.is_empty() {
        return Err(ConditionsError::MissingKeys {
            list: list.trim_end_matches('s'),
            keys: missing.join(", "),
        });
    }
    let path = |key| {
        Ok::<_, ConditionsError>(Path::parse(
            entry[key].as_str().ok_or(ConditionsError::NotAPath(key))?,
        )?)
    };
    Ok(Condition {
        path: path("path")?,
        value: entry["value"].clone(),
        message_path: (!entry["error_msg_path"].is_null())
            .then(|| path("error_msg_path"))
            .transpose()?,
        custom_message: non_empty(entry["custom_error_msg"].text().trim()),
    })
}
