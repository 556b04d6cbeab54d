//! The files and services that a host should have, and how it differs from that.

use std::net::SocketAddrV4;

use moorline_json::{Value, json};
use serde::{Deserialize, Serialize};

use crate::facts::{Facts, Identity};
use crate::names::{self, PROGRAM};
use crate::record::{Network, Record};
use crate::spec::Spec;
use crate::stored::Stored;
use crate::world::Cluster;
use crate::{digest, stored};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// Paths and contents, in the order of writing. None is secret.
    pub files: Vec<(String, String)>,
    /// Units to keep enabled and running, each with a stamp whose change restarts it.
    pub services: Vec<(String, String)>,
    /// Removed hosts whose kubeguard unit is to go.
    pub retired: Vec<String>,
    /// Whether the host has joined, so that no failed attempt may be remembered.
    pub has_joined: bool,
}

/// The balancer's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BalancerFile {
    pub node: String,
    /// In PEM. Without it no server is checked, and each is tried.
    pub authority: Option<String>,
    /// For control planes that this file does not list.
    pub default_port: u16,
    pub servers: Vec<ApiServer>,
}

impl Stored for BalancerFile {}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ApiServer {
    pub name: String,
    /// The first is preferred.
    pub addresses: Vec<SocketAddrV4>,
}

/// What the setup of any host of one cluster is made from.
pub(crate) struct Blueprint<'a> {
    pub record: &'a Record,
    /// `None` before it is founded.
    pub cluster: Option<&'a Cluster>,
    /// The digest of the program.
    pub program: &'a str,
    pub spec: &'a Spec,
    /// The names of removed hosts.
    pub departed: Vec<&'a str>,
}

impl Blueprint<'_> {
    /// All that a listed host should have.
    pub(crate) fn whole(&self, node: &str, facts: &Facts, has_joined: bool) -> Setup {
        let mut setup = Setup {
            has_joined,
            ..Setup::default()
        };
        setup.add(names::IDENTITY, stored::render(&self.identity(node)));
        let has_balancer = self.has_balancer(facts);
        self.add_membership(&mut setup, node, facts, has_balancer);
        let kubeconfig = self.cluster.filter(|_| has_joined).map(agent_kubeconfig);
        if let Some(kubeconfig) = &kubeconfig {
            setup.add(names::KUBECONFIG, format!("{kubeconfig}\n"));
            setup.add(&unit_path(names::RENEWAL_UNIT), renewal_unit());
            setup.run(
                names::RENEWAL_TIMER,
                RENEWAL_TIMER.to_owned(),
                &renewal_unit(),
            );
        }
        if has_balancer {
            setup.run(names::BALANCER_UNIT, balancer_unit(), self.program);
        }
        let has_mesh = self.record.network.mesh_network.is_some();
        if has_mesh || has_joined {
            let inputs = format!("{}{}", self.program, kubeconfig.unwrap_or_default());
            setup.run(
                names::AGENT_UNIT,
                agent_unit(node, &self.record.network, has_joined),
                &inputs,
            );
        }
        setup
    }

    /// What a member that the file does not list needs, to go on knowing the others.
    pub(crate) fn membership(&self, node: &str, facts: &Facts) -> Setup {
        let mut setup = Setup::default();
        let has_balancer = facts.files.contains_key(names::BALANCER_FILE);
        self.add_membership(&mut setup, node, facts, has_balancer);
        setup
    }

    fn add_membership(&self, setup: &mut Setup, node: &str, facts: &Facts, has_balancer: bool) {
        if let Some(mesh) = self.mesh_file() {
            setup.add(names::MESH_FILE, format!("{mesh:#}\n"));
        }
        if has_balancer {
            setup.add(
                names::BALANCER_FILE,
                stored::render(&self.balancer_file(node)),
            );
        }
        let retired = facts
            .kubeguard_peers
            .iter()
            .filter(|peer| self.departed.contains(&peer.as_str()));
        setup.retired = retired.cloned().collect();
    }

    fn identity(&self, node: &str) -> Identity {
        Identity {
            cluster: self.record.name.clone(),
            node: node.to_owned(),
            authority: self.cluster.map(|cluster| cluster.authority.digest.clone()),
            founding: self.cluster.is_none().then(|| self.spec.settings.clone()),
        }
    }

    /// A host of a cluster that was adopted may have a balancer already, and keeps it.
    fn has_balancer(&self, facts: &Facts) -> bool {
        self.cluster.is_none_or(Cluster::uses_local_balancer) && !has_other_balancer(facts)
    }

    fn mesh_file(&self) -> Option<Value> {
        let record = self.record;
        let nodes = record.members.iter().filter_map(|(name, member)| {
            Some(json!({
                "name": name,
                "endpoint": SocketAddrV4::new(member.address, names::MESH_PORT),
                "publicKey": member.mesh_key.as_ref()?,
                "address": member.mesh_address?,
            }))
        });
        let remove = record.removed.iter().flat_map(|(name, removed)| {
            let keys = removed.mesh_keys.iter();
            keys.map(move |key| json!({"name": name, "publicKey": key}))
        });
        Some(json!({
            "apiVersion": "moorline.dev/v1alpha1",
            "kind": "Mesh",
            "podNetwork": record.network.pod_network,
            "meshNetwork": record.network.mesh_network?,
            "nodes": nodes.collect::<Vec<_>>(),
            "remove": remove.collect::<Vec<_>>(),
        }))
    }

    fn balancer_file(&self, node: &str) -> BalancerFile {
        let servers = self.record.members.iter().filter_map(|(name, member)| {
            let api = member.api?;
            let mut addresses = vec![api, SocketAddrV4::new(member.address, api.port())];
            addresses.dedup();
            let name = name.clone();
            Some(ApiServer { name, addresses })
        });
        BalancerFile {
            node: node.to_owned(),
            authority: self.cluster.map(|cluster| cluster.authority.pem.clone()),
            default_port: self.spec.api_port,
            servers: servers.collect(),
        }
    }
}

