//! A claim passes when it is bound, or will be as soon as a pod uses it.

use super::Rule;
use crate::assessment::{Assessment, Tolerance};
use crate::fields::Fields;
use crate::look::Look;
use crate::{Problem, Unknown, events};

pub(super) const RULE: Rule = Rule::new("", "PersistentVolumeClaim", 300, assess);

const COMPLAINTS: [&str; 3] = ["ProvisioningFailed", "FailedBinding", "VolumeMismatch"];

fn assess(look: &mut Look) -> Assessment {
    let live = look.live;
    let phase = live["status"]["phase"].as_str().unwrap_or("Unknown");
    let waiting = Assessment::waiting(phase, "waiting for a volume");
    // The server has filled in the default class, whichever of several it took.
    let class = live
        .annotation("volume.beta.kubernetes.io/storage-class")
        .as_str()
        .unwrap_or(live["spec"]["storageClassName"].text());
    match phase {
        "Bound" => Assessment::passed(phase, "bound"),
        "Lost" => Assessment::waiting(phase, "lost").failed(Problem::new(
            "VolumeLost",
            "the volume that it was bound to no longer exists",
        )),
        // A claim that names its volume binds at once, whatever its class says.
        "Pending" if !class.is_empty() && live["spec"]["volumeName"].text().is_empty() => {
            pending(look, class, waiting)
        }
        _ => unbound(look, class, waiting),
    }
}

/// Says what the claim waits for, once it has waited a little.
fn unbound(look: &mut Look, class: &str, waiting: Assessment) -> Assessment {
    let volume = look.live["spec"]["volumeName"].text();
    let cause = match events::complaint(look, &COMPLAINTS) {
        Some(message) => format!("it gets no volume: {message}"),
        None if !look.has_lasted("unbound", events::PATIENCE) => return waiting,
        None if !volume.is_empty() => format!("it waits to be bound to the volume {volume}"),
        None if class.is_empty() => {
            "it has no StorageClass, so it waits for someone to create a matching volume".to_owned()
        }
        None => format!("it waits for StorageClass {class} to provide a volume"),
    };
    waiting.with(Problem::new("Unbound", cause), Tolerance::Unlimited)
}

fn without_class(look: &Look, class: &str, waiting: Assessment) -> Assessment {
    let krane = Some(format!(
        "PVC specified a StorageClass of {class} but the resource does not exist"
    ));
    let problem = Problem::new(
        "MissingStorageClass",
        format!("the StorageClass {class} does not exist"),
    );
    Assessment {
        krane_timeout: krane.clone(),
        krane_failure: krane,
        ..waiting.with(problem, look.grace_or_wait())
    }
}

fn pending(look: &mut Look, class: &str, waiting: Assessment) -> Assessment {
    match look.all_in_cluster("storage.k8s.io", "StorageClass") {
        Ok(classes) => match classes.iter().find(|candidate| candidate.name() == class) {
            Some(found) if found["volumeBindingMode"] == "WaitForFirstConsumer" => {
                Assessment::passed("Pending", "binds when a pod uses it")
            }
            Some(_) => unbound(look, class, waiting),
            None => without_class(look, class, waiting),
        },
        Err(Unknown::Forbidden(_)) => by_controller(look, class, waiting),
        Err(unknown) => waiting.blocked_by("StorageClasses", &unknown),
    }
}

/// For a user who may not read the class. The controller either names a provisioner, or warns, or
/// leaves the claim alone until a pod uses it; and that pod is written only after the claim's verdict.
fn by_controller(look: &mut Look, class: &str, waiting: Assessment) -> Assessment {
    let provisioner = look
        .live
        .annotation("volume.kubernetes.io/storage-provisioner");
    if provisioner.is_string() {
        return unbound(look, class, waiting);
    }
    let is_missing = |message: String| message.ends_with(&format!("{class:?} not found"));
    if events::complaint(look, &COMPLAINTS).is_some_and(is_missing) {
        return without_class(look, class, waiting);
    }
    if !look.has_lasted("unprovisioned", events::PATIENCE)
        || look.all_in_namespace("", "Event") == Err(Unknown::Loading)
    {
        return waiting;
    }
    let cause = format!(
        "it is Pending, and StorageClass {class} may not be read to tell whether it waits for a pod"
    );
    look.held_back(waiting, Problem::new("UnusedClaim", cause))
}
