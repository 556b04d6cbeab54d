//! Fields that people and other tools have written, and that the manifest drops or clashes with.

use moorline_testbed::tiers::{Feature, NULLS_LEFT_OUT, server_lacks};
use serde_json::{Value, json};

use super::fixtures::{secret, with_container, with_pod_spec};
use super::{Findings, NONE, Sets};
use crate::support::Project;
use crate::support::manifests::{config_map, deployment, service};

fn web(variables: &str) -> String {
    with_container(&deployment("web", 0, &[]), &format!("env: [{variables}]"))
}

fn container(project: &Project) -> Value {
    project.live("apps/v1", "deployments/web")["spec"]["template"]["spec"]["containers"][0].clone()
}

#[test]
fn a_dropped_field_goes_whoever_wrote_it_first() {
    let old = web("{name: A, value: a}, {name: B, value: b}")
        + &secret("db", "a: first-value, b: second-value");
    let new = web("{name: A, value: a}") + &secret("db", "a: first-value");
    for (first_writes, flags) in [
        (&["apply --server-side"][..], ""),
        (&["apply --server-side --field-manager helm"], ""),
        (&["create"], ""),
        (&["create", "apply"], "--profile krane"),
    ] {
        let project = Project::new("co-owned");
        let old = old.replace(
            "stringData: {a: first-value, b: second-value}",
            "data: {a: Zmlyc3QtdmFsdWU=, b: c2Vjb25k}",
        );
        for write in first_writes {
            project.kubectl(&format!("{write} -f -"), &old);
        }
        if flags.is_empty() {
            project.deploy("", &old).exits(0);
        }
        project
            .plan(&format!("--detailed-exitcode {flags}"), &new)
            .exits(2)
            .prints(&["env[name=B]", "data.b"]);
        project.deploy(flags, &new).exits(0);
        assert_eq!(
            container(&project)["env"],
            json!([{"name": "A", "value": "a"}]),
            "{first_writes:?}"
        );
        assert_eq!(
            project.live("v1", "secrets/db")["data"],
            json!({"a": "Zmlyc3QtdmFsdWU="})
        );
        assert_eq!(project.deploy(flags, &new).exits(0).written(), NONE);
    }
}

#[test]
fn a_hotfixed_field_goes_when_it_is_dropped_and_an_added_one_stays_and_is_named() {
    let project = Project::new("hotfix");
    let sidecar =
        |manifest: String| manifest + "        - {name: sidecar, image: registry.test/app:1}\n";
    project
        .deploy(
            "",
            &sidecar(web("{name: A, value: a}, {name: B, value: b}")),
        )
        .exits(0);
    project.kubectl("set env deployment/web -c app B=hotfix C=extra", "");
    project.kubectl("set image deployment/web sidecar=registry.test/app:2", "");
    for _ in 0..2 {
        project
            .deploy("", &web("{name: A, value: a}"))
            .exits(0)
            .says(&["kubectl-set added", "env[name=C]", "Deployment/web"]);
    }
    let live = project.live("apps/v1", "deployments/web");
    assert_eq!(
        live["spec"]["template"]["spec"]["containers"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        container(&project)["env"],
        json!([{"name": "A", "value": "a"}, {"name": "C", "value": "extra"}])
    );
}

#[test]
fn edits_that_clash_with_the_manifest_and_an_undone_rollout_are_put_right() {
    let project = Project::new("clash");
    let set = config_map("app", "1")
        + &service("web")
        + &web("{name: A, valueFrom: {configMapKeyRef: {name: app, key: key}}}");
    project.deploy("", &set).exits(0);
    let (declared, ports) = (container(&project), || {
        project.live("v1", "services/web")["spec"]["ports"].clone()
    });
    let declared_ports = ports();
    project.kubectl("set env deployment/web A=hotfix", "");
    project.kubectl(
        r#"patch service web --type merge -p {"spec":{"ports":[{"port":81}]}}"#,
        "",
    );
    project.deploy("", &set).exits(0).says(&["kubectl-set"]);
    assert_eq!((container(&project), ports()), (declared, declared_ports));

    let bare = config_map("app", "1") + &service("web") + &deployment("web", 0, &[]);
    project.deploy("", &bare).exits(0);
    project.kubectl("rollout undo deployment/web", "");
    assert!(container(&project)["env"].is_array());
    project.ask("status", "--strict").exits(1);
    project.deploy("", &bare).exits(0);
    assert_eq!(container(&project)["env"], Value::Null);
}

#[test]
fn what_only_kubectl_apply_accepts_is_handed_over_without_a_change() {
    let project = Project::new("repeats");
    let pool = if server_lacks(NULLS_LEFT_OUT) {
        "a"
    } else {
        ""
    };
    let repeated = |last: &str| {
        let manifest = web(&format!(
            "{{name: OPTS, value: a}}, {{name: OPTS, value: '$(OPTS) {last}'}}"
        ));
        with_pod_spec(&manifest, &format!("nodeSelector: {{pool: {pool}}}"))
    };
    project.kubectl("apply -f -", &repeated("b"));
    let spec = || project.live("apps/v1", "deployments/web")["spec"].clone();
    let before = spec();
    project
        .deploy("", &repeated("b"))
        .exits(0)
        .says(&["env has \"OPTS\" twice"]);
    assert_eq!(spec(), before);
    assert_eq!(project.deploy("", &repeated("b")).exits(0).written(), NONE);

    project.deploy("", &repeated("c")).exits(0);
    assert_eq!(
        container(&project)["env"],
        json!([{"name": "OPTS", "value": "a"}, {"name": "OPTS", "value": "$(OPTS) c"}])
    );
    // The versions between this and 1.25 have not been tried.
    if !server_lacks(Feature("an apply over a stored duplicate", (1, 34))) {
        project
            .deploy("", &web("{name: OPTS, value: once}"))
            .exits(0);
        assert_eq!(
            container(&project)["env"],
            json!([{"name": "OPTS", "value": "once"}])
        );
    }
    project.kubectl("delete deployment web", "");
    project.deploy("", &repeated("d")).exits(0);
    assert_eq!(container(&project)["env"][1]["value"], "$(OPTS) d");
}
