//! The fields in which two states of an object differ.

use std::collections::BTreeSet;

use moorline_json::Value;
use moorline_object::{GroupKind, fields, kinds};

use super::last_applied;
use crate::release;

/// What stands for a Secret's value.
pub const HIDDEN: &str = "(hidden)";

#[derive(Clone, Debug, PartialEq)]
pub struct FieldChange {
    /// Such as `spec.template.spec.containers[name=web].image`.
    pub path: String,
    /// `None` where the field is absent. A Secret's values are the text `(hidden)`.
    pub before: Option<moorline_json::Value>,
    pub after: Option<moorline_json::Value>,
}

/// Bookkeeping by the server and by us.
const IGNORED: [&[&str]; 10] = [
    &["status"],
    &["metadata", "creationTimestamp"],
    &["metadata", "generation"],
    &["metadata", "managedFields"],
    &["metadata", "resourceVersion"],
    &["metadata", "uid"],
    &["metadata", "labels", release::LABEL],
    &["metadata", "annotations", last_applied::ANNOTATION],
    &[
        "metadata",
        "annotations",
        "deployment.kubernetes.io/revision",
    ],
    &[
        "metadata",
        "annotations",
        "deprecated.daemonset.template.generation",
    ],
];

/// A Secret's values are hidden, though its changed keys are named.
pub fn changes(kind: &GroupKind, before: &Value, after: &Value) -> Vec<FieldChange> {
    let [before, after] = [before, after].map(|state| {
        let mut state = state.clone();
        IGNORED
            .iter()
            .for_each(|path| drop(fields::remove(&mut state, path)));
        state
    });
    let mut changes = Vec::new();
    compare(Some(&before), Some(&after), "", &mut changes);
    if kinds::is_secret(kind) {
        // Tools copy a Secret's values into its annotations.
        let sensitive = changes.iter_mut().filter(|change| {
            change.path.starts_with("data") || change.path.starts_with("metadata.annotations")
        });
        for change in sensitive {
            change
                .before
                .iter_mut()
                .chain(&mut change.after)
                .for_each(|value| *value = HIDDEN.into());
        }
    }
    changes
}

/// Leaves a Secret its keys and none of its values.
pub fn hide_secret(object: &mut Value) {
    if object["kind"] != "Secret" {
        return;
    }
    for place in ["/data", "/stringData", "/metadata/annotations"] {
        let entries = object.pointer_mut(place).and_then(Value::as_object_mut);
        entries
            .into_iter()
            .flatten()
            .for_each(|(_, value)| *value = HIDDEN.into());
    }
}

/// Whether going from one state to the other replaces the workload's pods.
pub fn restarts_pods(kind: &GroupKind, before: &Value, after: &Value) -> bool {
    let spec = &after["spec"];
    let rolls = ["Deployment", "StatefulSet", "DaemonSet"]
        .iter()
        .any(|name| kind.is("apps", name));
    let held = spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete";
    rolls && !held && before["spec"]["template"] != spec["template"]
}

pub fn field_path(parent: &str, name: &str) -> String {
    match (parent, name.contains(['.', '/', ' '])) {
        (_, true) => format!("{parent}[{name}]"),
        ("", false) => name.to_owned(),
        (_, false) => format!("{parent}.{name}"),
    }
}

