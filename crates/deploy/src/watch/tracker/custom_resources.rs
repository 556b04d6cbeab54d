//! What custom resources need of the tracker: a later verdict, and their Secrets masked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::{join_all, join4};
use moorline_object::kinds;
use moorline_verdict::{
    Judge, ObjectId, Policy, Subject, Verdict, holds_up_later_stages, is_written_early,
};

use super::Tracker;
use crate::secrets;

/// Beyond this, only a new reason has Secrets read again.
const MOST_MESSAGES: usize = 20;

/// An operator's message can quote a Secret that its resource names or owns, and that the set does not hold.
#[derive(Default)]
pub(super) struct QuotingOperators {
    /// By what was said, since the Secret may not exist before the operator has got further.
    asked: BTreeMap<ObjectId, BTreeSet<String>>,
    waiting: BTreeSet<ObjectId>,
}

impl QuotingOperators {
    /// Whether the verdict must wait for [`Tracker::learn_operators_secrets`].
    pub(super) fn holds_back(&mut self, id: &ObjectId, verdict: &Verdict) -> bool {
        let is_operated = kinds::is_custom(&id.kind.group) && !kinds::is_host_unit(&id.kind);
        for problem in verdict.problems.iter().filter(|_| is_operated) {
            let asked = self.asked.entry(id.clone()).or_default();
            // A count or a time in a message makes it no new one.
            let words = problem.cause.replace(|it: char| it.is_ascii_digit(), "");
            if asked.insert(if asked.len() < MOST_MESSAGES {
                words
            } else {
                problem.reason.to_string()
            }) {
                self.waiting.insert(id.clone());
            }
        }
        self.waiting.contains(id)
    }
}

impl Tracker {
    /// Returns whether a verdict was waiting for it. Who may not read the Secrets may still read the status.
    pub(super) async fn learn_operators_secrets(&mut self) -> bool {
        let waiting = std::mem::take(&mut self.operators.waiting);
        if waiting.is_empty() {
            return false;
        }
        let site = &self.site.impatient(secrets::PATIENCE);
        let mut by_namespace: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for id in &waiting {
            let found = self
                .observer
                .find(&moorline_verdict::Query::named(id))
                .unwrap_or_default();
            by_namespace
                .entry(site.namespace_of(id))
                .or_default()
                .extend(found);
        }
        let learn = async |(namespace, objects): (&&str, &Vec<Arc<_>>)| {
            let named = secrets::named_in(site, namespace, objects.iter().map(Arc::as_ref));
            let related = secrets::related_to(site, namespace, objects);
            let releases = secrets::of_releases(site, namespace);
            let _ = join4(named, related, releases, secrets::of_history(site)).await;
        };
        join_all(by_namespace.iter().map(learn)).await;
        true
    }

    /// krane's order writes every custom resource before the workloads, without which it may never be healthy.
    pub(super) fn policy_while_writing(&mut self, subject: &Subject) -> Policy {
        let (kind, crd) = (&subject.id.kind, subject.crd.as_deref());
        let postponed = self.policy.postponing_custom_resources();
        if postponed == self.policy
            || !is_written_early(kind, crd, &self.policy)
            || holds_up_later_stages(kind, crd)
        {
            return self.policy.clone();
        }
        self.early.push(subject.clone());
        postponed
    }

    pub(super) fn judge_early_ones_in_full(&mut self) {
        for subject in std::mem::take(&mut self.early) {
            let watched = self.watched.get_mut(&subject.id);
            if let Some(watched) = watched.filter(|watched| watched.judge.is_some()) {
                let judge = Judge::new(subject, &self.policy, self.started.elapsed());
                (watched.judge, watched.verdict) = (Some(Box::new(judge)), None);
            }
        }
    }
}
