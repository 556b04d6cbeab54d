//! What starts when, and what a failure stops.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use moorline_testbed::proxy::{Action, Proxy};
use moorline_testbed::wait_for;

use super::{Platform, outcomes, releases, value};
use crate::sets::fixtures::job;
use crate::support::manifests::{config_map, deployment, gate};
use crate::support::{Launch, Project};

const CRASH: [&str; 3] = ["log=no database", "exit=3", "ready-after=1h"];

#[test]
fn a_release_waits_for_its_needs_and_for_nothing_else_and_a_killed_run_is_resumed() {
    let project = Project::new("needs");
    project.declare(&releases("slow after:slow,quick quick next:quick"));
    project
        .write("slow.yaml", gate())
        .write("quick.yaml", job("migrate", &["exit=0"]));
    project
        .write("after.yaml", config_map("after", "1"))
        .write("next.yaml", config_map("next", "1"));
    let apply = || project.project("apply").start();

    let mut interrupted = apply();
    interrupted.wait_for_stderr("Service/gate");
    wait_for("the release that needs only the quick one", || {
        value(&project, "next")
    });
    interrupted.signal("TERM").finish().exits(143).says(&[
        "slow was interrupted",
        "after",
        "skipped",
    ]);
    let job = project.get("batch/v1", "jobs/migrate").unwrap();

    let mut killed = apply();
    killed.wait_for_stderr("revision 1").signal("KILL").finish();
    assert_eq!(value(&project, "after"), None);

    project.open_gate();
    assert_eq!(
        outcomes(project.json_of("apply").exits(0)),
        "slow verified, after verified, quick verified, next verified"
    );
    assert_eq!(project.get("batch/v1", "jobs/migrate").unwrap(), job);
    project
        .project("apply")
        .run()
        .exits(0)
        .says(&["Nothing was changed"]);
}

#[test]
fn a_release_whose_rights_come_with_an_earlier_one_gets_its_record() {
    let project = Project::new("late-rights");
    project.declare(&releases("rights app:rights"));
    project
        .write("rights.yaml", config_map("rights", "1"))
        .write("app.yaml", config_map("app", "1"));
    let has_rights = AtomicBool::new(false);
    let proxy = Proxy::start(project.cluster(), move |request| {
        if request.is_write() && !request.is_dry_run() && request.path.ends_with("/rights") {
            has_rights.store(true, Ordering::SeqCst);
        }
        match request.path.ends_with("/secrets/moorline.app") && !has_rights.load(Ordering::SeqCst)
        {
            true => Action::status(403),
            false => Action::Pass,
        }
    });
    let mut apply = project.project("apply");
    apply.env("KUBECONFIG", proxy.kubeconfig()).run().exits(0);
    assert!(project.get("v1", "secrets/moorline.app").is_some());
}

#[test]
fn a_plan_that_aged_behind_another_check_is_made_again_only_if_its_objects_have_changed() {
    let project = Project::new("aged");
    project.declare(&releases("quiet meddled slow"));
    for name in ["quiet", "meddled", "slow"] {
        project.write(&format!("{name}.yaml"), config_map(name, "1"));
    }
    let (is_first, is_meddled_with) = (AtomicBool::new(true), Arc::new(AtomicBool::new(false)));
    let may_go_on = is_meddled_with.clone();
    let proxy = Proxy::start(project.cluster(), move |request| {
        if request.is_dry_run() && request.path.ends_with("/slow") {
            wait_for("the meddling", || {
                may_go_on.load(Ordering::SeqCst).then_some(())
            });
            if is_first.swap(false, Ordering::SeqCst) {
                return Action::Delay(Duration::from_secs(21));
            }
        }
        Action::Pass
    });
    let dry_runs = |name: &str| {
        let requests = proxy.requests().into_iter();
        requests
            .filter(|it| it.is_dry_run() && it.path.ends_with(name))
            .count()
    };
    let mut running = project
        .project("apply")
        .env("KUBECONFIG", proxy.kubeconfig())
        .start();
    wait_for("its check", || (dry_runs("/meddled") > 0).then_some(()));
    project.kubectl("create -f -", &config_map("meddled", "theirs"));
    is_meddled_with.store(true, Ordering::SeqCst);
    running.finish().exits(0);
    assert!(dry_runs("/quiet") == 1 && dry_runs("/meddled") > 1);
}

#[test]
fn a_failure_stops_what_needs_it_and_a_rollback_goes_in_reverse() {
    let project = Project::new("failure");
    project.declare(&releases("base web:base front:web far:front other same"));
    let write = |version: &str, args: &[&str]| {
        for name in ["base", "front", "far", "other"] {
            project.write(&format!("{name}.yaml"), config_map(name, version));
        }
        project
            .write("web.yaml", deployment("web", 1, args))
            .write("same.yaml", config_map("same", "1"));
    };
    let values = || {
        ["base", "front", "far", "other"]
            .map(|it| value(&project, it).unwrap())
            .join(" ")
    };
    write("1", &[]);
    project.json_of("apply").exits(0);

    write("2", &CRASH);
    let undone = project.json_of("apply --rollback-on-failure");
    assert_eq!(
        outcomes(undone.exits(1)),
        "base rolled-back, web failed, front skipped, far skipped, other rolled-back, same verified"
    );
    assert_eq!(values(), "1 1 1 1");
    let rollbacks = [0, 1, 4, 5]
        .map(|it| undone.json()["releases"][it]["run"]["rollback"]["outcome"].is_string());
    assert_eq!(rollbacks, [true, true, true, false]);
    let place = |words: [&str; 2]| {
        undone
            .stderr
            .lines()
            .position(|it| it.starts_with(words[0]) && it.contains(words[1]))
            .unwrap()
    };
    assert!(
        place(["web", "rollback verified"]) < place(["base", "undoing"]),
        "{undone}"
    );
    undone.says(&[
        "\nweb failed:\n",
        "no database",
        "RELEASE",
        "it needs web, which did not pass",
        "Failed after",
    ]);

    project.json_of("apply").exits(1);
    assert_eq!(values(), "2 1 1 2");
    // A release of a project is an ordinary one.
    project
        .moorline("rollback NS --release other")
        .run()
        .exits(0);
    assert_eq!(values(), "2 1 1 1");

    let only = project.json_of("apply --only front,other");
    assert_eq!(
        outcomes(only.exits(1)),
        "base verified, web failed, front skipped, other verified"
    );
    write("3", &[]);
    assert_eq!(
        outcomes(project.json_of("apply --only web").exits(0)),
        "base verified, web verified"
    );
    assert_eq!(values(), "2 1 1 2");
}

#[test]
fn more_releases_than_a_connection_has_streams_wait_together() {
    let project = Project::new("many");
    let names = Vec::from_iter((0..60).map(|it| format!("r{it}")));
    for name in &names {
        project.write(
            &format!("{name}.yaml"),
            gate().replace("name: gate", &format!("name: {name}")) + &config_map(name, "1"),
        );
    }
    project.declare(&releases(&names.join(" ")));
    let mut running = project.project("apply").start();
    wait_for("every release's write", || {
        (project.names("v1", "services").len() == names.len()).then_some(())
    });
    running
        .signal("INT")
        .finish()
        .exits(130)
        .says(&["60 releases (60 interrupted)"]);
}
