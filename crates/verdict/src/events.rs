//! Faults that Kubernetes reports only as events. An event outlives its cause, so each is checked for staleness.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use moorline_json::Value;

use crate::assessment::{Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::{Fields, span};
use crate::{Filter, Reason, Write, quota};

/// Events cost a watch, so they are read only for what has been stuck this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(3);

/// Whether a state has lasted long enough to ask for its cause. `status` has but one look, and no grace.
pub(crate) fn is_stuck(cx: &mut RuleContext, state: &str) -> bool {
    (cx.subject.write == Write::Unchanged && cx.policy.failure_grace.is_zero())
        || cx.has_lasted(state, PATIENCE)
}

/// Why the controller of a workload that is short of pods cannot create them.
pub(crate) fn failed_create(
    cx: &mut RuleContext,
    workload: &Value,
    pods: &[Arc<Value>],
) -> Option<Symptom> {
    if !is_stuck(cx, &format!("short of pods {}", workload.uid())) {
        return None;
    }
    let event = latest(cx, workload, &["FailedCreate"])?;
    let seen = event.last_seen()?;
    if pods
        .iter()
        .any(|pod| pod.created().is_some_and(|created| created > seen))
    {
        return None;
    }
    // A controller that has backed off for minutes may not have tried again since we wrote.
    let is_fresh = is_since_write(cx, seen);
    let symptom = refusal(cx, event["message"].text(), pods);
    Some(if is_fresh {
        symptom
    } else {
        Symptom {
            tolerance: Tolerance::Unlimited,
            ..symptom
        }
    })
}

/// A controller's latest warning about the subject, once that has been stuck for a while.
pub(crate) fn complaint(cx: &mut RuleContext, reasons: &[&str]) -> Option<String> {
    let event = is_stuck(cx, "stuck").then(|| latest(cx, cx.live, reasons))??;
    Some(event["message"].text().to_owned())
}

/// The same, if it was made since the write.
pub(crate) fn fresh_complaint(cx: &mut RuleContext, reasons: &[&str]) -> Option<String> {
    let message = complaint(cx, reasons)?;
    let seen = latest(cx, cx.live, reasons)?.last_seen()?;
    is_since_write(cx, seen).then_some(message)
}

fn is_since_write(cx: &RuleContext, seen: Timestamp) -> bool {
    let waited = cx.now.elapsed.saturating_sub(cx.since);
    cx.age(Some(seen)) <= waited.saturating_add(PATIENCE)
}

/// The server's refusal to create a pod, without the pod's name, which differs at each attempt.
pub(crate) fn refusal(cx: &RuleContext, message: &str, pods: &[Arc<Value>]) -> Symptom {
    let after_name = message
        .split_once("\" is forbidden: ")
        .or_else(|| message.split_once("\" is invalid: "));
    let detail = after_name
        .or_else(|| message.split_once(" failed error: "))
        .map_or(message, |(_, detail)| detail);
    let is_quota = detail.contains("quota");
    let cause = format!(
        "pods cannot be created: {}",
        detail.trim_start_matches("Error creating: ")
    );
    if !is_quota {
        return Symptom::new(Reason::CreateRefused.because(cause), cx.grace_or_wait());
    }
    let problem = Reason::QuotaExceeded.because(cause);
    let has_room = quota::has_room_now(cx, detail);
    if has_room == Some(true) {
        let advice = "The quota has room now, but the controller waits longer after each refusal. \
            Any change to the pods' owner, such as an annotation, makes it try at once.";
        return Symptom::new(problem.advising(advice), Tolerance::Unlimited);
    }
    // A pod that is shutting down is about to give its share back.
    if has_room.is_none() || pods.iter().any(|pod| pod.is_terminating()) {
        return Symptom::new(problem, Tolerance::Unlimited);
    }
    Symptom::new(problem, cx.grace_or_wait())
}

/// Why a pod that has a node starts no container.
pub(crate) fn stuck_creating(cx: &mut RuleContext, pod: &Value) -> Option<Symptom> {
    let event = latest(
        cx,
        pod,
        &[
            "FailedMount",
            "FailedAttachVolume",
            "FailedMapVolume",
            "FailedCreatePodSandBox",
        ],
    )?;
    let message = event["message"].text();
    let (problem, is_release_fault) = if event["reason"] == "FailedCreatePodSandBox" {
        (
            Reason::Sandbox.because(format!(
                "the pod's sandbox cannot be created: {}",
                without_ids(message, pod)
            )),
            true,
        )
    } else {
        // A disk can take minutes to move from one node to another.
        let is_missing = missing_source(message).is_some()
            || message.contains("non-existent")
            || message.contains("hostPath");
        (
            Reason::VolumeMount.because(format!(
                "a volume cannot be mounted: {}",
                without_ids(message, pod)
            )),
            is_missing,
        )
    };
    let persists = match missing_source(message)
        .map(|(kind, name)| cx.find("", kind, Filter::Name(name.to_owned())))
    {
        Some(Ok(found)) if found.is_empty() => true,
        Some(Ok(_)) => return None,
        _ => is_recurring(cx, &event),
    };
    Some(Symptom::new(
        problem,
        if persists && is_release_fault {
            cx.grace_or_wait()
        } else {
            Tolerance::Unlimited
        },
    ))
}

fn latest(cx: &RuleContext, object: &Value, reasons: &[&str]) -> Option<Arc<Value>> {
    let is_wanted = |event: &Arc<Value>| {
        event["involvedObject"]["uid"] == object.uid() && reasons.contains(&event["reason"].text())
    };
    // The kubelet's periodic summary names no cause.
    let rank = |event: &Arc<Value>| {
        (
            !event["message"]
                .text()
                .starts_with("Unable to attach or mount"),
            event.last_seen(),
        )
    };
    cx.all_in_namespace("", "Event")
        .ok()?
        .into_iter()
        .filter(is_wanted)
        .max_by_key(rank)
}

/// Retries back off by doubling, so the next is due within about the time that the series has lasted.
fn is_recurring(cx: &mut RuleContext, event: &Value) -> bool {
    let Some(last) = event.last_seen() else {
        return false;
    };
    let lasted = event["firstTimestamp"]
        .time()
        .map(|first| span(first, last))
        .unwrap_or_default();
    cx.age(Some(last)) <= lasted.saturating_add(Duration::from_secs(15))
}

fn missing_source(message: &str) -> Option<(&'static str, &str)> {
    let (before, name) = message.strip_suffix("\" not found")?.rsplit_once(" \"")?;
    [("secret", "Secret"), ("configmap", "ConfigMap")]
        .into_iter()
        .find(|(word, _)| before.ends_with(word))
        .map(|(_, kind)| (kind, name))
}

/// Drops what differs between pods and attempts, so that one fault has one wording.
fn without_ids(message: &str, pod: &Value) -> String {
    let is_id = |piece: &&str| piece.len() >= 32 && piece.bytes().all(|b| b.is_ascii_hexdigit());
    let ids = message
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(is_id);
    let names = [pod.uid(), pod.name()]
        .into_iter()
        .filter(|name| name.len() > 5 && pod["metadata"]["generateName"].is_string());
    ids.chain(names)
        .fold(message.to_owned(), |text, id| text.replace(id, "..."))
}
