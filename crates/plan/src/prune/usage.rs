//! Spares what something still needs: an object of the set, one that is kept, or one in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use moorline_json::Value;
use moorline_object::{Fields, ObjectId, Resource, Shape};

use super::{Decision, Doomed, Listings, Moment, Search};
use crate::{KeepReason, ObjectPlan, references};

/// API version, kind, plural, and whether it is namespaced.
type Kind = (&'static str, &'static str, &'static str, bool);

/// Pods, and what will start pods later.
const RUNNERS: &[Kind] = &[
    ("v1", "Pod", "pods", true),
    ("apps/v1", "DaemonSet", "daemonsets", true),
    ("apps/v1", "Deployment", "deployments", true),
    ("apps/v1", "ReplicaSet", "replicasets", true),
    ("apps/v1", "StatefulSet", "statefulsets", true),
    ("batch/v1", "CronJob", "cronjobs", true),
    ("batch/v1", "Job", "jobs", true),
];
const STATEFUL_SETS: &[Kind] = &[("apps/v1", "StatefulSet", "statefulsets", true)];
const ACCOUNTS: &[Kind] = &[("v1", "ServiceAccount", "serviceaccounts", true)];
const INGRESSES: &[Kind] = &[("networking.k8s.io/v1", "Ingress", "ingresses", true)];
const CLAIMS: &[Kind] = &[(
    "v1",
    "PersistentVolumeClaim",
    "persistentvolumeclaims",
    true,
)];
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const BINDINGS: &[Kind] = &[(RBAC, "RoleBinding", "rolebindings", true)];
const CLUSTER_BINDINGS: &[Kind] = &[(RBAC, "ClusterRoleBinding", "clusterrolebindings", false)];
/// Without their Service, these refuse requests of the whole cluster.
#[rustfmt::skip]
const INTERCEPTORS: &[Kind] = &[
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", false),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", false),
    ("apiregistration.k8s.io/v1", "APIService", "apiservices", false),
];

/// The kinds whose objects in the cluster are searched for a use of one of this kind.
fn users_of(kind: &str) -> &'static [&'static [Kind]] {
    match kind {
        "ConfigMap" | "ServiceAccount" | "PersistentVolumeClaim" => &[RUNNERS],
        "PriorityClass" | "RuntimeClass" => &[RUNNERS],
        "Secret" => &[RUNNERS, INGRESSES, ACCOUNTS],
        "Service" => &[INGRESSES, INTERCEPTORS, STATEFUL_SETS],
        "IngressClass" => &[INGRESSES],
        "PersistentVolume" => &[CLAIMS],
        "Role" => &[BINDINGS],
        "ClusterRole" => &[BINDINGS, CLUSTER_BINDINGS],
        _ => &[],
    }
}

/// By the kind and name of what is used, one user for each namespace; `None` stands for any.
#[derive(Default)]
struct Users<'a>(BTreeMap<(&'a str, &'a str), BTreeMap<Option<&'a str>, String>>);

impl Decision {
    pub fn searches_for_users(&self) -> BTreeSet<Search> {
        self.doomed.iter().flat_map(searches).collect()
    }

    pub fn spare_what_is_used(
        &mut self,
        objects: &[ObjectPlan],
        moment: Moment,
        listings: &Listings,
    ) {
        // What is spared may need more in turn.
        while self.spare_used_once(objects, moment, listings) {}
    }

