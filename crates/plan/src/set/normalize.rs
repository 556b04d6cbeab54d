//! Makes a manifest mean under server-side apply what it means under `kubectl apply`.

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, fields, kinds};
use moorline_verdict::annotations::Finding;

use super::{finding, nulls, repeats};
use crate::release;
use crate::set::Served;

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
pub(super) fn normalize(body: &mut Value, kind: &GroupKind, served: &Served) -> Vec<Finding> {
    let unused = if body.name().is_empty() {
        "name"
    } else {
        "generateName"
    };
    fields::remove(body, &["metadata", unused]);
    // An export of an object that some release holds must not bring that release's label along.
    fields::remove(body, &["metadata", "labels", release::LABEL]);

    // Only a custom kind without a status subresource stores a status that it is given.
    if served.resource.has_status || !kinds::is_custom(&kind.group) {
        fields::remove(body, &["status"]);
    }
    if kinds::is_custom(&kind.group) || kinds::is_crd(kind) {
        body.get_mut("metadata")
            .into_iter()
            .for_each(nulls::drop_all);
        if !kinds::is_crd(kind) {
            nulls::drop_meaningless(body, served.crd.as_deref());
        }
        return Vec::new();
    }
    nulls::drop_all(body);
    let warnings = Vec::from_iter(
        repeats::find(body).map(|(list, key)| finding("spec", format!("{list} has {key} twice"))),
    );

    // The server gives these their pods' labels if they have none, which our label would prevent.
    let unlabelled = body
        .labels()
        .as_object()
        .is_none_or(moorline_json::Map::is_empty);
    let pod_labels = body["spec"]["template"].labels();
    if (kind.is("batch", "Job") || kind.is("", "ReplicationController"))
        && unlabelled
        && pod_labels.is_object()
    {
        let pod_labels = pod_labels.clone();
        fields::set(body, &["metadata", "labels"], pod_labels);
    }
    warnings
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn a_label_that_is_not_a_string_is_named() {
        let findings =
            check_metadata(&json!({"metadata": {"labels": {"version": 2}, "annotations": ["x"]}}));
        let fields: Vec<_> = findings.iter().map(|found| found.field.as_str()).collect();
        assert_eq!(fields, ["metadata.labels[version]", "metadata.annotations"]);
    }
}
