//! Ruby's values, with Ruby's sharing: copies of a string, array or hash are one object.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use indexmap::IndexMap;
use moorline_manifest::yaml::{self, Node};

use super::budget;
use super::halt::{Outcome, unsupported};
use super::methods::{Enumerator, Uri};
use super::regexp::{Match, Regexp};

pub(super) type Name = Rc<str>;
pub(super) type Table = IndexMap<Key, Value>;

#[derive(Clone)]
pub(super) enum Value {
    Nil,
    Bool(bool),
    Int(i64),
    /// An integer beyond 64 bits, which can only be printed.
    BigInt(i128),
    Float(f64),
    Sym(Name),
    Str(Shared<String>),
    Array(Shared<Vec<Value>>),
    Hash(Shared<Table>),
    Range(Range),
    Regexp(Rc<Regexp>),
    Match(Rc<Match>),
    Enumerator(Rc<Enumerator>),
    Time(Rc<Time>),
    Uri(Rc<Uri>),
    /// A class, a module or `ENV`.
    Constant(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Range {
    pub(super) first: Option<i64>,
    pub(super) last: Option<i64>,
    pub(super) exclusive: bool,
}

pub(super) struct Time {
    pub(super) instant: jiff::Timestamp,
    pub(super) utc: Cell<bool>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Nil,
    Bool(bool),
    Int(i64),
    Sym(Name),
    Str(Rc<String>),
}

impl Value {
    pub(super) fn str(text: impl Into<String>) -> Value {
        Value::Str(Shared::new(text.into()))
    }

    pub(super) fn frozen_str(text: Rc<String>) -> Value {
        budget::allocated(OBJECT_BYTES);
        Value::Str(Shared(Rc::new(Object {
            content: RefCell::new(text),
            frozen: Cell::new(true),
        })))
    }

    pub(super) fn sym(name: &str) -> Value {
        budget::allocated(name.len());
        Value::Sym(name.into())
    }

    pub(super) fn array(items: impl IntoIterator<Item = Value>) -> Value {
        Value::Array(Shared::new(items.into_iter().collect()))
    }

    /// An array of pieces of text, of which there may be too many.
    pub(super) fn strings<'a>(pieces: impl IntoIterator<Item = &'a str>) -> Outcome {
        let items = pieces
            .into_iter()
            .map(|piece| budget::spend(1).map(|()| Value::str(piece)));
        Ok(Value::array(items.collect::<Outcome<Vec<_>>>()?))
    }

    pub(super) fn hash(table: Table) -> Value {
        Value::Hash(Shared::new(table))
    }

    pub(super) fn count(count: usize) -> Value {
        Value::Int(i64::try_from(count).unwrap_or(i64::MAX))
    }

    pub(super) fn from_node(node: &Node) -> Value {
        match &node.value {
            yaml::Value::Null => Value::Nil,
            yaml::Value::Bool(flag) => Value::Bool(*flag),
            yaml::Value::Int(number) => {
                i64::try_from(*number).map_or(Value::BigInt(*number), Value::Int)
            }
            yaml::Value::Float(number) => Value::Float(*number),
            yaml::Value::String(text) => Value::str(&**text),
            yaml::Value::Sequence(items) => Value::array(items.iter().map(Value::from_node)),
            yaml::Value::Mapping(entries) => Value::hash(
                entries
                    .iter()
                    .map(|(key, node)| (Key::Str(Rc::new(key.to_string())), Value::from_node(node)))
                    .collect(),
            ),
        }
    }

    pub(super) fn is_truthy(&self) -> bool {
        !matches!(self, Value::Nil | Value::Bool(false))
    }

    pub(super) fn is_nil(&self) -> bool {
        matches!(self, Value::Nil)
    }

    pub(super) fn key(&self) -> Outcome<Key> {
        Ok(match self {
            Value::Nil => Key::Nil,
            Value::Bool(flag) => Key::Bool(*flag),
            Value::Int(number) => Key::Int(*number),
            Value::Sym(name) if name.len() <= MAX_KEY_BYTES => Key::Sym(name.clone()),
            Value::Str(text) if text.get().len() <= MAX_KEY_BYTES => Key::Str(text.get()),
            Value::Sym(_) | Value::Str(_) => return unsupported("a very long hash key"),
            other => return unsupported(format!("a hash key of class {}", other.class())),
        })
    }

    pub(super) fn class(&self) -> &'static str {
        match self {
            Value::Nil => "NilClass",
            Value::Bool(true) => "TrueClass",
            Value::Bool(false) => "FalseClass",
            Value::Int(_) | Value::BigInt(_) => "Integer",
            Value::Float(_) => "Float",
            Value::Sym(_) => "Symbol",
            Value::Str(_) => "String",
            Value::Array(_) => "Array",
            Value::Hash(_) => "Hash",
            Value::Range(_) => "Range",
            Value::Regexp(_) => "Regexp",
            Value::Match(_) => "MatchData",
            Value::Enumerator(_) => "Enumerator",
            Value::Time(_) => "Time",
            Value::Uri(_) => "URI",
            Value::Constant(_) => "Module",
        }
    }
}

