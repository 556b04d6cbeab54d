//! Carries out a prepared set: record the intent, write stage by stage, verify, prune, record the result.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use moorline_verdict::{ObjectId, Outcome, Problem, Verdict};
use serde_json::Value;

use super::ledger::Ledger;
use super::preparation::Prepared;
use super::supervisor::{Stop, Supervisor};
use crate::object::Object;
use crate::plan::{Stage, Step};
use crate::prune::{self, Candidate, Decision, Moment};
use crate::record::RunState;
use crate::site::Site;
use crate::watch::{LogStreams, Tracker, Wait};
use crate::{
    Awaited, Event, FaultClass, KeepReason, ObjectReport, Phase, PruneWhen, Report, RunOutcome,
    Settings, execute, kinds,
};

struct Rollout<'a> {
    site: &'a mut Site,
    settings: &'a Settings,
    ledger: Ledger<'a>,
    tracker: Tracker,
    steps: Vec<Step>,
    candidates: Vec<Candidate>,
    decision: Decision,
    streamed: BTreeSet<ObjectId>,
    report: Report,
}

pub(super) struct RolledOut {
    pub(super) report: Report,
    /// Whether the run wrote a revision that had not succeeded before.
    pub(super) changed_release: bool,
}

/// A pass that is older than this is confirmed again.
const STALE_AFTER: Duration = Duration::from_secs(1);

pub(super) async fn roll_out(
    supervisor: &mut Supervisor<'_>,
    site: &mut Site,
    prepared: Prepared,
    rollback_to: Option<u64>,
) -> RolledOut {
    let Prepared {
        store,
        tracker,
        steps,
        candidates,
        leftovers,
        ..
    } = prepared;
    let settings = supervisor.settings;
    let mut rollout = Rollout {
        ledger: Ledger::new(site, settings, store, &steps, &candidates),
        site,
        settings,
        tracker,
        steps,
        candidates,
        decision: Decision::default(),
        streamed: BTreeSet::new(),
        report: Report {
            leftovers,
            ..Report::default()
        },
    };
    let ended = async {
        if !rollout.site.namespace_exists {
            supervisor.run(rollout.create_namespace()).await?;
            supervisor.lock(rollout.site).await?;
        }
        supervisor.run(rollout.run(supervisor, rollback_to)).await
    };
    let ended = ended.await;
    rollout.conclude(supervisor, ended).await
}

