//! Where Moorline keeps things, on a host and in the cluster. `survey.sh` knows the paths too.

use std::net::{Ipv4Addr, SocketAddrV4};

pub(crate) const PROGRAM: &str = "/usr/local/bin/moorline";
pub(crate) const IDENTITY: &str = "/etc/moorline/identity.json";
pub(crate) const MESH_FILE: &str = "/etc/moorline/mesh.yaml";
pub(crate) const BALANCER_FILE: &str = "/etc/moorline/balancer.json";
pub(crate) const KUBECONFIG: &str = "/etc/moorline/kubeconfig";
#[cfg(target_os = "linux")]
pub(crate) const STATE: &str = "/var/lib/moorline/cluster";
pub(crate) const TOKEN: &str = "/var/lib/moorline/cluster/token";
pub(crate) const ATTEMPT: &str = "/var/lib/moorline/cluster/attempt.json";
/// For each service, a file that says with what it was last started.
pub(crate) const STAMPS: &str = "/var/lib/moorline/cluster/started";
/// Among those: the version of Kubernetes for which the host has programs and images.
pub(crate) const FETCHED: &str = "/var/lib/moorline/cluster/started/kubernetes";
pub(crate) const APPLIED: &str = "/var/lib/moorline/cluster/applied.json";
/// A control plane's manifests as kubeadm wrote them, by which edits by hand are found.
pub(crate) const WRITTEN: &str = "/var/lib/moorline/cluster/written";
/// What a restore has brought to a control plane, until it is done.
pub(crate) const RESTORE: &str = "/var/lib/moorline/cluster/restore";
/// It has a folder for each version, with the programs that Moorline has brought.
pub(crate) const KUBERNETES: &str = "/usr/local/libexec/kubernetes";
/// Under [`RESTORE`].
pub(crate) const SNAPSHOT: &str = "snapshot.db";
pub(crate) const IMAGES: &str = "images.tar";
pub(crate) const SYSCTLS: &str = "/etc/sysctl.d/90-moorline.conf";
pub(crate) const PKI: &str = "/etc/kubernetes/pki";
pub(crate) const KUBELET_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
pub(crate) const MESH_CNI: &str = "/etc/cni/net.d/10-moorline.conflist";
pub(crate) const COMPONENTS: [&str; 3] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];
/// Among the certificates, which the API server can read and `kubeadm reset` deletes.
pub(crate) const ENCRYPTION: &str = "/etc/kubernetes/pki/encryption.json";
pub(crate) const UNITS: &str = "/etc/systemd/system";

pub(crate) const AGENT_UNIT: &str = "moorline-agent.service";
pub(crate) const BALANCER_UNIT: &str = "moorline-balancer.service";
pub(crate) const RENEWAL_UNIT: &str = "moorline-renew.service";
pub(crate) const RENEWAL_TIMER: &str = "moorline-renew.timer";

pub(crate) const BALANCER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 6443);
pub(crate) const MESH_PORT: u16 = 51820;
pub(crate) const ETCD_CLIENT_PORT: u16 = 2379;
pub(crate) const ETCD_PEER_PORT: u16 = 2380;
/// A name that every API server's certificate has, whatever its address.
pub(crate) const API_SERVER_NAME: &str = "kubernetes";

pub(crate) const NAMESPACE: &str = "kube-system";
/// Of the ConfigMap that holds the record, and of the Lease that guards it.
pub(crate) const RECORD: &str = "moorline-cluster";
/// The DaemonSet whose pods stand for all pods where there is no mesh, and its `k8s-app`.
pub(crate) const PROBE_PODS: &str = "moorline-probe";
pub(crate) const DNS_PODS: &str = "kube-dns";
/// On a DNS pod: for which nodes another was evicted, so that the scheduler is asked only once.
pub(crate) const DNS_SPREAD: &str = "moorline.dev/spread-for";
pub(crate) const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";
/// On a Node: the keys of the labels that came from the cluster file.
pub(crate) const OWN_LABELS: &str = "moorline.dev/labels";
/// On a Node, from its drain for a change until it has been proved: whose its cordon is.
pub(crate) const MAINTENANCE: &str = "moorline.dev/maintenance";

/// The news from a joining control plane whose pods are about to start.
pub(crate) const AT_ETCD: &str = "kubeadm join: etcd";
/// The news from a host whose kubeadm cannot find out whether its etcd has been promoted.
pub(crate) const STUCK_AT_LEARNER: &str = "kubeadm join: its etcd waits to be promoted";

/// A login's own files may print anything, so a line that is meant for us starts with this.
pub(crate) const MARK: &str = "@moorline ";

/// The endpoint of a cluster in which every host has a balancer of its own.
pub(crate) const LOCAL_ENDPOINTS: [&str; 2] = ["127.0.0.1:6443", "localhost:6443"];
/// The pods of which only one works at a time. Its Lease has the same name.
pub(crate) const ELECTED: [&str; 2] = ["kube-controller-manager", "kube-scheduler"];
