//! The field sets in `metadata.managedFields`.
//!
//! As trees of small maps they take more memory than the rest of an object, and they are seldom read.
//! So an object that is kept for long holds each as JSON text.

use std::borrow::Cow;

use serde_json::Value;

const KEY: &str = "fieldsV1";

/// A folded object must not be sent to a server.
pub fn fold(mut object: Value) -> Value {
    let entries = object.pointer_mut("/metadata/managedFields");
    for entry in entries.and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(set) = entry.get_mut(KEY).filter(|set| set.is_object()) {
            *set = set.to_string().into_boxed_str().into_string().into();
        }
    }
    object
}

/// The set of one entry, folded or not.
pub fn of(entry: &Value) -> Cow<'_, Value> {
    match &entry[KEY] {
        Value::String(text) => Cow::Owned(serde_json::from_str(text).unwrap_or_default()),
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

#[cfg(test)]
mod tests {
    use serde_json::json;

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
}
