//! The annotation through which `kubectl apply`, and so krane, merges and prunes.

use moorline_json::{Value, json};
use moorline_object::{ObjectId, fields, kinds};

pub const ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The server's limit on all annotations of an object, less room for those that others add.
const ROOM: usize = (256 << 10) - (4 << 10);
const LONG_VALUE: usize = 256;

/// The annotation's value, or `None` if it cannot be made to fit. kubectl reads it only to learn which
/// fields were declared, so values can be blanked: a Secret's always, and long ones where needed.
pub fn value(id: &ObjectId, manifest: &Value) -> Option<String> {
    let annotations = &manifest["metadata"]["annotations"];
    let room = ROOM.saturating_sub(annotations.to_string().len());
    let mut copy = manifest.clone();
    if annotations.is_null() {
        fields::set(&mut copy, &["metadata", "annotations"], json!({}));
    }
    if let Some(namespace) = &id.namespace {
        fields::set(
            &mut copy,
            &["metadata", "namespace"],
            namespace.as_str().into(),
        );
    }
    if let Some(data) = copy.get_mut("data").filter(|_| kinds::is_secret(&id.kind)) {
        blank(data, 0);
    }
    let fitting = |copy: &Value| Some(format!("{copy}\n")).filter(|text| text.len() <= room);
    fitting(&copy).or_else(|| {
        blank(&mut copy, LONG_VALUE);
        fitting(&copy)
    })
}

fn blank(value: &mut Value, longer_than: usize) {
    match value {
        Value::String(text) if text.len() > longer_than => text.clear(),
        Value::Array(items) => items.iter_mut().for_each(|item| blank(item, longer_than)),
        Value::Object(map) => map.values_mut().for_each(|item| blank(item, longer_than)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use moorline_verdict::GroupKind;

    use super::*;

    fn data_in_annotation(kind: &str, data: Value) -> Option<Value> {
        let id = ObjectId::new(GroupKind::new("", kind), "a".into(), Some("shop".into()));
        let text = value(&id, &json!({"metadata": {"name": "a"}, "data": data}))?;
        Some(serde_json::from_str::<Value>(&text).unwrap()["data"].take())
    }

    #[test]
    fn a_secret_keeps_its_keys_and_loses_its_values() {
        assert_eq!(
            data_in_annotation("Secret", json!({"k": "dg=="})),
            Some(json!({"k": ""}))
        );
        assert_eq!(
            data_in_annotation("ConfigMap", json!({"k": "v"})),
            Some(json!({"k": "v"}))
        );
    }

    #[test]
    fn long_values_are_blanked_to_fit() {
        let large = json!({"big": "x".repeat(300 << 10), "small": "v"});
        assert_eq!(
            data_in_annotation("ConfigMap", large),
            Some(json!({"big": "", "small": "v"}))
        );
        let many_keys: moorline_json::Map = (0..30_000)
            .map(|key| (format!("key-{key}"), json!("")))
            .collect();
        assert_eq!(data_in_annotation("ConfigMap", many_keys.into()), None);
    }
}
