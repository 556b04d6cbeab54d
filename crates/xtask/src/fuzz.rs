//! `cargo xtask fuzz`: libFuzzer on the parsers, with the stable compiler.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use crate::cargo;

/// What `cargo fuzz` would pass, less the sanitizer, which needs a nightly compiler.
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares --cfg fuzzing";
const RENDER_CASES: &str = "crates/render/tests/render/cases";

#[derive(Args)]
pub(crate) struct Arguments {
    /// [default: all]
    targets: Vec<Target>,
    /// For each target
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Target {
    Duration,
    Ejson,
    Erb,
    Jsonpath,
    Unit,
    Yaml,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let folder = cargo::workspace().join("fuzz");
    let host = cargo::host()?;
    // Naming the target keeps the flags away from build scripts.
    let built = cargo::command()
        .args(["build", "--locked", "--profile", "fuzz"])
        .args(["--features", "targets,libfuzzer-sys/link_libfuzzer"])
        .args(["--target", &host, "--target-dir", "target"])
        .current_dir(&folder)
        .env("RUSTFLAGS", COVERAGE)
        .status()?;
    ensure!(built.success(), "the build failed");

    let targets = match &arguments.targets[..] {
        [] => Target::value_variants(),
        chosen => chosen,
    };
    let mut failed = Vec::new();
    for target in targets {
        let name = format!("{target:?}").to_lowercase();
        let corpus = folder.join("corpus").join(&name);
        fs::create_dir_all(&corpus)?;
        fs::create_dir_all(folder.join("artifacts"))?;
        for (number, seed) in seeds(*target, &name)?.iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed)?;
        }
        let status = Command::new(folder.join(format!("target/{host}/fuzz/{name}")))
            .arg(&corpus)
            .arg(format!("-max_total_time={}", arguments.seconds))
            .arg(format!("-artifact_prefix=artifacts/{name}-"))
            .args(["-max_len=1024", "-timeout=30", "-verbosity=0"])
            .args(["-dict=words.dict", "-print_funcs=0", "-print_final_stats=1"])
            .current_dir(&folder)
            .status()?;
        if !status.success() {
            failed.push(name);
        }
    }
    ensure!(
        failed.is_empty(),
        "{} failed; the inputs are in fuzz/artifacts",
        failed.join(", ")
    );
    println!("Nothing was found");
    Ok(())
}

fn seeds(target: Target, name: &str) -> Result<Vec<String>> {
    let read = |path: &Path| fs::read_to_string(cargo::workspace().join(path));
    let cases = |text: String| Vec::from_iter(text.split("\n====\n").map(str::to_owned));
    if target != Target::Erb {
        return Ok(cases(read(format!("fuzz/seeds/{name}.txt").as_ref())?));
    }
    let folder = Path::new(RENDER_CASES);
    let mut seeds = cases(read(&folder.join("templates.txt"))?);
    for file in ["expressions.txt", "mistakes.txt"] {
        let code = read(&folder.join(file))?;
        seeds.extend(code.lines().map(|line| format!("a: <%= {line} %>")));
    }
    Ok(seeds)
}
