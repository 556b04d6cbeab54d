//! The Debian package on a host with systemd, from its installation to its removal.

use moorline_testbed::hosts::Host;
use moorline_testbed::{ControlPlane, Credentials, Options, tiers, wait_for};

use crate::{VERSION, artefact};

const SERVICES: &str = "moorline-agent moorline-heal moorline-mesh";

#[test]
fn the_package_starts_nothing_and_its_services_work_until_it_is_removed() {
    let (Some(package), Some(lan)) = (artefact(".deb"), tiers::systemd_hosts()) else {
        return;
    };
    let host = lan.host("alpha", &[(package.to_str().unwrap(), "/opt/moorline.deb")]);
    let states = |verb: &str| {
        let output = host.output(&format!("systemctl {verb} {SERVICES}"));
        String::from_utf8(output.stdout).unwrap()
    };
    host.run("dpkg --install /opt/moorline.deb");
    assert_eq!(
        host.run("moorline version"),
        format!("moorline {VERSION}\n")
    );
    assert_eq!(states("is-active"), "inactive\n".repeat(3));
    assert_eq!(states("is-enabled"), "disabled\n".repeat(3));
    assert!(!host.output("command -v krane").status.success());
    let verify = "systemd-analyze verify --man=no /usr/lib/systemd/system/moorline-* 2>&1";
    assert_eq!(host.run(verify), "");
    let files = host.run("dpkg --listfiles moorline");
    for path in [
        "/usr/share/man/man1/moorline-deploy.1.gz",
        "/usr/share/bash-completion/completions/moorline",
        "/usr/share/fish/vendor_completions.d/moorline.fish",
        "/usr/share/zsh/vendor-completions/_moorline",
    ] {
        assert!(files.contains(path), "{files}");
    }

    let options = Options {
        nodes: 0,
        ..Options::default()
    };
    let cluster = ControlPlane::start(options).unwrap();
    let gateway = lan.gateway(&cluster);
    cluster.kubectl_with_input(
        &["apply", "-f", "-"],
        &host.run("moorline manifests --only crds"),
    );
    let credentials = Credentials::Token(cluster.admin_token().to_owned());
    host.write(
        "/etc/kubernetes/kubelet.conf",
        gateway.kubeconfig(&credentials),
    );
    cluster.create(
        "/api/v1/nodes",
        &serde_json::json!({"metadata": {"name": "alpha"}}),
    );
    write_mesh_file(&host);
    host.run("echo 'HEAL_FLAGS=\"--unit late.service\"' >>/etc/default/moorline");
    host.run(&format!("systemctl enable --now {SERVICES}"));
    assert_eq!(states("is-active"), "active\n".repeat(3));
    cluster.wait_until("/apis/moorline.dev/v1alpha1/nodereports/alpha", |_| true);
    host.run("moorline mesh check --wait 2m");
    strand_a_unit(&host);
    wait_for("the stranded unit to be healed", || {
        host.output("test -e /run/late-ran")
            .status
            .success()
            .then_some(())
    });

    let process = || host.run("systemctl show --value --property=MainPID moorline-heal");
    let before = process();
    host.run("dpkg --install /opt/moorline.deb");
    wait_for("the upgrade to restart the services", || {
        (process() != before && states("is-active") == "active\n".repeat(3)).then_some(())
    });
    assert!(
        host.run("cat /etc/default/moorline")
            .contains("late.service")
    );

    let key = host.run("moorline mesh key");
    host.run("dpkg --purge moorline");
    assert_eq!(states("is-active"), "inactive\n".repeat(3));
    let left =
        "find /etc/default /etc/systemd /usr/bin /usr/lib/systemd /usr/share -name '*moorline*'";
    assert_eq!(host.run(left), "");
    host.run("ip link show moor0; dpkg --install /opt/moorline.deb");
    assert_eq!(host.run("moorline mesh key"), key);
}

fn write_mesh_file(host: &Host) {
    let (key, address) = (host.run("moorline mesh key"), host.address());
    let file = serde_json::json!({
        "apiVersion": "moorline.dev/v1alpha1", "kind": "Mesh", "podNetwork": "10.244.0.0/16",
        "nodes": [{
            "name": "alpha", "endpoint": format!("{address}:51820"),
            "publicKey": key.trim(), "address": "10.243.0.1",
        }],
    });
    host.write("/etc/moorline/mesh.yaml", format!("{file}\n"));
}

/// Has a unit wanted before its file is there.
fn strand_a_unit(host: &Host) {
    host.write(
        "/etc/systemd/system/early.target",
        "[Unit]\nWants=late.service\n",
    );
    host.run("systemctl start early.target");
    host.write(
        "/etc/systemd/system/late.service",
        "[Service]\nType=oneshot\nExecStart=touch /run/late-ran\n",
    );
}
