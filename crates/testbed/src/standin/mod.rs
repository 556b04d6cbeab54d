//! A stand-in for the kubelet. It runs nothing, and reports what a kubelet would.
//!
//! `pod` and `container` decide, from a pod's spec and the time; `worker` does their I/O.

mod container;
mod events;
mod image;
mod logs;
mod pod;
mod probe;
mod run;
mod sources;
mod spec;
mod watch;
mod worker;

use std::collections::{BTreeMap, BTreeSet, HashMap};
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
    /// Whether each of its nodes is up.
    nodes: Sender<BTreeMap<String, bool>>,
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
        nodes: Sender::default(),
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
    let entry = |node: &Node| {
        let state = node.metadata.annotations.get(STATE_ANNOTATION)?;
        Some((node.metadata.name.clone(), state == "up"))
    };
    watch::follow(&kubelet.client, "/api/v1/nodes?", |change| {
        kubelet.nodes.send_if_modified(|nodes| match change {
            Change::Listed(listed) => {
                *nodes = listed.iter().filter_map(entry).collect();
                true
            }
            Change::Written(node) => {
                entry(&node).is_some_and(|(name, up)| nodes.insert(name, up) != Some(up))
            }
            Change::Deleted(node) => nodes.remove(&node.metadata.name).is_some(),
        });
    })
    .await;
}

async fn renew_leases(kubelet: Arc<Kubelet>) {
    let mut nodes = kubelet.nodes.subscribe();
    loop {
        let states = nodes.borrow_and_update().clone();
        for (node, _) in states.iter().filter(|(_, up)| **up) {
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
