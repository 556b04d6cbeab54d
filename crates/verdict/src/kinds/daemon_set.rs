//! A DaemonSet passes when it is updated everywhere and ready on every node that matters.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;

use super::{Rule, workload};
use crate::assessment::{Assessment, Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::{Fields, count_of};
use crate::pods::{self, Blame, PodGroup};
use crate::{Filter, Outcome, Problem, Reason, Selector, Unknown, annotations, events};

pub(super) const RULE: Rule = Rule::new("apps", "DaemonSet", 300, assess);

const HASH: &str = "controller-revision-hash";
/// Longer than one watch usually lags behind another.
const WATCH_LAG: Duration = Duration::from_secs(1);

fn assess(cx: &mut RuleContext) -> Assessment {
    let (set, replaced) = (cx.live, &cx.subject.replaced_pods);
    let [updated, desired, ready, scheduled] = [
        "updatedNumberScheduled",
        "desiredNumberScheduled",
        "numberReady",
        "currentNumberScheduled",
    ]
    .map(|field| set["status"][field].count());
    let status = format!(
        "{updated} updatedNumberScheduled, {desired} desiredNumberScheduled, {ready} numberReady"
    );
    let mut assessment = Assessment::waiting(status, workload::UNOBSERVED);
    let (pods, are_visible) = match workload::pods_if_visible(cx) {
        Ok(found) => found,
        Err(unknown) => return assessment.blocked_by("its pods", &unknown),
    };
    if !set.is_current() {
        // The controller of Kubernetes 1.25 writes no status while its pods are refused.
        let refusal = events::failed_create(cx, set, &pods);
        assessment.symptoms.extend(refusal);
        return assessment;
    }
    let old = (scheduled - updated).max(0);
    let new_pods = updated_pods(cx, &pods, if are_visible { updated } else { 0 });
    let mut group = workload::examine(cx, new_pods.iter().copied());
    assessment.summary = workload::summary(
        if are_visible {
            group.ready()
        } else {
            (ready - old).max(0)
        },
        desired,
        old,
    );
    assessment.progress = vec![updated, (ready - old).max(0)];

    let is_everywhere = updated == desired && ready == desired;
    let has_unready = group.reports.iter().any(|report| !report.ready);
    // The controller stops counting a node that is down, whose old pod stays there.
    let has_strays = set["status"]["numberMisscheduled"].count() > 0;
    if cx.memory.relevant_nodes.is_some() || has_unready || has_strays {
        match skip_irrelevant_nodes(cx, &pods, &mut group) {
            Ok(()) => {}
            Err(Unknown::Forbidden(_)) => {
                cx.note("Nodes may not be read, so pods on cordoned or unready nodes count too")
            }
            Err(unknown) => return assessment.blocked_by("Nodes", &unknown),
        }
    }
    group.explain(cx, Blame::AnyPod, &mut assessment);
    let skipped = count_of(&new_pods) - count_of(&group.reports);
    let seen = are_visible.then_some(&group);

    let wants_all = annotations::get(&cx.subject.manifest, "required-rollout") == Some("full");
    if set["spec"]["updateStrategy"]["type"] == "OnDelete" && old > 0 && replaced.is_empty() {
        if !wants_all {
            return workload::on_delete(cx, seen, updated - skipped, old, assessment);
        }
        let is_old = |pod: &&Arc<Value>| new_pods.iter().all(|new| new.uid() != pod.uid());
        assessment
            .symptoms
            .extend(workload::undeleted(pods.iter().filter(is_old)));
    }
    if updated < desired && !has_unready {
        assessment
            .symptoms
            .extend(blocking_node(cx, &pods, updated));
    }
    // A surging update creates before it deletes, so a refusal leaves no node without a pod.
    if scheduled < desired
        || (updated < desired && ready >= desired && count_of(&new_pods) <= updated)
    {
        assessment
            .symptoms
            .extend(events::failed_create(cx, set, &pods));
    }
    let expected = count_of(
        group
            .reports
            .iter()
            .filter(|report| !is_evicted(report.pod)),
    );
    // The controller may or may not still count a skipped node.
    let needed = if is_everywhere {
        expected.clamp((desired - skipped).max(0), desired)
    } else {
        expected
    };
    let is_where_it_matters =
        updated == desired && count_of(&new_pods) >= updated && needed > 0 && ready >= needed;
    let waits_out_minimum =
        cx.policy.checks.whole_rollout && set["spec"]["minReadySeconds"].count() > 0;
    if (is_everywhere || is_where_it_matters)
        && (!waits_out_minimum || set["status"]["numberAvailable"].count() >= needed)
    {
        workload::confirm(cx, seen, needed, &mut assessment);
    }
    if desired == 0 && assessment.outcome == Outcome::Passed {
        let problem = Reason::NoNodes.because("no node matches it, so it runs no pods");
        assessment = cx.held_back(
            assessment,
            problem.advising("Check its nodeSelector, affinity and tolerations."),
        );
    }
    if !cx.memory.skipped_nodes.is_empty() {
        cx.note(format!(
            "skipped nodes that are gone, cordoned, unready or new: {}",
            Vec::from_iter(cx.memory.skipped_nodes.clone()).join(", ")
        ));
    }
    assessment
}

/// A pod on a node that is down never finishes terminating, and takes up `maxUnavailable` for good.
fn blocking_node(cx: &mut RuleContext, pods: &[Arc<Value>], updated: i64) -> Option<Symptom> {
    let mut leaving = pods.iter().filter(|pod| pod.is_terminating()).peekable();
    leaving.peek()?;
    if !cx.has_lasted(&format!("idle at {updated}"), events::PATIENCE) {
        return None;
    }
    let nodes = cx.all_in_cluster("", "Node").ok()?;
    let is_down = |name: &str| {
        let mut nodes = nodes.iter();
        nodes.any(|node| node.name() == name && !pods::node_is_ready(node))
    };
    let node = leaving
        .map(|pod| pods::node_of(pod))
        .find(|name| is_down(name))?;
    let cause = format!(
        "node {node} is down, and counts against maxUnavailable, so no other pod is replaced"
    );
    let problem = Problem {
        node: Some(node.to_owned()),
        ..Reason::NodeLost
            .because(cause)
            .advising("Bring the node back, delete it, or raise maxUnavailable.")
    };
    Some(Symptom::new(problem, Tolerance::Unlimited))
}

fn is_evicted(pod: &Value) -> bool {
    pod["status"]["phase"] == "Failed" && pod["status"]["reason"] == "Evicted"
}

/// Going back to an earlier template keeps its surviving pods, which have the right hash but an old generation.
fn updated_pods<'a>(
    cx: &mut RuleContext,
    pods: &'a [Arc<Value>],
    expected: i64,
) -> Vec<&'a Arc<Value>> {
    let (set, replaced) = (cx.live, &cx.subject.replaced_pods);
    let generation = set["spec"]["templateGeneration"].integer().or_else(|| {
        set.annotation("deprecated.daemonset.template.generation")
            .integer()
    });
    let has_generation = |pod: &Value| {
        generation.is_some() && pod.label("pod-template-generation").parse().ok() == generation
    };
    let with_hash = |hash: &str| -> Vec<_> {
        let is_updated =
            |pod: &Value| has_generation(pod) || (!hash.is_empty() && pod.label(HASH) == hash);
        pods.iter()
            .filter(|pod| is_updated(pod) && !replaced.iter().any(|uid| uid == pod.uid()))
            .collect()
    };
    if let Some(pod) = pods.iter().find(|pod| has_generation(pod)) {
        return with_hash(pod.label(HASH));
    }
    if expected == 0 || pods.is_empty() || !cx.has_lasted("no pod of this generation", WATCH_LAG) {
        return Vec::new();
    }
    match cx.find(
        "apps",
        "ControllerRevision",
        Filter::Labels(Selector::of_workload(set)),
    ) {
        Ok(revisions) => {
            let newest = revisions
                .iter()
                .filter(|revision| revision.is_owned_by(set))
                .max_by_key(|revision| revision["revision"].count());
            with_hash(newest.map_or("", |revision| revision.label(HASH)))
        }
        Err(Unknown::Forbidden(_)) if expected == count_of(pods) => {
            with_hash(pods.first().map_or("", |pod| pod.label(HASH)))
        }
        Err(_) => Vec::new(),
    }
}

