//! Starting, using and ending a control plane.

use moorline_testbed::{Cluster, ControlPlane, Node, Options, shared};
use serde_json::json;

use crate::pods::{app, container, is_ready, start};

#[test]
fn a_named_user_has_no_rights_and_a_token_names_its_account() {
    let (cluster, namespace) = (shared(), shared().namespace("rights"));
    let mut kubectl = cluster.command(cluster.program("kubectl"));
    let refused = kubectl
        .env("KUBECONFIG", cluster.user_kubeconfig("visitor"))
        .args(["get", "pods"])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("User \"visitor\" cannot list"));
    let token = cluster.service_account_token(&namespace, "robot");
    let review = cluster.create(
        "/apis/authentication.k8s.io/v1/tokenreviews",
        &json!({"spec": {"token": token}}),
    );
    assert_eq!(
        review["status"]["user"]["username"],
        format!("system:serviceaccount:{namespace}:robot")
    );
}

#[test]
fn commands_inherit_only_the_path() {
    let output = shared().command("env").output().unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    let mut names: Vec<_> = output
        .lines()
        .map(|line| line.split_once('=').unwrap().0)
        .collect();
    names.sort();
    assert_eq!(names, ["HOME", "KUBECONFIG", "LANG", "PATH"]);
    assert!(output.contains(&format!("HOME={}", shared().folder().display())));
}

#[test]
fn an_owned_control_plane_survives_a_restart_and_a_lost_node() {
    let plane = ControlPlane::start(Options {
        nodes: 1,
        audit_log: true,
        ..Options::default()
    })
    .unwrap();
    let folder = plane.folder().to_owned();
    plane.restart_api_server();
    plane.add_node(&Node::named("bad").label("disk", "ssd"));
    let namespace = plane.namespace("nodes");
    let on =
        |node| json!({"nodeName": node, "containers": [container(&["exit=1", "on-node=bad"])]});
    let spared = start(&plane, &namespace, "spared", on("node-1"));
    let hit = start(&plane, &namespace, "hit", on("bad"));
    plane.wait_until(&hit, |pod| app(pod)["restartCount"].as_u64() > Some(0));
    assert_eq!(app(&plane.wait_until(&spared, is_ready))["restartCount"], 0);

    plane.set_node_ready("node-1", false);
    plane.wait_until(&spared, |pod| !is_ready(pod));
    plane.set_node_ready("node-1", true);
    plane.wait_until(&spared, is_ready);

    Cluster::attach(&folder)
        .unwrap()
        .kubectl(&["get", "--raw", "/version"]);
    moorline_testbed::wait_for("the audit entry", || {
        plane
            .audit_log()
            .into_iter()
            .find(|entry| entry["requestURI"] == "/version")
    });
    assert!(
        plane
            .audit_log()
            .iter()
            .all(|entry| entry["user"]["username"] != "kubelet")
    );
    drop(namespace);
    drop(plane);
    assert!(!folder.exists());
}
