//! `to_yaml`, for the values whose layout by Psych and libyaml we can match exactly.

use std::collections::HashSet;

use super::budget::{self, append};
use super::display;
use super::halt::{OrUnsupported, Outcome, unsupported};
use super::value::Value;

/// libyaml folds a scalar at the first space beyond this column.
const WIDTH: usize = 80;
const UNUSUAL_TEXT: &str = "`to_yaml` of a string with unusual characters or spacing";

pub(super) fn dump(value: &Value) -> Outcome<String> {
    let mut emitter = Emitter {
        out: "---".to_owned(),
        seen: HashSet::new(),
    };
    if value.is_nil() {
        return unsupported("`to_yaml` of nil, which differs between versions of libyaml");
    }
    emitter.node(value, 0, Place::Document)?;
    Ok(emitter.out + "\n")
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Document,
    Item,
    Value,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    Single,
    Double,
}

struct Emitter {
    out: String,
    seen: HashSet<usize>,
}

impl Emitter {
    /// Writes what follows `---`, `-` or `key:`. `indent` is that of the node's own entries.
    fn node(&mut self, value: &Value, indent: usize, place: Place) -> Outcome<()> {
        budget::nested(|| match value {
            Value::Array(items) => {
                self.first_sight(items.identity())?;
                let indent = if place == Place::Value {
                    indent - 2
                } else {
                    indent
                };
                for (index, item) in items.get().iter().enumerate() {
                    self.start_entry(indent, index == 0 && place == Place::Item)?;
                    self.out.push('-');
                    self.node(item, indent + 2, Place::Item)?;
                }
                append(
                    &mut self.out,
                    if items.get().is_empty() { " []" } else { "" },
                )
            }
            Value::Hash(table) => {
                self.first_sight(table.identity())?;
                for (index, (key, item)) in table.get().iter().enumerate() {
                    self.start_entry(indent, index == 0 && place == Place::Item)?;
                    let key = one_line(&key.value())?;
                    if key.len() > 100 || key == "''" {
                        return unsupported("`to_yaml` of an empty or very long key");
                    }
                    append(&mut self.out, &format!("{key}:"))?;
                    self.node(item, indent + 2, Place::Value)?;
                }
                append(
                    &mut self.out,
                    if table.get().is_empty() { " {}" } else { "" },
                )
            }
            Value::Nil => Ok(()),
            Value::Str(text) if text.get().contains('\n') => {
                self.literal(&text.get(), indent.max(2))
            }
            scalar => self.folded(&one_line(scalar)?, indent.max(2)),
        })
    }

    fn first_sight(&mut self, identity: usize) -> Outcome<()> {
        self.seen
            .insert(identity)
            .then_some(())
            .or_unsupported("`to_yaml` of an object that occurs twice, which gets an anchor")
    }

    fn start_entry(&mut self, indent: usize, on_same_line: bool) -> Outcome<()> {
        append(
            &mut self.out,
            &if on_same_line {
                " ".to_owned()
            } else {
                format!("\n{}", " ".repeat(indent))
            },
        )
    }

    fn folded(&mut self, scalar: &str, indent: usize) -> Outcome<()> {
        let mut column = self.out.chars().rev().take_while(|c| *c != '\n').count();
        let has_odd_spaces = scalar.contains("  ")
            || ["' ", "\" "].iter().any(|start| scalar.starts_with(start))
            || [" '", " \""].iter().any(|end| scalar.ends_with(end));
        for (index, word) in scalar.split(' ').enumerate() {
            let folds = index > 0 && column > WIDTH;
            if folds && has_odd_spaces {
                return unsupported(UNUSUAL_TEXT);
            }
            self.start_entry(indent, !folds)?;
            column = if folds { indent } else { column + 1 } + word.chars().count();
            append(&mut self.out, word)?;
        }
        Ok(())
    }

    fn literal(&mut self, text: &str, indent: usize) -> Outcome<()> {
        budget::scan(text.len())?;
        let body = text.strip_suffix('\n').unwrap_or(text);
        let is_plain = body.chars().all(|c| c == '\n' || is_printable(c))
            && !body.starts_with([' ', '\n'])
            && !body.ends_with([' ', '\n'])
            && !body.contains(" \n");
        // A single line that ends in a newline is quoted instead.
        if !is_plain || !body.contains('\n') {
            return unsupported(UNUSUAL_TEXT);
        }
        self.out.push_str(if body == text { " |-" } else { " |" });
        for line in body.split('\n') {
            self.start_entry(if line.is_empty() { 0 } else { indent }, false)?;
            append(&mut self.out, line)?;
        }
        Ok(())
    }
}

fn one_line(value: &Value) -> Outcome<String> {
    match value {
        Value::Bool(_) | Value::Int(_) | Value::BigInt(_) => display::to_s(value),
        Value::Float(number) if number.is_finite() => display::to_s(value),
        Value::Sym(name) if display::is_bare_symbol(name) => Ok(format!(":{name}")),
        Value::Str(text) => {
            let text = text.get();
            budget::spend(text.len() / 8)?;
            Ok(match style(&text).or_unsupported(UNUSUAL_TEXT)? {
                Style::Plain => text.to_string(),
                Style::Single => format!("'{}'", text.replace('\'', "''")),
                Style::Double => format!("\"{}\"", text.replace('\\', "\\\\")),
            })
        }
        other => unsupported(format!("`to_yaml` of this {}", other.class())),
    }
}

fn style(text: &str) -> Option<Style> {
    let Some(first) = text.chars().next() else {
        return Some(Style::Single);
    };
    if !text.chars().all(is_printable) || !first.is_ascii() || matches!(text, "<<" | "Y" | "N") {
        return None;
    }
    if !first.is_ascii_alphanumeric() && first != '_' {
        return if text.contains('"') {
            matches!(first, '{' | '[').then_some(Style::Single)
        } else {
            Some(Style::Double)
        };
    }
    let is_keyword = ["null", "yes", "no", "true", "false", "on", "off"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word));
    let is_ambiguous = text.contains(": ") || text.contains(" #") || text.ends_with([':', ' ']);
    Some(if matches!(text, "y" | "n") {
        Style::Double
    } else if is_keyword || is_ambiguous || (first.is_ascii_digit() && needs_quotes(text)?) {
        Style::Single
    } else {
        Style::Plain
    })
}

/// Whether text that starts with a digit would be read back as something else.
fn needs_quotes(text: &str) -> Option<bool> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_bad_octal = text.starts_with('0')
        && text
            .trim_start_matches(|c| matches!(c, '0'..='7'))
            .starts_with(['8', '9']);
    if is_bad_octal || text.splitn(2, '.').all(is_digits) {
        return Some(true);
    }
    let foreign = |c: char| !c.is_ascii_digit() && !"_,.:+- eETtZ".contains(c);
    let is_text = text.matches('.').count() > 1
        || text.contains(foreign)
        || !text.contains(['.', ':', '-', '_', ',']);
    (is_text && !text.starts_with("0x") && !text.starts_with("0b")).then_some(false)
}

fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~' | '\u{a1}'..='\u{2027}' | '\u{3001}'..='\u{d7a3}')
}
