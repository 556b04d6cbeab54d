//! One real node with many peers, none of which answers.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use moorline_testbed::hosts::Host;
use serde_json::{Value, json};

use super::{Daemon, Lab, median, set_file};

/// One period of the daemon's passes.
const IDLE: Duration = Duration::from_secs(5);

pub(super) fn measure(lab: &Lab<'_>, rounds: u32) -> Result<String> {
    let mut table = "| Peers | First sync | One change | Peers written | Idle CPU | Agent's memory | Tunnel's memory |\n| --: | --: | --: | --: | --: | --: | --: |\n".to_owned();
    for peers in [500, 5000] {
        let (host, own) = lab.member("own", 1);
        let mut entries: Vec<_> = [own].into_iter().chain((0..peers).map(peer)).collect();
        set_file(&host, &entries);
        let started = Instant::now();
        let daemon = Daemon::up(&host)?;
        let first_sync = daemon.await_line(" more")? - started;
        host.run(&format!("test $(wg show moor0 peers | wc -l) = {peers}"));

        let (mut changes, mut written) = (Vec::new(), 0);
        for number in peers..peers + rounds {
            std::thread::sleep(Duration::from_secs(1));
            entries.push(peer(number));
            let changed = set_file(&host, &entries);
            loop {
                let (at, line) = daemon.lines.recv_timeout(moorline_testbed::PATIENCE)?;
                written += u32::from(line.contains(" peer "));
                if line.contains(&format!("route to {}", address(number))) {
                    changes.push((at - changed).as_secs_f64());
                    break;
                }
            }
        }
        std::thread::sleep(Duration::from_secs(1));
        let (before, _) = usage(&host, "mesh up")?;
        std::thread::sleep(IDLE);
        let ((after, agent), (_, tunnel)) =
            (usage(&host, "mesh up")?, usage(&host, "mesh tunnel")?);
        written += u32::try_from(
            daemon
                .lines
                .try_iter()
                .filter(|(_, line)| line.contains(" peer "))
                .count(),
        )?;
        ensure!(written == rounds, "{rounds} changes wrote {written} peers");
        table += &format!(
            "| {peers} | {:.2} s | {:.0} ms | {} | {:.1}% | {agent:.0} MiB | {tunnel:.0} MiB |\n",
            first_sync.as_secs_f64(),
            median(&changes) * 1e3,
            written / rounds,
            (after - before) / IDLE.as_secs_f64() * 100.0,
        );
    }
    Ok(table)
}

/// Any 32 bytes are a public key. The last is left alone, since X25519 ignores its highest bit.
fn peer(number: u32) -> Value {
    let subnet = Ipv4Addr::from_bits(Ipv4Addr::new(10, 129, 0, 0).to_bits() + (number << 8));
    json!({
        "name": format!("peer{number}"),
        "publicKey": format!("{number:040}AAA="),
        // The range for benchmarks. The hosts' default route leads nowhere.
        "endpoint": format!("{}:51820", Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 1).to_bits() + number)),
        "address": address(number),
        "podSubnet": format!("{subnet}/24"),
    })
}

fn address(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(10, 243, 1, 0).to_bits() + number)
}

/// The CPU seconds and peak MiB of the host's process that runs this command.
fn usage(host: &Host, command: &str) -> Result<(f64, f64)> {
    let text = host.run(&format!(
        "cd /proc/$(pgrep --oldest --full '^[^ ]*moorline {command}')
         cut -d' ' -f1 schedstat; sed -n 's/VmHWM:[^0-9]*//; s/ kB//; /^[0-9]*$/p' status"
    ));
    let numbers: Vec<f64> = text
        .split_whitespace()
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    let [nanoseconds, kibibytes] = numbers[..] else {
        anyhow::bail!("cannot read the usage of {command}: {text}");
    };
    Ok((nanoseconds / 1e9, kibibytes / 1024.0))
}
