//! Project tasks, run as `cargo xtask TASK`.

#![expect(clippy::print_stdout, reason = "a developer's command-line tool")]

mod bench;
mod cargo;
mod cluster;
mod demo;
mod dist;
mod fuzz;
mod lint;
mod macos;
mod picture;
mod score;
mod soak;
mod stories;
mod test;
mod versions;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

/// Tasks for working on Moorline.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Deploy an example to a throwaway cluster, then a broken revision of it
    Demo {
        /// Leave the cluster running afterwards
        #[arg(long)]
        keep: bool,
    },
    /// Install what the tests need, and run them all
    Test {
        /// Passed to each test binary, such as a part of a test's name
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        filter: Vec<String>,
    },
    /// Run the seeded fault test with many seeds
    Soak(soak::Arguments),
    /// Run the deploy tests against the oldest and the newest Kubernetes
    Versions(versions::Arguments),
    /// Upgrade, change, rescue and restore clusters of real kubeadm hosts
    Stories {
        /// The start of one story's name
        #[arg(default_value = "")]
        name: String,
    },
    /// Check the workflows, the shell scripts, and the dependencies' licences and duplicates
    Lint,
    /// Type-check the program for macOS
    Macos,
    /// Fuzz the parsers
    Fuzz(fuzz::Arguments),
    /// Build the tarball, the Debian package and the image
    Dist(dist::Arguments),
    /// Draw the README's picture from a real deploy that fails
    Picture {
        /// A program named moorline, to use instead of building one
        program: Option<PathBuf>,
    },
    /// Measure Moorline beside kubectl and Helm
    Bench(bench::Arguments),
    /// Count the verdicts on labelled custom resources
    Score(score::Arguments),
    #[command(hide = true)]
    Measure { command: Vec<OsString> },
    #[command(hide = true)]
    Floor {
        /// Separated by commas; each gets all the objects
        namespaces: String,
        objects: PathBuf,
        #[arg(long)]
        dry_runs: bool,
        #[arg(long, env = "KUBECONFIG")]
        kubeconfig: PathBuf,
    },
    /// Keep a throwaway cluster alive until interrupted, for tests to share
    Cluster {
        /// Where to keep its state; must not exist, and is removed at the end
        #[arg(long)]
        folder: Option<PathBuf>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo { keep } => demo::run(keep),
        Task::Test { filter } => test::run(&filter),
        Task::Soak(arguments) => soak::run(&arguments),
        Task::Versions(arguments) => versions::run(&arguments),
        Task::Stories { name } => stories::run(&name),
        Task::Lint => lint::run(),
        Task::Macos => macos::run(),
        Task::Fuzz(arguments) => fuzz::run(&arguments),
        Task::Dist(arguments) => dist::run(&arguments),
        Task::Picture { program } => picture::run(program),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::Score(arguments) => score::run(arguments),
        Task::Measure { command } => bench::measure::run(&command),
        Task::Floor {
            namespaces,
            objects,
            dry_runs,
            kubeconfig,
        } => bench::floor::run(&kubeconfig, &namespaces, &objects, dry_runs),
        Task::Cluster { folder } => cluster::run(folder),
    }
}
