//! What is pruned, and each safeguard that says no.

use moorline_testbed::proxy::{Action, Proxy};
use moorline_testbed::tiers::{CLAIM_RETENTION, server_lacks};
use serde_json::json;

use super::fixtures::{Widgets, claim, cron_job, secret, stateful_set, with_container, with_spec};
use super::{Findings, NONE, Sets, uid};
use crate::support::manifests::{config_map, deployment, pod, with_metadata};
use crate::support::{Launch, Project};

fn maps(names: &str) -> String {
    names.split(' ').map(|name| config_map(name, "1")).collect()
}

#[test]
fn only_what_the_release_applied_is_pruned_unless_the_scope_is_the_namespace() {
    let project = Project::new("scope");
    project.kubectl("apply -f -", &maps("applied"));
    project.kubectl(
        "create -f -",
        &(maps("created")
            + &with_metadata(&maps("labelled"), "labels: {moorline.dev/release: default}")),
    );
    let run = project.deploy("", &maps("app old"));
    run.exits(0)
        .says(&["ConfigMap/applied", "--prune-scope namespace"]);
    assert_eq!(run.ids("leftovers"), ["ConfigMap/applied"]);
    project
        .deploy("--release other --write-last-applied", &maps("theirs"))
        .exits(0);

    assert_eq!(
        project
            .deploy("--no-prune", &maps("app"))
            .exits(0)
            .ids("pruned"),
        NONE
    );
    assert_eq!(
        project.deploy("", &maps("app")).exits(0).ids("pruned"),
        ["ConfigMap/old"]
    );
    let run = project.deploy("--prune-scope namespace", &maps("app"));
    assert_eq!(run.exits(0).ids("pruned"), ["ConfigMap/applied"]);
    assert_eq!(run.kept(), ["ConfigMap/theirs other-release"]);
    assert_eq!(
        project.names("v1", "configmaps"),
        ["app", "created", "labelled", "theirs"]
    );
}

#[test]
fn a_failed_deploy_prunes_nothing_and_the_next_good_one_catches_up() {
    let project = Project::new("when");
    let (good, bad) = (deployment("web", 1, &[]), deployment("web", 1, &["exit=3"]));
    project.deploy("", &(maps("old") + &good)).exits(0);
    project
        .deploy("--failure-grace 0s", &(maps("stray") + &bad))
        .exits(1)
        .says(&["Nothing was pruned"]);
    assert_eq!(project.names("v1", "configmaps"), ["old", "stray"]);
    assert_eq!(
        project
            .deploy("", &(maps("a b") + &good))
            .exits(0)
            .ids("pruned"),
        ["ConfigMap/old", "ConfigMap/stray"]
    );

    assert_eq!(
        project
            .deploy(
                "--failure-grace 0s --prune-when applied",
                &(maps("b") + &bad)
            )
            .exits(1)
            .ids("pruned"),
        ["ConfigMap/a"]
    );
    assert_eq!(
        project
            .deploy("--no-verify-result --prune-when applied", &bad)
            .exits(0)
            .ids("pruned"),
        ["ConfigMap/b"]
    );
}

