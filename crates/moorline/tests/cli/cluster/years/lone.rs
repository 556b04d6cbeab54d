//! A cluster of one node has no other to fall back on.

use moorline_testbed::hosts::{KUBERNETES_VERSION, OLDER_VERSION};
use moorline_testbed::tiers;
use serde_json::json;

use super::super::lab::{Lab, entry, eventually, kubectl};
use super::upgrade::deploy_shop;
use super::versions;
use crate::support::Launch;

#[test]
#[ignore = "run by `cargo xtask stories`"]
fn a_lone_node_is_upgraded_and_keeps_its_controllers_and_its_edits() {
    let Some(lan) = tiers::kubeadm_hosts() else {
        return;
    };
    let host = lan.older_node("cp1");
    let mut lab = Lab::new(&lan);
    lab.file["kubernetesVersion"] = json!(OLDER_VERSION);
    lab.declare(&[entry(&host)], json!([]));
    lab.apply();
    lab.fetch_kubeconfig();
    deploy_shop(&lab);

    // It reads this file only once it leads.
    let mut broken = lab.clone();
    let flags = json!([{"name": "cluster-signing-cert-file", "value": "/missing.crt"}]);
    broken.file["kubeadm"][0]["controllerManager"] = json!({"extraArgs": flags});
    broken.declare(&[entry(&host)], json!([]));
    lab.cluster("apply").run_to_the_end().exits(1).says(&[
        "no kube-controller-manager of the cluster stays up",
        "/missing.crt",
        "has its old settings again, and works",
    ]);

    host.run("sed 's/^    - kube-scheduler$/&\\n    - --v=1/; s/^    image: /    env: [{name: GOGC, value: \"50\"}]\\n&/' /etc/kubernetes/manifests/kube-scheduler.yaml >/run/edited; cat /run/edited >/etc/kubernetes/manifests/kube-scheduler.yaml");
    lab.file["kubernetesVersion"] = json!(KUBERNETES_VERSION);
    lab.file["artifacts"] = json!(lan.artifacts());
    lab.declare(&[entry(&host)], json!([]));
    let refusal = || lab.cluster("plan").run().exits(1).stderr.clone();
    let by_copy = refusal();
    for edit in [
        "kube-scheduler would lose v, as",
        "edited by hand in env[GOGC];",
    ] {
        assert!(by_copy.contains(edit), "{by_copy}");
    }
    // As in a cluster that was adopted.
    host.run("mv /var/lib/moorline/cluster/written /run/written");
    assert_eq!(refusal(), by_copy);
    host.run("mv /run/written /var/lib/moorline/cluster/written");
    lab.file["kubeadm"][0]["scheduler"] = json!({
        "extraArgs": [{"name": "v", "value": "1"}],
        "extraEnvs": [{"name": "GOGC", "value": "50"}],
    });
    lab.declare(&[entry(&host)], json!([]));
    lab.apply().omits(&["drain"]);
    assert_eq!(versions(&host), [KUBERNETES_VERSION]);
    kubectl(&host, "rollout status deployment shop");
    host.run(
        "pgrep -f 'kube-schedule[r].* --v=1'; ! ls /usr/local/libexec/kubernetes/*/images.tar",
    );

    host.run("cd /etc/kubernetes/manifests; grep GOGC kube-scheduler.yaml && diff -x '.*' . /var/lib/moorline/cluster/written");

    host.run("rm /etc/kubernetes/manifests/kube-scheduler.yaml");
    eventually(&host, "! pgrep -x kube-scheduler");
    moorline_testbed::wait_for("the scheduler to be missed", || {
        let said = lab.cluster("status").run().stderr;
        said.contains("no kube-scheduler is at work").then_some(())
    });
}
