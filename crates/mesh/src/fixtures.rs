//! Members for the tests. Number N is named `nodeN`, and has the key, address and subnet N.

use moorline_json::{Value, json};

use crate::file::{Flaw, MeshFile};
use crate::key::PublicKey;
use crate::network::Networks;
use crate::node::{NodeFacts, Nodes};
use crate::roster::Roster;

pub(crate) fn key(number: u8) -> PublicKey {
    PublicKey([number; 32])
}

pub(crate) fn entry(number: u8) -> String {
    format!(
        "  - name: node{number}\n    publicKey: {}\n    endpoint: 192.0.2.{number}:51820\n    address: 10.243.0.{number}\n    podSubnet: 10.244.{number}.0/24\n",
        key(number)
    )
}

pub(crate) fn file(numbers: &[u8], rest: &str) -> String {
    let entries: String = numbers.iter().copied().map(entry).collect();
    format!(
        "apiVersion: moorline.dev/v1alpha1\nkind: Mesh\npodNetwork: 10.244.0.0/16\nnodes:\n{entries}{rest}"
    )
}

/// The roster of node1, before it has heard of anyone.
pub(crate) fn empty() -> Roster {
    let networks = Networks::new(vec!["10.244.0.0/16".parse().unwrap()], Vec::new());
    Roster::new("node1", networks.unwrap())
}

pub(crate) fn read(roster: &Roster, text: &str) -> Result<Roster, Flaw> {
    roster.with_file(&MeshFile::parse(text.as_bytes())?)
}

pub(crate) fn node(number: u8) -> Value {
    json!({
        "metadata": {
            "name": format!("node{number}"),
            "uid": format!("uid-{number}"),
            "creationTimestamp": format!("2026-01-01T00:00:{number:02}Z"),
            "annotations": {
                "moorline.dev/mesh-public-key": key(number),
                "moorline.dev/mesh-key-generation": "1",
                "moorline.dev/mesh-endpoint": format!("192.0.2.{number}:51820"),
                "moorline.dev/mesh-address": format!("10.243.0.{number}"),
            },
        },
        "spec": {"podCIDRs": [format!("10.244.{number}.0/24")]},
    })
}

pub(crate) fn annotated(mut node: Value, name: &str, value: impl ToString) -> Value {
    node["metadata"]["annotations"][format!("moorline.dev/mesh-{name}")] = json!(value.to_string());
    node
}

pub(crate) fn nodes(objects: &[Value]) -> Nodes {
    objects.iter().map(NodeFacts::read).collect()
}
