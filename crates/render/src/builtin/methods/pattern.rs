//! Searching, splitting and substituting with a string or a regular expression.

use std::rc::Rc;

use super::string::SPACES;
use super::{Answer, no_conversion, offset};
use crate::builtin::budget::{self, append};
use crate::builtin::call::Block;
use crate::builtin::halt::{OrUnsupported, Outcome, unsupported};
use crate::builtin::regexp::Match;
use crate::builtin::value::Shared;
use crate::builtin::value::Value::{self, Bool, Hash, Int, Nil, Regexp, Str, Sym};
use crate::builtin::{Machine, display};

impl Machine<'_> {
    pub(super) fn pattern_method(
        &mut self,
        string: &Shared<String>,
        name: &str,
        arguments: &[Value],
        block: Option<&Block<'_>>,
    ) -> Answer {
        let text = string.get();
        Ok(Some(match (name, arguments, block) {
            (
                "sub" | "gsub" | "sub!" | "gsub!",
                [pattern @ (Str(_) | Regexp(_)), replacement @ ..],
                _,
            ) if replacement.len() + block.iter().len() == 1 => {
                let new = string.walk(|_| {
                    self.substitute(
                        &text,
                        pattern,
                        name.starts_with('g'),
                        replacement.first(),
                        block,
                    )
                })?;
                let matched = new.is_some();
                let new = new.unwrap_or_else(|| text.to_string());
                if !name.ends_with('!') {
                    return Ok(Some(Value::str(new)));
                }
                string.set(new)?;
                matched.then(|| Str(string.clone())).into()
            }
            (_, _, Some(_)) => return Ok(None),
            ("=~", [pattern @ Regexp(_)], _) => self
                .remembered(&text, pattern)?
                .map(|found| position(&found))
                .into(),
            ("index", [pattern @ Regexp(_)], _) => self
                .remembered(&text, pattern)?
                .map(|found| position(&found))
                .into(),
            ("index", [pattern @ Str(_)], _) => find(&text, pattern, 0)?
                .map(|found| position(&found))
                .into(),
            ("match" | "match?", [Str(source)], _) => {
                let regexp = Regexp(self.regexp(source.get().to_string(), false, false)?);
                return self.pattern_method(string, name, &[regexp], None);
            }
            ("match", [pattern @ Regexp(_)], _) => {
                self.remembered(&text, pattern)?.map(Value::Match).into()
            }
            ("match?", [pattern @ Regexp(_)], _) => Bool(find(&text, pattern, 0)?.is_some()),
            ("[]" | "slice", [pattern @ Regexp(_), group @ ..], _)
                if matches!(group, [] | [Int(0..) | Str(_) | Sym(_)]) =>
            {
                match self.remembered(&text, pattern)? {
                    Some(found) => {
                        return match_method(
                            &found,
                            "[]",
                            if group.is_empty() { &[Int(0)] } else { group },
                        );
                    }
                    None => Nil,
                }
            }
            ("scan", [pattern @ (Str(_) | Regexp(_))], _) => {
                self.frame.last_match = None;
                let mut items = Vec::new();
                for_each_match(&text, pattern, |found| {
                    items.push(if found.group_count() == 1 {
                        group(&found, 0)
                    } else {
                        groups(&found, 1)?
                    });
                    Ok(true)
                })?;
                Value::array(items)
            }
            ("split", [], _) => split(&text, &Value::str(" "), 0)?,
            ("split", [pattern @ (Str(_) | Regexp(_)), limit @ ..], _) => {
                if matches!(pattern, Regexp(_)) {
                    self.frame.last_match = None;
                }
                match limit {
                    [] => split(&text, pattern, 0)?,
                    [Int(limit)] => split(&text, pattern, *limit)?,
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn regexp_method(
        &mut self,
        regexp: &Value,
        name: &str,
        arguments: &[Value],
    ) -> Answer {
        match (name, arguments) {
            ("match?", [Nil]) => Ok(Some(Bool(false))),
            ("=~" | "match", [Nil]) => {
                self.frame.last_match = Some(None);
                Ok(Some(Nil))
            }
            ("=~" | "match" | "match?", [text @ (Str(_) | Sym(_))]) => self.pattern_method(
                &Shared::new(display::to_s(text)?),
                name,
                std::slice::from_ref(regexp),
                None,
            ),
            _ => Ok(None),
        }
    }

    fn remembered(&mut self, text: &Rc<String>, pattern: &Value) -> Outcome<Option<Rc<Match>>> {
        let found = find(text, pattern, 0)?.map(Rc::new);
        self.frame.last_match = Some(found.clone());
        Ok(found)
    }

    /// Gives `None` if nothing matched.
    fn substitute(
        &mut self,
        text: &Rc<String>,
        pattern: &Value,
        all: bool,
        replacement: Option<&Value>,
        block: Option<&Block<'_>>,
    ) -> Outcome<Option<String>> {
        if let Some(other) =
            replacement.filter(|replacement| !matches!(replacement, Str(_) | Hash(_)))
        {
            return no_conversion(other, "String");
        }
        let mut out = String::new();
        let mut copied_to = None;
        for_each_match(text, pattern, |found| {
            append(
                &mut out,
                text.get(copied_to.unwrap_or(0)..found.span.start)
                    .unwrap_or_default(),
            )?;
            copied_to = Some(found.span.end);
            let new = match (replacement, block) {
                (Some(Str(replacement)), _) => expand(&replacement.get(), &found)?,
                (Some(Hash(table)), _) => {
                    display::to_s(table.get().get(&group(&found, 0).key()?).unwrap_or(&Nil))?
                }
                (_, Some(block)) => {
                    let matched = group(&found, 0);
                    self.frame.last_match = Some(Some(Rc::new(found)));
                    display::to_s(&self.yield_one(block, &matched)?)?
                }
                _ => String::new(),
            };
            append(&mut out, &new).map(|()| all)
        })?;
        self.frame.last_match = None;
        Ok(copied_to.map(|end| out + text.get(end..).unwrap_or_default()))
    }
}

pub(super) fn match_method(found: &Match, name: &str, arguments: &[Value]) -> Answer {
    Ok(Some(match (name, arguments) {
        ("[]", [Int(number @ 0..)]) => {
            offset(*number, 0).map_or(Nil, |number| group(found, number))
        }
        ("[]", [name @ (Str(_) | Sym(_))]) => group(
            found,
            found
                .number_of(&display::to_s(name)?)
                .or_unsupported("an unknown group name")?,
        ),
        ("captures", []) => groups(found, 1)?,
        ("to_a", []) => groups(found, 0)?,
        _ => return Ok(None),
    }))
}

fn find(text: &Rc<String>, pattern: &Value, from: usize) -> Outcome<Option<Match>> {
    match pattern {
        Regexp(regexp) => regexp.find(text, from),
        other => Match::of_text(text, &display::to_s(other)?, from),
    }
}

/// `visit` says whether to go on.
fn for_each_match(
    text: &Rc<String>,
    pattern: &Value,
    mut visit: impl FnMut(Match) -> Outcome<bool>,
) -> Outcome<()> {
    let mut next = Some(0);
    while let Some(from) = next
        && let Some(found) = find(text, pattern, from)?
    {
        next = found.resume_at();
        if !visit(found)? {
            break;
        }
    }
    Ok(())
}

fn group(found: &Match, number: usize) -> Value {
    found.group(number).map(Value::str).into()
}

fn groups(found: &Match, first: usize) -> Outcome {
    budget::afford(found.span.len().saturating_mul(found.group_count()))?;
    Ok(Value::array(
        (first..found.group_count()).map(|number| group(found, number)),
    ))
}

fn position(found: &Match) -> Value {
    Value::count(
        found
            .text
            .get(..found.span.start)
            .unwrap_or_default()
            .chars()
            .count(),
    )
}

/// Fills in `\1` and its like.
fn expand(replacement: &str, found: &Match) -> Outcome<String> {
    budget::scan(replacement.len())?;
    let mut out = String::new();
    let mut characters = replacement.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            out.push(character);
            continue;
        }
        let piece = match characters.next() {
            Some('0' | '&') => found.group(0),
            Some(digit @ '1'..='9') if !found.has_names() => digit
                .to_digit(10)
                .and_then(|number| found.group(number as usize)),
            Some('`') => found.text.get(..found.span.start),
            Some('\'') => found.text.get(found.span.end..),
            Some('1'..='9' | 'k' | '+') => return unsupported("this reference in a replacement"),
            Some('\\') | None => Some("\\"),
            Some(other) => {
                out.extend(['\\', other]);
                None
            }
        };
        append(&mut out, piece.unwrap_or_default())?;
    }
    Ok(out)
}

fn split(text: &Rc<String>, pattern: &Value, limit: i64) -> Outcome {
    let mut fields: Vec<&str> = Vec::new();
    let mut start = 0;
    match pattern {
        Str(separator) if *separator.get() == " " => {
            if limit != 0 || text.contains('\0') {
                return unsupported("splitting at white space with a limit");
            }
            return Value::strings(text.split(SPACES).filter(|word| !word.is_empty()));
        }
        Str(separator) if separator.get().is_empty() && limit == 0 => {
            return Value::strings(text.split_inclusive(|_| true));
        }
        _ if text.is_empty() => return Ok(Value::array([])),
        _ => for_each_match(text, pattern, |found| {
            if found.span.is_empty() || found.group_count() > 1 {
                return unsupported("splitting at a pattern that is empty or has groups");
            }
            let has_room = limit <= 0 || (fields.len() as i64) < limit - 1;
            if has_room {
                fields.extend(text.get(start..found.span.start));
                start = found.span.end;
            }
            Ok(has_room)
        })?,
    }
    fields.extend(text.get(start..));
    while limit == 0 && fields.pop_if(|last| last.is_empty()).is_some() {}
    Value::strings(fields)
}
