//! The mesh, on hosts of the test bed. Needs root.

mod delay;
mod scale;
mod throughput;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use anyhow::{Context, Result};
use moorline_testbed::PATIENCE;
use moorline_testbed::hosts::{Host, Lan};
use serde_json::{Value, json};

const FILE: &str = "/etc/mesh.json";

pub(super) fn run(moorline: &Path, rounds: u32) -> Result<()> {
    if !moorline_testbed::tiers::is_linux_root() {
        println!("Skipped the mesh, which needs root");
        return Ok(());
    }
    let lab = Lab {
        lan: Lan::create()?,
        moorline: moorline
            .to_str()
            .context("the binary's path is not UTF-8")?,
    };
    println!("\n{}", throughput::measure(&lab, rounds)?);
    println!("{}", delay::measure(&lab, rounds)?);
    println!("{}", scale::measure(&lab, rounds)?);
    Ok(())
}

struct Lab<'a> {
    lan: Lan,
    moorline: &'a str,
}

/// A process on a host, with each line of its log and when it came. It ends with the host.
struct Daemon {
    _child: Child,
    lines: Receiver<(Instant, String)>,
}

impl Lab<'_> {
    /// A host, and its entry with the address 10.243.0.N and the subnet 10.128.N.0/24.
    fn member(&self, name: &str, number: u8) -> (Host, Value) {
        let host = self
            .lan
            .bare_host(name, &[(self.moorline, "/usr/local/bin/moorline")]);
        let entry = json!({
            "name": name,
            "publicKey": host.run("moorline mesh key").trim(),
            "endpoint": format!("{}:51820", host.address()),
            "address": format!("10.243.0.{number}"),
            "podSubnet": format!("10.128.{number}.0/24"),
        });
        (host, entry)
    }
}

/// Gives a moment just before the file took its place.
fn set_file(host: &Host, entries: &[Value]) -> Instant {
    let file = json!({"apiVersion": "moorline.dev/v1alpha1", "kind": "Mesh", "podNetwork": "10.128.0.0/10", "nodes": entries});
    host.write("/etc/draft", format!("{file:#}\n"));
    let before = Instant::now();
    host.run(&format!("mv /etc/draft {FILE}"));
    before
}

impl Daemon {
    fn up(host: &Host) -> Result<Self> {
        Self::start(host, &["mesh", "up", "--config", FILE])
    }

    fn start(host: &Host, arguments: &[&str]) -> Result<Self> {
        let mut command = host.command("moorline");
        command
            .args(arguments)
            .args(["--backend", "userspace", "--node", host.name()]);
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        let log = BufReader::new(child.stderr.take().context("no pipe")?);
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            log.lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send((Instant::now(), line)))
        });
        Ok(Self {
            _child: child,
            lines,
        })
    }

    fn await_line(&self, text: &str) -> Result<Instant> {
        loop {
            let (at, line) = self
                .lines
                .recv_timeout(PATIENCE)
                .with_context(|| format!("no {text:?} in the log"))?;
            if line.contains(text) {
                return Ok(at);
            }
        }
    }
}

fn median(values: &[f64]) -> f64 {
    super::results::median(values.iter().copied()).unwrap_or(f64::NAN)
}

fn largest(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NAN, f64::max)
}
