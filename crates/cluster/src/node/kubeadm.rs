//! Runs kubeadm, and keeps its log without its secrets.

use std::collections::VecDeque;
use std::fs::{DirBuilder, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::Command;

use super::{
    Node, delete, kubelet, leftovers, note, read, run, services, static_pods, timestamp, write,
    written,
};
use crate::applied::Applied;
use crate::facts::Attempt;
use crate::kubeadm::DISCOVERY_FILE;
use crate::request::{Kubeadm, Reset};
use crate::secret::Secret;
use crate::{certificates, names, stored};

pub(super) const CONFIGURATION: &str = "/run/moorline-cluster/kubeadm.yaml";
const LOGS: &str = "/var/log/moorline";
const AUTHORITY: &str = "/etc/kubernetes/pki/ca.crt";
const SHOWN_LINES: usize = 12;
const LONG_PHASES: [&str; 4] = ["preflight", "kubelet-start", "etcd", "control-plane-check"];

impl Node<'_> {
    pub(super) fn init(&self, kubeadm: &Kubeadm, applied: &Applied) -> Result<(), String> {
        with_configuration(&kubeadm.configuration, || {
            begin(kubeadm, &Attempt::Init { authority: None })?;
            note(applied)?;
            self.kubeadm(
                "init",
                &["init", "phase", "certs", "ca", "--config", CONFIGURATION],
                &kubeadm.secrets,
            )?;
            write(
                names::ATTEMPT,
                &stored::render(&Attempt::Init {
                    authority: authority()?,
                }),
                0o600,
            )?;
            self.kubeadm(
                "init",
                &["init", "--skip-token-print", "--config", CONFIGURATION],
                &kubeadm.secrets,
            )?;
            written::keep(&static_pods::ALL)?;
            delete(names::ATTEMPT)?;
            kubelet::lead_through_balancer()
        })
    }

    pub(super) fn join(
        &self,
        kubeadm: &Kubeadm,
        discovery: &str,
        applied: &Applied,
    ) -> Result<(), String> {
        with_configuration(&kubeadm.configuration, || {
            write(DISCOVERY_FILE, discovery, 0o600)?;
            begin(kubeadm, &Attempt::Join)?;
            note(applied)?;
            self.kubeadm(
                "join",
                &["join", "--config", CONFIGURATION],
                &kubeadm.secrets,
            )?;
            written::keep(&static_pods::ALL)?;
            delete(names::ATTEMPT)?;
            kubelet::lead_through_balancer()
        })
    }

    pub(super) fn upload_certificates(&self, kubeadm: &Kubeadm) -> Result<(), String> {
        let phase = [
            "init",
            "phase",
            "upload-certs",
            "--upload-certs",
            "--skip-certificate-key-print",
            "--config",
            CONFIGURATION,
        ];
        with_configuration(&kubeadm.configuration, || {
            self.kubeadm("upload-certs", &phase, &kubeadm.secrets)
        })
    }

    /// The attempt is forgotten last, so that a reset that is cut short is made again.
    pub(super) async fn reset(&self, reset: &Reset) -> Result<(), String> {
        let attempt = read(names::ATTEMPT)?
            .and_then(|text| stored::parse(&String::from_utf8_lossy(&text)).ok());
        if authority()? != reset.authority || attempt != reset.attempt {
            return Err("it has changed since it was looked at, so it was not reset".to_owned());
        }
        if let Some(identity) = reset
            .identity
            .as_ref()
            .filter(|_| !Path::new(names::IDENTITY).exists())
        {
            write(names::IDENTITY, &stored::render(identity), 0o600)?;
        }
        // Its etcd member is gone already, and kubeadm would try for minutes to reach the cluster.
        let socket = format!("--cri-socket=unix://{}", reset.cri_socket);
        let no_cluster = "--kubeconfig=/run/moorline-cluster/none";
        self.kubeadm(
            "reset",
            &[
                "reset",
                "--force",
                // `kubeadm upgrade` leaves copies of etcd there.
                "--cleanup-tmp-dir",
                "--skip-phases=remove-etcd-member",
                no_cluster,
                &socket,
            ],
            &[],
        )?;
        if let Some(folder) = &reset.etcd_folder {
            delete(&format!("{folder}/member"))?;
            if reset.is_removal {
                run(
                    "sh",
                    &[
                        "-c",
                        r#"rm -rf -- "$0"-before-[0-9]*Z"#,
                        folder.trim_end_matches('/'),
                    ],
                )?;
            }
        }
        leftovers::remove()?;
        written::forget(&static_pods::ALL)?;
        delete(names::APPLIED)?;
        if reset.is_removal {
            services::uninstall(reset.has_mesh, self.daemon).await?;
        }
        delete(names::ATTEMPT)
    }

    pub(super) fn kubeadm(
        &self,
        name: &str,
        arguments: &[&str],
        secrets: &[Secret],
    ) -> Result<(), String> {
        let path = format!("{LOGS}/kubeadm-{name}-{}.log", timestamp());
        let mut last = VecDeque::new();
        let mut follow = || -> io::Result<bool> {
            DirBuilder::new().recursive(true).mode(0o700).create(LOGS)?;
            let mut log = File::options()
                .create(true)
                .append(true)
                .mode(0o600)
                .open(&path)?;
            let (output, input) = io::pipe()?;
            // With the lock as its input, kubeadm counts as running even if we are killed.
            let mut child = Command::new("kubeadm")
                .args(arguments)
                .stdin(self.lock.try_clone()?)
                .stdout(input.try_clone()?)
                .stderr(input)
                .spawn()?;
            let (mut phases, mut is_stuck) = (Vec::from(LONG_PHASES), false);
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                let line = mask(&String::from_utf8_lossy(&line), secrets);
                // A full disk must not cut a join short.
                let _ = writeln!(log, "{line}");
                for phase in phases.extract_if(.., |phase| line.starts_with(&format!("[{phase}]")))
                {
                    self.progress(&format!("kubeadm {name}: {phase}"));
                }
                if asks_the_learner(&line) && !std::mem::replace(&mut is_stuck, true) {
                    self.progress(names::STUCK_AT_LEARNER);
                }
                if is_worth_showing(&line) {
                    last.push_back(line);
                    last.drain(..last.len().saturating_sub(SHOWN_LINES));
                }
            }
            Ok(child.wait()?.success())
        };
        match follow() {
            Ok(true) => Ok(()),
            Ok(false) => Err(format!(
                "it failed; its log is {path} there, and ends\n{}",
                Vec::from(last).join("\n")
            )),
            Err(error) => Err(format!("kubeadm cannot be run, or {path} written: {error}")),
        }
    }
}

