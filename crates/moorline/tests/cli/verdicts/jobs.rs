//! Jobs and bare pods.

use moorline_testbed::MISSING_IMAGE;
use moorline_testbed::tiers::{SIDECARS, server_lacks};
use serde_json::{Value, json};

use super::objects::*;
use super::story::*;
use crate::support::Project;

#[test]
fn a_job_passes_only_on_completing_unless_starting_is_said_to_be_enough() {
    let project = Project::new("job");
    let endless = |name: &str| job(name, &["sleep=1h", "exit=0"]);
    let mut started = project.begin("started", &[endless("started")], "--jobs started");
    let mut krane = project.begin("krane", &[endless("krane")], KRANE);
    let mut awaited = project.begin("awaited", &[endless("awaited").limited_to("8s")], "");
    let several = job("several", &["sleep=1s", "exit=0"]).with("spec/completions", 2);
    project.ship("several", &[several], "").exits(0);
    assert_eq!(
        project.get("batch/v1", "jobs/several").unwrap()["status"]["succeeded"],
        2
    );
    started.finish().exits(0);
    krane.finish().exits(0);
    awaited
        .finish()
        .exits(70)
        .judges("Job/awaited", "timed-out");
}

#[test]
fn a_failed_job_shows_its_exit_code_and_log_even_if_its_pods_are_removed() {
    let project = Project::new("failed");
    let failing = |name: &str| {
        job(name, &["log=bad schema", "sleep=1s", "exit=5"]).with("spec/backoffLimit", 0)
    };
    let restarted = failing("restarted")
        .with_pod("restartPolicy", "OnFailure")
        .with("spec/backoffLimit", 2);
    let cases = [(failing("once"), ""), (restarted, "")];
    let runs = cases.map(|(job, flags)| {
        (
            name(&job).to_owned(),
            project.begin(name(&job), std::slice::from_ref(&job), flags),
        )
    });
    let slow = job("slow", &["sleep=1h"]).with("spec/activeDeadlineSeconds", 2);
    project
        .ship("slow", &[slow], "")
        .exits(1)
        .judges("Job/slow", "failed")
        .because("JobFailed", "DeadlineExceeded");
    let unpullable = job("unpullable", &[]).with_app("image", MISSING_IMAGE);
    project
        .ship("unpullable", &[unpullable], HASTY)
        .exits(1)
        .judges("Job/unpullable", "failed")
        .because("ImagePull", "not found");
    for (name, mut running) in runs {
        let run = running.finish();
        run.exits(1)
            .judges(&format!("Job/{name}"), "failed")
            .because("Crashing", "code 5");
        run.says(&["FAILED", "| bad schema", "BackoffLimitExceeded"]);
    }
}

#[test]
fn a_job_that_cleans_itself_up_at_once_keeps_its_result() {
    let project = Project::new("ttl");
    let brief = |name: &str, exit: &str| {
        [job(name, &[exit])
            .with("spec/ttlSecondsAfterFinished", 0)
            .with("spec/backoffLimit", 0)]
    };
    let mut bad = project.begin("bad", &brief("bad", "exit=1"), "");
    project
        .ship("good", &brief("good", "exit=0"), "")
        .exits(0)
        .judges("Job/good", "verified");
    bad.finish()
        .exits(1)
        .says(&["FAILED Job/bad", "BackoffLimitExceeded"]);
}

#[test]
fn a_job_that_succeeds_on_a_later_attempt_or_beside_a_sidecar_passes() {
    if server_lacks(SIDECARS) {
        return;
    }
    let project = Project::new("retry");
    let sidecar = container("proxy", &[]).with("restartPolicy", "Always");
    let set = [
        job("retried", &["sleep=1s", "exit=1", "times=1", "exit=0"])
            .with_pod("restartPolicy", "OnFailure"),
        job("proxied", &["sleep=1s", "exit=0"]).with_pod("initContainers", json!([sidecar])),
    ];
    let run = project.ship("app", &set, "--strict");
    run.exits(0)
        .judges("Job/retried", "verified")
        .noting("exited with code 1");
    assert_eq!(
        run.judges("Job/proxied", "verified").json["notes"],
        json!([])
    );
}

#[test]
fn a_suspended_job_is_unverified_and_runs_when_it_is_released() {
    let project = Project::new("suspend");
    let task = |suspend: bool| [job("task", &["exit=0"]).with("spec/suspend", suspend)];
    project
        .ship("app", &task(true), "")
        .exits(0)
        .judges("Job/task", "unverified")
        .because("Suspended", "has not run");
    project.ship("app", &task(true), "--strict").exits(1);
    project.ship("app", &task(false), "--strict").exits(0);
    assert_eq!(
        project.get("batch/v1", "jobs/task").unwrap()["status"]["succeeded"],
        1
    );
}

#[test]
fn a_migration_that_is_deleted_or_evicted_half_way_fails_and_holds_back_the_workloads() {
    for (is_evicted, reason) in [(false, "Superseded"), (true, "Evicted")] {
        let project = Project::new("halfway");
        let set = [
            pod("migrate", &["log=migrating", "sleep=1h", "exit=0"]),
            deployment("web", &[]),
        ];
        let mut running = project.begin("app", &set, "");
        running.wait_for_stderr("| migrating");
        if is_evicted {
            project.cluster().evict_pod(project.namespace(), "migrate");
        } else {
            project
                .cluster()
                .delete(&project.namespace().path("v1", "pods/migrate"));
        }
        running
            .finish()
            .exits(1)
            .judges("Pod/migrate", "failed")
            .because(reason, "");
        assert_eq!(project.get("apps/v1", "deployments/web"), None);
    }
}

#[test]
fn a_bare_pod_that_is_a_server_passes_when_ready_and_is_made_again_if_deleted() {
    let project = Project::new("server");
    let server = pod("cache", &[]).with_pod("restartPolicy", Value::Null);
    let set = [server.with_app("readinessProbe", probe()).limited_to("1m")];
    for _ in 0..2 {
        project
            .ship("app", &set, "--strict")
            .exits(0)
            .judges("Pod/cache", "verified");
        project.kubectl("delete pod cache", "");
    }
}
