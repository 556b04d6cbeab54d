//! Keeps a host's systemd units running. [`heal`] repairs units that others put there; [`host`] is
//! the agent's job, which puts HostUnits there. Each is a pure planner beside thin I/O.
#![cfg(target_os = "linux")]

pub mod heal;
pub mod host;

mod clock;
mod folders;
mod inspect;
mod state;

use std::time::Duration;

use moorline_agent::{StateError, systemd};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Systemd(#[from] systemd::Error),
    #[error(transparent)]
    State(#[from] StateError),
}

/// A pass that takes longer is stuck. One reload alone may take 90 s.
const PASS_LIMIT: Duration = Duration::from_secs(300);

impl Error {
    /// Before a daemon tries again. The bus is soon back; a refusal or a full disk tends to last.
    fn pause(&self) -> Duration {
        match self {
            Self::Systemd(systemd::Error::Bus(_)) => Duration::from_millis(500),
            Self::Systemd(systemd::Error::Refused { .. }) | Self::State(_) => {
                Duration::from_secs(5)
            }
        }
    }
}
