//! Webhooks and admission policies that the set itself mends, and those that rightly refuse it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use moorline_testbed::proxy::{Action, Proxy};
use moorline_testbed::tiers::{ADMISSION_POLICIES, server_lacks};
use moorline_testbed::{shared, wait_for};
use serde_json::{Value, json};

use super::fixtures::{Widgets, admission, object, own_namespace, with_spec};
use super::{ClusterScoped, Findings, NONE, Sets};
use crate::support::manifests::{config_map, deployment, pod, service};
use crate::support::{Launch, Project};

const WIDE: &str = "--cluster-wide";

fn rules(group: &str, plural: &str) -> Value {
    json!([{"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [plural]}])
}

/// The server stops reading a kind of parameter for good when the last policy for it goes. So all tests
/// share one that matches nothing, and leave it there.
fn keep_parameters_read(project: &Project) {
    let name = "keeps-parameters-read";
    let policy = json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": rules("none.example.com", "nothings")}, "validations": [{"expression": "true"}]});
    let binding = json!({"policyName": name, "validationActions": ["Audit"]});
    for (plural, spec) in [
        ("validatingadmissionpolicies", policy),
        ("validatingadmissionpolicybindings", binding),
    ] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{plural}");
        let object = json!({"metadata": {"name": name}, "spec": spec});
        project
            .cluster()
            .request("POST", &path, "application/json", &object);
        assert!(project.cluster().get(&format!("{path}/{name}")).is_some());
    }
}

/// Objects of the plural must be named in the ConfigMap `allowed`.
fn policy<'a>(
    project: &Project<'a>,
    rules: Value,
    expression: &str,
) -> (String, [ClusterScoped<'a>; 2]) {
    keep_parameters_read(project);
    let name = project.namespace().name();
    let spec = json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "matchConstraints": {"resourceRules": rules},
        "validations": [{"expression": expression, "message": "not allowed for container jobs-api"}]});
    let (policy, first) = admission(
        project,
        "ValidatingAdmissionPolicy",
        &format!("spec: {spec}"),
    );
    let spec = json!({"policyName": name, "validationActions": ["Deny"], "matchResources": {"namespaceSelector": own_namespace(project)},
        "paramRef": {"name": "allowed", "namespace": name, "parameterNotFoundAction": "Deny"}});
    let (binding, second) = admission(
        project,
        "ValidatingAdmissionPolicyBinding",
        &format!("spec: {spec}"),
    );
    (policy + &binding, [second, first])
}

fn webhook<'a>(project: &Project<'a>, rules: Value, client: Value) -> (String, ClusterScoped<'a>) {
    let webhook = json!({"name": format!("{}.example.com", project.namespace().name()), "admissionReviewVersions": ["v1"],
        "sideEffects": "None", "rules": rules, "clientConfig": client, "namespaceSelector": own_namespace(project)});
    admission(
        project,
        "ValidatingWebhookConfiguration",
        &format!("webhooks: [{webhook}]"),
    )
}

/// Answers only while the Deployment `hook` has a ready pod of the version `mended`.
fn backend<'a>(project: &Project<'a>) -> (Proxy<'a>, Value) {
    let pods = project.namespace().path("v1", "pods");
    let server = Proxy::start(project.cluster(), move |request| {
        let is_mended = |pod: &Value| {
            pod["spec"]["containers"][0]["args"][0] == "log=mended"
                && pod["status"]["containerStatuses"][0]["ready"] == true
        };
        if !shared().list(&pods).iter().any(is_mended) {
            return Action::DropConnection;
        }
        let mut review = request.json();
        review["response"] = json!({"uid": review["request"]["uid"], "allowed": true});
        let headers = vec![("content-type".to_owned(), "application/json".to_owned())];
        Action::Respond {
            status: 200,
            headers,
            body: review.to_string(),
        }
    });
    let bundle =
        BASE64_STANDARD.encode(std::fs::read(project.cluster().folder().join("ca.crt")).unwrap());
    let client = json!({"url": server.server_url(), "caBundle": bundle});
    (server, client)
}

