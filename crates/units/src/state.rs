//! What a unit's listed state means.

use moorline_agent::systemd::Unit;

pub(crate) trait UnitState {
    fn is_loaded(&self) -> bool;
    fn is_not_found(&self) -> bool;
    fn is_masked(&self) -> bool;
    fn is_failed(&self) -> bool;
    /// Dead or failed.
    fn is_down(&self) -> bool;
    fn is_up(&self) -> bool;
    /// It has ended, and systemd is about to start it again.
    fn is_restarting(&self) -> bool;
    /// Such as `loaded/active/running`.
    fn states(&self) -> String;
}

impl UnitState for Unit {
    fn is_loaded(&self) -> bool {
        self.load == "loaded"
    }

    fn is_not_found(&self) -> bool {
        self.load == "not-found"
    }

    fn is_masked(&self) -> bool {
        self.load == "masked"
    }

    fn is_failed(&self) -> bool {
        self.active == "failed"
    }

    fn is_down(&self) -> bool {
        self.is_failed() || self.active == "inactive"
    }

    fn is_up(&self) -> bool {
        matches!(self.active.as_str(), "active" | "reloading" | "refreshing")
    }

    fn is_restarting(&self) -> bool {
        self.sub.contains("auto-restart")
    }

    fn states(&self) -> String {
        format!("{}/{}/{}", self.load, self.active, self.sub)
    }
}

/// From `LOAD/ACTIVE/SUB`.
pub(crate) fn unit(name: &str, states: &str) -> Unit {
    let mut states = states.split('/').map(str::to_owned);
    let mut next = || states.next().unwrap_or_default();
    Unit {
        name: name.to_owned(),
        load: next(),
        active: next(),
        sub: next(),
        has_job: false,
    }
}
