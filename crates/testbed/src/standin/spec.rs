//! The fields of pods and nodes that the stand-in reads.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub(super) struct Node {
    pub(super) metadata: Metadata,
}

#[derive(Deserialize)]
pub(super) struct Pod {
    pub(super) metadata: Metadata,
    pub(super) spec: PodSpec,
    #[serde(default)]
    pub(super) status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) uid: String,
    pub(super) resource_version: String,
    pub(super) generation: i64,
    pub(super) annotations: BTreeMap<String, String>,
    pub(super) deletion_grace_period_seconds: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub(super) node_name: String,
    pub(super) restart_policy: String,
    pub(super) active_deadline_seconds: Option<u32>,
    pub(super) init_containers: Vec<Container>,
    pub(super) containers: Vec<Container>,
    pub(super) volumes: Vec<Value>,
    pub(super) readiness_gates: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodStatus {
    pub(super) phase: String,
    pub(super) conditions: Vec<Condition>,
}

#[derive(Deserialize)]
pub(super) struct Condition {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) status: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) name: String,
    pub(super) image: String,
    pub(super) image_pull_policy: String,
    pub(super) restart_policy: String,
    pub(super) termination_message_policy: String,
    pub(super) command: Vec<String>,
    pub(super) args: Vec<String>,
    pub(super) env: Vec<Value>,
    pub(super) env_from: Vec<Value>,
    pub(super) volume_mounts: Vec<Value>,
    pub(super) readiness_probe: Option<Probe>,
    pub(super) liveness_probe: Option<Probe>,
    pub(super) startup_probe: Option<Probe>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Probe {
    pub(super) initial_delay_seconds: u32,
    pub(super) period_seconds: u32,
    pub(super) failure_threshold: u32,
}

impl Pod {
    pub(super) fn path(&self) -> String {
        format!(
            "/api/v1/namespaces/{}/pods/{}",
            self.metadata.namespace, self.metadata.name
        )
    }

    pub(super) fn is_ready(&self) -> bool {
        self.status
            .conditions
            .iter()
            .any(|condition| condition.kind == "Ready" && condition.status == "True")
    }

    /// How a kubelet names a pod in its messages.
    pub(super) fn description(&self) -> String {
        let Metadata {
            name,
            namespace,
            uid,
            ..
        } = &self.metadata;
        format!("{name}_{namespace}({uid})")
    }
}

impl Container {
    /// The command and arguments, with `$(NAME)` replaced where the variable has a literal value.
    pub(super) fn words(&self) -> Vec<String> {
        let variables = self.env.iter().rev();
        let variables = variables
            .filter_map(|variable| variable["name"].as_str().zip(variable["value"].as_str()));
        let expand = |word: &String| {
            variables.clone().fold(word.clone(), |word, (name, value)| {
                word.replace(&format!("$({name})"), value)
            })
        };
        self.command.iter().chain(&self.args).map(expand).collect()
    }
}
