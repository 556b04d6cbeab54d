//! `cargo xtask macos`: type-checks the program for macOS, on any system.

use anyhow::{Result, ensure};

use crate::cargo;

const TARGET: &str = "aarch64-apple-darwin";

pub(crate) fn run() -> Result<()> {
    cargo::add_target(TARGET)?;
    let mut check = cargo::command();
    check
        .args(["clippy", "--locked", "--package", "moorline"])
        .args(["--target", TARGET, "--", "-D", "warnings"]);
    if cfg!(not(target_os = "macos")) {
        // ring and Prism compile C, which needs Apple's SDK. Nothing is linked, so it can be left undone.
        check.envs(["CC", "AR"].map(|tool| (format!("{tool}_{TARGET}"), "true")));
    }
    ensure!(check.status()?.success(), "the check for {TARGET} failed");
    println!("moorline type-checks for {TARGET}");
    Ok(())
}
