//! A key without a value, as an empty loop or a nil binding leaves. `kubectl apply` leaves it out;
//! server-side apply would refuse it, or store an empty string.

use moorline_json::Value;
use moorline_object::Fields;

pub(super) fn drop_all(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_all),
        Value::Object(map) => map.retain(|_, child| {
            drop_all(child);
            !child.is_null()
        }),
        _ => {}
    }
}

/// A custom resource keeps the nulls to which its schema may give a meaning.
pub(super) fn drop_meaningless(body: &mut Value, crd: Option<&Value>) {
    let version = body["apiVersion"].text().rsplit('/').next();
    let served = crd.and_then(|crd| {
        let mut versions = crd["spec"]["versions"].items().iter();
        versions.find(|served| served["name"].as_str() == version)
    });
    match served {
        Some(served) => drop_by_schema(body, &served["schema"]["openAPIV3Schema"]),
        None => drop_all(body),
    }
}

fn drop_by_schema(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| drop_by_schema(item, &schema["items"])),
        Value::Object(map) => map.retain(|key, child| {
            let field = schema["properties"].get(key);
            let field = field.unwrap_or(&schema["additionalProperties"]);
            drop_by_schema(child, field);
            !child.is_null() || !field["type"].is_string() || field["nullable"] == true
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn a_null_stays_only_where_the_schema_allows_it() {
        let fields = json!({"list": {"type": "array"}, "maybe": {"type": "string", "nullable": true}, "free": {"type": "object"}});
        let schema = json!({"openAPIV3Schema": {"properties": fields}});
        let crd = json!({"spec": {"versions": [{"name": "v1", "schema": schema}]}});
        let mut body =
            json!({"apiVersion": "a.example/v1", "list": null, "maybe": null, "free": {"x": null}});
        drop_meaningless(&mut body, Some(&crd));
        assert_eq!(
            body,
            json!({"apiVersion": "a.example/v1", "maybe": null, "free": {"x": null}})
        );
        drop_meaningless(&mut body, None);
        assert_eq!(body, json!({"apiVersion": "a.example/v1", "free": {}}));
    }
}
