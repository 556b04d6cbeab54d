//! Compiled rules against a plain reading of the specification, over generated clusters.

mod clusters;
mod packets;
mod reading;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use moorline_json::{Value, json};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::clusters::{Cluster, OUTSIDERS, PORTS};
use self::packets::Packet;
use super::sandboxes::Sandbox;
use super::*;

fn site(number: u8) -> Site {
    let networks = |texts: [&str; 2]| texts.map(|text| text.parse().unwrap()).to_vec();
    Site {
        node: format!("node-{number}"),
        subnets: networks([
            &format!("10.244.{number}.0/24"),
            &format!("fd00:0:0:{number}::/64"),
        ]),
        pod_networks: networks(["10.244.0.0/16", "fd00::/48"]),
        probes: [address("10.244.1.254"), address("10.244.2.254")].into(),
    }
}

fn address(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn by_status() -> Sandboxes {
    Sandboxes {
        has_others: true,
        ..Sandboxes::default()
    }
}

fn compiled(cluster: &Cluster, number: u8, sandboxes: &Sandboxes) -> Rules {
    fn all<T>(objects: &[Value], read: fn(&Value) -> Option<T>) -> BTreeMap<Id, T> {
        let entry = |object| Some((Id::of(object), read(object)?));
        objects.iter().filter_map(entry).collect()
    }
    let mut pods = cluster.pods.clone();
    pods.iter_mut().for_each(Pod::trim);
    let world = World {
        policies: &all(&cluster.policies, |it| Some(Policy::read(it))),
        namespaces: &all(&cluster.namespaces, |it| Some(labels(it))),
        pods: &all(&pods, Pod::read),
        sandboxes,
    };
    compile(&site(number), world)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_rules_allow_just_what_the_specification_allows(cluster in clusters::any_cluster()) {
        let nodes = [1, 2].map(|number| compiled(&cluster, number, &by_status()));
        let live = cluster.pods.iter().filter(|pod| reading::has_own_address(pod));
        let held = live.flat_map(|pod| pod["status"]["podIPs"].as_array().unwrap());
        let ends = Vec::from_iter(held.map(|ip| ip["ip"].as_str().unwrap()).chain(OUTSIDERS).map(address));
        for (&from, &to) in ends.iter().flat_map(|from| ends.iter().map(move |to| (from, to))) {
            let ports = PORTS.map(|port| ("tcp", port)).into_iter();
            for (protocol, port) in ports.chain([("udp", 80), ("udp", 82), ("sctp", 81), ("icmp", 0)]) {
                let packet = Packet { from, to, protocol, port };
                if from.is_ipv4() == to.is_ipv4() {
                    let passes = nodes.iter().all(|rules| packet.leaves(rules));
                    prop_assert_eq!(passes, reading::allows(&cluster, &packet), "{:?}", packet);
                    // Or the sender's node would take the other pod's packets for replies.
                    for (number, rules) in [1, 2].into_iter().zip(&nodes) {
                        if site(number).is_local(from) {
                            prop_assert_eq!(packet.leaves(rules), passes, "from its own node: {:?}", packet);
                        }
                    }
                }
            }
        }
        for rules in &nodes {
            prop_assert!(!rules.script(None).contains(clusters::HOSTILE));
            prop_assert_eq!(rules.script(Some(rules)).trim().is_empty(), !cluster.policies.is_empty());
        }
    }
}

fn pod(name: &str, at: &str, app: &str) -> Value {
    json!({
        "metadata": {"namespace": "shop", "name": name, "uid": name, "labels": {"app": app}},
        "spec": {"nodeName": format!("node-{}", at.split('.').nth(2).unwrap())},
        "status": {"podIPs": [{"ip": at}]},
    })
}

/// With one policy, for the pods that are labelled `app: closed`.
fn shop(pods: Vec<Value>, ingress: Value) -> Cluster {
    let spec = json!({"podSelector": {"matchLabels": {"app": "closed"}}, "ingress": ingress});
    Cluster {
        namespaces: vec![json!({"metadata": {"name": "shop"}})],
        policies: vec![json!({"metadata": {"namespace": "shop", "name": "one"}, "spec": spec})],
        pods,
    }
}

fn passes(rules: &Rules, from: &str, to: &str) -> bool {
    let (from, to) = (address(from), address(to));
    let (protocol, port) = ("udp", 53);
    Packet {
        from,
        to,
        protocol,
        port,
    }
    .leaves(rules)
}

#[test]
fn an_address_in_doubt_is_closed_and_the_runtimes_record_settles_it() {
    const AT: &str = "10.244.1.9";
    let is_open = |pods: &[&Value], sandboxes: &Sandboxes| {
        let pods = pods.iter().copied().cloned().collect();
        let rules = compiled(&shop(pods, json!([])), 1, sandboxes);
        let [sends, receives] = [
            passes(&rules, AT, "192.0.2.1"),
            passes(&rules, "192.0.2.1", AT),
        ];
        assert_eq!(sends, receives);
        sends
    };
    let recorded = |name: &str, uid: &str| {
        let record = json!({
            "cniArgs": [["K8S_POD_NAMESPACE", "shop"], ["K8S_POD_NAME", name], ["K8S_POD_UID", uid]],
            "result": {"interfaces": [{"name": "moor-pods"}, {"name": "veth1"}], "ips": [{"address": format!("{AT}/24")}]},
        });
        assert_eq!(Sandbox::read(&record, &BTreeSet::new()), None);
        Sandboxes {
            recorded: [Sandbox::read(&record, &["veth1".to_owned()].into()).unwrap()].into(),
            has_others: true,
        }
    };
    let (old, new) = (pod("old", AT, "open"), pod("new", AT, "open"));
    let changed = |pod: &Value, part: &str, field: &str, value: Value| {
        let mut pod = pod.clone();
        pod[part][field] = value;
        pod
    };
    let ending = changed(&old, "metadata", "deletionTimestamp", json!("now"));
    let unaddressed = changed(&new, "status", "podIPs", json!([]));
    let elsewhere = changed(&old, "spec", "nodeName", json!("node-2"));
    let mirror = changed(
        &new,
        "metadata",
        "annotations",
        json!({"kubernetes.io/config.mirror": "hash"}),
    );

    assert!(is_open(&[&old], &by_status()) && is_open(&[&ending, &new], &by_status()));
    assert!(!is_open(&[], &by_status()) && !is_open(&[&old, &new], &by_status()));
    assert!(!is_open(&[&elsewhere], &by_status()));
    assert!(
        !is_open(&[&old], &Sandboxes::default()),
        "its sandbox has gone"
    );
    assert!(
        !is_open(&[&old], &recorded("new", "new")),
        "its successor is not known yet"
    );
    assert!(
        !is_open(&[&old], &recorded("old", "another")),
        "nor is its namesake"
    );
    assert!(is_open(&[&old, &unaddressed], &recorded("new", "new")));
    assert!(is_open(&[&mirror], &recorded("new", "hash")));
}

#[test]
fn what_is_not_understood_allows_nothing() {
    let pods = || {
        vec![
            pod("web", "10.244.1.9", "closed"),
            pod("peer", "10.244.2.9", "peer"),
        ]
    };
    let odd = json!({"matchExpressions": [{"key": "app", "operator": "Resembles"}]});
    for (rule, is_understood) in [
        (json!({"from": [{"ipBlock": {"cidr": "10.1.2.3/8"}}]}), true),
        (json!({"from": [{}]}), false),
        (json!({"from": [{"podSelector": odd}]}), false),
        (
            json!({"from": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["x"]}}]}),
            false,
        ),
        (
            json!({"from": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["::ffff:10.244.2.0/120"]}}]}),
            false,
        ),
        (json!({"ports": [{"protocol": "QUIC"}]}), false),
        (
            json!({"ports": [{"protocol": "UDP", "port": 60, "endPort": 50}]}),
            false,
        ),
    ] {
        let cluster = shop(pods(), json!([rule]));
        let rules = compiled(&cluster, 1, &by_status());
        assert_eq!(
            passes(&rules, "10.244.2.9", "10.244.1.9"),
            is_understood,
            "{rule}"
        );
        assert_eq!(
            Policy::read(&cluster.policies[0]).is_understood,
            is_understood
        );
    }
}

