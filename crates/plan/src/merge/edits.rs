//! Fields that people own through kubectl, or that another tool owns together with us.
//!
//! Server-side apply leaves another manager's fields alone. That is right for a field that someone added,
//! but not for one that the manifests have dropped, nor for one that makes the manifest invalid.

use std::borrow::Cow;

use moorline_json::{Map, Value, json};
use moorline_object::{FIELD_MANAGER, Fields, fields};
use moorline_verdict::field_sets;

use super::ownership::is_leaf;
use super::{Clash, ownership};

/// Which of the people's fields become ours.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    /// The manifest that was deployed before `desired`. What only it declares is claimed.
    pub former: Option<&'a Value>,
    pub desired: &'a Value,
    /// Claims all but metadata.
    pub overrule: bool,
    pub clash: Option<&'a Clash>,
}

/// Dropping one of these drops only the entries that were declared.
const SHARED_MAPS: [&str; 6] = [
    "f:metadata",
    "f:labels",
    "f:annotations",
    "f:data",
    "f:binaryData",
    "f:spec",
];

/// `live`, with the claimed fields booked to a predecessor of ours.
pub fn claimed<'a>(live: &'a Value, claim: Claim<'_>) -> Cow<'a, Value> {
    let (mut entries, mut ours) = (Vec::new(), Vec::new());
    let our_fields = claim
        .former
        .map_or(Value::Null, |_| ownership::our_fields(live));
    for entry in ownership::entries(live) {
        let mut theirs = field_sets::of(entry).into_owned();
        // What we no longer own, a controller has changed, and it is that one's now.
        let among = (!is_by_hand(entry)).then_some(&our_fields);
        let taken = is_co_owner(entry).then(|| match claim.overrule && among.is_none() {
            true => take_content(&mut theirs),
            false => take_dropped(&mut theirs, claim.former?, claim.desired, among),
        });
        let with = |fields: Value| {
            let mut entry = entry.clone();
            fields::set(&mut entry, &["fieldsV1"], fields);
            entry
        };
        let clash = claim.clash.filter(|_| is_co_owner(entry));
        let clashing = clash.map(|clash| clash.take(&mut theirs, claim.desired));
        for taken in taken
            .flatten()
            .into_iter()
            .chain(clashing.into_iter().flatten())
        {
            let mut predecessor = with(taken);
            fields::set(&mut predecessor, &["manager"], FIELD_MANAGER.into());
            fields::set(&mut predecessor, &["operation"], "Update".into());
            ours.push(predecessor);
        }
        entries.extend((!is_leaf(&theirs)).then(|| with(theirs)));
    }
    if ours.is_empty() {
        return Cow::Borrowed(live);
    }
    let mut claimed = live.clone();
    entries.append(&mut ours);
    fields::set(&mut claimed, &["metadata", "managedFields"], entries.into());
    Cow::Owned(claimed)
}

pub fn has_any(live: &Value) -> bool {
    ownership::entries(live).any(is_by_hand)
}

pub fn has_co_owners(live: &Value) -> bool {
    ownership::entries(live).any(is_co_owner)
}

/// The fields beyond metadata that people own and `desired` lacks, by manager. What `kubectl create` owns is
/// mostly defaults.
pub fn additions(
    live: &Value,
    desired: &Value,
    narrow: impl Fn(&mut Value),
) -> Vec<(String, Vec<String>)> {
    let editors = ownership::entries(live)
        .filter(|entry| is_by_hand(entry) && entry["manager"] != "kubectl-create");
    let added = editors.filter_map(|entry| {
        let mut set = field_sets::of(entry).into_owned();
        narrow(&mut set);
        let content = take_content(&mut set)?;
        let paths = ownership::paths_beyond(&content, &declared_part(&content, desired));
        (!paths.is_empty()).then(|| (entry["manager"].text().to_owned(), paths))
    });
    added.collect()
}

fn declared_part(set: &Value, desired: &Value) -> Value {
    let nodes = set.as_object().into_iter().flatten();
    let declared = nodes.filter_map(|(key, node)| {
        let value = Some(field_sets::child(desired, key)).filter(|value| !value.is_null())?;
        Some((key.clone(), declared_part(node, value)))
    });
    declared.collect()
}

