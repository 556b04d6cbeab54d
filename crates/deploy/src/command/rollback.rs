//! `rollback`, and the undoing of a deploy that has failed.

use moorline_object::ObjectId;
use moorline_plan::hooks::Hooks;
use moorline_plan::prune::Candidate;
use moorline_plan::record::Revision;
use moorline_plan::{Declared, Fault, FaultClass, Plan, Settings, Target};

use super::admission::protect_namespace;
use super::preparation::{HookChoice, PrepareOptions, Prepared, prepare};
use super::releases::existing_record;
use super::restoration::Restoration;
use super::rollout::{Provenance, roll_out};
use super::stop::Stop;
use super::supervisor::Supervisor;
use crate::chart::Charted;
use crate::execute::Detail;
use crate::helm::Records;
use crate::judging::use_stored_rules;
use crate::site::{Site, failed_to};
use crate::store::Store;
use crate::{Event, Phase, Report, Session};

/// Deploys a stored revision again: `to`, or else the last good one before the latest.
pub async fn rollback(
    target: &Target,
    settings: &Settings,
    to: Option<u64>,
    session: &Session,
) -> Report {
    let mut supervisor = Supervisor::new(settings, session);
    session.emit(Event::Phase(Phase::Initializing));
    let report = async {
        let mut site = supervisor.connect_to_release(target).await?;
        Stop::unless_empty(
            protect_namespace(&site, settings, site.home())
                .into_iter()
                .collect(),
        )?;
        supervisor.lock(&mut site).await?;
        let store = supervisor.run(existing_record(&site)).await?;
        let revision = chosen_revision(&store, to)?;
        site.session
            .notice(format!("Rolling back to revision {}", revision.number));
        let skipped = store.record().revisions.iter().rev().skip(1);
        let mut skipped =
            skipped.take_while(|later| to.is_none() && later.number > revision.number);
        if let Some(applied) = skipped.find(|later| later.verdict().is_none() && later.succeeded())
        {
            site.session.warn(format!(
                "Revision {0} is newer, but was never verified; --to {0} would go back to that.",
                applied.number
            ));
        }
        replay(&mut supervisor, &mut site, store, &revision, false).await
    };
    let report = report.await;
    supervisor.finish(report).await
}

/// Undoes a deploy that has made the latest revision. `None` if no earlier one succeeded.
pub async fn undo(target: &Target, settings: &Settings, session: &Session) -> Option<Report> {
    let mut supervisor = Supervisor::new(settings, session);
    let report = async {
        let mut site = supervisor.connect(target).await?;
        supervisor.lock(&mut site).await?;
        Ok(undo_held(&mut supervisor, &mut site, true).await)
    };
    let report = report.await.transpose();
    let is_skipped = report.is_none();
    let report = supervisor
        .finish(report.unwrap_or(Ok(Report::default())))
        .await;
    (!is_skipped).then_some(report)
}

pub(super) async fn undo_held(
    supervisor: &mut Supervisor<'_>,
    site: &mut Site,
    changed_release: bool,
) -> Option<Report> {
    if !changed_release {
        site.session
            .warn("There was no rollback, because this run recorded no new revision to undo.");
        return None;
    }
    supervisor.restart_clock();
    let store = match supervisor.run(existing_record(site)).await {
        Ok(store) => store,
        Err(stop) => return Some(stop.into_report()),
    };
    let Some(revision) = store.record().rollback_target().cloned() else {
        site.session
            .warn("There was no rollback, because no earlier revision of this release succeeded.");
        return None;
    };
    site.session.emit(Event::Phase(Phase::RollingBack {
        to: revision.number,
    }));
    let started = std::time::Instant::now();
    let report = replay(supervisor, site, store, &revision, true)
        .await
        .unwrap_or_else(Stop::into_report);
    Some(Report {
        context: Some(site.context.clone()),
        release: Some(site.release.name.clone()),
        duration: started.elapsed(),
        ..report
    })
}

