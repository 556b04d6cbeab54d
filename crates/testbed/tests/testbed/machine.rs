//! Machines in namespaces, and cleaning up after a killed owner.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use moorline_testbed::machine::{Blueprint, Machine, Network};
use moorline_testbed::proxy::Action;
use moorline_testbed::{ControlPlane, Options, Proxy, real_kubelet, tiers, wait_for};

use crate::pods::{container, is_ready, start};

/// Set in the copy of a test that is there to be killed.
const VICTIM: &str = "MOORLINE_TESTBED_VICTIM";

#[test]
fn a_machine_has_its_own_name_settings_and_network() {
    if tiers::skipped("kubelet") {
        return;
    }
    let layer = tempfile::tempdir().unwrap();
    for folder in ["bin", "sbin", "lib", "lib64"] {
        std::os::unix::fs::symlink(format!("usr/{folder}"), layer.path().join(folder)).unwrap();
    }
    let blueprint = Blueprint {
        layers: vec![layer.path().to_owned()],
        shares: vec![("/usr".into(), "/usr".into())],
        init: vec!["sleep".into(), "infinity".into()],
        ..Blueprint::default()
    };
    let network = Network::create().unwrap();
    let mut machine = Machine::create(&network, "alpha", &blueprint).unwrap();
    machine.boot().unwrap();
    let run = |script| {
        String::from_utf8(
            machine
                .command("sh")
                .args(["-c", script])
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    wait_for("process 1", || {
        (run("cat /proc/1/comm") == "sleep\n").then_some(())
    });
    assert_eq!(run("uname -n"), "alpha\n");
    assert_eq!(
        run(
            "for p in /usr /proc/sys /proc/sys/net /sys; do findmnt -no VFS-OPTIONS $p | cut -c1-2; done"
        ),
        "ro\nro\nrw\nro\n"
    );
    assert!(run("cat /proc/net/fib_trie").contains(&machine.address().to_string()));
}

#[test]
fn commands_and_proxies_of_the_real_tier_are_in_a_network_with_no_way_out() {
    let Some(cluster) = real_kubelet() else {
        return;
    };
    let routes = cluster
        .command("cat")
        .arg("/proc/net/route")
        .output()
        .unwrap()
        .stdout;
    let routes = String::from_utf8(routes).unwrap();
    let destinations: Vec<_> = routes
        .lines()
        .skip(1)
        .map(|route| route.split('\t').nth(1).unwrap())
        .collect();
    assert_eq!(destinations, ["00004D0A"], "only 10.77.0.0 has a route");
    let proxy = Proxy::start(cluster, |_| Action::Pass);
    let nodes = cluster.kubectl(&[
        "--kubeconfig",
        proxy.kubeconfig().to_str().unwrap(),
        "get",
        "nodes",
        "-o",
        "name",
    ]);
    assert_eq!(nodes, "node/node-1\n");
}

#[test]
fn a_killed_owner_leaves_no_control_plane() {
    if std::env::var_os(VICTIM).is_some() {
        let _plane = ControlPlane::start(Options::default()).unwrap();
        return await_death();
    }
    kill_a_copy_of_this_test(&["etcd", "kube-scheduler"]);
}

#[test]
fn a_killed_owner_leaves_no_real_node() {
    if std::env::var_os(VICTIM).is_some() {
        let cluster = real_kubelet().unwrap();
        let namespace = cluster.namespace("victim");
        let pod = start(
            cluster,
            &namespace,
            "web",
            serde_json::json!({"containers": [container(&[])]}),
        );
        cluster.wait_until(&pod, is_ready);
        return await_death();
    }
    if !tiers::skipped("kubelet") {
        kill_a_copy_of_this_test(&["etcd", "kubelet", "app"]);
    }
}

fn await_death() {
    std::io::stdout().write_all(b"\nready\n").unwrap();
    std::io::stdin().lines().next();
}

fn kill_a_copy_of_this_test(expected_programs: &[&str]) {
    let temporary = tempfile::tempdir().unwrap();
    let mut victim = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "--nocapture",
            std::thread::current().name().unwrap(),
        ])
        .env(VICTIM, "true")
        .env("TMPDIR", temporary.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(victim.stdout.take().unwrap()).lines();
    assert!(output.any(|line| line.unwrap() == "ready"));
    let processes = descendants(victim.id());
    for program in expected_programs {
        assert!(
            processes.iter().any(|(_, name)| name == program),
            "{program} in {processes:?}"
        );
    }
    let folders = fs::read_dir(temporary.path()).unwrap();
    let names: Vec<_> = folders
        .map(|folder| folder.unwrap().file_name().into_string().unwrap())
        .collect();

    victim.kill().unwrap();
    victim.wait().unwrap();
    wait_for("the processes to end", || {
        processes
            .iter()
            .all(|(id, _)| status(*id).is_none())
            .then_some(())
    });
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
    for name in names {
        assert!(!Path::new(&format!("/dev/shm/{name}-etcd")).exists());
        let cgroups = Command::new("find")
            .args(["/sys/fs/cgroup", "-name", &name])
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&cgroups.stdout), "");
    }
}

/// The id and name of every process below this one.
fn descendants(ancestor: u32) -> Vec<(u32, String)> {
    let ids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let is_below = |id| {
        std::iter::successors(status(id), |(_, parent)| status(*parent))
            .any(|(_, parent)| parent == ancestor)
    };
    ids.filter(|&id| is_below(id))
        .filter_map(|id| Some((id, status(id)?.0)))
        .collect()
}

/// The name and parent of a process that is alive.
fn status(id: u32) -> Option<(String, u32)> {
    let text = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
    let mut fields = rest.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    Some((name.to_owned(), fields.next()?.parse().ok()?))
}
