//! A cluster whose one node runs a real kubelet, containerd and runc.

pub(crate) mod packages;
pub(crate) mod registry;

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::control_plane::{ControlPlane, Options};
use crate::kubeconfig::Credentials;
use crate::machine::{Blueprint, Machine, Network};
use crate::wait::poll;

pub(crate) use self::packages::install;

const NODE: &str = "node-1";
/// The shell stays process 1, and so reaps the orphans that container shims become.
const INIT: &str = "
PATH=/opt/runtime/usr/bin:/opt/runtime/usr/sbin:$PATH
containerd &
until [ -S /run/containerd/containerd.sock ]; do kill -0 $! || exit; sleep 0.1; done
/opt/kubernetes/kubelet --config=/etc/kubelet/config.json --kubeconfig=/etc/kubelet/kubeconfig
exit
";

pub(crate) struct RealCluster {
    _node: Machine,
    plane: ControlPlane,
    _network: Network,
}

impl RealCluster {
    pub(crate) fn start() -> Result<Self> {
        let packages = install()?;
        let network = Network::create()?;
        let options = Options {
            nodes: 0,
            // Every address of a namespace that only the node can reach.
            api_server_arguments: vec!["--bind-address=0.0.0.0".to_owned()],
            ..Options::default()
        };
        let plane = ControlPlane::boot(&options, Some(network.namespace().to_owned()))?;
        plane.block_on(registry::start(packages.program))?;
        let blueprint = Blueprint {
            layers: vec![packages.root],
            shares: vec![
                ("/usr".into(), "/usr".into()),
                (plane.site.programs.clone(), "/opt/kubernetes".into()),
            ],
            scratch: vec!["/var/lib/containerd".into(), "/var/lib/kubelet".into()],
            init: ["sh", "-c", INIT].map(String::from).to_vec(),
            ..Blueprint::default()
        };
        let mut node = Machine::create(&network, NODE, &blueprint)?;
        configure(&node, &plane)?;
        node.boot()?;
        let path = format!("/api/v1/nodes/{NODE}");
        poll("the real node to be Ready", || {
            node.check()?;
            let object = plane.try_get(&path)?;
            // A node is tainted from its registration until it is Ready.
            Ok(object.filter(|object| object["spec"]["taints"].is_null()))
        })
        .with_context(|| format!("see {}", node.console().display()))?;
        Ok(Self {
            _node: node,
            plane,
            _network: network,
        })
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.plane
    }
}

fn configure(node: &Machine, cluster: &Cluster) -> Result<()> {
    let server = format!("https://{}:{}", Network::HUB, cluster.site.api_port);
    let mut kubeconfig =
        cluster.kubeconfig_json(&server, &Credentials::Token(cluster.site.token("kubelet")));
    kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = json!("localhost");
    let pod_network = json!({
        "cniVersion": "1.0.0",
        "name": "pods",
        "plugins": [{
            "type": "bridge", "bridge": "cni0", "isGateway": true,
            "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.0.0/16"}]]},
        }],
    });
    let files = [
        ("/etc/passwd", "root:x:0:0::/root:/bin/sh\n".to_owned()),
        (
            "/etc/os-release",
            "PRETTY_NAME=\"Moorline test bed\"\n".to_owned(),
        ),
        ("/etc/kubelet/ca.crt", cluster.ca_pem().to_owned()),
        ("/etc/kubelet/kubeconfig", kubeconfig.to_string()),
        (
            "/etc/kubelet/config.json",
            kubelet_configuration(node.address()).to_string(),
        ),
        ("/etc/cni/net.d/pods.conflist", pod_network.to_string()),
        (
            "/etc/containerd/config.toml",
            include_str!("containerd.toml").to_owned(),
        ),
        registry::containerd_host(),
    ];
    files
        .into_iter()
        .try_for_each(|(path, content)| node.write(path, content))
}

fn kubelet_configuration(address: Ipv4Addr) -> Value {
    let mut configuration = kubelet_settings();
    configuration["apiVersion"] = json!("kubelet.config.k8s.io/v1beta1");
    configuration["address"] = json!(address);
    configuration["authentication"] = json!({"x509": {"clientCAFile": "/etc/kubelet/ca.crt"}});
    // Nothing answers there, but without it every pod gets a warning.
    configuration["clusterDNS"] = json!(["10.96.0.10"]);
    configuration
}

/// What a kubelet needs to run on a machine.
pub(crate) fn kubelet_settings() -> Value {
    json!({
        "kind": "KubeletConfiguration",
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": false,
        "failSwapOn": false,
        "makeIPTablesUtilChains": false,
        // Root in a container may not lower its score, nor raise its limit.
        "oomScoreAdj": 0,
        "maxOpenFiles": rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum,
        // The state of the host's disk and memory must not evict a test's pods.
        "localStorageCapacityIsolation": false,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%"},
        "registryPullQPS": 0,
    })
}
