//! What a controller has added to a declared map or list that can only be written whole, as Argo
//! Rollouts does to a Service's selector. An apply of the manifest alone would take that away.

use moorline_json::Value;
use moorline_object::Fields;
use moorline_verdict::field_sets;

use super::ceded::key_of;
use super::edits;
use super::ownership::{self, is_leaf};

/// An addition anywhere else, as to a role's rules or a network policy's selector, is drift.
fn is_open(object: &Value, field: &str) -> bool {
    match field {
        "imagePullSecrets" | "nodeSelector" | "tolerations" => true,
        "selector" => object["kind"] == "Service",
        "namespaceSelector" | "objectSelector" | "matchExpressions" => {
            object["webhooks"].is_array()
        }
        _ => false,
    }
}

/// Whether a controller owns such a map or list of the manifest. It needs only the live metadata.
pub(crate) fn are_possible(manifest: &Value, live: &Value) -> bool {
    fn within(object: &Value, declared: &Value, set: &Value) -> bool {
        set.as_object().into_iter().flatten().any(|(key, node)| {
            let declared = field_sets::child(declared, key);
            match is_leaf(node) {
                true => key
                    .strip_prefix("f:")
                    .is_some_and(|name| !declared.is_null() && is_open(object, name)),
                false => within(object, declared, node),
            }
        })
    }
    let mut controllers = ownership::entries(live).filter(|entry| edits::is_controller(entry));
    controllers.any(|entry| within(manifest, manifest, &field_sets::of(entry)))
}

/// The body with those additions. What `former` had declared is none.
pub(crate) fn keep(mut body: Value, former: &Value, live: &Value) -> Value {
    for entry in ownership::entries(live).filter(|entry| edits::is_controller(entry)) {
        descend(live, &mut body, former, live, &field_sets::of(entry));
    }
    body
}

fn descend(object: &Value, declared: &mut Value, former: &Value, live: &Value, set: &Value) {
    if let Value::Object(map) = declared {
        for (name, value) in map {
            match &set[format!("f:{name}")] {
                Value::Null => {}
                node if is_leaf(node) && is_open(object, name) => {
                    extend(value, &former[name], &live[name])
                }
                node => descend(object, value, &former[name], &live[name], node),
            }
        }
        return;
    }
    let keys = declared
        .items()
        .iter()
        .map(|item| key_of(set, declared, item));
    let keys: Vec<_> = keys.collect();
    for (item, key) in declared.as_array_mut().into_iter().flatten().zip(keys) {
        if let Some(key) = key {
            let [former, live] = [former, live].map(|list| field_sets::child(list, key));
            descend(object, item, former, live, &set[key]);
        }
    }
}

fn extend(declared: &mut Value, former: &Value, live: &Value) {
    match declared {
        Value::Object(map) => {
            for (key, value) in live.as_object().into_iter().flatten() {
                match map.get_mut(key) {
                    Some(declared) => extend(declared, &former[key], value),
                    None if former[key].is_null() => map.insert(key.clone(), value.clone()),
                    None => {}
                }
            }
        }
        Value::Array(items) => {
            let is_ours = |live: &&Value| {
                items
                    .iter()
                    .chain(former.items())
                    .any(|own| is_within(own, live))
            };
            let added = Vec::from_iter(live.items().iter().filter(|live| !is_ours(live)).cloned());
            items.extend(added);
        }
        _ => {}
    }
}

/// The server adds defaults to an item.
fn is_within(own: &Value, live: &Value) -> bool {
    let mut fields = own.as_object().into_iter().flatten();
    fields.all(|(key, value)| live[key] == *value || (*value == "" && live[key].is_null()))
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn an_addition_stays_and_what_was_changed_or_dropped_does_not() {
        let spec = |selector: Value, tolerations: &[&str], rules: &[&str]| {
            let tolerations = Vec::from_iter(tolerations.iter().map(|key| json!({"key": key})));
            json!({"kind": "Service", "spec": {"selector": selector, "tolerations": tolerations, "rules": rules}})
        };
        let former = spec(
            json!({"app": "a", "tier": "old"}),
            &["kept", "old"],
            &["read"],
        );
        let desired = spec(json!({"app": "a"}), &["kept"], &["read"]);
        let owned_by = |manager: &str| {
            let selector = json!({"app": "other", "tier": "old", "hash": "1"});
            let mut live = spec(selector, &["kept", "old", "spot"], &["read", "write"]);
            let fields = json!({"f:spec": {"f:selector": {}, "f:tolerations": {}, "f:rules": {}}});
            live["metadata"] = json!({"managedFields": [{"manager": manager, "operation": "Update", "fieldsV1": fields}]});
            live
        };
        assert!(are_possible(&desired, &owned_by("rollouts")));
        assert_eq!(
            keep(desired.clone(), &former, &owned_by("rollouts")),
            spec(
                json!({"app": "a", "hash": "1"}),
                &["kept", "spot"],
                &["read"]
            )
        );
        assert_eq!(
            keep(desired.clone(), &former, &owned_by("kubectl-edit")),
            desired
        );
    }
}
