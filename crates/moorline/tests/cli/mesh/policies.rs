//! NetworkPolicy with real nftables, CNI plugins and API server. The test stands in for the kubelet
//! and the runtime.

use moorline_testbed::tiers::systemd_hosts;
use moorline_testbed::{Cluster, Namespace, wait_for};
use serde_json::{Value, json};

use super::lab::Member;
use super::nodes::{FLAGS, await_all_pass, control_plane, create_node_with, give_credentials};
use super::rights;
use crate::support::{Launch, Project};

const HAS_TABLE: &str = "nft list tables | grep moorline-policy";
const GATE: &str = "/run/moorline/network-policy-is-in-force";
const RESTORED: &str = "restore the nftables table moorline-policy";
/// Nothing listens, so a packet that arrives is refused, and one that is dropped gets no answer.
const KNOCK: &str =
    r#"timeout 2 bash -c "exec 3<>/dev/$1/$2/$3 && echo >&3 && read <&3" 2>&1 | grep -q refused"#;
/// What kube-proxy makes of a Service: `$WEB` is on this node, and `$DB` on the other.
const SERVICES: &str = "nft 'table ip services {
    chain arriving { type nat hook prerouting priority -100;
        ip daddr 10.96.0.80 tcp dport 80 dnat to $WEB:8080
        ip daddr 10.96.0.81 tcp dport 80 dnat to $DB:5432
        tcp dport 30080 dnat to $WEB:8080; }
    chain leaving { type nat hook postrouting priority 100; ip saddr $WEB ip daddr $WEB masquerade; }; }'";
/// In a pod: makes it send from the port that it sends to, and counts what arrives there.
const GOSSIP: &str = "nft 'table ip gossip {
    chain leaving { type filter hook output priority -300; udp dport 7946 udp sport set 7946; }
    chain arriving { type filter hook input priority 0; udp dport 7946 counter drop; }; }'";

struct Pod<'a> {
    node: &'a Member,
    name: &'static str,
    v4: String,
    v6: String,
}

/// From a pod or a node, with a protocol, to an address and a port; and whether it is allowed.
type Row<'a> = (From<'a>, &'a str, &'a str, u16, bool);
/// A node, and the name of a pod there.
type From<'a> = (&'a Member, Option<&'a str>);

