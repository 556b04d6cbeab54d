//! Follows a field path, in any of the API server's notations, through a parsed object.

use crate::yaml::{Node, Value};

/// The line of the deepest part of `path` that `object` has, if it has any.
pub(crate) fn line(object: &Node, path: &str) -> Option<usize> {
    follow(object, path).map(|found| found.line)
}

/// The line of the field, if `object` has the whole path.
pub(crate) fn exact_line(object: &Node, path: &str) -> Option<usize> {
    let found = follow(object, path).filter(|found| found.unmatched_bytes == 0);
    found.map(|found| found.line)
}

struct Found {
    line: usize,
    unmatched_bytes: usize,
}

/// Recursion is bounded by the depth of the tree, and visits each node at most once.
fn follow(node: &Node, path: &str) -> Option<Found> {
    let descend = |child: &Node, rest: &str| {
        follow(child, rest).unwrap_or(Found {
            line: child.line,
            unmatched_bytes: rest.len(),
        })
    };
    let closest = |found: &Found| found.unmatched_bytes;
    if path.is_empty() {
        return None;
    }
    match &node.value {
        // Keys may hold dots and brackets, so the path is matched against them, not split.
        Value::Mapping(entries) => entries
            .iter()
            .filter_map(|(key, child)| Some(descend(child, after_key(path, key)?)))
            .min_by_key(closest),
        Value::Sequence(items) => match subscript(path) {
            Some((selector, rest)) => Some(descend(select(items, selector)?, rest)),
            // Go's decoder names no index: take the item that matches the most.
            None => items
                .iter()
                .filter_map(|item| follow(item, path))
                .min_by_key(closest),
        },
        _ => None,
    }
}

/// What is left of `path` after `key`, written as `key`, `.key`, `[key]` or `["key"]`.
fn after_key<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    [
        ("", ""),
        (".", ""),
        ("[", "]"),
        (".[", "]"),
        ("[\"", "\"]"),
        ("['", "']"),
    ]
    .iter()
    .find_map(|(open, close)| {
        let rest = path
            .strip_prefix(open)?
            .strip_prefix(key)?
            .strip_prefix(close)?;
        (!key.is_empty() && (rest.is_empty() || rest.starts_with(['.', '[']))).then_some(rest)
    })
}

fn subscript(path: &str) -> Option<(&str, &str)> {
    split_outside_quotes(path.trim_start_matches('.').strip_prefix('[')?, ']')
}

/// Picks by index (`0`), by value (`="a"`) or by fields (`port=80,protocol="TCP"`).
fn select<'a>(items: &'a [Node], selector: &str) -> Option<&'a Node> {
    if let Ok(index) = selector.parse::<usize>() {
        return items.get(index);
    }
    let mut wanted = Vec::new();
    let mut rest = selector;
    while !rest.is_empty() {
        let (pair, more) = split_outside_quotes(rest, ',').unwrap_or((rest, ""));
        let (field, value) = pair.split_once('=')?;
        wanted.push((
            field,
            serde_json::from_str(value).unwrap_or_else(|_| moorline_json::Value::from(value)),
        ));
        rest = more;
    }
    // The server also names fields that it defaulted, so an absent one does not rule an item out.
    let matches = |item: &Node| {
        wanted.iter().try_fold(0, |count, (field, value)| {
            match if field.is_empty() {
                Some(item)
            } else {
                item.get(field)
            } {
                None => Some(count),
                Some(actual) => (actual.to_json() == *value).then_some(count + 1),
            }
        })
    };
    let scored = items
        .iter()
        .rev()
        .filter_map(|item| Some((matches(item).filter(|&count| count > 0)?, item)));
    scored.max_by_key(|(count, _)| *count).map(|(_, item)| item)
}

fn split_outside_quotes(text: &str, separator: char) -> Option<(&str, &str)> {
    let (mut quoted, mut escaped) = (false, false);
    text.split_once(|character| {
        let splits = character == separator && !quoted;
        quoted ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        splits
    })
}
