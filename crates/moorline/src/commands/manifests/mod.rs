//! `manifests`: what a cluster needs for the agent.

use crate::arguments::{Manifests, Part};
use crate::output::streams;

const PARTS: &[(Part, &str)] = &[
    (Part::Crds, include_str!("node-report.yaml")),
    (Part::Crds, include_str!("host-unit.yaml")),
    (Part::Crds, include_str!("unit-lease.yaml")),
    (Part::Rbac, include_str!("rights.yaml")),
    (Part::Rbac, include_str!("units-rights.yaml")),
    (Part::Rbac, include_str!("mesh-rights.yaml")),
    (Part::Mesh, include_str!("mesh-agent.yaml")),
    (Part::Agent, include_str!("units-agent.yaml")),
];
/// Apart from the others, since they show every pod to every node.
const POLICY_RIGHTS: &str = include_str!("policy-rights.yaml");

pub(super) fn run(arguments: &Manifests) -> u8 {
    let has_policy = arguments.network_policy == Some(true);
    let wanted: Vec<&str> = PARTS
        .iter()
        .copied()
        .chain(has_policy.then_some((Part::Rbac, POLICY_RIGHTS)))
        .filter(|(part, _)| arguments.only.is_empty() || arguments.only.contains(part))
        .filter(|(part, _)| *part != Part::Mesh || !arguments.pod_network.is_empty())
        .map(|(_, text)| text)
        .collect();
    // The namespace has been checked; the image is quoted, and goes in last.
    let text = wanted
        .join("---\n")
        .replace("$NAMESPACE", &arguments.namespace)
        .replace("$NETWORKS", &network_flags(arguments))
        .replace(
            "$IMAGE",
            &moorline_json::Value::from(arguments.image.as_str()).to_string(),
        );
    streams::print_result(&text)
}

/// What agents need that run as services of their hosts.
pub(super) fn for_host_services() -> String {
    let parts = PARTS
        .iter()
        .filter(|(part, _)| matches!(part, Part::Crds | Part::Rbac));
    let texts: Vec<&str> = parts.map(|(_, text)| *text).collect();
    texts.join("---\n").replace("$NAMESPACE", "kube-system")
}

/// What they need besides to enforce NetworkPolicy.
pub(super) fn policy_rights_of_host_services() -> String {
    POLICY_RIGHTS.replace("$NAMESPACE", "kube-system")
}

/// As items of a YAML list.
fn network_flags(arguments: &Manifests) -> String {
    let pod = arguments
        .pod_network
        .iter()
        .map(|network| format!("\"--pod-network={network}\""));
    let mesh = arguments
        .mesh_network
        .iter()
        .map(|network| format!("\"--mesh-network={network}\""));
    let policy = (arguments.network_policy == Some(true)).then(|| "--network-policy".to_owned());
    pod.chain(mesh).chain(policy).collect::<Vec<_>>().join(", ")
}
