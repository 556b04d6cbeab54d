//! Cordons a node and evicts its pods, as far as their disruption budgets allow. Its placed units move by themselves.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use moorline_api::{Client, FIELD_MANAGER, Resource, Shape};
use moorline_hostunit::{GROUP, REPORT_KIND, Report, VERSION};
use moorline_json::{Value, json};
use moorline_object::Fields;
use tokio::time::{Instant, sleep};

use super::words;
use crate::objects::{self, full_name, pods_to_evict};
use crate::observe::local_data::{self, Absence};

const PAUSE: Duration = Duration::from_millis(500);
/// A budget's refusal is a 429, which the client would otherwise wait out in silence.
const EVICTION_PATIENCE: Duration = Duration::from_secs(5);
/// A placed unit that has not begun to stop by then has nowhere to go.
const PLACING: Duration = Duration::from_secs(20);
const MOST_NAMED: usize = 10;

/// False if it has stopped at data whose loss was not agreed to.
pub(super) async fn drain(
    client: &Client,
    node: &str,
    (absence, agreed): (Absence, &BTreeSet<String>),
    limit: Duration,
    on_progress: &dyn Fn(&str),
) -> Result<bool, String> {
    let (started, mut is_cordoned, mut told) = (Instant::now(), false, 0);
    loop {
        let pods = pods_to_evict(client, node).await.map_err(words)?;
        if let Some(pod) = pods
            .iter()
            .find(|pod| pod.controller().is_none() && !pod.is_terminating())
        {
            return Err(format!(
                "the pod {} has no controller, so nothing would replace it; delete it yourself",
                full_name(pod)
            ));
        }
        if !is_cordoned {
            let (nodes, cordon) = (
                Resource::builtin("Node"),
                json!({"spec": {"unschedulable": true}}),
            );
            client
                .merge_patch(nodes.at("", node), &cordon, FIELD_MANAGER, Shape::Metadata)
                .await
                .map_err(words)?;
            is_cordoned = true;
            // A pod has come since the plan was made. The next round asks about it.
            if !local_data::on(client, node, absence)
                .await
                .map_err(words)?
                .local_data
                .is_subset(agreed)
            {
                return Ok(false);
            }
            continue;
        }
        let Some(first) = pods.first() else {
            if absence == Absence::ForGood {
                await_placed_units(client, node, (started, limit), on_progress).await?;
            }
            return Ok(true);
        };
        if std::mem::replace(&mut told, pods.len()) != pods.len() {
            on_progress(&format!(
                "pods left: {}, such as {}",
                pods.len(),
                full_name(first)
            ));
        }
        let reasons = join_all(pods.iter().map(|pod| evict(client, pod))).await;
        if started.elapsed() >= limit {
            let named = pods.iter().zip(reasons).take(MOST_NAMED);
            let lines: Vec<_> = named
                .map(|(pod, reason)| format!("{}: {reason}", full_name(pod)))
                .collect();
            return Err(format!(
                "these pods are still there after {} s; it stays a member, and cordoned; let them leave, and apply again\n{}",
                limit.as_secs(),
                lines.join("\n")
            ));
        }
        sleep(PAUSE).await;
    }
}

/// An agent that is stopped while it has them would leave their successors to wait out its lease.
async fn await_placed_units(
    client: &Client,
    node: &str,
    (cordoned, limit): (Instant, Duration),
    on_progress: &dyn Fn(&str),
) -> Result<(), String> {
    let (reports, mut has_told) = (Resource::cluster_scoped(GROUP, VERSION, REPORT_KIND), false);
    loop {
        let object = client
            .get(reports.at("", node), Shape::Lean)
            .await
            .ok()
            .flatten();
        let placed = Vec::from_iter(
            Report::new(object.as_ref())
                .entries()
                .map(|(_, it)| it)
                .filter(|it| it.placed),
        );
        let Some(first) = placed.first() else {
            return Ok(());
        };
        let is_stopping = placed.iter().any(|it| it.revision.is_empty());
        if cordoned.elapsed() > if is_stopping { limit } else { PLACING } {
            on_progress(&format!(
                "{} has not moved, and stops with this node",
                first.unit
            ));
            return Ok(());
        }
        if !std::mem::replace(&mut has_told, true) {
            on_progress(&format!(
                "placed units left: {}, such as {}",
                placed.len(),
                first.unit
            ));
        }
        sleep(PAUSE).await;
    }
}

/// Says why the pod may still be there.
pub(super) async fn evict(client: &Client, pod: &Value) -> String {
    const STOPPING: &str = "it was evicted, but has not stopped";
    if pod.is_terminating() {
        return STOPPING.to_owned();
    }
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod["metadata"]["name"], "namespace": pod["metadata"]["namespace"]},
        "deleteOptions": {"preconditions": {"uid": pod["metadata"]["uid"]}},
    });
    let (pods, client) = (
        Resource::builtin("Pod"),
        client.impatient(EVICTION_PATIENCE),
    );
    match client
        .post(objects::address(&pods, pod), "eviction", &eviction)
        .await
    {
        Ok(_) => STOPPING.to_owned(),
        Err(error) => match error.status().and_then(|status| status.causes.first()) {
            Some((_, cause)) => cause.clone(),
            None => words(error),
        },
    }
}
