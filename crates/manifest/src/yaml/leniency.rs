//! kubectl and Ruby accept a few things that a YAML 1.2 parser refuses or reads otherwise. The
//! character at fault is hidden behind a Unicode noncharacter while the parser runs, and put back
//! in each scalar, which is right whatever kind of scalar it turns out to stand in.

use std::borrow::Cow;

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

/// Adds the space that `"a"#comment` lacks, if a `#` stands at `offset`.
pub(super) fn separate_comment(text: &str, offset: usize) -> Option<String> {
    let (before, comment) = text.split_at_checked(offset)?;
    (comment.starts_with('#') && !before.ends_with([' ', '\t', '\n']))
        .then(|| format!("{before} {comment}"))
}

fn may_hold_stand_ins(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    text.contains([DASH, COLON, BACKSLASH])
        || lower.contains("\\ufdd")
        || lower.contains("\\u0000fdd")
}
