//! The guard on deletions: what goes with an object, what needs it, who holds it, and how it is marked.

use moorline_testbed::tiers::{CLAIM_RETENTION, server_lacks};
use serde_json::json;

use super::fixtures::{Widgets, claim, cron_job, object, secret, stateful_set, with_spec};
use super::{Findings, NONE, Sets, uid};
use crate::support::manifests::{config_map, deployment, pod, service, with_metadata};
use crate::support::{Launch, Project};

const ANY_NUMBER: &str = "--allow-mass-prune";
const FORCED: &str = "annotations: {moorline.dev/deploy-method-override: replace-force}";

fn app() -> String {
    config_map("app", "1")
}

fn own(project: &Project, (api_version, kind, rest): (&str, &str, &str), owned: &str) {
    let owner = project.live(api_version, rest);
    let name = &owner["metadata"]["name"];
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid(&owner)});
    let patch = json!({"metadata": {"ownerReferences": [owner]}});
    project
        .cluster()
        .patch(&project.namespace().path("v1", owned), &patch);
}

#[test]
fn other_tools_marks_and_later_deploys_keep_an_object() {
    let project = Project::new("marks");
    let marked = [
        (
            "argo",
            "annotations: {argocd.argoproj.io/sync-options: 'Replace=true,Prune=false'}",
        ),
        (
            "flux",
            "labels: {kustomize.toolkit.fluxcd.io/prune: disabled}",
        ),
        ("helm", "annotations: {helm.sh/resource-policy: keep}"),
    ];
    let marked = marked.map(|(name, mark)| with_metadata(&config_map(name, "1"), mark));
    let moved = config_map("moved", "1");
    project
        .deploy("", &(app() + &marked.concat() + &moved))
        .exits(0);
    project.kubectl(
        "apply --server-side --field-manager kustomize-controller -f -",
        &moved,
    );

    let run = project.deploy("--prune-data", &app());
    run.exits(0).says(&["helm.sh/resource-policy: keep"]);
    assert_eq!(
        run.kept().join(", "),
        "ConfigMap/argo opted-out, ConfigMap/flux opted-out, ConfigMap/helm opted-out, ConfigMap/moved other-tool"
    );
    assert_eq!(project.names("v1", "configmaps").len(), 5);
}

