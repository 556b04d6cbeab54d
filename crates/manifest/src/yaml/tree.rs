//! Builds a tree from parser events without recursion: aliases, merges, duplicates and limits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Cause, DuplicateKey, Error, Node, Value, scalar};
use crate::{Dialect, limits};

/// How many different texts of a List are remembered, for its later items to share.
const SHARED_TEXTS: usize = 4096;

/// What all the documents of a run have used of the limits that they share.
#[derive(Clone, Default)]
pub(crate) struct Budget {
    aliased: Size,
    nodes: usize,
    pub(super) reparsed_bytes: usize,
    /// Whether `<<` is read as any other key.
    pub(super) keeps_merges: bool,
}

impl Budget {
    /// With what `other` has used since it was a copy of `start`, unless that passes a limit.
    pub(super) fn joined(&self, start: &Self, other: &Self) -> Option<Self> {
        let sum = |used: fn(&Self) -> usize, limit: usize| {
            Some(used(self) + used(other) - used(start)).filter(|sum| *sum <= limit)
        };
        Some(Self {
            aliased: Size {
                nodes: sum(|it| it.aliased.nodes, limits::TOTAL_ALIAS_NODES)?,
                bytes: sum(|it| it.aliased.bytes, limits::TOTAL_ALIAS_BYTES)?,
                ..self.aliased
            },
            nodes: sum(|it| it.nodes, limits::TOTAL_NODES)?,
            reparsed_bytes: sum(|it| it.reparsed_bytes, limits::REPARSED_BYTES - 1)?,
            ..*self
        })
    }
}

/// Anchors are numbered from 1; 0 stands for none.
pub(crate) struct TreeBuilder<'a> {
    dialect: Dialect,
    open: Vec<Collection>,
    anchors: HashMap<usize, (Value, Size)>,
    texts: HashSet<Arc<str>, foldhash::fast::RandomState>,
    aliased: Size,
    aliased_in_run: &'a mut Size,
    nodes_in_run: &'a mut usize,
    duplicates: Vec<DuplicateKey>,
    root: Option<Node>,
}

impl<'a> TreeBuilder<'a> {
    pub(crate) fn new(dialect: Dialect, budget: &'a mut Budget) -> Self {
        Self {
            dialect,
            open: Vec::new(),
            anchors: HashMap::new(),
            texts: HashSet::default(),
            aliased: Size::default(),
            aliased_in_run: &mut budget.aliased,
            nodes_in_run: &mut budget.nodes,
            duplicates: Vec::new(),
            root: None,
        }
    }

    pub(crate) fn open_mapping(&mut self, line: usize, anchor: usize) -> Result<(), Error> {
        self.open(Content::Mapping(Mapping::default()), line, anchor)
    }

    pub(crate) fn open_sequence(&mut self, line: usize, anchor: usize) -> Result<(), Error> {
        self.open(Content::Sequence(Vec::new()), line, anchor)
    }

    pub(crate) fn close(&mut self) -> Result<(), Error> {
        let Some(Collection {
            content,
            line,
            anchor,
            mut size,
        }) = self.open.pop()
        else {
            return Ok(());
        };
        let value = match content {
            Content::Sequence(items) => Value::Sequence(items.into()),
            Content::Mapping(mapping) => Value::Mapping(
                mapping
                    .entries
                    .into_iter()
                    .map(|(key, entry)| (key, entry.node))
                    .collect(),
            ),
        };
        size.nodes += 1;
        size.depth += 1;
        self.place(Node { line, value }, size, anchor)
    }

    pub(crate) fn scalar(&mut self, value: Value, line: usize, anchor: usize) -> Result<(), Error> {
        let (bytes, value) = match value {
            Value::String(text) => (text.len(), Value::String(self.shared(text))),
            other => (0, other),
        };
        self.place(
            Node { line, value },
            Size {
                nodes: 1,
                bytes,
                depth: 0,
            },
            anchor,
        )
    }

    /// An alias is shared, not copied, but is charged for what it will become in JSON.
    pub(super) fn alias(&mut self, anchor: usize, line: usize) -> Result<(), Error> {
        let (value, size) = self
            .anchors
            .get(&anchor)
            .cloned()
            .ok_or(Cause::RecursiveAlias.at(line))?;
        if self.open.len() + size.depth > limits::DEPTH {
            return Err(Cause::TooDeep.at(line));
        }
        self.aliased.add(size);
        if self.aliased.nodes > limits::DOCUMENT_ALIAS_NODES
            || self.aliased.bytes > limits::DOCUMENT_ALIAS_BYTES
        {
            return Err(Cause::DocumentAliases.at(line));
        }
        self.aliased_in_run.add(size);
        if self.aliased_in_run.nodes > limits::TOTAL_ALIAS_NODES
            || self.aliased_in_run.bytes > limits::TOTAL_ALIAS_BYTES
        {
            return Err(Cause::TotalAliases.at(line));
        }
        // A list of mappings merges only where it is written out.
        if let (Value::Sequence(_), Some(Mapping { key: Some(key), .. })) =
            (&value, self.current_mapping())
            && std::mem::take(&mut key.merges)
            && self.dialect == Dialect::Kubectl
        {
            return Err(Cause::BadMerge.at(line));
        }
        self.place(Node { line, value }, size, 0)
    }

