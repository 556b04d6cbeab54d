//! Decrypts what kustomize has built from SOPS files.
//!
//! kustomize reads only files, so it is given the ciphertext. Each encrypted value in its output is then
//! looked up in the file that it came from, whose MAC is checked there.

use std::collections::{BTreeSet, HashMap};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use moorline_json::Value;
use moorline_manifest::yaml::Node;
use moorline_manifest::{Document, InputError, Loaded};
use moorline_object::{Fields, fields};

use super::tree::{Text, Tree};
use crate::sops::{self, Keys, Plain, encrypted_values};

#[derive(Default)]
struct Plaintexts {
    values: HashMap<String, Plain>,
    /// By the encrypted text.
    files: HashMap<String, Vec<u8>>,
}

/// A value that no local file has stays encrypted, and is refused with the rest of the set's faults.
pub(super) fn decrypt(loaded: &mut Loaded, tree: &Tree, keys: &mut Keys) {
    let files = tree.entries().filter_map(|entry| entry.file.as_ref());
    let homes: HashMap<&str, &Text> = files
        .flat_map(|file| encrypted_values(&file.text).map(move |value| (value, file)))
        .collect();
    let (mut plain, mut tried, mut failed) =
        (Plaintexts::default(), BTreeSet::new(), BTreeSet::new());
    loaded.documents.retain_mut(|document| {
        if stays_encrypted(&document.body) {
            return true;
        }
        let mut needed = Vec::new();
        each_text(&document.body, &mut |text| {
            needed.extend(encrypted_values(text).filter_map(|it| homes.get(it).copied()))
        });
        for file in needed.iter().filter(|file| tried.insert(&file.path)) {
            match sops::whole_file(keys, file.source.file(), &file.text) {
                Ok((opened, content)) => {
                    plain.values.extend(opened.plaintexts);
                    plain.files.insert(file.text.to_string(), content);
                    loaded.decrypted.extend(opened.secrets);
                }
                Err(error) => {
                    failed.insert(&file.path);
                    loaded.errors.push(error);
                }
            }
        }
        if !needed.is_empty() {
            plain.restore(&mut document.body);
        }
        if let Err(error) = open_embedded(document, keys, &homes, &mut loaded.decrypted) {
            loaded.errors.push(error);
            return false;
        }
        !needed.iter().any(|file| failed.contains(&file.path))
    });
}

/// Flux also decrypts a Secret's value that is a whole SOPS file, which has its own MAC.
fn open_embedded(
    Document { body, source }: &mut Document,
    keys: &mut Keys,
    homes: &HashMap<&str, &Text>,
    decrypted: &mut Vec<String>,
) -> Result<(), InputError> {
    let is_secret = body["kind"] == "Secret";
    let data = body.get_mut("data").and_then(Value::as_object_mut);
    for (key, value) in data.filter(|_| is_secret).into_iter().flatten() {
        let is_embedded = |text: &String| encrypted_values(text).any(|it| !homes.contains_key(it));
        let Some(text) = decoded(value.text()).filter(is_embedded) else {
            continue;
        };
        let (opened, content) = sops::whole_file(keys, key, &text).map_err(|error| {
            let place = source.at_field(&format!("data[{key}]"));
            place.problem(format!("in the file under data[{key}]: {}", error.message))
        })?;
        decrypted.extend(opened.secrets);
        *value = BASE64_STANDARD.encode(content).into();
    }
    Ok(())
}

fn stays_encrypted(body: &Value) -> bool {
    body["kind"] == "SopsSecret" || body.annotation(sops::KEEP_ENCRYPTED) == "true"
}

/// kustomize would pass over such an object in silence when it patches, and panics when it renames.
pub(super) fn refuse_hidden_identity(tree: &Tree) -> Result<(), InputError> {
    let is_encrypted = |text: &str| encrypted_values(text).next().is_some();
    let entries = tree.entries().filter(|it| !it.field.ends_with("Generator"));
    let files = entries.filter_map(|entry| entry.file.as_ref());
    let mut objects = files
        .filter(|file| is_encrypted(&file.text))
        .flat_map(Text::objects);
    match objects.find(|(kind, name, _)| is_encrypted(kind) || is_encrypted(name)) {
        Some((.., source)) => Err(source.problem(
            "its kind or name is encrypted, so kustomize cannot work on it; encrypt the file with --encrypted-regex '^(data|stringData)$', or give it with -f beside -k",
        )),
        None => Ok(()),
    }
}

impl Plaintexts {
    fn restore(&self, body: &mut Value) {
        if body["sops"]["mac"].is_string() {
            fields::remove(body, &["sops"]);
        }
        let is_secret = body["kind"] == "Secret";
        if is_secret || body["kind"] == "ConfigMap" {
            self.restore_generated(body, is_secret);
        }
        self.restore_values(body);
    }

    /// A generator takes whole files and the lines of env files, and encodes them for a Secret.
    fn restore_generated(&self, body: &mut Value, is_secret: bool) {
        let Some(data) = body.get_mut("data").and_then(Value::as_object_mut) else {
            return;
        };
        if data.contains_key("sops_mac") {
            data.retain(|key, _| !key.starts_with("sops_"));
        }
        let mut binary = Vec::new();
        data.retain(|key, value| {
            let text = match is_secret {
                true => decoded(value.text()).unwrap_or_default(),
                false => value.text().to_owned(),
            };
            let text = text.replace("\r\n", "\n");
            let file = self.files.get(text.trim_start_matches('\u{feff}')).cloned();
            let Some(bytes) = file.or_else(|| self.values.get(&text).map(Plain::bytes)) else {
                return true;
            };
            match str::from_utf8(&bytes) {
                _ if is_secret => *value = BASE64_STANDARD.encode(bytes).into(),
                Ok(text) => *value = text.into(),
                Err(_) => {
                    binary.push((key.clone(), BASE64_STANDARD.encode(bytes)));
                    return false;
                }
            }
            true
        });
        for (key, encoded) in binary {
            fields::set(body, &["binaryData", &key], encoded.into());
        }
    }

    fn restore_values(&self, value: &mut Value) {
        match value {
            Value::Object(entries) => entries.values_mut().for_each(|it| self.restore_values(it)),
            Value::Array(items) => {
                items.retain(|item| !sops::is_comment(item.text()));
                items.iter_mut().for_each(|it| self.restore_values(it));
            }
            Value::String(text) => match self.values.get(text.as_str()) {
                Some(Plain::Scalar(plain)) => {
                    *value = Node {
                        line: 0,
                        value: plain.clone(),
                    }
                    .to_json()
                }
                // A replacement can put it within a text.
                _ => {
                    let known =
                        encrypted_values(text).filter_map(|it| self.values.get_key_value(it));
                    for (sealed, plain) in Vec::from_iter(known) {
                        *text = text
                            .replace(sealed, &String::from_utf8_lossy(&plain.bytes()))
                            .into();
                    }
                }
            },
            _ => {}
        }
    }
}

fn decoded(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text.replace('\n', "")).ok()?).ok()
}

fn each_text(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => visit(decoded(text).as_deref().unwrap_or(text)),
        Value::Array(items) => items.iter().for_each(|item| each_text(item, visit)),
        Value::Object(entries) => entries.values().for_each(|item| each_text(item, visit)),
        _ => {}
    }
}
