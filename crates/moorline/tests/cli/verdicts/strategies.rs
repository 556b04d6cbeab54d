//! Workloads are judged by what their controllers will really do.

use moorline_testbed::tiers::{ADMISSION_POLICIES, server_lacks};
use serde_json::{Value, json};

use super::objects::*;
use super::story::*;
use crate::support::Project;

fn versions(project: &Project, app: &str) -> Vec<Value> {
    let version = |pod: &Value| pod["spec"]["containers"][0]["args"][0].clone();
    project.pods_of(app).iter().map(version).collect()
}

#[test]
fn recreate_passes_only_on_new_pods_however_slowly_the_old_ones_stop() {
    let project = Project::new("recreate");
    let web = |args: &[&str]| [deployment("web", args).with("spec/strategy/type", "Recreate")];
    project
        .ship("app", &web(&["v1", "stop-after=2s"]), "")
        .exits(0);
    project
        .ship("app", &web(&["v2", "stop-after=2s"]), KRANE)
        .exits(0);
    assert_eq!(versions(&project, "web"), ["v2"]);
    let run = project.ship("app", &web(&["never-ready", "exit=1"]), HASTY);
    run.exits(1)
        .judges("Deployment/web", "failed")
        .because("Crashing", "code 1");
}

#[test]
fn zero_replicas_pass_and_min_ready_seconds_are_waited_out() {
    let project = Project::new("counts");
    let kinds = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"];
    let mut set = Vec::from(
        kinds.map(|kind| workload(kind, &kind.to_lowercase(), &[]).with("spec/minReadySeconds", 3)),
    );
    set.extend([
        deployment("idle", &["exit=1"]).with("spec/replicas", 0),
        stateful_set("none", 0, &[]),
        service("idle", "idle"),
    ]);
    project.ship("app", &set, "--strict").exits(0);
    for name in kinds.map(str::to_lowercase) {
        let status = &project.get("apps/v1", &format!("{name}s/{name}")).unwrap()["status"];
        assert!(
            status["availableReplicas"] == 1 || status["numberAvailable"] == 3,
            "{name}: {status}"
        );
    }
}

#[test]
fn required_rollout_says_how_many_new_pods_are_enough() {
    let project = Project::new("required");
    let cases = [
        ("none", "moorline.dev", "none", 0),
        ("third", "krane.shopify.io", "33%", 0),
        ("more", "kubernetes-deploy.shopify.io", "34%", 70),
        ("unavailable", "krane.shopify.io", "maxUnavailable", 0),
        ("full", "krane.shopify.io", "full", 70),
    ];
    let runs = cases.map(|(name, prefix, required, code)| {
        let mut web = gated(deployment(name, &[]))
            .with("spec/replicas", 3)
            .with("spec/strategy/rollingUpdate/maxUnavailable", 2)
            .annotated(&format!("{prefix}/required-rollout"), required);
        if code != 0 {
            web = web.annotated(&format!("{prefix}/timeout-override"), "6s");
        }
        (name, code, project.begin(name, &[web], ""))
    });
    for (name, ..) in &runs[1..] {
        project.admit(&project.await_pod(name, is_running), true);
    }
    for (name, code, mut running) in runs {
        let run = running.finish();
        if run.exits(code).code == Some(0) {
            run.judges(&format!("Deployment/{name}"), "verified")
                .noting("the rollout goes on");
        }
        assert_eq!(run.stderr.contains("deprecated"), name == "more", "{run}");
    }
}

#[test]
fn a_paused_deployment_is_unverified_until_it_is_resumed() {
    let project = Project::new("paused");
    project
        .ship("app", &[deployment("web", &["v1"])], "")
        .exits(0);
    let paused = |paused: bool| [deployment("web", &["v2"]).with("spec/paused", paused)];
    project
        .ship("app", &paused(true), "")
        .exits(0)
        .judges("Deployment/web", "unverified")
        .because("Paused", "1 pod on an old revision");
    project
        .ship("app", &paused(true), "--strict")
        .exits(1)
        .says(&["paused", "rollout resume"]);
    project
        .ship("app", &paused(true), KRANE)
        .exits(0)
        .judges("Deployment/web", "verified")
        .noting("paused");
    assert_eq!(versions(&project, "web"), ["v1"]);
    project.ship("app", &paused(false), "--strict").exits(0);
    assert_eq!(versions(&project, "web"), ["v2"]);
}

#[test]
fn a_partition_limits_which_pods_must_be_updated() {
    let project = Project::new("partition");
    let db = |version: &str, partition: u32| {
        [stateful_set("db", 3, &[version])
            .with("spec/updateStrategy/rollingUpdate/partition", partition)]
    };
    project.ship("app", &db("v1", 0), "").exits(0);
    project
        .ship("app", &db("v2", 3), "")
        .exits(0)
        .judges("StatefulSet/db", "unverified")
        .because("Partitioned", "keeps 3 pods");
    project
        .ship("app", &db("v2", 2), "--strict")
        .exits(0)
        .judges("StatefulSet/db", "verified")
        .noting("keeps 2 pods");
    assert_eq!(versions(&project, "db"), ["v1", "v1", "v2"]);
    project
        .ship("app", &db("exit=1", 2), HASTY)
        .exits(1)
        .judges("StatefulSet/db", "failed")
        .because("Crashing", "code 1");
}

