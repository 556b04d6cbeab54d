//! Judges observed Kubernetes objects. Observations and the time go in; a verdict and its evidence
//! come out. Nothing here does I/O or reads a clock.

pub mod annotations;
mod cluster;
mod duration;
mod identity;
mod policy;
mod selector;
mod verdict;

pub use cluster::{Cluster, Filter, Found, Query, Unknown};
pub use duration::{DurationError, parse_duration};
pub use identity::{GroupKind, ObjectId};
pub use policy::{CustomResources, FailOn, Jobs, Policy, Timeouts};
pub use selector::{Requirement, Selector};
pub use verdict::{EventSource, Evidence, LogSource, Outcome, Problem, Verdict};
