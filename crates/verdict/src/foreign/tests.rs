use moorline_json::{Value, json};

use super::difference::first;

fn app(container: Value) -> Value {
    json!({"apiVersion": "apps/v1", "spec": {"containers": [container]}})
}

fn written(mut object: Value, operation: &str, container: Value) -> Value {
    let owned = json!({"f:spec": {"f:containers": {"k:{\"name\":\"app\"}": container}}});
    object["metadata"] = json!({"managedFields": [{"operation": operation, "fieldsV1": owned}]});
    object
}

#[test]
fn defaults_spellings_and_other_writers_make_no_difference() {
    let declared = app(
        json!({"name": "app", "tty": false, "env": [], "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}}}),
    );
    let mut live = app(
        json!({"name": "app", "imagePullPolicy": "Always", "resources": {"limits": {"cpu": "500m", "memory": "1Gi"}}}),
    );
    live["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"name": "proxy"}));
    let live = written(
        live,
        "Update",
        json!({"f:name": {}, "f:imagePullPolicy": {}}),
    );
    assert_eq!(first(&declared, &live, None), None);
}

#[test]
fn a_change_or_a_removal_is_one_and_no_value_is_named() {
    let old = app(
        json!({"name": "app", "image": "a:1", "args": ["x", "y"], "workingDir": "/", "env": [{"name": "A", "value": "1.0"}, {"name": "B"}]}),
    );
    let owned = json!({"f:image": {}, "f:args": {}, "f:workingDir": {}, "f:env": {"k:{\"name\":\"A\"}": {}, "k:{\"name\":\"B\"}": {}}});
    let difference = |operation: &str, field: &str, value: Value| {
        let mut new = old.clone();
        let container = new["spec"]["containers"][0].as_object_mut().unwrap();
        container.insert(field.to_owned(), value);
        container.retain(|_, value| !value.is_null());
        first(&new, &written(old.clone(), operation, owned.clone()), None).unwrap_or_default()
    };
    for operation in ["Apply", "Update"] {
        for (field, value, cause) in [
            (
                "image",
                json!("a:2"),
                "its spec.containers[app].image is not as declared",
            ),
            ("args", json!(["x"]), "args is not as declared"),
            ("args", json!(["y", "x"]), "args[0] is not as declared"),
            (
                "env",
                json!([{"name": "A", "value": "1"}, {"name": "B"}]),
                "env[A].value is not",
            ),
            ("env", json!([{"name": "B"}]), "env still has an item"),
            ("env", Value::Null, "still has spec.containers[app].env"),
        ] {
            let found = difference(operation, field, value);
            assert!(found.contains(cause), "{operation}, {cause}: {found}");
        }
    }
    assert!(difference("Apply", "workingDir", Value::Null).contains("workingDir"));
}

#[test]
fn a_tool_that_owns_defaults_too_has_dropped_what_is_no_default() {
    let template = |mut pod: Value, owned: Value| {
        pod["containers"] = json!([]);
        let owned = json!({"f:spec": {"f:template": {"f:spec": owned}}});
        let entry = json!({"apiVersion": "apps/v1", "operation": "Update", "fieldsV1": owned});
        json!({"apiVersion": "apps/v1", "metadata": {"managedFields": [entry]}, "spec": {"template": {"spec": pod}}})
    };
    for (key, value, owned, is_dropped) in [
        ("dnsPolicy", json!("ClusterFirst"), json!({}), false),
        ("dnsPolicy", json!("None"), json!({}), true),
        (
            "automountServiceAccountToken",
            json!(false),
            json!({}),
            true,
        ),
        ("securityContext", json!({}), json!({}), false),
        (
            "securityContext",
            json!({"runAsUser": 0}),
            json!({".": {}, "f:runAsUser": {}}),
            true,
        ),
        (
            "securityContext",
            json!({"runAsUser": 0}),
            json!({".": {}}),
            false,
        ),
        ("priorityClassName", json!("injected"), Value::Null, false),
    ] {
        let live = template(json!({key: value}), json!({format!("f:{key}"): owned}));
        let found = first(&template(json!({}), json!({})), &live, None);
        assert_eq!(found.is_some(), is_dropped, "{key}: {value}, {owned}");
    }
}

#[test]
fn a_custom_resource_is_stored_as_it_is_spelt_and_its_schema_has_its_defaults() {
    let fields = json!({"size": {"default": 1}, "tags": {"additionalProperties": {}}});
    let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": fields}}}});
    let crd = json!({"spec": {"versions": [{"name": "v1", "schema": schema}]}});
    let thing = |spec: &Value| {
        let owned = json!({"f:spec": {"f:size": {}, "f:debug": {}}});
        let entry =
            json!({"apiVersion": "example.com/v1", "operation": "Update", "fieldsV1": owned});
        json!({"apiVersion": "example.com/v1", "metadata": {"managedFields": [entry]}, "spec": spec})
    };
    for (declared, live, differs) in [
        (json!({}), json!({"size": 1}), false),
        (json!({}), json!({"debug": true}), true),
        (json!({"tags": {}}), json!({}), false),
        (json!({"selfSigned": {}}), json!({}), true),
        (json!({"type": ""}), json!({"type": "a"}), true),
        (json!({"target": "1.10"}), json!({"target": "1.1"}), true),
        (
            json!({"limits": {"cpu": 0.5}}),
            json!({"limits": {"cpu": "500m"}}),
            false,
        ),
    ] {
        let found = first(&thing(&declared), &thing(&live), Some(&crd));
        assert_eq!(found.is_some(), differs, "{declared}, {live}");
    }
}
