//! What a host that is to join lacks, of what Moorline can give it.

use super::{Situation, Step, fitness};
use crate::facts::{Facts, Traces};
use crate::names;
use crate::record::Phase;
use crate::request::Preparation;
use crate::spec::{DEFAULT_CRI_SOCKET, Host, Role, Spec};
use crate::world::Cluster;

/// Where a containerd that Moorline sets up looks, as other network plugins expect.
const PLUGIN_FOLDER: &str = "/opt/cni/bin";

impl Situation<'_> {
    pub(super) fn preparations(&self) -> Vec<Step> {
        let hosts = self.spec.hosts.iter();
        let newcomers = hosts.filter(|host| self.record.phase(&host.name) != Some(Phase::Joined));
        newcomers
            .filter_map(|host| {
                step(
                    self.spec,
                    Some(self.cluster),
                    host,
                    self.own_facts(&host.name)?,
                )
            })
            .collect()
    }
}

pub(super) fn step(
    spec: &Spec,
    cluster: Option<&Cluster>,
    host: &Host,
    facts: &Facts,
) -> Option<Step> {
    let preparation = of_newcomer(spec, cluster, host, facts);
    (preparation != nothing(spec, host)).then(|| Step::Prepare {
        host: host.name.clone(),
        preparation,
    })
}

/// The host as it will be when it joins.
pub(super) fn foreseen(
    spec: &Spec,
    cluster: Option<&Cluster>,
    host: &Host,
    facts: &Facts,
) -> Facts {
    let mut facts = facts.clone();
    facts.suppose_prepared(&of_newcomer(spec, cluster, host, &facts));
    facts
}

/// What a member needs before an upgrade begins.
pub(super) fn of_member(spec: &Spec, host: &Host, facts: &Facts) -> Preparation {
    Preparation {
        programs: programs(host, |program| {
            facts.versions.get(program) != Some(&spec.version())
        }),
        is_member: true,
        loads_images: spec.artifacts.is_some(),
        pulls_images: host.role == Role::ControlPlane,
        ..nothing(spec, host)
    }
}

fn of_newcomer(spec: &Spec, cluster: Option<&Cluster>, host: &Host, facts: &Facts) -> Preparation {
    let mut preparation = nothing(spec, host);
    if facts.traces != Traces::None {
        return preparation;
    }
    preparation.loads_images = spec.artifacts.is_some() && !facts.has_fetched(spec.version());
    if !facts.has_apt {
        return preparation;
    }
    let has_mesh = spec.settings.mesh_network.is_some();
    let needs_containerd = !facts.has_runtime && host.cri_socket == DEFAULT_CRI_SOCKET;
    let installs_containerd = needs_containerd && !facts.has_containerd;
    preparation.programs = programs(host, |program| {
        facts
            .versions
            .get(program)
            .is_none_or(|found| found.minors_ahead_of(spec.version()) != 0)
    });
    preparation.adds_kubelet_unit = !facts.has_kubelet_unit;
    preparation.new_containerd =
        installs_containerd.then(|| fitness::cgroup_driver(spec, cluster) == "systemd");
    preparation.starts_containerd = needs_containerd && facts.has_containerd;
    preparation.plugin_folder = match installs_containerd {
        true => Some(PLUGIN_FOLDER.to_owned()),
        false => facts
            .plugin_folders
            .first()
            .filter(|_| !facts.missing_plugins.is_empty())
            .cloned(),
    };
    let packages = [
        ("containerd", installs_containerd),
        (
            "containernetworking-plugins",
            preparation.plugin_folder.is_some(),
        ),
        ("iptables", installs_containerd && !facts.has_iptables),
        (
            "nftables",
            facts.missing.contains("nft") && (has_mesh || installs_containerd),
        ),
    ];
    preparation.packages = packages
        .into_iter()
        .filter(|(_, is_due)| *is_due)
        .map(|(name, _)| name.to_owned())
        .collect();
    preparation.ends_swap =
        (facts.has_swap || !facts.boot_swap.is_empty()) && fitness::fails_with_swap(spec, cluster);
    // The mesh sets these itself, on a host that is otherwise left as its owner has prepared it.
    let is_bare = installs_containerd || preparation.adds_kubelet_unit;
    preparation.sets_kernel =
        (is_bare && !facts.files.contains_key(names::SYSCTLS)) || !(has_mesh || facts.forwards);
    preparation
}

fn programs(host: &Host, is_lacking: impl Fn(&str) -> bool) -> Vec<String> {
    let mut programs = Vec::from_iter(
        ["kubeadm", "kubelet"]
            .into_iter()
            .filter(|program| is_lacking(program)),
    );
    if host.role == Role::ControlPlane && programs.contains(&"kubeadm") {
        programs.push("kubectl");
    }
    programs.into_iter().map(str::to_owned).collect()
}

fn nothing(spec: &Spec, host: &Host) -> Preparation {
    Preparation {
        version: spec.version(),
        cri_socket: host.cri_socket.clone(),
        programs: Vec::new(),
        is_member: false,
        loads_images: false,
        pulls_images: false,
        interim_etcd: None,
        packages: Vec::new(),
        new_containerd: None,
        starts_containerd: false,
        plugin_folder: None,
        sets_kernel: false,
        ends_swap: false,
        adds_kubelet_unit: false,
    }
}

impl Facts {
    pub(super) fn suppose_prepared(&mut self, preparation: &Preparation) {
        if preparation.is_member || preparation.loads_images {
            self.files.insert(
                names::FETCHED.to_owned(),
                crate::digest(preparation.version.to_string()),
            );
        }
        for program in preparation
            .programs
            .iter()
            .filter(|_| !preparation.is_member)
        {
            self.missing.remove(program);
            self.versions.insert(program.clone(), preparation.version);
        }
        if preparation.packages.iter().any(|name| name == "nftables") {
            self.missing.remove("nft");
        }
        if preparation.plugin_folder.is_some() {
            self.missing_plugins.clear();
        }
        if preparation.sets_kernel {
            self.forwards = true;
            self.files.insert(names::SYSCTLS.to_owned(), String::new());
        }
        if preparation.ends_swap {
            self.has_swap = false;
            self.boot_swap.clear();
        }
        self.has_kubelet_unit |= preparation.adds_kubelet_unit;
        self.has_runtime |= preparation.new_containerd.is_some() || preparation.starts_containerd;
    }
}
