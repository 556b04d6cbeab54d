//! JSON as Ruby's library reads and writes it: keys in order, and floats that stay floats.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use moorline_manifest::yaml::{Node, Value};
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

pub(crate) const MAX_NESTING: usize = 100;

/// The error is the line at fault: the parser's own messages may quote the text.
pub(crate) fn parse(text: &str) -> Result<Node, usize> {
    let raw: &RawValue = serde_json::from_str(text).map_err(|error| error.line())?;
    read(raw.get(), 0).map_err(|_| 1)
}

/// Blanks the `//` and `/* */` comments that Ruby's parser skips.
pub(crate) fn without_comments(text: &str) -> String {
    let mut out = String::new();
    let mut in_string = false;
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        let comment = match character {
            '/' if !in_string && rest.starts_with('/') => Some(
                rest.split_once('\n')
                    .map_or((rest, ""), |(_, after)| ("\n", after)),
            ),
            '/' if !in_string => rest
                .strip_prefix('*')
                .and_then(|inside| inside.split_once("*/")),
            _ => None,
        };
        if let Some((comment, after)) = comment {
            out.push(' ');
            out.extend(comment.matches('\n'));
            characters = after.chars();
            continue;
        }
        out.push(character);
        in_string ^= character == '"';
        if in_string && character == '\\' {
            out.extend(characters.next());
        }
    }
    out
}

pub(crate) fn generate(node: &Node) -> String {
    match &node.value {
        Value::Null => "null".to_owned(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => float_text(*number),
        Value::String(text) => quote(text),
        Value::Sequence(items) => format!(
            "[{}]",
            items.iter().map(generate).collect::<Vec<_>>().join(",")
        ),
        Value::Mapping(entries) => generate_object(entries.iter().map(|(key, node)| (key, node))),
    }
}

pub(crate) fn generate_object<'a>(
    entries: impl IntoIterator<Item = (&'a Arc<str>, &'a Node)>,
) -> String {
    let members: Vec<_> = entries
        .into_iter()
        .map(|(key, node)| format!("{}:{}", quote(key), generate(node)))
        .collect();
    format!("{{{}}}", members.join(","))
}

pub(crate) fn quote(text: &str) -> String {
    moorline_json::Value::from(text).to_string()
}

/// Ruby's `Float#to_s`.
pub(crate) fn float_text(number: f64) -> String {
    let scientific = format!("{number:e}");
    let Some((digits, Ok(exponent))) = scientific
        .split_once('e')
        .map(|(digits, exponent)| (digits, exponent.parse::<i32>()))
    else {
        return scientific.replace("inf", "Infinity");
    };
    let with_point = |digits: &str| {
        if digits.contains('.') {
            digits.to_owned()
        } else {
            format!("{digits}.0")
        }
    };
    let is_positional = (-4..15).contains(&exponent) || (exponent == 15 && number.fract() != 0.0);
    if is_positional {
        with_point(&number.to_string())
    } else {
        format!("{}e{exponent:+03}", with_point(digits))
    }
}

/// Reads valid JSON level by level, which keeps each number as it was written.
fn read(text: &str, depth: usize) -> serde_json::Result<Node> {
    let value = match text.bytes().next() {
        Some(b'{' | b'[') if depth >= MAX_NESTING => return Err(Error::custom("too deep")),
        Some(b'{') => {
            let members = serde_json::Deserializer::from_str(text).deserialize_map(Members)?;
            let entries = members
                .into_iter()
                .map(|(key, raw)| Ok((key.into(), read(raw.get(), depth + 1)?)));
            Value::Mapping(entries.collect::<serde_json::Result<_>>()?)
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text)?;
            Value::Sequence(
                items
                    .iter()
                    .map(|raw| read(raw.get(), depth + 1))
                    .collect::<serde_json::Result<_>>()?,
            )
        }
        Some(b'"') => Value::String(serde_json::from_str::<String>(text)?.into()),
        Some(b'n') => Value::Null,
        Some(first @ (b't' | b'f')) => Value::Bool(first == b't'),
        _ if text.contains(['.', 'e', 'E']) => Value::Float(
            text.parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .ok_or_else(|| Error::custom("too large"))?,
        ),
        _ => Value::Int(text.parse().map_err(Error::custom)?),
    };
    Ok(Node { line: 1, value })
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = IndexMap<String, &'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
