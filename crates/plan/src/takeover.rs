//! Tells a release that Helm holds out of our sight from one that is new.

use moorline_json::Value;
use moorline_object::Fields;

use crate::helm::is_marked_for;
use crate::{Fault, FaultClass, ObjectPlan, Release, prune, release};

/// For a first deploy that found no record of Helm's. Its objects show that Helm has the release all the same.
pub fn unseen_release(objects: &[ObjectPlan], release: &Release) -> Option<Fault> {
    let is_helms = |live: &Value| {
        is_marked_for(live, release)
            && release::labelled(live).is_none()
            && !live.is_terminating()
            && prune::keep_mark(live).is_none()
    };
    let mut unknown = objects.iter().filter(|it| it.recorded.is_none());
    let object = unknown.find(|it| it.before.as_deref().is_some_and(is_helms))?;
    let message = format!(
        "Helm has installed it as release {}, but keeps no record of that in a Secret, as with another HELM_DRIVER",
        release.name
    );
    Some(object.declared.fault(FaultClass::Safeguard, message).advise(
        "Pass --adopt to deploy it as an install, which runs the install hooks and makes random values anew.",
    ))
}
