//! Tells where an object will not be just as it is declared.

use moorline_json::Value;
use moorline_plan::merge::edits;
use moorline_plan::set::Method;
use moorline_plan::{Declared, ObjectPlan, Operation};

use crate::site::Site;

pub(super) fn tell_of_kept_count(site: &Site, object: &ObjectPlan) {
    let declared = &object.declared.manifest["spec"]["replicas"];
    let live = object
        .before
        .as_deref()
        .map(|live| &live["spec"]["replicas"]);
    let differs = |live: &&moorline_json::Value| declared.is_number() && declared != *live;
    if let Some(live) = live
        .filter(differs)
        .filter(|_| object.keeps_replicas && object.writes())
    {
        site.session.notice(format!(
            "{} keeps its autoscaler's count of {live}; --replicas manifest would set {declared}",
            object.id()
        ));
    }
}

/// No deploy removes them, so what runs is more than what was declared.
pub(super) fn warn_of_additions(site: &Site, object: &ObjectPlan) {
    const NAMED: usize = 3;
    let Some(live) = object.before.as_deref().filter(|_| {
        object.declared.method == Method::Apply && object.operation != Operation::Recreate
    }) else {
        return;
    };
    let Declared {
        manifest, ceded, ..
    } = &object.declared;
    let narrow = |set: &mut Value| ceded.remove_from_set(set, manifest, live);
    for (manager, paths) in edits::additions(&object.claimed(live), manifest, narrow) {
        let more = match paths.len().saturating_sub(NAMED) {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let named = paths.into_iter().take(NAMED).collect::<Vec<_>>().join(", ");
        site.session.warn_about(
            Some(object.declared.source.to_string()),
            format!("{manager} added {named}{more} to {}, which stays; declare it, or remove it by hand", object.id()),
        );
    }
}
