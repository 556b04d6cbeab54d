//! Carries out a plan: record the intent, write stage by stage, verify, prune, record the result.

mod hooking;
mod making_way;
mod pruning;
mod recording;
mod writing;

use std::collections::BTreeSet;
use std::path::PathBuf;

use moorline_api::Mode;
use moorline_json::json;
use moorline_object::{ObjectId, Resource, Shape};
use moorline_plan::hooks::{Hooks, Point};
use moorline_plan::prune::Decision;
use moorline_plan::{Declared, Fault, Ledger, ObjectPlan, Plan, Progress, Settings, one_offs};

use super::preparation::Prepared;
use super::stop::Stop;
use super::supervisor::Supervisor;
use crate::chart::Charted;
use crate::freeing::free;
use crate::hooks::HookRunner;
use crate::site::{Site, failed_to};
use crate::store::Store;
use crate::units::Units;
use crate::watch::{Tracker, Wait};
use crate::{Event, Phase, Report, TimedSection, execute};

/// It lives outside the futures that the supervisor drops, so that it can always say what was done.
struct Rollout<'a> {
    site: &'a mut Site,
    settings: &'a Settings,
    plan: &'a Plan,
    provenance: &'a Provenance,
    progress: Progress,
    ledger: Ledger<'a>,
    store: Store,
    /// Whether the intent is in the record.
    is_recorded: bool,
    is_rationed: bool,
    tracker: Tracker,
    units: Units,
    hooks: HookRunner,
    /// What is written, and not judged yet since it may need a later wave.
    unjudged: Vec<&'a ObjectPlan>,
    decision: Decision,
    /// What was pruned before its successor, or was gone by then.
    displaced: BTreeSet<ObjectId>,
    streamed: BTreeSet<ObjectId>,
    /// Why a rollback leaves some objects as they are, which makes it a failure.
    left_out: Vec<Fault>,
    report: Report,
}

/// Where a revision comes from, for the history.
pub(super) struct Provenance {
    pub(super) source: Option<String>,
    pub(super) commit: Option<String>,
    /// Where to ask Git for the commit, if that is not known.
    pub(super) folder: Option<PathBuf>,
    pub(super) rollback_to: Option<u64>,
    pub(super) chart: Option<Charted>,
}

pub(super) struct RolledOut {
    pub(super) report: Report,
    /// Whether the run wrote a revision that had not passed before.
    pub(super) changed_release: bool,
}

/// A hook can change anything, so after those that come first, `plan_again` gets the set, the record as it
/// was before this run, and the hooks.
pub(super) async fn roll_out(
    supervisor: &mut Supervisor<'_>,
    site: &mut Site,
    mut prepared: Prepared,
    provenance: &Provenance,
    plan_again: impl AsyncFnOnce(&Site, Vec<Declared>, Store, &Hooks) -> Result<Prepared, Stop>,
) -> RolledOut {
    let (settings, plan) = (supervisor.settings, std::mem::take(&mut prepared.plan));
    let basis = (!plan.hooks.due(Point::Before).is_empty()).then(|| prepared.store.clone());
    let mut first = Rollout::new(site, settings, &plan, provenance, prepared);
    if let Err(stop) = first.begin(supervisor).await {
        return first.end(supervisor, Err(stop)).await;
    }
    let Some(basis) = basis else {
        let ended = supervisor.run(first.run(supervisor)).await;
        let rolled_out = first.end(supervisor, ended).await;
        free(plan.objects.len(), plan);
        return rolled_out;
    };
    let again = supervisor.run(async {
        if !first.run_first_hooks(supervisor).await? {
            return Ok(None);
        }
        plan_again(
            first.site,
            plan.set().cloned().collect(),
            basis,
            &plan.hooks,
        )
        .await
        .map(Some)
    });
    let mut prepared = match again.await {
        Ok(Some(prepared)) => prepared,
        stopped => return first.end(supervisor, stopped.map(drop)).await,
    };
    let plan = std::mem::take(&mut prepared.plan);
    let mut second = Rollout {
        store: first.store,
        hooks: first.hooks,
        progress: Progress {
            created_for_hooks: first.progress.writes.into_keys().collect(),
            ..Progress::default()
        },
        is_recorded: true,
        ..Rollout::new(first.site, settings, &plan, provenance, prepared)
    };
    let ended = supervisor.run(async {
        second.record_intent().await?;
        second.run(supervisor).await
    });
    let ended = ended.await;
    second.end(supervisor, ended).await
}

