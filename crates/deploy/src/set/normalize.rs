//! Makes a manifest mean under server-side apply what it means under `kubectl apply`.

use moorline_verdict::GroupKind;
use moorline_verdict::annotations::Finding;
use serde_json::Value;

use super::finding;
use crate::object::{self, Object};
use crate::{kinds, release};

/// Maps in which a key without a value stands for the empty string.
const STRING_MAPS: [&str; 5] = [
    "annotations",
    "data",
    "labels",
    "matchLabels",
    "nodeSelector",
];

/// The server's own messages for these faults name no field.
pub(super) fn check_metadata(body: &Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    for map in ["labels", "annotations"] {
        match &body["metadata"][map] {
            Value::Null => {}
            Value::Object(entries) => {
                for (key, _) in entries
                    .iter()
                    .filter(|(_, value)| !value.is_string() && !value.is_null())
                {
                    let field = format!("metadata.{map}[{key}]");
                    findings.push(finding(
                        &field,
                        format!("{field} must be a string; put the value in quotes"),
                    ));
                }
            }
            _ => findings.push(finding(
                format!("metadata.{map}"),
                format!("metadata.{map} must be a map of `key: value` lines"),
            )),
        }
    }
    findings
}

/// Returns warnings.
pub(super) fn normalize(body: &mut Value, kind: &GroupKind) -> Vec<Finding> {
    let unused = if body.name().is_empty() {
        "name"
    } else {
        "generateName"
    };
    object::remove(body, &["metadata", unused]);
    // An export of an object that some release holds must not bring that release's label along.
    object::remove(body, &["metadata", "labels", release::LABEL]);

    let mut warnings = Vec::new();
    if kinds::is_custom(&kind.group) || kinds::is_crd(kind) {
        // A schema may give null a meaning.
        body.get_mut("metadata").into_iter().for_each(drop_nulls);
        return warnings;
    }
    drop_nulls(body);
    drop_shadowed_variables(body, &mut warnings);

    // The server gives these their pods' labels if they have none, which our label would prevent.
    let unlabelled = body
        .labels()
        .as_object()
        .is_none_or(serde_json::Map::is_empty);
    let pod_labels = body["spec"]["template"].labels();
    if (kind.is("batch", "Job") || kind.is("", "ReplicationController"))
        && unlabelled
        && pod_labels.is_object()
    {
        let pod_labels = pod_labels.clone();
        object::set(body, &["metadata", "labels"], pod_labels);
    }
    warnings
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(map) => map.retain(|key, child| {
            match child
                .as_object_mut()
                .filter(|_| STRING_MAPS.contains(&key.as_str()))
            {
                Some(strings) => strings
                    .values_mut()
                    .filter(|value| value.is_null())
                    .for_each(|value| *value = "".into()),
                None => drop_nulls(child),
            }
            !child.is_null()
        }),
        _ => {}
    }
}

/// A container sees the last of two variables with one name, and `kubectl apply` accepts both, but
/// server-side apply refuses them. One that a later variable refers to is left for it to refuse.
fn drop_shadowed_variables(value: &mut Value, warnings: &mut Vec<Finding>) {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| drop_shadowed_variables(item, warnings)),
        Value::Object(map) => {
            if let Some(Value::Array(variables)) = map.get_mut("env") {
                let mut index = 0;
                while let Some((variable, later)) =
                    variables.get(index..).and_then(<[Value]>::split_first)
                {
                    let name = variable["name"].text();
                    let shadow = later.iter().position(|other| other["name"].text() == name);
                    let refers =
                        |other: &Value| other["value"].text().contains(&format!("$({name})"));
                    if shadow.is_some_and(|shadow| {
                        !name.is_empty() && !later.iter().take(shadow + 1).any(refers)
                    }) {
                        warnings.push(finding("spec", format!("the variable {name} is set twice in one container; the last one is used")));
                        variables.remove(index);
                    } else {
                        index += 1;
                    }
                }
            }
            map.values_mut()
                .for_each(|child| drop_shadowed_variables(child, warnings));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalized(mut body: Value, group: &str, kind: &str) -> (Value, usize) {
        let warnings = normalize(&mut body, &GroupKind::new(group, kind));
        (body, warnings.len())
    }

    #[test]
    fn nulls_go_from_built_in_kinds_but_an_empty_key_stays() {
        let body = json!({"metadata": {"name": "a", "annotations": null}, "data": {"blank": null}, "immutable": null});
        assert_eq!(
            normalized(body, "", "ConfigMap").0,
            json!({"metadata": {"name": "a"}, "data": {"blank": ""}})
        );
        let custom = json!({"metadata": {"name": "a"}, "spec": {"nullable": null}});
        assert_eq!(
            normalized(custom.clone(), "example.com", "Widget").0,
            custom
        );
    }

    #[test]
    fn a_shadowed_variable_goes_unless_a_later_one_reads_it() {
        let pod =
            |env: Value| json!({"metadata": {"name": "a"}, "spec": {"containers": [{"env": env}]}});
        let twice =
            pod(json!([{"name": "A", "value": "1"}, {"name": "B"}, {"name": "A", "value": "2"}]));
        assert_eq!(
            normalized(twice, "", "Pod"),
            (pod(json!([{"name": "B"}, {"name": "A", "value": "2"}])), 1)
        );
        let extended = pod(json!([{"name": "A", "value": "1"}, {"name": "A", "value": "$(A):2"}]));
        assert_eq!(normalized(extended.clone(), "", "Pod"), (extended, 0));
    }

    #[test]
    fn a_label_that_is_not_a_string_is_named() {
        let findings =
            check_metadata(&json!({"metadata": {"labels": {"version": 2}, "annotations": ["x"]}}));
        let fields: Vec<_> = findings.iter().map(|found| found.field.as_str()).collect();
        assert_eq!(fields, ["metadata.labels[version]", "metadata.annotations"]);
    }
}
