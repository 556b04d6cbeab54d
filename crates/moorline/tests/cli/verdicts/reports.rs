//! An object that was accepted, while something else in the cluster says that it does not work.

use moorline_testbed::tiers::{ADMISSION_POLICIES, server_lacks};
use serde_json::{Value, json};

use super::objects::*;
use super::story::*;
use crate::support::Project;

fn ingress(name: &str, service: &str, port: Value) -> Value {
    let backend = json!({"service": {"name": service, "port": port}});
    let path = json!({"path": "/", "pathType": "Prefix", "backend": backend});
    object("networking.k8s.io/v1", "Ingress", name)
        .with("spec/rules", json!([{"http": {"paths": [path]}}]))
}

#[test]
fn an_ingress_is_judged_by_its_backends() {
    let project = Project::new("ingress");
    let set = |port: u16| {
        [
            deployment("web", &[]),
            service("web", "web"),
            ingress("numbered", "web", json!({"number": port})),
            ingress("named", "web", json!({"name": "main"})),
            ingress("redirect", "ssl", json!({"name": "use-annotation"})),
            ingress("early", "later", json!({"number": 80})),
        ]
    };
    let run = project.ship("app", &set(8080), "");
    run.exits(0)
        .judges("Ingress/early", "unverified")
        .because("MissingBackend", "Service/later does not exist");
    for name in ["numbered", "named", "redirect"] {
        run.judges(&format!("Ingress/{name}"), "verified");
    }
    project
        .ship("app", &set(80), HASTY)
        .exits(1)
        .judges("Ingress/numbered", "failed")
        .because("MissingPort", "Service/web has no port 80");
}

#[test]
fn a_budget_that_its_controller_cannot_work_out_is_unverified() {
    let project = Project::new("budget");
    let task = job("task", &["sleep=1h"]).with("spec/template/metadata/labels/app", "task");
    project.ship("task", &[task], "--no-verify-result").exits(0);
    project.await_pod("task", is_running);
    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "task"}}});
    let budget = object("policy/v1", "PodDisruptionBudget", "task").with("spec", spec);
    project
        .ship("app", &[budget], "")
        .exits(0)
        .judges("PodDisruptionBudget/task", "unverified")
        .because("SyncFailed", "scale subresource");
}

#[test]
fn a_balancer_with_an_address_fails_on_a_port_error() {
    let project = Project::new("ports");
    let mut running = project.begin("app", &[gate()], HASTY);
    let port = json!({"port": 80, "protocol": "TCP", "error": "example.com/QuotaExceeded"});
    let status = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1", "ports": [port]}]}});
    project.patch("v1", "services/gate/status", json!({"status": status}));
    running
        .finish()
        .exits(1)
        .judges("Service/gate", "failed")
        .because("BalancerError", "QuotaExceeded on port 80");
}

#[test]
fn a_pause_that_the_manifest_does_not_declare_fails() {
    let project = Project::new("pause");
    project
        .ship("app", &[deployment("web", &["v1"])], "")
        .exits(0);
    project.kubectl("rollout pause deployment/web", "");
    project
        .ship("app", &[deployment("web", &["v2"])], HASTY)
        .exits(1)
        .judges("Deployment/web", "failed")
        .because("Paused", "something else paused");
}

#[test]
fn a_replica_set_does_not_pass_on_the_pods_of_its_old_template() {
    let project = Project::new("template");
    let set = |version| [workload("ReplicaSet", "web", &[version])];
    project.ship("app", &set("v1"), "--strict").exits(0);
    project
        .ship("app", &set("v2"), "")
        .exits(0)
        .judges("ReplicaSet/web", "unverified")
        .because("OldPods", "replaces no pod");
}

#[test]
fn an_admission_policy_that_does_not_fit_what_it_checks_is_unverified() {
    if server_lacks(ADMISSION_POLICIES) {
        return;
    }
    let project = Project::new("policy");
    let name = project.namespace().name();
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "object.replicas > 1"}]});
    let policy = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
        name,
    )
    .with("spec", spec);
    let path = format!("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/{name}");
    let mut running = project.begin("app", &[policy, gate()], "--allow-cluster-scoped");
    project
        .cluster()
        .wait_until(&path, |policy| policy["status"]["observedGeneration"] == 1);
    let _policy = Installed(project.cluster(), path);
    running.wait_for_stderr("does not fit");
    project.open_gate();
    running
        .finish()
        .exits(0)
        .judges(&format!("ValidatingAdmissionPolicy/{name}"), "unverified")
        .because("NotInEffect", "undefined field 'replicas'");
}
