//! A ReplicaSet passes when all its pods are available.

use moorline_json::Value;

use super::{Rule, existence, workload};
use crate::assessment::Assessment;
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::pods::Blame;
use crate::{CustomResources, Outcome, Reason};

pub(super) const RULE: Rule = Rule {
    absent: "0 replicas",
    ..Rule::new("apps", "ReplicaSet", 300, assess)
};

/// The same thing under an older name, which krane does not monitor.
pub(super) const REPLICATION_CONTROLLER: Rule = Rule::new("", "ReplicationController", 300, |cx| {
    match cx.policy.custom_resources {
        CustomResources::Exists => existence::unmonitored(cx),
        CustomResources::Conditions | CustomResources::Later => assess(cx),
    }
})
.unmonitored_by_krane();

pub(super) fn is_complete(set: &Value) -> bool {
    set.is_current()
        && ["availableReplicas", "readyReplicas"]
            .iter()
            .all(|field| set["status"][field].count() == set.desired_replicas())
}

fn assess(cx: &mut RuleContext) -> Assessment {
    let set = cx.live;
    let (desired, ready) = (
        set.desired_replicas(),
        set["status"]["readyReplicas"].count(),
    );
    let status = workload::replica_counts(set, &["availableReplicas", "readyReplicas"]);
    let mut assessment = Assessment::waiting(status, workload::summary(ready, desired, 0));
    let (pods, are_visible) = match workload::pods_if_visible(cx) {
        Ok(found) => found,
        Err(unknown) => return assessment.blocked_by("its pods", &unknown),
    };
    if !set.is_current() {
        return Assessment {
            summary: workload::UNOBSERVED.to_owned(),
            ..assessment
        };
    }
    assessment.progress = vec![set["status"]["replicas"].count(), ready];
    let group = workload::examine(cx, &pods);
    group.explain(cx, Blame::AllPods, &mut assessment);
    assessment
        .symptoms
        .extend(workload::replica_failure(cx, set, &pods));
    if is_complete(set) {
        workload::confirm(cx, are_visible.then_some(&group), desired, &mut assessment);
    }
    let before = cx.subject.before.as_deref();
    let had_pods = before.is_some_and(|set| set["status"]["replicas"].count() > 0);
    if assessment.outcome == Outcome::Passed
        && desired > 0
        && had_pods
        && cx.subject.has_new("/spec/template")
    {
        let cause = "its template changed, but it replaces no pod that is already running";
        let problem = Reason::OldPods
            .because(cause)
            .advising("Delete its pods, or use a Deployment.");
        return cx.held_back(assessment, problem);
    }
    assessment
}
