//! Moorline's own files, each of which is one document.

use super::{Node, Value, parse};
use crate::Dialect;

/// Gives the root, if there is one, and each mistake with its line; 0 stands for the whole file.
/// Unlike in a manifest, a repeated key is a mistake.
pub fn single_document(text: &str) -> (Option<Node>, Vec<(usize, String)>) {
    let documents = match parse(text, Dialect::Kubectl) {
        Ok(documents) => documents,
        Err(error) => return (None, vec![(error.line, error.to_string())]),
    };
    let mut documents = documents
        .into_iter()
        .filter(|document| !matches!(document.root.value, Value::Null));
    let Some(first) = documents.next() else {
        let message = "the file is empty; check that it was written in full";
        return (None, vec![(0, message.to_owned())]);
    };
    let second = documents.next().map(|second| {
        let message = "a second document starts here; this file takes one";
        (second.root.line, message.to_owned())
    });
    let repeats = first.duplicates.iter().map(|twice| {
        let message = format!(
            "this key is on line {} too; keep one, or start a new item with `-`",
            twice.earlier_line
        );
        (twice.line, message)
    });
    let mistakes = second.into_iter().chain(repeats).collect();
    (Some(first.root), mistakes)
}
