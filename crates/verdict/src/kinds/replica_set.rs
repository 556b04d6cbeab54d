//! A ReplicaSet passes when all its pods are available.

use serde_json::Value;

use super::{Rule, existence, workload};
use crate::assessment::Assessment;
use crate::fields::Fields;
use crate::look::Look;
use crate::pods::Blame;
use crate::{CustomResources, Unknown};

pub(super) const RULE: Rule = Rule {
    absent: "0 replicas",
    ..Rule::new("apps", "ReplicaSet", 300, assess)
};

/// The same thing under an older name, which krane does not monitor.
pub(super) const REPLICATION_CONTROLLER: Rule =
    Rule::new("", "ReplicationController", 300, |look| {
        match look.policy.custom_resources {
            CustomResources::Exists => existence::unmonitored(look),
            CustomResources::Conditions => assess(look),
        }
    });

pub(super) fn is_complete(set: &Value) -> bool {
    set.is_current()
        && ["availableReplicas", "readyReplicas"]
            .iter()
            .all(|field| set["status"][field].count() == set.desired_replicas())
}

fn assess(look: &mut Look) -> Assessment {
    let set = look.live;
    let (desired, ready) = (
        set.desired_replicas(),
        set["status"]["readyReplicas"].count(),
    );
    let status = workload::replica_counts(set, &["availableReplicas", "readyReplicas"]);
    let mut assessment = Assessment::waiting(status, workload::summary(ready, desired, 0));
    let (pods, are_visible) = match workload::owned_pods(look) {
        Ok(pods) => (pods, true),
        Err(Unknown::Forbidden(_)) => (workload::without_pods(look), false),
        Err(unknown) => return assessment.blocked_by("its pods", &unknown),
    };
    if !set.is_current() {
        return Assessment {
            summary: workload::UNOBSERVED.to_owned(),
            ..assessment
        };
    }
    assessment.progress = vec![set["status"]["replicas"].count(), ready];
    let group = workload::examine(look, &pods);
    group.explain(look, Blame::AllPods, &mut assessment);
    assessment
        .faults
        .extend(workload::replica_failure(look, set, &pods));
    if is_complete(set) {
        workload::confirm(
            look,
            are_visible.then_some(&group),
            desired,
            &mut assessment,
        );
    }
    assessment
}
