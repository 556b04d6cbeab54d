//! Judges a set of objects as the cluster changes, until all have a verdict at the same moment.

mod custom_resources;
mod neighbours;
mod views;
mod watched;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use moorline_hostunit::rollout::SetProgress;
use moorline_json::Value;
use moorline_object::{ObjectId, kinds};
use moorline_plan::{RunOutcome, Verdicts, outcome};
use moorline_verdict::{
    Expected, HealthRules, Jobs, Judge, Mender, Now, Outcome, Policy, Problem, Query, Subject,
    Verdict,
};
use tokio::sync::watch;
use tokio::time::Instant;

use self::custom_resources::QuotingOperators;
use self::views::View;
use self::watched::Watched;
use super::Observer;
use super::evidence::SavedLogs;
use crate::freeing::free;
use crate::secrets::QuotingPods;
use crate::site::Site;
use crate::{Event, ObjectReport, TimedSection};

pub(crate) struct Tracker {
    site: Site,
    policy: Policy,
    pub(crate) observer: Observer,
    started: Instant,
    watched: BTreeMap<ObjectId, Watched>,
    pub(super) saved_logs: SavedLogs,
    quoting: QuotingPods,
    operators: QuotingOperators,
    /// Custom resources that only have to exist until the whole set is written.
    early: Vec<Subject>,
    /// The pod templates that this run has replaced, by namespace.
    former_templates: BTreeMap<String, Vec<Arc<Value>>>,
    menders: Arc<[Mender]>,
}

/// How long [`Tracker::settle`] goes on.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    /// Until every object has a verdict, or for this long.
    Verdicts(Option<Duration>),
    /// The same, and a pass must be confirmed by fresh lists.
    Confirmed(Option<Duration>),
    /// Only until everything has been read once.
    OneLook,
}

/// A list that was answered this recently needs no confirmation.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// After a failure, the time in which others with the same cause can join the report.
const LINGER: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_millis(200);

impl Wait {
    pub(crate) fn limit(self) -> Option<Duration> {
        match self {
            Self::Verdicts(limit) | Self::Confirmed(limit) => limit,
            Self::OneLook => None,
        }
    }
}

impl Tracker {
    pub(crate) fn new(site: &Site, policy: &Policy, observer: Observer) -> Self {
        Self {
            site: site.clone(),
            policy: policy.clone(),
            observer,
            started: Instant::now(),
            watched: BTreeMap::new(),
            saved_logs: SavedLogs::default(),
            quoting: QuotingPods::default(),
            operators: QuotingOperators::default(),
            early: Vec::new(),
            former_templates: BTreeMap::new(),
            menders: Arc::default(),
        }
    }

    pub(crate) fn close(self) {
        free(
            self.watched.len(),
            (self.watched, self.observer.into_feeds()),
        );
    }

    pub(crate) fn health_rules(&self) -> &HealthRules {
        &self.policy.health_rules
    }

    /// For the objects that are watched from now on.
    pub(crate) fn judge_by(&mut self, rules: HealthRules) {
        self.policy.health_rules = rules;
    }

    /// Keeps this many lines of each failed attempt of a Job.
    pub(crate) fn save_logs(&mut self, lines: Option<usize>) {
        self.saved_logs.lines = lines;
    }

    /// Starts an object's clock.
    pub(crate) fn watch(&mut self, subject: Subject) {
        self.watch_until(subject, self.policy.jobs);
    }

    /// `jobs` says when it passes if it is a Job.
    pub(crate) fn watch_until(&mut self, subject: Subject, jobs: Jobs) {
        self.observer.note_written(&subject.id, &subject.written);
        let id = subject.id.clone();
        self.note_former_template(&subject);
        let policy = Policy {
            jobs,
            ..self.policy_while_writing(&subject)
        };
        let judge = Judge::new(subject, &policy, self.started.elapsed());
        self.watched.insert(
            id,
            Watched {
                judge: Some(Box::new(judge)),
                ..Watched::new()
            },
        );
    }

    /// Starts the clock of an object that another tool writes.
    pub(crate) fn watch_foreign(&mut self, subject: Subject, expected: Expected) {
        let (id, mut watched) = (subject.id.clone(), Watched::new());
        let judge = Judge::foreign(subject, expected, &self.policy, self.started.elapsed());
        watched.judge = Some(Box::new(judge));
        self.watched.insert(id, watched);
    }

    /// Gives an object a verdict that rests on nothing in the cluster.
    pub(crate) fn set_verdict(&mut self, id: &ObjectId, verdict: Verdict) {
        let mut watched = Watched::new();
        watched.conclude(id, verdict, &self.site);
        self.watched.insert(id.clone(), watched);
    }

    /// Makes a pass of a watched object count as unverified.
    pub(crate) fn reserve(&mut self, id: &ObjectId, problem: Problem) {
        if let Some(watched) = self.watched.get_mut(id) {
            watched.reservation = Some(Box::new(problem));
        }
    }