#[test]
fn data_needs_an_opt_in_and_some_objects_are_never_pruned() {
    if server_lacks(CLAIM_RETENTION) {
        return;
    }
    let project = Project::new("safeguards");
    let widgets = Widgets::new(&project);
    let crd = format!("CustomResourceDefinition/widgets.{}", widgets.group);
    let deploy =
        |flags: &str, set: &str| project.deploy(&format!("--allow-cluster-scoped {flags}"), set);
    let base = maps("app") + &cron_job("tick");
    let doomed = with_metadata(
        &maps("pinned"),
        "annotations: {moorline.dev/prune: 'false'}",
    ) + &maps("child")
        + &claim("files")
        + &stateful_set("retaining", 0, &[])
        + &with_spec(
            &stateful_set("deleting", 0, &[]),
            "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}",
        )
        + &widgets.crd(&["v1"], &[])
        + &widgets.widget("w", "");
    deploy("", &(base.clone() + &doomed)).exits(0);
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "app", "uid": uid(&project.live("v1", "configmaps/app")), "controller": true});
    project.cluster().patch(
        &project.namespace().path("v1", "configmaps/child"),
        &json!({"metadata": {"ownerReferences": [owner]}}),
    );

    let always = ["ConfigMap/child controlled", "ConfigMap/pinned opted-out"];
    let data = [
        &format!("{crd} data"),
        "PersistentVolumeClaim/files data",
        "StatefulSet/deleting data",
        "Widget/w data",
    ];
    let plan = project.plan("", &base);
    let run = deploy("", &base);
    assert_eq!(run.exits(0).ids("pruned"), ["StatefulSet/retaining"]);
    assert_eq!(run.kept(), [&always[..], &data].concat());
    assert_eq!(
        (plan.exits(0).ids("prunes"), plan.kept()),
        (run.ids("pruned"), run.kept())
    );

    project.kubectl(
        &format!(
            "annotate crd widgets.{} krane.shopify.io/prunable=true",
            widgets.group
        ),
        "",
    );
    assert_eq!(deploy("", &base).exits(0).ids("pruned"), ["Widget/w"]);
    let run = deploy("--prune-data", &base);
    assert_eq!(
        (run.exits(0).ids("pruned").len(), run.kept()),
        (3, always.map(String::from).into())
    );
    assert_eq!(project.names("v1", "persistentvolumeclaims"), NONE);
    assert_eq!(
        project.names("v1", "configmaps"),
        ["app", "child", "pinned"]
    );
}

#[test]
fn a_crd_is_not_pruned_from_under_objects_that_are_kept_or_declared() {
    let project = Project::new("crd-in-use");
    let widgets = Widgets::new(&project);
    let deploy =
        |set: &str| project.deploy("--allow-cluster-scoped --prune-data", &(maps("app") + set));
    let pinned = with_metadata(
        &widgets.widget("w", ""),
        "annotations: {moorline.dev/prune: 'false'}",
    );
    deploy(&(widgets.crd(&["v1"], &[]) + &pinned)).exits(0);
    for set in [&*pinned, ""] {
        let run = deploy(set);
        assert_eq!(run.exits(0).ids("pruned"), NONE);
        assert_eq!(
            run.kept()[0],
            format!("CustomResourceDefinition/widgets.{} in-use", widgets.group)
        );
    }
    project.live(&widgets.api_version(), "widgets/w");
}

#[test]
fn an_object_that_took_the_name_of_ours_survives_however_late_it_came() {
    let project = Project::new("uid");
    project.deploy("", &maps("app early late")).exits(0);
    let (cluster, collection) = (
        moorline_testbed::shared(),
        project.namespace().path("v1", "configmaps"),
    );
    let replace = move |name: &str| {
        cluster.delete(&format!("{collection}/{name}"));
        cluster.create(
            &collection,
            &json!({"metadata": {"name": name, "labels": {"moorline.dev/release": "default"}}}),
        );
    };
    replace("early");
    let proxy = Proxy::start(cluster, move |request| {
        if request.method == "DELETE" && request.path.ends_with("/late") {
            replace("late");
        }
        Action::Pass
    });
    let run = project
        .with_set("deploy", "", &maps("app"))
        .env("KUBECONFIG", proxy.kubeconfig())
        .run();
    assert!(
        proxy
            .requests()
            .iter()
            .any(|request| request.method == "DELETE" && request.path.ends_with("/late"))
    );
    assert_eq!(run.exits(0).ids("pruned"), NONE);
    project.deploy("", &maps("app")).exits(0);
    assert_eq!(project.names("v1", "configmaps"), ["app", "early", "late"]);
}

#[test]
fn a_set_that_looks_like_the_wrong_one_is_refused_before_any_write() {
    let project = Project::new("mass");
    let (web, all) = (deployment("web", 0, &[]), "a b c d e f g h");
    project.deploy("", &(maps(all) + &web)).exits(0);
    for (set, reason) in [
        (maps("new"), "shares no object"),
        (maps(all) + &maps("new"), "every workload"),
        (maps("a b new") + &web, "over half"),
    ] {
        project.plan("", &set).exits(1).says(&[reason]);
        project.deploy("", &set).exits(1).says(&[
            reason,
            "--release",
            "--allow-mass-prune",
            "Nothing was written",
        ]);
        assert_eq!(project.names("v1", "configmaps").join(" "), all);
    }
    assert_eq!(
        project
            .deploy("", &(maps("a b c d") + &web))
            .exits(0)
            .ids("pruned")
            .len(),
        4
    );
    assert_eq!(
        project
            .deploy("--allow-mass-prune", &maps("new"))
            .exits(0)
            .ids("pruned")
            .len(),
        5
    );
}

