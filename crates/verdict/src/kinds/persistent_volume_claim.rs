//! A claim passes when it is bound at the size asked for, or will be as soon as a pod uses it.

use std::time::Duration;

use moorline_json::Value;

use super::Rule;
use crate::assessment::{Assessment, Tolerance};
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::quantity::thousandths;
use crate::{Fact, Reason, Unknown, events};

pub(super) const RULE: Rule = Rule::new("", "PersistentVolumeClaim", 300, assess);

const COMPLAINTS: [&str; 3] = ["ProvisioningFailed", "FailedBinding", "VolumeMismatch"];
const CHANGE_ERRORS: [&str; 3] = [
    "ControllerResizeError",
    "NodeResizeError",
    "ModifyVolumeError",
];
/// How long a driver gets to take up a change, and to finish one that it has taken up. A large disk
/// can take hours, which is no reason to fail a release.
const TAKE_UP: Duration = Duration::from_secs(20);
const FINISH: Duration = Duration::from_secs(60);

fn assess(cx: &mut RuleContext) -> Assessment {
    let live = cx.live;
    let phase = live["status"]["phase"].as_str().unwrap_or("Unknown");
    let waiting = Assessment::waiting(phase, "waiting for a volume");
    // The server has filled in the default class, whichever of several it took.
    let class = live
        .annotation("volume.beta.kubernetes.io/storage-class")
        .as_str()
        .unwrap_or(live["spec"]["storageClassName"].text());
    match phase {
        "Bound" if cx.policy.checks.side_reports => bound(cx),
        "Bound" => Assessment::passed(phase, "bound"),
        "Lost" => Assessment::waiting(phase, "lost")
            .failed(Reason::VolumeLost.because("the volume that it was bound to no longer exists")),
        // A claim that names its volume binds at once, whatever its class says.
        "Pending" if !class.is_empty() && live["spec"]["volumeName"].text().is_empty() => {
            pending(cx, class, waiting)
        }
        _ => unbound(cx, class, waiting),
    }
}

/// A claim stays `Bound` whatever becomes of a change to it.
fn bound(cx: &mut RuleContext) -> Assessment {
    let claim = cx.live;
    let Some(shortfall) = shortfall(claim) else {
        return Assessment::passed("Bound", "bound");
    };
    let waiting = Assessment::waiting("Bound", "bound, but not as declared");
    let resize = claim["status"]["allocatedResourceStatuses"]["storage"].text();
    let states = [
        resize,
        claim["status"]["modifyVolumeStatus"]["status"].text(),
    ];
    let refusal = states
        .into_iter()
        .find(|state| state.ends_with("Infeasible") || state.ends_with("Failed"));
    let awaits_pod =
        claim.condition("FileSystemResizePending").is_true() || resize == "NodeResizePending";
    let mut conditions = CHANGE_ERRORS.iter().map(|name| claim.condition(name));
    let error = conditions
        .find(|condition| condition.is_true())
        .map(Value::explanation)
        .or(refusal.map(String::from))
        .or_else(|| (!awaits_pod).then(|| events::fresh_complaint(cx, &["VolumeResizeFailed"]))?);
    if let Some(error) = error {
        let problem = Reason::VolumeNotChanged.because(format!("{shortfall}: {error}"));
        // An error from before the write may be the one that the write mends.
        return match refusal {
            Some(_) if !cx.awaits_response(TAKE_UP) => waiting.failed(problem),
            Some(_) => waiting.with(problem, Tolerance::Unlimited),
            None => waiting.with(problem, cx.grace_or_wait()),
        };
    }
    let is_under_way = claim.condition("Resizing").is_true()
        || states.iter().any(|state| state.ends_with("InProgress"));
    let patience = if is_under_way { FINISH } else { TAKE_UP };
    if cx.subject.has_new("/spec")
        && !awaits_pod
        && !cx.has_reached(cx.since.saturating_add(patience))
    {
        return Assessment {
            settling: true,
            ..waiting
        };
    }
    let why = match (awaits_pod, is_under_way) {
        (true, _) => "its file system grows once a pod mounts it",
        (_, true) => "its driver is still at work",
        _ => "no driver has taken the change up",
    };
    cx.held_back(
        waiting,
        Reason::VolumeNotChanged.because(format!("{shortfall}: {why}")),
    )
}

