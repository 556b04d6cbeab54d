//! Decides what one unit needs, and how it stands. No I/O, and no clock.

use std::time::Duration;

use moorline_agent::systemd::Verb;
use moorline_hostunit::{Kind, Phase, State};

use super::facts::Facts;
use crate::clock::backoff;
use crate::inspect::STALLED;
use crate::state::UnitState;

#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub(super) state: State,
    pub(super) kind: Kind,
    /// Its present or last run is of an earlier text.
    pub(super) is_outdated: bool,
    pub(super) stable_for: Duration,
    /// An instance of our template, which someone else starts and stops.
    pub(super) is_guest: bool,
    /// It ran until we restarted it, and has not been ready since.
    pub(super) is_interrupted: bool,
    /// It was interrupted, and has failed since the last deploy, perhaps under an earlier agent.
    pub(super) is_given_up: bool,
    /// Its last run is known to have succeeded, whatever its status.
    pub(super) has_succeeded: bool,
}

/// What is remembered of a unit between passes.
#[derive(Debug, Default)]
pub(super) struct Track {
    /// A job of ours whose effect is not judged yet. Inside is how it ended, if that was heard.
    pub(super) attempt: Option<Option<String>>,
    /// It stands until the unit is ready, so that no retry hides it from the deployer.
    failure: Option<(Phase, String)>,
    failed_at: Duration,
    retry_at: Duration,
    streak: u32,
    pub(super) failures: u64,
    /// The deployer has asked for a retry, and waits for `failures` to move.
    owes_answer: bool,
    restarts: Option<u32>,
    is_spent: bool,
    is_stopping: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Queue(Verb),
    ResetFailed,
    Reload,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Course {
    pub(super) action: Option<Action>,
    pub(super) phase: Phase,
    pub(super) message: String,
    pub(super) is_outdated: bool,
    pub(super) recheck_at: Option<Duration>,
}

const FIRST_BACKOFF: Duration = Duration::from_secs(2);
/// A failure that comes this long after the last retry starts a new streak.
const FORGIVEN_AFTER: Duration = Duration::from_secs(300);
const STOPPED_BY_CONDITION: &str = "it ran before the change, and now one of its conditions is not met; correct that, or leave this node out with MachineMetadata";
const NOT_BACK: &str = "it ran before the change, and since then has ended, was stopped, or one of its conditions is not met; correct that, and deploy again";
const NOT_REMOUNTED: &str = "the new file is in place, but a mount is never restarted automatically; restart it there when nothing uses it";

impl Track {
    pub(super) fn retry_now(&mut self) {
        (self.retry_at, self.streak, self.owes_answer) =
            (self.failed_at, 0, self.failure.is_some());
    }

    /// For a new revision.
    pub(super) fn start_afresh(&mut self) {
        *self = Self {
            failures: self.failures,
            ..Self::default()
        };
    }
}

pub(super) fn decide(goal: Goal, facts: &Facts, track: &mut Track, now: Duration) -> Course {
    let has_run_anew = track
        .attempt
        .as_ref()
        .is_some_and(|result| result.as_deref() == Some("done"));
    let course = Course {
        is_outdated: goal.is_outdated && !has_run_anew,
        ..Course::default()
    };
    let mut case = Case {
        goal,
        facts,
        track,
        now,
        course,
    };
    match goal.state {
        State::Inactive => case.keep_down(),
        _ if facts.unit.is_not_found() => case.find_again(),
        _ if !facts.unit.is_loaded() => {
            case.give_up(format!("systemd does not load it ({})", facts.unit.load))
        }
        State::Loaded => case.keep_loaded(),
        State::Launched => case.keep_up(),
    }
    let mut course = case.course;
    if let Some(failure) = track.failure.clone() {
        (course.phase, course.message) = failure;
    }
    course
}

struct Case<'a> {
    goal: Goal,
    facts: &'a Facts,
    track: &'a mut Track,
    now: Duration,
    course: Course,
}

