//! Finding or installing the programs that tests run.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

/// The newest on conda-forge, which tests use unless they are told otherwise.
pub const NEWEST_KUBERNETES: &str = "1.34.3";
/// The oldest there that Moorline supports.
pub const OLDEST_KUBERNETES: &str = "1.25.3";
const KUBERNETES_PROGRAMS: [&str; 5] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
];

/// The folder that holds etcd and the Kubernetes programs: `MOORLINE_KUBE_BIN`, or else the cache.
pub fn kubernetes() -> Result<PathBuf> {
    let folder = match setting("MOORLINE_KUBE_BIN") {
        Some(folder) => std::path::absolute(folder)?,
        None => kubernetes_of(NEWEST_KUBERNETES).map_err(|error| {
            anyhow::anyhow!(
                "{error:#} (or set MOORLINE_KUBE_BIN to a folder with {})",
                KUBERNETES_PROGRAMS.join(", ")
            )
        })?,
    };
    for program in KUBERNETES_PROGRAMS {
        ensure!(
            folder.join(program).is_file(),
            "{} has no {program}; add it, or point MOORLINE_KUBE_BIN elsewhere",
            folder.display()
        );
    }
    Ok(folder)
}

/// Such a folder in the cache, with this version from conda-forge.
pub fn kubernetes_of(version: &str) -> Result<PathBuf> {
    let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={version}"));
    conda(&[&server, &client, "etcd=3.4.16"])
}

/// The major and minor version of the API server in [`kubernetes`].
pub(crate) fn server_version() -> Result<(u32, u32)> {
    static KNOWN: OnceLock<(u32, u32)> = OnceLock::new();
    if let Some(version) = KNOWN.get() {
        return Ok(*version);
    }
    let said = run(Command::new(kubernetes()?.join("kube-apiserver")).arg("--version"))?;
    let mut numbers = said.trim_start_matches("Kubernetes v").split('.');
    let mut number = || numbers.next()?.parse().ok();
    let version = number().zip(number());
    let version = version.with_context(|| format!("kube-apiserver names no version: {said}"))?;
    Ok(*KNOWN.get_or_init(|| version))
}

/// The folder that holds `coredns`.
#[cfg(target_os = "linux")]
pub(crate) fn coredns() -> Result<PathBuf> {
    conda(&["coredns=1.8.4"])
}

/// The `bin` folder of a cached environment with these conda-forge packages, each `name=version`.
pub fn conda(packages: &[&str]) -> Result<PathBuf> {
    let name = packages.join("_").replace('=', "-");
    let prefix = cached(&name, |prefix, lock| {
        let installer = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find_map(on_path)
            .with_context(|| {
                format!(
                    "install micromamba, mamba or conda, to fetch {} from conda-forge",
                    packages.join(", ")
                )
            })?;
        run(Command::new(installer)
            .args(["create", "--yes", "--quiet", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(prefix)
            .args(packages)
            // An installer that outlives us keeps the lock until it has stopped writing.
            .stdin(lock.try_clone()?))
        .map(drop)
    })?;
    Ok(prefix.join("bin"))
}

/// The `helm` that Moorline is tested and measured beside.
pub fn helm() -> Result<PathBuf> {
    Ok(conda(&["kubernetes-helm=4.2.0"])?.join("helm"))
}

/// The older of the two major versions that render charts.
pub fn helm_3() -> Result<PathBuf> {
    Ok(conda(&["kubernetes-helm=3.19.0"])?.join("helm"))
}

/// Debian's OCI registry. It is unpacked and not installed, which would start it.
pub fn registry() -> Result<PathBuf> {
    let folder = cached("docker-registry", |folder, _| {
        fs::create_dir_all(folder)?;
        apt_get(folder, &["download", "docker-registry"])?;
        let unpack = ["-ec", "dpkg-deb --extract docker-registry_*.deb ."];
        run(Command::new("sh").args(unpack).current_dir(folder)).map(drop)
    })?;
    Ok(folder.join("usr/bin/docker-registry"))
}

/// Runs `apt-get` in `folder`, updating its lists and trying again if it fails.
pub fn apt_get(folder: &Path, arguments: &[&str]) -> Result<()> {
    let apt_get = |arguments: &[&str]| {
        run(Command::new("apt-get")
            .args(["--yes", "--quiet", "-o", "DPkg::Lock::Timeout=300"])
            .args(arguments)
            .current_dir(folder)
            .env("DEBIAN_FRONTEND", "noninteractive"))
    };
    apt_get(arguments)
        .or_else(|_| apt_get(&["update"]).and_then(|_| apt_get(arguments)))
        .map(drop)
}

/// Where `PATH` has this program.
pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// A command that runs in a network namespace, under the process id that it is started with.
pub(crate) fn in_network(namespace: &Path, program: &OsStr) -> Command {
    let mut command = Command::new(on_path("nsenter").unwrap_or_else(|| "nsenter".into()));
    command
        .arg(format!("--net={}", namespace.display()))
        .arg("--")
        .arg(program);
    command
}

/// A folder in the cache, which `build` creates unless an earlier call finished doing so.
pub(crate) fn cached(
    name: &str,
    build: impl FnOnce(&Path, &File) -> Result<()>,
) -> Result<PathBuf> {
    let cache = setting("XDG_CACHE_HOME")
        .or_else(|| Some(setting("HOME")?.join(".cache")))
        .context("set XDG_CACHE_HOME or HOME, so that the test bed has a cache")?
        .join("moorline");
    build_once(&cache, name, build)
}

fn build_once(
    cache: &Path,
    name: &str,
    build: impl FnOnce(&Path, &File) -> Result<()>,
) -> Result<PathBuf> {
    let folder = cache.join(name);
    let complete = folder.join(".complete");
    if complete.exists() {
        return Ok(folder);
    }
    fs::create_dir_all(cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;
    if !complete.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        build(&folder, &lock)?;
        fs::write(&complete, "")?;
    }
    Ok(folder)
}

/// Runs a command to its end, and gives its standard output.
pub(crate) fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(
        output.status.success(),
        "{program} failed ({}): {stdout}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(stdout)
}

/// The SHA-256 of `content`, in hexadecimal.
pub(crate) fn digest(content: impl AsRef<[u8]>) -> String {
    hex::encode(ring::digest::digest(
        &ring::digest::SHA256,
        content.as_ref(),
    ))
}

pub(crate) fn setting(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn an_interrupted_build_is_discarded_and_concurrent_callers_share_the_next() {
        let cache = tempfile::tempdir().unwrap();
        let interrupted = build_once(cache.path(), "tool", |folder, _| {
            fs::create_dir_all(folder.join("half"))?;
            anyhow::bail!("interrupted")
        });
        assert!(interrupted.is_err());
        let builds = AtomicUsize::new(0);
        let build = |folder: &Path, _: &File| {
            builds.fetch_add(1, Ordering::Relaxed);
            Ok(fs::create_dir(folder)?)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| build_once(cache.path(), "tool", build).unwrap());
            }
        });
        assert_eq!(builds.into_inner(), 1);
        assert!(!cache.path().join("tool/half").exists());
    }
}
