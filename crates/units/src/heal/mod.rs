//! `units heal`: repairs units that are stuck in `not-found`, and timers that have died.

mod command;
mod daemon;
mod ledger;
mod pass;
mod plan;
mod sources;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use moorline_agent::systemd::{Manager, Systemd};
use moorline_agent::{Daemon, Log};
use moorline_hostunit::UnitName;

use crate::{Error, clock};
pub use daemon::forever;
use pass::{Healer, Mode, Pass};
pub use plan::Finding;
use sources::SearchPath;
pub use sources::Sources;

pub struct Options {
    pub sources: Sources,
    pub manager: Manager,
    /// Where the list of repairs is kept. A boot must empty it.
    pub runtime_dir: PathBuf,
    pub command_limit: Duration,
    pub interval: Duration,
}

/// How a single run ended, or for a dry run, what it would do.
pub struct Outcome {
    pub findings: BTreeMap<UnitName, Finding>,
    /// Why systemd was reloaded; empty if it was not.
    pub reload: Vec<String>,
    /// The sources that could not be read.
    pub failures: Vec<String>,
}

/// Above the 90 s that systemd gives a start by default.
const START_LIMIT: Duration = Duration::from_secs(120);
/// Lets a burst of signals or file changes become one pass.
const GATHERING: Duration = Duration::from_millis(100);
/// For a start that was refused, or whose signal was lost.
const STARTING_POLL: Duration = Duration::from_millis(500);

/// Makes one pass, and waits for what it started.
pub async fn once(options: &Options, dry_run: bool, daemon: &Daemon) -> Result<Outcome, Error> {
    let systemd = Systemd::connect(options.manager).await?;
    let path = search_path(&systemd).await?;
    let listed = match &options.sources.command {
        Some(command) => command::run(command.clone(), options.command_limit).await,
        None => Ok(BTreeSet::new()),
    };
    let failure = listed.as_ref().err().cloned();
    let listed = listed.unwrap_or_default();
    let mut healer = Healer::new(options, daemon);
    let mut pass = healer
        .pass(
            &systemd,
            &path,
            &listed,
            if dry_run { Mode::DryRun } else { Mode::Repair },
        )
        .await?;
    let reload = std::mem::take(&mut pass.reload);
    let deadline = clock::now() + START_LIMIT;
    // A unit that has failed our start may be forgotten by systemd, and then looks merely stopped.
    let mut failed = BTreeMap::new();
    while healer.is_starting() && clock::now() < deadline {
        announce_healed(&pass, &daemon.log);
        failed.extend(
            pass.plan
                .findings
                .into_iter()
                .filter(|(_, finding)| matches!(finding, Finding::Unhealthy(_))),
        );
        let _ = tokio::time::timeout(STARTING_POLL, systemd.changes()).await;
        tokio::time::sleep(GATHERING).await;
        pass = healer.pass(&systemd, &path, &listed, Mode::Verify).await?;
        failed.retain(|name, _| !pass.listing.contains_key(name.as_str()));
    }
    if !dry_run {
        announce_healed(&pass, &daemon.log);
    }
    let mut findings = pass.plan.findings;
    findings.extend(failed);
    Ok(Outcome {
        findings,
        reload,
        failures: failure.into_iter().chain(pass.managed.failures).collect(),
    })
}

impl Finding {
    /// `None` for a healthy unit.
    pub fn complaint(&self) -> Option<&str> {
        match self {
            Self::Healthy | Self::Healed(_) => None,
            Self::Starting => Some("it is still starting"),
            Self::Reload(why) | Self::Start { why, .. } | Self::Unhealthy(why) => Some(why),
        }
    }
}

async fn search_path(systemd: &Systemd) -> Result<SearchPath, Error> {
    Ok(SearchPath(
        systemd
            .unit_path()
            .await?
            .into_iter()
            .map(PathBuf::from)
            .collect(),
    ))
}

fn announce_healed(pass: &Pass, log: &Log) {
    for (name, finding) in &pass.plan.findings {
        if let Finding::Healed(state) = finding {
            log.info(format_args!("{name}: healed; it is {state}"));
        }
    }
}
