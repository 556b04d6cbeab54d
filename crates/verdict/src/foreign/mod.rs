//! Follows an object that another tool writes: it may come late, and change while it is judged.

mod defaults;
mod difference;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;

use crate::assessment::{Assessment, Deadline, Tolerance};
use crate::context::RuleContext;
use crate::field_sets::last_write;
use crate::fields::{Fields, span};
use crate::{Now, Problem, Reason, Subject, Write};

/// What a change younger than this brought about may not show yet.
const RECENT: Duration = Duration::from_secs(30);
/// Flux and Argo CD look for a push every few minutes.
const ARRIVAL: Duration = Duration::from_secs(600);

/// What to expect of an object that this run does not write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    /// Whatever is there.
    Any,
    /// The subject's manifest.
    AsDeclared,
}

pub(crate) struct Foreign {
    pub expected: Expected,
    /// The version of the last look.
    last: Option<Arc<Value>>,
    has_looked: bool,
    is_adopted: bool,
}

pub(crate) enum Sighting {
    /// What is there is not what is to be judged.
    Awaited(Box<Problem>),
    /// The subject is now this version, which is judged from the start.
    New,
    Same,
}

impl Foreign {
    pub(crate) fn new(expected: Expected) -> Self {
        Self {
            expected,
            last: None,
            has_looked: false,
            is_adopted: false,
        }
    }

    /// Makes `subject` stand for the live object, as if this run had written it.
    pub(crate) fn see(
        &mut self,
        subject: &mut Subject,
        live: Option<&Arc<Value>>,
        now: Now,
    ) -> Sighting {
        let before = std::mem::replace(&mut self.last, live.cloned());
        let saw_it_happen = std::mem::replace(&mut self.has_looked, true);
        let was_adopted = std::mem::take(&mut self.is_adopted);
        let is_declared = self.expected == Expected::AsDeclared;
        let Some(live) = live.filter(|live| !(is_declared && live.is_terminating())) else {
            let mut problem = Reason::NotApplied.because("it does not exist");
            if subject.manifest["spec"]["ttlSecondsAfterFinished"].is_number() {
                let advice = "If it has run and was cleaned up, its result is lost: raise ttlSecondsAfterFinished.";
                problem = problem.advising(advice);
            }
            return Sighting::Awaited(problem.into());
        };
        let difference =
            is_declared.then(|| difference::first(&subject.manifest, live, subject.crd.as_deref()));
        if let Some(cause) = difference.flatten() {
            let advice = "Check that the tool that applies it has synced these manifests.";
            return Sighting::Awaited(Reason::NotApplied.because(cause).advising(advice).into());
        }
        self.is_adopted = true;
        if was_adopted && is_same_revision(&subject.written, live) {
            // Fields may change hands, and nothing is lost by that.
            for key in ["managedFields", "labels"] {
                if subject.written["metadata"][key] != live["metadata"][key] {
                    Arc::make_mut(&mut subject.written)["metadata"][key] =
                        live["metadata"][key].clone();
                }
            }
            return Sighting::Same;
        }
        let before = before.filter(|before| before.uid() == live.uid());
        let is_recent = last_write(live, "f:spec").is_some_and(|at| span(at, now.server) < RECENT);
        let is_changed = match &before {
            // Its controller may have answered already, which only the times of the writes can tell.
            Some(before) if subject.custom => before["status"] == live["status"],
            None if subject.custom => false,
            _ => saw_it_happen || is_recent,
        };
        subject.write = if is_changed {
            Write::Changed
        } else {
            Write::Unchanged
        };
        (subject.before, subject.written) = (before, live.clone());
        if !is_declared {
            subject.manifest = live.clone();
        }
        Sighting::New
    }
}

/// A name that leads nowhere is soon taken for a mistake. A push takes minutes to arrive.
pub(crate) fn awaiting(cx: &RuleContext, problem: Problem, expected: Expected) -> Assessment {
    let tolerance = match expected {
        Expected::Any => cx.grace_or_wait(),
        Expected::AsDeclared => Tolerance::Unlimited,
    };
    Assessment {
        deadline: Deadline::Borrowed(ARRIVAL),
        ..Assessment::waiting("Unknown", "waiting to be applied").with(problem, tolerance)
    }
}

/// Scaling is no new revision.
fn is_same_revision(old: &Value, new: &Value) -> bool {
    let spec = |object: &Value| {
        let mut spec = object["spec"].as_object().cloned().unwrap_or_default();
        spec.remove("replicas");
        spec
    };
    old.uid() == new.uid() && spec(old) == spec(new)
}
