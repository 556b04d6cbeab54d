//! One pass: observe, plan, reload at most once, start. A later pass judges the starts, so a slow
//! unit holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::time::Duration;

use moorline_agent::metrics::counter::Counter;
use moorline_agent::systemd::{self, Queued, Systemd, Verb};
use moorline_agent::{Daemon, Log, StateError, StateFile};
use moorline_hostunit::UnitName;

use super::Options;
use super::ledger::{self, Ledger};
use super::plan::{self, Attempt, Finding, Plan};
use super::sources::{Managed, SearchPath};
use super::survey::{self, Survey};
use crate::inspect::{self, Listing};
use crate::state::UnitState;
use crate::{Error, clock};

pub(super) struct Healer<'a> {
    options: &'a Options,
    log: Log,
    store: StateFile<Ledger>,
    /// The starts that have not been judged: when each was asked for, and its job or its refusal.
    attempts: BTreeMap<UnitName, (Duration, Result<Queued, String>)>,
    reloads: Counter,
    starts: Counter,
}

pub(super) struct Pass {
    pub(super) plan: Plan,
    pub(super) managed: Managed,
    pub(super) listing: Listing,
    /// Why it reloaded, or would have.
    pub(super) reload: Vec<String>,
    /// The units whose files are missing.
    pub(super) missing: Vec<UnitName>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Repair,
    /// Only judges the repairs that are under way.
    Verify,
    DryRun,
}

/// Another healer's pass can take as long as a reload.
const LOCK_PATIENCE: Duration = Duration::from_secs(120);

impl<'a> Healer<'a> {
    pub(super) fn new(options: &'a Options, daemon: &Daemon) -> Self {
        Self {
            options,
            log: daemon.log.clone(),
            store: StateFile::new(options.runtime_dir.join("repairs.json"), ledger::FORMAT),
            attempts: BTreeMap::new(),
            reloads: daemon.metric("heal_reloads", "Reloads of systemd"),
            starts: daemon.metric("heal_starts", "Starts and restarts of stuck units"),
        }
    }

    pub(super) fn is_starting(&self) -> bool {
        !self.attempts.is_empty()
    }

    pub(super) async fn pass(
        &mut self,
        systemd: &Systemd,
        path: &SearchPath,
        listed: &BTreeSet<UnitName>,
        mode: Mode,
    ) -> Result<Pass, Error> {
        let _lock = if mode == Mode::DryRun {
            None
        } else {
            Some(self.lock().await?)
        };
        let mut stored = self.store.load()?.unwrap_or_default();
        let mut ledger = stored.clone();
        let mut save = |ledger: &Ledger| match mode == Mode::DryRun || *ledger == stored {
            true => Ok(()),
            false => self.store.save(ledger).map(|()| stored.clone_from(ledger)),
        };

        // A job's result is taken before the list, which then shows at least what the job did.
        let attempts = self.attempts(systemd);
        let mut listing = inspect::list(systemd).await?;
        // A start is judged even while the command that named its unit has no answer.
        let listed = listed.iter().chain(attempts.keys()).cloned().collect();
        let managed = self.options.sources.resolve(&listed, &listing, path);
        let is_any_stuck = managed.units.iter().any(|name| {
            listing
                .get(name.as_str())
                .is_some_and(UnitState::is_not_found)
        });
        let survey = Survey {
            systemd,
            listing: &listing,
            path,
            managed: &managed.units,
            may_load: mode != Mode::DryRun || !is_any_stuck,
        };
        plan::note_stuck(&mut ledger, &managed.units, &listing, clock::now());
        for name in survey.held_back().await? {
            plan::owe(&mut ledger, &name, clock::now());
        }
        save(&ledger)?;

        let mut seen = survey.all(&ledger, &attempts).await?;
        let mut draft = ledger.clone();
        let mut plan = plan::plan(&seen, &mut draft, false, clock::now());
        let mut reload = Vec::new();
        if plan.reloads() && mode != Mode::Verify {
            reload.extend(
                plan.findings
                    .iter()
                    .filter_map(|(name, finding)| match finding {
                        Finding::Reload(why) => Some(format!("{name}: {why}")),
                        _ => None,
                    }),
            );
            for (name, repair) in draft
                .iter()
                .filter(|(_, repair)| repair.owed_since.is_some())
            {
                ledger.entry(name.clone()).or_default().owed_since = repair.owed_since;
            }
            // The reload also hides stuck units that the command has not been able to name yet.
            if self.options.sources.command.is_some() {
                let names = listing
                    .values()
                    .filter(|unit| unit.is_not_found())
                    .filter_map(|unit| UnitName::parse(&unit.name).ok());
                let present = names.filter(|name| path.find(name).is_some()).collect();
                plan::note_stuck(&mut ledger, &present, &listing, clock::now());
            }
            save(&ledger)?;
            if mode == Mode::DryRun {
                survey::assume_reload(&mut seen);
            } else {
                reload.iter().for_each(|why| self.log.info(why));
                self.log.info("reloading systemd");
                self.reloads.inc();
                systemd.reload().await?;
                listing = inspect::list(systemd).await?;
                seen = Survey {
                    systemd,
                    listing: &listing,
                    path,
                    managed: &managed.units,
                    may_load: true,
                }
                .all(&ledger, &attempts)
                .await?;
            }
            plan = plan::plan(&seen, &mut ledger, true, clock::now());
        } else {
            ledger = draft;
        }
        save(&ledger)?;

        self.attempts
            .retain(|name, _| plan.findings.get(name) == Some(&Finding::Starting));
        for (name, finding) in plan.findings.iter().filter(|_| mode == Mode::Repair) {
            if let Finding::Start { verb, why } = finding {
                self.log
                    .info(format_args!("{name}: starting it, because {why}"));
                self.start(systemd, name, *verb).await?;
            }
        }
        let lost_targets = seen
            .values()
            .filter_map(|seen| seen.lost_target.as_ref())
            .filter(|(_, file)| file.is_none());
        let missing = seen
            .iter()
            .filter(|(_, seen)| seen.unit.is_not_found() && seen.file.is_none())
            .map(|(name, _)| name.clone());
        let missing = missing
            .chain(lost_targets.filter_map(|(target, _)| UnitName::parse(target).ok()))
            .collect();
        Ok(Pass {
            plan,
            managed,
            listing,
            reload,
            missing,
        })
    }

    fn attempts(&self, systemd: &Systemd) -> BTreeMap<UnitName, Attempt> {
        let attempt = |(name, (at, job)): (&UnitName, &(Duration, Result<Queued, String>))| {
            let result = job
                .as_ref()
                .map_or_else(|refusal| Some(refusal.clone()), |job| systemd.result(job));
            (name.clone(), Attempt { at: *at, result })
        };
        self.attempts.iter().map(attempt).collect()
    }

    async fn start(&mut self, systemd: &Systemd, name: &UnitName, verb: Verb) -> Result<(), Error> {
        let at = clock::now();
        self.starts.inc();
        let queue = async {
            systemd.reset_failed(name.as_str()).await?;
            systemd.queue(verb, name.as_str()).await
        };
        let job = match queue.await {
            Ok(job) => Ok(job),
            Err(systemd::Error::Refused { message, .. }) => Err(message),
            Err(error) => return Err(error.into()),
        };
        self.attempts.insert(name.clone(), (at, job));
        Ok(())
    }

    /// Held for one pass, so that `--once` can run beside a daemon.
    async fn lock(&self) -> Result<File, StateError> {
        let path = self.options.runtime_dir.join("repairs.lock");
        moorline_agent::lock_within(&path, LOCK_PATIENCE).await
    }
}
