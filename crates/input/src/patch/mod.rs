//! Strategic merge patches, which change rendered objects by kind and name.

mod keys;
mod merge;

use std::sync::Arc;

use moorline_json::Value;
use moorline_manifest::yaml::{self, Node};
use moorline_manifest::{Dialect, Document, InputError, Source, decode};
use moorline_object::{Fields, GroupKind, fields, kinds};

use crate::sops::{self, Keys};
use merge::Merger;

/// The patches of one file. It has no `Debug`, since any of it may be secret.
pub struct Patches {
    patches: Vec<Patch>,
    /// The values that were encrypted.
    pub decrypted: Vec<String>,
}

struct Patch {
    source: Source,
    root: Node,
    kind: String,
    name: String,
    group: Option<String>,
    namespace: Option<String>,
}

/// How many objects of its kind are named when a patch matches none.
const SUGGESTIONS: usize = 5;

impl Patches {
    /// Reads YAML or JSON, and decrypts it if it is a SOPS file.
    pub fn read(name: &str, text: String) -> Result<Self, Vec<InputError>> {
        let source = Source::named(name);
        let at = |line, message: String| source.at_line(line).problem(message);
        let text =
            decode(text.as_bytes()).map_err(|error| vec![at(error.line, error.to_string())])?;
        let text = Arc::new(text);
        let documents = yaml::parse(&text, Dialect::Kubectl)
            .map_err(|error| vec![at(error.line, error.to_string())])?;
        let mut decrypted = sops::documents(&mut Keys::default(), name, &text, false)
            .map_err(|error| vec![error])?;
        let (mut patches, mut errors) = (Vec::new(), Vec::new());
        for document in documents {
            if let Some(error) = document.run_together() {
                errors.push(at(error.line, error.to_string()));
                continue;
            }
            errors.extend(document.duplicates.iter().map(|twice| {
                at(
                    twice.line,
                    format!(
                        "this key is on line {} too; keep one of them",
                        twice.earlier_line
                    ),
                )
            }));
            let place = source.at_document(&text, &document, Dialect::Kubectl);
            let root = decrypted.next_for(document.root);
            let line = root.line;
            if !root.is_blank() {
                match Patch::of(root, place) {
                    Ok(patch) => patches.push(patch),
                    Err(message) => errors.push(at(line, message.to_owned())),
                }
            }
        }
        if patches.is_empty() && errors.is_empty() {
            errors.push(source.problem("holds no patch; check that it was written in full"));
        }
        match errors.is_empty() {
            true => Ok(Self {
                patches,
                decrypted: decrypted.values,
            }),
            false => Err(errors),
        }
    }

    /// Applies each patch, in order, to every object that it names. `home` is the namespace of those
    /// that name none.
    pub fn apply(&self, documents: &mut Vec<Document>, home: &str) -> Vec<InputError> {
        let mut errors = Vec::new();
        for patch in &self.patches {
            if !documents.iter().any(|it| patch.names(&it.body, home)) {
                errors.push(patch.source.problem(patch.unmatched(documents, home)));
            }
            documents.retain_mut(|Document { body, source }| {
                if !patch.names(body, home) {
                    return true;
                }
                source.patched_by(&patch.source);
                match patch.applied_to(body) {
                    Ok(Some(patched)) => *body = patched,
                    Ok(None) => return false,
                    Err((line, message)) => {
                        errors.push(patch.source.at_line(line).problem(message))
                    }
                }
                true
            });
        }
        errors
    }
}

impl Patch {
    fn of(root: Node, source: Source) -> Result<Self, &'static str> {
        if root.as_sequence().is_some() {
            return Err(
                "this is a list, as in a JSON patch; write a part of the object instead, with its kind and metadata.name",
            );
        }
        let text = |node: Option<&Node>, key| Some(node?.get(key)?.as_str()?.to_owned());
        let metadata = root.get("metadata");
        let (Some(kind), Some(name)) = (text(Some(&root), "kind"), text(metadata, "name")) else {
            return Err(
                "a patch needs `kind` and `metadata.name` as strings, to say which object it changes",
            );
        };
        let group = |version: String| version.rsplit_once('/').unwrap_or_default().0.to_owned();
        Ok(Self {
            kind,
            name,
            group: text(Some(&root), "apiVersion").map(group),
            namespace: text(metadata, "namespace"),
            root,
            source,
        })
    }

    fn names(&self, object: &Value, home: &str) -> bool {
        object["kind"] == *self.kind
            && object.name() == self.name
            && (self.group.as_ref()).is_none_or(|group| *group == GroupKind::of(object).group)
            && (self.namespace.as_ref()).is_none_or(|it| it == namespace_of(object, home))
    }

    fn applied_to(&self, object: &Value) -> Result<Option<Value>, merge::Mistake> {
        let merger = Merger {
            kind: &self.kind,
            is_custom: kinds::is_custom(&GroupKind::of(object).group),
        };
        let mut patched = merger.merge(object.clone(), &self.root, &mut Vec::new())?;
        // What found the object does not change it.
        for path in [&["apiVersion"][..], &["metadata", "namespace"]] {
            let original = path.iter().try_fold(object, |value, key| value.get(key));
            match (&mut patched, original) {
                (Some(patched), Some(original)) => fields::set(patched, path, original.clone()),
                (Some(patched), None) => drop(fields::remove(patched, path)),
                (None, _) => {}
            }
        }
        match &patched {
            Some(patched) if patched.name() != self.name => {
                Err((self.root.line, "this would delete the metadata; to delete the object, put `$patch: delete` beside `kind`".to_owned()))
            }
            _ => Ok(patched),
        }
    }

    fn unmatched(&self, documents: &[Document], home: &str) -> String {
        let (kind, name) = (&self.kind, &self.name);
        let bodies = documents.iter().map(|document| &document.body);
        let alike =
            Vec::from_iter(bodies.filter(|it| it["kind"].text().eq_ignore_ascii_case(kind)));
        let advice = match alike.iter().find(|it| it.name() == name) {
            Some(it) => format!(
                "that object has kind {}, apiVersion {} and namespace {}",
                it["kind"].text(),
                it["apiVersion"].text(),
                namespace_of(it, home)
            ),
            None if alike.is_empty() => format!("there is no {kind}"),
            None => {
                let names = Vec::from_iter(alike.iter().take(SUGGESTIONS).map(|it| it.name()));
                let more = if alike.len() > SUGGESTIONS {
                    " and more"
                } else {
                    ""
                };
                format!("that kind has {}{more}", names.join(", "))
            }
        };
        format!("the patch for {kind}/{name} matches no object: {advice}; correct it, or remove it")
    }
}

fn namespace_of<'a>(object: &'a Value, home: &'a str) -> &'a str {
    let named = object["metadata"]["namespace"].as_str();
    named.filter(|name| !name.is_empty()).unwrap_or(home)
}
