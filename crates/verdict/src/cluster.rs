//! What a rule may ask about the cluster.

use std::sync::Arc;

use serde_json::Value;

use crate::{GroupKind, Selector};

/// The observed state. A query for something not yet observed answers [`Unknown::Loading`] and
/// starts a watch, so a rule asks for everything it is sure to need before it returns on an unknown.
pub trait Cluster {
    fn find(&self, query: &Query) -> Found;
}

/// The matching objects in name order. Empty means that there are none, never that a read failed.
pub type Found = Result<Vec<Arc<Value>>, Unknown>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub kind: GroupKind,
    /// `None` for a cluster-scoped kind.
    pub namespace: Option<String>,
    pub filter: Filter,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Filter {
    Name(String),
    /// An empty selector matches every object.
    Labels(Selector),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unknown {
    /// The first answer is on its way.
    Loading,
    /// The user has no right to read this; it will stay unknown.
    Forbidden(String),
    /// Reading fails at present and is being retried.
    Unreadable(String),
}
