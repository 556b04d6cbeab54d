//! The result of a command of the units, the mesh or the cluster, on stdout.

use moorline_json::json;
use serde::Serialize;

use super::line::{Line, Tone, render_all};
use super::streams;
use crate::arguments::Format;
use crate::environment::Environment;

const VERSION: u32 = 1;

/// `document` must be a JSON object. Gives the exit code.
pub(crate) fn print(
    format: Format,
    environment: &Environment,
    lines: &[Line],
    document: impl Serialize,
) -> u8 {
    match format {
        Format::Text => streams::print_result(&render_all(lines, environment.colours_stdout())),
        Format::Json => print_json(document),
    }
}

/// For a command that got no result. Gives the exit code.
pub(crate) fn fail(format: Format, environment: &Environment, problems: &[String]) -> u8 {
    complain(environment, problems);
    print_failure(format, problems)
}

/// A problem's lines after the first are its evidence.
pub(crate) fn complain(environment: &Environment, problems: &[String]) {
    let mut lines = Vec::new();
    for problem in problems {
        let (first, evidence) = problem.split_once('\n').unwrap_or((problem, ""));
        lines.push(streams::error_line(first));
        lines.extend(Line::each(Tone::Plain, "    ", evidence));
    }
    streams::to_stderr(&render_all(&lines, environment.colours_stderr()));
}

/// JSON is owed even where there is no result.
pub(crate) fn print_failure(format: Format, problems: &[String]) -> u8 {
    if matches!(format, Format::Json) {
        print_json(json!({"ok": false, "problems": problems}));
    }
    1
}

fn print_json(document: impl Serialize) -> u8 {
    let mut document = json!(document);
    if let Some(fields) = document.as_object_mut() {
        fields.insert("version".to_owned(), VERSION.into());
    }
    streams::print_result(&format!("{document:#}\n"))
}
