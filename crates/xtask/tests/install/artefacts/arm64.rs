//! The files for arm64, with their program under QEMU's emulation.

use std::fs;
use std::process::Command;

use moorline_testbed::APP_IMAGE;
use serde_json::json;
use tempfile::TempDir;

use crate::{VERSION, file_ending, run};

#[test]
#[ignore = "needs qemu-user, and in MOORLINE_DIST the files of `cargo xtask dist --arch aarch64`"]
fn the_program_passes_a_sound_deploy_and_fails_a_broken_one() {
    let (Some(tarball), Some(package)) = (file_ending("aarch64.tar.gz"), file_ending("arm64.deb"))
    else {
        return;
    };
    let field = run(Command::new("dpkg-deb")
        .arg("--field")
        .arg(package)
        .arg("Architecture"));
    assert_eq!(field, "arm64\n");
    let prefix = TempDir::new().unwrap();
    run(Command::new("tar")
        .args(["--strip-components=1", "-xzf"])
        .arg(tarball)
        .current_dir(&prefix));
    let cluster = moorline_testbed::shared();
    let moorline = || {
        let mut command = cluster.command("qemu-aarch64");
        command.arg("bin/moorline").current_dir(&prefix);
        command
    };
    assert_eq!(
        run(moorline().arg("version")),
        format!("moorline {VERSION}\n")
    );

    let namespace = cluster.namespace("arm64");
    // A template, so that Prism's C code runs as well as that of TLS.
    let deploy = |arguments: &[&str]| {
        let probe = json!({"httpGet": {"port": 8080}, "periodSeconds": 1});
        let app =
            json!({"name": "app", "image": APP_IMAGE, "args": arguments, "readinessProbe": probe});
        let labels = json!({"app": "sum-<%= 1 + 2 %>"});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [app]}});
        let web = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        });
        fs::write(prefix.path().join("web.yaml.erb"), web.to_string()).unwrap();
        let mut command = moorline();
        command.args(["deploy", namespace.name(), "--render", "-f", "web.yaml.erb"]);
        command
    };
    run(&mut deploy(&["ready-after=1s"]));
    let web = cluster.get(&namespace.path("apps/v1", "deployments/web"));
    let web = web.unwrap();
    assert_eq!(web["spec"]["selector"]["matchLabels"]["app"], "sum-3");
    assert_eq!(web["status"]["availableReplicas"], 1);

    let mut broken = deploy(&["log=no database", "ready-after=1h", "exit=3"]);
    let failed = broken.args(["--failure-grace", "1s"]).output().unwrap();
    let report = String::from_utf8_lossy(&failed.stderr);
    assert_eq!(failed.status.code(), Some(1), "{report}");
    assert!(report.contains("exited with code 3"), "{report}");
}
