//! What a change to a CRD would take from the objects that are stored under it.

use moorline_json::Value;
use moorline_object::{Fields, kinds};

use crate::{Fault, FaultClass, ObjectPlan};

const NAMED: usize = 8;

pub fn refusal(object: &ObjectPlan) -> Option<Fault> {
    let live = object.before.as_deref();
    let live = live.filter(|_| kinds::is_crd(&object.id().kind) && object.writes())?;
    let manifest = &object.declared.manifest;
    let versions = dropped_versions(live, manifest).into_iter();
    let mut losses = Vec::from_iter(versions.map(|name| format!("the stored version {name}")));
    for old in versions_of(live) {
        if let Some(new) = version(manifest, old["name"].text()) {
            let [before, after] = [old, new].map(|it| &it["schema"]["openAPIV3Schema"]);
            lost_fields(
                before,
                after,
                &format!("{} ", old["name"].text()),
                &mut losses,
            );
        }
    }
    let is_served = |crd| versions_of(crd).iter().any(|it| it["served"] == true);
    if is_served(live) && !is_served(manifest) {
        losses.push("the last version that is served".to_owned());
    }
    losses.first()?;
    let more = match losses.len().saturating_sub(NAMED) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    losses.truncate(NAMED);
    let message = format!(
        "it would drop {}{more}, and its objects would lose what they have there",
        losses.join(", ")
    );
    Some(object.declared.fault(FaultClass::Safeguard, message).advise(
        "Pass --allow-crd-loss if that may go. To leave the chart's crds/ out, pass --no-crds.",
    ))
}

/// Those in which objects may be stored, and which the manifest lacks.
pub fn dropped_versions<'a>(live: &'a Value, manifest: &Value) -> Vec<&'a str> {
    let stored = live["status"]["storedVersions"]
        .items()
        .iter()
        .map(Fields::text);
    stored
        .filter(|name| version(manifest, name).is_none())
        .collect()
}

pub fn storage_version(crd: &Value) -> &str {
    let storage = versions_of(crd).iter().find(|it| it["storage"] == true);
    storage.map_or("", |it| it["name"].text())
}

/// The manifest with the versions that it drops, under which objects can be moved out of those.
pub fn with_dropped_versions(live: &Value, manifest: &Value) -> Value {
    let dropped = dropped_versions(live, manifest).into_iter();
    let mut dropped = Vec::from_iter(dropped.filter_map(|name| version(live, name)).cloned());
    dropped
        .iter_mut()
        .for_each(|it| it["storage"] = false.into());
    let mut both = manifest.clone();
    both["spec"]["versions"] = [versions_of(manifest), &dropped].concat().into();
    both
}

fn versions_of(crd: &Value) -> &[Value] {
    crd["spec"]["versions"].items()
}

fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    versions_of(crd).iter().find(|it| it["name"] == name)
}

fn lost_fields(before: &Value, after: &Value, path: &str, losses: &mut Vec<String>) {
    let old = match before["x-kubernetes-int-or-string"] == true {
        true => "int-or-string",
        false => before["type"].text(),
    };
    let new = after["type"].text();
    if !old.is_empty() && !new.is_empty() && old != new && (old, new) != ("integer", "number") {
        return losses.push(format!("{path} as {old}"));
    }
    let keeps_unknown = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
    let any_key = after.get("additionalProperties").filter(|it| **it != false);
    // The server keeps these whatever the schema says.
    let is_kept =
        |name: &str| path.ends_with(' ') && ["apiVersion", "kind", "metadata"].contains(&name);
    let named = before["properties"].as_object().into_iter().flatten();
    for (name, old) in named.filter(|(name, _)| !is_kept(name)) {
        let path = format!("{path}.{name}");
        match after["properties"].get(name).or(any_key) {
            Some(new) if new.is_object() => lost_fields(old, new, &path, losses),
            None if !keeps_unknown(after) => losses.push(path),
            _ => {}
        }
    }
    let was_open = keeps_unknown(before) || before["additionalProperties"].is_object();
    if was_open && any_key.is_none() && !keeps_unknown(after) {
        losses.push(format!("{path}.*"));
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if before[key].is_object() && after[key].is_object() {
            lost_fields(&before[key], &after[key], &format!("{path}{step}"), losses);
        }
    }
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn a_field_is_lost_unless_the_new_schema_keeps_it_somehow() {
        let list = |item: Value| json!({"properties": {"list": {"items": item}}});
        let old = list(json!({"properties": {"a": {}, "b": {"additionalProperties": {}}}}));
        let lost = |item: Value| {
            let mut losses = Vec::new();
            lost_fields(&old, &list(item), "v1 ", &mut losses);
            losses
        };
        assert_eq!(
            lost(json!({"properties": {"b": {}, "c": {}}})),
            ["v1 .list[].a", "v1 .list[].b.*"]
        );
        assert!(lost(json!({"x-kubernetes-preserve-unknown-fields": true})).is_empty());
        assert!(lost(old["properties"]["list"]["items"].clone()).is_empty());
    }

    #[test]
    fn a_field_is_lost_if_its_new_type_cannot_hold_the_old_values() {
        let lost = |old: &str, new: &str| {
            let [old, new] = [old, new].map(|it| json!({"properties": {"a": {"type": it}}}));
            let mut losses = Vec::new();
            lost_fields(&old, &new, "v1 ", &mut losses);
            losses
        };
        assert_eq!(lost("string", "object"), ["v1 .a as string"]);
        assert_eq!(lost("number", "integer"), ["v1 .a as number"]);
        assert!(lost("integer", "number").is_empty());
    }
}
