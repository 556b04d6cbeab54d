//! How much of a Deployment must have rolled out: the `required-rollout` annotation.

use moorline_json::Value;

use crate::annotations;
use crate::fields::Fields;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequiredRollout {
    Full,
    None,
    MaxUnavailable,
    /// In percent.
    Share(i64),
}

const WHOLE: i64 = 100;

impl RequiredRollout {
    /// An invalid value, which a restart may meet on a live object, asks for the most.
    pub(crate) fn of(manifest: &Value) -> Self {
        annotations::get(manifest, "required-rollout")
            .and_then(Self::parse)
            .unwrap_or(Self::Full)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text {
            "full" => Some(Self::Full),
            "none" => Some(Self::None),
            "maxUnavailable" => Some(Self::MaxUnavailable),
            _ => share(text).map(Self::Share),
        }
    }

    /// How many new pods must be available.
    pub(crate) fn minimum(self, deployment: &Value) -> i64 {
        let desired = deployment.desired_replicas();
        let part = |share: i64| (desired * share + WHOLE - 1) / WHOLE;
        match self {
            Self::Full => desired,
            Self::None => 0,
            Self::Share(share) => part(share),
            Self::MaxUnavailable => {
                let unavailable =
                    &deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"];
                share(unavailable.text()).map_or((desired - unavailable.count()).max(0), |share| {
                    part(WHOLE - share)
                })
            }
        }
    }
}

/// A whole percentage from 0 to 100.
fn share(text: &str) -> Option<i64> {
    let digits = text
        .strip_suffix('%')
        .filter(|digits| digits.bytes().all(|b| b.is_ascii_digit()))?;
    digits.parse::<i64>().ok().filter(|percent| *percent <= 100)
}