    pub(crate) fn expect_pruning(&mut self, workloads: &[ObjectId]) {
        let mut by_namespace: BTreeMap<&str, Arc<[ObjectId]>> = BTreeMap::new();
        for (id, watched) in &mut self.watched {
            let near = workloads
                .iter()
                .filter(|other| other.namespace == id.namespace);
            let near = by_namespace
                .entry(id.namespace())
                .or_insert_with(|| near.cloned().collect());
            watched
                .judge
                .iter_mut()
                .for_each(|judge| judge.expect_pruning(near.clone()));
        }
    }

    /// Tells the judges of HostUnits how far their rollout is, and with `at_once` has them judge again.
    pub(crate) fn follow_rollout(&mut self, progress: SetProgress, at_once: bool) {
        let units = self
            .watched
            .iter_mut()
            .filter(|(id, _)| kinds::is_host_unit(&id.kind));
        for (_, Watched { judge, verdict, .. }) in units {
            let Some(judge) = judge else { continue };
            judge.follow_rollout(progress);
            if let Some(verdict) = verdict.as_mut().filter(|_| at_once) {
                verdict.recheck_at = Some(Duration::ZERO);
            }
        }
    }

    /// The states of a watched object, as they are judged.
    pub(super) fn follow(&mut self, id: &ObjectId) -> watch::Receiver<Option<Arc<Value>>> {
        let (sender, receiver) = watch::channel(None);
        if let Some(watched) = self.watched.get_mut(id) {
            watched.follower = Some(sender);
        }
        receiver
    }

    pub(crate) async fn settle(&mut self, wait: Wait) {
        self.settle_with(wait, async |_| false).await;
    }

    /// The tracker only reads. Whatever has to be written between two rounds is left to `between`, which
    /// says whether another round is due.
    pub(crate) async fn settle_with(
        &mut self,
        wait: Wait,
        mut between: impl AsyncFnMut(&mut Self) -> bool,
    ) {
        let limit = wait.limit();
        if !matches!(wait, Wait::Verdicts(_)) {
            self.judge_early_ones_in_full();
            self.tell_services_of_new_pods();
        }
        let can_wait = !matches!(wait, Wait::OneLook);
        if can_wait {
            self.tell_of_menders();
        }
        let called = Instant::now();
        let deadline = limit.and_then(|limit| called.checked_add(limit));
        let (mut failed_at, mut settled_at) = (None, None);
        loop {
            let began = Instant::now();
            if let Some((limit, _)) = limit
                .zip(deadline)
                .filter(|(_, deadline)| *deadline <= began)
            {
                return self.cut_off(limit, settled_at.is_some());
            }
            self.judge_round();
            if self.quoting.learn_secrets(&self.site).await
                || self.learn_operators_secrets().await
                || between(self).await
                || (can_wait && self.tell_of_menders())
            {
                continue;
            }
            let failed = self.outcomes().any(|outcome| outcome == Outcome::Failed);
            if failed && self.policy.checks.fail_fast {
                failed_at.get_or_insert(began);
            }
            let give_up_at = failed_at.map(|at| at + LINGER);
            let waiting = self.outcomes().any(|outcome| outcome == Outcome::Waiting);
            settled_at = if waiting {
                None
            } else {
                settled_at.or(Some(began))
            };
            let done = match (wait, settled_at) {
                (Wait::OneLook, _) => !self.observer.is_listing(),
                (Wait::Confirmed(_), Some(at)) if !self.has_setback() => self.confirm(at),
                (_, Some(_)) => true,
                (_, None) => give_up_at.is_some_and(|at| at <= began),
            };
            if done {
                return;
            }
            if waiting && (!self.observer.is_listing() || called.elapsed() > FRESH_FOR) {
                self.observer.start_watching();
            }
            // Resting in proportion lets changes gather, which bounds the judges' share of the CPU.
            let rest = (began.elapsed() * 2).min(LONGEST_REST);
            if rest > Duration::from_millis(5) && !self.observer.is_listing() {
                tokio::time::sleep(rest).await;
            }
            let wake_at = [deadline, give_up_at, self.next_recheck()]
                .into_iter()
                .flatten()
                .min();
            match wake_at {
                Some(at) => drop(tokio::time::timeout_at(at, self.observer.change()).await),
                None => self.observer.change().await,
            }
        }
    }

    /// Ends the wait for the objects that have no verdict, or with `unconfirmed` for all that passed.
    pub(crate) fn cut_off(&mut self, limit: Duration, unconfirmed: bool) {
        for watched in self
            .watched
            .values_mut()
            .filter(|watched| watched.judge.is_some())
        {
            if let Some(verdict) = watched.verdict.as_mut().filter(|_| unconfirmed) {
                verdict.outcome = Outcome::Waiting;
                "passed, but the server did not answer when that was to be confirmed"
                    .clone_into(&mut verdict.summary);
            }
            if watched.outcome() == Outcome::Waiting {
                (watched.cut_off, watched.elapsed, watched.judge) =
                    (Some(limit), watched.since.elapsed(), None);
            }
        }
    }

