//! This node's lease, and the placing while it is this agent's turn. `moorline_hostunit::lease` has the rules.

pub(super) mod guard;
mod placer;
mod renewal;

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use moorline_agent::{Job, Log};
use moorline_api::{Client, Error, Freshness, Mode, Resource, Scope, Shape};
use moorline_hostunit::lease::{self, Leases};
use moorline_hostunit::{GROUP, VERSION};
use moorline_json::{Value, json};
use serde::Serialize;

use super::view::View;

/// For one round of requests. A renewal that hangs must leave time for others.
const PATIENCE: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_secs(1);

struct Post<'a> {
    view: &'a View,
    client: Client,
    node: &'a str,
    log: &'a Log,
}

/// It makes no request until the cluster has a placed unit.
pub(super) async fn run(
    view: &View,
    client: &Client,
    (node, state_dir): (&str, &Path),
    job: &Job,
    log: &Log,
) -> Infallible {
    let post = Post {
        view,
        client: client.impatient(PATIENCE),
        node,
        log,
    };
    let placing = async {
        let leases = resource();
        while !view.has_placed_units() {
            tokio::time::sleep(TICK).await;
        }
        tokio::select! {
            never = view.follow_table(client, &leases, node, log) => never,
            never = placer::run(&post) => never,
        }
    };
    tokio::select! {
        biased;
        never = renewal::run(&post, guard::Guard::new(state_dir), job) => never,
        never = placing => never,
    }
}

fn resource() -> Resource {
    Resource::cluster_scoped(GROUP, VERSION, lease::KIND)
}

impl Post<'_> {
    /// Empty for one that is absent.
    async fn version_of(&self, node: &str) -> Result<String, String> {
        let found = self
            .client
            .get(resource().at("", &lease::name_for(node)), Shape::Metadata)
            .await;
        Ok(found
            .map_err(words)?
            .as_ref()
            .map(version)
            .unwrap_or_default())
    }

    /// Never from a cache.
    async fn leases(&self) -> Result<Leases, String> {
        let nodes = Scope {
            labels: format!("{ROLE}=node"),
            ..Scope::all(&resource(), "", Shape::Lean)
        };
        let listing = self.client.list(&nodes, Freshness::Current).await;
        lease::leases(&listing.map_err(words)?.items)
    }

    /// By compare-and-swap, so that a write which comes late cannot undo a later one. Gives the new version.
    async fn write(&self, name: &str, known: &str, spec: &impl Serialize) -> Result<String, Error> {
        let (resource, role) = (resource(), name.split('.').next());
        let object = json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind,
            "metadata": {"name": name, "resourceVersion": known, "labels": {ROLE: role}},
            "format": lease::FORMAT,
            "renewed": format!("{:.3}", self.client.server_time()),
            "spec": spec,
        });
        let at = resource.at("", name);
        let reply = match known {
            "" => {
                self.client
                    .create(at, &object, Mode::Real, Shape::Metadata)
                    .await
            }
            _ => {
                self.client
                    .replace(at, &object, Mode::Real, Shape::Metadata)
                    .await
            }
        };
        Ok(version(&reply?.object))
    }

    async fn attempt(&self, topic: &str, round: impl Future<Output = Result<(), String>>) -> bool {
        let ended = tokio::time::timeout(PATIENCE, round).await;
        let ended = ended.unwrap_or_else(|_| Err("the API server does not answer".to_owned()));
        match &ended {
            Ok(()) => self.log.resolved(topic, "working again"),
            Err(cause) => self.log.problem(topic, cause),
        }
        ended.is_ok()
    }
}

const ROLE: &str = "app.kubernetes.io/component";

fn version(object: &Value) -> String {
    object["metadata"]["resourceVersion"]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

fn words(error: Error) -> String {
    match error.code() {
        Some(403 | 404) => {
            format!("{error}; check that this version's `moorline manifests` is applied")
        }
        _ => error.to_string(),
    }
}
