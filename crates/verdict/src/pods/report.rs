//! Examines one pod.

use std::time::Duration;

use moorline_json::Value;

use super::{
    Ailment, Doom, Window, container, container_statuses, containers, delay, disruption,
    has_run_for,
};
use crate::assessment::{Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::{Fields, count_of, non_empty};
use crate::memory::Spell;
use crate::{Fact, LogSource, Problem, Reason};

pub(crate) struct PodReport<'a> {
    pub pod: &'a Value,
    pub ready: bool,
    /// Ready for long enough to be believed.
    pub proven: bool,
    /// Stopped by the cluster rather than by a fault of its own.
    pub disrupted: bool,
    pub(super) ailments: Vec<Ailment>,
    pub(super) role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Kept running by a workload, and believed once it is ready and this has passed.
    Serving(Window),
    /// One try of a Job, which decides for itself how many may fail.
    Attempt,
    Bare,
}

pub(crate) fn examine<'a>(cx: &mut RuleContext, pod: &'a Value, role: Role) -> PodReport<'a> {
    let known = cx.memory.pods.remove(pod.uid());
    let is_first_sight = known.is_none();
    let mut history = known.unwrap_or_default();
    let mut report = PodReport {
        pod,
        ready: is_ready(pod),
        proven: false,
        disrupted: false,
        ailments: Vec::new(),
        role,
    };

    if let Some(problem) = disruption::removal(pod) {
        report.add_disruption(cx, problem);
    } else if !pod.is_terminating() && pod["status"]["phase"] != "Succeeded" {
        for status in container_statuses(pod) {
            let history = history
                .containers
                .entry(status["name"].text().to_owned())
                .or_default();
            report
                .ailments
                .extend(container::examine(cx, pod, status, history));
        }
        // A container that has gone wrong did so while its node was there to tell.
        match report
            .ailments
            .is_empty()
            .then(|| disruption::lost_node(cx, pod, &history))
            .flatten()
        {
            Some(problem) => report.add_disruption(cx, problem),
            None => report.add_own_ailment(cx, history.was_ready),
        }
    }
    report.locate_ailments(cx);

    let previous = history.ready.take();
    if let (true, Role::Serving(window)) = (report.ready, role) {
        let since = &pod.condition("Ready")["lastTransitionTime"];
        let restarts: i64 = container_statuses(pod)
            .map(|status| status["restartCount"].count())
            .sum();
        // Nodes' clocks can be wrong, so timestamps count only for what happened before we looked.
        let starts =
            container_statuses(pod).map(|status| status["state"]["running"]["startedAt"].time());
        let began = starts.chain([since.time(), pod.created()]).max().flatten();
        let credit = if is_first_sight {
            cx.age(began)
        } else {
            Duration::ZERO
        };
        let spell = Spell::continued(previous, format!("{restarts} {since}"), cx.now, credit);
        report.proven = match window {
            Window::Ready(window) => cx.has_reached(spell.reaches(window)),
            Window::Running(_) => true,
        } && (report.ailments.is_empty() || !cx.policy.checks.every_pod);
        (history.ready, history.was_ready) = (Some(spell), true);
    }
    cx.memory.pods.insert(pod.uid().to_owned(), history);
    if let (true, Role::Serving(Window::Running(window))) = (report.proven, role) {
        report.proven = has_run_for(cx, pod, window);
    }
    report
}

pub(crate) fn is_ready(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod.condition("Ready").is_true() && !pod.is_terminating()
}

pub(crate) fn is_finished(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed")
}