#[test]
fn probe_pods_reach_each_other_and_the_dns_but_no_other_isolated_pod() {
    let mut cluster = shop(
        vec![
            pod("dns", "10.244.1.8", "closed"),
            pod("web", "10.244.1.9", "closed"),
        ],
        json!([]),
    );
    cluster.pods[0]["metadata"]["labels"]["k8s-app"] = json!("kube-dns");
    for object in cluster.pods.iter_mut().chain(&mut cluster.policies) {
        object["metadata"]["namespace"] = json!("kube-system");
    }
    let rules = compiled(&cluster, 1, &by_status());
    for probe in ["10.244.1.254", "10.244.2.254"] {
        assert!(passes(&rules, probe, "10.244.1.8") && !passes(&rules, probe, "10.244.1.9"));
    }
    assert!(
        passes(&rules, "10.244.1.254", "10.244.2.254")
            && passes(&rules, "10.244.2.254", "10.244.1.254")
    );
    assert!(!passes(&rules, "10.244.2.7", "10.244.1.8"));
}

#[test]
fn rules_do_not_grow_with_pods_and_a_new_peer_is_one_element() {
    let rules = |count: u8| {
        let pods = (2..count + 2).flat_map(|host| {
            [(1, "closed"), (2, "peer")].map(|(node, app)| {
                pod(
                    &format!("{app}-{host}"),
                    &format!("10.244.{node}.{host}"),
                    app,
                )
            })
        });
        let from = json!([{"from": [{"podSelector": {"matchLabels": {"app": "peer"}}}]}]);
        let mut cluster = shop(pods.collect(), from);
        let all = compiled(&cluster, 1, &by_status());
        cluster.pods.pop();
        (all, compiled(&cluster, 1, &by_status()))
    };
    let ((few, _), (many, one_less)) = (rules(2), rules(200));
    assert_eq!(few.0["inet"].chains, many.0["inet"].chains);
    let change = many.script(Some(&one_less));
    assert!(
        change.lines().count() == 1 && change.ends_with("{ 10.244.2.201 }\n"),
        "{change}"
    );
}
