//! Builds trees from any serde input, with one allocation of the right size for each map and list.

use std::fmt;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::value::RawValue;

use crate::{Map, Text, Value};

/// A field that is not built as a tree. Its path leads through every item of a list.
#[derive(Clone, Copy, Debug)]
pub enum Except {
    Nothing,
    LeftOut(&'static [&'static str]),
    /// It becomes a string that holds its JSON, if it is a map.
    AsText(&'static [&'static str]),
}

/// Unlike `serde_json::from_str`, this is compiled once, here, and for speed.
pub fn parse(text: &str, except: Except) -> serde_json::Result<Value> {
    let (mut input, open) = (
        serde_json::Deserializer::from_str(text),
        &mut Open::default(),
    );
    let value = Builder { open, except }.deserialize(&mut input)?;
    input.end().map(|()| value)
}

impl Except {
    fn under(self, key: &str) -> Self {
        match self {
            Self::LeftOut([first, rest @ ..]) if *first == key => Self::LeftOut(rest),
            Self::AsText([first, rest @ ..]) if *first == key => Self::AsText(rest),
            _ => Self::Nothing,
        }
    }
}

/// What has been read of the maps and lists that are still open.
#[derive(Default)]
struct Open {
    entries: Vec<(Text, Value)>,
    items: Vec<Value>,
}

struct Builder<'a> {
    open: &'a mut Open,
    except: Except,
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let (open, except) = (&mut Open::default(), Except::Nothing);
        Builder { open, except }.deserialize(input)
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let Self { open, except } = self;
        let start = open.items.len();
        while let Some(item) = items.next_element_seed(Builder { open, except })? {
            open.items.push(item);
        }
        Ok(Value::Array(open.items.split_off(start)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let open = self.open;
        let start = open.entries.len();
        while let Some(key) = entries.next_key::<Text>()? {
            let value = match self.except.under(&key) {
                Except::LeftOut([]) => {
                    entries.next_value::<IgnoredAny>()?;
                    continue;
                }
                Except::AsText([]) => match entries.next_value::<&RawValue>()?.get() {
                    map if map.starts_with('{') => map.into(),
                    other => parse(other, Except::Nothing).map_err(A::Error::custom)?,
                },
                except => entries.next_value_seed(Builder { open, except })?,
            };
            open.entries.push((key, value));
        }
        Ok(Value::Object(Map::of(open.entries.split_off(start))))
    }
}
