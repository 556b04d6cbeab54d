//! Running cargo in this workspace.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub(crate) fn workspace() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.ancestors().nth(2).unwrap_or(xtask)
}

pub(crate) fn command() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace());
    // `cargo run` set these for us. Some build scripts watch them, and would run again each time
    // that one switched between `cargo xtask` and plain cargo.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Builds these binaries in a cargo profile, and gives their paths.
pub(crate) fn build<const N: usize>(names: [&str; N], profile: &str) -> Result<[PathBuf; N]> {
    let mut build = command();
    build
        .args(["build", "--profile", profile])
        .args(names.iter().flat_map(|name| ["--bin", name]));
    executables(&mut build, names)
}

/// The target that cargo builds for by default, such as `x86_64-unknown-linux-gnu`.
pub(crate) fn host() -> Result<String> {
    let version = command().args(["--version", "--verbose"]).output()?.stdout;
    String::from_utf8(version)?
        .lines()
        .find_map(|line| Some(line.strip_prefix("host: ")?.to_owned()))
        .context("cargo named no host")
}

/// Has rustup fetch the standard library of a target, unless the toolchain has it.
pub(crate) fn add_target(target: &str) -> Result<()> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    rustc.args(["--print", "target-libdir", "--target", target]);
    let folder = rustc.current_dir(workspace()).output()?.stdout;
    if Path::new(String::from_utf8(folder)?.trim()).is_dir() {
        return Ok(());
    }
    let mut rustup = Command::new("rustup");
    rustup
        .args(["target", "add", target])
        .current_dir(workspace());
    ensure!(
        rustup.status().is_ok_and(|status| status.success()),
        "rustup could not add {target}; put a toolchain that has it on the PATH"
    );
    Ok(())
}

/// Runs a build, and gives the paths of the binaries with these names.
pub(crate) fn executables<const N: usize>(
    build: &mut Command,
    packages: [&str; N],
) -> Result<[PathBuf; N]> {
    let output = build
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "the build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let messages: Vec<Value> = messages.map_while(Result::ok).collect();
    let paths = packages.iter().filter_map(|package| {
        let mut built = messages
            .iter()
            .filter(|message| message["target"]["name"] == *package);
        built.find_map(|message| message["executable"].as_str().map(PathBuf::from))
    });
    paths
        .collect::<Vec<_>>()
        .try_into()
        .ok()
        .context("cargo named no binary")
}
