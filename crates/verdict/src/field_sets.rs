//! The field sets in `metadata.managedFields`.
//!
//! As trees of small maps they take more memory than the rest of an object, and they are seldom read.
//! So an object that is kept for long holds each as JSON text.

use std::borrow::Cow;

use jiff::Timestamp;
use moorline_json::{Except, Value, parse};

use crate::fields::Fields;

const KEY: &str = "fieldsV1";
/// Folds an object as it is parsed.
pub const FOLDED: Except = Except::AsText(&["metadata", "managedFields", KEY]);

/// A folded object must not be sent to a server.
pub fn fold(mut object: Value) -> Value {
    let entries = (object.get_mut("metadata")).and_then(|it| it.get_mut("managedFields"));
    for entry in entries.and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(set) = entry.get_mut(KEY).filter(|set| set.is_object()) {
            *set = set.to_string().as_str().into();
        }
    }
    object
}

/// The set of one entry, folded or not.
pub fn of(entry: &Value) -> Cow<'_, Value> {
    match &entry[KEY] {
        Value::String(text) => Cow::Owned(parse(text, Except::Nothing).unwrap_or_default()),
        set => Cow::Borrowed(set),
    }
}

/// The entry as a server takes it.
pub fn unfolded(entry: &Value) -> Value {
    let mut unfolded = entry.clone();
    if let Some(set) = unfolded.get_mut(KEY) {
        *set = of(entry).into_owned();
    }
    unfolded
}

/// The server and [`fold`] spell one set differently.
pub(crate) fn are_same(entry: &Value, other: &Value) -> bool {
    unfolded(entry) == unfolded(other)
}

/// When a manager of this top-level field last wrote to the object.
pub(crate) fn last_write(object: &Value, field: &str) -> Option<Timestamp> {
    let entries = object["metadata"]["managedFields"].items().iter();
    let owners =
        entries.filter(|entry| entry["subresource"] != "scale" && of(entry).get(field).is_some());
    owners.filter_map(|entry| entry["time"].time()).max()
}

/// Follows one key of a managed-fields tree: `f:` a field, `k:` a list item by key, `v:` a set member.
pub fn child<'a>(value: &'a Value, key: &str) -> &'a Value {
    let parsed = |text: &str| parse(text, Except::Nothing).unwrap_or_default();
    let found = match key.split_once(':') {
        Some(("f", field)) => value.get(field),
        Some(("k", keys)) => {
            let keys = parsed(keys);
            // A key such as a port's protocol may have been left to its default.
            let fits = |item: &&Value| {
                keys.as_object()
                    .into_iter()
                    .flatten()
                    .all(|(k, v)| item.get(k).is_none_or(|own| own == v))
            };
            value.items().iter().find(fits)
        }
        Some(("v", member)) => {
            let member = parsed(member);
            value.items().iter().find(|item| **item == member)
        }
        _ => None,
    };
    found.unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn folding_loses_nothing() {
        let entry = json!({"manager": "a", KEY: {"f:spec": {"k:{\"name\":\"web\"}": {".": {}}}}});
        let folded = fold(fold(json!({"metadata": {"managedFields": [entry]}})));
        let folded = &folded["metadata"]["managedFields"][0];
        assert!(folded[KEY].is_string());
        assert_eq!(*of(folded), entry[KEY]);
        assert_eq!(unfolded(folded), entry);
    }

    #[test]
    fn the_spelling_of_a_set_does_not_count() {
        let entry = |set: &str| json!({"manager": "a", KEY: set});
        let ours = entry(r#"{"f:443":{},"f:a&b":{}}"#);
        assert!(are_same(&ours, &entry(r#"{"f:a\u0026b":{},"f:443":{}}"#)));
        assert!(!are_same(&ours, &entry(r#"{"f:443":{}}"#)));
    }
}
