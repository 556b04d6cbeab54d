//! `units heal`: once, as a dry run, or as a daemon.

use std::path::PathBuf;

use moorline_agent::systemd::{Manager, Verb};
use moorline_agent::{Daemon, Log};
use moorline_units::heal::{self, Finding, Options, Outcome, Sources};

use crate::arguments::Format;
use crate::arguments::Heal;
use crate::commands::daemon;
use crate::output::line::{Line, render_all};
use crate::output::streams;

const NONE_MANAGED: &str =
    "no unit on this host is managed; name some with --unit, --unit-dir or --units-from";

pub(super) fn run(arguments: &Heal) -> u8 {
    let dry_run = arguments.dry_run == Some(true);
    if dry_run || arguments.once == Some(true) {
        return daemon::once(Format::Text, async |daemon| {
            once(&options(arguments)?, dry_run, daemon).await
        });
    }
    daemon::run(async |daemon| {
        let ended = daemon
            .run(
                arguments.listen.0,
                heal::forever(&options(arguments)?, daemon),
            )
            .await;
        ended.map(|_| 0).map_err(|error| error.to_string())
    })
}

async fn once(options: &Options, dry_run: bool, daemon: &Daemon) -> Result<u8, String> {
    let outcome = heal::once(options, dry_run, daemon)
        .await
        .map_err(|error| error.to_string())?;
    outcome
        .failures
        .iter()
        .for_each(|failure| daemon.log.error(failure));
    let code = if dry_run {
        print_plan(&outcome, &daemon.log)
    } else {
        conclude(&outcome, &daemon.log)
    };
    Ok(code.max((!outcome.failures.is_empty()).into()))
}

fn options(arguments: &Heal) -> Result<Options, String> {
    let (manager, runtime) = match arguments.user {
        Some(true) => {
            let runtime = std::env::var_os("XDG_RUNTIME_DIR").filter(|folder| !folder.is_empty());
            (
                Manager::User,
                runtime
                    .ok_or("--user needs XDG_RUNTIME_DIR; run it in a login session")?
                    .into(),
            )
        }
        _ => (Manager::System, PathBuf::from("/run")),
    };
    Ok(Options {
        sources: Sources::new(
            &arguments.unit,
            &arguments.unit_dir,
            arguments.units_from.as_deref(),
        )?,
        manager,
        runtime_dir: runtime.join("moorline-heal"),
        command_limit: arguments.command_timeout,
        interval: arguments.interval,
    })
}

fn print_plan(outcome: &Outcome, log: &Log) -> u8 {
    let mut lines = Vec::new();
    if !outcome.reload.is_empty() {
        lines.push(Line::plain("reload systemd"));
        lines.extend(
            outcome
                .reload
                .iter()
                .map(|why| Line::plain(format!("  {why}"))),
        );
    }
    for (name, finding) in &outcome.findings {
        match finding {
            Finding::Start {
                verb: Verb::Start,
                why,
            } => lines.push(Line::plain(format!("start {name}: {why}"))),
            Finding::Start { why, .. } => lines.push(Line::plain(format!("restart {name}: {why}"))),
            other => other
                .complaint()
                .into_iter()
                .for_each(|why| log.warn(format_args!("{name}: {why}"))),
        }
    }
    if outcome.findings.is_empty() {
        log.warn(NONE_MANAGED);
    }
    if lines.is_empty() {
        log.info(format_args!(
            "nothing to do (managed units: {})",
            outcome.findings.len()
        ));
    }
    streams::print_result(&render_all(&lines, false))
}

fn conclude(outcome: &Outcome, log: &Log) -> u8 {
    let mut unhealthy = 0;
    for (name, why) in outcome
        .findings
        .iter()
        .filter_map(|(name, finding)| Some((name, finding.complaint()?)))
    {
        log.error(format_args!("{name}: {why}"));
        unhealthy += 1;
    }
    match outcome.findings.len() {
        0 => log.warn(NONE_MANAGED),
        total => log.info(format_args!(
            "{} of {total} managed units healthy",
            total - unhealthy
        )),
    }
    (unhealthy > 0).into()
}
