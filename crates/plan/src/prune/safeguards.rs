//! What an object says of itself: whether it is ours, who else holds it, and whether it may go.

use std::collections::BTreeMap;

use moorline_json::Value;
use moorline_object::{Fields, ObjectId, kinds};
use moorline_verdict::{Selector, annotations};

use crate::merge::{last_applied, ownership};
use crate::record::HeldObject;
use crate::set::KEYS_SECRET;
use crate::{KeepReason, PruneScope, Settings, helm, release};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Prune,
    Keep(KeepReason),
    /// It is not, or no longer, the release's concern.
    Release,
}

pub(super) struct Facts<'a> {
    pub(super) settings: &'a Settings,
    pub(super) selector: &'a BTreeMap<String, String>,
    /// The release's label for this object.
    pub(super) label: &'a str,
    pub(super) crd: Option<&'a Value>,
}

pub const NEVER_PRUNED: [&str; 4] = ["Namespace", "Node", "ControllerRevision", "Event"];

/// How other tools are told to keep an object: an annotation or label, and a word in its value.
const KEEP_MARKS: [(&str, &str); 12] = [
    ("helm.sh/resource-policy", "keep"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
    ("argocd.argoproj.io/sync-options", "Prune=confirm"),
    ("argocd.argoproj.io/sync-options", "Delete=false"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("action.timoni.sh/prune", "disabled"),
    ("kluctl.io/skip-delete", "true"),
    ("werf.io/resource-policy", "keep"),
    ("werf.io/resource-policy", "skip-delete"),
    ("kapp.k14s.io/delete-strategy", "orphan"),
    ("cli-utils.sigs.k8s.io/on-remove", "keep"),
    ("client.lifecycle.config.k8s.io/deletion", "detach"),
];

pub(super) fn fate(
    id: &ObjectId,
    held: Option<&HeldObject>,
    live: &Value,
    facts: &Facts<'_>,
) -> Fate {
    let held = held.filter(|held| held.is(live, facts.label));
    let annotated = live.annotation(last_applied::ANNOTATION).is_string();
    let by_annotation = facts.settings.prune_scope == PruneScope::Namespace;
    let selected = Selector::equal_to(facts.selector).matches(live.labels());
    let is_found = by_annotation && annotated && selected && !live.is_terminating();
    if held.is_none() && !is_found {
        return Fate::Release;
    }
    if live.is_terminating() {
        return match live["metadata"]["finalizers"].is_array() {
            true => Fate::Keep(held_by_finalizers(live)),
            false => Fate::Release,
        };
    }
    let follows_krane = by_annotation || facts.settings.write_last_applied;
    let from_helm = held.and_then(|held| held.from_helm.as_deref());
    let is_from_helm = from_helm.is_some_and(|name| live.annotation(helm::RELEASE_NAME) == name);
    let reason = if let Some(reason) = untouchable(id, live) {
        reason
    } else if let Some(owner) = live.controller() {
        KeepReason::Controlled(format!("{}/{}", owner["kind"].text(), owner["name"].text()))
    } else if let Some(other) = release::labelled(live).filter(|label| *label != facts.label) {
        KeepReason::OtherRelease(other.to_owned())
    } else if let Some(tool) = ownership::later_deployer(live).filter(|_| !is_from_helm) {
        KeepReason::OtherTool(tool.to_owned())
    } else if !selected {
        KeepReason::OutsideSelector
    } else if follows_krane && !annotated && held.is_some_and(|held| held.pruned_by_annotation) {
        KeepReason::NotAnnotated
    } else if !facts.settings.prune_data && may_hold_data(id, live, facts.crd) {
        KeepReason::Data
    } else {
        return Fate::Prune;
    };
    Fate::Keep(reason)
}

/// Why no setting deletes it.
pub(super) fn untouchable(id: &ObjectId, live: &Value) -> Option<KeepReason> {
    if NEVER_PRUNED.contains(&id.kind.kind.as_str()) {
        Some(KeepReason::NeverPruned)
    } else if helm::is_definition(live) {
        Some(KeepReason::ChartDefinition)
    } else if let Some(mark) = foreign_mark(live) {
        Some(KeepReason::Marked(mark))
    } else {
        keep_mark(live).map(|_| KeepReason::OptedOut)
    }
}

/// Ours or another tool's.
pub(crate) fn keep_mark(live: &Value) -> Option<String> {
    let is_ours = annotations::get(live, "prune") == Some("false");
    foreign_mark(live).or(is_ours.then(|| "moorline.dev/prune: \"false\"".to_owned()))
}

fn foreign_mark(live: &Value) -> Option<String> {
    let (key, word) = KEEP_MARKS.iter().find(|(key, word)| {
        let values = [live.annotation(key).as_str(), live.labels()[key].as_str()];
        let mut words = values.into_iter().flatten().flat_map(|v| v.split(','));
        words.any(|found| found.trim().eq_ignore_ascii_case(word))
    })?;
    Some(format!("{key}: {word}"))
}

/// Why a deleted object is still there.
pub fn held_by_finalizers(live: &Value) -> KeepReason {
    let finalizers = live["metadata"]["finalizers"]
        .items()
        .iter()
        .map(Fields::text);
    KeepReason::Terminating(finalizers.collect::<Vec<_>>().join(", "))
}

pub(super) fn may_hold_data(id: &ObjectId, live: &Value, crd: Option<&Value>) -> bool {
    let kind = &id.kind;
    let deletes_claims = kind.is("apps", "StatefulSet")
        && live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    let custom = kinds::is_custom(&kind.group)
        && crd.and_then(|crd| annotations::get(crd, "prunable")) != Some("true");
    // Without it, no secrets.ejson of the namespace can be decrypted.
    let keys = kinds::is_secret(kind) && id.name == KEYS_SECRET;
    kinds::holds_data(kind) || deletes_claims || custom || keys
}

#[cfg(test)]
mod tests {
    use moorline_json::json;
    use moorline_verdict::GroupKind;

    use super::*;

    fn decide(
        settings: &Settings,
        (group, kind): (&str, &str),
        is_held: bool,
        live: Value,
        crd: Option<&Value>,
    ) -> Fate {
        let id = ObjectId::new(GroupKind::new(group, kind), "a".into(), None);
        let held = HeldObject {
            uid: Some("1".into()),
            pruned_by_annotation: settings.write_last_applied,
            ..HeldObject::default()
        };
        fate(
            &id,
            is_held.then_some(&held),
            &live,
            &Facts {
                settings,
                selector: &BTreeMap::new(),
                label: "web",
                crd,
            },
        )
    }

    fn live(metadata: Value) -> Value {
        let mut live = json!({"metadata": metadata});
        if live["metadata"].get("uid").is_none() {
            live["metadata"]["uid"] = "1".into();
        }
        live
    }

    const CONFIG_MAP: (&str, &str) = ("", "ConfigMap");

    #[test]
    fn only_the_recorded_object_is_pruned() {
        let fate =
            |held, metadata| decide(&Settings::default(), CONFIG_MAP, held, live(metadata), None);
        assert_eq!(fate(true, json!({})), Fate::Prune);
        assert_eq!(
            fate(true, json!({"uid": "2", "labels": {release::LABEL: "web"}})),
            Fate::Release
        );
        assert_eq!(
            fate(true, json!({"labels": {release::LABEL: "other"}})),
            Fate::Release
        );
        assert_eq!(
            fate(
                false,
                json!({"annotations": {last_applied::ANNOTATION: "{}"}})
            ),
            Fate::Release
        );
    }

    #[test]
    fn no_setting_prunes_a_namespace_an_opted_out_object_or_a_controllers_child() {
        for settings in [Settings::default(), Settings::krane()] {
            let fate = |kind, metadata| decide(&settings, kind, true, live(metadata), None);
            assert_eq!(
                fate(("", "Namespace"), json!({})),
                Fate::Keep(KeepReason::NeverPruned)
            );
            assert_eq!(
                fate(
                    CONFIG_MAP,
                    json!({"annotations": {"moorline.dev/prune": "false"}})
                ),
                Fate::Keep(KeepReason::OptedOut)
            );
            let owned =
                json!({"ownerReferences": [{"kind": "Widget", "name": "w", "controller": true}]});
            assert_eq!(
                fate(CONFIG_MAP, owned),
                Fate::Keep(KeepReason::Controlled("Widget/w".into()))
            );
        }
    }

    #[test]
    fn what_may_hold_data_needs_its_own_opt_in() {
        let mut set = live(json!({}));
        set["spec"] = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
        let data = [
            ("", "PersistentVolumeClaim"),
            ("apiextensions.k8s.io", "CustomResourceDefinition"),
            ("example.com", "Db"),
            ("apps", "StatefulSet"),
        ];
        for kind in data {
            assert_eq!(
                decide(&Settings::default(), kind, true, set.clone(), None),
                Fate::Keep(KeepReason::Data)
            );
            assert_eq!(
                decide(
                    &Settings {
                        prune_data: true,
                        ..Settings::default()
                    },
                    kind,
                    true,
                    set.clone(),
                    None
                ),
                Fate::Prune
            );
        }
        let prunable = json!({"metadata": {"annotations": {"krane.shopify.io/prunable": "true"}}});
        assert_eq!(
            decide(
                &Settings::default(),
                ("example.com", "Db"),
                true,
                set,
                Some(&prunable)
            ),
            Fate::Prune
        );
    }

    #[test]
    fn by_annotation_no_other_releases_object_is_pruned() {
        let sweeping = Settings {
            prune_scope: PruneScope::Namespace,
            adopt: true,
            ..Settings::krane()
        };
        let fate = |held, metadata| decide(&sweeping, CONFIG_MAP, held, live(metadata), None);
        let mut annotated = json!({"annotations": {last_applied::ANNOTATION: "{}"}});
        assert_eq!(fate(false, annotated.clone()), Fate::Prune);
        assert_eq!(fate(true, json!({})), Fate::Keep(KeepReason::NotAnnotated));
        annotated["labels"] = json!({release::LABEL: "other"});
        assert_eq!(
            fate(false, annotated),
            Fate::Keep(KeepReason::OtherRelease("other".into()))
        );
    }

    #[test]
    fn a_mark_counts_among_other_options_and_as_a_label() {
        let options = |value| json!({"annotations": {"argocd.argoproj.io/sync-options": value}});
        let mark = |metadata| keep_mark(&live(metadata));
        assert!(mark(options("Replace=true, Prune=false")).is_some());
        assert!(mark(options("PruneLast=false")).is_none());
        assert!(
            mark(json!({"labels": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}})).is_some()
        );
    }
}
