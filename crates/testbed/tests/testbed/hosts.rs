//! Hosts with systemd.

use moorline_testbed::{Credentials, shared, tiers, wait_for};

#[test]
fn a_host_takes_logins_can_be_cut_off_and_keeps_its_files_across_a_reboot() {
    let Some(lan) = tiers::systemd_hosts() else {
        return;
    };
    let host = lan.host("alpha", &[]);
    let ssh = |user: &str, script: &str| {
        let mut ssh = lan.command("ssh");
        ssh.arg("-F").arg(lan.ssh_config());
        ssh.args(["-l", user, &host.address().to_string(), script]);
        String::from_utf8(ssh.output().unwrap().stdout).unwrap()
    };
    assert_eq!(ssh("root", "cat /proc/1/comm"), "systemd\n");
    assert_eq!(
        ssh("operator", "id -un; sudo -n id -un"),
        "operator\nroot\n"
    );
    assert_eq!(host.run("systemctl --failed --no-legend"), "");

    let cluster = shared();
    let gateway = lan.gateway(cluster);
    assert!(
        gateway
            .kubeconfig(&Credentials::Token(cluster.admin_token()))
            .contains(&gateway.address().to_string())
    );
    let ask = format!("curl -sk --max-time 3 https://{}/livez", gateway.address());
    let await_answer = || {
        wait_for("the API", || {
            (host.output(&ask).stdout == b"ok").then_some(())
        })
    };
    await_answer();
    host.cut_off();
    assert!(!host.output(&ask).status.success());
    host.reconnect();
    await_answer();

    host.run("touch /etc/kept /run/lost");
    host.reboot();
    assert_eq!(ssh("root", "ls /etc/kept /run/lost"), "/etc/kept\n");
    await_answer();
}