/// Drops the pods on nodes that do not matter, and names those nodes. The set of nodes only ever shrinks.
fn skip_irrelevant_nodes(
    cx: &mut RuleContext,
    pods: &[Arc<Value>],
    group: &mut PodGroup,
) -> Result<(), Unknown> {
    let nodes = cx.all_in_cluster("", "Node")?;
    let is_usable =
        |node: &&Arc<Value>| node["spec"]["unschedulable"] != true && pods::node_is_ready(node);
    let mut relevant: BTreeSet<String> = nodes
        .iter()
        .filter(is_usable)
        .map(|node| node.name().to_owned())
        .collect();
    if let Some(earlier) = &cx.memory.relevant_nodes {
        relevant.retain(|node| earlier.contains(node));
    }
    let matters =
        |pod: &Value| pods::node_of(pod).is_empty() || relevant.contains(pods::node_of(pod));
    // With no pod left to go by, there would be no verdict at all.
    if group.reports.iter().any(|report| matters(report.pod)) {
        group.reports.retain(|report| matters(report.pod));
        let lagging = pods
            .iter()
            .filter(|pod| !matters(pod) && !pods::is_ready(pod));
        cx.memory
            .skipped_nodes
            .extend(lagging.map(|pod| pods::node_of(pod).to_owned()));
        cx.memory.relevant_nodes = Some(relevant);
    }
    Ok(())
}