#[test]
fn policies_decide_connections_and_fail_closed() {
    let Some(lan) = systemd_hosts() else { return };
    let cluster = control_plane();
    let gateway = lan.gateway(&cluster);
    let [alpha, beta] =
        [("alpha", 1), ("beta", 2)].map(|(name, number)| Member::new(&lan, name, number));
    let start = |node: &Member, flag: &str| {
        let (name, networks) = (node.name(), "10.244.0.0/16,fd00:244::/48");
        node.launch(&format!(
            "agent --node {name} {FLAGS} --pod-network {networks} {flag}"
        ));
    };
    for node in [&alpha, &beta] {
        let number = node.number;
        let subnets = [
            format!("10.244.{number}.0/24"),
            format!("fd00:244:0:{number}::/64"),
        ];
        create_node_with(
            &cluster,
            node.name(),
            &subnets,
            &node.address().to_string(),
            json!({}),
        );
        give_credentials(&cluster, &gateway, node);
        node.write("/tmp/knock", KNOCK);
        start(node, "--network-policy");
    }
    alpha.until("test -e /etc/cni/net.d/10-moorline.conflist");
    alpha.until("moorline mesh status | grep 'manifests --network-policy'");
    assert_no_pod_starts(&alpha);
    rights::install(&cluster, &["--network-policy"]);
    assert_eq!(
        await_all_pass(&cluster)["nodes"][1]["networkPolicy"],
        "enforced"
    );

    // Between the cluster's first policy and its rules, a new pod would be open.
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/moorline-network-policy";
    cluster.patch(
        role,
        &json!({"rules": [cluster.get(role).unwrap()["rules"][0]]}),
    );
    let all = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies";
    cluster.wait_until(role, |_| {
        let review = json!({"spec": {"user": "system:serviceaccount:kube-system:moorline-agent", "resourceAttributes": {"verb": "list", "resource": "namespaces"}}});
        cluster.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"] == false
    });
    cluster.create(
        all,
        &json!({"metadata": {"name": "first"}, "spec": {"podSelector": {}}}),
    );
    alpha.until(&format!("test ! -e {GATE}"));
    assert_no_pod_starts(&alpha);
    cluster.delete(&format!("{all}/first"));
    rights::install(&cluster, &["--network-policy"]);
    for node in [&alpha, &beta] {
        node.until(&format!("test -e {GATE}"));
    }

    // The runtime of alpha keeps records. Of beta's pods only their statuses tell.
    let (shop, guests) = (cluster.namespace("shop"), cluster.namespace("guests"));
    let run = |node, namespace: &Namespace<'_>, name, app: &str| {
        let uid = declare(&cluster, namespace, node, name, app);
        let pod = Pod::plug(
            node,
            name,
            "",
            (node.name() == "alpha").then_some((namespace, &uid)),
        );
        let status =
            json!({"status": {"podIP": pod.v4, "podIPs": [{"ip": pod.v4}, {"ip": pod.v6}]}});
        cluster.patch(
            &namespace.path("v1", &format!("pods/{name}/status")),
            &status,
        );
        pod
    };
    let (web, near) = (
        run(&alpha, &shop, "web", "web"),
        run(&alpha, &shop, "near", "client"),
    );
    let (db, far) = (
        run(&beta, &shop, "db", "db"),
        run(&beta, &shop, "far", "client"),
    );
    let guest = run(&alpha, &guests, "guest", "client");
    alpha.run(&SERVICES.replace("$WEB", &web.v4).replace("$DB", &db.v4));
    // A node's call to a Service starts out from another address than its mesh one.
    beta.run(&format!(
        "ip address add fd00:1::2/128 dev lo; nft 'table ip6 services {{ chain own {{ type nat hook output priority -100; tcp dport 9443 dnat to {}; }}; }}'",
        web.v6
    ));
    let link_local = web.run("ip -6 -o address show dev eth0 scope link | grep -o 'fe80[^/]*'");
    let link_local = format!("{}%eth0", link_local.trim());
    let (first, second) = (alpha.address().to_string(), beta.address().to_string());
    let status = beta.status();
    let in_mesh = status["addresses"][0].as_str().unwrap();
    let table: &[Row<'_>] = &[
        (near.from(), "tcp", &web.v4, 8080, true),
        (near.from(), "tcp", &web.v6, 8080, true),
        (near.from(), "tcp", &web.v4, 8081, false),
        (near.from(), "udp", &web.v4, 8080, false),
        (far.from(), "tcp", &web.v4, 8080, true),
        (far.from(), "tcp", &web.v6, 8081, false),
        (guest.from(), "tcp", &web.v4, 8080, false),
        (guest.from(), "tcp", &web.v6, 8080, false),
        (guest.from(), "tcp", &link_local, 8080, false),
        (guest.from(), "udp", &web.v4, 5001, true),
        (guest.from(), "udp", &web.v4, 5003, false),
        (web.from(), "tcp", &db.v4, 5432, true),
        (web.from(), "tcp", &db.v6, 5432, true),
        (web.from(), "tcp", &db.v4, 8080, false),
        (web.from(), "tcp", &guest.v4, 5432, false),
        (far.from(), "tcp", &db.v4, 5432, false),
        (far.from(), "tcp", &guest.v4, 80, true),
        // Through Services, also from a pod to itself.
        (near.from(), "tcp", "10.96.0.80", 80, true),
        (guest.from(), "tcp", "10.96.0.80", 80, false),
        (web.from(), "tcp", "10.96.0.80", 80, true),
        (web.from(), "tcp", "10.96.0.81", 80, true),
        (near.from(), "tcp", "10.96.0.81", 80, false),
        // Nodes: a pod's own, and another.
        ((&alpha, None), "tcp", &web.v4, 1, true),
        (web.from(), "tcp", &first, 1, true),
        ((&beta, None), "tcp", &web.v4, 8080, false),
        ((&beta, None), "tcp", &first, 30080, true),
        ((&beta, None), "tcp", "fd00:1::2", 9443, true),
        (web.from(), "tcp", &second, 1, true),
        (web.from(), "tcp", &second, 2, false),
        (web.from(), "tcp", in_mesh, 1, false),
    ];
    await_table(&Vec::from_iter(table.iter().map(
        |&(from, protocol, to, port, _)| (from, protocol, to, port, true),
    )));
    assert!(!alpha.succeeds(HAS_TABLE), "no policy, no rules");
    let same_flow = format!("nsenter --net=/run/netns/guest ping -c1 -W1 -e7 {}", web.v4);
    alpha.until(&same_flow);

    let project = Project::on(&cluster, "policies");
    project.write("policies.yaml", policies(guests.name(), &second));
    let deploy = format!("deploy {} -f policies.yaml --strict", shop.name());
    project.moorline(&deploy).run().exits(0);
    await_table(table);
    assert!(
        !alpha.succeeds(&same_flow),
        "a connection ends with its permission"
    );
    // Two closed pods on different nodes, each of which sends from the port that it sends to.
    for pod in [&near, &far, &guest] {
        pod.run(GOSSIP);
    }
    for (pod, to) in [(&near, &far), (&far, &near), (&near, &far), (&far, &guest)] {
        pod.run(&format!("bash -c 'echo >/dev/udp/{}/7946'", to.v4));
    }
    let heard = |pod: &Pod<'_>| pod.run("nft list table ip gossip | grep -o 'packets [0-9]*'");
    wait_for("the open pod's packet", || {
        (heard(&guest) == "packets 1\n").then_some(())
    });
    assert_eq!([&near, &far].map(heard), ["packets 0\n"; 2]);
    await_all_pass(&cluster);

    // A new pod is closed until it is known, which needs no status.
    let uid = declare(&cluster, &guests, &alpha, "late", "client");
    let late = Pod::plug(&alpha, "late", "", Some((&guests, &uid)));
    let unknown = Pod::plug(&alpha, "unknown", "", Some((&guests, &uid)));
    let relabel = |app: &str| {
        cluster.patch(
            &shop.path("v1", "pods/near"),
            &json!({"metadata": {"labels": {"app": app}}}),
        )
    };
    relabel("web");
    await_table(&[
        (late.from(), "tcp", &guest.v4, 80, true),
        (unknown.from(), "tcp", &guest.v4, 80, false),
        (guest.from(), "tcp", &unknown.v4, 80, false),
        (near.from(), "tcp", "10.96.0.81", 80, true),
        (near.from(), "tcp", &web.v4, 8080, false),
    ]);
    relabel("client");
    await_table(&[(near.from(), "tcp", &web.v4, 8080, true)]);
    assert!(!alpha.log().contains(RESTORED) && !beta.log().contains(RESTORED));

    for (harm, mended) in [
        (
            "flush chain inet moorline-policy destinations".to_owned(),
            "nft list chain inet moorline-policy destinations | grep jump",
        ),
        (
            format!(
                "add element inet moorline-policy to_pods4 '{{ {} : accept }}'",
                unknown.v4
            ),
            &format!(
                "! nft list map inet moorline-policy to_pods4 | grep -F '{} :'",
                unknown.v4
            ),
        ),
        (
            "add table bridge moorline-policy '{ flags dormant; }'".to_owned(),
            "! nft list ruleset | grep dormant",
        ),
    ] {
        alpha.run(&format!("nft {harm}"));
        alpha.until(mended);
    }
    alpha.await_log(RESTORED);
    beta.run("mount -t tmpfs tmpfs /proc/sys/net/bridge");
    beta.until("moorline mesh status | grep 'NetworkPolicy is not enforced between the pods'");

    beta.stop("TERM");
    beta.run("umount /proc/sys/net/bridge");
    start(&beta, "");
    beta.until(&format!(
        "! {HAS_TABLE} && moorline mesh status --output json | grep '\"off\"'"
    ));
    beta.stop("TERM");
    start(&beta, "--network-policy");
    beta.until(HAS_TABLE);

    // With no agent the rules hold, and a pod that is given the address of an open one is closed.
    alpha.stop("KILL");
    assert_eq!(alpha.status()["networkPolicy"], "stale");
    assert!(Pod::plugin(&alpha, "DEL", "late", "").status.success());
    let heir = Pod::plug(
        &alpha,
        "heir",
        &format!("'IgnoreUnknown=1;IP={}'", late.v4),
        Some((&shop, "new")),
    );
    assert_eq!(heir.v4, late.v4);
    let closed = [
        (heir.from(), "tcp", guest.v4.as_str(), 80, false),
        (far.from(), "tcp", &heir.v4, 80, false),
    ];
    let table = [table, &closed].concat();
    await_table(&table);

    // With no API server, a new agent restores them, and after a reboot no pod starts.
    drop(gateway);
    alpha.run("nft delete table inet moorline-policy; nft delete table bridge moorline-policy");
    assert_eq!(alpha.status()["networkPolicy"], "failing");
    start(&alpha, "--network-policy");
    await_table(&table);
    alpha.reboot();
    assert_no_pod_starts(&alpha);

    beta.stop("TERM");
    beta.run(&format!(
        "moorline mesh down; test -z \"$({HAS_TABLE}; ls /run/moorline | grep policy)\""
    ));
}

