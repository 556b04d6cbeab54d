//! A claim passes when it is bound, or will be as soon as a pod uses it.

use super::Rule;
use crate::assessment::Assessment;
use crate::fields::Fields;
use crate::look::Look;
use crate::{Problem, Unknown, events};

pub(super) const RULE: Rule = Rule::new("", "PersistentVolumeClaim", 300, assess);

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
        _ => waiting,
    }
}

fn pending(look: &mut Look, class: &str, waiting: Assessment) -> Assessment {
    match look.all_in_cluster("storage.k8s.io", "StorageClass") {
        Ok(classes) => match classes.iter().find(|candidate| candidate.name() == class) {
            Some(found) if found["volumeBindingMode"] == "WaitForFirstConsumer" => {
                Assessment::passed("Pending", "binds when a pod uses it")
            }
            Some(_) => waiting,
            None => {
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
        },
        Err(Unknown::Forbidden(_)) => {
            // The controller names a provisioner as soon as it wants a volume made.
            let is_provisioning = look
                .live
                .annotation("volume.kubernetes.io/storage-provisioner")
                .is_string();
            if is_provisioning || !look.has_lasted("unprovisioned", events::PATIENCE) {
                return waiting;
            }
            let cause = format!(
                "it is Pending, and StorageClass {class} may not be read to tell whether it waits for a pod"
            );
            look.held_back(waiting, Problem::new("Unverified", cause))
        }
        Err(unknown) => waiting.blocked_by("StorageClasses", &unknown),
    }
}
