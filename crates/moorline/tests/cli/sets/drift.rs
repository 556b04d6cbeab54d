//! `status` names what others changed, and a deploy puts it right.

use moorline_testbed::proxy::{Action, Proxy};
use serde_json::json;

use super::fixtures::{cron_job, secret, with_container};
use super::{Findings, NONE, Sets, writes_through};
use crate::support::manifests::{config_map, deployment, service};
use crate::support::{Launch, Project};

#[test]
fn each_kind_of_drift_is_named_and_put_right() {
    let project = Project::new("drift");
    let maps: String = [
        "applied",
        "deleted",
        "edited",
        "intact",
        "replaced",
        "unlabelled",
    ]
    .map(|name| config_map(name, "1"))
    .concat();
    let set = maps
        + &deployment("scaled", 0, &[])
        + &with_container(
            &deployment("stripped", 0, &[]),
            "env: [{name: A, value: a}]",
        );
    project.deploy("", &set).exits(0);
    project.ask("status", "--strict").exits(0);

    project.kubectl("patch configmap edited -p {\"data\":{\"key\":\"2\"}}", "");
    project.kubectl("label configmap unlabelled moorline.dev/release-", "");
    project.kubectl("label configmap intact theirs=1", "");
    project.kubectl("apply -f -", &config_map("applied", "2"));
    project.kubectl("set env deployment/stripped A-", "");
    project.kubectl("scale deployment/scaled --replicas 1", "");
    for name in ["scaled", "stripped"] {
        project.kubectl(&format!("rollout status deployment/{name}"), "");
    }
    project.kubectl("replace --force -f -", &config_map("replaced", "2"));
    project.ask("status", "").exits(0);
    project.ask("status", "--strict").exits(1);
    project.kubectl("delete configmap deleted", "");

    let status = project.ask("status", "");
    let reader = project.user_with(
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]),
    );
    let read_only = project
        .moorline("status NS --output json")
        .env("KUBECONFIG", reader)
        .run();
    let drifts = [
        (
            "ConfigMap/applied",
            "edited",
            json!(["kubectl-client-side-apply"]),
            json!(["data.key"]),
        ),
        ("ConfigMap/deleted", "deleted", json!([]), json!([])),
        (
            "ConfigMap/edited",
            "edited",
            json!(["kubectl-patch"]),
            json!(["data.key"]),
        ),
        ("ConfigMap/replaced", "replaced", json!([]), json!([])),
        (
            "ConfigMap/unlabelled",
            "edited",
            json!([]),
            json!(["metadata.labels[moorline.dev/release]"]),
        ),
        (
            "Deployment/scaled",
            "edited",
            json!(["kubectl"]),
            json!(["spec.replicas"]),
        ),
        (
            "Deployment/stripped",
            "edited",
            json!([]),
            json!(["spec.template.spec.containers[name=app].env[name=A]"]),
        ),
    ];
    for (id, change, by, fields) in &drifts {
        assert_eq!(
            status.exits(1).object(id)["drift"],
            json!({"change": change, "by": by, "fields": fields}),
            "{id}"
        );
        assert_eq!(
            read_only.exits(1).object(id)["drift"]["change"],
            *change,
            "{id}"
        );
    }
    assert!(
        [&status, &read_only]
            .iter()
            .all(|run| run.object("ConfigMap/intact")["drift"].is_null())
    );

    let run = project.deploy("", &set);
    assert_eq!(run.exits(0).written(), drifts.map(|(id, ..)| id));
    run.says(&[
        "kubectl-client-side-apply: data.key",
        "kubectl-patch: data.key of ConfigMap/edited",
        "spec.replicas of Deployment/scaled",
    ]);
    assert_eq!(run.json()["revision"], 1);
    for name in ["applied", "deleted", "edited", "replaced", "unlabelled"] {
        let map = project.live("v1", &format!("configmaps/{name}"));
        assert!(
            map["data"]["key"] == "1"
                && map["metadata"]["labels"]["moorline.dev/release"] == "default",
            "{map}"
        );
    }
    assert_eq!(
        project.live("apps/v1", "deployments/scaled")["spec"]["replicas"],
        0
    );
    project.ask("status", "--strict").exits(0);
}

#[test]
fn a_converged_deploy_writes_only_its_lease() {
    for flags in ["", "--profile krane"] {
        let project = Project::new("converged");
        let set = deployment("web", 1, &[])
            + &service("web")
            + &config_map("app", "1")
            + &secret("db", "key: long-enough")
            + &cron_job("tick");
        project.deploy(flags, &set).exits(0);
        let proxy = Proxy::start(project.cluster(), |_| Action::Pass);
        project
            .with_set("deploy", flags, &set)
            .env("KUBECONFIG", proxy.kubeconfig())
            .run()
            .exits(0);
        assert_eq!(writes_through(&proxy), NONE);
        assert!(!proxy.requests().iter().any(|request| request.is_dry_run()));
    }
}

#[test]
fn status_under_other_defaults_than_the_deploys_finds_no_drift() {
    let project = Project::new("defaults");
    let set = deployment("web", 1, &[]).replace("  replicas: 1\n", "") + &config_map("app", "1");
    project.deploy("--profile krane", &set).exits(0);
    let reader = project.user_with(
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]),
    );
    project
        .moorline("status NS --strict")
        .env("KUBECONFIG", reader)
        .run()
        .exits(0);

    let viewer = project.user_with(
        json!([{"apiGroups": ["apps"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]),
    );
    project
        .moorline("status NS")
        .env("KUBECONFIG", viewer)
        .run()
        .exits(1)
        .says(&["record", "permissions error"]);
}
