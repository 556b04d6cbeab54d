//! What the objects of a set need of one another.

use std::collections::{BTreeMap, BTreeSet};

use moorline_json::Value;
use moorline_object::{Fields, ObjectId, kinds};
use moorline_verdict::Selector;

use crate::{ObjectPlan, references};

pub struct Needs<'a> {
    by_kind: BTreeMap<&'a str, Vec<&'a ObjectPlan>>,
    by_name: BTreeMap<(&'a str, &'a str), Vec<&'a ObjectPlan>>,
    pub(crate) all: &'a [ObjectPlan],
}

/// A custom kind with one of these in its name makes Secrets or ConfigMaps.
const MAKERS: [&str; 4] = ["Secret", "Certificate", "Bundle", "Password"];

impl<'a> Needs<'a> {
    pub fn new(all: &'a [ObjectPlan]) -> Self {
        let mut needs = Self {
            by_kind: BTreeMap::new(),
            by_name: BTreeMap::new(),
            all,
        };
        for object in all {
            let ObjectId { kind, name, .. } = object.id();
            needs.by_kind.entry(&kind.kind).or_default().push(object);
            needs
                .by_name
                .entry((&kind.kind, name))
                .or_default()
                .push(object);
        }
        needs
    }

    pub(crate) fn of_kind(&self, kind: &str) -> impl Iterator<Item = &'a ObjectPlan> + use<'a, '_> {
        self.by_kind.get(kind).into_iter().flatten().copied()
    }

    pub(crate) fn find(&self, kind: &str, name: &str, namespace: &str) -> Option<&'a ObjectPlan> {
        let mut namesakes = self.by_name.get(&(kind, name))?.iter().copied();
        namesakes.find(|it| {
            it.id()
                .namespace
                .as_ref()
                .is_none_or(|own| own == namespace)
        })
    }

    /// These objects, and all that they need in order to work.
    pub(crate) fn closure(&self, mut due: Vec<&'a ObjectPlan>) -> Vec<&'a ObjectPlan> {
        let mut found = BTreeMap::new();
        while let Some(object) = due.pop() {
            if found.insert(object.id(), object).is_none() {
                due.extend(self.direct(object));
            }
        }
        found.into_values().collect()
    }

    pub(crate) fn direct(&self, object: &'a ObjectPlan) -> Vec<&'a ObjectPlan> {
        let (id, manifest) = (object.id(), &*object.declared.manifest);
        let mut needed = Vec::new();
        // Annotations are too often only about a name.
        for to in references::of(&manifest["spec"]) {
            let namespace = to.namespace.unwrap_or(id.namespace());
            match self.find(to.kind, to.name, namespace) {
                Some(other) => needed.push(other),
                None if ["Secret", "ConfigMap"].contains(&to.kind) => {
                    needed.extend(
                        self.all
                            .iter()
                            .filter(|other| makes(other, to.name, namespace)),
                    );
                }
                None => {}
            }
        }
        if id.kind.is("", "Service") {
            needed.extend(self.behind(object));
        } else if kinds::is_custom(&id.kind.group) {
            needed.extend(self.operators(&id.kind.group));
        }
        needed.retain(|other| other.id() != id && !kinds::is_host_unit(&other.id().kind));
        needed
    }

    /// The workloads whose pods a Service selects.
    pub(crate) fn behind(&self, service: &ObjectPlan) -> Vec<&'a ObjectPlan> {
        let selected = self.workloads().filter(|workload| {
            workload.id().namespace == service.id().namespace
                && selects(&service.declared.manifest, &workload.declared.manifest)
        });
        selected.collect()
    }

    pub(crate) fn workloads(&self) -> impl Iterator<Item = &'a ObjectPlan> + use<'a, '_> {
        let kinds = ["Deployment", "StatefulSet", "DaemonSet"].into_iter();
        let all = kinds.flat_map(|kind| self.of_kind(kind));
        all.filter(|object| kinds::is_workload(&object.id().kind))
    }

    /// The workloads that the set gives a role for the group, if it also defines a kind of it.
    pub(crate) fn operators(&self, group: &str) -> Vec<&'a ObjectPlan> {
        let mut crds = self.of_kind("CustomResourceDefinition");
        if !crds.any(|crd| crd.declared.manifest["spec"]["group"] == group) {
            return Vec::new();
        }
        let grants = |binding: &&ObjectPlan| {
            let role = &binding.declared.manifest["roleRef"];
            let role = self.find(
                role["kind"].text(),
                role["name"].text(),
                binding.id().namespace(),
            );
            let mut rules = role
                .into_iter()
                .flat_map(|role| role.declared.manifest["rules"].items());
            rules.any(|rule| rule["apiGroups"].items().iter().any(|it| it == group))
        };
        let bindings = self
            .of_kind("RoleBinding")
            .chain(self.of_kind("ClusterRoleBinding"));
        let subjects = bindings
            .filter(grants)
            .flat_map(|it| it.declared.manifest["subjects"].items());
        let accounts: BTreeSet<&str> = subjects.map(|subject| subject["name"].text()).collect();
        let has_account = |it: &&ObjectPlan| {
            accounts.contains(pod_spec(&it.declared.manifest)["serviceAccountName"].text())
        };
        self.workloads().filter(has_account).collect()
    }
}

/// Whether the object makes a Secret or ConfigMap of this name, as far as its manifest tells.
fn makes(object: &ObjectPlan, name: &str, namespace: &str) -> bool {
    let (id, spec) = (object.id(), &object.declared.manifest["spec"]);
    let is_new = object.before.is_none() && object.writes();
    if id.namespace.as_ref().is_some_and(|own| own != namespace) {
        false
    } else if id.kind.is("batch", "Job") {
        let mut containers = spec["template"]["spec"]["containers"].items().iter();
        is_new && containers.any(|it| mentions(&it["args"], name) || mentions(&it["command"], name))
    } else if !kinds::is_custom(&id.kind.group) {
        false
    } else if MAKERS.iter().any(|word| id.kind.kind.contains(word)) {
        id.name == name || mentions(spec, name)
    } else {
        is_new
            && (is_named_after(name, &id.name)
                || spec["writeConnectionSecretToRef"]["name"] == name)
    }
}

/// Operators name what they make after its owner: `db-app`, or `user.db.credentials`.
fn is_named_after(name: &str, owner: &str) -> bool {
    name.split('.').any(|part| {
        part.strip_prefix(owner)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    })
}

pub(crate) fn selects(service: &Value, workload: &Value) -> bool {
    let selector = Selector::from_map(&service["spec"]["selector"]);
    !selector.0.is_empty() && selector.matches(workload["spec"]["template"].labels())
}

/// Of a pod, or of anything with a pod template.
pub(crate) fn pod_spec(object: &Value) -> &Value {
    let template = &object["spec"]["template"];
    &Some(template).filter(|it| it.is_object()).unwrap_or(object)["spec"]
}

/// Whether any text within the value has the name as a word.
pub(crate) fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::String(text) => has_word(text, name),
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(map) => map.values().any(|item| mentions(item, name)),
        _ => false,
    }
}

pub(crate) fn has_word(text: &str, word: &str) -> bool {
    let is_inner = |c: char| c.is_ascii_alphanumeric() || ['-', '_'].contains(&c);
    !word.is_empty()
        && text.match_indices(word).any(|(at, _)| {
            let (before, rest) = text.split_at(at);
            !before.ends_with(is_inner) && !rest.split_at(word.len()).1.starts_with(is_inner)
        })
}
