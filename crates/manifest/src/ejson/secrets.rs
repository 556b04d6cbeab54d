//! The Kubernetes Secrets that a `secrets.ejson` describes.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use moorline_json::json;

use super::{Error, PrivateKey, file};
use crate::yaml::{self, DuplicateKey, Node};
use crate::{Document, InputError, Source};

const SECRETS: &str = "kubernetes_secrets";

/// A well-formed file that is not decrypted yet. `Debug` hides the text.
#[derive(Clone)]
pub struct SecretsFile {
    source: Source,
    text: String,
    public_key: String,
    is_empty: bool,
}

impl SecretsFile {
    pub(crate) fn parse(name: &str, text: String) -> Result<(Self, Vec<DuplicateKey>), InputError> {
        let source = Source::of(name, crate::FileKind::Ejson);
        let yaml::Document {
            root, duplicates, ..
        } = file::parse(&text).map_err(|error| located(&source, &error))?;
        let public_key = file::recipient(&root)
            .map_err(|error| located(&source, &error))?
            .0
            .to_owned();
        let secrets = root.get(SECRETS).filter(|secrets| !secrets.is_blank());
        if let Some(secrets) = secrets.filter(|secrets| secrets.as_mapping().is_none()) {
            return Err(failure(
                &source.at_line(secrets.line),
                format_args!("`{SECRETS}` must map names to secrets; make it an object"),
            ));
        }
        Ok((
            Self {
                source,
                public_key,
                is_empty: secrets.is_none(),
                text,
            },
            duplicates,
        ))
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    /// In hex, as the file spells it.
    pub fn public_key(&self) -> &str {
        &self.public_key
    }

    /// Whether the file describes no Secrets, and so needs no key.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Decrypts the file into Secrets without a namespace, in the order written.
    pub fn secrets(
        &self,
        key: &PrivateKey,
        selector_labels: &BTreeMap<String, String>,
    ) -> Result<Vec<Document>, Vec<InputError>> {
        if self.is_empty {
            return Ok(Vec::new());
        }
        let locate = |error: Error| located(&self.source, &error);
        key.check_belongs_to(&self.public_key)
            .map_err(|error| vec![locate(error)])?;
        let plaintext = file::decrypt_values(&self.text, key)
            .map_err(|errors| errors.into_iter().map(locate).collect::<Vec<_>>())?;
        let root = file::parse(&plaintext)
            .map_err(|error| vec![locate(error)])?
            .root;
        let (mut documents, mut problems) = (Vec::new(), Vec::new());
        for (name, spec) in root
            .get(SECRETS)
            .and_then(Node::as_mapping)
            .unwrap_or_default()
        {
            match secret(name, spec, selector_labels, self.source.at_line(spec.line)) {
                Ok(document) => documents.push(document),
                Err(found) => problems.extend(found),
            }
        }
        if problems.is_empty() {
            Ok(documents)
        } else {
            Err(problems)
        }
    }
}

impl fmt::Debug for SecretsFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretsFile")
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}

fn secret(
    name: &str,
    spec: &Node,
    selector_labels: &BTreeMap<String, String>,
    source: Source,
) -> Result<Document, Vec<InputError>> {
    let mut problems = Vec::new();
    let present = |key| spec.get(key).filter(|node| !node.is_blank());
    let incomplete = |what| {
        failure(
            &source,
            format_args!("Ejson incomplete for secret {name}: {what}"),
        )
    };
    let invalid = |line, what| {
        failure(
            &source.at_line(line),
            format_args!("Data for secret {name} was invalid: {what}"),
        )
    };

    let secret_type = present("_type").and_then(Node::as_str);
    if secret_type.is_none() {
        problems.push(incomplete(
            "secret type unspecified; add `\"_type\": \"Opaque\"` or another type",
        ));
    }
    let mut data = moorline_json::Map::new();
    match present("data").map(|data| (data.line, data.as_mapping())) {
        None => problems.push(incomplete("no data provided; add a `data` object")),
        Some((line, None)) => problems.push(invalid(
            line,
            "only key-value pairs are permitted; make `data` an object",
        )),
        Some((_, Some(entries))) => {
            for (key, value) in entries {
                match value.as_str() {
                    Some(text) => data.insert(key.strip_prefix('_').unwrap_or(key).to_owned(), STANDARD.encode(text).into()),
                    None => problems.push(invalid(value.line, "only key-value pairs are permitted, with strings as values; put this one in quotes")),
                }
            }
        }
    }
    if !problems.is_empty() {
        return Err(problems);
    }

    let mut labels = selector_labels.clone();
    if is_label_value(name) {
        labels
            .entry("name".to_owned())
            .or_insert_with(|| name.to_owned());
    }
    let metadata = if labels.is_empty() {
        json!({"name": name})
    } else {
        json!({"name": name, "labels": labels})
    };
    let body = json!({"apiVersion": "v1", "kind": "Secret", "type": secret_type, "metadata": metadata, "data": data});
    Ok(Document { body, source })
}

fn is_label_value(text: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text
            .chars()
            .all(|character| is_alphanumeric(character) || "-_.".contains(character))
}

fn located(file: &Source, error: &Error) -> InputError {
    failure(&file.at_line(error.line().unwrap_or(0)), error)
}

fn failure(source: &Source, cause: impl fmt::Display) -> InputError {
    source.problem(format!(
        "Generation of Kubernetes secrets from ejson failed: {cause}"
    ))
}
