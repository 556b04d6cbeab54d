//! Sets that span namespaces, and homes that are new or the cluster's own.

use moorline_testbed::unique_name;
use serde_json::{Value, json};

use super::fixtures::{autoscaler, job, object, secret, with_container};
use super::{ClusterScoped, Findings, NONE, Sets, items, text};
use crate::support::manifests::{config_map, deployment, with_metadata};
use crate::support::{Launch, Project, Run};

const WIDE: &str = "--cluster-wide";

fn within(project: &Project, manifest: &str) -> String {
    let namespace = project.namespace().name();
    with_metadata(manifest, &format!("namespace: {namespace}"))
}

fn value(project: &Project, name: &str) -> Value {
    project.live("v1", &format!("configmaps/{name}"))["data"]["key"].clone()
}

fn namespaces_of(run: &Run, list: &str, is_wanted: impl Fn(&Value) -> bool) -> Vec<String> {
    let wanted = items(&run.json()[list]).into_iter().filter(is_wanted);
    wanted.map(|object| text(&object["namespace"])).collect()
}

#[test]
fn one_refusal_names_the_flag_and_sums_up_what_needs_it() {
    let (home, other) = (Project::new("narrow"), Project::new("beyond"));
    let foreign = (0..4).map(|n| within(&other, &config_map(&format!("c{n}"), "1")));
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", "");
    let set = foreign.collect::<String>() + &role + &config_map("own", "1");
    let run = home.deploy("", &set);
    let sum = format!("4 in {}", other.namespace().name());
    run.exits(1).says(&["ClusterRole/reader", &sum, WIDE]);
    assert_eq!(items(&run.json()["faults"]).len(), 1);
    home.deploy("--allow-cluster-scoped", &set)
        .exits(1)
        .says(&[&sum, WIDE]);
    assert_eq!(home.names("v1", "configmaps"), NONE);
}

#[test]
fn namesakes_are_written_pruned_and_rolled_back_apart() {
    let (home, other) = (Project::new("home"), Project::new("abroad"));
    let there = other.namespace().name();
    let base = config_map("app", "here") + &config_map("extra", "here") + &job("once", &["exit=0"]);
    let abroad = |value| {
        within(&other, &config_map("app", value)) + &within(&other, &job("once", &["exit=0"]))
    };
    let first = base.clone() + &abroad("one") + &within(&other, &config_map("extra", "there"));
    assert_eq!(home.deploy(WIDE, &first).exits(0).written().len(), 6);
    assert_eq!(
        other.live("batch/v1", "jobs/once")["status"]["succeeded"],
        1
    );
    assert_eq!(home.deploy(WIDE, &first).exits(0).written(), NONE);

    let second = base + &abroad("two");
    home.moorline("plan NS -f - --cluster-wide")
        .input(&second)
        .run()
        .exits(0)
        .prints(&[
            &format!("update ConfigMap/app in {there}"),
            &format!("prune ConfigMap/extra in {there}"),
        ]);
    let run = home.deploy(WIDE, &second);
    assert_eq!(
        namespaces_of(run.exits(0), "objects", |it| it["write"] == "written"),
        [there]
    );
    assert_eq!(namespaces_of(&run, "pruned", |_| true), [there]);
    assert_eq!(
        [
            value(&home, "app"),
            value(&home, "extra"),
            value(&other, "app")
        ],
        ["here", "here", "two"]
    );
    assert_eq!(other.names("v1", "configmaps"), ["app"]);

    home.ask("rollback", "").exits(0);
    assert_eq!(
        [
            value(&home, "app"),
            value(&other, "app"),
            value(&other, "extra")
        ],
        ["here", "one", "there"]
    );
    home.ask("status", "--strict").exits(0);
    other.kubectl("delete configmap extra", "");
    let run = home.ask("status", "--strict");
    assert_eq!(
        namespaces_of(run.exits(1), "objects", |it| !it["drift"].is_null()),
        [there]
    );
}

#[test]
fn a_namesake_lends_neither_its_health_nor_its_log_nor_its_autoscaler() {
    let (home, other) = (Project::new("healthy"), Project::new("crashing"));
    let there = other.namespace().name();
    other.kubectl("create -f -", &secret("outside", "p: abroad-marker"));
    let good = deployment("web", 1, &["log=all is well"]) + &autoscaler("web", 1);
    let crashing = deployment(
        "web",
        1,
        &["log=refused abroad-marker", "never-ready", "exit=3"],
    );
    let crashing = with_container(&crashing, "envFrom: [{secretRef: {name: outside}}]");
    home.deploy("", &good).exits(0);

    let run = home.deploy(
        "--cluster-wide --failure-grace 0s",
        &(good.clone() + &within(&other, &crashing)),
    );
    run.exits(1)
        .says(&[
            &format!("FAILED Deployment/web in {there}"),
            "refused (hidden)",
        ])
        .omits(&["all is well", "-marker"]);
    assert_eq!(
        namespaces_of(&run, "objects", |it| it["verdict"] == "failed"),
        [there]
    );

    home.deploy(WIDE, &(good + &within(&other, &deployment("web", 2, &[]))))
        .exits(0);
    assert_eq!(
        other.live("apps/v1", "deployments/web")["spec"]["replicas"],
        2
    );
}

