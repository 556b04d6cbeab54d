//! Sets a Node's labels, and waits for the host units that follow them.

use std::collections::BTreeMap;
use std::time::Duration;

use moorline_api::{Resource, Shape};
use moorline_hostunit::{GROUP, Phase, REPORT_KIND, Report, VERSION};
use moorline_json::{Map, Value, json};
use tokio::time::{Instant, sleep};

use super::{Executor, words};
use crate::names;

const PAUSE: Duration = Duration::from_millis(500);

impl Executor<'_> {
    pub(super) async fn label(
        &self,
        host: &str,
        labels: &BTreeMap<String, String>,
    ) -> Result<(), String> {
        let earlier = self
            .cluster()?
            .nodes
            .get(host)
            .into_iter()
            .flat_map(|node| &node.own_labels);
        let mut changes: Map = earlier.map(|key| (key.clone(), Value::Null)).collect();
        changes.extend(
            labels
                .iter()
                .map(|(key, value)| (key.clone(), json!(value))),
        );
        let keys: Vec<_> = labels.keys().map(String::as_str).collect();
        let keys = (!keys.is_empty()).then(|| keys.join(","));
        let patch =
            json!({"metadata": {"labels": changes, "annotations": {names::OWN_LABELS: keys}}});
        self.patch_node(host, &patch).await
    }

    pub(super) async fn await_units(
        &self,
        host: &str,
        stops: &BTreeMap<String, String>,
        starts: &BTreeMap<String, String>,
    ) -> Result<(), String> {
        if stops.is_empty() && starts.is_empty() {
            return Ok(());
        }
        let (client, started) = (self.client()?, Instant::now());
        let reports = Resource::cluster_scoped(GROUP, VERSION, REPORT_KIND);
        loop {
            let object = client
                .get(reports.at("", host), Shape::Lean)
                .await
                .map_err(words)?;
            let report = Report::new(object.as_ref());
            let mut awaited = Vec::from_iter(report.valid_until(client.server_time()).err());
            let kept = stops
                .iter()
                .filter(|(object, _)| report.entry(object).is_some());
            awaited.extend(kept.map(|(_, unit)| format!("{unit} has not stopped")));
            for (object, unit) in starts {
                match report.entry(object) {
                    Some(entry) if entry.phase == Phase::Failed => {
                        return Err(format!("{unit}: {}", entry.message));
                    }
                    // One that awaits a deploy is not this run's to start.
                    Some(entry)
                        if entry.phase < Phase::Pending
                            || (entry.awaits.is_some() && entry.revision.is_empty()) => {}
                    _ => awaited.push(format!("{unit} is not ready")),
                }
            }
            if awaited.is_empty() {
                return Ok(());
            }
            if started.elapsed() > self.wait_limit {
                return Err(format!(
                    "{}; see `moorline units list --node {host}`",
                    awaited.join(", and ")
                ));
            }
            sleep(PAUSE).await;
        }
    }
}
