//! Hooks in plain manifests, by our annotations and by Argo CD's.

use serde_json::json;

use super::charts::hooks_of;
use super::fixtures::{generated, job, meddle, with_spec};
use super::{Findings, NONE, Sets, uid};
use crate::support::manifests::{config_map, deployment, gate, with_metadata};
use crate::support::{Launch, Project};

fn argo(manifest: &str, phase: &str, wave: i32) -> String {
    let line = format!(
        "annotations: {{argocd.argoproj.io/hook: {phase}, argocd.argoproj.io/sync-wave: '{wave}'}}"
    );
    with_metadata(manifest, &line)
}

fn ours(manifest: &str, events: &str) -> String {
    with_metadata(
        manifest,
        &format!("annotations: {{moorline.dev/hook: '{events}'}}"),
    )
}

#[test]
fn argos_phases_run_in_their_order_and_only_for_a_change() {
    let project = Project::new("argo-hooks");
    let set = |version: &str| {
        argo(&generated(&job("a-", &["exit=0"])), "PreSync", 0)
            + &argo(&config_map("b", "1"), "PreSync", 0)
            + &argo(&config_map("beside", "1"), "Sync", -1)
            + &argo(&config_map("after", "1"), "PostSync", 0)
            + &argo(&config_map("alarm", "1"), "SyncFail", 0)
            + &argo(&config_map("skipped", "1"), "Skip", 0)
            + &deployment("web", 1, &[version])
    };
    let run = project.deploy("", &set("one"));
    run.exits(0).says(&[
        "ConfigMap/b",
        "Job/a-",
        "ConfigMap/beside",
        "Deployment/web",
        "ConfigMap/after",
    ]);
    assert_eq!(project.names("v1", "configmaps"), ["after", "b", "beside"]);
    assert_eq!(project.deploy("", &set("one")).exits(0).written(), NONE);

    let failed = project.deploy("--failure-grace 1s", &set("exit=1"));
    assert_eq!(
        hooks_of(failed.exits(1)).last().unwrap(),
        "failure ConfigMap/alarm"
    );
    assert!(!hooks_of(&failed).contains(&"post-upgrade ConfigMap/after".to_owned()));
    assert_eq!(project.names("batch/v1", "jobs").len(), 2);
}

#[test]
fn a_killed_run_is_taken_up_and_no_hook_runs_twice() {
    let project = Project::new("hook-kill");
    let fleeting = with_spec(
        &job("b-fleeting", &["log=begun", "sleep=2s", "exit=0"]),
        "ttlSecondsAfterFinished: 0",
    );
    let set = ours(&job("a-done", &["exit=0"]), "pre-install")
        + &ours(&fleeting, "pre-install")
        + &ours(&config_map("after", "1"), "post-install")
        + &gate();
    let kill_at = |text: &str| {
        let killed = project
            .with_set("deploy", "", &set)
            .start()
            .wait_for_stderr(text)
            .signal("KILL")
            .finish();
        project.kubectl("delete lease moorline.default", "");
        killed
    };
    kill_at("| begun");
    let done = uid(&project.live("batch/v1", "jobs/a-done"));
    project.kubectl(
        "wait --for condition=Complete --timeout 4m job/b-fleeting",
        "",
    );
    kill_at("Service/gate").omits(&["created    Job", "recreated"]);
    moorline_testbed::wait_for("the Job's time to live", || {
        project
            .get("batch/v1", "jobs/b-fleeting")
            .is_none()
            .then_some(())
    });
    project.open_gate();
    assert_eq!(
        hooks_of(project.deploy("", &set).exits(0)),
        ["post-install ConfigMap/after"]
    );
    assert_eq!(uid(&project.live("batch/v1", "jobs/a-done")), done);
}

#[test]
fn a_generated_name_in_the_set_makes_no_passed_hook_run_again() {
    let project = Project::new("hook-generated");
    let set = ours(&job("a-done", &["exit=0"]), "pre-install")
        + &ours(&job("b-fails", &["exit=1"]), "pre-install")
        + &generated(&job("task-", &["exit=0"]));
    project.deploy("", &set).exits(1);
    let again = project.deploy("", &set);
    assert_eq!(hooks_of(again.exits(1)), ["pre-install Job/b-fails"]);
}

#[test]
fn what_a_first_hook_changes_is_planned_for() {
    let project = Project::new("hook-changes");
    let set = |version| {
        ours(
            &job("pause", &["log=begun", "sleep=3s", "exit=0"]),
            "pre-upgrade",
        ) + &config_map("same", "1")
            + &config_map("app", version)
    };
    project.deploy("", &set("1")).exits(0);
    let mut running = project.with_set("deploy", "", &set("2")).start();
    running.wait_for_stderr("| begun").signal("STOP");
    meddle(
        &project,
        "the-hook",
        "configmap/same",
        &json!({"data": {"key": "changed"}}),
    );
    running.signal("CONT").finish().exits(0);
    assert_eq!(project.live("v1", "configmaps/same")["data"]["key"], "1");
}

#[test]
fn a_failed_delete_hook_deletes_nothing_and_an_object_that_becomes_a_hook_is_not_pruned() {
    let project = Project::new("hook-delete");
    let (app, seed) = (config_map("app", "1"), config_map("seed", "1"));
    project.deploy("", &(app.clone() + &seed)).exits(0);
    let set = app + &ours(&seed, "pre-install") + &ours(&job("drain", &["exit=1"]), "pre-delete");
    assert_eq!(project.deploy("", &set).exits(0).ids("pruned"), NONE);
    project.ask("test", "").exits(0).says(&["no test hooks"]);
    project
        .ask("uninstall", "--release default --yes")
        .exits(1)
        .says(&["pre-delete hook", "--no-hooks"]);
    project.ask("status", "").exits(0);
    project
        .ask("uninstall", "--release default --yes --no-hooks")
        .exits(0);
    assert_eq!(project.names("v1", "configmaps"), ["seed"]);
}

#[test]
fn a_rollback_restores_an_object_that_a_failed_deploy_had_written_as_a_hook() {
    let project = Project::new("hook-rollback");
    let app = config_map("app", "1");
    project
        .deploy("", &(app.clone() + &config_map("seed", "1")))
        .exits(0);
    let data = || project.live("v1", "configmaps/seed")["data"].clone();
    let old = data();
    let set = app.clone()
        + &ours(&config_map("seed", "2"), "pre-upgrade")
        + &ours(&job("migrate", &["exit=1"]), "pre-upgrade");
    let failed = project.deploy("--rollback-on-failure", &set);
    assert_eq!(data(), old, "{}", failed.exits(1).stderr);
    project.ask("status", "").exits(0);
}

#[test]
fn status_fails_until_a_revisions_hooks_have_passed() {
    for (phase, event) in [("Sync", "sync"), ("PostSync", "post-install")] {
        let project = Project::new("hook-status");
        let set = |end| config_map("app", "1") + &argo(&job("seed", &[end]), phase, 0);
        project.deploy("", &set("exit=1")).exits(1);
        let status = project.ask("status", "");
        assert_eq!(hooks_of(status.exits(1)), [format!("{event} Job/seed")]);
        project.deploy("", &set("exit=0")).exits(0);
        project.ask("status", "").exits(0);
    }
}
