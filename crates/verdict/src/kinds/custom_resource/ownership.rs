//! Finds what is wrong beneath a custom resource, by following owner references.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use moorline_json::Value;

use crate::assessment::{Assessment, Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::operators::{self, Entry, Health};
use crate::pods::{Blame, PodGroup, Role, Window};
use crate::{EventSource, GroupKind, ObjectId, Outcome, Reason, Unknown, Write, events};

/// Listed even where no pod names them, since their trouble may be that they have none.
const WORKLOADS: [&str; 2] = ["Deployment", "StatefulSet"];
const MOST_KINDS: usize = 16;
const MOST_SHOWN: usize = 4;
/// How long a failure waits for its evidence.
const EVIDENCE_WAIT: Duration = Duration::from_secs(2);

struct Descendant {
    object: Arc<Value>,
    /// The subject's own child that it is, or belongs to.
    branch: String,
}

/// Adds the faults and evidence of what the subject owns, and says whether any of that is still changing
/// or broken.
pub(super) fn explain(
    cx: &mut RuleContext,
    entry: Option<&Entry>,
    assessment: &mut Assessment,
) -> bool {
    let is_grave = |symptom: &Symptom| symptom.tolerance < Tolerance::Recovering;
    // Most objects are ready soon, which spares the lists.
    let is_worth_it = cx.subject.write == Write::Unchanged
        || assessment.symptoms.iter().any(is_grave)
        || cx.has_reached(cx.since.saturating_add(events::PATIENCE));
    if cx.subject.id.namespace.is_none() || !is_worth_it {
        return false;
    }
    let (found, is_loading) = descendants(cx, entry);
    if is_loading && !cx.has_lasted("reading what it owns", EVIDENCE_WAIT) {
        assessment.outcome = Outcome::Waiting;
        for symptom in assessment.symptoms.iter_mut().filter(|it| is_grave(it)) {
            symptom.tolerance = Tolerance::Recovering;
        }
        return true;
    }
    let own_symptoms = assessment.symptoms.len();
    pods(cx, &found, assessment);
    let is_rolling = others(cx, &found, assessment);
    let mut theirs = assessment.symptoms.iter().skip(own_symptoms);
    is_rolling || theirs.any(|symptom| symptom.tolerance <= Tolerance::Recovering)
}

/// Nearest first. The kinds between the subject and its pods are learnt from the pods' owners.
fn descendants(cx: &RuleContext, entry: Option<&Entry>) -> (Vec<Descendant>, bool) {
    let mut kinds = vec![GroupKind::new("", "Pod")];
    kinds.extend(WORKLOADS.map(|kind| GroupKind::new("apps", kind)));
    kinds.extend(entry.into_iter().flat_map(|entry| &entry.owns).cloned());
    let (mut by_owner, mut is_loading) = (BTreeMap::<String, Vec<Arc<Value>>>::new(), false);
    for next in 0..MOST_KINDS {
        let Some(kind) = kinds.get(next) else { break };
        let listed = cx.all_in_namespace(&kind.group, &kind.kind);
        is_loading |= listed == Err(Unknown::Loading);
        for object in listed.unwrap_or_default() {
            for owner in object["metadata"]["ownerReferences"].items() {
                let (kind, uid) = (GroupKind::of(owner), owner["uid"].text());
                let is_new = !kinds.contains(&kind) && kind != cx.subject.id.kind;
                kinds.extend((is_new && !kind.group.is_empty()).then_some(kind));
                by_owner
                    .entry(uid.to_owned())
                    .or_default()
                    .push(object.clone());
            }
        }
    }
    let children = by_owner.remove(cx.live.uid()).unwrap_or_default();
    let mut found = Vec::from_iter(children.into_iter().map(|object| Descendant {
        branch: id(cx, &object).to_string(),
        object,
    }));
    let mut next = 0;
    while let Some(Descendant { object, branch }) = found.get(next) {
        let (children, branch) = (by_owner.remove(object.uid()), branch.clone());
        found.extend(children.into_iter().flatten().map(|object| Descendant {
            object,
            branch: branch.clone(),
        }));
        next += 1;
    }
    found.retain(|it| !it.object.is_terminating());
    (found, is_loading)
}

fn pods(cx: &mut RuleContext, found: &[Descendant], assessment: &mut Assessment) {
    let pods = || found.iter().filter(|it| it.object["kind"] == "Pod");
    let (tasks, servers): (Vec<_>, Vec<_>) = pods()
        .map(|pod| &pod.object)
        .filter(|pod| pod["status"]["phase"] != "Succeeded")
        .partition(|pod| {
            pod["spec"]["restartPolicy"]
                .as_str()
                .is_some_and(|it| it != "Always")
        });
    let mut group = PodGroup::examine(cx, servers, Role::Serving(Window::Ready(Duration::ZERO)));
    group
        .reports
        .extend(PodGroup::examine(cx, tasks, Role::Attempt).reports);
    group.reports.retain(|report| !report.is_sound());
    let mut theirs = Assessment::waiting("", "");
    group.explain(cx, Blame::AnyPod, &mut theirs);
    assessment.evidence = theirs.evidence;
    let run = cx.now.elapsed.saturating_sub(cx.since);
    for mut symptom in theirs.symptoms.into_iter().take(MOST_SHOWN) {
        let shown: Vec<_> = pods()
            .filter(|pod| {
                symptom
                    .problem
                    .pods
                    .iter()
                    .any(|name| name == pod.object.name())
            })
            .collect();
        // The change may be what mends a pod that was broken before it.
        let is_ours = cx.subject.write == Write::Unchanged
            || shown.iter().any(|pod| cx.age(pod.object.created()) <= run);
        if symptom.tolerance < Tolerance::Recovering {
            symptom.tolerance = match is_ours {
                true => cx.grace_or_wait(),
                false => Tolerance::Unlimited,
            };
        }
        if let Some(pod) = shown.first() {
            symptom.problem.cause = format!("in its {}, {}", pod.branch, symptom.problem.cause);
        }
        assessment.symptoms.push(symptom);
    }
}

/// Returns whether a workload is still rolling out.
fn others(cx: &mut RuleContext, found: &[Descendant], assessment: &mut Assessment) -> bool {
    let mut candidates: Vec<_> = found.iter().rev().map(|it| &it.object).collect();
    candidates.sort_by_key(|object| std::cmp::Reverse(object.created()));
    let (mut is_rolling, mut seen) = (false, BTreeSet::new());
    let mut shown = 0;
    for object in candidates {
        let id = id(cx, object);
        let (cause, tolerance) = match id.kind.group.as_str() {
            "apps" if WORKLOADS.contains(&id.kind.kind.as_str()) => {
                let Some(cause) = unfinished(cx, object) else {
                    continue;
                };
                is_rolling = true;
                cause
            }
            "" | "apps" | "batch" => continue,
            _ => {
                let reading = operators::read(object, operators::entry_for(&id.kind));
                let is_unwell = [Health::Working, Health::Failing, Health::Failed];
                // Earlier attempts stay around, so only the newest of a kind tells.
                if !is_unwell.contains(&reading.health) || !seen.insert(id.kind.clone()) {
                    continue;
                }
                (reading.cause, Tolerance::Unlimited)
            }
        };
        shown += 1;
        if shown <= MOST_SHOWN {
            let problem = Reason::Dependent.because(format!("in its {id}, {cause}"));
            assessment.symptoms.push(Symptom::new(problem, tolerance));
            let uid = object.uid().to_owned();
            assessment.evidence.events.push(EventSource { id, uid });
        }
    }
    is_rolling
}

fn unfinished(cx: &mut RuleContext, workload: &Value) -> Option<(String, Tolerance)> {
    let [total, updated, ready] =
        ["replicas", "updatedReplicas", "readyReplicas"].map(|key| workload["status"][key].count());
    let (wanted, strategy) = (
        workload.desired_replicas(),
        &workload["spec"]["updateStrategy"],
    );
    let is_by_hand =
        strategy["type"] == "OnDelete" || strategy["rollingUpdate"]["partition"].count() > 0;
    if workload.is_current() && ready >= wanted && (updated >= total || is_by_hand) {
        return None;
    }
    let refusal = workload.condition("ReplicaFailure");
    let refusal = match refusal.is_true() {
        true => Some(events::refusal(cx, refusal["message"].text(), &[])),
        false if total < wanted => events::failed_create(cx, workload, &[]),
        false => None,
    };
    Some(match refusal {
        Some(symptom) => (symptom.problem.cause, Tolerance::Unlimited),
        None => (
            format!("{ready} of {wanted} pods are ready, and {updated} updated"),
            Tolerance::Unremarkable,
        ),
    })
}

fn id(cx: &RuleContext, object: &Value) -> ObjectId {
    ObjectId::new(
        GroupKind::of(object),
        object.name().to_owned(),
        cx.subject.id.namespace.clone(),
    )
}
