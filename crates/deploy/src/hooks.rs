//! Runs hooks, one at a time, and keeps what has passed in the record.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use moorline_api::{Mode, Refusal};
use moorline_json::json;
use moorline_object::{FIELD_MANAGER, Fields, ObjectId, Shape, kinds};
use moorline_plan::hooks::{Due, Hooks, Point};
use moorline_plan::{
    Action, Ending, Fault, FaultClass, ObjectPlan, Operation, Progress, RunOutcome, Settings,
    WriteState, outcome,
};
use moorline_verdict::{Jobs, Subject, Write};

use crate::execute::{self, faults_of};
use crate::site::{Site, failed_to};
use crate::store::Store;
use crate::watch::{LogStreams, Observer, Tracker, Wait, attach_evidence};
use crate::{Awaited, Event, ObjectReport, Report, judging};

/// It lives outside the futures that the supervisor drops, so that it can always say what has run.
#[derive(Default)]
pub(crate) struct HookRunner {
    reports: Vec<ObjectReport>,
    /// How the first hook that did not pass ended, and what that means.
    failure: Option<(RunOutcome, Fault)>,
    /// That of the last of the reports, while it is awaited.
    tracker: Option<Tracker>,
    /// By [`Due::key`].
    passed: BTreeSet<String>,
    failed: BTreeSet<String>,
    created: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub(crate) site: &'a Site,
    pub(crate) settings: &'a Settings,
    pub(crate) hooks: &'a Hooks,
    /// The cap on one wait.
    pub(crate) limit: Option<Duration>,
}

/// What would stop a hook, as far as that is known before the hooks ahead of it have run.
pub(crate) async fn refusals(site: &Site, settings: &Settings, hooks: &Hooks) -> Vec<Fault> {
    let setting = Setting {
        site,
        settings,
        hooks,
        limit: None,
    };
    let check = async |due: Due<'_>| {
        let object = match setting.plan_of(&due).await {
            Ok(object) => object,
            Err(fault) => return vec![fault],
        };
        let (at, body) = (object.declared.address(), object.body());
        match site
            .client
            .create(at, &body, Mode::DryRun, Shape::Metadata)
            .await
        {
            Err(error)
                if !error.is(Refusal::NoDryRun) && matches!(error.code(), Some(400 | 422)) =>
            {
                faults_of(
                    object.id(),
                    &object.declared.source,
                    FaultClass::Validation,
                    &error,
                )
            }
            _ => Vec::new(),
        }
    };
    let known = hooks.upcoming().filter(|due| {
        !due.object.served.pending
            && !site.foresight.definitions.contains_key(&due.object.id.kind)
            && !due.is_stood_in_for()
    });
    join_all(known.map(check)).await.concat()
}

impl Setting<'_> {
    async fn plan_of(&self, due: &Due<'_>) -> Result<ObjectPlan, Fault> {
        let object = due.declared();
        let live = self.site.client.get(object.address(), object.shape()).await;
        let live = live
            .map_err(|error| failed_to("read it", &error).about(&object.id, Some(object.source)))?;
        due.plan(&self.site.release, live.map(Into::into), self.settings)
    }
}

