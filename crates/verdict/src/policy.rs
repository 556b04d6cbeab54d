//! The settings that decide how strict a verdict is.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub fail_on: FailOn,
    /// How long a failure that might heal is tolerated.
    pub failure_grace: Duration,
    pub timeouts: Timeouts,
    /// How long new pods must stay ready. `None` is 5 s if a container has no readiness probe and
    /// there is no `minReadySeconds`, and no wait otherwise.
    pub stable_for: Option<Duration>,
    pub jobs: Jobs,
    pub custom_resources: CustomResources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailOn {
    Any,
    Krane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeouts {
    Stall,
    Krane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jobs {
    Complete,
    Started,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CustomResources {
    Conditions,
    Exists,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            fail_on: FailOn::Any,
            // A kubelet's third restart comes at about 30 s.
            failure_grace: Duration::from_secs(40),
            timeouts: Timeouts::Stall,
            stable_for: None,
            jobs: Jobs::Complete,
            custom_resources: CustomResources::Conditions,
        }
    }
}

impl Policy {
    pub fn krane() -> Self {
        Self {
            fail_on: FailOn::Krane,
            failure_grace: Duration::ZERO,
            timeouts: Timeouts::Krane,
            stable_for: Some(Duration::ZERO),
            jobs: Jobs::Started,
            custom_resources: CustomResources::Exists,
        }
    }
}
