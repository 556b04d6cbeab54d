//! Carries a change of the list `kubeadm` into the documents that a cluster has.
//!
//! Only what the file has changed is changed, so a cluster that was adopted keeps its own settings.

use std::collections::BTreeSet;

use moorline_json::{Map, Value};
use moorline_object::Fields;

use crate::kubeadm::{self, ENCRYPTION_FLAG};
use crate::spec::Overrides;

pub(crate) const CLUSTER: &str = "ClusterConfiguration";
pub(crate) const KUBELET: &str = "KubeletConfiguration";
pub(crate) const PROXY: &str = "KubeProxyConfiguration";

/// Lists to which the cluster may have entries of its own.
const SHARED_LISTS: [&str; 6] = [
    "certSANs",
    "extraArgs",
    "extraEnvs",
    "extraVolumes",
    "peerCertSANs",
    "serverCertSANs",
];
/// What running nodes depend on, each with its default.
const FIXED: [(&str, &str, &str); 4] = [
    (CLUSTER, "clusterName", "kubernetes"),
    (CLUSTER, "etcd.local.dataDir", "/var/lib/etcd"),
    (CLUSTER, "networking.dnsDomain", "cluster.local"),
    (KUBELET, "cgroupDriver", "systemd"),
];
pub(crate) const NETWORK_FLAGS: [&str; 5] = [
    "advertise-address",
    "cluster-cidr",
    "node-cidr-mask-size",
    "secure-port",
    "service-cluster-ip-range",
];

/// One document of the file, without what makes no difference.
pub(crate) fn document(overrides: &Overrides, kind: &str) -> Value {
    let mut document = overrides.get(kind).cloned().unwrap_or_default();
    if let Some(fields) = document.as_object_mut() {
        fields.retain(|key, _| !["apiVersion", "kind"].contains(&key.as_str()));
    }
    without_blanks(document)
}

pub(crate) fn without_blanks(value: Value) -> Value {
    let Value::Object(fields) = value else {
        return value;
    };
    let fields = fields
        .into_iter()
        .map(|(key, value)| (key, without_blanks(value)));
    let fields = Map::from_iter(fields.filter(|(_, value)| !value.is_null()));
    if fields.is_empty() {
        Value::Null
    } else {
        fields.into()
    }
}

pub(crate) fn differs(kind: &str, published: &[Overrides], wanted: &Overrides) -> bool {
    published
        .iter()
        .any(|old| document(old, kind) != document(wanted, kind))
}

/// What the cluster's document of this kind becomes.
pub(crate) fn changed(
    kind: &str,
    live: &Value,
    published: &[Overrides],
    wanted: &Overrides,
) -> Value {
    let new = document(wanted, kind);
    published.iter().fold(live.clone(), |live, old| {
        carry("", &live, &document(old, kind), &new)
    })
}

/// The names of what differs between the two, and must not.
pub(crate) fn fixed_changes(kind: &str, live: &Value, changed: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for (_, path, default) in FIXED.into_iter().filter(|(own, ..)| *own == kind) {
        let [old, new] = [live, changed].map(|document| {
            let value = path.split('.').fold(document, |value, key| &value[key]);
            value.as_str().unwrap_or(default)
        });
        names.extend((old != new).then(|| path.to_owned()));
    }
    let [old, new] = [live, changed].map(|it| kubeadm::argument(&it["etcd"], "local", "data-dir"));
    names.extend((old != new).then(|| "data-dir".to_owned()));
    // Without the settings that it has now, an API server could not read the Secrets.
    let encryption = kubeadm::is_encrypted(live).then_some(ENCRYPTION_FLAG);
    for flag in NETWORK_FLAGS.into_iter().chain(encryption) {
        let has_changed = |component| {
            kubeadm::argument(live, component, flag) != kubeadm::argument(changed, component, flag)
        };
        names.extend(
            ["apiServer", "controllerManager"]
                .into_iter()
                .any(has_changed)
                .then(|| flag.to_owned()),
        );
    }
    names
}

/// Null for what is to be left to its default.
fn carry(key: &str, live: &Value, old: &Value, new: &Value) -> Value {
    if old == new {
        return live.clone();
    }
    if SHARED_LISTS.contains(&key) && (new.is_array() || new.is_null()) {
        let name = |entry: &Value| entry.get("name").unwrap_or(entry).clone();
        let named = Vec::from_iter(old.items().iter().chain(new.items()).map(name));
        let own = live
            .items()
            .iter()
            .filter(|entry| !named.contains(&name(entry)));
        return new.items().iter().chain(own).cloned().collect();
    }
    if !(new.is_object() || (new.is_null() && old.is_object())) {
        return new.clone();
    }
    let keys = BTreeSet::from_iter(
        [old, new]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(Map::keys),
    );
    let mut fields = live.as_object().cloned().unwrap_or_default();
    for key in keys {
        match carry(key, &live[key], &old[key], &new[key]) {
            Value::Null => drop(fields.remove(key)),
            value => fields.insert(key.clone(), value),
        }
    }
    fields.into()
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    fn file(document: Value) -> Overrides {
        [(CLUSTER.to_owned(), document)].into()
    }

    fn flags(names: &[&str], value: &str) -> Value {
        names
            .iter()
            .map(|name| json!({"name": name, "value": value}))
            .collect()
    }

    #[test]
    fn only_what_the_file_has_changed_is_changed() {
        let live = json!({
            "controlPlaneEndpoint": "own:6443", "imageRepository": "own.test", "certificateValidityPeriod": "1h",
            "apiServer": {"certSANs": ["own", "old"], "extraArgs": flags(&["oidc-client-id", "v", "dropped"], "1")},
        });
        let old = file(json!({
            "imageRepository": "never.applied", "certificateValidityPeriod": "1h",
            "apiServer": {"certSANs": ["old"], "extraArgs": flags(&["v", "dropped"], "1")},
        }));
        let new = file(
            json!({"imageRepository": "never.applied", "apiServer": {"extraArgs": flags(&["v"], "2")}}),
        );
        let both = [old.clone(), new.clone()];
        let after = changed(CLUSTER, &live, &both, &new);
        assert_eq!(
            after,
            json!({
                "controlPlaneEndpoint": "own:6443", "imageRepository": "own.test",
                "apiServer": {"certSANs": ["own"], "extraArgs": [{"name": "v", "value": "2"}, {"name": "oidc-client-id", "value": "1"}]},
            })
        );
        assert_eq!(changed(CLUSTER, &after, &both, &new), after);
        let undone = changed(CLUSTER, &after, &both, &old);
        assert_eq!(
            undone["apiServer"]["extraArgs"],
            flags(&["v", "dropped", "oidc-client-id"], "1")
        );
    }

    #[test]
    fn a_files_layout_is_no_change() {
        let plain = file(json!({"kind": CLUSTER}));
        let wordy = file(json!({"apiVersion": "kubeadm.k8s.io/v1beta4", "etcd": {"local": null}}));
        assert!(!differs(CLUSTER, &[plain, Overrides::new()], &wordy));
    }

    #[test]
    fn the_way_to_the_secrets_can_be_added_and_never_changed() {
        let with = |path| json!({"apiServer": {"extraArgs": flags(&[ENCRYPTION_FLAG], path)}});
        assert!(fixed_changes(CLUSTER, &json!({}), &with("a")).is_empty());
        for after in [with("b"), json!({})] {
            assert_eq!(
                fixed_changes(CLUSTER, &with("a"), &after),
                [ENCRYPTION_FLAG]
            );
        }
    }
}
