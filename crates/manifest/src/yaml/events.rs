//! Runs the YAML parser over one chunk and feeds its events to the tree builder.

use std::borrow::Cow;

use granit_parser::{Event, Options, Parser, ScalarStyle, Span, StructureStyle};

use super::error::{BAD_ESCAPE, MISSING_COMMA};
use super::{Budget, Cause, Document, Error, Extent, TreeBuilder, leniency, scalar};
use crate::encoding::count_newlines;
use crate::{Dialect, limits};

/// Each repair costs another parse. To keep loading linear, a document gets a few, and further
/// ones come out of a number of bytes that the whole run shares.
const FREE_REPAIRS: usize = 4;

pub(super) fn documents(
    file_text: &str,
    extent: &Extent,
    dialect: Dialect,
    budget: &mut Budget,
) -> Result<Vec<Document>, Error> {
    let original = extent.text(file_text);
    if let Some((before, _)) = original.split_once(is_forbidden) {
        return Err(Cause::ControlCharacter.at(extent.line + count_newlines(before.as_bytes())));
    }
    let mask = leniency::mask(original, dialect);
    let masked = mask.is_some();
    let mut text = mask.map_or(Cow::Borrowed(original), Cow::Owned);
    let mut repairs = 0;
    loop {
        let reader = Reader {
            text: &text,
            extent,
            dialect,
            masked,
        };
        let Stop {
            mut error,
            repaired,
        } = match reader.read(budget) {
            Ok(documents) => return Ok(documents),
            Err(stop) => stop,
        };
        match repaired {
            Some(repaired)
                if repairs < FREE_REPAIRS || budget.reparsed_bytes < limits::REPARSED_BYTES =>
            {
                repairs += 1;
                if repairs > FREE_REPAIRS {
                    budget.reparsed_bytes += repaired.len();
                }
                text = Cow::Owned(repaired);
            }
            _ => {
                // The parser places the end of the text on a line after the last.
                error.line = error
                    .line
                    .min(extent.line + count_newlines(text.trim_end().as_bytes()));
                return Err(error);
            }
        }
    }
}

fn is_forbidden(character: char) -> bool {
    matches!(character, '\0'..='\x08' | '\x0b'..='\x1f' | '\x7f'..='\u{84}' | '\u{86}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}')
}

struct Stop {
    error: Error,
    /// The text to try instead.
    repaired: Option<String>,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self {
            error,
            repaired: None,
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    extent: &'a Extent,
    dialect: Dialect,
    masked: bool,
}

impl Reader<'_> {
    fn read(&self, budget: &mut Budget) -> Result<Vec<Document>, Stop> {
        let mut options = Options::default();
        options.emit_comments = false;
        options.emit_anchor_events = true;
        options.bom_inside_document_as_content = true;
        options.block_scalar_eof_without_line_feed = self.dialect == Dialect::Krane;
        let merges = !budget.keeps_merges;
        let mut tree = TreeBuilder::new(self.dialect, budget);
        let mut documents = Vec::new();
        let mut explicit_start = false;
        let mut flow_depth = 0_usize;
        for event in Parser::new_from_str_with_options(self.text, options) {
            let (event, span) = event.map_err(|error| Stop {
                error: Cause::from(error.kind()).at(self.file_line(error.marker().line())),
                repaired: leniency::repair(self.text, &error),
            })?;
            let line = self.file_line(span.start.line());
            match event {
                Event::DocumentStart(explicit, _) => explicit_start = explicit,
                Event::MappingStart(style, anchor, _) => {
                    flow_depth += usize::from(flow_depth > 0 || style == StructureStyle::Flow);
                    tree.open_mapping(line, anchor)?;
                }
                Event::SequenceStart(style, anchor, _) => {
                    flow_depth += usize::from(flow_depth > 0 || style == StructureStyle::Flow);
                    tree.open_sequence(line, anchor)?;
                }
                Event::MappingEnd | Event::SequenceEnd => {
                    flow_depth = flow_depth.saturating_sub(1);
                    tree.close()?;
                }
                Event::Anchor(_, name) => {
                    check_anchor_name(&name).map_err(|cause| cause.at(line))?
                }
                Event::Alias(anchor) => tree.alias(anchor, line)?,
                Event::Scalar(text, style, anchor, tag) => {
                    let is_key = tree.expects_key();
                    self.check_scalar(&text, style, &span, flow_depth > 0, is_key)
                        .map_err(|cause| cause.at(line))?;
                    let text = if self.masked {
                        leniency::unmask(text, style == ScalarStyle::DoubleQuoted)
                    } else {
                        text
                    };
                    let scalar = scalar::Scalar {
                        text: &text,
                        plain: style == ScalarStyle::Plain,
                        tag: tag.as_deref(),
                    };
                    if is_key && merges && scalar.is_merge_key(self.dialect) {
                        tree.merge_key(line);
                    } else {
                        tree.scalar(
                            scalar
                                .resolve(self.dialect)
                                .map_err(|cause| cause.at(line))?,
                            line,
                            anchor,
                        )?;
                    }
                }
                Event::DocumentEnd => {
                    documents.extend(tree.take_finished().map(|(root, duplicates)| Document {
                        root,
                        explicit_start,
                        duplicates,
                        extent: self.extent.clone(),
                    }))
                }
                _ => {}
            }
        }
        Ok(documents)
    }

    fn file_line(&self, chunk_line: usize) -> usize {
        self.extent.line + chunk_line.saturating_sub(1)
    }

    /// Refuses what YAML 1.2 allows but the tools that we stand in for do not.
    fn check_scalar(
        &self,
        text: &str,
        style: ScalarStyle,
        span: &Span,
        in_flow: bool,
        is_key: bool,
    ) -> Result<(), Cause> {
        let kubectl = self.dialect == Dialect::Kubectl;
        match style {
            ScalarStyle::Plain
                if in_flow
                    && is_key
                    && span.start.line() != span.end.line()
                    && !text.is_empty() =>
            {
                Err(MISSING_COMMA)
            }
            ScalarStyle::Plain if in_flow && kubectl && text.contains('?') => Err(Cause::Syntax(
                "a `?` inside `[...]` or `{...}` needs quotes; put the value in quotes",
            )),
            ScalarStyle::DoubleQuoted if kubectl && text.contains('/') => {
                let written = span.slice(self.text).unwrap_or_default();
                if written.split("\\\\").any(|part| part.contains("\\/")) {
                    Err(BAD_ESCAPE)
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }
}

fn check_anchor_name(name: &str) -> Result<(), Cause> {
    if name.chars().all(leniency::is_anchor_character) {
        return Ok(());
    }
    Err(Cause::Syntax(
        "the name of an anchor (`&`) may hold only letters, digits, `_` and `-`; rename it, or put the value in quotes",
    ))
}
