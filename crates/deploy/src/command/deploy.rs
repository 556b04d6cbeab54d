//! `deploy` and `global-deploy`, at once or with the checks well before the writes.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join;
use moorline_plan::hooks::Hooks;
use moorline_plan::{Ending, Fault, FaultClass, RunOutcome, Settings, Target};
use tokio::time::Instant;

use super::admission::{Admitted, Entry, Input, Purpose, admit, enter};
use super::definitions;
use super::preparation::{HookChoice, PrepareOptions, Prepared, prepare};
use super::rollback::undo_held;
use super::rollout::{Provenance, RolledOut, roll_out};
use super::stop::Stop;
use super::supervisor::Supervisor;
use crate::chart::Charted;
use crate::execute::Detail;
use crate::helm::Records;
use crate::site::Site;
use crate::store::Store;
use crate::turns::Standing;
use crate::{Outline, Report, Session, TimedSection, observe};

/// `None` for a set that is empty, and may be.
type Planned = Option<(Prepared, Option<Charted>)>;

/// A deploy that has been checked without the lock, and has written nothing.
pub struct Checked {
    pub outline: Outline,
    settings: Settings,
    session: Session,
    began: Instant,
    ended: Instant,
    /// How long the other releases' checks have taken since.
    behind_others: Duration,
    state: Result<(Site, Entry, Planned), Report>,
}

pub struct Deployed {
    pub report: Report,
    /// Whether it has made a revision that had not passed before.
    pub can_be_undone: bool,
}

/// Makes the set true and proves it. Errors in `input` are reported with all the set's other faults.
pub async fn deploy(
    target: &Target,
    settings: &Settings,
    input: Input,
    session: &Session,
) -> Report {
    let mut supervisor = Supervisor::new(settings, session);
    let report = async {
        let (mut site, mut entry) = supervisor
            .run(enter(
                target,
                settings,
                input,
                session,
                Purpose::Deploy(&supervisor),
            ))
            .await?;
        supervisor.note_site(&site);
        let planned = plan_locked(&mut supervisor, &mut site, &mut entry).await?;
        Ok(carry_out(&mut supervisor, &mut site, &mut entry, planned)
            .await?
            .report)
    };
    let report = report.await;
    supervisor.finish(report).await
}

/// The first half of a deploy. `settings` must name a project.
pub async fn check(
    target: &Target,
    settings: &Settings,
    input: Input,
    session: &Session,
) -> Checked {
    let (mut supervisor, mut outline) = (Supervisor::new(settings, session), Outline::default());
    let began = Instant::now();
    let state = async {
        let (mut site, mut entry) = supervisor
            .run(enter(target, settings, input, session, Purpose::Check))
            .await?;
        supervisor.note_site(&site);
        let planned = examine(&mut supervisor, &mut site, &mut entry, false).await?;
        planned
            .iter()
            .for_each(|(prepared, _)| outline = Outline::of(&prepared.plan));
        let planned = unless_refused(planned)?.filter(|_| !site.foresight.has_changes);
        site.foresight = Arc::default();
        Ok((site, entry, planned))
    };
    let state = match state.await {
        Ok(state) => Ok(state),
        Err(stop) => Err(supervisor.finish(Err(stop)).await),
    };
    Checked {
        outline,
        settings: settings.clone(),
        session: session.clone(),
        began,
        ended: Instant::now(),
        behind_others: Duration::ZERO,
        state,
    }
}

impl Checked {
    /// Why it cannot go on; none only if it can.
    pub fn faults(&self) -> Vec<Fault> {
        match &self.state {
            Ok(_) => Vec::new(),
            Err(report) if report.faults.is_empty() => vec![Fault::new(
                FaultClass::Cluster,
                "The checks did not end in time",
            )],
            Err(report) => report.faults.clone(),
        }
    }

    /// To be called when every release has been checked. In a large project that takes longer than a plan is fresh.
    pub fn all_are_checked(&mut self) {
        self.behind_others = self.ended.elapsed();
    }

