//! What the tracker keeps for one object.

use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;
use moorline_plan::Judged;
use moorline_verdict::{Completion, Judge, ObjectId, Outcome, Problem, Query, Verdict};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::Event;
use crate::site::Site;

pub(super) struct Watched {
    /// `None` once the verdict is final.
    pub(super) judge: Option<Box<Judge>>,
    pub(super) verdict: Option<Verdict>,
    /// What the verdict rests on.
    pub(super) queries: Vec<Query>,
    pub(super) since: Instant,
    pub(super) elapsed: Duration,
    /// Set while a failure that time alone brought waits for fresh lists, made since this moment.
    pub(super) doubted: Option<Instant>,
    pub(super) cut_off: Option<Duration>,
    /// Why a pass counts only as unverified.
    pub(super) reservation: Option<Box<Problem>>,
    pub(super) follower: Option<watch::Sender<Option<Arc<Value>>>>,
}

impl Watched {
    pub(super) fn new() -> Self {
        Self {
            judge: None,
            verdict: None,
            queries: Vec::new(),
            since: Instant::now(),
            elapsed: Duration::ZERO,
            doubted: None,
            cut_off: None,
            reservation: None,
            follower: None,
        }
    }

    pub(super) fn outcome(&self) -> Outcome {
        self.verdict
            .as_ref()
            .filter(|_| self.doubted.is_none())
            .map_or(Outcome::Waiting, |verdict| verdict.outcome)
    }

    pub(super) fn judged(&self) -> Judged {
        Judged {
            outcome: self.cut_off.map_or(self.outcome(), |_| Outcome::TimedOut),
            is_complete: self
                .verdict
                .as_ref()
                .is_some_and(|verdict| verdict.completion == Completion::Full),
        }
    }

    /// Takes a new verdict, and says whether it tells anything new.
    pub(super) fn conclude(&mut self, id: &ObjectId, mut verdict: Verdict, site: &Site) -> bool {
        if let (Outcome::Passed, Some(problem)) = (verdict.outcome, &self.reservation) {
            verdict.outcome = Outcome::Unverified;
            verdict.problems.push((**problem).clone());
        }
        let earlier = self.verdict.take().map(|earlier| Verdict {
            recheck_at: verdict.recheck_at,
            ..earlier
        });
        if earlier
            .as_ref()
            .is_none_or(|earlier| earlier.outcome != verdict.outcome)
        {
            self.elapsed = self.since.elapsed();
        }
        if matches!(verdict.outcome, Outcome::Failed | Outcome::TimedOut) {
            self.judge = None;
        }
        let is_news = earlier.as_ref() != Some(&verdict);
        if is_news {
            site.session.emit(Event::Judged {
                id: id.clone(),
                verdict: Box::new(verdict.clone()),
                elapsed: self.since.elapsed(),
            });
        }
        self.verdict = Some(verdict);
        is_news
    }
}
