//! Changes the settings or the version of a control plane.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::kubeadm::{CONFIGURATION, validate, with_configuration};
use super::static_pods::{self, Before, manifest};
use super::{
    Node, delete, dns, images, leaders, note, programs, read, rename, text, write, written,
};
use crate::names::{COMPONENTS, ENCRYPTION, PKI};
use crate::request::{Kubeadm, Reconfiguration, Upgrade};
use crate::secret::Secret;

/// The files from before a change: while it is made, and afterwards.
const CHANGING: &str = "/var/lib/moorline/cluster/changing";
const PREVIOUS: &str = "/var/lib/moorline/cluster/previous";
/// Those that hold names, with kubeadm's phase for each.
const NAMED: [(&str, &str); 3] = [
    ("apiserver", "apiserver"),
    ("etcd/server", "etcd-server"),
    ("etcd/peer", "etcd-peer"),
];

impl Node<'_> {
    pub(super) async fn reconfigure(
        &self,
        change: &Reconfiguration,
        kubeadm: &Kubeadm,
        limit: Duration,
    ) -> Result<(), String> {
        with_configuration(&kubeadm.configuration, || validate(&kubeadm.secrets))?;
        get_new_images(&kubeadm.configuration, &change.cri_socket)?;
        keep_files()?;
        let _hastening = static_pods::hasten_api_server()?;
        let Err(cause) = self.change(change, kubeadm, limit).await else {
            let mut rewritten = static_pods::ALL.to_vec();
            rewritten.retain(|pod| {
                if *pod == "etcd" {
                    change.etcd
                } else {
                    change.components
                }
            });
            // In this order, so that no note outlasts the files of which it tells.
            written::forget(&rewritten)?;
            retire_files()?;
            written::keep(&rewritten)?;
            return note(&change.applied);
        };
        self.progress("it gets its old settings again");
        let outcome = match self.put_back(limit).await {
            Ok(()) => "It has its old settings again, and works; correct the file, and apply again"
                .to_owned(),
            Err(cause) => format!("It does not work with its old settings either: {cause}"),
        };
        Err(format!("{cause}\n{outcome}"))
    }

    async fn change(
        &self,
        change: &Reconfiguration,
        kubeadm: &Kubeadm,
        limit: Duration,
    ) -> Result<(), String> {
        let phase = |words: &[&str]| {
            let arguments = [&["init", "phase"], words, &["--config", CONFIGURATION]].concat();
            with_configuration(&kubeadm.configuration, || {
                self.kubeadm("settings", &arguments, &kubeadm.secrets)
            })
        };
        for (file, name) in NAMED.into_iter().filter(|_| change.certificates) {
            ["crt", "key"]
                .iter()
                .try_for_each(|end| delete(&format!("{PKI}/{file}.{end}")))?;
            phase(&["certs", name])?;
        }
        if change.etcd {
            replace(&["etcd"], false, limit, || phase(&["etcd", "local"])).await?;
        }
        let key = kubeadm.encryption.as_ref().map(Secret::expose);
        key.into_iter()
            .try_for_each(|settings| write(ENCRYPTION, settings, 0o600))?;
        let rewrite = || {
            if change.components {
                phase(&["control-plane", "all"])
            } else {
                Ok(())
            }
        };
        replace(
            &COMPONENTS,
            change.certificates || key.is_some(),
            limit,
            rewrite,
        )
        .await?;
        if change.components {
            leaders::await_all().await?;
        }
        match change.dns {
            true => dns::change(limit, || phase(&["addon", "coredns"])).await,
            false => Ok(()),
        }
    }

    pub(super) async fn put_back(&self, limit: Duration) -> Result<(), String> {
        let mut changed = Vec::new();
        for path in files() {
            if let Some(old) = read(&copy_of(&path, CHANGING))?
                .filter(|old| read(&path).ok().flatten().as_ref() != Some(old))
            {
                changed.push((path, old));
            }
        }
        let has_changed = |path: &str| changed.iter().any(|(other, _)| other == path);
        let restarts_api = changed.iter().any(|(path, _)| path.starts_with(PKI));
        let pods = static_pods::ALL.map(|pod| {
            match has_changed(&manifest(pod)) || (restarts_api && pod == "kube-apiserver") {
                true => Before::now(pod),
                false => Before::any(pod),
            }
        });
        changed
            .iter()
            .try_for_each(|(path, old)| write(path, &String::from_utf8_lossy(old), 0o600))?;
        // Its files are as they were, so a host that is down for another cause holds up no repair.
        retire_files()?;
        for pod in &pods {
            pod.stop().await?;
        }
        static_pods::end_back_off()?;
        for pod in &pods {
            pod.await_successor(limit).await?;
        }
        Ok(())
    }

    /// kubeadm itself waits for each pod, and puts back one that does not come up.
    pub(super) async fn upgrade(&self, upgrade: &Upgrade, limit: Duration) -> Result<(), String> {
        ["kubeadm", "kubectl"]
            .into_iter()
            .try_for_each(|program| programs::switch_to(program, upgrade.version))?;
        images::load_archive(upgrade.version, &upgrade.cri_socket)?;
        let version = upgrade.version.to_string();
        let mut arguments = match upgrade.is_first {
            // The run has proved more than that check, which a slow pod fails.
            true => vec![
                "upgrade",
                "apply",
                &version,
                "--yes",
                "--ignore-preflight-errors=CreateJob",
            ],
            false => vec!["upgrade", "node"],
        };
        arguments.extend(
            upgrade
                .patches
                .iter()
                .flat_map(|folder| ["--patches", folder]),
        );
        let _hastening = static_pods::hasten_api_server()?;
        written::forget(&static_pods::ALL)?;
        let outcome = self.kubeadm("upgrade", &arguments, &[]);
        outcome.and(written::keep(&static_pods::ALL))?;
        dns::await_rollout(limit).await?;
        note(&upgrade.applied)
    }

    pub(super) async fn publish(
        &self,
        configuration: &Secret,
        addons: &[String],
        limit: Duration,
    ) -> Result<(), String> {
        let phase = |phase, part| {
            let arguments = ["init", "phase", phase, part, "--config", CONFIGURATION];
            with_configuration(configuration, || self.kubeadm("settings", &arguments, &[]))
        };
        let is_due = |addon| addons.iter().any(|due| due == addon);
        with_configuration(configuration, || validate(&[]))?;
        // First, so that settings which it does not survive are not stored.
        if is_due("coredns") {
            dns::change(limit, || phase("addon", "coredns")).await?;
        }
        phase("upload-config", "all")?;
        match is_due("kube-proxy") {
            true => phase("addon", "kube-proxy"),
            false => Ok(()),
        }
    }
}

