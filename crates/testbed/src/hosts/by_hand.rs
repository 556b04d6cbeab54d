//! A cluster made with kubeadm's own commands: one to adopt, and one to compare with.

use serde_json::{Value, json};

use super::{Host, KUBERNETES_VERSION, KubeadmLan};
use crate::real::registry::VERSIONS;
use crate::wait::wait_for;

const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/admin.conf";

/// Runs `kubeadm init` on the first control plane, joins the other hosts one after the other, and
/// waits until all are Ready. The first is the cluster's endpoint. Pods are routed over the LAN.
#[track_caller]
pub fn kubeadm_by_hand(control_planes: &[&Host], workers: &[&Host]) {
    let hosts = [control_planes, workers].concat();
    for (number, host) in hosts.iter().enumerate() {
        let network = json!({"cniVersion": "1.0.0", "name": "own", "plugins": [{
            "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
            "ipam": {"type": "host-local", "ranges": [[{"subnet": format!("10.244.{number}.0/24")}]]},
        }]});
        host.write("/etc/cni/net.d/10-own.conflist", network.to_string());
        host.run("sysctl net.ipv4.ip_forward=1; systemctl enable kubelet");
        for (subnet, other) in hosts
            .iter()
            .enumerate()
            .filter(|(other, _)| *other != number)
        {
            host.run(&format!(
                "ip route add 10.244.{subnet}.0/24 via {}",
                other.address()
            ));
        }
    }
    let Some((first, others)) = hosts.split_first() else {
        return;
    };
    first.write("/run/kubeadm.yaml", configuration(first));
    let key = first.run("kubeadm certs certificate-key");
    first.write(
        "/run/init.yaml",
        json!({"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "InitConfiguration", "certificateKey": key.trim()}).to_string(),
    );
    first.run("cat /run/init.yaml >>/run/kubeadm.yaml; kubeadm init --config /run/kubeadm.yaml --upload-certs");
    let join = first.run("kubeadm token create --print-join-command");
    for (number, host) in others.iter().enumerate() {
        // The controller manager may skip a subnet, and the Node's must be the one that its pods are in.
        let spec = json!({"podCIDR": format!("10.244.{}.0/24", number + 1)});
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": host.name()}, "spec": spec});
        first.run(&format!("echo '{node}' | {KUBECTL} create -f -"));
        if number + 1 < control_planes.len() {
            host.run(&format!(
                "{} --control-plane --certificate-key {key}",
                join.trim()
            ));
        } else {
            host.run(&join);
        }
    }
    let wait = format!("{KUBECTL} wait --for=condition=Ready nodes --all");
    wait_for("Ready nodes", || {
        first.output(&wait).status.success().then_some(())
    });
}

/// Takes [older nodes](KubeadmLan::older_node) to [`KUBERNETES_VERSION`] in the order of kubeadm's manual.
#[track_caller]
pub fn upgrade_by_hand(control_planes: &[Host], workers: &[Host]) {
    let install = |program: &str| {
        format!("rm /usr/bin/{program}; cp {VERSIONS}/{KUBERNETES_VERSION}/{program} /usr/bin")
    };
    let Some(first) = control_planes.first() else {
        return;
    };
    for (number, host) in control_planes.iter().chain(workers).enumerate() {
        let command = if number == 0 {
            // Moorline leaves that check out too. Its Job has 15 s to end.
            format!("apply {KUBERNETES_VERSION} --yes --ignore-preflight-errors=CreateJob")
        } else {
            "node".to_owned()
        };
        let name = host.name();
        host.run(&format!(
            "{}; kubeadm upgrade {command}",
            install("kubeadm")
        ));
        first.run(&format!("{KUBECTL} drain {name} --ignore-daemonsets"));
        host.run(&format!(
            "{}; systemctl daemon-reload; systemctl restart kubelet",
            install("kubelet")
        ));
        let is_back = format!(
            "{KUBECTL} get node {name} | grep ' Ready.*{KUBERNETES_VERSION}' && {KUBECTL} uncordon {name}"
        );
        wait_for("an upgraded node", || {
            first.output(&is_back).status.success().then_some(())
        });
    }
}

fn configuration(first: &Host) -> String {
    let [mut cluster, mut kubelet, mut proxy] = KubeadmLan::kubeadm_settings();
    cluster["apiVersion"] = json!("kubeadm.k8s.io/v1beta4");
    cluster["kubernetesVersion"] = json!(KUBERNETES_VERSION);
    cluster["controlPlaneEndpoint"] = json!(format!("{}:6443", first.address()));
    cluster["networking"] = json!({"podSubnet": "10.244.0.0/16"});
    kubelet["apiVersion"] = json!("kubelet.config.k8s.io/v1beta1");
    proxy["apiVersion"] = json!("kubeproxy.config.k8s.io/v1alpha1");
    [cluster, kubelet, proxy]
        .map(|document: Value| format!("{document}\n---\n"))
        .concat()
}
