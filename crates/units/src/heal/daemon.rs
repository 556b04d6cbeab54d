//! Heals for as long as it runs: on signals, on changed files, and at each resync.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use moorline_agent::metrics::gauge::Gauge;
use moorline_agent::systemd::Systemd;
use moorline_agent::{Daemon, Job, Log};
use moorline_hostunit::{Kind, UnitName};
use tokio::task::JoinSet;

use super::command::{self, Listed};
use super::pass::{Healer, Mode, Pass};
use super::sources::SearchPath;
use super::{Finding, GATHERING, Options, STARTING_POLL, announce_healed, search_path};
use crate::folders::Folders;
use crate::inspect::{self, Listing};
use crate::state::UnitState;
use crate::{Error, PASS_LIMIT, clock};

struct Watchman<'a> {
    options: &'a Options,
    healer: Healer<'a>,
    job: Job,
    log: Log,
    folders: Folders,
    /// The command while it runs, and then its answer until a pass has used it.
    asking: JoinSet<Listed>,
    answer: Option<Listed>,
    managed: Gauge,
    unhealthy: Gauge,
}

const TOPIC: &str = "healing";
const SOURCES_TOPIC: &str = "managed units";
/// A slower command gets a pass of its own when it ends, and holds up no other source.
const COMMAND_WAIT: Duration = Duration::from_secs(1);
const COMMAND_RETRY: Duration = Duration::from_secs(10);
/// A missing file can appear behind a link or a new mount, where no watch sees it.
const MISSING_POLL: Duration = Duration::from_millis(500);

pub async fn forever(options: &Options, daemon: &Daemon) -> Infallible {
    let mut watchman = Watchman {
        options,
        healer: Healer::new(options, daemon),
        job: daemon.job("heal"),
        log: daemon.log.clone(),
        folders: Folders::new(&daemon.log),
        asking: JoinSet::new(),
        answer: None,
        managed: daemon.metric("heal_managed_units", "Units that are looked after"),
        unhealthy: daemon.metric(
            "heal_unhealthy_units",
            "Managed units that could not be healed",
        ),
    };
    loop {
        let Err(error) = watchman.serve().await;
        watchman.log.problem(TOPIC, &error);
        watchman.job.set_health(Some(error.to_string()));
        watchman.answer = None;
        tokio::time::sleep(error.pause()).await;
    }
}

