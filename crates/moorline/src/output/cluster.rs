//! What the `cluster` commands print.

use std::time::Duration;

use moorline_cluster::{Condition, Event, Failure, HostStatus, PlannedStep, Spec, Status};
use moorline_json::{Value, json};

use super::line::{Line, Tone};
use super::table::table;

/// Stands in the column of hosts for a step that concerns none.
const CLUSTER: &str = "(cluster)";

pub(crate) fn event(event: &Event, elapsed: Duration) -> Line {
    let start = |host: Option<&str>| {
        Line::new(Tone::Faint, format!("{:>4}s  ", elapsed.as_secs()))
            .then(Tone::Strong, format!("{:<10} ", host.unwrap_or(CLUSTER)))
    };
    match event {
        Event::Started { host, step } => start(host.as_deref()).then(Tone::Plain, step),
        Event::Progress { host, news } => start(Some(host)).then(Tone::Faint, format!("  {news}")),
        Event::Finished { host, took } => {
            start(host.as_deref()).then(Tone::Good, format!("  done in {} s", took.as_secs()))
        }
        Event::Notice(notice) => Line::new(Tone::Caution, "notice: ").then(Tone::Plain, notice),
    }
}

pub(crate) fn problems(failures: &[Failure]) -> Vec<String> {
    failures.iter().map(Failure::to_string).collect()
}

pub(crate) fn success(spec: &Spec, steps: usize) -> Line {
    let work = if steps == 0 {
        "; nothing was changed"
    } else {
        ""
    };
    Line::new(
        Tone::Good,
        format!("The cluster {} is ready{work}.", spec.name()),
    )
}

pub(crate) fn plan(steps: &[PlannedStep]) -> Vec<Line> {
    if steps.is_empty() {
        return vec![Line::plain("Nothing to do.")];
    }
    let row = |PlannedStep { host, step }: &PlannedStep| {
        [
            (Tone::Plain, host.as_deref().unwrap_or(CLUSTER).to_owned()),
            (Tone::Plain, step.clone()),
        ]
    };
    table(["HOST", "STEP"], steps.iter().map(row).collect())
}

pub(crate) fn plan_json(spec: &Spec, steps: &[PlannedStep]) -> Value {
    json!({"ok": true, "cluster": spec.name(), "steps": steps})
}

pub(crate) fn status(status: &Status) -> Vec<Line> {
    let headings = [
        "HOST",
        "ROLE",
        "VERSION",
        "SSH",
        "READY",
        "ETCD",
        "NETWORK",
        "UNITS",
        "CERTIFICATES UNTIL",
    ];
    table(headings, status.hosts.iter().map(status_row).collect())
}

pub(crate) fn status_json(spec: &Spec, status: &Status) -> Value {
    let problems = problems(&status.problems());
    json!({"ok": problems.is_empty(), "cluster": spec.name(), "problems": problems, "hosts": status.hosts})
}

fn status_row(host: &HostStatus) -> [(Tone, String); 9] {
    let plain = |text: Option<&str>| (Tone::Plain, text.unwrap_or("-").to_owned());
    let judged = |condition: &Option<Condition>| match condition {
        Some(condition) => (
            if condition.ok { Tone::Good } else { Tone::Bad },
            condition.state.clone(),
        ),
        None => plain(None),
    };
    [
        match host.listed {
            true => plain(Some(&host.name)),
            false => (Tone::Caution, format!("{} (not listed)", host.name)),
        },
        plain(Some(&host.role.to_string())),
        plain(host.version.as_deref()),
        judged(&host.ssh),
        judged(&host.ready),
        judged(&host.etcd),
        judged(if host.pods.is_some() {
            &host.pods
        } else {
            &host.mesh
        }),
        judged(&host.units),
        judged(&host.certificates),
    ]
}
