//! Someone else changes what is being watched.

use serde_json::json;

use super::objects::*;
use super::story::*;
use crate::support::Project;

#[test]
fn a_writer_that_replaces_the_watched_revision_fails_the_deploy_and_is_named() {
    let healthy = deployment("web", &["theirs"]).to_string();
    let cases = [
        (
            "set image deployment/web app=registry.test/app:2",
            "\"kubectl-set\" replaced the pod template",
        ),
        (
            "apply -f -",
            "\"kubectl-client-side-apply\" replaced the pod template",
        ),
        (
            "replace -f -",
            "\"kubectl-replace\" replaced the pod template",
        ),
        (
            "rollout undo deployment/web",
            "\"kubectl\" replaced the pod template",
        ),
        ("delete deployment/web --wait=false", "deleted"),
    ];
    for (place, (command, cause)) in cases.into_iter().enumerate() {
        let project = Project::new("writer");
        let flags = if place % 2 == 0 { "" } else { KRANE };
        project
            .ship("app", &[deployment("web", &["first"])], flags)
            .exits(0);
        let mut running = project.begin("app", &[deployment("web", &["never-ready"])], flags);
        project.await_pod("web", |pod| {
            pod["spec"]["containers"][0]["args"][0] == "never-ready"
        });
        project.kubectl(command, &healthy);
        running
            .finish()
            .exits(1)
            .judges("Deployment/web", "failed")
            .because("Superseded", cause);
    }
}

#[test]
fn a_release_that_adopts_objects_mid_rollout_is_named() {
    let project = Project::new("adopt");
    let settings = |colour: &str| object("v1", "ConfigMap", "settings").with("data/colour", colour);
    let mut first = project.begin("first", &[deployment("web", &["never-ready"])], "");
    let mut other = project.begin("other", &[settings("red"), gate()], "");
    first.wait_for_stderr("Deployment/web");
    other.wait_for_stderr("Service/gate");
    project
        .ship(
            "second",
            &[deployment("web", &[]), settings("blue")],
            "--adopt",
        )
        .exits(0);
    first
        .finish()
        .exits(1)
        .judges("Deployment/web", "failed")
        .because("Superseded", "release second");
    other
        .finish()
        .exits(1)
        .judges("ConfigMap/settings", "failed")
        .because("Superseded", "release second");
}

#[test]
fn configuration_that_is_overwritten_before_the_end_fails_the_deploy() {
    let project = Project::new("config");
    let settings = object("v1", "ConfigMap", "settings").with("data/colour", "red");
    let mut running = project.begin("app", &[settings, gate()], "");
    running.wait_for_stderr("Service/gate");
    project.kubectl(
        r#"patch configmap settings --patch {"data":{"colour":"blue"}}"#,
        "",
    );
    project.open_gate();
    running
        .finish()
        .exits(1)
        .judges("ConfigMap/settings", "failed")
        .because("Superseded", "\"kubectl-patch\" changed data.colour");
}

#[test]
fn scaling_is_no_replacement_but_scaling_to_zero_proves_nothing() {
    let project = Project::new("scale");
    let mut running = project.begin(
        "app",
        &[deployment("web", &[]).with("spec/replicas", 1), gate()],
        "--strict",
    );
    running.wait_for_stderr("verified   Deployment/web");
    project.patch(
        "apps/v1",
        "deployments/web/scale",
        json!({"spec": {"replicas": 3}}),
    );
    project.patch(
        "apps/v1",
        "deployments/web",
        json!({"metadata": {"annotations": {"seen": "true"}}}),
    );
    running.wait_for_stderr("waiting    Deployment/web");
    project.open_gate();
    running.finish().exits(0);
    assert_eq!(
        project.get("apps/v1", "deployments/web").unwrap()["status"]["availableReplicas"],
        3
    );

    let mut running = project.begin("bad", &[deployment("bad", &["never-ready"])], "");
    running.wait_for_stderr("Deployment/bad");
    project.kubectl("scale deployment/bad --replicas 0", "");
    running
        .finish()
        .exits(0)
        .judges("Deployment/bad", "unverified")
        .because("ScaledToZero", "scaled it to zero");
}