impl<'a> Rollout<'a> {
    fn new(
        site: &'a mut Site,
        settings: &'a Settings,
        plan: &'a Plan,
        provenance: &'a Provenance,
        prepared: Prepared,
    ) -> Self {
        let Prepared {
            store,
            mut tracker,
            leftovers,
            is_rationed,
            faults,
            ..
        } = prepared;
        tracker.save_logs(settings.diagnostics.log_lines);
        Self {
            ledger: Ledger::new(settings, &site.release, store.record(), plan),
            units: Units::new(site, settings),
            site,
            settings,
            plan,
            provenance,
            progress: Progress::default(),
            store,
            is_recorded: false,
            is_rationed,
            tracker,
            hooks: HookRunner::default(),
            unjudged: Vec::new(),
            decision: Decision::default(),
            displaced: BTreeSet::new(),
            streamed: BTreeSet::new(),
            left_out: faults,
            report: Report {
                leftovers,
                ..Report::default()
            },
        }
    }

    async fn begin(&mut self, supervisor: &mut Supervisor<'_>) -> Result<(), Stop> {
        if !self.site.namespace_exists {
            supervisor.run(self.create_namespace()).await?;
            supervisor.lock(self.site).await?;
        }
        let record = async {
            if self.settings.diagnostics.initial_status {
                self.tell_initial_status().await;
            }
            self.record_intent().await?;
            // Only a write shows that the record may be read and not written.
            let (has_record, plan) = (self.store.denied().is_none(), self.plan);
            let mut refusals = one_offs::refusals(self.settings, has_record, &plan.objects);
            refusals.extend(one_offs::hook_refusal(
                self.settings,
                has_record,
                &plan.hooks,
            ));
            refusals.retain(|_| self.provenance.rollback_to.is_none());
            Stop::unless_empty(refusals)
        };
        supervisor.run(record).await
    }

    async fn end(mut self, supervisor: &Supervisor<'_>, ended: Result<(), Stop>) -> RolledOut {
        self.end_hooks(supervisor, &ended).await;
        self.conclude(supervisor, ended).await
    }

    /// The lock and the record live in the namespace, so it comes before them.
    async fn create_namespace(&mut self) -> Result<(), Stop> {
        let (site, home) = (&*self.site, self.site.home());
        if self.plan.new_namespace.is_some() {
            let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home}});
            let namespaces = Resource::builtin("Namespace");
            match site
                .client
                .create(namespaces.at("", home), &body, Mode::Real, Shape::Metadata)
                .await
            {
                Ok(_) => {
                    self.report.created_namespace = true;
                    site.session.notice(format!("Created namespace {home}"));
                }
                Err(error) if error.is_conflict() => {}
                Err(error) => {
                    return Err(failed_to(&format!("create namespace {home}"), &error).into());
                }
            }
            self.rehearse_deferred(|_| false).await?;
        } else {
            let is_home = |object: &&ObjectPlan| {
                object.id().kind.is("", "Namespace") && object.id().name == home
            };
            let own = self.plan.objects.iter().filter(is_home);
            Stop::unless_empty(execute::write_all(site, own, &mut self.progress, |_, _| {}).await)?;
        }
        self.site.namespace_exists = true;
        Ok(())
    }

    async fn run(&mut self, supervisor: &Supervisor<'_>) -> Result<(), Stop> {
        if let Some(chart) = &self.provenance.chart {
            let retired = chart.helm_records.retire(self.site).await;
            retired.map_err(|error| failed_to("take the release's records from Helm", &error))?;
        }
        let departures = self.departures().await;
        self.warn_of_missing_rights(supervisor);

        let session = self.site.session.clone();
        let written = self.write_waves(supervisor, &session).await;
        self.clean_up_hooks(Point::Beside).await;
        let Some(timer) = written? else {
            return Ok(());
        };
        // With the site as it is now, whose writes depend on the lock.
        self.units = Units::new(self.site, self.settings);
        let units = self.units.roll_out(
            &mut self.tracker,
            self.settings,
            (self.plan, &self.progress),
        );
        Stop::unless_empty(units.await)?;
        // A Job that cleans itself up could otherwise end unrecorded, and run again.
        self.record_runs(|stage| !stage.is_predeploy()).await?;
        if self.provenance.rollback_to.is_some() {
            execute::delete_stuck_pods(self.site, &self.plan.objects, &self.progress).await;
        }
        self.verify_and_prune(departures, Wait::Confirmed(supervisor.watch_limit()))
            .await?;
        timer.end(true);
        Ok(())
    }

    async fn tell_initial_status(&self) {
        let session = &self.site.session;
        session.emit(Event::Phase(Phase::InitialStatus));
        let timer = session.time(TimedSection::InitialStatus);
        let objects = self.plan.objects.iter().map(|object| {
            let exists = self.progress.live(object).is_some() && !object.declared.served.pending;
            (&object.declared, exists)
        });
        session.emit(Event::InitialStatus(
            self.tracker.statuses_before(objects).await,
        ));
        timer.end(true);
    }

    async fn settle(&mut self, wait: Wait) {
        let units = &mut self.units;
        self.tracker
            .settle_with(wait, async |tracker| units.admit_nodes(tracker).await)
            .await;
    }

    fn has_passed(&self) -> bool {
        self.tracker.outcome(self.settings.strict).is_success()
    }
}
