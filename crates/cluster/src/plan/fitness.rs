//! What would fail on a host, now or at its next boot.

use std::collections::BTreeMap;

use moorline_json::Value;

use crate::Failure;
use crate::facts::Facts;
use crate::names::{ETCD_CLIENT_PORT, ETCD_PEER_PORT};
use crate::settings::{self, KUBELET};
use crate::spec::{Host, Role, Spec};
use crate::world::{Build, Cluster, World};

/// kubeadm dates certificates five minutes back; a clock further behind refuses them.
const LARGEST_CLOCK_OFFSET: i64 = 120;
const FIRST_WITHOUT_CGROUP_V1: u32 = 35;
const KUBELET_PORT: u16 = 10250;
const ETCD_PORTS: [u16; 2] = [ETCD_CLIENT_PORT, ETCD_PEER_PORT];

/// What any listed host needs.
pub(super) fn of_any(spec: &Spec, build: &Build, host: &Host, facts: &Facts) -> Vec<String> {
    let is_needed = |program: &&String| *program != "nft" || spec.settings.mesh_network.is_some();
    let missing = facts.missing.iter().filter(is_needed);
    let mut problems: Vec<_> = missing
        .map(|program| format!("it has no {program}; install it"))
        .collect();
    let folders = facts.plugin_folders.join(" ");
    problems.extend(
        facts
            .missing_plugins
            .iter()
            .map(|plugin| format!("it has no CNI plugin {plugin} in {folders}; install it")),
    );
    if !facts.addresses.contains(&host.address) {
        problems.push(format!(
            "none of its interfaces has the address {}; correct that in the file",
            host.address
        ));
    }
    let mesh_file = crate::names::MESH_FILE;
    if spec.settings.mesh_network.is_some()
        && facts.identity.is_none()
        && facts.files.contains_key(mesh_file)
    {
        problems.push(format!(
            "it has a mesh of its own in {mesh_file}; take that down, or set mesh: false"
        ));
    }
    problems.extend(to_install(build, facts));
    problems
}

/// What keeps a host from being given this program.
pub(super) fn to_install(build: &Build, facts: &Facts) -> Vec<String> {
    let mut problems = Vec::new();
    if build.architecture != Some(&facts.architecture) {
        problems.push(format!(
            "it needs a Moorline built for Linux on {}; give one with --agent-binary",
            facts.architecture
        ));
    }
    if facts.program.as_ref() == Some(&build.digest) {
        return problems;
    }
    let newer = facts
        .program_version
        .iter()
        .filter(|found| is_newer(found, build.version));
    problems.extend(newer.map(|found| format!("it runs Moorline {found}, which is newer than this {}; use that version or a later one", build.version)));
    problems.extend(facts.read_only.iter().map(|folder| {
        format!(
            "{folder} is read-only, and Moorline is installed there; mount something writable on it"
        )
    }));
    problems
}

/// What kubeadm would stumble over.
pub(super) fn to_join(
    spec: &Spec,
    cluster: Option<&Cluster>,
    host: &Host,
    facts: &Facts,
) -> Vec<String> {
    let wanted = spec.version();
    let mut problems: Vec<_> = facts
        .versions
        .iter()
        .filter(|(_, found)| found.minors_ahead_of(wanted) != 0)
        .map(|(program, found)| {
            format!(
                "its {program} is {found}, which does not suit {wanted}; install that minor version"
            )
        })
        .collect();
    let is_unprepared = !problems.is_empty()
        || !facts.has_runtime
        || facts.missing.iter().any(|it| it.starts_with("kube"));
    if is_unprepared && !facts.has_apt {
        problems.push(format!(
            "it runs {}, and Moorline prepares only Debian and Ubuntu, with apt-get; prepare it yourself",
            facts.system
        ));
    }
    problems.extend(old_cgroups(spec, facts));
    if !facts.has_runtime {
        problems.push(format!(
            "{} is not a socket; start its container runtime, or set criSocket",
            host.cri_socket
        ));
    }
    if facts.lacks_cri {
        problems.push("its containerd does not serve the CRI; take cri out of disabled_plugins, and see `ctr plugins ls`".to_owned());
    }
    let driver = cgroup_driver(spec, cluster);
    if let Some(found) = facts.cgroup_driver.filter(|found| *found != driver) {
        problems.push(format!("its containerd has the cgroup driver {found} and the kubelet {driver}, so pods would keep restarting; set SystemdCgroup = {} in runc's options, and restart containerd", driver == "systemd"));
    }
    problems.extend(returning_swap(spec, cluster, facts));
    if facts.has_swap && fails_with_swap(spec, cluster) {
        problems.push(
            "it has swap; turn that off, or set failSwapOn: false in a KubeletConfiguration"
                .to_owned(),
        );
    }
    problems.extend(wrong_clock(facts));
    let mut ports = vec![KUBELET_PORT];
    if host.role == Role::ControlPlane {
        ports.push(spec.api_port);
        ports.extend(ETCD_PORTS);
    }
    let taken = ports
        .into_iter()
        .filter(|port| facts.listening.contains(port));
    problems.extend(taken.map(|port| format!("port {port} is taken; stop what listens there")));
    problems
}

