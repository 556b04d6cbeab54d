//! The half of `cluster apply` that runs on a host, as root: one request, read from a pipe.
//!
//! It goes on if the operator's run is killed, and holds a lock by which the next run sees that.

mod certificates;
mod control_plane;
mod dns;
mod images;
mod kubeadm;
mod kubelet;
mod leaders;
mod leftovers;
mod local;
mod pods;
mod preparation;
mod programs;
mod reach;
mod restore;
mod services;
mod snapshot;
mod static_pods;
mod written;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::{Command, Stdio};

use moorline_agent::{Daemon, unless_absent};

use crate::applied::Applied;
use crate::names::{APPLIED, MARK};
use crate::request::Request;
use crate::stored;

/// In memory, and only for root: the lock, and kubeadm's configuration while it runs.
const RUN: &str = "/run/moorline-cluster";

/// `say` gets lines for standard output.
pub async fn serve(input: &str, daemon: &Daemon, say: &dyn Fn(&str)) -> Result<(), String> {
    let request = stored::parse(input).map_err(|fault| format!("the request {fault}"))?;
    // Only for what changes the host: `status` must not look like a run that is under way.
    let node = || Node::new(daemon, say);
    match request {
        Request::AnswerInPod { address } => pods::answer(address),
        Request::CallFromPod { own, other } => pods::call(own, other).await,
        Request::Listen { address, callers } => reach::listen(address, callers),
        Request::Call { address } => reach::call(address, reach::PATIENCE),
        Request::Configure { setup, token } => {
            let _locked = node()?;
            services::configure(&setup, token.as_ref()).await
        }
        Request::LeaveMesh => node().and_then(|_locked| services::leave_mesh()),
        Request::Init { kubeadm, applied } => node()?.init(&kubeadm, &applied),
        Request::Join {
            kubeadm,
            discovery,
            applied,
        } => node()?.join(&kubeadm, &discovery, &applied),
        Request::Prepare {
            preparation,
            configuration,
            interim,
        } => node()?.prepare(&preparation, &configuration, interim.as_ref()),
        Request::Reconfigure {
            change,
            kubeadm,
            limit,
        } => node()?.reconfigure(&change, &kubeadm, limit).await,
        Request::PutBack { limit } => node()?.put_back(limit).await,
        Request::Publish {
            configuration,
            addons,
            limit,
        } => node()?.publish(&configuration, &addons, limit).await,
        Request::Upgrade { upgrade, limit } => node()?.upgrade(&upgrade, limit).await,
        Request::ChangeKubelet { change, limit } => node()?.change_kubelet(&change, limit).await,
        Request::AwaitStaticPods { limit } => {
            let _hastening = static_pods::hasten_api_server()?;
            static_pods::await_steady(limit).await
        }
        Request::RenewCertificates {
            configuration,
            limit,
        } => {
            node()?
                .renew_certificates(Some(&configuration), limit)
                .await
        }
        Request::SignKubelet {
            node: name,
            configuration,
        } => node()?.sign_kubelet(&name, &configuration),
        Request::InstallKubeletCertificate { pem } => {
            node().and_then(|_locked| certificates::install_for_kubelet(&pem))
        }
        Request::Restore(step) => node()?.restore(&step).await,
        Request::UploadCertificates(kubeadm) => node()?.upload_certificates(&kubeadm),
        Request::Reset(reset) => node()?.reset(&reset).await,
        Request::Snapshot { etcd } => node()?.snapshot(etcd).await,
    }
}

/// What the host's timer does: the agent's token, and a control plane's certificates if they are due.
pub async fn renew(daemon: &Daemon) -> Result<(), String> {
    let token = crate::renewal::renew().await;
    certificates::renew_if_due(|| Node::new(daemon, &|_| {}))
        .await
        .and(token)
}

struct Node<'a> {
    lock: File,
    daemon: &'a Daemon,
    say: &'a dyn Fn(&str),
}

impl<'a> Node<'a> {
    fn new(daemon: &'a Daemon, say: &'a dyn Fn(&str)) -> Result<Self, String> {
        let lock = lock().map_err(|error| format!("{RUN} cannot be locked: {error}"))?;
        Ok(Self { lock, daemon, say })
    }

    fn progress(&self, news: &str) {
        (self.say)(&format!("\n{MARK}{news}\n"));
    }
}

fn lock() -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(RUN)?;
    let file = File::create(Path::new(RUN).join("lock"))?;
    file.lock()?;
    Ok(file)
}

/// Runs a program that must succeed, and gives its standard output.
fn run(program: &str, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .output();
    let output = output.map_err(|error| format!("{program} cannot be run: {error}"))?;
    if !output.status.success() {
        let words = String::from_utf8_lossy(&output.stderr);
        return Err(format!(
            "`{program} {}` failed: {}",
            arguments.join(" "),
            words.trim()
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn write(path: &str, content: &str, mode: u32) -> Result<(), String> {
    moorline_agent::write_atomically(Path::new(path), content.as_bytes(), mode)
        .map_err(|error| format!("{path} cannot be written: {error}"))
}

fn note(applied: &Applied) -> Result<(), String> {
    write(APPLIED, &stored::render(applied), 0o600)
}

fn rename(from: &str, to: &str) -> Result<(), String> {
    fs::rename(from, to).map_err(|error| format!("{from} cannot be renamed to {to}: {error}"))
}

/// Makes `path` a link to `target`, and at no time nothing.
fn link(target: &str, path: &str) -> Result<(), String> {
    let draft = format!("{path}.moorline");
    delete(&draft)?;
    let folder = Path::new(path).parent().map_or(Ok(()), fs::create_dir_all);
    let made = folder.and_then(|()| std::os::unix::fs::symlink(target, &draft));
    made.map_err(|error| format!("{path} cannot be written: {error}"))?;
    rename(&draft, path)
}

fn timestamp() -> String {
    jiff::Timestamp::now()
        .strftime("%Y%m%dT%H%M%SZ")
        .to_string()
}

/// `None` only if there is no such file.
fn read(path: &str) -> Result<Option<Vec<u8>>, String> {
    unless_absent(fs::read(path)).map_err(|error| format!("{path} cannot be read: {error}"))
}

/// Empty if there is no such file.
fn text(path: &str) -> Result<String, String> {
    Ok(String::from_utf8_lossy(&read(path)?.unwrap_or_default()).into_owned())
}

/// Deletes a file or a folder, if it is there.
fn delete(path: &str) -> Result<(), String> {
    let deleted = match fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    };
    unless_absent(deleted)
        .map(drop)
        .map_err(|error| format!("{path} cannot be deleted: {error}"))
}
