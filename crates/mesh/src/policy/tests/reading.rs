//! The specification, asked about one packet. It reads the objects itself, and shares no code with
//! the compiler.

use std::net::IpAddr;

use ipnet::IpNet;
use moorline_json::Value;

use super::clusters::Cluster;
use super::packets::Packet;

pub(super) fn allows(cluster: &Cluster, packet: &Packet) -> bool {
    packet.from == packet.to
        || (end_allows(cluster, packet, "Egress") && end_allows(cluster, packet, "Ingress"))
}

pub(super) fn has_own_address(pod: &Value) -> bool {
    let phase = &pod["status"]["phase"];
    pod["spec"]["hostNetwork"] != true && (phase == "Running" || phase == "Pending")
}

fn end_allows(cluster: &Cluster, packet: &Packet, direction: &str) -> bool {
    let (own, other, side) = match direction {
        "Egress" => (packet.from, packet.to, "to"),
        _ => (packet.to, packet.from, "from"),
    };
    let Some(pod) = pod_at(cluster, own) else {
        return true;
    };
    let mut is_isolated = false;
    for policy in &cluster.policies {
        let (namespace, spec) = (&policy["metadata"]["namespace"], &policy["spec"]);
        let rules = list(&spec[direction.to_lowercase()]);
        let applies = match list(&spec["policyTypes"]) {
            [] => direction == "Ingress" || !rules.is_empty(),
            types => types.iter().any(|kind| kind == direction),
        };
        if !applies
            || pod["metadata"]["namespace"] != *namespace
            || !selects(&spec["podSelector"], pod)
        {
            continue;
        }
        is_isolated = true;
        for rule in rules {
            let (peers, ports) = (list(&rule[side]), list(&rule["ports"]));
            if (peers.is_empty()
                || peers
                    .iter()
                    .any(|peer| is_peer(cluster, namespace, peer, other)))
                && (ports.is_empty() || ports.iter().any(|port| is_port(cluster, port, packet)))
            {
                return true;
            }
        }
    }
    !is_isolated
}

fn is_peer(cluster: &Cluster, own_namespace: &Value, peer: &Value, address: IpAddr) -> bool {
    if let Some(block) = peer.get("ipBlock") {
        let holds = |cidr: &Value| {
            cidr.as_str()
                .unwrap()
                .parse::<IpNet>()
                .unwrap()
                .contains(&address)
        };
        return holds(&block["cidr"]) && !list(&block["except"]).iter().any(holds);
    }
    pod_at(cluster, address).is_some_and(|pod| {
        let name = &pod["metadata"]["namespace"];
        let mut namespaces = cluster.namespaces.iter();
        let is_in_scope = match peer.get("namespaceSelector") {
            Some(selector) => {
                namespaces.any(|it| it["metadata"]["name"] == *name && selects(selector, it))
            }
            None => name == own_namespace,
        };
        is_in_scope && selects(&peer["podSelector"], pod)
    })
}

fn is_port(cluster: &Cluster, entry: &Value, packet: &Packet) -> bool {
    let is_its_protocol = |of: &Value| {
        of["protocol"]
            .as_str()
            .unwrap_or("TCP")
            .eq_ignore_ascii_case(packet.protocol)
    };
    let is_its_port = match &entry["port"] {
        Value::Null => true,
        Value::Number(first) => {
            let last = entry["endPort"].as_u64().or(first.as_u64());
            (first.as_u64()..=last).contains(&Some(packet.port.into()))
        }
        name => pod_at(cluster, packet.to).is_some_and(|pod| {
            let early = list(&pod["spec"]["initContainers"]).iter();
            let running = early.filter(|it| it.get("restartPolicy").is_some());
            running
                .chain(list(&pod["spec"]["containers"]))
                .flat_map(|container| list(&container["ports"]))
                .any(|it| {
                    it["name"] == *name
                        && it["containerPort"] == u32::from(packet.port)
                        && is_its_protocol(it)
                })
        }),
    };
    is_its_port && is_its_protocol(entry)
}

fn selects(selector: &Value, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    let mut equal = selector["matchLabels"].as_object().into_iter().flatten();
    equal.all(|(key, value)| labels[key] == *value)
        && list(&selector["matchExpressions"])
            .iter()
            .all(|expression| {
                let value = &labels[expression["key"].as_str().unwrap()];
                match expression["operator"].as_str().unwrap() {
                    "In" => list(&expression["values"]).contains(value),
                    "NotIn" => !list(&expression["values"]).contains(value),
                    "Exists" => !value.is_null(),
                    _ => value.is_null(),
                }
            })
}

fn pod_at(cluster: &Cluster, address: IpAddr) -> Option<&Value> {
    let text = address.to_string();
    let shows = |pod: &Value| {
        list(&pod["status"]["podIPs"])
            .iter()
            .any(|it| it["ip"] == text)
    };
    cluster
        .pods
        .iter()
        .find(|pod| shows(pod) && has_own_address(pod))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], |items| items)
}
