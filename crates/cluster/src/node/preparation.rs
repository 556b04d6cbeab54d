//! Gives a host what it lacks. Each task can be done twice, and what tells that it is done comes last.

use std::fs;
use std::path::Path;

use super::{Node, delete, images, link, programs, read, run, write};
use crate::names;
use crate::request::Preparation;
use crate::secret::Secret;

const MODULES: [&str; 2] = ["overlay", "br_netfilter"];
const SYSCTLS: [&str; 2] = ["net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables"];
const CONTAINERD: &str = "/etc/containerd/config.toml";
const PACKAGED_PLUGINS: &str = "/usr/lib/cni";
const FSTAB: &str = "/etc/fstab";
/// These switch swap on without `swap.target`.
const SWAP_SERVICES: [&str; 2] = ["zramswap.service", "dphys-swapfile.service"];
const APT: [&str; 10] = [
    "DEBIAN_FRONTEND=noninteractive",
    "apt-get",
    "--yes",
    "--quiet",
    "--no-install-recommends",
    "--no-remove",
    "-o",
    "DPkg::Lock::Timeout=600",
    "-o",
    "Dpkg::Options::=--force-confold",
];

impl Node<'_> {
    pub(super) fn prepare(
        &self,
        preparation: &Preparation,
        configuration: &Secret,
        interim: Option<&Secret>,
    ) -> Result<(), String> {
        let version = preparation.version;
        for program in &preparation.programs {
            check_version(program, preparation)?;
        }
        if preparation
            .programs
            .iter()
            .any(|program| program == "kubelet")
        {
            programs::drop_in()?;
        }
        let kubeadm = programs::brought("kubeadm", version).unwrap_or("kubeadm".to_owned());
        if preparation.ends_swap {
            end_swap()?;
        }
        // Before the package, which starts it.
        if let Some(has_systemd_cgroups) = preparation.new_containerd {
            configure_containerd(
                has_systemd_cgroups,
                &images::kubeadm(&kubeadm, "list", configuration)?,
            )?;
        }
        self.install(&preparation.packages)?;
        preparation
            .plugin_folder
            .as_deref()
            .map_or(Ok(()), link_plugins)?;
        if preparation.new_containerd.is_some() || preparation.starts_containerd {
            run("systemctl", &["enable", "--now", "containerd.service"])?;
        }
        if preparation.sets_kernel {
            set_kernel()?;
        }
        for program in preparation
            .programs
            .iter()
            .filter(|_| !preparation.is_member)
        {
            programs::switch_to(program, version)?;
        }
        if preparation.adds_kubelet_unit {
            programs::add_kubelet_unit()?;
        }
        let socket = &preparation.cri_socket;
        let is_loaded = images::load_archive(version, socket)?;
        if !preparation.is_member {
            images::delete_archive(version)?;
        }
        // Now, since a host that counts as prepared is not sent a corrected archive.
        let configurations = [configuration].into_iter().chain(interim);
        for configuration in configurations.filter(|_| is_loaded || preparation.pulls_images) {
            let listed = images::kubeadm(&kubeadm, "list", configuration)?;
            images::ensure(
                &kubeadm,
                &Vec::from_iter(listed.lines()),
                configuration,
                socket,
            )?;
        }
        match preparation.is_member || preparation.loads_images {
            true => write(names::FETCHED, &version.to_string(), 0o644),
            false => Ok(()),
        }
    }

    fn install(&self, packages: &[String]) -> Result<(), String> {
        if packages.is_empty() {
            return Ok(());
        }
        self.progress("apt-get install");
        // A source that is down may not be needed. If it is, the next command says so.
        let _ = run("env", &[&APT[..], &["update"]].concat());
        let names = Vec::from_iter(packages.iter().map(String::as_str));
        run("env", &[&APT[..], &["install"], &names].concat()).map(drop)
    }
}

