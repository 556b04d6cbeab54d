//! `plan` and `status`, which write nothing.

use std::time::Duration;

use futures::future::join;
use moorline_object::{Fields, kinds};
use moorline_plan::prune::Moment;
use moorline_plan::set::HookEvent;
use moorline_plan::{
    Action, Declared, Ending, ObjectPlan, Operation, Rehearsed, Settings, Target, WriteState,
};
use moorline_verdict::{Outcome, Policy, Reason};

use super::admission::{Admitted, Input, Purpose, admit, enter};
use super::preparation::{HookChoice, PrepareOptions, Prepared, other_project, prepare};
use super::releases::existing_record;
use super::restoration::stored_set;
use super::stop::Stop;
use super::supervisor::Supervisor;
use crate::execute::{Detail, Preview};
use crate::judging::{doubt_effect, fixed_verdict, owed, start_judging, use_stored_rules};
use crate::site::Site;
use crate::store::Store;
use crate::watch::{Tracker, Wait};
use crate::{
    Drift, ObjectReport, Outline, PlanReport, PlannedHook, PlannedObject, Report, Session,
    Takeover, prune,
};

/// What [`super::deploy()`] would do with the same arguments.
pub async fn plan(
    target: &Target,
    settings: &Settings,
    input: Input,
    session: &Session,
) -> PlanReport {
    let mut supervisor = Supervisor::new(settings, session);
    let mut plan = PlanReport::default();
    let report = async {
        let (site, mut entry) = supervisor
            .run(enter(target, settings, input, session, Purpose::Plan))
            .await?;
        supervisor.note_site(&site);
        let Admitted {
            objects,
            mut faults,
            chart,
            store,
        } = supervisor
            .run(admit(&site, settings, &mut entry, true))
            .await?;
        let store = store.or(entry.first_seen.take());
        let is_provisional = chart.as_ref().is_some_and(|it| it.awaits_definitions);
        if is_provisional && !site.foresight.has_changes {
            session.warn("The chart asks the cluster for its kinds, and some of its CRDs are new. The deploy creates those first and renders again, which may give more than this plan.");
        }
        let options = PrepareOptions {
            settings,
            detail: Detail::Changes,
            departures: faults.is_empty() && !is_provisional,
            gaps: Some(&entry.gaps),
            chart: chart.as_ref().map(|it| &it.rendered),
            unread_api: chart.as_ref().and_then(|it| it.unread_api.as_deref()),
            hooks: HookChoice::of(chart.as_ref()),
        };
        match supervisor
            .run(forecast(&site, options, objects, store))
            .await
        {
            Ok(forecast) => plan = forecast,
            Err(Stop::Faults(more)) => plan.faults = more,
            Err(stop) => return Err(stop),
        }
        faults.append(&mut plan.faults);
        plan.random = chart.map(|it| it.random).unwrap_or_default();
        Ok(Report {
            faults,
            ..Report::default()
        })
    };
    let report = report.await.map_err(|stop| stop.into_fault().into());
    let report = supervisor.finish(report).await;
    PlanReport {
        context: report.context,
        release: report.release,
        faults: report.faults,
        warnings: report.warnings,
        ..session.masked(plan)
    }
}

async fn forecast(
    site: &Site,
    options: PrepareOptions<'_>,
    set: Vec<Declared>,
    store: Option<Store>,
) -> Result<PlanReport, Stop> {
    let settings = options.settings;
    let Prepared {
        plan,
        mut previews,
        leftovers,
        faults,
        ..
    } = prepare(site, options, set, store).await?;
    let unchecked = plan
        .objects
        .iter()
        .filter(|it| it.writes() && site.foresight.definitions.contains_key(&it.id().kind));
    for object in unchecked {
        let message =
            "The server can check this only once the releases that it needs have brought its CRD.";
        site.session
            .warn_about(Some(object.declared.source.to_string()), message);
    }
    let mut candidates = plan.departures.clone();
    for candidate in &mut candidates {
        candidate.spare_if_unverified(settings, true);
    }
    let decision =
        prune::decide(site, settings, &candidates, &plan.objects, Moment::Forecast).await;
    let namespace = plan.new_namespace.clone().map(|id| PlannedObject {
        wave: plan.waves().first().copied().unwrap_or_default(),
        ..PlannedObject::new(id, Action::Create)
    });
    let objects = plan
        .objects
        .iter()
        .map(|object| planned(object, previews.remove(object.id())));
    Ok(PlanReport {
        objects: namespace.into_iter().chain(objects).collect(),
        hooks: PlannedHook::all(&plan.hooks),
        placed: crate::units::forecast(site, &plan.objects).await.placed,
        outline: Outline::of(&plan),
        prunes: decision
            .doomed
            .into_iter()
            .map(|doomed| doomed.candidate.id)
            .collect(),
        kept: decision.kept,
        leftovers,
        faults,
        ..PlanReport::default()
    })
}

/// The release's latest revision as it is now: each object's verdict, and its drift.
pub async fn status(target: &Target, settings: &Settings, session: &Session) -> Report {
    // One look cannot wait for a window to pass.
    let policy = Policy {
        stable_for: Some(Duration::ZERO),
        failure_grace: Duration::ZERO,
        ..settings.policy.clone()
    };
    let settings = &Settings {
        policy,
        adopt: true,
        verify: true,
        ..settings.clone()
    };
    let mut supervisor = Supervisor::new(settings, session);
    let report = async {
        let load = async |site: &Site| Store::load(site).await.ok();
        let (site, store) = supervisor.connect_to_release_while(target, load).await?;
        let (mut tracker, mut report) = supervisor
            .run(look(&site, settings, store.flatten()))
            .await?;
        let ending = supervisor
            .conclude(&site, &mut tracker, Ok(()), &mut report)
            .await;
        let is_flawed =
            settings.strict && report.objects.iter().any(|object| object.drift.is_some());
        report.outcome = Ending {
            is_flawed,
            ..ending
        }
        .outcome();
        Ok(report)
    };
    let report = report.await;
    supervisor.finish(report).await
}

