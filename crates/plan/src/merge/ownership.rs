//! Who owns which fields, as `metadata.managedFields` tells it.
//!
//! A field set is a tree: `f:NAME` is a map's field, `k:KEYS` and `v:VALUE` are a list's items, and `.`
//! marks a node that is itself owned although it has children.

use moorline_json::{Map, Value, json};
use moorline_object::{FIELD_MANAGER, Fields, fields};
use moorline_verdict::field_sets;

use super::last_applied;
use crate::digest;

/// Server-side apply removes a field only if no other manager owns it, so these managers' fields are
/// made ours: they stand for earlier deploys of the same manifests. Our own name is among them for
/// creates and replaces, which the server books apart from applies.
const PREDECESSORS: [&str; 4] = [
    "kubectl-client-side-apply",
    "kubectl-replace",
    UNTRACKED,
    FIELD_MANAGER,
];

/// Tools that deploy whole objects, and so are predecessors too.
const DEPLOYERS: [&str; 4] = [
    "helm",
    "argocd-controller",
    "helm-controller",
    "kustomize-controller",
];

/// The owner of everything in an object that had no record of owners.
const UNTRACKED: &str = "before-first-apply";

/// What controllers put into such an object, and would not put back.
const CONTROLLERS_FIELDS: [[&str; 2]; 5] = [
    ["f:metadata", "f:finalizers"],
    ["f:metadata", "f:ownerReferences"],
    ["f:spec", "f:nodeName"],
    ["f:spec", "f:storageClassName"],
    ["f:spec", "f:volumeName"],
];

const REPLICAS: [&str; 2] = ["f:spec", "f:replicas"];

/// A digest of the fields that our last write still owns. Another writer's change to any of them moves
/// that field to the writer, so an equal digest means that an apply would change nothing.
/// `narrow` takes out the fields that do not count.
pub fn fingerprint(live: &Value, narrow: Option<&dyn Fn(&mut Value)>) -> Option<String> {
    let set_of = |entry| {
        let mut set = field_sets::of(entry);
        narrow.inspect(|narrow| narrow(set.to_mut()));
        set
    };
    // An apply of a Secret's `stringData` changes `data` and moves no field, so then any change counts.
    let has_string_data = |entry: &Value| field_sets::of(entry)["f:stringData"].is_object();
    if live["kind"] == "Secret" && entries(live).any(has_string_data) {
        return Some(digest::of(&live["metadata"]["resourceVersion"]));
    }
    if has_predecessors(live) {
        let ours = entries(live).filter(|entry| is_ours(entry));
        let ours = ours.map(|entry| (&entry["manager"], set_of(entry), &entry["time"]));
        return Some(digest::of(&ours.collect::<Vec<_>>()));
    }
    let ours = entries(live).find(|entry| is_our_apply(entry))?;
    Some(digest::of(&(set_of(ours), &ours["time"])))
}

pub fn has_predecessors(live: &Value) -> bool {
    entries(live).any(is_predecessor)
}

/// Another tool that has deployed the object since we last did.
pub fn later_deployer(live: &Value) -> Option<&str> {
    let ours = entries(live).filter(|entry| entry["manager"] == FIELD_MANAGER);
    let ours = ours.map(|entry| entry["time"].text()).max();
    // An apply that changed nothing has no time.
    let is_later = |entry: &&Value| entry["time"].as_str().is_none_or(|time| Some(time) >= ours);
    let mut deployers = entries(live).filter(|entry| is_deployer(entry));
    deployers
        .find(is_later)
        .map(|entry| entry["manager"].text())
}

/// These tools are controllers too, and under the same names put finalizers on their own resources.
fn is_deployer(entry: &Value) -> bool {
    if !DEPLOYERS.contains(&entry["manager"].text()) || !entry["subresource"].is_null() {
        return false;
    }
    let owned = field_sets::of(entry);
    let mut parts = owned.as_object().into_iter().flatten();
    owned["f:metadata"]["f:labels"].is_object()
        || parts.any(|(part, _)| !matches!(part.as_str(), "f:metadata" | "f:status"))
}

/// Whether fields are booked under an API version of which `is_stale` holds. The server refuses an apply
/// if it cannot convert the object to each of them.
pub fn has_version(live: &Value, is_stale: impl Fn(&str) -> bool) -> bool {
    entries(live).any(|entry| is_stale(entry["apiVersion"].text()))
}

pub fn we_own_replicas(live: &Value) -> bool {
    entries(live)
        .any(|entry| is_ours(entry) && field_sets::of(entry)[REPLICAS[0]][REPLICAS[1]].is_object())
}

