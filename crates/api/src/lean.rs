//! Parses an object without building its `managedFields`, which are often the larger half.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

pub(crate) struct Lean(pub(crate) Value);

/// A map, but for the field at this path.
struct Without(&'static [&'static str]);

impl<'de> Deserialize<'de> for Lean {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let object = Without(&["metadata", "managedFields"]);
        object.deserialize(json).map(Self)
    }
}

impl<'de> DeserializeSeed<'de> for Without {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Without {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = match self.0.split_first().filter(|(first, _)| **first == key) {
                Some((_, [])) => {
                    entries.next_value::<IgnoredAny>()?;
                    continue;
                }
                Some((_, rest)) => entries.next_value_seed(Without(rest))?,
                None => entries.next_value()?,
            };
            map.insert(key, value);
        }
        Ok(Value::Object(map))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_objects_own_managed_fields_are_left_out() {
        let owned = json!({"name": "a", "managedFields": [{"fieldsV1": {"f:spec": {}}}]});
        let mut object =
            json!({"managedFields": 1, "metadata": owned, "spec": {"metadata": owned}});
        let Lean(lean) = serde_json::from_str(&object.to_string()).unwrap();
        object["metadata"] = json!({"name": "a"});
        assert_eq!(lean, object);
    }
}
