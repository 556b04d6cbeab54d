//! Why a run ended early, and what that makes of its report.

use std::time::Duration;

use moorline_plan::{Ending, Fault, FaultClass, Stopped};

use crate::Report;

pub(super) enum Stop {
    Faults(Vec<Fault>),
    Interrupted,
    Expired(Duration),
}

impl Stop {
    /// The report of a run that stopped before it wrote anything.
    pub(super) fn into_report(self) -> Report {
        Report {
            outcome: Ending::unjudged(Some(self.stopped())).outcome(),
            faults: self.into_faults(),
            ..Report::default()
        }
    }

    /// The global timeout, if that is what ran out.
    pub(super) fn limit(&self) -> Option<Duration> {
        match self {
            Self::Expired(limit) => Some(*limit),
            _ => None,
        }
    }

    pub(super) fn stopped(&self) -> Stopped {
        match self {
            Self::Faults(_) => Stopped::ByFault,
            Self::Interrupted => Stopped::BySignal,
            Self::Expired(_) => Stopped::ByTimeout,
        }
    }

    pub(super) fn into_faults(self) -> Vec<Fault> {
        match self {
            Self::Faults(faults) => faults,
            Self::Interrupted => Vec::new(),
            Self::Expired(limit) => {
                let message = format!("The global timeout of {}s ran out", limit.as_secs());
                vec![Fault::new(FaultClass::Cluster, message).advise("Raise --global-timeout.")]
            }
        }
    }

    /// For a command whose result has no outcome to tell of an interrupt.
    pub(super) fn into_fault(self) -> Fault {
        let first = self.into_faults().into_iter().next();
        first.unwrap_or_else(|| Fault::new(FaultClass::Cluster, "Interrupted"))
    }

    pub(super) fn unless_empty(faults: Vec<Fault>) -> Result<(), Self> {
        if faults.is_empty() {
            Ok(())
        } else {
            Err(Self::Faults(faults))
        }
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Faults(vec![fault])
    }
}

impl From<Vec<Fault>> for Stop {
    fn from(faults: Vec<Fault>) -> Self {
        Self::Faults(faults)
    }
}
