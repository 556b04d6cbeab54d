//! Runs `survey.sh` on a host, and reads its answer.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;

use super::{Session, Target};
use crate::facts::{Facts, TokenClaims, Traces};
use crate::manifest::Manifest;
use crate::names::{self, MARK};
use crate::patches::Patches;
use crate::spec::Settings;
use crate::version::Version;
use crate::{applied, certificates, stored};

const LIMIT: Duration = Duration::from_secs(60);

impl Session {
    /// Without a mesh in `settings`, a mesh key on the host is its user's own, and is not looked at.
    pub(crate) async fn survey(
        &self,
        target: &Target,
        settings: &Settings,
    ) -> Result<Facts, String> {
        let known = || self.versions.lock();
        let (tools, versions) = known().clone();
        let folders =
            [true, false].map(|is_founder| applied::patches(&settings.kubeadm, is_founder));
        let mut arguments = vec![
            target.cri_socket.as_str(),
            target.etcd_folder.as_deref().unwrap_or_default(),
            settings.mesh_network.map_or("", |_| "mesh"),
            &tools,
        ];
        arguments.extend(folders.iter().flatten().map(String::as_str));
        let script = include_bytes!("survey.sh");
        let text = self
            .run(r#"exec sh -s -- "$@""#, &arguments, script, LIMIT)
            .await?;
        let mut facts = parse(&text, Timestamp::now())?;
        let seen = text
            .lines()
            .find_map(|line| line.strip_prefix(MARK)?.strip_prefix("tools "));
        match seen {
            Some(seen) if seen != tools => *known() = (seen.to_owned(), facts.versions.clone()),
            _ => facts.versions = versions,
        }
        Ok(facts)
    }

    /// The contents of files that hold secrets, for use in memory alone.
    pub(crate) async fn read<const N: usize>(
        &self,
        paths: [&str; N],
    ) -> Result<[Vec<u8>; N], String> {
        let script =
            r#"for path; do text=$(base64 <"$path") || exit; echo; echo @moorline $text; done"#;
        let text = self.run(script, &paths, &[], LIMIT).await?;
        let contents = text.lines().filter_map(|line| line.strip_prefix(MARK));
        let contents: Vec<_> = contents
            .filter_map(|text| BASE64_STANDARD.decode(text.replace(' ', "")).ok())
            .collect();
        contents
            .try_into()
            .map_err(|_| format!("one of {} is empty", paths.join(", ")))
    }
}

fn parse(text: &str, now: Timestamp) -> Result<Facts, String> {
    let mut facts = Facts::default();
    let (mut pems, mut containerd) = (BTreeMap::<&str, String>::new(), Vec::new());
    let mut patches = Vec::new();
    for line in text.lines().filter_map(|line| line.strip_prefix(MARK)) {
        let (key, value) = line.split_once(' ').unwrap_or((line, ""));
        let decoded = || BASE64_STANDARD.decode(value).unwrap_or_default();
        let file = || String::from_utf8_lossy(&decoded()).into_owned();
        match key {
            "busy" => facts.is_busy = true,
            "architecture" => facts.architecture = value.to_owned(),
            "time" => {
                let time = value
                    .parse()
                    .ok()
                    .and_then(|time| Timestamp::from_second(time).ok());
                facts.time = time.unwrap_or(now);
                facts.clock_offset_seconds = facts.time.as_second() - now.as_second();
            }
            "system" => facts.system = value.to_owned(),
            "authority-key" => facts.has_authority_key = true,
            "encryption-key" => facts.has_encryption_key = true,
            _ if let Some(pod) = key.strip_prefix("patched-") => {
                let words = facts.patched_words.entry(pod.to_owned()).or_default();
                words.insert(value.to_owned());
            }
            _ if let Some(pod) = key.strip_prefix("manifest-") => {
                let manifest = Manifest::parse(&file());
                facts.api = facts.api.or(manifest.endpoint());
                // Only the tag of the usual image tells a version.
                let image = manifest
                    .image()
                    .filter(|it| it.contains(&format!("/{pod}:")));
                facts
                    .images
                    .extend(image.map(|it| (pod.to_owned(), it.to_owned())));
                facts.manifests.insert(pod.to_owned(), manifest);
            }
            _ if let Some(pod) = key.strip_prefix("written-") => {
                facts
                    .written_manifests
                    .insert(pod.to_owned(), Manifest::parse(&file()));
            }
            "apt" => facts.has_apt = true,
            "cgroup-v1" => facts.has_cgroup_v1 = true,
            "forwards" => facts.forwards = true,
            "has" if value == "containerd" => facts.has_containerd = true,
            "has" if value == "iptables" => facts.has_iptables = true,
            "has" => facts.has_kubelet_unit = true,
            "plugin-folder" => facts.plugin_folders.push(value.to_owned()),
            "missing-plugin" => drop(facts.missing_plugins.insert(value.to_owned())),
            "patches" => patches.push((value, Vec::new())),
            "patch" => patches
                .last_mut()
                .into_iter()
                .for_each(|(_, sums)| sums.push(value)),
            "changing" => facts.has_unfinished_change = true,
            "restart-due" => facts.is_restart_due = true,
            "restoring" => facts.restoring = Some(file()),
            "applied" => {
                facts.applied = Some(
                    stored::parse(&file())
                        .map_err(|fault| format!("its {} {fault}", names::APPLIED))?,
                );
            }
            "missing" => drop(facts.missing.insert(value.to_owned())),
            "runtime" => facts.has_runtime = true,
            "containerd" => containerd.push(value.trim()),
            "containerd-without-cri" => facts.lacks_cri = true,
            "boot-swap" => drop(facts.boot_swap.insert(value.to_owned())),
            "read-only" => drop(facts.read_only.insert(value.to_owned())),
            "machine-id" => facts.machine_id = value.to_lowercase(),
            "program-version" => {
                facts.program_version = value.strip_prefix("moorline ").map(str::to_owned)
            }
            "used" => facts.has_run_users_pods = true,
            "finalized" => facts.has_had_api_server = true,
            "swap" => facts.has_swap = true,
            "address" => facts.addresses.extend(value.parse::<std::net::Ipv4Addr>()),
            "port" => facts.listening.extend(u16::from_str_radix(value, 16)),
            "traces" if value == "credentials" => facts.traces = Traces::Credentials,
            "traces" => facts.traces = Traces::Node,
            "version" => {
                let (program, version) = value.split_once(' ').unwrap_or_default();
                facts
                    .versions
                    .extend(Version::parse(version).map(|version| (program.to_owned(), version)));
            }
            "authority" => facts.authority = Some(certificates::digest(&decoded())),
            "kubelet" => {
                let name = certificates::common_name(&decoded());
                facts.node_name =
                    name.and_then(|name| Some(name.strip_prefix("system:node:")?.to_owned()));
            }
            "certificate" => {
                let (file, line) = value.split_once(' ').unwrap_or_default();
                pems.entry(file).or_default().extend([line, "\n"]);
            }
            "program" => {
                facts.program = Some(value.rsplit('/').nth(1).unwrap_or_default().to_owned())
            }
            "key" if value.is_empty() => {
                return Err(
                    "its mesh key cannot be read; see what `moorline mesh key` says there"
                        .to_owned(),
                );
            }
            "key" => facts.mesh_key = Some(value.to_owned()),
            "identity" => {
                facts.identity = Some(
                    stored::parse(&file())
                        .map_err(|fault| format!("its {} {fault}", names::IDENTITY))?,
                );
            }
            "attempt" => {
                facts.attempt = Some(
                    stored::parse(&file())
                        .map_err(|fault| format!("its {} {fault}", names::ATTEMPT))?,
                );
            }
            "token" => facts.token = TokenClaims::parse(value),
            "file" => facts.files.extend(
                value
                    .split_once("  ")
                    .map(|(digest, path)| (path.to_owned(), digest.to_owned())),
            ),
            "running" => drop(facts.running.insert(value.to_owned())),
            "kubeguard" => drop(facts.kubeguard_peers.insert(value.to_owned())),
            "end" => {
                facts.cgroup_driver = cgroup_driver(&containerd);
                let terms = pems
                    .iter()
                    .filter_map(|(file, pem)| certificates::term(file, pem.as_bytes()));
                facts.certificates = terms.collect();
                facts.patches.extend(
                    patches
                        .iter()
                        .map(|(folder, sums)| ((*folder).to_owned(), Patches::of(sums))),
                );
                return Ok(facts);
            }
            _ => {}
        }
    }
    Err("its description was cut short".to_owned())
}

/// From containerd's version and settings. From 2.0 on it tells the kubelet, which then follows.
fn cgroup_driver(lines: &[&str]) -> Option<&'static str> {
    let version = lines.first()?.split(' ').nth(2)?;
    version.trim_start_matches('v').strip_prefix("1.")?;
    let default = lines
        .iter()
        .find_map(|line| line.strip_prefix("default_runtime_name = "))?;
    let options = format!(".runtimes.{}.options]", default.trim_matches('"'));
    let section = lines
        .iter()
        .skip_while(|line| !line.ends_with(&options))
        .skip(1);
    let mut settings = section.take_while(|line| !line.starts_with('['));
    let is_systemd = settings.any(|line| *line == "SystemdCgroup = true")
        || lines.contains(&"systemd_cgroup = true");
    Some(if is_systemd { "systemd" } else { "cgroupfs" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_default_runtime_of_containerd_1_has_a_driver_of_its_own() {
        let driver = |version: &str, default: &str| {
            cgroup_driver(&[
                &format!("containerd github.com/containerd/containerd {version} 1a2b"),
                &format!("default_runtime_name = \"{default}\""),
                "[plugins.cri.containerd.runtimes.kata.options]",
                "[plugins.cri.containerd.runtimes.runc.options]",
                "SystemdCgroup = true",
            ])
        };
        assert_eq!(driver("1.7.24~ds1", "runc"), Some("systemd"));
        assert_eq!(driver("v1.6.20", "kata"), Some("cgroupfs"));
        assert_eq!(driver("v2.1.0", "kata"), None);
    }

    #[test]
    fn half_an_answer_is_not_an_empty_host() {
        let start = "Welcome\n@moorline architecture x86_64\n";
        assert!(parse(start, Timestamp::UNIX_EPOCH).is_err());
        let whole = format!("{start}@moorline port 192B\n@moorline end \n");
        assert!(
            parse(&whole, Timestamp::UNIX_EPOCH)
                .unwrap()
                .listening
                .contains(&6443)
        );
    }
}
