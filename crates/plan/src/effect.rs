//! Where a write that the server accepts does not do what the manifest says.

use moorline_json::Value;
use moorline_object::{Fields, Shape, kinds};

use crate::merge::diff;
use crate::{Action, ObjectPlan};

const NAMED: usize = 5;

/// The first few declared fields that the stored object lacks, as it does those of a feature that is off.
pub fn discarded(object: &ObjectPlan, written: Option<&Value>) -> Vec<String> {
    let (kind, declared) = (&object.id().kind, &object.declared);
    let is_whole = written.map_or(declared.shape(), |_| declared.reply_shape()) == Shape::Full;
    // The server rearranges these.
    let is_comparable = is_whole && !kinds::is_crd(kind) && !kind.is("", "Endpoints");
    let mut paths = Vec::new();
    let live = written.or(object.before.as_deref());
    if let Some(live) = live.filter(|_| is_comparable && object.earlier_run().is_none()) {
        let promised = declared.promised();
        let fields = promised.as_object().into_iter().flatten();
        for (key, declared) in
            fields.filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"))
        {
            missing(declared, &live[key], key, &mut paths);
        }
    }
    paths.truncate(NAMED);
    paths
}

/// A value that admission has changed was meant to be; only one that is gone counts.
fn missing(declared: &Value, stored: &Value, path: &str, found: &mut Vec<String>) {
    match (declared, stored) {
        _ if is_empty(declared) => {}
        (_, Value::Null) => found.push(path.to_owned()),
        (Value::Object(fields), Value::Object(_)) => {
            for (key, value) in fields {
                missing(value, &stored[key], &diff::field_path(path, key), found);
            }
        }
        (Value::Array(items), Value::Array(kept)) if items.len() == kept.len() => {
            let pairs = items.iter().zip(kept).enumerate();
            // Items that were put in another order cannot be paired with certainty.
            for (index, (item, kept)) in pairs.filter(|(_, (item, kept))| is_same_item(item, kept))
            {
                missing(item, kept, &format!("{path}[{index}]"), found);
            }
        }
        (Value::Array(items), Value::Array(kept)) => {
            for item in items.iter().filter(|item| item["name"].is_string()) {
                if let Some(kept) = kept.iter().rfind(|kept| is_same_item(item, kept)) {
                    missing(
                        item,
                        kept,
                        &format!("{path}[name={}]", item["name"].text()),
                        found,
                    );
                }
            }
        }
        _ => {}
    }
}

fn is_same_item(declared: &Value, stored: &Value) -> bool {
    let keys = ["name", "mountPath", "port", "containerPort", "key", "type"];
    keys.iter()
        .all(|key| is_empty(&declared[key]) || declared[key] == stored[key])
}

/// The server does not store zero values.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.iter().all(is_empty),
        Value::Object(fields) => fields.values().all(is_empty),
    }
}

/// Whether it was deleted and is made again, and is of a sort that a one-off commonly completes: with a
/// certificate, a generated password or a schema.
pub fn lost_its_filling(object: &ObjectPlan) -> bool {
    let kind = &object.id().kind;
    let existed = object
        .recorded
        .as_ref()
        .is_some_and(|held| held.uid.is_some());
    let is_blank = kinds::is_bulky(kind) && is_empty(&object.declared.manifest["data"]);
    object.action() == Action::Create
        && existed
        && (kinds::is_interceptor(kind) || kinds::holds_data(kind) || is_blank)
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn only_a_value_that_is_gone_counts_as_discarded() {
        let declared = json!({
            "paused": false, "resources": {}, "cpu": "1000m", "update": {"partition": 0, "maxUnavailable": 2},
            "containers": [{"name": "app", "stopSignal": "SIGINT"}],
            "volumes": [{"name": "a", "emptyDir": {"medium": "Memory"}}, {"name": "b", "nfs": {"path": "/"}}],
        });
        let stored = json!({
            "cpu": "1", "update": {"partition": 0},
            "containers": [{"name": "proxy"}, {"name": "app"}],
            "volumes": [declared["volumes"][1], declared["volumes"][0]],
        });
        let mut found = Vec::new();
        missing(&declared, &stored, "spec", &mut found);
        assert_eq!(
            found,
            [
                "spec.containers[name=app].stopSignal",
                "spec.update.maxUnavailable"
            ]
        );
    }
}
