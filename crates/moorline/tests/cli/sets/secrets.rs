//! No output has a Secret's value, whoever echoes it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use moorline_testbed::tiers::{ADMISSION_POLICIES, server_lacks};
use moorline_testbed::wait_for;
use serde_json::json;

use super::fixtures::{object, secret};
use super::{ClusterScoped, Sets};
use crate::support::manifests::{deployment, pod};
use crate::support::{Launch, Project, Run};

const MARKER: &str = "s3cr3t-marker-value";

/// Runs the command at the most talkative level, and looks through all that it wrote.
#[track_caller]
fn discreetly(project: &Project<'_>, line: &str, set: &str, markers: &[&str]) -> Run {
    project.write("junit.xml", "").write("summary.md", "");
    let mut command = project.moorline(line);
    command.envs([
        ("DEBUG", "1"),
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_STEP_SUMMARY", "summary.md"),
    ]);
    let run = command.input(set).run();
    let files = project.read("junit.xml") + &project.read("summary.md");
    for form in markers
        .iter()
        .flat_map(|marker| [(*marker).to_owned(), BASE64_STANDARD.encode(marker)])
    {
        run.omits(&[&form]);
        assert!(!files.contains(&form), "{files}");
    }
    run
}

const FORMS: [&str; 4] = [
    "deploy NS -f - --output json --junit junit.xml",
    "deploy NS CTX -f - --profile krane",
    "plan NS -f - --output json",
    "plan NS -f - --output markdown",
];

#[test]
fn an_invalid_secret_is_explained_without_its_values() {
    let project = Project::new("invalid-secret");
    let encoded = BASE64_STANDARD.encode(MARKER);
    let (head, tail) = encoded.split_at(16);
    let named = |name, rest: String| object("v1", "Secret", name, &rest);
    let set = secret("number", &format!("pin: 48151623, password: {MARKER}"))
        + &named("raw", format!("data: {{token: {MARKER}}}"))
        + &named("typo", format!("stringdata: {{token: {MARKER}}}"))
        + &named(
            "typed",
            format!("immutable: {MARKER}\nstringData: {{token: {MARKER}}}"),
        )
        + &named(
            "docker",
            format!(
                "type: kubernetes.io/dockerconfigjson\nstringData: {{.dockerconfigjson: {MARKER}}}"
            ),
        )
        + &named(
            "wrapped",
            format!("data:\n  token: {head}\n{tail}\n  more: x"),
        );
    for line in FORMS {
        let run = discreetly(&project, line, &set, &[MARKER, "48151623", head, tail]);
        run.exits(1);
        if !line.contains("krane") {
            run.says(&[
                "stringData.pin must be a string",
                "data.token is not valid base64",
                "unknown field \"stringdata\"",
                "immutable: expected boolean",
                ".dockerconfigjson",
            ]);
        }
    }
}

