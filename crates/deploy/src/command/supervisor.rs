//! What every command runs under: the interrupt, the global timeout and the release's lock.

use std::cell::Cell;
use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures::future::join;
use moorline_api::{Acquisition, Error, Lock};
use moorline_plan::{Ending, Fault, FaultClass, Settings, Stopped, Target, digest};
use moorline_verdict::Timeouts;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::stop::Stop;
use crate::hooks::HookRunner;
use crate::site::{Site, failed_to, gate_of};
use crate::store::Store;
use crate::watch::{Tracker, attach_evidence};
use crate::{Event, Report, Session};

pub(super) struct Supervisor<'a> {
    pub(super) settings: &'a Settings,
    session: &'a Session,
    started: Instant,
    deadline: Option<Instant>,
    lock: Option<Lock>,
    /// A try for the lock that went out with the first request.
    claim: Cell<Option<JoinHandle<Result<Acquisition, Error>>>>,
    /// Why the user can take no lock.
    pub(super) lock_denied: Option<Error>,
    context: Option<String>,
    release: Option<String>,
}

/// For storing the record after an interrupt or the global timeout.
const PARTING_TIME: Duration = Duration::from_secs(5);

impl<'a> Supervisor<'a> {
    pub(super) fn new(settings: &'a Settings, session: &'a Session) -> Self {
        session.show_unmasked_logs(settings.diagnostics.unmasked_logs);
        let mut supervisor = Self {
            settings,
            session,
            started: Instant::now(),
            deadline: None,
            lock: None,
            claim: Cell::default(),
            lock_denied: None,
            context: None,
            release: None,
        };
        supervisor.restart_clock();
        supervisor
    }

    pub(super) fn restart_clock(&mut self) {
        let limit = self
            .settings
            .global_timeout
            .filter(|_| self.settings.policy.timeouts == Timeouts::Stall);
        self.deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
    }

    /// The cap on one watch.
    pub(super) fn watch_limit(&self) -> Option<Duration> {
        self.settings
            .global_timeout
            .filter(|_| self.settings.policy.timeouts == Timeouts::Krane)
    }

    /// Runs `work`, and drops it if the run must stop.
    pub(super) async fn run<T>(
        &self,
        work: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        let lost = async {
            match &self.lock {
                Some(lock) => lock.lost().await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.session.interrupted() => Err(Stop::Interrupted),
            error = lost => Err(lock_lost(&error).into()),
            () = self.expired() => Err(Stop::Expired(self.settings.global_timeout.unwrap_or_default())),
            result = work => result,
        }
    }

    /// Runs what is worth finishing even after an interrupt or the global timeout, though then only briefly.
    pub(super) async fn part_with<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let patience_gone = async {
            tokio::select! {
                () = self.session.interrupted() => {}
                () = self.expired() => {}
            }
            tokio::time::sleep(PARTING_TIME).await;
        };
        tokio::select! {
            result = work => Some(result),
            () = patience_gone => None,
        }
    }

    async fn expired(&self) {
        match self.deadline {
            Some(deadline) => tokio::time::sleep_until(deadline).await,
            None => pending().await,
        }
    }

    pub(super) async fn connect(&mut self, target: &Target) -> Result<Site, Stop> {
        let connect = async { Ok(Site::connect(target, self.session, false).await?) };
        let site = self.run(connect).await?;
        site.announce();
        self.note_site(&site);
        Ok(site)
    }

    /// For a command about a release that exists. One that is not named is `default`, or else the only one.
    pub(super) async fn connect_to_release(&mut self, target: &Target) -> Result<Site, Stop> {
        Ok(self.connect_to_release_while(target, async |_| ()).await?.0)
    }

