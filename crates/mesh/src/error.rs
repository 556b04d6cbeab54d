//! How the mesh's work fails.

use std::fmt::Display;

use moorline_agent::StateError;

/// No message holds a private key.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    State(#[from] StateError),
    #[error("cannot {action}: {cause}")]
    System { action: String, cause: String },
    /// The message says what to do.
    #[error("{0}")]
    Refused(String),
    #[error("the mesh is not up on this node; start `moorline mesh up` or `moorline agent --mesh`")]
    NotUp,
}

pub(crate) trait Doing<T> {
    /// Names the action that failed, to follow "cannot".
    fn doing(self, action: impl Display) -> Result<T, Error>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing(self, action: impl Display) -> Result<T, Error> {
        self.map_err(|cause| {
            let mut cause = cause.to_string();
            if ["(os error 1)", "(os error 13)"]
                .iter()
                .any(|code| cause.contains(code))
            {
                cause.push_str("; run this as root");
            }
            Error::System {
                action: action.to_string(),
                cause,
            }
        })
    }
}
