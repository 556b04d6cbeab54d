//! The steps of a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV4;

use moorline_json::Value;

use crate::Question;
use crate::kubeadm::Encryption;
use crate::record::Record;
use crate::request::{KubeletChange, Preparation, Reconfiguration, Upgrade};
use crate::setup::Setup;
use crate::version::Version;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Await {
        host: String,
        what: Awaited,
    },
    Install {
        host: String,
    },
    Prepare {
        host: String,
        preparation: Preparation,
    },
    Configure {
        host: String,
        setup: Setup,
        /// The UID of its Node, if its agent needs a token.
        token_for: Option<String>,
        changes: Vec<String>,
        /// Whether it moves the routes of a pod network that is in use.
        takes_over: bool,
    },
    /// Takes the mesh off a host, once the cluster has gone back to a network of its own.
    LeaveMesh {
        host: String,
    },
    ProbePods {
        are_wanted: bool,
    },
    /// Evicts one of the DNS pods that share a node, and marks another.
    SpreadDns {
        evicted: String,
        marked: String,
        nodes: String,
    },
    Init {
        host: String,
        api: SocketAddrV4,
    },
    Record {
        record: Box<Record>,
        change: Change,
    },
    ApplyResources {
        for_policies: bool,
    },
    Label {
        host: String,
        labels: BTreeMap<String, String>,
        /// The host units that it then loses and gains, by the names of their objects.
        stops: BTreeMap<String, String>,
        starts: BTreeMap<String, String>,
    },
    /// A control plane has `api`.
    Join {
        host: String,
        api: Option<SocketAddrV4>,
    },
    RevokeTokens,
    PutBack {
        host: String,
    },
    RenewCertificates {
        host: String,
    },
    RenewKubeletCertificate {
        host: String,
        /// The control plane whose CA signs it.
        signer: String,
    },
    Reconfigure {
        host: String,
        purpose: Purpose,
        change: Reconfiguration,
        /// kubeadm's, but for the host's own.
        documents: Vec<Value>,
        saves_etcd: bool,
    },
    /// These two store the record when they are done.
    Publish {
        documents: Vec<Value>,
        addons: Vec<String>,
        record: Box<Record>,
    },
    RewriteSecrets {
        record: Box<Record>,
    },
    Upgrade {
        host: String,
        upgrade: Upgrade,
    },
    /// Drains a node, changes its kubelet, proves it and uncordons it. Without a change, only the last two.
    Roll {
        host: String,
        change: Option<KubeletChange>,
        /// Not for a cluster's only node, whose pods have nowhere to go.
        drains: bool,
        local_data: BTreeSet<String>,
    },
    Undo {
        host: String,
        cause: Cause,
        part: Part,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    Kubeadm,
    Membership,
    /// With what is wrong. No other host is disturbed until then.
    Health(String),
}

/// Why a control plane is set up anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Settings,
    /// The version that etcd must pass through on its way to the next minor one.
    Etcd(Version),
    Encryption(Encryption),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Found,
    Adopt,
    Mesh { is_on: bool },
    Policies { are_enforced: bool },
    Settings,
    Encryption,
    Upgrade(Version),
    UpgradeEnded,
    Members(Vec<String>),
    Leaving(String, Cause),
    Forget(String),
}

/// Why a host is taken out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    Dead,
    FailedInit,
    FailedJoin,
    /// It is listed, but its removal was begun, or was done while it was dead.
    Rejoin,
    Removed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Drain { local_data: BTreeSet<String> },
    EtcdMember { id: String },
    Reset,
    Node { uid: String },
}

impl Step {
    pub(crate) fn host(&self) -> Option<&str> {
        match self {
            Self::Await { host, .. }
            | Self::Install { host }
            | Self::Prepare { host, .. }
            | Self::PutBack { host }
            | Self::RenewCertificates { host }
            | Self::RenewKubeletCertificate { host, .. }
            | Self::Reconfigure { host, .. }
            | Self::Upgrade { host, .. }
            | Self::Roll { host, .. }
            | Self::LeaveMesh { host }
            | Self::Configure { host, .. }
            | Self::Init { host, .. }
            | Self::Label { host, .. }
            | Self::Join { host, .. }
            | Self::Undo { host, .. }
            | Self::Record {
                change: Change::Leaving(host, _) | Change::Forget(host),
                ..
            } => Some(host),
            Self::Record { .. }
            | Self::Publish { .. }
            | Self::RewriteSecrets { .. }
            | Self::ApplyResources { .. }
            | Self::RevokeTokens
            | Self::ProbePods { .. }
            | Self::SpreadDns { .. } => None,
        }
    }

    /// What the operator must have agreed to before this is done.
    pub(crate) fn questions(&self) -> Vec<Question> {
        let question = |loses_data| move |what| Question { what, loses_data };
        let mut questions = Vec::from_iter(self.consent().map(question(false)));
        if let Self::Undo {
            host,
            part: Part::Drain { local_data },
            ..
        }
        | Self::Roll {
            host, local_data, ..
        } = self
        {
            let losses = local_data
                .iter()
                .map(|pod| format!("give up the data of {pod} on {host}"));
            questions.extend(losses.map(question(true)));
        }
        questions
    }

    fn consent(&self) -> Option<String> {
        match self {
            Self::Record {
                change: Change::Mesh { is_on: true },
                ..
            } => Some("move the pods' network to the mesh".to_owned()),
            Self::Record {
                change: Change::Mesh { is_on: false },
                ..
            } => Some("take the mesh down, and replace the pods that are on it".to_owned()),
            Self::Record {
                change:
                    Change::Policies {
                        are_enforced: false,
                    },
                ..
            } => Some("stop enforcing NetworkPolicies".to_owned()),
            Self::Label { host, stops, .. } if !stops.is_empty() => {
                Some(format!("stop {} on {host}", listed(stops.values())))
            }
            Self::Record {
                change: Change::Adopt,
                record,
            } => Some(
                match record.network.mesh_network {
                    Some(_) => "adopt the existing cluster, and move its pods' network to the mesh",
                    None => "adopt the existing cluster",
                }
                .to_owned(),
            ),
            Self::Undo { host, cause, .. }
            | Self::Record {
                change: Change::Leaving(host, cause),
                ..
            } => match cause {
                Cause::Dead => Some(format!("remove {host} as dead, without a drain")),
                Cause::Rejoin => Some(format!("finish removing {host}, and join it afresh")),
                Cause::Removed => Some(format!("remove {host}")),
                Cause::FailedInit | Cause::FailedJoin => None,
            },
            _ => None,
        }
    }
}

impl Cause {
    /// Whether the host loses its key and services too. After a failure it keeps them.
    pub(crate) fn is_removal(self) -> bool {
        !matches!(self, Self::FailedInit | Self::FailedJoin)
    }
}

pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().map(String::as_str)).join(", ")
}
