//! Reads what the guard on deletions asks for, and deletes what it lets go.

mod deletion;
mod letting_go;
mod reading;
mod scan;

use futures::future::join_all;
use moorline_object::kinds;
use moorline_plan::prune::{Candidate, Decision, Found, Moment};
use moorline_plan::set::Method;
use moorline_plan::{Fault, FaultClass, KeepReason, ObjectPlan, Operation, Settings};
use moorline_verdict::{Subject, Write};

use crate::site::Site;

pub(crate) use deletion::{Patience, execute};
pub(crate) use letting_go::{Heir, let_go};
pub(crate) use scan::{annotated, leftovers, protect_ejson_keys};

/// Reads the candidates afresh and applies the guard.
pub(crate) async fn decide(
    site: &Site,
    settings: &Settings,
    candidates: &[Candidate],
    objects: &[ObjectPlan],
    moment: Moment,
) -> Decision {
    let found = reading::candidates(site, settings, candidates).await;
    let mut decision = Decision::new(&site.release, settings, objects, found);
    if moment != Moment::Sizing {
        decision.wait_for_finalizers();
        decision.keep_together();
        ask_around(
            site,
            settings,
            &mut decision,
            objects,
            Some((objects, moment)),
        )
        .await;
    }
    decision
}

/// Applies the guard to what is to go before its successor is written.
pub(crate) async fn decide_early(
    site: &Site,
    settings: &Settings,
    candidates: &[Candidate],
    objects: &[ObjectPlan],
) -> Decision {
    // Pods that still run need these until their own successors have passed.
    let is_read_by_pods =
        |it: &Candidate| it.id.kind.group.is_empty() && it.id.kind.kind != "Service";
    let moment = if candidates.iter().any(is_read_by_pods) {
        Moment::Pruning
    } else {
        Moment::Forecast
    };
    decide(site, settings, candidates, objects, moment).await
}

/// Puts each forced replace through the guard. A pod is made afresh in order to run, and needs none.
pub(crate) async fn replace_refusals(
    site: &Site,
    settings: &Settings,
    objects: &[ObjectPlan],
) -> Vec<Fault> {
    let forced = objects.iter().filter(|object| {
        object.operation == Operation::Recreate && !kinds::is_pod(&object.id().kind)
    });
    let refusals = forced.map(|object| async move {
        let mut decision = Decision::of_replace(settings, object)?;
        // Storage that is in use would not go, and could then not be used again.
        let users = kinds::holds_data(&object.id().kind).then_some((&[][..], Moment::Pruning));
        ask_around(site, settings, &mut decision, objects, users).await;
        let cause = if object.declared.method == Method::ReplaceForce {
            "replace-force"
        } else {
            "recreating it"
        };
        let (message, advice) = match decision.kept.pop()?.reason {
            KeepReason::Data => (
                format!("{cause} would delete it, and with it its data"),
                "Give it a new name instead, or pass --prune-data if the data may go.",
            ),
            reason => (
                format!("{cause} would delete it, but {}", reason.cause()),
                "Give it a new name instead, or delete it by hand if it may go.",
            ),
        };
        Some(
            object
                .declared
                .fault(FaultClass::Validation, message)
                .advise(advice),
        )
    });
    join_all(refusals).await.into_iter().flatten().collect()
}

/// The guard's questions about other objects. `users` are the declared ones that count as such.
async fn ask_around(
    site: &Site,
    settings: &Settings,
    decision: &mut Decision,
    objects: &[ObjectPlan],
    users: Option<(&[ObjectPlan], Moment)>,
) {
    let listings = reading::search(site, decision.searches_for_dependents()).await;
    decision.spare_owners(settings, objects, &listings);
    if let Some((declared, moment)) = users {
        let listings = reading::search(site, decision.searches_for_users()).await;
        decision.spare_what_is_used(declared, moment, &listings);
    }
    decision.spare_definitions(objects);
    let instances = reading::instances(site, decision.definitions_to_search()).await;
    let operated = reading::operated(site, decision.operated_kinds(objects)).await;
    decision.spare_for_instances(&instances, &operated);
}

/// Those of the candidates that can be read, to be judged as they are.
pub(crate) async fn subjects(
    site: &Site,
    settings: &Settings,
    candidates: &[Candidate],
) -> Vec<Subject> {
    let found = reading::candidates(site, settings, candidates)
        .await
        .into_iter();
    let subjects = found.filter_map(|(candidate, found)| {
        let Found {
            resource,
            live,
            crd,
        } = found.ok()??;
        Some(Subject {
            write: Write::Unchanged,
            crd,
            has_status: resource.has_status,
            custom: kinds::is_custom(&resource.group),
            ..Subject::changed(candidate.id.clone(), live.clone(), live)
        })
    });
    subjects.collect()
}
