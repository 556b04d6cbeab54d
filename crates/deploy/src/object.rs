//! Reads the metadata of a JSON object. Every field is optional.

use serde_json::Value;

pub(crate) trait Object {
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    fn labels(&self) -> &Value;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn is_terminating(&self) -> bool;
    /// The owner reference marked as controller.
    fn controller(&self) -> Option<&Value>;
    /// `resourceVersion`, which etcd-backed servers count upwards.
    fn version(&self) -> Option<u64>;
    /// The elements of an array; none for any other value.
    fn items(&self) -> std::slice::Iter<'_, Value>;
    /// A string's text; empty for any other value.
    fn text(&self) -> &str;
}

impl Object for Value {
    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn labels(&self) -> &Value {
        &self["metadata"]["labels"]
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn is_terminating(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }

    fn controller(&self) -> Option<&Value> {
        self["metadata"]["ownerReferences"]
            .items()
            .find(|owner| owner["controller"] == true)
    }

    fn version(&self) -> Option<u64> {
        self["metadata"]["resourceVersion"].text().parse().ok()
    }

    fn items(&self) -> std::slice::Iter<'_, Value> {
        self.as_array().map_or(&[][..], Vec::as_slice).iter()
    }

    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }
}

/// Sets a nested field, making the maps on the way. It does nothing if something else stands in their
/// place, which the server then reports.
pub(crate) fn set(object: &mut Value, path: &[&str], value: Value) {
    let Some((key, rest)) = path.split_first() else {
        *object = value;
        return;
    };
    if object.is_null() {
        *object = Value::Object(serde_json::Map::new());
    }
    if let Some(map) = object.as_object_mut() {
        set(map.entry(*key).or_insert(Value::Null), rest, value);
    }
}

pub(crate) fn remove(object: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    parents
        .iter()
        .try_fold(object, |value, key| value.get_mut(*key))?
        .as_object_mut()?
        .remove(*last)
}
