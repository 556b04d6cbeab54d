//! The arguments of `cluster`. Doc comments here are the text of `--help`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use super::Format;
use super::values::duration;

#[derive(Debug, Subcommand)]
pub(crate) enum Cluster {
    /// Show the steps that apply would take, and change nothing
    #[command(after_help = "Example:\n  moorline cluster plan -f cluster.yaml")]
    Plan {
        #[command(flatten)]
        file: ClusterFile,
        #[command(flatten)]
        binary: AgentBinary,
        /// The form of the plan on stdout
        #[arg(long, short, value_name = "FORMAT", default_value = "text")]
        output: Format,
    },
    /// Found the cluster or take it on, and give it the file's hosts, version and settings
    #[command(after_help = "Example:
  moorline cluster apply -f cluster.yaml
  moorline cluster apply -f cluster.yaml --yes --agent-binary ./moorline-aarch64")]
    Apply {
        #[command(flatten)]
        file: ClusterFile,
        /// Do not ask before removing a node, adopting a cluster, moving its network or stopping a host unit
        #[arg(long)]
        yes: Option<bool>,
        #[command(flatten)]
        converging: Converging,
    },
    /// Show each host's Node, etcd member, mesh, units and certificates
    #[command(after_help = "Example:\n  moorline cluster status -f cluster.yaml --output json")]
    Status {
        #[command(flatten)]
        file: ClusterFile,
        /// The form of the status on stdout
        #[arg(long, short, value_name = "FORMAT", default_value = "text")]
        output: Format,
    },
    /// Save a snapshot of etcd, with the cluster's keys
    #[command(after_help = "Example:\n  moorline cluster backup -f cluster.yaml --to lab.backup")]
    Backup {
        #[command(flatten)]
        file: ClusterFile,
        /// The file to write, which only its owner can read
        #[arg(long, value_name = "FILE")]
        to: PathBuf,
        /// Encrypt it to this age or SSH public key; may be repeated
        #[arg(long, value_name = "KEY")]
        recipient: Vec<String>,
    },
    /// Bring back a cluster that has lost its quorum or its control planes
    #[command(
        after_help = "Example:\n  moorline cluster restore -f cluster.yaml --from lab.backup"
    )]
    Restore {
        #[command(flatten)]
        file: ClusterFile,
        /// A file that `cluster backup` has written
        #[arg(long, value_name = "FILE")]
        from: PathBuf,
        /// The file with the key to an encrypted backup
        #[arg(long, value_name = "FILE")]
        identity: Option<PathBuf>,
        /// Do not ask
        #[arg(long)]
        yes: Option<bool>,
        #[command(flatten)]
        converging: Converging,
    },
    /// Print an administrator's kubeconfig
    #[command(after_help = "Example:
  (umask 077; moorline cluster kubeconfig -f cluster.yaml > lab.kubeconfig)")]
    Kubeconfig {
        #[command(flatten)]
        file: ClusterFile,
    },
    /// On a host: the service that leads 127.0.0.1:6443 to an API server
    #[cfg(target_os = "linux")]
    #[command(hide = true, after_help = "Example:\n  moorline cluster balancer")]
    Balancer,
    /// On a host: renew the agent's token, and a control plane's certificates if they are due
    #[cfg(target_os = "linux")]
    #[command(hide = true, after_help = "Example:\n  moorline cluster renew")]
    Renew,
    /// On a host: do one step for `cluster apply`, which writes it to stdin
    #[cfg(target_os = "linux")]
    #[command(hide = true, after_help = "Example:\n  moorline cluster node")]
    Node,
}

#[derive(Debug, Args)]
pub(crate) struct ClusterFile {
    /// The cluster file
    #[arg(long, short, value_name = "FILE")]
    pub filename: PathBuf,
}

#[derive(Debug, Args)]
pub(crate) struct AgentBinary {
    /// The Moorline of this version that hosts are given [default: this one]
    #[arg(long, value_name = "FILE")]
    pub agent_binary: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Converging {
    #[command(flatten)]
    pub binary: AgentBinary,
    /// Do not ask before draining pods that have data in emptyDir, hostPath or local volumes
    #[arg(long)]
    pub delete_local_data: Option<bool>,
    /// How long a node's pods may take to leave it
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub drain_timeout: Duration,
    /// How long each wait may last: for another run, a host, or the final checks
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub timeout: Duration,
}