#[test]
fn a_policy_that_quotes_old_and_new_values_still_gives_its_reason() {
    if server_lacks(ADMISSION_POLICIES) {
        return;
    }
    let project = Project::new("policy");
    let name = project.namespace().name();
    let group = "/apis/admissionregistration.k8s.io/v1";
    let [policies, bindings] = [
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ]
    .map(|plural| format!("{group}/{plural}"));
    let _removal = ClusterScoped(
        project.cluster(),
        vec![format!("{policies}/{name}"), format!("{bindings}/{name}")],
    );
    let old = "former-marker-value";
    project
        .deploy("", &secret("db", &format!("password: {old}")))
        .exits(0);
    project.cluster().create(&policies, &json!({"metadata": {"name": name}, "spec": {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["secrets"], "resourceNames": ["db"]}],
        },
        "validations": [{"expression": "false", "messageExpression": "'no rotation from ' + string(oldObject.data.password) + ' to ' + string(object.data.password)"}],
    }}));
    project.cluster().create(&bindings, &json!({"metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]}}));
    let probe = project.namespace().path("v1", "secrets/db?dryRun=All");
    wait_for("the policy to apply", || {
        let reply = project.cluster().request(
            "PATCH",
            &probe,
            "application/merge-patch+json",
            &json!({"data": {"a": "YQ=="}}),
        );
        (reply.status >= 400).then_some(())
    });
    for line in FORMS {
        let run = discreetly(
            &project,
            line,
            &secret("db", &format!("password: {MARKER}")),
            &[MARKER, old],
        );
        run.exits(1)
            .says(&["no rotation from (hidden) to (hidden)"]);
    }
}

#[test]
fn logs_events_and_drift_that_echo_a_value_are_masked() {
    let project = Project::new("echo");
    let older = "former-marker-value";
    let markers = [MARKER, older];
    let echo = format!(
        "log=connecting with {MARKER} or {}",
        BASE64_STANDARD.encode(MARKER)
    );
    project
        .deploy(
            "",
            &(secret("db", &format!("password: {older}")) + &deployment("web", 1, &[])),
        )
        .exits(0);

    let db = secret("db", &format!("password: {MARKER}"));
    let set = db.clone()
        + &pod("migrate", &[&echo, "exit=0"])
        + &deployment("web", 1, &[&echo, "exit=3"]);
    discreetly(&project, "plan NS -f -", &set, &markers)
        .exits(0)
        .prints(&["data.password"]);
    let run = discreetly(
        &project,
        "deploy NS -f - --failure-grace 0s --output json --junit junit.xml",
        &set,
        &markers,
    );
    run.exits(1).says(&["connecting with (hidden) or (hidden)"]);

    let web = project.live("apps/v1", "deployments/web");
    project.cluster().create(&project.namespace().path("v1", "events"), &json!({
        "metadata": {"name": "echo"}, "type": "Warning", "reason": "Echo", "message": format!("rejected {MARKER}"),
        "involvedObject": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "namespace": project.namespace().name(), "uid": web["metadata"]["uid"]},
    }));
    project.kubectl(
        "patch secret db -p {\"stringData\":{\"password\":\"edited-marker-value\"}}",
        "",
    );
    let run = discreetly(
        &project,
        "status NS --output json",
        "",
        &[MARKER, "edited-marker-value"],
    );
    run.exits(1)
        .prints(&["rejected (hidden)"])
        .prints(&["data.password"]);

    // What the revision that is undone has leaked is still in the cluster's events and specs.
    let run = discreetly(
        &project,
        "plan NS -f -",
        &(secret("db", &format!("password: {older}")) + &deployment("web", 1, &[])),
        &[older, "edited-marker-value"],
    );
    run.exits(0);
    discreetly(
        &project,
        "rollback NS --output json --junit junit.xml",
        "",
        &markers,
    )
    .exits(0);
}

#[test]
fn a_missing_right_to_secrets_is_called_that() {
    let project = Project::new("forbidden-secret");
    for verbs in [json!(["get", "list", "watch"]), json!(["delete"])] {
        let user = project
            .user_with(json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": verbs}]));
        let run = project
            .with_set("deploy", "", &secret("db", &format!("password: {MARKER}")))
            .env("KUBECONFIG", user)
            .run();
        run.exits(1)
            .says(&["Secret/db", "forbidden", "permissions error"])
            .omits(&[MARKER, &BASE64_STANDARD.encode(MARKER)]);
    }
}

#[test]
fn a_log_that_echoes_a_replaced_value_or_a_part_of_one_is_masked() {
    let project = Project::new("rotated");
    project
        .deploy("", &secret("db", "password: former-marker"))
        .exits(0);
    let log = ["log=tried former-marker and inner-marker", "exit=1"];
    let url = "password: next-value, url: 'postgres://app:inner-marker@db'";
    let set = secret("db", url) + &pod("migrate", &log);
    project
        .deploy("", &set)
        .exits(1)
        .says(&["tried (hidden) and (hidden)"])
        .omits(&["-marker"]);
}
