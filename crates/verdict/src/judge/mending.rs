//! Whether something else of the set that is still awaited may mend a problem.

use std::sync::Arc;

use moorline_json::Value;
use moorline_object::kinds;

use crate::fields::Fields;
use crate::{GroupKind, ObjectId, Problem, Reason, Selector, Subject};

/// Words in the names of workloads that look after other objects.
const OPERATORS: [&str; 4] = ["operator", "controller", "manager", "webhook"];

/// Where a canary or an autoscaler names the workload that it is about.
const TARGETS: [&str; 3] = ["scaleTargetRef", "targetRef", "workloadRef"];

/// An object of the set that is awaited, and is not failing by itself.
#[derive(Clone)]
pub struct Mender {
    pub(super) id: ObjectId,
    manifest: Arc<Value>,
    role: Role,
    /// It has never been up, so nothing that needs it can be.
    is_new: bool,
}

/// Why an object is waiting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delay {
    Starting,
    /// Another tool has yet to apply it.
    Unapplied,
    /// Its grace waits for a mender.
    Held,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Unapplied,
    HeldWorkload,
    Operator,
    Custom,
    Job,
    StatefulSet,
    DaemonSet,
    Service,
}

impl PartialEq for Mender {
    fn eq(&self, other: &Self) -> bool {
        (&self.id, self.role, self.is_new) == (&other.id, other.role, other.is_new)
    }
}

impl Mender {
    /// In a set that `has_custom` resources, any new workload may be their operator.
    pub(super) fn of(subject: &Subject, delay: Delay, has_custom: bool) -> Option<Self> {
        let (id, kind) = (&subject.id, &subject.id.kind);
        let is_new = subject.written["metadata"]["generation"] == 1;
        let is_workload = kind.group == "apps";
        let is_named_so = || OPERATORS.iter().any(|word| id.name.contains(word));
        let role = match (delay, kind.kind.as_str()) {
            (Delay::Unapplied, _) => Role::Unapplied,
            (Delay::Held, _) if is_workload => Role::HeldWorkload,
            (Delay::Held, _) => return None,
            _ if is_operated(kind) => Role::Custom,
            _ if is_workload && (is_named_so() || (has_custom && is_new)) => Role::Operator,
            (_, "Job") => Role::Job,
            (_, "StatefulSet") => Role::StatefulSet,
            (_, "DaemonSet") => Role::DaemonSet,
            (_, "Service") => Role::Service,
            _ => return None,
        };
        Some(Self {
            id: id.clone(),
            manifest: subject.manifest.clone(),
            role,
            is_new,
        })
    }

    pub(super) fn may_mend(&self, subject: &Subject, problem: &Problem) -> bool {
        use Reason::*;
        let id = &subject.id;
        let is_near = self.id.namespace.is_none() || self.id.namespace == id.namespace;
        let is_named = || mentions(&subject.manifest["spec"], &self.id.name);
        let needs_subject = || mentions(&self.manifest["spec"], &id.name);
        let waits_for_subject = || match is_operated(&id.kind) {
            true => needs_subject() && !is_named(),
            false => (TARGETS.iter()).any(|key| self.manifest["spec"][key]["name"] == id.name),
        };
        // A Service or an autoscaler shows the problems of a workload's pods, and shares its fate.
        let is_follower = id.kind.is("", "Service") || id.kind.group == "autoscaling";
        match (self.role, &problem.reason) {
            _ if self.id == *id => false,
            (Role::Unapplied, _) => true,
            (Role::Custom, Crashing | ContainerConfig | VolumeMount) if waits_for_subject() => {
                false
            }
            (Role::HeldWorkload, NoEndpoints | MissingPort | MissingTarget | CannotScale) => false,
            (Role::HeldWorkload, _) => is_follower && is_near,
            // What is missing may be made by an operator.
            (
                Role::Operator | Role::Custom,
                NoEndpoints | MissingPort | MissingTarget | CannotScale | ContainerConfig
                | VolumeMount,
            ) => is_near || self.role == Role::Operator,
            (Role::Job, ContainerConfig | VolumeMount | Crashing) => is_near,
            (Role::Custom, ImagePull) => is_near && is_named(),
            (Role::Operator, CreateRefused) | (Role::Operator | Role::DaemonSet, Sandbox) => true,
            (Role::Operator, Unhealthy) => is_operated(&id.kind) && !needs_subject(),
            (Role::Custom, Unhealthy) => is_named() && !needs_subject(),
            // A program may exit for as long as its database is not there.
            (Role::Custom, Crashing) => is_near && (self.is_new || is_named()),
            (Role::StatefulSet | Role::Operator, Crashing) => {
                is_near && self.is_new && self.id.kind.kind == "StatefulSet"
            }
            (Role::Service, Crashing | Unhealthy) => {
                let own_pods = subject.manifest["spec"]["template"].labels();
                let selector = Selector::from_map(&self.manifest["spec"]["selector"]);
                !is_follower && !selector.matches(own_pods) && is_named()
            }
            _ => false,
        }
    }
}

fn is_operated(kind: &GroupKind) -> bool {
    kinds::is_custom(&kind.group) && !kinds::is_host_unit(kind)
}

/// Whether a text in it has the name, as `db-rw.shop` has `db`.
fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::String(text) => text.match_indices(name).any(|(at, _)| {
            let (before, after) = (text.get(..at), text.get(at + name.len()..));
            !before.is_some_and(|it| it.ends_with(char::is_alphanumeric))
                && !after.is_some_and(|it| it.starts_with(char::is_alphanumeric))
        }),
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            !["image", "labels", "selector"].contains(&key.as_str()) && mentions(field, name)
        }),
        _ => false,
    }
}
