//! What a command shares with its caller: events go out, and an interrupt comes in.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use moorline_api::Connection;
use moorline_json::Value;
use moorline_plan::{Fault, FaultClass, Target, Warning};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use crate::link::Link;
use crate::masking::{Concealer, Masker, Texts};
use crate::{Event, TimedSection};

const PLACES_OF_A_WARNING: usize = 2;

#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    listener: Box<dyn Fn(Event) + Send + Sync>,
    link: Option<Link>,
    interrupted: watch::Sender<bool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    masker: Masker,
    decrypted: BTreeSet<String>,
    shows_unmasked_logs: bool,
    /// Not masked yet.
    warnings: Vec<Warning>,
}

/// Reports a step's duration when dropped, as failed unless it was ended.
pub(crate) struct Timer<'a> {
    session: &'a Session,
    step: TimedSection,
    started: Instant,
    failed: bool,
}

impl Session {
    /// The listener is called from the runtime, so it must not block.
    pub fn new(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self::through(None, listener)
    }

    /// With a link, its commands reach that cluster whatever context their target names.
    pub fn through(link: Option<Link>, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Inner {
            link,
            listener: Box::new(listener),
            interrupted: watch::Sender::new(false),
            state: Mutex::default(),
        }))
    }

    /// Its own link, or else a new one whose requests are its events. `kubeconfig` stands in for the user's.
    pub fn link(&self, target: &Target, kubeconfig: Option<&Path>) -> Result<Link, Fault> {
        if let Some(link) = &self.0.link {
            return Ok(link.clone());
        }
        let connection = match kubeconfig {
            Some(path) => Connection::from_file(path),
            None => Connection::resolve(target.context.as_deref(), target.strict_kubeconfig),
        };
        let connection =
            connection.map_err(|error| Fault::new(FaultClass::Configuration, error.to_string()))?;
        let (events, notices) = (self.clone(), self.clone());
        let listener = move |attempt| events.emit(Event::Request(attempt));
        Ok(Link::new(connection, kubeconfig, listener, move |said| {
            notices.notice(said)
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
        (self.0.listener)(self.masked(event));
    }

    pub(crate) fn notice(&self, message: impl Into<String>) {
        self.emit(Event::Notice(message.into()));
    }

    pub(crate) fn warn(&self, message: impl Into<String>) {
        self.warn_about(None, message);
    }

    /// The same warning is given only once, and is shown for only its first few places.
    pub(crate) fn warn_about(&self, source: Option<String>, message: impl Into<String>) {
        let warning = Warning {
            source,
            message: message.into(),
        };
        let mut state = self.state();
        if !state.warnings.contains(&warning) {
            let alike = state
                .warnings
                .iter()
                .filter(|it| it.message == warning.message)
                .count();
            state.warnings.push(warning.clone());
            drop(state);
            match alike.cmp(&PLACES_OF_A_WARNING) {
                Ordering::Less => self.emit(Event::Warning(warning)),
                Ordering::Equal => {
                    self.notice("That warning holds for more objects; --output json lists all.")
                }
                Ordering::Greater => {}
            }
        }
    }

    pub(crate) fn warnings(&self) -> Vec<Warning> {
        self.state().warnings.clone()
    }

    pub(crate) fn time(&self, step: TimedSection) -> Timer<'_> {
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
        self.state().masker.learn(secrets, public);
    }

    /// Masks values that were encrypted in the input, from now on and in later runs on the release.
    pub fn learn_decrypted<'a>(&self, values: impl IntoIterator<Item = &'a String>) {
        let State {
            masker, decrypted, ..
        } = &mut *self.state();
        masker.learn_decrypted(
            values
                .into_iter()
                .filter(|it| decrypted.insert((*it).clone())),
        );
    }

    /// For text that leaves by another way than an event or a report.
    pub fn mask(&self, text: String) -> String {
        self.masked(text)
    }

    /// What the record must remember of these manifests, for later runs to mask.
    pub(crate) fn decrypted_in(&self, manifests: &[&Value]) -> BTreeSet<String> {
        let state = self.state();
        match state.decrypted.is_empty() {
            true => BTreeSet::new(),
            false => Concealer::new(state.decrypted.iter(), manifests).found_in(manifests),
        }
    }

    /// Every event, report and plan leaves through here.
    pub(crate) fn masked<T: Texts>(&self, mut output: T) -> T {
        let state = self.state();
        output.each_text(&|text, sort| state.masker.mask(text, sort));
        output
    }

    pub(crate) fn show_unmasked_logs(&self, shows: bool) {
        self.state().shows_unmasked_logs = shows;
    }

    /// Whether a log is shown even if its pod's Secrets cannot be read.
    pub(crate) fn shows_unmasked_logs(&self) -> bool {
        self.state().shows_unmasked_logs
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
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