fn wait_until_refused(project: &Project, manifest: &str) {
    let mut kubectl = project.command(
        &project.cluster().program("kubectl"),
        "-n NS create --dry-run=server -f -",
    );
    wait_for("the gate to close", || {
        // A policy can be in force before the server has seen its parameter.
        let run = kubectl.input(manifest).run();
        (run.code != Some(0) && !run.stderr.contains("no params found")).then_some(())
    });
}

#[test]
fn a_policy_is_asked_again_once_its_parameter_is_written_and_only_then() {
    if server_lacks(ADMISSION_POLICIES) {
        return;
    }
    let project = Project::new("parameter");
    let (policy, _removal) = policy(
        &project,
        rules("apps", "deployments"),
        "object.metadata.name in params.data.key.split(',')",
    );
    let set = |allowed: &str, other: &str| {
        config_map("allowed", allowed) + &config_map("other", other) + &deployment("web", 0, &[])
    };
    project.deploy("", &set("web", "1")).exits(0);
    project.kubectl("create -f -", &policy);
    let jobs = deployment("jobs", 0, &[]);
    wait_until_refused(&project, &jobs);

    let beside = service("jobs-api") + &pod("migrate", &["exit=0"]);
    let run = project.deploy("", &(set("web", "jobs") + &jobs + &beside));
    run.exits(1).says(&["not allowed", "Nothing was written"]);
    let plan = project.plan("", &(set("web,jobs", "1") + &jobs));
    assert_eq!(
        plan.exits(0).object("Deployment/jobs")["checkedAfter"][0]["name"],
        "allowed"
    );
    project.deploy("", &(set("web,jobs", "1") + &jobs)).exits(0);
    assert_eq!(project.names("apps/v1", "deployments"), ["jobs", "web"]);
}

#[test]
fn configuration_goes_through_a_policy_that_the_set_relaxes_or_drops() {
    if server_lacks(ADMISSION_POLICIES) {
        return;
    }
    let project = Project::new("relaxed");
    let [(strict, _first), (relaxed, _second)] = ["one", "two"].map(|value| {
        policy(
            &project,
            rules("", "configmaps"),
            &format!("object.data.key in ['', '{value}']"),
        )
    });
    let set = |value: &str| {
        config_map("allowed", "") + &config_map("app", value) + &deployment("web", 0, &[value])
    };
    project.deploy(WIDE, &(set("one") + &strict)).exits(0);
    wait_until_refused(&project, &config_map("probe", "two"));
    project
        .deploy(WIDE, &(set("two") + &relaxed))
        .exits(0)
        .says(&[
            "ValidatingAdmissionPolicy/",
            "ConfigMap/app",
            "Deployment/web",
        ]);
    assert_eq!(
        project
            .deploy(WIDE, &set("three"))
            .exits(0)
            .ids("pruned")
            .len(),
        2
    );
    assert_eq!(project.live("v1", "configmaps/app")["data"]["key"], "three");
}

#[test]
fn a_dead_webhook_is_mended_by_the_deploy_that_it_blocks() {
    let project = Project::new("dead-hook");
    let widgets = Widgets::new(&project);
    let (_server, client) = backend(&project);
    let (webhook, _removal) = webhook(&project, rules(&widgets.group, "widgets"), client);
    let set = |version: &str, fields: &[&str], spec: &str| {
        widgets.crd(&["v1"], fields)
            + &deployment("hook", 1, &[version])
            + &widgets.widget("w", spec)
            + &webhook
    };
    project
        .deploy(WIDE, &set("log=broken", &["size"], "size: small"))
        .exits(0);
    wait_until_refused(&project, &widgets.widget("probe", ""));

    let run = project.deploy(WIDE, &set("log=broken", &["size"], "size: large"));
    run.exits(1).says(&[
        "failed calling webhook",
        "Mend what runs",
        "Nothing was written",
    ]);
    let mended = set("log=mended", &["size", "colour"], "size: large");
    project
        .deploy("--cluster-wide --no-verify-result", &mended)
        .exits(0)
        .says(&["Deployment/hook", "Widget/w"]);
    assert_eq!(
        project.live(&widgets.api_version(), "widgets/w")["spec"]["size"],
        "large"
    );
}

