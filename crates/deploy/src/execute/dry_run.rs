//! Has the server check every write before any is made.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use moorline_api::{Error, Mode, Reply, Shape};
use moorline_verdict::ObjectId;
use serde_json::Value;
use tokio::time::Instant;

use super::{PARALLEL_WRITES, deferral, faults_of, is_general, misfit, refusal, write};
use crate::plan::{Step, diff, edits, ownership, simulation, strategy};
use crate::site::Site;
use crate::{Action, Fault, FaultClass, FieldChange, WriteState, kinds};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Only whether the server accepts each write.
    Verdict,
    /// Also what each write would change.
    Changes,
}

/// Steps are named by their positions.
#[derive(Default)]
pub(crate) struct Checked {
    /// With [`Detail::Changes`], for the objects that exist.
    pub(crate) previews: Vec<(usize, Preview)>,
    /// The steps that must be checked again, each with what must be written first.
    pub(crate) deferred: Vec<(usize, Vec<ObjectId>)>,
    pub(crate) faults: Vec<Fault>,
}

#[derive(Default)]
pub(crate) struct Preview {
    pub(crate) changes: Vec<FieldChange>,
    pub(crate) restarts: bool,
    pub(crate) fields_taken: Vec<(String, Vec<String>)>,
}

/// Admission reads from caches, which take a moment to show what the set has just written.
const CACHE_LAG: Duration = Duration::from_secs(5);
const CACHE_POLL: Duration = Duration::from_millis(200);

/// Checks all steps that write.
pub(crate) async fn check(site: &Site, steps: &[Step], detail: Detail) -> Checked {
    let writing = steps.iter().enumerate().filter(|(_, step)| step.writes());
    let runs = writing.map(|(index, step)| async move {
        let result = if step.object.served.pending {
            Ok(None)
        } else {
            dry_run(site, step, detail).await
        };
        (index, step, result)
    });
    let mut results = stream::iter(runs).buffer_unordered(PARALLEL_WRITES);
    let crds: Vec<&Step> = steps
        .iter()
        .filter(|step| kinds::is_crd(&step.id().kind))
        .collect();
    let mut checked = Checked::default();
    let mut refused = Vec::new();
    while let Some((index, step, result)) = results.next().await {
        let after = match &result {
            Ok(_) => deferral::prerequisites(step, None, crds.iter().copied()),
            Err(error) if is_general(error) => Vec::new(),
            Err(error) => deferral::prerequisites(step, error.status(), steps.iter()),
        };
        match result {
            Ok(preview) => checked
                .previews
                .extend(preview.map(|preview| (index, preview))),
            Err(error) if after.is_empty() => {
                refused.push((step, error.clone()));
                if is_general(&error) {
                    break;
                }
            }
            Err(_) => {}
        }
        checked
            .deferred
            .extend((!after.is_empty()).then_some((index, after)));
    }
    drop(results);
    let explanations = stream::iter(&refused).map(|(step, error)| explain(site, step, error));
    checked.faults = explanations.buffered(PARALLEL_WRITES).concat().await;
    checked
}

/// Checks the steps whose prerequisites have all been written by now.
pub(crate) async fn check_deferred(site: &Site, steps: &mut [Step]) -> Vec<Fault> {
    let all = &*steps;
    let unwritten = || {
        all.iter()
            .filter(|step| step.write == WriteState::NotWritten)
    };
    let is_written = |id| {
        all.binary_search_by(|step| step.id().cmp(id))
            .ok()
            .and_then(|index| all.get(index))
            .is_some_and(|step| step.write == WriteState::Written)
    };
    let ready = all.iter().enumerate().filter(|(_, step)| {
        !step.checked_after.is_empty() && step.checked_after.iter().all(is_written)
    });
    let deadline = Instant::now() + CACHE_LAG;
    let runs = ready.map(|(index, step)| async move {
        loop {
            let Err(error) = dry_run(site, step, Detail::Verdict).await else {
                return (index, Ok(Vec::new()));
            };
            let further = deferral::prerequisites(step, error.status(), unwritten());
            if !further.is_empty() {
                return (index, Ok(further));
            }
            if Instant::now() >= deadline
                || deferral::prerequisites(step, error.status(), all.iter()).is_empty()
            {
                return (index, Err(explain(site, step, &error).await));
            }
            tokio::time::sleep(CACHE_POLL).await;
        }
    });
    let results: Vec<_> = stream::iter(runs)
        .buffer_unordered(PARALLEL_WRITES)
        .collect()
        .await;
    let mut faults = Vec::new();
    for (index, result) in results {
        match (result, steps.get_mut(index)) {
            (Ok(after), Some(step)) => step.checked_after = after,
            (result, _) => faults.extend(result.err().into_iter().flatten()),
        }
    }
    faults
}

async fn explain(site: &Site, step: &Step, error: &Error) -> Vec<Fault> {
    let (id, source, class) = (step.id(), &step.object.source, FaultClass::Validation);
    let further = misfit::further_complaints(site, step, error).await;
    let mut faults = faults_of(id, source, class, error);
    faults.extend(
        further
            .into_iter()
            .map(|complaint| complaint.fault(id, source, class)),
    );
    faults
}

