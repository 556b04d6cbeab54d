//! The stand-in reports what a real kubelet reports.

use moorline_testbed::{APP_IMAGE, Cluster, MISSING_IMAGE, real_kubelet, shared, wait_for};
use serde_json::{Value, json};

use crate::pods::{app, container, event, has_phase, is_ready, log, start, waits_for};

/// Fields whose presence must agree, but whose values cannot.
const VARYING: [&str; 11] = [
    "containerID",
    "finishedAt",
    "hostIP",
    "imageID",
    "ip",
    "lastTransitionTime",
    "podIP",
    "restartCount",
    "startTime",
    "startedAt",
    "uid",
];
/// Accounts of resources, which the stand-in does not keep.
const NOT_REPORTED: [&str; 4] = ["allocatedResources", "resources", "user", "volumeMounts"];

#[test]
fn a_healthy_pod() {
    let mut healthy = container(&["log=listening"]);
    healthy["readinessProbe"] = json!({"httpGet": {"port": 8080}, "periodSeconds": 1});
    let mut init = container(&["exit=0"]);
    init["name"] = json!("prepare");
    compare(
        json!({"initContainers": [init], "containers": [healthy]}),
        is_ready,
        &["Created", "Started"],
    );
}

#[test]
fn a_crash_loop() {
    let spec = json!({"containers": [container(&["log=no database", "exit=3"])]});
    compare(spec, waits_for("CrashLoopBackOff"), &["BackOff"]);
}

#[test]
fn an_out_of_memory_kill() {
    let mut greedy = container(&["log=loading", "oom"]);
    greedy["resources"] = json!({"limits": {"memory": "32Mi"}});
    let killed = |pod: &Value| {
        waits_for("CrashLoopBackOff")(pod)
            && app(pod)["lastState"]["terminated"]["reason"] == "OOMKilled"
    };
    compare(json!({"containers": [greedy]}), killed, &["BackOff"]);
}

#[test]
fn a_failing_liveness_probe() {
    let mut stuck = container(&["never-ready"]);
    stuck["livenessProbe"] = json!({"httpGet": {"port": 8080}, "periodSeconds": 1});
    compare(
        json!({"containers": [stuck]}),
        waits_for("CrashLoopBackOff"),
        &["Killing"],
    );
}

#[test]
fn a_missing_program() {
    let spec =
        json!({"containers": [{"name": "app", "image": APP_IMAGE, "command": ["/missing"]}]});
    compare(spec, waits_for("RunContainerError"), &["Created"]);
}

#[test]
fn a_pull_error_that_clears() {
    let spec = json!({"containers": [{"name": "app", "image": "registry.test/flaky:parity"}]});
    compare(spec, is_ready, &["Pulling"]);
}

#[test]
fn the_previous_log_is_gone_while_the_status_shows_a_later_exit() {
    let Some(real) = real_kubelet() else { return };
    for cluster in [shared(), real] {
        let namespace = cluster.namespace("parity");
        let pod = start(
            cluster,
            &namespace,
            "pod",
            json!({"containers": [container(&["log=boom", "exit=3"])]}),
        );
        for answer in [
            "unable to retrieve container logs for containerd://",
            "boom\n",
        ] {
            wait_for(answer, || {
                log(cluster, &pod, "previous=true")
                    .starts_with(answer)
                    .then_some(())
            });
        }
    }
}

#[test]
fn a_missing_image() {
    let spec = json!({"containers": [{"name": "app", "image": MISSING_IMAGE}]});
    compare(
        spec,
        waits_for("ImagePullBackOff"),
        &["Pulling", "BackOff", "Failed"],
    );
}

#[test]
fn an_image_that_may_not_be_pulled() {
    let spec = json!({"containers": [{"name": "app", "image": MISSING_IMAGE, "imagePullPolicy": "Never"}]});
    compare(
        spec,
        waits_for("ErrImageNeverPull"),
        &["ErrImageNeverPull", "Failed"],
    );
}

