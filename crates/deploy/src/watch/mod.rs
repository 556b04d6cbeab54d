//! Proves a rollout: watches feed the judges, and evidence is fetched for what does not pass.

mod cover;
mod evidence;
mod feed;
pub(crate) mod guesses;
mod logs;
mod observer;
mod tracker;

pub(crate) use evidence::attach_evidence;
pub(crate) use logs::LogStreams;
pub(crate) use observer::Observer;
pub(crate) use tracker::{Tracker, Wait};
