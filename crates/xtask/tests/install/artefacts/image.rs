//! The image under a real kubelet and containerd, on a host with systemd.

use std::fs;

use moorline_testbed::hosts::{Gateway, Host, KubeadmLan};
use moorline_testbed::{Cluster, ControlPlane, Credentials, Options, tiers, wait_for};
use serde_json::json;

use crate::{VERSION, artefact};

const NODE: &str = "alpha";
/// Where pods look for the API server.
const SERVICE: &str = "10.96.0.1";
const UNIT: &str = "[Service]\nExecStart=sleep infinity\n\n[X-Fleet]\nGlobal=true\n";

#[test]
fn the_image_runs_the_agents_daemon_sets_and_a_ci_job() {
    let (Some(image), Some(lan)) = (artefact(".oci.tar"), tiers::kubeadm_hosts()) else {
        return;
    };
    let options = Options {
        nodes: 0,
        ..Options::default()
    };
    let cluster = ControlPlane::start(options).unwrap();
    let (host, gateway) = (lan.node(NODE), lan.gateway(&cluster));
    host.write("/var/image.tar", fs::read(image).unwrap());
    join(&host, &cluster, &gateway);
    host.run("ctr --namespace k8s.io images import /var/image.tar");
    // From here on, the only moorline is the one in the image.
    let name = format!("localhost/moorline:{VERSION}");
    host.write(
        "/usr/local/bin/job",
        format!(
            "exec ctr --namespace k8s.io run --rm --net-host --env KUBECONFIG=/work/kubeconfig \
             --mount type=bind,src=/var/work,dst=/work,options=bind:ro {name} job sh -ec \"$1\""
        ),
    );
    let job = |script: &str| host.run(&format!("sh /usr/local/bin/job '{script}'"));

    job(
        "moorline manifests --pod-network 10.244.0.0/16 >/tmp/agent.yaml
         moorline deploy kube-system -f /tmp/agent.yaml --allow-cluster-scoped --no-prune",
    );
    host.write("/var/work/idle.service", UNIT);
    job("moorline global-deploy -f /work/idle.service --selector app=idle --strict");
    assert_eq!(host.run("systemctl is-active idle.service"), "active\n");
    job("moorline mesh check --all --wait 2m");
    // The agent's pod can have made this table only with the image's own nft.
    host.run("ip link show moor0; nft list table inet moorline");
    let authorities = job("grep -c BEGIN /etc/ssl/certs/ca-certificates.crt");
    assert!(authorities.trim().parse::<u32>().unwrap() > 50);
}

/// Starts a kubelet whose containers, unlike those of a kubeadm node, get nothing of the host's.
fn join(host: &Host, cluster: &Cluster, gateway: &Gateway) {
    let kubeconfig = gateway.kubeconfig(&Credentials::Token(cluster.admin_token().to_owned()));
    let [_, mut settings, _] = KubeadmLan::kubeadm_settings();
    settings["apiVersion"] = json!("kubelet.config.k8s.io/v1beta1");
    settings["authentication"] = json!({"webhook": {"enabled": false}});
    settings["authorization"] = json!({"mode": "AlwaysAllow"});
    settings["resolvConf"] = json!("");
    host.write("/var/lib/kubelet/config.yaml", settings.to_string());
    host.write("/etc/kubernetes/kubelet.conf", &kubeconfig);
    host.write("/var/work/kubeconfig", &kubeconfig);
    let server = gateway.address();
    host.run(&format!(
        "sed -i /base_runtime_spec/d /etc/containerd/config.toml
         sed -i 's/--bootstrap-kubeconfig=[^ ]*//' /etc/systemd/system/kubelet.service
         systemctl daemon-reload
         nft 'add table service; add chain service out {{ type nat hook output priority -100; }}
              add rule service out ip daddr {SERVICE} tcp dport 443 dnat to {server}'
         systemctl restart containerd kubelet"
    ));
    let node = format!("/api/v1/nodes/{NODE}");
    wait_for("the kubelet to register", || {
        let restarts = host.run("systemctl show --value --property=NRestarts kubelet");
        assert_eq!(restarts, "0\n", "{}", host.journal("kubelet"));
        cluster.get(&node)
    });
    cluster.patch(&node, &json!({"spec": {"podCIDR": "10.244.1.0/24"}}));
}
