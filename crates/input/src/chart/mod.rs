//! A chart with its values and patches, which can be rendered as often as a deploy needs.

mod complaint;
mod fetching;
mod files;
mod helm;
mod ignoring;
mod requests;
mod words;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use moorline_json::{Value, json};
use moorline_manifest::{
    Dialect, Document, InputError, InputFile, Loaded, Source, decode, parse_chart, yaml,
};
use moorline_object::{Fields, json_for_yaml};
use ring::digest::{Context, SHA256};
use tempfile::TempDir;

use self::fetching::Found;
use self::files::Files;
use self::words::{has_api, has_in_action, has_word};
use crate::patch::Patches;
use crate::values;

pub use self::fetching::Origin;
pub use self::helm::{Place, Turn};

#[derive(Default)]
pub struct Choices {
    /// Weakest first.
    pub values: Vec<InputFile>,
    /// Helm's own, such as `--set=a=b`.
    pub flags: Vec<String>,
    pub patches: Vec<InputFile>,
    pub skips_definitions: bool,
}

/// It has no `Debug`, since its values may be secret.
pub struct Chart {
    pub name: String,
    pub version: String,
    /// The reference, without credentials.
    pub shown: String,
    /// Where it lies, if it is on this machine.
    pub folder: Option<PathBuf>,
    /// The values that were encrypted.
    pub decrypted: Vec<String>,
    found: Found,
    files: Files,
    choices: Choices,
    /// All values files in one, for Helm's stdin.
    values: String,
    patches: Vec<Patches>,
}

#[derive(Clone, Default)]
pub struct Rendering {
    /// Hooks too, and not yet patched.
    pub documents: Vec<Document>,
    pub warnings: Vec<InputError>,
    /// The chart's `metadata` and `defaults`, the user's `values`, and the `notes`.
    pub details: Value,
    /// The paths of the URLs that Helm asked for, among them those of `lookup`. Empty if it does not tell.
    pub requests: Vec<String>,
    /// The API versions that `.Capabilities` lacked, only because a request failed.
    pub unread_apis: Vec<String>,
}

impl Chart {
    /// Fetches it, unless it is on this machine.
    pub fn open(origin: &Origin, choices: Choices) -> Result<Self, Vec<InputError>> {
        let (mut merged, mut decrypted, mut errors) = (json!({}), Vec::new(), Vec::new());
        for file in &choices.values {
            match values::read(&file.name, file.text.clone()) {
                Ok(mut values) => {
                    values
                        .documents
                        .into_iter()
                        .for_each(|it| merge(&mut merged, it));
                    decrypted.append(&mut values.decrypted);
                }
                Err(error) => errors.push(error),
            }
        }
        let patches = choices
            .patches
            .iter()
            .map(|it| Patches::read(&it.name, it.text.clone()));
        let patches =
            Vec::from_iter(patches.filter_map(|it| it.map_err(|more| errors.extend(more)).ok()));
        decrypted.extend(patches.iter().flat_map(|it| it.decrypted.clone()));
        if !errors.is_empty() {
            return Err(errors);
        }
        let shown = moorline_manifest::url::without_credentials(&origin.reference);
        let refusal = |message: String| vec![Source::named(&shown).problem(message)];
        let found = fetching::find(origin).map_err(refusal)?;
        let read = |takes_others| {
            Files::read(&found.path, takes_others)
                .map_err(|error| refusal(format!("cannot be read as a chart: {error}")))
        };
        let (mut files, values) = (read(false)?, json_for_yaml(&merged));
        if may_say(&files, (&choices, &values), &["Files"]) {
            files = read(true)?;
        }
        let (name, version) = describe(&files, &shown)?;
        if let Some(wanted) = origin.version.as_ref().filter(|it| {
            found.is_local && it.trim_start_matches('v') != version.trim_start_matches('v')
        }) {
            return Err(refusal(format!(
                "has version {version}, and --chart-version asks for {wanted}"
            )));
        }
        let folder = found
            .path
            .ancestors()
            .find(|it| it.is_dir())
            .map(Path::to_owned);
        Ok(Self {
            name,
            version,
            shown,
            folder: folder.filter(|_| found.is_local),
            decrypted,
            found,
            files,
            choices,
            values,
            patches,
        })
    }

    /// Equal for the same chart and patches, wherever they lie, and the same `values` of a [`Rendering`].
    /// Release records store it.
    pub fn inputs(&self, values: &Value) -> String {
        self.digest(&[values.to_string().into_bytes()])
    }