    pub(crate) fn outcome(&self, strict: bool) -> RunOutcome {
        outcome::sum(
            self.watched
                .values()
                .map(|watched| watched.judged().outcome),
            strict,
        )
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.outcomes()
            .any(|outcome| matches!(outcome, Outcome::Failed | Outcome::TimedOut))
    }

    /// An unverified claim may need a later stage's pod in order to bind, so even `strict` lets it by.
    pub(crate) fn lets_later_stages_begin(&self, strict: bool) -> bool {
        self.watched
            .iter()
            .all(|(id, watched)| match watched.outcome() {
                Outcome::Unverified => !strict || id.kind.is("", "PersistentVolumeClaim"),
                outcome => outcome == Outcome::Passed,
            })
    }

    pub(crate) fn verdicts(&self) -> Verdicts {
        let all = self.watched.iter();
        Verdicts(
            all.map(|(id, watched)| (id.clone(), watched.judged()))
                .collect(),
        )
    }

    pub(crate) fn fill(&self, report: &mut ObjectReport) {
        if let Some(watched) = self.watched.get(&report.id) {
            report.verdict.clone_from(&watched.verdict);
            (report.cut_off, report.elapsed) = (watched.cut_off, watched.elapsed);
        }
    }

    /// How long ago the object was written.
    pub(super) fn age(&self, id: &ObjectId) -> Duration {
        self.watched
            .get(id)
            .map_or(self.started, |watched| watched.since)
            .elapsed()
    }

    pub(crate) fn judge_round(&mut self) {
        let (began, changes) = (Instant::now(), self.observer.take_changes());
        let now = Now {
            elapsed: self.started.elapsed(),
            server: self.site.client.server_time(),
        };
        let mut any_change = false;
        for (id, watched) in &mut self.watched {
            let Some(judge) = &mut watched.judge else {
                continue;
            };
            let prompted = watched.verdict.is_none()
                || watched.queries.iter().any(|query| changes.affects(query));
            let due = watched
                .verdict
                .as_ref()
                .and_then(|verdict| verdict.recheck_at)
                .is_some_and(|at| at <= now.elapsed);
            if !prompted && !due && watched.doubted.is_none() {
                continue;
            }
            let view = View {
                observer: &self.observer,
                queries: RefCell::default(),
            };
            let verdict = judge.judge(&view, now);
            watched.queries = view.queries.take();
            watched.queries.shrink_to_fit();
            if id.kind.is("batch", "Job") && verdict.outcome == Outcome::Waiting {
                self.saved_logs.save(&self.site, id.namespace(), &verdict);
            }
            if let Some(follower) = &watched.follower {
                self.observer
                    .find(&Query::named(id))
                    .into_iter()
                    .flatten()
                    .for_each(|object| drop(follower.send_replace(Some(object))));
            }
            let namespace = self.site.namespace_of(id);
            if self.quoting.holds_back(namespace, &verdict)
                || self.operators.holds_back(id, &verdict)
            {
                watched.verdict = None;
                continue;
            }
            let is_final = matches!(verdict.outcome, Outcome::Failed | Outcome::TimedOut);
            let moment = watched
                .doubted
                .take()
                .or((!prompted).then(|| fresh_since(began)));
            watched.doubted = moment.filter(|moment| {
                is_final && !self.observer.confirm(watched.queries.iter(), *moment)
            });
            if watched.doubted.is_none() {
                any_change |= watched.conclude(id, verdict, &self.site);
            }
        }
        self.observer.open_wanted();
        if any_change {
            self.site.session.emit(Event::Timed {
                step: TimedSection::Sync,
                duration: began.elapsed(),
                failed: false,
            });
        }
    }

    fn confirm(&self, settled_at: Instant) -> bool {
        self.observer.confirm(
            self.watched.values().flat_map(|watched| &watched.queries),
            fresh_since(settled_at),
        )
    }

    fn has_setback(&self) -> bool {
        !self.outcome(false).is_success()
    }

    fn outcomes(&self) -> impl Iterator<Item = Outcome> {
        self.watched
            .values()
            .filter(|watched| watched.cut_off.is_none())
            .map(Watched::outcome)
    }

    fn next_recheck(&self) -> Option<Instant> {
        let open = self
            .watched
            .values()
            .filter(|watched| watched.judge.is_some() && watched.doubted.is_none());
        open.filter_map(|watched| {
            self.started
                .checked_add(watched.verdict.as_ref()?.recheck_at?)
        })
        .min()
    }
}

fn fresh_since(moment: Instant) -> Instant {
    moment.checked_sub(FRESH_FOR).unwrap_or(moment)
}
