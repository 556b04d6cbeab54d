//! Cuts a stream at its document markers, so that an error in one document spares the rest.

use std::ops::Range;

use crate::Dialect;

/// A part of a file's text, and the line on which it starts.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub bytes: Range<usize>,
    pub line: usize,
}

pub(super) struct Chunk {
    pub extent: Extent,
    /// The line of the `---` just before the extent.
    pub marker_line: Option<usize>,
}

impl Extent {
    pub(crate) fn whole(text: &str) -> Self {
        Self {
            bytes: 0..text.len(),
            line: 1,
        }
    }

    pub(crate) fn text<'a>(&self, file_text: &'a str) -> &'a str {
        file_text.get(self.bytes.clone()).unwrap_or_default()
    }
}

/// A marker at the start of a line ends a document in every context, even inside a scalar.
pub(super) fn split(text: &str, dialect: Dialect) -> impl Iterator<Item = Chunk> {
    let mut lines = text.split_inclusive('\n').zip(1..).peekable();
    let mut position = 0;
    std::iter::from_fn(move || {
        let &(first, first_number) = lines.peek()?;
        let mut chunk = Chunk {
            extent: Extent {
                bytes: position..position,
                line: first_number,
            },
            marker_line: None,
        };
        let mut started = false;
        if after_marker(first, "---", dialect).is_some_and(is_blank) {
            lines.next();
            position += first.len();
            chunk.extent = Extent {
                bytes: position..position,
                line: first_number + 1,
            };
            chunk.marker_line = Some(first_number);
            started = true;
        }
        // Directives belong to the document whose marker follows them.
        let mut after_directive = false;
        while let Some(&(line, number)) = lines.peek() {
            let is_start = after_marker(line, "---", dialect).is_some();
            if is_start && number != first_number && !after_directive {
                break;
            }
            lines.next();
            position += line.len();
            if after_marker(line, "...", dialect).is_some_and(is_blank) {
                break;
            }
            chunk.extent.bytes.end = position;
            if !started && !is_blank(line) {
                after_directive = line.starts_with('%');
                started = !after_directive;
            }
        }
        Some(chunk)
    })
}

fn after_marker<'a>(line: &'a str, marker: &str, dialect: Dialect) -> Option<&'a str> {
    let rest = line.strip_prefix(marker)?;
    let comment_follows = dialect == Dialect::Kubectl && marker == "---" && rest.starts_with('#');
    (rest.is_empty() || rest.starts_with([' ', '\t', '\n']) || comment_follows).then_some(rest)
}

fn is_blank(line: &str) -> bool {
    matches!(line.trim_ascii_start().bytes().next(), None | Some(b'#'))
}