impl Setup {
    /// The short names of what the host lacks or has otherwise. Empty if nothing is to be done.
    pub(crate) fn differences(&self, facts: &Facts) -> Vec<String> {
        let differs = |path: &str, content| facts.files.get(path) != Some(&digest(content));
        let files = self
            .files
            .iter()
            .filter(|(path, content)| differs(path, content));
        let services = self.services.iter().filter(|(unit, stamp)| {
            differs(&stamp_path(unit), stamp) || !facts.running.contains(unit)
        });
        let mut names: Vec<String> = files
            .chain(services)
            .filter_map(|(path, _)| path.rsplit('/').next().map(str::to_owned))
            .chain(
                self.retired
                    .iter()
                    .map(|peer| format!("no kubeguard unit for {peer}")),
            )
            .chain((self.has_joined && facts.attempt.is_some()).then(|| "attempt.json".to_owned()))
            .collect();
        names.sort();
        names.dedup();
        names
    }

    /// Whether a service that runs would be restarted.
    pub(crate) fn restarts(&self, facts: &Facts) -> bool {
        self.services.iter().any(|(unit, stamp)| {
            facts.running.contains(unit)
                && facts.files.get(&stamp_path(unit)) != Some(&digest(stamp))
        })
    }

    fn add(&mut self, path: &str, content: String) {
        self.files.push((path.to_owned(), content));
    }

    fn run(&mut self, unit: &str, text: String, inputs: &str) {
        self.services
            .push((unit.to_owned(), digest(format!("{text}{inputs}"))));
        self.add(&unit_path(unit), text);
    }
}

pub(crate) fn has_other_balancer(facts: &Facts) -> bool {
    facts.listening.contains(&names::BALANCER.port())
        && !facts.files.contains_key(&unit_path(names::BALANCER_UNIT))
}

pub(crate) fn unit_path(unit: &str) -> String {
    format!("{}/{unit}", names::UNITS)
}

pub(crate) fn stamp_path(unit: &str) -> String {
    format!("{}/{unit}", names::STAMPS)
}

fn agent_kubeconfig(cluster: &Cluster) -> Value {
    crate::kubeconfig::document(
        &cluster.endpoint,
        &cluster.authority,
        &json!({"tokenFile": names::TOKEN}),
    )
}

/// `node` has been checked to be a plain name.
fn agent_unit(node: &str, network: &Network, has_joined: bool) -> String {
    let has_mesh = network.mesh_network.is_some();
    let policies = if network.enforces_policies {
        " --network-policy"
    } else {
        ""
    };
    let (kubeconfig, mesh_file) = (names::KUBECONFIG, names::MESH_FILE);
    let agent = format!("agent --node {node} --kubeconfig {kubeconfig} --units");
    let arguments = match (has_joined, has_mesh) {
        (true, true) => format!("{agent} --mesh --mesh-config {mesh_file}{policies}"),
        (true, false) => agent,
        (false, _) => format!("mesh up --node {node} --config {mesh_file}"),
    };
    let needs = match has_mesh {
        true => "network-online.target modprobe@br_netfilter.service",
        false => "network-online.target",
    };
    format!(
        "[Unit]
Description=Moorline agent
Wants={needs}
After={needs}
Before=kubelet.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={PROGRAM} {arguments}
Restart=always
RestartSec=2
WatchdogSec=120
# The userspace tunnel is a child that must outlive the agent.
KillMode=process

[Install]
WantedBy=multi-user.target
"
    )
}

fn balancer_unit() -> String {
    format!(
        "[Unit]
Description=Moorline balancer for the Kubernetes API
After=network.target
Before=kubelet.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={PROGRAM} cluster balancer
Restart=always
RestartSec=1
WatchdogSec=120
NoNewPrivileges=yes
CapabilityBoundingSet=

[Install]
WantedBy=multi-user.target
"
    )
}

fn renewal_unit() -> String {
    format!(
        "[Unit]
Description=Renew the Moorline agent's token, and a control plane's certificates

[Service]
Type=oneshot
ExecStart={PROGRAM} cluster renew
"
    )
}

const RENEWAL_TIMER: &str = "[Unit]
Description=Renew the Moorline agent's token, and a control plane's certificates

[Timer]
OnCalendar=00/6:00
RandomizedDelaySec=1h
Persistent=yes

[Install]
WantedBy=timers.target
";
