//! Strings and symbols.

use super::{Answer, format, inflect, no_conversion, number, offset, selection, size};
use crate::builtin::call::Block;
use crate::builtin::halt::{OrUnsupported, Outcome, unsupported};
use crate::builtin::value::Value::{self, Array, Bool, Int, Nil, Str};
use crate::builtin::value::{Name, Shared};
use crate::builtin::{Machine, budget, display};

pub(super) const SPACES: [char; 6] = [' ', '\t', '\n', '\x0b', '\x0c', '\r'];

/// Methods with a `!` form that gives nil if nothing changed.
const IN_PLACE: [&str; 11] = [
    "upcase",
    "downcase",
    "capitalize",
    "strip",
    "lstrip",
    "rstrip",
    "chomp",
    "chop",
    "delete",
    "delete_prefix",
    "delete_suffix",
];

impl Machine<'_> {
    pub(super) fn string_method(
        &mut self,
        string: &Shared<String>,
        name: &str,
        arguments: &[Value],
        block: Option<&Block<'_>>,
    ) -> Answer {
        if block.is_none()
            && let Some(value) = without_reading(string, name, arguments)?
        {
            return Ok(Some(value));
        }
        budget::scan(string.get().len())?;
        if let Some(value) = self.pattern_method(string, name, arguments, block)? {
            return Ok(Some(value));
        }
        match (name, arguments, block) {
            ("each_line" | "each_char", [], Some(block)) => string.walk(|text| {
                let mut pieces = text.split_inclusive(|c| c == '\n' || name == "each_char");
                pieces.try_for_each(|piece| self.yield_one(block, &Value::str(piece)).map(drop))?;
                Ok(Some(Str(string.clone())))
            }),
            (_, _, Some(_)) => Ok(None),
            (_, _, None) => match name
                .strip_suffix('!')
                .filter(|plain| IN_PLACE.contains(plain))
            {
                Some(plain) => in_place(string, plain, arguments),
                None => method(&string.get(), name, arguments),
            },
        }
    }

    pub(super) fn symbol_method(
        &mut self,
        symbol: &Name,
        name: &str,
        arguments: &[Value],
    ) -> Answer {
        let text = || Value::str(&**symbol);
        Ok(Some(match (name, arguments) {
            ("to_sym", []) => Value::Sym(symbol.clone()),
            ("upcase" | "downcase" | "capitalize", []) => Value::sym(&display::to_s(&self.send(
                &text(),
                name,
                arguments,
                None,
            )?)?),
            (
                "length" | "size" | "empty?" | "start_with?" | "end_with?" | "[]" | "=~" | "match?",
                _,
            ) => self.send(&text(), name, arguments, None)?,
            _ => return Ok(None),
        }))
    }
}

/// These take no time however long the string is, which matters for the template's output.
fn without_reading(string: &Shared<String>, name: &str, arguments: &[Value]) -> Answer {
    match (name, arguments) {
        ("<<" | "concat", [Str(more)]) => {
            let more = more.get();
            budget::afford(more.len())?;
            string.change(|text| text.push_str(&more))?;
        }
        ("<<" | "concat", [Nil]) => return no_conversion(&Nil, "String"),
        ("replace", [Str(other)]) => string.set(other.get().to_string())?,
        ("freeze", []) => string.freeze(),
        ("+@", []) if string.is_frozen() => return Ok(Some(Value::str(string.get().as_str()))),
        ("to_s" | "to_str" | "+@", []) => {}
        ("prepend", [Str(more)]) => {
            let more = more.get();
            budget::scan(string.get().len() + more.len())?;
            string.change(|text| text.insert_str(0, &more))?;
        }
        _ => return Ok(None),
    }
    Ok(Some(Str(string.clone())))
}

fn in_place(string: &Shared<String>, name: &str, arguments: &[Value]) -> Answer {
    let Some(Str(new)) = method(&string.get(), name, arguments)? else {
        return Ok(None);
    };
    let changed = new.get() != string.get();
    string.set(new.get().to_string())?;
    Ok(Some(if changed { Str(string.clone()) } else { Nil }))
}

