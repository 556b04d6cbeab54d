//! A stand-in for the kubelet. It runs nothing, and reports what a kubelet would.
//!
//! `pod` and `container` decide, from a pod's spec and the time; `worker` does their I/O.

mod container;
mod events;
mod image;
mod logs;
mod pod;
mod probe;
mod sources;
mod spec;
mod watch;
mod worker;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::{Semaphore, watch::Sender};

use self::pod::PodRun;
use self::spec::{Node, Pod};
use self::watch::Change;
use crate::client::{APPLY, Client};
use crate::cluster::Site;
use crate::server;

/// Marks a node as the stand-in's, and says whether it is `up` or `down`.
pub(crate) const STATE_ANNOTATION: &str = "testbed.moorline.dev/state";
/// Asks the stand-in to evict a pod.
pub(crate) const EVICT_ANNOTATION: &str = "testbed.moorline.dev/evict";

const LEASE_INTERVAL: Duration = Duration::from_secs(10);
const CONCURRENT_PODS: usize = 16;

type SharedRun = Arc<Mutex<PodRun>>;

struct Kubelet {
    client: Client,
    events: events::Recorder,
    nodes_up: Sender<BTreeSet<String>>,
    /// By namespace and name, for serving logs.
    runs: Mutex<HashMap<(String, String), SharedRun>>,
    /// Each request in flight holds a connection.
    turns: Semaphore,
}

/// Starts the stand-in on the current runtime, and gives the port on which it serves logs.
pub(crate) async fn start(site: Site) -> Result<u16> {
    let client = site.client("kubelet")?;
    let kubelet = Arc::new(Kubelet {
        events: events::Recorder::start(client.clone()),
        client,
        nodes_up: Sender::default(),
        runs: Mutex::default(),
        turns: Semaphore::new(CONCURRENT_PODS),
    });
    let (listener, port) = server::listen().await?;
    let tls = site.authority.server_config()?;
    tokio::spawn(follow_nodes(kubelet.clone()));
    tokio::spawn(renew_leases(kubelet.clone()));
    tokio::spawn(follow_pods(kubelet.clone()));
    tokio::spawn(server::accept(listener, move |socket| {
        let kubelet = kubelet.clone();
        server::serve_tls(socket, tls.clone(), move |request| {
            std::future::ready(logs::serve(&kubelet, request.uri()))
        })
    }));
    Ok(port)
}

/// A time as Kubernetes stores most of them.
pub(crate) fn seconds(time: Timestamp) -> String {
    format!("{time:.0}")
}

async fn follow_nodes(kubelet: Arc<Kubelet>) {
    let is_up = |node: &Node| {
        node.metadata
            .annotations
            .get(STATE_ANNOTATION)
            .is_some_and(|state| state == "up")
    };
    watch::follow(&kubelet.client, "/api/v1/nodes?", |change| {
        kubelet.nodes_up.send_if_modified(|up| match change {
            Change::Listed(nodes) => {
                *up = nodes
                    .into_iter()
                    .filter(is_up)
                    .map(|node| node.metadata.name)
                    .collect();
                true
            }
            Change::Written(node) if is_up(&node) => up.insert(node.metadata.name),
            Change::Written(node) | Change::Deleted(node) => up.remove(&node.metadata.name),
        });
    })
    .await;
}

async fn renew_leases(kubelet: Arc<Kubelet>) {
    let mut nodes = kubelet.nodes_up.subscribe();
    loop {
        let up = nodes.borrow_and_update().clone();
        for node in up {
            let lease = json!({
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": node},
                "spec": {
                    "holderIdentity": node,
                    "leaseDurationSeconds": 40,
                    "renewTime": format!("{:.6}", Timestamp::now()),
                },
            });
            let path = format!(
                "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{node}?fieldManager=kubelet&force=true"
            );
            // The next round makes up for a failure.
            let _ = kubelet.client.call("PATCH", &path, APPLY, &lease).await;
        }
        let _ = tokio::time::timeout(LEASE_INTERVAL, nodes.changed()).await;
    }
}

/// Keeps one worker for each scheduled pod. A worker ends when its sender is dropped.
async fn follow_pods(kubelet: Arc<Kubelet>) {
    let mut workers: HashMap<String, Sender<Arc<Pod>>> = HashMap::new();
    let mut admitted = 0_u32;
    let scheduled = "/api/v1/pods?fieldSelector=spec.nodeName!%3D&";
    watch::follow(&kubelet.client, scheduled, |change: Change<Pod>| {
        let pods = match change {
            Change::Listed(pods) => {
                let present: BTreeSet<_> = pods.iter().map(|pod| &pod.metadata.uid).collect();
                workers.retain(|uid, _| present.contains(uid));
                pods
            }
            Change::Written(pod) => vec![pod],
            Change::Deleted(pod) => {
                workers.remove(&pod.metadata.uid);
                return;
            }
        };
        for pod in pods.into_iter().map(Arc::new) {
            if let Some(worker) = workers.get(&pod.metadata.uid) {
                worker.send_replace(pod);
                continue;
            }
            admitted = admitted.wrapping_add(1);
            let address = format!("10.244.{}.{}", admitted / 250 % 256, admitted % 250 + 2);
            let worker = Sender::new(pod.clone());
            tokio::spawn(worker::run(kubelet.clone(), worker.subscribe(), address));
            workers.insert(pod.metadata.uid.clone(), worker);
        }
    })
    .await;
}
