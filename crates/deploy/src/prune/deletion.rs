//! Deletes in an order that lets each object finish, and waits until it is gone.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use moorline_api::{Deletion, Propagation};
use moorline_json::Value;
use moorline_object::{Fields, ObjectId, Shape, kinds};
use moorline_plan::prune::{Decision, Doomed, held_by_finalizers, named};
use moorline_plan::{Fault, KeepReason, Kept};
use tokio::time::Instant;

use crate::Event;
use crate::site::{Site, failed_to};

const SHORTEST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_POLL: Duration = Duration::from_secs(1);

/// What is waited for, and for how long in each wave.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub(crate) limit: Duration,
    /// Whether a workload counts as gone only once its pods are.
    pub(crate) awaits_pods: bool,
}

/// Deletes the doomed objects, and adds each to `pruned` as it goes, so that an interrupt loses none.
/// One that its finalizers hold for too long moves to the kept.
pub(crate) async fn execute(
    site: &Site,
    patience: Patience,
    decision: &mut Decision,
    pruned: &mut Vec<ObjectId>,
) -> Vec<Fault> {
    while let Some(due) = decision.next_wave() {
        let faults = delete_all(site, &due, patience, decision, pruned).await;
        pruned.sort();
        if !faults.is_empty() {
            return faults;
        }
        decision.wait_for_finalizers();
    }
    Vec::new()
}

async fn delete_all(
    site: &Site,
    due: &[Doomed],
    patience: Patience,
    decision: &mut Decision,
    pruned: &mut Vec<ObjectId>,
) -> Vec<Fault> {
    let awaits_pods = |doomed: &Doomed| {
        let kind = &doomed.candidate.id.kind;
        patience.awaits_pods && (kinds::is_workload(kind) || kinds::runs_once(kind))
    };
    let deletions = due.iter().map(|doomed| async move {
        let at = doomed.resource.address(&doomed.candidate.id);
        let propagation = match awaits_pods(doomed) {
            true => Propagation::Foreground,
            false => Propagation::Background,
        };
        (
            doomed,
            site.client
                .delete_with(at, doomed.live.uid(), propagation)
                .await,
        )
    });
    let mut results: FuturesUnordered<_> = deletions.collect();
    let (mut faults, mut finalizing) = (Vec::new(), Vec::new());
    while let Some((doomed, result)) = results.next().await {
        let id = doomed.candidate.id.clone();
        match result {
            Ok(Deletion::NameTaken) => decision.released.push(id),
            Ok(Deletion::Done) if has_finalizers(doomed) || awaits_pods(doomed) => {
                finalizing.push(doomed)
            }
            Ok(Deletion::Done) => note_gone(site, id, pruned),
            Err(error) if error.is_forbidden() => {
                site.session.warn(format!("{id} was not pruned: {error}"));
                let reason = KeepReason::Unknown("the server refused to delete it".to_owned());
                decision.kept.push(Kept { id, reason });
            }
            Err(error) => faults.push(failed_to("prune it", &error).about(&id, None)),
        }
    }
    let limit = patience.limit.max(SHORTEST_WAIT);
    for (doomed, live) in wait(site, finalizing, limit, pruned).await {
        let (id, reason) = (doomed.candidate.id.clone(), held_by_finalizers(&live));
        site.session.warn(format!("{id} is not gone yet: {reason}"));
        decision.kept.push(Kept { id, reason });
    }
    faults
}

/// The server gives a CRD its finalizer only when it is deleted.
fn has_finalizers(doomed: &Doomed) -> bool {
    doomed.live["metadata"]["finalizers"].is_array() || kinds::is_crd(&doomed.candidate.id.kind)
}

/// Gives those that are still there in the end, each as it was last seen.
async fn wait<'a>(
    site: &Site,
    deleted: Vec<&'a Doomed>,
    patience: Duration,
    pruned: &mut Vec<ObjectId>,
) -> Vec<(&'a Doomed, Arc<Value>)> {
    let (started, mut announced) = (Instant::now(), false);
    let mut left = Vec::from_iter(
        deleted
            .into_iter()
            .map(|doomed| (doomed, doomed.live.clone())),
    );
    loop {
        let looks = std::mem::take(&mut left)
            .into_iter()
            .map(|(doomed, seen)| async move {
                let at = doomed.resource.address(&doomed.candidate.id);
                let found = site.client.get(at, Shape::Metadata).await;
                (
                    doomed,
                    found.map_or(Some(seen), |found| found.map(Arc::new)),
                )
            });
        for (doomed, found) in join_all(looks).await {
            match found.filter(|found| found.uid() == doomed.live.uid()) {
                Some(found) => left.push((doomed, found)),
                None => note_gone(site, doomed.candidate.id.clone(), pruned),
            }
        }
        let waited = started.elapsed();
        if left.is_empty() || waited >= patience {
            return left;
        }
        if waited > LONGEST_POLL && !std::mem::replace(&mut announced, true) {
            let ids = named(left.iter().map(|(doomed, _)| &doomed.candidate.id));
            site.session.notice(format!("Waiting for {ids} to go"));
        }
        tokio::time::sleep((waited / 2).clamp(Duration::from_millis(50), LONGEST_POLL)).await;
    }
}

fn note_gone(site: &Site, id: ObjectId, pruned: &mut Vec<ObjectId>) {
    let resource = format!("{}/{}", id.kind.to_string().to_lowercase(), id.name);
    site.session.emit(Event::Pruned {
        id: id.clone(),
        resource,
    });
    pruned.push(id);
}
