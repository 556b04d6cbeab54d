//! What is judged, and when.

use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;

use crate::ObjectId;

/// The object to judge.
#[derive(Clone)]
pub struct Subject {
    pub id: ObjectId,
    /// What was declared; for a restart, the live object. Annotations are read from here.
    pub manifest: Arc<Value>,
    /// The server's reply to our write, or the live object if it needed none: the revision to prove.
    /// Only its metadata is there when [`crate::metadata_suffices`].
    pub written: Arc<Value>,
    pub write: Write,
    /// The object as this run found it, if it was there and has been written since.
    pub before: Option<Arc<Value>>,
    /// The definition of a custom resource, if it could be read.
    pub crd: Option<Arc<Value>>,
    /// Whether the kind has a status subresource.
    pub has_status: bool,
    /// Whether the kind is defined by a CRD or an aggregated API rather than by Kubernetes itself.
    pub custom: bool,
    /// UIDs of pods that must be replaced before a pass: the restart of an `OnDelete` workload.
    pub replaced_pods: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// This run created or changed the object.
    Changed,
    /// It was already as declared, so its pods may be of any age.
    Unchanged,
}

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Monotonic time since the run began. All limits and windows use it.
    pub elapsed: Duration,
    /// The API server's clock, good to about a second, for the age of timestamps in objects.
    pub server: jiff::Timestamp,
}

impl Subject {
    /// One of Kubernetes' own kinds that this run has just written.
    pub fn changed(id: ObjectId, manifest: Arc<Value>, written: Arc<Value>) -> Self {
        Self {
            id,
            manifest,
            written,
            write: Write::Changed,
            before: None,
            crd: None,
            has_status: true,
            custom: false,
            replaced_pods: Vec::new(),
        }
    }

    /// Whether this run gave the object the part of its spec at this JSON pointer.
    pub(crate) fn has_new(&self, pointer: &str) -> bool {
        let earlier = self.before.as_ref().and_then(|old| old.pointer(pointer));
        self.write == Write::Changed && earlier != self.written.pointer(pointer)
    }
}
