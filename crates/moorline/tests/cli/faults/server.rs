//! An API server that restarts, throttles, errs, pages or breaks its watches.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use moorline_testbed::proxy::{Action, After, Break, Proxy, Request};
use moorline_testbed::{ControlPlane, Options, programs};
use serde_json::json;

use super::{deploy, held_at_gate, small_project};
use crate::support::manifests::{config_map, deployment, gate, service};
use crate::support::{Launch, Project};

/// The first attempt at each request meets the fault.
fn once_each(fault: Action) -> impl Fn(&Request) -> Action + Send + Sync {
    let seen = Mutex::new(BTreeSet::new());
    move |request| {
        let key = (
            request.method.clone(),
            request.path.clone(),
            request.is_dry_run(),
            request.is_watch(),
        );
        match request.index > 0 && seen.lock().unwrap().insert(key) {
            true => fault.clone(),
            false => Action::Pass,
        }
    }
}

/// Two revisions through the proxy: a good one that prunes, and one that crashes.
fn gives_true_verdicts(project: &Project, proxy: &Proxy<'_>) {
    let base = config_map("a", "1") + &config_map("b", "1") + &service("web");
    project.write(
        "set.yaml",
        base.clone() + &config_map("old", "1") + &deployment("web", 1, &[]),
    );
    deploy(project, &project.cluster().kubeconfig(), "")
        .run()
        .exits(0);
    project.write(
        "set.yaml",
        base.clone() + &deployment("web", 2, &["ready-after=2s"]),
    );
    deploy(project, &proxy.kubeconfig(), "").run().exits(0);
    let web = project.get("apps/v1", "deployments/web").unwrap();
    assert_eq!(web["status"]["updatedReplicas"], 2, "{web}");
    assert_eq!(project.names("v1", "configmaps"), ["a", "b"]);

    project.write(
        "set.yaml",
        base + &deployment("web", 2, &["never-ready", "exit=3"]),
    );
    deploy(project, &proxy.kubeconfig(), "--failure-grace 1s")
        .run()
        .exits(1)
        .says(&["code 3"]);
}

fn rides_out(policy: impl Fn(&Request) -> Action + Send + Sync + 'static) {
    let project = Project::new("fault");
    let injected = Arc::new(AtomicUsize::new(0));
    let counter = injected.clone();
    let proxy = Proxy::start(project.cluster(), move |request| {
        let action = policy(request);
        counter.fetch_add((!matches!(action, Action::Pass)).into(), Ordering::SeqCst);
        action
    });
    gives_true_verdicts(&project, &proxy);
    assert!(injected.load(Ordering::SeqCst) >= 2, "no fault was met");
}

fn broken_watches(how: Break) -> impl Fn(&Request) -> Action + Send + Sync {
    move |request| match request.is_watch() {
        true => Action::Break(how, After::Bytes(0)),
        false => Action::Pass,
    }
}

#[test]
fn a_server_older_than_the_oldest_supported_is_refused() {
    let project = small_project("old");
    project
        .write(
            "shop/Chart.yaml",
            "{apiVersion: v2, name: shop, version: 1.0.0}",
        )
        .write("shop/templates/app.yaml", config_map("app", "1"));
    let proxy = Proxy::start(project.cluster(), |request| match request.path.as_str() {
        "/version" => Action::Respond {
            status: 200,
            headers: Vec::new(),
            body: json!({"major": "1", "minor": "24+", "gitVersion": "v1.24.3"}).to_string(),
        },
        _ => Action::Pass,
    });
    for line in [
        "deploy NS -f set.yaml",
        "plan NS -f set.yaml",
        "deploy NS --chart shop",
    ] {
        let mut command = project.moorline(line);
        command
            .env("KUBECONFIG", proxy.kubeconfig())
            .env("PATH", programs::helm().unwrap().parent().unwrap());
        command
            .run()
            .exits(1)
            .says(&["runs Kubernetes 1.24", "needs 1.25"]);
    }
    assert!(project.names("v1", "configmaps").is_empty());
}

#[test]
fn throttling_is_ridden_out() {
    rides_out(once_each(Action::throttle(1)));
}

#[test]
fn errors_before_and_after_a_write_are_ridden_out() {
    rides_out(once_each(Action::status(503)));
    rides_out(once_each(Action::ReplaceReply(500)));
}

#[test]
fn dropped_watches_are_ridden_out() {
    rides_out(broken_watches(Break::Cut));
}

