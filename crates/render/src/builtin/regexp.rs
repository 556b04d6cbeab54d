//! The Ruby regular expressions that the `regex` crate matches in exactly the same way.

use std::fmt::Write;
use std::iter::Peekable;
use std::ops::Range;
use std::rc::Rc;
use std::str::Chars;

use super::budget;
use super::halt::{OrUnsupported, Outcome, unsupported};

pub(super) struct Regexp {
    regex: regex::Regex,
    caveats: Caveats,
}

pub(super) struct Match {
    pub(super) text: Rc<String>,
    pub(super) span: Range<usize>,
    groups: Vec<Option<Range<usize>>>,
    names: Vec<Option<String>>,
}

/// Features that mean the same in both engines only for some texts.
#[derive(Default)]
struct Caveats {
    /// Case folding, `\b` and POSIX classes.
    ascii_only: bool,
    /// `\Z`, which we translate as `\z`.
    no_final_newline: bool,
    /// Ruby's `^` does not match after a final newline.
    leading_caret: bool,
    other_caret: bool,
}

const COMPILED_BYTES: usize = 1 << 18;

impl Regexp {
    pub(super) fn new(source: &str, ignore_case: bool, multiline: bool) -> Outcome<Regexp> {
        const CONSTRUCT: &str = "this regular expression";
        budget::allocated(COMPILED_BYTES + source.len());
        if source.len() > 10_000 || (ignore_case && !source.is_ascii()) {
            return unsupported(CONSTRUCT);
        }
        let caveats = Caveats {
            ascii_only: ignore_case,
            ..Caveats::default()
        };
        let mut translator = Translator {
            input: source.chars().peekable(),
            out: String::new(),
            caveats,
            named: false,
            numbered: false,
        };
        let translated = translator.alternatives(0).is_some() && translator.input.next().is_none();
        // With a named group, Ruby stops numbering the others.
        if !translated || (translator.named && translator.numbered) {
            return unsupported(CONSTRUCT);
        }
        let mut builder = regex::RegexBuilder::new(&translator.out);
        builder
            .multi_line(true)
            .case_insensitive(ignore_case)
            .dot_matches_new_line(multiline);
        let regex = builder
            .size_limit(COMPILED_BYTES)
            .dfa_size_limit(COMPILED_BYTES)
            .build()
            .ok()
            .or_unsupported(CONSTRUCT)?;
        Ok(Regexp {
            regex,
            caveats: translator.caveats,
        })
    }

    pub(super) fn find(&self, text: &Rc<String>, from: usize) -> Outcome<Option<Match>> {
        let final_newline = text.ends_with('\n');
        if (self.caveats.ascii_only && from == 0 && !text.is_ascii())
            || (self.caveats.no_final_newline && final_newline)
        {
            return unsupported(
                "this regular expression on text that is not ASCII or ends in a newline",
            );
        }
        let captures = self.regex.captures_at(text, from);
        let groups: Vec<_> = captures
            .iter()
            .flat_map(regex::Captures::iter)
            .map(|group| group.map(|group| group.range()))
            .collect();
        let span = groups.first().cloned().flatten();
        budget::spend(
            1 + groups.len() + (span.as_ref().map_or(text.len(), |span| span.end) - from) / 8,
        )?;
        let Some(span) = span else { return Ok(None) };
        if final_newline && span.end == text.len() && self.caveats.other_caret {
            return unsupported("`^` inside a regular expression, on text that ends in a newline");
        }
        if final_newline && span.start == text.len() && self.caveats.leading_caret {
            return Ok(None);
        }
        budget::allocated(groups.len() * 64);
        let names = self
            .regex
            .capture_names()
            .map(|name| name.map(str::to_owned))
            .collect();
        Ok(Some(Match {
            text: text.clone(),
            span,
            groups,
            names,
        }))
    }
}

impl Match {
    /// The first occurrence of `needle` from `from` on.
    pub(super) fn of_text(text: &Rc<String>, needle: &str, from: usize) -> Outcome<Option<Match>> {
        budget::spend(1)?;
        let span = text
            .get(from..)
            .and_then(|rest| rest.find(needle))
            .map(|start| from + start..from + start + needle.len());
        Ok(span.map(|span| Match {
            text: text.clone(),
            groups: vec![Some(span.clone())],
            span,
            names: Vec::new(),
        }))
    }

    pub(super) fn group(&self, number: usize) -> Option<&str> {
        self.text.get(self.groups.get(number)?.clone()?)
    }

    pub(super) fn group_count(&self) -> usize {
        self.groups.len()
    }

    pub(super) fn number_of(&self, name: &str) -> Option<usize> {
        self.names
            .iter()
            .position(|known| known.as_deref() == Some(name))
    }

    pub(super) fn has_names(&self) -> bool {
        self.names.iter().any(Option::is_some)
    }

    /// Where the search for the next match starts. An empty match moves on by a character.
    pub(super) fn resume_at(&self) -> Option<usize> {
        if self.span.is_empty() {
            Some(self.span.end + self.text.get(self.span.end..)?.chars().next()?.len_utf8())
        } else {
            Some(self.span.end)
        }
    }
}

/// Every method gives `None` for what it cannot translate, else whether the piece can match nothing.
struct Translator<'a> {
    input: Peekable<Chars<'a>>,
    out: String,
    caveats: Caveats,
    named: bool,
    numbered: bool,
}

