//! Metrics under krane's names, received on loopback.

use std::net::UdpSocket;
use std::process::Command;

use crate::support::manifests::{config_map, deployment};
use crate::support::{Launch, Project};

/// Runs the command, and gives its datagrams up to the one named `last`.
fn metrics(mut command: Command, code: i32, last: &str) -> Vec<String> {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket
        .set_read_timeout(Some(moorline_testbed::PATIENCE))
        .unwrap();
    let mut running = command
        .env("STATSD_ADDR", socket.local_addr().unwrap().to_string())
        .start();
    let (mut datagrams, mut buffer) = (Vec::<String>::new(), [0; 4096]);
    while !datagrams
        .last()
        .is_some_and(|datagram| datagram.starts_with(last))
    {
        let length = socket.recv(&mut buffer).unwrap();
        datagrams.push(String::from_utf8(buffer[..length].to_vec()).unwrap());
    }
    running.finish().exits(code);
    datagrams
}

/// How many datagrams start so, are of that type, and have those tags.
fn count(datagrams: &[String], start: &str, kind: &str, tags: &[&str]) -> usize {
    let matches = |datagram: &&String| {
        let (metric, all_tags) = datagram.split_once("|#").unwrap();
        let has = |tag: &&str| all_tags.split(',').any(|other| other == *tag);
        metric.starts_with(start) && metric.ends_with(kind) && tags.iter().all(has)
    };
    datagrams.iter().filter(matches).count()
}

#[test]
fn a_deploy_sends_each_step_each_resource_and_one_event() {
    let project = Project::new("statsd");
    let name = project.namespace().name();
    project.kubectl(&format!("label namespace {name} team=shop"), "");
    project.write(
        "all.yml",
        config_map("a", "1") + &config_map("b", "1") + &deployment("web", 1, &[]),
    );
    let sent = metrics(
        project.krane("deploy NS CTX -f all.yml"),
        0,
        "Krane.all_resources",
    );

    let (namespace, context) = (
        format!("namespace:{name}"),
        format!("context:{}", moorline_testbed::CONTEXT),
    );
    let expect = |times, start: &str, kind, more: &[&str]| {
        let tags = [&[&namespace, &context, "team:shop"], more].concat();
        assert_eq!(
            count(&sent, start, kind, &tags),
            times,
            "{start} in {sent:#?}"
        );
    };
    let steps = "validate_configuration discover_resources validate_resources initial_status priority_resources normal_resources";
    for step in steps.split(' ') {
        expect(1, &format!("Krane.{step}.duration:"), "|d", &[]);
    }
    expect(1, "Krane.discover_resources.count:3", "|g", &[]);
    expect(1, "Krane.priority_resources.count:2", "|g", &[]);
    expect(8, "Krane.priority_resources.count:0", "|g", &[]);
    expect(2, "Krane.apply_all.duration:", "|d", &["dry_run:false"]);
    expect(
        2,
        "Krane.resource.duration:",
        "|d",
        &["type:ConfigMap", "status:success"],
    );
    expect(
        1,
        "Krane.resource.duration:",
        "|d",
        &["type:Deployment", "status:success"],
    );
    expect(
        1,
        "Krane.all_resources.duration:",
        "|d",
        &["status:success"],
    );
    let title = format!("Krane.Deployment of {name} succeeded");
    expect(
        1,
        &format!("_e{{{},", title.len()),
        "|t:success",
        &["status:success"],
    );
    assert!(
        sent.iter()
            .any(|datagram| datagram.contains(&format!(":{title}|")))
    );
    assert!(count(&sent, "Krane.sync.duration:", "|d", &[&namespace, "sha:"]) > 0);
    assert!(!sent.concat().contains("error:true"), "{sent:#?}");

    let sent = metrics(
        project.krane("restart NS CTX --deployments web"),
        0,
        "Krane.restart",
    );
    let tags = [
        "status:success",
        "deployments:1",
        "statefulsets:0",
        "daemonsets:0",
    ];
    assert_eq!(
        count(&sent, "Krane.restart.duration:", "|d", &tags),
        1,
        "{sent:#?}"
    );
    let sent = metrics(
        project.krane("run NS CTX --template none"),
        1,
        "Krane.task_runner",
    );
    assert_eq!(
        count(
            &sent,
            "Krane.task_runner.duration:",
            "|d",
            &["status:failure"]
        ),
        1
    );
}

#[test]
fn refusals_and_timeouts_are_tagged() {
    let project = Project::new("statsd");
    project.write(
        "bad.yml",
        config_map("a", "1").replace("\ndata:", "\ndatum:"),
    );
    let sent = metrics(
        project.krane("deploy NS CTX -f bad.yml"),
        1,
        "Krane.all_resources",
    );
    assert_eq!(
        count(&sent, "_e{", "|t:error", &["status:failed"]),
        1,
        "{sent:#?}"
    );
    assert_eq!(
        count(
            &sent,
            "Krane.validate_resources.duration",
            "|d",
            &["error:true"]
        ),
        1,
        "{sent:#?}"
    );
    assert!(
        count(
            &sent,
            "Krane.kubectl.error:1",
            "|c",
            &["cmd:apply", "current_attempt:1"]
        ) > 0
    );

    project.write("slow.yml", deployment("web", 1, &["never-ready"]));
    let sent = metrics(
        project.krane("deploy NS CTX -f slow.yml --global-timeout 1s"),
        70,
        "Krane.all_resources",
    );
    assert_eq!(
        count(&sent, "Krane.resource.duration:", "|d", &["status:timeout"]),
        1,
        "{sent:#?}"
    );
    assert_eq!(
        count(
            &sent,
            "Krane.all_resources.duration:",
            "|d",
            &["status:timeout"]
        ),
        1
    );
}

#[test]
fn trouble_with_metrics_never_fails_a_deploy() {
    let project = Project::new("statsd");
    project.write("a.yml", config_map("a", "1"));
    let deploy = || project.moorline("deploy NS -f a.yml");
    deploy()
        .env("STATSD_ADDR", "no port")
        .run()
        .exits(0)
        .says(&["No metrics are sent"]);
    deploy()
        .env("STATSD_ENV", "development")
        .run()
        .exits(0)
        .says(&["Krane.all_resources.duration"]);
    deploy().run().exits(0).omits(&["Krane."]);
}