/// A checksum does not show that a file lies in the right folder.
fn check_version(program: &str, preparation: &Preparation) -> Result<(), String> {
    let version = preparation.version;
    let path =
        programs::brought(program, version).ok_or_else(|| format!("{program} has not arrived"))?;
    let said = match program {
        "kubelet" => run(&path, &["--version"])?,
        "kubeadm" => run(&path, &["version", "--output", "short"])?,
        _ => return Ok(()),
    };
    match said
        .split_whitespace()
        .find_map(crate::version::Version::parse)
    {
        Some(found) if found == version => Ok(()),
        _ => delete(&path).and(Err(format!(
            "the {program} that was fetched for {version} says {}",
            said.trim()
        ))),
    }
}

fn set_kernel() -> Result<(), String> {
    write(
        "/etc/modules-load.d/moorline.conf",
        &format!("{}\n", MODULES.join("\n")),
        0o644,
    )?;
    // They may be part of the kernel. One that is missing shows below, or in containerd.
    let loaded = run("modprobe", &[&["--all"], &MODULES[..]].concat());
    for name in SYSCTLS {
        fs::write(format!("/proc/sys/{}", name.replace('.', "/")), "1").map_err(|error| {
            format!(
                "{name} cannot be set: {error}\n{}",
                loaded.clone().err().unwrap_or_default()
            )
        })?;
    }
    write(
        names::SYSCTLS,
        &SYSCTLS.map(|name| format!("{name} = 1\n")).concat(),
        0o644,
    )
}

fn end_swap() -> Result<(), String> {
    let table = String::from_utf8(read(FSTAB)?.unwrap_or_default())
        .map_err(|_| format!("{FSTAB} is not UTF-8; take swap out of it yourself"))?;
    if without_swap(&table) != table {
        write(FSTAB, &without_swap(&table), 0o644)?;
    }
    let services = SWAP_SERVICES
        .into_iter()
        .filter(|unit| run("systemctl", &["is-enabled", unit]).is_ok());
    services
        .into_iter()
        .try_for_each(|unit| run("systemctl", &["disable", unit]).map(drop))?;
    run("systemctl", &["mask", "swap.target"])?;
    match fs::read_to_string("/proc/swaps").is_ok_and(|active| active.contains("\n/")) {
        true => run("swapoff", &["--all"]).map(drop),
        false => Ok(()),
    }
}

fn without_swap(table: &str) -> String {
    let is_swap = |line: &str| {
        !line.trim_start().starts_with('#') && line.split_whitespace().nth(2) == Some("swap")
    };
    let lines = table.split_inclusive('\n');
    lines
        .flat_map(|line| [if is_swap(line) { "# " } else { "" }, line])
        .collect()
}

/// Version 2 is read by containerd 1 and 2. A file that its owner has put there stays.
fn configure_containerd(has_systemd_cgroups: bool, images: &str) -> Result<(), String> {
    let pause = crate::kubeadm::image_of("pause", images)?;
    if Path::new(CONTAINERD).exists() {
        return Ok(());
    }
    let settings = format!(
        r#"version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = {}
cni.bin_dir = "/opt/cni/bin"
registry.config_path = "/etc/containerd/certs.d"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = {has_systemd_cgroups}
"#,
        moorline_json::json!(pause)
    );
    write(CONTAINERD, &settings, 0o644)
}

/// One by one, since other network plugins put their own programs in that folder.
fn link_plugins(folder: &str) -> Result<(), String> {
    let plugins = fs::read_dir(PACKAGED_PLUGINS)
        .map_err(|error| format!("{PACKAGED_PLUGINS} cannot be read: {error}"))?;
    let names = plugins
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned());
    let mut lacking = names.filter(|name| !Path::new(folder).join(name).exists());
    lacking.try_for_each(|name| {
        link(
            &format!("{PACKAGED_PLUGINS}/{name}"),
            &format!("{folder}/{name}"),
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_swap_is_taken_out_of_the_table_of_filesystems() {
        let table = "# swap was swap\n/dev/a /swap ext4 defaults\n\t/swap.img\tnone\tswap\tsw 0 0\r\nUUID=1 none swap sw";
        let after = super::without_swap(table);
        assert_eq!(
            after,
            "# swap was swap\n/dev/a /swap ext4 defaults\n# \t/swap.img\tnone\tswap\tsw 0 0\r\n# UUID=1 none swap sw"
        );
        assert_eq!(super::without_swap(&after), after);
    }
}
