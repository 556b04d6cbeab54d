//! Host units on three hosts with systemd: the time to heal and to roll out, and the idle agent's cost.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use moorline_testbed::hosts::{Host, Lan};
use moorline_testbed::{Cluster, Node, wait_for};

use super::results::median;

const UNITS: usize = 500;
const REPAIRS: usize = 7;
/// One whole period of the agent's resync.
const IDLE: Duration = Duration::from_secs(120);
const SLEEPER: &str = "[Service]\nExecStart=/bin/sleep infinity\n";

/// Gives a Markdown table.
pub(super) fn run(cluster: &Cluster, moorline: &Path, rounds: u32) -> Result<String> {
    let lan = Lan::create()?;
    let gateway = lan.gateway(cluster);
    let manifests = cluster
        .command(moorline)
        .args(["manifests", "--only", "crds", "rbac"])
        .output()?;
    cluster.kubectl_with_input(&["apply", "-f", "-"], &String::from_utf8(manifests.stdout)?);
    cluster.kubectl(&[
        "create",
        "clusterrolebinding",
        "kubelets",
        "--clusterrole=moorline-read-nodes",
        "--group=system:nodes",
    ]);
    let hosts = ["alpha", "beta", "gamma"].map(|name| {
        cluster.add_node(&Node::named(name).label("bench", "units"));
        let host = lan.host(name, &[(&moorline.to_string_lossy(), "/usr/local/bin/moorline")]);
        let credentials = cluster.certificate(&format!("system:node:{name}"), Some("system:nodes"));
        host.write("/etc/kubeconfig", gateway.kubeconfig(&credentials));
        host.run(&format!("systemd-run --unit agent -p Type=notify -p WatchdogSec=60 moorline agent --node {name} --units --kubeconfig /etc/kubeconfig"));
        host
    });
    let [alpha, _, gamma] = &hosts;
    let deploy = |release: &str, files: Vec<(String, String)>, flags: &[&str]| -> Result<f64> {
        let folder = tempfile::tempdir()?;
        for (name, text) in files {
            fs::write(folder.path().join(name), text)?;
        }
        let started = Instant::now();
        let output = cluster
            .command(moorline)
            .args(["global-deploy", "--strict", "--release", release, "-f"])
            .arg(folder.path())
            .args(flags)
            .output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(started.elapsed().as_secs_f64())
    };
    let web = |version: u32| {
        vec![(
            "web.service".to_owned(),
            format!(
                "{SLEEPER}Environment=V={version}\n[X-Fleet]\nGlobal=true\nMachineMetadata=bench=units\n"
            ),
        )]
    };

    let mut rows = Vec::new();
    deploy("web", web(0), &["--stable-for=0s"])?;
    let quick = (1..=rounds)
        .map(|version| deploy("web", web(version), &["--stable-for=0s"]))
        .collect::<Result<Vec<_>>>()?;
    rows.push((
        "Change a service on 3 nodes, one at a time, with `--stable-for 0s`".to_owned(),
        seconds(&quick),
    ));
    rows.push((
        "The same with the default of 5 s for each node".to_owned(),
        seconds(&[deploy("web", web(0), &[])?]),
    ));
    let many = (0..UNITS).map(|index| {
        (
            format!("u{index}.service"),
            format!("{SLEEPER}[X-Fleet]\nMachineID=alpha\n"),
        )
    });
    rows.push((
        format!("Deploy {UNITS} services to one node, with `--stable-for 0s`"),
        seconds(&[deploy("many", many.collect(), &["--stable-for=0s"])?]),
    ));

    // Another host's work costs this agent nothing, so the healer is measured meanwhile.
    let (idle_since, cpu_before) = (Instant::now(), cpu_seconds(alpha)?);
    rows.extend(healer(gamma)?);
    std::thread::sleep(IDLE.saturating_sub(idle_since.elapsed()));
    let share = (cpu_seconds(alpha)? - cpu_before) / idle_since.elapsed().as_secs_f64();
    rows.push((
        format!("Idle agent with {UNITS} units: CPU"),
        format!("{:.2}% of a core", share * 100.0),
    ));
    for (field, name) in [
        ("VmRSS", "resident memory"),
        ("RssAnon", "of which not the program's file"),
        ("VmHWM", "peak since its start"),
    ] {
        let kib = number(
            alpha,
            &format!(
                "awk '/^{field}:/ {{print $2}}' /proc/$(systemctl show --value -p MainPID agent)/status"
            ),
        )?;
        rows.push((
            format!("Idle agent with {UNITS} units: {name}"),
            format!("{:.1} MB", kib * 1024.0 / 1e6),
        ));
    }
    let restarts = repairs(alpha, |index| {
        (
            format!("u{index}.service"),
            format!("systemctl stop u{index}"),
        )
    })?;
    rows.push((
        format!("Agent with {UNITS} units: a stopped service runs again"),
        seconds(&restarts),
    ));
    Ok(rows.iter().fold(
        "| Host units | Result |\n| --- | --: |\n".to_owned(),
        |table, (case, result)| format!("{table}| {case} | {result} |\n"),
    ))
}