/// A DaemonSet's pod names its node before it is scheduled.
pub(crate) fn node_of(pod: &Value) -> &str {
    let affinity =
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    pod["spec"]["nodeName"]
        .as_str()
        .unwrap_or(affinity["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].text())
}

/// A node that has not reported yet is given the benefit of the doubt.
pub(crate) fn node_is_ready(node: &Value) -> bool {
    let ready = node.condition("Ready");
    ready.is_null() || ready.is_true()
}

impl PodReport<'_> {
    /// Its gravest fault, if that is one that fails a rollout sooner or later.
    pub(crate) fn breakage(&self) -> Option<&Symptom> {
        let symptoms = self.ailments.iter().map(|ailment| &ailment.symptom);
        symptoms
            .filter(|symptom| symptom.tolerance <= Tolerance::Recovering)
            .min_by_key(|symptom| symptom.tolerance)
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.ailments.is_empty()
    }

    /// Rises as the pod gets through its start.
    pub(super) fn steps_taken(&self) -> i64 {
        let has_started = |status: &&Value| {
            !status["state"]["waiting"].is_object() || status["restartCount"].count() > 0
        };
        i64::from(self.pod["spec"]["nodeName"].is_string())
            + count_of(container_statuses(self.pod).filter(has_started))
    }

    pub(super) fn logs(&self) -> Vec<LogSource> {
        let source = |status: &Value| {
            let container = status["name"].text();
            let mut of_symptoms = self
                .ailments
                .iter()
                .filter_map(|ailment| ailment.symptom.problem.log.as_ref());
            let has_run =
                status["state"]["running"].is_object() || status["state"]["terminated"].is_object();
            let present = || {
                has_run.then(|| LogSource {
                    pod: self.pod.name().to_owned(),
                    container: container.to_owned(),
                    previous: false,
                })
            };
            of_symptoms
                .find(|log| log.container == container)
                .cloned()
                .or_else(present)
        };
        container_statuses(self.pod).filter_map(source).collect()
    }

    /// Empty unless krane counts this pod as failed.
    pub(super) fn failure_facts(&self) -> Vec<Fact> {
        let (mut facts, mut faults) = (Vec::new(), Vec::new());
        for Ailment { symptom, doom } in &self.ailments {
            match doom {
                Some(Doom::OfPod) => {
                    let reason = self.pod["status"]["reason"].text();
                    facts.push(Fact::PodFailed(reason.to_owned()));
                }
                Some(Doom::OfContainer(doom)) => {
                    let container = symptom.problem.container.clone().unwrap_or_default();
                    faults.push((container, doom.clone()));
                }
                None => {}
            }
        }
        if !faults.is_empty() {
            let in_bare_pod = self.role == Role::Bare;
            facts.push(Fact::BrokenContainers {
                in_bare_pod,
                faults,
            });
        }
        facts
    }

    pub(super) fn timeout_fact(&self) -> Option<Fact> {
        let scheduled = self.pod.condition("PodScheduled");
        if scheduled.is_false() {
            return Some(Fact::Unschedulable(scheduled["message"].text().to_owned()));
        }
        let probes: Vec<_> = self
            .unready_containers()
            .filter_map(|spec| Some((spec["name"].text().to_owned(), delay::probe_demand(spec)?)))
            .collect();
        if matches!(self.role, Role::Serving(_))
            && self.pod["status"]["phase"] == "Running"
            && !probes.is_empty()
        {
            return Some(Fact::FailingProbes(probes));
        }
        Some(Fact::LastSeen(
            self.ailments.first()?.symptom.problem.cause.clone(),
        ))
    }

    fn add_disruption(&mut self, cx: &mut RuleContext, problem: Problem) {
        (self.disrupted, self.ready) = (true, false);
        let has_failed = self.pod["status"]["phase"] == "Failed";
        let is_excused = matches!(problem.reason, Reason::Evicted | Reason::Preempted)
            && self.role != Role::Bare;
        let doom = (has_failed && !is_excused).then_some(Doom::OfPod);
        let tolerance = match self.role {
            Role::Bare if has_failed || self.pod.is_terminating() => Tolerance::None,
            Role::Serving(_) if doom.is_some() && !cx.policy.checks.every_pod => {
                Tolerance::For(cx.policy.failure_grace)
            }
            _ => Tolerance::Unlimited,
        };
        if self.role != Role::Bare {
            cx.remember(problem.cause.clone());
        }
        self.ailments.push(Ailment {
            symptom: Symptom::new(problem, tolerance),
            doom,
        });
    }

    /// What is wrong with the pod as a whole.
    fn add_own_ailment(&mut self, cx: &mut RuleContext, was_ready: bool) {
        if self.pod["status"]["phase"] == "Failed" {
            let tolerance = if self.role == Role::Bare {
                Tolerance::None
            } else {
                Tolerance::For(cx.policy.failure_grace)
            };
            let doom = Some(Doom::OfPod);
            let status = &self.pod["status"];
            let problem = match self.ailments.first() {
                Some(ailment) if status["reason"].is_null() => ailment.symptom.problem.clone(),
                _ => Reason::PodFailed.because(format!("the pod failed: {}", status.explanation())),
            };
            self.ailments.insert(
                0,
                Ailment {
                    symptom: Symptom::new(problem, tolerance),
                    doom,
                },
            );
        } else if self.ailments.is_empty() && !self.ready {
            self.ailments
                .extend(delay::find(cx, self, was_ready).map(|symptom| Ailment {
                    symptom,
                    doom: None,
                }));
        }
    }

    fn unready_containers(&self) -> impl Iterator<Item = &Value> {
        containers(self.pod).filter(|spec| {
            container_statuses(self.pod)
                .any(|status| status["name"] == spec["name"] && status["ready"] != true)
        })
    }

    fn locate_ailments(&mut self, cx: &RuleContext) {
        for Ailment { symptom, .. } in &mut self.ailments {
            symptom.problem.pods = vec![self.pod.name().to_owned()];
            symptom.problem.node = non_empty(self.pod["spec"]["nodeName"].text());
            let cannot_heal = symptom.problem.reason == Reason::StartError
                && container::names_bad_command(&symptom.problem.cause);
            if self.role == Role::Attempt
                && !(cannot_heal && cx.policy.checks.every_pod)
                && (symptom.problem.reason.is_crash()
                    || symptom.problem.reason == Reason::PodFailed)
            {
                symptom.tolerance = Tolerance::Unlimited;
            }
        }
    }
}
