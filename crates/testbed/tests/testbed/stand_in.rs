//! What the stand-in kubelet reports.

use moorline_testbed::shared;
use serde_json::json;

use crate::pods::{app, container, event, has_phase, is_ready, log, start, waits_for};

#[test]
fn a_deployment_of_an_ordinary_image_rolls_out_and_goes_away() {
    let (cluster, namespace) = (shared(), shared().namespace("rollout"));
    cluster.kubectl(&[
        "-n",
        &namespace,
        "create",
        "deployment",
        "web",
        "--image=nginx:1.27",
        "--replicas=20",
    ]);
    let web = namespace.path("apps/v1", "deployments/web");
    cluster.wait_until(&web, |web| web["status"]["availableReplicas"] == 20);
    cluster.delete(&web);
    cluster.wait_until(&namespace.path("v1", "pods"), |pods| {
        pods["items"] == json!([])
    });
}

#[test]
fn a_container_settles_after_its_crashes_and_keeps_the_previous_log() {
    let (cluster, namespace) = (shared(), shared().namespace("settle"));
    let spec = json!({"containers": [container(&["log=start", "exit=3", "times=2", "log=up"])]});
    let pod = start(cluster, &namespace, "web", spec);
    let settled = cluster.wait_until(&pod, |pod| app(pod)["restartCount"] == 2 && is_ready(pod));
    assert_eq!(app(&settled)["lastState"]["terminated"]["exitCode"], 3);
    assert_eq!(log(cluster, &pod, "previous=true"), "start\n");
    assert_eq!(log(cluster, &pod, ""), "start\nup\n");
    assert!(
        event(cluster, &namespace, "web", "BackOff")
            .starts_with("Back-off restarting failed container app")
    );
}

#[test]
fn init_containers_and_sidecars_run_in_order() {
    let (cluster, namespace) = (shared(), shared().namespace("init"));
    let spec = |code: &str| {
        json!({
            "restartPolicy": "Never",
            "initContainers": [
                {"name": "sidecar", "image": "envoy:1", "restartPolicy": "Always"},
                {"name": "prepare", "image": "busybox", "args": [code]},
            ],
            "containers": [container(&["exit=0"])],
        })
    };
    let good = start(cluster, &namespace, "good", spec("exit=0"));
    let bad = start(cluster, &namespace, "bad", spec("exit=2"));
    let good = cluster.wait_until(&good, has_phase("Succeeded"));
    assert!(good["status"]["initContainerStatuses"][0]["state"]["terminated"].is_object());
    assert!(waits_for("PodInitializing")(
        &cluster.wait_until(&bad, has_phase("Failed"))
    ));
}

#[test]
fn probes_decide_readiness_and_restarts() {
    let (cluster, namespace) = (shared(), shared().namespace("probes"));
    let probed = |name, probe: &str, word| {
        let mut container = container(&[word]);
        container[probe] = json!({"httpGet": {"port": 8080}, "periodSeconds": 1});
        start(
            cluster,
            &namespace,
            name,
            json!({"containers": [container]}),
        )
    };
    let slow = probed("slow", "readinessProbe", "ready-after=2s");
    let never = probed("never", "readinessProbe", "never-ready");
    let dead = probed("dead", "livenessProbe", "never-ready");
    cluster.wait_until(&slow, is_ready);
    cluster.wait_until(&dead, |pod| app(pod)["restartCount"].as_u64() > Some(0));
    assert!(event(cluster, &namespace, "never", "Unhealthy").starts_with("Readiness probe failed"));
    assert!(!is_ready(&cluster.wait_until(&never, has_phase("Running"))));
}

#[test]
fn faults_clear_when_their_cause_does() {
    let (cluster, namespace) = (shared(), shared().namespace("clear"));
    let flaky = json!({"containers": [{"name": "app", "image": "registry.test/flaky:1"}]});
    let flaky = start(cluster, &namespace, "flaky", flaky);
    let mut needy = container(&[]);
    needy["envFrom"] = json!([{"secretRef": {"name": "keys"}}]);
    needy["volumeMounts"] = json!([{"name": "settings", "mountPath": "/settings"}]);
    let spec = json!({"containers": [needy], "volumes": [{"name": "settings", "configMap": {"name": "settings"}}]});
    let needy = start(cluster, &namespace, "needy", spec);
    assert!(
        event(cluster, &namespace, "needy", "FailedMount")
            .ends_with("configmap \"settings\" not found")
    );
    cluster.create(
        &namespace.path("v1", "configmaps"),
        &json!({"metadata": {"name": "settings"}}),
    );
    cluster.wait_until(&needy, waits_for("CreateContainerConfigError"));
    cluster.create(
        &namespace.path("v1", "secrets"),
        &json!({"metadata": {"name": "keys"}}),
    );
    cluster.wait_until(&needy, is_ready);
    cluster.wait_until(&flaky, is_ready);
    event(cluster, &namespace, "flaky", "Failed");
}

#[test]
fn logs_can_be_followed_tailed_and_resumed() {
    let (cluster, namespace) = (shared(), shared().namespace("logs"));
    let spec = json!({"restartPolicy": "Never", "containers": [container(&["lines=2", "sleep=2s", "log=done", "exit=0"])]});
    let pod = start(cluster, &namespace, "task", spec);
    cluster.wait_until(&pod, |pod| app(pod)["containerID"].is_string());
    assert_eq!(log(cluster, &pod, "follow=true"), "line 1\nline 2\ndone\n");
    let last = log(cluster, &pod, "tailLines=1&timestamps=true");
    let (time, text) = last.split_once(' ').unwrap();
    assert_eq!(text, "done\n");
    assert_eq!(log(cluster, &pod, &format!("sinceTime={time}")), "done\n");
    assert!(log(cluster, &pod, "previous=true").contains("previous terminated container"));
}

#[test]
fn an_evicted_pod_fails_with_the_reason() {
    let (cluster, namespace) = (shared(), shared().namespace("evict"));
    let pod = start(
        cluster,
        &namespace,
        "web",
        json!({"containers": [container(&[])]}),
    );
    cluster.wait_until(&pod, is_ready);
    cluster.evict_pod(&namespace, "web");
    assert_eq!(cluster.get(&pod).unwrap()["status"]["reason"], "Evicted");
}
