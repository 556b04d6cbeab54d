//! What is known of one host, and whose it is.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::applied::Applied;
use crate::certificates::Term;
use crate::manifest::Manifest;
use crate::patches::Folders;
use crate::record::Record;
use crate::spec::{Host, Settings, Spec};
use crate::stored::Stored;
use crate::version::Version;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Facts {
    /// Whether kubeadm still runs for an earlier or another run.
    pub is_busy: bool,
    /// As `uname -m` says it.
    pub architecture: String,
    /// The name of its operating system.
    pub system: String,
    /// Whether that is Debian or one made from it, and has `apt-get`.
    pub has_apt: bool,
    /// Programs that it lacks.
    pub missing: BTreeSet<String>,
    /// The mesh's CNI plugins that it lacks, and where its runtime looks for them.
    pub missing_plugins: BTreeSet<String>,
    pub plugin_folders: Vec<String>,
    /// Of the programs kubeadm and kubelet.
    pub versions: BTreeMap<String, Version>,
    /// These three are asked only of a host that kubeadm has not touched.
    pub has_containerd: bool,
    pub has_iptables: bool,
    pub has_kubelet_unit: bool,
    pub forwards: bool,
    pub has_cgroup_v1: bool,
    pub has_runtime: bool,
    pub has_swap: bool,
    /// What would switch swap on at the next boot.
    pub boot_swap: BTreeSet<String>,
    /// These two are of containerd, on a host that kubeadm has not touched.
    pub lacks_cri: bool,
    pub cgroup_driver: Option<&'static str>,
    /// The folders that Moorline needs and cannot write to.
    pub read_only: BTreeSet<String>,
    pub machine_id: String,
    pub has_run_users_pods: bool,
    /// Whether kubeadm got as far as to finalize the kubelet, or kube-proxy has run. Either takes a working API server.
    pub has_had_api_server: bool,
    /// How far its clock is ahead of ours.
    pub clock_offset_seconds: i64,
    pub time: Timestamp,
    pub addresses: BTreeSet<Ipv4Addr>,
    pub listening: BTreeSet<u16>,

    pub traces: Traces,
    /// The digest of the cluster CA that it trusts.
    pub authority: Option<String>,
    /// A control plane without it has an external CA, which is not ours to renew from.
    pub has_authority_key: bool,
    pub has_encryption_key: bool,
    /// The name in its kubelet's certificate.
    pub node_name: Option<String>,
    /// What its API server advertises, if it has one.
    pub api: Option<SocketAddrV4>,
    /// Of its static pods, by their names.
    pub images: BTreeMap<String, String>,
    pub manifests: BTreeMap<String, Manifest>,
    /// Its copies of those that kubeadm wrote for us.
    pub written_manifests: BTreeMap<String, Manifest>,
    /// The flags, fields and names that the patches of each mention.
    pub patched_words: BTreeMap<String, BTreeSet<String>>,
    pub applied: Option<Applied>,
    pub patches: Folders,
    /// Whether a change of its settings was cut short, as by a power cut.
    pub has_unfinished_change: bool,
    /// Whether its control plane may not have been restarted since its certificates were renewed.
    pub is_restart_due: bool,
    /// When the backup was taken whose restore has started its etcd, and has not ended.
    pub restoring: Option<String>,
    pub certificates: Vec<Term>,
    /// The digest of the installed Moorline.
    pub program: Option<String>,
    pub program_version: Option<String>,
    pub identity: Option<Identity>,
    pub attempt: Option<Attempt>,
    pub mesh_key: Option<String>,
    pub token: Option<TokenClaims>,
    /// The digests of Moorline's files, by path.
    pub files: BTreeMap<String, String>,
    /// Moorline's units that are both enabled and active.
    pub running: BTreeSet<String>,
    /// The hosts for which it has a unit of the kubeguard Ansible role.
    pub kubeguard_peers: BTreeSet<String>,
}

/// How much kubeadm has left on a host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Traces {
    #[default]
    None,
    /// Certificates and kubeconfigs, but nothing that could run or hold data.
    Credentials,
    Node,
}

/// Which cluster a host was set up for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Identity {
    pub cluster: String,
    pub node: String,
    /// `None` until the cluster has a record.
    pub authority: Option<String>,
    /// Until then, what the cluster is being founded with.
    pub founding: Option<Settings>,
}

