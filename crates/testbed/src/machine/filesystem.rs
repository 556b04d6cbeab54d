//! A machine's mounts. All of this runs on a thread inside its mount namespace.

use std::env::set_current_dir;
use std::ffi::CString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount_bind, mount_change, mount_remount,
    unmount,
};

use super::Blueprint;
use super::cgroups::{self, Cgroups};

/// A kubelet sets these for the whole host, unless it finds them set. It is shown plain files.
const PRETENDED_SETTINGS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];
const DEVICES: [&str; 7] = [
    "null", "zero", "full", "random", "urandom", "tty", "net/tun",
];

/// Builds the root filesystem under `folder`, and makes it the namespace's root.
pub(super) fn assemble(folder: &Path, blueprint: &Blueprint, cgroups: &Cgroups) -> Result<()> {
    let memory = folder.join("memory");
    mount("tmpfs", &memory, "mode=755")?;
    let store = blueprint.disk.as_ref().unwrap_or(&memory);
    let root = memory.join("root");
    let upper = store.join("upper");
    // A volatile overlay refuses the work folder of an earlier one.
    let work = store.join(crate::unique_name("work"));
    fs::create_dir_all(&upper)?;
    fs::create_dir(&work)?;
    let layers: Vec<_> = blueprint
        .layers
        .iter()
        .map(|layer| layer.display().to_string())
        .collect();
    let options = format!(
        "lowerdir={},upperdir={},workdir={},volatile",
        layers.join(":"),
        upper.display(),
        work.display()
    );
    mount("overlay", &root, &options)?;
    set_current_dir(&root)?;

    mount_proc(&memory)?;
    mount("sysfs", "sys", "")?;
    make_read_only("sys")?;
    mount_cgroups(cgroups)?;
    mount_devices(&folder.join("console.log"))?;
    mount("tmpfs", "run", "mode=755")?;
    mount("tmpfs", "tmp", "mode=1777")?;
    for folder in &blueprint.scratch {
        let kept = store.join("scratch").join(inside(folder));
        fs::create_dir_all(&kept)?;
        bind(kept, inside(folder))?;
    }
    for (ours, theirs) in &blueprint.shares {
        bind(ours, inside(theirs))?;
        make_read_only(inside(theirs))?;
    }

    fs::create_dir(".old")?;
    rustix::process::pivot_root(".", ".old").context("cannot pivot the root")?;
    unmount("/.old", UnmountFlags::DETACH)?;
    fs::remove_dir("/.old")?;
    Ok(mount_change(
        "/",
        MountPropagationFlags::SHARED | MountPropagationFlags::REC,
    )?)
}

/// Of the kernel's settings only `net`, which is per namespace, stays writable.
fn mount_proc(memory: &Path) -> Result<()> {
    bind("/proc", "proc")?;
    bind("/proc/sys", "proc/sys")?;
    bind("/proc/sys/net", "proc/sys/net")?;
    make_read_only("proc/sys")?;
    if Path::new("proc/sysrq-trigger").exists() {
        bind("/dev/null", "proc/sysrq-trigger")?;
    }
    for (setting, value) in PRETENDED_SETTINGS {
        let file = memory.join(setting.replace('/', "."));
        fs::write(&file, format!("{value}\n"))?;
        bind(&file, Path::new("proc/sys").join(setting))?;
    }
    Ok(())
}

fn mount_cgroups(cgroups: &Cgroups) -> Result<()> {
    let root = inside(Path::new(cgroups::ROOT));
    if let Some(cgroup) = cgroups.unified() {
        return bind(&cgroup.folder, root);
    }
    mount("tmpfs", &root, "mode=755")?;
    for cgroup in &cgroups.0 {
        bind(&cgroup.folder, inside(&cgroup.mount))?;
    }
    // Such as `cpu`, for `cpu,cpuacct`.
    for entry in fs::read_dir(cgroups::ROOT)? {
        let path = entry?.path();
        if let Ok(target) = fs::read_link(&path) {
            symlink(target, inside(&path))?;
        }
    }
    // Or systemd would mount further hierarchies, which exist for the whole host.
    make_read_only(root)
}

fn mount_devices(console: &Path) -> Result<()> {
    mount("tmpfs", "dev", "mode=755")?;
    mount("tmpfs", "dev/shm", "mode=1777")?;
    mount("devpts", "dev/pts", "newinstance,ptmxmode=0666,mode=620")?;
    fs::create_dir("dev/net")?;
    for device in DEVICES.map(|name| Path::new("/dev").join(name)) {
        if device.exists() {
            bind(&device, inside(&device))?;
        }
    }
    bind(console, "dev/console")?;
    for (link, target) in [
        ("ptmx", "pts/ptmx"),
        ("kmsg", "null"),
        ("fd", "/proc/self/fd"),
        ("stdin", "fd/0"),
        ("stdout", "fd/1"),
        ("stderr", "fd/2"),
    ] {
        symlink(target, Path::new("dev").join(link))?;
    }
    Ok(())
}

/// A path of the machine's, as seen from its root-to-be.
fn inside(path: &Path) -> PathBuf {
    path.strip_prefix("/").unwrap_or(path).to_owned()
}

fn mount(kind: &str, target: impl AsRef<Path>, options: &str) -> Result<()> {
    let target = target.as_ref();
    fs::create_dir_all(target)?;
    rustix::mount::mount(
        kind,
        target,
        kind,
        MountFlags::empty(),
        CString::new(options)?.as_c_str(),
    )
    .with_context(|| format!("cannot mount {kind} on {}", target.display()))
}

fn bind(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
    let (source, target) = (source.as_ref(), target.as_ref());
    if source.is_dir() {
        fs::create_dir_all(target)?;
    } else if !target.exists() {
        fs::create_dir_all(target.parent().context("no folder")?)?;
        fs::write(target, "")?;
    }
    mount_bind(source, target)
        .with_context(|| format!("cannot bind {} to {}", source.display(), target.display()))
}

/// Changes this one mount, not the filesystem behind it.
fn make_read_only(target: impl AsRef<Path>) -> Result<()> {
    Ok(mount_remount(
        target.as_ref(),
        MountFlags::BIND | MountFlags::RDONLY,
        "",
    )?)
}
