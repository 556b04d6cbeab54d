//! A HostUnit's `spec` and `status`.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use moorline_json::{Value, from_value, json};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// As declared, so not yet known to be a plain name.
    pub unit: String,
    pub text: String,
    #[serde(default)]
    pub state: State,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, BTreeSet<String>>,
    #[serde(default, rename = "machineID", skip_serializing_if = "Option::is_none")]
    pub machine_id: Option<String>,
    #[serde(default)]
    pub rollout: Pace,
    /// Globs of the units with which it shares no node.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub conflicts: BTreeSet<String>,
    /// For a unit that runs on one node of the agents' choice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub machine_of: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub replaces: BTreeSet<String>,
    pub on_partition: OnPartition,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnPartition {
    #[default]
    Stop,
    Keep,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It runs, also after a boot.
    #[default]
    Launched,
    /// It runs only when another unit starts it.
    Loaded,
    /// It does not run.
    Inactive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pace {
    /// A node takes the spec once [`Status`] admits it.
    Gradual,
    #[default]
    Immediate,
}

/// Written by the deployer. A new spec has a new revision, so at first it admits no node: a deployer
/// that is killed at any point leaves no node to move unwatched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub revision: String,
    pub admitted: BTreeSet<String>,
    pub complete: bool,
    pub stable_millis: Option<u64>,
    pub retry: u64,
    pub previous: Option<Spec>,
}

/// What selectors look at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub labels: Value,
    pub machine_id: String,
    pub is_cordoned: bool,
}

/// A label that no node has. A spec that asks for it is rolled out like any other change.
pub const WITHDRAWN: &str = "moorline.dev/withdrawn";

/// Another. Every placed unit asks for it, so that an agent which does not know of placing runs none.
pub const PLACED: &str = "moorline.dev/placed";
/// Among the admitted, it stands for whichever node a placed unit gets.
pub const ANYWHERE: &str = "*";
pub const GUARD: &str = "moorline-guard.service";

impl Spec {
    pub fn is_placed(&self) -> bool {
        self.placement.is_some()
    }

    /// Whether it is meant to run only once in the cluster.
    pub fn is_single(&self) -> bool {
        self.is_placed() || self.machine_id.is_some()
    }

    /// Whether going from one to the other can start a second instance of what should have one.
    pub fn moves_to(&self, other: &Self) -> bool {
        (self.is_single() || other.is_single())
            && (self.is_placed(), &self.machine_id) != (other.is_placed(), &other.machine_id)
    }

    /// The value that a placed unit asks of [`PLACED`]. Through it, its constraints are a part of its revision.
    pub fn placed_mark(&self) -> String {
        crate::digest(&json!([self.placement, self.conflicts]).to_string())
    }

    pub fn is_withdrawn(&self) -> bool {
        self.node_selector.contains_key(WITHDRAWN)
    }

    /// Whether it stops when its node's lease runs out.
    pub fn is_guarded(&self) -> bool {
        self.placement
            .as_ref()
            .is_some_and(|it| it.on_partition == OnPartition::Stop)
    }

