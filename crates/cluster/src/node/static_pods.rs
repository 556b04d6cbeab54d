//! Restarts the pods of a control plane, and waits for them. It goes by their processes and logs,
//! so it needs no API server, and works with any runtime.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::net::{SocketAddrV4, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use futures::future::try_join_all;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{Instant, sleep};

use super::local::{self, Here};
use super::run;
use crate::names::{COMPONENTS, ETCD_CLIENT_PORT};

pub(super) const ALL: [&str; 4] = ["etcd", COMPONENTS[0], COMPONENTS[1], COMPONENTS[2]];
const PAUSE: Duration = Duration::from_millis(250);
const HEALTH_LIMIT: Duration = Duration::from_secs(3);
/// An API server ends its requests within this. It would wait a minute for its watches.
const GRACE: Duration = Duration::from_secs(5);
/// A program that refuses its settings has ended by then.
const STEADY: Duration = Duration::from_secs(3);
const MOST_STARTS: usize = 3;
/// The kubelet starts it again at once, and after a second end only when etcd has had ten seconds.
const MOST_ENDS: usize = 2;
const SHOWN_LINES: usize = 6;
const LINE_LENGTH: usize = 300;

/// A pod as it was before something that replaces its process.
pub(super) struct Before {
    pub pod: &'static str,
    process: Option<Pid>,
    logs: BTreeSet<PathBuf>,
}

pub(super) fn manifest(pod: &str) -> String {
    format!("/etc/kubernetes/manifests/{pod}.yaml")
}

impl Before {
    pub(super) fn now(pod: &'static str) -> Self {
        Self {
            pod,
            process: process(pod),
            logs: logs(pod),
        }
    }

    /// For a pod whose present process will do, if it works.
    pub(super) fn any(pod: &'static str) -> Self {
        Self {
            process: None,
            ..Self::now(pod)
        }
    }

    /// The kubelet then starts another, if the pod has a manifest.
    pub(super) async fn stop(&self) -> Result<(), String> {
        let started = Instant::now();
        let runs = || self.process.filter(|_| process(self.pod) == self.process);
        // One that has just ended is no error.
        let _ = runs().map(|process| kill_process(process, Signal::TERM));
        while let Some(process) = runs() {
            match started.elapsed() {
                waited if waited > GRACE * 6 => {
                    return Err(format!("{} cannot be stopped", self.pod));
                }
                waited if waited > GRACE => drop(kill_process(process, Signal::KILL)),
                _ => {}
            }
            sleep(PAUSE).await;
        }
        Ok(())
    }

    pub(super) async fn await_successor(&self, limit: Duration) -> Result<(), String> {
        let (started, mut starts, mut seen) =
            (Instant::now(), BTreeSet::new(), (None, Instant::now()));
        loop {
            let current = process(self.pod);
            if current != seen.0 {
                seen = (current, Instant::now());
            }
            let problem = match current {
                None => "it does not run".to_owned(),
                old if old == self.process => "the kubelet has not replaced it".to_owned(),
                Some(_) => match check(self.pod, seen.1).await {
                    Ok(()) => return Ok(()),
                    Err(problem) => problem,
                },
            };
            starts.extend(logs(self.pod).difference(&self.logs).cloned());
            if (starts.len() >= MOST_STARTS && current.is_none()) || started.elapsed() > limit {
                let evidence = newest_lines(&starts);
                return Err(format!(
                    "{} did not come back: {problem}{evidence}",
                    self.pod
                ));
            }
            sleep(PAUSE).await;
        }
    }
}

/// Until all four work, and none has been replaced for a while.
pub(super) async fn await_steady(limit: Duration) -> Result<(), String> {
    let started = Instant::now();
    while started.elapsed() < limit {
        let (processes, pods) = (ALL.map(process), ALL.map(Before::any));
        try_join_all(pods.iter().map(|pod| pod.await_successor(limit))).await?;
        // One that has been told to stop keeps its process for a while.
        if check("kube-apiserver", started).await.is_ok() && ALL.map(process) == processes {
            return Ok(());
        }
    }
    Err("its static pods keep restarting; see `journalctl -u kubelet` there".to_owned())
}

