//! What `cluster apply` asks of the Moorline on a host.

use std::net::SocketAddrV4;

use serde::{Deserialize, Serialize};

use crate::facts::{Attempt, Identity};
use crate::secret::Secret;
use crate::setup::Setup;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "camelCase")]
pub(crate) enum Request {
    Configure {
        setup: Setup,
        token: Option<Secret>,
    },
    Init(Kubeadm),
    Join {
        kubeadm: Kubeadm,
        discovery: String,
    },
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
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Kubeadm {
    pub configuration: Secret,
    /// To keep out of its log.
    pub secrets: Vec<Secret>,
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
