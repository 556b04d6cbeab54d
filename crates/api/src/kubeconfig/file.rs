//! Reads and merges kubeconfig files as kubectl does. An entry has to be valid only if it is used.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use moorline_json::{Value, from_value};
use moorline_manifest::{Dialect, decode, yaml};
use serde::de::DeserializeOwned;

const LARGEST_MIB: u64 = 32;
const PATHS: [&str; 4] = [
    "certificate-authority",
    "client-certificate",
    "client-key",
    "tokenFile",
];
const SWITCHES: [&str; 3] = [
    "disable-compression",
    "insecure-skip-tls-verify",
    "provideClusterInfo",
];

/// It holds credentials, so it has no `Debug`.
#[derive(Default)]
pub(crate) struct Kubeconfig {
    pub(crate) current_context: Option<String>,
    /// By their sort, such as `user`, and their name; each with the file that it is from.
    entries: BTreeMap<(&'static str, String), (Value, PathBuf)>,
}

impl Kubeconfig {
    pub(crate) fn add_file(&mut self, path: &Path) -> Result<(), String> {
        let mut documents = parse(&read(path)?)?.into_iter();
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        documents.try_for_each(|document| self.add(document, &path))
    }

    pub(super) fn file_of(&self, sort: &'static str, name: &str) -> Option<&Path> {
        Some(&self.entries.get(&(sort, name.to_owned()))?.1)
    }

    /// What is there already wins.
    pub(crate) fn add(&mut self, mut document: Value, path: &Path) -> Result<(), String> {
        if !document.is_object() && !document.is_null() {
            return Err("it is not a valid kubeconfig".to_owned());
        }
        tidy("", &mut document, path.parent().unwrap_or(path));
        let current = document["current-context"].as_str().map(str::to_owned);
        self.current_context = self.current_context.take().or(current);
        for sort in ["cluster", "context", "user"] {
            let entries = match &document[format!("{sort}s")] {
                Value::Null => continue,
                Value::Array(entries) => entries,
                _ => return Err(format!("`{sort}s` is not a list")),
            };
            for entry in entries {
                let name = entry["name"].as_str().unwrap_or_default().to_owned();
                let found = (entry[sort].clone(), path.to_owned());
                self.entries.entry((sort, name)).or_insert(found);
            }
        }
        Ok(())
    }

    pub(crate) fn contexts(&self) -> impl Iterator<Item = &str> {
        let contexts = self.entries.keys().filter(|(sort, _)| *sort == "context");
        contexts.map(|(_, name)| name.as_str())
    }

    /// The `cluster`, `context` or `user` of this name.
    pub(crate) fn get<T: DeserializeOwned>(
        &self,
        sort: &'static str,
        name: &str,
    ) -> Result<Option<T>, String> {
        let Some((entry, file)) = self.entries.get(&(sort, name.to_owned())) else {
            return Ok(None);
        };
        let file = file.display();
        from_value(entry).map_err(|_| {
            format!("the {sort} {name} in {file} has a value that is not valid in a kubeconfig, or lacks one that it needs")
        })
    }
}

pub(super) fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let limit = LARGEST_MIB << 20;
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("it cannot be read: {error}"))?;
    if bytes.len() as u64 > limit {
        return Err(format!("it is larger than the limit of {LARGEST_MIB} MiB"));
    }
    decode(&bytes).map_err(|error| format!("line {}: {error}", error.line))
}

/// An error never quotes the text, since any line can hold a key.
pub(crate) fn parse(text: &str) -> Result<Vec<Value>, String> {
    let documents = yaml::parse(text, Dialect::Kubectl)
        .map_err(|error| format!("line {}: {error}", error.line))?;
    Ok(documents
        .iter()
        .map(|document| document.root.to_json())
        .collect())
}

/// kubectl reads a null or an empty string as unset, lets base64 run over several lines, and finds
/// paths from the file's folder.
fn tidy(key: &str, value: &mut Value, folder: &Path) {
    match value {
        // These are a plugin's own.
        _ if key == "extension" => {}
        Value::Object(map) => {
            map.retain(|key, value| !value.is_null() && (value != "" || key == "value"));
            map.iter_mut()
                .for_each(|(key, value)| tidy(key, value, folder));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| tidy("", item, folder)),
        Value::String(text) if key.ends_with("-data") => text.retain(|c| !c.is_whitespace()),
        // A bare command is looked up on the PATH.
        Value::String(text)
            if PATHS.contains(&key) || (key == "command" && text.contains(MAIN_SEPARATOR)) =>
        {
            *text = folder.join(&*text).to_string_lossy().into();
        }
        Value::Number(_) | Value::Bool(_) if !SWITCHES.contains(&key) => {
            *value = value.to_string().into();
        }
        _ => {}
    }
}
