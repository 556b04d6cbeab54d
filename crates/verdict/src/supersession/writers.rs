//! Who wrote what, by an object's managed fields.

use moorline_json::Value;

use crate::fields::Fields;
use crate::{Subject, field_sets};

pub(super) const OUR_MANAGER: &str = "moorline";
/// Field managers that write whole manifests.
const DEPLOYERS: [&str; 6] = [
    OUR_MANAGER,
    "kubectl",
    "helm",
    "argocd",
    "kustomize",
    "Terraform",
];

/// Whether these writers only put back what our write took from them, and not what we dropped.
pub(super) fn restore_their_own(
    subject: &Subject,
    writers: &[&Value],
    had_it: impl Fn(&Value) -> bool,
) -> bool {
    let earlier = subject.before.as_deref().map_or(&[][..], entries);
    let restores = |writer: &&Value| {
        !deploys(writer)
            && earlier
                .iter()
                .any(|it| it["manager"] == writer["manager"] && had_it(it))
    };
    !writers.is_empty() && writers.iter().all(restores)
}

pub(super) fn entries(object: &Value) -> &[Value] {
    object["metadata"]["managedFields"].items()
}

pub(super) fn our_entry(object: &Value) -> &Value {
    let is_ours = |entry: &&Value| {
        entry["manager"] == OUR_MANAGER && entry["operation"] == "Apply" && is_main(entry)
    };
    entries(object).iter().find(is_ours).unwrap_or(&Value::Null)
}

pub(super) fn deploys(entry: &Value) -> bool {
    let manager = entry["manager"].text();
    DEPLOYERS.iter().any(|name| manager.starts_with(name))
}

pub(super) fn owns(entry: &Value, path: &[&str]) -> bool {
    let set = field_sets::of(entry);
    path.iter()
        .try_fold(&*set, |set, key| set.get(key))
        .is_some()
}

pub(super) fn is_main(entry: &Value) -> bool {
    entry["subresource"].text().is_empty()
}

pub(super) fn writes_status(object: &Value, manager: &Value) -> bool {
    let is_status = |entry: &Value| {
        entry["subresource"] == "status" || field_sets::of(entry).get("f:status").is_some()
    };
    entries(object)
        .iter()
        .any(|entry| entry["manager"] == *manager && is_status(entry))
}

/// Removing a field leaves no entry behind, so an old one must not take the blame.
pub(super) fn latest_newcomer(written: &Value, live: &Value) -> String {
    let is_new = |entry: &&Value| {
        is_main(entry)
            && !entries(written)
                .iter()
                .any(|old| old["manager"] == entry["manager"] && old["time"] == entry["time"])
    };
    latest(entries(live).iter().filter(is_new)).unwrap_or_else(|| "another writer".to_owned())
}

pub(super) fn latest<'a>(entries: impl Iterator<Item = &'a Value>) -> Option<String> {
    let manager = entries
        .max_by_key(|entry| (entry["time"].time(), entry["manager"] != OUR_MANAGER))?["manager"]
        .text();
    Some(if manager == OUR_MANAGER {
        "another moorline run".to_owned()
    } else {
        format!("the writer {manager:?}")
    })
}
