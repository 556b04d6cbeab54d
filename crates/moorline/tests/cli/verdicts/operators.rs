//! Operators' resources, judged by convention, by the table and by what they own.

use serde_json::{Value, json};

use super::custom_resources::{Operator, condition};
use super::objects::*;
use super::story::*;
use crate::support::{Launch, Project};

fn conditions(list: &[(&str, &str, &str)]) -> Value {
    let one = |(name, status, reason): &(&str, &str, &str)| json!({"type": name, "status": status, "reason": reason});
    json!({"conditions": Vec::from_iter(list.iter().map(one))})
}

#[test]
fn a_resource_that_reports_an_error_fails_and_what_it_replaces_stays() {
    let project = Project::new("degraded");
    let operator = Operator::install(&project, "Widget", json!({}));
    let kept = || object("v1", "ConfigMap", "kept");
    project
        .ship("app", &[deployment("worker", &[]), kept()], "")
        .exits(0);
    let flags = format!("{HASTY} --allow-mass-prune");
    let mut running = project.begin("app", &[operator.thing("it", 1), kept()], &flags);
    let status = conditions(&[("Available", "False", ""), ("Failed", "True", "NoDisk")]);
    operator.say("it", 1, status.with("phase", "Degraded"));
    running
        .finish()
        .exits(1)
        .judges("Widget/it", "failed")
        .because("Unhealthy", "NoDisk");
    assert!(project.get("apps/v1", "deployments/worker").is_some());

    let mut running = project.begin(
        "slow",
        &[operator.thing("slow", 1)],
        "--failure-grace 0s --strict",
    );
    operator.say("slow", 1, json!({"phase": "Provisioning"}));
    running.wait_for_stderr("phase is Provisioning");
    operator.say("slow", 1, json!({"phase": "Running"}));
    running.finish().exits(0);
}

#[test]
fn an_old_ready_is_not_refreshed_by_another_write_to_the_status() {
    let project = Project::new("refreshed");
    let operator = Operator::install(&project, "Widget", json!({}));
    let status = |synced, reason| conditions(&[("Ready", "True", ""), ("Synced", synced, reason)]);
    let changed = |name: &'static str| {
        let mut running = project.begin(name, &[operator.thing(name, 1)], "");
        operator.say(name, 1, status("True", ""));
        running.finish().exits(0);
        project.begin(name, &[operator.thing(name, 2)], HASTY)
    };
    let mut unanswered = changed("unanswered");
    let mut refused = changed("refused");
    operator.say("refused", 2, json!({"seen": 2}));
    operator.say("refused", 2, status("False", "ReconcileError"));
    refused
        .finish()
        .exits(1)
        .judges("Widget/refused", "failed")
        .because("Unhealthy", "ReconcileError");
    unanswered
        .finish()
        .judges("Widget/unanswered", "unverified")
        .because("Unverified", "before this change");
}

#[test]
fn an_operators_message_does_not_leak_the_secret_that_its_resource_names() {
    let project = Project::new("quoting");
    let operator = Operator::install(&project, "Widget", json!({}));
    project.kubectl(
        "create secret generic db --from-literal password=swordfish-4815",
        "",
    );
    let thing = operator
        .thing("it", 1)
        .with("spec/passwordSecretRef/name", "db");
    let mut deploy = project.begin("app", &[thing], KRANE_PROFILE);
    operator.report(
        "it",
        1,
        condition("Failed", "True", "swordfish-4815 was refused"),
    );
    let verify = project
        .moorline(&format!(
            "verify NS widget.{}.example.com/it {HASTY}",
            project.namespace()
        ))
        .run();
    for run in [deploy.finish(), verify] {
        run.exits(1)
            .says(&["(hidden) was refused"])
            .omits(&["swordfish"]);
    }
}

#[test]
fn a_kind_that_has_no_status_passes_without_a_word() {
    let project = Project::new("inert");
    let operator = Operator::define(&project, "Widget", |crd| {
        crd.with("spec/versions/0/subresources", Value::Null)
    });
    let run = project.ship("app", &[operator.thing("it", 1)], "--strict");
    let judged = run.exits(0).judges("Widget/it", "verified");
    assert_eq!(judged.json["notes"], json!([]));
}

