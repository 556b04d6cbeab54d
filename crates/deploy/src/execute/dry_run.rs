//! Has the server check one write, and finds a way past what others have left in the object.

use std::collections::BTreeSet;

use moorline_api::{Error, Mode, Refusal, Reply};
use moorline_json::Value;
use moorline_object::{Shape, kinds};
use moorline_plan::merge::{Clash, FieldChange, diff, edits, ownership, strategy};
use moorline_plan::prune::without_addresses_of;
use moorline_plan::{ObjectPlan, Operation, Rehearsed, quota};

use super::{is_general, write};
use crate::site::Site;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Only whether the server accepts each write.
    Verdict,
    /// Also what each write would change.
    Changes,
}

#[derive(Default)]
pub(crate) struct Preview {
    pub(crate) changes: Vec<FieldChange>,
    pub(crate) restarts: bool,
    pub(crate) fields_taken: Vec<(String, Vec<String>)>,
}

/// An admission rule, or a pod's log, can quote the values that a Secret has had until now.
async fn learn_former_values(site: &Site, object: &ObjectPlan, live: Option<&Value>) {
    let Some(live) = live.filter(|_| kinds::is_secret(&object.id().kind)) else {
        return;
    };
    let whole = match live.get("data") {
        Some(_) => Some(live.clone()),
        None => site
            .client
            .get(object.declared.address(), Shape::Lean)
            .await
            .ok()
            .flatten(),
    };
    if let Some(whole) = whole.filter(|whole| whole["data"] != object.declared.manifest["data"]) {
        site.session
            .learn_secrets([&whole].into_iter(), &BTreeSet::new());
    }
}

/// Also gives the way in which the write has to be made.
pub(super) async fn dry_run(
    site: &Site,
    object: &ObjectPlan,
    detail: Detail,
) -> (Result<Option<Preview>, Error>, Rehearsed) {
    let object = match write::with_current_values(site, object).await {
        Ok(object) => object,
        Err(error) => return (Err(error), Rehearsed::default()),
    };
    let plain = Rehearsed {
        restates_owners: object.is_applied() && object.has_stale_owners(),
        ..Rehearsed::default()
    };
    let by = async |way: &Rehearsed| {
        attempt(site, &object.as_ref().clone().with(way.clone()), detail).await
    };
    let mut error = match by(&plain).await {
        Ok(preview) => return (Ok(preview), plain),
        Err(error) => error,
    };
    for way in other_ways(&object, &plain, &error) {
        match by(&way).await {
            Ok(preview) => return (Ok(preview), way),
            Err(other) if way.operation == Some(Operation::Recreate) => error = other,
            Err(_) => {}
        }
    }
    (Err(error), plain)
}

/// What to try after a refusal, the gentlest first. Against an edit or a leftover that clashes with it,
/// as a `value` does with a `valueFrom`, the manifest wins.
fn other_ways(object: &ObjectPlan, plain: &Rehearsed, error: &Error) -> Vec<Rehearsed> {
    let Some(status) = error.status() else {
        return Vec::new();
    };
    let live = object.before.as_deref().unwrap_or(&Value::Null);
    let mut ways = Vec::new();
    let mut add = |change: &dyn Fn(&mut Rehearsed)| {
        let mut way = plain.clone();
        change(&mut way);
        ways.push(way);
    };
    let (is_applied, is_invalid) = (object.is_applied(), status.code == 422);
    if is_applied && status.is(Refusal::StaleVersion) {
        add(&|way| way.restates_owners = true);
    }
    // An aggregated API need not know server-side apply.
    if is_applied && (status.code == 415 || status.is(Refusal::UntypedLive)) {
        add(&|way| way.operation = Some(Operation::Merge));
    }
    if is_applied && is_invalid && edits::has_any(live) {
        add(&|way| way.overrules_edits = true);
    }
    if is_applied && is_invalid && edits::has_co_owners(live) {
        for clash in Clash::around(status.causes.iter().map(|(field, _)| field.as_str())) {
            add(&|way| way.clash = Some(clash.clone()));
        }
    }
    if object.may_recreate
        && !live.is_null()
        && object.operation != Operation::Recreate
        && is_invalid
    {
        add(&|way| way.operation = Some(Operation::Recreate));
    }
    ways
}