impl HookRunner {
    pub(crate) fn has_passed(&self, due: &Due) -> bool {
        self.passed.contains(&due.key())
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Runs the hooks of one point, and cleans up after them. Says whether all have passed.
    pub(crate) async fn run_all(
        &mut self,
        setting: Setting<'_>,
        point: Point,
        store: Option<&mut Store>,
    ) -> Result<bool, Vec<Fault>> {
        let passed = self.run(setting, point, |_| true, store).await;
        self.clean_up(setting, point).await;
        passed
    }

    /// Runs those that `is_now` chooses, until one fails.
    pub(crate) async fn run(
        &mut self,
        setting: Setting<'_>,
        point: Point,
        is_now: impl Fn(&Due) -> bool,
        mut store: Option<&mut Store>,
    ) -> Result<bool, Vec<Fault>> {
        let (site, all) = (setting.site, setting.hooks.due(point));
        if all.is_empty() {
            return Ok(true);
        }
        let recorded = store.iter().flat_map(|it| &it.record().hook_run);
        self.passed
            .extend(recorded.flat_map(|run| run.passed.clone()));
        let is_over = all.iter().all(|due| self.passed.contains(&due.key()));
        for due in all.iter().filter(|due| is_now(due)) {
            let (key, event, id) = (due.key(), due.event.name(), &due.object.id);
            // What a Job needs may have been cleaned up after a failure, and is made again.
            let needs_verdict = due.is_unwatched() && setting.settings.strict;
            if self.passed.contains(&key) && (is_over || due.is_awaited()) && !needs_verdict {
                if due.is_awaited() {
                    site.session
                        .notice(format!("The {event} hook {id} has passed already"));
                    give_time_to_live(setting, due).await;
                } else if due.is_unwatched() && !due.is_stood_in_for() {
                    self.reports.push(ObjectReport {
                        hook: Some(event),
                        verdict: Some(judging::made(due)),
                        ..ObjectReport::new(id, Action::Unchanged, WriteState::NotNeeded)
                    });
                }
                continue;
            }
            let ran = match due.is_stood_in_for() {
                true => Ok(true),
                false => self.run_one(setting, due).await,
            };
            if !matches!(ran, Ok(true)) {
                // So that `status` names this one. Its own failure is the one to tell of.
                let _ = self.record(setting, store).await;
                ran?;
                self.failed.insert(key);
                give_time_to_live(setting, due).await;
                return Ok(false);
            }
            self.passed.insert(key);
            if due.is_awaited() {
                self.record(setting, store.as_deref_mut()).await?;
                give_time_to_live(setting, due).await;
            }
        }
        self.record(setting, store).await.map(|()| true)
    }

    async fn record(
        &self,
        setting: Setting<'_>,
        store: Option<&mut Store>,
    ) -> Result<(), Vec<Fault>> {
        let Some(store) = store.filter(|it| it.record().hook_run.is_some()) else {
            return Ok(());
        };
        let mut record = store.record().clone();
        record.hook_run = setting.hooks.run_after(Vec::from_iter(self.passed.clone()));
        store
            .save(setting.site, record)
            .await
            .map_err(|fault| vec![fault])
    }

    async fn run_one(&mut self, setting: Setting<'_>, due: &Due<'_>) -> Result<bool, Vec<Fault>> {
        let Setting { site, settings, .. } = setting;
        let object = setting.plan_of(due).await.map_err(|fault| vec![fault])?;
        let (id, event, mut progress) = (object.id(), due.event.name(), Progress::default());
        if kinds::is_crd(&id.kind) && object.writes() && settings.allow_crd_loss {
            let moved = execute::leave_dropped_versions(site, &object).await;
            moved.map_err(|error| {
                vec![failed_to("move its objects to the new version", &error).about(id, None)]
            })?;
        }
        let limit = moorline_verdict::limit(&object.declared.manifest, None);
        site.session.emit(Event::Hook {
            event,
            hook: Awaited {
                id: id.clone(),
                limit,
            },
        });
        let report = |progress: &Progress| ObjectReport {
            hook: Some(event),
            ..ObjectReport::of(&object, progress)
        };
        self.reports.push(ObjectReport {
            write: WriteState::Uncertain,
            ..report(&progress)
        });
        let faults =
            execute::write_all(site, [&object].into_iter(), &mut progress, |_, _| {}).await;
        self.reports.pop();
        self.reports.push(report(&progress));
        if !faults.is_empty() {
            return Err(faults);
        }
        site.session.emit(Event::Written {
            id: id.clone(),
            action: object.action(),
            takeover: Default::default(),
        });
        if object.before.is_none() || object.operation == Operation::Recreate {
            self.created.insert(due.key());
        }
        let subject = object.subject(progress.written(id));
        // Under `--strict` it could not pass unjudged.
        let is_judged =
            due.is_awaited() || kinds::is_crd(&id.kind) || (due.is_unwatched() && settings.strict);
        let Some(subject) = subject.filter(|_| is_judged) else {
            let (verdict, elapsed) = (Box::new(judging::made(due)), Duration::ZERO);
            site.session.emit(Event::Judged {
                id: id.clone(),
                verdict,
                elapsed,
            });
            self.reports
                .last_mut()
                .into_iter()
                .for_each(|it| it.verdict = Some(judging::made(due)));
            return Ok(true);
        };
        let tracker =
            self.tracker
                .insert(Tracker::new(site, &settings.policy, Observer::new(site)));
        tracker.save_logs(settings.diagnostics.log_lines);
        let uid = subject.written.uid().to_owned();
        // One that a killed run left is as much this run's.
        tracker.watch_until(
            Subject {
                write: Write::Changed,
                before: None,
                ..subject
            },
            Jobs::Complete,
        );
        let pods =
            Vec::from_iter(kinds::is_pod(&id.kind).then_some((id, &*object.declared.manifest)));
        let mut logs = LogStreams::start(site, tracker, &pods);
        if id.kind.is("batch", "Job") {
            logs.follow_job(id, &uid);
        }
        tracker.settle(Wait::Confirmed(setting.limit)).await;
        let is_streamed = logs.finish().await.contains(id) && kinds::is_pod(&id.kind);
        self.reports
            .last_mut()
            .into_iter()
            .for_each(|it| it.log_streamed = is_streamed);
        Ok(self.judge(site, settings, None).await)
    }

    /// Completes the last report, with its evidence before anything is cleaned up. `cut_off` is the global
    /// timeout, if that has ended the wait.
    pub(crate) async fn judge(
        &mut self,
        site: &Site,
        settings: &Settings,
        cut_off: Option<Duration>,
    ) -> bool {
        let (Some(mut tracker), Some(report)) = (self.tracker.take(), self.reports.last_mut())
        else {
            return true;
        };
        cut_off
            .into_iter()
            .for_each(|limit| tracker.cut_off(limit, false));
        tracker.fill(report);
        let outcome = tracker.outcome(settings.strict);
        if !outcome.is_success() {
            self.failure
                .get_or_insert_with(|| (outcome, failure(&report.id, report)));
            attach_evidence(
                site,
                &settings.diagnostics,
                &tracker,
                std::slice::from_mut(report),
            )
            .await;
        }
        outcome.is_success()
    }

    /// Adds the hooks to a run's report, and their failure to its ending.
    pub(crate) fn conclude(&self, report: &mut Report, ending: Ending) -> Ending {
        report.objects.extend(self.reports.iter().cloned());
        report
            .faults
            .extend(self.failure.iter().map(|(_, fault)| fault.clone()));
        let verdicts = self.reports.iter().flat_map(|it| &it.verdict);
        let passed = outcome::sum(verdicts.map(|it| it.outcome), false);
        let own = self
            .failure
            .as_ref()
            .map_or(passed, |(outcome, _)| *outcome);
        let is_worse = ending.judged == RunOutcome::Verified
            || (ending.judged.is_success() && !own.is_success());
        Ending {
            judged: if is_worse { own } else { ending.judged },
            has_begun: ending.has_begun || !self.reports.is_empty(),
            ..ending
        }
    }

    /// Deletes what the policies ask for, last first. That waits for the end of the event, since a Job may
    /// need the hooks before it.
    pub(crate) async fn clean_up(&self, setting: Setting<'_>, point: Point) {
        for due in setting.hooks.due(point).iter().rev() {
            let (key, object, client) = (due.key(), due.declared(), &setting.site.client);
            let has_passed = self.passed.contains(&key);
            if !(has_passed || self.failed.contains(&key))
                || !due.is_cleaned_up(has_passed, self.created.contains(&key))
            {
                continue;
            }
            let delete = async {
                match client.get(object.address(), Shape::Metadata).await? {
                    Some(live) if due.may_delete(&live) => {
                        client.delete(object.address(), live.uid()).await.map(drop)
                    }
                    _ => Ok(()),
                }
            };
            if let Err(error) = delete.await {
                setting.site.session.warn(format!(
                    "The hook {} could not be deleted: {error}",
                    object.id
                ));
            }
        }
    }
}

async fn give_time_to_live(setting: Setting<'_>, due: &Due<'_>) {
    let (Some(seconds), object) = (due.time_to_live(), due.declared()) else {
        return;
    };
    let patch = json!({"spec": {"ttlSecondsAfterFinished": seconds}});
    let client = &setting.site.client;
    match client
        .merge_patch(object.address(), &patch, FIELD_MANAGER, Shape::Metadata)
        .await
    {
        Err(error) if !error.is_absent() => {
            setting.site.session.warn(format!(
                "{} did not get its time to live: {error}",
                object.id
            ));
        }
        _ => {}
    }
}

fn failure(id: &ObjectId, report: &ObjectReport) -> Fault {
    let event = report.hook.unwrap_or_default();
    let fault = Fault::new(
        FaultClass::Cluster,
        format!("this {event} hook did not pass"),
    );
    let fault = fault.about(id, report.source.clone());
    match event {
        "test" | "failure" => fault,
        _ => fault.advise("The same command again runs it again, and no hook that has passed. --no-hooks goes on without hooks."),
    }
}
