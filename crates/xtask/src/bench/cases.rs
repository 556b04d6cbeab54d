//! The situations that are measured.

use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use moorline_testbed::proxy::Relay;
use moorline_testbed::{APP_IMAGE, Cluster, unique_name};
use serde_json::{Value, json};

use super::app::{self, App};
use super::contender::{Bench, Tool, wait_for_quiet};
use super::floor;
use super::results::{Results, Run};

/// A set of objects in some surroundings.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Case {
    pub(super) objects: usize,
    pub(super) name: &'static str,
}

pub(super) const SMALL: Case = Case {
    objects: 10,
    name: "10 objects",
};
pub(super) const LARGE: Case = Case {
    objects: 1000,
    name: "1,000 objects",
};
pub(super) const HUGE: Case = Case {
    objects: 10_000,
    name: "10,000 objects",
};
pub(super) const CROWDED: Case = Case {
    objects: 10,
    name: "10 objects, crowded",
};
pub(super) const DISTANT: Case = Case {
    objects: 100,
    name: "100 objects, +50 ms",
};

pub(super) const CHART: Case = Case {
    objects: 100,
    name: "Chart of 100 objects",
};

pub(super) const PROJECT: Case = Case {
    objects: 1000,
    name: "20 releases of 50",
};
pub(super) const LARGE_PROJECT: Case = Case {
    objects: 10_000,
    name: "200 releases of 50",
};

const ADDED_ROUND_TRIP: Duration = Duration::from_millis(50);
const CROWD: usize = 5000;
const CRDS: usize = 200;

/// Gives each tool a first deploy, a deploy with no change and one with a changed Deployment.
pub(super) fn compare(
    bench: &Bench<'_>,
    tools: &[Tool],
    case: Case,
    rounds: u32,
    results: &mut Results,
) -> Result<()> {
    for round in 0..rounds {
        // Another tool goes first in each round, since the cluster grows as they run.
        for tool in tools.iter().cycle().skip(round as usize).take(tools.len()) {
            three_runs(bench, *tool, case, &namespace(bench.cluster), results)?;
        }
    }
    Ok(())
}

pub(super) fn distant(
    bench: &Bench<'_>,
    tools: &[Tool],
    rounds: u32,
    results: &mut Results,
) -> Result<()> {
    let relay = Relay::start(bench.cluster, ADDED_ROUND_TRIP);
    let bench = &Bench {
        kubeconfig: relay.kubeconfig(),
        ..bench.clone()
    };
    compare(bench, tools, DISTANT, rounds, results)
}

pub(super) fn crowded(bench: &Bench<'_>, rounds: u32, results: &mut Results) -> Result<()> {
    let (cluster, namespace) = (bench.cluster, namespace(bench.cluster));
    let pod =
        json!({"schedulerName": "none", "containers": [{"name": "other", "image": APP_IMAGE}]});
    create_many(
        cluster,
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        CRDS,
        crd,
    );
    let metadata = |index: usize| json!({"name": format!("other-{index}"), "labels": {"app": format!("other-{}", index / 10)}});
    create_many(
        cluster,
        &format!("/api/v1/namespaces/{namespace}/pods"),
        CROWD,
        |index| json!({"metadata": metadata(index), "spec": pod}),
    );
    let secret =
        |index| json!({"metadata": metadata(index), "stringData": {"token": "x".repeat(1000)}});
    create_many(
        cluster,
        &format!("/api/v1/namespaces/{namespace}/secrets"),
        CROWD,
        secret,
    );
    // The garbage collector starts a watch on each new kind within 30 s.
    thread::sleep(Duration::from_secs(35));
    for _ in 0..rounds {
        three_runs(bench, Tool::Moorline, CROWDED, &namespace, results)?;
        for (kinds, label) in [
            ("deployments,services,configmaps", "moorline.dev/release"),
            ("secrets", "moorline.dev/record"),
        ] {
            cluster.kubectl(&[
                "delete",
                kinds,
                "--selector",
                label,
                "--namespace",
                &namespace,
                "--cascade=foreground",
            ]);
        }
    }
    Ok(())
}

/// From the moment a watch shows the pod ready to Moorline's exit, so the controllers' part is in it.
pub(super) fn exit_delay(bench: &Bench<'_>, rounds: u32, results: &mut Results) -> Result<()> {
    let folder = tempfile::tempdir()?;
    App {
        objects: SMALL.objects,
        revision: 1,
        behaviour: "ready-after=2s",
    }
    .write(folder.path())?;
    for _ in 0..rounds {
        let namespace = namespace(bench.cluster);
        wait_for_quiet();
        let (kubeconfig, pods) = (
            bench.cluster.kubeconfig(),
            format!("/api/v1/namespaces/{namespace}/pods"),
        );
        let watcher = thread::spawn(move || {
            let is_ready = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] == true;
            floor::with_client(&kubeconfig, async |client| {
                floor::watch(&client, &pods, is_ready)
                    .await
                    .map(|()| Instant::now())
            })
        });
        let mut deploy = bench.cluster.command(&bench.moorline);
        let status = deploy
            .args(["deploy", &namespace, "-f", app::YAML, "--stable-for=0s"])
            .current_dir(folder.path())
            .stderr(Stdio::null())
            .status()?;
        let exited = Instant::now();
        ensure!(status.success(), "the deploy failed ({status})");
        let ready = watcher
            .join()
            .map_err(|_| anyhow!("the watch panicked"))??;
        results
            .exit_delays
            .push(exited.saturating_duration_since(ready).as_secs_f64());
    }
    Ok(())
}

fn three_runs(
    bench: &Bench<'_>,
    tool: Tool,
    case: Case,
    namespace: &str,
    results: &mut Results,
) -> Result<()> {
    for (run, revision) in [(Run::First, 1), (Run::NoChange, 1), (Run::OneChange, 2)] {
        let cost = bench.deploy(
            tool,
            App {
                objects: case.objects,
                revision,
                behaviour: "log=serving",
            },
            namespace,
        )?;
        println!(
            "{}, {run}, {tool:?}: {:.3} s, {} requests",
            case.name, cost.seconds, cost.requests
        );
        results.add(case, run, tool, cost);
    }
    Ok(())
}

/// It is never deleted, since that would load the control plane during later runs.
pub(super) fn namespace(cluster: &Cluster) -> String {
    let name = unique_name("bench");
    crate::cluster::create_namespace(cluster, &name);
    name
}

fn create_many(
    cluster: &Cluster,
    collection: &str,
    count: usize,
    object: impl Fn(usize) -> Value + Sync,
) {
    const THREADS: usize = 8;
    thread::scope(|scope| {
        for first in 0..THREADS {
            let object = &object;
            scope.spawn(move || {
                (first..count)
                    .step_by(THREADS)
                    .for_each(|index| drop(cluster.create(collection, &object(index))))
            });
        }
    });
}

fn crd(index: usize) -> Value {
    let (group, plural) = (
        format!("group{}.example.com", index / 5),
        format!("things{index}"),
    );
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": plural, "kind": format!("Thing{index}")},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}
