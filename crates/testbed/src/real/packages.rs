//! What the real node is made of, kept in the cache.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::programs::{self, apt_get, cached, digest, run};

/// Unpacked, not installed: installing containerd would start a service on the host.
const DEBIAN_PACKAGES: [&str; 3] = ["containerd", "runc", "containernetworking-plugins"];
const PROGRAM_SOURCES: [(&str, &str); 2] = [
    ("bin/testbed-app.rs", include_str!("../bin/testbed-app.rs")),
    ("script.rs", include_str!("../script.rs")),
];

pub(crate) struct Packages {
    /// A root filesystem that lacks only `/usr`, with the container runtime in `/opt/runtime`.
    pub(super) root: PathBuf,
    /// The one program of every image.
    pub(super) program: PathBuf,
}

pub(crate) fn install() -> Result<Packages> {
    let kubernetes = programs::kubernetes()?;
    ensure!(
        kubernetes.join("kubelet").is_file(),
        "{} has no kubelet",
        kubernetes.display()
    );
    // The packages are built for the host's C library.
    let system = digest(fs::read("/etc/os-release")?);
    let root = cached(&format!("node-root-{system:.12}"), |root, _| {
        unpack_runtime(root)
    })
    .with_context(|| format!("cannot get {} with apt-get", DEBIAN_PACKAGES.join(", ")))?;
    let program = image_program()?;
    Ok(Packages { root, program })
}

pub(crate) fn image_program() -> Result<PathBuf> {
    let sources = digest(PROGRAM_SOURCES.map(|(_, text)| text).concat());
    let folder = cached(&format!("app-{sources:.12}"), |folder, _| {
        compile_program(folder)
    })?;
    Ok(folder.join("app"))
}

fn unpack_runtime(root: &Path) -> Result<()> {
    let runtime = root.join("opt/runtime");
    fs::create_dir_all(&runtime)?;
    for folder in ["bin", "sbin", "lib", "lib64"] {
        symlink(format!("usr/{folder}"), root.join(folder))?;
    }
    let downloads = tempfile::tempdir_in(root)?;
    apt_get(
        downloads.path(),
        &[&["download"], &DEBIAN_PACKAGES[..]].concat(),
    )?;
    for package in fs::read_dir(&downloads)? {
        run(Command::new("dpkg-deb")
            .arg("--extract")
            .arg(package?.path())
            .arg(&runtime))?;
    }
    Ok(())
}

/// Cargo cannot link one target statically, and an image has no libraries.
fn compile_program(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("bin"))?;
    for (name, text) in PROGRAM_SOURCES {
        fs::write(folder.join(name), text)?;
    }
    run(Command::new("rustc")
        .args([
            "--edition=2024",
            "-Ctarget-feature=+crt-static",
            "-Cstrip=symbols",
            "-o",
        ])
        .args([folder.join("app"), folder.join(PROGRAM_SOURCES[0].0)]))
    .map(drop)
}
