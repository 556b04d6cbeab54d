//! Writes objects, each by its operation.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use moorline_api::{Error, Mode, Reply, Status};
use moorline_json::{Value, json};
use moorline_object::{Address, FIELD_MANAGER, Fields, Shape, fields};
use moorline_plan::merge::{ownership, strategy};
use moorline_plan::{
    Fault, FaultClass, ObjectPlan, Operation, Progress, WriteResult, WriteState, release,
};
use moorline_verdict::field_sets;
use tokio::time::Instant;

use super::refusal::faults_of;
use super::{PARALLEL_WRITES, is_general};
use crate::site::Site;

/// A controller that writes the object's status between our read and our write makes us read again.
const CONFLICT_RETRIES: usize = 10;
const DELETION_LIMIT: Duration = Duration::from_secs(600);
const LONGEST_DELETION_POLL: Duration = Duration::from_secs(1);

/// Writes the objects of one stage, and hands each to `done` once it is as declared. Creates and replaces
/// go first, one by one, and the first to fail stops the stage; one failed apply does not stop the others.
pub(crate) async fn write_all<'a>(
    site: &Site,
    objects: impl Iterator<Item = &'a ObjectPlan>,
    progress: &mut Progress,
    mut done: impl FnMut(&ObjectPlan, &Progress),
) -> Vec<Fault> {
    let progress = &RefCell::new(progress);
    let is_in_turn = |object: &&ObjectPlan| object.writes() && !object.is_applied();
    let (in_turn, together): (Vec<_>, Vec<_>) = objects.partition(is_in_turn);
    let faults_in = |object: &ObjectPlan, class, error: &Error| {
        faults_of(object.id(), &object.declared.source, class, error)
    };
    for object in in_turn {
        match write(site, object, progress).await {
            Ok(()) => done(object, &progress.borrow()),
            Err(error) => return faults_in(object, FaultClass::Replace, &error),
        }
    }
    let writes = together
        .into_iter()
        .map(|object| async move { (write(site, object, progress).await, object) });
    let mut results = stream::iter(writes).buffer_unordered(PARALLEL_WRITES);
    let mut faults = Vec::new();
    while let Some((result, object)) = results.next().await {
        match result {
            Ok(()) => done(object, &progress.borrow()),
            Err(error) => {
                faults.extend(faults_in(object, FaultClass::Apply, &error));
                if is_general(&error) {
                    break;
                }
            }
        }
    }
    faults
}

/// `progress` is true at every moment, since the run can be dropped at any.
async fn write(
    site: &Site,
    object: &ObjectPlan,
    progress: &RefCell<&mut Progress>,
) -> Result<(), Error> {
    if progress.borrow().state(object) != WriteState::NotWritten {
        return Ok(());
    }
    let object = &*progress.borrow().current(object);
    let (id, is_recreated) = (object.id(), object.operation == Operation::Recreate);
    let note = |result| drop(progress.borrow_mut().writes.insert(id.clone(), result));
    note(WriteResult::Uncertain);
    let reply = perform(site, object).await.inspect_err(|error| {
        let is_refused = error
            .status()
            .is_some_and(|status| status.code < 500 && !status.repeated);
        if is_refused && !is_recreated {
            progress.borrow_mut().writes.remove(id);
        }
    })?;
    let before = object.before.as_deref().filter(|_| !is_recreated);
    let fields_taken = before.map(|before| object.fields_taken(before, &reply.object));
    pass_on_warnings(site, object, reply.warnings);
    note(WriteResult::Written {
        object: Arc::new(field_sets::fold(reply.object)),
        fields_taken: fields_taken.unwrap_or_default(),
    });
    Ok(())
}

/// The plan with the object as it is now, if what is sent depends on that.
pub(super) async fn with_current_values<'a>(
    site: &Site,
    object: &'a ObjectPlan,
) -> Result<Cow<'a, ObjectPlan>, Error> {
    if !object.shares_fields() {
        return Ok(Cow::Borrowed(object));
    }
    let found = site
        .client
        .get(object.declared.address(), Shape::Full)
        .await?;
    let is_same = |found: &Value| {
        object
            .before
            .as_deref()
            .is_some_and(|it| it.uid() == found.uid())
    };
    Ok(match found {
        // The guard has not seen it.
        Some(found) if !is_same(&found) && object.operation == Operation::Recreate => {
            Cow::Borrowed(object)
        }
        found => Cow::Owned(ObjectPlan {
            before: found.map(Arc::new),
            ..object.clone()
        }),
    })
}

