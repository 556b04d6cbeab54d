//! Writes a plan wave by wave, and stage by stage within each.

use std::sync::Arc;

use moorline_json::Value;
use moorline_object::{ObjectId, kinds};
use moorline_plan::{Action, Fault, ObjectPlan, Progress, Stage, Turn, Wave};

use super::Rollout;
use crate::command::stop::Stop;
use crate::command::supervisor::Supervisor;
use crate::judging::{doubt_effect, start_judging};
use crate::session::Timer;
use crate::site::{Site, failed_to};
use crate::watch::{LogStreams, Tracker, Wait};
use crate::{Awaited, Event, ObjectReport, Phase, Session, TimedSection, execute};

impl<'a> Rollout<'a> {
    /// Gives the clock of the last batch, or `None` if something that had to pass before it did not.
    pub(super) async fn write_waves<'s>(
        &mut self,
        supervisor: &Supervisor<'_>,
        session: &'s Session,
    ) -> Result<Option<Timer<'s>>, Stop> {
        let (plan, mut waves) = (self.plan, self.plan.waves().into_iter().peekable());
        // A cluster-scoped set keeps its order, but is shown as one batch.
        let global = self.site.release.global;
        let has_early = waves.len() > 1 || plan.objects.iter().any(|it| it.stage.is_predeploy());
        if global {
            self.announce_all();
        } else if has_early {
            session.emit(Event::Phase(Phase::Predeploying));
        }
        let mut early =
            (!global && has_early).then(|| session.time(TimedSection::PriorityResources));
        self.report.stopped_in_predeploy = !global;
        let (mut turns, mut timer) = (plan.turns().into_iter().peekable(), None);
        while let Some(wave) = waves.next() {
            while let Some(turn) = turns.next_if(|(it, stage)| *it == wave && stage.is_predeploy())
            {
                self.announce(turn);
                if !self.predeploy(turn, supervisor).await? {
                    return Ok(None);
                }
            }
            let next = waves.peek().copied();
            if next.is_none() {
                early.take().into_iter().for_each(|timer| timer.end(true));
                self.report.stopped_in_predeploy = false;
                timer = Some(session.time(TimedSection::NormalResources));
                if !global {
                    self.announce_all();
                }
            }
            while let Some(turn) = turns.next_if(|(it, _)| *it == wave) {
                next.inspect(|_| self.announce(turn));
                self.write(turn, next.is_none()).await?;
                self.rehearse_deferred(|other| other <= turn).await?;
            }
            let ends_number = next.is_none_or(|next| next.number != wave.number);
            if ends_number && !self.run_hooks_of_wave(wave, supervisor).await? {
                return Ok(None);
            }
            if next.is_some() && !self.await_wave(wave, supervisor).await? {
                return Ok(None);
            }
        }
        let verifies = self.settings.verify;
        self.judge_written(|_| verifies);
        Ok(timer)
    }

    /// Whether what later waves wait for has passed.
    async fn await_wave(&mut self, wave: Wave, supervisor: &Supervisor<'_>) -> Result<bool, Stop> {
        self.record_runs(|stage| !stage.is_predeploy()).await?;
        self.judge_written(|object| object.awaited_in == Some(wave));
        self.settle(Wait::Confirmed(supervisor.watch_limit())).await;
        Ok(self.tracker.lets_later_stages_begin(self.settings.strict))
    }

    fn judge_written(&mut self, is_due: impl Fn(&ObjectPlan) -> bool) {
        let ran_before = self.ran_before();
        for object in self.unjudged.extract_if(.., |it| is_due(it)) {
            judge(
                self.site,
                &mut self.tracker,
                object,
                &self.progress,
                ran_before,
            );
        }
    }

    fn ran_before(&self) -> Option<&'a ObjectId> {
        let mut all = self.plan.objects.iter();
        all.find(|object| object.action() == Action::AlreadyRan)
            .map(ObjectPlan::id)
    }

    /// Whether the stage passed.
    async fn predeploy(
        &mut self,
        turn: Turn<'a>,
        supervisor: &Supervisor<'_>,
    ) -> Result<bool, Stop> {
        self.write(turn, true).await?;
        let running = self.plan.turn(turn).filter(|object| {
            let has_succeeded = |pod: &Arc<Value>| pod["status"]["phase"] == "Succeeded";
            let is_over = !object.writes() && object.before.as_ref().is_none_or(has_succeeded);
            object.stage == Stage::Pods && object.earlier_run().is_none() && !is_over
        });
        let pods: Vec<_> = running
            .map(|object| (object.id(), &*object.declared.manifest))
            .collect();
        let logs = LogStreams::start(self.site, &mut self.tracker, &pods);
        self.settle(Wait::Verdicts(supervisor.watch_limit())).await;
        self.streamed.extend(logs.finish().await);
        if !self.tracker.lets_later_stages_begin(self.settings.strict) {
            return Ok(false);
        }
        self.record_runs(|stage| stage == turn.1).await?;
        self.rehearse_deferred(|other| other <= turn).await?;
        Ok(true)
    }

    pub(super) async fn rehearse_deferred(
        &mut self,
        is_past: impl Fn(Turn<'a>) -> bool,
    ) -> Result<(), Stop> {
        let plan = self.plan;
        let is_done = |id: &ObjectId| match plan.object(id) {
            Some(object) => is_past(object.turn()),
            None => self.displaced.contains(id) || plan.new_namespace.as_ref() == Some(id),
        };
        let (findings, faults) =
            execute::rehearse_deferred(self.site, plan, &self.progress, is_done).await;
        self.progress.rehearsed.extend(findings);
        Stop::unless_empty(faults)
    }

    /// Unless `judges_now`, that is left to the end of a wave.
    async fn write(&mut self, turn: Turn<'a>, judges_now: bool) -> Result<(), Stop> {
        if self.starts_runs(|stage| stage == turn.1) {
            self.catch_up().await?;
        }
        self.displace_predecessors(turn).await?;
        let crds = self
            .plan
            .turn(turn)
            .filter(|it| kinds::is_crd(&it.id().kind) && it.writes());
        for crd in crds.filter(|_| self.settings.allow_crd_loss) {
            let moved = execute::leave_dropped_versions(self.site, crd).await;
            moved.map_err(|error| {
                failed_to("move its objects to the new version", &error).about(crd.id(), None)
            })?;
        }
        let faults = self.write_some(|it| it.turn() == turn, judges_now).await;
        if !judges_now {
            self.unjudged.extend(self.plan.turn(turn));
        }
        Stop::unless_empty(self.write_crowded_secrets(turn, faults).await?)
    }

    pub(super) async fn write_some(
        &mut self,
        is_due: impl Fn(&ObjectPlan) -> bool,
        judges_now: bool,
    ) -> Vec<Fault> {
        let (ran_before, verifies) = (self.ran_before(), self.settings.verify);
        let (site, tracker) = (&*self.site, &mut self.tracker);
        let timer = site.session.time(TimedSection::Apply);
        let done = |object: &ObjectPlan, progress: &Progress| {
            let ObjectReport {
                id,
                action,
                takeover,
                ..
            } = ObjectReport::of(object, progress);
            if !progress.created_for_hooks.contains(&id) {
                site.session.emit(Event::Written {
                    id,
                    action,
                    takeover,
                });
            }
            if judges_now && (verifies || object.stage.is_predeploy()) {
                judge(site, tracker, object, progress, ran_before);
            }
        };
        let due = self.plan.objects.iter().filter(|object| is_due(object));
        let faults = execute::write_all(site, due, &mut self.progress, done).await;
        timer.end(faults.is_empty());
        faults
    }

    fn announce(&self, turn: Turn<'_>) {
        if !self.site.release.global {
            let objects = awaited(self.plan.turn(turn));
            self.site.session.emit(Event::Batch {
                predeploy: true,
                objects,
            });
        }
    }

    fn announce_all(&self) {
        self.site.session.emit(Event::Phase(Phase::Deploying));
        let objects = awaited(self.plan.objects.iter());
        self.site.session.emit(Event::Batch {
            predeploy: false,
            objects,
        });
    }
}

fn judge(
    site: &Site,
    tracker: &mut Tracker,
    object: &ObjectPlan,
    progress: &Progress,
    ran_before: Option<&ObjectId>,
) {
    let written = progress.written(object.id());
    start_judging(tracker, object, written);
    doubt_effect(site, tracker, object, written, ran_before);
}

fn awaited<'a>(objects: impl Iterator<Item = &'a ObjectPlan>) -> Vec<Awaited> {
    objects
        .map(|object| Awaited {
            id: object.id().clone(),
            limit: moorline_verdict::limit(
                &object.declared.manifest,
                object.declared.served.crd.as_deref(),
            ),
        })
        .collect()
}
