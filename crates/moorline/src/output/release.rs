//! The tables that `status` and `history` print.

use moorline_deploy::{History, Report};

use super::line::{Line, Tone, clip};
use super::table::table;
use super::{failure, words};

pub(crate) fn status(report: &Report) -> Vec<Line> {
    let rows = report.objects.iter().map(|object| {
        let verdict = failure::outcome(object).map_or((Tone::Plain, "-"), words::outcome);
        let summary = object
            .verdict
            .as_ref()
            .map_or("-", |verdict| &verdict.summary);
        let drift = object.drift.as_ref().map(words::drift);
        [
            (Tone::Plain, object.id.to_string()),
            (verdict.0, verdict.1.to_owned()),
            (Tone::Plain, clip(summary, 60)),
            drift.map_or((Tone::Plain, "-".to_owned()), |drift| {
                (Tone::Caution, drift)
            }),
        ]
    });
    table(["OBJECT", "VERDICT", "STATE", "DRIFT"], rows.collect())
}

pub(crate) fn history(history: &History) -> Vec<Line> {
    let rows = history.revisions.iter().map(|revision| {
        let (tone, outcome) = revision
            .outcome
            .map_or((Tone::Plain, "unfinished"), words::run_outcome);
        let note = revision.rollback_to.map(|to| format!("rollback to {to}"));
        [
            (Tone::Plain, revision.number.to_string()),
            (
                Tone::Plain,
                revision.started.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            ),
            (tone, outcome.to_owned()),
            (Tone::Plain, revision.objects.to_string()),
            (Tone::Plain, revision.by.clone()),
            (Tone::Plain, note.unwrap_or_else(|| "-".to_owned())),
        ]
    });
    table(
        ["REVISION", "STARTED", "OUTCOME", "OBJECTS", "BY", "NOTE"],
        rows.collect(),
    )
}