/// The dry run of `write::perform`. A recreation and an adoption cannot be sent as they will be.
async fn attempt(
    site: &Site,
    object: &ObjectPlan,
    detail: Detail,
) -> Result<Option<Preview>, Error> {
    let shape = if detail == Detail::Changes && object.before.is_some() {
        Shape::Full
    } else {
        Shape::Metadata
    };
    let adopting = object.is_applied()
        && object.before.as_deref().is_some_and(|live| {
            object.rehearsed.restates_owners
                || ownership::has_predecessors(&object.claimed(live))
                || strategy::switch(&object.declared.manifest, live).is_some()
        });
    let at = object.declared.address();
    let live = match &object.before {
        Some(_)
            if object.declared.shape() == Shape::Metadata
                && (adopting
                    || shape == Shape::Full
                    || object.operation == Operation::Recreate) =>
        {
            site.client.get(at, Shape::Full).await?.map(Into::into)
        }
        live => live.clone(),
    };
    let body = match live.as_deref() {
        Some(live) if !object.is_applied() || ownership::we_own_replicas(live) => {
            object.body_with_count(live)
        }
        _ => object.body(),
    };
    let apply = || site.client.apply(at, &body, Mode::DryRun, shape);
    let sent = match (object.operation, live.as_deref()) {
        (Operation::Recreate, _) => {
            let live = live.as_deref().unwrap_or(&Value::Null);
            let beside = without_addresses_of(live, &body);
            match site.client.create(at, &beside, Mode::DryRun, shape).await {
                // The server has validated the new one when it finds the name or the quota taken.
                Err(error)
                    if !error.is_conflict() && !quota::fits_without(&error.to_string(), live) =>
                {
                    Err(error)
                }
                // An apply shows what differs, unless the difference is the reason for recreating.
                _ => match apply().await {
                    Err(_) => return Ok(Some(Preview::default())),
                    applied => applied,
                },
            }
        }
        (Operation::Replace, Some(live)) => {
            write::replace(site, at, body.clone(), live, Mode::DryRun, shape).await
        }
        (Operation::Create, _) => site.client.create(at, &body, Mode::DryRun, shape).await,
        (Operation::Merge, _) => write::merge(site, object, Mode::DryRun, shape).await,
        (_, Some(live)) if object.rehearsed.restates_owners => {
            write::replace(
                site,
                at,
                object.expected(live, &body),
                live,
                Mode::DryRun,
                shape,
            )
            .await
        }
        (_, Some(live)) if adopting => {
            after_adoption(site, object, (live, &body), apply().await, shape).await
        }
        _ => apply().await,
    };
    if !sent.as_ref().is_err_and(is_general) {
        learn_former_values(site, object, live.as_deref()).await;
    }
    let reply = match sent {
        Err(error) if error.is(Refusal::NoDryRun) => {
            site.session.warn(format!(
                "Some objects cannot be checked before they are written: {error}"
            ));
            return Ok(None);
        }
        sent => sent?,
    };
    write::pass_on_warnings(site, object, reply.warnings);
    let kind = &object.id().kind;
    Ok(live
        .filter(|_| detail == Detail::Changes)
        .map(|live| Preview {
            changes: object
                .lost_label()
                .into_iter()
                .chain(diff::changes(kind, &live, &reply.object))
                .collect(),
            restarts: diff::restarts_pods(kind, &live, &reply.object),
            fields_taken: object.fields_taken(&live, &reply.object),
        }))
}

/// The apply's dry run still decides about the schema and the user's rights, and the replace about the rest.
async fn after_adoption(
    site: &Site,
    object: &ObjectPlan,
    (live, body): (&Value, &Value),
    applied: Result<Reply, Error>,
    shape: Shape,
) -> Result<Reply, Error> {
    if applied.as_ref().is_err_and(|error| {
        !matches!(error.code(), Some(400 | 422)) || error.is(Refusal::UnknownFields)
    }) {
        return applied;
    }
    let expected = object.expected(live, body);
    match write::replace(
        site,
        object.declared.address(),
        expected,
        live,
        Mode::DryRun,
        shape,
    )
    .await
    {
        // The user may patch but not update.
        Err(error) if error.is(Refusal::LacksRight) => applied,
        replaced => replaced,
    }
}
