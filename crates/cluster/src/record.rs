//! What the cluster remembers of its hosts, so that a name is enough to remove one.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};

use ipnet::Ipv4Net;
use moorline_json::{Value, json};
use serde::{Deserialize, Serialize};

use crate::spec::{Login, Overrides, Role, Settings};
use crate::stored::{self, Stored, Unreadable};
use crate::version::Version;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub name: String,
    pub network: Network,
    /// The file's list `kubeadm` at the first apply. A host without a note of its own has that.
    pub first_settings: Overrides,
    /// Each such list that kubeadm's ConfigMaps may hold: one, unless they are being changed.
    pub published: Vec<Overrides>,
    /// From the first step of an upgrade until its last kubelet is back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Version>,
    /// Encryption that has been begun is finished, whatever the file says by then.
    pub is_encrypting: bool,
    pub members: BTreeMap<String, Member>,
    /// Kept for ever, also once the name has joined again.
    pub removed: BTreeMap<String, Removed>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Network {
    pub pod_network: Ipv4Net,
    pub service_network: Ipv4Net,
    /// `None` where the cluster has a network of its own.
    pub mesh_network: Option<Ipv4Net>,
    pub enforces_policies: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Member {
    pub phase: Phase,
    pub role: Role,
    pub address: Ipv4Addr,
    pub ssh: Login,
    pub cri_socket: String,
    /// What a control plane's API server advertises. Its etcd has the same address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api: Option<SocketAddrV4>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh_address: Option<Ipv4Addr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh_key: Option<String>,
    /// The key on its Node when it began to leave, which a rotation may have made another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_mesh_key: Option<String>,
}

/// What was meant to happen to a host. Whether it did is read from the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Phase {
    /// It has never been seen as a whole member, so a failed join may be cleaned up.
    Joining,
    Joined,
    /// It was drained or declared dead, and is being taken apart.
    Leaving,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Removed {
    pub mesh_keys: Vec<String>,
    /// Never given to another name, since a host that was off may still route it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh_address: Option<Ipv4Addr>,
}

impl Stored for Record {
    const FORMAT: u64 = 2;

    /// Format 1 held the file's settings, none of which could change.
    fn migrate(document: &mut Value, _from: u64) {
        let settings = document["settings"].take();
        document["network"] = json!({
            "podNetwork": settings["podNetwork"],
            "serviceNetwork": settings["serviceNetwork"],
            "meshNetwork": settings["meshNetwork"],
            "enforcesPolicies": false,
        });
        document["firstSettings"] = settings["kubeadm"].clone();
        document["published"] = json!([settings["kubeadm"]]);
        document["isEncrypting"] = false.into();
    }
}

impl Record {
    /// `is_new` is false for a cluster that is adopted, whose pods may depend on policies having no effect.
    pub(crate) fn new(name: &str, settings: &Settings, is_new: bool) -> Self {
        Self {
            name: name.to_owned(),
            network: Network {
                pod_network: settings.pod_network,
                service_network: settings.service_network,
                mesh_network: settings.mesh_network,
                enforces_policies: settings.mesh_network.is_some()
                    && settings.network_policy.unwrap_or(is_new),
            },
            first_settings: settings.kubeadm.clone(),
            published: vec![settings.kubeadm.clone()],
            upgrade: None,
            is_encrypting: false,
            members: BTreeMap::new(),
            removed: BTreeMap::new(),
        }
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Unreadable> {
        stored::parse(text)
    }

    pub(crate) fn phase(&self, name: &str) -> Option<Phase> {
        self.members.get(name).map(|member| member.phase)
    }

    /// Whether the name was removed and has not been listed since.
    pub(crate) fn has_removed(&self, name: &str) -> bool {
        self.removed.contains_key(name) && !self.members.contains_key(name)
    }

    pub(crate) fn bans(&self, key: &str) -> bool {
        let mut keys = self.removed.values().flat_map(|removed| &removed.mesh_keys);
        keys.any(|banned| banned == key)
    }

    pub(crate) fn holder_of_key(&self, key: &str) -> Option<&str> {
        let mut members = self.members.iter();
        let found = members.find(|(_, member)| member.mesh_key.as_deref() == Some(key));
        found.map(|(name, _)| name.as_str())
    }

    /// Each mesh address that was ever given out, and to whom.
    pub(crate) fn mesh_addresses(&self) -> BTreeMap<Ipv4Addr, &str> {
        let removed = self
            .removed
            .iter()
            .map(|(name, gone)| (gone.mesh_address, name));
        let members = self
            .members
            .iter()
            .map(|(name, member)| (member.mesh_address, name));
        let known = removed.chain(members);
        known
            .filter_map(|(address, name)| Some((address?, name.as_str())))
            .collect()
    }

    /// Moves a member to the removed ones, and bans its keys.
    pub(crate) fn forget(&mut self, name: &str) {
        let Some(member) = self.members.remove(name) else {
            return;
        };
        // A node writes its own annotations, and must not get another's key banned by them.
        let keys: Vec<String> = [member.mesh_key, member.last_mesh_key]
            .into_iter()
            .flatten()
            .filter(|key| self.holder_of_key(key).is_none() && !self.bans(key))
            .collect();
        let removed = self.removed.entry(name.to_owned()).or_default();
        removed.mesh_keys.extend(keys);
        removed.mesh_keys.dedup();
        removed.mesh_address = member.mesh_address.or(removed.mesh_address);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../samples/record-v1.json");

    #[test]
    fn a_clusters_record_of_format_1_is_read_whole() {
        let record =
            Record::parse(&SAMPLE.replace(r#""kubeadm": {}"#, r#""kubeadm": {"K": 1}"#)).unwrap();
        let [kept, written] = [SAMPLE, &stored::render(&record)]
            .map(|text| serde_json::from_str::<Value>(text).unwrap());
        for key in ["name", "members", "removed"] {
            assert_eq!(kept[key], written[key]);
        }
        for key in ["podNetwork", "serviceNetwork", "meshNetwork"] {
            assert_eq!(kept["settings"][key], written["network"][key]);
        }
        assert_eq!(
            json!([record.first_settings, record.published]),
            json!([{"K": 1}, [{"K": 1}]])
        );
        assert!(!record.network.enforces_policies && !record.is_encrypting);
        assert_eq!(record.phase("w1"), Some(Phase::Leaving));
        assert!(record.has_removed("old"));
    }

    #[test]
    fn a_clusters_record_of_format_2_is_read_whole() {
        let sample = include_str!("../samples/record-v2.json");
        let record = Record::parse(sample).unwrap();
        let [kept, written] = [sample, &stored::render(&record)]
            .map(|text| serde_json::from_str::<Value>(text).unwrap());
        assert_eq!(kept, written);
        let newer = sample.replace("\"format\": 2", "\"format\": 3");
        assert_eq!(Record::parse(&newer), Err(Unreadable::Unknown(3)));
    }

    #[test]
    fn a_leaving_node_cannot_get_the_key_of_another_banned() {
        let mut record = Record::parse(SAMPLE).unwrap();
        let key = |name: &str| record.members[name].mesh_key.clone().unwrap();
        let (own, other) = (key("w1"), key("cp1"));
        record.members.get_mut("w1").unwrap().last_mesh_key = Some(other.clone());
        record.forget("w1");
        assert!(record.bans(&own) && !record.bans(&other));
    }
}