fn compare(
    before: Option<&Value>,
    after: Option<&Value>,
    path: &str,
    changes: &mut Vec<FieldChange>,
) {
    if before == after {
        return;
    }
    let sides = || before.into_iter().chain(after);
    if sides().all(Value::is_object) && (sides().count() == 2 || !path.ends_with(']')) {
        let names: BTreeSet<_> = sides()
            .filter_map(Value::as_object)
            .flat_map(|map| map.keys())
            .collect();
        // An empty map can mean something, as `emptyDir: {}` does.
        if !names.is_empty() || path.starts_with("metadata") {
            for name in names {
                let [before, after] = [before, after].map(|side| side?.get(name));
                compare(before, after, &field_path(path, name), changes);
            }
            return;
        }
    }
    if let Some((old, new)) = item_names(before).zip(item_names(after)) {
        let common = |of: &[&str], other: &[&str]| {
            of.iter()
                .filter(|name| other.contains(name))
                .map(|name| (*name).to_owned())
                .collect::<Vec<_>>()
        };
        for name in old
            .iter()
            .chain(new.iter().filter(|name| !old.contains(name)))
        {
            let [before, after] = [before, after]
                .map(|side| side?.as_array()?.iter().find(|item| item["name"] == *name));
            compare(before, after, &format!("{path}[name={name}]"), changes);
        }
        let (was, is) = (common(&old, &new), common(&new, &old));
        if was != is {
            changes.push(FieldChange {
                path: format!("{path} (order)"),
                before: Some(was.into()),
                after: Some(is.into()),
            });
        }
        return;
    }
    match (before, after) {
        (Some(Value::Array(old)), Some(Value::Array(new)))
            if old.len() == new.len() && old.iter().all(Value::is_object) =>
        {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(Some(old), Some(new), &format!("{path}[{index}]"), changes);
            }
        }
        _ => changes.push(FieldChange {
            path: path.to_owned(),
            before: before.cloned(),
            after: after.cloned(),
        }),
    }
}

/// The names of a list's items, if each has one of its own. An absent list has no items.
fn item_names(list: Option<&Value>) -> Option<Vec<&str>> {
    let Some(list) = list else {
        return Some(Vec::new());
    };
    let names: Vec<&str> = list
        .as_array()?
        .iter()
        .map(|item| item["name"].as_str())
        .collect::<Option<_>>()?;
    (names.iter().collect::<BTreeSet<_>>().len() == names.len()).then_some(names)
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    fn lines(kind: &str, before: Value, after: Value) -> Vec<String> {
        let show = |value: &Option<Value>| value.as_ref().map_or("-".into(), Value::to_string);
        let changes = changes(&GroupKind::new("", kind), &before, &after);
        changes
            .iter()
            .map(|change| {
                format!(
                    "{} {} {}",
                    change.path,
                    show(&change.before),
                    show(&change.after)
                )
            })
            .collect()
    }

    #[test]
    fn named_items_are_compared_by_name() {
        let before = json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}], "args": ["a"], "status": 1});
        let after = json!({"env": [{"name": "A", "value": "2"}], "args": ["a", "b"], "emptyDir": {}, "status": 2});
        let expected = [
            r#"args ["a"] ["a","b"]"#,
            "emptyDir - {}",
            r#"env[name=A].value "1" "2""#,
            r#"env[name=B] {"name":"B"} -"#,
        ];
        assert_eq!(lines("Pod", before, after), expected);
    }

    #[test]
    fn a_new_order_is_a_change() {
        let changed = lines(
            "Pod",
            json!({"env": [{"name": "A"}, {"name": "B"}]}),
            json!({"env": [{"name": "B"}, {"name": "A"}]}),
        );
        assert_eq!(changed, [r#"env (order) ["A","B"] ["B","A"]"#]);
    }

    #[test]
    fn a_secret_shows_its_keys_and_no_value() {
        let before = json!({"data": {"same": "YQ==", "tls.key": "b2xk"}});
        let after = json!({"data": {"same": "YQ==", "tls.key": "bmV3"}});
        assert_eq!(
            lines("Secret", before.clone(), after),
            [r#"data[tls.key] "(hidden)" "(hidden)""#]
        );
        assert_eq!(
            lines("Secret", before, json!({})),
            [r#"data.same "(hidden)" -"#, r#"data[tls.key] "(hidden)" -"#]
        );
    }

    #[test]
    fn our_own_label_is_no_change() {
        let after = json!({"metadata": {"labels": {release::LABEL: "web"}}});
        assert_eq!(lines("ConfigMap", json!({"metadata": {}}), after), [""; 0]);
    }
}
