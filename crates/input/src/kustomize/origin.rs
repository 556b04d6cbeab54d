//! Gives each built object the place that it came from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use moorline_json::Value;
use moorline_manifest::yaml::{self, Node};
use moorline_manifest::{Dialect, Document, Source};
use moorline_object::{Fields, fields};

use super::tool::Built;
use super::tree::{Entry, Text, Tree, tidy};

const ANNOTATION: &str = "config.kubernetes.io/origin";

/// A kind, a name and a place.
type Object = (String, String, Source);

pub(super) fn trace(documents: &mut [Document], tree: &Tree, built: &Built, fallback: &Source) {
    let mut tracer = Tracer {
        tree,
        patches: tree
            .entries()
            .filter_map(Entry::patch)
            .flat_map(Text::objects)
            .collect(),
        files: HashMap::new(),
    };
    for Document { body, source } in documents {
        let origin = yaml::parse(body.annotation(ANNOTATION).text(), Dialect::Kubectl);
        let origin = origin.unwrap_or_default().pop();
        let found = origin.and_then(|origin| tracer.place(body, &origin.root, &built.base));
        *source = found.unwrap_or_else(|| fallback.clone());
        if built.is_traced {
            fields::remove(body, &["metadata", "annotations", ANNOTATION]);
            if body["metadata"]["annotations"]
                .as_object()
                .is_some_and(|it| it.is_empty())
            {
                fields::remove(body, &["metadata", "annotations"]);
            }
        }
    }
}

struct Tracer<'a> {
    tree: &'a Tree,
    patches: Vec<Object>,
    files: HashMap<PathBuf, Vec<Object>>,
}

impl Tracer<'_> {
    fn place(&mut self, body: &Value, origin: &Node, base: &Path) -> Option<Source> {
        let text = |key| origin.get(key)?.as_str();
        let written = text("path").or(text("configuredIn"))?;
        if let Some(repository) = text("repo") {
            // A login may stand before the host.
            let repository = repository.rsplit('@').next().unwrap_or_default();
            return Some(Source::named(&format!("{repository}/{written}")));
        }
        let path = tidy(&base.join(written));
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        let whole = Source::named(&self.tree.shown(&real));
        if let Some(layer) = self.tree.layers.iter().find(|it| it.file.path == real) {
            let field = format!("{}Generator", body["kind"].text());
            let named = layer.entries.iter().filter(|entry| {
                entry.field.eq_ignore_ascii_case(&field) && body.name().contains(&entry.written)
            });
            let entry = named.max_by_key(|entry| entry.written.len());
            return Some(whole.at_line(entry.map_or(0, |entry| entry.line)));
        }
        let objects = self.files.entry(real).or_insert_with_key(|path| {
            let mut files = self.tree.entries().filter_map(|entry| entry.file.as_ref());
            files
                .find(|it| it.path == *path)
                .map(Text::objects)
                .unwrap_or_default()
        });
        // Overlays add to a name at both ends.
        let may_be =
            |(kind, name, _): &&Object| body["kind"] == *kind && body.name().contains(name);
        let Some((_, name, source)) = objects.iter().filter(may_be).max_by_key(|it| it.1.len())
        else {
            return Some(whole);
        };
        let mut source = source.clone();
        let patches = self.patches.iter().filter(may_be);
        for (.., patch) in patches.filter(|patch| patch.1.contains(name)) {
            source.patched_by(patch);
        }
        Some(source)
    }
}
