//! Stores a rollout's intent, its runs and its result.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use moorline_object::kinds;
use moorline_plan::{Ending, Fault, FaultClass, NewRevision, ObjectPlan, RunOutcome, Stage};

use super::{RolledOut, Rollout};
use crate::command::obstacles::remedies_for_record;
use crate::command::stop::Stop;
use crate::command::supervisor::{Supervisor, runner};
use crate::site::failed_to;
use crate::watch::Wait;
use crate::{ObjectReport, Report};

/// A pass that is older than this is confirmed again.
const STALE_AFTER: Duration = Duration::from_secs(1);

impl Rollout<'_> {
    pub(super) async fn record_intent(&mut self) -> Result<(), Fault> {
        let (site, number, provenance) = (&*self.site, self.ledger.number(), self.provenance);
        let rules = self.tracker.health_rules().texts();
        let had_rules = (self.store.record())
            .revisions
            .last()
            .is_some_and(|latest| !latest.health_rules.is_empty());
        if had_rules && rules.is_empty() && provenance.rollback_to.is_none() {
            site.session.warn("The last deploy had --health-rules and this one has none, so they no longer apply.");
        }
        let mut packed = None;
        let mut chart = provenance.chart.as_ref().map(|it| it.rendered.clone());
        if !self.ledger.is_repeat() && !self.is_recorded {
            let manifests = self.plan.set().map(|object| &*object.manifest);
            if self.is_rationed {
                self.store.ration(site).await?;
            }
            let mut revisions = self.store.record().revisions.iter();
            let previous = revisions.rfind(|it| it.number != number).cloned();
            let manifests = Vec::from_iter(manifests);
            let mut own = self
                .store
                .pack_manifests(site, number, &manifests, previous.as_ref())
                .await;
            if let Some((chart, given)) = chart.as_mut().zip(provenance.chart.as_ref())
                && chart.details.is_none()
            {
                chart.details = Some(self.store.pack_details(&mut own, number, &given.details));
            }
            packed = Some(own);
        }
        let new = packed.as_ref().map(|packed| NewRevision {
            started: site.client.server_time().as_second(),
            by: runner(),
            source: provenance.source.clone(),
            rollback_to: provenance.rollback_to,
            commit: provenance
                .commit
                .clone()
                .or_else(|| commit_of(provenance.folder.as_ref()?)),
            message: site.session.masked(self.settings.message.clone()),
            manifests: packed.manifests.clone(),
            base: packed.base.clone(),
            chart,
        });
        let mut record = self
            .ledger
            .intent(self.store.record(), &self.progress, new, rules);
        let manifests = Vec::from_iter(self.plan.set().map(|it| &*it.manifest));
        record
            .decrypted
            .note(site.session.decrypted_in(&manifests), number);
        self.store.save_or_postpone(site, record).await?;
        if let Some(error) = self.store.postponed() {
            let remedies = remedies_for_record(self.plan, error);
            let last = remedies
                .iter()
                .filter_map(|id| Some(self.plan.object(id)?.turn()))
                .max();
            let mut runs = self.plan.objects.iter().filter(|it| starts_run(it));
            if self.plan.hooks.run.is_some()
                || last.is_none_or(|last| runs.any(|it| it.turn() <= last))
            {
                return Err(failed_to("write the release's record", error).advise(
                    "Mend that webhook first. If this set does, deploy it once without its pods and Jobs, with --no-prune.",
                ));
            }
        }
        self.is_recorded = true;
        if let Some(packed) = packed
            && let Err(error) = self.store.save_manifests(site, &packed).await
        {
            site.session.warn(format!("The manifests of revision {number} could not be stored, so there can be no rollback to it: {error}"));
        }
        Ok(())
    }

    /// No run starts and nothing is pruned without a record.
    pub(super) async fn catch_up(&mut self) -> Result<(), Fault> {
        match self.store.postponed() {
            Some(_) => {
                self.store
                    .save(self.site, self.store.record().clone())
                    .await
            }
            None => Ok(()),
        }
    }

    pub(super) fn starts_runs(&self, is_stage: impl Fn(&Stage) -> bool) -> bool {
        self.plan
            .objects
            .iter()
            .any(|it| is_stage(&it.stage) && starts_run(it))
    }

    /// Stores what has become of the pods and Jobs that these stages started.
    pub(super) async fn record_runs(
        &mut self,
        is_stage: impl Fn(&Stage) -> bool,
    ) -> Result<(), Fault> {
        if !self.starts_runs(is_stage) {
            return Ok(());
        }
        let record = self.ledger.checkpoint(
            self.store.record(),
            &self.progress,
            &self.tracker.verdicts(),
        );
        self.store.save_or_postpone(self.site, record).await
    }

    pub(super) async fn conclude(
        mut self,
        supervisor: &Supervisor<'_>,
        ended: Result<(), Stop>,
    ) -> RolledOut {
        self.ledger
            .note_pruning(&self.decision, &self.report.pruned);
        let recording = Instant::now();
        self.record_result(supervisor, ended).await;
        // The pass must hold at the exit, however long the server took to store it.
        if self.report.outcome.is_success()
            && self.settings.verify
            && recording.elapsed() > STALE_AFTER
        {
            let confirm = async {
                self.settle(Wait::Confirmed(supervisor.watch_limit())).await;
                Ok(())
            };
            let ended = supervisor.run(confirm).await;
            if ended.is_err() || !self.has_passed() {
                self.record_result(supervisor, ended).await;
            }
        }
        let (revision, chart) = (self.revision(), self.provenance.chart.as_ref());
        self.tracker.close();
        RolledOut {
            changed_release: revision.is_some()
                && self.ledger.is_unproven()
                && supervisor.lost_lock().is_none(),
            report: Report {
                revision,
                kept: self.decision.kept,
                notes: chart
                    .filter(|_| self.report.outcome.is_success())
                    .and_then(|it| it.notes()),
                ..self.report
            },
        }
    }

    fn revision(&self) -> Option<u64> {
        (self.is_recorded && self.store.denied().is_none()).then(|| self.ledger.number())
    }

    /// Gives the report its objects and its outcome, and stores that.
    async fn record_result(&mut self, supervisor: &Supervisor<'_>, ended: Result<(), Stop>) {
        let object = |object: &ObjectPlan| ObjectReport {
            log_streamed: self.streamed.contains(object.id()),
            ..ObjectReport::of(object, &self.progress)
        };
        let report = &mut self.report;
        report.objects = self.plan.objects.iter().map(object).collect();
        let ending = supervisor
            .conclude(self.site, &mut self.tracker, ended, report)
            .await;
        let mut ending = Ending {
            has_begun: !self.progress.writes.is_empty()
                || !report.pruned.is_empty()
                || report.objects.iter().any(|object| object.verdict.is_some()),
            is_flawed: !self.left_out.is_empty(),
            ..ending
        };
        report.faults.append(&mut self.left_out);
        ending = self.hooks.conclude(report, ending);

        // Without the lock, its first write is refused.
        let stored = supervisor
            .part_with(self.store_result(ending.outcome()))
            .await;
        match supervisor.lost_lock().or(stored.and_then(Result::err)) {
            Some(fault)
                if fault.class == FaultClass::Safeguard || self.store.postponed().is_some() =>
            {
                ending.is_flawed = true;
                let faults = &mut self.report.faults;
                if faults.iter().all(|known| known.message != fault.message) {
                    faults.push(fault);
                }
            }
            // The intent is stored, which is all that the next deploy needs.
            Some(fault) => self.site.session.warn(format!(
                "{}. The history will show this run as unfinished.",
                fault.message
            )),
            None if self.store.denied().is_some() => self.warn_of_missing_rights(supervisor),
            None => {}
        }
        self.report.outcome = ending.outcome();
    }

    async fn store_result(&mut self, outcome: RunOutcome) -> Result<(), Fault> {
        if self.revision().is_none() {
            return Ok(());
        }
        let (stored, verdicts) = (self.store.record(), self.tracker.verdicts());
        let (record, unneeded) = self
            .ledger
            .result(stored, &self.progress, &verdicts, outcome);
        for blob in unneeded {
            self.store.discard(self.site, &blob).await;
        }
        self.store.save(self.site, record).await
    }

    pub(super) fn warn_of_missing_rights(&self, supervisor: &Supervisor<'_>) {
        let lock = supervisor.lock_denied.as_ref().map(|error| {
            (
                "no lock (Leases), so another deploy can overlap this one",
                error,
            )
        });
        let record = self.store.denied().map(|error| {
            ("no release record (Secrets), so no history, no rollback, and no pruning of what it applies", error)
        });
        let (losses, errors): (Vec<&str>, Vec<_>) = lock.into_iter().chain(record).unzip();
        if let Some(error) = errors.first() {
            self.site.session.warn(format!(
                "This deploy has {}. The server said: {error}",
                losses.join(", and ")
            ));
        }
    }
}

fn starts_run(object: &ObjectPlan) -> bool {
    object.writes() && kinds::runs_once(&object.id().kind)
}

fn commit_of(folder: &Path) -> Option<String> {
    let mut git = Command::new("git");
    git.args(["rev-parse", "--verify", "HEAD"])
        .current_dir(folder)
        .stdin(Stdio::null());
    let output = git.output().ok().filter(|it| it.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}
