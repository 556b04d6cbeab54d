//! The arguments of `units`. Doc comments here are the text of `--help`.

#[cfg(target_os = "linux")]
use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand};

use super::Format;
#[cfg(target_os = "linux")]
use super::agent::{Listen, listen, period};

#[derive(Debug, Subcommand)]
pub(crate) enum Units {
    /// Repair this host's units that are stuck in not-found, and its dead timers
    #[cfg(target_os = "linux")]
    #[command(after_help = "\
The managed units are those of all sources together; with none, the files in /run/fleet/units.

Example:
  moorline units heal --once --dry-run --unit 'shop-*'
  moorline units heal --units-from 'fleetctl list-units -fields unit -no-legend'")]
    Heal(Heal),
    /// Show the state of each HostUnit on each node
    #[command(after_help = "Example:\n  moorline units list --node worker-1")]
    List(ListUnits),
}

#[cfg(target_os = "linux")]
#[derive(Debug, Args)]
pub(crate) struct Heal {
    /// Manage this unit, or those that match
    #[arg(long, value_name = "GLOB", num_args = 1..)]
    pub unit: Vec<String>,
    /// Manage the units that have a file in this directory
    #[arg(long, value_name = "DIR", num_args = 1..)]
    pub unit_dir: Vec<PathBuf>,
    /// Manage the units in the first column of this shell command's output
    #[arg(long, value_name = "COMMAND")]
    pub units_from: Option<String>,
    /// How long that command may take
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    pub command_timeout: Duration,
    /// Make one pass, and exit with 0 only if every managed unit ends healthy
    #[arg(long)]
    pub once: Option<bool>,
    /// Print what one pass would do, and do nothing
    #[arg(long)]
    pub dry_run: Option<bool>,
    /// Heal the units of your own service manager
    #[arg(long)]
    pub user: Option<bool>,
    /// The time between passes while nothing happens
    #[arg(long, value_name = "DURATION", default_value = "120s", value_parser = period)]
    pub interval: Duration,
    /// Where /healthz and /metrics are served, or "off"
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "off", value_parser = listen)]
    pub listen: Listen,
}

#[derive(Debug, Args)]
pub(crate) struct ListUnits {
    /// The kubeconfig context [default: the current one, or in-cluster credentials]
    pub context: Option<String>,
    /// Show only this node
    #[arg(long, value_name = "NAME")]
    pub node: Option<String>,
    /// What is printed on stdout
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
}