fn method(text: &str, name: &str, arguments: &[Value]) -> Answer {
    if let Some(new) = transformed(text, name, arguments)? {
        return Ok(Some(Value::str(new)));
    }
    Ok(Some(match (name, arguments) {
        ("length" | "size", []) => Value::count(text.chars().count()),
        ("bytesize", []) => Value::count(text.len()),
        ("empty?", []) => Bool(text.is_empty()),
        ("to_sym" | "intern", []) => Value::sym(text),
        ("to_i", []) => number::parse_prefix(text, false)?,
        ("to_i", [Int(base @ (2 | 8 | 16 | 36))])
            if !text.is_empty() && text.chars().all(|c| c.is_digit(*base as u32)) =>
        {
            Int(number::checked(
                i64::from_str_radix(text, *base as u32).ok(),
            )?)
        }
        ("to_f", []) => number::parse_prefix(text, true)?,
        ("ord", []) => Int(u32::from(
            text.chars()
                .next()
                .or_unsupported("`ord` of an empty string")?,
        )
        .into()),
        ("chars", []) => Value::strings(text.split_inclusive(|_| true))?,
        ("lines", []) => Value::strings(text.split_inclusive('\n'))?,
        ("include?", [Str(part)]) => Bool(text.contains(part.get().as_str())),
        (
            "include?" | "+" | "start_with?" | "end_with?",
            [other @ (Nil | Bool(_) | Int(_) | Value::Float(_) | Value::Sym(_) | Array(_))],
        ) => {
            return no_conversion(other, "String");
        }
        ("start_with?" | "end_with?", _) if arguments.iter().all(|part| matches!(part, Str(_))) => {
            let fits = |part: &str| {
                if name == "start_with?" {
                    text.starts_with(part)
                } else {
                    text.ends_with(part)
                }
            };
            budget::scan(text.len().saturating_mul(arguments.len()))?;
            Bool(
                arguments
                    .iter()
                    .any(|part| matches!(part, Str(part) if fits(&part.get()))),
            )
        }
        ("casecmp?", [Str(other)]) if text.is_ascii() && other.get().is_ascii() => {
            Bool(text.eq_ignore_ascii_case(&other.get()))
        }
        ("count", [Str(set)]) => {
            let set = character_set(&set.get(), text)?;
            Value::count(text.chars().filter(|c| set.contains(c)).count())
        }
        ("partition" | "rpartition", [Str(separator)]) => {
            let separator = separator.get();
            let separator = separator.as_str();
            let (split, otherwise) = if name == "partition" {
                (text.split_once(separator), [text, "", ""])
            } else {
                (text.rsplit_once(separator), ["", "", text])
            };
            Value::strings(split.map_or(otherwise, |(before, after)| [before, separator, after]))?
        }
        ("%", [Array(values)]) => format(text, &values.get())?,
        ("%", [_]) => format(text, arguments)?,
        ("[]" | "slice", [Int(index)]) => offset(*index, text.chars().count())
            .and_then(|index| text.chars().nth(index))
            .map(Value::str)
            .into(),
        ("[]" | "slice", [Str(part)]) => text
            .contains(part.get().as_str())
            .then(|| Value::str(part.get().as_str()))
            .into(),
        ("[]" | "slice", _) => match selection(arguments, text.chars().count()) {
            Some(part) => part
                .map(|part| {
                    Value::str(
                        text.chars()
                            .skip(part.start)
                            .take(part.len())
                            .collect::<String>(),
                    )
                })
                .into(),
            None => return Ok(None),
        },
        _ => return Ok(None),
    }))
}

