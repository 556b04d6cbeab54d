//! Renders one file: picks the engine, and checks the result.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use moorline_manifest::limits::INPUT_BYTES;
use moorline_manifest::{Dialect, FileKind, InputFile, yaml};
use parking_lot::Mutex;

use crate::bindings::{self, Entries};
use crate::builtin::{self, Refusal};
use crate::random::hex_digits;
use crate::sources::{self, Sources, Template};
use crate::{Bindings, RenderError, SystemRuby};

/// Room for the parser's and the evaluator's deepest recursion. Only what is used gets memory.
const STACK_BYTES: usize = 512 << 20;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub bindings: Bindings,
    pub current_sha: Option<String>,
    pub partials_dir: Option<PathBuf>,
    /// Becomes `deployment_id` as it is.
    pub task_id: Option<String>,
}

/// Renders the files of one run, which share a `deployment_id` and the methods that they define.
pub struct Renderer {
    /// Or why there is no `deployment_id`, which only a template needs.
    variables: Result<Entries, String>,
    partials_dir: Option<PathBuf>,
    ruby: SystemRuby,
    helpers: Mutex<Vec<Arc<Template>>>,
    rendered_bytes: AtomicUsize,
}

/// `Debug` hides the text.
#[derive(Clone)]
pub struct Rendered {
    /// As evaluated.
    pub text: String,
    pub engine: Engine,
    needs_marker: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Engine {
    /// The file is no template.
    None,
    BuiltIn,
    /// `because` names the file, line and construct that the built-in evaluator lacks.
    Ruby {
        because: String,
    },
}

impl Renderer {
    pub fn new(options: Options) -> Renderer {
        let deployment_id = match (options.task_id, &options.current_sha) {
            (Some(id), _) => Ok(id),
            (None, Some(sha)) => hex_digits(4).map(|digits| format!("{sha:.8}-{digits}")),
            (None, None) => hex_digits(8),
        };
        let variables = deployment_id.map(|id| {
            let mut variables = Entries::new();
            let sha = options.current_sha.as_deref();
            variables.insert("current_sha".into(), bindings::text_node(sha));
            variables.insert("deployment_id".into(), bindings::text_node(Some(&id)));
            variables.extend(options.bindings.entries);
            variables
        });
        Renderer {
            variables,
            partials_dir: options.partials_dir,
            ruby: SystemRuby::default(),
            helpers: Mutex::default(),
            rendered_bytes: AtomicUsize::new(0),
        }
    }

    pub fn with_ruby(self, ruby: SystemRuby) -> Renderer {
        Renderer { ruby, ..self }
    }

    /// Evaluates an ERB file and passes any other through. Every document of the result must be a
    /// mapping or empty.
    pub fn render(&self, file: &InputFile) -> Result<Rendered, RenderError> {
        self.count(file, 0)?;
        if file.kind != FileKind::Erb {
            self.count(file, file.text.len())?;
            return checked(file, file.text.clone(), Engine::None);
        }
        let (text, engine) = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, || self.evaluate(file));
            let thread = thread.map_err(|error| {
                failure(
                    file,
                    None,
                    format!("cannot start a thread to evaluate the template: {error}"),
                )
            })?;
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        self.count(file, text.len())?;
        checked(file, text, engine)
    }

    /// What templates print is input too, and has its limit.
    fn count(&self, file: &InputFile, bytes: usize) -> Result<(), RenderError> {
        if self.rendered_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes <= INPUT_BYTES {
            return Ok(());
        }
        let message = format!(
            "the rendered text is past the limit of {} MiB in all; look for a loop that runs too long, or split the deploy",
            INPUT_BYTES >> 20
        );
        Err(failure(file, None, message))
    }

    fn evaluate(&self, file: &InputFile) -> Result<(String, Engine), RenderError> {
        let variables = self.variables.as_ref();
        let variables = variables.map_err(|cause| failure(file, None, cause.clone()))?;
        let mut given = (1..).zip(variables.iter().skip(2));
        if let Some((position, (name, node))) =
            given.find(|(_, (name, _))| !bindings::is_variable_name(name))
        {
            return Err(failure(file, None, bad_binding(position, name, node)));
        }
        let helpers = || self.helpers.lock();
        let mut sources = Sources::new(file, self.partials_dir.as_deref(), &helpers());
        let evaluated = match builtin::evaluate(&mut sources, variables) {
            Ok(text) => (text, Engine::BuiltIn),
            Err(Refusal::Error(error)) => return Err(error),
            Err(Refusal::Unsupported(construct)) => {
                sources.restart();
                let because = construct.to_string();
                (
                    self.ruby.evaluate(&mut sources, variables, construct)?,
                    Engine::Ruby { because },
                )
            }
        };
        helpers().extend(sources.new_helpers());
        Ok(evaluated)
    }
}

impl Rendered {
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// The text as a part of a stream: its first document has a `---`, and its last line is ended.
    pub fn printable(&self) -> String {
        if self.is_blank() {
            return String::new();
        }
        let marker = if self.needs_marker { "---\n" } else { "" };
        format!(
            "{marker}{}{}",
            self.text,
            if self.text.ends_with('\n') { "" } else { "\n" }
        )
    }
}

impl fmt::Debug for Rendered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rendered")
            .field("engine", &self.engine)
            .finish_non_exhaustive()
    }
}

fn checked(file: &InputFile, text: String, engine: Engine) -> Result<Rendered, RenderError> {
    if let Some(message) = moorline_manifest::stray_data(&text) {
        return Err(failure(file, None, message));
    }
    let is_template = engine != Engine::None;
    let dialect = if file.kind == FileKind::Json {
        Dialect::Kubectl
    } else {
        Dialect::Krane
    };
    let documents = yaml::parse(&text, dialect).map_err(|error| {
        if is_template {
            failure(file, None, sources::invalid_result(&error))
        } else {
            failure(file, Some(error.line), error.to_string())
        }
    })?;
    if let Some(root) = documents
        .iter()
        .map(|document| &document.root)
        .find(|root| !root.is_blank() && root.as_mapping().is_none())
    {
        let place = if is_template {
            format!(" at line {} of the rendered text", root.line)
        } else {
            String::new()
        };
        let message = format!(
            "Template is not a valid Kubernetes manifest: the document{place} is {}, not a mapping",
            root.value.description()
        );
        return Err(failure(file, (!is_template).then_some(root.line), message));
    }
    Ok(Rendered {
        needs_marker: documents.first().is_some_and(|first| !first.explicit_start),
        text,
        engine,
    })
}

/// A name that is no word, or has no value, may be a piece of a value that was split at a comma.
fn bad_binding(position: usize, name: &str, node: &yaml::Node) -> String {
    let is_word = !node.is_blank()
        && name.len() <= 40
        && name
            .chars()
            .all(|c| c.is_ascii_alphabetic() || matches!(c, '_' | '-' | '.' | ' '));
    let binding = if is_word {
        format!("the binding `{name}`")
    } else {
        format!("the name of binding {position}")
    };
    format!(
        "{binding} is not allowed as a local variable name; use lower-case letters, digits and `_`, or nest it under such a name"
    )
}

fn failure(file: &InputFile, line: Option<usize>, message: String) -> RenderError {
    RenderError {
        file: file.name.clone(),
        line,
        message,
        included_from: Vec::new(),
    }
}