fn policies(guests: &str, outside: &str) -> String {
    let app = |name: &str| json!({"matchLabels": {"app": name}});
    let of_guests = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": [guests]}]});
    let specs = [
        json!({"podSelector": {}, "policyTypes": ["Ingress"]}),
        json!({"podSelector": app("db"), "ingress": [{"from": [{"podSelector": app("web")}]}]}),
        json!({
            "podSelector": app("web"),
            "ingress": [
                {"from": [{"podSelector": app("client")}, {"ipBlock": {"cidr": format!("{outside}/32")}}], "ports": [{"port": "web"}]},
                {"from": [{"ipBlock": {"cidr": "fd6d:6f6f:7200::/64"}}], "ports": [{"port": 9443}]},
                {"from": [{"namespaceSelector": of_guests}], "ports": [{"protocol": "UDP", "port": 5000, "endPort": 5002}, {"protocol": "SCTP"}]},
            ],
            "egress": [
                {"to": [{"podSelector": {}}], "ports": [{"port": "db"}]},
                {"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.240.0.0/12"]}}, {"ipBlock": {"cidr": "::/0", "except": ["fd00::/8"]}}], "ports": [{"port": 1}]},
            ],
        }),
    ];
    let policy = |(index, spec)| {
        let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": format!("policy-{index}")}, "spec": spec});
        format!("---\n{policy}\n")
    };
    specs.into_iter().enumerate().map(policy).collect()
}