/// The methods that give a new string.
fn transformed(text: &str, name: &str, arguments: &[Value]) -> Outcome<Option<String>> {
    Ok(Some(match (name, arguments) {
        ("+", [Str(more)]) => budget::afford(text.len() + more.get().len())
            .map(|()| format!("{text}{}", more.get()))?,
        ("*", [Int(times)]) => {
            budget::afford(text.len().saturating_mul(size(*times)?))?;
            text.repeat(size(*times)?)
        }
        ("upcase", []) => with_settled_case(text)?.to_uppercase(),
        ("downcase", []) => with_settled_case(text)?.to_lowercase(),
        ("capitalize", []) if text.is_ascii() => inflect::upcase_first(&text.to_ascii_lowercase()),
        ("strip", []) if !text.contains('\0') => text.trim_matches(SPACES).to_owned(),
        ("lstrip", []) if !text.contains('\0') => text.trim_start_matches(SPACES).to_owned(),
        ("rstrip", []) if !text.contains('\0') => text.trim_end_matches(SPACES).to_owned(),
        ("chomp", []) => chomp(text).to_owned(),
        ("chomp", [Str(suffix)]) if *suffix.get() == "\n" => chomp(text).to_owned(),
        ("chomp", [Str(suffix)]) if suffix.get().is_empty() => return Ok(None),
        ("chomp" | "delete_suffix", [Str(suffix)]) => text
            .strip_suffix(suffix.get().as_str())
            .unwrap_or(text)
            .to_owned(),
        ("delete_prefix", [Str(prefix)]) => text
            .strip_prefix(prefix.get().as_str())
            .unwrap_or(text)
            .to_owned(),
        ("chop", []) => text
            .strip_suffix("\r\n")
            .or_else(|| text.strip_suffix(|_| true))
            .unwrap_or(text)
            .to_owned(),
        ("reverse", []) => text.chars().rev().collect(),
        ("dump", []) => display::dump(text)?,
        ("ljust" | "rjust" | "center", [Int(width)]) => pad(text, name, *width, " ")?,
        ("ljust" | "rjust" | "center", [Int(width), Str(filler)]) if !filler.get().is_empty() => {
            pad(text, name, *width, &filler.get())?
        }
        ("delete", [Str(set)]) => translate(text, &set.get(), "")?,
        ("tr", [Str(from), Str(to)]) => translate(text, &from.get(), &to.get())?,
        ("squeeze", [Str(set)]) => {
            let set = character_set(&set.get(), text)?;
            let mut characters: Vec<char> = text.chars().collect();
            characters.dedup_by(|next, previous| next == previous && set.contains(next));
            characters.into_iter().collect()
        }
        (_, []) => return Ok(inflect::inflect(text, name)),
        _ => return Ok(None),
    }))
}

fn chomp(text: &str) -> &str {
    text.strip_suffix("\r\n")
        .or_else(|| text.strip_suffix(['\n', '\r']))
        .unwrap_or(text)
}

/// Beyond these letters, case depends on the version of Unicode and on context.
fn with_settled_case(text: &str) -> Outcome<&str> {
    let is_settled = |c: char| {
        matches!(c, ..'\u{180}' | '\u{400}'..='\u{45f}')
            || (c.to_lowercase().eq([c]) && c.to_uppercase().eq([c]))
    };
    text.chars()
        .all(is_settled)
        .then_some(text)
        .or_unsupported("changing the case of letters other than Latin and Cyrillic")
}

fn pad(text: &str, side: &str, width: i64, filler: &str) -> Outcome<String> {
    let missing = usize::try_from(width)
        .unwrap_or(0)
        .saturating_sub(text.chars().count());
    budget::afford(missing.saturating_mul(4))?;
    let left = match side {
        "ljust" => 0,
        "rjust" => missing,
        _ => missing / 2,
    };
    let fill = |count| filler.chars().cycle().take(count);
    Ok(fill(left)
        .chain(text.chars())
        .chain(fill(missing - left))
        .collect())
}

fn translate(text: &str, from: &str, to: &str) -> Outcome<String> {
    let negated = from.strip_prefix('^').filter(|rest| !rest.is_empty());
    let (from, to) = (
        character_set(negated.unwrap_or(from), text)?,
        character_set(to, "")?,
    );
    let translated = |c: char| match (from.iter().rposition(|known| *known == c), negated) {
        (Some(index), None) => to.get(index).or(to.last()).copied(),
        (None, Some(_)) => to.last().copied(),
        _ => Some(c),
    };
    Ok(text.chars().filter_map(translated).collect())
}

/// Expands `a-z`, and charges for looking up each character of `text`.
fn character_set(set: &str, text: &str) -> Outcome<Vec<char>> {
    const CONSTRUCT: &str = "this set of characters";
    if (set.len() > 1 && (set.contains('\\') || set.starts_with('^'))) || set.len() > 1000 {
        return unsupported(CONSTRUCT);
    }
    let characters: Vec<char> = set.chars().collect();
    let mut rest = characters.as_slice();
    let mut expanded = Vec::new();
    loop {
        rest = match rest {
            [first, '-', last, ..] if first > last || !last.is_ascii() => {
                return unsupported(CONSTRUCT);
            }
            [first, '-', last, rest @ ..] => {
                expanded.extend(*first..=*last);
                rest
            }
            [single, rest @ ..] => {
                expanded.push(*single);
                rest
            }
            [] => break,
        };
    }
    budget::scan(expanded.len().saturating_mul(text.len()))?;
    Ok(expanded)
}
