//! Proves a rollout: watches feed the judges, and evidence is fetched for what does not pass.

mod cover;
mod evidence;
mod feed;
mod logs;
mod observer;
mod tracker;
mod waves;

use moorline_api::Shape;
use moorline_verdict::GroupKind;

pub(crate) use evidence::attach_evidence;
pub(crate) use logs::LogStreams;
pub(crate) use observer::Observer;
pub(crate) use tracker::{Tracker, Wait};

/// How much of an object its own rule reads.
pub(crate) fn shape_of(kind: &GroupKind) -> Shape {
    if moorline_verdict::metadata_suffices(kind) {
        Shape::Metadata
    } else {
        Shape::Full
    }
}