fn healer(host: &Host) -> Result<Vec<(String, String)>> {
    host.write("/run/sleeper", SLEEPER);
    host.run(&format!(
        "mkdir -p /run/fleet/units; cd /run/fleet/units; echo '[Unit]' >/run/systemd/system/all.target
         for i in $(seq {UNITS}); do cp /run/sleeper u$i.service; echo Wants=u$i.service late$((i % {REPAIRS})).service; done >>/run/systemd/system/all.target
         for i in $(seq 0 $(({REPAIRS} - 1))); do printf '[Timer]\\nOnActiveSec=1h\\nUnit=u1.service\\n' >t$i.timer; ln -s $PWD/late$i.service /run/systemd/system/; done
         ln -s $PWD/* /run/systemd/system/; systemctl start all.target $(ls *.timer)
         systemd-run --unit healer -p Type=notify moorline units heal"
    ));
    let services = repairs(host, |index| {
        (
            format!("late{index}.service"),
            format!("cp /run/sleeper /run/fleet/units/late{index}.service"),
        )
    })?;
    let timers = repairs(host, |index| {
        (
            format!("t{index}.timer"),
            format!("systemctl stop t{index}.timer"),
        )
    })?;
    Ok(vec![
        (
            format!(
                "`units heal` with {UNITS} units: from a not-found service's file to its start"
            ),
            seconds(&services),
        ),
        (
            format!("`units heal` with {UNITS} units: a stopped timer runs again"),
            seconds(&timers),
        ),
    ])
}

/// `case` gives a unit and the script after which it should start. Both times are the host's own.
fn repairs(host: &Host, case: impl Fn(usize) -> (String, String)) -> Result<Vec<f64>> {
    let repair = |index| {
        let (unit, script) = case(index);
        let before = number(host, &format!("date +%s.%N; {script}"))?;
        // Nothing looks at the unit meanwhile, which would load it and slow systemd down.
        std::thread::sleep(Duration::from_secs(2));
        wait_for(&unit, || {
            host.run(&format!(
                "systemctl list-units --state=active --no-legend {unit}"
            ))
            .contains(&unit)
            .then_some(())
        });
        Ok(number(
            host,
            &format!(
                "date +%s.%N -d \"$(systemctl show --timestamp=us --value -p ActiveEnterTimestamp {unit})\""
            ),
        )? - before)
    };
    (0..REPAIRS).map(repair).collect()
}

fn cpu_seconds(host: &Host) -> Result<f64> {
    let ticks = number(
        host,
        "awk '{print $14 + $15}' /proc/$(systemctl show --value -p MainPID agent)/stat",
    )?;
    Ok(ticks / number(host, "getconf CLK_TCK")?)
}

fn number(host: &Host, script: &str) -> Result<f64> {
    host.run(script)
        .trim()
        .parse()
        .with_context(|| format!("`{script}` printed no number"))
}

fn seconds(times: &[f64]) -> String {
    let (middle, worst) = (
        median(times.iter().copied()).unwrap_or_default(),
        times.iter().copied().fold(0.0, f64::max),
    );
    match times.len() {
        1 => format!("{middle:.2} s"),
        runs => format!("{middle:.2} s (worst of {runs}: {worst:.2} s)"),
    }
}