/// A run of kubeadm that has not succeeded. It is written before kubeadm starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "camelCase")]
pub(crate) enum Attempt {
    /// With the CA that it made, so that a cluster made by hand afterwards is not taken for it.
    Init {
        authority: Option<String>,
    },
    Join,
}

/// What an agent's token says of itself. This is no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TokenClaims {
    pub node: String,
    pub node_uid: String,
    pub issued: Timestamp,
    pub expires: Timestamp,
}

impl Stored for Identity {}
impl Stored for Attempt {}

impl Facts {
    /// The settings that it runs with, whether or not it has a note of them.
    pub(crate) fn settings(&self, spec: &Spec, host: &Host, record: &Record) -> Applied {
        let noted = self.applied.clone();
        noted.unwrap_or_else(|| Applied::of(&record.first_settings, self.is_founder(spec, host)))
    }

    /// Its note decides, so that a host's place in the file changes nothing on it.
    pub(crate) fn is_founder(&self, spec: &Spec, host: &Host) -> bool {
        let is_first = || {
            spec.control_planes()
                .next()
                .is_some_and(|first| first.name == host.name)
        };
        self.applied
            .as_ref()
            .map_or_else(is_first, |noted| noted.is_founder)
    }

    /// Whether it is a control plane that can sign certificates.
    pub(crate) fn can_sign(&self) -> bool {
        self.has_authority_key && self.api.is_some()
    }

    pub(crate) fn version_of(&self, pod: &str) -> Option<Version> {
        Version::of_image(self.images.get(pod)?)
    }

    pub(crate) fn has_fetched(&self, version: Version) -> bool {
        self.files.get(crate::names::FETCHED) == Some(&crate::digest(version.to_string()))
    }

    /// Whether it has no part in any cluster.
    pub(crate) fn is_clean(&self) -> bool {
        self.traces == Traces::None && self.identity.is_none()
    }

    /// Why this host is not, and may not be made, the node `node` of the cluster with this name
    /// and CA. Nothing is ever changed on a host for which this gives a reason.
    pub(crate) fn foreignness(&self, cluster: &str, authority: &str, node: &str) -> Option<String> {
        let identity = self.identity.as_ref();
        if let Some(other) = identity.filter(|identity| identity.cluster != cluster) {
            return Some(format!("it belongs to the cluster {}", other.cluster));
        }
        let authorities = [
            &self.authority,
            identity.map_or(&None, |own| &own.authority),
        ];
        if authorities
            .into_iter()
            .flatten()
            .any(|own| own != authority)
        {
            return Some("it belongs to another cluster, with another CA".to_owned());
        }
        let names = [self.node_name.as_ref(), identity.map(|own| &own.node)];
        if let Some(other) = names.into_iter().flatten().find(|name| *name != node) {
            return Some(format!("the host at its address is the node {other}"));
        }
        let is_vouched_for =
            identity.is_some() || (self.authority.is_some() && self.node_name.is_some());
        (self.traces != Traces::None && !is_vouched_for).then(|| {
            "it has files of an unknown cluster in /etc/kubernetes or /var/lib/etcd".to_owned()
        })
    }
}

impl TokenClaims {
    /// Takes the middle one of a token's three parts.
    pub(crate) fn parse(payload: &str) -> Option<Self> {
        let claims: moorline_json::Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?).ok()?;
        let node = &claims["kubernetes.io"]["node"];
        let time = |key: &str| Timestamp::from_second(claims[key].as_i64()?).ok();
        Some(Self {
            node: node["name"].as_str()?.to_owned(),
            node_uid: node["uid"].as_str()?.to_owned(),
            issued: time("iat")?,
            expires: time("exp")?,
        })
    }

    /// A token in the last tenth of its life has not been renewed, so its host was off.
    pub(crate) fn is_nearly_spent(&self, now: Timestamp) -> bool {
        self.expires.duration_since(now) < self.expires.duration_since(self.issued) / 10
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stored;

    #[test]
    fn a_hosts_notes_of_format_1_are_read() {
        let identity: Identity =
            stored::parse(include_str!("../samples/identity-v1.json")).unwrap();
        assert_eq!((&*identity.cluster, &*identity.node), ("lab", "cp1"));
        let attempt: Attempt = stored::parse(include_str!("../samples/attempt-v1.json")).unwrap();
        assert_eq!(
            attempt,
            Attempt::Init {
                authority: identity.authority
            }
        );
    }
}
