//! Writes the node's one NodeReport.
//!
//! Each job has a section, `jobs.NAME`, with a heartbeat of its own, so jobs may run in separate
//! processes. A section is good for `validSeconds` after its `heartbeat`, by the API server's clock.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use moorline_api::{Client, Error, Mode, Resource, Shape};
use moorline_json::{Map, Value, json};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::{Job, Log};

pub struct Reporter {
    client: Client,
    node: String,
    heartbeat: Duration,
    log: Log,
    board: Arc<Board>,
    stored: Option<Stored>,
}

/// Where one job puts what it has to report.
#[derive(Clone)]
pub struct Section {
    job: Job,
    board: Arc<Board>,
}

#[derive(Default)]
struct Board {
    sections: Mutex<BTreeMap<&'static str, (Job, Value)>>,
    changed: Notify,
}

/// What the server is known to hold.
struct Stored {
    version: Value,
    jobs: Value,
}

const FORMAT: u32 = 1;
const MANAGER: &str = "moorline-agent";
const TOPIC: &str = "this node's report";
const MISSED_HEARTBEATS: u32 = 4;
/// However short the heartbeat, a busy node is not given up for dead sooner than this.
const SHORTEST_VALIDITY: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
/// Between writes, so that a flapping unit cannot flood the server.
const REST: Duration = Duration::from_millis(100);

impl Reporter {
    pub fn new(client: &Client, node: &str, heartbeat: Duration, log: &Log) -> Self {
        Self {
            client: client.impatient(PATIENCE),
            node: node.to_owned(),
            heartbeat,
            log: log.clone(),
            board: Arc::default(),
            stored: None,
        }
    }

    pub fn resource() -> Resource {
        Resource::cluster_scoped("moorline.dev", "v1alpha1", "NodeReport")
    }

    pub fn section(&self, job: &Job) -> Section {
        Section {
            job: job.clone(),
            board: Arc::clone(&self.board),
        }
    }

    /// Writes each change, and a heartbeat in between, until it is dropped.
    pub async fn run(&mut self) -> Infallible {
        let validity = self
            .heartbeat
            .saturating_mul(MISSED_HEARTBEATS)
            .max(SHORTEST_VALIDITY);
        loop {
            match self.write(validity).await {
                Ok(()) => {
                    self.log.resolved(TOPIC, "written");
                    tokio::time::sleep(REST).await;
                    let _ =
                        tokio::time::timeout(self.heartbeat, self.board.changed.notified()).await;
                }
                Err(error) if error.is_conflict() => tokio::time::sleep(REST).await,
                Err(error) => {
                    let advice = match error.code() {
                        Some(403 | 404) => {
                            "; check --node, and that `moorline manifests` is applied"
                        }
                        _ => "",
                    };
                    self.log
                        .problem(TOPIC, format_args!("cannot be written: {error}{advice}"));
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    /// Ends the sections' validity now. If that fails, it runs out by itself.
    pub async fn sign_off(&mut self) {
        self.stored = None;
        let _ = tokio::time::timeout(RETRY, self.write(Duration::ZERO)).await;
    }

    async fn write(&mut self, validity: Duration) -> Result<(), Error> {
        if self.board.sections().is_empty() {
            return Ok(());
        }
        // Taken, so that after a failed or abandoned write the report is read again.
        let mut stored = match self.stored.take() {
            Some(stored) => stored,
            None => self.read_or_create().await?,
        };
        let mut patch = Map::new();
        for (name, (job, data)) in self.board.sections().iter() {
            if job.is_stuck() {
                continue;
            }
            let section = json!({
                "heartbeat": format!("{:.3}", self.client.server_time()),
                "validSeconds": validity.as_secs(),
                "version": env!("CARGO_PKG_VERSION"),
                "data": data,
            });
            patch.insert((*name).to_owned(), difference(&stored.jobs[name], &section));
            stored.jobs[name] = section;
        }
        let patch = json!({"metadata": {"resourceVersion": stored.version}, "format": FORMAT, "jobs": patch});
        let resource = Self::resource();
        let reply = self
            .client
            .merge_patch(
                resource.at("", &self.node),
                &patch,
                MANAGER,
                Shape::Metadata,
            )
            .await?;
        stored.version = reply.object["metadata"]["resourceVersion"].clone();
        self.stored = Some(stored);
        Ok(())
    }

    async fn read_or_create(&self) -> Result<Stored, Error> {
        let resource = Self::resource();
        let at = resource.at("", &self.node);
        // An empty patch changes nothing, and unlike a read is confined to our own report.
        let report = match self
            .client
            .merge_patch(at, &json!({}), MANAGER, Shape::Lean)
            .await
        {
            Ok(reply) => reply.object,
            Err(error) if error.code() != Some(404) => return Err(error),
            Err(_) => {
                let nodes = Resource::builtin("Node");
                let node = self
                    .client
                    .get(nodes.at("", &self.node), Shape::Metadata)
                    .await?;
                let node = node.ok_or_else(|| moorline_api::Status {
                    code: 404,
                    message: format!("there is no Node named {}", self.node),
                    ..Default::default()
                })?;
                // With this owner, the report goes when its Node does.
                let owner = json!({"apiVersion": "v1", "kind": "Node", "name": self.node, "uid": node["metadata"]["uid"]});
                let report = json!({
                    "apiVersion": resource.api_version(),
                    "kind": resource.kind,
                    "metadata": {"name": self.node, "ownerReferences": [owner]},
                    "format": FORMAT,
                });
                self.client
                    .create(at, &report, Mode::Real, Shape::Lean)
                    .await?
                    .object
            }
        };
        Ok(Stored {
            version: report["metadata"]["resourceVersion"].clone(),
            jobs: Value::Object(report["jobs"].as_object().cloned().unwrap_or_default()),
        })
    }
}

impl Section {
    /// Sets `jobs.NAME.data`. A job has no section, and no heartbeat, until it first calls this.
    pub fn publish(&self, data: Value) {
        let mut sections = self.board.sections();
        if sections
            .get(self.job.name)
            .is_none_or(|(_, known)| *known != data)
        {
            sections.insert(self.job.name, (self.job.clone(), data));
            self.board.changed.notify_one();
        }
    }
}

impl Board {
    fn sections(&self) -> MutexGuard<'_, BTreeMap<&'static str, (Job, Value)>> {
        self.sections.lock()
    }
}

/// The JSON merge patch that turns `old` into `new`.
fn difference(old: &Value, new: &Value) -> Value {
    let (Some(before), Some(after)) = (old.as_object(), new.as_object()) else {
        return new.clone();
    };
    let removed = before
        .keys()
        .filter(|key| !after.contains_key(key))
        .map(|key| (key.clone(), Value::Null));
    let changed = after
        .iter()
        .filter(|(key, value)| old[key] != **value)
        .map(|(key, value)| (key.clone(), difference(&old[key], value)));
    Value::Object(removed.chain(changed).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_what_changed() {
        let old = json!({"same": 1, "gone": 2, "inner": {"a": 1, "b": [1]}});
        let new = json!({"same": 1, "inner": {"a": 1, "b": [2]}, "new": {"c": 3}});
        assert_eq!(
            difference(&old, &new),
            json!({"gone": null, "inner": {"b": [2]}, "new": {"c": 3}})
        );
    }
}
