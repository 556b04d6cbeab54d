//! Containers that crash or cannot start.

use moorline_testbed::MISSING_IMAGE;
use moorline_testbed::tiers::{SIDECARS, server_lacks};
use serde_json::{Value, json};

use super::objects::*;
use super::story::*;
use crate::support::{Launch, Project};

const CRASH: &[&str] = &["lines=40", "log=no database", "exit=3"];

#[test]
fn a_crash_loop_is_reported_once_with_its_cause_first_and_on_one_screen() {
    let project = Project::new("crash").with_default_window();
    let web = deployment("web", CRASH).with("spec/replicas", 3);
    let run = project.ship("app", &[web, service("web", "web")], "--failure-grace 5s");
    let web = run
        .exits(1)
        .judges("Deployment/web", "failed")
        .because("Crashing", "exited with code 3");
    assert_eq!(web.json["problems"].as_array().unwrap().len(), 1, "{run}");
    let (pod, node) = (&web.problem()["pods"][0], &web.problem()["node"]);
    run.says(&[
        "problem",
        "FAILED Deployment/web (app.yml:1): container app exited with code 3",
        &format!("pod {}", pod.as_str().unwrap()),
        &format!(
            "node {}, container app, exit code 3",
            node.as_str().unwrap()
        ),
        "| line 40",
        "| no database",
    ]);
    let report = &run.stderr[run.stderr.find("FAILED").unwrap()..];
    assert!(report.lines().count() <= 24, "{report}");
    assert_eq!(report.matches("no database").count(), 1, "{report}");
}

#[test]
fn crash_loops_fail_every_kind_of_workload_under_both_profiles() {
    let project = Project::new("kinds");
    let mut runs = Vec::new();
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"] {
        for (profile, flags) in [("own", HASTY), ("krane", KRANE)] {
            let name = format!("{}-{profile}", kind.to_lowercase());
            let crashing = workload(kind, &name, &["never-ready", "log=no database", "exit=3"]);
            runs.push((
                format!("{kind}/{name}"),
                project.begin(&name, &[crashing], flags),
            ));
        }
    }
    for (id, mut running) in runs {
        let run = running.finish();
        run.exits(1)
            .judges(&id, "failed")
            .because("Crashing", "exited with code 3");
        run.says(&["no database"]);
    }
}

#[test]
fn init_containers_sidecars_and_liveness_kills_count_as_crashes() {
    if server_lacks(SIDECARS) {
        return;
    }
    let project = Project::new("helpers").with_default_window();
    let helper = container("helper", &["log=no socket", "sleep=1s", "exit=4"]);
    let sidecar = helper.clone().with("restartPolicy", "Always");
    let app = container("app", &[]).with("readinessProbe", probe());
    let cases = [
        ("init", "initContainers", json!([helper])),
        ("sidecar", "initContainers", json!([sidecar])),
        ("neighbour", "containers", json!([app, helper])),
    ];
    let runs = cases.map(|(name, field, containers)| {
        (
            name,
            project.begin(
                name,
                &[deployment(name, &[]).with_pod(field, containers)],
                HASTY,
            ),
        )
    });
    let stuck = deployment("stuck", &["never-ready"]).with_app("livenessProbe", probe());
    let run = project.ship("stuck", &[stuck], HASTY);
    run.exits(1)
        .judges("Deployment/stuck", "failed")
        .because("Crashing", "container app");
    run.says(&[
        "FAILED",
        "Liveness probe failed",
        "liveness or startup probe",
    ]);
    for (name, mut running) in runs {
        let run = running.finish();
        run.exits(1)
            .judges(&format!("Deployment/{name}"), "failed")
            .because("Crashing", "container helper exited with code 4");
        run.says(&["| no socket"]);
    }
}

#[test]
fn what_cannot_heal_fails_without_waiting_for_the_grace() {
    let project = Project::new("hopeless");
    let never_pulled = deployment("absent", &[]).with_app("image", MISSING_IMAGE);
    let cases = [
        (
            deployment("name", &[]).with_app("image", "registry.test/App:1"),
            "InvalidImageName",
        ),
        (
            never_pulled.with_app("imagePullPolicy", "Never"),
            "ErrImageNeverPull",
        ),
        (
            deployment("command", &[]).with_app("command", json!(["/missing"])),
            "StartError",
        ),
        (
            job("task", &[]).with_app("command", json!(["/missing"])),
            "StartError",
        ),
    ];
    let runs = cases.map(|(object, reason)| {
        let id = format!("{}/{}", object["kind"].as_str().unwrap(), name(&object));
        (
            id,
            reason,
            project.begin(name(&object), std::slice::from_ref(&object), PATIENT),
        )
    });
    for (id, reason, mut running) in runs {
        running
            .finish()
            .exits(1)
            .judges(&id, "failed")
            .because(reason, "container app");
    }
}