/// An admission rule, or a pod's log, can quote the values that a Secret has had until now.
async fn learn_former_values(site: &Site, step: &Step, live: Option<&Value>) {
    let Some(live) = live.filter(|_| kinds::is_secret(&step.id().kind)) else {
        return;
    };
    let whole = match live.get("data") {
        Some(_) => Some(live.clone()),
        None => site
            .client
            .get(write::address(site, step), Shape::Lean)
            .await
            .ok()
            .flatten(),
    };
    if let Some(whole) = whole.filter(|whole| whole["data"] != step.object.manifest["data"]) {
        site.session
            .learn_secrets([&whole].into_iter(), &BTreeSet::new());
    }
}

/// An edit can clash with the manifest, as a `value` does with a `valueFrom`. Then the manifest wins.
async fn dry_run(site: &Site, step: &Step, detail: Detail) -> Result<Option<Preview>, Error> {
    let is_edited = step.is_applied() && step.live.as_deref().is_some_and(edits::has_any);
    match attempt(site, step, detail).await {
        Err(error)
            if error.code() == Some(422) && is_edited && !step.overrules_edits.replace(true) =>
        {
            let overruled = attempt(site, step, detail).await;
            step.overrules_edits.set(overruled.is_ok());
            overruled.or(Err(error))
        }
        result => result,
    }
}

async fn attempt(site: &Site, step: &Step, detail: Detail) -> Result<Option<Preview>, Error> {
    let shape = if detail == Detail::Changes && step.live.is_some() {
        Shape::Full
    } else {
        Shape::Metadata
    };
    let adopting = step.is_applied()
        && step.live.as_deref().is_some_and(|live| {
            ownership::has_predecessors(&step.claimed(live))
                || strategy::switch(&step.object, live).is_some()
        });
    let at = write::address(site, step);
    let live = match &step.live {
        Some(_) if step.object.shape() == Shape::Metadata && (adopting || shape == Shape::Full) => {
            site.client.get(at, Shape::Full).await?.map(Into::into)
        }
        live => live.clone(),
    };
    let body = match live.as_deref() {
        Some(live) if !step.is_applied() || ownership::we_own_replicas(live) => {
            step.body_with_count(live)
        }
        _ => step.body(),
    };
    let apply = || site.client.apply(at, &body, Mode::DryRun, shape);
    let sent = match (step.action, live.as_deref()) {
        (Action::Recreate, _) => match site.client.create(at, &body, Mode::DryRun, shape).await {
            Err(error) if !is_blocked_by_predecessor(&error) => Err(error),
            // An apply shows what differs, unless the difference is the reason for recreating. A quota
            // that refuses it too has no room even when the old object is gone.
            _ => match apply().await {
                Err(error) if !exceeds_quota(&error) => return Ok(Some(Preview::default())),
                applied => applied,
            },
        },
        (Action::Replace, Some(live)) => {
            write::replace(site, at, body.clone(), live, Mode::DryRun, shape).await
        }
        (Action::Create, _) if !step.is_applied() => {
            site.client.create(at, &body, Mode::DryRun, shape).await
        }
        _ if step.object.repeats_keys => write::merge(site, step, Mode::DryRun, shape).await,
        (_, Some(live)) if adopting => {
            after_adoption(site, step, (live, &body), apply().await, shape).await
        }
        _ => apply().await,
    };
    if !sent.as_ref().is_err_and(is_general) {
        learn_former_values(site, step, live.as_deref()).await;
    }
    let reply = match sent {
        Err(error) if error.to_string().contains("does not support dry run") => {
            site.session.warn(format!(
                "Some objects cannot be checked before they are written: {error}"
            ));
            return Ok(None);
        }
        sent => sent?,
    };
    write::pass_on_warnings(site, step, reply.warnings);
    let kind = &step.id().kind;
    Ok(live
        .filter(|_| detail == Detail::Changes)
        .map(|live| Preview {
            changes: step
                .lost_label()
                .into_iter()
                .chain(diff::changes(kind, &live, &reply.object))
                .collect(),
            restarts: diff::restarts_pods(kind, &live, &reply.object),
            fields_taken: step.fields_taken(&live, &reply.object),
        }))
}

/// The apply's dry run still decides about the schema and the user's rights, and the replace about the rest.
async fn after_adoption(
    site: &Site,
    step: &Step,
    (live, body): (&Value, &Value),
    applied: Result<Reply, Error>,
    shape: Shape,
) -> Result<Reply, Error> {
    if applied.as_ref().is_err_and(|error| {
        !matches!(error.code(), Some(400 | 422)) || refusal::lists_unknown_fields(error)
    }) {
        return applied;
    }
    let expected = simulation::expected(step, live, body);
    match write::replace(
        site,
        write::address(site, step),
        expected,
        live,
        Mode::DryRun,
        shape,
    )
    .await
    {
        // The user may patch but not update.
        Err(error) if error.is_forbidden() && error.to_string().contains("cannot update") => {
            applied
        }
        replaced => replaced,
    }
}

/// Whether a create fails only because the object that it will replace is still there. The server says
/// so after it has validated the new one.
fn is_blocked_by_predecessor(error: &Error) -> bool {
    error.is_conflict() || exceeds_quota(error) || error.to_string().contains("already allocated")
}

fn exceeds_quota(error: &Error) -> bool {
    error.to_string().contains("exceeded quota")
}
