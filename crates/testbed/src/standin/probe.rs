//! What a container's probes find during one run. Times count from its start.

use std::time::Duration;

use super::spec::{Container, Probe};
use crate::script::Script;

/// Probes stop being acted out after this many failures.
const REPORTED_FAILURES: u32 = 30;

#[derive(Default)]
pub(super) struct Findings {
    pub(super) started_from: Option<Duration>,
    ready_from: Option<Duration>,
    ready_until: Option<Duration>,
    /// When a probe fails, and its name, in order of time.
    pub(super) failures: Vec<(Duration, &'static str)>,
    /// When a probe has the container killed, and its name.
    pub(super) kill: Option<(Duration, &'static str)>,
}

impl Findings {
    pub(super) fn of(container: &Container, script: &Script) -> Self {
        let mut findings = Self::default();
        let started = match container.startup_probe {
            None => Duration::ZERO,
            Some(probe) => {
                let failures = failure_times(probe, script, Duration::ZERO);
                let success = first_success(probe, script, Duration::ZERO);
                let early: Vec<_> = failures
                    .into_iter()
                    .filter(|&at| success.is_none_or(|success| at < success))
                    .collect();
                findings.note("Startup", &early);
                findings.kill = gives_up(probe, &early).map(|at| (at, "startup"));
                match success {
                    Some(success) if findings.kill.is_none() => success,
                    _ => return findings,
                }
            }
        };
        findings.started_from = Some(started);
        findings.ready_from = Some(started);
        if let Some(probe) = container.readiness_probe {
            let mut failures = failure_times(probe, script, started);
            findings.note("Readiness", &failures);
            findings.ready_from = first_success(probe, script, started);
            failures.retain(|&at| Some(at) > findings.ready_from);
            findings.ready_until = gives_up(probe, &failures);
        }
        if let Some(probe) = container.liveness_probe {
            let failures = failure_times(probe, script, started);
            findings.note("Liveness", &failures);
            findings.kill = gives_up(probe, &failures).map(|at| (at, "liveness"));
        }
        findings.failures.sort();
        findings
    }

    pub(super) fn is_ready(&self, age: Duration) -> bool {
        self.ready_from.is_some_and(|from| age >= from)
            && self.ready_until.is_none_or(|until| age < until)
    }

    /// The next age at which something is found.
    pub(super) fn next_after(&self, age: Duration) -> Option<Duration> {
        let changes = [self.started_from, self.ready_from, self.ready_until]
            .into_iter()
            .flatten();
        changes
            .chain(self.failures.iter().map(|&(at, _)| at))
            .filter(|&at| at > age)
            .min()
    }

    fn note(&mut self, probe: &'static str, failures: &[Duration]) {
        self.failures.extend(failures.iter().map(|&at| (at, probe)));
    }
}

/// Success is seen at once, not at the next period, which keeps tests short.
fn first_success(probe: Probe, script: &Script, from: Duration) -> Option<Duration> {
    let at = script.healthy_from.max(first_attempt(probe, from));
    let has_ended = script.ending.is_some_and(|(end, _)| end <= at);
    (script.is_healthy(at) && !has_ended).then_some(at)
}

fn failure_times(probe: Probe, script: &Script, from: Duration) -> Vec<Duration> {
    let first = first_attempt(probe, from);
    let attempts =
        |first: Duration| (0..REPORTED_FAILURES).map(move |number| first + period(probe) * number);
    let until = script.healthy_until;
    let before = attempts(first)
        .filter(|&at| at < script.healthy_from && until.is_none_or(|until| at < until));
    before
        .chain(
            until
                .into_iter()
                .flat_map(|until| attempts(until.max(first))),
        )
        .collect()
}

/// When enough failures have come in a row.
fn gives_up(probe: Probe, failures: &[Duration]) -> Option<Duration> {
    let threshold = probe.failure_threshold.max(1);
    failures
        .windows(usize::try_from(threshold).ok()?)
        .find_map(|row| {
            let (first, last) = (*row.first()?, *row.last()?);
            (last - first <= period(probe) * (threshold - 1)).then_some(last)
        })
}

fn first_attempt(probe: Probe, from: Duration) -> Duration {
    from.max(Duration::from_secs(probe.initial_delay_seconds.into()))
}

fn period(probe: Probe) -> Duration {
    Duration::from_secs(probe.period_seconds.into())
}
