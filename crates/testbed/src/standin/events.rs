//! Events about pods.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::seconds;
use super::spec::Pod;
use crate::client::{Client, JSON, MERGE};

/// Like a kubelet, the stand-in sends 50 routine events a second and drops what piles up.
/// Warnings are never held back, because tests depend on them.
const ROUTINE_INTERVAL: Duration = Duration::from_millis(20);
const ROUTINE_BACKLOG: usize = 300;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Event {
    pub(super) warning: bool,
    pub(super) reason: &'static str,
    pub(super) message: String,
    /// Which container it is about, if any.
    pub(super) field_path: String,
}

impl Event {
    pub(super) fn pod_warning(reason: &'static str, message: String) -> Self {
        Self {
            warning: true,
            reason,
            message,
            field_path: String::new(),
        }
    }
}

/// The name and count of each event of one pod, so that a repeat only raises the count.
#[derive(Default)]
pub(super) struct History(HashMap<Event, (String, u32)>);

pub(super) struct Recorder {
    client: Client,
    routine: mpsc::Sender<Value>,
}

impl Recorder {
    pub(super) fn start(client: Client) -> Self {
        let (routine, mut backlog) = mpsc::channel(ROUTINE_BACKLOG);
        let sender = client.clone();
        tokio::spawn(async move {
            while let Some(object) = backlog.recv().await {
                send(&sender, &object).await;
                tokio::time::sleep(ROUTINE_INTERVAL).await;
            }
        });
        Self { client, routine }
    }

    pub(super) async fn record(&self, pod: &Pod, event: Event, history: &mut History) {
        let (now, metadata) = (Timestamp::now(), &pod.metadata);
        let (name, count) = history
            .0
            .entry(event.clone())
            .or_insert_with(|| (format!("{}.{:x}", metadata.name, now.as_nanosecond()), 0));
        *count += 1;
        let object = json!({
            "metadata": {"name": name, "namespace": metadata.namespace},
            "involvedObject": {
                "apiVersion": "v1", "kind": "Pod", "name": metadata.name, "namespace": metadata.namespace,
                "uid": metadata.uid, "resourceVersion": metadata.resource_version, "fieldPath": event.field_path,
            },
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "count": count,
            "firstTimestamp": seconds(now),
            "lastTimestamp": seconds(now),
            "source": {"component": "kubelet", "host": pod.spec.node_name},
            "reportingComponent": "kubelet",
            "reportingInstance": pod.spec.node_name,
        });
        if event.warning {
            send(&self.client, &object).await;
        } else {
            let _ = self.routine.try_send(object);
        }
    }
}

/// Events are sent once, with no promise that they arrive.
async fn send(client: &Client, object: &Value) {
    let field = |name| object["metadata"][name].as_str().unwrap_or_default();
    let collection = format!("/api/v1/namespaces/{}/events", field("namespace"));
    if object["count"] != 1 {
        let patch = json!({"count": object["count"], "lastTimestamp": object["lastTimestamp"]});
        let reply = client
            .call(
                "PATCH",
                &format!("{collection}/{}", field("name")),
                MERGE,
                &patch,
            )
            .await;
        if reply.is_ok_and(|reply| reply.is_success()) {
            return;
        }
    }
    let _ = client.call("POST", &collection, JSON, object).await;
}