#[test]
fn a_malformed_image_name() {
    let spec = json!({"containers": [{"name": "app", "image": "registry.test/App:1"}]});
    compare(spec, waits_for("InvalidImageName"), &["InspectFailed"]);
}

#[test]
fn a_missing_secret() {
    let mut needy = container(&[]);
    needy["envFrom"] = json!([{"secretRef": {"name": "keys"}}]);
    compare(
        json!({"containers": [needy]}),
        waits_for("CreateContainerConfigError"),
        &["Failed"],
    );
}

#[test]
fn a_missing_volume_source() {
    let mut needy = container(&[]);
    needy["volumeMounts"] = json!([{"name": "keys", "mountPath": "/keys"}]);
    let spec = json!({"containers": [needy], "volumes": [{"name": "keys", "secret": {"secretName": "keys"}}]});
    compare(spec, waits_for("ContainerCreating"), &["FailedMount"]);
}

#[test]
fn a_run_once_pod_that_succeeds() {
    let spec = json!({"restartPolicy": "Never", "containers": [container(&["lines=2", "exit=0"])]});
    compare(
        spec,
        |pod| has_phase("Succeeded")(pod) && has_no_sandbox(pod),
        &["Started"],
    );
}

#[test]
fn a_run_once_pod_that_fails() {
    let spec =
        json!({"restartPolicy": "Never", "containers": [container(&["log=no table", "exit=4"])]});
    compare(
        spec,
        |pod| has_phase("Failed")(pod) && has_no_sandbox(pod),
        &["Started"],
    );
}

fn has_no_sandbox(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| {
        condition["type"] == "PodReadyToStartContainers" && condition["status"] == "False"
    })
}

/// Runs a pod on both tiers until it has `settled`, and compares its whole status, its log and the
/// first event with each of these `reasons`.
fn compare(spec: Value, settled: impl Fn(&Value) -> bool + Sync, reasons: &[&str]) {
    let Some(real) = real_kubelet() else { return };
    let observe = |cluster: &Cluster| {
        let namespace = cluster.namespace("parity");
        let path = start(cluster, &namespace, "pod", spec.clone());
        let mut pod = cluster.wait_until(&path, &settled);
        let events: Vec<_> = reasons
            .iter()
            .map(|reason| event(cluster, &namespace, "pod", reason))
            .collect();
        // A container that restarts is for a moment without the log that its status names.
        let log = wait_for("its log", || {
            let [first, second] = [(); 2].map(|()| log(cluster, &path, ""));
            let is_gone = ["failed to try resolving", "unable to retrieve"]
                .iter()
                .any(|start| first.starts_with(start));
            (!is_gone && first == second).then_some(first)
        });
        let mut seen = json!({"status": pod["status"].take(), "events": events, "log": log});
        normalise(&mut seen);
        let text = format!("{seen:#}").replace(namespace.name(), "NAMESPACE");
        text.replace(pod["metadata"]["uid"].as_str().unwrap(), "UID")
    };
    let (stand_in, real) = std::thread::scope(|scope| {
        let stand_in = scope.spawn(|| observe(shared()));
        let real = observe(real);
        (stand_in.join().unwrap(), real)
    });
    assert!(
        stand_in == real,
        "the stand-in:\n{stand_in}\nthe real kubelet:\n{real}"
    );
}

fn normalise(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !NOT_REPORTED.contains(&name.as_str()));
            for (name, value) in fields {
                if VARYING.contains(&name.as_str()) && *value != "" && *value != 0 {
                    *value = json!("varies");
                }
                normalise(value);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(normalise),
        // Which back-off is caught depends on timing.
        Value::String(text) if text.starts_with("back-off ") => {
            *text = format!("back-off {}", text.splitn(3, ' ').last().unwrap());
        }
        // The wording after this depends on the version of runc.
        Value::String(text) if text.contains("/missing: ") => {
            *text = text.split("OCI runtime").next().unwrap().to_owned();
        }
        _ => {}
    }
}
