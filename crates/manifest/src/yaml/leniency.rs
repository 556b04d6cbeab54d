//! kubectl and Ruby accept a few things that a YAML 1.2 parser refuses or reads otherwise.
//!
//! Where possible, the character at fault is hidden behind a Unicode noncharacter while the parser
//! runs and put back in each scalar, which is right whatever kind of scalar it stands in. The rest
//! is repaired, with white space only, at the place where the parser stops.

use std::borrow::Cow;

use granit_parser::{ErrorKind, Parser, ScanError};

use crate::Dialect;

/// A bare dash before a flow indicator, as in `[-f, -]`.
const DASH: char = '\u{fdd0}';
/// A colon that ends a word before a flow indicator, as in `[b:, c]`.
const COLON: char = '\u{fdd1}';
/// The backslash of `\'`, which is an escape in double quotes only.
const BACKSLASH: char = '\u{fdd2}';

/// The text with those characters hidden, or `None` if nothing needs hiding.
pub(super) fn mask(text: &str, dialect: Dialect) -> Option<String> {
    let mut masked = String::new();
    let mut copied = 0;
    let (mut before, mut escaped) = (b'\n', false);
    let bytes = text.as_bytes();
    for (index, (&byte, &after)) in bytes.iter().zip(bytes.get(1..)?).enumerate() {
        let ends_item = matches!(after, b',' | b']' | b'}');
        let stand_in = match byte {
            b'-' if ends_item && b" \t\n[{,".contains(&before) => Some(DASH),
            b':' if ends_item
                && dialect == Dialect::Kubectl
                && !b" \t\n\"'[]{},".contains(&before) =>
            {
                Some(COLON)
            }
            b'\\' if after == b'\'' && !escaped && dialect == Dialect::Kubectl => Some(BACKSLASH),
            _ => None,
        };
        if let Some(stand_in) = stand_in {
            masked.push_str(text.get(copied..index)?);
            masked.push(stand_in);
            copied = index + 1;
        }
        escaped = byte == b'\\' && !escaped;
        before = byte;
    }
    if copied == 0 || may_hold_stand_ins(text) {
        return None;
    }
    masked.push_str(text.get(copied..)?);
    Some(masked)
}

pub(super) fn unmask(scalar: Cow<'_, str>, double_quoted: bool) -> Cow<'_, str> {
    if !scalar.contains([DASH, COLON, BACKSLASH]) {
        return scalar;
    }
    let original = |character| match character {
        DASH => Some('-'),
        COLON => Some(':'),
        BACKSLASH => (!double_quoted).then_some('\\'),
        other => Some(other),
    };
    scalar.chars().filter_map(original).collect()
}

/// The text with the cause of `error` mended, if kubectl and Ruby would have read on.
pub(super) fn repair(text: &str, error: &ScanError) -> Option<String> {
    let (before, rest) = text.split_at_checked(error.marker().byte_offset()?)?;
    let (above, indentation) = before.rsplit_once('\n').unwrap_or(("", before));
    match error.kind() {
        // `"a"#comment`
        _ if rest.starts_with('#') && !before.ends_with([' ', '\t', '\n']) => {
            Some(format!("{before} {rest}"))
        }
        // `*alias: value`
        ErrorKind::UnknownAnchor => {
            let after = rest
                .strip_prefix('*')?
                .trim_start_matches(is_anchor_character);
            after
                .starts_with(':')
                .then_some(format!("{} {after}", text.strip_suffix(after)?))
        }
        // Tabs that indent the lines of a `[...]` or `{...}`, as in pasted JSON.
        ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar
            if ends_inside_brackets(above) =>
        {
            let line = text.get(before.len() - indentation.len()..)?;
            let content = line.trim_start_matches([' ', '\t']);
            let blanks = line.strip_suffix(content)?;
            blanks
                .contains('\t')
                .then(|| format!("{above}\n{}{content}", blanks.replace('\t', " ")))
        }
        // A `|` or `>` on a line of its own, not indented past its key.
        ErrorKind::SimpleKeyExpected
            if rest.starts_with(['|', '>']) && indentation.trim().is_empty() =>
        {
            above
                .trim_end()
                .ends_with(':')
                .then(|| format!("{before} {rest}"))
        }
        _ => None,
    }
}

pub(super) fn is_anchor_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || character == '-'
}

/// The events seen so far cannot tell, because the parser looks ahead of them.
fn ends_inside_brackets(text: &str) -> bool {
    let error = Parser::new_from_str(text).find_map(Result::err);
    error.is_some_and(|error| {
        matches!(
            error.kind(),
            ErrorKind::UnclosedFlowCollection { .. }
                | ErrorKind::UnexpectedEofFlowSequence
                | ErrorKind::UnexpectedEofFlowMapping
                | ErrorKind::UnexpectedEofImplicitFlowMapping
        )
    })
}

fn may_hold_stand_ins(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    text.contains([DASH, COLON, BACKSLASH])
        || lower.contains("\\ufdd")
        || lower.contains("\\u0000fdd")
}
