//! How kinds and objects are named.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use moorline_json::Value;
use serde::{Deserialize, Serialize};

/// A kind without its version. The core group is the empty string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupKind {
    pub kind: String,
    pub group: String,
}

/// Names one object. Sorts by kind, then name, and displays as `Kind/name`.
#[derive(Clone, Debug)]
pub struct ObjectId {
    pub kind: GroupKind,
    pub name: String,
    /// `None` for a cluster-scoped object.
    pub namespace: Option<String>,
    /// Whether it is outside the namespace that the command names, and so is displayed with its own.
    /// This is no part of its identity.
    pub is_abroad: bool,
}

impl ObjectId {
    pub fn new(kind: GroupKind, name: String, namespace: Option<String>) -> Self {
        Self {
            kind,
            name,
            namespace,
            is_abroad: false,
        }
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    fn key(&self) -> (&GroupKind, &str, &Option<String>) {
        (&self.kind, &self.name, &self.namespace)
    }
}

impl PartialEq for ObjectId {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for ObjectId {}

impl PartialOrd for ObjectId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ObjectId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl Hash for ObjectId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self {
            group: group.to_owned(),
            kind: kind.to_owned(),
        }
    }

    /// From the `apiVersion` and `kind` of a manifest or a reference.
    pub fn of(object: &Value) -> Self {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self::new(group, object["kind"].as_str().unwrap_or_default())
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group == group
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.kind),
            group => write!(f, "{}.{group}", self.kind),
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = (&self.kind.kind, &self.name);
        f.pad(&match self.is_abroad {
            true => format!("{kind}/{name} in {}", self.namespace()),
            false => format!("{kind}/{name}"),
        })
    }
}
