//! Clears what stands in the way of a stage: predecessors, and our own records under a quota.

use std::collections::BTreeSet;
use std::time::Duration;

use moorline_object::{ObjectId, kinds};
use moorline_plan::{Fault, Kept, Turn};

use super::Rollout;
use crate::command::stop::Stop;
use crate::prune::{self, Patience};
use crate::store::room;

const QUOTA_POLL: Duration = Duration::from_millis(300);

impl<'a> Rollout<'a> {
    pub(super) async fn displace_predecessors(&mut self, turn: Turn<'a>) -> Result<(), Stop> {
        let (site, settings, plan) = (&*self.site, self.settings, self.plan);
        let ids = Vec::from_iter(plan.turn(turn).flat_map(|it| &it.rehearsed.displaces));
        if ids.is_empty() {
            return Ok(());
        }
        let candidates = plan.departures.iter().filter(|it| ids.contains(&&it.id));
        let candidates = Vec::from_iter(candidates.cloned());
        let mut decision = prune::decide_early(site, settings, &candidates, &plan.objects).await;
        let patience = Patience {
            limit: settings.policy.failure_grace,
            awaits_pods: false,
        };
        let mut faults = Vec::new();
        if decision.kept.is_empty() {
            faults = prune::execute(site, patience, &mut decision, &mut self.report.pruned).await;
        }
        let in_the_way = |kept: &Kept| {
            kept.fault()
                .advise("It stands in the way of its successor.")
        };
        faults.extend(decision.kept.iter().map(in_the_way));
        Stop::unless_empty(faults)?;
        self.displaced.extend(ids.into_iter().cloned());
        self.rehearse_deferred(|other| other < turn).await
    }

    /// Writes again the Secrets that a quota has refused, as the record gives way. Gives the faults that remain.
    pub(super) async fn write_crowded_secrets(
        &mut self,
        turn: Turn<'a>,
        mut faults: Vec<Fault>,
    ) -> Result<Vec<Fault>, Fault> {
        let has_runs = self
            .plan
            .objects
            .iter()
            .any(|it| kinds::runs_once(&it.id().kind));
        while !faults.is_empty() && faults.iter().all(|it| room::is_lacking(self.site, it)) {
            if !self.store.give_way(self.site, has_runs).await? {
                let advised = faults
                    .into_iter()
                    .map(|it| room::with_advice(self.site, &self.store, it));
                return Ok(advised.collect());
            }
            tokio::time::sleep(QUOTA_POLL).await;
            let refused: Vec<ObjectId> = faults.into_iter().filter_map(|it| it.object).collect();
            faults = self.write_some(|it| refused.contains(it.id()), true).await;
            if faults.is_empty() {
                // A refused create has kept the rest of its stage from being written.
                let written = BTreeSet::from_iter(self.progress.writes.keys().cloned());
                faults = self
                    .write_some(|it| it.turn() == turn && !written.contains(it.id()), true)
                    .await;
            }
        }
        Ok(faults)
    }
}
