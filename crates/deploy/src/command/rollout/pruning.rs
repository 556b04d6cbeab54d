//! Verifies and prunes, in the order that the settings ask for.

use moorline_verdict::{ObjectId, Outcome};
use serde_json::Value;

use super::Rollout;
use crate::command::supervisor::Stop;
use crate::prune::{self, Candidate, Moment};
use crate::watch::Wait;
use crate::{KeepReason, PruneWhen, kinds};

impl Rollout<'_> {
    pub(super) async fn verify_and_prune(&mut self, wait: Wait) -> Result<(), Stop> {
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
}