#[test]
fn a_dead_webhook_that_guards_secrets_does_not_keep_the_record_from_the_deploy_that_mends_it() {
    let project = Project::new("no-record");
    let (_server, client) = backend(&project);
    let (webhook, _removal) = webhook(&project, rules("", "secrets"), client);
    project
        .deploy("", &deployment("hook", 1, &["log=broken"]))
        .exits(0);
    project.kubectl("create -f -", &webhook);
    wait_until_refused(&project, &super::fixtures::secret("probe", "a: b"));

    let idle = deployment("hook", 1, &["log=broken"]) + &config_map("app", "1");
    project
        .deploy("", &(idle + &pod("migrate", &["exit=0"])))
        .exits(1)
        .says(&["release's record", "Nothing was written"]);
    let run = project.deploy(WIDE, &(deployment("hook", 1, &["log=mended"]) + &webhook));
    assert_eq!(run.exits(0).json()["revision"], 2);
    project.ask("status", "--strict").exits(0);
}

#[test]
fn the_backend_is_found_through_its_service_and_no_other_workload_counts() {
    let project = Project::new("backend");
    let client =
        json!({"service": {"name": "hook", "namespace": project.namespace().name(), "port": 1}});
    let (webhook, _removal) = webhook(&project, rules("policy", "poddisruptionbudgets"), client);
    // So that the server's call ends on loopback.
    let address = with_spec(
        &service("hook"),
        "type: ExternalName\n  externalName: localhost",
    );
    let set = |hook: &str, web: &str| {
        address.clone() + &deployment("hook", 0, &[hook]) + &deployment("web", 0, &[web])
    };
    project.deploy("", &set("one", "one")).exits(0);
    project.kubectl("create -f -", &webhook);
    let guarded = super::fixtures::budget("web", 1);
    wait_until_refused(&project, &guarded);

    let mut plans = [("two", "one"), ("one", "two")].map(|(hook, web)| {
        project
            .with_set("plan", "", &(set(hook, web) + &guarded))
            .start()
    });
    let waits_for = &plans[0].finish().exits(0).object("PodDisruptionBudget/web")["checkedAfter"];
    assert_eq!(
        (waits_for.as_array().unwrap().len(), &waits_for[0]["name"]),
        (1, &json!("hook"))
    );
    plans[1]
        .finish()
        .exits(1)
        .says(&["Service hook in namespace"]);
}

#[test]
fn thirty_objects_with_one_cause_give_one_message() {
    if server_lacks(ADMISSION_POLICIES) {
        return;
    }
    let project = Project::new("thirty");
    let (policy, _removal) = policy(&project, rules("", "configmaps"), "object.data.key == ''");
    project.kubectl("create -f -", &(config_map("allowed", "") + &policy));
    wait_until_refused(&project, &config_map("probe", "1"));
    let many = |manifest: &dyn Fn(&str) -> String| {
        String::from_iter((0..30).map(|n| manifest(&format!("c{n}"))))
    };
    let lost = |name: &str| object("v1", "ServiceAccount", name, "  namespace: no-such-place");
    for (set, cause) in [
        (many(&|name| config_map(name, "1")), "not allowed"),
        (many(&lost), "Add the Namespace"),
    ] {
        let run = project.deploy(WIDE, &set);
        run.exits(1)
            .says(&[cause])
            .says(&["the same for", "21 more"]);
        assert_eq!(run.stderr.matches(cause).count(), 1, "{run}");
        assert_eq!(run.json()["faults"].as_array().unwrap().len(), 30);
    }
    assert_eq!(project.names("v1", "secrets"), NONE);
}
