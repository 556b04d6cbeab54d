//! Observes, writes, watches and prunes a release. Commands emit [`Event`]s and print nothing.
//!
//! A deploy passes through the modules in this order: `declare`, `observe`, `execute` (which first
//! rehearses), `watch` and `prune`, with `store` keeping the record. What they decide is in the `plan` crate.

mod catalog;
mod census;
mod chart;
mod command;
mod declare;
mod event;
mod execute;
mod freeing;
mod helm;
mod hooks;
mod judging;
mod link;
mod masking;
mod observe;
mod prune;
mod report;
mod secrets;
mod session;
mod site;
mod store;
mod turns;
mod units;
mod watch;

pub use command::{Checked, Deployed, Input, Member, Restart, Task};
pub use command::{check, foresee, members, namesake, plan_uninstall, undo};
pub use command::{
    deploy, hand_back, history, list, plan, restart, rollback, run, status, test, uninstall, verify,
};
pub use event::{Awaited, Discovered, Event, Phase, TimedSection};
pub use link::Link;
pub use masking::{Concealer, is_invisible};
pub use moorline_api::Attempt;
pub use moorline_plan::merge::FieldChange;
pub use moorline_plan::{
    Action, Diagnostics, Fault, FaultClass, Foresight, KeepReason, Kept, Membership, OneOffs,
    PruneScope, PruneWhen, Replicas, RunOutcome, Settings, Target, Warning, Wave, WriteState,
};
pub use report::{
    ClusterEvent, Drift, History, LogTail, ObjectReport, Outline, PlacedUnit, PlanReport,
    PlannedHook, PlannedObject, RandomField, ReleaseState, ReleaseSummary, Releases, Report,
    RevisionSummary, Takeover,
};
pub use session::Session;