/// Whether a controller has set the replica count through the scale subresource.
pub fn is_scaled_by_controller(live: &Value) -> bool {
    entries(live).any(|entry| {
        entry["subresource"] == "scale" && !entry["manager"].text().starts_with("kubectl")
    })
}

/// The `managedFields` with our predecessors' fields merged into ours. With `release_replicas` the
/// count is left unowned, so that an apply without it does not reset it.
pub fn adopted(live: &Value, release_replicas: bool) -> Value {
    let mut fields = our_fields(live);
    if release_replicas {
        fields::remove(&mut fields, &REPLICAS);
        fields
            .as_object_mut()
            .into_iter()
            .for_each(|root| root.retain(|_, child| !is_leaf(child)));
    }
    let model = entries(live)
        .find(|entry| is_our_apply(entry))
        .or_else(|| entries(live).find(|entry| is_ours(entry)));
    let ours = model.map(|model| {
        json!({
            "manager": FIELD_MANAGER,
            "operation": "Apply",
            "apiVersion": model["apiVersion"],
            "time": model["time"],
            "fieldsType": "FieldsV1",
            "fieldsV1": fields,
        })
    });
    ours.into_iter()
        .chain(
            entries(live)
                .filter(|entry| !is_ours(entry))
                .map(field_sets::unfolded),
        )
        .collect()
}

/// The fields that are ours, or will be once adopted.
pub fn our_fields(live: &Value) -> Value {
    let mut all = json!({});
    for entry in entries(live).filter(|entry| is_ours(entry)) {
        let mut fields = field_sets::of(entry).into_owned();
        // A tool that has adopted a claim may own what binding it has filled in.
        let is_of_claim =
            live["kind"] == "PersistentVolumeClaim" && entry["manager"] != FIELD_MANAGER;
        if entry["manager"] == UNTRACKED || is_of_claim {
            fields::remove(&mut fields, &["f:status"]);
            CONTROLLERS_FIELDS
                .iter()
                .for_each(|path| drop(fields::remove(&mut fields, path)));
        }
        unite(&mut all, &fields);
    }
    all
}

pub fn others_fields(live: &Value) -> Value {
    fields_of(live, |entry| !is_ours(entry))
}

pub(super) fn fields_of(live: &Value, is_meant: impl Fn(&Value) -> bool) -> Value {
    let mut all = json!({});
    entries(live)
        .filter(|entry| is_meant(entry))
        .for_each(|entry| unite(&mut all, &field_sets::of(entry)));
    all
}

/// The other managers that own fewer fields after a write than before, with those fields.
pub fn taken(before: &Value, after: &Value, from_predecessors: bool) -> Vec<(String, Vec<String>)> {
    let is_other =
        |entry: &Value| !is_ours(entry) || (from_predecessors && entry["manager"] != FIELD_MANAGER);
    let annotation = super::diff::field_path("metadata.annotations", last_applied::ANNOTATION);
    let losses = entries(before)
        .filter(|entry| is_other(entry) && entry["subresource"] != "status")
        .filter_map(|entry| {
            let same = |other: &&Value| {
                ["manager", "operation", "subresource"]
                    .iter()
                    .all(|key| other[key] == entry[key])
            };
            let remaining = field_sets::of(entries(after).find(same).unwrap_or(&Value::Null));
            let mut lost = paths_beyond(&field_sets::of(entry), &remaining);
            lost.retain(|path| *path != annotation);
            (!lost.is_empty()).then(|| (entry["manager"].text().to_owned(), lost))
        });
    losses.collect()
}

/// The paths of the fields that `set` has and `other` lacks.
pub(super) fn paths_beyond(set: &Value, other: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    missing(set, other, "", &mut paths);
    paths
}

/// Who wrote the object, for one that no release holds.
pub fn first_manager(live: &Value) -> Option<&str> {
    let writers = entries(live).filter(|entry| entry["subresource"].is_null());
    let manager =
        writers.min_by_key(|entry| (!is_predecessor(entry), entry["time"].text()))?["manager"]
            .text();
    Some(if manager == PREDECESSORS[0] {
        "kubectl apply or krane"
    } else {
        manager
    })
}

pub fn is_leaf(node: &Value) -> bool {
    node.as_object().is_some_and(Map::is_empty)
}

pub(super) fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    live["metadata"]["managedFields"].items().iter()
}

pub(super) fn is_ours(entry: &Value) -> bool {
    is_our_apply(entry) || is_predecessor(entry)
}

