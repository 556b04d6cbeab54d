//! The expression inside `[?(...)]`.

use std::cmp::Ordering;

use moorline_json::Value;
use regex::{Regex, RegexBuilder};

use super::scanner::{Scanner, unquote};

/// Terms joined from left to right: `&&` binds no tighter than `||`.
pub(super) struct Filter(Vec<(Join, Term)>);

enum Join {
    And,
    Or,
}

enum Term {
    Group(Filter),
    Test { keys: Vec<String>, test: Test },
}

enum Test {
    Truthy,
    /// Holds if the field compares to the literal in one of these ways.
    Compare(&'static [Option<Ordering>], Value),
    Matches(Regex),
    Never,
}

const LESS: Option<Ordering> = Some(Ordering::Less);
const EQUAL: Option<Ordering> = Some(Ordering::Equal);
const GREATER: Option<Ordering> = Some(Ordering::Greater);
const OPERATORS: [(&str, &[Option<Ordering>]); 7] = [
    ("==", &[EQUAL]),
    ("!=", &[LESS, GREATER, None]),
    ("<=", &[LESS, EQUAL]),
    (">=", &[GREATER, EQUAL]),
    ("<", &[LESS]),
    (">", &[GREATER]),
    ("=", &[]),
];
const MAX_NESTING: usize = 32;

impl Filter {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut scanner = Scanner::new(text);
        let filter = Self::read(&mut scanner, 0)?;
        if scanner.is_done() {
            Ok(filter)
        } else {
            Err("has stray text in a filter".to_owned())
        }
    }

    pub(super) fn accepts(&self, node: &Value) -> bool {
        self.0.iter().fold(true, |so_far, (join, term)| match join {
            Join::And => so_far && term.accepts(node),
            Join::Or => so_far || term.accepts(node),
        })
    }

    fn read(scanner: &mut Scanner, depth: usize) -> Result<Self, String> {
        if depth > MAX_NESTING {
            return Err(format!("nests parentheses more than {MAX_NESTING} deep"));
        }
        let mut terms = vec![(Join::And, Term::read(scanner, depth)?)];
        loop {
            scanner.skip_spaces();
            let join = if scanner.eat("&&") {
                Join::And
            } else if scanner.eat("||") {
                Join::Or
            } else {
                return Ok(Self(terms));
            };
            terms.push((join, Term::read(scanner, depth)?));
        }
    }
}

impl Term {
    fn read(scanner: &mut Scanner, depth: usize) -> Result<Self, String> {
        scanner.skip_spaces();
        if scanner.eat("(") {
            let group = Filter::read(scanner, depth + 1)?;
            return if scanner.eat(")") {
                Ok(Self::Group(group))
            } else {
                Err("has an unclosed `(`".to_owned())
            };
        }
        if !scanner.eat("@") {
            return Err("has a filter test that does not start with `@`".to_owned());
        }
        let (mut keys, mut dashed) = (Vec::new(), false);
        loop {
            if scanner.eat(".") {
                let key = scanner.take_while(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
                dashed |= key.contains('-');
                keys.push(key.to_owned());
            } else if scanner.eat("[") {
                let key = scanner.until_closing('[', ']')?.trim();
                keys.push(unquote(key).unwrap_or(key).to_owned());
            } else {
                let test = Test::read(scanner)?;
                return Ok(Self::Test {
                    keys,
                    test: if dashed { Test::Never } else { test },
                });
            }
        }
    }

    fn accepts(&self, node: &Value) -> bool {
        let (keys, test) = match self {
            Self::Group(filter) => return filter.accepts(node),
            Self::Test { keys, test } => (keys, test),
        };
        let field = keys.iter().try_fold(node, |node, key| match node {
            Value::Array(items) => items.get(key.parse::<usize>().ok()?),
            _ => node.get(key),
        });
        field
            .filter(|field| !field.is_null())
            .is_some_and(|field| match test {
                Test::Truthy => *field != false,
                Test::Compare(accepted, literal) => accepted.contains(&compare(field, literal)),
                Test::Matches(pattern) => field.as_str().is_some_and(|text| pattern.is_match(text)),
                Test::Never => false,
            })
    }
}

impl Test {
    fn read(scanner: &mut Scanner) -> Result<Self, String> {
        scanner.skip_spaces();
        if scanner.eat("=~") {
            return pattern(scanner).map(Self::Matches);
        }
        let Some((_, accepted)) = OPERATORS.iter().find(|(operator, _)| scanner.eat(operator))
        else {
            return Ok(Self::Truthy);
        };
        scanner.skip_spaces();
        let literal = match scanner.quoted()? {
            Some(text) => text.into(),
            None => match scanner.take_while(|c| !matches!(c, ')' | '&' | '|')).trim() {
                "true" => true.into(),
                "false" => false.into(),
                text => text.into(),
            },
        };
        Ok(Self::Compare(accepted, literal))
    }
}

fn pattern(scanner: &mut Scanner) -> Result<Regex, String> {
    scanner.skip_spaces();
    let opened = scanner.eat("/");
    let mut escaped = false;
    let source = scanner.take_while(|c| {
        let inside = escaped || c != '/';
        escaped = !escaped && c == '\\';
        inside
    });
    if !opened || !scanner.eat("/") {
        return Err("has `=~` without a /pattern/".to_owned());
    }
    let flags = scanner.take_while(|c| matches!(c, 'i' | 'm' | 'x'));
    RegexBuilder::new(source)
        .multi_line(true)
        .case_insensitive(flags.contains('i'))
        .dot_matches_new_line(flags.contains('m'))
        .ignore_whitespace(flags.contains('x'))
        .build()
        .map_err(|_| format!("has the pattern /{source}/, which is invalid or uses look-around or back-references"))
}

fn compare(field: &Value, literal: &Value) -> Option<Ordering> {
    let number = |value: &Value| {
        value
            .as_f64()
            .or_else(|| value.as_str()?.parse().ok())
            .filter(|n: &f64| n.is_finite())
    };
    match (number(field), number(literal), field, literal) {
        (Some(left), Some(right), ..) => left.partial_cmp(&right),
        (None, None, Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => (field == literal).then_some(Ordering::Equal),
    }
}
