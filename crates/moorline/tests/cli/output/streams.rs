//! Closed and blocked streams.

use std::io::{self, PipeWriter};
use std::process::Stdio;

use moorline_testbed::wait_for;

use crate::support::manifests::{config_map, deployment, pod};
use crate::support::{Project, signal};

fn closed() -> PipeWriter {
    io::pipe().unwrap().1
}

#[test]
fn closed_streams_leave_the_verdict_alone() {
    let project = Project::new("closed");
    project.write("a.yaml", config_map("a", "1"));
    let code = |line| {
        project
            .moorline(line)
            .stdout(closed())
            .stderr(closed())
            .status()
            .unwrap()
            .code()
    };
    assert_eq!(code("deploy NS -f a.yaml --output json"), Some(0));
    assert!(project.get("v1", "configmaps/a").is_some());
    // Another test's child can hold a pipe open for an instant, and then the write succeeds.
    for line in [
        "--help",
        "render -f a.yaml",
        "plan NS -f a.yaml",
        "status NS",
        "nonsense",
    ] {
        assert!(matches!(code(line), Some(0 | 1)), "{line}");
    }
}

#[test]
fn a_blocked_stderr_does_not_stall_the_deploy_or_a_signal() {
    let project = Project::new("blocked");
    // Far more log than a pipe holds, before the stage that writes the Deployment.
    project.write(
        "all.yaml",
        pod("chatty", &["lines=20000", "exit=0"]) + &deployment("web", 1, &[]),
    );
    let (_unread, stderr) = io::pipe().unwrap();
    let mut deploy = project.moorline("deploy NS -f all.yaml --junit junit.xml");
    let mut child = deploy.stdout(Stdio::null()).stderr(stderr).spawn().unwrap();
    wait_for("the run to end", || {
        project.path("junit.xml").exists().then_some(())
    });
    assert!(project.get("apps/v1", "deployments/web").is_some());
    assert!(
        child.try_wait().unwrap().is_none(),
        "it left without its report"
    );
    signal(&child, "TERM");
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn a_second_signal_exits_at_once() {
    let project = Project::offline();
    // A document far larger than the pipe that nobody reads, so the first signal cannot end the run.
    let missing = (0..2000).map(|n| format!("missing-{n}.yaml"));
    let (_unread, stdout) = io::pipe().unwrap();
    let stderr = std::fs::File::create(project.path("stderr")).unwrap();
    let mut deploy = project.moorline("deploy ns --output json -f");
    let mut child = deploy
        .args(missing)
        .stdout(stdout)
        .stderr(stderr)
        .spawn()
        .unwrap();
    wait_for("the refusal", || {
        project.read("stderr").contains("Refused").then_some(())
    });
    signal(&child, "INT");
    signal(&child, "TERM");
    assert!(matches!(child.wait().unwrap().code(), Some(130 | 143)));
}
