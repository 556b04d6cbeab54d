//! The tree, and the ways into it.

mod map;

use std::{fmt, ops};

use serde::Serialize;

pub use self::map::Map;
use crate::{Number, Text};

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Text),
    Array(Vec<Value>),
    Object(Map),
}

macro_rules! variants {
    ($($variant:ident: $is:ident $(, $get:ident -> $shared:ty $(, $get_mut:ident -> $own:ty)?)?;)*) => {$(
        #[inline]
        pub fn $is(&self) -> bool {
            matches!(self, Self::$variant { .. })
        }
        $(
            #[inline]
            pub fn $get(&self) -> Option<&$shared> {
                if let Self::$variant(inner) = self { Some(inner) } else { None }
            }
            $(
                pub fn $get_mut(&mut self) -> Option<&mut $own> {
                    if let Self::$variant(inner) = self { Some(inner) } else { None }
                }
            )?
        )?
    )*};
}

impl Value {
    variants! {
        Null: is_null;
        Bool: is_boolean;
        Number: is_number, as_number -> Number;
        String: is_string, as_str -> str;
        Array: is_array, as_array -> Vec<Value>, as_array_mut -> Vec<Value>;
        Object: is_object, as_object -> Map, as_object_mut -> Map;
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(value) => Some(*value),
            _ => None,
        }
    }

    pub fn is_i64(&self) -> bool {
        self.as_i64().is_some()
    }

    pub fn is_f64(&self) -> bool {
        self.as_number().is_some_and(Number::is_f64)
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.as_i64()
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.as_number()?.as_u64()
    }

    pub fn as_f64(&self) -> Option<f64> {
        self.as_number()?.as_f64()
    }

    #[inline]
    pub fn get(&self, index: impl Index) -> Option<&Self> {
        index.find(self)
    }

    pub fn get_mut(&mut self, index: impl Index) -> Option<&mut Self> {
        index.find_mut(self)
    }

    /// Follows a JSON pointer, such as `/spec/containers/0`.
    pub fn pointer(&self, pointer: &str) -> Option<&Self> {
        steps(pointer)?.try_fold(self, |value, step| match value {
            Self::Array(items) => items.get(position(&step)?),
            _ => value.get(&step),
        })
    }

    pub fn pointer_mut(&mut self, pointer: &str) -> Option<&mut Self> {
        steps(pointer)?.try_fold(self, |value, step| match value {
            Self::Array(items) => items.get_mut(position(&step)?),
            _ => value.get_mut(&step),
        })
    }

    pub fn take(&mut self) -> Self {
        std::mem::take(self)
    }
}

fn steps(pointer: &str) -> Option<impl Iterator<Item = String>> {
    let mut steps = pointer.split('/');
    (steps.next() == Some("")).then(|| steps.map(|step| step.replace("~1", "/").replace("~0", "~")))
}

/// Only as a number is usually written: `01` and `+1` are none.
fn position(step: &str) -> Option<usize> {
    (step.parse().ok()).filter(|index: &usize| index.to_string() == step)
}

/// A key, or a position in a list.
pub trait Index {
    fn find<'a>(&self, value: &'a Value) -> Option<&'a Value>;
    fn find_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value>;
    /// Makes room for it, in place of whatever cannot hold it.
    fn slot<'a>(&self, value: &'a mut Value) -> &'a mut Value;
}

impl Index for usize {
    fn find<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        value.as_array()?.get(*self)
    }

    fn find_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        value.as_array_mut()?.get_mut(*self)
    }

    fn slot<'a>(&self, value: &'a mut Value) -> &'a mut Value {
        let Value::Array(items) = value else {
            *value = Value::Array(Vec::new());
            return self.slot(value);
        };
        items.resize(items.len().max(self + 1), Value::Null);
        &mut items[*self]
    }
}

macro_rules! keys {
    ($($key:ty),*) => {$(
        impl Index for $key {
            #[inline(never)]
            fn find<'a>(&self, value: &'a Value) -> Option<&'a Value> {
                value.as_object()?.get(self)
            }

            fn find_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
                value.as_object_mut()?.get_mut(self)
            }

            fn slot<'a>(&self, value: &'a mut Value) -> &'a mut Value {
                let Value::Object(map) = value else {
                    *value = Value::Object(Map::new());
                    return self.slot(value);
                };
                map.slot(&self[..])
            }
        }
    )*};
}

keys!(str, String, Text);

impl<I: Index + ?Sized> Index for &I {
    #[inline]
    fn find<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        (**self).find(value)
    }

    fn find_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        (**self).find_mut(value)
    }

    fn slot<'a>(&self, value: &'a mut Value) -> &'a mut Value {
        (**self).slot(value)
    }
}

/// What is missing is null.
impl<I: Index> ops::Index<I> for Value {
    type Output = Self;

    #[inline]
    fn index(&self, index: I) -> &Self {
        index.find(self).unwrap_or(&Self::Null)
    }
}

impl<I: Index> ops::IndexMut<I> for Value {
    fn index_mut(&mut self, index: I) -> &mut Self {
        index.slot(self)
    }
}

impl Default for &Value {
    fn default() -> Self {
        &Value::Null
    }
}

/// As JSON; indented with `{:#}`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match f.alternate() {
            true => serde_json::to_string_pretty(self),
            false => serde_json::to_string(self),
        };
        f.write_str(&text.map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
