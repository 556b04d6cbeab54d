//! Works out what an apply will leave once our predecessors' fields are ours.
//!
//! The server cannot dry-run that: before the adoption it keeps the fields that the manifest dropped,
//! and may refuse a valid change because of them. So the result is computed here and dry-run as a
//! replace, which adds the defaults and the checks.

use moorline_json::Value;
use moorline_object::fields;

use super::ownership;
use super::ownership::is_leaf;

pub(crate) fn after_adoption(live: &Value, desired: &Value) -> Value {
    let owners = Owners {
        ours: &ownership::our_fields(live),
        others: &ownership::others_fields(live),
    };
    let mut result = merge(live, Some(desired), owners).unwrap_or_default();
    // Without these the server keeps the owners that it has, and takes any version as the base.
    fields::remove(&mut result, &["metadata", "managedFields"]);
    fields::remove(&mut result, &["metadata", "resourceVersion"]);
    result
}

/// The field sets at one node; null where nothing at or under it is owned.
#[derive(Clone, Copy)]
struct Owners<'a> {
    ours: &'a Value,
    others: &'a Value,
}

impl<'a> Owners<'a> {
    fn child(self, key: &str) -> Self {
        Self {
            ours: &self.ours[key],
            others: &self.others[key],
        }
    }

    fn keys(self) -> impl Iterator<Item = &'a str> {
        [self.ours, self.others]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten()
            .map(|(key, _)| key.as_str())
    }
}

fn merge(live: &Value, desired: Option<&Value>, owners: Owners<'_>) -> Option<Value> {
    let ours_alone =
        owners.others.is_null() && (is_leaf(owners.ours) || owners.ours["."].is_object());
    let atomic =
        owners.keys().all(|key| key == ".") && !(owners.ours.is_null() && owners.others.is_null());
    match (live, desired) {
        (_, None) if ours_alone => None,
        (_, None) if owners.ours.is_null() || atomic => Some(live.clone()),
        (Value::Object(fields), None | Some(Value::Object(_))) if !atomic => {
            let mut merged = desired
                .and_then(Value::as_object)
                .cloned()
                .unwrap_or_default();
            for (name, value) in fields {
                let wanted = desired.and_then(|desired| desired.get(name));
                merged.extend(
                    merge(value, wanted, owners.child(&format!("f:{name}")))
                        .map(|value| (name.clone(), value)),
                );
            }
            // The server drops a map that the removals have emptied.
            (desired.is_some() || !merged.is_empty()).then(|| merged.into())
        }
        (Value::Array(items), None | Some(Value::Array(_)))
            if owners.keys().any(|key| key != ".") =>
        {
            let merged = merge_items(
                items,
                desired.and_then(Value::as_array).map_or(&[], Vec::as_slice),
                owners,
            );
            (desired.is_some() || !merged.is_empty()).then(|| merged.into())
        }
        _ => Some(desired.unwrap_or(live).clone()),
    }
}

/// Declared items in their order, and others' items where they stood.
fn merge_items(live: &[Value], desired: &[Value], owners: Owners<'_>) -> Vec<Value> {
    let mut merged = desired.to_vec();
    let mut undeclared = Vec::new();
    let mut matched = vec![false; desired.len()];
    for item in live {
        let key = owners.keys().find(|key| identifies(key, item));
        let declared = key.and_then(|key| {
            desired
                .iter()
                .zip(&matched)
                .position(|(wanted, taken)| !taken && identifies(key, wanted))
        });
        let owners = owners.child(key.unwrap_or_default());
        match declared.and_then(|index| Some((merged.get_mut(index)?, matched.get_mut(index)?))) {
            Some((wanted, taken)) => {
                (*wanted, *taken) = (merge(item, Some(wanted), owners).unwrap_or_default(), true)
            }
            None => undeclared.extend(
                merge(item, None, owners)
                    .map(|item| (matched.iter().filter(|taken| **taken).count(), item)),
            ),
        }
    }
    for (position, item) in undeclared.into_iter().rev() {
        merged.insert(position.min(merged.len()), item);
    }
    merged
}

fn identifies(key: &str, item: &Value) -> bool {
    let Some((kind, json)) = key.split_once(':') else {
        return false;
    };
    match (kind, serde_json::from_str::<Value>(json)) {
        ("v", Ok(value)) => value == *item,
        // A manifest may leave out a key that has a default, as a port's protocol does.
        ("k", Ok(Value::Object(keys))) => keys
            .iter()
            .all(|(name, value)| item.get(name).map_or(value == "TCP", |own| own == value)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    fn simulate(spec: Value, krane: Value, others: Value, desired: Value) -> Value {
        let entry = |manager: &str, fields: Value| json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": fields}});
        let entries = [
            entry("kubectl-client-side-apply", krane),
            entry("injector", others),
        ];
        let live = json!({"metadata": {"managedFields": entries}, "spec": spec});
        after_adoption(&live, &json!({"spec": desired}))["spec"].take()
    }

    #[test]
    fn dropped_fields_go_while_unowned_and_foreign_ones_stay() {
        let result = simulate(
            json!({"clusterIP": "10.0.0.1", "paused": true, "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}}),
            json!({"f:strategy": {"f:type": {}, "f:rollingUpdate": {".": {}, "f:maxSurge": {}}}}),
            json!({"f:paused": {}}),
            json!({"strategy": {"type": "Recreate"}}),
        );
        assert_eq!(
            result,
            json!({"clusterIP": "10.0.0.1", "paused": true, "strategy": {"type": "Recreate"}})
        );
    }

    #[test]
    fn list_items_are_matched_by_key_and_foreign_items_keep_their_place() {
        let owned = json!({".": {}, "f:name": {}, "f:value": {}});
        let result = simulate(
            json!({"env": [{"name": "X", "value": "0"}, {"name": "A", "value": "1"}, {"name": "B", "value": "2"}]}),
            json!({"f:env": {".": {}, "k:{\"name\":\"A\"}": owned, "k:{\"name\":\"B\"}": owned}}),
            json!({"f:env": {"k:{\"name\":\"X\"}": owned}}),
            json!({"env": [{"name": "A", "value": "9"}, {"name": "C"}]}),
        );
        assert_eq!(
            result["env"],
            json!([{"name": "X", "value": "0"}, {"name": "A", "value": "9"}, {"name": "C"}])
        );
    }

    #[test]
    fn a_port_keeps_its_allocation_and_an_atomic_map_is_replaced() {
        let result = simulate(
            json!({"ports": [{"port": 80, "protocol": "TCP", "nodePort": 30001}], "selector": {"a": "1", "b": "2"}}),
            json!({"f:ports": {"k:{\"port\":80,\"protocol\":\"TCP\"}": {".": {}, "f:port": {}, "f:protocol": {}}}, "f:selector": {}}),
            json!({}),
            json!({"ports": [{"port": 80}], "selector": {"a": "1"}}),
        );
        assert_eq!(
            result,
            json!({"ports": [{"port": 80, "nodePort": 30001}], "selector": {"a": "1"}})
        );
    }
}
