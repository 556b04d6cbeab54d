//! One look at an object: all that a rule may read.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use moorline_json::Value;

use crate::assessment::{Assessment, Tolerance};
use crate::fields::span;
use crate::memory::Memory;
use crate::{
    Cluster, Filter, Found, GroupKind, Now, Outcome, Policy, Problem, Query, Selector, Subject,
};

pub(crate) struct RuleContext<'a> {
    pub subject: &'a Subject,
    pub live: &'a Value,
    pub policy: &'a Policy,
    pub now: Now,
    /// When the object was written.
    pub since: Duration,
    pub memory: &'a mut Memory,
    cluster: &'a dyn Cluster,
    notes: Vec<String>,
    recheck_at: Option<Duration>,
    states: BTreeMap<String, Duration>,
}

/// Keeps a large, troubled rollout from burying its verdict.
const MAX_INCIDENTS: usize = 20;

impl<'a> RuleContext<'a> {
    pub(crate) fn new(
        subject: &'a Subject,
        live: &'a Value,
        policy: &'a Policy,
        cluster: &'a dyn Cluster,
        now: Now,
        since: Duration,
        memory: &'a mut Memory,
    ) -> Self {
        let (notes, states) = Default::default();
        Self {
            subject,
            live,
            policy,
            now,
            since,
            memory,
            cluster,
            notes,
            recheck_at: None,
            states,
        }
    }

    /// In the subject's namespace.
    pub(crate) fn find(&self, group: &str, kind: &str, filter: Filter) -> Found {
        self.cluster.find(&Query {
            kind: GroupKind::new(group, kind),
            namespace: self.subject.id.namespace.clone(),
            filter,
        })
    }

    pub(crate) fn all_in_namespace(&self, group: &str, kind: &str) -> Found {
        self.find(group, kind, Filter::Labels(Selector::default()))
    }

    pub(crate) fn all_in_cluster(&self, group: &str, kind: &str) -> Found {
        let filter = Filter::Labels(Selector::default());
        self.cluster.find(&Query {
            kind: GroupKind::new(group, kind),
            namespace: None,
            filter,
        })
    }

    pub(crate) fn pods(&self, selector: &Selector) -> Found {
        self.find("", "Pod", Filter::Labels(selector.clone()))
    }

    /// For a fault that might heal and on which krane does not fail.
    pub(crate) fn grace_or_wait(&self) -> Tolerance {
        if self.policy.checks.lasting_faults {
            Tolerance::For(self.policy.failure_grace)
        } else {
            Tolerance::Unlimited
        }
    }

    /// The controller will do no more, yet what was declared is not running.
    pub(crate) fn held_back(&mut self, mut assessment: Assessment, problem: Problem) -> Assessment {
        if self.policy.checks.held_back {
            return assessment.unverified(problem);
        }
        self.note(problem.cause);
        assessment.outcome = Outcome::Passed;
        assessment
    }

    pub(crate) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(crate) fn remember(&mut self, incident: String) {
        if self.memory.incidents.len() < MAX_INCIDENTS {
            self.memory.incidents.insert(incident);
        }
    }

    /// If not, asks for another look at that moment.
    pub(crate) fn has_reached(&mut self, moment: Duration) -> bool {
        let reached = self.now.elapsed >= moment;
        if !reached {
            self.recheck_at = Some(
                self.recheck_at
                    .map_or(moment, |earlier| earlier.min(moment)),
            );
        }
        reached
    }

    /// Since when every look has named this state.
    pub(crate) fn first_seen(&mut self, state: &str) -> Duration {
        let since = self
            .memory
            .states
            .get(state)
            .copied()
            .unwrap_or(self.now.elapsed);
        self.states.insert(state.to_owned(), since);
        since
    }

    pub(crate) fn has_lasted(&mut self, state: &str, duration: Duration) -> bool {
        let since = self.first_seen(state);
        self.has_reached(since.saturating_add(duration))
    }

    /// For a status that names no generation: whether it is still the one from before this run changed
    /// the spec, while its controller has had less than `patience` to respond.
    pub(crate) fn awaits_response(&mut self, patience: Duration) -> bool {
        self.subject.before.is_some()
            && self.subject.has_new("/spec")
            && self.subject.written["status"] == self.live["status"]
            && !self.has_reached(self.since.saturating_add(patience))
    }

    /// The least that a timestamp's age can be, given that it is cut to whole seconds.
    pub(crate) fn age(&self, time: Option<Timestamp>) -> Duration {
        time.map(|time| span(time, self.now.server).saturating_sub(Duration::from_secs(1)))
            .unwrap_or_default()
    }

    /// The notes, and when to look again.
    pub(crate) fn finish(mut self) -> (Vec<String>, Option<Duration>) {
        for incident in self.memory.incidents.clone() {
            self.note(incident);
        }
        self.memory.states = self.states;
        (self.notes, self.recheck_at)
    }
}
