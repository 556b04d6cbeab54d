//! How long an object is waited for.

use std::fmt;
use std::time::Duration;

use moorline_json::Value;

use crate::fields::Fields;
use crate::{GroupKind, annotations, operators, parse_duration};

pub(crate) struct Limit {
    pub duration: Duration,
    source: Source,
}

enum Source {
    Kind,
    Override,
    DeploymentOverride,
    ProgressDeadline,
}

impl Limit {
    pub(crate) fn of(
        kind: &GroupKind,
        manifest: &Value,
        object: &Value,
        crd: Option<&Value>,
        usual: u64,
    ) -> Self {
        let is_deployment = kind.is("apps", "Deployment");
        if let Some(duration) = annotated(manifest, "timeout-override") {
            return Self {
                duration,
                source: if is_deployment {
                    Source::DeploymentOverride
                } else {
                    Source::Override
                },
            };
        }
        let deadline = &object["spec"]["progressDeadlineSeconds"];
        // The largest value switches the deadline off.
        if is_deployment && (1..i32::MAX.into()).contains(&deadline.count()) {
            return Self {
                duration: deadline.seconds(),
                source: Source::ProgressDeadline,
            };
        }
        let of_operator = operators::entry_for(kind).and_then(|entry| entry.limit);
        let of_kind = Duration::from_secs(of_operator.unwrap_or(usual));
        Self {
            duration: crd
                .and_then(|crd| annotated(crd, "instance-timeout"))
                .unwrap_or(of_kind),
            source: Source::Kind,
        }
    }

    pub(crate) fn is_override(&self) -> bool {
        matches!(self.source, Source::Override | Source::DeploymentOverride)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.source {
            Source::Kind | Source::Override => "timeout",
            Source::DeploymentOverride => "timeout override",
            Source::ProgressDeadline => "progress deadline",
        };
        write!(f, "{name}: {}s", self.duration.as_secs())
    }
}

fn annotated(object: &Value, name: &str) -> Option<Duration> {
    let seconds = parse_duration(annotations::get(object, name)?).ok()?;
    (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs()))
}
