//! The fault proxy and the relays, with kubectl as their client.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use moorline_testbed::proxy::{Action, After, Break, ConnectProxy, Relay};
use moorline_testbed::{Namespace, Proxy, shared};
use serde_json::{Value, json};

fn kubectl(kubeconfig: &Path, arguments: &str) -> Command {
    let mut command = shared().command(shared().program("kubectl"));
    command
        .env("KUBECONFIG", kubeconfig)
        .args(arguments.split(' '));
    command
}

/// Whether kubectl succeeded, and all that it printed.
fn run(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn namespace_with_accounts() -> Namespace<'static> {
    let namespace = shared().namespace("proxy");
    for name in ["a", "b"] {
        shared().create(
            &namespace.path("v1", "serviceaccounts"),
            &json!({"metadata": {"name": name}}),
        );
    }
    namespace
}

#[test]
fn requests_pass_and_are_recorded_in_both_versions_of_http() {
    let proxy = Proxy::start(shared(), |_| Action::Pass);
    let version = || kubectl(&proxy.kubeconfig(), "get --raw /version");
    assert!(run(&mut version()).1.contains("gitVersion"));
    assert!(
        run(version().env("DISABLE_HTTP2", "1"))
            .1
            .contains("gitVersion")
    );
    let seen: Vec<_> = proxy
        .requests()
        .into_iter()
        .map(|request| (request.index, request.is_http2))
        .collect();
    assert_eq!(seen, [(0, true), (1, false)]);
    let (_, refusal) = run(&mut kubectl(
        &proxy.user_kubeconfig("visitor"),
        "get --raw /api/v1/pods",
    ));
    assert!(
        refusal.contains("User \"visitor\" cannot list"),
        "{refusal}"
    );
}

#[test]
fn a_failed_write_takes_effect_only_if_it_was_forwarded() {
    let namespace = shared().namespace("proxy");
    let cases = [
        ("refused", Action::status(403), false),
        ("dropped", Action::DropConnection, false),
        ("lost", Action::DropReply, true),
        ("replaced", Action::ReplaceReply(500), true),
    ];
    for (name, action, takes_effect) in cases {
        let proxy = Proxy::start(shared(), move |request| {
            if request.is_write() {
                action.clone()
            } else {
                Action::Pass
            }
        });
        let (passed, _) = run(&mut kubectl(
            &proxy.kubeconfig(),
            &format!("-n {namespace} create configmap {name}"),
        ));
        assert!(!passed, "{name}");
        let created = shared().get(&namespace.path("v1", &format!("configmaps/{name}")));
        assert_eq!(created.is_some(), takes_effect, "{name}");
    }
}

#[test]
fn a_blocked_request_is_forwarded_after_its_client_was_killed() {
    let namespace = shared().namespace("proxy");
    let turn = std::sync::Arc::new(std::sync::Barrier::new(2));
    let policy_turn = turn.clone();
    let proxy = Proxy::start(shared(), move |request| {
        if request.is_write() {
            policy_turn.wait();
        }
        Action::Pass
    });
    let mut client = kubectl(
        &proxy.kubeconfig(),
        &format!("-n {namespace} create configmap late"),
    )
    .spawn()
    .unwrap();
    moorline_testbed::wait_for("the write", || {
        proxy
            .requests()
            .into_iter()
            .find(|request| request.is_write())
    });
    client.kill().unwrap();
    client.wait().unwrap();
    turn.wait();
    shared().wait_until(&namespace.path("v1", "configmaps/late"), Value::is_object);
}

#[test]
fn a_hung_request_gets_no_answer() {
    let proxy = Proxy::start(shared(), |_| Action::Hang);
    let (passed, output) = run(&mut kubectl(
        &proxy.kubeconfig(),
        "get --raw /version --request-timeout=2s",
    ));
    assert!(
        !passed && (output.contains("deadline exceeded") || output.contains("Timeout")),
        "{output}"
    );
}

#[test]
fn lists_are_paged() {
    let namespace = namespace_with_accounts();
    let proxy = Proxy::start(shared(), |_| Action::Page(1));
    let (_, names) = run(&mut kubectl(
        &proxy.kubeconfig(),
        &format!("-n {namespace} get serviceaccounts -o name"),
    ));
    assert_eq!(
        names,
        "serviceaccount/a\nserviceaccount/b\nserviceaccount/default\n"
    );
    assert_eq!(
        proxy
            .requests()
            .iter()
            .filter(|request| request.parameter("continue").is_some())
            .count(),
        2
    );
}

#[test]
fn watches_expire_end_and_are_cut() {
    let namespace = namespace_with_accounts();
    let watch = |how, after| {
        let proxy = Proxy::start(shared(), move |_| Action::Break(how, after));
        run(&mut kubectl(
            &proxy.kubeconfig(),
            &format!(
                "get --raw {}",
                namespace.path("v1", "serviceaccounts?watch=1")
            ),
        ))
    };
    let events = |(passed, output): (bool, String)| -> Vec<Value> {
        assert!(passed, "{output}");
        output
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    let expired = events(watch(Break::Expire, After::Bytes(10)));
    assert_eq!(
        (
            expired.len(),
            &expired[0]["type"],
            &expired[1]["object"]["code"]
        ),
        (2, &json!("ADDED"), &json!(410))
    );
    assert!(
        events(watch(Break::End, After::Time(Duration::from_millis(300))))
            .iter()
            .all(|event| event["type"] == "ADDED")
    );
    assert!(!watch(Break::Cut, After::Bytes(10)).0);
}

#[test]
fn a_stalled_watch_stays_open_and_silent() {
    let namespace = namespace_with_accounts();
    let proxy = Proxy::start(shared(), |_| Action::Break(Break::Stall, After::Bytes(2)));
    let watch = format!(
        "get --raw {}",
        namespace.path("v1", "serviceaccounts?watch=1")
    );
    let mut client = kubectl(&proxy.kubeconfig(), &watch)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(client.stdout.take().unwrap());
    output.fill_buf().unwrap();
    assert!(client.try_wait().unwrap().is_none());
    drop(proxy);
    assert_eq!(std::io::read_to_string(output).unwrap(), "{\"");
    assert!(!client.wait().unwrap().success());
}

#[test]
fn delays_are_at_least_as_long_as_asked() {
    let delay = Duration::from_millis(400);
    let (relay, proxy) = (
        Relay::start(shared(), delay),
        Proxy::start(shared(), move |_| Action::Delay(delay)),
    );
    // TCP, TLS and the request each take a round trip.
    for (kubeconfig, least) in [(relay.kubeconfig(), 3 * delay), (proxy.kubeconfig(), delay)] {
        let started = Instant::now();
        assert!(run(&mut kubectl(&kubeconfig, "get --raw /version")).0);
        assert!(started.elapsed() >= least);
    }
}

#[test]
fn the_connect_proxy_tunnels_to_the_api_server() {
    let proxy = ConnectProxy::start(shared());
    assert!(run(&mut kubectl(&proxy.kubeconfig(), "get --raw /version")).0);
    assert!(proxy.requests()[0].starts_with("CONNECT 127.0.0.1:"));
}
