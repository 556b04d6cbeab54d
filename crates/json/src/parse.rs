//! Builds trees from any serde input, with one allocation of the right size for each map and list.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::{Map, Text, Value};

/// Reads a value, but does not build the field at this path.
pub struct Without(pub &'static [&'static str]);

/// What has been read of the maps and lists that are still open.
#[derive(Default)]
struct Open {
    entries: Vec<(Text, Value)>,
    items: Vec<Value>,
}

struct Builder<'a> {
    open: &'a mut Open,
    without: &'static [&'static str],
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Without(&[]).deserialize(input)
    }
}

impl<'de> DeserializeSeed<'de> for Without {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        let (open, without) = (&mut Open::default(), self.0);
        Builder { open, without }.deserialize(input)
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
        let (open, without) = (self.open, &[]);
        let start = open.items.len();
        while let Some(item) = items.next_element_seed(Builder { open, without })? {
            open.items.push(item);
        }
        Ok(Value::Array(open.items.split_off(start)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let open = self.open;
        let start = open.entries.len();
        while let Some(key) = entries.next_key::<Text>()? {
            let without = match self.without.split_first().filter(|(first, _)| key == **first) {
                Some((_, [])) => {
                    entries.next_value::<IgnoredAny>()?;
                    continue;
                }
                Some((_, rest)) => rest,
                None => &[],
            };
            let value = entries.next_value_seed(Builder { open, without })?;
            open.entries.push((key, value));
        }
        Ok(Value::Object(Map::of(open.entries.split_off(start))))
    }
}
