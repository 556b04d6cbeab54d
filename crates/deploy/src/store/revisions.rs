//! Stores a revision's manifests, without those that an earlier revision has stored already.

use std::collections::BTreeSet;

use moorline_api::{Error, Refusal};
use moorline_json::Value;
use moorline_plan::record::{Blob, HeldObject, Revision, delta};
use moorline_plan::{Fault, FaultClass};

use super::Store;
use super::blobs::{Packed, pack, unpack};
use crate::site::Site;

/// A revision's manifests, ready to be stored.
pub(crate) struct PackedRevision {
    pub(crate) manifests: Blob,
    /// What they refer to, if they are a difference.
    pub(crate) base: Option<Blob>,
    unwritten: Vec<Packed>,
}

/// Smaller manifests are always stored whole.
const WORTH_A_DELTA: usize = 16 << 10;

fn packed_details(number: u64, details: &Value) -> Packed {
    Packed::new(format!("v{number}.chart"), pack(details))
}

impl Store {
    /// Manifests refer to those that `previous` has stored, if that saves half of the space.
    pub(crate) async fn pack_manifests(
        &mut self,
        site: &Site,
        number: u64,
        manifests: &[&Value],
        previous: Option<&Revision>,
    ) -> PackedRevision {
        let name = format!("v{number}");
        let whole = Packed::new(name.clone(), pack(&manifests));
        let difference = async {
            let previous = previous.filter(|_| whole.bytes.len() > WORTH_A_DELTA)?;
            let mut base = previous
                .base
                .as_ref()
                .unwrap_or(&previous.manifests)
                .clone();
            let stored: Vec<Value> = unpack(&self.read_blob(site, &base).await.ok()??)?;
            let mut unwritten = Vec::new();
            let entries = delta::against(&stored, manifests).or_else(|| {
                // A Secret has changed, and may again, so the new base has none.
                let public = manifests.iter().filter(|it| it["kind"] != "Secret");
                let public = Vec::from_iter(public.map(|it| (*it).clone()));
                let packed = Packed::new(format!("{name}.base"), pack(&public));
                base = packed.blob.clone();
                unwritten.push(packed);
                delta::against(&public, manifests)
            })?;
            let own = Packed::new(name.clone(), pack(&entries));
            (own.bytes.len() < whole.bytes.len() / 2).then_some((own, Some(base), unwritten))
        };
        let difference = difference.await;
        let (own, base, mut unwritten) = difference.unwrap_or((whole, None, Vec::new()));
        let manifests = own.blob.clone();
        unwritten.push(own);
        unwritten.retain(|packed| !(self.is_rationed && self.take_into_head(packed)));
        PackedRevision {
            manifests,
            base,
            unwritten,
        }
    }

    /// Adds what a chart's revision keeps beside its manifests.
    pub(crate) fn pack_details(
        &mut self,
        revision: &mut PackedRevision,
        number: u64,
        details: &Value,
    ) -> Blob {
        let packed = packed_details(number, details);
        let blob = packed.blob.clone();
        if !(self.is_rationed && self.take_into_head(&packed)) {
            revision.unwritten.push(packed);
        }
        blob
    }

    pub(crate) async fn details(&self, site: &Site, blob: &Blob) -> Result<Option<Value>, Fault> {
        Ok(self
            .read_blob(site, blob)
            .await?
            .and_then(|bytes| unpack(&bytes)))
    }

    /// Takes a revision of Helm's, and its objects, as if they had been stored. They are with the next save.
    pub(crate) fn import(
        &mut self,
        site: &Site,
        mut revision: Revision,
        (manifests, details): (&[&Value], &Value),
        held: Vec<HeldObject>,
    ) {
        let manifests = Packed::new(format!("v{}", revision.number), pack(&manifests));
        let details = packed_details(revision.number, details);
        revision.manifests = manifests.blob.clone();
        revision
            .chart
            .iter_mut()
            .for_each(|chart| chart.details = Some(details.blob.clone()));
        self.imported.extend([manifests, details]);
        self.stored.revisions.push(revision);
        let ids = BTreeSet::from_iter(held.iter().map(|it| it.id(&site.release)));
        self.stored
            .objects
            .retain(|it| !ids.contains(&it.id(&site.release)));
        self.stored.objects.extend(held);
    }

    /// The record names a blob before it is stored, so that a killed run leaves no stray Secret.
    pub(crate) async fn save_manifests(
        &mut self,
        site: &Site,
        packed: &PackedRevision,
    ) -> Result<(), Error> {
        for packed in packed
            .unwritten
            .iter()
            .filter(|_| self.denied.is_none())
            .collect::<Vec<_>>()
        {
            if self.postponed.is_some() && self.take_into_head(packed) {
                continue;
            }
            match self.write_blob(site, packed).await {
                Err(error) if error.is(Refusal::QuotaExceeded) && self.take_into_head(packed) => {
                    self.write_head(site, &self.stored.clone()).await?;
                }
                written => written?,
            }
        }
        Ok(())
    }

    pub(crate) async fn manifests(
        &self,
        site: &Site,
        revision: &Revision,
    ) -> Result<Vec<Value>, Fault> {
        let read = async |blob| -> Result<Option<Vec<Value>>, Fault> {
            Ok(self.read_blob(site, blob).await?.and_then(|b| unpack(&b)))
        };
        let base = match &revision.base {
            Some(base) => read(base).await?.unwrap_or_default(),
            None => Vec::new(),
        };
        let own = read(&revision.manifests).await?;
        own.and_then(|own| delta::resolve(&base, own))
            .ok_or_else(|| {
                let message = format!(
                    "The manifests of revision {} are missing or damaged",
                    revision.number
                );
                Fault::new(FaultClass::Safeguard, message).advise("Deploy them from their files.")
            })
    }
}