    /// As [`Site::connect_while`]. What `meanwhile` gives is dropped if the release turns out to be another.
    pub(super) async fn connect_to_release_while<T>(
        &mut self,
        target: &Target,
        meanwhile: impl AsyncFnOnce(&Site) -> T,
    ) -> Result<(Site, Option<T>), Stop> {
        let names = async |site: &Site| match target.release.is_none() && target.selector.is_empty()
        {
            true => release_names(site).await,
            false => Vec::new(),
        };
        let both = async |site: &Site| join(names(site), meanwhile(site)).await;
        let connect = async {
            let (mut site, early) = Site::connect_while(target, self.session, false, both).await?;
            let (names, mut found) = match early {
                Some((names, found)) => (names, Some(found)),
                None => (names(&site).await, None),
            };
            if let [only] = &names[..]
                && *only != site.release.name
            {
                site.release.name.clone_from(only);
                found = None;
            }
            Ok((site, found))
        };
        let (site, found) = self.run(connect).await?;
        site.announce();
        self.note_site(&site);
        Ok((site, found))
    }

    pub(super) fn note_site(&mut self, site: &Site) {
        (self.context, self.release) =
            (Some(site.context.clone()), Some(site.release.name.clone()));
    }

    /// Tries once for the lock, without waiting. [`Self::lock`] or [`Self::finish`] takes up the result.
    pub(super) fn claim(&self, site: &Site) {
        let (client, namespace, name) = (
            site.client.clone(),
            site.home().to_owned(),
            site.release.stored_name(),
        );
        let claim = async move {
            Lock::acquire(
                &client,
                (&namespace, &name),
                &holder(),
                Duration::ZERO,
                |_| {},
            )
            .await
        };
        self.claim.set(Some(tokio::spawn(claim)));
    }

    /// What became of [`Self::claim`], unless it has to be made again.
    async fn claimed(&self) -> Result<Option<Result<Acquisition, Error>>, Stop> {
        let Some(mut claim) = self.claim.take() else {
            return Ok(None);
        };
        let ended = self.run(async { Ok((&mut claim).await) }).await;
        Ok(match ended.inspect_err(|_| self.claim.set(Some(claim)))? {
            Ok(Ok(Acquisition::Held(lock))) if !lock.suits_link() => {
                self.part_with(lock.release()).await;
                None
            }
            Ok(Ok(Acquisition::Busy(_))) | Err(_) => None,
            // The namespace, and the rights in it, may have come since.
            Ok(Err(error)) if matches!(error.code(), Some(403 | 404)) => None,
            Ok(result) => Some(result),
        })
    }

    /// Takes the release's lock, and makes the site's writes depend on it.
    pub(super) async fn lock(&mut self, site: &mut Site) -> Result<(), Stop> {
        if self.lock.is_some() {
            return Ok(());
        }
        let acquired = match self.claimed().await? {
            Some(acquired) => acquired,
            None => self.acquire(site).await?,
        };
        match acquired {
            Ok(Acquisition::Held(lock)) => {
                site.client = lock.guard(&site.client);
                self.lock = Some(lock);
            }
            Ok(Acquisition::Busy(holder)) => {
                let (release, waited) = (&site.release.name, self.settings.lock_timeout.as_secs());
                let fault = Fault::new(
                    FaultClass::Safeguard,
                    format!(
                        "Release {release} is locked by {holder}, which did not end within {waited}s"
                    ),
                );
                return Err(fault.advise("Try again later, or raise --lock-timeout. The lock of a killed run frees itself within 20s.").into());
            }
            Err(error) if error.is_forbidden() || gate_of(&error).is_some() => {
                self.lock_denied = Some(error)
            }
            Err(error) => return Err(failed_to("take the release's lock", &error).into()),
        }
        Ok(())
    }

    async fn acquire(&mut self, site: &Site) -> Result<Result<Acquisition, Error>, Stop> {
        let (holder, name) = (holder(), site.release.stored_name());
        let is_waiting = Cell::new(false);
        let on_wait = |holder: &str| {
            is_waiting.set(true);
            self.session.emit(Event::WaitingForLock {
                holder: holder.to_owned(),
            })
        };
        let (client, namespace) = (site.client.clone(), site.home().to_owned());
        let mut acquire = pin!(Lock::acquire(
            &client,
            (&namespace, &name),
            &holder,
            self.settings.lock_timeout,
            on_wait,
        ));
        let acquired = self.run(async { Ok((&mut acquire).await) }).await;
        // A claim that is under way may yet succeed, and must then be released.
        if acquired.is_err()
            && !is_waiting.get()
            && let Some(Ok(Acquisition::Held(lock))) = self.part_with(acquire).await
        {
            self.lock = Some(lock);
        }
        acquired
    }

