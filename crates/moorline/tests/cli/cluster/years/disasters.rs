//! A cluster loses all of etcd, then its quorum, and then every control plane.

use std::os::unix::fs::PermissionsExt;

use moorline_testbed::hosts::Host;
use moorline_testbed::{programs, tiers};
use serde_json::json;

use super::super::lab::{Lab, entry, etcd_members, kubectl};
use super::{is_sealed, read_secret, write_secret};
use crate::support::Launch;

#[test]
#[ignore = "run by `cargo xtask stories`"]
fn a_cluster_comes_back_from_its_backup_without_etcd_and_without_its_control_planes() {
    let Some(lan) = tiers::kubeadm_hosts() else {
        return;
    };
    let hosts = ["cp1", "cp2", "cp3", "w1"].map(|name| lan.node(name));
    let [cp1, cp2, cp3, w1] = &hosts;
    let lab = Lab::new(&lan);
    let age = programs::conda(&["age=1.3.1"]).unwrap();
    let with_age = |line: &str| {
        lab.shell(&format!("PATH=$PATH:{}; {line}", age.display()))
            .run_to_the_end()
    };
    lab.declare(&hosts.each_ref().map(entry), json!([]));
    lab.apply();
    write_secret(cp1, "before");

    lab.cluster("backup --to cluster.yaml")
        .run()
        .exits(1)
        .says(&["it exists, and is not a backup"]);
    lab.cluster("backup --to plain")
        .run()
        .exits(0)
        .says(&["unencrypted"]);
    with_age("rm -f key; age-keygen -o key; moorline cluster backup -f cluster.yaml --to sealed --recipient $(age-keygen -y key)").exits(0);
    with_age("moorline cluster backup -f cluster.yaml --to sealed --recipient $(grep -v '#' key)")
        .exits(1)
        .omits(&["AGE-SECRET"]);
    for (name, is_plain) in [("plain", true), ("sealed", false)] {
        let path = lan.folder().join(name);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(
            String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains("PRIVATE KEY"),
            is_plain
        );
    }
    lab.cluster("restore --from plain --yes")
        .run()
        .exits(1)
        .says(&["the cluster is alive"]);
    lab.cluster("restore --from sealed --yes")
        .run()
        .exits(1)
        .says(&["--identity"]);
    write_secret(cp1, "after");

    for host in [cp1, cp2, cp3] {
        host.run("rm -rf /var/lib/etcd/member; pkill -KILL -x etcd || true");
    }
    cp1.run("timeout 300 sh -c 'until test -e /var/lib/etcd/member/snap/db; do sleep 1; done'");
    lab.cluster("apply")
        .run()
        .exits(1)
        .says(&["moorline cluster restore"]);
    lab.cluster("restore --from plain")
        .run()
        .exits(1)
        .says(&["would put the cluster lab back", "--yes"]);

    let mut killed = lab.cluster("restore --from plain --yes").start();
    killed.wait_for_stderr("start its control plane from the snapshot");
    cp3.run("timeout 60 sh -c 'until test -e /var/lib/moorline/cluster/restore/started; do sleep 0.1; done'");
    killed.signal("KILL").finish();
    lab.cluster("apply")
        .run_to_the_end()
        .exits(1)
        .says(&["a restore was cut short"]);

    let restored = lab.cluster("restore --from plain --yes").run_to_the_end();
    eprintln!("{}", restored.exits(0).stderr);
    assert_is_restored(&lab, cp2, &["cp1", "cp2", "cp3"]);
    cp1.run("test -e /var/lib/etcd-before-*/member/snap/db");

    let seen = revision(cp1);
    [cp2, cp3].into_iter().for_each(Host::power_off);
    let dead = |names: &[&str]| {
        names
            .iter()
            .map(|name| json!({"name": name, "dead": true}))
            .collect()
    };
    lab.declare(&[cp1, w1].map(entry), dead(&["cp2"]));
    lab.cluster("restore --from plain --yes")
        .run_to_the_end()
        .exits(1)
        .says(&["cp3: it is a control plane in the backup"]);
    lab.declare(&[cp1, w1].map(entry), dead(&["cp2", "cp3"]));
    let restored = lab.cluster("restore --from plain --yes").run_to_the_end();
    eprintln!("{}", restored.exits(0).stderr);
    assert_is_restored(&lab, cp1, &["cp1"]);
    assert!(
        revision(cp1) > seen + 1_000_000,
        "watchers would miss changes"
    );

    cp1.power_off();
    let [again, new] = ["cp1", "cp4"].map(|name| lan.node(name));
    lab.declare(&[&again, &new, w1].map(entry), dead(&["cp2", "cp3"]));
    let restored =
        with_age("moorline cluster restore -f cluster.yaml --from sealed --identity key --yes");
    eprintln!("{}", restored.exits(0).stderr);
    assert_is_restored(&lab, &new, &["cp1", "cp4"]);
    assert_eq!(
        kubectl(&new, "get nodes -o name"),
        "node/cp1\nnode/cp4\nnode/w1\n"
    );
}

fn revision(control_plane: &Host) -> u64 {
    let list = kubectl(control_plane, "get --raw /api/v1/namespaces?limit=1");
    let list: serde_json::Value = serde_json::from_str(&list).unwrap();
    list["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
}

fn assert_is_restored(lab: &Lab<'_>, control_plane: &Host, members: &[&str]) {
    assert_eq!(etcd_members(control_plane), members);
    assert_eq!(
        kubectl(control_plane, "get secrets -o name"),
        "secret/before\n"
    );
    assert!(
        is_sealed(control_plane, "before")
            && read_secret(control_plane, "before") == "in-plain-sight"
    );
    lab.cluster("status").run().exits(0);
    lab.apply().says(&["nothing was changed"]);
}
