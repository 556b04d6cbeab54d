//! The stories of a cluster's later life. Each takes minutes, so `cargo xtask stories` runs them apart.

mod disasters;
mod last_release;
mod lone;
mod policies;
mod settings;
mod upgrade;

use moorline_testbed::hosts::Host;

use super::lab::{ETCDCTL, eventually, kubectl};

fn write_secret(control_plane: &Host, name: &str) {
    kubectl(
        control_plane,
        &format!("create secret generic {name} --from-literal word=in-plain-sight"),
    );
}

fn read_secret(control_plane: &Host, name: &str) -> String {
    kubectl(
        control_plane,
        &format!("get secret {name} -o jsonpath='{{.data.word}}' | base64 -d"),
    )
}

fn is_sealed(control_plane: &Host, name: &str) -> bool {
    let stored = eventually(
        control_plane,
        &format!("{ETCDCTL} get /registry/secrets/default/{name} | cat -v"),
    );
    assert_ne!(
        stored.contains("k8s:enc:secretbox"),
        stored.contains("in-plain-sight"),
        "{stored}"
    );
    stored.contains("k8s:enc:secretbox")
}

/// Those of the kubelets, and of this control plane's API server.
fn versions(control_plane: &Host) -> Vec<String> {
    let kubelets = kubectl(
        control_plane,
        "get nodes -o jsonpath='{.items[*].status.nodeInfo.kubeletVersion}'",
    );
    let server = kubectl(control_plane, "get --raw /version | grep -o 'v1\\.[0-9.]*'");
    let mut versions = Vec::from_iter(kubelets.split(' ').chain(server.lines()).map(str::to_owned));
    versions.dedup();
    versions
}
