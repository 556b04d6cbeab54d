//! Everything that a plan is made from, as it was seen at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};

use jiff::Timestamp;
use moorline_json::Value;

use crate::Failure;
use crate::facts::Facts;
use crate::record::Record;
use crate::version::Version;

#[derive(Clone, Debug)]
pub(crate) struct World {
    /// The hosts of the file and of the record, except the dead. An error says why one is unknown.
    pub hosts: BTreeMap<String, Result<Facts, String>>,
    /// An error says why no API server could be asked. It does not say that there is none.
    pub cluster: Result<Cluster, String>,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Cluster {
    pub authority: Authority,
    /// Where its nodes look for the API server, as `host:port`.
    pub endpoint: String,
    /// kubeadm's ClusterConfiguration; null before `init` has stored it.
    pub configuration: Value,
    /// The KubeletConfiguration that a joining host gets.
    pub kubelet: Value,
    /// The KubeProxyConfiguration; null without kube-proxy.
    pub proxy: Value,
    pub proxy_version: Option<Version>,
    pub record: Option<Record>,
    pub record_version: Option<String>,
    pub nodes: BTreeMap<String, Node>,
    pub etcd: Vec<EtcdMember>,
    /// Why `etcd` is unknown, if it is.
    pub etcd_error: Option<String>,
    pub ready_api_servers: BTreeSet<SocketAddrV4>,
    /// Those of the controller manager and the scheduler whose Lease has long been left to lapse.
    pub leaderless: Vec<&'static str>,
    pub has_resources: bool,
    pub has_policy_rights: bool,
    pub has_probe_pods: bool,
    pub has_network_policies: bool,
    /// The pods of CoreDNS, kube-proxy and our probe that have not ended.
    pub addons: Vec<Addon>,
    /// By the names of their objects.
    pub host_units: BTreeMap<String, moorline_hostunit::Spec>,
    /// Whether a bootstrap token of ours is left.
    pub has_tokens: bool,
    /// Whether it has pods of its users. Asked only before it has a record.
    pub is_in_use: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Addon {
    pub name: String,
    /// Its label `k8s-app`.
    pub app: String,
    /// Empty until it is scheduled.
    pub node: String,
    pub address: Option<Ipv4Addr>,
    pub is_ready: bool,
    pub spread_for: String,
}

/// A cluster is known by its CA, since two can have one name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Authority {
    pub pem: String,
    pub digest: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    pub uid: String,
    pub address: Option<Ipv4Addr>,
    pub version: String,
    pub is_control_plane: bool,
    pub is_ready: bool,
    /// The kubelet's or the node controller's words for why it is not.
    pub unreadiness: String,
    /// For how many more seconds its Lease is fresh; 0 once it is stale.
    pub lease_seconds: i64,
    pub machine_id: String,
    pub is_cordoned: bool,
    /// The pods whose data a drain would cost. Asked only of a node that may be drained.
    pub local_data: BTreeSet<String>,
    /// The same for the pods that nothing would replace.
    pub bare_pods: BTreeSet<String>,
    /// Whether it was cordoned for a change, and has not been proved since.
    pub is_in_maintenance: bool,
    /// Cordoned, with no pod left to evict.
    pub is_drained: bool,
    pub labels: BTreeMap<String, String>,
    /// The keys of the labels that came from the cluster file.
    pub own_labels: BTreeSet<String>,
    pub mesh_key: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct EtcdMember {
    pub id: String,
    /// Empty until it has started.
    pub name: String,
    pub address: Option<Ipv4Addr>,
    pub is_learner: bool,
    pub is_healthy: bool,
}

impl World {
    pub(crate) fn facts(&self, host: &str) -> Option<&Facts> {
        self.hosts.get(host)?.as_ref().ok()
    }
}

pub(crate) fn unreached(
    hosts: &BTreeMap<String, Result<Facts, String>>,
) -> impl Iterator<Item = Failure> {
    hosts
        .iter()
        .filter_map(|(name, seen)| Some(Failure::on(name, seen.as_ref().err()?)))
}

impl Cluster {
    /// The etcd member of a host. One that never started has only its address to go by.
    pub(crate) fn etcd_member(&self, host: &str) -> Option<&EtcdMember> {
        let member = self
            .record
            .as_ref()
            .and_then(|record| record.members.get(host));
        let address = member.and_then(|member| member.api).map(|api| *api.ip());
        let by_name = self.etcd.iter().find(|member| member.name == host);
        by_name.or_else(|| {
            let is_anothers = |member: &&EtcdMember| self.nodes.contains_key(&member.name);
            let mut unclaimed = self.etcd.iter().filter(|member| !is_anothers(member));
            unclaimed.find(|member| address.is_some() && member.address == address)
        })
    }

    /// The etcd members that belong to no Node and no recorded host.
    pub(crate) fn stray_etcd_members(&self) -> impl Iterator<Item = &EtcdMember> {
        let recorded = self.record.iter().flat_map(|record| record.members.keys());
        let claimed: BTreeSet<_> = recorded
            .chain(self.nodes.keys())
            .filter_map(|host| Some(&self.etcd_member(host)?.id))
            .collect();
        self.etcd
            .iter()
            .filter(move |member| !claimed.contains(&member.id))
    }

    /// It is the new one as soon as one control plane has been upgraded.
    pub(crate) fn version(&self) -> Option<Version> {
        Version::parse(self.configuration["kubernetesVersion"].as_str()?)
    }

    pub(crate) fn etcd_folder(&self) -> String {
        crate::kubeadm::etcd_folder(&self.configuration)
    }

    pub(crate) fn uses_local_balancer(&self) -> bool {
        crate::names::LOCAL_ENDPOINTS.contains(&self.endpoint.as_str())
    }
}

impl EtcdMember {
    pub(crate) fn is_healthy_voter(&self) -> bool {
        self.is_healthy && !self.is_learner
    }

    pub(crate) fn label(&self) -> String {
        match (self.name.as_str(), self.address) {
            ("", Some(address)) => format!("at {address}, which never started"),
            ("", None) => format!("{}, which never started", self.id),
            (name, _) => name.to_owned(),
        }
    }
}

/// The program that hosts are to run.
#[derive(Clone, Debug)]
pub(crate) struct Build {
    pub digest: String,
    pub version: &'static str,
    /// As `uname -m` says it; `None` if it is not for Linux.
    pub architecture: Option<&'static str>,
}
