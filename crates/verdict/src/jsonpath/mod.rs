//! JSONPath as Ruby's `jsonpath` gem reads it, which is neither RFC 9535 nor kubectl's.

mod filter;
mod scanner;

use std::collections::BTreeSet;
use std::fmt;

use moorline_json::Value;

use filter::Filter;
use scanner::{Scanner, unquote};

pub(crate) struct Path {
    text: String,
    steps: Vec<Step>,
}

#[derive(Debug, thiserror::Error)]
#[error("the path `{path}` {fault}")]
pub(crate) struct PathError {
    path: String,
    fault: String,
}

enum Step {
    /// The union of what each part selects.
    Select(Vec<Part>),
    Descend,
    Filter(Filter),
}

enum Part {
    Key(String),
    Index(i64),
    /// Unlike in other dialects, the end is included.
    Slice {
        start: i64,
        end: i64,
        stride: usize,
    },
    All,
}

impl Path {
    pub(crate) fn parse(text: &str) -> Result<Self, PathError> {
        let steps = steps(text.trim()).map_err(|fault| PathError {
            path: text.to_owned(),
            fault,
        })?;
        Ok(Self {
            text: text.to_owned(),
            steps,
        })
    }

    /// The first match, or null.
    pub(crate) fn first(&self, root: &Value) -> Value {
        let mut nodes = vec![root];
        for (position, step) in self.steps.iter().enumerate() {
            if position + 1 == self.steps.len()
                && step.is_length()
                && let Some(Value::String(text)) = nodes.first()
            {
                return text.chars().count().into();
            }
            // Repeats cannot change the first match, and would multiply with each step.
            let mut seen = BTreeSet::new();
            nodes = nodes
                .into_iter()
                .flat_map(|node| step.apply(node))
                .filter(|node| seen.insert(std::ptr::from_ref(*node)))
                .collect();
        }
        nodes.first().map_or(Value::Null, |node| (*node).clone())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Step {
    fn key(key: &str) -> Self {
        Self::Select(vec![Part::Key(key.to_owned())])
    }

    fn is_length(&self) -> bool {
        matches!(self, Self::Select(parts) if matches!(parts.as_slice(), [Part::Key(key)] if key == "length"))
    }

    fn apply<'a>(&self, node: &'a Value) -> Vec<&'a Value> {
        match self {
            Self::Select(parts) => parts.iter().flat_map(|part| part.apply(node)).collect(),
            Self::Filter(filter) => {
                let candidates = node
                    .as_array()
                    .map_or(std::slice::from_ref(node), Vec::as_slice);
                candidates
                    .iter()
                    .filter(|candidate| filter.accepts(candidate))
                    .collect()
            }
            Self::Descend => {
                let (mut found, mut pending) = (Vec::new(), vec![node]);
                while let Some(next) = pending.pop() {
                    found.push(next);
                    pending.extend(Part::All.apply(next).into_iter().rev());
                }
                found
            }
        }
    }
}

impl Part {
    fn apply<'a>(&self, node: &'a Value) -> Vec<&'a Value> {
        match (self, node) {
            (Self::Key(key), _) => node.get(key).into_iter().collect(),
            (Self::All, Value::Object(map)) => map.values().collect(),
            (Self::All, Value::Array(items)) => items.iter().collect(),
            (Self::Index(index), Value::Array(items)) => position(*index, items)
                .and_then(|at| items.get(at))
                .into_iter()
                .collect(),
            (Self::Slice { start, end, stride }, Value::Array(items)) => {
                let last = position(*end, items).unwrap_or(items.len().saturating_sub(1));
                let range = position(*start, items).and_then(|first| items.get(first..=last));
                range.unwrap_or_default().iter().step_by(*stride).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Past the end is nowhere; before the start wraps round.
fn position(index: i64, items: &[Value]) -> Option<usize> {
    let length = i64::try_from(items.len())
        .ok()
        .filter(|length| index < *length)?;
    usize::try_from(index.checked_rem_euclid(length)?).ok()
}

fn steps(text: &str) -> Result<Vec<Step>, String> {
    if text.starts_with('{') {
        return Ok(vec![Step::Select(Vec::new())]);
    }
    let mut scanner = Scanner::new(text.strip_prefix(['$', '@']).unwrap_or(text));
    let mut steps = Vec::new();
    while !scanner.is_done() {
        if scanner.eat("..") {
            steps.push(Step::Descend);
        } else if scanner.eat("[") {
            steps.push(bracket(scanner.until_closing('[', ']')?.trim())?);
        } else if scanner.eat("*") {
            steps.push(Step::Select(vec![Part::All]));
        } else if let Some(key) = scanner.quoted()? {
            steps.push(Step::key(key));
        } else if !scanner.eat(".") {
            match scanner.take_while(|c| !matches!(c, '.' | '[' | ']')) {
                "" => return Err("has a `]` that closes nothing".to_owned()),
                key => steps.push(Step::key(key.trim())),
            }
        }
    }
    Ok(steps)
}

fn bracket(inside: &str) -> Result<Step, String> {
    if let Some(expression) = inside.strip_prefix('?') {
        return Filter::parse(expression).map(Step::Filter);
    }
    if let Some(key) = unquote(inside) {
        return Ok(Step::key(key));
    }
    inside
        .split(',')
        .map(|text| part(text.trim()))
        .collect::<Result<_, _>>()
        .map(Step::Select)
}

fn part(text: &str) -> Result<Part, String> {
    let invalid = || format!("has the index `{text}`, which is neither a number nor a quoted key");
    let number = |digits: &str, default: i64| match digits.trim() {
        "" => Ok(default),
        digits => digits.parse::<i64>().map_err(|_| invalid()),
    };
    if let Some(key) = unquote(text) {
        return Ok(Part::Key(key.to_owned()));
    }
    let (start, end, stride) = match text.split(':').collect::<Vec<_>>().as_slice() {
        ["*"] => return Ok(Part::All),
        [index] => return index.parse().map(Part::Index).map_err(|_| invalid()),
        [start, end] => (*start, *end, ""),
        [start, end, stride] => (*start, *end, *stride),
        _ => return Err(invalid()),
    };
    let stride = usize::try_from(number(stride, 1)?)
        .ok()
        .filter(|stride| *stride > 0)
        .ok_or_else(invalid)?;
    Ok(Part::Slice {
        start: number(start, 0)?,
        end: number(end, -1)?,
        stride,
    })
}
