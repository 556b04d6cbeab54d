//! Turns files into Kubernetes objects, collecting every problem on the way.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use crate::ejson::SecretsFile;
use crate::helm::{Headers, Templates};
use crate::yaml::{self, Budget, DuplicateKey, Node, Value};
use crate::{Dialect, Document, FileKind, InputError, InputFile, Layout, Source};
use crate::{encoding, export, helm, limits, units};

/// A set of manifests. With any error it is incomplete and must not be deployed.
#[derive(Clone, Default)]
pub struct Loaded {
    pub documents: Vec<Document>,
    pub secrets_files: Vec<SecretsFile>,
    pub errors: Vec<InputError>,
    pub warnings: Vec<InputError>,
    pub layout: Layout,
    /// What it is from, such as the paths that were given.
    pub name: String,
    /// Where the first of its files lies, if it has one on disk.
    pub folder: Option<std::path::PathBuf>,
    /// The values that were encrypted, which no output may show.
    pub decrypted: Vec<String>,
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loaded")
            .field("documents", &self.documents)
            .field("secrets_files", &self.secrets_files)
            .field("errors", &self.errors)
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}

/// What a file's SOPS documents hold.
#[derive(Default)]
pub struct Decrypted {
    /// In order, each with the line of the document that it stands for.
    pub roots: VecDeque<Node>,
    pub values: Vec<String>,
}

impl Decrypted {
    /// The plaintext of the file's next document, or the document itself.
    pub fn next_for(&mut self, root: Node) -> Node {
        let is_next = |next: &mut Node| next.line == root.line && root.get("sops").is_some();
        self.roots.pop_front_if(is_next).unwrap_or(root)
    }
}

pub type Decrypt<'a> = &'a mut dyn FnMut(&InputFile) -> Result<Decrypted, InputError>;

/// Parses the files in order. Templates must have been rendered; EJSON is not decrypted yet.
pub fn parse(files: Vec<InputFile>, dialect: Dialect) -> Loaded {
    parse_with(files, dialect, &mut |_| Ok(Decrypted::default()))
}

/// The same, with each YAML or JSON file offered to `decrypt`.
pub fn parse_with(files: Vec<InputFile>, dialect: Dialect, decrypt: Decrypt<'_>) -> Loaded {
    let mut loader = Loader {
        dialect,
        templates: None,
        loaded: Loaded::default(),
    };
    let mut budget = Budget::default();
    let (triggered, names) = (units::triggered(&files), units::templates_in_use(&files));
    for mut file in files {
        let source = Source::of(&file.name, file.kind);
        file.text = encoding::normalize(file.text);
        match file.kind {
            FileKind::Yaml | FileKind::Json | FileKind::Rendered => {
                let stray = stray_data(&file.text).map(|message| source.problem(message));
                match stray.map_or_else(|| decrypt(&file), Err) {
                    Ok(decrypted) => {
                        let is_on_disk = file.path.is_some_and(|path| path.is_file());
                        loader.add_file((&source, is_on_disk), file.text, decrypted, &mut budget);
                    }
                    Err(problem) => loader.loaded.errors.push(problem),
                }
            }
            FileKind::Erb => loader.refuse(
                &source,
                "ERB template discovered with rendering disabled; add --render, or pipe the output of `render` to `-f -`",
            ),
            FileKind::Unit => match units::document(source.clone(), &file.text, &triggered) {
                Ok(Some(document)) => loader.loaded.documents.push(document),
 Ok(None) => loader.loaded.warnings.extend(units::unused_template(&source, &names)),
 Err(problems) => loader.loaded.errors.extend(problems), }, FileKind::Ejson => loader.add_secrets_file(&file.name, file.text),
        }
    }
    loader.loaded
}

/// Parses what Helm has rendered of a chart, with all its hooks. It may well be nothing.
pub fn parse_chart(
    chart: &Source,
    texts: impl Iterator<Item = String>,
    templates: Templates<'_>,
) -> Loaded {
    let mut loader = Loader {
        dialect: Dialect::Kubectl,
        templates: Some(templates),
        loaded: Loaded::default(),
    };
    let mut budget = Budget::default();
    for text in texts.map(encoding::normalize) {
        loader.add_file((chart, false), text, Decrypted::default(), &mut budget);
    }
    loader.loaded
}

/// Why a large file cannot be manifests. Parsing it to find that out would take many times its size.
pub fn stray_data(text: &str) -> Option<String> {
    let is_stray = text.len() > limits::STRAY_BYTES
        && (text.trim_start().starts_with('[') || !text.contains("apiVersion"));
    is_stray.then(|| {
        format!(
            "holds over {} MiB of data that is not Kubernetes objects; check that this file is meant to be deployed",
            limits::STRAY_BYTES / limits::MIB
        )
    })
}

