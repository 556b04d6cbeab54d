//! The marks on a chart's objects, and what a takeover must know of Helm's values.

use moorline_json::Value;
use moorline_object::{Fields, fields};

use crate::Release;
use crate::merge::diff::field_path;
use crate::set::hook;

pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const DEFINITION: &str = "moorline.dev/chart-crd";

/// Marks what a template printed as Helm would, since charts look those marks up. A hook gets ours.
pub fn mark(body: &mut Value, release: &Release) {
    if mark_hook(body) {
        return;
    }
    annotate(body, RELEASE_NAME, &release.name);
    annotate(body, RELEASE_NAMESPACE, &release.home);
    let label = ["metadata", "labels", "app.kubernetes.io/managed-by"];
    fields::set(body, &label, "Helm".into());
}

/// Makes a hook of Helm's one of ours, and says whether it is one.
pub fn mark_hook(body: &mut Value) -> bool {
    let events = body.annotation(hook::HELMS).as_str().map(str::to_owned);
    events
        .map(|events| annotate(body, hook::OURS, &events))
        .is_some()
}

/// Marks what is from `crds/`.
pub fn mark_definition(body: &mut Value) {
    annotate(body, DEFINITION, "true");
}

pub fn is_definition(object: &Value) -> bool {
    object.annotation(DEFINITION) == "true"
}

pub fn is_marked_for(object: &Value, release: &Release) -> bool {
    holder(object) == Some((&release.name, &release.home))
}

/// The other release of Helm's that has a chart's object.
pub fn rival(manifest: &Value, live: &Value) -> Option<String> {
    let own = holder(manifest)?;
    let (name, namespace) = holder(live).filter(|other| *other != own)?;
    Some(format!("Helm's release {name} of namespace {namespace}"))
}

/// The same for an object that has no marks of its own to compare with.
pub fn other_holder(live: &Value, release: &Release) -> Option<String> {
    let (name, namespace) = holder(live).filter(|_| !is_marked_for(live, release))?;
    Some(format!("Helm's release {name} of namespace {namespace}"))
}

fn holder(object: &Value) -> Option<(&str, &str)> {
    let name = object.annotation(RELEASE_NAME).as_str()?;
    Some((name, object.annotation(RELEASE_NAMESPACE).text()))
}

fn annotate(body: &mut Value, key: &str, value: &str) {
    fields::set(body, &["metadata", "annotations", key], value.into());
}

/// The paths of the values that `had` sets and `given` says nothing of.
pub fn dropped_values(had: &Value, given: &Value) -> Vec<String> {
    fn walk(had: &Value, given: Option<&Value>, path: &str, dropped: &mut Vec<String>) {
        match (had, given) {
            (Value::Object(map), None | Some(Value::Object(_))) => {
                for (key, value) in map {
                    let given = given.and_then(|given| given.get(key));
                    walk(value, given, &field_path(path, key), dropped);
                }
            }
            (_, None) => dropped.push(path.to_owned()),
            (_, Some(_)) => {}
        }
    }
    let mut dropped = Vec::new();
    if had.is_object() {
        walk(
            had,
            Some(given).filter(|it| it.is_object()),
            "",
            &mut dropped,
        );
    }
    dropped
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn a_value_is_dropped_only_if_nothing_is_said_of_it() {
        let had = json!({"a": {"b": 1, "c": [1], "d": null}, "e": {"f": 1}, "g": {}, "h": 2});
        let given = json!({"a": {"c": []}, "e": null, "h": 3});
        assert_eq!(dropped_values(&had, &given), ["a.b", "a.d"]);
        assert_eq!(dropped_values(&json!({"a": 1}), &Value::Null), ["a"]);
        assert!(dropped_values(&Value::Null, &given).is_empty());
    }
}
