//! Merges one patch into one object. No message quotes a value.

use moorline_json::{Map, Value};
use moorline_manifest::yaml::{self, Node};

use super::keys::{self, Identity};

/// A line of the patch, and what is wrong there.
pub(super) type Mistake = (usize, String);

const DIRECTIVE: &str = "$patch";
/// What kubectl computes for its own patches. Taken for fields, they would reach the server.
const COMPUTED: [&str; 3] = [
    "$retainKeys",
    "$setElementOrder/",
    "$deleteFromPrimitiveList/",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Directive {
    Merge,
    Replace,
    Delete,
}

pub(super) struct Merger<'a> {
    pub kind: &'a str,
    pub is_custom: bool,
}

impl Merger<'_> {
    /// `None` if the patch deletes it. `old` is null where there is nothing yet.
    pub(super) fn merge<'p>(
        &self,
        old: Value,
        patch: &'p Node,
        path: &mut Vec<&'p str>,
    ) -> Result<Option<Value>, Mistake> {
        let entries = match &patch.value {
            yaml::Value::Null => return Ok(None),
            yaml::Value::Sequence(items) => return self.list(old, items, path).map(Some),
            yaml::Value::Mapping(entries) => entries,
            _ => return Ok(Some(patch.to_json())),
        };
        let mut fields = match (directive(patch)?, old) {
            (Directive::Delete, _) => return Ok(None),
            (Directive::Merge, Value::Object(fields)) => fields,
            _ => Map::new(),
        };
        for (key, child) in entries.iter().filter(|(key, _)| &**key != DIRECTIVE) {
            if let Some(name) = COMPUTED.iter().find(|name| key.starts_with(**name)) {
                let name = name.trim_end_matches('/');
                let message = format!(
                    "{name} is not supported; use `$patch: replace`, or `null` for a field"
                );
                return Err((child.line, message));
            }
            path.push(key);
            let merged = self.merge(fields.remove(key).unwrap_or_default(), child, path)?;
            path.pop();
            fields.extend(merged.map(|value| (key.to_string(), value)));
        }
        Ok(Some(fields.into()))
    }

    fn list<'p>(
        &self,
        old: Value,
        patch: &'p [Node],
        path: &mut Vec<&'p str>,
    ) -> Result<Value, Mistake> {
        let is_marker = |item: &&Node| {
            item.as_mapping().is_some_and(|fields| fields.len() == 1)
                && directive(item) == Ok(Directive::Replace)
        };
        let (markers, patch): (Vec<&Node>, Vec<&Node>) = patch.iter().partition(is_marker);
        let old = match old {
            Value::Array(items) if markers.is_empty() => items,
            _ => Vec::new(),
        };
        match keys::of(self.kind, self.is_custom, path) {
            Some(identity) => self.join(old, &patch, identity, path),
            None => patch.into_iter().map(|item| literal(item, path)).collect(),
        }
    }

    fn join<'p>(
        &self,
        old: Vec<Value>,
        patch: &[&'p Node],
        identity: Identity,
        path: &mut Vec<&'p str>,
    ) -> Result<Value, Mistake> {
        // The patch's items, and the rest, each with its place in the old list.
        let mut named: Vec<(Option<usize>, Value)> = Vec::new();
        let mut rest: Vec<(Option<usize>, Value)> = (0..).map(Some).zip(old).collect();
        for item in patch {
            let wanted = item.to_json();
            if let Identity::Field(field) = identity
                && wanted[field].is_null()
            {
                let list = path.join(".");
                let message =
                    format!("this item of {list} has no `{field}`, by which it is merged; add it");
                return Err((item.line, message));
            }
            let is_it = |(_, other): &(_, Value)| is_same(identity, &wanted, other);
            if directive(item)? == Directive::Delete {
                let before = rest.len() + named.len();
                rest.retain(|it| !is_it(it));
                named.retain(|it| !is_it(it));
                if rest.len() + named.len() == before {
                    let message = format!(
                        "{} has no such item to delete; correct it, or remove it",
                        path.join(".")
                    );
                    return Err((item.line, message));
                }
                continue;
            }
            let take = |from: &mut Vec<_>| from.iter().position(is_it).map(|at| from.remove(at));
            let (place, old) = take(&mut named)
                .or_else(|| take(&mut rest))
                .unwrap_or_default();
            named.extend(self.merge(old, item, path)?.map(|value| (place, value)));
        }
        Ok(interleave(named, rest))
    }
}

/// As kubectl orders them: the patch's items keep its order, and go first unless they stood later.
fn interleave(named: Vec<(Option<usize>, Value)>, rest: Vec<(Option<usize>, Value)>) -> Value {
    let (mut all, mut rest) = (Vec::new(), rest.into_iter().peekable());
    for (place, value) in named {
        while let Some((_, earlier)) = rest.next_if(|(other, _)| *other < place) {
            all.push(earlier);
        }
        all.push(value);
    }
    all.into_iter()
        .chain(rest.map(|(_, value)| value))
        .collect()
}

fn is_same(identity: Identity, wanted: &Value, other: &Value) -> bool {
    let Identity::Field(field) = identity else {
        return wanted == other;
    };
    let agrees = |(second, default): (&str, &str)| {
        wanted[second]
            .as_str()
            .is_none_or(|given| given == other[second].as_str().unwrap_or(default))
    };
    wanted[field] == other[field] && keys::second(field).is_none_or(agrees)
}

/// An item of a list that is replaced as a whole, where a directive would delete all the others.
fn literal(item: &Node, path: &[&str]) -> Result<Value, Mistake> {
    fn directive_in(node: &Node) -> Option<&Node> {
        let fields = node
            .as_mapping()
            .unwrap_or_default()
            .iter()
            .map(|(_, child)| child);
        let mut children = fields.chain(node.as_sequence().unwrap_or_default());
        node.get(DIRECTIVE)
            .or_else(|| children.find_map(directive_in))
    }
    match directive_in(item) {
        Some(found) => {
            let list = path.join(".");
            let message = format!(
                "{list} is replaced as a whole, so $patch has no meaning in it; list all the items that it is to have"
            );
            Err((found.line, message))
        }
        None => Ok(item.to_json()),
    }
}

fn directive(node: &Node) -> Result<Directive, Mistake> {
    let Some(found) = node.get(DIRECTIVE) else {
        return Ok(Directive::Merge);
    };
    match found.as_str() {
        Some("merge") => Ok(Directive::Merge),
        Some("replace") => Ok(Directive::Replace),
        Some("delete") => Ok(Directive::Delete),
        _ => Err((
            found.line,
            "$patch must be delete, replace or merge".to_owned(),
        )),
    }
}
