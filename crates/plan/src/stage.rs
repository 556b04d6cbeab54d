//! The order in which a set is written.

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, kinds};
use moorline_verdict::Policy;

use crate::Declared;

/// The objects of one stage are written in parallel, and must pass before the next stage begins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// What decides whether other objects are admitted at all.
    Foundation,
    /// By its position in [`CONFIGURATION`].
    Configuration(usize),
    /// Workloads and custom resources that an earlier stage than their own needs, such as a database.
    Providers,
    /// Configuration that the server takes only once those have passed, by its position.
    Unblocked(usize),
    /// A custom kind that later stages wait for, by the name of its CRD.
    Custom(String),
    /// Jobs that a piped chart wants done before its workloads change.
    Hooks,
    /// Bare pods, such as migrations.
    Pods,
    /// What the server needs before it takes some of the rest, such as a mended webhook.
    Remedies,
    Main,
    /// What sends requests to the set's own workloads. It is written after them, and judged with them.
    Interceptors,
}

/// All stages of one wave come before those of the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wave {
    /// As the annotation has it.
    pub number: i64,
    /// How many objects of this number it depends on, one through the other.
    pub depth: usize,
}

/// When an object is written.
pub type Turn<'a> = (Wave, &'a Stage);

/// krane's order, with each cluster-scoped kind before the namespaced one that may refer to it.
const CONFIGURATION: [(&str, &str); 13] = [
    ("", "ResourceQuota"),
    ("", "LimitRange"),
    ("networking.k8s.io", "NetworkPolicy"),
    ("", "ConfigMap"),
    ("storage.k8s.io", "StorageClass"),
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
    ("", "ServiceAccount"),
    ("rbac.authorization.k8s.io", "ClusterRole"),
    ("rbac.authorization.k8s.io", "Role"),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"),
    ("rbac.authorization.k8s.io", "RoleBinding"),
    ("", "Secret"),
];

impl Stage {
    /// `events` are those of Helm that this deploy stands for.
    pub fn of(object: &Declared, policy: &Policy, events: &[&str]) -> Self {
        let kind = &object.id.kind;
        if let Some(position) = CONFIGURATION
            .iter()
            .position(|(group, name)| kind.is(group, name))
        {
            Self::Configuration(position)
        } else if is_foundation(kind) {
            Self::Foundation
        } else if kinds::is_pod(kind)
            && !(policy.checks.every_pod && moorline_verdict::is_server(&object.manifest))
        {
            Self::Pods
        } else if kinds::runs_once(kind) && is_early_hook(&object.manifest, events) {
            Self::Hooks
        } else if kinds::is_interceptor(kind) {
            Self::Interceptors
        } else if kinds::is_custom(&kind.group)
            && moorline_verdict::is_written_early(kind, object.served.crd.as_deref(), policy)
        {
            Self::Custom(format!("{}.{}", object.resource().plural, kind.group))
        } else {
            Self::Main
        }
    }

    pub fn is_predeploy(&self) -> bool {
        *self < Self::Main
    }
}

/// A hook for the other event may need what only the workloads bring, so it cannot come before them.
fn is_early_hook(job: &Value, events: &[&str]) -> bool {
    let mut named = job.annotation("helm.sh/hook").text().split(',');
    named.any(|named| {
        events
            .iter()
            .any(|it| it.eq_ignore_ascii_case(named.trim()))
    })
}

fn is_foundation(kind: &GroupKind) -> bool {
    kinds::is_crd(kind)
        || kind.is("", "Namespace")
        || kind.is("scheduling.k8s.io", "PriorityClass")
        || kind.is("node.k8s.io", "RuntimeClass")
}
