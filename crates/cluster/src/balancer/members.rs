//! Follows which API servers there are: by the file, and by the Nodes, for a host that was off
//! while the file changed elsewhere.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::Path;
use std::time::Duration;

use moorline_agent::{Log, StateFile};
use moorline_api::{Client, Connection, Freshness, Resource, Scope, Shape};
use moorline_json::Value;
use moorline_object::Fields;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::objects::internal_address;
use crate::setup::{ApiServer, BalancerFile};
use crate::{names, stored};

const FILE_INTERVAL: Duration = Duration::from_millis(500);
const NODES_INTERVAL: Duration = Duration::from_secs(10);
const NODES_TOPIC: &str = "the list of control planes";

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Members {
    pub file: BalancerFile,
    pub learnt: Vec<ApiServer>,
}

pub(super) fn read_file(path: &Path) -> Result<BalancerFile, String> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot be read: {error}"));
    text.and_then(|text| stored::parse(&text).map_err(|fault| fault.to_string()))
        .map_err(|fault| format!("{} {fault}", path.display()))
}

/// A file that has become unreadable changes nothing.
pub(super) async fn follow_file(members: &watch::Sender<Members>, log: &Log) -> Infallible {
    loop {
        sleep(FILE_INTERVAL).await;
        match read_file(Path::new(names::BALANCER_FILE)) {
            Ok(file) => {
                log.resolved("the settings", "read");
                members.send_if_modified(|members| {
                    std::mem::replace(&mut members.file, file.clone()) != file
                });
            }
            Err(fault) => log.problem("the settings", fault),
        }
    }
}

pub(super) async fn follow_nodes(members: &watch::Sender<Members>, log: &Log) -> Infallible {
    let memory =
        StateFile::<Vec<ApiServer>>::new(Path::new(names::STATE).join("api-servers.json"), 1);
    match memory.load() {
        Ok(learnt) => members.send_modify(|members| members.learnt = learnt.unwrap_or_default()),
        Err(error) => log.warn(error),
    }
    // A host has no credentials until it has joined.
    let client = loop {
        match Connection::from_file(Path::new(names::KUBECONFIG)) {
            Ok(connection) => {
                break Client::new(connection, |_| {}, |_| {}).impatient(NODES_INTERVAL);
            }
            Err(_) => sleep(NODES_INTERVAL).await,
        }
    };
    let scope = Scope {
        labels: names::CONTROL_PLANE_LABEL.to_owned(),
        ..Scope::all(&Resource::builtin("Node"), "", Shape::Lean)
    };
    loop {
        match client.list(&scope, Freshness::Cached).await {
            Ok(nodes) => {
                log.resolved(NODES_TOPIC, "read");
                let learnt: Vec<_> = nodes
                    .items
                    .iter()
                    .map(|node| server(node, &members.borrow().file))
                    .collect();
                if !learnt.is_empty() && learnt != members.borrow().learnt {
                    if let Err(error) = memory.save(&learnt) {
                        log.warn(error);
                    }
                    members.send_modify(|members| members.learnt = learnt);
                }
            }
            Err(error) => log.problem(NODES_TOPIC, error),
        }
        sleep(NODES_INTERVAL).await;
    }
}

fn server(node: &Value, file: &BalancerFile) -> ApiServer {
    let name = node.name();
    let listed = file.servers.iter().find(|server| server.name == name);
    let port = listed
        .and_then(|server| server.addresses.first())
        .map_or(file.default_port, SocketAddrV4::port);
    let mut in_mesh = node
        .annotation("moorline.dev/mesh-address")
        .text()
        .split(',');
    let addresses = [
        in_mesh.find_map(|address| address.parse::<Ipv4Addr>().ok()),
        internal_address(node),
    ];
    // The balancer's own address would lead back to it.
    let addresses = addresses
        .into_iter()
        .flatten()
        .filter(|address| !address.is_loopback());
    ApiServer {
        name: name.to_owned(),
        addresses: addresses
            .map(|address| SocketAddrV4::new(address, port))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_balancers_lists_of_format_1_are_read() {
        let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples");
        let file = read_file(&samples.join("balancer-v1.json")).unwrap();
        let learnt = StateFile::new(samples.join("api-servers-v1.json"), 1).load();
        assert_eq!(file.servers[0].addresses.len(), 2);
        assert_eq!(learnt.unwrap(), Some(file.servers));
    }
}
