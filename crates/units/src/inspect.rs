//! Reads a unit's properties. Each read loads the unit.

use std::collections::BTreeMap;
use std::time::Duration;

use moorline_agent::systemd::{Error, Systemd, Unit};

use crate::state::UnitState;

#[derive(Clone, Copy)]
pub(crate) struct Inspector<'a> {
    pub(crate) systemd: &'a Systemd,
    pub(crate) unit: &'a str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Timer {
    pub(crate) target: String,
    /// It counts from its target's last run, yet has no next run, and the target is idle.
    pub(crate) is_stalled: bool,
    /// It is a one-off that goes inactive once it is spent, so that dead is as it should be.
    pub(crate) may_be_spent: bool,
    pub(crate) has_calendar: bool,
}

pub(crate) const STALLED: &str = "it has no next run, since it counts from a run that has not happened; add OnActiveSec= or OnCalendar= to it";

/// Units by name.
pub(crate) type Listing = BTreeMap<String, Unit>;

pub(crate) async fn list(systemd: &Systemd) -> Result<Listing, Error> {
    Ok(systemd
        .list()
        .await?
        .into_iter()
        .map(|unit| (unit.name.clone(), unit))
        .collect())
}

impl Inspector<'_> {
    pub(crate) async fn text(self, interface: &str, name: &str) -> Result<String, Error> {
        self.systemd.property(self.unit, interface, name).await
    }

    /// A dependency, such as `Requires`.
    pub(crate) async fn related(self, name: &str) -> Result<Vec<String>, Error> {
        self.systemd.property(self.unit, "Unit", name).await
    }

    /// Zero if it never happened.
    pub(crate) async fn moment(self, name: &str) -> Result<Duration, Error> {
        self.systemd
            .property(self.unit, "Unit", name)
            .await
            .map(Duration::from_micros)
    }

    /// When it last began to start.
    pub(crate) async fn started(self) -> Result<Duration, Error> {
        self.moment("InactiveExitTimestampMonotonic").await
    }

    /// Names one run of the unit. Empty before the first.
    pub(crate) async fn invocation(self) -> Result<String, Error> {
        let id: Vec<u8> = self
            .systemd
            .property(self.unit, "Unit", "InvocationID")
            .await?;
        Ok(hex::encode(id))
    }

    /// Whether a running unit pulls it in.
    pub(crate) async fn is_wanted(self, listing: &Listing) -> Result<bool, Error> {
        for relation in ["WantedBy", "RequiredBy", "BoundBy"] {
            let is_running = |name: &String| {
                listing
                    .get(name)
                    .is_some_and(|unit| unit.has_job || !unit.is_down())
            };
            if self.related(relation).await?.iter().any(is_running) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) async fn timer(self, listing: &Listing) -> Result<Timer, Error> {
        let Self { systemd, unit } = self;
        let target = self.text("Timer", "Unit").await?;
        let relative: Vec<(String, u64, u64)> =
            systemd.property(unit, "Timer", "TimersMonotonic").await?;
        let calendar: Vec<(String, String, u64)> =
            systemd.property(unit, "Timer", "TimersCalendar").await?;
        let remains: bool = systemd.property(unit, "Timer", "RemainAfterElapse").await?;
        let recurs = relative.iter().any(|(base, ..)| base.starts_with("OnUnit"));
        let is_idle = listing
            .get(&target)
            .is_none_or(|target| target.is_down() && !target.has_job);
        // Read last: a target that has just ended gives its timer a next run.
        let is_stalled = recurs && is_idle && self.text("Unit", "SubState").await? == "elapsed";
        Ok(Timer {
            target,
            is_stalled,
            may_be_spent: !remains && !recurs,
            has_calendar: !calendar.is_empty(),
        })
    }
}
