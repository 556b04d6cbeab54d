//! How agents keep a placed unit on one node at a time.
//!
//! A node claims a unit in its own lease, and then reads all leases. It starts the unit only if no other claims
//! it, so of two that try at once, at least one sees the other. A claim ends when its node withdraws it, or when its
//! lease has not changed for [`EXPIRY`], by which time that node has stopped the unit by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use moorline_json::{Value, from_value};
use serde::{Deserialize, Serialize};

use crate::Node;
use crate::placement::{Host, Seat};

/// Not Kubernetes' Lease, since a kubelet's credentials may write only its own one of those.
pub const KIND: &str = "UnitLease";
/// The lease of the agent that places. It is held for as long as that node's own is renewed.
pub const TABLE: &str = "placement";
pub const FORMAT: u32 = 1;

pub const RENEWAL: Duration = Duration::from_secs(5);
/// From the sending of its last renewal until a node stops its units.
pub const TERM: Duration = Duration::from_secs(25);
/// From then until it kills them.
pub const STOPPING: Duration = Duration::from_secs(8);
/// Agents of all versions must agree on this, and it must leave a margin after those two.
pub const EXPIRY: Duration = Duration::from_secs(37);
/// After this a node gets no more units, and another agent takes over the placing.
pub const DOUBT: Duration = Duration::from_secs(12);
/// Longer than this without an answer, the API server may have been away for everyone.
const LONGEST_GAP: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeLease {
    /// The node tells these itself, since a kubelet's credentials read no other Node.
    pub labels: Value,
    pub machine_id: String,
    pub is_cordoned: bool,
    /// HostUnits.
    pub claims: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    pub holder: String,
    /// `None` until the first placing.
    pub seats: Option<BTreeMap<String, Seat>>,
    /// Nodes, each with the version at which its lease has expired.
    pub expired: BTreeMap<String, String>,
}

/// By node, each with its version.
pub type Leases = BTreeMap<String, (String, NodeLease)>;

pub fn name_for(node: &str) -> String {
    format!("node.{node}")
}

/// A lease that cannot be read is an error, since it may claim anything.
pub fn leases<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<Leases, String> {
    let read = |object: &Value| {
        let node = object["metadata"]["name"].as_str()?.strip_prefix("node.")?;
        let version = object["metadata"]["resourceVersion"]
            .as_str()
            .unwrap_or_default();
        let lease = from_value::<NodeLease>(&object["spec"])
            .ok()
            .filter(|_| object["format"] == FORMAT);
        let lease =
            lease.ok_or_else(|| format!("the lease of {node} cannot be read; upgrade this agent"));
        Some(lease.map(|it| (node.to_owned(), (version.to_owned(), it))))
    };
    objects.into_iter().filter_map(read).collect()
}

impl Table {
    fn has_expired(&self, node: &str, version: &String) -> bool {
        self.expired.get(node) == Some(version)
    }

    /// Another node that may still run this HostUnit. `leases` must have been read after our own claim was written.
    pub fn rival<'a>(&self, object: &str, own: &str, leases: &'a Leases) -> Option<&'a str> {
        let mut others = leases
            .iter()
            .filter(|(node, (version, _))| *node != own && !self.has_expired(node, version));
        others
            .find(|(_, (_, lease))| lease.claims.contains(object))
            .map(|(node, _)| node.as_str())
    }

    /// Where each unit is. Without a table, the claims tell.
    pub fn current<'a>(&'a self, leases: &'a Leases) -> BTreeMap<&'a str, &'a str> {
        match &self.seats {
            Some(seats) => seats
                .iter()
                .map(|(object, it)| (object.as_str(), it.node.as_str()))
                .collect(),
            None => leases
                .iter()
                .flat_map(|(node, (_, it))| {
                    it.claims
                        .iter()
                        .map(move |object| (object.as_str(), node.as_str()))
                })
                .collect(),
        }
    }
}

/// How long each lease has been unchanged, by our own clock alone.
#[derive(Default)]
pub struct Silences {
    seen: BTreeMap<String, Seen>,
    last_answer: Duration,
    /// Since when all leases have been read without a gap.
    complete_since: Option<Duration>,
}

struct Seen {
    version: String,
    since: Duration,
    silence: Duration,
    has_changed: bool,
}

/// When a consistent read was sent, and when it was answered.
pub type Read = (Duration, Duration);

impl Silences {
    /// Of one node's lease. One that is absent has an empty version.
    pub fn of(&mut self, node: &str, version: &str, read: Read) -> Duration {
        self.complete_since = None;
        self.note([(node, version)].into_iter(), read);
        self.seen.get(node).map_or(Duration::ZERO, |it| it.silence)
    }

