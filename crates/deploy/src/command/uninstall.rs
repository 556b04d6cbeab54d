//! `uninstall`: deletes what a release holds, and then its record.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use moorline_plan::hooks::{Hooks, Point};
use moorline_plan::prune::{Candidate, Decision, Moment, candidates};
use moorline_plan::record::{Occasion, Record, Revision};
use moorline_plan::{Ending, Fault, KeepReason, Kept, Settings, Target};

use super::releases::{no_such_release, readable_record};
use super::restoration::stored_hooks;
use super::stop::Stop;
use super::supervisor::Supervisor;
use crate::helm::Records;
use crate::hooks::{HookRunner, Setting};
use crate::prune::{Heir, Patience};
use crate::site::{Site, failed_to};
use crate::store::Store;
use crate::{PlanReport, PlannedHook, Report, Session, prune};

/// Shows `consent` what would go and what would stay, and goes on only if that gives no fault.
pub async fn uninstall(
    target: &Target,
    settings: &Settings,
    consent: impl AsyncFnOnce(PlanReport) -> Result<(), Fault>,
    session: &Session,
) -> Report {
    // The timeout ends the wait for finalizers, which are then named, and not the run.
    let patience = Patience {
        limit: settings
            .global_timeout
            .unwrap_or(settings.policy.failure_grace),
        awaits_pods: true,
    };
    let settings = &Settings {
        global_timeout: None,
        write_last_applied: false,
        ..settings.clone()
    };
    let mut supervisor = Supervisor::new(settings, session);
    let report = async {
        let mut site = supervisor.connect(target).await?;
        supervisor.lock(&mut site).await?;
        let site = &site;
        let agreed = supervisor.run(async {
            let (plan, found) = survey(site, settings).await?;
            consent(plan).await?;
            Ok(found)
        });
        let (store, held, hooks) = agreed.await?;
        let (mut report, mut runner) = (Report::default(), HookRunner::default());
        let ended = supervisor
            .run(remove(
                site,
                settings,
                store,
                (&held, patience),
                (&hooks, &mut runner),
                &mut report,
            ))
            .await;
        let ending = Ending::unjudged(ended.as_ref().err().map(Stop::stopped));
        report.faults = ended.err().map(Stop::into_faults).unwrap_or_default();
        report.outcome = runner
            .conclude(
                &mut report,
                Ending {
                    has_begun: true,
                    ..ending
                },
            )
            .outcome();
        Ok(report)
    };
    let report = report.await;
    supervisor.finish(report).await
}

/// What [`uninstall`] would do.
pub async fn plan_uninstall(target: &Target, settings: &Settings, session: &Session) -> PlanReport {
    let mut supervisor = Supervisor::new(settings, session);
    let plan = async {
        let site = supervisor.connect(target).await?;
        supervisor.run(survey(&site, settings)).await
    };
    let refused = |stop: Stop| PlanReport {
        faults: session.masked(vec![stop.into_fault()]),
        ..PlanReport::default()
    };
    plan.await.map_or_else(refused, |(plan, _)| plan)
}

async fn survey(
    site: &Site,
    settings: &Settings,
) -> Result<(PlanReport, (Store, Vec<Candidate>, Hooks)), Stop> {
    let store = readable_record(site).await?;
    if *store.record() == Record::default() {
        return Err(no_such_release(site).await.into());
    }
    let hooks = stored_hooks(site, settings, &store, Occasion::Delete).await?;
    let held = candidates(&site.release, store.record(), &[], Vec::new());
    let Decision { doomed, kept, .. } =
        prune::decide(site, settings, &held, &[], Moment::Pruning).await;
    let plan = PlanReport {
        hooks: PlannedHook::all(&hooks),
        prunes: doomed
            .into_iter()
            .map(|doomed| doomed.candidate.id)
            .collect(),
        kept,
        ..PlanReport::default()
    };
    Ok((site.session.masked(plan), (store, held, hooks)))
}

async fn remove(
    site: &Site,
    settings: &Settings,
    mut store: Store,
    (held, patience): (&[Candidate], Patience),
    (hooks, runner): (&Hooks, &mut HookRunner),
    report: &mut Report,
) -> Result<(), Stop> {
    let setting = Setting {
        site,
        settings,
        hooks,
        limit: None,
    };
    // Until the first hooks have passed, the release is as it was.
    if hooks.run.is_some() {
        store
            .save(
                site,
                Record {
                    hook_run: hooks.run.clone(),
                    ..store.record().clone()
                },
            )
            .await?;
    }
    if store.denied().is_none()
        && !runner
            .run_all(setting, Point::Before, Some(&mut store))
            .await?
    {
        return Ok(());
    }
    store
        .save(
            site,
            Record {
                uninstalling: true,
                ..store.record().clone()
            },
        )
        .await?;
    if let Some(error) = store.denied() {
        return Err(failed_to("write the release's record", error).into());
    }
    let mut decision = prune::decide(site, settings, held, &[], Moment::Pruning).await;
    // What an earlier uninstall deleted may be about to go.
    let started = tokio::time::Instant::now();
    while decision.lingering().next().is_some() && started.elapsed() < patience.limit {
        tokio::time::sleep(Duration::from_secs(1)).await;
        decision = prune::decide(site, settings, held, &[], Moment::Pruning).await;
    }
    let mut faults = prune::execute(site, patience, &mut decision, &mut report.pruned).await;
    let stuck = decision.kept.iter().filter(|kept| kept.reason.is_failure());
    faults.extend(stuck.map(Kept::fault));
    report.kept.clone_from(&decision.kept);
    Stop::unless_empty(faults)?;
    if !runner
        .run_all(setting, Point::After, Some(&mut store))
        .await?
    {
        return Ok(());
    }

    let record = store.record().clone();
    let definitions = decision
        .kept
        .iter()
        .filter(|it| it.reason == KeepReason::ChartDefinition);
    try_join_all(definitions.map(|it| prune::let_go(site, it.id.clone(), Heir::Anyone))).await?;
    if record.revisions.iter().any(|it| it.chart.is_some()) {
        let deleted = async { Records::list(site).await?.delete_retired(site).await };
        deleted
            .await
            .map_err(|error| failed_to("delete the records that Helm had", &error))?;
    }
    let rest = decision.what_stays(&site.release, &record);
    if rest.objects.is_empty() {
        return Ok(store.delete(site).await?);
    }
    let blobs = record.revisions.iter().flat_map(Revision::blobs);
    join_all(blobs.map(|blob| store.discard(site, blob))).await;
    Ok(store.save(site, rest).await?)
}
