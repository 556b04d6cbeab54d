//! The table of known operators. `table.yaml` explains its fields.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use moorline_json::Value;
use moorline_manifest::yaml;
use moorline_object::kinds;
use serde::Deserialize;

use super::conventions::status_message;
use super::{Health, Reading};
use crate::GroupKind;
use crate::fields::Fields;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Entry {
    pub operator: String,
    groups: Vec<String>,
    kinds: Vec<String>,
    pub(super) cases: Vec<Case>,
    pub(super) needs: Vec<String>,
    pub ignores: Vec<String>,
    pub may_be_silent: bool,
    pub limit: Option<u64>,
    pub owns: Vec<GroupKind>,
    pub generation: Option<String>,
    pub lags_on_error: bool,
    pub host: Option<Host>,
    pub target: Option<Target>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    #[serde(rename = "if")]
    tests: BTreeMap<String, Value>,
    then: Health,
    why: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Host {
    pub kind: String,
    pub name: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Target {
    pub reference: String,
    pub interval: Option<String>,
    pub seconds: u64,
}

pub(super) fn parse() -> Result<Vec<Entry>, String> {
    match yaml::single_document(include_str!("table.yaml")) {
        (Some(root), mistakes) if mistakes.is_empty() => {
            moorline_json::from_value(&root.to_json()).map_err(|error| error.to_string())
        }
        (_, mistakes) => Err(format!("{mistakes:?}")),
    }
}

/// A test proves that it parses.
pub(super) static TABLE: LazyLock<Vec<Entry>> = LazyLock::new(|| parse().unwrap_or_default());

pub(crate) fn entry_for(kind: &GroupKind) -> Option<&'static Entry> {
    // Most sets have no custom kind, and need not parse the table.
    if !kinds::is_custom(&kind.group) {
        return None;
    }
    let has_group = |group: &String| match group.strip_prefix('*') {
        Some(suffix) => kind.group.ends_with(suffix),
        None => kind.group == *group,
    };
    TABLE.iter().find(|entry| {
        entry.groups.iter().any(has_group)
            && (entry.kinds.is_empty() || entry.kinds.contains(&kind.kind))
    })
}

impl Case {
    pub(super) fn read(&self, object: &Value) -> Option<Reading> {
        let holds = |(key, wanted): (&String, &Value)| match key.split_once("/*") {
            Some((list, rest)) => {
                let mut items = field(object, list).items().iter();
                items.any(|item| fits(object, field(item, rest), wanted))
            }
            None => fits(object, field(object, key), wanted),
        };
        self.tests
            .iter()
            .all(holds)
            .then(|| Reading::new(self.then, self.cause(object)))
    }

    fn cause(&self, object: &Value) -> String {
        if let Some(why) = &self.why {
            return filled(why, object);
        }
        // Pointers sort before conditions, which have more to say.
        let key = self.tests.keys().next_back().map_or("", String::as_str);
        let name = key.split(':').next().unwrap_or(key);
        match name.rsplit_once('/') {
            Some((_, last)) => {
                let (value, message) = (plain(field(object, key)), &object["status"]);
                format!("{last} is {value}{}", status_message(message))
            }
            None => {
                let condition = object.condition(name);
                let status = condition["status"].text();
                format!("{name} is {status}: {}", condition.explanation())
            }
        }
    }
}

fn field<'a>(object: &'a Value, key: &str) -> &'a Value {
    if key.starts_with('/') {
        return object.pointer(&filled(key, object)).unwrap_or(&Value::Null);
    }
    let (name, part) = key.split_once(':').unwrap_or((key, "status"));
    &object.condition(name)[part]
}

fn fits(object: &Value, found: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Array(any) => any.iter().any(|wanted| fits(object, found, wanted)),
        Value::String(any) if any == "*" => !found.is_null(),
        _ => match wanted["not"].as_str() {
            Some(other) => !found.is_null() && plain(found) != filled(other, object),
            None => found == wanted,
        },
    }
}

/// With each `{/pointer}` replaced by the field's value.
fn filled(text: &str, object: &Value) -> String {
    let mut parts = text.split('{');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let (pointer, rest) = part.split_once('}').unwrap_or((part, ""));
        text + &plain(object.pointer(pointer).unwrap_or(&Value::Null)) + rest
    })
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.to_string(),
        other => other.to_string(),
    }
}