    /// A fault if another run may be writing to the release by now.
    pub(super) fn lost_lock(&self) -> Option<Fault> {
        futures::FutureExt::now_or_never(self.lock.as_ref()?.lost()).map(|error| lock_lost(&error))
    }

    /// Adds the verdicts, their evidence and any faults to a report whose objects are listed.
    pub(super) async fn conclude(
        &self,
        site: &Site,
        tracker: &mut Tracker,
        ended: Result<(), Stop>,
        report: &mut Report,
    ) -> Ending {
        if let Err(Stop::Expired(limit)) = ended {
            tracker.cut_off(limit, false);
        }
        report
            .objects
            .iter_mut()
            .for_each(|object| tracker.fill(object));
        let ending = Ending {
            stopped: ended.as_ref().err().map(Stop::stopped),
            judged: tracker.outcome(self.settings.strict),
            has_begun: true,
            verifies: self.settings.verify,
            is_flawed: false,
        };
        // Objects that the timeout cut off say so themselves.
        let is_told = ending.stopped == Some(Stopped::ByTimeout) && !ending.judged.is_success();
        if let Some(stop) = ended.err().filter(|_| !is_told) {
            report.faults = stop.into_faults();
        }
        tokio::select! {
            biased;
            () = self.session.interrupted() => {}
            () = attach_evidence(site, &self.settings.diagnostics, tracker, &mut report.objects) => {}
        }
        ending
    }

    /// Judges a hook whose wait was ended from outside.
    pub(super) async fn cut_short(
        &self,
        site: &Site,
        hooks: &mut HookRunner,
        ended: &Result<(), Stop>,
    ) {
        if let Some(limit) = ended.as_ref().err().and_then(Stop::limit) {
            self.part_with(hooks.judge(site, self.settings, Some(limit)))
                .await;
        }
    }

    /// Frees the lock, and completes the report with what the whole run knows.
    pub(super) async fn finish(self, report: Result<Report, Stop>) -> Report {
        let mut lock = self.lock;
        if let Some(claim) = self.claim.take()
            && let Ok(Ok(Ok(Acquisition::Held(held)))) =
                tokio::time::timeout(PARTING_TIME, claim).await
        {
            lock = Some(held);
        }
        if let Some(lock) = lock {
            lock.release().await;
        }
        let mut report = report.unwrap_or_else(Stop::into_report);
        report.faults.sort_by_cached_key(|fault| {
            (
                fault.class,
                fault
                    .source
                    .as_ref()
                    .map(|source| (source.file().to_owned(), source.line())),
            )
        });
        self.session.masked(Report {
            context: self.context,
            release: self.release,
            warnings: self.session.warnings(),
            duration: self.started.elapsed(),
            ..report
        })
    }
}

/// The names of the releases of the site's sort in its namespace, as far as they can be listed.
pub(super) async fn release_names(site: &Site) -> Vec<String> {
    let releases = Store::releases(&site.client, Some(site.home())).await;
    let releases = releases.unwrap_or_default().into_iter();
    let alike = releases.filter(|release| release.global == site.release.global);
    alike.map(|release| release.name).collect()
}

fn lock_lost(error: &Error) -> Fault {
    Fault::new(FaultClass::Safeguard, format!("Stopped, because {error}"))
        .advise("Deploy again when that run has ended.")
}

/// Another for each claim.
fn holder() -> String {
    format!(
        "{} (run {})",
        runner(),
        digest::random_text(digest::HEX_DIGITS, 8)
    )
}

/// Who runs this, as `user@host`.
pub(super) fn runner() -> String {
    let variable = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    };
    let user = variable(&["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "USER", "LOGNAME"])
        .unwrap_or_else(|| "someone".to_owned());
    format!("{user}@{}", gethostname::gethostname().to_string_lossy())
}