struct Loader<'a> {
    dialect: Dialect,
    /// Those of the chart that is being loaded.
    templates: Option<Templates<'a>>,
    loaded: Loaded,
}

/// What a typed list such as `PodList` says about items that name no type of their own.
#[derive(Clone, Copy)]
struct ItemType<'a> {
    api_version: &'a str,
    kind: &'a str,
}

impl Loader<'_> {
    fn add_secrets_file(&mut self, name: &str, text: String) {
        match SecretsFile::parse(name, text) {
            Ok((file, duplicates)) => {
                self.warn_of_duplicates(file.source(), &duplicates);
                if file.is_empty() {
                    self.loaded.layout.empty.push(file.source().clone());
                    self.warn(file.source(), "No secrets will be created, because `kubernetes_secrets` is missing or empty");
                }
                self.loaded.secrets_files.push(file);
            }
            Err(problem) => self.loaded.errors.push(problem),
        }
    }

    fn add_file(
        &mut self,
        (file, is_on_disk): (&Source, bool),
        text: String,
        mut decrypted: Decrypted,
        budget: &mut Budget,
    ) {
        let outcomes = |loaded: &Loaded| loaded.documents.len() + loaded.errors.len();
        let before = outcomes(&self.loaded);
        self.loaded.decrypted.append(&mut decrypted.values);
        self.loaded.layout.read_comments(&text);
        let text = Arc::new(text);
        let (headers, templates) = (Headers::of(&text), self.templates);
        self.loaded.layout.is_from_helm |= !headers.is_empty();
        let at = |line| {
            headers
                .source((file, is_on_disk), line, templates)
                .at_line(line)
        };
        let errors_before = self.loaded.errors.len();
        for document in yaml::documents(&text, self.dialect, budget) {
            if self.loaded.errors.len() - errors_before >= limits::ERRORS_IN_A_FILE {
                return self.refuse(file, "has too many errors, and the rest of it is not read");
            }
            match document {
                Ok(document) if let Some(error) = document.run_together() => {
                    let source = at(error.line).at_document(&text, &document, self.dialect);
                    self.refuse(&source.at_line(error.line), error.to_string());
                }
                Err(error) if error.ends_the_run() => {
                    return self.refuse(&at(error.line), error.to_string());
                }
                Ok(document) => {
                    let source = at(document.root.line).at_document(&text, &document, self.dialect);
                    self.warn_of_duplicates(&source, &document.duplicates);
                    self.add(decrypted.next_for(document.root), source, None);
                }
                Err(error) => self.refuse(&at(error.line), error.to_string()),
            }
        }
        if outcomes(&self.loaded) == before && templates.is_none() {
            self.loaded.layout.empty.push(file.clone());
            if self.dialect == Dialect::Kubectl {
                self.warn(file, "holds no objects; check that it was written in full");
            }
        }
    }

    /// Recursion is bounded by the depth limit of the tree.
    fn add(&mut self, node: Node, source: Source, item_type: Option<ItemType<'_>>) {
        let is_scalar = matches!(node.value, Value::Bool(_) | Value::String(_));
        if node.is_blank() && (self.dialect == Dialect::Krane || !is_scalar) {
            return;
        }
        if node.as_mapping().is_none() {
            let advice = match node.value {
                Value::Sequence(_) => "separate objects with `---` lines instead",
                _ => "check that this file is meant to be deployed",
            };
            let found = node.value.description();
            return self.refuse(
                &source,
                format!("Template is not a valid Kubernetes manifest: the document is {found}, not a mapping with apiVersion, kind and metadata; {advice}"),
            );
        }
        if is_list(&node) {
            return self.add_list(node, &source);
        }
        let item_type =
            item_type.filter(|_| node.get("kind").is_none() && node.get("apiVersion").is_none());
        let errors_before = self.loaded.errors.len();
        if item_type.is_none() {
            self.check_type(&node, &source);
        }
        self.check_name(&node, &source);
        if self.dialect == Dialect::Krane {
            self.check_containers(&node, &source);
        }
        if self.loaded.errors.len() > errors_before {
            return;
        }
        let mut body = node.to_json();
        if let (Some(ItemType { api_version, kind }), Some(fields)) =
            (item_type, body.as_object_mut())
        {
            fields.insert("apiVersion".to_owned(), api_version.into());
            fields.insert("kind".to_owned(), kind.into());
        }
        if self.dialect == Dialect::Kubectl
            && self.templates.is_none()
            && let Some(command) = helm::other_command(&body)
        {
            return self.warn(
                &source,
                format!("this hook is for `{command}`, and is left out; to deploy it, remove its helm.sh/hook annotation"),
            );
        }
        export::strip_server_fields(&mut body);
        self.loaded.documents.push(Document { body, source });
    }

    fn add_list(&mut self, list: Node, source: &Source) {
        if self.dialect == Dialect::Krane {
            return self.refuse(
                source,
                format!("{NAME_REQUIRED}, and krane's file rules take no List; write each item as a document of its own, or use --input kubectl"),
            );
        }
        let items = match list.get("items").map(|items| &items.value) {
            Some(Value::Sequence(items)) => items.to_vec(),
            Some(Value::Null) => return,
            _ => {
                return self.refuse(
                    source,
                    "a List needs `items` with a list of objects; add it",
                );
            }
        };
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|key| text_of(&list, key).map(str::to_owned));
        // So that each item's memory serves the next one's JSON.
        drop(list);
        let kind = kind.as_deref().and_then(|kind| kind.strip_suffix("List"));
        let item_type = (api_version.as_deref())
            .zip(kind.filter(|kind| !kind.is_empty()))
            .map(|(api_version, kind)| ItemType { api_version, kind });
        for (index, item) in items.into_iter().enumerate() {
            let source = source.at_item(index, item.line);
            self.add(item, source, item_type);
        }
    }

    fn check_type(&mut self, object: &Node, source: &Source) {
        for (field, example) in [("kind", "Deployment"), ("apiVersion", "apps/v1")] {
            if !self.has_text(object, field, field, source) {
                self.refuse(source, format!("Template is missing required field '{field}'; add it, as in `{field}: {example}`"));
            }
        }
    }

    fn check_name(&mut self, object: &Node, source: &Source) {
        let metadata = object.get("metadata");
        let named = metadata.is_some_and(|metadata| {
            self.has_text(metadata, "name", "metadata.name", source)
                | self.has_text(metadata, "generateName", "metadata.generateName", source)
        });
        if named {
            return;
        }
        let advice = match text_of(object, "kind") {
            Some("Kustomization") => {
                "this file is for kustomize, so give its directory with -k instead"
            }
            _ => "add a name, indented under `metadata`",
        };
        let line = metadata.unwrap_or(object).line;
        self.refuse(&source.at_line(line), format!("{NAME_REQUIRED}; {advice}"));
    }

    fn check_containers(&mut self, object: &Node, source: &Source) {
        let is_pod =
            text_of(object, "kind") == Some("Pod") && text_of(object, "apiVersion") == Some("v1");
        if is_pod
            && object
                .get("spec")
                .and_then(|spec| spec.get("containers"))
                .is_none_or(Node::is_blank)
        {
            self.refuse(
                source,
                "Template is missing required field spec.containers; give the pod a container",
            );
        }
    }

    /// Whether the field is set. One that is set to something other than a string is refused here.
    fn has_text(&mut self, parent: &Node, key: &str, path: &str, source: &Source) -> bool {
        let Some(node) = parent.get(key) else {
            return false;
        };
        match &node.value {
            Value::Null => false,
            Value::String(text) => !text.trim().is_empty(),
            other => {
                let message = format!(
                    "{path} is {}, not a string; put it in quotes",
                    other.description()
                );
                self.refuse(&source.at_line(node.line), message);
                true
            }
        }
    }

    fn warn_of_duplicates(&mut self, file: &Source, duplicates: &[DuplicateKey]) {
        for duplicate in duplicates {
            let message = format!(
                "duplicate key: it is also set on line {}, and only the last counts; remove one of them",
                file.at_line(duplicate.earlier_line).line()
            );
            self.warn(&file.at_line(duplicate.line), message);
        }
    }

    fn refuse(&mut self, source: &Source, message: impl Into<String>) {
        self.loaded.errors.push(source.problem(message));
    }

    fn warn(&mut self, source: &Source, message: impl Into<String>) {
        self.loaded.warnings.push(source.problem(message));
    }
}

const NAME_REQUIRED: &str =
    "Template must specify one of 'metadata.name' or 'metadata.generateName'";

/// A custom kind may end in `List` too; it then has a name, and no objects under `items`.
fn is_list(node: &Node) -> bool {
    match (text_of(node, "kind"), node.get("items")) {
        (Some("List"), _) => true,
        (Some(kind), Some(items)) if kind.ends_with("List") => {
            let is_named = node
                .get("metadata")
                .is_some_and(|metadata| text_of(metadata, "name").is_some());
            !is_named
                || items
                    .as_sequence()
                    .unwrap_or_default()
                    .iter()
                    .any(|item| item.get("metadata").is_some())
        }
        _ => false,
    }
}

fn text_of<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.get(key)?.as_str()
}
