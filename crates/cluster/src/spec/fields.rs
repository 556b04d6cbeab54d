//! Takes typed values out of YAML, and notes each mistake with its line.

use moorline_manifest::yaml::{Node, Value};

/// Lines and messages.
pub(super) struct Mistakes(pub Vec<(usize, String)>);

impl Mistakes {
    pub(super) fn add(&mut self, line: usize, message: String) {
        self.0.push((line, message));
    }

    /// Gives the node if it is a mapping, and notes keys that are unknown or missing.
    pub(super) fn mapping<'a>(
        &mut self,
        node: &'a Node,
        what: &str,
        required: &[&str],
        optional: &[&str],
    ) -> Option<&'a Node> {
        let Some(entries) = node.as_mapping() else {
            return self.wrong_type(node, what, "a mapping");
        };
        let known = [required, optional].concat();
        for (key, value) in entries.iter().filter(|(key, _)| !known.contains(&&**key)) {
            let is_close = |name: &&&str| {
                strsim::damerau_levenshtein(&name.to_lowercase(), &key.to_lowercase()) <= 2
            };
            let advice = match known.iter().find(is_close) {
                Some(name) => format!("did you mean {name}?"),
                None => format!("it takes {}", known.join(", ")),
            };
            self.add(value.line, format!("{what} has no key {key:?}; {advice}"));
        }
        for key in required.iter().filter(|key| given(node, key).is_none()) {
            self.add(node.line, format!("{what} needs {key}"));
        }
        Some(node)
    }

    pub(super) fn field<T>(
        &mut self,
        parent: &Node,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.text(given(parent, key)?, key, parse)
    }

    pub(super) fn text<T>(
        &mut self,
        node: &Node,
        what: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let Some(text) = node.as_str() else {
            return self.wrong_type(
                node,
                what,
                "text (in quotes, if it looks like anything else)",
            );
        };
        let note = |rule| self.add(node.line, format!("{what} must be {rule}, not {text:?}"));
        parse(text).map_err(note).ok()
    }

    pub(super) fn switch(&mut self, parent: &Node, key: &str) -> Option<bool> {
        let node = given(parent, key)?;
        match node.value {
            Value::Bool(value) => Some(value),
            _ => self.wrong_type(node, key, "true or false"),
        }
    }

    pub(super) fn port(&mut self, parent: &Node, key: &str) -> Option<u16> {
        let node = given(parent, key)?;
        match node.value {
            Value::Int(port @ 1..=65535) => port.try_into().ok(),
            _ => {
                self.add(node.line, format!("{key} must be a number from 1 to 65535"));
                None
            }
        }
    }

    pub(super) fn list<'a>(&mut self, parent: &'a Node, key: &str) -> &'a [Node] {
        let items = given(parent, key).and_then(|node| {
            node.as_sequence()
                .or_else(|| self.wrong_type(node, key, "a list"))
        });
        items.unwrap_or_default()
    }

    pub(super) fn wrong_type<T>(&mut self, node: &Node, what: &str, expected: &str) -> Option<T> {
        let found = node.value.description();
        self.add(node.line, format!("{what} must be {expected}, not {found}"));
        None
    }
}

/// A key without a value counts as left out.
pub(super) fn given<'a>(parent: &'a Node, key: &str) -> Option<&'a Node> {
    let node = parent.get(key)?;
    (!matches!(node.value, Value::Null)).then_some(node)
}
