//! Counts of replicas, instances and nodes.

use moorline_json::Value;

use super::{Sign, Signs};
use crate::fields::Fields;

const READY: &str = "readyReplicas availableReplicas readyInstances readyMembers readyNodes availableNodes \
    numberReady ready";
const WANTED: &str =
    "replicas desiredReplicas instances members size expectedNodes desiredNumberScheduled";

/// An object that `is_ready` by its own word may be scaled by something other than its spec.
pub(super) fn signs(object: &Value, is_ready: bool) -> Signs {
    let status = &object["status"];
    let has_own = WANTED.split(' ').any(|key| status[key].is_i64());
    let declared = object["spec"]["replicas"]
        .as_i64()
        .filter(|_| !(is_ready && has_own));
    let mut signs = Signs::from_iter(of(status, declared));
    let parts = status.as_object().into_iter().flatten();
    for (_, part) in parts.filter(|(key, _)| !super::phases::is_about_the_past(key) && !is_ready) {
        let members = part.as_object().into_iter().flat_map(|part| part.values());
        signs.extend(
            members
                .chain(part.items())
                .chain([part])
                .filter_map(|part| of(part, None)),
        );
    }
    signs
}

pub(super) fn is_scaled_to_zero(object: &Value) -> bool {
    object["spec"]["replicas"] == 0 && object["status"]["replicas"] == 0
}

fn of(status: &Value, declared: Option<i64>) -> Option<(Sign, String)> {
    let numbers = |keys: &'static str| keys.split(' ').filter_map(|key| status[key].as_i64());
    let own = numbers(WANTED).next();
    let unavailable = status["unavailableReplicas"].count();
    // A pool counts a member that is in use apart from those that are ready for use.
    let taken = numbers("allocatedReplicas reservedReplicas").fold(0, i64::saturating_add);
    let (ready, wanted) = match (numbers(READY).min(), own.max(declared)) {
        (Some(ready), Some(wanted)) => (ready.saturating_add(taken), wanted),
        (None, Some(wanted)) if unavailable > 0 => (wanted.saturating_sub(unavailable), wanted),
        // Go leaves out a count of zero.
        (None, Some(wanted)) if status["updatedReplicas"].is_i64() => (0, wanted),
        _ => fraction(status)?,
    };
    let updated = numbers("updatedReplicas updatedNumberScheduled")
        .next()
        .unwrap_or(wanted);
    Some(if ready < wanted {
        (Sign::Lacking, format!("{ready} of {wanted} are ready"))
    } else if updated < wanted {
        (Sign::Lacking, format!("{updated} of {wanted} are updated"))
    } else if wanted > 0 || declared == Some(0) {
        (Sign::Good, String::new())
    } else {
        (Sign::Unclear, "it reports no replicas".to_owned())
    })
}

/// Such as `ready: 2/3`.
fn fraction(status: &Value) -> Option<(i64, i64)> {
    status.as_object()?.iter().find_map(|(key, value)| {
        let key = key.to_lowercase();
        let (ready, wanted) = value.as_str()?.split_once('/')?;
        let counts = ready.trim().parse().ok().zip(wanted.trim().parse().ok());
        counts.filter(|_| key.contains("ready") || key.contains("replicas"))
    })
}
