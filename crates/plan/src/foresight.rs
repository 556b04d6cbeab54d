//! What the releases that come first in a project are about to bring, as far as a later one's checks depend on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, ObjectId, kinds};

use crate::{Declared, Plan};

#[derive(Clone, Debug, Default)]
pub struct Foresight {
    pub has_changes: bool,
    /// The CRDs that will be written, each with whether it is new.
    pub definitions: BTreeMap<GroupKind, (Arc<Value>, bool)>,
    /// What the server may ask for before it takes another object.
    pub ahead: BTreeSet<ObjectId>,
    /// Whether admission may answer otherwise afterwards.
    pub changes_gates: bool,
    /// Whether something gets the right to create CRDs.
    pub may_define: bool,
}

const ASKED_FOR: [&str; 9] = [
    "Namespace",
    "ServiceAccount",
    "Role",
    "ClusterRole",
    "PriorityClass",
    "RuntimeClass",
    "ResourceQuota",
    "LimitRange",
    "StorageClass",
];

impl Foresight {
    pub fn of(plan: &Plan) -> Self {
        let mut own = Self {
            has_changes: plan.hooks.run.is_some()
                || plan.departures.iter().any(|it| !it.left_earlier()),
            ahead: plan.new_namespace.iter().cloned().collect(),
            changes_gates: plan
                .departures
                .iter()
                .any(|it| kinds::is_interceptor(&it.id.kind)),
            ..Self::default()
        };
        for object in plan.objects.iter().filter(|it| it.writes()) {
            own.add(&object.declared, object.before.is_none());
        }
        plan.hooks
            .upcoming()
            .for_each(|due| own.add(due.object, true));
        own.may_define = own.has_changes && plan.set().any(|it| lets_define(&it.manifest));
        own
    }

    fn add(&mut self, object: &Declared, is_new: bool) {
        let kind = &object.id.kind;
        self.has_changes = true;
        if kinds::is_crd(kind) {
            let defined = kinds::defined_by(&object.manifest);
            self.definitions
                .insert(defined, (object.manifest.clone(), is_new));
        } else if ASKED_FOR.contains(&kind.kind.as_str()) {
            self.ahead.insert(object.id.clone());
        }
        // A policy is often a custom resource, and its parameter a ConfigMap.
        self.changes_gates |=
            kinds::is_interceptor(kind) || kinds::may_serve(kind) || kind.is("", "ConfigMap");
    }

    pub fn extend(&mut self, other: &Self) {
        self.has_changes |= other.has_changes;
        self.definitions.extend(other.definitions.clone());
        self.ahead.extend(other.ahead.iter().cloned());
        self.changes_gates |= other.changes_gates;
        self.may_define |= other.may_define;
    }

    /// The CRDs that do not exist yet.
    pub fn new_definitions(&self) -> impl Iterator<Item = &Value> {
        let all = self.definitions.values();
        all.filter(|(_, is_new)| *is_new).map(|(crd, _)| &**crd)
    }
}

fn lets_define(role: &Value) -> bool {
    let has = |list: &Value, word: &str| list.items().iter().any(|it| it == word || it == "*");
    let allows = |rule: &Value| {
        has(&rule["apiGroups"], "apiextensions.k8s.io") && has(&rule["verbs"], "create")
    };
    role["roleRef"]["name"] == "cluster-admin"
        || (role["kind"] == "ClusterRole" && role["rules"].items().iter().any(allows))
}
