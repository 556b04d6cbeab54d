//! Finds decrypted values in manifests: to print those safely, and to know the values in later runs.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use moorline_json::Value;
use moorline_object::Fields;
use moorline_plan::set::CONCEALED;

use super::{Masker, Sort, forms};

pub struct Concealer<'a> {
    masker: Masker,
    values: BTreeSet<&'a str>,
}

impl<'a> Concealer<'a> {
    /// The names of `objects` stay readable, since every message has them.
    pub fn new(decrypted: impl Iterator<Item = &'a String> + Clone, objects: &[&Value]) -> Self {
        let mut masker = Masker::default();
        for it in objects {
            let names = [
                it.name(),
                it["metadata"]["namespace"].text(),
                it["kind"].text(),
            ];
            names
                .into_iter()
                .for_each(|name| masker.index.publish(name));
        }
        masker.learn_decrypted(decrypted.clone());
        let is_secret = |it: &&String| !forms::is_switch(it) && !masker.index.is_public(it);
        let values = decrypted.filter(is_secret).map(String::as_str).collect();
        Self { masker, values }
    }

    /// Puts a mark that no deploy accepts in place of each decrypted value, and of all that a Secret
    /// holds, which may be derived from them.
    pub fn conceal(&self, object: &mut Value) {
        let is_secret = object["kind"] == "Secret";
        for (key, field) in object.as_object_mut().into_iter().flatten() {
            match (key.as_str(), field) {
                ("apiVersion" | "kind", _) => {}
                ("data" | "stringData", Value::Object(entries)) if is_secret => {
                    entries
                        .values_mut()
                        .for_each(|value| *value = CONCEALED.into());
                    self.conceal_keys(entries);
                }
                (_, field) => self.conceal_within(field),
            }
        }
    }

    /// The decrypted values that these objects hold, as they are spelt there.
    pub(crate) fn found_in(&self, objects: &[&Value]) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for object in objects {
            let data = object["data"]
                .as_object()
                .filter(|_| object["kind"] == "Secret");
            let data = BTreeSet::from_iter(data.into_iter().flatten().map(|(_, it)| it.text()));
            each_text(object, &mut |text| {
                let decoded = decoded(text);
                // Any later run masks what a Secret holds as a whole.
                let is_whole = |it: &str| self.values.contains(it);
                if data.contains(text)
                    && (is_whole(text) || decoded.as_deref().is_some_and(is_whole))
                {
                    return;
                }
                for text in [Some(text), decoded.as_deref()].into_iter().flatten() {
                    let places = self.masker.index.find(text, Sort::Field).into_iter();
                    found.extend(
                        places
                            .filter_map(|place| text.get(place))
                            .map(str::to_owned),
                    );
                }
            });
        }
        found
    }

    fn conceal_within(&self, value: &mut Value) {
        let concealed = match &mut *value {
            Value::String(text) if self.values.contains(text.as_str()) => {
                Some(CONCEALED.to_owned())
            }
            Value::String(text) => self.concealed(text),
            Value::Number(number) => self.concealed(&number.to_string()),
            Value::Array(items) => return items.iter_mut().for_each(|it| self.conceal_within(it)),
            Value::Object(entries) => {
                entries.values_mut().for_each(|it| self.conceal_within(it));
                return self.conceal_keys(entries);
            }
            Value::Null | Value::Bool(_) => None,
        };
        if let Some(concealed) = concealed {
            *value = concealed.into();
        }
    }

    fn conceal_keys(&self, entries: &mut moorline_json::Map) {
        for (key, value) in std::mem::take(entries) {
            let concealed = self.masker.index.replace(&key, Sort::Name, CONCEALED);
            entries.insert(concealed.map_or(key, Into::into), value);
        }
    }

    fn concealed(&self, text: &str) -> Option<String> {
        let index = &self.masker.index;
        let has_any = |text: &str| !index.find(text, Sort::Field).is_empty();
        let concealed = index.replace(text, Sort::Field, CONCEALED);
        // A YAML writer folds a long value, which hides it from the search.
        let rest = concealed
            .as_deref()
            .unwrap_or(text)
            .replace(CONCEALED, "\0");
        let unfolded = Vec::from_iter(rest.split_whitespace()).join(" ");
        match has_any(&unfolded) || decoded(text).is_some_and(|it| has_any(&it)) {
            true => Some(CONCEALED.to_owned()),
            false => concealed,
        }
    }
}

fn decoded(text: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(text.replace('\n', "")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn each_text(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Number(number) => visit(&number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| each_text(item, visit)),
        Value::Object(entries) => entries.iter().for_each(|(key, item)| {
            visit(key);
            each_text(item, visit);
        }),
        Value::Null | Value::Bool(_) => {}
    }
}
