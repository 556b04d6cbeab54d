//! What a command shares with its caller: events go out, and an interrupt comes in.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use moorline_verdict::Verdict;
use serde_json::Value;
use tokio::sync::watch;

use crate::redaction::Redactor;
use crate::{Event, Fault, Step, Warning};

#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    listener: Box<dyn Fn(Event) + Send + Sync>,
    interrupted: watch::Sender<bool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    redactor: Redactor,
    warnings: Vec<Warning>,
}

/// Reports a step's duration when dropped, as failed unless it was ended.
pub(crate) struct Timer<'a> {
    session: &'a Session,
    step: Step,
    started: Instant,
    failed: bool,
}

impl Session {
    /// The listener is called from the runtime, so it must not block.
    pub fn new(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Inner {
            listener: Box::new(listener),
            interrupted: watch::Sender::new(false),
            state: Mutex::default(),
        }))
    }

    /// Makes the running command stop, release its lock and report what it did.
    pub fn interrupt(&self) {
        self.0.interrupted.send_replace(true);
    }

    pub(crate) async fn interrupted(&self) {
        // The sender is ours, so the wait cannot fail.
        let _ = self
            .0
            .interrupted
            .subscribe()
            .wait_for(|interrupted| *interrupted)
            .await;
    }

    pub(crate) fn emit(&self, event: Event) {
        (self.0.listener)(event);
    }

    pub(crate) fn notice(&self, message: impl Into<String>) {
        self.emit(Event::Notice(self.masked(message.into())));
    }

    pub(crate) fn warn(&self, message: impl Into<String>) {
        self.warn_about(None, message);
    }

    /// The same warning is given only once.
    pub(crate) fn warn_about(&self, source: Option<String>, message: impl Into<String>) {
        let warning = Warning {
            source,
            message: self.masked(message.into()),
        };
        let mut state = self.state();
        if !state.warnings.contains(&warning) {
            state.warnings.push(warning.clone());
            drop(state);
            self.emit(Event::Warning(warning));
        }
    }

    pub(crate) fn warnings(&self) -> Vec<Warning> {
        self.state().warnings.clone()
    }

    pub(crate) fn time(&self, step: Step) -> Timer<'_> {
        Timer {
            session: self,
            step,
            started: Instant::now(),
            failed: true,
        }
    }

    pub(crate) fn learn_secrets<'a>(
        &self,
        secrets: impl Iterator<Item = &'a Value>,
        public: &BTreeSet<&str>,
    ) {
        self.state().redactor.learn(secrets, public);
    }

    pub(crate) fn masked(&self, mut text: String) -> String {
        self.state().redactor.mask(&mut text);
        text
    }

    pub(crate) fn masked_faults(&self, mut faults: Vec<Fault>) -> Vec<Fault> {
        let state = self.state();
        faults
            .iter_mut()
            .for_each(|fault| state.redactor.mask(&mut fault.message));
        faults
    }

    pub(crate) fn masked_verdict(&self, mut verdict: Verdict) -> Verdict {
        let problems = verdict.problems.iter_mut().flat_map(|problem| {
            problem
                .advice
                .iter_mut()
                .chain([&mut problem.cause])
                .chain(&mut problem.journal)
        });
        let state = self.state();
        [&mut verdict.status, &mut verdict.summary]
            .into_iter()
            .chain(&mut verdict.notes)
            .chain(&mut verdict.krane_message)
            .chain(problems)
            .for_each(|text| state.redactor.mask(text));
        verdict
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Timer<'_> {
    pub(crate) fn end(mut self, succeeded: bool) {
        self.failed = !succeeded;
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.session.emit(Event::Timed {
            step: self.step,
            duration: self.started.elapsed(),
            failed: self.failed,
        });
    }
}
