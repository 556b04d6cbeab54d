//! The agent's copy of the HostUnits, of its own Node, and of what is placed on it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use moorline_agent::Log;
use moorline_api::{Change, Client, Resource, Scope, Shape};
use moorline_hostunit::lease::{self, Table};
use moorline_hostunit::{
    ANYWHERE, GROUP, KIND, Node, Pace, Spec, Status, UnitName, Unplaced, VERSION,
};
use moorline_json::Value;
use tokio::sync::Notify;

use super::tenure::Tenure;

#[derive(Default)]
pub(super) struct View {
    /// `None` until they have been listed. A HostUnit that cannot be read is `None` inside.
    pub(super) units: RefCell<Option<BTreeMap<String, Option<Declared>>>>,
    /// `None` until it has been read, and while there is none: its labels are unknown then, not empty.
    pub(super) node: RefCell<Option<Node>>,
    pub(super) is_unread: Cell<bool>,
    pub(super) changed: Notify,
    /// Rises with each change to the HostUnits.
    pub(super) generation: Cell<u64>,
    /// With its version, which is empty while the cluster has no table. `None` until it has been read.
    pub(super) table: RefCell<Option<(String, Table)>>,
    pub(super) tenure: RefCell<Tenure>,
    pub(super) claims_changed: Notify,
    /// `None` unless this agent places.
    pub(super) unplaced: RefCell<Option<BTreeMap<String, Unplaced>>>,
}

/// One HostUnit, as far as it concerns this node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Declared {
    pub(super) spec: Spec,
    pub(super) revision: String,
    pub(super) release: String,
    pub(super) is_admitted: bool,
    pub(super) previous: Option<Spec>,
    pub(super) stable_millis: Option<u64>,
    pub(super) retry: u64,
    pub(super) stage: Stage,
}

/// How far its spec has come in the cluster as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Written,
    /// It is to be placed, once its former nodes have stopped it.
    Clearing,
    InForce,
}

const UNITS_TOPIC: &str = "HostUnits";
const NODE_TOPIC: &str = "this node";
const TABLE_TOPIC: &str = "the placement";
const CARRYING_ON: &str = "units stay as they are";

impl View {
    pub(super) async fn is_known(&self) {
        while self.units.borrow().is_none() || self.node.borrow().is_none() {
            self.changed.notified().await;
        }
    }

    pub(super) async fn follow(&self, client: &Client, node: &str, log: &Log) -> Infallible {
        let units = Scope::all(
            &Resource::cluster_scoped(GROUP, VERSION, KIND),
            "",
            Shape::Lean,
        );
        let own = Scope {
            name: Some(node.to_owned()),
            ..Scope::all(&Resource::builtin("Node"), "", Shape::Lean)
        };
        loop {
            tokio::join!(
                client.follow(&units, String::new(), |change| self
                    .note_unit(change, node, log)),
                client.follow(&own, String::new(), |change| self.note_node(change, log)),
            );
        }
    }

    pub(super) async fn follow_table(
        &self,
        client: &Client,
        leases: &Resource,
        node: &str,
        log: &Log,
    ) -> Infallible {
        let scope = Scope {
            name: Some(lease::TABLE.to_owned()),
            ..Scope::all(leases, "", Shape::Lean)
        };
        loop {
            client
                .follow(&scope, String::new(), |change| {
                    self.note_table(change, node, log)
                })
                .await;
        }
    }

    fn note_table(&self, change: Change, node: &str, log: &Log) {
        let object = match change {
            Change::Failing(error) => {
                return log.problem(TABLE_TOPIC, format_args!("cannot be read: {error}"));
            }
            Change::Listed { mut listing, .. } => listing.items.pop(),
            Change::Put(object) => Some(object),
            Change::Gone(_) => None,
        };
        let read = |it: Value| {
            let table = moorline_json::from_value(&it["spec"])
                .ok()
                .filter(|_| it["format"] == lease::FORMAT)?;
            Some((
                it["metadata"]["resourceVersion"].as_str()?.to_owned(),
                table,
            ))
        };
        let table: Option<(String, Table)> = object.map_or(Some(Default::default()), read);
        match table {
            Some(_) => log.resolved(TABLE_TOPIC, "read again"),
            None => log.problem(TABLE_TOPIC, "it cannot be read; upgrade the agent"),
        }
        let seats = table.as_ref().and_then(|(_, it)| it.seats.as_ref());
        let own = seats.map(|all| {
            all.iter()
                .filter(|(_, it)| it.node == node)
                .map(|(object, it)| (object.clone(), it.clone()))
                .collect()
        });
        self.table.replace(table);
        self.change_tenure(|it| it.set_seats(own));
    }