    /// The same, for the values as they are given.
    pub fn spelling(&self) -> String {
        let mut parts = vec![self.values.clone().into_bytes()];
        for flag in &self.choices.flags {
            let files = flag
                .strip_prefix("--set-file=")
                .into_iter()
                .flat_map(named_files);
            parts.extend(files.map(|(_, path)| std::fs::read(path).unwrap_or_default()));
            parts.push(flag.clone().into_bytes());
        }
        self.digest(&parts)
    }

    fn digest(&self, values: &[Vec<u8>]) -> String {
        let files = Vec::from_iter(self.files.essence());
        let files = files
            .iter()
            .flat_map(|(path, bytes)| [path.as_bytes(), bytes]);
        let patches = self.choices.patches.iter().map(|it| it.text.as_bytes());
        let mut context = Context::new(&SHA256);
        for part in files.chain(patches).chain(values.iter().map(Vec::as_slice)) {
            context.update(&(part.len() as u64).to_le_bytes());
            context.update(part);
        }
        hex::encode(context.finish())
    }

    /// Whether what it renders depends on nothing but [`Self::spelling`], its turn and chance.
    pub fn is_self_contained(&self) -> bool {
        let ways_out = ["lookup", "Capabilities", "Files"];
        // A date is the same in the renders of one day, and so is not kept as random.
        !may_say(&self.files, (&self.choices, &self.values), &ways_out) && !self.mentions("now")
    }

    pub fn may_have_hooks(&self) -> bool {
        may_say(&self.files, (&self.choices, &self.values), &["hook"])
    }

    pub fn skips_definitions(&self) -> bool {
        self.choices.skips_definitions
    }

    /// The digest of its archive, which is put into the cache.
    pub fn pin(&self) -> Result<String, InputError> {
        fetching::keep(&self.found.path)
            .map_err(|message| Source::named(&self.shown).problem(message))
    }

    /// Whether an action has this word: in a template, or in a file or value that `tpl` may run.
    pub fn mentions(&self, word: &str) -> bool {
        texts(&self.files, (&self.choices, &self.values)).any(|text| has_in_action(text, word))
    }

    /// Whether a template or a value has this API group or version.
    pub fn names_api(&self, api: &str) -> bool {
        texts(&self.files, (&self.choices, &self.values)).any(|text| has_api(text, api))
    }

    /// With the cluster's answers to `lookup`, and its capabilities.
    pub fn render(&self, place: &Place, turn: Turn) -> Result<Rendering, Vec<InputError>> {
        let input = (&*self.found.path, &self.choices.flags[..], &*self.values);
        let may_look_up = self.mentions("lookup");
        let release = helm::upgrade(input, place, turn, self.files.is_small(), may_look_up)
            .map_err(|said| self.complaint(&said))?;
        let hooks = release
            .hooks
            .iter()
            .map(|it| format!("---\n# Source: {}\n{}", it.path, it.manifest));
        let details = json!({
            "metadata": release.chart.metadata,
            "defaults": release.chart.values,
            "values": release.config,
            "notes": release.info.notes,
        });
        let rendering = self.parse([release.manifest].into_iter().chain(hooks), &release.said)?;
        Ok(Rendering {
            details,
            requests: release.requests,
            unread_apis: release.unread_apis,
            ..rendering
        })
    }

    /// Without a cluster. `flags` are for `helm template`.
    pub fn render_offline(
        &self,
        place: &Place,
        flags: &[String],
    ) -> Result<Rendering, Vec<InputError>> {
        let flags = [&self.choices.flags, flags].concat();
        let printed = helm::template((&self.found.path, &flags, &self.values), place);
        let (text, said) = printed.map_err(|said| self.complaint(&said))?;
        self.parse([text].into_iter(), &said)
    }

    /// What is in `crds/`, its own and that of each subchart that the values enable.
    ///
    /// Only `helm template` tells which those are, and it fails on templates that need a cluster.
    pub fn definitions(&self, place: &Place) -> Result<Vec<Document>, Vec<InputError>> {
        if self.choices.skips_definitions || !self.files.has_definitions() {
            return Ok(Vec::new());
        }
        let folder =
            TempDir::new().and_then(|it| self.files.write_skeleton(it.path()).map(|()| it));
        let folder = folder
            .map_err(|error| self.complaint(&format!("cannot write a temporary copy: {error}")))?;
        let flags = [&self.choices.flags[..], &["--include-crds".to_owned()]].concat();
        let printed = helm::template((folder.path(), &flags, &self.values), place);
        let (text, _) = printed.map_err(|said| self.complaint(&said))?;
        let mut documents = self.parse([text].into_iter(), "")?.documents;
        // A subchart that is used twice brings them twice, and Helm takes the first.
        let mut seen = std::collections::BTreeSet::new();
        documents
            .retain(|it| seen.insert((it.body["kind"].to_string(), it.body.name().to_owned())));
        Ok(documents)
    }