    pub(super) fn expects_key(&self) -> bool {
        matches!(
            self.open.last(),
            Some(Collection {
                content: Content::Mapping(Mapping { key: None, .. }),
                ..
            })
        )
    }

    pub(super) fn merge_key(&mut self, line: usize) {
        if let Some(mapping) = self.current_mapping() {
            mapping.key = Some(Key {
                name: "<<".into(),
                line,
                merges: true,
            });
        }
    }

    /// The document, once its last event has been given.
    pub(crate) fn take_finished(&mut self) -> Option<(Node, Vec<DuplicateKey>)> {
        Some((self.root.take()?, std::mem::take(&mut self.duplicates)))
    }

    /// A List is held whole, and its items repeat most of their keys and values.
    fn shared(&mut self, text: Arc<str>) -> Arc<str> {
        if !self.is_in_items() {
            return text;
        }
        if let Some(known) = self.texts.get(&text) {
            return Arc::clone(known);
        }
        if self.texts.len() == SHARED_TEXTS {
            self.texts.clear();
        }
        self.texts.insert(Arc::clone(&text));
        text
    }

    /// Whether the open mapping is the document itself, or an item of a List.
    fn is_at_an_object(&self) -> bool {
        self.open.len() == 1 || (self.open.len() == 3 && self.is_in_items())
    }

    fn is_in_items(&self) -> bool {
        matches!(
            self.open.first().map(|root| &root.content),
            Some(Content::Mapping(Mapping { key: Some(key), .. })) if &*key.name == "items"
        )
    }

    fn current_mapping(&mut self) -> Option<&mut Mapping> {
        match &mut self.open.last_mut()?.content {
            Content::Mapping(mapping) => Some(mapping),
            Content::Sequence(_) => None,
        }
    }

    fn open(&mut self, content: Content, line: usize, anchor: usize) -> Result<(), Error> {
        if self.open.len() >= limits::DEPTH {
            return Err(Cause::TooDeep.at(line));
        }
        self.open.push(Collection {
            content,
            line,
            anchor,
            size: Size::default(),
        });
        Ok(())
    }

    fn place(&mut self, node: Node, size: Size, anchor: usize) -> Result<(), Error> {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.value.clone(), size));
        }
        *self.nodes_in_run += 1;
        if *self.nodes_in_run > limits::TOTAL_NODES {
            return Err(Cause::TotalNodes.at(node.line));
        }
        let at_top = self.is_at_an_object();
        let Some(parent) = self.open.last_mut() else {
            self.root = Some(node);
            return Ok(());
        };
        parent.size.add(size);
        let mapping = match &mut parent.content {
            Content::Mapping(mapping) => mapping,
            Content::Sequence(items) => {
                items.push(node);
                return Ok(());
            }
        };
        let Some(Key { name, line, merges }) = mapping.key.take() else {
            mapping.key = Some(Key::new(node)?);
            return Ok(());
        };
        if merges {
            if mapping.merge(&node).is_some() {
                return Ok(());
            }
            // Ruby keeps what it cannot merge under the key `<<`.
            if self.dialect == Dialect::Kubectl {
                return Err(Cause::BadMerge.at(line));
            }
        }
        let is_kind = at_top && &*name == "kind";
        let earlier = mapping.entries.insert(
            name,
            Entry {
                node: Node { line, ..node },
                merged: false,
            },
        );
        if let Some(Entry {
            node,
            merged: false,
        }) = earlier
        {
            self.duplicates.push(DuplicateKey {
                line,
                earlier_line: node.line,
                is_kind,
            });
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn add(&mut self, other: Self) {
        self.nodes = self.nodes.saturating_add(other.nodes);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.depth = self.depth.max(other.depth);
    }
}

struct Collection {
    content: Content,
    line: usize,
    anchor: usize,
    size: Size,
}

enum Content {
    Sequence(Vec<Node>),
    Mapping(Mapping),
}

#[derive(Default)]
struct Mapping {
    entries: IndexMap<Arc<str>, Entry, foldhash::fast::RandomState>,
    /// The key that awaits its value.
    key: Option<Key>,
}

struct Entry {
    node: Node,
    /// Overriding a merged key is what merges are for, so it is no duplicate.
    merged: bool,
}

impl Mapping {
    /// In both dialects a merge overwrites the keys above it, and the first of a list wins.
    fn merge(&mut self, node: &Node) -> Option<()> {
        let sources = node.as_sequence().unwrap_or(std::slice::from_ref(node));
        let sources = sources
            .iter()
            .rev()
            .map(Node::as_mapping)
            .collect::<Option<Vec<_>>>()?;
        for (key, node) in sources.into_iter().flatten() {
            self.entries.insert(
                Arc::clone(key),
                Entry {
                    node: node.clone(),
                    merged: true,
                },
            );
        }
        Some(())
    }
}

struct Key {
    name: Arc<str>,
    line: usize,
    merges: bool,
}

impl Key {
    fn new(Node { line, value }: Node) -> Result<Self, Error> {
        let name = match value {
            Value::String(text) => text,
            Value::Bool(value) => value.to_string().into(),
            Value::Int(value) => value.to_string().into(),
            Value::Float(value) => scalar::float_key(value).into(),
            Value::Null => return Err(Cause::NullKey.at(line)),
            Value::Sequence(_) | Value::Mapping(_) => return Err(Cause::CollectionKey.at(line)),
        };
        Ok(Self {
            name,
            line,
            merges: false,
        })
    }
}
