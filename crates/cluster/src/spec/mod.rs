//! The cluster file: what it says, once it has been found free of mistakes.

mod overrides;
mod read;
mod rules;
#[cfg(test)]
mod sample;
pub(crate) mod syntax;

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use ipnet::Ipv4Net;
use moorline_json::Value;
use moorline_manifest::{InputError, Source};
use serde::{Deserialize, Serialize};

pub(crate) use self::overrides::api_version;
use crate::version::Version;

/// The documents of the list `kubeadm`, by kind.
pub(crate) type Overrides = BTreeMap<String, Value>;

/// A cluster file without mistakes.
#[derive(Clone, Debug)]
pub struct Spec {
    pub(crate) name: String,
    pub(crate) settings: Settings,
    pub(crate) api_port: u16,
    /// How many workers change at a time.
    pub(crate) max_unavailable: usize,
    pub(crate) artifacts: Option<Origin>,
    pub(crate) login: Login,
    pub(crate) ssh_config: Option<PathBuf>,
    pub(crate) hosts: Vec<Host>,
    pub(crate) remove: Vec<Removal>,
}

/// Where Kubernetes' programs and images are taken from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Folder(PathBuf),
    Mirror(String),
}

/// What a cluster is made with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Settings {
    pub kubernetes_version: Version,
    pub pod_network: Ipv4Net,
    pub service_network: Ipv4Net,
    /// `None` where the cluster has a network of its own.
    pub mesh_network: Option<Ipv4Net>,
    pub kubeadm: Overrides,
    /// Each of these two, if it is not given, is on in a new cluster and stays as it is in another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypt_secrets: Option<bool>,
}

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub name: String,
    pub address: Ipv4Addr,
    pub role: Role,
    pub labels: BTreeMap<String, String>,
    pub mesh_address: Option<Ipv4Addr>,
    /// A path, without `unix://`.
    pub cri_socket: String,
    pub login: Login,
    pub ssh_config: Option<PathBuf>,
    pub line: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    ControlPlane,
    Worker,
}

/// What is not given here is left to OpenSSH's own settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Login {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

#[derive(Clone, Debug)]
pub(crate) struct Removal {
    pub name: String,
    pub dead: bool,
    pub login: Login,
    pub ssh_config: Option<PathBuf>,
    pub line: usize,
}

pub(crate) const DEFAULT_CRI_SOCKET: &str = "/run/containerd/containerd.sock";

impl Spec {
    /// Reads a cluster file, or gives every mistake in it.
    pub fn load(path: &Path) -> Result<Self, Vec<InputError>> {
        let source = Source::named(&path.display().to_string());
        let text = moorline_manifest::fields::read(path).map_err(|error| vec![error])?;
        read::parse(&text, &source, path.parent().unwrap_or(Path::new("")))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn version(&self) -> Version {
        self.settings.kubernetes_version
    }

    pub(crate) fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name == name)
    }

    pub(crate) fn removal(&self, name: &str) -> Option<&Removal> {
        self.remove.iter().find(|removal| removal.name == name)
    }

    pub(crate) fn is_dead(&self, name: &str) -> bool {
        self.removal(name).is_some_and(|removal| removal.dead)
    }

    pub(crate) fn control_planes(&self) -> impl Iterator<Item = &Host> {
        let hosts = self.hosts.iter();
        hosts.filter(|host| host.role == Role::ControlPlane)
    }

    #[cfg(test)]
    pub(crate) fn parse(text: &str) -> Result<Self, Vec<InputError>> {
        read::parse(text, &Source::named("cluster.yaml"), Path::new(""))
    }
}

impl Login {
    pub(crate) fn or(&self, defaults: &Self) -> Self {
        Self {
            host: self.host.clone().or_else(|| defaults.host.clone()),
            user: self.user.clone().or_else(|| defaults.user.clone()),
            port: self.port.or(defaults.port),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ControlPlane => "control-plane",
            Self::Worker => "worker",
        })
    }
}