/// kubeadm 1.34 asks whichever member connects first for the list of members. That is the new one
/// on its own host, which as a learner refuses, so it can ask in vain until its time is up.
fn asks_the_learner(line: &str) -> bool {
    line.contains("/MemberList") && line.contains("rpc not supported for learner")
}

/// etcd's client logs each of its retries, which would push the cause out of sight.
fn is_worth_showing(line: &str) -> bool {
    !line.trim().is_empty()
        && !line.starts_with("To see the stack trace")
        && !line.contains(r#""logger":"etcd-client""#)
}

/// An attempt lets a later run reset the host, so it is never noted on one that is in use.
fn begin(kubeadm: &Kubeadm, attempt: &Attempt) -> Result<(), String> {
    if authority()?.is_some() || Path::new("/etc/kubernetes/kubelet.conf").exists() {
        return Err("kubeadm has been run on it since it was looked at".to_owned());
    }
    validate(&kubeadm.secrets)?;
    ready_host()?;
    write(names::ATTEMPT, &stored::render(attempt), 0o600)?;
    kubeadm
        .encryption
        .iter()
        .try_for_each(|settings| write(names::ENCRYPTION, settings.expose(), 0o600))
}

/// Otherwise kubeadm only warns of a misspelt key.
pub(super) fn validate(secrets: &[Secret]) -> Result<(), String> {
    let checked = run(
        "kubeadm",
        &["config", "validate", "--config", CONFIGURATION],
    );
    checked.map(drop).map_err(|cause| {
        format!(
            "the list kubeadm in the file is not valid\n{}",
            mask(&cause, secrets)
        )
    })
}

pub(super) fn ready_host() -> Result<(), String> {
    // kubeadm insists on it. The mesh keeps it on, but only once the node has a pod subnet.
    if Path::new(names::MESH_FILE).exists() {
        std::fs::write("/proc/sys/net/ipv4/ip_forward", "1")
            .map_err(|error| format!("forwarding cannot be switched on: {error}"))?;
    }
    run("systemctl", &["enable", "--no-reload", "kubelet.service"]).map(drop)
}

pub(super) fn with_configuration<T>(
    configuration: &Secret,
    work: impl FnOnce() -> Result<T, String>,
) -> Result<T, String> {
    write(CONFIGURATION, configuration.expose(), 0o600)?;
    let (outcome, deleted) = (work(), delete(CONFIGURATION));
    outcome.and_then(|value| deleted.map(|()| value))
}

fn authority() -> Result<Option<String>, String> {
    Ok(read(AUTHORITY)?.map(|pem| certificates::digest(&pem)))
}

fn mask(text: &str, secrets: &[Secret]) -> String {
    secrets
        .iter()
        .fold(text.to_owned(), |text, secret| secret.mask(&text))
}