impl Case<'_> {
    fn keep_up(&mut self) {
        let Facts { unit, timer, .. } = self.facts;
        let is_ours = self.track.attempt.is_some();
        if self.course.is_outdated && !is_ours {
            return self.renew(Verb::Restart);
        }
        if self.is_unsettled() {
            return;
        }
        if self.course.is_outdated && !unit.is_failed() {
            // Our job is gone, and we did not hear how it ended.
            return self.renew(Verb::Restart);
        }
        let is_stalled = timer.as_ref().is_some_and(|timer| timer.is_stalled);
        let is_news = is_ours
            || self
                .track
                .failure
                .as_ref()
                .is_none_or(|(phase, _)| *phase == Phase::Failing);
        match () {
            () if is_stalled && is_ours => self.fail(Phase::Failed, STALLED.to_owned()),
            () if is_stalled => self.when_due(Verb::Restart),
            () if unit.is_up() => self.prove(),
            () if unit.is_failed() && is_news => {
                self.fail(Phase::Failed, format!("it failed{}", self.ending()))
            }
            () if is_news && self.facts.is_skipped && self.has_not_come_back() => {
                self.fail(Phase::Failed, STOPPED_BY_CONDITION.to_owned())
            }
            () if self.facts.is_skipped && is_news => self.fail(
                Phase::Unverified,
                "it was skipped, because one of its conditions is not met".to_owned(),
            ),
            () if self.has_finished() => self.ready(),
            () if is_ours => self.fail(
                Phase::Failed,
                "it was started, and has ended; if it is meant to, give it Type=oneshot".to_owned(),
            ),
            () => self.when_due(Verb::Start),
        }
    }

    fn keep_loaded(&mut self) {
        let Facts {
            unit,
            is_oneshot,
            is_needed,
            ..
        } = self.facts;
        let is_running_once = *is_oneshot && !unit.is_up();
        let is_stray = !unit.is_down() && !is_needed && !is_running_once && !self.goal.is_guest;
        if is_stray || self.track.is_stopping {
            return self.keep_down();
        }
        if self.course.is_outdated && self.track.attempt.is_none() {
            let is_ours_to_revive = unit.is_failed() && self.goal.is_interrupted;
            if is_ours_to_revive || (!unit.is_down() && !is_running_once) {
                return self.renew(Verb::TryRestart);
            }
            self.course.is_outdated = false;
            if unit.is_failed() {
                // That was the earlier text's failure.
                return self.reset();
            }
        }
        let is_watched =
            self.track.attempt.is_some() || self.track.failure.is_some() || unit.is_restarting();
        match () {
            () if is_watched && self.is_unsettled() => {}
            () if unit.is_failed() => self.give_up(format!("its last run failed{}", self.ending())),
            () if self.course.is_outdated => {
                (self.track.attempt, self.course.recheck_at) = (None, Some(self.now))
            }
            () if self.has_not_come_back() && self.track.attempt.is_some() => {
                self.fail(Phase::Failed, NOT_BACK.to_owned())
            }
            // Someone may have stopped it, so only a deploy has it started again.
            () if self.has_not_come_back() => {
                let is_untried = self.track.failure.is_none() && !self.goal.is_given_up;
                if is_untried || self.track.owes_answer {
                    self.when_due(Verb::Start);
                } else {
                    self.give_up(NOT_BACK.to_owned());
                }
            }
            () if is_watched && unit.is_up() => self.prove(),
            () => self.ready(),
        }
    }

    /// Whether it ran until our restart, and is down now. Were that no failure, a mistyped condition
    /// would stop it on one node after the other. A one-shot's may mean "done already".
    fn has_not_come_back(&self) -> bool {
        let facts = self.facts;
        self.goal.is_interrupted
            && !facts.is_oneshot
            && facts.unit.is_down()
            && (facts.is_skipped || !facts.is_triggered)
    }

    fn keep_down(&mut self) {
        let unit = &self.facts.unit;
        self.course.is_outdated &= !unit.is_down();
        match self.track.attempt.clone() {
            Some(_) if unit.has_job => self.wait(),
            _ if unit.is_failed() => self.reset(),
            _ if unit.is_down() && !unit.has_job => self.ready(),
            Some(Some(result)) if result != "done" && result != "canceled" => {
                self.fail(Phase::Failed, format!("it could not be stopped: {result}"))
            }
            _ => self.when_due(Verb::Stop),
        }
    }

    /// Whether it is on its way somewhere, has crashed, or our job has failed; that is then the course.
    fn is_unsettled(&mut self) -> bool {
        let Facts { unit, restarts, .. } = self.facts;
        let has_crashed = self
            .track
            .restarts
            .replace(*restarts)
            .is_some_and(|known| known < *restarts);
        match self.track.attempt.clone().flatten() {
            _ if unit.is_failed() && !unit.has_job => return false,
            _ if unit.is_restarting() || has_crashed => {
                self.crash();
                return !unit.is_up();
            }
            _ if unit.has_job || !(unit.is_up() || unit.is_down()) => self.wait(),
            Some(result) if result != "done" => {
                self.fail(Phase::Failed, format!("it could not be started: {result}"))
            }
            _ => return false,
        }
        true
    }

    /// A simple service counts as started before its program has run, so it must also stay up.
    fn prove(&mut self) {
        let proved_at = self.facts.up_since.saturating_add(self.goal.stable_for);
        if self.goal.kind == Kind::Service && !self.facts.is_oneshot && self.now < proved_at {
            self.course.recheck_at = Some(proved_at);
            "it is up, and has yet to stay so".clone_into(&mut self.course.message);
        } else {
            self.ready();
        }
    }

    fn has_finished(&mut self) -> bool {
        let Facts {
            unit,
            timer,
            is_oneshot,
            started,
            exit_status,
            is_skipped,
            ..
        } = self.facts;
        let has_run = !unit.is_failed() && !is_skipped && *started > self.track.failed_at;
        match timer {
            Some(timer) if timer.may_be_spent && timer.has_calendar => {
                self.track.is_spent |= has_run && self.track.attempt.is_some();
                self.track.is_spent && has_run
            }
            Some(timer) => timer.may_be_spent && has_run,
            // Another status may be a success too, or a failure that someone has reset.
            None => {
                let is_known = self.track.attempt.is_some() || self.goal.has_succeeded;
                *is_oneshot && has_run && (*exit_status == 0 || is_known)
            }
        }
    }

    fn renew(&mut self, verb: Verb) {
        if self.goal.kind == Kind::Mount && !self.facts.unit.is_down() {
            (self.track.attempt, self.track.failure) = (None, None);
            (self.course.phase, self.course.message) =
                (Phase::Unverified, NOT_REMOUNTED.to_owned());
        } else {
            self.when_due(if self.facts.unit.is_down() {
                Verb::Start
            } else {
                verb
            });
        }
    }

    fn find_again(&mut self) {
        if self.is_due() {
            self.course.action = Some(Action::Reload);
            self.back_off();
        } else {
            self.give_up("systemd does not find it, even after a reload".to_owned());
        }
    }

    fn when_due(&mut self, verb: Verb) {
        self.track.attempt = None;
        if self.is_due() {
            self.course.action = Some(Action::Queue(verb));
            self.track.is_stopping = verb == Verb::Stop;
            // Each job is preceded by a reset, which zeroes that count.
            (self.track.attempt, self.track.restarts) = (Some(None), Some(0));
            self.wait();
        }
    }

    fn is_due(&mut self) -> bool {
        self.course.recheck_at = Some(self.track.retry_at).filter(|at| self.now < *at);
        self.course.recheck_at.is_none()
    }

    fn reset(&mut self) {
        self.course.action = Some(Action::ResetFailed);
        self.wait();
    }

    fn wait(&mut self) {
        self.course.message = format!("it is {}", self.facts.unit.states());
    }

    fn ready(&mut self) {
        (
            self.track.attempt,
            self.track.failure,
            self.track.owes_answer,
        ) = (None, None, false);
        (self.track.is_stopping, self.course.phase) = (false, Phase::Ready);
    }

    fn crash(&mut self) {
        let is_known = self
            .track
            .failure
            .as_ref()
            .is_some_and(|(phase, _)| *phase == Phase::Failing);
        if !is_known || self.track.owes_answer {
            self.fail(
                Phase::Failing,
                format!("it keeps ending{}, and systemd restarts it", self.ending()),
            );
        }
    }

    /// For a failure that no action of ours would cure.
    fn give_up(&mut self, message: String) {
        if self.track.owes_answer
            || self
                .track
                .failure
                .as_ref()
                .is_none_or(|(_, known)| *known != message)
        {
            self.fail(Phase::Failed, message);
        }
    }

    fn fail(&mut self, phase: Phase, message: String) {
        self.back_off();
        let track = &mut *self.track;
        (track.attempt, track.failure, track.owes_answer) = (None, Some((phase, message)), false);
        (track.failed_at, track.failures) = (self.now, track.failures.wrapping_add(1));
    }

    /// A unit that fails after a good run is started again at once.
    fn back_off(&mut self) {
        let track = &mut *self.track;
        if self.now > track.retry_at + FORGIVEN_AFTER {
            track.streak = 0;
        }
        let is_first = track.streak == 0 && track.attempt.is_none() && self.course.action.is_none();
        track.retry_at = self.now
            + if is_first {
                Duration::ZERO
            } else {
                backoff(FIRST_BACKOFF, track.streak.max(1))
            };
        track.streak = track.streak.saturating_add(1);
        self.course.recheck_at = Some(track.retry_at);
    }

    fn ending(&self) -> String {
        match (self.facts.result.as_str(), self.facts.exit_status) {
            ("" | "success", _) => String::new(),
            (result, 0) => format!(" ({result})"),
            (result, status) => format!(" ({result}, status {status})"),
        }
    }
}

#[cfg(test)]
mod tests;