#[test]
fn releases_of_one_name_in_two_homes_do_not_take_or_prune_each_others_objects() {
    let (east, west) = (Project::new("east"), Project::new("west"));
    let own = config_map("own", "1");
    west.deploy("", &(own.clone() + &config_map("shared", "west")))
        .exits(0);
    let reaching = own.clone() + &within(&west, &config_map("shared", "east"));
    east.deploy(WIDE, &reaching).exits(1).says(&[
        "holds it",
        &format!("release default of namespace {}", east.namespace().name()),
        "--adopt",
    ]);

    east.deploy("--cluster-wide --adopt", &reaching).exits(0);
    assert_eq!(west.deploy("", &own).exits(0).ids("pruned"), NONE);
    assert_eq!(value(&west, "shared"), "east");
    let narrow = east.deploy("", &own);
    assert_eq!(
        narrow.exits(0).says(&[WIDE]).kept(),
        ["ConfigMap/shared deferred"]
    );
    assert_eq!(
        east.deploy(WIDE, &own).exits(0).ids("pruned"),
        ["ConfigMap/shared"]
    );
    assert_eq!(west.names("v1", "configmaps"), ["own"]);
}

#[test]
fn a_missing_namespace_is_made_only_on_request_and_never_deleted() {
    let project = Project::new("maker");
    let [home, second] = ["made", "declared"].map(unique_name);
    let paths = [&home, &second].map(|name| format!("/api/v1/namespaces/{name}"));
    let _removal = ClusterScoped(project.cluster(), paths.to_vec());
    let exists = |index: usize| project.cluster().get(&paths[index]).is_some();
    let abroad = with_metadata(&config_map("app", "1"), &format!("namespace: {second}"));
    let set = deployment("web", 1, &[]) + &abroad;
    let whole = set.clone() + &object("v1", "Namespace", &second, "");
    let run = |verb: &str, flags: &str, set: &str| {
        let line = format!("{verb} {home} -f - --cluster-wide --stable-for 0s {flags}");
        project.moorline(&line).input(set).run()
    };
    run("deploy", "", &whole)
        .exits(1)
        .says(&[&home, "--create-namespace"]);
    run("deploy", "--create-namespace", &set)
        .exits(1)
        .says(&[&second]);
    run("plan", "--create-namespace", &whole)
        .exits(0)
        .prints(&[&format!("Namespace/{home}")]);
    assert!(!exists(0) && !exists(1));

    let invalid = whole.clone() + &config_map("Not_A_Name", "1");
    run("deploy", "--create-namespace", &invalid)
        .exits(1)
        .says(&["Only the namespace was created."]);
    assert!(exists(0) && !exists(1));

    run("deploy", "--create-namespace", &whole).exits(0);
    let again = run("deploy", "--create-namespace --output json", &whole);
    assert_eq!(again.exits(0).written(), NONE);
    let line = format!("uninstall {home} --release default --yes --prune-data");
    project.moorline(&line).run().exits(0);
    for path in &paths {
        let namespace = project.cluster().get(path).unwrap();
        assert_eq!(namespace["status"]["phase"], json!("Active"));
    }
}

#[test]
fn the_clusters_own_namespaces_are_guarded_only_from_pruning_beyond_the_release() {
    let (project, name) = (Project::new("system"), unique_name("own"));
    let run = |line: &str| {
        let line = format!("{line} --release {name}");
        project.moorline(&line).input(&config_map(&name, "1")).run()
    };
    for flags in [
        "--prune-scope namespace",
        "--profile krane",
        "--protected-namespaces kube-system",
    ] {
        run(&format!("deploy kube-system CTX -f - {flags}"))
            .exits(1)
            .says(&["protected"]);
    }
    run("deploy kube-system -f -").exits(0);
    run("uninstall kube-system --yes").exits(0);

    let reaching = with_metadata(&config_map(&name, "1"), "namespace: kube-system");
    project
        .deploy(
            "--cluster-wide --protected-namespaces kube-system",
            &reaching,
        )
        .exits(1)
        .says(&["protected"]);
}
