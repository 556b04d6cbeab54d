//! NetworkPolicy, in nftables.
//!
//! `spec` and `pods` read the cluster's objects, `sandboxes` what the runtime has set up here, and
//! `compile` makes `rules` of them. `kernel` keeps those in force.

mod compile;
mod kernel;
mod links;
mod pods;
mod ranges;
mod rules;
mod sandboxes;
mod spec;
#[cfg(test)]
mod tests;

pub(crate) use self::compile::{Site, compile};
pub(crate) use self::kernel::{Kernel, is_left_in_force, remove, watch_tables};
pub(crate) use self::pods::{Id, Pod, World};
pub(crate) use self::rules::Rules;
pub(crate) use self::sandboxes::{Sandboxes, Scanner};
pub(crate) use self::spec::{Labels, Policy, labels};
