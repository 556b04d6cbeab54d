//! The tables that `status` and `history` print.

use moorline_deploy::{History, Report};

use super::line::{Line, Tone, clip, pad};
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

pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    mut rows: Vec<[(Tone, String); N]>,
) -> Vec<Line> {
    if rows.is_empty() {
        return Vec::new();
    }
    rows.insert(
        0,
        headings.map(|heading| (Tone::Strong, heading.to_owned())),
    );
    let mut widths = [0; N];
    for row in &rows {
        // The last column is not padded.
        for (width, (_, text)) in widths.iter_mut().zip(row).take(N - 1) {
            *width = (text.chars().count() + 2).max(*width);
        }
    }
    let line = |row: &[(Tone, String); N]| {
        let cells = row.iter().zip(widths);
        cells.fold(Line::default(), |line, ((tone, text), width)| {
            line.then(*tone, pad(text, width))
        })
    };
    rows.iter().map(line).collect()
}