impl Translator<'_> {
    fn alternatives(&mut self, depth: usize) -> Option<bool> {
        let mut any_empty = false;
        loop {
            let mut empty = true;
            while let Some(first) = self.input.next_if(|c| !matches!(c, '|' | ')')) {
                let atom = self.atom(first, depth)?;
                empty &= self.quantifier(atom)?;
            }
            any_empty |= empty;
            if self.input.next_if_eq(&'|').is_none() {
                return Some(any_empty);
            }
            self.caveats.other_caret |= depth == 0 && self.caveats.leading_caret;
            self.out.push('|');
        }
    }

    fn atom(&mut self, first: char, depth: usize) -> Option<bool> {
        match first {
            '(' => return self.group(depth),
            '[' => self.class()?,
            '.' => self.out.push('.'),
            '^' | '$' => {
                self.caveats.leading_caret |= first == '^' && self.out.is_empty();
                self.caveats.other_caret |= first == '^' && !self.out.is_empty();
                self.out.push(first);
                return Some(true);
            }
            '*' | '+' | '?' | '{' => return None,
            '\\' => match self.input.next()? {
                anchor @ ('A' | 'z' | 'Z' | 'b' | 'B') => {
                    self.caveats.no_final_newline |= anchor == 'Z';
                    self.caveats.ascii_only |= matches!(anchor, 'b' | 'B');
                    _ = match anchor {
                        'b' | 'B' => write!(self.out, "(?-u:\\{anchor})"),
                        _ => write!(self.out, "\\{}", if anchor == 'A' { 'A' } else { 'z' }),
                    };
                    return Some(true);
                }
                other => _ = self.escape(other)?,
            },
            other => self.character(other),
        }
        Some(false)
    }

    fn group(&mut self, depth: usize) -> Option<bool> {
        if depth > 30 {
            return None;
        }
        self.out.push('(');
        if self.input.next_if_eq(&'?').is_none() {
            self.numbered = true;
        } else if self.input.next_if_eq(&':').is_some() {
            self.out.push_str("?:");
        } else {
            self.input.next_if_eq(&'<')?;
            self.named = true;
            self.out.push_str("?<");
            self.out.extend(std::iter::from_fn(|| {
                self.input
                    .next_if(|c| c.is_ascii_alphanumeric() || *c == '_')
            }));
            self.out.push(self.input.next_if_eq(&'>')?);
        }
        let empty = self.alternatives(depth + 1)?;
        self.out.push(self.input.next_if_eq(&')')?);
        Some(empty)
    }

    fn quantifier(&mut self, atom_can_be_empty: bool) -> Option<bool> {
        let Some(sign) = self.input.next_if(|c| matches!(c, '*' | '+' | '?' | '{')) else {
            return Some(atom_can_be_empty);
        };
        // The engines disagree on repeating what matched nothing.
        if atom_can_be_empty {
            return None;
        }
        self.out.push(sign);
        let mut optional = sign != '+';
        if sign == '{' {
            let bounds: String =
                std::iter::from_fn(|| self.input.next_if(|c| c.is_ascii_digit() || *c == ','))
                    .collect();
            optional = bounds.split(',').next()?.parse::<u16>().ok()? == 0;
            self.out.push_str(&bounds);
            self.out.push(self.input.next_if_eq(&'}')?);
        } else {
            self.out.extend(self.input.next_if_eq(&'?'));
        }
        Some(optional)
    }

    fn class(&mut self) -> Option<()> {
        self.out.push('[');
        self.out.extend(self.input.next_if_eq(&'^'));
        let (mut is_first, mut can_start_range) = (true, false);
        loop {
            can_start_range = match self.input.next()? {
                ']' if is_first => return None,
                ']' => break,
                '&' if self.input.peek() == Some(&'&') => return None,
                '[' => self.posix_class().map(|()| false)?,
                '-' if !is_first && self.input.peek() != Some(&']') => {
                    self.out.push('-');
                    let last = self
                        .input
                        .next()
                        .filter(|last| can_start_range && !matches!(last, '[' | '&' | '-'))?;
                    self.member(last)?.then_some(false)?
                }
                other => self.member(other)?,
            };
            is_first = false;
        }
        self.out.push(']');
        Some(())
    }

    /// Gives whether the member is a single character.
    fn member(&mut self, first: char) -> Option<bool> {
        if first == '\\' {
            let escaped = self.input.next()?;
            return self.escape(escaped);
        }
        self.character(first);
        Some(true)
    }

    fn posix_class(&mut self) -> Option<()> {
        let name: String = self.input.by_ref().take_while(|c| *c != ']').collect();
        let known = [
            ":alnum:", ":alpha:", ":blank:", ":digit:", ":lower:", ":space:", ":upper:", ":xdigit:",
        ];
        self.caveats.ascii_only = true;
        known
            .contains(&name.as_str())
            .then(|| _ = write!(self.out, "[{name}]"))
    }

    /// Gives whether the escape is a single character.
    fn escape(&mut self, escaped: char) -> Option<bool> {
        let members = match escaped.to_ascii_lowercase() {
            'd' => "0-9",
            'w' => "0-9A-Za-z_",
            'h' => "0-9A-Fa-f",
            's' => "\\x20\\t-\\r",
            _ => {
                let character = match escaped {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    _ => Some(escaped).filter(|c| c.is_ascii_punctuation() || *c == ' ')?,
                };
                self.character(character);
                return Some(true);
            }
        };
        _ = write!(
            self.out,
            "[{}{members}]",
            if escaped.is_ascii_uppercase() {
                "^"
            } else {
                ""
            }
        );
        Some(false)
    }

    fn character(&mut self, character: char) {
        _ = write!(self.out, "\\x{{{:x}}}", u32::from(character));
    }
}
