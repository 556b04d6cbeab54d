//! Carries one pod's life to the API server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;

use super::container::RECHECK;
use super::events::History;
use super::pod::PodRun;
use super::sources::Sources;
use super::spec::Pod;
use super::{Kubelet, seconds};
use crate::client::{JSON, STRATEGIC};
use crate::wait::locked;

struct Worker {
    kubelet: Arc<Kubelet>,
    run: Arc<Mutex<PodRun>>,
    sources: Sources,
    history: History,
    written: Value,
}

/// Runs until the pod is gone.
pub(super) async fn run(kubelet: Arc<Kubelet>, mut updates: Receiver<Arc<Pod>>, address: String) {
    let pod = updates.borrow().clone();
    let key = (pod.metadata.namespace.clone(), pod.metadata.name.clone());
    let run = Arc::new(Mutex::new(PodRun::new(&pod, address, Timestamp::now())));
    locked(&kubelet.runs).insert(key.clone(), run.clone());
    let mut nodes = kubelet.nodes.subscribe();
    let mut worker = Worker {
        kubelet: kubelet.clone(),
        run: run.clone(),
        sources: Sources::default(),
        history: History::default(),
        written: Value::Null,
    };
    loop {
        let pod = updates.borrow_and_update().clone();
        let is_up = nodes.borrow_and_update().get(&pod.spec.node_name).copied();
        let pause = match is_up {
            Some(true) => worker.sync(&pod).await.unwrap_or(RECHECK),
            Some(false) => worker.lose(&pod).await.unwrap_or(RECHECK),
            // The node is gone, or has a kubelet of its own.
            None => Duration::MAX,
        };
        tokio::select! {
            update = updates.changed() => if update.is_err() { break },
            _ = nodes.changed() => {}
            () = tokio::time::sleep(pause) => {}
        }
    }
    let mut runs = locked(&kubelet.runs);
    // A new pod may have taken the name already.
    if runs
        .get(&key)
        .is_some_and(|current| Arc::ptr_eq(current, &run))
    {
        runs.remove(&key);
    }
}

impl Worker {
    /// Gives the time until the pod next changes by itself.
    async fn sync(&mut self, pod: &Pod) -> Result<Duration> {
        let kubelet = self.kubelet.clone();
        let _turn = kubelet.turns.acquire().await?;
        let is_terminal = matches!(pod.status.phase.as_str(), "Succeeded" | "Failed");
        let next = if is_terminal {
            None
        } else {
            self.report(pod).await?
        };
        if is_terminal
            && pod
                .metadata
                .deletion_grace_period_seconds
                .is_some_and(|grace| grace > 0)
        {
            let options =
                json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.metadata.uid}});
            let reply = kubelet
                .client
                .call("DELETE", &pod.path(), JSON, &options)
                .await?;
            ensure!(reply.is_success(), "the deletion was refused");
        }
        Ok(next.map_or(Duration::MAX, |next| {
            Duration::try_from(next.duration_since(Timestamp::now())).unwrap_or_default()
        }))
    }

    /// Marks the pod of a lost node as not ready. The node controller does that too, but not for
    /// a node that it never saw Ready.
    async fn lose(&mut self, pod: &Pod) -> Result<Duration> {
        self.written = Value::Null;
        if pod.is_ready() {
            let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": seconds(Timestamp::now())});
            self.write_status(pod, &json!({"conditions": [ready]}))
                .await?;
        }
        Ok(Duration::MAX)
    }

    async fn write_status(&self, pod: &Pod, status: &Value) -> Result<()> {
        let patch = json!({"metadata": {"uid": pod.metadata.uid}, "status": status});
        let path = format!("{}/status", pod.path());
        let reply = self
            .kubelet
            .client
            .call("PATCH", &path, STRATEGIC, &patch)
            .await?;
        ensure!(reply.is_success(), "the status was refused");
        Ok(())
    }

    async fn report(&mut self, pod: &Pod) -> Result<Option<Timestamp>> {
        if locked(&self.run).reads_sources() {
            self.sources = self.read_sources(pod).await?;
        }
        let (next, status, events) = {
            let (mut run, now) = (locked(&self.run), Timestamp::now());
            (
                run.advance(pod, &self.sources, now),
                run.status(pod, now),
                run.take_events(),
            )
        };
        for event in events {
            self.kubelet
                .events
                .record(pod, event, &mut self.history)
                .await;
        }
        let ready =
            |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        let is_ready = status["conditions"]
            .as_array()
            .is_some_and(|all| all.iter().any(ready));
        // The node controller may have overwritten readiness.
        if status != self.written || is_ready != pod.is_ready() {
            self.write_status(pod, &status).await?;
            self.written = status;
        }
        Ok(next)
    }

    async fn read_sources(&self, pod: &Pod) -> Result<Sources> {
        let mut sources = Sources::default();
        for (kind, name) in Sources::wanted(pod) {
            let path = format!(
                "/api/v1/namespaces/{}/{kind}s/{name}",
                pod.metadata.namespace
            );
            let reply = self.kubelet.client.get(&path).await?;
            if reply.status == 404 {
                continue;
            }
            ensure!(reply.is_success(), "cannot read {path}");
            let object = reply.json();
            let maps = ["data", "binaryData"]
                .into_iter()
                .filter_map(|field| object[field].as_object());
            sources.0.insert(
                (kind, name),
                maps.flat_map(|map| map.keys().cloned()).collect(),
            );
        }
        Ok(sources)
    }
}