fn is_our_apply(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER
        && entry["operation"] == "Apply"
        && entry["subresource"].is_null()
}

fn is_predecessor(entry: &Value) -> bool {
    let manager = entry["manager"].text();
    // Under its bare name, kubectl applies on the server, and puts an earlier template back.
    let is_undo =
        || manager == "kubectl" && field_sets::of(entry)["f:spec"]["f:template"].is_object();
    entry["subresource"].is_null()
        && match entry["operation"].text() {
            _ if is_deployer(entry) => true,
            "Update" => PREDECESSORS.contains(&manager) || is_undo() || wrote_last_applied(entry),
            _ => manager == "kubectl",
        }
}

/// A client-side apply under another name, such as `kubectl create --save-config` or an old kubectl's.
fn wrote_last_applied(entry: &Value) -> bool {
    let annotations = &field_sets::of(entry)["f:metadata"]["f:annotations"];
    annotations[format!("f:{}", last_applied::ANNOTATION)].is_object()
}

fn unite(set: &mut Value, other: &Value) {
    let (Some(nodes), Some(other)) = (set.as_object_mut(), other.as_object()) else {
        return;
    };
    for (key, addition) in other {
        match nodes.get_mut(key) {
            None => nodes.insert(key.clone(), addition.clone()),
            Some(node) => {
                // A leaf is owned itself, which takes a `.` to say once it has children.
                let needs_mark = is_leaf(node) != is_leaf(addition);
                unite(node, addition);
                if needs_mark {
                    fields::set(node, &["."], json!({}));
                }
            }
        }
    }
}

fn missing(set: &Value, other: &Value, path: &str, found: &mut Vec<String>) {
    for (key, node) in set
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| *key != ".")
    {
        let path = match key.split_once(':') {
            Some(("f", name)) => super::diff::field_path(path, name),
            Some((_, item)) => format!(
                "{path}[{}]",
                item.replace(['{', '}', '"'], "").replace(':', "=")
            ),
            None => continue,
        };
        match other.get(key) {
            None if is_leaf(node) => found.push(path),
            remaining => missing(node, remaining.unwrap_or(&Value::Null), &path, found),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(entries: &[(&str, &str, Value)]) -> Value {
        let entries = entries.iter().map(|(manager, operation, fields)| {
            json!({"manager": manager, "operation": operation, "apiVersion": "v1", "time": "t", "fieldsV1": fields})
        });
        json!({"metadata": {"managedFields": entries.collect::<Vec<_>>()}})
    }

    #[test]
    fn predecessors_are_merged_into_our_entry_and_controllers_are_left_alone() {
        let live = object(&[
            (
                "kubectl-client-side-apply",
                "Update",
                json!({"f:data": {"f:a": {}, "f:b": {}}}),
            ),
            ("controller", "Update", json!({"f:data": {"f:c": {}}})),
            ("moorline", "Apply", json!({"f:data": {}, "f:x": {}})),
        ]);
        let expected = object(&[
            (
                "moorline",
                "Apply",
                json!({"f:data": {".": {}, "f:a": {}, "f:b": {}}, "f:x": {}}),
            ),
            ("controller", "Update", json!({"f:data": {"f:c": {}}})),
        ]);
        let mut merged = adopted(&live, false);
        fields::remove(&mut merged[0], &["fieldsType"]);
        assert_eq!(merged, expected["metadata"]["managedFields"]);
    }

    #[test]
    fn releasing_replicas_does_not_claim_the_whole_spec() {
        let live = object(&[(
            "moorline",
            "Apply",
            json!({"f:spec": {"f:replicas": {}}, "f:metadata": {"f:labels": {}}}),
        )]);
        assert!(we_own_replicas(&live));
        assert_eq!(
            adopted(&live, true)[0]["fieldsV1"],
            json!({"f:metadata": {"f:labels": {}}})
        );
    }

    #[test]
    fn fields_taken_from_another_manager_are_named() {
        let image = json!({"f:spec": {"f:containers": {"k:{\"name\":\"web\"}": {"f:image": {}}}, "f:paused": {}}});
        let before = object(&[("kubectl-set", "Update", image)]);
        let after = object(&[("kubectl-set", "Update", json!({"f:spec": {"f:paused": {}}}))]);
        assert_eq!(
            taken(&before, &after, false),
            [(
                "kubectl-set".into(),
                vec!["spec.containers[name=web].image".into()]
            )]
        );
        assert_eq!(taken(&before, &before, false), []);
    }
}