/// How the volume differs from what the claim asks for.
fn shortfall(claim: &Value) -> Option<String> {
    let (spec, status) = (&claim["spec"], &claim["status"]);
    let [has, wants] =
        [&status["capacity"], &spec["resources"]["requests"]].map(|it| it["storage"].text());
    if thousandths(has)
        .zip(thousandths(wants))
        .is_some_and(|(has, wants)| has < wants)
    {
        return Some(format!("it has {has} of the {wants} that it asks for"));
    }
    let class = spec["volumeAttributesClassName"].text();
    (!class.is_empty() && status["currentVolumeAttributesClassName"] != class)
        .then(|| format!("its volume does not have the attributes of class {class}"))
}

/// Says what the claim waits for, once it has waited a little.
fn unbound(cx: &mut RuleContext, class: &str, waiting: Assessment) -> Assessment {
    let volume = cx.live["spec"]["volumeName"].text();
    let cause = match events::complaint(cx, &COMPLAINTS) {
        Some(message) => format!("it gets no volume: {message}"),
        None if !events::is_stuck(cx, "unbound") => return waiting,
        None if !volume.is_empty() => format!("it waits to be bound to the volume {volume}"),
        None if class.is_empty() => {
            "it has no StorageClass, so it waits for someone to create a matching volume".to_owned()
        }
        None => format!("it waits for StorageClass {class} to provide a volume"),
    };
    waiting.with(Reason::Unbound.because(cause), Tolerance::Unlimited)
}

fn without_class(cx: &RuleContext, class: &str, waiting: Assessment) -> Assessment {
    let facts = vec![Fact::MissingStorageClass(class.to_owned())];
    let problem =
        Reason::MissingStorageClass.because(format!("the StorageClass {class} does not exist"));
    Assessment {
        timeout_facts: facts.clone(),
        failure_facts: facts,
        ..waiting.with(problem, cx.grace_or_wait())
    }
}

fn pending(cx: &mut RuleContext, class: &str, waiting: Assessment) -> Assessment {
    match cx.all_in_cluster("storage.k8s.io", "StorageClass") {
        Ok(classes) => match classes.iter().find(|candidate| candidate.name() == class) {
            Some(found) if found["volumeBindingMode"] == "WaitForFirstConsumer" => {
                Assessment::passed("Pending", "binds when a pod uses it")
            }
            Some(_) => unbound(cx, class, waiting),
            None => without_class(cx, class, waiting),
        },
        Err(Unknown::Forbidden(_)) => by_controller(cx, class, waiting),
        Err(unknown) => waiting.blocked_by("StorageClasses", &unknown),
    }
}

/// For a user who may not read the class. The controller either names a provisioner, or warns, or
/// leaves the claim alone until a pod uses it; and that pod is written only after the claim's verdict.
fn by_controller(cx: &mut RuleContext, class: &str, waiting: Assessment) -> Assessment {
    let provisioner = cx
        .live
        .annotation("volume.kubernetes.io/storage-provisioner");
    if provisioner.is_string() {
        return unbound(cx, class, waiting);
    }
    let is_missing = |message: String| message.ends_with(&format!("{class:?} not found"));
    if events::complaint(cx, &COMPLAINTS).is_some_and(is_missing) {
        return without_class(cx, class, waiting);
    }
    if !cx.has_lasted("unprovisioned", events::PATIENCE)
        || cx.all_in_namespace("", "Event") == Err(Unknown::Loading)
    {
        return waiting;
    }
    let cause = format!(
        "it is Pending, and StorageClass {class} may not be read to tell whether it waits for a pod"
    );
    cx.held_back(waiting, Reason::UnusedClaim.because(cause))
}