fn planned(object: &ObjectPlan, preview: Option<Preview>) -> PlannedObject {
    // The record could not prove the object unchanged, but the server's dry run does.
    let idle = preview
        .as_ref()
        .is_some_and(|preview| preview.changes.is_empty())
        && object.taken_from.is_none();
    let action = if idle && matches!(object.action(), Action::Update | Action::Replace) {
        Action::Unchanged
    } else {
        object.action()
    };
    let Preview {
        changes,
        restarts,
        fields_taken,
    } = preview.unwrap_or_default();
    let Rehearsed {
        checked_after,
        displaces,
        ..
    } = &object.rehearsed;
    PlannedObject {
        id: object.id().clone(),
        source: Some(object.declared.source.clone()),
        action,
        takeover: Takeover {
            fields: fields_taken,
            object_from: object.taken_from.clone(),
        },
        changes,
        restarts: restarts || (action == Action::Recreate && kinds::is_workload(&object.id().kind)),
        checked_after: checked_after
            .iter()
            .filter(|id| !displaces.contains(id))
            .cloned()
            .collect(),
        displaces: displaces.clone(),
        wave: object.wave,
    }
}

/// Plans the latest revision again: whatever that would write has drifted.
async fn look(
    site: &Site,
    settings: &Settings,
    store: Option<Store>,
) -> Result<(Tracker, Report), Stop> {
    let store = match store.filter(|it| !it.record().revisions.is_empty()) {
        Some(store) => store,
        None => existing_record(site).await?,
    };
    let Some(revision) = store.record().revisions.last().cloned() else {
        return Err(Stop::Faults(Vec::new()));
    };
    if let Some(fault) = other_project(
        &Settings {
            adopt: false,
            ..settings.clone()
        },
        store.record(),
    ) {
        return Err(fault
            .advise("Check the context and the environment.")
            .into());
    }
    let unpassed = store
        .record()
        .hook_run
        .as_ref()
        .and_then(|it| it.owed.clone());
    let set = stored_set(site, settings, &store, &revision);
    let objects = join(set, site.catalog.expect_held(store.record()))
        .await
        .0?;
    let options = PrepareOptions {
        settings,
        detail: Detail::Changes,
        departures: false,
        gaps: None,
        chart: revision.chart.as_ref(),
        unread_api: None,
        hooks: HookChoice::None,
    };
    let Prepared {
        plan,
        mut tracker,
        mut previews,
        ..
    } = prepare(site, options, objects, Some(store)).await?;
    use_stored_rules(&mut tracker, &revision, false)?;
    let mut report = Report {
        revision: Some(revision.number),
        ..Report::default()
    };
    for object in &plan.objects {
        let drift = drift(object, previews.remove(object.id()));
        let action = match object.operation {
            Operation::AlreadyRan(_) => Action::AlreadyRan,
            _ => Action::Unchanged,
        };
        let unfinished = object
            .recorded
            .as_ref()
            .is_none_or(|held| held.content != object.declared.content);
        let absence = match &drift {
            _ if object.earlier_run().is_some() => None,
            Some(_) if unfinished => Some((
                Reason::NotWritten,
                format!("revision {} ended before it was written", revision.number),
            )),
            Some(Drift::Deleted) => Some((Reason::Deleted, "it does not exist".to_owned())),
            _ => None,
        };
        match absence {
            Some((reason, cause)) => {
                let problem = reason.because(&cause).advising("Deploy again.");
                tracker.set_verdict(
                    object.id(),
                    fixed_verdict(Outcome::Failed, "Not Found", &cause, Some(problem)),
                );
            }
            None => {
                start_judging(&mut tracker, object, None);
                // What has drifted is reported as that.
                if drift.is_none() {
                    doubt_effect(site, &mut tracker, object, None, None);
                }
            }
        }
        let drift = drift.filter(|_| !unfinished);
        report.objects.push(ObjectReport {
            drift,
            ..ObjectReport::new(object.id(), action, WriteState::NotNeeded)
        });
    }
    if let Some(hook) = unpassed {
        let id = hook.object.id(&site.release);
        tracker.set_verdict(&id, owed(&hook.event));
        report.objects.push(ObjectReport {
            hook: HookEvent::named(&hook.event).map(HookEvent::name),
            ..ObjectReport::new(&id, Action::Unchanged, WriteState::NotNeeded)
        });
    }
    tracker.settle(Wait::OneLook).await;
    Ok((tracker, report))
}

/// Without a preview, as for a user who may only read, an edit is known but not its fields.
fn drift(object: &ObjectPlan, preview: Option<Preview>) -> Option<Drift> {
    let Some(live) = object.before.as_deref() else {
        return object.earlier_run().is_none().then_some(Drift::Deleted);
    };
    if object
        .recorded
        .as_ref()
        .and_then(|held| held.uid.as_deref())
        .is_some_and(|uid| uid != live.uid())
    {
        return Some(Drift::Replaced);
    }
    match preview {
        _ if !object.writes() => None,
        Some(preview) if preview.changes.is_empty() => None,
        Some(preview) => Some(Drift::Edited {
            by: preview
                .fields_taken
                .into_iter()
                .map(|(manager, _)| manager)
                .collect(),
            fields: preview
                .changes
                .into_iter()
                .map(|change| change.path)
                .collect(),
        }),
        None => (!object.is_intact()).then(|| Drift::Edited {
            by: Vec::new(),
            fields: Vec::new(),
        }),
    }
}
