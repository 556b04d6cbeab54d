//! A cluster held in memory, and the objects that fixtures build in it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use moorline_json::{Value, json};
use moorline_verdict::{Cluster, Filter, Found, GroupKind, Now, ObjectId, Query, Unknown};

#[derive(Default)]
pub(crate) struct World {
    /// By the key that the fixture gave them.
    pub objects: BTreeMap<String, Arc<Value>>,
    /// By kind: `loading`, `forbidden` or `unreadable`.
    pub unknown: BTreeMap<String, String>,
    pub asked: RefCell<BTreeSet<String>>,
}

impl Cluster for World {
    fn find(&self, query: &Query) -> Found {
        self.asked.borrow_mut().insert(query.kind.kind.clone());
        match self.unknown.get(&query.kind.kind).map(String::as_str) {
            Some("loading") => return Err(Unknown::Loading),
            Some("forbidden") => return Err(Unknown::Forbidden("403 Forbidden".to_owned())),
            Some("unreadable") => return Err(Unknown::Unreadable("connection refused".to_owned())),
            _ => {}
        }
        let matches = |object: &&Arc<Value>| {
            GroupKind::of(object) == query.kind
                && match &query.filter {
                    Filter::Name(name) | Filter::Whole(name) => object["metadata"]["name"] == *name,
                    Filter::Labels(selector) => selector.matches(&object["metadata"]["labels"]),
                }
        };
        Ok(self.objects.values().filter(matches).cloned().collect())
    }
}

impl World {
    /// Null deletes the object. A new one is named after its key, which is also its UID.
    pub(crate) fn set(&mut self, key: &str, recipe: &Value, at: u64) {
        let old = self.objects.remove(key).map(Arc::unwrap_or_clone);
        if !recipe.is_null() {
            let metadata =
                json!({"name": key, "uid": key, "generation": 1, "creationTimestamp": "@"});
            let mut object = old.unwrap_or(json!({"metadata": metadata}));
            apply(&mut object, recipe);
            stamp(&mut object, at);
            self.objects.insert(key.to_owned(), Arc::new(object));
        }
    }
}

/// A recipe is the name of a part in `parts.yaml`, a merge patch, or a list of recipes.
pub(crate) fn apply(object: &mut Value, recipe: &Value) {
    static PARTS: LazyLock<Value> = LazyLock::new(|| yaml(include_str!("fixtures/parts.yaml")));
    match recipe {
        Value::String(name) => apply(
            object,
            PARTS.get(name).unwrap_or_else(|| panic!("no part {name}")),
        ),
        Value::Array(recipes) => recipes.iter().for_each(|recipe| apply(object, recipe)),
        Value::Null => {}
        patch => merge(object, patch),
    }
}

pub(crate) fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> T {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

pub(crate) fn id_of(object: &Value) -> ObjectId {
    let name = object["metadata"]["name"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    ObjectId::new(GroupKind::of(object), name, Some("shop".to_owned()))
}

pub(crate) fn now(elapsed: Duration) -> Now {
    Now {
        elapsed,
        server: time(elapsed.as_secs().try_into().unwrap()),
    }
}

fn time(seconds: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

/// As a JSON merge patch, except that a map with a key `at0` patches an item of a list.
fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(fields) = patch else {
        return target.clone_from(patch);
    };
    for (key, value) in fields {
        if let Some(index) = key
            .strip_prefix("at")
            .and_then(|index| index.parse::<usize>().ok())
        {
            merge(&mut target[index], value);
        } else if value.is_null() {
            target.as_object_mut().and_then(|map| map.remove(key));
        } else {
            merge(&mut target[key], value);
        }
    }
    if target.is_null() {
        *target = json!({});
    }
}

/// `@` is the time of the step, and `@-60` a minute before it.
fn stamp(value: &mut Value, at: u64) {
    match value {
        Value::String(text) if text.starts_with('@') => {
            *text = time(i64::try_from(at).unwrap() + text[1..].parse::<i64>().unwrap_or(0))
                .to_string()
                .into();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| stamp(item, at)),
        Value::Object(fields) => fields.values_mut().for_each(|field| stamp(field, at)),
        _ => {}
    }
}
