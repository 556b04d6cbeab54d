//! To and from other types, and comparisons with them.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

use crate::{Map, Number, Text, Value};

pub fn to_value(value: impl Serialize) -> serde_json::Result<Value> {
    serde_json::to_value(value).map(Value::from)
}

pub fn from_value<T: DeserializeOwned>(value: &Value) -> serde_json::Result<T> {
    serde_json::to_value(value).and_then(serde_json::from_value)
}

impl Serialize for Map {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_map(self)
    }
}

macro_rules! from {
    ($($($type:ty),+ => $make:expr;)*) => {$($(
        impl From<$type> for Value {
            #[inline]
            fn from(value: $type) -> Self {
                $make(value.into())
            }
        }
    )+)*};
}

from! {
    bool => Value::Bool;
    Number, i32, i64, u16, u32, u64, usize => Value::Number;
    f64 => |number| Number::from_f64(number).map_or(Value::Null, Value::Number);
    Text, String, &str, Cow<'_, str> => Value::String;
    Map => Value::Object;
    serde_json::Value => |other: serde_json::Value| Value::deserialize(other).unwrap_or_default();
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items = items.into_iter();
        // `collect` would make room for at least four.
        let mut all = Vec::with_capacity(items.size_hint().0);
        all.extend(items.map(Into::into));
        Self::Array(all)
    }
}

impl<K: Into<Text>, V: Into<Value>> FromIterator<(K, V)> for Value {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        Self::Object(entries.map(|(key, value)| (key, value.into())).collect())
    }
}

macro_rules! equal {
    ($($($type:ty),+ => |$value:ident, $other:ident| $test:expr;)*) => {$($(
        impl PartialEq<$type> for Value {
            #[inline]
            fn eq(&self, $other: &$type) -> bool {
                let $value = self;
                $test
            }
        }
    )+)*};
}

equal! {
    str, String => |value, other| value.as_str() == Some(other);
    &str => |value, other| value.as_str() == Some(*other);
    bool => |value, other| value.as_bool() == Some(*other);
    i32, u32 => |value, other| value.as_i64() == Some((*other).into());
    i64 => |value, other| value.as_i64() == Some(*other);
    u64 => |value, other| value.as_u64() == Some(*other);
}