impl Rollout<'_> {
    /// The lock and the record live in the namespace, so it comes before them.
    async fn create_namespace(&mut self) -> Result<(), Stop> {
        let is_ours = |step: &&mut Step| {
            step.id().kind.is("", "Namespace") && step.id().name == self.site.namespace()
        };
        let faults = execute::write_all(
            self.site,
            self.steps.iter_mut().filter(is_ours).collect(),
            |_| {},
        )
        .await;
        self.site.namespace_exists = faults.is_empty();
        Stop::unless_empty(faults)
    }

    async fn run(
        &mut self,
        supervisor: &Supervisor<'_>,
        rollback_to: Option<u64>,
    ) -> Result<(), Stop> {
        let session = self.site.session.clone();
        self.tracker.save_logs(self.settings.diagnostics.log_lines);
        if self.settings.diagnostics.initial_status {
            session.emit(Event::Phase(Phase::InitialStatus));
            let timer = session.time(crate::Step::InitialStatus);
            let objects = self.steps.iter().map(|step| {
                (
                    &step.object,
                    step.live.is_some() && !step.object.served.pending,
                )
            });
            session.emit(Event::InitialStatus(
                self.tracker.statuses_before(objects).await,
            ));
            timer.end(true);
        }
        self.ledger
            .open(self.site, &self.steps, &self.tracker, rollback_to)
            .await?;
        self.warn_of_missing_rights(supervisor);

        let stages: BTreeSet<Stage> = self.steps.iter().map(|step| step.stage.clone()).collect();
        let (early, late): (Vec<Stage>, Vec<Stage>) =
            stages.into_iter().partition(Stage::is_predeploy);
        // A cluster-scoped set keeps its order, but is shown as one batch.
        let global = self.site.release.global;
        if global {
            self.announce_all();
        } else if !early.is_empty() {
            session.emit(Event::Phase(Phase::Predeploying));
        }
        let timer =
            (!global && !early.is_empty()).then(|| session.time(crate::Step::PriorityResources));
        self.report.stopped_in_predeploy = !global;
        for stage in early {
            if !global {
                session.emit(Event::Batch {
                    predeploy: true,
                    objects: awaited(self.steps.iter().filter(|step| step.stage == stage)),
                });
            }
            if !self.predeploy(&stage, supervisor).await? {
                return Ok(());
            }
        }
        timer.into_iter().for_each(|timer| timer.end(true));
        self.report.stopped_in_predeploy = false;

        let timer = session.time(crate::Step::NormalResources);
        if !global {
            self.announce_all();
        }
        for stage in late {
            self.write(&stage).await?;
        }
        Stop::unless_empty(
            self.tracker
                .roll_out_units(&self.steps, self.settings.verify)
                .await,
        )?;
        // A Job that cleans itself up could otherwise end unrecorded, and run again.
        self.checkpoint_runs(&Stage::Main).await?;
        if rollback_to.is_some() {
            execute::delete_stuck_pods(self.site, &self.steps).await;
        }
        self.verify_and_prune(Wait::Confirmed(supervisor.watch_limit()))
            .await?;
        timer.end(true);
        Ok(())
    }

    /// Whether the stage passed.
    async fn predeploy(
        &mut self,
        stage: &Stage,
        supervisor: &Supervisor<'_>,
    ) -> Result<bool, Stop> {
        self.write(stage).await?;
        let running = self.steps.iter().filter(|step| {
            *stage == Stage::Pods && step.stage == *stage && step.earlier_run.is_none()
        });
        let running = running.filter(|step| {
            step.writes()
                || step
                    .live
                    .as_ref()
                    .is_some_and(|pod| pod["status"]["phase"].text() != "Succeeded")
        });
        let pods: Vec<_> = running
            .map(|step| (step.id(), &*step.object.manifest))
            .collect();
        let logs = LogStreams::start(self.site, &mut self.tracker, &pods);
        self.tracker
            .settle(Wait::Verdicts(supervisor.watch_limit()))
            .await;
        self.streamed.extend(logs.finish().await);
        if !self.tracker.lets_later_stages_begin(self.settings.strict) {
            return Ok(false);
        }
        self.checkpoint_runs(stage).await?;
        Stop::unless_empty(execute::check_deferred(self.site, &mut self.steps).await)?;
        Ok(true)
    }

    async fn write(&mut self, stage: &Stage) -> Result<(), Stop> {
        let timer = self.site.session.time(crate::Step::Apply);
        let judged = self.settings.verify || stage.is_predeploy();
        let steps = self
            .steps
            .iter_mut()
            .filter(|step| step.stage == *stage)
            .collect();
        let faults = execute::write_all(self.site, steps, |step| {
            self.site.session.emit(Event::Written {
                id: step.id().clone(),
                action: step.action,
                takeover: step.takeover.clone(),
            });
            if judged {
                start_judging(&mut self.tracker, step);
            }
        });
        let faults = faults.await;
        timer.end(faults.is_empty());
        Stop::unless_empty(faults)
    }

    async fn verify_and_prune(&mut self, wait: Wait) -> Result<(), Stop> {
        self.foresee_pruning().await;
        if self.settings.prune_when == PruneWhen::Applied || !self.settings.verify {
            self.prune().await?;
            if self.settings.verify {
                self.tracker.settle(wait).await;
            }
            return Ok(());
        }
        self.tracker.settle(wait).await;
        if self.has_passed() && !self.candidates.is_empty() {
            self.spare_workloads_without_successor();
            self.prune().await?;
            // The pass must still hold at the end.
            self.tracker.settle(wait).await;
        }
        Ok(())
    }

    /// A workload that is unverified and has no pod cannot stand in for one that works.
    fn spare_workloads_without_successor(&mut self) {
        let is_workload = |id: &ObjectId| id.kind.group == "apps" || kinds::is_host_unit(&id.kind);
        let idle = self.steps.iter().find(|step| {
            let status = step
                .live
                .as_ref()
                .map_or(&Value::Null, |live| &live["status"]);
            is_workload(step.id())
                && matches!(
                    self.tracker.outcome_of(step.id()),
                    Some((Outcome::Unverified, _))
                )
                && ["readyReplicas", "numberReady"]
                    .iter()
                    .all(|count| status[count].as_i64() < Some(1))
        });
        let reason = idle.map(|step| {
            KeepReason::Unknown(format!(
                "{} is unverified, and may not be running",
                step.id()
            ))
        });
        for candidate in self
            .candidates
            .iter_mut()
            .filter(|candidate| is_workload(&candidate.id))
        {
            candidate.reprieve = candidate.reprieve.take().or_else(|| reason.clone());
        }
    }

    /// A Service must not pass on the pods of a workload that is then pruned.
    async fn foresee_pruning(&mut self) {
        let is_workload = |candidate: &&Candidate| candidate.id.kind.group == "apps";
        let workloads: Vec<_> = self
            .candidates
            .iter()
            .filter(is_workload)
            .cloned()
            .collect();
        let has_service = self
            .steps
            .iter()
            .any(|step| step.id().kind.is("", "Service"));
        if self.settings.verify && has_service && !workloads.is_empty() {
            let forecast = prune::decide(
                self.site,
                self.settings,
                &workloads,
                &self.steps,
                Moment::Forecast,
            );
            let doomed = forecast.await.doomed.into_iter();
            self.tracker
                .expect_pruning(&doomed.map(|doomed| doomed.candidate.id).collect());
        }
    }

    async fn prune(&mut self) -> Result<(), Stop> {
        self.decision = prune::decide(
            self.site,
            self.settings,
            &self.candidates,
            &self.steps,
            Moment::Pruning,
        )
        .await;
        Stop::unless_empty(
            prune::execute(self.site, &mut self.decision, &mut self.report.pruned).await,
        )
    }

    async fn checkpoint_runs(&mut self, stage: &Stage) -> Result<(), Stop> {
        if self
            .steps
            .iter()
            .any(|step| step.stage == *stage && step.writes() && kinds::runs_once(&step.id().kind))
        {
            self.ledger
                .checkpoint(self.site, &self.steps, &self.tracker)
                .await?;
        }
        Ok(())
    }

    fn has_passed(&self) -> bool {
        self.tracker.outcome(self.settings.strict).is_success()
    }

    fn announce_all(&self) {
        self.site.session.emit(Event::Phase(Phase::Deploying));
        self.site.session.emit(Event::Batch {
            predeploy: false,
            objects: awaited(self.steps.iter()),
        });
    }

    fn warn_of_missing_rights(&self, supervisor: &Supervisor<'_>) {
        let lock = supervisor.lock_denied.as_ref().map(|error| {
            (
                "no lock (Leases), so another deploy can overlap this one",
                error,
            )
        });
        let record = self.ledger.store().denied().map(|error| {
            ("no release record (Secrets), so no history, no rollback, no pruning of what it applies, and pods and Jobs may run again", error)
        });
        let (losses, errors): (Vec<&str>, Vec<_>) = lock.into_iter().chain(record).unzip();
        if let Some(error) = errors.first() {
            self.site.session.warn(format!(
                "This deploy has {}. The server said: {error}",
                losses.join(", and ")
            ));
        }
    }

    async fn conclude(mut self, supervisor: &Supervisor<'_>, ended: Result<(), Stop>) -> RolledOut {
        let mut report = std::mem::take(&mut self.report);
        self.ledger.note_pruning(&self.decision, &report.pruned);
        let recording = Instant::now();
        self.record_result(supervisor, ended, &mut report).await;
        // The pass must hold at the exit, however long the server took to store it.
        if report.outcome.is_success() && self.settings.verify && recording.elapsed() > STALE_AFTER
        {
            let confirm = async {
                self.tracker
                    .settle(Wait::Confirmed(supervisor.watch_limit()))
                    .await;
                Ok(())
            };
            let ended = supervisor.run(confirm).await;
            if ended.is_err() || !self.has_passed() {
                self.record_result(supervisor, ended, &mut report).await;
            }
        }
        report.revision = self.ledger.revision();
        report.kept = self.decision.kept;
        RolledOut {
            report,
            changed_release: self.ledger.is_new_revision() && supervisor.lost_lock().is_none(),
        }
    }

    /// Gives the report its objects and its outcome, and stores that.
    async fn record_result(
        &mut self,
        supervisor: &Supervisor<'_>,
        ended: Result<(), Stop>,
        report: &mut Report,
    ) {
        let object = |step: &Step| ObjectReport {
            log_streamed: self.streamed.contains(step.id()),
            ..step.report()
        };
        report.objects = self.steps.iter().map(object).collect();
        supervisor
            .conclude(self.site, &mut self.tracker, ended, report)
            .await;
        let wrote = self.steps.iter().any(Step::may_be_written);
        if report.outcome == RunOutcome::Failed
            && !wrote
            && report.objects.iter().all(|object| object.verdict.is_none())
        {
            report.outcome = RunOutcome::Refused;
        }

        // Without the lock, its first write is refused.
        let close = self
            .ledger
            .close(self.site, &self.steps, &self.tracker, report.outcome);
        let closed = supervisor.part_with(close).await;
        match supervisor.lost_lock().or(closed.and_then(Result::err)) {
            Some(fault) if fault.class == FaultClass::Safeguard => {
                if report.outcome.is_success() {
                    report.outcome = RunOutcome::Failed;
                }
                if report
                    .faults
                    .iter()
                    .all(|known| known.message != fault.message)
                {
                    report.faults.push(fault);
                }
            }
            // The intent is stored, which is all that the next deploy needs.
            Some(fault) => self.site.session.warn(format!(
                "{}. The history will show this run as unfinished.",
                fault.message
            )),
            None if self.ledger.store().denied().is_some() => {
                self.warn_of_missing_rights(supervisor)
            }
            None => {}
        }
    }
}

