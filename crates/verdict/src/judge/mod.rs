//! Follows one object from its write to its verdict.

mod clocks;
mod mending;
mod second_opinion;

use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;

use self::clocks::Clocks;
use self::mending::Delay;
pub use self::mending::Mender;
use self::second_opinion::SecondOpinion;
use crate::assessment::{Assessment, Deadline, Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::foreign::{self, Expected, Foreign, Sighting};
use crate::kinds::{self, Rule};
use crate::limit::Limit;
use crate::memory::Memory;
use crate::{
    Cluster, CustomResources, EventSource, Now, ObjectId, Outcome, Policy, Problem, Query, Reason,
    Selector, Subject, Unknown, Verdict, Write, supersession,
};

/// Remembers what an object and its pods have shown, so that brief states are not lost.
pub struct Judge {
    subject: Subject,
    policy: Policy,
    rule: &'static Rule,
    since: Duration,
    memory: Memory,
    clocks: Clocks,
    /// The last state seen of something that runs to completion, which outlives its clean-up.
    completed: Option<Arc<Value>>,
    second_opinion: Option<SecondOpinion>,
    foreign: Option<Foreign>,
    menders: Arc<[Mender]>,
    /// `None` if it is not waiting, or is on its way to a failure.
    delay: Option<Delay>,
    /// Whether the last verdict had a problem with a grace.
    is_ailing: bool,
}

impl Judge {
    /// `since` is the [`Now::elapsed`] at which the object's clock starts.
    pub fn new(subject: Subject, policy: &Policy, since: Duration) -> Self {
        let rule = kinds::rule_under(policy, &subject);
        let completed = (rule.has_completed)(&subject.written).then(|| subject.written.clone());
        let clocks = Clocks::starting_at(since);
        Self {
            second_opinion: SecondOpinion::new(&subject, policy, since),
            subject,
            policy: policy.clone(),
            rule,
            since,
            memory: Memory::default(),
            clocks,
            completed,
            foreign: None,
            menders: Arc::default(),
            delay: Some(Delay::Starting),
            is_ailing: false,
        }
    }

    /// For an object that another tool writes. `subject.written` is not used.
    pub fn foreign(subject: Subject, expected: Expected, policy: &Policy, since: Duration) -> Self {
        Self {
            foreign: Some(Foreign::new(expected)),
            second_opinion: None,
            ..Self::new(subject, policy, since)
        }
    }

    /// Names the workloads that are pruned after a pass, on whose pods no Service may rely.
    pub fn expect_pruning(&mut self, workloads: Arc<[ObjectId]>) {
        self.memory.leaving = workloads;
    }

    /// Gives a Service the pod templates that this run has replaced, since its endpoints may lag behind.
    pub fn expect_new_pods(&mut self, former_templates: &[Arc<Value>]) {
        let selector = Selector::from_map(&self.subject.manifest["spec"]["selector"]);
        let selected = former_templates
            .iter()
            .filter(|it| selector.matches(&it["metadata"]["labels"]));
        self.memory.former_templates = selected.cloned().collect();
    }

    /// The object as others see it whose problems it may mend, once it is up.
    pub fn as_mender(&self, set_has_custom: bool) -> Option<Mender> {
        Mender::of(&self.subject, self.delay?, set_has_custom)
    }

    /// Names what else is awaited, and returns whether that may change the verdict.
    pub fn expect_menders(&mut self, menders: &Arc<[Mender]>) -> bool {
        let earlier = std::mem::replace(&mut self.menders, menders.clone());
        self.is_ailing && !Arc::ptr_eq(&earlier, menders)
    }

    /// For a HostUnit that is being rolled out: it passes only on what agents report after the first call.
    pub fn follow_rollout(&mut self, set: moorline_hostunit::rollout::SetProgress) {
        self.memory.first_reports.get_or_insert_default().set = set;
    }

    /// Called whenever an answer that it used has changed, and at [`Verdict::recheck_at`]. A pass
    /// may turn into waiting or a failure later; the caller treats a failure or timeout as final.
    pub fn judge(&mut self, cluster: &dyn Cluster, now: Now) -> Verdict {
        let awaited = self.follow_foreign(cluster, now);
        let is_unapplied = matches!(awaited, Some((_, Expected::AsDeclared)));
        let found = self.find_subject(cluster);
        let live = found.as_ref().ok().and_then(Option::as_deref);
        let (subject, rule) = (&self.subject, self.rule);
        let mut cx = RuleContext::new(
            subject,
            live.unwrap_or(&Value::Null),
            &self.policy,
            cluster,
            now,
            self.since,
            &mut self.memory,
        );
        let mut assessment = match (&found, awaited) {
            (_, Some((problem, expected))) => foreign::awaiting(&cx, problem, expected),
            (Err(unknown), _) => {
                Assessment::waiting("Unknown", "").blocked_by(&subject.id.to_string(), unknown)
            }
            (Ok(None), _) => supersession::deleted(subject, rule.absent),
            _ if self.completed.is_some() => rule.assess(&mut cx),
            _ => {
                let assessment = rule.assess(&mut cx);
                supersession::check(&mut cx, assessment)
            }
        };

        let described = live.unwrap_or(&subject.manifest);
        let mut limit = kinds::limit_of(
            &subject.id.kind,
            &subject.manifest,
            described,
            subject.crd.as_deref(),
        );
        if let Deadline::Borrowed(duration) = assessment.deadline
            && !limit.is_override()
        {
            limit.duration = duration;
        }
        self.clocks.advance(&assessment, now.elapsed);
        if assessment.outcome == Outcome::Waiting {
            assessment.outcome =
                self.clocks
                    .decide(&mut cx, &mut assessment, &limit, &self.menders);
        }
        self.is_ailing = (assessment.symptoms.iter()).any(|it| it.tolerance.is_grace());
        self.delay = match assessment.outcome {
            Outcome::Waiting if is_unapplied => Some(Delay::Unapplied),
            Outcome::Waiting if self.clocks.is_held => Some(Delay::Held),
            Outcome::Waiting if !self.is_ailing => Some(Delay::Starting),
            _ => None,
        };
        if let Some(live) = live {
            assessment.evidence.events.insert(
                0,
                EventSource {
                    id: subject.id.clone(),
                    uid: live.uid().to_owned(),
                },
            );
        }
        let is_settling = assessment.settling;
        let mut verdict = conclude(cx, assessment, &limit);
        let by_existence =
            self.policy.custom_resources != CustomResources::Exists && !rule.is_monitored_by_krane;
        verdict.leniency = self.second_opinion.as_mut().and_then(|opinion| {
            opinion.on(cluster, now, verdict.outcome, (is_settling, by_existence))
        });
        if let (Some(leniency), Some(problem)) = (verdict.leniency, verdict.problems.first_mut()) {
            let advice = problem.advice.take().map(|advice| advice + " ");
            problem.advice = Some(format!("{}{leniency}", advice.unwrap_or_default()));
        }
        verdict
    }

    /// Starts afresh on each new revision, and says why there is none to judge yet.
    fn follow_foreign(&mut self, cluster: &dyn Cluster, now: Now) -> Option<(Problem, Expected)> {
        let foreign = self.foreign.as_mut().filter(|_| self.completed.is_none())?;
        let live = find(cluster, &self.subject.id).ok()?;
        match foreign.see(&mut self.subject, live.as_ref(), now) {
            Sighting::Awaited(problem) => return Some((*problem, foreign.expected)),
            Sighting::Same => {}
            Sighting::New => {
                (self.since, self.memory) = (now.elapsed, Memory::default());
                self.clocks = Clocks::starting_at(now.elapsed);
            }
        }
        None
    }

    fn find_subject(&mut self, cluster: &dyn Cluster) -> Result<Option<Arc<Value>>, Unknown> {
        if self.completed.is_some() {
            return Ok(self.completed.clone());
        }
        let live = find(cluster, &self.subject.id)?;
        let is_ours = |live: &Arc<Value>| live.uid() == self.subject.written.uid();
        self.completed = live
            .clone()
            .filter(|live| is_ours(live) && (self.rule.has_completed)(live));
        Ok(live)
    }
}

/// krane's status line for an object that has not been written yet; `None` while it is being read.
pub fn status_before(
    id: &ObjectId,
    manifest: &Arc<Value>,
    crd: Option<&Arc<Value>>,
    custom: bool,
    cluster: &dyn Cluster,
) -> Option<String> {
    let rule = kinds::rule_for(&id.kind, crd.map(Arc::as_ref), custom);
    let live = match find(cluster, id) {
        Ok(Some(live)) => live,
        Ok(None) => return Some(rule.absent.to_owned()),
        Err(Unknown::Loading) => return None,
        Err(Unknown::Forbidden(_) | Unknown::Unreadable(_)) => return Some("Unknown".to_owned()),
    };
    let subject = Subject {
        id: id.clone(),
        manifest: manifest.clone(),
        written: live.clone(),
        write: Write::Unchanged,
        before: None,
        crd: crd.cloned(),
        has_status: false,
        custom,
        replaced_pods: Vec::new(),
    };
    // No status line depends on the time.
    let now = Now {
        elapsed: Duration::ZERO,
        server: jiff::Timestamp::MAX,
    };
    let (policy, mut memory) = (Policy::krane().lenient(), Memory::default());
    let assessment = rule.assess(&mut RuleContext::new(
        &subject,
        &live,
        &policy,
        cluster,
        now,
        now.elapsed,
        &mut memory,
    ));
    (!assessment.status_is_pending).then_some(assessment.status)
}

fn find(cluster: &dyn Cluster, id: &ObjectId) -> Result<Option<Arc<Value>>, Unknown> {
    Ok(cluster.find(&Query::named(id))?.into_iter().next())
}

fn conclude(mut cx: RuleContext, mut assessment: Assessment, limit: &Limit) -> Verdict {
    let outcome = assessment.outcome;
    assessment.symptoms.sort_by_key(|symptom| symptom.tolerance);
    let shown = |symptom: &Symptom| {
        outcome == Outcome::TimedOut || symptom.tolerance != Tolerance::Unremarkable
    };
    let mut problems: Vec<Problem> = assessment
        .symptoms
        .into_iter()
        .filter(shown)
        .map(|symptom| symptom.problem)
        .collect();
    note_setbacks(&mut cx, outcome, &problems);
    match outcome {
        Outcome::Passed => problems
            .drain(..)
            .for_each(|problem| cx.note(problem.cause)),
        Outcome::TimedOut if problems.is_empty() => {
            problems.push(
                Reason::TimedOut
                    .because(format!("gave up waiting ({limit}): {}", assessment.summary)),
            );
        }
        _ => {}
    }
    let facts = match outcome {
        Outcome::Passed | Outcome::Unverified => Vec::new(),
        Outcome::Failed => assessment.failure_facts,
        Outcome::Waiting | Outcome::TimedOut => assessment.timeout_facts,
    };
    let (mut notes, recheck_at) = cx.finish();
    notes.retain(|note| problems.iter().all(|problem| problem.cause != *note));
    Verdict {
        outcome,
        completion: assessment.completion,
        status: assessment.status,
        summary: assessment.summary,
        problems,
        notes,
        facts,
        leniency: None,
        limit: limit.to_string(),
        evidence: assessment.evidence,
        recheck_at: recheck_at.filter(|_| !matches!(outcome, Outcome::Failed | Outcome::TimedOut)),
    }
}

/// These faults leave no trace in a container's status, so they are remembered here for a note.
fn note_setbacks(cx: &mut RuleContext, outcome: Outcome, problems: &[Problem]) {
    use Reason::{CreateRefused, QuotaExceeded, Sandbox, VolumeMount};
    let reasons = [QuotaExceeded, CreateRefused, VolumeMount, Sandbox];
    let setbacks = problems.iter().filter(|it| reasons.contains(&it.reason));
    cx.memory
        .setbacks
        .extend(setbacks.map(|problem| (problem.reason.clone(), problem.cause.clone())));
    if outcome == Outcome::Passed {
        for (reason, cause) in cx.memory.setbacks.clone() {
            if problems.iter().all(|problem| problem.reason != reason) {
                cx.note(format!("recovered after: {cause}"));
            }
        }
    }
}
