//! Starts a control plane from a snapshot.

use std::fs;
use std::path::Path;

use super::kubeadm::{CONFIGURATION, ready_host, with_configuration};
use super::static_pods::{self, Before, manifest};
use super::{Node, delete, images, kubelet, note, rename, run, timestamp, write, written};
use crate::names::{ENCRYPTION, PKI, RESTORE, SNAPSHOT};
use crate::request::Restore;
use crate::secret::Secret;

/// For a snapshot whose revision is ahead of the clock.
const USUAL_BUMP: u64 = 1_000_000_000;

impl Node<'_> {
    pub(super) async fn restore(&self, step: &Restore) -> Result<(), String> {
        let own = |name: &str| format!("{RESTORE}/{name}");
        let exists = |path: &str| Path::new(path).exists();
        match step {
            Restore::Unpack {
                configuration,
                cri_socket,
                membership,
                revision,
            } => {
                ["draft", "etcd"]
                    .into_iter()
                    .try_for_each(|name| delete(&own(name)))?;
                let (snapshot, folder) = (own(SNAPSHOT), format!("--data-dir={}", own("draft")));
                let tool = |words: &[&str]| etcdutl(words, configuration, cri_socket);
                let status = tool(&["snapshot", "status", &snapshot, "--write-out=json"])?;
                let saved = status.lines().find_map(|line| {
                    serde_json::from_str::<moorline_json::Value>(line).ok()?["revision"].as_u64()
                });
                let saved = saved.ok_or("the snapshot does not say which revision it has")?;
                let bump = revision.checked_sub(saved).filter(|bump| *bump > 0);
                // So that no client takes what it has cached for newer than the snapshot.
                let bump = format!("--bump-revision={}", bump.unwrap_or(USUAL_BUMP));
                let words = [
                    "snapshot",
                    "restore",
                    &snapshot,
                    &folder,
                    &bump,
                    "--mark-compacted",
                ];
                tool(&Vec::from_iter(
                    words
                        .into_iter()
                        .chain(membership.iter().map(String::as_str)),
                ))?;
                rename(&own("draft"), &own("etcd"))
            }
            Restore::Fence { etcd_folder } => {
                // The API server first, so that it writes nothing to an etcd that is about to go.
                for pod in static_pods::ALL.into_iter().rev() {
                    if exists(&manifest(pod)) {
                        run("mv", &[&manifest(pod), &own(&format!("{pod}.yaml"))])?;
                    }
                }
                // Or it could start one again before it has seen that the manifest is gone.
                run("systemctl", &["stop", "kubelet.service"])?;
                futures::future::try_join_all(
                    static_pods::ALL.map(Before::now).iter().map(Before::stop),
                )
                .await?;
                let (data, aside) = (
                    format!("{etcd_folder}/member"),
                    format!(
                        "{}-before-{}",
                        etcd_folder.trim_end_matches('/'),
                        timestamp()
                    ),
                );
                if exists(&data) {
                    run("install", &["-d", "-m", "700", &aside])?;
                    run("mv", &[&data, &aside])?;
                    self.progress(&format!("etcd's old data is in {aside}"));
                }
                Ok(())
            }
            Restore::Start {
                kubeadm,
                keys,
                applied,
                etcd_folder,
                taken,
                limit,
            } => {
                if exists(&own("etcd/member")) {
                    run("install", &["-d", "-m", "700", etcd_folder])?;
                    run(
                        "mv",
                        &[
                            "--no-target-directory",
                            &own("etcd/member"),
                            &format!("{etcd_folder}/member"),
                        ],
                    )?;
                }
                // It would start a second, empty cluster.
                if !exists(&format!("{etcd_folder}/member")) {
                    return Err(
                        "it is not part of the restore that has begun; list it once that has ended"
                            .to_owned(),
                    );
                }
                let is_new = exists(&own("new"))
                    || ![own("kube-apiserver.yaml"), manifest("kube-apiserver")]
                        .iter()
                        .any(|path| exists(path));
                write(&own("started"), taken, 0o600)?;
                if is_new {
                    write(&own("new"), "", 0o600)?;
                    keys.iter().try_for_each(|(name, content)| {
                        write(&format!("{PKI}/{name}"), content.expose(), 0o600)
                    })?;
                    kubeadm
                        .encryption
                        .iter()
                        .try_for_each(|settings| write(ENCRYPTION, settings.expose(), 0o600))?;
                    ready_host()?;
                    let init = || {
                        self.kubeadm(
                            "restore",
                            &["init", "--config", CONFIGURATION],
                            &kubeadm.secrets,
                        )
                    };
                    with_configuration(&kubeadm.configuration, init)?;
                    written::keep(&static_pods::ALL)?;
                    note(applied)?;
                    delete(&own("new"))?;
                    return kubelet::lead_through_balancer();
                }
                for pod in static_pods::ALL
                    .into_iter()
                    .filter(|pod| exists(&own(&format!("{pod}.yaml"))))
                {
                    run("mv", &[&own(&format!("{pod}.yaml")), &manifest(pod)])?;
                }
                run("systemctl", &["restart", "kubelet.service"])?;
                for pod in static_pods::ALL.map(Before::any) {
                    pod.await_successor(*limit).await?;
                }
                Ok(())
            }
        }
    }
}

/// Not every image of etcd has etcdutl, and its etcdctl can restore only up to 3.5.
fn etcdutl(arguments: &[&str], configuration: &Secret, cri_socket: &str) -> Result<String, String> {
    let running = fs::read_to_string(manifest("etcd"))
        .or_else(|_| fs::read_to_string(format!("{RESTORE}/etcd.yaml")));
    let named = [running.unwrap_or_default(), images::list(configuration)?].join("\n");
    let image = crate::kubeadm::image_of("etcd", &named)?;
    let in_image = |program: &str| {
        images::ensure("kubeadm", &[image], configuration, cri_socket)?;
        let mount = format!("--mount=type=bind,src={RESTORE},dst={RESTORE},options=rbind:rw");
        let name = format!("moorline-{program}-{}", timestamp());
        images::ctr(
            cri_socket,
            &[&["run", "--rm", &mount, image, &name, program], arguments].concat(),
        )
    };
    let mut causes = Vec::new();
    for program in [Some("etcdutl"), Some("etcdctl"), None] {
        delete(&format!("{RESTORE}/draft"))?;
        match program.map_or_else(|| run("etcdutl", arguments), in_image) {
            Ok(output) => return Ok(output),
            Err(cause) => causes.push(cause),
        }
    }
    Err(format!(
        "neither {image} nor the host can unpack it; install that version's etcdutl there\n{}",
        causes.join("\n")
    ))
}