async fn replay(
    supervisor: &mut Supervisor<'_>,
    site: &mut Site,
    store: Store,
    revision: &Revision,
    is_undo: bool,
) -> Result<Report, Stop> {
    let settings = supervisor.settings;
    let restore = Restoration::of(site, settings, &store, revision);
    let mut restoration = supervisor.run(restore).await?;
    let objects = std::mem::take(&mut restoration.objects);
    let discovered = objects.iter().map(|object| crate::Discovered {
        id: object.id.clone(),
        from_ejson: false,
    });
    site.session.emit(Event::Discovered(discovered.collect()));
    let plan = async |site: &Site, set: Vec<Declared>, store, hooks: HookChoice<'_>| {
        let options = PrepareOptions {
            settings,
            detail: Detail::Verdict,
            departures: true,
            gaps: None,
            chart: revision.chart.as_ref(),
            unread_api: None,
            hooks,
        };
        let mut prepared = prepare(site, options, set, Some(store)).await?;
        let departures = &mut prepared.plan.departures;
        departures.retain(|candidate| restoration.may_prune(&candidate.id));
        departures
            .iter_mut()
            .for_each(Candidate::spare_if_taken_over);
        use_stored_rules(&mut prepared.tracker, revision, is_undo)?;
        prepared.faults = leave_out_refused(&mut prepared)?;
        Ok(prepared)
    };
    let prepared = supervisor
        .run(plan(site, objects.clone(), store, HookChoice::AsDue))
        .await?;
    let mut chart = None;
    if let Some(rendered) = &revision.chart {
        let list = async {
            Ok(Records::list(site)
                .await
                .map_err(|it| failed_to("look for Helm's records", &it))?)
        };
        chart = Some(Charted::stored(rendered, supervisor.run(list).await?));
    }
    let provenance = Provenance {
        source: revision.source.clone(),
        commit: revision.commit.clone(),
        folder: None,
        rollback_to: Some(revision.number),
        chart,
    };
    // What was left out is no part of the first plan, and must not be pruned for that.
    let again = async |site: &Site, _, store, hooks: &Hooks| {
        plan(site, objects, store, HookChoice::Remaining(hooks)).await
    };
    Ok(roll_out(supervisor, site, prepared, &provenance, again)
        .await
        .report)
}

/// An object that cannot go back, such as a claim that has grown, must not keep the rest broken.
fn leave_out_refused(prepared: &mut Prepared) -> Result<Vec<Fault>, Stop> {
    let faults = std::mem::take(&mut prepared.faults);
    let refused = |id: &ObjectId| faults.iter().any(|fault| fault.object.as_ref() == Some(id));
    prepared
        .plan
        .objects
        .retain(|object| object.before.is_none() || !refused(object.id()));
    let is_left_out = |fault: &Fault| {
        let is_gone = |id: &ObjectId| prepared.plan.objects.iter().all(|object| object.id() != id);
        fault.class == FaultClass::Validation && fault.object.as_ref().is_some_and(is_gone)
    };
    if !faults.iter().all(is_left_out)
        || !(faults.is_empty() || prepared.plan.objects.iter().any(|object| object.writes()))
    {
        return Err(Stop::Faults(faults));
    }
    if !faults.is_empty() {
        prepared.plan.departures.clear();
        prepared.plan.content = Plan::content_of(prepared.plan.set(), None);
    }
    let advice =
        "It was left as it is, the other objects were rolled back, and nothing was pruned.";
    Ok(faults
        .into_iter()
        .map(|fault| fault.advise(advice))
        .collect())
}

fn chosen_revision(store: &Store, to: Option<u64>) -> Result<Revision, Fault> {
    let record = store.record();
    let (revision, missing) = match to {
        Some(number) => (
            record.revision(number),
            format!("The release has no revision {number}"),
        ),
        None => (
            record.rollback_target(),
            "The release has no earlier revision that succeeded".to_owned(),
        ),
    };
    revision.cloned().ok_or_else(|| {
        let numbers: Vec<String> = record
            .revisions
            .iter()
            .map(|revision| revision.number.to_string())
            .collect();
        Fault::new(FaultClass::Configuration, missing).advise(format!(
            "Name one of these with --to: {}.",
            numbers.join(", ")
        ))
    })
}
