//! What `cluster apply` asks of the Moorline on a host.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::applied::Applied;
use crate::facts::{Attempt, Identity};
use crate::secret::Secret;
use crate::setup::Setup;
use crate::stored::Stored;
use crate::version::Version;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "camelCase")]
pub(crate) enum Request {
    Configure {
        setup: Setup,
        token: Option<Secret>,
    },
    /// The programs and images that were sent lie in the folder of its version.
    Prepare {
        preparation: Preparation,
        configuration: Secret,
        /// The same, with the etcd of [`Preparation::interim_etcd`].
        interim: Option<Secret>,
    },
    Init {
        kubeadm: Kubeadm,
        applied: Applied,
    },
    Join {
        kubeadm: Kubeadm,
        discovery: String,
        applied: Applied,
    },
    Reconfigure {
        change: Reconfiguration,
        kubeadm: Kubeadm,
        limit: Duration,
    },
    /// Undoes a change of settings that was cut short.
    PutBack {
        limit: Duration,
    },
    /// Writes kubeadm's ConfigMaps, and the addons that are named.
    Publish {
        configuration: Secret,
        addons: Vec<String>,
        limit: Duration,
    },
    Upgrade {
        upgrade: Upgrade,
        limit: Duration,
    },
    ChangeKubelet {
        change: KubeletChange,
        limit: Duration,
    },
    AwaitStaticPods {
        limit: Duration,
    },
    RenewCertificates {
        configuration: Secret,
        limit: Duration,
    },
    /// On a control plane. The certificate and its key are the answer's one line.
    SignKubelet {
        node: String,
        configuration: Secret,
    },
    InstallKubeletCertificate {
        pem: Secret,
    },
    Restore(Box<Restore>),
    UploadCertificates(Kubeadm),
    Reset(Box<Reset>),
    /// Waits until this many hosts have called.
    Listen {
        address: SocketAddrV4,
        callers: usize,
    },
    Call {
        address: SocketAddrV4,
    },
    /// Saves the etcd at this address of the host.
    Snapshot {
        etcd: Ipv4Addr,
    },
    LeaveMesh,
    /// Answers one call in the pod that has this address.
    AnswerInPod {
        address: SocketAddrV4,
    },
    /// Calls another pod, and the Services that every pod must reach.
    CallFromPod {
        own: Ipv4Addr,
        other: Option<SocketAddrV4>,
    },
}

impl Stored for Request {}

/// Names and values.
pub(crate) type Flags = Vec<(String, String)>;

/// What a host lacks for this version of Kubernetes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Preparation {
    pub version: Version,
    pub cri_socket: String,
    /// Kubernetes' own, which the operator's machine sends.
    pub programs: Vec<String>,
    /// A member goes on with its old programs until its turn in the upgrade.
    pub is_member: bool,
    /// Whether it loads the archive of images, if `artifacts` has one.
    pub loads_images: bool,
    /// Whether it pulls those of a control plane that it still lacks.
    pub pulls_images: bool,
    /// The version through which its etcd must go on the way.
    pub interim_etcd: Option<Version>,
    pub packages: Vec<String>,
    /// For a containerd that is to be installed: whether its cgroup driver is systemd.
    pub new_containerd: Option<bool>,
    pub starts_containerd: bool,
    /// Where the packaged CNI plugins are to be found.
    pub plugin_folder: Option<String>,
    pub sets_kernel: bool,
    pub ends_swap: bool,
    pub adds_kubelet_unit: bool,
}

/// Which parts of a control plane are made anew.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reconfiguration {
    pub components: bool,
    pub etcd: bool,
    pub certificates: bool,
    /// Whether CoreDNS is written again, with this host's patches.
    pub dns: bool,
    pub cri_socket: String,
    /// Its note afterwards.
    pub applied: Applied,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Upgrade {
    pub version: Version,
    /// Whether the cluster's own version is still to be raised.
    pub is_first: bool,
    pub cri_socket: String,
    pub patches: Option<String>,
    pub applied: Applied,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KubeletChange {
    pub version: Option<Version>,
    pub is_worker: bool,
    /// If its settings change: the names of the flags that go, and the flags that it is to have.
    pub flags: Option<(Vec<String>, Flags)>,
    pub patches: Option<String>,
    pub applied: Applied,
}

/// Every control plane ends each of these before any begins the next.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "step")]
pub(crate) enum Restore {
    /// Makes etcd's data from the snapshot that was sent, and changes nothing else.
    Unpack {
        configuration: Secret,
        cri_socket: String,
        /// For `etcdutl snapshot restore`.
        membership: Vec<String>,
        /// Where etcd's count of changes goes on.
        revision: u64,
    },
    /// Stops the control plane, and sets etcd's data aside.
    Fence { etcd_folder: String },
    Start {
        kubeadm: Kubeadm,
        /// By their paths under the folder of certificates.
        keys: Vec<(String, Secret)>,
        applied: Box<Applied>,
        etcd_folder: String,
        /// When the backup was taken.
        taken: String,
        limit: Duration,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Kubeadm {
    pub configuration: Secret,
    /// To keep out of its log.
    pub secrets: Vec<Secret>,
    /// For a control plane: the file with the key to the cluster's Secrets.
    pub encryption: Option<Secret>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Reset {
    /// What the host had when the reset was decided on. If it has anything else, it refuses.
    pub authority: Option<String>,
    pub attempt: Option<Attempt>,
    /// For a host that has none, so that it is still known as ours if the reset is cut short.
    pub identity: Option<Identity>,
    pub cri_socket: String,
    pub etcd_folder: Option<String>,
    /// Whether Moorline's services, files and mesh key go too.
    pub is_removal: bool,
    pub has_mesh: bool,
}
