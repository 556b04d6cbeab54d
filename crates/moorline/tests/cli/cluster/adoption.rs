//! A cluster that was made by hand and has a network of its own.

use moorline_testbed::hosts::{Host, kubeadm_by_hand};
use moorline_testbed::{APP_IMAGE, tiers};
use serde_json::json;

use super::lab::{
    ETCDCTL, KUBECTL, Lab, NO_TUNNELS, assert_a_firewall_is_named, assert_is_reset, entry,
    eventually, kubectl,
};
use crate::support::Launch;

const KUBEGUARD: &str =
    "[Service]\nExecStart=/usr/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n";

#[test]
fn a_cluster_is_taken_on_without_rejoining_and_its_worker_removed() {
    let Some(lan) = tiers::kubeadm_hosts() else {
        return;
    };
    let [cp1, w1, w2] = ["cp1", "w1", "w2"].map(|name| lan.node(name));
    kubeadm_by_hand(&[&cp1], &[&w1]);
    for peer in ["w1", "w10"] {
        cp1.write(
            &format!("/etc/systemd/system/kubeguard-peer-{peer}.service"),
            KUBEGUARD,
        );
        cp1.run(&format!("systemctl enable --now kubeguard-peer-{peer}"));
    }
    let mut lab = Lab::new(&lan);
    (lab.file["mesh"], lab.file["kubeadm"]) = (
        json!(false),
        json!([{"kind": "KubeletConfiguration", "failSwapOn": false}]),
    );

    // To Moorline, any other certificate is the CA of another cluster.
    w2.write(
        "/etc/kubernetes/pki/ca.crt",
        cp1.run("cat /etc/kubernetes/pki/etcd/ca.crt"),
    );
    lab.declare(&[entry(&cp1), entry(&w1), entry(&w2)], json!([]));
    lab.cluster("apply --yes")
        .run()
        .exits(1)
        .says(&["w2: it belongs to another cluster"])
        .omits(&["install"]);
    w2.run("rm /etc/kubernetes/pki/ca.crt");

    let identities = || {
        kubectl(
            &cp1,
            "get nodes cp1 w1 -o jsonpath='{.items[*].metadata.uid}'",
        ) + &w1.run("pgrep -x kubelet")
    };
    let before = identities();
    lab.declare(&[entry(&cp1), entry(&w1)], json!([]));
    lab.cluster("apply")
        .run()
        .exits(1)
        .says(&["would adopt the existing cluster"]);
    lab.apply().omits(&["kubeadm"]);
    assert_eq!(identities(), before);
    assert_eq!(
        w1.run("ls /etc/cni/net.d; systemctl is-active moorline-agent"),
        "10-own.conflist\nactive\n"
    );
    assert_a_firewall_is_named(&lab, &w1);
    report_a_stray_etcd_member(&lab, &cp1);
    refuse_changes(&mut lab, &cp1);
    try_the_mesh_and_go_back(&mut lab, [&cp1, &w1]);

    w2.write(
        "/etc/cni/net.d/10-own.conflist",
        w1.run("sed s/244.1/244.2/ /etc/cni/net.d/*"),
    );
    w2.run("sysctl net.ipv4.ip_forward=1");
    for (number, host) in [&cp1, &w1].into_iter().enumerate() {
        w2.run(&format!(
            "ip route add 10.244.{number}.0/24 via {}",
            host.address()
        ));
        host.run(&format!("ip route add 10.244.2.0/24 via {}", w2.address()));
    }
    lab.declare(&[entry(&cp1), entry(&w2)], json!([]));
    lab.apply().says(&[
        "w1 is a member, but is in neither hosts nor remove",
        "kubeadm join as a worker",
    ]);
    assert_eq!(identities(), before);

    // What kube-proxy leaves in its default mode, beside a rule of the host's own.
    w1.run("iptables -t nat -N KUBE-SERVICES; iptables -t nat -A OUTPUT -j KUBE-SERVICES; iptables -A INPUT -p udp --dport 9 -j DROP");
    let leaver = json!({"name": "w1", "ssh": {"user": "operator"}});
    lab.declare(&[entry(&cp1), entry(&w2)], json!([leaver, "w99"]));
    block_the_drain(&lab, &cp1);
    assert_eq!(identities(), before);
    let token = w1.run("cat /var/lib/moorline/cluster/token");
    let with_token = format!(
        "curl -sk -o /dev/null -w '%{{http_code}}' -H 'Authorization: Bearer {token}' https://127.0.0.1:6443/api/v1/nodes"
    );
    assert_eq!(cp1.run(&with_token), "200");
    keep_local_data(&lab, &cp1);
    lab.cluster("apply --yes --delete-local-data")
        .run()
        .exits(0)
        .says(&[
            "w99 is in remove, but has never been a member",
            "kubeadm reset",
        ]);
    assert_is_reset(&w1);
    w1.run(
        "iptables -C INPUT -p udp --dport 9 -j DROP; journalctl | grep 'publickey for operator'",
    );
    eventually(&cp1, &format!("{with_token} | grep 401"));
    assert_eq!(
        cp1.run("ls /etc/systemd/system | grep kubeguard; pgrep -cx sleep"),
        "kubeguard-peer-w10.service\n1\n"
    );
}

