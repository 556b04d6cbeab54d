//! `cargo xtask versions`: the deploy tests, against the oldest and the newest Kubernetes.

use anyhow::{Result, ensure};
use clap::Args;
use moorline_testbed::programs::{self, NEWEST_KUBERNETES, OLDEST_KUBERNETES};

use crate::test;

/// The modules whose tests deploy to a control plane.
const MODULES: [&str; 10] = [
    "action::",
    "compatibility::",
    "faults::",
    "krane::",
    "manual::",
    "output::",
    "requests::",
    "sets::",
    "statsd::",
    "verdicts::",
];
/// These bring a Kubernetes of their own, or need none.
const OTHER_TIERS: [&str; 4] = ["dist", "hosts", "kubelet", "qemu"];

#[derive(Args)]
pub(crate) struct Arguments {
    /// Versions of conda-forge's kubernetes-server
    #[arg(long, value_delimiter = ',', default_values = [OLDEST_KUBERNETES, NEWEST_KUBERNETES])]
    kubernetes: Vec<String>,
    /// Parts of the names of the tests to run
    filter: Vec<String>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let (skipped, notices) = test::provide_all_but(&OTHER_TIERS)?;
    let mut names = test::names(&arguments.filter)?;
    names.retain(|name| MODULES.iter().any(|module| name.starts_with(module)));
    ensure!(!names.is_empty(), "found no such deploy test");
    let mut outcomes = Vec::new();
    for version in &arguments.kubernetes {
        println!("Testing against Kubernetes {version}");
        let mut tests = test::of_the_binary();
        tests
            .args(["--quiet", "--exact"])
            .args(&names)
            .env("MOORLINE_KUBE_BIN", programs::kubernetes_of(version)?)
            .env(
                "MOORLINE_SKIP",
                [&skipped[..], &OTHER_TIERS].concat().join(","),
            )
            .env_remove("MOORLINE_TESTBED")
            // It would forbid leaving those tiers out.
            .env_remove("CI");
        outcomes.push((version, tests.status()?.success()));
    }
    print!("{notices}");
    for (version, passed) in &outcomes {
        let outcome = if *passed { "passed" } else { "FAILED" };
        println!("Kubernetes {version}: {outcome}");
    }
    ensure!(outcomes.iter().all(|(_, passed)| *passed), "tests failed");
    Ok(())
}