fn awaited<'a>(steps: impl Iterator<Item = &'a Step>) -> Vec<Awaited> {
    steps
        .map(|step| Awaited {
            id: step.id().clone(),
            limit: moorline_verdict::limit(
                &step.object.manifest,
                step.object.served.crd.as_deref(),
            ),
        })
        .collect()
}

pub(super) fn start_judging(tracker: &mut Tracker, step: &Step) {
    match step.earlier_run {
        Some(state) => tracker.decree(step.id(), accepted(state)),
        None => step
            .subject()
            .into_iter()
            .for_each(|subject| tracker.watch(subject)),
    }
}

/// The verdict on a pod or Job that ran in an earlier deploy and is gone.
fn accepted(state: RunState) -> Verdict {
    if state == RunState::Passed {
        return decreed(Outcome::Passed, "Already ran", "already ran", None);
    }
    let problem = Problem {
        reason: "OutcomeUnknown".to_owned(),
        cause: "an earlier deploy started it, and it was cleaned up before any deploy saw it end"
            .to_owned(),
        advice: Some("It is not run again. Change its name or content to run it.".to_owned()),
        ..Problem::default()
    };
    decreed(
        Outcome::Unverified,
        "Already ran",
        "already ran, outcome unknown",
        Some(problem),
    )
}

pub(crate) fn decreed(
    outcome: Outcome,
    status: &str,
    summary: &str,
    problem: Option<Problem>,
) -> Verdict {
    Verdict {
        outcome,
        status: status.to_owned(),
        summary: summary.to_owned(),
        problems: problem.into_iter().collect(),
        notes: Vec::new(),
        krane_message: None,
        limit: String::new(),
        evidence: moorline_verdict::Evidence::default(),
        recheck_at: None,
    }
}