/// A pause or a restart is no edit of the content.
fn is_by_hand(entry: &Value) -> bool {
    let manager = entry["manager"].text();
    manager.starts_with("kubectl")
        && manager != "kubectl-rollout"
        && entry["subresource"].is_null()
        && !ownership::is_ours(entry)
}

pub(super) fn is_controller(entry: &Value) -> bool {
    // The names under which people edit through a console.
    const CONSOLES: [&str; 7] = [
        "k9s",
        "Mozilla",
        "node-fetch",
        "dashboard",
        "headlamp",
        "argocd-server",
        "rancher",
    ];
    is_co_owner(entry) && !is_by_hand(entry) && !CONSOLES.contains(&entry["manager"].text())
}

/// Whether a person has written to the object.
pub(super) fn has_people(live: &Value) -> bool {
    ownership::entries(live).any(|entry| is_co_owner(entry) && !is_controller(entry))
}

/// Whether it may hold on to a field that a manifest has declared.
fn is_co_owner(entry: &Value) -> bool {
    let manager = entry["manager"].text();
    !["kube-", "kubelet", "kubectl-rollout"]
        .iter()
        .any(|own| manager.starts_with(own))
        && entry["subresource"].is_null()
        && !ownership::is_ours(entry)
}

fn take_content(set: &mut Value) -> Option<Value> {
    let content = std::mem::take(set.as_object_mut()?);
    let (kept, taken): (Map, Map) = content
        .into_iter()
        .partition(|(key, _)| matches!(key.as_str(), "f:metadata" | "f:status"));
    *set = kept.into();
    (!taken.is_empty()).then(|| taken.into())
}

/// Moves out of `set` what `former` has and `desired` lacks, as far as the set `among` has it too.
fn take_dropped(
    set: &mut Value,
    former: &Value,
    desired: &Value,
    among: Option<&Value>,
) -> Option<Value> {
    let mut taken = Map::new();
    set.as_object_mut()?.retain(|key, node| {
        let (before, after) = (
            field_sets::child(former, key),
            field_sets::child(desired, key),
        );
        let among = among.map(|among| &among[key]);
        if before.is_null() || among.is_some_and(Value::is_null) {
            return true;
        }
        let is_shared =
            (before.is_array() || SHARED_MAPS.contains(&key.as_str())) && !is_leaf(node);
        if after.is_null() && !is_shared {
            taken.insert(key.clone(), node.take());
            return false;
        }
        let Some(below) = take_dropped(node, before, after, among) else {
            return true;
        };
        taken.insert(key.clone(), below);
        // Left as a leaf, it would be owned itself.
        !is_leaf(node) && *node != json!({".": {}})
    });
    (!taken.is_empty()).then(|| taken.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owned_by(manager: &str, fields: Value) -> Value {
        let entry = json!({"manager": manager, "operation": "Update", "fieldsV1": fields});
        json!({"metadata": {"managedFields": [entry]}})
    }

    #[test]
    fn only_what_was_declared_and_is_dropped_is_claimed_and_not_what_a_controller_took() {
        let fields = json!({"f:data": {".": {}, "f:kept": {}, "f:dropped": {}, "f:theirs": {}}});
        let former = json!({"data": {"kept": "", "dropped": ""}});
        let ours = |manager, desired: Value| {
            let claim = Claim {
                former: Some(&former),
                desired: &desired,
                overrule: false,
                clash: None,
            };
            ownership::our_fields(&claimed(&owned_by(manager, fields.clone()), claim))
        };
        let smaller = json!({"data": {"kept": ""}});
        assert_eq!(
            ours("kubectl-patch", smaller.clone()),
            json!({"f:data": {"f:dropped": {}}})
        );
        assert_eq!(
            ours("kubectl-create", json!({})),
            json!({"f:data": {"f:dropped": {}, "f:kept": {}}})
        );
        assert_eq!(ours("some-controller", smaller), json!({}));
    }
}
