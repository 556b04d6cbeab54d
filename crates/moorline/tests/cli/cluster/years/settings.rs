//! Settings, encryption and certificates change on three control planes, one at a time.

use moorline_testbed::hosts::Host;
use moorline_testbed::{tiers, wait_for};
use serde_json::{Value, json};

use super::super::lab::{Lab, entry, eventually, kubectl};
use super::{is_sealed, read_secret, write_secret};
use crate::support::Launch;

#[test]
#[ignore = "run by `cargo xtask stories`"]
fn settings_roll_out_or_go_back_and_certificates_are_renewed_or_rescued() {
    let Some(lan) = tiers::kubeadm_hosts() else {
        return;
    };
    let hosts = ["cp1", "cp2", "cp3"].map(|name| lan.node(name));
    let [cp1, cp2, cp3] = &hosts;
    let lab = Lab::new(&lan);
    let declare = |edit: &dyn Fn(&mut Value)| {
        let mut lab = Lab::new(&lan);
        for kind in ["InitConfiguration", "JoinConfiguration"] {
            let patched = json!({"kind": kind, "patches": {"directory": "/etc/patches"}});
            lab.file["kubeadm"].as_array_mut().unwrap().push(patched);
        }
        edit(&mut lab.file);
        lab.declare(&hosts.each_ref().map(entry), json!([]));
    };
    let patch = |host: &Host, target: &str, word: &str| {
        let patch = json!({"metadata": {"annotations": {"patched": word}}});
        host.write(&format!("/etc/patches/{target}.json"), patch.to_string());
    };
    hosts
        .iter()
        .for_each(|host| patch(host, "kube-scheduler", "first"));
    let flag = |name: &str, value: &str| json!([{"name": name, "value": value}]);
    declare(&|file| file["encryptSecrets"] = json!(false));
    lab.apply();
    write_secret(cp1, "old");
    assert!(!is_sealed(cp1, "old"));

    for target in ["kube-scheduler", "corednsdeployment"] {
        patch(cp2, target, "second");
    }
    lab.apply()
        .says(&["cp2", "the new settings"])
        .omits(&["drain"]);
    assert_eq!(
        hosts
            .each_ref()
            .map(|host| host
                .run("grep -o 'patched: .*' /etc/kubernetes/manifests/kube-scheduler.yaml")),
        ["first", "second", "first"].map(|word| format!("patched: {word}\n"))
    );
    kubectl(
        cp1,
        "-n kube-system get deployment coredns -o yaml | grep 'patched: second'",
    );

    let stuck = json!({"spec": {"template": {"spec": {"nodeSelector": {"no-such": "node"}}}}});
    cp2.write("/etc/patches/corednsdeployment.json", stuck.to_string());
    let failed = lab.cluster("apply --timeout 60s").run_to_the_end();
    failed
        .exits(1)
        .says(&["CoreDNS has its old Deployment again"]);
    assert!(!kubectl(cp1, "-n kube-system get deployment coredns -o yaml").contains("no-such"));
    patch(cp2, "corednsdeployment", "second");

    let manifests = || {
        hosts
            .each_ref()
            .map(|host| host.run("cat /etc/kubernetes/manifests/*"))
    };
    let before = manifests();
    declare(&|file| {
        file["kubeadm"][0]["apiServer"] = json!({"extraArgs": flag("no-such-flag", "1")})
    });
    let failed = lab.cluster("apply").run_to_the_end();
    failed.exits(1).says(&[
        "cp1",
        "unknown flag: --no-such-flag",
        "has its old settings again, and works",
    ]);
    assert_eq!(manifests(), before);
    assert!(
        !kubectl(cp1, "-n kube-system get configmap kubeadm-config -o yaml")
            .contains("no-such-flag")
    );

    declare(&|file| file["kubeadm"][1]["featureGates"] = json!({"NoSuchGate": true}));
    let failed = lab.cluster("apply").run_to_the_end();
    failed.exits(1).says(&[
        "cp1",
        "NoSuchGate",
        "old settings again, and runs",
        "stays cordoned",
    ]);
    assert_eq!(
        kubectl(
            cp1,
            "get nodes --field-selector spec.unschedulable=true -o name"
        ),
        "node/cp1\n"
    );

    declare(&|file| {
        (file["encryptSecrets"], file["networkPolicy"]) = (json!(true), json!(false));
        file["kubeadm"][0]["apiServer"] =
            json!({"extraArgs": flag("event-ttl", "2h"), "certSANs": ["api.lab.test"]});
        file["kubeadm"][1]["maxPods"] = json!(57);
        file["kubeadm"][2]["nftables"] = json!({"syncPeriod": "47s"});
    });
    lab.apply().says(&[
        "the new settings",
        "encrypt Secrets",
        "update kube-proxy",
        "write every Secret again",
    ]);
    for host in &hosts {
        host.run("pgrep -f 'event-tt[l]=2h'; ! grep NoSuchGate /var/lib/kubelet/config.yaml");
        host.run(&format!("curl --fail --cacert /etc/kubernetes/pki/ca.crt --resolve api.lab.test:6442:{} https://api.lab.test:6442/readyz", host.address()));
        host.run("grep 47s /proc/$(pgrep -x kube-proxy)/root/var/lib/kube-proxy/config.conf");
    }
    assert_eq!(
        kubectl(
            cp1,
            "get nodes -o jsonpath='{.items[*].status.capacity.pods}{.items[*].spec.unschedulable}'"
        ),
        "57 57 57"
    );
    kubectl(
        cp1,
        "auth can-i list pods -A --as system:serviceaccount:kube-system:moorline-agent | grep -x no",
    );
    assert!(is_sealed(cp2, "old") && read_secret(cp3, "old") == "in-plain-sight");
    lab.apply().says(&["nothing was changed"]);

    // Five minutes old by their dates, so these are in the last third of their life.
    for host in [cp1, cp2] {
        shorten_certificates(host, "140s");
        host.run("systemctl start --no-block moorline-renew.service");
    }
    for host in [cp1, cp2] {
        eventually(
            host,
            "systemctl show moorline-renew | grep -x SubState=dead",
        );
    }
    let [one, other] = [cp1, cp2].map(time_of_renewal);
    assert!(
        one.1 <= other.0 || other.1 <= one.0,
        "{one:?} overlaps {other:?}"
    );
    lab.cluster("status").run().exits(0);

    for host in &hosts {
        shorten_certificates(host, "1s");
    }
    cp3.run(
        "kubeadm kubeconfig user --config /run/short.yaml --client-name system:node:cp3 --org system:nodes --validity-period 1s |
           sed -n 's/.*client-.*-data: //p' | base64 -d >/var/lib/kubelet/pki/kubelet-client-current.pem",
    );
    hosts.iter().for_each(Host::reboot);
    wait_for("expired certificates", || {
        lab.cluster("plan")
            .run()
            .stdout
            .contains("kubelet's expired")
            .then_some(())
    });
    lab.cluster("status")
        .run()
        .exits(1)
        .says(&["cannot be asked"]);

    lab.apply().says(&[
        "cp3",
        "kubelet's expired certificate",
        "renew its certificates",
    ]);
    lab.cluster("status").run().exits(0);
    assert_eq!(read_secret(cp1, "old"), "in-plain-sight");
}

fn shorten_certificates(host: &Host, life: &str) {
    let settings = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration", "kubernetesVersion": "v1.34.3",
        "encryptionAlgorithm": "ECDSA-P256", "certificateValidityPeriod": life, "controlPlaneEndpoint": "127.0.0.1:6443",
    });
    let own = json!({"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "InitConfiguration", "localAPIEndpoint": {"advertiseAddress": host.address()}});
    host.write("/run/short.yaml", format!("{own}\n---\n{settings}"));
    host.run("kubeadm certs renew all --config /run/short.yaml");
}

/// From when its files were written until the last of its pods started.
fn time_of_renewal(host: &Host) -> (u64, u64) {
    let time = |path: &str| {
        host.run(&format!("stat -c %W {path} | sort | tail -1"))
            .trim()
            .parse()
            .unwrap()
    };
    (
        time("/var/log/moorline/kubeadm-renew-*"),
        time("/var/log/pods/kube-system_kube-scheduler*/*/*.log"),
    )
}
