//! `cargo xtask bench`: Moorline, kubectl, Helm and a floor, in turn on one control plane.

mod app;
mod cases;
mod contender;
pub(crate) mod floor;
mod input;
#[cfg(target_os = "linux")]
mod kubeadm;
pub(crate) mod measure;
#[cfg(target_os = "linux")]
mod mesh;
mod placement;
mod project;
mod results;
#[cfg(target_os = "linux")]
mod units;

use std::process::Command;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use moorline_testbed::programs;

use crate::{cargo, dist};
use contender::{Bench, Tool};
use results::Results;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Run only these parts
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Part>,
    /// How many runs each median is taken from
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The same for 10,000 objects, where a run takes a minute
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    slow_rounds: u32,
    /// Leave out kubectl and Helm, for tuning
    #[arg(long)]
    no_peers: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, ValueEnum)]
enum Part {
    /// 10 objects
    Small,
    /// The time from the last pod's readiness to the exit
    Exit,
    /// A chart of 100 objects, beside Helm and beside its rendering alone
    Chart,
    /// 1,000 objects
    Large,
    /// 100 objects with 50 ms of added round trip
    Distant,
    /// 10 objects among 5,000 foreign pods, 5,000 foreign Secrets and 200 CRDs
    Crowded,
    /// 20 chart releases of 50 objects from one file, beside helmfile
    Project,
    /// 200 such releases
    LargeProject,
    /// Choosing the nodes of 5,000 host units among 1,000
    Placement,
    /// The memory for reading 100,000 objects
    Input,
    /// 10,000 objects
    Huge,
    /// Three control planes and a worker, beside kubeadm alone; needs root, and runs only if named
    #[cfg(target_os = "linux")]
    Cluster,
    /// The same hosts, upgraded by a minor version; needs root, and runs only if named
    #[cfg(target_os = "linux")]
    Upgrade,
    /// The pod network: throughput, the delay of a change, and 5,000 peers. Needs root
    #[cfg(target_os = "linux")]
    Mesh,
    /// Host units on three hosts with systemd; needs root
    #[cfg(target_os = "linux")]
    Units,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    // The floor and the stand-in kubelet's pods run in this program, so it must be optimised too.
    let has_pods =
        arguments.only.is_empty() || arguments.only.iter().any(|part| *part <= Part::Huge);
    if cfg!(debug_assertions) && has_pods {
        let [optimised] = cargo::build(["xtask"], "tool")?;
        let status = Command::new(optimised)
            .args(std::env::args_os().skip(1))
            .status()?;
        ensure!(status.success(), "the benchmark failed");
        return Ok(());
    }
    let moorline = dist::release_program()?;
    let (tools, helm) = match arguments.no_peers || !has_pods {
        true => (vec![Tool::Moorline, Tool::Floor], None),
        false => (
            vec![Tool::Moorline, Tool::Kubectl, Tool::Helm, Tool::Floor],
            Some(programs::helm()?),
        ),
    };
    let all = [&tools[..], &[Tool::MoorlineByDefault]].concat();
    let mut results = Results::default();
    let rounds = arguments.rounds;
    for part in Part::value_variants()
        .iter()
        .filter(|part| arguments.only.is_empty() || arguments.only.contains(part))
    {
        #[cfg(target_os = "linux")]
        if *part == Part::Mesh {
            mesh::run(&moorline, rounds)?;
            continue;
        }
        #[cfg(target_os = "linux")]
        if matches!(part, Part::Cluster | Part::Upgrade) {
            match part {
                _ if arguments.only.is_empty() => {}
                Part::Cluster => kubeadm::run(&moorline, rounds)?,
                _ => kubeadm::run_upgrade(&moorline, rounds)?,
            }
            continue;
        }
        if *part == Part::Placement {
            println!("{}", placement::run(rounds)?);
            continue;
        }
        if matches!(part, Part::Project | Part::LargeProject) {
            let all = [
                Tool::Moorline,
                Tool::MoorlineWithLookup,
                Tool::FloorWithDryRuns,
                Tool::Helmfile,
            ];
            let (tools, case, rounds) = match part {
                Part::Project => (
                    &all[..all.len() - usize::from(arguments.no_peers)],
                    cases::PROJECT,
                    rounds,
                ),
                _ => (&all[..1], cases::LARGE_PROJECT, arguments.slow_rounds),
            };
            project::run(&moorline, tools, case, rounds, &mut results)?;
            continue;
        }
        let cluster = contender::control_plane()?;
        let bench = Bench::on(&cluster, &moorline, helm.clone());
        match part {
            #[cfg(target_os = "linux")]
            Part::Mesh | Part::Cluster | Part::Upgrade => {}
            Part::Project | Part::LargeProject | Part::Placement => {}
            Part::Small => cases::compare(&bench, &all, cases::SMALL, rounds, &mut results)?,
            Part::Exit => cases::exit_delay(&bench, rounds, &mut results)?,
            Part::Chart => {
                let tools = [Tool::MoorlineWithChart, Tool::Helm, Tool::HelmRendering];
                let bench = Bench {
                    helm: Some(programs::helm()?),
                    ..bench
                };
                cases::compare(&bench, &tools, cases::CHART, rounds, &mut results)?;
            }
            Part::Large => cases::compare(&bench, &all, cases::LARGE, rounds, &mut results)?,
            Part::Distant => cases::distant(&bench, &tools, rounds, &mut results)?,
            Part::Crowded => cases::crowded(&bench, rounds, &mut results)?,
            #[cfg(target_os = "linux")]
            Part::Units => println!("{}", units::run(&cluster, &moorline, rounds)?),
            Part::Input => println!("{}", input::run(&bench)?),
            Part::Huge => cases::compare(
                &bench,
                &[Tool::Moorline],
                cases::HUGE,
                arguments.slow_rounds,
                &mut results,
            )?,
        }
    }
    if has_pods {
        println!("\n{}\n{}", results.figures(), results.ratios());
    }
    Ok(())
}