#[test]
fn what_is_declared_kept_or_yet_to_run_keeps_what_it_names() {
    for flags in ["", "--prune-when applied"] {
        let project = Project::new("needed");
        let rules =
            "spec: {tls: [{secretName: tls}], defaultBackend: {resource: {kind: Bucket, name: b}}}";
        let ingress = object("networking.k8s.io/v1", "Ingress", "front", rules);
        let volume = |name| {
            format!(r#""volumes":[{{"name":"v","secret":{{"secretName":"{name}"}}}}],"containers""#)
        };
        let nightly = |name| cron_job(name).replace(r#""containers""#, &volume(name));
        let pinned = with_metadata(
            &nightly("pinned"),
            "annotations: {moorline.dev/prune: 'false'}",
        );
        let secrets =
            ["tls", "pinned", "theirs", "leaving", "idle"].map(|name| secret(name, "a: b"));
        let set = app() + &ingress + &pinned + &nightly("leaving") + &secrets.concat();
        project.deploy("--no-verify-result", &set).exits(0);
        project.kubectl("create -f -", &nightly("theirs"));

        let run = project.deploy(&format!("{ANY_NUMBER} {flags}"), &(app() + &ingress));
        assert_eq!(
            run.exits(0).ids("pruned"),
            ["CronJob/leaving", "Secret/idle", "Secret/leaving"]
        );
        run.says(&["Secret/theirs: CronJob/theirs still uses it"]);
        assert_eq!(
            run.kept().join(", "),
            "CronJob/pinned opted-out, Secret/pinned in-use, Secret/theirs in-use, Secret/tls in-use"
        );
    }
}

#[test]
fn an_owner_stays_for_the_data_and_the_declared_objects_that_would_go_with_it() {
    let project = Project::new("owners");
    let anchors = config_map("of-claim", "1") + &config_map("of-app", "1");
    project.deploy("", &(app() + &anchors)).exits(0);
    project.kubectl("create -f -", &claim("data"));
    own(
        &project,
        ("v1", "ConfigMap", "configmaps/of-claim"),
        "persistentvolumeclaims/data",
    );
    own(
        &project,
        ("v1", "ConfigMap", "configmaps/of-app"),
        "configmaps/app",
    );

    let run = project.deploy(ANY_NUMBER, &app());
    run.exits(0)
        .says(&["PersistentVolumeClaim/data", "--prune-data"]);
    assert_eq!(
        run.kept(),
        ["ConfigMap/of-app owner", "ConfigMap/of-claim owner"]
    );
    let run = project.deploy("--prune-data", &app());
    assert_eq!(run.exits(0).ids("pruned"), ["ConfigMap/of-claim"]);
}

#[test]
fn a_crd_stays_while_another_namespace_has_an_object_of_its_kind() {
    let (project, other) = (Project::new("crd-owner"), Project::new("crd-user"));
    let widgets = Widgets::new(&project);
    let flags = "--allow-cluster-scoped --prune-data";
    let crd = widgets.crd(&["v1"], &[]);
    project.deploy(flags, &(app() + &crd)).exits(0);
    other.deploy("", &widgets.widget("w", "")).exits(0);

    let user = ["Widget/w of release default", other.namespace().name()];
    project.plan(flags, &app()).exits(0).prints(&user);
    assert_eq!(
        project
            .deploy(flags, &app())
            .exits(0)
            .says(&user)
            .ids("pruned"),
        NONE
    );
    let forced = app() + &with_metadata(&crd, FORCED);
    project.deploy(flags, &forced).exits(1).says(&user);
    other.kubectl(&format!("delete widgets.{} w", widgets.group), "");
    assert_eq!(
        project.deploy(flags, &app()).exits(0).ids("pruned").len(),
        1
    );
}

#[test]
fn an_operator_outlasts_the_custom_resources_that_it_must_finalize() {
    let project = Project::new("finalizers");
    let widgets = Widgets::installed(&project);
    let widget = with_metadata(
        &widgets.widget("w", ""),
        "finalizers: [example.com/clean-up]",
    );
    let set = app() + &deployment("operator", 0, &[]) + &widget;
    let flags = "--prune-data --allow-mass-prune --failure-grace 0s";
    let path = project
        .namespace()
        .path(&widgets.api_version(), "widgets/w");
    let finalize = || {
        project
            .cluster()
            .patch(&path, &json!({"metadata": {"finalizers": null}}))
    };

    project.deploy("", &set).exits(0);
    for (flags, code) in [(flags, 0), ("--strict", 1)] {
        let run = project.deploy(flags, &app());
        run.exits(code).says(&["Widget/w", "example.com/clean-up"]);
        assert_eq!(
            run.kept(),
            ["Deployment/operator deferred", "Widget/w terminating"]
        );
    }
    finalize();

    project.deploy("", &set).exits(0);
    let mut running = project
        .with_set("deploy", "--prune-data --allow-mass-prune", &app())
        .start();
    running.wait_for_stderr("Waiting for Widget/w to go");
    project.live("apps/v1", "deployments/operator");
    finalize();
    assert_eq!(
        running.finish().exits(0).ids("pruned"),
        ["Deployment/operator", "Widget/w"]
    );
}

#[test]
fn a_forced_replace_passes_the_same_guard() {
    let project = Project::new("replace-guard");
    let widgets = Widgets::installed(&project);
    let policy = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}";
    let pinned = FORCED.replace('}', ", helm.sh/resource-policy: keep}");
    let set = with_metadata(&with_spec(&stateful_set("db", 0, &["one"]), policy), FORCED)
        + &with_metadata(&widgets.widget("w", "size: small"), FORCED)
        + &with_metadata(&config_map("pinned", "first"), &pinned)
        + &with_metadata(&claim("files"), FORCED);
    project.deploy("", &set).exits(0);
    let volume = "volumes: [{name: v, persistentVolumeClaim: {claimName: files}}]";
    project.kubectl(
        "create -f -",
        &with_spec(&pod("reader", &["sleep=1h"]), volume),
    );

    for (flags, (before, after), refusal) in [
        (
            "",
            ("\"one\"", "\"two\""),
            ["StatefulSet/db", "--prune-data"],
        ),
        ("", ("small", "large"), ["Widget/w", "--prune-data"]),
        (
            "--prune-data",
            ("\"first\"", "\"second\""),
            ["ConfigMap/pinned", "resource-policy"],
        ),
        (
            "--prune-data",
            ("1Gi", "2Gi"),
            ["PersistentVolumeClaim/files", "Pod/reader still uses"],
        ),
    ] {
        if refusal[0] == "StatefulSet/db" && server_lacks(CLAIM_RETENTION) {
            continue;
        }
        let run = project.deploy(flags, &set.replace(before, after));
        run.exits(1).says(&refusal).says(&["Nothing was written"]);
    }
    let run = project.deploy("--prune-data", &set.replace("\"one\"", "\"two\""));
    assert_eq!(run.exits(0).written(), ["StatefulSet/db"]);
}

#[test]
fn a_workload_and_all_that_left_with_it_wait_for_an_unverified_successor() {
    let project = Project::new("successor");
    let base = deployment("base", 0, &[]) + &app() + &config_map("more", "1");
    let old = deployment("worker", 1, &[]) + &service("worker");
    project
        .deploy("--stable-for 0s", &(base.clone() + &old))
        .exits(0);
    let widgets = Widgets::new(&project);
    let with_status = r#""served":true,"subresources":{"status":{}}"#;
    let crd = widgets
        .crd(&["v1"], &[])
        .replace(r#""served":true"#, with_status);
    let next = base + &crd + &widgets.widget("worker", "");
    for _ in 0..2 {
        let run = project.deploy("--allow-cluster-scoped", &next);
        run.exits(0)
            .says(&["Widget/worker is unverified", "--prune-when applied"]);
        assert_eq!(
            run.kept(),
            ["Deployment/worker unknown", "Service/worker unknown"]
        );
    }
}

#[test]
fn without_verification_the_next_deploy_that_finds_the_release_healthy_prunes() {
    let project = Project::new("deferred");
    let flags = "--no-verify-result --stable-for 0s";
    let base = deployment("base", 0, &[]);
    let good = base.clone() + &deployment("new", 1, &[]);
    let bad = good.replace("/app:", "/missing:");
    project
        .deploy(flags, &(base + &deployment("old", 1, &[])))
        .exits(0);
    assert_eq!(project.plan(flags, &bad).exits(0).ids("prunes"), NONE);
    for set in [&bad, &good] {
        let run = project.deploy(flags, set);
        run.exits(0).says(&["--prune-when applied"]);
        assert_eq!(run.ids("pruned"), NONE);
    }
    project.kubectl("rollout status deployment/new", "");
    assert_eq!(
        project.deploy(flags, &good).exits(0).ids("pruned"),
        ["Deployment/old"]
    );
}

#[test]
fn the_krane_profile_has_the_same_safeguards() {
    let project = Project::new("krane-guard");
    let krane = |flags: &str, set: &str| project.deploy(&format!("--profile krane {flags}"), set);
    let web = deployment("web", 0, &[]);
    krane("--release a", &(web.clone() + &claim("data") + &app())).exits(0);
    project.kubectl("apply -f -", &config_map("by-hand", "1"));

    let bad = deployment("other", 1, &[]).replace("/app:", "/missing:");
    krane("--release b --failure-grace 0s", &bad).exits(1);
    let sweeping = "--release b --prune-scope namespace --adopt --prune-data --allow-mass-prune";
    let run = project.plan(&format!("--profile krane {sweeping}"), &bad);
    assert_eq!(run.exits(0).ids("prunes"), ["ConfigMap/by-hand"]);
    krane("--release b", &(bad + &app()))
        .exits(1)
        .says(&["--adopt"]);

    let run = krane("--release a", &(web + &app()));
    run.exits(0).says(&[
        "--prune-data",
        "ConfigMap/by-hand",
        "--prune-scope namespace",
    ]);
    assert_eq!(run.kept(), ["PersistentVolumeClaim/data data"]);
}

#[test]
fn a_run_of_broken_successors_never_prunes_the_last_workload_that_works() {
    let project = Project::new("successors");
    let base = deployment("base", 0, &[]) + &app() + &config_map("more", "1");
    let broken = |name| base.clone() + &deployment(name, 1, &[]).replace("/app:", "/missing:");
    project
        .deploy("", &(base.clone() + &deployment("works", 1, &[])))
        .exits(0);
    for name in ["second", "third", "fourth"] {
        project.deploy("--no-verify-result", &broken(name)).exits(0);
        project.live("apps/v1", "deployments/works");
    }
}

#[test]
fn an_owner_stays_for_what_another_release_holds_or_a_mark_keeps() {
    let project = Project::new("their-owner");
    let anchors = config_map("of-held", "1") + &config_map("of-marked", "1");
    project.deploy("", &(app() + &anchors)).exits(0);
    project
        .deploy("--release other", &config_map("held", "1"))
        .exits(0);
    let marked = with_metadata(
        &secret("marked", "a: b"),
        "annotations: {helm.sh/resource-policy: keep}",
    );
    project.kubectl("create -f -", &marked);
    own(
        &project,
        ("v1", "ConfigMap", "configmaps/of-held"),
        "configmaps/held",
    );
    own(
        &project,
        ("v1", "ConfigMap", "configmaps/of-marked"),
        "secrets/marked",
    );
    let run = project.deploy("--allow-mass-prune --prune-data", &app());
    assert_eq!(
        run.exits(0).kept(),
        ["ConfigMap/of-held owner", "ConfigMap/of-marked owner"]
    );
}

#[test]
fn others_stateful_sets_and_accounts_keep_their_service_and_pull_secret() {
    let project = Project::new("named");
    let headless = object("v1", "Service", "peers", "spec: {clusterIP: None}");
    project
        .deploy("", &(app() + &headless + &secret("pull", "a: b")))
        .exits(0);
    let account = object(
        "v1",
        "ServiceAccount",
        "builder",
        "imagePullSecrets: [{name: pull}]",
    );
    project.kubectl(
        "create -f -",
        &(with_spec(&stateful_set("db", 0, &[]), "serviceName: peers") + &account),
    );
    let run = project.deploy(ANY_NUMBER, &app());
    assert_eq!(
        run.exits(0).kept(),
        ["Secret/pull in-use", "Service/peers in-use"]
    );
}
