//! Adding, breaking and removing stand-in nodes.
//!
//! Everything goes through the API server, so that it works from a process that only attached.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::client::{JSON, MERGE, STRATEGIC};
use crate::cluster::Cluster;
use crate::standin::{EVICT_ANNOTATION, STATE_ANNOTATION, seconds};
use crate::wait::must;

/// A stand-in node to add.
#[derive(Debug, Clone)]
pub struct Node {
    name: String,
    labels: BTreeMap<String, String>,
    taints: Vec<Value>,
}

impl Node {
    pub fn named(name: &str) -> Self {
        let node = Self {
            name: name.to_owned(),
            labels: BTreeMap::new(),
            taints: Vec::new(),
        };
        node.label("kubernetes.io/hostname", name)
            .label("kubernetes.io/os", "linux")
            .label("kubernetes.io/arch", "amd64")
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn taint(mut self, key: &str, value: &str, effect: &str) -> Self {
        self.taints
            .push(json!({"key": key, "value": value, "effect": effect}));
        self
    }
}

impl Cluster {
    /// Registers a node, Ready and with only the taints that it was given.
    #[track_caller]
    pub fn add_node(&self, node: &Node) {
        must(self.register(node));
    }

    /// Deletes a node. Its pods stay until Kubernetes collects them, about a minute later.
    #[track_caller]
    pub fn remove_node(&self, name: &str) {
        self.delete(&path(name));
    }

    #[track_caller]
    pub fn cordon(&self, name: &str) {
        self.patch(&path(name), &json!({"spec": {"unschedulable": true}}));
    }

    #[track_caller]
    pub fn uncordon(&self, name: &str) {
        self.patch(&path(name), &json!({"spec": {"unschedulable": null}}));
    }

    /// Makes a node NotReady, as if it had lost power, or brings it back. The pods of a node that
    /// is down stop being ready, and nothing else happens to them, not even their deletion.
    #[track_caller]
    pub fn set_node_ready(&self, name: &str, ready: bool) {
        let state = if ready { "up" } else { "down" };
        let patch = json!({
            "metadata": {"annotations": {STATE_ANNOTATION: state}},
            "status": {"conditions": [ready_condition(ready)]},
        });
        must(self.succeed(
            "PATCH",
            &format!("{}/status", path(name)),
            STRATEGIC,
            &patch,
        ));
    }

    /// Has the stand-in evict a pod for disk pressure, and waits for the phase `Failed`.
    #[track_caller]
    pub fn evict_pod(&self, namespace: &str, name: &str) {
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        let marked = self.patch(
            &path,
            &json!({"metadata": {"annotations": {EVICT_ANNOTATION: "true"}}}),
        );
        // A StatefulSet or DaemonSet deletes a failed pod at once.
        crate::wait_for("the eviction", || {
            let evicted = self.get(&path).is_none_or(|pod| {
                pod["status"]["phase"] == "Failed"
                    || pod["metadata"]["uid"] != marked["metadata"]["uid"]
            });
            evicted.then_some(())
        });
    }

    pub(crate) fn register(&self, node: &Node) -> Result<()> {
        let capacity =
            json!({"cpu": "256", "memory": "1Ti", "ephemeral-storage": "10Ti", "pods": "2000"});
        let object = json!({
            "metadata": {"name": node.name, "labels": node.labels, "annotations": {STATE_ANNOTATION: "up"}},
            "spec": {"taints": node.taints},
            "status": {
                "capacity": capacity,
                "allocatable": capacity,
                "conditions": [ready_condition(true)],
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": self.site.stand_in_port}},
                "nodeInfo": {"kubeletVersion": "v1.34.3", "operatingSystem": "linux", "architecture": "amd64"},
            },
        });
        self.succeed("POST", "/api/v1/nodes", JSON, &object)?;
        // Admission taints every new node as not ready.
        let taints = json!({"spec": {"taints": node.taints}});
        self.succeed("PATCH", &path(&node.name), MERGE, &taints)
            .map(drop)
    }
}

fn path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

fn ready_condition(ready: bool) -> Value {
    let (status, reason, message) = if ready {
        ("True", "KubeletReady", "kubelet is posting ready status")
    } else {
        (
            "Unknown",
            "NodeStatusUnknown",
            "Kubelet stopped posting node status.",
        )
    };
    let now = seconds(Timestamp::now());
    json!({
        "type": "Ready", "status": status, "reason": reason, "message": message,
        "lastHeartbeatTime": now, "lastTransitionTime": now,
    })
}