    /// The nodes that are alive, and those that have expired. `None` until each has had the time to renew.
    pub fn of_all(
        &mut self,
        leases: &Leases,
        table: &Table,
        read: Read,
    ) -> Option<(Vec<Host>, BTreeMap<String, String>)> {
        // A lease that someone has deleted must not hasten its units' move.
        let absent = table
            .seats
            .iter()
            .flat_map(BTreeMap::values)
            .filter(|it| !leases.contains_key(&it.node));
        let absent = BTreeSet::from_iter(absent.map(|it| it.node.as_str()));
        let versions = leases
            .iter()
            .map(|(node, (version, _))| (node.as_str(), version.as_str()));
        self.note(versions.chain(absent.iter().map(|it| (*it, ""))), read);
        let since = *self.complete_since.get_or_insert(read.1);
        let is_dead =
            |node: &str, it: &Seen| it.silence >= EXPIRY || table.has_expired(node, &it.version);
        let is_pending = |it: &&str| self.seen.get(*it).is_some_and(|seen| !is_dead(it, seen));
        if read.0 < since + RENEWAL + Duration::from_secs(2) || absent.iter().any(is_pending) {
            return None;
        }
        let (mut hosts, mut expired) = (Vec::new(), BTreeMap::new());
        for (name, seen) in &self.seen {
            match leases.get(name) {
                Some(_) if is_dead(name, seen) => {
                    drop(expired.insert(name.clone(), seen.version.clone()))
                }
                Some((_, lease)) => hosts.push(Host {
                    node: Node {
                        name: name.clone(),
                        labels: lease.labels.clone(),
                        machine_id: lease.machine_id.clone(),
                        is_cordoned: lease.is_cordoned,
                    },
                    is_heard: seen.has_changed && seen.silence < DOUBT,
                }),
                None => {}
            }
        }
        Some((hosts, expired))
    }

    fn note<'a>(
        &mut self,
        versions: impl Iterator<Item = (&'a str, &'a str)>,
        (asked, answered): Read,
    ) {
        if answered > std::mem::replace(&mut self.last_answer, answered) + LONGEST_GAP {
            (self.seen, self.complete_since) = (BTreeMap::new(), None);
        }
        let mut before = std::mem::take(&mut self.seen);
        for (node, version) in versions {
            let seen = match before.remove(node) {
                Some(old) if old.version == version => Seen {
                    silence: asked.saturating_sub(old.since),
                    ..old
                },
                old => Seen {
                    version: version.to_owned(),
                    since: answered,
                    silence: Duration::ZERO,
                    has_changed: old.is_some() || self.complete_since.is_some(),
                },
            };
            self.seen.insert(node.to_owned(), seen);
        }
    }
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    fn sample() -> (Leases, Table) {
        let objects: Vec<Value> = serde_json::from_str(include_str!("leases-v1.json")).unwrap();
        (
            leases(&objects).unwrap(),
            from_value::<Table>(&objects[0]["spec"]).unwrap(),
        )
    }

    #[test]
    fn leases_of_format_1_are_read_whole() {
        let (objects, (leases, table)): (Value, _) = (
            serde_json::from_str(include_str!("leases-v1.json")).unwrap(),
            sample(),
        );
        assert_eq!(
            [json!(table), json!(leases["alpha"].1)],
            [0, 1].map(|it| objects[it]["spec"].clone())
        );
    }

    #[test]
    fn a_claim_stands_unless_its_lease_is_still_at_the_version_that_expired() {
        let (mut leases, table) = sample();
        assert_eq!(
            [
                table.rival("web", "alpha", &leases),
                table.rival("web", "gamma", &leases)
            ],
            [None, Some("alpha")]
        );
        leases.get_mut("beta").unwrap().0 = "8".to_owned();
        assert_eq!(table.rival("web", "alpha", &leases), Some("beta"));
    }

    #[test]
    fn only_a_silence_that_was_watched_without_a_gap_ends_a_lease() {
        let ((leases, table), mut silences) = (sample(), Silences::default());
        let mut expires_at = |second| {
            let time = Duration::from_secs(second);
            silences
                .of_all(&leases, &table, (time, time))
                .is_some_and(|(_, expired)| expired.contains_key("alpha"))
        };
        assert_eq!(
            (0..30).chain(100..200).find(|it| expires_at(*it)),
            Some(100 + EXPIRY.as_secs())
        );
        assert!(TERM + STOPPING + Duration::from_secs(4) <= EXPIRY);
    }
}