#[test]
fn a_crash_or_a_pull_error_that_clears_within_the_grace_passes_with_a_note() {
    let project = Project::new("heals");
    let set = [
        deployment("settles", &["exit=1", "times=2"]),
        deployment("pulls", &[]).with_app("image", "registry.test/flaky:1"),
    ];
    let run = project.ship("app", &set, PATIENT);
    run.exits(0)
        .judges("Deployment/settles", "verified")
        .noting("recovered after: container app exited with code 1");
    run.judges("Deployment/pulls", "verified").noting("503");
}

#[test]
fn a_missing_secret_is_shown_at_once_and_passes_when_it_appears() {
    let project = Project::new("secret");
    let mounts = |name: &str, secret: &str| {
        deployment(name, &[])
            .with_pod(
                "volumes",
                json!([{"name": "keys", "secret": {"secretName": secret}}]),
            )
            .with_app(
                "volumeMounts",
                json!([{"name": "keys", "mountPath": "/keys"}]),
            )
    };
    let mut lasting = project.begin("lasting", &[mounts("lasting", "never")], HASTY);
    let set = [
        deployment("env", &[]).with_app("envFrom", env_from_secret("db")),
        mounts("volume", "tls"),
    ];
    let mut running = project.begin("app", &set, PATIENT);
    running
        .wait_for_stderr("secret \"db\" not found")
        .wait_for_stderr("secret \"tls\" not found");
    for secret in ["db", "tls"] {
        project.cluster().create(
            &project.namespace().path("v1", "secrets"),
            &object("v1", "Secret", secret),
        );
    }
    let run = running.finish();
    run.exits(0)
        .judges("Deployment/env", "verified")
        .noting("secret \"db\" not found");
    run.judges("Deployment/volume", "verified")
        .noting("secret \"tls\" not found");
    lasting
        .finish()
        .exits(1)
        .judges("Deployment/lasting", "failed")
        .because("VolumeMount", "secret \"never\" not found");
    project
        .moorline("status NS CTX --release lasting --output json")
        .run()
        .exits(1)
        .judges("Deployment/lasting", "failed")
        .because("VolumeMount", "secret \"never\" not found");
}

#[test]
fn a_lasting_pull_error_fails_by_default_and_times_out_under_kranes_rules() {
    let project = Project::new("pull");
    let private = |name: &str| deployment(name, &[]).with_app("image", "registry.test/private:1");
    let mut own = project.begin("own", &[private("own")], HASTY);
    let lenient = [private("lenient").limited_to("5s")];
    project
        .ship("lenient", &lenient, "--failure-grace 0s --fail-on krane")
        .exits(70)
        .judges("Deployment/lenient", "timed-out");
    own.finish()
        .exits(1)
        .judges("Deployment/own", "failed")
        .because("ImagePull", "403");
}

#[test]
fn an_unchanged_release_that_is_unhealthy_fails_again_and_a_fix_passes_over_it() {
    let project = Project::new("fix");
    let set = |args: &[&str]| -> [Value; 3] {
        [
            deployment("web", args),
            workload("DaemonSet", "agent", args),
            service("web", "web"),
        ]
    };
    project.ship("app", &set(CRASH), HASTY).exits(1);
    let again = project.ship("app", &set(CRASH), HASTY);
    let web = again
        .exits(1)
        .judges("Deployment/web", "failed")
        .because("Crashing", "code 3");
    assert_eq!(web.json["action"], "unchanged");
    again.says(&["| no database"]);

    let fixed = project.ship("app", &set(&["ready-after=2s"]), "");
    fixed.exits(0).judges("Deployment/web", "verified");
    assert!(
        project
            .pods_of("web")
            .iter()
            .all(|pod| pod["spec"]["containers"][0]["args"][0] == "ready-after=2s")
    );
}

#[test]
fn a_stateful_set_held_up_by_a_broken_old_pod_names_the_pod_to_delete() {
    let project = Project::new("stuck");
    let broken = stateful_set("db", 1, &[]).with_app("image", MISSING_IMAGE);
    project.ship("app", &[broken], HASTY).exits(1);
    let fixed = [stateful_set("db", 1, &[])];
    let run = project.ship("app", &fixed, HASTY);
    run.exits(1)
        .judges("StatefulSet/db", "failed")
        .because("OldPodBlocks", "cannot pull image");
    run.says(&["Delete pod db-0"]);

    project
        .cluster()
        .delete(&project.namespace().path("v1", "pods/db-0"));
    project.ship("app", &fixed, "").exits(0);
}
