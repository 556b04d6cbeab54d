//! `cargo xtask soak`: the seeded fault test, with many seeds.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use moorline_testbed::programs;

use crate::test;

const SEEDED_TEST: &str = "faults::seeded";

#[derive(Args)]
pub(crate) struct Arguments {
    /// Each is five runs of moorline
    #[arg(long, default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
    seeds: u32,
    /// How many seeds run side by side
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u32).range(1..))]
    at_once: u32,
    /// A moorline to test instead of the debug build, such as a release
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let mut soak = test::of_the_binary();
    if let Some(program) = &arguments.program {
        let found = program.canonicalize();
        let found = found.with_context(|| format!("cannot find {}", program.display()))?;
        soak.env("MOORLINE_FAULT_PROGRAM", found);
    }
    programs::kubernetes()?;
    programs::helm()?;
    // A filter that matches nothing would pass.
    ensure!(
        !test::names(&[SEEDED_TEST.to_owned()])?.is_empty(),
        "found no test named {SEEDED_TEST}"
    );
    soak.args([SEEDED_TEST, "--nocapture"])
        .env_remove("MOORLINE_FAULT_SEED")
        .env("MOORLINE_FAULT_SEEDS", arguments.seeds.to_string())
        .env("MOORLINE_FAULT_AT_ONCE", arguments.at_once.to_string());
    ensure!(soak.status()?.success(), "the soak failed");
    println!("All {} seeds passed", arguments.seeds);
    Ok(())
}
