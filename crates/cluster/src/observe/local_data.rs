//! The data that would not follow a node's pods to another node.

use std::collections::BTreeSet;

use moorline_api::{Client, Error, Resource};
use moorline_json::Value;
use moorline_object::Fields;

use crate::objects;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Absence {
    /// What is on its disks is there again afterwards.
    Short,
    ForGood,
}

#[derive(Clone, Default)]
pub(crate) struct Hazards {
    /// Each as `NAMESPACE/POD (WHAT)`.
    pub local_data: BTreeSet<String>,
    pub bare_pods: BTreeSet<String>,
}

pub(crate) async fn on(client: &Client, node: &str, absence: Absence) -> Result<Hazards, Error> {
    let pods = objects::pods_to_evict(client, node).await?;
    let has_claim = |pod: &Value| {
        pod["spec"]["volumes"]
            .items()
            .iter()
            .any(|volume| claim(pod, volume).is_some())
    };
    let persistent = match absence == Absence::ForGood && pods.iter().any(has_claim) {
        true => {
            objects::list(
                client,
                &Resource::regular("v1", "PersistentVolume", false),
                "",
                "",
            )
            .await?
        }
        false => Vec::new(),
    };
    let describe = |pod: &Value| {
        let mut volumes = volumes(pod, node, &persistent);
        volumes.retain(|volume| absence == Absence::ForGood || volume.starts_with("emptyDir"));
        (!volumes.is_empty())
            .then(|| format!("{} ({})", objects::full_name(pod), volumes.join(", ")))
    };
    let bare = pods
        .iter()
        .filter(|pod| pod.controller().is_none() && !pod.is_terminating());
    Ok(Hazards {
        local_data: pods.iter().filter_map(describe).collect(),
        bare_pods: bare.map(objects::full_name).collect(),
    })
}

fn volumes(pod: &Value, node: &str, persistent: &[Value]) -> Vec<String> {
    let is_written = |name: &str| {
        let containers = pod["spec"]["containers"]
            .items()
            .iter()
            .chain(pod["spec"]["initContainers"].items());
        let mut mounts = containers.flat_map(|container| container["volumeMounts"].items());
        mounts.any(|mount| mount["name"] == name && mount["readOnly"] != true)
    };
    let describe = |volume: &Value| {
        let name = volume["name"].text();
        if volume["emptyDir"].is_object() {
            return Some(format!("emptyDir {name}"));
        }
        if volume["hostPath"].is_object() && is_written(name) {
            return Some(format!("hostPath {}", volume["hostPath"]["path"].text()));
        }
        let claim = claim(pod, volume)?;
        let mut bound = persistent.iter().filter(|found| {
            let holder = &found["spec"]["claimRef"];
            holder["name"] == claim && holder["namespace"] == pod["metadata"]["namespace"]
        });
        let local = bound.find(|found| is_local(found, node))?;
        Some(format!("local volume {}", local.name()))
    };
    pod["spec"]["volumes"]
        .items()
        .iter()
        .filter_map(describe)
        .collect()
}

fn claim(pod: &Value, volume: &Value) -> Option<String> {
    match volume["ephemeral"].is_object() {
        true => Some(format!("{}-{}", pod.name(), volume["name"].text())),
        false => volume["persistentVolumeClaim"]["claimName"]
            .as_str()
            .map(str::to_owned),
    }
}

/// A driver for a node's own disks pins its volumes there, each under a label of its own.
fn is_local(volume: &Value, node: &str) -> bool {
    let terms = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].items();
    let is_pinned = |term: &Value| {
        let mut rules = term["matchExpressions"]
            .items()
            .iter()
            .chain(term["matchFields"].items());
        rules.any(|rule| rule["operator"] == "In" && *rule["values"].items() == [node])
    };
    ["local", "hostPath"]
        .iter()
        .any(|source| volume["spec"][source].is_object())
        || (!terms.is_empty() && terms.iter().all(is_pinned))
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    #[test]
    fn only_what_cannot_leave_the_node_counts() {
        let claimed =
            |name: &str| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
        let pod = json!({"metadata": {"name": "db", "namespace": "shop"}, "spec": {
            "containers": [{"volumeMounts": [{"name": "logs"}, {"name": "zone", "readOnly": true}]}],
            "volumes": [
                {"name": "cache", "emptyDir": {}}, {"name": "settings", "configMap": {}},
                {"name": "logs", "hostPath": {"path": "/logs"}}, {"name": "zone", "hostPath": {"path": "/zone"}},
                claimed("lvm"), claimed("cloud"), {"name": "scratch", "ephemeral": {}},
            ],
        }});
        let volume = |claim: &str, place: &str| {
            json!({"metadata": {"name": claim}, "spec": {
                "claimRef": {"name": claim, "namespace": "shop"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [{"operator": "In", "values": [place]}]}]}},
            }})
        };
        let persistent = [
            volume("lvm", "w1"),
            volume("cloud", "zone-a"),
            volume("db-scratch", "w1"),
        ];
        assert_eq!(
            super::volumes(&pod, "w1", &persistent),
            [
                "emptyDir cache",
                "hostPath /logs",
                "local volume lvm",
                "local volume db-scratch"
            ]
        );
    }
}
