//! What is found out about hosts before anything is changed.

use moorline_testbed::tiers;
use serde_json::json;

use super::lab::{Lab, entry};
use crate::support::Launch;

#[test]
fn every_problem_of_every_host_is_reported_at_once() {
    let Some(lan) = tiers::systemd_hosts() else {
        return;
    };
    let [cp1, w1] = ["cp1", "w1"].map(|name| lan.host(name, &[]));
    let lab = Lab::new(&lan);
    cp1.run("systemd-socket-activate --listen 127.0.0.1:6443 true >/dev/null 2>&1 & until ss -Htln | grep -q :6443; do sleep 0.1; done");
    cp1.run("rm /usr/lib/cni/portmap");
    w1.run("rm /etc/sudoers.d/operator");
    let mut settings = format!(
        "Host behind\nHostName {}\nProxyJump {}\n",
        w1.address(),
        cp1.address()
    );
    settings += &format!(
        "Host stranger\nHostName {}\nHostKeyAlias stranger\nStrictHostKeyChecking no\n",
        w1.address()
    );
    settings += &format!("Host *\nInclude {}\n", lan.ssh_config().display());
    lab.write("other_config", &settings);
    let worker = |name: &str, number: u8, ssh| json!({"name": name, "address": format!("10.77.0.{number}"), "role": "worker", "ssh": ssh});
    lab.declare(
        &[
            entry(&cp1),
            worker(
                "jumped",
                201,
                json!({"host": "behind", "configFile": "other_config"}),
            ),
            worker(
                "unknown",
                202,
                json!({"host": "stranger", "configFile": "other_config"}),
            ),
            worker(
                "unprivileged",
                203,
                json!({"host": w1.address(), "user": "operator"}),
            ),
            worker("absent", 204, json!({"host": w1.address(), "port": 23})),
        ],
        json!([]),
    );
    lab.write("not-a-program", "text");

    let run = lab
        .cluster("apply --yes --agent-binary not-a-program")
        .run();
    run.exits(1).says(&[
        "cp1: it has no CNI plugin portmap in /usr/lib/cni",
        "cp1: it has no kubeadm",
        "cp1: it has no kubelet",
        "cp1: it needs a Moorline built for Linux on",
        "cp1: /run/containerd/containerd.sock is not a socket",
        "cp1: port 6443 is taken",
        "jumped: none of its interfaces has the address 10.77.0.201",
        "unknown: it cannot be reached over SSH at stranger: its host key is not known",
        "unprivileged: its SSH user needs sudo without a password",
        "absent: it cannot be reached over SSH",
        "Connection refused",
    ]);
    assert_eq!(cp1.run("ls /usr/local/bin /usr/local/libexec /run/moorline* 2>/dev/null | grep moorline || true"), "");
    lab.cluster("kubeconfig")
        .run()
        .exits(1)
        .says(&["no listed control plane has an API server"]);
    let status = lab.cluster("status --output json").run();
    assert_eq!(
        status.exits(1).json()["hosts"][4]["ssh"]["state"],
        "unreachable"
    );
}