#[test]
fn stalled_watches_are_ridden_out() {
    rides_out(broken_watches(Break::Stall));
}

#[test]
fn expired_watches_are_ridden_out() {
    rides_out(broken_watches(Break::Expire));
}

#[test]
fn paged_lists_are_read_to_their_end() {
    let project = Project::new("paged");
    let proxy = Proxy::start(project.cluster(), |_| Action::Page(1));
    gives_true_verdicts(&project, &proxy);
    let requests = proxy.requests();
    assert!(
        requests
            .iter()
            .any(|request| request.parameter("continue").is_some())
    );
}

#[test]
fn a_read_that_keeps_failing_is_not_taken_for_absence() {
    let project = small_project("unreadable");
    let config = project.cluster().kubeconfig();
    project.write(
        "set.yaml",
        config_map("app", "1") + &deployment("web", 1, &[]),
    );
    deploy(&project, &config, "").run().exits(0);

    let has_written = AtomicBool::new(false);
    let proxy = Proxy::start(project.cluster(), move |request| {
        let is_ours = request.path.contains("/deployments");
        has_written.fetch_or(is_ours && request.is_write(), Ordering::SeqCst);
        match is_ours && request.method == "GET" && has_written.load(Ordering::SeqCst) {
            true => Action::status(500),
            false => Action::Pass,
        }
    });
    project.write("set.yaml", deployment("web", 1, &["log=new"]));
    deploy(&project, &proxy.kubeconfig(), "--global-timeout 8s")
        .run()
        .exits(70);
    assert_eq!(project.names("v1", "configmaps"), ["app"]);
}

#[test]
fn an_aggregated_api_that_hangs_holds_up_nothing_else() {
    let project = small_project("hanging");
    let mut groups = project.cluster().get("/apis").unwrap();
    let version = json!({"groupVersion": "hanging.example.com/v1", "version": "v1"});
    let group =
        json!({"name": "hanging.example.com", "versions": [version], "preferredVersion": version});
    groups["groups"].as_array_mut().unwrap().push(group);
    let proxy = Proxy::start(project.cluster(), move |request| match &*request.path {
        "/apis" => Action::Respond {
            status: 200,
            headers: Vec::new(),
            body: groups.to_string(),
        },
        path if path.contains("hanging.example.com") => Action::Hang,
        _ => Action::Pass,
    });
    project.kubectl("apply -f -", &config_map("old", "1"));
    deploy(
        &project,
        &proxy.kubeconfig(),
        "--prune-scope namespace --allow-mass-prune",
    )
    .run()
    .exits(0)
    .says(&["cannot be listed", "hanging.example.com"]);
    assert_eq!(project.names("v1", "configmaps"), ["app"]);
}

/// Both disturb every other user of a cluster, so they share one of their own.
#[test]
fn a_restart_of_the_server_and_a_broken_aggregated_api_are_ridden_out() {
    let cluster = ControlPlane::start(Options::default()).unwrap();
    let project = Project::on(&cluster, "restart");
    let config = cluster.kubeconfig();
    project.write("set.yaml", config_map("app", "1") + &config_map("old", "1"));
    deploy(&project, &config, "").run().exits(0);

    project.write(
        "set.yaml",
        config_map("app", "2") + &gate() + &deployment("web", 1, &["ready-after=3s"]),
    );
    let mut running = held_at_gate(&project, &config, "");
    cluster.restart_api_server();
    project.open_gate();
    running.finish().exits(0);
    assert_eq!(project.names("v1", "configmaps"), ["app"]);

    let service = json!({"namespace": "default", "name": "absent"});
    let spec = json!({"group": "broken.example.com", "version": "v1", "service": service, "insecureSkipTLSVerify": true, "groupPriorityMinimum": 100, "versionPriority": 1});
    let collection = "/apis/apiregistration.k8s.io/v1/apiservices";
    cluster.create(
        collection,
        &json!({"metadata": {"name": "v1.broken.example.com"}, "spec": spec}),
    );
    cluster.wait_until("/apis", |groups| {
        groups.to_string().contains("broken.example.com")
    });
    project.kubectl("apply -f -", &config_map("theirs", "1"));
    deploy(&project, &config, "").run().exits(0);
    deploy(&project, &config, "--profile krane --prune-scope namespace")
        .run()
        .exits(0);
    assert_eq!(project.names("v1", "configmaps"), ["app"]);
}