#[test]
fn on_delete_says_how_many_pods_are_old_and_waits_for_them_only_if_asked() {
    let project = Project::new("ondelete");
    let set = |version: &str| {
        [
            stateful_set("db", 2, &[version]),
            workload("DaemonSet", "agent", &[version]),
        ]
        .map(|workload| workload.with("spec/updateStrategy", json!({"type": "OnDelete"})))
    };
    project.ship("app", &set("v1"), "--strict").exits(0);
    let run = project.ship("app", &set("v2"), "");
    run.exits(0)
        .judges("StatefulSet/db", "unverified")
        .because("OnDelete", "2 pods on the old revision");
    run.judges("DaemonSet/agent", "unverified")
        .because("OnDelete", "3 pods on the old revision");
    project
        .ship("app", &set("v2"), KRANE)
        .exits(0)
        .judges("StatefulSet/db", "verified")
        .noting("OnDelete");

    let full =
        set("v2").map(|workload| workload.annotated("krane.shopify.io/required-rollout", "full"));
    let mut running = project.begin("app", &full, "--strict");
    running
        .wait_for_stderr("StatefulSet/db: updateStrategy is OnDelete")
        .wait_for_stderr("DaemonSet/agent: updateStrategy is OnDelete");
    project.kubectl("delete pods --all --wait=false", "");
    running.finish().exits(0);
    assert_eq!(versions(&project, "db"), ["v2", "v2"]);
    assert_eq!(versions(&project, "agent"), ["v2", "v2", "v2"]);
}

#[test]
fn kinds_without_health_pass_by_existing_under_both_profiles() {
    let rbac = "rbac.authorization.k8s.io";
    let task = job("task", &["exit=0"]);
    let backend = json!({"service": {"name": "it", "port": {"number": 80}}});
    let set = [
        object("v1", "ConfigMap", "it"),
        object("v1", "Secret", "it"),
        object("v1", "ServiceAccount", "it"),
        object("v1", "PodTemplate", "it").with("template", task["spec"]["template"].clone()),
        object("v1", "ResourceQuota", "it")
            .with("spec/hard", json!({"requests.cpu": "1000m", "pods": 5})),
        object("v1", "LimitRange", "it").with(
            "spec/limits",
            json!([{"type": "Container", "default": {"cpu": "1"}}]),
        ),
        object("networking.k8s.io/v1", "NetworkPolicy", "it").with("spec/podSelector", json!({})),
        object("networking.k8s.io/v1", "Ingress", "it").with("spec/defaultBackend", backend),
        service("it", "web")
            .with("spec/selector", Value::Null)
            .with("spec/ports/0/port", 80),
        object(&format!("{rbac}/v1"), "Role", "it"),
        object(&format!("{rbac}/v1"), "RoleBinding", "it").with(
            "roleRef",
            json!({"apiGroup": rbac, "kind": "Role", "name": "it"}),
        ),
        object("batch/v1", "CronJob", "it").with(
            "spec",
            json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": task["spec"]}}),
        ),
        object("policy/v1", "PodDisruptionBudget", "it")
            .with("spec", json!({"maxUnavailable": 1, "selector": {}}))
            .limited_to("3m"),
    ];
    for flags in ["--strict", KRANE] {
        let project = Project::new("plain");
        let run = project.ship("app", &set, flags);
        for object in &set {
            run.exits(0).judges(
                &format!("{}/it", object["kind"].as_str().unwrap()),
                "verified",
            );
        }
        assert_eq!(
            project.get("v1", "resourcequotas/it").unwrap()["status"]["hard"]["requests.cpu"],
            "1"
        );
        assert_eq!(
            project.get("policy/v1", "poddisruptionbudgets/it").unwrap()["status"]["observedGeneration"],
            1
        );
    }
}

/// An admission policy plays the controller of those versions that wait for such a pod.
#[test]
fn a_broken_old_pod_that_a_parallel_set_does_not_replace_is_named() {
    if server_lacks(ADMISSION_POLICIES) {
        return;
    }
    let project = Project::new("parallel");
    let set = |args| [stateful_set("db", 1, args).with("spec/podManagementPolicy", "Parallel")];
    project
        .ship("app", &set(&["never-ready", "exit=3"]), HASTY)
        .exits(1);
    let (group, name) = (
        "admissionregistration.k8s.io/v1",
        project.namespace().name(),
    );
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    let policy = object(group, "ValidatingAdmissionPolicy", name).with(
        "spec",
        json!({
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
            "validations": [{"expression": "false"}],
        }),
    );
    let binding = object(group, "ValidatingAdmissionPolicyBinding", name).with(
        "spec",
        json!({"policyName": name, "validationActions": ["Deny"]}),
    );
    let _installed = [("policies", policy), ("policybindings", binding)].map(|(plural, object)| {
        let collection = format!("/apis/{group}/validatingadmission{plural}");
        Installed::new(project.cluster(), &collection, &object)
    });
    let pod = project.namespace().path("v1", "pods/db-0");
    moorline_testbed::wait_for("the policy to take effect", || {
        let trial = json!({"dryRun": ["All"]});
        let reply = project
            .cluster()
            .request("DELETE", &pod, "application/json", &trial);
        (!reply.is_success()).then_some(())
    });
    project
        .ship("app", &set(&[]), HASTY)
        .exits(1)
        .says(&["Delete pod db-0"])
        .judges("StatefulSet/db", "failed")
        .because("OldPodBlocks", "code 3");
}
