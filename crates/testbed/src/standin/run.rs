//! One run of a container, from its start to its exit.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::probe::Findings;
use super::seconds;
use super::spec::Container;
use crate::script::{Ending, Script};

/// Even a program that exits at once is seen running for a moment.
pub(super) const SHORTEST_RUN: Duration = Duration::from_millis(200);
/// How much of the log can become a termination message.
const MESSAGE_LINES: usize = 80;

pub(super) struct Run {
    pub(super) id: String,
    pub(super) started: Timestamp,
    pub(super) script: Script,
    pub(super) exit: Option<Exit>,
    findings: Findings,
    /// How long it had run when last looked at.
    age: Option<Duration>,
}

pub(super) struct Exit {
    pub(super) at: Timestamp,
    pub(super) code: u8,
    pub(super) start_error: Option<String>,
    /// The probe for whose failure the kubelet stopped it.
    pub(super) killed_by: Option<&'static str>,
    reason: &'static str,
}

impl Run {
    pub(super) fn new(id: &str, spec: &Container, script: Script, started: Timestamp) -> Self {
        Self {
            id: format!("containerd://{id}"),
            started,
            findings: Findings::of(spec, &script),
            script,
            exit: None,
            age: None,
        }
    }

    /// The probes that have failed since the last call, and the exit if that is due.
    pub(super) fn observe(&mut self, now: Timestamp) -> (Vec<&'static str>, Option<Exit>) {
        let age = Duration::try_from(now.duration_since(self.started)).unwrap_or_default();
        let before = self.age.replace(age);
        let ending = self.script.ending;
        let is_due = |at| Some(at) > before && at <= age && ending.is_none_or(|(end, _)| at < end);
        let failed = self
            .findings
            .failures
            .iter()
            .filter(|(at, _)| is_due(*at))
            .map(|&(_, probe)| probe);
        let has_ended = self.lifetime().is_some_and(|lifetime| lifetime <= age);
        let exit = has_ended.then(|| match ending.filter(|&(at, _)| at <= age) {
            Some((_, Ending::Exit(code))) => Exit::with_code(now, code),
            Some((_, Ending::OutOfMemory)) => Exit {
                reason: "OOMKilled",
                ..Exit::with_code(now, 137)
            },
            None => Exit {
                killed_by: self.findings.kill.map(|(_, probe)| probe),
                ..Exit::with_code(now, 0)
            },
        });
        (failed.collect(), exit)
    }

    pub(super) fn next_change(&self) -> Option<Timestamp> {
        let finding = self.findings.next_after(self.age.unwrap_or_default());
        Some(self.started + finding.into_iter().chain(self.lifetime()).min()?)
    }

    pub(super) fn is_started(&self) -> bool {
        self.findings
            .started_from
            .is_some_and(|from| from <= self.age.unwrap_or_default())
    }

    pub(super) fn is_ready(&self) -> bool {
        self.findings.is_ready(self.age.unwrap_or_default())
    }

    /// As a container status gives it.
    pub(super) fn state(&self, spec: &Container) -> Value {
        let Some(exit) = &self.exit else {
            return json!({"running": {"startedAt": seconds(self.started)}});
        };
        let quotes_log =
            exit.code != 0 && spec.termination_message_policy == "FallbackToLogsOnError";
        let from_log = quotes_log.then(|| {
            let lines = &self.script.lines;
            let last = lines.iter().skip(lines.len().saturating_sub(MESSAGE_LINES));
            last.map(|(_, line)| format!("{line}\n")).collect()
        });
        let started = if exit.start_error.is_some() {
            Timestamp::UNIX_EPOCH
        } else {
            self.started
        };
        json!({"terminated": {
            "exitCode": exit.code, "reason": exit.reason, "message": exit.start_error.clone().or(from_log),
            "startedAt": seconds(started), "finishedAt": seconds(exit.at), "containerID": self.id,
        }})
    }

    fn lifetime(&self) -> Option<Duration> {
        let own = self.script.ending.map(|(at, _)| at);
        let first = own
            .into_iter()
            .chain(self.findings.kill.map(|(at, _)| at))
            .min()?;
        Some(first.max(SHORTEST_RUN))
    }
}

impl Exit {
    pub(super) fn with_code(at: Timestamp, code: u8) -> Self {
        let reason = if code == 0 { "Completed" } else { "Error" };
        Self {
            at,
            code,
            reason,
            start_error: None,
            killed_by: None,
        }
    }

    pub(super) fn failed_start(at: Timestamp, error: String) -> Self {
        Self {
            reason: "StartError",
            start_error: Some(error),
            ..Self::with_code(at, 128)
        }
    }
}
