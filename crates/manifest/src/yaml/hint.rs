//! Recognises text that is no YAML at all, where the parser's account would mislead.

use super::{Cause, Error, Extent};

/// Replaces the cause of a syntax error with a likelier one seen on its line, the line above or
/// the document's first.
pub(crate) fn sharpen(error: Error, file_text: &str, extent: &Extent) -> Error {
    if !matches!(error.cause, Cause::Syntax(_) | Cause::Json(_)) {
        return error;
    }
    let mut nearby = (extent.line..=error.line)
        .zip(extent.text(file_text).lines())
        .filter(|&(number, _)| number == extent.line || number + 1 >= error.line);
    nearby
        .find_map(|(number, line)| Some(Cause::Foreign(foreign_text(line)?).at(number)))
        .unwrap_or(error)
}

fn foreign_text(line: &str) -> Option<&'static str> {
    let start = line.trim_ascii_start();
    Some(if line.starts_with("```") {
        "this line is a Markdown code fence; remove it"
    } else if ["<<<<<<< ", "=======", ">>>>>>> "]
        .iter()
        .any(|marker| line.starts_with(marker))
    {
        "this line is a merge conflict marker; resolve the conflict"
    } else if start.starts_with("//") || start.starts_with("/*") {
        "JSON and YAML have no `//` or `/*` comments; remove this one"
    } else if start.starts_with("{{") || start.starts_with("{%") || start.starts_with("<%") {
        "this line is a template directive; render the template first"
    } else if start.starts_with('\u{a0}')
        || line.contains(":\u{a0}")
        || start.starts_with("-\u{a0}")
    {
        "this line has a no-break space, as text copied from a web page does; replace it with a plain space"
    } else {
        return None;
    })
}
