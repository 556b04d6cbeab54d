//! The workload is accepted, but its pods are refused.

use moorline_testbed::tiers::{ADMISSION_POLICIES, server_lacks};
use serde_json::{Value, json};

use super::objects::*;
use super::story::*;
use crate::support::Project;

fn every_kind() -> [Value; 4] {
    [
        deployment("web", &[]),
        stateful_set("db", 1, &[]),
        workload("DaemonSet", "agent", &[]),
        job("task", &["exit=0"]),
    ]
}

fn id(object: &Value) -> String {
    format!("{}/{}", object["kind"].as_str().unwrap(), name(object))
}

fn fails_every_kind(project: &Project, reason: &str, text: &str) {
    let pods = project.namespace().path("v1", "pods?dryRun=All");
    moorline_testbed::wait_for("the refusal to take effect", || {
        let reply =
            project
                .cluster()
                .request("POST", &pods, "application/json", &pod("probe", &[]));
        reply.text().contains(text).then_some(())
    });
    let runs = every_kind().map(|object| {
        (
            id(&object),
            project.begin(name(&object), std::slice::from_ref(&object), HASTY),
        )
    });
    for (id, mut running) in runs {
        let run = running.finish();
        run.exits(1).judges(&id, "failed").because(reason, text);
        let report = &run.stderr[run.stderr.find("FAILED").unwrap()..];
        assert_eq!(report.matches(text).count(), 1, "{report}");
    }
}

fn limit_pods(project: &Project, count: &str) {
    let quota = object("v1", "ResourceQuota", "small").with("spec/hard/pods", count);
    project.kubectl("apply -f -", &quota.to_string());
    project.until("v1", "resourcequotas/small", |quota| {
        quota["status"]["hard"]["pods"] == count
    });
}

#[test]
fn an_exhausted_quota_fails_early_though_no_pod_exists() {
    let project = Project::new("quota");
    limit_pods(&project, "0");
    fails_every_kind(&project, "QuotaExceeded", "exceeded quota: small");
    let krane = [deployment("krane", &[]).limited_to("5s")];
    project
        .ship("krane", &krane, KRANE)
        .exits(70)
        .says(&["exceeded quota"]);
}

#[test]
fn pod_security_fails_early() {
    let project = Project::new("security");
    let labels =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    project.cluster().patch(
        &format!("/api/v1/namespaces/{}", project.namespace()),
        &labels,
    );
    fails_every_kind(&project, "CreateRefused", "violates PodSecurity");
}

#[test]
fn an_admission_policy_fails_early() {
    if server_lacks(ADMISSION_POLICIES) {
        return;
    }
    let project = Project::new("policy");
    let (group, name) = (
        "admissionregistration.k8s.io/v1",
        project.namespace().name(),
    );
    let policy = object(group, "ValidatingAdmissionPolicy", name).with("spec", json!({
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        },
        "validations": [{"expression": "false", "message": "images must be signed"}],
    }));
    let binding = object(group, "ValidatingAdmissionPolicyBinding", name).with(
        "spec",
        json!({"policyName": name, "validationActions": ["Deny"]}),
    );
    let _installed = [("policies", policy), ("policybindings", binding)].map(|(plural, object)| {
        Installed::new(
            project.cluster(),
            &format!("/apis/{group}/validatingadmission{plural}"),
            &object,
        )
    });
    fails_every_kind(&project, "CreateRefused", "images must be signed");
}

#[test]
fn a_quota_is_shown_at_once_and_passes_with_a_note_when_it_is_raised() {
    let project = Project::new("raised");
    limit_pods(&project, "0");
    let mut running = project.begin("app", &every_kind(), PATIENT);
    for object in every_kind() {
        running.wait_for_stderr(&format!(
            "{}: pods cannot be created: exceeded quota",
            id(&object)
        ));
    }
    limit_pods(&project, "10");
    let run = running.finish();
    for object in every_kind() {
        run.exits(0)
            .judges(&id(&object), "verified")
            .noting("exceeded quota");
    }
}

#[test]
fn a_quota_that_only_limits_the_surge_does_not_fail_a_slow_rollout() {
    let project = Project::new("surge");
    let web = |args: &[&str]| {
        [deployment("web", args).with("spec/replicas", 2).with(
            "spec/strategy/rollingUpdate",
            json!({"maxSurge": 1, "maxUnavailable": 1}),
        )]
    };
    limit_pods(&project, "2");
    project.ship("app", &web(&[]), "").exits(0);
    let mut running = project.begin("app", &web(&["ready-after=12s"]), "--failure-grace 10s");
    // If the controller tries before the old pod's share is back, its next try is minutes away.
    let mut nudges = 0;
    project.until("apps/v1", "deployments/web", |web| {
        nudges += 1;
        let nudge = json!({"metadata": {"annotations": {"nudge": nudges.to_string()}}});
        let sets = project.namespace().path("apps/v1", "replicasets");
        if project.pods_of("web").len() == 1 {
            for set in project.cluster().list(&sets) {
                project
                    .cluster()
                    .patch(&format!("{sets}/{}", name(&set)), &nudge);
            }
        }
        web["status"]["observedGeneration"] == 2 && web["status"]["updatedReplicas"] == 2
    });
    running.finish().exits(0).says(&["exceeded quota"]);
}

#[test]
fn a_refusal_by_a_quota_that_has_room_again_is_waited_for() {
    let project = Project::new("room");
    let web = [deployment("web", &[]).limited_to("5s")];
    limit_pods(&project, "0");
    project.ship("app", &web, "--no-verify-result").exits(0);
    project.until("apps/v1", "deployments/web", |web| {
        web["status"].to_string().contains("exceeded quota: small")
    });
    // The controller keeps its first refusal, so this stands for a back-off of any length.
    let hold = object("v1", "ResourceQuota", "hold").with("spec/hard/pods", "0");
    project.kubectl("apply -f -", &hold.to_string());
    project.until("v1", "resourcequotas/hold", |hold| {
        hold["status"]["used"]["pods"] == "0"
    });
    limit_pods(&project, "1");
    project
        .ship("app", &web, HASTY)
        .exits(70)
        .says(&["The quota has room now"]);
}
