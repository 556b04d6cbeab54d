//! Tells a refusal that the set's own earlier objects will lift from one that stands.

use moorline_api::Status;
use moorline_verdict::ObjectId;

use crate::kinds;
use crate::object::Object;
use crate::plan::Step;

/// The objects among `earlier` whose write may change the server's answer about `step`. Without a
/// refusal, that is only the CRD of its kind.
pub(super) fn prerequisites<'a>(
    step: &Step,
    refusal: Option<&Status>,
    earlier: impl Iterator<Item = &'a Step>,
) -> Vec<ObjectId> {
    let matters = |other: &&Step| {
        let defines = kinds::is_crd(&other.id().kind)
            && kinds::defined_by(&other.object.manifest) == step.id().kind;
        other.writes()
            && other.stage < step.stage
            && (defines || refusal.is_some_and(|refusal| may_lift(other.id(), step, refusal)))
    };
    earlier
        .filter(matters)
        .map(|other| other.id().clone())
        .collect()
}

fn may_lift(other: &ObjectId, step: &Step, refusal: &Status) -> bool {
    if !matches!(refusal.code, 403 | 404) || kinds::is_custom(&other.kind.group) {
        return false;
    }
    let says = |text: &str| refusal.message.contains(text);
    let role = &step.object.manifest["roleRef"];
    // A user who lacks the right to write the object will still lack it afterwards.
    let lacks_right = says(" cannot ") && says(" resource ");
    match other.kind.kind.as_str() {
        "Namespace" if step.id().namespace.as_ref() == Some(&other.name) => {
            refusal.about.as_deref() == Some("namespaces")
                || says("violates PodSecurity")
                || says("serviceaccount \"default\" not found")
        }
        "ServiceAccount" => {
            says(&format!("serviceaccount \"{}\" not found", other.name))
                || says(&format!("service account {}", other.name))
        }
        "Role" | "ClusterRole" => {
            role["kind"] == other.kind.kind.as_str()
                && role["name"].text() == other.name
                && !lacks_right
        }
        "PriorityClass" | "RuntimeClass" => says(&other.kind.kind) && says(&other.name),
        "ResourceQuota" => says(&format!("quota: {}", other.name)),
        "LimitRange" => says("must specify") || says("usage per") || says("ratio per"),
        "StorageClass" => says("can be resized"),
        _ => false,
    }
}
