//! Sums up the pods of one revision.

use std::sync::Arc;

use moorline_json::Value;

use super::{PodReport, Role, examine};
use crate::assessment::{Assessment, Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::{Fields, count_of};
use crate::{EventSource, Fact, GroupKind, ObjectId};

pub(crate) struct PodGroup<'a> {
    pub reports: Vec<PodReport<'a>>,
}

/// How many pods must have failed, under krane's rules, for the workload to fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blame {
    AnyPod,
    AllPods,
    /// Only what cannot heal counts.
    NoPod,
}

impl<'a> PodGroup<'a> {
    pub(crate) fn examine(
        cx: &mut RuleContext,
        pods: impl IntoIterator<Item = &'a Arc<Value>>,
        role: Role,
    ) -> Self {
        Self {
            reports: pods.into_iter().map(|pod| examine(cx, pod, role)).collect(),
        }
    }

    pub(crate) fn ready(&self) -> i64 {
        count_of(self.reports.iter().filter(|report| report.ready))
    }

    pub(crate) fn proven(&self) -> i64 {
        count_of(self.reports.iter().filter(|report| report.proven))
    }

    /// Adds the pods' faults, progress, evidence and facts.
    pub(crate) fn explain(&self, cx: &RuleContext, blame: Blame, assessment: &mut Assessment) {
        let in_play = || {
            self.reports
                .iter()
                .filter(|report| !report.pod.is_terminating())
        };
        let all_doomed = in_play()
            .all(|report| report.disrupted || !report.failure_facts().is_empty())
            && in_play().any(|report| !report.disrupted);
        let counts = cx.policy.checks.every_pod
            || blame == Blame::AnyPod
            || (blame == Blame::AllPods && all_doomed);
        let mut symptoms = self.symptoms();
        for symptom in symptoms
            .iter_mut()
            .filter(|symptom| !counts && symptom.tolerance != Tolerance::None)
        {
            symptom.tolerance = symptom.tolerance.max(Tolerance::Unlimited);
        }
        assessment.symptoms.extend(symptoms);
        assessment.proven = Some(self.proven());
        assessment.progress.push(
            in_play()
                .filter(|report| !report.disrupted)
                .map(PodReport::steps_taken)
                .sum(),
        );
        assessment.failure_facts = distinct(self.reports.iter().flat_map(PodReport::failure_facts));
        assessment.timeout_facts =
            distinct(self.reports.iter().filter_map(PodReport::timeout_fact));

        let gravity = |report: &&PodReport| {
            let tolerance = report
                .ailments
                .iter()
                .map(|ailment| ailment.symptom.tolerance)
                .min();
            (tolerance.is_none(), tolerance, report.ready)
        };
        if let Some(telling) = self.reports.iter().min_by_key(gravity) {
            assessment.evidence.logs = telling.logs();
            if telling.role != Role::Bare {
                let (name, namespace) = (
                    telling.pod.name().to_owned(),
                    cx.subject.id.namespace.clone(),
                );
                let id = ObjectId::new(GroupKind::new("", "Pod"), name, namespace);
                assessment.evidence.events.push(EventSource {
                    id,
                    uid: telling.pod.uid().to_owned(),
                });
            }
        }
    }

    /// Pods that are wrong in the same way share a fault, led by the worst of them.
    pub(crate) fn symptoms(&self) -> Vec<Symptom> {
        let mut all: Vec<_> = self
            .reports
            .iter()
            .flat_map(|report| &report.ailments)
            .map(|ailment| &ailment.symptom)
            .collect();
        all.sort_by_key(|symptom| symptom.tolerance);
        let mut merged: Vec<Symptom> = Vec::new();
        for symptom in all {
            match merged
                .iter_mut()
                .find(|known| known.problem.cause == symptom.problem.cause)
            {
                Some(known) => {
                    let others = symptom
                        .problem
                        .pods
                        .iter()
                        .filter(|pod| !known.problem.pods.contains(pod));
                    known
                        .problem
                        .pods
                        .extend(others.cloned().collect::<Vec<_>>());
                }
                None => merged.push(symptom.clone()),
            }
        }
        merged
    }
}

fn distinct(facts: impl Iterator<Item = Fact>) -> Vec<Fact> {
    let mut kept = Vec::new();
    for fact in facts {
        if !kept.contains(&fact) {
            kept.push(fact);
        }
    }
    kept
}
