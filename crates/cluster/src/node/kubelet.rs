//! Changes the version or the settings of a kubelet.

use std::time::Duration;

use moorline_object::Fields;
use tokio::time::{Instant, sleep};

use super::{Node, images, note, programs, run, static_pods, text, write};
use crate::access::Admin;
use crate::applied::Applied;
use crate::first_document;
use crate::names::LOCAL_ENDPOINTS;
use crate::request::KubeletChange;

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
const SETTINGS: &str = "/var/lib/kubelet/config.yaml";
const FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
const VARIABLE: &str = "KUBELET_KUBEADM_ARGS=";
/// A kubelet that refuses its settings or its host has ended by then.
const STEADY: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(250);

impl Node<'_> {
    pub(super) async fn change_kubelet(
        &self,
        change: &KubeletChange,
        limit: Duration,
    ) -> Result<(), String> {
        if change.is_worker {
            return self.replace_kubelet(change).await;
        }
        // One of a new minor version restarts the static pods.
        let _hastening = static_pods::hasten_api_server()?;
        self.replace_kubelet(change).await?;
        static_pods::await_steady(limit).await
    }

    async fn replace_kubelet(&self, change: &KubeletChange) -> Result<(), String> {
        let old = [(SETTINGS, text(SETTINGS)?), (FLAGS, text(FLAGS)?)];
        if let Some((dropped, _)) = &change.flags {
            // Until the end it has neither the old settings nor the new.
            let kubelet_flags = [dropped.clone(), change.applied.kubelet_flags.clone()].concat();
            note(&Applied {
                kubelet: String::new(),
                kubelet_flags,
                ..change.applied.clone()
            })?;
        }
        let patches = Vec::from_iter(
            change
                .patches
                .iter()
                .flat_map(|folder| ["--patches", folder]),
        );
        let upgrade = |words: &[&str]| self.kubeadm("kubelet", &[words, &patches].concat(), &[]);
        if let Some(version) = change.version.filter(|_| change.is_worker) {
            programs::switch_to("kubeadm", version)?;
            upgrade(&["upgrade", "node"])?;
        } else if change.flags.is_some() {
            upgrade(&["upgrade", "node", "phase", "kubelet-config"])?;
        }
        if let Some((dropped, added)) = &change.flags {
            write(FLAGS, &with_flags(&text(FLAGS)?, dropped, added), 0o644)?;
        }
        change
            .version
            .map_or(Ok(()), |version| programs::switch_to("kubelet", version))?;
        if !change.is_worker {
            point_at_balancer()?;
        }
        match restart().await {
            Ok(()) => {
                note(&change.applied)?;
                change.version.map_or(Ok(()), images::delete_archive)?;
                programs::tidy()
            }
            Err(cause) if change.version.is_some() => Err(cause),
            Err(cause) => {
                old.iter()
                    .try_for_each(|(path, content)| write(path, content, 0o644))?;
                let outcome = restart()
                    .await
                    .map_or("and fails with those too", |()| "and runs");
                Err(format!("{cause}\nIt has its old settings again, {outcome}"))
            }
        }
    }
}

/// For a control plane that has just been made, and so has no pods that a restart would make unready.
pub(super) fn lead_through_balancer() -> Result<(), String> {
    match point_at_balancer()? {
        true => run("systemctl", &["restart", "kubelet.service"]).map(drop),
        false => Ok(()),
    }
}

/// kubeadm ties a control plane's kubelet to its own API server. After each restart of that, the
/// kubelet backs off for a minute or more, in which it follows no pod and kubeadm waits for it.
///
/// Says whether the file has changed.
fn point_at_balancer() -> Result<bool, String> {
    let server = |kubeconfig: &str| {
        first_document(kubeconfig)["clusters"][0]["cluster"]["server"]
            .text()
            .to_owned()
    };
    let (kubeconfig, endpoint) = (text(KUBECONFIG)?, server(&text(Admin::FILES[0])?));
    let is_local = LOCAL_ENDPOINTS.contains(&endpoint.trim_start_matches("https://"));
    // Without the slash, kubeadm would tie it again.
    let (present, wanted) = (server(&kubeconfig), format!("{endpoint}/"));
    if !is_local || present.is_empty() || present == wanted {
        return Ok(false);
    }
    write(KUBECONFIG, &kubeconfig.replace(&present, &wanted), 0o600).map(|()| true)
}

async fn restart() -> Result<(), String> {
    let state = || {
        run(
            "systemctl",
            &[
                "show",
                "--property=ActiveState,InvocationID",
                "kubelet.service",
            ],
        )
    };
    let time = jiff::Timestamp::now();
    run("systemctl", &["restart", "kubelet.service"])?;
    let (started, first) = (Instant::now(), state()?);
    while first.contains("ActiveState=active") && state()? == first {
        if started.elapsed() > STEADY {
            return Ok(());
        }
        sleep(PAUSE).await;
    }
    let since = format!("--since=@{}", time.as_second());
    let journal = run(
        "journalctl",
        &["--output=cat", "--quiet", "--identifier=kubelet", &since],
    )
    .unwrap_or_default();
    // A trace follows a panic.
    let cause = journal
        .lines()
        .rfind(|line| line.starts_with(['E', 'F']) || line.starts_with("panic:"));
    Err(format!(
        "its kubelet does not stay up\n{}",
        cause.unwrap_or("see `journalctl -u kubelet` there")
    ))
}

/// kubeadm writes one quoted line, which systemd splits at its spaces.
fn with_flags(file: &str, dropped: &[String], added: &[(String, String)]) -> String {
    let (ours, others): (Vec<_>, Vec<_>) =
        file.lines().partition(|line| line.starts_with(VARIABLE));
    let present = ours
        .iter()
        .flat_map(|line| line[VARIABLE.len()..].trim_matches('"').split_whitespace());
    let is_replaced = |flag: &&str| {
        let name = flag
            .trim_start_matches('-')
            .split('=')
            .next()
            .unwrap_or_default();
        dropped
            .iter()
            .chain(added.iter().map(|(name, _)| name))
            .any(|other| other == name)
    };
    let new = added.iter().map(|(name, value)| {
        format!("--{name}={value}")
            .escape_debug()
            .to_string()
            .replace("\\'", "'")
    });
    let flags = Vec::from_iter(
        present
            .filter(|flag| !is_replaced(flag))
            .map(str::to_owned)
            .chain(new),
    );
    let line = format!("{VARIABLE}\"{}\"", flags.join(" "));
    others
        .into_iter()
        .chain([line.as_str()])
        .flat_map(|line| [line, "\n"])
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_files_own_flags_change_and_their_values_stay_text() {
        let file = "OWN=1\nKUBELET_KUBEADM_ARGS=\"--node-ip=192.0.2.1 --v=2 --old=1\"\n";
        let added = [("v".to_owned(), "4\"\nX=".to_owned())];
        let after = super::with_flags(file, &["old".to_owned()], &added);
        assert_eq!(
            after,
            "OWN=1\nKUBELET_KUBEADM_ARGS=\"--node-ip=192.0.2.1 --v=4\\\"\\nX=\"\n"
        );
        assert_eq!(super::with_flags(&after, &[], &added), after);
    }
}
