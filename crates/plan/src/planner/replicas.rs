//! Whether a workload keeps its live count of replicas.

use std::collections::BTreeSet;
use std::sync::Arc;

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, ObjectId, kinds};

use super::{Live, Planner};
use crate::merge::ownership;
use crate::{Declared, Replicas};

impl Planner<'_> {
    pub(super) fn keeps_replicas(
        &self,
        object: &Declared,
        found: Option<&Arc<Value>>,
        autoscaled: &Autoscaled,
        live: &Live,
    ) -> bool {
        if self.settings.replicas == Replicas::Manifest {
            return false;
        }
        let declared = object.manifest["spec"].get("replicas");
        let stopped = found.is_some_and(|found| found["spec"]["replicas"] == 0);
        let key = object.id.clone();
        // Zero is how one stops a workload, and an autoscaler leaves it there.
        if declared.is_some_and(|count| *count == 0) && !autoscaled.from_zero.contains(&key) {
            return false;
        }
        if autoscaled.targets.contains(&key) {
            // An autoscaler leaves a workload at zero alone, unless something like KEDA drives it.
            return !stopped || declared.is_none() || autoscaled.from_zero.contains(&key);
        }
        let unseen_autoscaler = !live.autoscalers.contains_key(object.id.namespace())
            && found.is_some_and(|found| ownership::is_scaled_by_controller(found));
        kinds::has_replicas(&object.id.kind) && (declared.is_none() || unseen_autoscaler)
    }
}

#[derive(Default)]
pub(super) struct Autoscaled {
    targets: BTreeSet<ObjectId>,
    from_zero: BTreeSet<ObjectId>,
}

impl Autoscaled {
    /// One of the release's own autoscalers counts only as the set has it now.
    pub(super) fn of(
        objects: &[Declared],
        live: &Live,
        is_leaving: impl Fn(&ObjectId, &Value) -> bool,
    ) -> Self {
        let kind = GroupKind::new("autoscaling", "HorizontalPodAutoscaler");
        let id = |kind, name: &str, namespace: &str| {
            ObjectId::new(kind, name.to_owned(), Some(namespace.to_owned()))
        };
        let declared = objects.iter().filter(|object| object.id.kind == kind);
        let declared = declared.map(|object| (object.id.namespace(), &*object.manifest));
        let found = live.autoscalers.iter();
        let found =
            found.flat_map(|(namespace, all)| all.iter().map(|one| (namespace.as_str(), one)));
        let staying = found
            .filter(|(namespace, one)| !is_leaving(&id(kind.clone(), one.name(), namespace), one));
        let mut autoscaled = Self::default();
        for (namespace, autoscaler) in declared.chain(staying) {
            let target = &autoscaler["spec"]["scaleTargetRef"];
            let target = id(GroupKind::of(target), target["name"].text(), namespace);
            if autoscaler.controller().is_some() || autoscaler["spec"]["minReplicas"] == 0 {
                autoscaled.from_zero.insert(target.clone());
            }
            autoscaled.targets.insert(target);
        }
        autoscaled
    }
}