    pub fn patch(&self, documents: &mut Vec<Document>, home: &str) -> Vec<InputError> {
        self.patches
            .iter()
            .flat_map(|it| it.apply(documents, home))
            .collect()
    }

    fn parse(
        &self,
        texts: impl Iterator<Item = String>,
        said: &str,
    ) -> Result<Rendering, Vec<InputError>> {
        let source = Source::named(&self.shown);
        let template = |name: &str| {
            let text = self.files.all.get(below_chart(name));
            (
                self.path_of(name),
                text.map(|it| Arc::from(String::from_utf8_lossy(it))),
            )
        };
        let Loaded {
            documents,
            errors,
            mut warnings,
            ..
        } = parse_chart(&source, texts, &template);
        warnings.extend(complaint::warnings(said).map(|it| source.problem(it)));
        match errors.is_empty() {
            true => Ok(Rendering {
                documents,
                warnings,
                ..Rendering::default()
            }),
            false => Err(errors),
        }
    }

    /// A file of a folder is shown by the path that opens it.
    fn path_of(&self, name: &str) -> String {
        match self.found.path.is_dir() {
            true => format!("{}/{}", self.shown.trim_end_matches('/'), below_chart(name)),
            false => format!("{}/{}", self.name, below_chart(name)),
        }
    }

    fn complaint(&self, said: &str) -> Vec<InputError> {
        let complaint::Complaint {
            file,
            is_of_output,
            mut message,
            values,
        } = complaint::read(said);
        for keys in values {
            let set_in = |file: &InputFile| {
                let documents = yaml::parse(&file.text, Dialect::Kubectl).ok()?;
                let find = |it: &yaml::Document| {
                    Some(
                        keys.iter()
                            .try_fold(&it.root, |node, key| node.get(key))?
                            .line,
                    )
                };
                Some(format!(
                    "\n{} is set at {}:{}",
                    keys.join("."),
                    file.name,
                    documents.iter().rev().find_map(find)?
                ))
            };
            message.extend(self.choices.values.iter().rev().find_map(set_in));
        }
        let source = file.map_or(Source::named(&self.shown), |(name, line)| {
            let remark = if is_of_output { " (rendered)" } else { "" };
            Source::named(&(self.path_of(&name) + remark)).at_line(line)
        });
        vec![source.problem(message)]
    }
}

/// All that can be a template. Values count too, since `tpl` runs them.
fn texts<'a>(
    files: &'a Files,
    (choices, values): (&'a Choices, &'a String),
) -> impl Iterator<Item = &'a [u8]> {
    let given = choices.flags.iter().chain([values]).map(String::as_bytes);
    files.besides_definitions().chain(given)
}

/// False only if no template can have one of these words.
fn may_say(files: &Files, given: (&Choices, &String), words: &[&str]) -> bool {
    texts(files, given).any(|text| {
        text.starts_with(b"--set-file") || words.iter().any(|word| has_word(text, word))
    })
}

fn below_chart(name: &str) -> &str {
    name.split_once('/').map_or(name, |(_, rest)| rest)
}

/// The keys and paths of one `--set-file`.
pub fn named_files(pairs: &str) -> impl Iterator<Item = (&str, &str)> {
    pairs.split(',').filter_map(|pair| pair.split_once('='))
}

/// Its name and its version.
fn describe(files: &Files, shown: &str) -> Result<(String, String), Vec<InputError>> {
    let Some(bytes) = files.all.get("Chart.yaml") else {
        let message = "has no Chart.yaml, so it is no chart; give manifests with -f, and a kustomization with -k";
        return Err(vec![Source::named(shown).problem(message)]);
    };
    let at = |line, message: String| {
        vec![
            Source::named(&format!("{shown}/Chart.yaml"))
                .at_line(line)
                .problem(message),
        ]
    };
    let text = decode(bytes).map_err(|error| at(error.line, error.to_string()))?;
    let documents =
        yaml::parse(&text, Dialect::Kubectl).map_err(|error| at(error.line, error.to_string()))?;
    let field = |key: &str| {
        let value = documents
            .iter()
            .find_map(|it| it.root.get(key))
            .map(yaml::Node::to_json);
        let text = value.map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
        text.ok_or_else(|| at(0, format!("it has no `{key}`")))
    };
    Ok((field("name")?, field("version")?))
}

/// As Helm joins values files: maps by their keys, and all else whole.
fn merge(values: &mut Value, stronger: Value) {
    match (values, stronger) {
        (Value::Object(values), Value::Object(stronger)) => {
            for (key, value) in stronger {
                merge(values.slot(key), value);
            }
        }
        (values, stronger) => *values = stronger,
    }
}
