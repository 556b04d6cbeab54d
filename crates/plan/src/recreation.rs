//! Which objects may be deleted and created again when the server refuses to change them.

use std::collections::BTreeSet;

use moorline_json::Value;
use moorline_object::{Fields, ObjectId, kinds};

use crate::set::hook;
use crate::{Declared, Fault, FaultClass};

/// How `--recreate` names an object.
pub fn argument(id: &ObjectId) -> String {
    let place = id.is_abroad.then(|| format!("{}/", id.namespace()));
    format!("{}{}/{}", place.unwrap_or_default(), id.kind.kind, id.name)
}

/// The objects that the arguments name, each `[NAMESPACE/]KIND/NAME`.
pub(crate) fn named(
    arguments: &[String],
    objects: &[Declared],
) -> (BTreeSet<ObjectId>, Vec<Fault>) {
    let (mut ids, mut faults) = (BTreeSet::new(), Vec::new());
    for text in arguments {
        let fits = |object: &&Declared| !text.contains('*') && is_named(text, object);
        let mut found: Vec<&ObjectId> = objects.iter().filter(fits).map(|it| &it.id).collect();
        if found.iter().any(|id| !id.is_abroad) {
            found.retain(|id| !id.is_abroad);
        }
        let (problem, advice) = match found.as_slice() {
            [id] => {
                ids.insert((*id).clone());
                continue;
            }
            [] => ("no object", "Write KIND/NAME, as in Deployment/web."),
            _ => (
                "several objects",
                "Write NAMESPACE/KIND/NAME, or KIND.GROUP/NAME.",
            ),
        };
        let message = format!("--recreate {text} names {problem} of this set");
        faults.push(Fault::new(FaultClass::Configuration, message).advise(advice));
    }
    (ids, faults)
}

/// Whether `[NAMESPACE/]KIND[.GROUP]/NAME` stands for the object. `*` is any kind, or any name.
pub(crate) fn is_named(text: &str, object: &Declared) -> bool {
    let (id, mut parts) = (&object.id, text.rsplit('/'));
    let is_kind = |word: &str| {
        let (word, group) = word.split_once('.').unwrap_or((word, &id.kind.group));
        let names = ["*", &id.kind.kind, &object.resource().plural];
        group == id.kind.group && names.iter().any(|name| name.eq_ignore_ascii_case(word))
    };
    parts
        .next()
        .is_some_and(|name| name == id.name || name == "*")
        && parts.next().is_some_and(is_kind)
        && parts.next().is_none_or(|it| it == id.namespace())
        && parts.next().is_none()
}

/// Helm and Argo CD delete a hook that has ended before they make the next one of its name.
pub(crate) fn is_spent_hook(object: &Declared, live: &Value) -> bool {
    kinds::runs_once(&object.id.kind)
        && hook::is_marked(&object.manifest)
        && (has_succeeded(live)
            || live.condition("Failed").is_true()
            || live["status"]["phase"] == "Failed")
}

/// Helm does not run a hook for the install again, however the chart changes it.
pub(crate) fn is_for_install(object: &Declared) -> bool {
    let events = object.manifest.annotation("helm.sh/hook").as_str();
    events.is_some_and(|events| !events.contains("upgrade"))
}

pub(crate) fn has_succeeded(live: &Value) -> bool {
    live.condition("Complete").is_true() || live["status"]["phase"] == "Succeeded"
}
