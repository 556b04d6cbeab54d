//! Who decides a workload's replica count.

use moorline_testbed::proxy::{Action, Proxy};

use super::fixtures::autoscaler;
use super::{Findings, NONE, Sets};
use crate::support::manifests::deployment;
use crate::support::{Launch, Project};

/// With no metrics in the cluster, an autoscaler enforces its bounds but never reports itself active.
const UNVERIFIED: &str = "--no-verify-result";

fn web(project: &Project<'_>) -> (i64, i64) {
    let web = project.live("apps/v1", "deployments/web");
    (
        web["spec"]["replicas"].as_i64().unwrap(),
        web["metadata"]["generation"].as_i64().unwrap(),
    )
}

#[test]
fn dropping_replicas_for_an_autoscaler_keeps_the_count() {
    for by_kubectl in [false, true] {
        let project = Project::new("drop-replicas");
        let five = deployment("web", 5, &[]);
        if by_kubectl {
            project.kubectl("apply -f -", &five);
        } else {
            project.deploy("", &five).exits(0);
        }
        let set = five.replace("  replicas: 5\n", "") + &autoscaler("web", 1);
        assert_eq!(
            project.plan("", &set).exits(0).object("Deployment/web")["changes"],
            serde_json::json!([])
        );
        project.deploy(UNVERIFIED, &set).exits(0);
        // A change of the spec, however brief, would show in the generation. So does a new annotation.
        assert_eq!(web(&project), (5, 1 + i64::from(by_kubectl)));
        assert_eq!(project.deploy(UNVERIFIED, &set).exits(0).written(), NONE);
    }
}

#[test]
fn a_workload_that_its_autoscaler_holds_at_five_is_never_scaled_down() {
    let project = Project::new("held");
    let set = |version| deployment("web", 2, &[version]) + &autoscaler("web", 5);
    project.kubectl("apply -f -", &set("one"));
    project.cluster().wait_until(
        &project.namespace().path("apps/v1", "deployments/web"),
        |web| web["spec"]["replicas"] == 5,
    );

    let plan = project.plan("", &set("one"));
    for id in plan.exits(0).ids("objects") {
        assert_eq!(plan.object(&id)["changes"], serde_json::json!([]), "{id}");
    }

    let proxy = Proxy::start(project.cluster(), |_| Action::Pass);
    for mut command in [
        project.with_set("deploy", UNVERIFIED, &set("one")),
        project.with_set("deploy", UNVERIFIED, &set("two")),
        project.moorline("rollback NS --no-verify-result"),
    ] {
        command.env("KUBECONFIG", proxy.kubeconfig()).run().exits(0);
        assert_eq!(web(&project).0, 5);
    }
    let requests = proxy.requests();
    let mut writes = requests
        .iter()
        .filter(|request| request.is_write() && request.path.contains("/deployments/"))
        .peekable();
    assert!(
        writes.peek().is_some() && writes.all(|write| write.json()["spec"]["replicas"].is_null())
    );
    assert!(project.ask("status", "").object("Deployment/web")["drift"].is_null());

    let plan = project.plan("--replicas manifest", &set("one"));
    assert_eq!(
        plan.exits(0).object("Deployment/web")["changes"],
        serde_json::json!([{"path": "spec.replicas", "before": 5, "after": 2}])
    );
}

#[test]
fn dropping_the_autoscaler_gives_the_count_back_to_the_manifest() {
    let project = Project::new("unscaled");
    project
        .deploy(
            "--no-verify-result",
            &(deployment("web", 1, &[]) + &autoscaler("web", 1)),
        )
        .exits(0);
    project.deploy("", &deployment("web", 3, &[])).exits(0);
    assert_eq!(
        project.live("apps/v1", "deployments/web")["status"]["readyReplicas"],
        3
    );
}