async fn perform(site: &Site, object: &ObjectPlan) -> Result<Reply, Error> {
    let mut conflicts = 0;
    loop {
        match send(site, &*with_current_values(site, object).await?).await {
            Err(error)
                if error.is_conflict()
                    && object.is_applied()
                    && object.shares_fields()
                    && conflicts < CONFLICT_RETRIES =>
            {
                conflicts += 1
            }
            sent => return sent,
        }
    }
}

/// Sends what `dry_run::attempt` has rehearsed.
async fn send(site: &Site, object: &ObjectPlan) -> Result<Reply, Error> {
    let (at, shape) = (object.declared.address(), object.declared.reply_shape());
    match (object.operation, object.before.as_deref()) {
        (Operation::Apply, _) => apply(site, object).await,
        (Operation::Merge, _) => merge(site, object, Mode::Real, shape).await,
        (Operation::Replace, Some(live)) => {
            replace(
                site,
                at,
                object.body_with_count(live),
                live,
                Mode::Real,
                shape,
            )
            .await
        }
        (Operation::Recreate, Some(live)) => recreate(site, object, live).await,
        _ => create(site, object, &object.body()).await,
    }
}

pub(super) fn pass_on_warnings(site: &Site, object: &ObjectPlan, warnings: Vec<String>) {
    for warning in warnings {
        site.session
            .warn_about(Some(object.declared.source.to_string()), warning);
    }
}

async fn apply(site: &Site, object: &ObjectPlan) -> Result<Reply, Error> {
    let (at, body) = (object.declared.address(), object.body());
    let shape = object.declared.reply_shape();
    // No object that exists has this version, and the server ignores it when it creates one.
    let mut version = json!("1");
    if let Some(live) = &object.before {
        let switched = match strategy::switch(&object.declared.manifest, live) {
            Some(field) => {
                let patch = strategy::patch(&object.declared.manifest, field);
                Some(
                    site.client
                        .merge_patch(at, &patch, FIELD_MANAGER, Shape::Metadata)
                        .await?
                        .object,
                )
            }
            None => None,
        };
        version = adopt(site, object, switched.as_ref().unwrap_or(live)).await?;
    }
    let reply = match object.held().is_some() || object.adopts {
        // What another writer has set since it was read must not be undone.
        _ if object.shares_fields() => {
            object
                .before
                .iter()
                .try_for_each(|live| refuse_if_taken(object, live))?;
            let mut body = body.clone();
            fields::set(&mut body, &["metadata", "resourceVersion"], version);
            site.client.apply(at, &body, Mode::Real, shape).await?
        }
        true => site.client.apply(at, &body, Mode::Real, shape).await?,
        false => apply_unless_taken(site, object, body.clone(), version).await?,
    };
    if !ownership::has_predecessors(&reply.object) {
        return Ok(reply);
    }
    // An object that had no record of owners gets one only from its first apply.
    adopt(site, object, &reply.object).await?;
    site.client.apply(at, &body, Mode::Real, shape).await
}

/// Another release, which has a lock of its own, may have taken the object since it was read.
async fn apply_unless_taken(
    site: &Site,
    object: &ObjectPlan,
    mut body: Value,
    mut version: Value,
) -> Result<Reply, Error> {
    const VERSION: [&str; 2] = ["metadata", "resourceVersion"];
    let (at, shape) = (object.declared.address(), object.declared.reply_shape());
    for _ in 0..CONFLICT_RETRIES {
        fields::set(&mut body, &VERSION, version);
        match site.client.apply(at, &body, Mode::Real, shape).await {
            // An aggregated API may not ignore the version of a new object.
            Err(error) if error.is_conflict() || error.to_string().contains(VERSION[1]) => {}
            applied => return applied,
        }
        let Some(found) = site.client.get(at, Shape::Metadata).await? else {
            break;
        };
        refuse_if_taken(object, &found)?;
        version = found["metadata"][VERSION[1]].clone();
    }
    fields::remove(&mut body, &VERSION);
    site.client.apply(at, &body, Mode::Real, shape).await
}

fn refuse_if_taken(object: &ObjectPlan, live: &Value) -> Result<(), Error> {
    match release::labelled(live).filter(|other| *other != object.label && !object.adopts) {
        None => Ok(()),
        Some(other) => Err(Status {
            code: 409,
            message: format!(
                "{} took it during this deploy; pass --adopt to take it over",
                release::describe(other)
            ),
            ..Status::default()
        }
        .into()),
    }
}

