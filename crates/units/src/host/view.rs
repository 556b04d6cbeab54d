//! The agent's copy of the HostUnits and of its own Node.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;

use moorline_agent::Log;
use moorline_api::{Change, Client, Resource, Scope, Shape};
use moorline_hostunit::{GROUP, KIND, Node, Pace, Spec, Status, VERSION};
use serde_json::Value;
use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct View {
    /// `None` until they have been listed. A HostUnit that cannot be read is `None` inside.
    pub(super) units: RefCell<Option<BTreeMap<String, Option<Declared>>>>,
    /// `None` until it has been read, and while there is none: its labels are unknown then, not empty.
    pub(super) node: RefCell<Option<Node>>,
    pub(super) is_unread: Cell<bool>,
    pub(super) changed: Notify,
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
}

const UNITS_TOPIC: &str = "HostUnits";
const NODE_TOPIC: &str = "this node";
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
    fn of(object: &Value, node: &str) -> Result<Self, serde_json::Error> {
        let (spec, status) = (Spec::of(object)?, Status::of(object));
        let revision = spec.revision();
        let is_admitted = spec.rollout == Pace::Immediate || status.admits(&revision, node);
        Ok(Self {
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
