//! The arguments of `agent` and `manifests`. Doc comments here are the text of `--help`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use ipnet::IpNet;

#[derive(Debug, Args)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) struct Agent {
    /// The name of this machine's Node; capitals are lowered, as the kubelet does with a host's name
    #[arg(long, value_name = "NAME", value_parser = node_name)]
    pub node: String,
    /// Install the HostUnits that match this node, and keep them running
    #[arg(long)]
    pub units: Option<bool>,
    /// The credentials to use [default: $KUBECONFIG, ~/.kube/config, or in-cluster credentials]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Where the agent keeps what it needs while the API server is away
    #[arg(long, value_name = "DIR", default_value = "/var/lib/moorline")]
    pub state_dir: PathBuf,
    /// Where /healthz and /metrics are served, or "off"
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9469", value_parser = listen)]
    pub listen: Listen,
    /// How often the agent shows the cluster that it is alive
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    pub heartbeat: Duration,
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    pub mesh: super::mesh::AgentMesh,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) struct Listen(pub Option<SocketAddr>);

#[derive(Debug, Args)]
pub(crate) struct Manifests {
    /// Print only these parts
    #[arg(long, value_name = "PART", num_args = 1.., value_delimiter = ',')]
    pub only: Vec<Part>,
    /// The namespace of the agent's DaemonSet and service account
    #[arg(long, value_name = "NAME", default_value = "kube-system", value_parser = namespace)]
    pub namespace: String,
    /// The release's image in your registry, or another that has moorline on its PATH
    #[arg(long, value_name = "IMAGE", default_value = concat!("localhost/moorline:", env!("CARGO_PKG_VERSION")))]
    pub image: String,
    /// The cluster's pod network; with it, the mesh's DaemonSets are printed too
    #[arg(
        long,
        value_name = "CIDR",
        value_delimiter = ',',
        required_if_eq("only", "mesh")
    )]
    pub pod_network: Vec<IpNet>,
    /// Where the nodes' own addresses come from [default: 10.243.0.0/16, fd6d:6f6f:7200::/64]
    #[arg(
        long,
        value_name = "CIDR",
        value_delimiter = ',',
        requires = "pod_network"
    )]
    pub mesh_network: Vec<IpNet>,
    /// Have the mesh enforce NetworkPolicy, for which its agents may read all pods
    #[arg(long)]
    pub network_policy: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Part {
    /// The resource types
    Crds,
    /// The agent's rights, and the policy that confines it to its own node
    Rbac,
    /// The agent's DaemonSet
    Agent,
    /// The mesh's DaemonSets
    Mesh,
}

pub(super) fn listen(text: &str) -> Result<Listen, String> {
    match text {
        "off" => Ok(Listen(None)),
        _ => text
            .parse()
            .map(|address| Listen(Some(address)))
            .map_err(|_| "give an address such as 127.0.0.1:9469, or off".to_owned()),
    }
}

pub(super) fn period(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(86_400);
    Some(super::values::duration(text)?)
        .filter(|period| (Duration::from_secs(1)..=LONGEST).contains(period))
        .ok_or_else(|| "it must be between 1s and 24h".to_owned())
}

fn node_name(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(text.to_lowercase())
}

fn namespace(text: &str) -> Result<String, String> {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if (1..=63).contains(&text.len())
        && text.bytes().all(is_allowed)
        && text.trim_matches('-') == text
    {
        return Ok(text.to_owned());
    }
    Err("a namespace has up to 63 lower-case letters, digits and inner dashes".to_owned())
}