fn report_a_stray_etcd_member(lab: &Lab<'_>, control_plane: &Host) {
    control_plane.run(&format!(
        "{ETCDCTL} member add ghost --learner --peer-urls https://10.77.0.200:2380"
    ));
    for command in ["status", "apply"] {
        lab.cluster(command)
            .run()
            .exits(1)
            .says(&["at 10.77.0.200", "has no Node"]);
    }
    eventually(
        control_plane,
        &format!("{ETCDCTL} member remove $({ETCDCTL} member list | grep unstarted | cut -d, -f1)"),
    );
}

fn try_the_mesh_and_go_back(lab: &mut Lab<'_>, hosts: [&Host; 2]) {
    let [cp1, w1] = hosts;
    let routes = || hosts.map(|host| host.run("ip route | grep '^10.244.* via' || true"));
    let earlier = routes();
    lab.file["mesh"] = json!(true);
    lab.declare(&hosts.map(entry), json!([]));
    lab.cluster("apply")
        .run()
        .exits(1)
        .says(&["would move the pods' network to the mesh"]);
    w1.run(NO_TUNNELS);
    lab.cluster("apply --yes")
        .run()
        .exits(1)
        .says(&["cp1: it has no tunnel to w1", "No route was moved"]);
    assert_eq!(routes(), earlier);

    w1.run("nft delete table ip fault");
    lab.cluster("apply --timeout 1s")
        .run()
        .exits(1)
        .says(&["prove its tunnels"]);
    for host in hosts {
        eventually(
            host,
            "moorline mesh status | grep 'an earlier network plugin still has'",
        );
        host.run("mv /etc/cni/net.d/10-own.conflist /root; ip link delete cni0");
        eventually(host, "ls /etc/cni/net.d/10-moorline.conflist");
    }
    kubectl(
        cp1,
        "-n kube-system delete pods -l k8s-app=kube-dns --force",
    );
    lab.apply();
    assert_eq!(routes(), ["", ""]);

    for host in hosts {
        host.run("mv /root/10-own.conflist /etc/cni/net.d");
    }
    lab.file["mesh"] = json!(false);
    lab.declare(&hosts.map(entry), json!([]));
    lab.apply().says(&["take the mesh down"]);
    assert_eq!(routes(), earlier);
    assert!(!kubectl(cp1, "get nodes -o yaml").contains("mesh-public-key"));
}

fn keep_local_data(lab: &Lab<'_>, control_plane: &Host) {
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/srv"},
        "claimRef": {"namespace": "default", "name": "rows"},
    }});
    let labels = json!({"app": "store"});
    let store = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "store"}, "spec": {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {
            "nodeSelector": {"kubernetes.io/hostname": "w1"},
            "containers": [{"name": "app", "image": APP_IMAGE}],
            "volumes": [{"name": "cache", "emptyDir": {}}, {"name": "rows", "persistentVolumeClaim": {"claimName": "rows"}}],
        }},
    }});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "rows"}, "spec": {
        "volumeName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
    }});
    control_plane.write("/run/store.json", format!("{volume}{claim}{store}"));
    kubectl(control_plane, "uncordon w1");
    kubectl(control_plane, "apply -f /run/store.json");
    kubectl(
        control_plane,
        "get pods -l app=store --field-selector spec.nodeName=w1 | grep store",
    );
    let named = ["default/store-", "(emptyDir cache, local volume disk)"];
    lab.cluster("plan").run().exits(0).prints(&named);
    lab.cluster("apply --yes")
        .run()
        .exits(1)
        .says(&named)
        .says(&["give --delete-local-data"])
        .omits(&["cordon"]);
}

fn refuse_changes(lab: &mut Lab<'_>, control_plane: &Host) {
    let file = lab.file.clone();
    lab.file["kubernetesVersion"] = json!("v1.34.2");
    lab.file["kubeadm"] = json!([{"kind": "ClusterConfiguration", "clusterName": "renamed"}]);
    lab.declare(&[entry(control_plane)], json!([]));
    lab.cluster("apply --yes").run().exits(1).says(&[
        "clusterName in kubeadm cannot change",
        "the cluster has v1.34.3, and cannot be downgraded",
    ]);
    lab.file["name"] = json!("other");
    lab.declare(&[entry(control_plane)], json!([]));
    lab.cluster("apply --yes")
        .run()
        .exits(1)
        .says(&["in the cluster lab, but the file is for other"]);
    lab.file = file;
}

fn block_the_drain(lab: &Lab<'_>, control_plane: &Host) {
    let on_worker = json!({"spec": {"nodeName": "w1"}});
    control_plane.run(&format!(
        "{KUBECTL} run loner --image {APP_IMAGE} --overrides '{on_worker}'"
    ));
    lab.cluster("apply --yes")
        .run()
        .exits(1)
        .says(&["w1: cordon and drain", "default/loner has no controller"]);
    control_plane.run(&format!(
        "{KUBECTL} delete pod loner
         {KUBECTL} cordon w2
         {KUBECTL} create deployment vital --image {APP_IMAGE}
         {KUBECTL} create poddisruptionbudget vital --selector app=vital --min-available 1"
    ));
    kubectl(
        control_plane,
        "wait poddisruptionbudget/vital --for jsonpath='{.status.currentHealthy}'=1",
    );
    let run = lab.cluster("apply --yes --drain-timeout 1s").run();
    run.exits(1)
        .says(&[
            "w1: cordon and drain",
            "default/vital-",
            "disruption budget vital",
        ])
        .omits(&["reset"]);
    kubectl(
        control_plane,
        "delete poddisruptionbudget vital --ignore-not-found",
    );
}
