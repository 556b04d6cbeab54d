//! The variables that `--bindings` gives to templates.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use moorline_manifest::yaml::{self, Node, Value};
use moorline_manifest::{Dialect, decode, limits};

use crate::{csv, json, psych};

/// `Debug` shows the names only.
#[derive(Clone, Default)]
pub struct Bindings {
    pub(crate) entries: Entries,
}

/// Never shows a value. An item is named by its position, counted from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BindingsError {
    #[error("Supplied file does not exist: @{path}; the path is relative to the working directory")]
    MissingFile { path: String },
    #[error(
        "Supplied file does not appear to be JSON or YAML: @{path}; its name must end in .json, .yaml or .yml"
    )]
    UnknownExtension { path: String },
    #[error("Failed to parse bindings: {path}{}: {problem}", line.map(|line| format!(":{line}")).unwrap_or_default())]
    BadFile {
        path: String,
        line: Option<usize>,
        problem: String,
    },
    #[error(
        "Expected JSON data to be a hash: bindings item {item} must be an object, such as {{\"name\":\"value\"}}"
    )]
    NotAnObject { item: usize },
    #[error(
        "Failed to parse bindings: item {item} is not @FILE, a JSON object or a list such as a=1,b=2; to keep a comma, quote the whole field, as in \"a=1,2\""
    )]
    Malformed { item: usize },
    #[error(
        "Failed to parse bindings: key is blank in field {field} of item {item}; write name=value, and drop any stray comma"
    )]
    BlankKey { item: usize, field: usize },
}

impl Bindings {
    /// Each item is `@FILE`, a JSON object or `a=1,b=2`. Later items are deep-merged over earlier ones.
    pub fn parse(items: &[String]) -> Result<Bindings, BindingsError> {
        let mut entries = Entries::new();
        for (text, item) in items.iter().zip(1..) {
            let more = match text.strip_prefix('@') {
                Some(path) => from_file(path)?,
                None => inline(text, item)?,
            };
            deep_merge(&mut entries, &more);
        }
        Ok(Bindings { entries })
    }
}

impl fmt::Debug for Bindings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.entries.keys()).finish()
    }
}

pub(crate) type Entries = IndexMap<Arc<str>, Node>;

pub(crate) const BAD_ARGUMENT_NAME: &str = "an argument of `partial` is not allowed as a local variable name; use lower-case letters, digits and `_`";

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit() && !first.is_uppercase())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii())
}

pub(crate) fn text_node(text: Option<&str>) -> Node {
    Node {
        line: 1,
        value: text.map_or(Value::Null, |text| Value::String(text.into())),
    }
}

fn inline(text: &str, item: usize) -> Result<Vec<(Arc<str>, Node)>, BindingsError> {
    if let Ok(node) = json::parse(&json::without_comments(text)) {
        return node
            .as_mapping()
            .map(<[_]>::to_vec)
            .ok_or(BindingsError::NotAnObject { item });
    }
    let fields = csv::fields(text).ok_or(BindingsError::Malformed { item })?;
    let entry = |(text, field): (&String, usize)| {
        let (key, value) = text
            .split_once('=')
            .map_or((text.as_str(), None), |(key, value)| (key, Some(value)));
        if key.trim().is_empty() {
            Err(BindingsError::BlankKey { item, field })
        } else {
            Ok((key.into(), text_node(value)))
        }
    };
    fields.iter().zip(1..).map(entry).collect()
}

fn from_file(path: &str) -> Result<Vec<(Arc<str>, Node)>, BindingsError> {
    let bad = |line: Option<usize>, problem: String| BindingsError::BadFile {
        path: path.to_owned(),
        line,
        problem,
    };
    let is_json = match Path::new(path)
        .extension()
        .and_then(|extension| extension.to_str())
        .map(str::to_ascii_lowercase)
        .as_deref()
    {
        Some("json") => true,
        Some("yaml" | "yml") => false,
        _ => {
            return Err(BindingsError::UnknownExtension {
                path: path.to_owned(),
            });
        }
    };
    let bytes = read_bounded(Path::new(path)).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => BindingsError::MissingFile {
            path: path.to_owned(),
        },
        _ => bad(None, format!("cannot be read: {error}")),
    })?;
    let text = decode(&bytes).map_err(|error| bad(Some(error.line), error.to_string()))?;
    let root = if is_json {
        let invalid = |line| {
            bad(
                Some(line),
                "invalid JSON; check the commas, quotes and brackets up to this line".to_owned(),
            )
        };
        Some(json::parse(&json::without_comments(&text)).map_err(invalid)?)
    } else {
        let documents = yaml::parse(&text, Dialect::Krane)
            .map_err(|error| bad(Some(error.line), error.to_string()))?;
        if let Some(line) = psych::date_or_symbol_line(&text) {
            return Err(bad(
                Some(line),
                "dates and symbols are not allowed; put the value in quotes".to_owned(),
            ));
        }
        documents.into_iter().next().map(|document| document.root)
    };
    let entries = root.as_ref().and_then(Node::as_mapping).map(<[_]>::to_vec);
    entries.ok_or_else(|| {
        bad(
            None,
            format!(
                "Expected {} data to be a hash of names and values",
                if is_json { "JSON" } else { "YAML" }
            ),
        )
    })
}

/// Reads a file that may be an endless device.
pub(crate) fn read_bounded(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?
        .take(limits::INPUT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() > limits::INPUT_BYTES {
        Err(std::io::ErrorKind::FileTooLarge.into())
    } else {
        Ok(bytes)
    }
}

fn deep_merge(base: &mut Entries, more: &[(Arc<str>, Node)]) {
    for (key, node) in more {
        let mut node = node.clone();
        if let (Some(old), Some(new)) =
            (base.get(key).and_then(Node::as_mapping), node.as_mapping())
        {
            let mut merged = old.iter().cloned().collect();
            deep_merge(&mut merged, new);
            node.value = Value::Mapping(merged.into_iter().collect());
        }
        base.insert(key.clone(), node);
    }
}
