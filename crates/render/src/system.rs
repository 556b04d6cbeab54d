//! Evaluates a template with the system's Ruby, which calls back for partials.

mod failure;
mod process;

use std::path::PathBuf;
use std::time::Duration;

use moorline_json::json;
use serde::Deserialize;

use self::failure::Failure;
use self::process::{Process, Silence};
use crate::bindings::{BAD_ARGUMENT_NAME, Entries};
use crate::sources::{SourceId, Sources};
use crate::{RenderError, json};

/// The Ruby that runs what the built-in evaluator does not.
#[derive(Clone, Debug)]
pub struct SystemRuby {
    /// A bare name is looked up in `PATH`.
    pub program: PathBuf,
    /// For one template with its partials.
    pub time_limit: Duration,
}

impl Default for SystemRuby {
    fn default() -> SystemRuby {
        SystemRuby {
            program: "ruby".into(),
            time_limit: Duration::from_secs(60),
        }
    }
}

/// A line from the driver.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    Open {
        name: String,
        caller: SourceId,
        arguments: Vec<String>,
    },
    Fold {
        source: SourceId,
        text: String,
    },
    Done {
        text: String,
    },
    Failed(Failure),
}

/// A partial's failure, which the template may rescue.
enum Refusal {
    AtCall(String),
    Placed(RenderError),
}

impl SystemRuby {
    /// `construct` says what needs Ruby, and where.
    pub(crate) fn evaluate(
        &self,
        sources: &mut Sources,
        variables: &Entries,
        construct: RenderError,
    ) -> Result<String, RenderError> {
        let unavailable = |problem: String| RenderError {
            message: format!("{} needs Ruby, {problem}", construct.message),
            ..construct.clone()
        };
        let mut process = Process::start(self).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => unavailable(format!(
                "and no `{}` was found on PATH; install Ruby, or write the template without it",
                self.program.display()
            )),
            _ => unavailable(format!(
                "and `{}` cannot be started: {error}",
                self.program.display()
            )),
        })?;
        let programs: Vec<_> = sources
            .helpers()
            .into_iter()
            .chain([SourceId::TOP])
            .map(|source| program(sources, source))
            .collect();
        process.send(format!(
            r#"{{"variables":{},"programs":{}}}"#,
            json::generate_object(variables),
            json!(programs)
        ));
        let mut refusals = Vec::new();
        loop {
            let line = process
                .receive()
                .map_err(|silence| unavailable(self.explain(silence)))?;
            let reply = match serde_json::from_slice(&line).map_err(|_| {
                unavailable("which gave an answer that is malformed or too long".to_owned())
            })? {
                Message::Done { text } => return Ok(text),
                Message::Failed(failure) => return Err(failure.into_error(sources, refusals)),
                Message::Open { arguments, .. }
                    if !arguments
                        .iter()
                        .all(|name| crate::bindings::is_variable_name(name)) =>
                {
                    Err(Refusal::AtCall(BAD_ARGUMENT_NAME.to_owned()))
                }
                Message::Open { name, caller, .. } => sources
                    .open_partial(&name, caller)
                    .map(|source| program(sources, source))
                    .map_err(Refusal::AtCall),
                Message::Fold { source, text } => sources
                    .fold(source, text)
                    .map(|text| json!({ "text": text }))
                    .map_err(Refusal::Placed),
            };
            let reply = reply.unwrap_or_else(|refusal| {
                refusals.push(refusal);
                json!({ "refusal": refusals.len() - 1 })
            });
            process.send(reply.to_string());
        }
    }

    fn explain(&self, silence: Silence) -> String {
        match silence {
            Silence::TimedOut => format!(
                "which did not finish within {:?}; look for a loop without end",
                self.time_limit
            ),
            Silence::Ended(code) => format!(
                "which stopped without a result{}; \
                check that `ruby` is 2.7 or newer and has its standard library",
                code.map(|code| format!(" (exit code {code})"))
                    .unwrap_or_default()
            ),
        }
    }
}

fn program(sources: &Sources, source: SourceId) -> moorline_json::Value {
    let program = &sources.template(source).program;
    json!({ "source": source, "ruby": program.ruby, "frozen": program.freezes_literals() })
}
