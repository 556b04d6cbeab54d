//! Verifies and prunes, in the order that the settings ask for.

use std::time::Duration;

use moorline_object::{Fields, kinds};
use moorline_plan::hooks::Point;
use moorline_plan::prune::{Candidate, Moment, spare_without_successor};
use moorline_plan::{Kept, PruneWhen, Verdicts, outcome};
use moorline_verdict::{Policy, Subject};

use super::Rollout;
use crate::command::stop::Stop;
use crate::prune;
use crate::prune::Patience;
use crate::watch::{Observer, Tracker, Wait};

/// How long a deploy that verifies nothing waits to see whether the one before it worked.
const LOOK_BACK: Duration = Duration::from_secs(10);

impl Rollout<'_> {
    /// What may be pruned. Call it before the writes: without verification, what they bring is not known
    /// to be healthy.
    pub(super) async fn departures(&self) -> Vec<Candidate> {
        let mut candidates = self.plan.departures.clone();
        let mut is_healthy = false;
        if self.settings.defers_pruning() && candidates.iter().any(Candidate::left_earlier) {
            let verdicts = self.look_back(&candidates).await;
            let staying = self
                .plan
                .objects
                .iter()
                .filter_map(|object| verdicts.outcome_of(object.id()));
            is_healthy = outcome::sum(staying, false).is_success();
            spare_without_successor(&mut candidates, &self.plan.objects, false, &verdicts);
        }
        for candidate in &mut candidates {
            candidate.spare_if_unverified(self.settings, is_healthy);
        }
        candidates
    }

    pub(super) async fn verify_and_prune(
        &mut self,
        mut candidates: Vec<Candidate>,
        wait: Wait,
    ) -> Result<(), Stop> {
        self.foresee_pruning(&candidates).await;
        let (verifies, prunes_first) = (
            self.settings.verify,
            self.settings.prune_when == PruneWhen::Applied,
        );
        if prunes_first {
            self.prune(&std::mem::take(&mut candidates), Moment::Forecast, wait)
                .await?;
        }
        if verifies {
            self.settle(wait).await;
        }
        let is_done = candidates.is_empty() && self.plan.hooks.due(Point::After).is_empty();
        if is_done || !self.has_passed() || !self.run_hooks(Point::After, wait.limit()).await? {
            return Ok(());
        }
        if !candidates.is_empty() {
            if verifies && !self.plan.hooks.due(Point::After).is_empty() {
                self.settle(wait).await;
            }
            if !self.has_passed() {
                return Ok(());
            }
            if verifies {
                spare_without_successor(
                    &mut candidates,
                    &self.plan.objects,
                    true,
                    &self.tracker.verdicts(),
                );
            }
            self.prune(&candidates, Moment::Pruning, wait).await?;
        }
        // A pass must still hold at the end.
        if verifies {
            self.settle(wait).await;
        }
        Ok(())
    }

    /// Judges the live objects as they are, those that only now leave the set too, and says nothing of it.
    async fn look_back(&self, candidates: &[Candidate]) -> Verdicts {
        let site = self.site.silent();
        let policy = Policy {
            failure_grace: Duration::ZERO,
            ..self.settings.policy.clone()
        };
        let mut tracker = Tracker::new(&site, &policy, Observer::new(&site));
        let serving = self.plan.objects.iter().filter(|object| {
            kinds::may_serve(&object.id().kind) && !object.declared.served.pending
        });
        let leaving = candidates
            .iter()
            .filter(|it| kinds::may_serve(&it.id.kind) && !it.left_earlier());
        let leaving =
            prune::subjects(&site, self.settings, &Vec::from_iter(leaving.cloned())).await;
        for subject in serving
            .filter_map(|object| object.subject(None))
            .chain(leaving)
        {
            tracker.watch(Subject {
                manifest: subject.written.clone(),
                ..subject
            });
        }
        tracker.settle(Wait::Confirmed(Some(LOOK_BACK))).await;
        tracker.verdicts()
    }

    /// A Service must not pass on the pods of a workload that is then pruned.
    async fn foresee_pruning(&mut self, candidates: &[Candidate]) {
        let objects = &self.plan.objects;
        let workloads = candidates
            .iter()
            .filter(|candidate| candidate.id.kind.group == "apps");
        let workloads: Vec<_> = workloads.cloned().collect();
        let has_service = objects
            .iter()
            .any(|object| object.id().kind.is("", "Service"));
        if self.settings.verify && has_service && !workloads.is_empty() {
            let forecast = prune::decide(
                self.site,
                self.settings,
                &workloads,
                objects,
                Moment::Forecast,
            );
            let doomed = forecast.await.doomed.into_iter();
            self.tracker
                .expect_pruning(&Vec::from_iter(doomed.map(|doomed| doomed.candidate.id)));
        }
    }

    async fn prune(
        &mut self,
        candidates: &[Candidate],
        moment: Moment,
        wait: Wait,
    ) -> Result<(), Stop> {
        if !candidates.is_empty() {
            self.catch_up().await?;
        }
        let (site, settings) = (&*self.site, self.settings);
        let decide = || prune::decide(site, settings, candidates, &self.plan.objects, moment);
        self.decision = decide().await;
        let doomed = self
            .decision
            .doomed
            .iter()
            .map(|doomed| (&doomed.candidate.id, doomed.live.uid()));
        let units = Vec::from_iter(doomed.filter(|(id, _)| kinds::is_host_unit(&id.kind)));
        if settings.verify && !units.is_empty() {
            Stop::unless_empty(self.units.withdraw(&mut self.tracker, &units, wait).await)?;
            // That can take long, and the safeguards must hold at the deletion.
            self.decision = decide().await;
        }
        let patience = Patience {
            limit: settings.policy.failure_grace,
            awaits_pods: false,
        };
        let mut faults =
            prune::execute(site, patience, &mut self.decision, &mut self.report.pruned).await;
        let lingering = self.decision.lingering().filter(|_| settings.strict);
        faults.extend(lingering.map(Kept::fault));
        Stop::unless_empty(faults)
    }
}
