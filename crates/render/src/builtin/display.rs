//! `to_s`, `inspect`, `dump` and JSON.

use std::fmt::Write;

use super::budget::{self, append};
use super::halt::{Outcome, raise, unsupported};
use super::methods::format_time;
use super::value::Value;
use crate::json;

pub(super) fn to_s(value: &Value) -> Outcome<String> {
    let text = match value {
        Value::Nil => String::new(),
        Value::Str(text) => text.get().to_string(),
        Value::Sym(name) => name.to_string(),
        Value::Time(time) => format_time(
            time,
            if time.utc.get() {
                "%F %T UTC"
            } else {
                "%F %T %z"
            },
        )?,
        Value::Uri(uri) => uri.to_s()?,
        Value::Match(found) => found.group(0).unwrap_or_default().to_owned(),
        Value::Regexp(_) => return unsupported("a regular expression used as text"),
        other => inspect(other)?,
    };
    budget::scan(text.len())?;
    Ok(text)
}

/// Hashes print as they did before Ruby 3.4.
pub(super) fn inspect(value: &Value) -> Outcome<String> {
    let mut text = String::new();
    write_inspected(&mut text, value)?;
    Ok(text)
}

pub(super) fn dump(text: &str) -> Outcome<String> {
    quote(text, |out, character| {
        _ = match u32::from(character) {
            code @ ..0x80 => write!(out, "\\x{code:02X}"),
            code @ ..0x1_0000 => write!(out, "\\u{code:04X}"),
            code => write!(out, "\\u{{{code:X}}}"),
        };
        Ok(())
    })
}

pub(super) fn to_json(value: &Value, pretty: bool) -> Outcome<String> {
    let mut text = String::new();
    write_json(&mut text, value, pretty, 0)?;
    Ok(text)
}

/// A name that a symbol shows without quotes.
pub(super) fn is_bare_symbol(name: &str) -> bool {
    let word = name.strip_suffix(['?', '!', '=']).unwrap_or(name);
    word.starts_with(|c: char| !c.is_ascii_digit())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn write_inspected(out: &mut String, value: &Value) -> Outcome<()> {
    budget::nested(|| {
        let text = match value {
            Value::Nil => "nil".to_owned(),
            Value::Bool(flag) => flag.to_string(),
            Value::Int(number) => number.to_string(),
            Value::BigInt(number) => number.to_string(),
            Value::Float(number) => json::float_text(*number),
            Value::Str(text) => inspect_text(&text.get())?,
            Value::Sym(name) if is_bare_symbol(name) => format!(":{name}"),
            // Operators, variable names and non-ASCII names have rules of their own.
            Value::Sym(name)
                if name.is_ascii() && name.starts_with(|c: char| c.is_ascii_alphanumeric()) =>
            {
                format!(":{}", inspect_text(name)?)
            }
            Value::Range(range) if range.first.or(range.last).is_some() => {
                let end =
                    |end: Option<i64>| end.map(|number| number.to_string()).unwrap_or_default();
                format!(
                    "{}{}{}",
                    end(range.first),
                    if range.exclusive { "..." } else { ".." },
                    end(range.last)
                )
            }
            Value::Constant(name) if !matches!(*name, "ENV" | "YAML") => (*name).to_owned(),
            Value::Array(items) => {
                out.push('[');
                for (index, item) in items.get().iter().enumerate() {
                    out.push_str(if index == 0 { "" } else { ", " });
                    write_inspected(out, item)?;
                }
                "]".to_owned()
            }
            Value::Hash(table) => {
                out.push('{');
                for (index, (key, item)) in table.get().iter().enumerate() {
                    out.push_str(if index == 0 { "" } else { ", " });
                    write_inspected(out, &key.value())?;
                    out.push_str("=>");
                    write_inspected(out, item)?;
                }
                "}".to_owned()
            }
            other => return unsupported(format!("printing this {}", other.class())),
        };
        append(out, &text)
    })
}

fn inspect_text(text: &str) -> Outcome<String> {
    quote(text, |out, character| {
        // The rest depends on the string's encoding and on Ruby's version of Unicode.
        let printable = matches!(character, '\u{a0}'..='\u{377}' | '\u{3a3}'..='\u{52f}' | '\u{2010}'..='\u{2027}' | '\u{20a0}'..='\u{20bf}'
            | '\u{2190}'..='\u{23ff}' | '\u{2500}'..='\u{27bf}' | '\u{3000}'..='\u{303f}' | '\u{3041}'..='\u{3096}' | '\u{3099}'..='\u{30ff}'
            | '\u{4e00}'..='\u{9fd5}' | '\u{ac00}'..='\u{d7a3}' | '\u{fe0f}' | '\u{1f300}'..='\u{1f6d2}');
        if !printable {
            return unsupported("inspecting a string with a control character or a rare letter");
        }
        out.push(character);
        Ok(())
    })
}

fn quote(text: &str, unusual: impl Fn(&mut String, char) -> Outcome<()>) -> Outcome<String> {
    budget::scan(text.len())?;
    budget::afford(text.len().saturating_mul(4))?;
    let mut out = String::from('"');
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '#' if matches!(characters.peek(), Some('{' | '$' | '@')) => out.push_str("\\#"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\x07' => out.push_str("\\a"),
            '\x08' => out.push_str("\\b"),
            '\x0b' => out.push_str("\\v"),
            '\x0c' => out.push_str("\\f"),
            '\x1b' => out.push_str("\\e"),
            ' '..='~' => out.push(character),
            _ => unusual(&mut out, character)?,
        }
    }
    out.push('"');
    Ok(out)
}

fn write_json(out: &mut String, value: &Value, pretty: bool, depth: usize) -> Outcome<()> {
    budget::spend(1)?;
    let (brackets, entries): (_, Vec<_>) = match value {
        Value::Nil => return append(out, "null"),
        Value::Float(number) if !number.is_finite() => {
            return raise("NaN and Infinity are not allowed in JSON");
        }
        Value::Bool(_) | Value::Int(_) | Value::BigInt(_) | Value::Float(_) => {
            return append(out, &to_s(value)?);
        }
        Value::Array(items) => (
            ['[', ']'],
            items
                .get()
                .iter()
                .map(|item| (None, item.clone()))
                .collect(),
        ),
        Value::Hash(table) => (
            ['{', '}'],
            table
                .get()
                .iter()
                .map(|(key, item)| (Some(key.value()), item.clone()))
                .collect(),
        ),
        other => return write_json_text(out, other),
    };
    if depth >= json::MAX_NESTING {
        return raise(format!("nesting of {} is too deep", depth + 1));
    }
    budget::spend(entries.len())?;
    let [open, close] = brackets;
    let new_line = |depth: usize| {
        if pretty {
            format!("\n{}", "  ".repeat(depth))
        } else {
            String::new()
        }
    };
    out.push(open);
    for (index, (key, item)) in entries.iter().enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        out.push_str(&new_line(depth + 1));
        if let Some(key) = key {
            write_json_text(out, key)?;
            out.push_str(if pretty { ": " } else { ":" });
        }
        write_json(out, item, pretty, depth + 1)?;
    }
    if !entries.is_empty() {
        out.push_str(&new_line(depth));
    } else if pretty {
        return unsupported(
            "pretty JSON of an empty collection, which differs between Ruby versions",
        );
    }
    out.push(close);
    Ok(())
}

fn write_json_text(out: &mut String, value: &Value) -> Outcome<()> {
    let text = to_s(value)?;
    budget::afford(text.len().saturating_mul(6))?;
    append(out, &json::quote(&text))
}
