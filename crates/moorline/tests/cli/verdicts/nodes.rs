//! What the cluster does to pods is not the release's fault.

use std::sync::LazyLock;

use moorline_testbed::tiers::{DEAD_NODES_COUNT, server_lacks};
use moorline_testbed::{ControlPlane, Node, Options};
use serde_json::{Value, json};

use super::objects::*;
use super::story::*;
use crate::support::Project;

/// Each test brings its own pool of nodes, and keeps its pods there.
static PLANE: LazyLock<ControlPlane> = LazyLock::new(|| {
    ControlPlane::start(Options {
        nodes: 0,
        ..Options::default()
    })
    .unwrap()
});

fn add_node(name: &str) {
    let (pool, _) = name.split_once('-').unwrap();
    PLANE.add_node(&Node::named(name).label("pool", pool));
}

fn in_pool(workload: Value, pool: &str) -> Value {
    workload.with_pod("nodeSelector", json!({"pool": pool}))
}

#[test]
fn an_unschedulable_pod_is_shown_and_waited_for_until_a_node_arrives() {
    let project = Project::on(&PLANE, "arrives");
    let set = |name: &str| in_pool(deployment(name, &[]), "late");
    let mut running = project.begin("app", &[set("web")], "--failure-grace 0s");
    running.wait_for_stderr("no node can take the pod");
    let run = project.ship(
        "impatient",
        &[set("impatient").limited_to("5s")],
        "--failure-grace 0s",
    );
    run.exits(70)
        .judges("Deployment/impatient", "timed-out")
        .because("Unschedulable", "no node");
    add_node("late-1");
    running.finish().exits(0);
}

#[test]
fn an_evicted_pod_whose_replacement_is_ready_fails_nothing_and_its_node_is_named() {
    for flags in ["--failure-grace 0s", KRANE] {
        let project = Project::new("evicted");
        let mut running = project.begin("app", &[gated(deployment("web", &[]))], flags);
        let first = project.await_pod("web", is_running);
        project
            .cluster()
            .evict_pod(project.namespace(), name(&first));
        project.admit(&project.await_pod("web", is_running), true);
        let note = format!(
            "evicted from node {}",
            first["spec"]["nodeName"].as_str().unwrap()
        );
        running
            .finish()
            .exits(0)
            .judges("Deployment/web", "verified")
            .noting(&note);
    }
}

#[test]
fn a_lost_node_is_named_and_its_pod_is_waited_for() {
    let project = Project::on(&PLANE, "lost");
    add_node("lost-1");
    let web = in_pool(deployment("web", &[]), "lost");
    let mut running = project.begin("app", &[web, gate()], "--failure-grace 0s");
    running.wait_for_stderr("verified   Deployment/web");
    PLANE.set_node_ready("lost-1", false);
    running.wait_for_stderr("node lost-1 is not ready");
    project.open_gate();
    add_node("lost-2");
    project.kubectl("delete pods --all --wait=false", "");
    running
        .finish()
        .exits(0)
        .judges("Deployment/web", "verified")
        .noting("node lost-1");
}

#[test]
fn a_daemon_set_skips_and_lists_nodes_that_go_away_mid_rollout() {
    for (pool, flags) in [("own", ""), ("krane", KRANE)] {
        let project = Project::on(&PLANE, "daemons");
        let nodes = ["stays", "deleted", "cordoned", "down"].map(|fate| format!("{pool}-{fate}"));
        nodes.iter().for_each(|node| add_node(node));
        let agent = in_pool(gated(workload("DaemonSet", "agent", &[])), pool);
        let mut running = project.begin("app", &[agent, gate()], flags);
        let pods = nodes.each_ref().map(|node| {
            project.await_pod("agent", |pod| {
                is_running(pod) && pod["spec"]["nodeName"] == *node
            })
        });
        project.admit(&pods[0], true);
        project.open_gate();
        running.wait_for_stderr(if flags == KRANE {
            "Service/gate"
        } else {
            "verified   Service/gate"
        });
        PLANE.remove_node(&nodes[1]);
        PLANE.cordon(&nodes[2]);
        PLANE.set_node_ready(&nodes[3], false);
        let run = running.finish();
        for node in &nodes[1..] {
            run.exits(0)
                .judges("DaemonSet/agent", "verified")
                .noting(node);
        }
    }
}

#[test]
fn a_daemon_set_names_the_dead_node_that_holds_it_up_and_passes_when_it_may_go_past() {
    if server_lacks(DEAD_NODES_COUNT) {
        return;
    }
    let project = Project::on(&PLANE, "down");
    ["past-1", "past-2"].into_iter().for_each(add_node);
    let agent = |version: &str| in_pool(workload("DaemonSet", "agent", &[version]), "past");
    project.ship("app", &[agent("v1")], "").exits(0);
    // The controller may have known only one of the nodes by then.
    project.until("apps/v1", "daemonsets/agent", |set| {
        set["status"]["numberReady"] == 2
    });
    PLANE.set_node_ready("past-1", false);
    // The node's taint does not make the controller count again, and a change to the set does.
    let (path, mut nudges) = (project.namespace().path("apps/v1", "daemonsets/agent"), 0..);
    moorline_testbed::wait_for("the controller to see the taint", || {
        let nudge = json!({"metadata": {"annotations": {"nudge": nudges.next()?.to_string()}}});
        (PLANE.patch(&path, &nudge)["status"]["numberMisscheduled"] == 1).then_some(())
    });
    project.await_pod("agent", |pod| {
        let mut conditions = pod["status"]["conditions"].as_array().unwrap().iter();
        conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "False")
    });
    // The controllers share one view of pods. Once it has a later pod, it has that news too.
    project
        .ship("later", &[in_pool(deployment("later", &[]), "past")], "")
        .exits(0);
    project
        .begin("app", &[agent("v2")], "")
        .wait_for_stderr("node past-1 is down, and counts against maxUnavailable")
        .signal("TERM")
        .finish()
        .exits(143);
    let roomy = agent("v2").with("spec/updateStrategy/rollingUpdate/maxUnavailable", 2);
    project
        .ship("app", &[roomy], "")
        .exits(0)
        .judges("DaemonSet/agent", "verified")
        .noting("past-1");
}

#[test]
fn a_daemon_set_that_crashes_on_one_node_fails_and_names_it() {
    let project = Project::new("onenode");
    let agent = workload("DaemonSet", "agent", &["exit=1", "on-node=node-2"]);
    let run = project.ship("app", &[agent], HASTY);
    assert_eq!(
        run.exits(1).judges("DaemonSet/agent", "failed").problem()["node"],
        "node-2"
    );
}
