//! One deploy of a release at a time.

use moorline_testbed::proxy::{Action, Proxy};
use serde_json::json;

use super::{LEASE, deploy, held_at_gate, text};
use crate::support::manifests::{config_map, gate, pod};
use crate::support::{Launch, Project};

#[test]
fn a_second_deploy_waits_and_names_the_holder() {
    let project = Project::new("queue");
    let config = project.cluster().kubeconfig();
    project.write("set.yaml", gate() + &config_map("app", "first"));
    let mut first = held_at_gate(&project, &config, "");
    let holder = text(&project.get(LEASE.0, LEASE.1).unwrap()["spec"]["holderIdentity"]);
    let value = || text(&project.get("v1", "configmaps/app").unwrap()["data"]["key"]);

    project.write("set.yaml", gate() + &config_map("app", "second"));
    // Longer than a Lease lasts without renewal.
    let mut impatient = deploy(&project, &config, "--lock-timeout 18s").start();
    let mut second = deploy(&project, &config, "--lock-timeout 1h").start();
    second.wait_for_stderr(&holder);
    project
        .moorline("deploy NS --release other -f -")
        .input(&config_map("other", "1"))
        .run()
        .exits(0);
    project.moorline("plan NS -f set.yaml").run().exits(0);
    impatient
        .finish()
        .exits(1)
        .says(&["is locked by", &holder, "--lock-timeout"]);
    assert_eq!(value(), "first");

    project.open_gate();
    first.finish().exits(0);
    second.finish().exits(0);
    assert_eq!(value(), "second");
    assert_eq!(project.get(LEASE.0, LEASE.1), None);
}

#[test]
fn the_lock_of_a_killed_run_frees_itself_within_twenty_seconds() {
    let project = Project::new("abandoned");
    let config = project.cluster().kubeconfig();
    project.write("set.yaml", gate());
    let killed = held_at_gate(&project, &config, "").signal("KILL").finish();
    assert!(killed.code.is_none() && project.get(LEASE.0, LEASE.1).is_some());
    project.open_gate();
    deploy(&project, &config, "--lock-timeout 20s")
        .run()
        .exits(0);
}

#[test]
fn a_holder_that_loses_its_lock_stops_writing() {
    let project = Project::new("usurped");
    project.write("set.yaml", config_map("app", "1") + &config_map("old", "1"));
    let config = project.cluster().kubeconfig();
    deploy(&project, &config, "").run().exits(0);

    project.write("set.yaml", config_map("app", "1") + &gate());
    let mut running = held_at_gate(&project, &config, "");
    let path = project.namespace().path(LEASE.0, LEASE.1);
    let usurper = json!({"spec": {"holderIdentity": "the usurper"}});
    project.cluster().patch(&path, &usurper);
    running.finish().exits(1).says(&["the usurper"]);
    assert_eq!(project.names("v1", "configmaps"), ["app", "old"]);
    let lease = project.get(LEASE.0, LEASE.1).unwrap();
    assert_eq!(lease["spec"]["holderIdentity"], "the usurper");
}

/// A frozen process cannot know that its Lease ran out, so it must check before its next write.
#[test]
fn a_holder_that_was_frozen_writes_nothing_when_it_wakes() {
    let project = Project::new("frozen");
    let migration = pod("migrate", &["log=migrating", "sleep=8s", "exit=0"]);
    project.write("set.yaml", migration + &gate());
    let proxy = Proxy::start(project.cluster(), |_| Action::Pass);
    let mut frozen = deploy(&project, &proxy.kubeconfig(), "").start();
    frozen.wait_for_stderr("Pod/migrate").signal("STOP");

    project.write("set.yaml", config_map("app", "1"));
    deploy(
        &project,
        &project.cluster().kubeconfig(),
        "--allow-mass-prune",
    )
    .run()
    .exits(0);
    let before = proxy.requests().len();
    frozen.signal("CONT").finish().exits(1).says(&["lock"]);
    let later = proxy.requests().split_off(before);
    let writes = later
        .iter()
        .filter(|request| request.is_write() && !request.path.contains("/leases"));
    assert_eq!(writes.map(|request| &request.path).next(), None);
}