impl From<Option<Value>> for Value {
    fn from(value: Option<Value>) -> Value {
        value.unwrap_or(Value::Nil)
    }
}

impl Key {
    pub(super) fn value(&self) -> Value {
        match self {
            Key::Nil => Value::Nil,
            Key::Bool(flag) => Value::Bool(*flag),
            Key::Int(number) => Value::Int(*number),
            Key::Sym(name) => Value::Sym(name.clone()),
            Key::Str(text) => Value::frozen_str(text.clone()),
        }
    }
}

/// A mutable object. Readers take a snapshot, so no borrow outlives a call into the template.
#[derive(Clone)]
pub(super) struct Shared<T: Content>(Rc<Object<T>>);

impl<T: Content> Shared<T> {
    pub(super) fn new(content: T) -> Shared<T> {
        budget::allocated(OBJECT_BYTES + content.bytes());
        Shared(Rc::new(Object {
            content: RefCell::new(Rc::new(content)),
            frozen: Cell::new(false),
        }))
    }

    pub(super) fn get(&self) -> Rc<T> {
        self.0.content.borrow().clone()
    }

    /// `change` must not read this object.
    pub(super) fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> Outcome<R> {
        if self.0.frozen.get() {
            return unsupported("changing a frozen object");
        }
        let mut shared = self.0.content.borrow_mut();
        let already_counted = if Rc::strong_count(&shared) > 1 {
            0
        } else {
            shared.bytes()
        };
        let content = Rc::make_mut(&mut shared);
        let result = change(content);
        budget::allocated(content.bytes().saturating_sub(already_counted));
        Ok(result)
    }

    pub(super) fn set(&self, content: T) -> Outcome<()> {
        self.change(|old| *old = content)
    }

    /// Runs `walk` on a snapshot. Ruby would see changes made meanwhile, so they are refused.
    pub(super) fn walk<R>(&self, walk: impl FnOnce(&T) -> Outcome<R>) -> Outcome<R> {
        let snapshot = self.get();
        let outcome = walk(&snapshot);
        if !Rc::ptr_eq(&snapshot, &self.get()) {
            return unsupported("changing an object while iterating over it");
        }
        outcome
    }

    pub(super) fn freeze(&self) {
        self.0.frozen.set(true);
    }

    pub(super) fn is_frozen(&self) -> bool {
        self.0.frozen.get()
    }

    pub(super) fn identity(&self) -> usize {
        Rc::as_ptr(&self.0).addr()
    }

    fn release(&self, orphans: &mut Vec<Value>) {
        if Rc::strong_count(&self.0) == 1
            && let Some(content) = Rc::get_mut(&mut self.0.content.borrow_mut())
        {
            content.release(orphans);
        }
    }
}

pub(super) trait Content: Clone {
    fn bytes(&self) -> usize;
    fn release(&mut self, orphans: &mut Vec<Value>);
}

pub(super) const ITEM_BYTES: usize = size_of::<Value>();
const OBJECT_BYTES: usize = 96;
/// Hashing a key counts as one step.
const MAX_KEY_BYTES: usize = 4096;

impl Content for String {
    fn bytes(&self) -> usize {
        self.len()
    }

    fn release(&mut self, _: &mut Vec<Value>) {}
}

impl Content for Vec<Value> {
    fn bytes(&self) -> usize {
        self.len() * ITEM_BYTES
    }

    fn release(&mut self, orphans: &mut Vec<Value>) {
        orphans.append(self);
    }
}

impl Content for Table {
    fn bytes(&self) -> usize {
        self.len() * 2 * ITEM_BYTES
    }

    fn release(&mut self, orphans: &mut Vec<Value>) {
        orphans.extend(self.drain(..).map(|(_, value)| value));
    }
}

struct Object<T: Content> {
    content: RefCell<Rc<T>>,
    frozen: Cell<bool>,
}

/// A loop can nest arrays a million deep; freeing them recursively would overflow the stack.
impl<T: Content> Drop for Object<T> {
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        if let Some(content) = Rc::get_mut(self.content.get_mut()) {
            content.release(&mut orphans);
        }
        while let Some(orphan) = orphans.pop() {
            match &orphan {
                Value::Array(array) => array.release(&mut orphans),
                Value::Hash(hash) => hash.release(&mut orphans),
                Value::Enumerator(enumerator) => orphans.push(enumerator.receiver.clone()),
                _ => {}
            }
        }
    }
}
