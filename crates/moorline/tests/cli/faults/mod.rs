//! Credentials, rights, the lock, signals, and a server or network that misbehaves.

mod keys;
mod kubeconfigs;
mod lock;
mod oidc;
mod patience;
mod plugins;
mod rights;
mod seeded;
mod server;
mod signals;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use moorline_testbed::{Cluster, wait_for};
use serde_json::{Value, json};

use crate::support::manifests::config_map;
use crate::support::{Launch, Project, Run, Running};

const LEASE: (&str, &str) = ("coordination.k8s.io/v1", "leases/moorline.default");

/// `docs/testing.md` describes the method.
#[test]
fn seeded() {
    seeded::run_seeds();
}

/// A run that a proxy's policy can send signals to.
#[derive(Clone, Default)]
struct Victim(Arc<Mutex<Option<Running>>>);

impl Victim {
    fn run(&self, command: &mut Command) -> Run {
        // Locked while it starts, so that its first request finds it here.
        let mut slot = self.0.lock().unwrap();
        *slot = Some(command.start());
        drop(slot);
        wait_for("the command to end", || {
            let mut slot = self.0.lock().unwrap();
            let running = slot.as_mut().unwrap();
            running.has_ended().then(|| running.finish())
        })
    }

    fn signal(&self, name: &str) {
        let mut slot = self.0.lock().unwrap();
        let running = slot.as_mut().unwrap();
        if !running.has_ended() {
            running.signal(name);
        }
    }
}

/// Deploys `set.yaml`.
fn deploy(project: &Project, kubeconfig: &Path, flags: &str) -> Command {
    let mut command = project.moorline(&format!("deploy NS CTX -f set.yaml {flags}"));
    command.env("KUBECONFIG", kubeconfig);
    command
}

/// A kubeconfig for `server`, with the cluster's authority and this `user` entry.
fn kubeconfig(project: &Project, server: &str, user: Value) -> PathBuf {
    let cluster = project.cluster();
    let credentials = moorline_testbed::Credentials::Token(String::new());
    let mut document = cluster.kubeconfig_json(server, &credentials);
    document["users"][0]["user"] = user;
    project.write("kubeconfig", document.to_string());
    project.path("kubeconfig")
}

/// A project whose `set.yaml` is one ConfigMap.
fn small_project(hint: &str) -> Project<'static> {
    let project = Project::new(hint);
    project.write("set.yaml", config_map("app", "1"));
    project
}

/// Starts a deploy of a set with a gate, and returns once it waits there.
fn held_at_gate(project: &Project, kubeconfig: &Path, flags: &str) -> Running {
    let mut running = deploy(project, kubeconfig, flags).start();
    running.wait_for_stderr("Service/gate");
    running
}

/// Backdates a killed run's Lease, which spares the wait for it to run out.
fn expire_lease(project: &Project) {
    let path = project.namespace().path(LEASE.0, LEASE.1);
    expire(project.cluster(), &path);
}

fn expire(cluster: &Cluster, lease: &str) {
    if cluster.get(lease).is_some() {
        let patch = json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}});
        cluster.patch(lease, &patch);
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
