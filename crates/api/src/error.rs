//! How a request fails.

use moorline_json::Value;

/// Messages have had credentials masked, but may quote the object that was sent.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Status(Box<Status>),
    #[error("{0}")]
    Connection(String),
    /// The server's certificate or ours was refused; trying again will not help.
    #[error("{0}")]
    Tls(String),
    #[error("{0}")]
    Credentials(String),
    #[error("the server's reply is not what a Kubernetes API server sends ({0})")]
    Reply(String),
    #[error("the release's lock was lost to {0}")]
    LockLost(String),
}

/// The server's refusal.
#[derive(Clone, Debug, Default)]
pub struct Status {
    pub code: u16,
    /// Such as `NotFound`. Empty when something other than the API server answered.
    pub reason: String,
    pub message: String,
    /// The plural of the kind that the refusal is about, if it names one.
    pub about: Option<String>,
    /// The fields at fault, each with its message.
    pub causes: Vec<(String, String)>,
    /// Whether an earlier attempt at this request may have taken effect.
    pub repeated: bool,
    /// Whether it is a conflict within the server, such as on a quota, and says nothing of the object.
    pub lost_race: bool,
}

/// Refusals that only their message tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    UnknownFields,
    /// An admission webhook has side effects.
    NoDryRun,
    QuotaExceeded,
    /// An address or a node port is taken.
    Allocated,
    /// The user lacks the right, as opposed to admission saying no.
    LacksRight,
    /// Some of the object's fields are booked under a version that its CRD has dropped.
    StaleVersion,
    /// The live object no longer fits its schema.
    UntypedLive,
}

impl Error {
    pub fn is(&self, refusal: Refusal) -> bool {
        self.status().is_some_and(|status| status.is(refusal))
    }

    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Status(status) => Some(status),
            _ => None,
        }
    }

    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_conflict(&self) -> bool {
        self.status()
            .is_some_and(|status| status.code == 409 && !status.lost_race)
    }

    /// Whether the API server says that a named object does not exist. Any other 404, such as a
    /// proxy's, proves nothing.
    pub fn is_absent(&self) -> bool {
        self.status()
            .is_some_and(|status| status.reason == "NotFound" && status.about.is_some())
    }
}

impl Status {
    pub fn is(&self, refusal: Refusal) -> bool {
        let says = |text: &str| self.message.contains(text);
        match refusal {
            Refusal::UnknownFields => says("strict decoding error"),
            Refusal::NoDryRun => says("does not support dry run"),
            Refusal::QuotaExceeded => says("exceeded quota"),
            Refusal::StaleVersion => says("convert CR to an invalid group/version"),
            Refusal::UntypedLive => says("failed to create typed live object"),
            Refusal::Allocated => says("already allocated"),
            Refusal::LacksRight => self.code == 403 && says(" cannot ") && says(" resource "),
        }
    }

    pub(crate) fn parse(code: u16, body: &str, mask: impl Fn(&str) -> String) -> Self {
        match serde_json::from_str::<Value>(body) {
            Ok(status) if status["kind"] == "Status" => Self {
                code,
                ..Self::from_object(&status, mask)
            },
            _ => {
                let text: String = mask(body.trim()).chars().take(200).collect();
                let message = format!("the server answered HTTP {code} {text}")
                    .trim_end()
                    .to_owned();
                Self {
                    code,
                    message,
                    ..Self::default()
                }
            }
        }
    }

    pub(crate) fn from_object(status: &Value, mask: impl Fn(&str) -> String) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let message = |value: &Value| mask(value["message"].as_str().unwrap_or_default());
        let details = &status["details"];
        let causes = details["causes"].as_array().into_iter().flatten();
        Self {
            code: status["code"]
                .as_u64()
                .and_then(|code| code.try_into().ok())
                .unwrap_or(500),
            reason: text(&status["reason"]),
            message: message(status),
            about: details["name"].as_str().map(|_| text(&details["kind"])),
            causes: causes
                .map(|cause| (text(&cause["field"]), message(cause)))
                .collect(),
            ..Self::default()
        }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::Status(Box::new(status))
    }
}
