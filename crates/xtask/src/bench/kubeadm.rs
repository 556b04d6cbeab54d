//! The time to a ready cluster, beside kubeadm's own steps, and of an apply that changes nothing.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use moorline_testbed::hosts::{Host, KUBERNETES_VERSION, KubeadmLan, kubeadm_by_hand};
use serde_json::json;

const CONTROL_PLANES: [&str; 3] = ["cp1", "cp2", "cp3"];
const WORKERS: [&str; 1] = ["w1"];
const RERUNS: usize = 5;

pub(super) fn run(moorline: &Path, rounds: u32) -> Result<()> {
    let (mut by_hand, mut founding, mut unchanged) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..rounds {
        let (lan, hosts) = boot()?;
        let (control_planes, workers) = hosts.split_at(CONTROL_PLANES.len());
        let started = Instant::now();
        kubeadm_by_hand(&Vec::from_iter(control_planes), &Vec::from_iter(workers));
        by_hand.push(started.elapsed().as_secs_f64());
        drop((hosts, lan));

        let (lan, hosts) = boot()?;
        declare(&lan, &hosts)?;
        founding.push(apply(&lan, moorline, "is ready.")?);
        for _ in 0..RERUNS {
            unchanged.push(apply(&lan, moorline, "nothing was changed")?);
        }
    }
    println!("\n| Three control planes and a worker | Median | Each run |\n| --- | --- | --- |");
    for (case, mut seconds) in [
        ("kubeadm's own steps, one after the other", by_hand),
        ("`cluster apply`", founding),
        ("`cluster apply` with nothing to change", unchanged),
    ] {
        let each: Vec<_> = seconds
            .iter()
            .map(|seconds| format!("{seconds:.1}"))
            .collect();
        seconds.sort_by(f64::total_cmp);
        println!(
            "| {case} | {:.1} s | {} |",
            seconds[seconds.len() / 2],
            each.join(", ")
        );
    }
    Ok(())
}

fn boot() -> Result<(KubeadmLan, Vec<Host>)> {
    let lan = KubeadmLan::create()?;
    let hosts = CONTROL_PLANES
        .iter()
        .chain(&WORKERS)
        .map(|name| lan.node(name))
        .collect();
    Ok((lan, hosts))
}

fn declare(lan: &KubeadmLan, hosts: &[Host]) -> Result<()> {
    let entry = |host: &Host| {
        let role = if WORKERS.contains(&host.name()) {
            "worker"
        } else {
            "control-plane"
        };
        json!({"name": host.name(), "address": host.address(), "role": role})
    };
    let file = json!({
        "apiVersion": "moorline.dev/v1alpha1",
        "kind": "Cluster",
        "name": "bench",
        "kubernetesVersion": KUBERNETES_VERSION,
        "podNetwork": "10.244.0.0/16",
        "ssh": {"configFile": "ssh_config"},
        "hosts": Vec::from_iter(hosts.iter().map(entry)),
        "kubeadm": KubeadmLan::kubeadm_settings(),
    });
    Ok(fs::write(
        lan.folder().join("cluster.yaml"),
        file.to_string(),
    )?)
}

/// Gives the seconds that it took. It must succeed, and say `expected`.
fn apply(lan: &KubeadmLan, moorline: &Path, expected: &str) -> Result<f64> {
    let mut command = lan.command(moorline);
    command
        .args(["cluster", "apply", "-f", "cluster.yaml"])
        .current_dir(lan.folder());
    let started = Instant::now();
    let output = command.output()?;
    let seconds = started.elapsed().as_secs_f64();
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success() && said.contains(expected),
        "the apply went wrong:\n{said}"
    );
    print!("{said}");
    Ok(seconds)
}
