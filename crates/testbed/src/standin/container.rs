//! The life of one container: pulls, runs and back-offs.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::events::Event;
use super::image::Image;
use super::run::{Exit, Run, SHORTEST_RUN};
use super::sources::Sources;
use super::spec::{Container, Pod};
use crate::programs::digest;
use crate::script::{Ending, Script};

/// How long an exit or a failed pull shows, before the back-off does.
const FAILURE_SHOWN: Duration = Duration::from_secs(2);
pub(super) const RECHECK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Init,
    Sidecar,
    Main,
}

pub(super) struct ContainerRun {
    pub(super) spec: Container,
    pub(super) role: Role,
    /// Why it is not running, if that is not simply the end of its last run.
    pub(super) waiting: Option<(&'static str, String)>,
    pub(super) events: Vec<Event>,
    runs: Vec<Run>,
    restart_policy: String,
    pull_failures: u32,
    pulled: bool,
    next: Option<(Timestamp, Step)>,
}

enum Step {
    Start,
    ShowPullBackOff { error: String, retry: Timestamp },
    ShowCrashBackOff { delay: Duration, retry: Timestamp },
}

impl ContainerRun {
    pub(super) fn new(pod: &Pod, spec: &Container, role: Role) -> Self {
        let restart_policy = match (role, pod.spec.restart_policy.as_str()) {
            (Role::Sidecar, _) => "Always",
            (Role::Init, "Always") => "OnFailure",
            (_, policy) => policy,
        };
        let reason = if pod.spec.init_containers.is_empty() {
            "ContainerCreating"
        } else {
            "PodInitializing"
        };
        Self {
            spec: spec.clone(),
            role,
            waiting: Some((reason, String::new())),
            events: Vec::new(),
            runs: Vec::new(),
            restart_policy: restart_policy.to_owned(),
            pull_failures: 0,
            pulled: false,
            next: Some((Timestamp::UNIX_EPOCH, Step::Start)),
        }
    }

    /// Moves on to `now`, and gives the time of the next change.
    pub(super) fn advance(
        &mut self,
        pod: &Pod,
        sources: &Sources,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.observe(pod, now);
        match self
            .next
            .take_if(|(due, _)| *due <= now)
            .map(|(_, step)| step)
        {
            Some(Step::Start) => self.start(pod, sources, now),
            Some(Step::ShowPullBackOff { error, retry }) => {
                let message = format!("Back-off pulling image \"{}\"", self.spec.image);
                self.waiting = Some((
                    "ImagePullBackOff",
                    format!("{message}: ErrImagePull: {error}"),
                ));
                self.note(false, "BackOff", message);
                self.note(true, "Failed", "Error: ImagePullBackOff".to_owned());
                self.next = Some((retry, Step::Start));
            }
            Some(Step::ShowCrashBackOff { delay, retry }) => {
                let (name, pod) = (&self.spec.name, pod.description());
                let delay = match delay.as_secs() {
                    short @ ..60 => format!("{short}s"),
                    long => format!("{}m{}s", long / 60, long % 60),
                };
                let message =
                    format!("back-off {delay} restarting failed container={name} pod={pod}");
                self.waiting = Some(("CrashLoopBackOff", message));
                self.next = Some((retry, Step::Start));
            }
            None => {}
        }
        match self.running() {
            Some(run) => run.next_change(),
            None => self.next.as_ref().map(|(due, _)| *due),
        }
    }

    /// Ends it for good, as by a SIGTERM at `asked` and a SIGKILL after `grace`. Gives the time
    /// at which to call again, if it is still running.
    pub(super) fn stop(
        &mut self,
        asked: Timestamp,
        grace: Duration,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.next = None;
        if !self.runs.is_empty() {
            self.waiting = None;
        }
        let needs = self.running()?.script.stop_after;
        if asked == now {
            self.note(
                false,
                "Killing",
                format!("Stopping container {}", self.spec.name),
            );
        }
        let due = asked + needs.min(grace);
        if due > now {
            return Some(due);
        }
        self.runs.last_mut()?.exit =
            Some(Exit::with_code(now, if needs < grace { 0 } else { 137 }));
        None
    }