    /// What its file holds.
    pub fn installed_text(&self) -> Cow<'_, str> {
        match self.is_guarded() {
            true => format!("{}\n\n[Unit]\nBindsTo={GUARD}\nAfter={GUARD}", self.text).into(),
            false => self.text.as_str().into(),
        }
    }

    pub fn of(object: &Value) -> Result<Self, serde_json::Error> {
        from_value::<Self>(&object["spec"])
    }

    /// Agents and deployers of any version must agree on this, so it leaves out what the first did not know.
    pub fn revision(&self) -> String {
        crate::digest(
            &json!([
                self.unit,
                self.text,
                self.state,
                self.node_selector,
                self.machine_id
            ])
            .to_string(),
        )
    }

    /// Its nodes, if it is meant for one machine and several have that machine's ID.
    pub fn clones<'a>(&self, nodes: impl Iterator<Item = &'a Node>) -> Option<String> {
        self.machine_id.as_ref()?;
        let names = Vec::from_iter(
            nodes
                .filter(|node| self.matches(node))
                .map(|node| node.name.as_str()),
        );
        (names.len() > 1).then(|| format!(
        "{} is for one machine, but {} have the same machine ID; give each its own, or put a node's name in MachineID",
        self.unit, names.join(", ")
    ))
    }

    /// Whether it is on this node without being placed there.
    pub fn matches(&self, node: &Node) -> bool {
        !self.is_placed() && self.qualifies(node)
    }

    pub fn qualifies(&self, node: &Node) -> bool {
        let has_label = |(key, values): (&String, &BTreeSet<String>)| {
            node.labels[key]
                .as_str()
                .is_some_and(|value| values.contains(value))
        };
        let is_machine = |id: &String| {
            *id == node.name || (!id.is_empty() && id.eq_ignore_ascii_case(&node.machine_id))
        };
        let mut labels = self
            .node_selector
            .iter()
            .filter(|(key, _)| *key != PLACED || !self.is_placed());
        labels.all(has_label) && self.machine_id.iter().all(is_machine)
    }
}

impl Status {
    /// One that cannot be read admits nobody.
    pub fn of(object: &Value) -> Self {
        from_value::<Self>(&object["status"]).unwrap_or_default()
    }

    /// With no node admitted yet, unless this revision has some.
    pub(crate) fn begin(&mut self, spec: &Spec, revision: &str) {
        if self.revision != revision {
            (self.revision, self.admitted, self.complete) =
                (revision.to_owned(), BTreeSet::new(), false);
        }
        // Or the node that has given it up would take it again as soon as a further change is written.
        self.previous.take_if(|it| it.moves_to(spec));
    }

    pub fn admits(&self, revision: &str, node: &str) -> bool {
        self.revision == revision
            && (self.complete || self.admitted.contains(node) || self.admitted.contains(ANYWHERE))
    }
}

impl Node {
    pub(crate) fn is_control_plane(&self) -> bool {
        ["control-plane", "master"]
            .iter()
            .any(|role| self.labels[format!("node-role.kubernetes.io/{role}")].is_string())
    }

    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self {
            name: text(&object["metadata"]["name"]),
            labels: object["metadata"]["labels"].clone(),
            machine_id: text(&object["status"]["nodeInfo"]["machineID"]),
            is_cordoned: object["spec"]["unschedulable"] == true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_never_changes() {
        let object = json!({"spec": {"unit": "a.service", "text": "[Unit]\n", "nodeSelector": {"zone": ["b", "a"]}}});
        assert_eq!(Spec::of(&object).unwrap().revision(), "8be73da720d6a506");
    }

    #[test]
    fn a_host_unit_of_the_first_version_is_read_whole() {
        let object: Value = serde_json::from_str(include_str!("host-unit-v1alpha1.json")).unwrap();
        let (spec, status) = (Spec::of(&object).unwrap(), Status::of(&object));
        assert!(status.admits(&spec.revision(), "alpha"));
        for (part, read) in [("spec", json!(spec)), ("status", json!(status))] {
            for (field, value) in object[part].as_object().unwrap() {
                assert_eq!(read[field], *value, "{part}.{field}");
            }
        }
    }

    #[test]
    fn all_keys_must_match_with_any_value() {
        let spec =
            json!({"unit": "", "text": "", "nodeSelector": {"zone": ["a", "b"], "disk": ["ssd"]}});
        let spec = Spec::of(&json!({"spec": spec})).unwrap();
        let matches = |labels| {
            spec.matches(&Node {
                labels,
                ..Node::default()
            })
        };
        assert!(matches(json!({"zone": "b", "disk": "ssd"})));
        assert!(!matches(json!({"zone": "c", "disk": "ssd"})));
        assert!(!matches(json!({"zone": "a"})));
    }
}
