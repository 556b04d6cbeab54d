//! One rule for each kind, chosen by group and kind.

mod api_service;
mod cloudsql;
mod config_map;
mod cron_job;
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
mod pod_template;
mod replica_set;
mod resource_quota;
mod role;
mod role_binding;
mod secret;
mod service;
mod service_account;
mod stateful_set;
mod workload;

use serde_json::Value;

pub(crate) use host_unit::FirstReports;

use crate::assessment::Assessment;
use crate::look::Look;
use crate::rollout_conditions::RolloutConditions;
use crate::{CustomResources, GroupKind, Policy, annotations};

/// Whether no rule reads more of the kind than `metadata`, so that a lighter watch will do.
pub fn metadata_suffices(kind: &GroupKind) -> bool {
    match kind.group.as_str() {
        "" => matches!(
            kind.kind.as_str(),
            "ConfigMap"
                | "Secret"
                | "ServiceAccount"
                | "PodTemplate"
                | "LimitRange"
                | "Namespace"
                | "Endpoints"
                | "PersistentVolume"
        ),
        "storage.k8s.io" => kind.kind != "StorageClass",
        "admissionregistration.k8s.io"
        | "certificates.k8s.io"
        | "coordination.k8s.io"
        | "flowcontrol.apiserver.k8s.io"
        | "networking.k8s.io"
        | "node.k8s.io"
        | "rbac.authorization.k8s.io"
        | "resource.k8s.io"
        | "scheduling.k8s.io" => true,
        _ => false,
    }
}

/// Whether a custom resource of this kind must pass before bare pods and workloads are written.
pub fn holds_up_later_stages(kind: &GroupKind, crd: Option<&Value>, policy: &Policy) -> bool {
    match crd.and_then(|crd| annotations::get(crd, "predeployed")) {
        _ if kind.is(moorline_hostunit::GROUP, moorline_hostunit::KIND) => false,
        Some(declared) => declared == "true",
        None if kind.kind == cloudsql::RULE.kind => true,
        None => match policy.custom_resources {
            CustomResources::Exists => crd.is_some(),
            CustomResources::Conditions => RolloutConditions::are_declared(crd),
        },
    }
}

pub(crate) struct Rule {
    group: &'static str,
    kind: &'static str,
    pub limit_seconds: u64,
    /// The status of an object that does not exist.
    pub absent: &'static str,
    /// krane's paragraph on a timeout for which the rule has no better explanation.
    pub timeout_advice: &'static str,
    pub assess: fn(&mut Look) -> Assessment,
    /// Whether the object has run to a successful end, which nothing can undo.
    pub has_completed: fn(&Value) -> bool,
}

pub(crate) const KEEPS_TRYING: &str = "Kubernetes keeps trying to roll this resource out, but by now it is unlikely to succeed.\n\
    If you expect that it will, deploy again to resume monitoring it.";
const RARELY_FAILS: &str = "This kind of resource rarely fails to deploy. Try the deploy again.\n\
    If that fails too, ask your cluster administrator.";

const RULES: [&Rule; 24] = [
    &api_service::RULE,
    &config_map::RULE,
    &cron_job::RULE,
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
    &pod_template::RULE,
    &replica_set::RULE,
    &replica_set::REPLICATION_CONTROLLER,
    &resource_quota::RULE,
    &role::RULE,
    &role_binding::RULE,
    &secret::RULE,
    &service::RULE,
    &service_account::RULE,
    &stateful_set::RULE,
];

pub(crate) fn rule_for(kind: &GroupKind, crd: Option<&Value>, custom: bool) -> &'static Rule {
    match RULES
        .into_iter()
        .find(|rule| kind.is(rule.group, rule.kind))
    {
        Some(rule) => rule,
        None if RolloutConditions::are_declared(crd) => &custom_resource::WITH_ROLLOUT_CONDITIONS,
        None if kind.kind == cloudsql::RULE.kind => &cloudsql::RULE,
        None if custom => &custom_resource::RULE,
        None => &existence::RULE,
    }
}

impl Rule {
    const fn new(
        group: &'static str,
        kind: &'static str,
        limit_seconds: u64,
        assess: fn(&mut Look) -> Assessment,
    ) -> Self {
        Self {
            group,
            kind,
            limit_seconds,
            absent: "Not Found",
            timeout_advice: KEEPS_TRYING,
            assess,
            has_completed: |_| false,
        }
    }
}