    pub(super) fn running(&self) -> Option<&Run> {
        self.runs.last().filter(|run| run.exit.is_none())
    }

    /// The runs that the status gives as `state` and `lastState`.
    pub(super) fn shown_runs(&self) -> (Option<&Run>, Option<&Run>) {
        let mut runs = self.runs.iter().rev();
        let current = if self.waiting.is_some() {
            None
        } else {
            runs.next()
        };
        (current, runs.next())
    }

    pub(super) fn run(&self, id: &str) -> Option<&Run> {
        self.runs.iter().find(|run| run.id == id)
    }

    pub(super) fn has_run(&self) -> bool {
        !self.runs.is_empty()
    }

    /// The exit code, once it will not run again.
    pub(super) fn final_code(&self) -> Option<u8> {
        let exit = self.runs.last()?.exit.as_ref()?;
        self.next.is_none().then_some(exit.code)
    }

    pub(super) fn is_started(&self) -> bool {
        self.running().is_some_and(Run::is_started)
    }

    pub(super) fn is_ready(&self) -> bool {
        match self.role {
            Role::Init => self.final_code() == Some(0),
            _ => self.running().is_some_and(Run::is_ready),
        }
    }

    pub(super) fn status(&self) -> Value {
        let (current, last) = self.shown_runs();
        let state = |run: Option<&Run>| run.map_or(json!({}), |run| run.state(&self.spec));
        let present = match &self.waiting {
            Some((reason, message)) => json!({"waiting": {"reason": reason, "message": message}}),
            None => state(current),
        };
        let image = Image::parse(&self.spec.image);
        json!({
            "name": self.spec.name,
            "image": if self.has_run() { image.reference() } else { self.spec.image.clone() },
            "imageID": if self.has_run() { image.id() } else { String::new() },
            "containerID": self.runs.last().map(|run| &run.id),
            "ready": self.is_ready(),
            "started": self.is_started(),
            "restartCount": self.runs.len().saturating_sub(1),
            "state": present,
            "lastState": state(last),
        })
    }

    fn start(&mut self, pod: &Pod, sources: &Sources, now: Timestamp) {
        if !self.pull(now) {
            return;
        }
        if let Some(error) = sources.environment_error(pod, &self.spec) {
            if self
                .waiting
                .as_ref()
                .is_none_or(|(_, shown)| *shown != error)
            {
                self.note(true, "Failed", format!("Error: {error}"));
            }
            self.waiting = Some(("CreateContainerConfigError", error));
            self.next = Some((now + RECHECK, Step::Start));
            return;
        }
        let mut script = Script::parse(&self.spec.words(), &pod.spec.node_name, self.runs.len());
        // For an image that we know nothing of, healthy means doing what the pod expects of it.
        if !Image::parse(&self.spec.image).is_scripted() && self.restart_policy != "Always" {
            let last_line = script.lines.last().map_or(Duration::ZERO, |(at, _)| *at);
            script.ending.get_or_insert((last_line, Ending::Exit(0)));
        }
        let name = self.spec.name.clone();
        self.waiting = None;
        let id = digest(format!("{}{name}{}", pod.metadata.uid, self.runs.len()));
        let missing = self
            .spec
            .command
            .first()
            .filter(|program| program.starts_with("/missing"))
            .cloned();
        if missing.is_some() {
            script = Script::default();
        }
        self.runs.push(Run::new(&id, &self.spec, script, now));
        self.note(false, "Created", format!("Created container: {name}"));
        match missing {
            Some(program) => {
                let message = format!(
                    "failed to create containerd task: failed to create shim task: OCI runtime create failed: \
                     runc create failed: unable to start container process: exec: \"{program}\": \
                     stat {program}: no such file or directory: unknown"
                );
                self.note(true, "Failed", format!("Error: {message}"));
                self.finish(pod, Exit::failed_start(now, message));
            }
            None => {
                self.note(false, "Started", format!("Started container {name}"));
                self.observe(pod, now);
            }
        }
    }