    fn spare_used_once(
        &mut self,
        objects: &[ObjectPlan],
        moment: Moment,
        listings: &Listings,
    ) -> bool {
        let doomed = self.doomed.iter().map(|doomed| doomed.live.uid());
        let rewritten = objects
            .iter()
            .filter(|object| moment == Moment::Forecast && object.writes())
            .filter_map(|object| Some(object.before.as_deref()?.uid()));
        let leaving = with_what_they_control(doomed.chain(rewritten).collect(), listings);

        let mut users = Users::default();
        let declared = objects
            .iter()
            .map(|object| (object.id(), &object.declared.manifest));
        let survivors = self.survivors.clone();
        let active = survivors.iter().filter(|(_, live)| is_active(live));
        for (id, user) in declared.chain(active.map(|(id, live)| (id, live))) {
            users.note(&id.to_string(), id.namespace.as_deref(), user);
        }
        let listed = listings.values().flatten().flatten();
        for live in listed.filter(|live| is_active(live) && !leaving.contains(live.uid())) {
            let user = format!("{}/{}", live["kind"].text(), live.name());
            users.note(&user, live["metadata"]["namespace"].as_str(), live);
        }
        self.spare(|doomed| {
            let user = losses(doomed).find_map(|lost| users.of(lost));
            user.cloned().map(KeepReason::InUse).or_else(|| {
                let error = searches(doomed).find_map(|search| {
                    let error = listings.get(&search)?.as_ref().err()?;
                    // Few may list all of these, and they must still be able to prune.
                    let is_needed = search.resource.kind == "Pod" && search.namespace.is_some();
                    (is_needed || !error.is_forbidden).then_some(error)
                })?;
                let why = format!("it may still be used, and a list failed: {error}");
                Some(KeepReason::Unknown(why))
            })
        })
    }
}

fn searches(doomed: &Doomed) -> impl Iterator<Item = Search> {
    losses(doomed).flat_map(|lost| {
        let users = users_of(&lost.kind.kind).iter().copied().flatten();
        users.map(|(api_version, kind, plural, namespaced)| Search {
            resource: Resource {
                plural: (*plural).to_owned(),
                ..Resource::regular(api_version, kind, *namespaced)
            },
            namespace: lost.namespace.clone().filter(|_| *namespaced),
            shape: Shape::Lean,
        })
    })
}

fn losses(doomed: &Doomed) -> impl Iterator<Item = &ObjectId> {
    [&doomed.candidate.id].into_iter().chain(&doomed.takes)
}

/// Adds the ReplicaSets, Jobs and pods beneath these UIDs, and those of ReplicaSets that are scaled away.
fn with_what_they_control(leaving: BTreeSet<&str>, listings: &Listings) -> BTreeSet<String> {
    let all = || listings.values().flatten().flatten();
    let retired =
        all().filter(|live| live["kind"] == "ReplicaSet" && live["spec"]["replicas"] == 0);
    let retired = retired.filter(|live| live.controller().is_some());
    let uids = leaving.into_iter().chain(retired.map(Fields::uid));
    let mut leaving: BTreeSet<String> = uids.map(str::to_owned).collect();
    for _generation in ["child", "grandchild"] {
        let controlled = all().filter(|live| {
            live.controller()
                .is_some_and(|owner| leaving.contains(owner["uid"].text()))
        });
        let controlled: Vec<_> = controlled.map(|live| live.uid().to_owned()).collect();
        leaving.extend(controlled);
    }
    leaving
}

/// Whether it runs, or may yet.
fn is_active(live: &Value) -> bool {
    let status = &live["status"];
    let has_ended = match live["kind"].text() {
        "Pod" => matches!(status["phase"].text(), "Succeeded" | "Failed"),
        "Job" => live.has_ended(),
        _ => false,
    };
    !has_ended && !live.is_terminating()
}

impl<'a> Users<'a> {
    fn note(&mut self, user: &str, namespace: Option<&'a str>, object: &'a Value) {
        for used in references::of(object) {
            let users = self.0.entry((used.kind, used.name)).or_default();
            users
                .entry(used.namespace.or(namespace))
                .or_insert_with(|| user.to_owned());
        }
    }

    fn of(&self, id: &'a ObjectId) -> Option<&String> {
        let users = self.0.get(&(id.kind.kind.as_str(), id.name.as_str()))?;
        match id.namespace.as_deref() {
            None => users.values().next(),
            namespace => users.get(&namespace).or(users.get(&None)),
        }
    }
}
