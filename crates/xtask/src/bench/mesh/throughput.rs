//! TCP through the userspace tunnel and through wireguard-go, in turn, between the same two hosts.

use anyhow::{Context, Result};
use moorline_testbed::hosts::Host;
use moorline_testbed::wait_for;
use serde_json::Value;

use super::{Daemon, Lab, median, set_file};

const SECONDS: u32 = 2;
/// Single runs differ by a quarter.
const RUNS_PER_ROUND: u32 = 3;

pub(super) fn measure(lab: &Lab<'_>, rounds: u32) -> Result<String> {
    let [(client, first), (server, second)] =
        [("client", 1), ("server", 2)].map(|(name, number)| lab.member(name, number));
    let mut daemons = Vec::new();
    for host in [&client, &server] {
        set_file(host, &[first.clone(), second.clone()]);
        daemons.push(Daemon::up(host)?);
    }
    client.run("moorline mesh check --wait 1m");
    start_wireguard_go([&client, &server]);
    server.run("iperf3 --server --daemon");
    wait_for("iperf3", || {
        server
            .output("ss -Hltn | grep :5201")
            .status
            .success()
            .then_some(())
    });

    let mut table =
        "| TCP streams | Moorline | wireguard-go | Ratio |\n| --- | --: | --: | --: |\n".to_owned();
    for streams in [1, 4] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..rounds * RUNS_PER_ROUND {
            ours.push(megabits(&client, "10.243.0.2", streams)?);
            theirs.push(megabits(&client, "10.99.0.2", streams)?);
        }
        let (ours, theirs) = (median(&ours), median(&theirs));
        table += &format!(
            "| {streams} | {ours:.0} Mbit/s | {theirs:.0} Mbit/s | {:.2} |\n",
            ours / theirs
        );
    }
    let version = client.run("dpkg-query --show wireguard-go");
    Ok(format!("{table}\n{version}"))
}

fn start_wireguard_go(hosts: [&Host; 2]) {
    let keys = hosts.map(|host| host.run("wg genkey | tee /tmp/key | wg pubkey"));
    for (own, other) in [(0, 1), (1, 0)] {
        hosts[own].run(&format!(
            "WG_I_PREFER_BUGGY_USERSPACE_TO_POLISHED_KMOD=1 wireguard-go wg0 >/dev/null 2>&1 </dev/null
             wg set wg0 listen-port 51821 private-key /tmp/key peer {} endpoint {}:51821 allowed-ips 10.99.0.0/24
             ip address add 10.99.0.{}/24 dev wg0; ip link set wg0 mtu 1420 up",
            keys[other].trim(),
            hosts[other].address(),
            own + 1
        ));
    }
    hosts[0].run("ping -c1 -w20 10.99.0.2");
}

fn megabits(client: &Host, server: &str, streams: u32) -> Result<f64> {
    let result = client.run(&format!(
        "iperf3 --json --client {server} --time {SECONDS} --parallel {streams}"
    ));
    let result: Value = serde_json::from_str(&result)?;
    let bits = result["end"]["sum_received"]["bits_per_second"].as_f64();
    Ok(bits.with_context(|| format!("iperf3 failed: {}", result["error"]))? / 1e6)
}