    /// Whether the image is there.
    fn pull(&mut self, now: Timestamp) -> bool {
        let name = self.spec.image.clone();
        let image = Image::parse(&name);
        if self.pulled {
            return true;
        }
        let (event, reason, message) = if let Some(error) = image.name_error() {
            ("InspectFailed", "InvalidImageName", error)
        } else if let Some(error) = image.pull_error(self.pull_failures) {
            if self.spec.image_pull_policy == "Never" {
                let message =
                    format!("Container image \"{name}\" is not present with pull policy of Never");
                ("ErrImageNeverPull", "ErrImageNeverPull", message)
            } else {
                self.note(false, "Pulling", format!("Pulling image \"{name}\""));
                let step = Step::ShowPullBackOff {
                    error: error.clone(),
                    retry: now + back_off(self.pull_failures),
                };
                self.next = Some((now + FAILURE_SHOWN, step));
                self.pull_failures += 1;
                ("Failed", "ErrImagePull", error)
            }
        } else {
            self.note(
                false,
                "Pulled",
                format!("Container image \"{name}\" already present on machine"),
            );
            self.pulled = true;
            return true;
        };
        let prefix = if event == "Failed" {
            format!("Failed to pull image \"{name}\": ")
        } else {
            String::new()
        };
        self.note(true, event, format!("{prefix}{message}"));
        self.note(true, "Failed", format!("Error: {reason}"));
        self.waiting = Some((reason, message));
        false
    }

    fn observe(&mut self, pod: &Pod, now: Timestamp) {
        let Some(run) = self.runs.last_mut().filter(|run| run.exit.is_none()) else {
            return;
        };
        let (failed, exit) = run.observe(now);
        for probe in failed {
            self.note(
                true,
                "Unhealthy",
                format!("{probe} probe failed: HTTP probe failed with statuscode: 503"),
            );
        }
        let Some(exit) = exit else { return };
        if let Some(probe) = exit.killed_by {
            let message = format!(
                "Container {} failed {probe} probe, will be restarted",
                self.spec.name
            );
            self.note(false, "Killing", message);
        }
        self.finish(pod, exit);
    }

    fn finish(&mut self, pod: &Pod, exit: Exit) {
        let is_kill = exit.killed_by.is_some();
        let restarts = match self.restart_policy.as_str() {
            "Always" => true,
            "OnFailure" => exit.code != 0 || is_kill,
            _ => false,
        };
        if restarts && let Some(error) = &exit.start_error {
            self.waiting = Some(("RunContainerError", error.clone()));
        }
        let at = exit.at;
        if let Some(run) = self.runs.last_mut() {
            run.exit = Some(exit);
        }
        if !restarts {
            return;
        }
        // An exit that the kubelet caused is never shown, and the back-off begins a run later.
        let (free_restarts, shown) = if is_kill {
            (2, Duration::ZERO)
        } else {
            (1, FAILURE_SHOWN)
        };
        self.next = Some(match self.runs.len().checked_sub(free_restarts + 1) {
            None => (at + shown.min(SHORTEST_RUN), Step::Start),
            Some(earlier) => {
                let message = format!(
                    "Back-off restarting failed container {} in pod {}",
                    self.spec.name,
                    pod.description()
                );
                self.note(true, "BackOff", message);
                let delay = back_off(u32::try_from(earlier).unwrap_or(u32::MAX));
                (
                    at + shown,
                    Step::ShowCrashBackOff {
                        delay,
                        retry: at + delay,
                    },
                )
            }
        });
    }

    fn note(&mut self, warning: bool, reason: &'static str, message: String) {
        let list = if self.role == Role::Main {
            "containers"
        } else {
            "initContainers"
        };
        let field_path = format!("spec.{list}{{{}}}", self.spec.name);
        self.events.push(Event {
            warning,
            reason,
            message,
            field_path,
        });
    }
}

/// 10 s, doubling up to 5 minutes.
fn back_off(earlier: u32) -> Duration {
    Duration::from_secs((10 << earlier.min(5)).min(300))
}
