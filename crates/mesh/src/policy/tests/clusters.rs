//! Small clusters, as the API server gives them, with so few values that they often meet.

use moorline_json::{Value, json};
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

/// In every name and label, and never in a script.
pub(super) const HOSTILE: &str = "\"; flush ruleset";
pub(super) const PORTS: [u16; 4] = [80, 81, 82, 65535];
pub(super) const OUTSIDERS: [&str; 3] = ["10.243.0.7", "255.255.255.254", "2001:db8::1"];
const BLOCKS: [&str; 11] = [
    "0.0.0.0/0",
    "10.0.0.0/8",
    "10.244.0.0/16",
    "10.244.1.0/24",
    "10.244.1.2/31",
    "10.244.2.4/32",
    "255.255.255.254/31",
    "::/0",
    "fd00::/48",
    "fd00:0:0:2::4/126",
    "8000::/1",
];

#[derive(Clone, Debug)]
pub(super) struct Cluster {
    pub namespaces: Vec<Value>,
    pub pods: Vec<Value>,
    pub policies: Vec<Value>,
}

pub(super) fn any_cluster() -> impl Strategy<Value = Cluster> {
    let parts = (
        [labels(), labels()],
        vec(pod(), 3..6),
        vec((word(), spec()), 0..5),
    );
    parts.prop_map(|(namespaces, pods, policies)| {
        let namespace = |(name, labels)| json!({"metadata": {"name": name, "labels": labels}});
        let pod = |(index, (node, mut pod)): (usize, (u8, Value))| {
            // One without an address of its own shows that of another.
            let has_own = super::reading::has_own_address(&pod);
            let host = if has_own { index + 2 } else { 2 };
            let addresses = [format!("10.244.{node}.{host}"), format!("fd00:0:0:{node}::{host}")];
            pod["status"]["podIPs"] = addresses.map(|ip| json!({"ip": ip})).to_vec().into();
            pod["spec"]["nodeName"] = format!("node-{node}").into();
            pod["metadata"]["name"] = format!("{index}{HOSTILE}").into();
            pod
        };
        let policy = |(index, (namespace, spec))| json!({"metadata": {"namespace": namespace, "name": format!("{index}{HOSTILE}")}, "spec": spec});
        Cluster {
            namespaces: words().into_iter().zip(namespaces).map(namespace).collect(),
            pods: pods.into_iter().enumerate().map(pod).collect(),
            policies: policies.into_iter().enumerate().map(policy).collect(),
        }
    })
}

fn words() -> Vec<String> {
    ["a", "b"].map(|word| format!("{word}{HOSTILE}")).into()
}

fn word() -> impl Strategy<Value = String> {
    select(words())
}

fn labels() -> impl Strategy<Value = Value> {
    btree_map(word(), word(), 0..3).prop_map(|labels| json!(labels))
}

fn protocol() -> impl Strategy<Value = Option<&'static str>> {
    select(vec![None, Some("TCP"), Some("UDP"), Some("SCTP")])
}

/// With the number of its node.
fn pod() -> impl Strategy<Value = (u8, Value)> {
    let ports = || {
        let port = (word(), protocol(), 80..83).prop_map(|(name, protocol, port)| {
            written(json!({"name": name, "protocol": protocol, "containerPort": port}))
        });
        vec(port, 0..3)
    };
    let parts = (
        1..3_u8,
        word(),
        labels(),
        ports(),
        ports(),
        any::<bool>(),
        0..16_usize,
    );
    parts.prop_map(|(node, namespace, labels, ports, early, is_sidecar, kind)| {
        let phase = ["Succeeded", "Failed", "Pending"].get(kind).unwrap_or(&"Running");
        let first = json!({"ports": early, "restartPolicy": is_sidecar.then_some("Always")});
        let pod = json!({
            "metadata": {"namespace": namespace, "uid": "1", "labels": labels},
            "spec": {"hostNetwork": kind == 3, "containers": [{"ports": ports}], "initContainers": [written(first)]},
            "status": {"phase": phase},
        });
        (node, pod)
    })
}

fn selector() -> impl Strategy<Value = Value> {
    let operator = select(vec!["In", "NotIn", "Exists", "DoesNotExist"]);
    let expression = (word(), operator, subsequence(words(), 1..=2)).prop_map(|(key, operator, values)| {
        written(json!({"key": key, "operator": operator, "values": operator.ends_with("In").then_some(values)}))
    });
    let labels = option::weighted(0.3, btree_map(word(), word(), 1..3));
    (labels, option::weighted(0.4, vec(expression, 1..3))).prop_map(|(labels, expressions)| {
        written(json!({"matchLabels": labels, "matchExpressions": expressions}))
    })
}

fn spec() -> impl Strategy<Value = Value> {
    let types = option::of(subsequence(vec!["Ingress", "Egress"], 0..=2));
    (selector(), types, rules("from"), rules("to")).prop_map(|(pods, types, ingress, egress)| {
        written(json!({"podSelector": pods, "policyTypes": types, "ingress": ingress, "egress": egress}))
    })
}

fn rules(side: &'static str) -> impl Strategy<Value = Option<Vec<Value>>> {
    let peer = prop_oneof![
        selector().prop_map(|pods| json!({"podSelector": pods})),
        (selector(), option::of(selector())).prop_map(|(namespaces, pods)| {
            written(json!({"namespaceSelector": namespaces, "podSelector": pods}))
        }),
        (select(&BLOCKS[..]), subsequence(&BLOCKS[1..], 0..3)).prop_map(|(cidr, mut except)| {
            // The API server refuses an exception of the other family.
            except.retain(|it| it.contains(':') == cidr.contains(':'));
            json!({"ipBlock": {"cidr": cidr, "except": except}})
        }),
    ];
    let number = prop_oneof![
        Just(json!({})),
        word().prop_map(|name| json!({"port": name})),
        (80..83).prop_map(|port| json!({"port": port})),
        (79..82, select(vec![81, 82, 65535]))
            .prop_map(|(port, end)| json!({"port": port, "endPort": end})),
    ];
    let port = (number, protocol()).prop_map(|(mut port, protocol)| {
        port["protocol"] = json!(protocol);
        written(port)
    });
    let rule = (
        option::weighted(0.8, vec(peer, 0..3)),
        option::weighted(0.7, vec(port, 0..4)),
    );
    let rule = rule.prop_map(move |(peers, ports)| written(json!({side: peers, "ports": ports})));
    option::weighted(0.8, vec(rule, 0..3))
}

/// The API server leaves out what is not set.
fn written(mut object: Value) -> Value {
    object
        .as_object_mut()
        .unwrap()
        .retain(|_, value| !value.is_null());
    object
}
