//! `cargo xtask cluster`.

use std::path::PathBuf;

use anyhow::Result;
use moorline_testbed::{ControlPlane, Options};

/// Runs until a signal ends the process, upon which the test bed cleans up after itself.
pub(crate) fn run(folder: Option<PathBuf>) -> Result<()> {
    let cluster = ControlPlane::start(Options {
        folder,
        ..Options::default()
    })?;
    println!("export MOORLINE_TESTBED={}", cluster.folder().display());
    println!("export KUBECONFIG={}", cluster.kubeconfig().display());
    println!(
        "# Ready. Ctrl-C or `kill {}` removes it.",
        std::process::id()
    );
    loop {
        std::thread::park();
    }
}
