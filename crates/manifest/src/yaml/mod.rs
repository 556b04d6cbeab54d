//! YAML as kubectl or Ruby reads it, parsed into trees that keep key order and lines.

mod chunk;
mod error;
mod events;
mod hint;
pub(crate) mod json;
mod leniency;
mod node;
mod scalar;
mod single;
mod tree;

pub use error::Error;
pub use node::{Node, Value};
pub use single::single_document;

pub(crate) use chunk::Extent;
pub(crate) use error::Cause;
pub(crate) use hint::sharpen;
pub(crate) use tree::{Budget, TreeBuilder};

use std::thread;

use self::chunk::Chunk;
use crate::{Dialect, encoding};

/// The documents that start within this many bytes are parsed together, on two threads.
const BATCH_BYTES: usize = 64 << 10;
/// For fewer documents, a thread costs more than it saves.
const WORTH_A_THREAD: usize = 16;

/// One document of a stream. An empty one after `---` has a null root.
#[derive(Clone, Debug)]
pub struct Document {
    pub root: Node,
    /// Whether the document began with `---`.
    pub explicit_start: bool,
    pub duplicates: Vec<DuplicateKey>,
    pub(crate) extent: Extent,
}

/// A key written twice in one mapping. The later value is the one kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DuplicateKey {
    pub line: usize,
    pub earlier_line: usize,
    /// The key is an object's own `kind`.
    pub(crate) is_kind: bool,
}

impl Document {
    /// Its part of the text that it was parsed from.
    pub fn text<'a>(&self, file_text: &'a str) -> &'a str {
        self.extent.text(file_text)
    }

    /// The error for two objects without a `---` between them, of which only the last is left.
    pub fn run_together(&self) -> Option<Error> {
        let kind = self.duplicates.iter().find(|twice| twice.is_kind)?;
        Some(Cause::RunTogether(kind.earlier_line).at(kind.line))
    }
}

/// Parses every document of `text`, stopping at the first error. Text that holds only comments
/// has no documents.
pub fn parse(text: &str, dialect: Dialect) -> Result<Vec<Document>, Error> {
    documents(
        &encoding::normalize(text.to_owned()),
        dialect,
        &mut Budget::default(),
    )
    .collect()
}

/// The same for text from [`decode`](crate::decode), as SOPS reads it: `<<` stays a key.
pub fn parse_unmerged(text: &str) -> Result<Vec<Document>, Error> {
    let mut budget = Budget::default();
    budget.keeps_merges = true;
    documents(text, Dialect::Kubectl, &mut budget).collect()
}

/// Parses normalized text a few documents at a time, going on after an error.
pub(crate) fn documents(
    text: &str,
    dialect: Dialect,
    budget: &mut Budget,
) -> impl Iterator<Item = Result<Document, Error>> {
    let read = move |chunks: &[Chunk], budget: &mut Budget| {
        Vec::from_iter(
            chunks
                .iter()
                .flat_map(|it| read_chunk(text, it, dialect, budget)),
        )
    };
    let mut chunks = chunk::split(text, dialect).peekable();
    let batches = std::iter::from_fn(move || {
        let start = chunks.peek()?.extent.bytes.start;
        let is_due = |next: &Chunk| next.extent.bytes.start < start + BATCH_BYTES;
        Some(Vec::from_iter(std::iter::from_fn(|| {
            chunks.next_if(is_due)
        })))
    });
    batches.flat_map(move |batch| {
        if batch.len() < WORTH_A_THREAD {
            return read(&batch, budget);
        }
        let ((first, second), start) = (batch.split_at(batch.len() / 2), budget.clone());
        let (mut documents, ahead) = thread::scope(|scope| {
            let ahead = thread::Builder::new().spawn_scoped(scope, || {
                let mut own = start.clone();
                (read(second, &mut own), own)
            });
            (
                read(first, budget),
                ahead.ok().and_then(|it| it.join().ok()),
            )
        });
        // Where the halves pass a limit together, only reading in order finds the place.
        match ahead.and_then(|(rest, own)| Some((rest, budget.joined(&start, &own)?))) {
            Some((rest, joined)) => {
                *budget = joined;
                documents.extend(rest);
            }
            None => documents.extend(read(second, budget)),
        }
        documents
    })
}

fn read_chunk(
    text: &str,
    chunk: &Chunk,
    dialect: Dialect,
    budget: &mut Budget,
) -> Vec<Result<Document, Error>> {
    let mut documents = match parse_extent(text, &chunk.extent, dialect, budget) {
        Ok(documents) => documents,
        Err(error) => return vec![Err(sharpen(error, text, &chunk.extent))],
    };
    if let Some(line) = chunk.marker_line {
        match documents.first_mut() {
            Some(first) => first.explicit_start = true,
            None => documents.push(Document {
                root: Node {
                    line,
                    value: Value::Null,
                },
                explicit_start: true,
                duplicates: Vec::new(),
                extent: chunk.extent.clone(),
            }),
        }
    }
    documents.into_iter().map(Ok).collect()
}

pub(crate) fn parse_again(text: &str, extent: &Extent, dialect: Dialect) -> Option<Node> {
    let documents = parse_extent(text, extent, dialect, &mut Budget::default()).ok()?;
    documents.into_iter().next().map(|document| document.root)
}

/// Like kubectl, reads what starts with a brace as JSON, and as YAML if it is not.
fn parse_extent(
    text: &str,
    extent: &Extent,
    dialect: Dialect,
    budget: &mut Budget,
) -> Result<Vec<Document>, Error> {
    match extent.text(text).trim_start().strip_prefix('{') {
        Some(inside) if dialect == Dialect::Kubectl => json::documents(text, extent, budget)
            .or_else(|json_error| {
                if json_error.ends_the_run() {
                    return Err(json_error);
                }
                let meant_as_json = inside.trim_start().starts_with('"');
                events::documents(text, extent, dialect, budget).map_err(|yaml_error| {
                    if meant_as_json {
                        json_error
                    } else {
                        yaml_error
                    }
                })
            }),
        _ => events::documents(text, extent, dialect, budget),
    }
}