    /// The second half. It plans again if the cluster `may_have_changed` for it, or the record has.
    pub async fn deploy(self, may_have_changed: bool) -> Deployed {
        let (mut site, mut entry, planned) = match self.state {
            Ok(state) => state,
            Err(report) => {
                return Deployed {
                    report,
                    can_be_undone: false,
                };
            }
        };
        let (turns, arrived) = (site.turns.clone(), Instant::now());
        let _turn = tokio::select! {
            turn = turns.wait(site.client.wait_in_line()) => turn,
            () = self.session.interrupted() => None,
        };
        site.began = Instant::now();
        let queued = self.behind_others + (site.began - arrived);
        let (mut supervisor, mut can_be_undone) =
            (Supervisor::new(&self.settings, &self.session), false);
        supervisor.note_site(&site);
        let report = async {
            let standing = || Standing::of(self.began.elapsed(), queued);
            let mut planned =
                planned.filter(|_| !may_have_changed && standing() != Standing::Stale);
            if let Some(plan) = &planned {
                if site.namespace_exists {
                    supervisor.lock(&mut site).await?;
                }
                let holds = async {
                    if site.namespace_exists && !plan.0.store.is_current(&site).await {
                        return Ok(false);
                    }
                    Ok(match standing() {
                        Standing::Fresh => true,
                        Standing::Waited => {
                            is_as_checked(&site, &self.settings, &entry, plan).await
                        }
                        Standing::Stale => false,
                    })
                };
                let holds = supervisor.run(holds).await?;
                planned = planned.filter(|_| holds && standing() != Standing::Stale);
            }
            if planned.is_none() {
                if !site.namespace_exists {
                    supervisor
                        .run(async { Ok(site.look_for_namespace().await?) })
                        .await?;
                }
                planned = plan_locked(&mut supervisor, &mut site, &mut entry).await?;
            }
            (entry.spare, entry.first_seen) = (None, None);
            let rolled_out = carry_out(&mut supervisor, &mut site, &mut entry, planned).await?;
            can_be_undone = rolled_out.changed_release && rolled_out.report.rollback.is_none();
            Ok(rolled_out.report)
        };
        let report = report.await;
        Deployed {
            report: supervisor.finish(report).await,
            can_be_undone,
        }
    }
}

/// Whether planning again would start from what the plan did.
async fn is_as_checked(
    site: &Site,
    settings: &Settings,
    entry: &Entry,
    (prepared, chart): &(Prepared, Option<Charted>),
) -> bool {
    if !entry.chart.iter().all(|it| it.is_self_contained()) {
        return false;
    }
    let of_helm = async {
        match chart {
            Some(chart) => Records::list(site)
                .await
                .is_ok_and(|it| it == chart.helm_records),
            None => true,
        }
    };
    let own = observe::is_as_planned(site, settings, &prepared.plan.objects);
    join(of_helm, own).await == (true, true)
}

