//! Bare hosts without internet become a cluster, which is upgraded under load.

use moorline_testbed::hosts::{Host, KUBERNETES_VERSION, OLDER_VERSION};
use moorline_testbed::{APP_IMAGE, tiers};
use serde_json::json;

use super::super::lab::{Lab, entry, eventually, kubectl};
use super::versions;
use crate::support::Launch;

/// Each request gets one retry. The first word of a line is its fate.
const CLIENT: &str = r#"name=$1; shift
ask() { curl --fail --silent --output /dev/null --max-time 5 "$@"; }
while sleep 0.5; do
    if ask "$@"; then echo ok; elif ask "$@"; then echo mended; else echo "lost $? $(date +%T)"; fi
done >/run/$name.log"#;

#[test]
#[ignore = "run by `cargo xtask stories`"]
fn bare_hosts_become_a_cluster_that_is_upgraded_without_a_lost_request() {
    let Some(lan) = tiers::systemd_hosts() else {
        return;
    };
    let hosts = ["cp1", "cp2", "cp3", "w1"].map(|name| lan.fresh_host(name));
    let [cp1, cp2, cp3, w1] = &hosts;
    let mut lab = Lab::new(&lan);
    lab.file["artifacts"] = json!(lan.artifacts());
    lab.file["kubeadm"][1]["failSwapOn"].take();
    lab.file["kubeadm"][2]["mode"].take();
    lab.file["kubeadm"][0]["apiServer"] = json!({"extraArgs": [{"name": "runtime-config", "value": "admissionregistration.k8s.io/v1beta1=true"}]});
    let declare = |version: &str| {
        let mut lab = lab.clone();
        lab.file["kubernetesVersion"] = json!(version);
        lab.declare(&hosts.each_ref().map(entry), json!([]));
    };

    declare("v1.33.5");
    lab.cluster("plan")
        .run()
        .exits(1)
        .says(&["v1.33.5/bin/linux", "cannot be used"]);

    declare(OLDER_VERSION);
    lab.cluster("plan").run().exits(0).prints(&[
        "turn swap off",
        "install kubeadm, kubelet",
        "containerd",
        "kubeadm init",
    ]);
    w1.run("! command -v containerd kubelet nft moorline");

    lab.apply().says(&["is ready"]);
    w1.run("grep '^# /swap.img' /etc/fstab; systemctl is-enabled containerd kubelet");
    assert_eq!(versions(cp1), [OLDER_VERSION]);
    let through_balancer = "grep 'server: https://127.0.0.1:6443/' /etc/kubernetes/kubelet.conf";
    cp1.run(through_balancer);
    cp2.run(through_balancer);

    super::policies::assert_policies_are_enforced(cp1, [cp2, w1]);

    lab.fetch_kubeconfig();
    deploy_shop(&lab);
    kubectl(cp1, "cordon cp3");
    kubectl(
        cp1,
        "get --raw /apis/admissionregistration.k8s.io/v1beta1/validatingadmissionpolicies",
    );
    declare("v1.35.0");
    lab.cluster("apply")
        .run()
        .exits(1)
        .says(&["no minor version can be skipped"]);
    declare(KUBERNETES_VERSION);
    lab.cluster("plan")
        .run()
        .exits(0)
        .says(&["drops validatingadmissionpolicies of admissionregistration.k8s.io/v1beta1"]);

    let address = kubectl(cp1, "get service shop -o jsonpath='{.spec.clusterIP}'");
    let certificate = "/var/lib/kubelet/pki/kubelet-client-current.pem";
    let clients = [
        ("shop", format!("http://{address}:8080/")),
        (
            "api",
            format!("--insecure --cert {certificate} https://127.0.0.1:6443/api/v1/nodes/w1"),
        ),
    ];
    w1.write("/run/client", CLIENT);
    for (name, arguments) in &clients {
        eventually(w1, &format!("curl --fail --max-time 5 {arguments}"));
        w1.run(&format!(
            "systemd-run --unit client-{name} sh /run/client {name} {arguments}"
        ));
    }
    let unready = "events -A --field-selector reason=NodeNotReady,source=node-controller";
    kubectl(cp1, &format!("delete {unready}"));
    let mut killed = lab.cluster("apply").start();
    eventually_long(
        cp2,
        &format!("grep {KUBERNETES_VERSION} /etc/kubernetes/manifests/kube-apiserver.yaml"),
    );
    eprintln!("{}", killed.signal("KILL").finish().stderr);
    lab.cluster("status")
        .run()
        .exits(1)
        .says(&["the upgrade to v1.34.3 is not finished"]);

    lab.apply().says(&[
        "cp3",
        "upgrade its control plane",
        "w1",
        "upgrade its kubelet",
    ]);

    for (name, _) in clients.clone() {
        assert_none_is_lost(w1, name);
    }
    assert_eq!(
        kubectl(cp1, &format!("get {unready} -o name")),
        "",
        "a node's pods have left their Services"
    );

    for control_plane in [cp1, cp2, cp3] {
        assert_eq!(versions(control_plane), [KUBERNETES_VERSION]);
        control_plane.run(through_balancer);
    }
    assert_eq!(
        kubectl(
            cp1,
            "get nodes --field-selector spec.unschedulable=true -o name"
        ),
        "node/cp3\n"
    );
    assert!(
        kubectl(cp1, "-n kube-system get daemonset kube-proxy -o wide")
            .contains(KUBERNETES_VERSION)
    );
    assert_eq!(
        w1.run("ls /usr/local/libexec/kubernetes").trim(),
        KUBERNETES_VERSION
    );
    lab.apply().says(&["nothing was changed"]);
    declare(OLDER_VERSION);
    lab.cluster("apply")
        .run()
        .exits(1)
        .says(&["cannot be downgraded"]);
}

/// Two control planes take longer than one wait may.
fn eventually_long(host: &Host, script: &str) {
    host.run(&format!(
        "timeout 900 sh -c 'until {script}; do sleep 1; done'"
    ));
}

fn assert_none_is_lost(host: &Host, client: &str) {
    let log = host.run(&format!(
        "systemctl stop client-{client}; cat /run/{client}.log"
    ));
    let count = |fate: &str| log.lines().filter(|line| line.starts_with(fate)).count();
    eprintln!(
        "{client}: {} requests, {} mended by a retry, {} lost",
        log.lines().count(),
        count("mended"),
        count("lost")
    );
    assert!(
        count("ok") > 0 && count("lost") == 0,
        "{}",
        log.replace("ok\n", "")
    );
}

pub(super) fn deploy_shop(lab: &Lab<'_>) {
    let labels = json!({"app": "shop"});
    let object = |version: &str, kind: &str, spec| {
        format!(
            "---\n{}\n",
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": "shop"}, "spec": spec})
        )
    };
    let pod = json!({"metadata": {"labels": labels}, "spec": {
        "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}],
        "containers": [{
            "name": "app",
            "image": APP_IMAGE,
            "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5},
            "lifecycle": {"preStop": {"sleep": {"seconds": 3}}},
        }],
    }});
    let objects = [
        object(
            "apps/v1",
            "Deployment",
            json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": pod}),
        ),
        object(
            "v1",
            "Service",
            json!({"selector": labels, "ports": [{"port": 8080}]}),
        ),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            json!({"minAvailable": 1, "selector": {"matchLabels": labels}}),
        ),
    ];
    lab.write("shop.yaml", &objects.concat());
    lab.moorline("deploy default -f shop.yaml").run().exits(0);
}
