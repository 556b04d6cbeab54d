//! The ways in which evaluating an expression ends without a value.

use super::value::Value;
use crate::RenderError;
use crate::sources::SourceId;

pub(super) type Outcome<T = Value> = Result<T, Halt>;

pub(super) enum Halt {
    Break(Value),
    Next(Value),
    Return(Value),
    Fault(Box<Fault>),
}

pub(super) struct Fault {
    pub(super) cause: Cause,
    /// The template, and the offset in its program. The innermost expression fills it in.
    pub(super) place: Option<(SourceId, usize)>,
}

pub(super) enum Cause {
    /// Ruby would raise a `StandardError`. `message` holds no value of the template's; `subject`
    /// may, and is shown only if the failing line spells it out.
    Raised {
        message: String,
        subject: Option<String>,
    },
    /// An error in a partial's file, which has a place of its own.
    Partial(RenderError),
    /// Only Ruby knows the answer.
    Unsupported(String),
}

impl From<Cause> for Halt {
    fn from(cause: Cause) -> Halt {
        Halt::Fault(Box::new(Fault { cause, place: None }))
    }
}

pub(super) fn raise<T>(message: impl Into<String>) -> Outcome<T> {
    Err(Cause::Raised {
        message: message.into(),
        subject: None,
    }
    .into())
}

pub(super) fn raise_about<T>(message: &str, subject: &str) -> Outcome<T> {
    Err(Cause::Raised {
        message: message.to_owned(),
        subject: Some(subject.to_owned()),
    }
    .into())
}

pub(super) fn unsupported<T>(construct: impl Into<String>) -> Outcome<T> {
    Err(Cause::Unsupported(construct.into()).into())
}

pub(super) trait OrUnsupported<T> {
    fn or_unsupported(self, construct: &str) -> Outcome<T>;
}

impl<T> OrUnsupported<T> for Option<T> {
    fn or_unsupported(self, construct: &str) -> Outcome<T> {
        self.map_or_else(|| unsupported(construct), Ok)
    }
}
