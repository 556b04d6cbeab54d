//! Installs and uses each file of `cargo xtask dist`: those in `MOORLINE_DIST`, or else new ones.

#![cfg(test)]
#![cfg(target_os = "linux")]

mod artefacts {
    mod arm64;
    mod deb;
    mod image;
    mod tarball;
}

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use moorline_testbed::tiers;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The file of the release for this processor whose name ends so. `None` means that the test is skipped.
fn artefact(ending: &str) -> Option<PathBuf> {
    let processor = match ending {
        "SHA256SUMS" => "",
        ".deb" if cfg!(target_arch = "aarch64") => "arm64",
        ".deb" => "amd64",
        _ => env::consts::ARCH,
    };
    file_ending(&format!("{processor}{ending}"))
}

fn file_ending(ending: &str) -> Option<PathBuf> {
    static FOLDER: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    if tiers::skipped("dist") {
        return None;
    }
    let folder = FOLDER
        .get_or_init(|| env::var_os("MOORLINE_DIST").map_or_else(build, |given| Ok(given.into())))
        .as_ref()
        .unwrap_or_else(|complaint| panic!("{complaint}"));
    let mut paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let found = paths.find(|path| path.to_str().unwrap().ends_with(ending));
    Some(found.expect(ending))
}

fn build() -> Result<PathBuf, String> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dist");
    let _ = fs::remove_dir_all(&folder);
    let built = Command::new(env!("CARGO_BIN_EXE_xtask"))
        .args(["dist", "--profile", "dev", "--folder"])
        .arg(&folder)
        .output()
        .unwrap();
    match built.status.success() {
        true => Ok(folder),
        false => Err(String::from_utf8_lossy(&built.stderr).into_owned()),
    }
}

/// All that a command prints, on either stream. It must succeed.
#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}\n{text}");
    text
}
