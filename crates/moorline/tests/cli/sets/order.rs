//! Stages, and objects that the server can check only after others of their set.

use moorline_testbed::proxy::{Action, Proxy};
use moorline_testbed::unique_name;
use serde_json::json;

use super::fixtures::{Widgets, object, secret, with_spec};
use super::{ClusterScoped, Findings, NONE, Sets, id, items, writes_through};
use crate::support::manifests::{config_map, deployment, pod, with_metadata};
use crate::support::{Launch, Project};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[test]
fn configuration_comes_before_migrations_and_a_failed_one_spares_the_workloads() {
    let project = Project::new("stages");
    let set = |version: &str, exit: &str| {
        deployment("web", 1, &[version])
            + &pod(&format!("migrate-{version}"), &["lines=300", exit])
            + &config_map("app", version)
            + &secret("db", "password: long-enough")
    };
    let proxy = Proxy::start(project.cluster(), |_| Action::Pass);
    let run = project
        .with_set("deploy", "", &set("one", "exit=0"))
        .env("KUBECONFIG", proxy.kubeconfig())
        .run();
    let lines: Vec<_> = (1..=300).map(|number| format!("line {number}\n")).collect();
    run.exits(0)
        .says(&lines.iter().map(String::as_str).collect::<Vec<_>>());
    let applies: Vec<_> = writes_through(&proxy)
        .into_iter()
        .filter(|write| write.starts_with("PATCH"))
        .collect();
    assert_eq!(
        applies,
        [
            "PATCH configmaps/app",
            "PATCH secrets/db",
            "PATCH pods/migrate-one",
            "PATCH deployments/web"
        ]
    );

    let run = project.deploy("", &set("two", "exit=7"));
    run.exits(1)
        .says(&["line 300", "Not written: Deployment/web"]);
    assert_eq!(run.written(), ["ConfigMap/app", "Pod/migrate-two"]);
    assert_eq!(
        project.live("apps/v1", "deployments/web")["metadata"]["generation"],
        1
    );
    assert!(project.get("v1", "pods/migrate-one").is_some());
}

#[test]
fn a_crd_comes_before_its_instances_and_so_do_its_new_fields_and_versions() {
    let project = Project::new("crd");
    let widgets = Widgets::new(&project);
    let deploy = |set: &str| project.deploy("--allow-cluster-scoped", set);
    let first = widgets.widget("w", "size: small") + &widgets.crd(&["v1"], &["size"]);
    let plan = project.plan("--allow-cluster-scoped", &first);
    assert_eq!(
        plan.exits(0).object("Widget/w")["checkedAfter"][0]["kind"],
        "CustomResourceDefinition"
    );
    deploy(&first).exits(0);

    let coloured = widgets.widget("w", "size: small, colour: red");
    deploy(&(widgets.crd(&["v1"], &["size", "colour"]) + &coloured)).exits(0);
    let second = widgets.crd(&["v1", "v2"], &["size", "colour"])
        + &widgets.widget("w", "colour: blue").replace("/v1", "/v2");
    let run = deploy(&second);
    assert_eq!(run.exits(0).object("Widget/w")["action"], "update");
    assert_eq!(
        project.live(&widgets.api_version(), "widgets/w")["spec"],
        json!({"colour": "blue"})
    );
    assert_eq!(deploy(&second).exits(0).written(), NONE);

    let run = deploy(
        &(widgets.crd(&["v1", "v2"], &["size", "colour", "shape"])
            + &widgets.widget("w", "shap: round")
            + &config_map("late", "1")),
    );
    run.exits(1).says(&[
        "unknown field",
        "shap",
        "Written: CustomResourceDefinition",
        "Not written: ConfigMap/late, Widget/w",
    ]);
}

#[test]
fn a_set_may_create_its_namespace_and_priority_class() {
    let project = Project::new("founder");
    let name = unique_name("founded");
    let _removal = ClusterScoped(
        project.cluster(),
        vec![
            format!("/api/v1/namespaces/{name}"),
            format!("/apis/scheduling.k8s.io/v1/priorityclasses/{name}"),
        ],
    );
    let set = with_spec(
        &pod("migrate", &["exit=0"]),
        &format!("priorityClassName: {name}"),
    ) + &config_map("app", "1")
        + &object("scheduling.k8s.io/v1", "PriorityClass", &name, "value: -5")
        + &object("v1", "Namespace", &name, "");
    let run = |verb: &str, set: &str| {
        project
            .moorline(&format!(
                "{verb} {name} -f - --allow-cluster-scoped --output json"
            ))
            .input(set)
            .run()
    };

    assert_eq!(
        run("plan", &set).exits(0).object("ConfigMap/app")["action"],
        "create"
    );
    run("deploy", &set.replace("data:\n  key", "dta:\n  key"))
        .exits(1)
        .says(&["unknown field \"dta\"", "Nothing was written"]);
    assert!(
        project
            .cluster()
            .get(&format!("/api/v1/namespaces/{name}"))
            .is_none()
    );

    assert_eq!(run("deploy", &set).exits(0).written().len(), 4);
    assert_eq!(run("deploy", &set).exits(0).written(), NONE);
    let run = run("deploy", &config_map("app", "1"));
    assert_eq!(
        run.exits(0).kept(),
        [format!("Namespace/{name} never-pruned")]
    );
}

