//! Turns a Ruby exception into an error that shows no value.

use serde::Deserialize;

use super::Refusal;
use crate::sources::{SourceId, Sources, Template};
use crate::{RenderError, redact};

#[derive(Deserialize)]
pub(super) struct Failure {
    class: String,
    message: String,
    source: SourceId,
    /// In the program, not the template.
    line: Option<usize>,
    /// The missing name, key, file or library.
    subject: Option<String>,
    /// The class of what lacks a method.
    receiver: Option<String>,
    refusal: Option<usize>,
}

impl Failure {
    pub(super) fn into_error(self, sources: &Sources, refusals: Vec<Refusal>) -> RenderError {
        let template = sources.template(self.source);
        let line = self.line.map(|line| template.program.line_of(line));
        let message = match self
            .refusal
            .and_then(|index| refusals.into_iter().nth(index))
        {
            Some(Refusal::Placed(error)) => return error,
            Some(Refusal::AtCall(message)) => message,
            None => self.describe(&template, line),
        };
        sources.error(self.source, line, message)
    }

    fn describe(&self, template: &Template, line: Option<usize>) -> String {
        if let Some(written) =
            line.and_then(|line| redact::as_written(&template.program, line, &self.message))
        {
            return written;
        }
        // A name that the line does not spell out was computed from values.
        let name = self
            .subject
            .as_deref()
            .filter(|name| template.line(line).contains(name));
        match (self.class.as_str(), name, self.receiver.as_deref()) {
            ("NameError", Some(name), _) if name.starts_with(char::is_uppercase) => {
                format!("uninitialized constant {name}")
            }
            ("NameError", Some(name), _) => redact::undefined_name(name),
            ("NoMethodError", Some(name), Some("NilClass")) => {
                format!("undefined method `{name}' for nil")
            }
            ("NoMethodError", Some(name), Some(class)) => {
                format!("undefined method `{name}' for an instance of {class}")
            }
            ("NoMethodError", Some(name), None) => format!("undefined method `{name}'"),
            ("SyntaxError", ..) => {
                "Ruby syntax error: the installed Ruby does not accept this code; it may be too old"
                    .to_owned()
            }
            (class, ..) => match redact::stock_words(&self.message) {
                stock if stock.is_empty() => format!(
                    "Ruby raised {class}; its message is withheld, because it may hold a secret"
                ),
                stock => format!(
                    "{} ({class})",
                    redact::with_subject(stock, self.subject.as_deref(), template.line(line))
                ),
            },
        }
    }
}
