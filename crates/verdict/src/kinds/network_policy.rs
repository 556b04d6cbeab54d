//! A NetworkPolicy passes by existing, unless the pods' network is known to ignore it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use moorline_hostunit::{GROUP, REPORT_KIND};
use moorline_json::Value;

use super::{Rule, existence};
use crate::assessment::Assessment;
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::{Reason, Unknown};

pub(super) const RULE: Rule = Rule::new("networking.k8s.io", "NetworkPolicy", 30, assess);

/// The agent puts it on every Node whose pods the mesh carries.
const MESH_KEY: &str = "moorline.dev/mesh-public-key";
/// In the images of programs that enforce policies on a network that is not theirs.
const ENFORCERS: [&str; 4] = [
    "calico/node",
    "cilium/cilium",
    "kube-network-policies",
    "kube-router",
];

fn assess(cx: &mut RuleContext) -> Assessment {
    let assessment = existence::created(cx);
    let mut uncovered: BTreeSet<String> = match cx.all_in_cluster("", "Node") {
        Ok(nodes) => nodes
            .iter()
            .filter(|node| node["metadata"]["annotations"][MESH_KEY].is_string())
            .map(|node| node["metadata"]["name"].text().to_owned())
            .collect(),
        // Anyone may learn whether the server has this kind, and without it there are no agents.
        Err(Unknown::Forbidden(_)) => {
            return match cx.all_in_cluster(GROUP, REPORT_KIND) {
                Ok(reports) if reports.is_empty() => assessment,
                Ok(_) | Err(Unknown::Forbidden(_)) => {
                    let cause = "the pods' network may be the mesh, and Nodes may not be read to tell whether that enforces policies";
                    assessment.unverified(
                        Reason::NotEnforced
                            .because(cause)
                            .advising("Let the deployer list and watch Nodes and NodeReports."),
                    )
                }
                Err(unknown) => assessment.blocked_by("NodeReports", &unknown),
            };
        }
        Err(unknown) => return assessment.blocked_by("Nodes", &unknown),
    };
    if uncovered.is_empty() {
        return assessment;
    }
    let reports = cx.all_in_cluster(GROUP, REPORT_KIND);
    for report in reports.iter().flat_map(|reports| reports.iter()) {
        if is_enforcing(&report["jobs"]["mesh"], cx.now.server) {
            uncovered.remove(report["metadata"]["name"].text());
        }
    }
    let Some(node) = uncovered.first() else {
        return assessment;
    };
    let mesh = match reports {
        Ok(_) => format!("the mesh's agent on {node} does not report that it enforces policies"),
        Err(Unknown::Forbidden(_)) => {
            "NodeReports may not be read to see if the mesh enforces it".to_owned()
        }
        Err(unknown) => return assessment.blocked_by("NodeReports", &unknown),
    };
    let cause = match cx.all_in_cluster("apps", "DaemonSet") {
        Ok(sets) if sets.iter().any(|set| enforces(set)) => return assessment,
        Ok(_) => format!("{mesh}, and no other program does"),
        Err(Unknown::Forbidden(_)) => {
            format!("{mesh}, and DaemonSets may not be read to see if another program does")
        }
        Err(unknown) => return assessment.blocked_by("DaemonSets", &unknown),
    };
    let advice = "Run the agents with --network-policy, and see `moorline mesh check --all`.";
    assessment.unverified(Reason::NotEnforced.because(cause).advising(advice))
}

fn is_enforcing(section: &Value, now: Timestamp) -> bool {
    let heartbeat = section["heartbeat"].text().parse::<Timestamp>();
    let age = heartbeat.map(|at| now.duration_since(at).as_secs().abs());
    section["data"]["networkPolicy"] == "enforced"
        && age.is_ok_and(|age| Some(age) < section["validSeconds"].as_i64())
}

fn enforces(set: &Value) -> bool {
    let containers = set["spec"]["template"]["spec"]["containers"].as_array();
    let mut images = containers
        .into_iter()
        .flatten()
        .map(|container| container["image"].text());
    let ready = set["status"]["numberReady"].as_i64();
    images.any(|image| ENFORCERS.iter().any(|name| image.contains(name)))
        && ready > Some(0)
        && ready >= set["status"]["desiredNumberScheduled"].as_i64()
}
