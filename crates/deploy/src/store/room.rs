//! Under a quota of Secrets, the record gives way to the app.
//!
//! First its revisions move into the head, so that it takes one Secret and loses nothing. Then those that
//! are too large for that go, oldest first. Last, a head that this run has made goes,
//! unless it is needed to keep a pod or Job from running twice.

use std::time::Duration;

use moorline_api::{Error, Refusal, Status};
use moorline_json::Value;
use moorline_object::{ObjectId, kinds};
use moorline_plan::record::{Blob, Revision};
use moorline_plan::{Fault, ObjectPlan};
use tokio::time::Instant;

use super::Store;
use super::blobs::Packed;
use crate::site::{Site, failed_to};

/// Leaves room for the record itself.
const WITHIN_HEAD: usize = 640 << 10;
/// How long the quota's controller may take to notice a deletion.
const QUOTA_LAG: Duration = Duration::from_secs(15);

pub(crate) fn limits_secrets(quota: &Value) -> bool {
    ["secrets", "count/secrets"]
        .iter()
        .any(|key| !quota["spec"]["hard"][key].is_null())
}

/// Whether a Secret in the release's home was refused by a quota.
pub(crate) fn is_lacking(site: &Site, fault: &Fault) -> bool {
    let status = Status {
        message: fault.message.clone(),
        ..Status::default()
    };
    fault.object.as_ref().is_some_and(|id| competes(site, id)) && status.is(Refusal::QuotaExceeded)
}

/// Whether the Secrets that the record can give up make room for all that the set creates.
pub(crate) fn can_be_made(
    site: &Site,
    store: &Store,
    objects: &[ObjectPlan],
    id: &ObjectId,
    error: &Error,
) -> bool {
    let count = |part: &str| {
        let (_, counts) = error.status()?.message.split_once(part)?;
        let digits = counts
            .split_once("secrets=")?
            .1
            .split(|c: char| !c.is_ascii_digit())
            .next()?;
        digits.parse::<usize>().ok()
    };
    let counts = count("used: ")
        .zip(count("limited: "))
        .filter(|_| competes(site, id));
    counts.is_some_and(|(used, limit)| {
        let new = objects
            .iter()
            .filter(|it| it.before.is_none() && competes(site, it.id()));
        let freed: usize = store.apart().iter().map(|blob| blob.parts).sum();
        used + new.count() <= limit + freed
    })
}

pub(crate) fn with_advice(site: &Site, store: &Store, fault: Fault) -> Fault {
    if !is_lacking(site, &fault) || store.head.is_none() {
        return fault;
    }
    fault.advise(format!(
        "Raise the quota. Beside the app's Secrets it must allow one for the record of each release, such as {}.",
        site.release.stored_name()
    ))
}

fn competes(site: &Site, id: &ObjectId) -> bool {
    kinds::is_secret(&id.kind) && id.namespace() == site.home()
}

impl Store {
    /// From now on the record takes as few Secrets as it can.
    pub(crate) async fn ration(&mut self, site: &Site) -> Result<(), Fault> {
        self.is_rationed = true;
        let mut moved = Vec::new();
        for blob in self.apart().into_iter().rev() {
            let bytes = self.read_blob(site, &blob).await?;
            let packed = bytes.map(|bytes| Packed { blob, bytes });
            moved.extend(
                packed
                    .filter(|it| self.take_into_head(it))
                    .map(|it| it.blob),
            );
        }
        if moved.is_empty() || self.denied.is_some() {
            return Ok(());
        }
        self.rewrite(site).await?;
        self.free(site, &moved).await;
        Ok(())
    }

    /// Frees Secrets, unless the quota may yet show those that were freed last. False if it has no more to give.
    pub(crate) async fn give_way(&mut self, site: &Site, is_needed: bool) -> Result<bool, Fault> {
        let is_pending = |store: &Self| store.freed_at.is_some_and(|at| at.elapsed() < QUOTA_LAG);
        if !is_pending(self) {
            self.ration(site).await?;
        }
        if is_pending(self) || self.denied.is_some() {
            return Ok(is_pending(self));
        }
        if let Some(blob) = self.apart().into_iter().next() {
            let mut record = self.stored.clone();
            let latest = record.revisions.last().map(|it| it.number);
            let needs_it = |it: &Revision| it.blobs().any(|own| *own == blob);
            // The latest stays in the history, if without its manifests.
            record
                .revisions
                .retain(|it| !needs_it(it) || Some(it.number) == latest);
            site.session.warn(format!("To make room under the quota of Secrets, the stored manifests {} were deleted. There can be no rollback to them.", blob.name));
            self.save(site, record).await?;
            self.given_up.push(blob.name.clone());
            self.free(site, &[blob]).await;
        } else if self.is_new && !is_needed {
            self.delete(site).await?;
            let message = "the quota of Secrets has no room for it beside the set's own".to_owned();
            self.denied = Some(
                Status {
                    code: 403,
                    message,
                    ..Status::default()
                }
                .into(),
            );
            (self.head, self.freed_at) = (None, Some(Instant::now()));
        }
        Ok(is_pending(self))
    }

    /// Whether it fits. It is stored with the next write of the head.
    pub(super) fn take_into_head(&mut self, packed: &Packed) -> bool {
        let others = self
            .within_head
            .iter()
            .filter(|(name, _)| **name != packed.blob.name);
        let fits =
            others.map(|(_, bytes)| bytes.len()).sum::<usize>() + packed.bytes.len() <= WITHIN_HEAD;
        if fits {
            self.within_head
                .insert(packed.blob.name.clone(), packed.bytes.clone());
        }
        fits
    }

    /// The blobs that have Secrets of their own, oldest first.
    fn apart(&self) -> Vec<Blob> {
        let mut apart: Vec<Blob> = Vec::new();
        for blob in self.stored.revisions.iter().flat_map(Revision::blobs) {
            if !self.within_head.contains_key(&blob.name)
                && !self.given_up.contains(&blob.name)
                && !apart.contains(blob)
            {
                apart.push(blob.clone());
            }
        }
        apart
    }

    async fn rewrite(&mut self, site: &Site) -> Result<(), Fault> {
        let written = self.write_head(site, &self.stored.clone()).await;
        written.map_err(|error| failed_to("write the release's record", &error))
    }

    async fn free(&mut self, site: &Site, blobs: &[Blob]) {
        for blob in blobs {
            self.discard(site, blob).await;
        }
        self.freed_at = Some(Instant::now());
    }
}