/// Waits for each pod whose manifest `rewrite` changes.
async fn replace(
    pods: &[&'static str],
    restarts_api: bool,
    limit: Duration,
    rewrite: impl FnOnce() -> Result<(), String>,
) -> Result<(), String> {
    let look = |pod: &&'static str| Ok((Before::now(pod), read(&manifest(pod))?));
    let before = pods.iter().map(look).collect::<Result<Vec<_>, String>>()?;
    rewrite()?;
    let mut replaced = Vec::new();
    for (before, old) in before {
        if read(&manifest(before.pod))? != old {
            replaced.push(before);
        } else if restarts_api && before.pod == "kube-apiserver" {
            before.stop().await?;
            replaced.push(before);
        }
    }
    futures::future::try_join_all(replaced.iter().map(|before| before.await_successor(limit)))
        .await
        .map(drop)
}

/// Before any pod is stopped for one that cannot be had.
fn get_new_images(configuration: &Secret, cri_socket: &str) -> Result<(), String> {
    let listed = images::list(configuration)?;
    let mut new = Vec::new();
    for pod in static_pods::ALL {
        let text = text(&manifest(pod))?;
        new.extend(
            listed
                .lines()
                .filter(|image| image.contains(&format!("/{pod}:")) && !text.contains(image)),
        );
    }
    images::ensure("kubeadm", &new, configuration, cri_socket)
}

fn files() -> impl Iterator<Item = String> {
    let certificates = NAMED
        .into_iter()
        .flat_map(|(file, _)| ["crt", "key"].map(|end| format!("{PKI}/{file}.{end}")));
    certificates
        .chain([ENCRYPTION.to_owned()])
        .chain(static_pods::ALL.map(manifest))
}

fn copy_of(path: &str, folder: &str) -> String {
    path.replacen("/etc/kubernetes", folder, 1)
}

fn keep_files() -> Result<(), String> {
    let draft = format!("{CHANGING}.draft");
    delete(&draft)?;
    fs::create_dir_all(&draft).map_err(|error| format!("{draft} cannot be made: {error}"))?;
    for path in files() {
        if let Some(content) = read(&path)? {
            write(
                &copy_of(&path, &draft),
                &String::from_utf8_lossy(&content),
                0o600,
            )?;
        }
    }
    rename(&draft, CHANGING)
}

fn retire_files() -> Result<(), String> {
    match Path::new(CHANGING).exists() {
        true => delete(PREVIOUS).and_then(|()| rename(CHANGING, PREVIOUS)),
        false => Ok(()),
    }
}