    pub(super) fn change_tenure(&self, change: impl FnOnce(&mut Tenure)) {
        let before = self.tenure.borrow().clone();
        change(&mut self.tenure.borrow_mut());
        if *self.tenure.borrow() != before {
            self.announce();
            self.claims_changed.notify_one();
        }
    }

    pub(super) fn set_unplaced(&self, unplaced: Option<BTreeMap<String, Unplaced>>) {
        if self.unplaced.replace(unplaced.clone()) != unplaced {
            self.changed.notify_one();
        }
    }

    pub(super) fn has_placed_units(&self) -> bool {
        let is_placed = |it: &Declared| {
            it.spec.is_placed() || it.previous.as_ref().is_some_and(Spec::is_placed)
        };
        !self.tenure.borrow().installed.is_empty()
            || self
                .units
                .borrow()
                .iter()
                .flat_map(BTreeMap::values)
                .flatten()
                .any(is_placed)
    }

    /// The units of these HostUnits that are bound to the guard, or are about to be.
    pub(super) fn guarded_units(&self, objects: &BTreeSet<String>) -> BTreeSet<String> {
        let (units, tenure) = (self.units.borrow(), self.tenure.borrow());
        let declared = objects
            .iter()
            .filter_map(|it| units.as_ref()?.get(it)?.as_ref()?.in_force());
        let coming = declared
            .filter(|it| it.is_guarded() && UnitName::deployable(&it.unit).is_ok())
            .map(|it| &it.unit);
        coming
            .chain(
                tenure
                    .installed
                    .values()
                    .filter(|it| it.is_guarded)
                    .map(|it| &it.unit),
            )
            .cloned()
            .collect()
    }

    fn note_unit(&self, change: Change, node: &str, log: &Log) {
        let name = |object: &Value| {
            object["metadata"]["name"]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        let read = |object: Value| {
            let declared = Declared::of(&object, node).inspect_err(|error| {
                log.problem(
                    &name(&object),
                    format_args!(
                        "it cannot be read, and stays as it is: {error}; upgrade the agent"
                    ),
                );
            });
            (name(&object), declared.ok())
        };
        let mut units = self.units.borrow_mut();
        match (change, &mut *units) {
            (Change::Failing(error), _) => {
                return log.problem(
                    UNITS_TOPIC,
                    format_args!("cannot be read, so {CARRYING_ON}: {error}"),
                );
            }
            (Change::Listed { listing, .. }, units) => {
                log.resolved(UNITS_TOPIC, "read again");
                *units = Some(listing.items.into_iter().map(read).collect());
            }
            (Change::Put(object), Some(units)) => {
                let (name, declared) = read(object);
                // Most changes admit other nodes.
                if units.insert(name, declared.clone()) == Some(declared) {
                    return;
                }
            }
            (Change::Gone(object), Some(units)) => drop(units.remove(&name(&object))),
            (Change::Put(_) | Change::Gone(_), None) => return,
        }
        self.generation.set(self.generation.get() + 1);
        self.announce();
    }

    fn note_node(&self, change: Change, log: &Log) {
        let node = match change {
            Change::Failing(error) => {
                return log.problem(
                    NODE_TOPIC,
                    format_args!("cannot be read, so its labels count as unchanged: {error}"),
                );
            }
            Change::Listed { listing, .. } => listing.items.first().map(Node::of),
            Change::Put(object) => Some(Node::of(&object)),
            Change::Gone(_) => None,
        };
        match node {
            Some(_) => log.resolved(NODE_TOPIC, "read again"),
            None => log.problem(
                NODE_TOPIC,
                format_args!("the cluster has no Node of its name, so {CARRYING_ON}; check --node"),
            ),
        }
        if self.node.replace(node.clone()) != node {
            self.announce();
        }
    }

    fn announce(&self) {
        self.is_unread.set(true);
        self.changed.notify_one();
    }
}

impl Declared {
    /// The spec by which units are placed.
    pub(super) fn in_force(&self) -> Option<&Spec> {
        match self.stage {
            Stage::Written => self.previous.as_ref(),
            Stage::Clearing => None,
            Stage::InForce => Some(&self.spec),
        }
    }

    fn of(object: &Value, node: &str) -> Result<Self, serde_json::Error> {
        let (spec, status) = (Spec::of(object)?, Status::of(object));
        let revision = spec.revision();
        let is_admitted = spec.rollout == Pace::Immediate || status.admits(&revision, node);
        let stage = match spec.rollout == Pace::Immediate || status.admits(&revision, ANYWHERE) {
            false if status.revision != revision => Stage::Written,
            false if spec.is_placed() => Stage::Clearing,
            _ => Stage::InForce,
        };
        Ok(Self {
            stage,
            release: object["metadata"]["labels"]["moorline.dev/release"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
            previous: status.previous.filter(|_| !is_admitted),
            stable_millis: status.stable_millis,
            retry: status.retry,
            spec,
            revision,
            is_admitted,
        })
    }
}
