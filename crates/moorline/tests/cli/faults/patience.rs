//! Slow links, and conflicts that say nothing of the object written.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use moorline_testbed::proxy::{Action, Proxy, Relay, Request};
use serde_json::json;

use super::{deploy, small_project};
use crate::support::Launch;
use crate::support::manifests::config_map;

#[test]
fn a_tunnel_may_take_its_time_to_open() {
    let project = small_project("tunnel");
    let [closing, silent] = [4, 8].map(Duration::from_secs);
    let tunnel = Relay::opening(project.cluster(), Duration::ZERO, closing, silent);
    deploy(&project, &tunnel.kubeconfig(), "").run().exits(0);
}

#[test]
fn a_slow_first_answer_is_waited_for_and_lengthens_the_lock() {
    let project = small_project("slow-answer");
    let first = format!("/api/v1/namespaces/{}", project.namespace().name());
    let proxy = Proxy::start(project.cluster(), move |request| {
        match request.path == first {
            true => Action::Delay(Duration::from_secs(7)),
            false => Action::Pass,
        }
    });
    deploy(&project, &proxy.kubeconfig(), "").run().exits(0);
    let requests = proxy.requests();
    // The claim that went out with the first request is too short, and must be made again before any write.
    let is_of_lock = |request: &&Request| request.path.contains("/leases");
    let before = requests
        .iter()
        .take_while(|it| !it.is_write() || is_of_lock(it));
    let claim = before
        .filter(|request| request.json()["kind"] == "Lease")
        .last();
    let seconds = claim.unwrap().json()["spec"]["leaseDurationSeconds"].as_u64();
    assert!(seconds >= Some(15 + 2 * 7), "{seconds:?}");
}

#[test]
fn a_request_that_is_lost_after_an_outage_is_sent_again() {
    let (project, attempts) = (small_project("lost"), Mutex::new(0));
    let proxy = Proxy::start(project.cluster(), move |request| {
        if request.path != "/api/v1" {
            return Action::Pass;
        }
        let mut attempts = attempts.lock().unwrap();
        *attempts += 1;
        match *attempts {
            ..6 => Action::status(503),
            6 => Action::Hang,
            _ => Action::Pass,
        }
    });
    deploy(&project, &proxy.kubeconfig(), "").run().exits(0);
    assert!(
        proxy
            .requests()
            .iter()
            .filter(|it| it.path == "/api/v1")
            .count()
            > 6
    );
}

#[test]
fn every_write_outlasts_a_contended_quota() {
    let project = small_project("contended");
    let refused = Arc::new(Mutex::new(HashMap::<_, usize>::new()));
    let counts = refused.clone();
    let proxy = Proxy::start(project.cluster(), move |request| {
        if request.method == "GET" {
            return Action::Pass;
        }
        let mut counts = counts.lock().unwrap();
        let key = format!(
            "{} {} {}",
            request.method,
            request.path,
            request.is_dry_run()
        );
        let count = counts.entry(key).or_default();
        *count += 1;
        let (code, reason, message) = match *count {
            1 | 2 => (
                409,
                "Conflict",
                "Operation cannot be fulfilled on resourcequotas \"all\": the object has been modified",
            ),
            3 if request.is_dry_run() => (403, "Forbidden", "status unknown for quota: all"),
            _ => return Action::Pass,
        };
        let details = json!({"name": "all", "kind": "resourcequotas"});
        let status = json!({"kind": "Status", "code": code, "reason": reason, "message": message, "details": details});
        Action::Respond {
            status: code,
            headers: Vec::new(),
            body: status.to_string(),
        }
    });
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {generateName: once-}
spec: {restartPolicy: Never, containers: [{name: app, image: registry.test/app:1, args: [exit=0]}]}";
    project.write(
        "set.yaml",
        format!("{}\n---\n{pod}", config_map("old", "1")),
    );
    deploy(&project, &proxy.kubeconfig(), "").run().exits(0);
    assert_eq!(project.names("v1", "pods").len(), 1);
    project.write(
        "set.yaml",
        format!("{}\n---\n{pod}", config_map("new", "1")),
    );
    deploy(&project, &proxy.kubeconfig(), "").run().exits(0);
    assert_eq!(project.names("v1", "configmaps"), ["new"]);

    let refused = refused.lock().unwrap();
    for (method, part) in [
        ("PATCH", "new true"),
        ("PATCH", "new false"),
        ("PATCH", "pods/once-"),
        ("POST", "secrets"),
        ("PUT", "secrets"),
        ("DELETE", "old"),
    ] {
        let is_it = |key: &String| key.starts_with(method) && key.contains(part);
        assert!(refused.keys().any(is_it), "{method} {part}: {refused:?}");
    }
}
