//! The built-in evaluator: the common part of Ruby, run exactly or not at all.

mod assign;
mod budget;
mod call;
mod compare;
mod display;
mod eval;
mod halt;
mod lower;
mod methods;
mod names;
mod regexp;
mod scope;
mod syntax;
mod value;
mod yaml;

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;

use self::halt::{Cause, Fault, Halt, Outcome, raise, unsupported};
use self::regexp::{Match, Regexp};
use self::scope::Scope;
use self::syntax::Body;
use self::value::{Key, Name, Value};
use crate::bindings::Entries;
use crate::sources::{SourceId, Sources};
use crate::{RenderError, bindings, redact};

pub(crate) enum Refusal {
    /// Ruby would fail too.
    Error(RenderError),
    /// The message is the construct that only Ruby can run.
    Unsupported(RenderError),
}

/// Evaluates the top-level template. Call it once on a thread, which must have a large stack.
pub(crate) fn evaluate(sources: &mut Sources, variables: &Entries) -> Result<String, Refusal> {
    let mut machine = Machine {
        sources,
        variables: IndexMap::new(),
        methods: HashMap::new(),
        constants: HashMap::new(),
        instance_variables: HashMap::new(),
        regexps: HashMap::new(),
        frame: Frame::new(SourceId::TOP),
        including: SourceId::TOP,
        syntax_error: None,
    };
    let outcome = machine.run_top(variables);
    if let Some(error) = machine.syntax_error.take() {
        return Err(Refusal::Error(error));
    }
    let Fault { cause, place } = match outcome {
        Ok(text) => return Ok(text),
        Err(Halt::Fault(fault)) => *fault,
        Err(_) => Fault {
            cause: Cause::Unsupported("a jump out of the template".to_owned()),
            place: None,
        },
    };
    let source = place.map_or(SourceId::TOP, |(source, _)| source);
    let line = place.map(|(source, offset)| sources.template(source).program.line_at(offset));
    Err(match cause {
        Cause::Partial(error) => Refusal::Error(error),
        Cause::Unsupported(construct) => {
            Refusal::Unsupported(sources.error(source, line, construct))
        }
        Cause::Raised { message, subject } => {
            let message = redact::with_subject(
                message,
                subject.as_deref(),
                sources.template(source).line(line),
            );
            Refusal::Error(sources.error(source, line, message))
        }
    })
}

struct Machine<'a> {
    sources: &'a mut Sources,
    /// The bindings. A template and its partials share these objects, as they share methods and constants.
    variables: IndexMap<Name, Value>,
    methods: HashMap<Name, (SourceId, Rc<Body>)>,
    constants: HashMap<Name, Value>,
    instance_variables: HashMap<Name, Value>,
    regexps: HashMap<(String, bool, bool), Rc<Regexp>>,
    frame: Frame,
    /// The template or partial being rendered, which may be running another's method.
    including: SourceId,
    /// Kept apart from other errors, because `rescue` does not catch it.
    syntax_error: Option<RenderError>,
}

/// What belongs to one running template or method.
struct Frame {
    source: SourceId,
    /// `$~`; the outer `None` means that we have lost track of it.
    last_match: Option<Option<Rc<Match>>>,
}

impl Frame {
    fn new(source: SourceId) -> Frame {
        Frame {
            source,
            last_match: Some(None),
        }
    }
}

impl Machine<'_> {
    fn run_top(&mut self, variables: &Entries) -> Outcome<String> {
        for (name, node) in variables {
            self.variables
                .insert(Name::from(&**name), Value::from_node(node));
        }
        for helper in self.sources.helpers() {
            self.run(helper, IndexMap::new())?;
        }
        self.run(SourceId::TOP, self.variables.clone())
    }

    fn partial(&mut self, name: &str, locals: Value) -> Outcome {
        let mut variables = self.variables.clone();
        if let Value::Hash(table) = &locals {
            for (key, value) in table.get().iter() {
                let name: Name = match key {
                    Key::Sym(name) => name.clone(),
                    Key::Str(name) => name.as_str().into(),
                    _ => "".into(),
                };
                if !bindings::is_variable_name(&name) {
                    return raise(bindings::BAD_ARGUMENT_NAME);
                }
                variables.insert(name, value.clone());
            }
        }
        variables.insert("locals".into(), locals);
        let source = self
            .sources
            .open_partial(name, self.including)
            .or_else(raise)?;
        let text = self.run(source, variables)?;
        budget::spend(text.len() / 4)?;
        Ok(Value::str(
            self.sources.fold(source, text).map_err(Cause::Partial)?,
        ))
    }

    fn run(&mut self, source: SourceId, variables: IndexMap<Name, Value>) -> Outcome<String> {
        let template = self.sources.template(source);
        let program = &template.program;
        budget::spend(100 + variables.len() + program.ruby.len() / 32)?;
        if program.magic.contains("coding") && !program.magic.to_ascii_lowercase().contains("utf-8")
        {
            return unsupported("an encoding comment");
        }
        let names: Vec<Name> = variables.keys().cloned().collect();
        let script = match lower::parse(program, &names) {
            Ok(script) => script,
            Err(error) => {
                let message = redact::syntax_error(&error.message);
                self.syntax_error = Some(self.sources.error(
                    source,
                    Some(program.line_at(error.at)),
                    message,
                ));
                return unsupported("a syntax error");
            }
        };
        let scope = Scope::new(&script.locals, None);
        for (name, value) in variables {
            scope.set(&name, value);
        }
        let including = std::mem::replace(&mut self.including, source);
        let instance_variables = std::mem::take(&mut self.instance_variables);
        let outcome = self.in_frame(source, |machine| machine.eval(&script.code, &scope));
        self.including = including;
        self.instance_variables = instance_variables;
        match outcome {
            Ok(Value::Str(text)) => Ok(text.get().to_string()),
            Ok(_) => unsupported("a `#` comment that hides the end of the template"),
            Err(fault @ Halt::Fault(_)) => Err(fault),
            Err(_) => unsupported("`return` outside a method"),
        }
    }
}