#[test]
fn a_certificate_is_waited_for_and_explained_by_its_challenge() {
    let project = Project::new("certificate");
    let install = |group: &str, kind| {
        Operator::define(&project, kind, |crd| {
            let plural = format!("{}s", str::to_lowercase(kind));
            let crd = crd.with("metadata/name", format!("{plural}.{group}"));
            crd.with("spec/group", group)
                .with("spec/names/plural", plural)
        })
    };
    let certificates = install("cert-manager.io", "Certificate");
    let below = [
        install("cert-manager.io", "CertificateRequest"),
        install("acme.cert-manager.io", "Order"),
        install("acme.cert-manager.io", "Challenge"),
    ];
    // Only the first word on what lies beneath is shown while waiting, so all of it is made beforehand.
    project.kubectl("create -f -", &certificates.thing("it", 1).to_string());
    let issuing = [
        ("Ready", "False", "DoesNotExist"),
        ("Issuing", "True", "DoesNotExist"),
    ];
    certificates.say("it", 1, conditions(&issuing));
    let mut owner = certificates.live("it");
    for operator in &below {
        project.kubectl(
            "create -f -",
            &owned_by(operator.thing("it", 1), &owner).to_string(),
        );
        owner = operator.live("it");
    }
    below[2].say(
        "it",
        1,
        json!({"state": "pending", "reason": "the self check got a 404"}),
    );
    let mut running = project.begin("app", &[certificates.thing("it", 1)], HASTY);
    running.wait_for_stderr("in its Challenge/it, state is pending: the self check got a 404");
    certificates.say(
        "it",
        1,
        conditions(&[issuing[0], ("Issuing", "False", "Failed")]),
    );
    running
        .finish()
        .exits(1)
        .says(&["FAILED Certificate/it", "Issuing is False", "404"]);
}

#[test]
fn the_crashing_pod_beneath_a_resource_fails_it_and_shows_its_log() {
    let project = Project::new("beneath");
    let operator = Operator::install(&project, "Widget", json!({}));
    let crashing = ["never-ready", "log=no such volume", "exit=3"];
    let start = |name: &'static str, status: Value| {
        let running = project.begin(name, &[operator.thing(name, 1)], "--failure-grace 2s");
        operator.say(name, 1, status);
        let workload = owned_by(stateful_set(name, 1, &crashing), &operator.live(name));
        // Without kubectl, whose start on a busy machine can outlast the wait for a mute resource.
        let collection = project.namespace().path("apps/v1", "statefulsets");
        project.cluster().create(&collection, &workload);
        (name, running)
    };
    for (name, mut running) in [
        start("waits", condition("Ready", "False", "")),
        start("mute", json!({})),
    ] {
        running
            .finish()
            .exits(1)
            .says(&[&format!("pod {name}-0"), "| no such volume"])
            .judges(&format!("Widget/{name}"), "failed")
            .because(
                "Crashing",
                &format!("in its StatefulSet/{name}, container app exited with code 3"),
            );
    }
    operator.say("waits", 1, condition("Degraded", "True", "no quorum"));
    let status = project.moorline("status NS --release waits").run();
    status.exits(1).says(&["no quorum", "StatefulSet/waits"]);
}

fn owned_by(object: Value, owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner), "uid": owner["metadata"]["uid"], "controller": true});
    object.with("metadata/ownerReferences", json!([reference]))
}

#[test]
fn an_operators_message_does_not_leak_a_secret_that_it_made_or_that_any_field_names() {
    let project = Project::new("generated");
    let operator = Operator::install(&project, "Widget", json!({}));
    let secret =
        |name, value: &str| object("v1", "Secret", name).with("stringData/password", value);
    let thing = operator
        .thing("it", 1)
        .with("spec/credentialsRef/name", "login");
    let mut running = project.begin("app", &[thing], HASTY);
    operator.report("it", 1, condition("Ready", "False", "starting"));
    running.wait_for_stderr("starting");
    let made = owned_by(secret("admin", "swordfish-4815"), &operator.live("it"));
    for secret in [made, secret("login", "halibut-1623")] {
        project.kubectl("create -f -", &secret.to_string());
    }
    operator.report(
        "it",
        1,
        condition("Ready", "False", "trying swordfish-4815 and halibut-1623"),
    );
    operator.report(
        "it",
        1,
        condition("Failed", "True", "swordfish-4815, halibut-1623"),
    );
    running
        .finish()
        .exits(1)
        .says(&["(hidden), (hidden)"])
        .omits(&["swordfish", "halibut"]);
}

#[test]
fn good_news_of_parts_does_not_pass_while_the_pods_beneath_crash() {
    let project = Project::new("promising");
    let operator = Operator::install(&project, "Widget", json!({}));
    let mut running = project.begin("app", &[operator.thing("it", 1)], "--failure-grace 5s");
    let pods = stateful_set("db", 1, &["never-ready", "exit=3"]);
    project.kubectl(
        "create -f -",
        &owned_by(pods, &operator.live("it")).to_string(),
    );
    operator.report("it", 1, json!({"phase": "ResourcesCreated"}));
    running
        .finish()
        .exits(1)
        .judges("Widget/it", "failed")
        .because("Crashing", "StatefulSet/db");
}
