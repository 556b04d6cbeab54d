//! Builds and keeps a kubeadm cluster over SSH. `docs/guides/cluster.md` is the manual.
//!
//! A [`Spec`] is the file. `observe` gathers a `World` from the hosts, the API server and etcd;
//! `plan` gives the next round of steps; `execute` does them; and [`apply`] repeats that until
//! nothing is left. [`node`] and [`balancer`] are the parts that run on a host.

#[cfg(target_os = "linux")]
pub mod balancer;
#[cfg(target_os = "linux")]
pub mod node;

mod access;
mod applied;
mod artifacts;
mod backup;
mod certificates;
mod commands;
mod etcd;
mod event;
mod execute;
mod facts;
mod hashing;
mod https;
mod kubeadm;
mod kubeconfig;
mod manifest;
mod names;
mod objects;
mod observe;
mod patches;
mod plan;
mod record;
mod remote;
mod renewal;
mod request;
mod resources;
mod secret;
mod settings;
mod setup;
mod snapshot;
mod spec;
mod status;
mod stored;
mod tokens;
mod version;
mod world;

pub use artifacts::Download;
pub use commands::{Options, PlannedStep, apply, backup, kubeconfig, plan, restore, status};
pub use event::{Event, Failure, Question};
pub use spec::{Role, Spec};
pub use status::{Condition, HostStatus, Status};

use hashing::digest;

/// Null if the text is not YAML.
fn first_document(text: &str) -> moorline_json::Value {
    let documents = moorline_manifest::yaml::parse(text, moorline_manifest::Dialect::Kubectl)
        .unwrap_or_default();
    documents
        .first()
        .map(|document| document.root.to_json())
        .unwrap_or_default()
}