#[test]
fn hashed_configuration_goes_with_its_pods_and_stays_while_one_uses_it() {
    let project = Project::new("hashed");
    let set = |hash: &str| {
        let configuration: String = (0..7)
            .map(|index| config_map(&format!("c{index}-{hash}"), hash))
            .collect();
        configuration
            + &with_container(
                &deployment("web", 1, &[]),
                &format!("envFrom: [{{configMapRef: {{name: c0-{hash}}}}}]"),
            )
    };
    project
        .deploy("", &(set("5t2fk8hg7m") + &secret("shared", "key: value")))
        .exits(0);
    project.kubectl(
        "create -f -",
        &with_spec(
            &pod("visitor", &["sleep=1h"]),
            "volumes: [{name: v, secret: {secretName: shared}}]",
        ),
    );

    let next = set("9bd6c4k2hh");
    assert_eq!(project.plan("", &next).exits(0).ids("prunes").len(), 7);
    let run = project.deploy("", &next);
    assert_eq!(run.exits(0).ids("pruned").len(), 7, "{run}");
    assert_eq!(run.says(&["Pod/visitor"]).kept(), ["Secret/shared in-use"]);
    project.kubectl("delete pod visitor --wait=false", "");
    assert_eq!(
        project.deploy("", &next).exits(0).ids("pruned"),
        ["Secret/shared"]
    );
}

#[test]
fn selectors_make_releases_that_leave_each_other_alone_until_one_adopts() {
    let project = Project::new("selectors");
    let of =
        |team: &str, name: &str| with_metadata(&maps(name), &format!("labels: {{team: {team}}}"));
    let (red, blue) = (of("red", "r1") + &of("red", "r2"), of("blue", "b1"));
    project
        .deploy("--selector team=red", &(red.clone() + &blue))
        .exits(1)
        .says(&["ConfigMap/b1", "--selector-as-filter"]);
    assert_eq!(
        project
            .deploy("--selector team=red --selector-as-filter", &(red + &blue))
            .exits(0)
            .written()
            .len(),
        2
    );
    project.deploy("--selector team=blue", &blue).exits(0);

    let greedy = blue + &of("blue", "r2");
    project
        .deploy("--selector team=blue", &greedy)
        .exits(1)
        .says(&[
            "ConfigMap/r2",
            "release team-red-",
            "--adopt",
            "Nothing was written",
        ]);
    project
        .deploy("--selector team=blue --adopt", &greedy)
        .exits(0)
        .says(&["Taken over from release team-red-", "ConfigMap/r2"]);
    assert_eq!(
        project
            .deploy("--selector team=red", &of("red", "r1"))
            .exits(0)
            .ids("pruned"),
        NONE
    );
    assert_eq!(
        project
            .deploy("--selector team=blue", &of("blue", "b1"))
            .exits(0)
            .ids("pruned"),
        ["ConfigMap/r2"]
    );
    project
        .ask("history", "")
        .exits(1)
        .says(&["--release", "team-blue-", "team-red-"]);
}

#[test]
fn a_workload_without_pods_proves_nothing_and_replaces_no_other() {
    let project = Project::new("no-successor");
    let base = deployment("base", 1, &[]).replace("  replicas: 1\n", "");
    project
        .deploy("", &(base.clone() + &deployment("web", 1, &[])))
        .exits(0);
    let paused = with_spec(&deployment("web2", 1, &[]), "paused: true");
    assert_eq!(
        project
            .deploy("", &(base.clone() + &paused))
            .exits(0)
            .kept(),
        ["Deployment/web unknown"]
    );

    project.kubectl("scale deployment/base --replicas 0", "");
    let run = project.deploy("--no-prune", &base.replace("app:1", "missing:1"));
    assert_eq!(
        run.exits(0).object("Deployment/base")["verdict"],
        "unverified"
    );
}
