//! The arguments of `mesh`, and the mesh's part of `agent`. Doc comments here are the text of `--help`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use ipnet::IpNet;
use moorline_mesh::{
    CNI_FOLDER, Endpoint, STATE_FOLDER, parse_keepalive, parse_mtu, parse_name, parse_network,
};

use super::agent::{Listen, listen, period};
use super::output::Format;
use super::values::duration;

#[derive(Debug, Subcommand)]
pub(crate) enum Mesh {
    /// Make this node's private key if it has none, and print the public key
    #[command(after_help = "Example:\n  moorline mesh key")]
    Key(MeshQuery),
    /// Build the mesh from a file, and keep following it; the mesh stays up when this ends
    #[command(
        after_help = "Example:\n  moorline mesh up --config /etc/moorline/mesh.yaml --node alpha"
    )]
    Up(MeshUp),
    /// Show this node's peers, handshakes and traffic
    #[command(after_help = "Example:\n  moorline mesh status --output json")]
    Status(MeshQuery),
    /// Probe every peer with small and full-size packets; exit 1 if any fails
    #[command(
        after_help = "Example:\n  moorline mesh check --wait 30s\n  moorline mesh check --all --context production"
    )]
    Check(MeshCheck),
    /// Replace this node's key, or finish a rotation that was interrupted; prints the new public key
    #[command(after_help = "Example:\n  moorline mesh rotate-key --timeout 10m")]
    RotateKey(RotateKey),
    /// Remove all that the mesh made on this node, with its key
    #[command(after_help = "Example:\n  moorline mesh down --keep-key")]
    Down(MeshDown),
    /// Run the userspace WireGuard process, which `up` and the agent normally start themselves
    #[command(after_help = "Example:\n  moorline mesh tunnel --if-needed")]
    Tunnel {
        /// Do nothing, until stopped, on a kernel that has WireGuard
        #[arg(long)]
        if_needed: Option<bool>,
    },
}

#[derive(Debug, Args)]
pub(crate) struct MeshState {
    /// Where the key and the members are kept
    #[arg(long, value_name = "DIR", default_value = STATE_FOLDER)]
    pub state_dir: PathBuf,
}

#[derive(Debug, Args)]
pub(crate) struct MeshQuery {
    #[command(flatten)]
    pub state: MeshState,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
}

#[derive(Debug, Args)]
pub(crate) struct MeshUp {
    /// The Mesh file
    #[arg(long, value_name = "FILE")]
    pub config: PathBuf,
    /// This node's name in the file
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub node: String,
    #[command(flatten)]
    pub state: MeshState,
    /// Where /healthz and /metrics are served; peers are probed in the background only with this
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "off", value_parser = listen)]
    pub listen: Listen,
    #[command(flatten)]
    pub tuning: Tuning,
}

#[derive(Debug, Args)]
pub(crate) struct Tuning {
    /// Which WireGuard a new device gets
    #[arg(long, value_name = "KIND", default_value = "auto")]
    pub backend: Backend,
    /// Where the container runtime looks for CNI configurations
    #[arg(long, value_name = "DIR", default_value = CNI_FOLDER)]
    pub cni_dir: PathBuf,
    /// How often every peer is probed, for the metrics and for `mesh check --all`
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    pub probe_interval: Duration,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Backend {
    /// The kernel's, or else a tunnel process that is started for it
    Auto,
    /// A tunnel process, even if the kernel has WireGuard
    Userspace,
    /// The kernel's, or else a `moorline mesh tunnel` that you run
    External,
}

#[derive(Debug, Args)]
pub(crate) struct MeshCheck {
    /// Show the whole cluster from the agents' reports; needs a kubeconfig, and no root
    #[arg(long)]
    pub all: Option<bool>,
    /// The kubeconfig context for --all [default: the current one]
    #[arg(long, value_name = "NAME", requires = "all", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub context: Option<String>,
    /// How long a peer has to answer; a lost handshake is tried again after 5s
    #[arg(long, value_name = "DURATION", default_value = "7s", value_parser = period)]
    pub timeout: Duration,
    /// Check again until it passes, for this long
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    pub wait: Duration,
    #[command(flatten)]
    pub query: MeshQuery,
}

#[derive(Debug, Args)]
pub(crate) struct RotateKey {
    /// How long to wait for the key to be published, and for every peer to take it
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration)]
    pub timeout: Duration,
    #[command(flatten)]
    pub state: MeshState,
}

#[derive(Debug, Args)]
pub(crate) struct MeshDown {
    /// Keep the private key, so that the node can come back as the member that it was
    #[arg(long)]
    pub keep_key: Option<bool>,
    #[command(flatten)]
    pub state: MeshState,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Mesh")]
pub(crate) struct AgentMesh {
    /// Keep the pod network, with the cluster's Nodes as members; needs --mesh-config or --pod-network
    #[arg(long)]
    pub mesh: Option<bool>,
    /// A Mesh file, for the members that must be known without the API server
    #[arg(long, value_name = "FILE", requires = "mesh")]
    pub mesh_config: Option<PathBuf>,
    /// The cluster's pod network; two for dual stack
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = parse_network)]
    #[arg(requires = "mesh", conflicts_with = "mesh_config")]
    pub pod_network: Vec<IpNet>,
    /// Where the nodes' own addresses come from [default: 10.243.0.0/16, fd6d:6f6f:7200::/64]
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = parse_network)]
    #[arg(requires = "mesh", conflicts_with = "mesh_config")]
    pub mesh_network: Vec<IpNet>,
    /// The MTU of the tunnel and of pods [default: the underlay's, less 80]
    #[arg(long, value_name = "BYTES", value_parser = parse_mtu)]
    #[arg(requires = "mesh", conflicts_with = "mesh_config")]
    pub mesh_mtu: Option<u32>,
    /// Where the others reach this node, unless the file says [default: its InternalIP, port 51820]
    #[arg(long, value_name = "HOST:PORT", requires = "mesh")]
    pub mesh_endpoint: Option<Endpoint>,
    /// For a node behind NAT: how often to send a keepalive, unless the file lists the node
    #[arg(long, value_name = "DURATION", value_parser = parse_keepalive, requires = "mesh")]
    pub mesh_keepalive: Option<u16>,
    /// Enforce NetworkPolicy; without this, the rules of an earlier run are removed
    #[arg(long, requires = "mesh")]
    pub network_policy: Option<bool>,
    #[command(flatten)]
    pub tuning: Tuning,
}
