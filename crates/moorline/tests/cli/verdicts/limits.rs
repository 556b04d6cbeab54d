//! Time limits, and the exit code that only they give.

use super::objects::*;
use super::story::*;
use crate::support::Project;

#[test]
fn steady_progress_renews_a_limit_and_only_the_global_timeout_ends_it() {
    let project = Project::new("steady");
    let slow = |name: &str| [stateful_set(name, 9, &["ready-after=2s"]).limited_to("15s")];
    let mut fixed = project.begin("fixed", &slow("fixed"), "--timeouts krane");
    let mut capped = project.begin("capped", &slow("capped"), "--global-timeout 15s");
    project.ship("steady", &slow("steady"), "").exits(0);
    assert_eq!(
        project.get("apps/v1", "statefulsets/steady").unwrap()["status"]["readyReplicas"],
        9
    );
    fixed
        .finish()
        .exits(70)
        .judges("StatefulSet/fixed", "timed-out");
    capped.finish().exits(70).says(&[
        "TIMED OUT StatefulSet/capped",
        "--global-timeout ran out after 15s",
    ]);
}

#[test]
fn a_progress_deadline_ends_the_wait_and_the_report_names_the_probe() {
    let project = Project::new("deadline");
    let unready = |name: &str| {
        [deployment(name, &["log=warming up", "never-ready"])
            .with("spec/progressDeadlineSeconds", 8)]
    };
    let mut krane = project.begin("krane", &unready("krane"), KRANE);
    let run = project.ship("own", &unready("own"), "");
    run.exits(70)
        .judges("Deployment/own", "timed-out")
        .because("NotReady", "readiness probe");
    run.says(&[
        "TIMED OUT",
        "| warming up",
        "Readiness probe failed",
        "progress deadline: 8s",
    ]);
    krane.finish().exits(70).says(&[
        "TIMED OUT (progress deadline: 8s)",
        "ProgressDeadlineExceeded",
    ]);
}

#[test]
fn a_timeout_beside_a_failure_is_a_failure() {
    let project = Project::new("mixed");
    let late = job("late", &["sleep=3s", "exit=1"]).with("spec/backoffLimit", 0);
    let run = project.ship("app", &[gate().limited_to("1s"), late], "");
    run.exits(1).judges("Job/late", "failed");
    run.judges("Service/gate", "timed-out")
        .because("NoAddress", "load balancer");
}
