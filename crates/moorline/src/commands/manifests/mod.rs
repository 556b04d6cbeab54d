//! `manifests`: what a cluster needs for the agent.

use crate::arguments::{Manifests, Part};
use crate::output::streams;

pub(super) fn run(arguments: &Manifests) -> u8 {
    let parts = [
        (Part::Crds, include_str!("node-report.yaml")),
        (Part::Crds, include_str!("host-unit.yaml")),
        (Part::Rbac, include_str!("rights.yaml")),
        (Part::Rbac, include_str!("units-rights.yaml")),
        (Part::Rbac, include_str!("mesh-rights.yaml")),
        (Part::Mesh, include_str!("mesh-agent.yaml")),
        (Part::Agent, include_str!("units-agent.yaml")),
    ];
    let wanted: Vec<&str> = parts
        .into_iter()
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
            &serde_json::Value::from(arguments.image.as_str()).to_string(),
        );
    streams::print_result(&text)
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
    pod.chain(mesh).collect::<Vec<_>>().join(", ")
}