#[test]
fn a_namespace_admin_deploys_what_needs_the_sets_own_account_role_and_quota() {
    let project = Project::new("admin");
    let mut rules = items(
        &project
            .cluster()
            .get(&format!("/apis/{RBAC}/clusterroles/admin"))
            .unwrap()["rules"],
    );
    rules.push(json!({"apiGroups": [""], "resources": ["resourcequotas"], "verbs": ["*"]}));
    let user = project.user_with(rules.into());
    let deploy = |set: &str| {
        project
            .with_set("deploy", "", set)
            .env("KUBECONFIG", &user)
            .run()
    };
    let quota = |services: u32| {
        object(
            "v1",
            "ResourceQuota",
            "limits",
            &format!("spec: {{hard: {{count/services: {services}}}}}"),
        )
    };
    deploy(&quota(0)).exits(0);
    let headless = object("v1", "Service", "web", "spec: {clusterIP: None}");
    deploy(&(quota(0) + &headless))
        .exits(1)
        .says(&["exceeded quota", "Nothing was written"]);

    let binding = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}\nsubjects: [{kind: ServiceAccount, name: migrator}]";
    let set = with_spec(&pod("migrate", &["exit=0"]), "serviceAccountName: migrator")
        + &object(RBAC, "RoleBinding", "reader", binding)
        + &object(
            RBAC,
            "Role",
            "reader",
            "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]",
        )
        + &object("v1", "ServiceAccount", "migrator", "")
        + &headless
        + &quota(1);
    deploy(&set.replace("serviceAccountName: migrator", "serviceAccountName: other"))
        .exits(1)
        .says(&["Pod/migrate", "other", "Nothing was written"]);
    assert_eq!(deploy(&set).exits(0).written().len(), 6);
}

#[test]
fn a_fault_that_only_a_real_write_shows_lists_what_was_written() {
    let project = Project::new("port");
    // Each passes its dry run. The server hands out the lowest ports last.
    let node_port = |name| {
        let spec = "spec: {type: NodePort, ports: [{port: 80, nodePort: 30017}]}";
        object("v1", "Service", name, spec)
    };
    project
        .deploy("", &(config_map("app", "1") + &config_map("old", "1")))
        .exits(0);

    let clash = node_port("one") + &node_port("two");
    let run = project.deploy("", &(config_map("app", "2") + &clash));
    run.exits(1).says(&[
        "already allocated",
        "Written: ConfigMap/app",
        "Not written: Service/",
        "Nothing was pruned",
    ]);
    assert_eq!(run.json()["outcome"], "failed");
    assert_eq!(project.names("v1", "configmaps"), ["app", "old"]);
}

#[test]
fn a_cluster_scoped_set_is_planned_deployed_pruned_and_rolled_back() {
    let project = Project::new("global");
    let [a, b] = ["a", "b"].map(unique_name);
    let path = |name: &str| format!("/apis/{RBAC}/clusterroles/{name}");
    let _removal = ClusterScoped(project.cluster(), vec![path(&a), path(&b)]);
    let role = |name: &str| {
        with_metadata(
            &object(RBAC, "ClusterRole", name, "rules: []"),
            "labels: {team: a}",
        )
    };
    let run = |words: &str, set: &str| {
        project
            .moorline(&format!("{words} --state-namespace NS --output json"))
            .input(set)
            .run()
    };
    let both = role(&a) + &role(&b);

    run(
        "global-deploy -f -",
        &(both.clone() + &config_map("app", "1")),
    )
    .exits(1)
    .says(&["ConfigMap/app", "deploy NAMESPACE"]);
    run("plan --global -f - --detailed-exitcode", &both).exits(2);
    assert!(project.cluster().get(&path(&a)).is_none());
    run("global-deploy -f -", &both).exits(0);
    run("plan --global -f - --detailed-exitcode", &both).exits(0);
    project
        .deploy("--allow-cluster-scoped", &role(&a))
        .exits(1)
        .says(&["--adopt"]);

    assert_eq!(
        run("global-deploy -f -", &role(&a)).exits(0).ids("pruned"),
        [format!("ClusterRole/{b}")]
    );
    assert!(project.cluster().get(&path(&b)).is_none());
    run("rollback --global", "").exits(0);
    assert!(project.cluster().get(&path(&b)).is_some());
    let status = run("status --global", "");
    assert_eq!(
        items(&status.exits(0).json()["objects"])
            .iter()
            .map(id)
            .count(),
        2
    );
    assert_eq!(
        items(&run("history --global", "").exits(0).json()["revisions"]).len(),
        3
    );
}