/// Gives its UID. It has a port that is named after its label.
fn declare(
    cluster: &Cluster,
    namespace: &Namespace<'_>,
    node: &Member,
    name: &str,
    app: &str,
) -> String {
    let port = json!({"name": app, "containerPort": if app == "db" { 5432 } else { 8080 }});
    let pod = json!({
        "metadata": {"name": name, "labels": {"app": app}},
        "spec": {"nodeName": node.name(), "tolerations": [{"operator": "Exists"}], "containers": [{"name": "main", "image": "none", "ports": [port]}]},
    });
    let created = cluster.create(&namespace.path("v1", "pods"), &pod);
    created["metadata"]["uid"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_no_pod_starts(node: &Member) {
    let said = String::from_utf8(Pod::plugin(node, "ADD", "early", "").stdout).unwrap();
    assert!(said.contains("network-policy-is-in-force"), "{said}");
    Pod::plugin(node, "DEL", "early", "");
}

/// Tries all rows at once, until one round gives the whole table.
#[track_caller]
fn await_table(rows: &[Row<'_>]) {
    let is_right = |&((node, pod), protocol, to, port, is_allowed): &Row<'_>| {
        let enter = pod.map_or(String::new(), |pod| {
            format!("nsenter --net=/run/netns/{pod}")
        });
        let arrives = node.succeeds(&format!("{enter} sh /tmp/knock {protocol} {to} {port}"));
        if arrives != is_allowed {
            eprintln!(
                "{} to {protocol} {to} {port}: arrives is {arrives}",
                pod.unwrap_or(node.name())
            );
        }
        arrives == is_allowed
    };
    wait_for("the table of connections", || {
        std::thread::scope(|scope| {
            let tries = Vec::from_iter(rows.iter().map(|row| scope.spawn(|| is_right(row))));
            tries.into_iter().all(|it| it.join().unwrap()).then_some(())
        })
    });
}

impl<'a> Pod<'a> {
    /// With a namespace and a UID, it leaves a record as the CNI library does.
    fn plug(
        node: &'a Member,
        name: &'static str,
        arguments: &str,
        record: Option<(&Namespace<'_>, &str)>,
    ) -> Self {
        let result: Value =
            serde_json::from_slice(&Self::plugin(node, "ADD", name, arguments).stdout).unwrap();
        if let Some((namespace, uid)) = record {
            let pod = [
                ["K8S_POD_NAMESPACE", namespace.name()],
                ["K8S_POD_NAME", name],
                ["K8S_POD_UID", uid],
            ];
            let record = json!({"kind": "cniCacheV1", "cniArgs": pod, "result": result});
            node.write(
                &format!("/var/lib/cni/results/moorline-{name}-eth0"),
                record.to_string(),
            );
        }
        let [v4, v6] = [0, 1].map(|index| {
            let address = result["ips"][index]["address"].as_str();
            let address = address.unwrap_or_else(|| panic!("{result}"));
            address.split('/').next().unwrap().to_owned()
        });
        Self { node, name, v4, v6 }
    }

    fn plugin(node: &Member, command: &str, name: &str, arguments: &str) -> std::process::Output {
        node.output(&node.cni_script(command, name, arguments))
    }

    fn from(&self) -> From<'a> {
        (self.node, Some(self.name))
    }

    fn run(&self, command: &str) -> String {
        self.node
            .run(&format!("nsenter --net=/run/netns/{} {command}", self.name))
    }
}
