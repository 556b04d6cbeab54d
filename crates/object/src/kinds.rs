//! What deploying needs to know about particular kinds.

use moorline_json::Value;

use crate::GroupKind;

/// Besides the core group.
const BUILT_IN_GROUPS: [&str; 22] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// Whether a CRD or an aggregated API defines the group.
pub fn is_custom(group: &str) -> bool {
    !group.is_empty() && !BUILT_IN_GROUPS.contains(&group)
}

pub fn is_crd(kind: &GroupKind) -> bool {
    kind.is("apiextensions.k8s.io", "CustomResourceDefinition")
}

pub fn is_secret(kind: &GroupKind) -> bool {
    kind.is("", "Secret")
}

pub fn is_host_unit(kind: &GroupKind) -> bool {
    kind.is("moorline.dev", "HostUnit")
}

pub fn is_pod(kind: &GroupKind) -> bool {
    kind.is("", "Pod")
}

/// A bare pod or a Job: writing it again would run it again.
pub fn runs_once(kind: &GroupKind) -> bool {
    is_pod(kind) || kind.is("batch", "Job")
}

/// Deleting one loses what was stored in it.
pub fn holds_data(kind: &GroupKind) -> bool {
    let core = ["PersistentVolumeClaim", "PersistentVolume", "Namespace"];
    is_crd(kind) || core.iter().any(|name| kind.is("", name))
}

/// Its objects can be large, and name no others.
pub fn is_bulky(kind: &GroupKind) -> bool {
    is_crd(kind) || is_secret(kind) || kind.is("", "ConfigMap")
}

/// The API server sends requests through it.
pub fn is_interceptor(kind: &GroupKind) -> bool {
    kind.group == "admissionregistration.k8s.io" || kind.is("apiregistration.k8s.io", "APIService")
}

/// A workload, or a custom resource, behind which an operator may run one.
pub fn may_serve(kind: &GroupKind) -> bool {
    is_workload(kind) || is_custom(&kind.group)
}

/// A kind that keeps pods coming.
pub fn is_workload(kind: &GroupKind) -> bool {
    has_replicas(kind) || kind.is("apps", "DaemonSet") || kind.is("batch", "CronJob")
}

pub fn has_replicas(kind: &GroupKind) -> bool {
    ["Deployment", "StatefulSet", "ReplicaSet"]
        .iter()
        .any(|name| kind.is("apps", name))
        || kind.is("", "ReplicationController")
}

/// The kind that a CRD defines.
pub fn defined_by(crd: &Value) -> GroupKind {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    GroupKind {
        group: text(&crd["spec"]["group"]),
        kind: text(&crd["spec"]["names"]["kind"]),
    }
}