impl Watchman<'_> {
    /// For as long as one connection lasts.
    async fn serve(&mut self) -> Result<Infallible, Error> {
        let systemd = Systemd::connect(self.options.manager).await?;
        let path = search_path(&systemd).await?;
        // systemd's own output there follows each reload and each login.
        let is_written_by_hand = |folder: &&std::path::PathBuf| {
            !folder.file_name().is_some_and(|name| {
                name == "transient" || name.as_encoded_bytes().starts_with(b"generator")
            })
        };
        loop {
            self.folders.watch(
                path.0
                    .iter()
                    .filter(is_written_by_hand)
                    .chain(&self.options.sources.folders)
                    .cloned(),
            );
            self.folders.take_changes();
            let busy = self.job.busy(PASS_LIMIT);
            let listed = self.ask().await;
            let failure = listed
                .as_ref()
                .and_then(|listed| listed.as_ref().err())
                .cloned();
            let is_complete = listed.is_some();
            let listed = listed.and_then(Result::ok).unwrap_or_default();
            let pass = self
                .healer
                .pass(&systemd, &path, &listed, Mode::Repair)
                .await?;
            drop(busy);
            let resync = if failure.is_some() {
                COMMAND_RETRY.min(self.options.interval)
            } else {
                self.options.interval
            };
            self.tell(&pass, failure, is_complete);
            self.wait(&systemd, &path, &pass, resync).await?;
            tokio::time::sleep(GATHERING).await;
        }
    }

    /// `None` while the command runs. No earlier answer stands in, since this run may yet fail.
    async fn ask(&mut self) -> Option<Listed> {
        let Some(command) = &self.options.sources.command else {
            return Some(Ok(BTreeSet::new()));
        };
        if self.answer.is_some() || !self.asking.is_empty() {
            return self.answer.take();
        }
        self.asking
            .spawn(command::run(command.clone(), self.options.command_limit));
        tokio::time::timeout(COMMAND_WAIT, self.asking.join_next())
            .await
            .ok()??
            .ok()
    }

    fn tell(&self, pass: &Pass, failure: Option<String>, is_complete: bool) {
        self.log.resolved(TOPIC, "working again");
        announce_healed(pass, &self.log);
        let mut unhealthy = 0;
        for (name, finding) in &pass.plan.findings {
            match finding {
                Finding::Unhealthy(why) => {
                    unhealthy += 1;
                    self.log.problem(name.as_str(), why);
                }
                Finding::Healthy | Finding::Healed(_) => {
                    self.log.resolved(name.as_str(), "healthy again")
                }
                Finding::Reload(_) | Finding::Start { .. } | Finding::Starting => {}
            }
        }
        if !is_complete {
            return;
        }
        self.unhealthy.set(unhealthy);
        self.managed
            .set(pass.plan.findings.len().try_into().unwrap_or(i64::MAX));
        let failures =
            Vec::from_iter(failure.into_iter().chain(pass.managed.failures.clone())).join("; ");
        match failures.is_empty() {
            true => self.log.resolved(SOURCES_TOPIC, "known again"),
            false => self.log.problem(SOURCES_TOPIC, &failures),
        }
        self.job
            .set_health(Some(failures).filter(|failures| !failures.is_empty()));
    }

    /// Until another pass is due. A pass makes systemd send signals too, so those count only if the
    /// list of units has changed in a way that matters.
    async fn wait(
        &mut self,
        systemd: &Systemd,
        path: &SearchPath,
        pass: &Pass,
        resync: Duration,
    ) -> Result<(), Error> {
        let is_starting = self.healer.is_starting();
        let due = clock::now() + if is_starting { STARTING_POLL } else { resync };
        let due = pass.plan.recheck_at.into_iter().chain([due]).min();
        let before = self.signs(&pass.listing, &pass.managed.units);
        let mut poll = tokio::time::interval(MISSING_POLL);
        loop {
            tokio::select! {
                () = clock::sleep_until(due) => return Ok(()),
                () = self.folders.changed() => return Ok(()),
                Some(answer) = self.asking.join_next() => {
                    self.answer = answer.ok();
                    return Ok(());
                }
                _ = poll.tick(), if !pass.missing.is_empty() => if pass.missing.iter().any(|name| path.find(name).is_some()) {
                    return Ok(());
                },
                changes = systemd.changes() => {
                    let changes = changes?;
                    if changes.loaded || changes.reloaded || changes.units.iter().any(|name| self.may_manage(name, &pass.managed.units)) {
                        let _busy = self.job.busy(PASS_LIMIT);
                        tokio::time::sleep(GATHERING).await;
                        systemd.take_changes();
                        if self.signs(&inspect::list(systemd).await?, &pass.managed.units) != before {
                            return Ok(());
                        }
                    }
                }
            }
        }
    }

    /// Leaves out the comings and goings of healthy units, which would run the command without end.
    fn signs(&self, listing: &Listing, managed: &BTreeSet<UnitName>) -> Vec<(String, String)> {
        let sign = |unit: &moorline_agent::systemd::Unit| match Kind::of(&unit.name) {
            _ if unit.is_not_found() => Some(unit.states()),
            _ if !self.may_manage(&unit.name, managed) => None,
            Some(Kind::Timer) => Some(unit.states().replace("running", "waiting")),
            _ => (!unit.is_loaded() || unit.is_failed() || unit.is_restarting())
                .then(|| unit.states()),
        };
        listing
            .values()
            .filter_map(|unit| Some((unit.name.clone(), sign(unit)?)))
            .collect()
    }

    fn may_manage(&self, name: &str, managed: &BTreeSet<UnitName>) -> bool {
        self.options.sources.matches(name)
            || UnitName::parse(name).is_ok_and(|name| managed.contains(&name))
    }
}
