//! Project tasks, run as `cargo xtask TASK`.

#![expect(clippy::print_stdout, reason = "a developer's command-line tool")]

mod cluster;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

/// Tasks for working on Moorline.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Keep a throwaway cluster alive until interrupted, for tests to share
    Cluster {
        /// Where to keep its state; must not exist, and is removed at the end
        #[arg(long)]
        folder: Option<PathBuf>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Cluster { folder } => cluster::run(folder),
    }
}
