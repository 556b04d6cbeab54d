//! `cargo xtask cluster`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use moorline_testbed::{Cluster, ControlPlane, Options};
use serde_json::json;

const ANNOUNCEMENT: &str = "export MOORLINE_TESTBED=";

/// Runs until a signal ends the process, upon which the test bed cleans up after itself.
pub(crate) fn run(folder: Option<PathBuf>) -> Result<()> {
    let cluster = ControlPlane::start(Options {
        folder,
        ..Options::default()
    })?;
    println!(
        "# Ready. Ctrl-C or `kill {}` removes it.",
        std::process::id()
    );
    println!("export KUBECONFIG={}", cluster.kubeconfig().display());
    // Last, because whoever waits for it then closes our output.
    println!("{ANNOUNCEMENT}{}", cluster.folder().display());
    loop {
        std::thread::park();
    }
}

/// A cluster kept by a process that outlives this one.
pub(crate) struct Detached {
    pub(crate) cluster: Cluster,
    pub(crate) process: u32,
}

impl Detached {
    pub(crate) fn start() -> Result<Self> {
        let mut keeper = Command::new(std::env::current_exe()?)
            .arg("cluster")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        for line in BufReader::new(keeper.stdout.take().context("no pipe")?).lines() {
            if let Some(folder) = line?.strip_prefix(ANNOUNCEMENT) {
                let cluster = Cluster::attach(Path::new(folder))?;
                return Ok(Self {
                    cluster,
                    process: keeper.id(),
                });
            }
        }
        bail!(
            "the cluster did not start\n{}",
            String::from_utf8_lossy(&keeper.wait_with_output()?.stderr)
        )
    }
}

/// One that stays, and in which pods can be created at once.
pub(crate) fn create_namespace(cluster: &Cluster, name: &str) {
    cluster.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
    cluster.wait_until(
        &format!("/api/v1/namespaces/{name}/serviceaccounts/default"),
        |_| true,
    );
}
