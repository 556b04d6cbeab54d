//! Observes one of the agent's units.

use std::time::Duration;

use moorline_agent::systemd::{Error, Unit};
use moorline_hostunit::{Kind, State};

use crate::inspect::{Inspector, Listing, Timer};
use crate::state::UnitState;

/// Beyond `unit`, each is read only in the states where it matters.
#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    pub(super) unit: Unit,
    pub(super) invocation: String,
    pub(super) started: Duration,
    pub(super) up_since: Duration,
    pub(super) restarts: u32,
    pub(super) is_oneshot: bool,
    pub(super) exit_status: i32,
    /// systemd's word for how it last ended, such as `exit-code`.
    pub(super) result: String,
    /// One of its conditions was not met.
    pub(super) is_skipped: bool,
    /// Another unit may have started it.
    pub(super) is_needed: bool,
    /// A timer, socket or path would start it again. Asked only of a `loaded` unit that is down.
    pub(super) is_triggered: bool,
    pub(super) timer: Option<Timer>,
}

const STARTERS: [&str; 7] = [
    "TriggeredBy",
    "WantedBy",
    "RequiredBy",
    "BoundBy",
    "UpheldBy",
    "OnFailureOf",
    "OnSuccessOf",
];

pub(super) async fn read(
    inspector: Inspector<'_>,
    kind: Kind,
    state: State,
    listing: &Listing,
) -> Result<Facts, Error> {
    let Inspector {
        systemd,
        unit: name,
    } = inspector;
    let unit = match listing.get(name) {
        Some(unit) => unit.clone(),
        None => systemd.load(name).await?,
    };
    let mut facts = Facts {
        unit: unit.clone(),
        ..Facts::default()
    };
    if !unit.is_loaded() || state == State::Inactive {
        return Ok(facts);
    }
    facts.invocation = inspector.invocation().await?;
    if kind == Kind::Service {
        let service_type = inspector.text("Service", "Type").await?;
        (facts.is_oneshot, facts.is_needed) = (service_type == "oneshot", service_type == "dbus");
        facts.restarts = systemd.property(name, "Service", "NRestarts").await?;
        if unit.is_up() {
            facts.up_since = inspector.moment("ActiveEnterTimestampMonotonic").await?;
        } else {
            facts.exit_status = systemd.property(name, "Service", "ExecMainStatus").await?;
        }
    }
    if unit.is_down() {
        facts.started = inspector.started().await?;
        facts.is_triggered =
            state == State::Loaded && !inspector.related("TriggeredBy").await?.is_empty();
        facts.is_skipped = !systemd
            .property::<bool>(name, "Unit", "ConditionResult")
            .await?
            && !inspector
                .moment("ConditionTimestampMonotonic")
                .await?
                .is_zero();
    }
    if unit.is_failed() || unit.is_restarting() {
        facts.result = inspector.text(&format!("{kind:?}"), "Result").await?;
    }
    for relation in STARTERS
        .into_iter()
        .filter(|_| state == State::Loaded && !unit.is_down())
    {
        match inspector.related(relation).await {
            Ok(units) => facts.is_needed |= !units.is_empty(),
            // An older systemd does not know them all.
            Err(Error::Refused { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    if kind == Kind::Timer && !["waiting", "running"].contains(&unit.sub.as_str()) {
        facts.timer = Some(inspector.timer(listing).await?);
    }
    Ok(facts)
}
