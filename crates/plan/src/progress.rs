//! How far a plan has been carried out. This is all that execution changes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_json::Value;
use moorline_object::ObjectId;

use crate::{ObjectPlan, Rehearsed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteState {
    NotNeeded,
    NotWritten,
    /// The request was sent, and no answer came.
    Uncertain,
    Written,
}

pub enum WriteResult {
    Uncertain,
    Written {
        /// As the server returned it.
        object: Arc<Value>,
        /// Field managers, each with the fields that it lost.
        fields_taken: Vec<(String, Vec<String>)>,
    },
}

#[derive(Default)]
pub struct Progress {
    pub writes: BTreeMap<ObjectId, WriteResult>,
    /// What later dry runs showed of objects whose first had to wait.
    pub rehearsed: BTreeMap<ObjectId, Rehearsed>,
    /// What this run has created for its first hooks, and so before this plan.
    pub created_for_hooks: BTreeSet<ObjectId>,
}

impl Progress {
    pub fn state(&self, object: &ObjectPlan) -> WriteState {
        match self.writes.get(object.id()) {
            Some(WriteResult::Written { .. }) => WriteState::Written,
            Some(WriteResult::Uncertain) => WriteState::Uncertain,
            None if object.writes() => WriteState::NotWritten,
            None => WriteState::NotNeeded,
        }
    }

    pub fn written(&self, id: &ObjectId) -> Option<&Arc<Value>> {
        match self.writes.get(id)? {
            WriteResult::Written { object, .. } => Some(object),
            WriteResult::Uncertain => None,
        }
    }

    /// The object as it was written, or else as it was found.
    pub fn live<'a>(&'a self, object: &'a ObjectPlan) -> Option<&'a Arc<Value>> {
        self.written(object.id()).or(object.before.as_ref())
    }

    /// The object's plan, with what its latest dry run showed.
    pub fn current<'a>(&self, object: &'a ObjectPlan) -> Cow<'a, ObjectPlan> {
        match self.rehearsed.get(object.id()) {
            Some(rehearsed) => Cow::Owned(object.clone().with(rehearsed.clone())),
            None => Cow::Borrowed(object),
        }
    }
}
