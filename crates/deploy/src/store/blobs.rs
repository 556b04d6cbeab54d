//! Gzipped JSON in as many Secrets as it takes, or within the head.

use std::io::{BufWriter, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use futures::future::{join_all, try_join_all};
use moorline_api::{Error, Mode};
use moorline_json::json;
use moorline_object::{Fields, Shape};
use moorline_plan::record::Blob;
use moorline_plan::{Fault, digest};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{PART_SIZE, RECORD_LABEL, Store, entry, secret};
use crate::site::{Site, failed_to};

#[derive(Clone)]
pub(super) struct Packed {
    pub(super) blob: Blob,
    pub(super) bytes: Vec<u8>,
}

const LARGEST_UNPACKED: u64 = 2 << 30;

impl Store {
    /// Deletes a blob's Secrets. One that cannot be deleted costs only space.
    pub(crate) async fn discard(&self, site: &Site, blob: &Blob) {
        let deletions = part_names(site, blob).map(|name| async move {
            let at = self.secrets.at(site.home(), &name);
            match site.client.get(at, Shape::Metadata).await? {
                Some(part) if part.labels()[RECORD_LABEL] == site.release.name.as_str() => {
                    site.client.delete(at, part.uid()).await.map(drop)
                }
                _ => Ok(()),
            }
        });
        if let Some(error) = join_all(deletions).await.into_iter().find_map(Result::err) {
            site.session.warn(format!(
                "An old part of the release's record could not be deleted: {error}"
            ));
        }
    }

    pub(super) async fn write_blob(&self, site: &Site, packed: &Packed) -> Result<(), Error> {
        let writes = part_names(site, &packed.blob)
            .zip(packed.bytes.chunks(PART_SIZE))
            .map(|(name, bytes)| async move {
                let part = secret(site, &name, json!({"part": BASE64_STANDARD.encode(bytes)}));
                let at = self.secrets.at(site.home(), &name);
                match site
                    .client
                    .create(at, &part, Mode::Real, Shape::Metadata)
                    .await
                {
                    // A Secret's type cannot change, so this overwrites only a part that a killed run left.
                    Err(error) if error.is_conflict() => {
                        site.client
                            .replace(at, &part, Mode::Real, Shape::Metadata)
                            .await
                    }
                    written => written,
                }
            });
        try_join_all(writes).await.map(drop)
    }

    /// `None` if a part is missing or changed.
    pub(super) async fn read_blob(
        &self,
        site: &Site,
        blob: &Blob,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let is_it = |bytes: &&Vec<u8>| digest::of_bytes(bytes) == blob.digest;
        let imported = self.imported.iter().find(|it| it.blob == *blob);
        let at_hand = imported
            .map(|it| &it.bytes)
            .or(self.within_head.get(&blob.name));
        if let Some(bytes) = at_hand.filter(is_it) {
            return Ok(Some(bytes.clone()));
        }
        let mut bytes = Vec::new();
        for name in part_names(site, blob) {
            let part = self
                .read(site, &name)
                .await
                .map_err(|error| failed_to("read the release's record", &error))?;
            let Some(part) = part.and_then(|part| entry(&part, "part")) else {
                return Ok(None);
            };
            bytes.extend(part);
        }
        Ok(Some(bytes).filter(|bytes| digest::of_bytes(bytes) == blob.digest))
    }
}

impl Packed {
    pub(super) fn new(name: String, bytes: Vec<u8>) -> Self {
        Self {
            blob: Blob {
                name,
                parts: bytes.len().div_ceil(PART_SIZE),
                digest: digest::of_bytes(&bytes),
            },
            bytes,
        }
    }
}

fn part_names(site: &Site, blob: &Blob) -> impl Iterator<Item = String> + use<> {
    let stem = format!("{}.{}", site.release.stored_name(), blob.name);
    (0..blob.parts).map(move |index| format!("{stem}.{index}"))
}

pub(super) fn pack(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = BufWriter::new(flate2::write::GzEncoder::new(
        &mut bytes,
        Compression::fast(),
    ));
    // Neither these types nor a write to memory can fail. Dropping the encoder ends the stream.
    let _ = serde_json::to_writer(&mut encoder, value);
    drop(encoder);
    bytes
}

pub(super) fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Option<T> {
    let mut json = Vec::new();
    flate2::bufread::GzDecoder::new(packed)
        .take(LARGEST_UNPACKED)
        .read_to_end(&mut json)
        .ok()?;
    serde_json::from_slice(&json).ok()
}
