//! How kinds and objects are named.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use moorline_json::Value;
use serde::{Deserialize, Serialize};

/// A kind without its version. The core group is the empty string.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
        self.kind == kind && unless_core(&self.group) == unless_core(group)
    }

    fn key(&self) -> (&str, Option<&str>) {
        (&self.kind, unless_core(&self.group))
    }
}

/// An empty string points nowhere, and with AVX-512 `memcmp` takes a slow path in the processor for that.
/// Comparing the core group so was a quarter of an unchanged deploy's time.
fn unless_core(group: &str) -> Option<&str> {
    (!group.is_empty()).then_some(group)
}

impl PartialEq for GroupKind {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for GroupKind {}

impl PartialOrd for GroupKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for GroupKind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl Hash for GroupKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_compare_by_their_name_and_then_their_group() {
        let texts = ["", "a", "ab", "b"];
        let pairs = Vec::from_iter(texts.into_iter().flat_map(|a| texts.map(|b| (a, b))));
        for one in &pairs {
            for other in &pairs {
                let [a, b] = [one, other].map(|(kind, group)| GroupKind::new(group, kind));
                assert_eq!(a.cmp(&b), one.cmp(other));
                assert_eq!([a == b, a.is(other.1, other.0)], [one == other; 2]);
            }
        }
    }
}
