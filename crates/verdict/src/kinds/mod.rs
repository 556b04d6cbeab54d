//! One rule for each kind, chosen by group and kind.

mod api_service;
mod backing;
mod cloudsql;
mod custom_resource;
mod custom_resource_definition;
mod daemon_set;
mod deployment;
mod existence;
mod horizontal_pod_autoscaler;
mod host_unit;
mod ingress;
mod job;
mod network_policy;
mod persistent_volume_claim;
mod pod;
mod pod_disruption_budget;
mod replica_set;
mod reported;
mod resource_quota;
mod service;
mod stateful_set;
mod workload;

use std::time::Duration;

use moorline_json::Value;

use crate::assessment::Assessment;
use crate::context::RuleContext;
use crate::limit::Limit;
use crate::rollout_conditions::RolloutConditions;
use crate::{CustomResources, GroupKind, Policy, Subject, annotations};

/// The limit in krane's words, such as `timeout: 30s`, before the object has been judged.
pub fn limit(manifest: &Value, crd: Option<&Value>) -> String {
    limit_of(&GroupKind::of(manifest), manifest, manifest, crd).to_string()
}

/// The duration that [`limit`] names.
pub fn limit_duration(manifest: &Value, crd: Option<&Value>) -> Duration {
    limit_of(&GroupKind::of(manifest), manifest, manifest, crd).duration
}

/// `object` is the live one where there is one, since the server fills in a progress deadline.
pub(crate) fn limit_of(
    kind: &GroupKind,
    manifest: &Value,
    object: &Value,
    crd: Option<&Value>,
) -> Limit {
    let usual = rule_for(kind, crd, crd.is_some()).limit_seconds;
    Limit::of(kind, manifest, object, crd, usual)
}

pub use pod::is_server;

/// Whether a custom resource of this kind is written before bare pods and workloads.
pub fn is_written_early(kind: &GroupKind, crd: Option<&Value>, policy: &Policy) -> bool {
    let by_default =
        policy.custom_resources_first || policy.custom_resources == CustomResources::Exists;
    declared_order(kind, crd).unwrap_or(by_default && crd.is_some())
}

/// Whether it must also pass by then. Any other only has to exist, since it may need those workloads.
pub fn holds_up_later_stages(kind: &GroupKind, crd: Option<&Value>) -> bool {
    declared_order(kind, crd) == Some(true)
}

fn declared_order(kind: &GroupKind, crd: Option<&Value>) -> Option<bool> {
    match crd.and_then(|crd| annotations::get(crd, "predeployed")) {
        _ if kind.is(moorline_hostunit::GROUP, moorline_hostunit::KIND) => Some(false),
        Some(declared) => Some(declared == "true"),
        None => (kind.kind == cloudsql::RULE.kind || RolloutConditions::are_declared(crd))
            .then_some(true),
    }
}

pub(crate) struct Rule {
    group: &'static str,
    kind: &'static str,
    pub limit_seconds: u64,
    /// The status of an object that does not exist.
    pub absent: &'static str,
    /// If not, `--custom-resources exists` passes it for existing.
    pub is_monitored_by_krane: bool,
    assess: fn(&mut RuleContext) -> Assessment,
    /// Whether the object has run to a successful end, which nothing can undo.
    pub has_completed: fn(&Value) -> bool,
}

const RULES: &[&Rule] = &[
    &api_service::RULE,
    &custom_resource_definition::RULE,
    &daemon_set::RULE,
    &deployment::RULE,
    &horizontal_pod_autoscaler::RULE,
    &host_unit::RULE,
    &ingress::RULE,
    &job::RULE,
    &network_policy::RULE,
    &persistent_volume_claim::RULE,
    &pod::RULE,
    &pod_disruption_budget::RULE,
    &replica_set::RULE,
    &replica_set::REPLICATION_CONTROLLER,
    &resource_quota::RULE,
    &service::RULE,
    &stateful_set::RULE,
];

pub(crate) fn rule_for(kind: &GroupKind, crd: Option<&Value>, custom: bool) -> &'static Rule {
    let listed = existence::RULES.iter().chain(reported::RULES);
    match RULES
        .iter()
        .copied()
        .chain(listed)
        .find(|rule| rule.is_for(kind))
    {
        Some(rule) => rule,
        None if RolloutConditions::are_declared(crd) => &custom_resource::WITH_ROLLOUT_CONDITIONS,
        None if kind.kind == cloudsql::RULE.kind => &cloudsql::RULE,
        None if custom => &custom_resource::RULE,
        None => &existence::RULE,
    }
}

/// The user's rule replaces any other for a custom resource, and adds to that of any other kind.
pub(crate) fn rule_under(policy: &Policy, subject: &Subject) -> &'static Rule {
    let kind = &subject.id.kind;
    match policy.health_rules.find(kind) {
        Some(_) if !has_own_rule(subject) => &custom_resource::WITH_USER_RULE,
        _ => rule_for(kind, subject.crd.as_deref(), subject.custom),
    }
}

fn has_own_rule(subject: &Subject) -> bool {
    !subject.custom || host_unit::RULE.is_for(&subject.id.kind)
}

impl Rule {
    pub(crate) fn assess(&self, cx: &mut RuleContext) -> Assessment {
        let assessment = (self.assess)(cx);
        match has_own_rule(cx.subject) {
            true => custom_resource::also_by_user_rule(cx, assessment),
            false => assessment,
        }
    }

    fn is_for(&self, kind: &GroupKind) -> bool {
        kind.is(self.group, self.kind)
    }

    const fn unmonitored_by_krane(self) -> Self {
        Self {
            is_monitored_by_krane: false,
            ..self
        }
    }

    const fn new(
        group: &'static str,
        kind: &'static str,
        limit_seconds: u64,
        assess: fn(&mut RuleContext) -> Assessment,
    ) -> Self {
        Self {
            group,
            kind,
            limit_seconds,
            absent: "Not Found",
            is_monitored_by_krane: true,
            assess,
            has_completed: |_| false,
        }
    }
}
