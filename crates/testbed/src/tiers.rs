//! Tests that need more than a control plane, and what happens where they cannot run.

use std::env;
use std::io::Write;

use anyhow::Result;

use crate::cluster::Cluster;
use crate::wait::must;

/// The process's cluster with a real kubelet on its one node, `node-1`. `None` means that the
/// test is [`skipped`], and should return.
#[track_caller]
pub fn real_kubelet() -> Option<&'static Cluster> {
    (!skipped("kubelet")).then(|| must(real_cluster()))
}

/// A new network for hosts that run systemd. `None` means that the test is [`skipped`].
#[cfg(target_os = "linux")]
#[track_caller]
pub fn systemd_hosts() -> Option<crate::hosts::Lan> {
    (!skipped("hosts")).then(|| must(crate::hosts::Lan::create()))
}

/// A new network for hosts that are ready for kubeadm. `None` means that the test is [`skipped`].
#[cfg(target_os = "linux")]
#[track_caller]
pub fn kubeadm_hosts() -> Option<crate::hosts::KubeadmLan> {
    (!skipped("hosts")).then(|| must(crate::hosts::KubeadmLan::create()))
}

/// Whether the calling test must do without a tier: because `MOORLINE_SKIP` lists it, or because
/// it needs root on Linux. If so this names the test on standard error, or panics in CI.
#[track_caller]
pub fn skipped(need: &str) -> bool {
    let listed =
        env::var("MOORLINE_SKIP").is_ok_and(|list| list.split(',').any(|name| name == need));
    let skipped = listed || (["kubelet", "qemu", "hosts"].contains(&need) && !is_linux_root());
    if skipped {
        assert!(
            !is_ci(),
            "the {need} tier cannot run here, and CI may not skip it"
        );
        announce(&format!("the {need} tier"));
    }
    skipped
}

/// Something of Kubernetes that the oldest supported server lacks, and a version from which it is on by default.
#[derive(Clone, Copy)]
pub struct Feature(pub &'static str, pub (u32, u32));

pub const CLAIM_RETENTION: Feature = Feature("a StatefulSet's claim retention", (1, 27));
pub const SIDECARS: Feature = Feature("sidecar containers", (1, 29));
pub const ADMISSION_POLICIES: Feature = Feature("admission policies", (1, 30));
pub const NULLS_LEFT_OUT: Feature = Feature("a kubectl that leaves nulls out", (1, 31));
pub const RESIZE_STATUS: Feature = Feature("a claim's allocatedResourceStatuses", (1, 32));
/// 1.25 goes past such a node. The versions between have not been tried.
pub const DEAD_NODES_COUNT: Feature = Feature("a DaemonSet that waits for a dead node", (1, 34));

/// Whether the control plane is too old for the calling test, or a part of it. If so this names the test on
/// standard error.
#[track_caller]
pub fn server_lacks(Feature(name, since): Feature) -> bool {
    let lacks = must(crate::programs::server_version()) < since;
    if lacks {
        announce(&format!("{name} before Kubernetes {}.{}", since.0, since.1));
    }
    lacks
}

fn announce(lack: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    // Written directly, because the harness hides what a passing test prints.
    let _ = writeln!(std::io::stderr(), "skipped, for lack of {lack}: {test}");
}

pub fn is_ci() -> bool {
    env::var("CI").is_ok_and(|value| value == "true" || value == "1")
}

pub fn is_linux_root() -> bool {
    cfg!(target_os = "linux") && rustix::process::geteuid().is_root()
}

/// Puts what the real kubelet needs in the cache, or says why it cannot run here.
pub fn install_kubelet() -> Result<()> {
    anyhow::ensure!(is_linux_root(), "it needs root on Linux");
    #[cfg(target_os = "linux")]
    crate::real::install()?;
    Ok(())
}

/// Puts the hosts' root filesystem and CoreDNS in the cache, or says why they cannot run here.
pub fn install_hosts() -> Result<()> {
    anyhow::ensure!(is_linux_root(), "it needs root on Linux");
    #[cfg(target_os = "linux")]
    crate::hosts::install().and_then(|_| crate::programs::coredns())?;
    Ok(())
}

/// Puts the virtual machine's kernel and disk in the cache, or says why it cannot run here.
pub fn install_qemu() -> Result<()> {
    anyhow::ensure!(is_linux_root(), "it needs root on Linux");
    #[cfg(target_os = "linux")]
    crate::qemu::install()?;
    Ok(())
}

#[cfg(target_os = "linux")]
fn real_cluster() -> Result<&'static Cluster, &'static anyhow::Error> {
    use crate::real::RealCluster;
    static REAL: std::sync::OnceLock<Result<RealCluster>> = std::sync::OnceLock::new();
    REAL.get_or_init(RealCluster::start)
        .as_ref()
        .map(RealCluster::cluster)
}

#[cfg(not(target_os = "linux"))]
fn real_cluster() -> Result<&'static Cluster> {
    anyhow::bail!("a real kubelet needs Linux")
}
