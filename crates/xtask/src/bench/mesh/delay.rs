//! The time from an event to the first packet that crosses the tunnel.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use moorline_testbed::hosts::Host;
use moorline_testbed::{ControlPlane, Credentials, Options, PATIENCE};
use serde_json::{Value, json};

use super::{Daemon, FILE, Lab, largest, median, set_file};

const OLD_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 243, 0, 1);

/// The newcomer is up, and already knows the old member. The old member then learns of it.
pub(super) fn measure(lab: &Lab<'_>, rounds: u32) -> Result<String> {
    let cluster = ControlPlane::start(Options {
        nodes: 0,
        ..Options::default()
    })?;
    let gateway = lab.lan.gateway(&cluster);
    let (old, old_entry) = lab.member("old", 1);
    let mut entries = vec![old_entry.clone()];
    set_file(&old, &entries);
    old.write(
        "/etc/kubeconfig",
        gateway.kubeconfig(&Credentials::Token(cluster.admin_token())),
    );
    cluster.create("/api/v1/nodes", &node(&old_entry));
    let agent = Daemon::start(
        &old,
        &[
            "agent",
            "--mesh",
            "--mesh-config",
            FILE,
            "--kubeconfig",
            "/etc/kubeconfig",
        ],
    )?;
    agent.await_line("write the CNI")?;

    let [mut by_file, mut by_node, mut restarts] = [Vec::new(), Vec::new(), Vec::new()];
    let mut newcomers = Vec::new();
    for number in (2..=u8::MAX).take(2 * rounds as usize) {
        let (new, entry) = lab.member(&format!("new{number}"), number);
        set_file(&new, &[old_entry.clone(), entry.clone()]);
        let daemon = Daemon::up(&new)?;
        daemon.await_line("write the CNI")?;
        let address = Ipv4Addr::new(10, 243, 0, number);
        if number % 2 == 0 {
            entries.push(entry);
            let changed = set_file(&old, &entries);
            by_file.push(first_packet(&old, &new, address, changed)?);
        } else {
            let changed = Instant::now();
            cluster.create("/api/v1/nodes", &node(&entry));
            by_node.push(first_packet(&old, &new, address, changed)?);
            // Towards the restarted node, from one that still has the old session.
            let tunnel = old.run("ss -Hlunp sport = :51820 | grep -o 'pid=[0-9]*' | cut -d= -f2");
            let (killed, tunnel) = (Instant::now(), tunnel.trim());
            old.run(&format!(
                "kill -KILL {tunnel}; while test -e /proc/{tunnel}/fd/0; do :; done"
            ));
            restarts.push(first_packet(&new, &old, OLD_ADDRESS, killed)?);
        }
        newcomers.push((new, daemon));
    }
    let mut table = "| From | To the first packet | Slowest |\n| --- | --: | --: |\n".to_owned();
    for (event, seconds) in [
        ("A member added to the file", by_file),
        ("A Node created", by_node),
        ("The tunnel process killed", restarts),
    ] {
        table += &format!(
            "| {event} | {:.0} ms | {:.0} ms |\n",
            median(&seconds) * 1e3,
            largest(&seconds) * 1e3
        );
    }
    Ok(table)
}

fn node(entry: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": entry["name"], "annotations": {
            "moorline.dev/mesh-public-key": entry["publicKey"],
            "moorline.dev/mesh-endpoint": entry["endpoint"],
            "moorline.dev/mesh-address": entry["address"],
        }},
        "spec": {"podCIDR": entry["podSubnet"]},
    })
}

/// Sends a datagram every 2 ms until one arrives, and gives the seconds since `start`.
fn first_packet(from: &Host, to: &Host, address: Ipv4Addr, start: Instant) -> Result<f64> {
    let [sender, receiver] =
        [from, to].map(|host| host.in_network(|| UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))));
    let (sender, receiver) = (sender?, receiver?);
    receiver.set_read_timeout(Some(Duration::from_millis(2)))?;
    let port = receiver.local_addr()?.port();
    loop {
        // There is no route at first.
        let _ = sender.send_to(b"hello", (address, port));
        if receiver.recv(&mut [0; 8]).is_ok() {
            return Ok(start.elapsed().as_secs_f64());
        }
        ensure!(start.elapsed() < PATIENCE, "no packet reached {address}");
    }
}
