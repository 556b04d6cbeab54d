//! `cargo xtask lint`: the checks that are neither rustfmt's nor clippy's.

use std::env;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use moorline_testbed::programs;

use crate::cargo;

const TOOLS: [&str; 3] = [
    "actionlint=1.7.12",
    "cargo-deny=0.19.0",
    "shellcheck=0.11.0",
];

pub(crate) fn run() -> Result<()> {
    // actionlint looks for shellcheck on the PATH.
    let inherited = env::var_os("PATH").unwrap_or_default();
    let folders = [programs::conda(&TOOLS)?].into_iter();
    let path = env::join_paths(folders.chain(env::split_paths(&inherited)))?;
    let scripts = shell_scripts()?;
    let checks: [(&str, Vec<&str>); 3] = [
        ("actionlint", Vec::new()),
        ("shellcheck", scripts.iter().map(String::as_str).collect()),
        (
            "cargo-deny",
            vec![
                "--locked",
                "check",
                "--hide-inclusion-graph",
                "bans",
                "licenses",
                "sources",
            ],
        ),
    ];
    let mut failed = Vec::new();
    for (program, arguments) in checks {
        let status = Command::new(program)
            .args(arguments)
            .env("PATH", &path)
            .current_dir(cargo::workspace())
            .status()
            .with_context(|| format!("cannot run {program}"))?;
        failed.extend((!status.success()).then_some(program));
    }
    ensure!(failed.is_empty(), "{} found faults", failed.join(" and "));
    Ok(())
}

fn shell_scripts() -> Result<Vec<String>> {
    let listed = Command::new("git")
        .args(["ls-files", "-z"])
        .current_dir(cargo::workspace())
        .output()?;
    ensure!(listed.status.success(), "run this in a git checkout");
    let is_script = |name: &&str| {
        let text = fs::read_to_string(cargo::workspace().join(name)).unwrap_or_default();
        let first = text.lines().next().unwrap_or_default();
        name.ends_with(".sh") || (first.starts_with("#!/") && first.ends_with("sh"))
    };
    let names = String::from_utf8(listed.stdout)?;
    Ok(names
        .split('\0')
        .filter(is_script)
        .map(str::to_owned)
        .collect())
}
