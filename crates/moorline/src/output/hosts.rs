//! What the `cluster` commands print.

use std::time::Duration;

use moorline_cluster::{Condition, Event, Failure, HostStatus, PlannedStep, Spec, Status};
use serde_json::json;

use super::line::{Line, Tone};
use super::{release, streams};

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

pub(crate) fn failures(failures: &[Failure]) -> Vec<Line> {
    let mut lines = Vec::new();
    for Failure { host, message } in failures {
        let (first, evidence) = message.split_once('\n').unwrap_or((message, ""));
        lines.push(streams::error_line(match host {
            Some(host) => format!("{host}: {first}"),
            None => first.to_owned(),
        }));
        lines.extend(Line::each(Tone::Plain, "    ", evidence));
    }
    lines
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
    release::table(["HOST", "STEP"], steps.iter().map(row).collect())
}

pub(crate) fn plan_json(spec: &Spec, steps: &[PlannedStep]) -> String {
    format!(
        "{:#}\n",
        json!({"version": 1, "cluster": spec.name(), "steps": steps})
    )
}

pub(crate) fn status(status: &Status) -> Vec<Line> {
    let headings = [
        "HOST",
        "ROLE",
        "VERSION",
        "SSH",
        "READY",
        "ETCD",
        "MESH",
        "UNITS",
        "CERTIFICATES UNTIL",
    ];
    release::table(headings, status.hosts.iter().map(status_row).collect())
}

pub(crate) fn status_json(spec: &Spec, status: &Status) -> String {
    let document = json!({
        "version": 1,
        "cluster": spec.name(),
        "ok": status.problems().is_empty(),
        "problem": status.problem,
        "hosts": status.hosts,
        "strays": status.strays,
    });
    format!("{document:#}\n")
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
        judged(&host.mesh),
        judged(&host.units),
        plain(
            host.certificates_expire
                .as_deref()
                .and_then(|time| time.split('T').next()),
        ),
    ]
}