/// While the result is kept, ends an API server that holds up its kubelet.
///
/// One that was told to stop is ended after its [`GRACE`], since its watches would keep its successor
/// from starting. One without its etcd is ended at once: each request would hang, also those that the
/// kubelet makes before it starts the new etcd, until the node counted as down.
pub(super) fn hasten_api_server() -> Result<Sender<()>, String> {
    let (api, (kept, dropped)) = (local::api()?, mpsc::channel());
    // It stops listening seconds before its process ends.
    let etcd = SocketAddrV4::new(*api.ip(), ETCD_CLIENT_PORT);
    thread::spawn(move || {
        let (mut serving, mut last) = (None, Instant::now());
        let mut ends_left = if is_listening(etcd) { MOST_ENDS } else { 0 };
        while dropped.recv_timeout(PAUSE * 2) == Err(RecvTimeoutError::Timeout) {
            let Some(current) = process("kube-apiserver") else {
                continue;
            };
            if ends_left > 0 && !is_listening(etcd) {
                ends_left -= 1;
                let _ = kill_process(current, Signal::KILL);
            } else if is_listening(api) {
                (serving, last) = (Some(current), Instant::now());
            } else if serving == Some(current) && last.elapsed() > GRACE {
                let _ = kill_process(current, Signal::KILL);
            }
        }
    });
    Ok(kept)
}

fn is_listening(address: SocketAddrV4) -> bool {
    TcpStream::connect_timeout(&address.into(), HEALTH_LIMIT)
        .err()
        .is_none_or(|error| error.kind() != ErrorKind::ConnectionRefused)
}

/// A kubelet waits up to five minutes before it tries a crashed pod again, and forgets that in a restart.
pub(super) fn end_back_off() -> Result<(), String> {
    match ALL.into_iter().all(|pod| process(pod).is_some()) {
        true => Ok(()),
        false => run("systemctl", &["restart", "kubelet.service"]).map(drop),
    }
}

async fn check(pod: &str, since: Instant) -> Result<(), String> {
    let (admin, api) = (local::admin()?, local::api()?);
    match pod {
        "kube-apiserver" => admin.check_ready(&Here, api).await,
        "etcd" => match admin
            .etcd(Here, *api.ip())
            .is_healthy(Some(*api.ip()), HEALTH_LIMIT)
            .await
        {
            true => Ok(()),
            false => Err("it is not healthy".to_owned()),
        },
        _ if since.elapsed() < STEADY => Err("it has only just started".to_owned()),
        _ => Ok(()),
    }
}

/// In a container on the host's network, with kubeadm's certificates: so no user's program of that name.
fn process(pod: &str) -> Option<Pid> {
    let is_shared = |folder: &Path, namespace: &str| {
        fs::read_link(folder.join(namespace)).ok()
            == fs::read_link(Path::new("/proc/1").join(namespace)).ok()
    };
    fs::read_dir("/proc").ok()?.flatten().find_map(|entry| {
        let (id, folder) = (entry.file_name().to_str()?.parse().ok()?, entry.path());
        let command = fs::read_to_string(folder.join("cmdline")).ok()?;
        let is_it = command.split('\0').next()?.rsplit('/').next() == Some(pod)
            && command.contains("=/etc/kubernetes/");
        (is_it && is_shared(&folder, "ns/net") && !is_shared(&folder, "ns/mnt"))
            .then(|| Pid::from_raw(id))?
    })
}

/// The kubelet opens one for each start.
fn logs(pod: &str) -> BTreeSet<PathBuf> {
    let within = |folder: PathBuf| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let prefix = format!("/var/log/pods/kube-system_{pod}-");
    let folders = within("/var/log/pods".into())
        .filter(|folder| folder.to_string_lossy().starts_with(&prefix));
    let files = folders.flat_map(|folder| within(folder.join(pod)));
    files
        .filter(|file| file.extension().is_some_and(|end| end == "log"))
        .collect()
}

/// Of its last start that has ended.
pub(super) fn last_failure(pod: &str) -> String {
    let mut logs = logs(pod);
    if process(pod).is_some()
        && let Some(running) = newest(&logs).cloned()
    {
        logs.remove(&running);
    }
    newest_lines(&logs)
}

fn newest(logs: &BTreeSet<PathBuf>) -> Option<&PathBuf> {
    let written = |log: &&PathBuf| {
        log.metadata()
            .ok()
            .filter(|it| it.len() > 0)?
            .modified()
            .ok()
    };
    logs.iter()
        .filter(|log| written(log).is_some())
        .max_by_key(written)
}

fn newest_lines(logs: &BTreeSet<PathBuf>) -> String {
    newest(logs).map_or("\nsee `journalctl -u kubelet` there".to_owned(), |log| {
        last_lines(log)
    })
}

fn last_lines(log: &Path) -> String {
    let text = run(
        "tail",
        &["-n", &SHOWN_LINES.to_string(), &log.to_string_lossy()],
    )
    .unwrap_or_default();
    // Each starts with a time, a stream and a mark.
    let lines = text.lines().filter_map(|line| line.splitn(4, ' ').nth(3));
    lines
        .flat_map(|line| ['\n'].into_iter().chain(line.chars().take(LINE_LENGTH)))
        .collect()
}
