//! The moments of a rollout at which hooks run.

use std::time::Duration;

use moorline_object::kinds;
use moorline_plan::hooks::{Due, Point};
use moorline_plan::{ObjectPlan, Wave, helm};

use super::Rollout;
use crate::command::stop::Stop;
use crate::command::supervisor::Supervisor;
use crate::hooks::{HookRunner, Setting};
use crate::store::Store;
use crate::watch::Wait;

impl Rollout<'_> {
    /// Of the set, only the new namespaces and definitions that they may need are written before them.
    pub(super) async fn run_first_hooks(
        &mut self,
        supervisor: &Supervisor<'_>,
    ) -> Result<bool, Stop> {
        let due = self.plan.hooks.due(Point::Before);
        let is_needed = |object: &ObjectPlan| {
            let (id, manifest) = (object.id(), &object.declared.manifest);
            let needs = |due: &Due| match kinds::is_crd(&id.kind) {
                true => {
                    helm::is_definition(manifest)
                        || kinds::defined_by(manifest) == due.object.id.kind
                }
                false => id.kind.is("", "Namespace") && id.name == due.object.id.namespace(),
            };
            object.before.is_none() && due.iter().any(needs)
        };
        self.report.stopped_in_predeploy = true;
        Stop::unless_empty(self.write_some(is_needed, true).await)?;
        self.settle(Wait::Verdicts(supervisor.watch_limit())).await;
        self.catch_up().await?;
        Ok(self.has_passed()
            && self
                .run_hooks(Point::Before, supervisor.watch_limit())
                .await?)
    }

    pub(super) async fn run_hooks(
        &mut self,
        point: Point,
        limit: Option<Duration>,
    ) -> Result<bool, Stop> {
        let (runner, setting, store) = self.parts(limit);
        Ok(runner.run_all(setting, point, Some(store)).await?)
    }

    pub(super) async fn run_hooks_of_wave(
        &mut self,
        wave: Wave,
        supervisor: &Supervisor<'_>,
    ) -> Result<bool, Stop> {
        let (runner, setting, store) = self.parts(supervisor.watch_limit());
        let is_now = |due: &Due| due.hook.weight == wave.number;
        Ok(runner
            .run(setting, Point::Beside, is_now, Some(store))
            .await?)
    }

    pub(super) async fn clean_up_hooks(&mut self, point: Point) {
        let (runner, setting, _) = self.parts(None);
        runner.clean_up(setting, point).await;
    }

    /// Runs the hooks for a failure, and tells of those that it has kept from running.
    pub(super) async fn end_hooks(
        &mut self,
        supervisor: &Supervisor<'_>,
        ended: &Result<(), Stop>,
    ) {
        supervisor
            .cut_short(self.site, &mut self.hooks, ended)
            .await;
        let has_failed = ended.is_err() || self.hooks.has_failed() || !self.has_passed();
        if !has_failed || !self.is_recorded || matches!(ended, Err(Stop::Interrupted)) {
            return;
        }
        let last = self.plan.hooks.due(Point::After);
        let is_held_back =
            !self.report.stopped_in_predeploy && !self.hooks.has_failed() && !self.has_passed();
        if let Some(due) = last
            .iter()
            .find(|it| it.is_awaited() && is_held_back && !self.hooks.has_passed(it))
        {
            self.site.session.warn(format!(
                "The {} hook {} has not run, since it follows a pass. If the pods need it, deploy once with --no-verify-result.",
                due.event.name(),
                due.object.id
            ));
        }
        let (runner, setting, _) = self.parts(supervisor.watch_limit());
        // They run on each failure, so the record keeps nothing of them.
        let run = async { Ok(runner.run_all(setting, Point::OnFailure, None).await?) };
        if let Err(Stop::Faults(faults)) = supervisor.run(run).await {
            self.left_out.extend(faults);
        }
    }

    fn parts(&mut self, limit: Option<Duration>) -> (&mut HookRunner, Setting<'_>, &mut Store) {
        let setting = Setting {
            site: self.site,
            settings: self.settings,
            hooks: &self.plan.hooks,
            limit,
        };
        (&mut self.hooks, setting, &mut self.store)
    }
}