pub(super) fn wrong_clock(facts: &Facts) -> Option<String> {
    let offset = facts.clock_offset_seconds.abs();
    (offset > LARGEST_CLOCK_OFFSET)
        .then(|| format!("its clock differs from this machine's by {offset} s; set both by NTP"))
}

/// What would switch swap on at the next boot, if the kubelet then refuses to start.
pub(super) fn returning_swap(
    spec: &Spec,
    cluster: Option<&Cluster>,
    facts: &Facts,
) -> Option<String> {
    let sources = Vec::from_iter(facts.boot_swap.iter().map(String::as_str)).join(", ");
    (!sources.is_empty() && fails_with_swap(spec, cluster)).then(|| {
        format!(
            "its next boot switches swap on, and the kubelet then fails; remove or mask {sources}"
        )
    })
}

pub(super) fn old_cgroups(spec: &Spec, facts: &Facts) -> Option<String> {
    let is_allowed = spec.version().minor < FIRST_WITHOUT_CGROUP_V1
        || kubelet_setting(spec, None, "failCgroupV1") == false;
    (facts.has_cgroup_v1 && !is_allowed).then(|| {
        format!(
            "it has cgroup v1, on which the kubelet of {} does not start; boot it with cgroup v2",
            spec.version()
        )
    })
}

pub(super) fn cgroup_driver(spec: &Spec, cluster: Option<&Cluster>) -> String {
    kubelet_setting(spec, cluster, "cgroupDriver")
        .as_str()
        .unwrap_or("systemd")
        .to_owned()
}

pub(super) fn fails_with_swap(spec: &Spec, cluster: Option<&Cluster>) -> bool {
    kubelet_setting(spec, cluster, "failSwapOn") != false
}

/// A joining host gets the cluster's settings, with the file's changes to them.
fn kubelet_setting(spec: &Spec, cluster: Option<&Cluster>, key: &str) -> Value {
    let wanted = &spec.settings.kubeadm;
    match cluster.filter(|cluster| cluster.kubelet.is_object()) {
        Some(cluster) => {
            let published = cluster
                .record
                .as_ref()
                .map_or(&[][..], |record| &record.published);
            settings::changed(KUBELET, &cluster.kubelet, published, wanted)[key].clone()
        }
        None => settings::document(wanted, KUBELET)[key].clone(),
    }
}

/// Those of the hosts in question that have the machine ID of another host, or of a Node that stays.
pub(super) fn clones(
    spec: &Spec,
    world: &World,
    is_in_question: impl Fn(&str) -> bool,
) -> Vec<Failure> {
    let nodes = world.cluster.iter().flat_map(|cluster| &cluster.nodes);
    let mut ids: BTreeMap<_, _> = nodes.map(|(name, node)| (name, &node.machine_id)).collect();
    let hosts = spec.hosts.iter().map(|host| &host.name);
    ids.extend(
        hosts
            .clone()
            .filter_map(|name| Some((name, &world.facts(name)?.machine_id))),
    );
    ids.retain(|name, id| !id.is_empty() && spec.removal(name).is_none());
    let failure = |host: &String| {
        let own = ids.get(host)?;
        let (other, _) = ids.iter().find(|(name, id)| **name != host && *id == own)?;
        let message = format!(
            "it has the machine ID of {other}; on the copy, empty /etc/machine-id, run `systemd-machine-id-setup`, and reboot"
        );
        Some(Failure::on(host, message))
    };
    hosts
        .filter(|host| is_in_question(host))
        .filter_map(failure)
        .collect()
}

fn is_newer(version: &str, than: &str) -> bool {
    let parse = semver::Version::parse;
    matches!((parse(version), parse(than)), (Ok(one), Ok(other)) if one.cmp_precedence(&other).is_gt())
}
