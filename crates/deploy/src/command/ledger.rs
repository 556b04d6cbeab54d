//! Keeps the release's record in step with a rollout.

use std::collections::BTreeMap;

use moorline_verdict::{ObjectId, Outcome};

use super::supervisor::runner;
use crate::plan::Step;
use crate::prune::{Candidate, Decision};
use crate::record::{Holding, Record, Revision, RunState, Store};
use crate::site::Site;
use crate::watch::Tracker;
use crate::{Fault, RunOutcome, Settings, WriteState, digest, kinds};

pub(super) struct Ledger<'a> {
    settings: &'a Settings,
    store: Store,
    /// What the record holds beside the set.
    departed: BTreeMap<ObjectId, Holding>,
    /// Whether some of that is not up for pruning, so that the set is only a part of the release.
    partial: bool,
    revision: Option<u64>,
    /// Whether the set is a revision that had already succeeded.
    proven_before: bool,
}

impl<'a> Ledger<'a> {
    pub(super) fn new(
        site: &Site,
        settings: &'a Settings,
        store: Store,
        steps: &[Step],
        candidates: &[Candidate],
    ) -> Self {
        let holdings = store
            .record()
            .holdings
            .iter()
            .map(|holding| (holding.id(site.namespace()), holding));
        let departed =
            holdings.filter(|(id, _)| steps.binary_search_by(|step| step.id().cmp(id)).is_err());
        let departed: BTreeMap<_, _> = departed
            .map(|(id, holding)| (id, holding.clone()))
            .collect();
        let is_spared = |id: &ObjectId| {
            candidates
                .binary_search_by(|candidate| candidate.id.cmp(id))
                .is_err()
        };
        Self {
            partial: departed
                .iter()
                .any(|(id, holding)| is_spared(id) && !holding.kept && !kinds::runs_once(&id.kind)),
            settings,
            store,
            departed,
            revision: None,
            proven_before: false,
        }
    }

    pub(super) fn store(&self) -> &Store {
        &self.store
    }

    pub(super) fn revision(&self) -> Option<u64> {
        self.revision.filter(|_| self.store.denied().is_none())
    }

    /// Whether going back to an earlier revision would undo something of this run.
    pub(super) fn is_new_revision(&self) -> bool {
        self.revision().is_some() && !self.proven_before
    }

    /// Records the intent, before any write. A set that equals the latest revision adds none.
    pub(super) async fn open(
        &mut self,
        site: &Site,
        steps: &[Step],
        tracker: &Tracker,
        rollback_to: Option<u64>,
    ) -> Result<(), Fault> {
        let content = digest::of(
            &steps
                .iter()
                .map(|step| (&step.id().name, &step.object.content))
                .collect::<Vec<_>>(),
        );
        let mut record = self.updated(steps, tracker, true);
        let latest = record.revisions.last();
        let same = latest.filter(|latest| latest.content == content);
        let number = same.map_or_else(
            || latest.map_or(1, |latest| latest.number.saturating_add(1)),
            |same| same.number,
        );
        self.proven_before = same.is_some_and(Revision::succeeded);
        if self.proven_before {
            record
                .revisions
                .last_mut()
                .into_iter()
                .for_each(|latest| latest.partial &= self.partial);
            self.revision = Some(number);
            return self.store.save(site, record).await;
        }
        let packed = Store::pack_manifests(
            number,
            &steps
                .iter()
                .map(|step| &*step.object.manifest)
                .collect::<Vec<_>>(),
        );
        record
            .revisions
            .retain(|revision| revision.number != number);
        record.revisions.push(Revision {
            number,
            started: site.client.server_time().as_second(),
            by: runner(),
            outcome: None,
            content,
            objects: steps.len(),
            rollback_to,
            partial: self.partial,
            manifests: packed.blob.clone(),
        });
        self.store.save(site, record).await?;
        self.revision = Some(number);
        if let Err(error) = self.store.save_manifests(site, &packed).await {
            site.session.warn(format!("The manifests of revision {number} could not be stored, so there can be no rollback to it: {error}"));
        }
        Ok(())
    }

    /// Records what has been written and run so far.
    pub(super) async fn checkpoint(
        &mut self,
        site: &Site,
        steps: &[Step],
        tracker: &Tracker,
    ) -> Result<(), Fault> {
        self.store
            .save(site, self.updated(steps, tracker, true))
            .await
    }

    pub(super) fn note_pruning(&mut self, decision: &Decision, pruned: &[ObjectId]) {
        for id in decision.released.iter().chain(pruned) {
            self.departed.remove(id);
        }
        for kept in decision
            .kept
            .iter()
            .filter(|kept| !decision.is_unread(&kept.id))
        {
            self.departed
                .entry(kept.id.clone())
                .and_modify(|holding| holding.kept = true);
        }
    }

    pub(super) async fn close(
        &mut self,
        site: &Site,
        steps: &[Step],
        tracker: &Tracker,
        outcome: RunOutcome,
    ) -> Result<(), Fault> {
        let Some(number) = self.revision() else {
            return Ok(());
        };
        let mut record = self.updated(steps, tracker, false);
        if let Some(revision) = record
            .revisions
            .iter_mut()
            .find(|revision| revision.number == number)
        {
            // A revision that once succeeded stays a place to roll back to.
            if !self.proven_before || (outcome.is_success() && outcome != RunOutcome::Applied) {
                revision.outcome = Some(outcome);
            }
        }
        for revision in record.trim(self.settings.history_limit) {
            self.store.discard(site, &revision.manifests).await;
        }
        self.store.save(site, record).await
    }

    fn updated(&self, steps: &[Step], tracker: &Tracker, intending: bool) -> Record {
        let stored = self.store.record();
        let held = steps
            .iter()
            .filter_map(|step| step.to_holding(intending, self.settings.write_last_applied));
        let holdings = held.chain(self.departed.values().cloned()).collect();
        let mut record = Record {
            holdings,
            runs: stored.runs.clone(),
            revisions: stored.revisions.clone(),
        };
        for step in steps
            .iter()
            .filter(|step| kinds::runs_once(&step.id().kind) && step.earlier_run.is_none())
        {
            let cleans_itself_up =
                step.object.manifest["spec"]["ttlSecondsAfterFinished"].is_number();
            let state = match tracker.outcome_of(step.id()) {
                Some((Outcome::Passed, status)) if status != "Started" => RunState::Passed,
                Some((Outcome::Failed, _)) => RunState::Failed,
                // Only a person deletes it then, to have it run again.
                Some((Outcome::TimedOut, _)) if !cleans_itself_up => RunState::Failed,
                _ if step.write == WriteState::Written => RunState::Started,
                _ => continue,
            };
            record.note_run(&step.object.content, state);
        }
        record
    }
}