/// For what server-side apply refuses: the merge is made here, and sent whole.
pub(super) async fn merge(
    site: &Site,
    object: &ObjectPlan,
    mode: Mode,
    shape: Shape,
) -> Result<Reply, Error> {
    let at = object.declared.address();
    let mut conflicts = 0;
    loop {
        let sent = match site.client.get(at, Shape::Full).await? {
            None => site.client.create(at, &object.body(), mode, shape).await,
            Some(live) => {
                refuse_if_taken(object, &live)?;
                let mut merged = object.expected(&live, &object.body_with_count(&live));
                let version = live["metadata"]["resourceVersion"].clone();
                fields::set(&mut merged, &["metadata", "resourceVersion"], version);
                site.client.replace(at, &merged, mode, shape).await
            }
        };
        match sent {
            Err(error) if error.is_conflict() && conflicts < CONFLICT_RETRIES => conflicts += 1,
            sent => return sent,
        }
    }
}

/// Makes our predecessors' fields ours, so that the apply removes those that the manifest dropped.
/// Gives the object's version after that.
async fn adopt(site: &Site, object: &ObjectPlan, live: &Value) -> Result<Value, Error> {
    let version = |live: &Value| live["metadata"]["resourceVersion"].clone();
    let at = object.declared.address();
    let mut newer = None;
    let mut conflicts = 0;
    loop {
        let live = &*object.claimed(newer.as_ref().unwrap_or(live));
        if !object.needs_adoption(live) {
            return Ok(version(live));
        }
        let owners = object.owners(live);
        let patch = json!({"metadata": {"managedFields": owners, "resourceVersion": live["metadata"]["resourceVersion"]}});
        match site
            .client
            .merge_patch(at, &patch, FIELD_MANAGER, Shape::Metadata)
            .await
        {
            Err(error) if error.is_conflict() && conflicts < CONFLICT_RETRIES => conflicts += 1,
            Err(error) if error.is_absent() => return Ok(version(live)),
            patched => return patched.map(|reply| version(&reply.object)),
        }
        let found = site
            .client
            .get(at, Shape::Metadata)
            .await?
            .unwrap_or_default();
        refuse_if_taken(object, &found)?;
        newer = Some(found);
    }
}

pub(super) async fn replace(
    site: &Site,
    at: Address<'_>,
    mut body: Value,
    live: &Value,
    mode: Mode,
    shape: Shape,
) -> Result<Reply, Error> {
    let mut version = live["metadata"]["resourceVersion"].clone();
    let mut conflicts = 0;
    loop {
        fields::set(&mut body, &["metadata", "resourceVersion"], version);
        match site.client.replace(at, &body, mode, shape).await {
            Err(error) if error.is_conflict() && conflicts < CONFLICT_RETRIES => {
                version = site.client.get(at, Shape::Metadata).await?.ok_or(error)?["metadata"]["resourceVersion"].clone();
                conflicts += 1;
            }
            replaced => return replaced,
        }
    }
}

async fn create(site: &Site, object: &ObjectPlan, body: &Value) -> Result<Reply, Error> {
    let (at, shape) = (object.declared.address(), object.declared.reply_shape());
    match site.client.create(at, body, Mode::Real, shape).await {
        Err(error)
            if error.is_conflict() && error.status().is_some_and(|status| status.repeated) =>
        {
            let ours = site
                .client
                .get(at, shape)
                .await?
                .filter(|found| release::labelled(found) == Some(&object.label));
            Ok(Reply {
                object: ours.ok_or(error)?,
                warnings: Vec::new(),
            })
        }
        created => created,
    }
}

async fn recreate(site: &Site, object: &ObjectPlan, live: &Value) -> Result<Reply, Error> {
    let at = object.declared.address();
    site.client.delete(at, live.uid()).await?;
    let deleted = Instant::now();
    let mut announced = false;
    while site
        .client
        .get(at, Shape::Metadata)
        .await?
        .is_some_and(|found| found.uid() == live.uid())
    {
        if deleted.elapsed() > DELETION_LIMIT {
            let message = format!(
                "it was deleted, but is still there after {} s; check its finalizers",
                DELETION_LIMIT.as_secs()
            );
            return Err(Status {
                code: 409,
                message,
                ..Status::default()
            }
            .into());
        }
        if deleted.elapsed() > LONGEST_DELETION_POLL && !std::mem::replace(&mut announced, true) {
            site.session
                .notice(format!("Waiting for the old {} to go", object.id()));
        }
        tokio::time::sleep(
            (deleted.elapsed() / 2).clamp(Duration::from_millis(50), LONGEST_DELETION_POLL),
        )
        .await;
    }
    let created = create(site, object, &object.body_with_count(live)).await;
    if created.is_err() {
        site.session
            .warn(format!("The old {} has been deleted.", object.id()));
    }
    created
}