async fn carry_out(
    supervisor: &mut Supervisor<'_>,
    site: &mut Site,
    entry: &mut Entry,
    mut planned: Planned,
) -> Result<RolledOut, Stop> {
    let settings = supervisor.settings;
    let untouched = |report| {
        Ok(RolledOut {
            report,
            changed_release: false,
        })
    };
    if let Some((prepared, _)) =
        planned.take_if(|(_, chart)| chart.as_ref().is_some_and(|it| it.awaits_definitions))
    {
        supervisor.run(definitions::create(site, prepared)).await?;
        planned = match plan_locked(supervisor, site, entry).await {
            Ok(planned) => planned,
            Err(stop) => {
                site.session
                    .warn("The chart's new CRDs were created, and stay.");
                let outcome = Ending {
                    has_begun: true,
                    ..Ending::unjudged(Some(stop.stopped()))
                }
                .outcome();
                return untouched(Report {
                    outcome,
                    ..stop.into_report()
                });
            }
        };
    }
    let Some((prepared, chart)) = planned else {
        return untouched(Report {
            outcome: Ending::unjudged(None).outcome(),
            ..Report::default()
        });
    };
    let provenance = Provenance {
        source: Some(entry.source.clone()),
        commit: settings.commit.clone(),
        folder: entry.folder.clone(),
        rollback_to: None,
        chart,
    };
    let again = async |site: &Site, set, store, hooks: &Hooks| {
        let options = PrepareOptions {
            hooks: HookChoice::Remaining(hooks),
            ..options(settings, entry, provenance.chart.as_ref())
        };
        let mut prepared = prepare(site, options, set, Some(store)).await?;
        Stop::unless_empty(std::mem::take(&mut prepared.faults)).map(|()| prepared)
    };
    let mut rolled_out = roll_out(supervisor, site, prepared, &provenance, again).await;
    let has_failed = matches!(
        rolled_out.report.outcome,
        RunOutcome::Failed | RunOutcome::TimedOut
    );
    if settings.rollback_on_failure && has_failed {
        let undone = undo_held(supervisor, site, rolled_out.changed_release).await;
        rolled_out.report.rollback = undone.map(Box::new);
    }
    Ok(rolled_out)
}

fn options<'a>(
    settings: &'a Settings,
    entry: &'a Entry,
    chart: Option<&'a Charted>,
) -> PrepareOptions<'a> {
    PrepareOptions {
        settings,
        detail: Detail::Verdict,
        departures: !chart.is_some_and(|it| it.awaits_definitions),
        gaps: Some(&entry.gaps),
        chart: chart.map(|it| &it.rendered),
        unread_api: chart.and_then(|it| it.unread_api.as_deref()),
        hooks: HookChoice::of(chart),
    }
}

async fn plan_locked(
    supervisor: &mut Supervisor<'_>,
    site: &mut Site,
    entry: &mut Entry,
) -> Result<Planned, Stop> {
    unless_refused(examine(supervisor, site, entry, true).await?)
}

fn unless_refused(mut planned: Planned) -> Result<Planned, Stop> {
    let faults = planned
        .as_mut()
        .map(|(prepared, _)| std::mem::take(&mut prepared.faults));
    Stop::unless_empty(faults.unwrap_or_default()).map(|()| planned)
}

/// Plans as far as the set is sound, and leaves its faults with the plan.
async fn examine(
    supervisor: &mut Supervisor<'_>,
    site: &mut Site,
    entry: &mut Entry,
    locks: bool,
) -> Result<Planned, Stop> {
    let (settings, locks) = (supervisor.settings, locks && site.namespace_exists);
    // What a chart renders depends on the record.
    if locks && entry.chart.is_some() && entry.faults.is_empty() {
        supervisor.lock(site).await?;
    }
    let Admitted {
        objects,
        faults,
        chart,
        store,
    } = supervisor.run(admit(site, settings, entry, false)).await?;
    if objects.is_empty() {
        return Stop::unless_empty(faults).map(|()| None);
    }
    if locks && faults.is_empty() {
        supervisor.lock(site).await?;
    }
    let first_seen = match locks {
        true => entry.first_seen.take().map(Store::in_doubt),
        false if settings.project.is_some() => {
            let seen = entry.first_seen.clone();
            // A second plan may come long after.
            entry.first_seen = entry.first_seen.take().map(Store::in_doubt);
            seen
        }
        false => entry.first_seen.take(),
    };
    let store = store.or(first_seen);
    let timer = site.session.time(TimedSection::ValidateResources);
    let mut options = options(settings, entry, chart.as_ref());
    options.departures &= faults.is_empty();
    let mut prepared = match supervisor.run(prepare(site, options, objects, store)).await {
        Err(Stop::Faults(more)) => return Err(Stop::Faults([faults, more].concat())),
        prepared => prepared?,
    };
    prepared.faults.splice(..0, faults);
    timer.end(prepared.faults.is_empty());
    Ok(Some((prepared, chart)))
}
