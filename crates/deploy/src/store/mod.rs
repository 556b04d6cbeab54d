//! Keeps a release's record in Secrets, compressed and split to fit.
//!
//! One Secret, the head, decides what the record is, and is written by compare-and-swap. A record too
//! large for it goes to one of two sets of further Secrets in turn, so that a run killed between two
//! writes leaves the earlier record whole.

mod blobs;
mod revisions;
pub(crate) mod room;

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::join_all;
use moorline_api::{Client, Error, Freshness, Mode, Scope};
use moorline_json::{Value, json};
use moorline_object::{Fields, Resource, Shape, fields};
use moorline_plan::record::{Blob, FORMAT, Record, Revision, SECRET_TYPE};
use moorline_plan::remedy::Gate;
use moorline_plan::{Fault, FaultClass, Release};
use tokio::time::Instant;

use self::blobs::{Packed, pack, unpack};
use crate::site::{Site, failed_to, gate_of};

#[derive(Clone)]
pub(crate) struct Store {
    secrets: Resource,
    /// The head's metadata, once it exists.
    head: Option<Value>,
    overflow: Option<Blob>,
    /// The data of a write to the head that was cut off, and may have taken effect.
    unanswered: Option<Value>,
    stored: Record,
    /// Why the user can keep no record.
    denied: Option<Error>,
    /// Whether there was no record before this run.
    is_new: bool,
    /// Whether it was read before the lock was taken.
    is_in_doubt: bool,
    /// Why the cluster does not have `stored` yet: a webhook that is down, and that the deploy may mend.
    postponed: Option<Error>,
    /// Whether a quota limits the namespace's Secrets.
    is_rationed: bool,
    /// The blobs that have no Secrets of their own, by name.
    within_head: BTreeMap<String, Vec<u8>>,
    /// Those that were deleted to make room, and when room was last made.
    given_up: Vec<String>,
    freed_at: Option<Instant>,
    /// Those of the revisions that `stored` has from Helm, until the next save.
    imported: Vec<Packed>,
}

/// Not the release label, which would put records among the release's own Secrets.
const RECORD_LABEL: &str = "moorline.dev/record";
const PROJECT_LABEL: &str = "moorline.dev/project";
/// Starts the key of a blob within the head.
const BLOB_KEY: &str = "blob.";
/// A Secret holds 1 MiB.
const PART_SIZE: usize = 900 << 10;

impl Store {
    fn empty() -> Self {
        Self {
            secrets: Resource::builtin("Secret"),
            head: None,
            overflow: None,
            unanswered: None,
            stored: Record::default(),
            denied: None,
            is_new: true,
            is_in_doubt: false,
            postponed: None,
            is_rationed: false,
            within_head: BTreeMap::new(),
            given_up: Vec::new(),
            freed_at: None,
            imported: Vec::new(),
        }
    }

    pub(crate) async fn load(site: &Site) -> Result<Self, Fault> {
        let mut store = Self::empty();
        let name = site.release.stored_name();
        let mut head = match store.read(site, &name).await {
            Ok(Some(head)) => head,
            Ok(None) => return Ok(store),
            Err(error) if error.is_forbidden() => {
                return Ok(Self {
                    denied: Some(error),
                    ..store
                });
            }
            Err(error) => return Err(failed_to("read the release's record", &error)),
        };
        if head["type"] != SECRET_TYPE {
            let fault = Fault::new(
                FaultClass::Safeguard,
                format!(
                    "Secret {name} is not a release record, but has the name of this release's"
                ),
            );
            return Err(fault.advise("Choose another name with --release."));
        }
        match entry(&head, "format").and_then(|format| serde_json::from_slice::<u32>(&format).ok())
        {
            Some(1..=FORMAT) => {}
            Some(format) if format > FORMAT => {
                let message = format!(
                    "The release's record has format {format}, and this version of Moorline reads up to {FORMAT}"
                );
                return Err(Fault::new(FaultClass::Safeguard, message).advise("Upgrade Moorline."));
            }
            _ => return Err(damaged(&name)),
        }
        store.overflow =
            entry(&head, "overflow").and_then(|blob| serde_json::from_slice(&blob).ok());
        let packed = match &store.overflow {
            Some(blob) => store.read_blob(site, blob).await?,
            None => entry(&head, "record"),
        };
        store.stored = packed
            .and_then(|packed| unpack(&packed))
            .ok_or_else(|| damaged(&name))?;
        site.session
            .learn_decrypted(store.stored.decrypted.values());
        let keys = head["data"]
            .as_object()
            .into_iter()
            .flat_map(|data| data.keys());
        let blob = |key: &str| Some((key.strip_prefix(BLOB_KEY)?.to_owned(), entry(&head, key)?));
        store.within_head = keys.filter_map(|key| blob(key)).collect();
        (store.is_new, store.is_rationed) = (false, !store.within_head.is_empty());
        store.head = fields::remove(&mut head, &["metadata"]);
        Ok(store)
    }

    /// The releases that have a record in this namespace, or in any.
    pub(crate) async fn releases(
        client: &Client,
        namespace: Option<&str>,
    ) -> Result<Vec<Release>, Error> {
        Self::labelled(client, namespace, RECORD_LABEL.to_owned()).await
    }

    /// Those that a project has deployed.
    pub(crate) async fn of_project(
        client: &Client,
        namespace: Option<&str>,
        project: &str,
    ) -> Result<Vec<Release>, Error> {
        Self::labelled(client, namespace, format!("{PROJECT_LABEL}={project}")).await
    }

    async fn labelled(
        client: &Client,
        namespace: Option<&str>,
        labels: String,
    ) -> Result<Vec<Release>, Error> {
        let secrets = Resource {
            namespaced: namespace.is_some(),
            ..Resource::builtin("Secret")
        };
        let scope = Scope {
            labels,
            ..Scope::all(&secrets, namespace.unwrap_or_default(), Shape::Metadata)
        };
        let secrets = client.list(&scope, Freshness::Current).await?.items;
        let release = |secret: &Value| {
            let releases = [false, true].map(|global| Release {
                name: secret.label(RECORD_LABEL).to_owned(),
                home: secret["metadata"]["namespace"].text().to_owned(),
                global,
                selector: BTreeMap::new(),
            });
            (releases.into_iter()).find(|release| release.stored_name() == secret.name())
        };
        Ok(secrets.iter().filter_map(release).collect())
    }

    /// For one that was read before the lock was taken.
    pub(crate) fn in_doubt(self) -> Self {
        Self {
            is_in_doubt: true,
            ..self
        }
    }

    /// The record, which is read only if `known` may not be it.
    pub(crate) async fn unless_known(site: &Site, known: Option<Self>) -> Result<Self, Fault> {
        match known {
            Some(store) if !store.is_in_doubt || store.is_current(site).await => Ok(Self {
                is_in_doubt: false,
                ..store
            }),
            _ => Self::load(site).await,
        }
    }

    /// Whether nobody has written the record since this was read. Rights that were lacking may have come.
    pub(crate) async fn is_current(&self, site: &Site) -> bool {
        if self.denied.is_some() {
            return false;
        }
        let name = site.release.stored_name();
        let head = site
            .client
            .get(self.secrets.at(site.home(), &name), Shape::Metadata)
            .await;
        let version = self.head.as_ref().map(|it| &it["resourceVersion"]);
        head.is_ok_and(|head| head.as_ref().map(|it| &it["metadata"]["resourceVersion"]) == version)
    }

    pub(crate) fn record(&self) -> &Record {
        &self.stored
    }

    pub(crate) fn postponed(&self) -> Option<&Error> {
        self.postponed.as_ref()
    }

    pub(crate) fn denied(&self) -> Option<&Error> {
        self.denied.as_ref()
    }

    /// Stores the record if it has changed. A user who may not is noted as [`Self::denied`].
    pub(crate) async fn save(&mut self, site: &Site, record: Record) -> Result<(), Fault> {
        self.save_or_postpone(site, record).await?;
        let postponed = self.postponed.as_ref();
        postponed.map_or(Ok(()), |error| {
            Err(failed_to("write the release's record", error))
        })
    }

    /// The same, but a webhook that is down leaves it to the next save.
    pub(crate) async fn save_or_postpone(
        &mut self,
        site: &Site,
        mut record: Record,
    ) -> Result<(), Fault> {
        record
            .decrypted
            .forget_before(record.revisions.first().map(|it| it.number));
        if self.denied.is_some() || (record == self.stored && self.postponed.is_none()) {
            return Ok(());
        }
        self.postponed = None;
        match self.write_head(site, &record).await {
            Ok(()) => self.stored = record,
            Err(error) if gate_of(&error).is_some_and(Gate::is_down) => {
                (self.stored, self.postponed) = (record, Some(error));
            }
            Err(error) if error.is_forbidden() || gate_of(&error).is_some() => {
                self.denied = Some(error)
            }
            Err(error) if error.is_conflict() => {
                let fault = Fault::new(
                    FaultClass::Safeguard,
                    "Another run changed the release's record during this one",
                );
                return Err(fault.advise("Deploy again when it has ended."));
            }
            Err(error) => return Err(failed_to("write the release's record", &error)),
        }
        Ok(())
    }

    /// Deletes the whole record, the head last, so that a killed run leaves no stray Secret.
    pub(crate) async fn delete(&self, site: &Site) -> Result<(), Fault> {
        let blobs = self.stored.revisions.iter().flat_map(Revision::blobs);
        join_all(blobs.map(|blob| self.discard(site, blob))).await;
        let head = self.head.clone().unwrap_or_default();
        let at = self.secrets.at(site.home(), head["name"].text());
        let deleted = site.client.delete(at, head["uid"].text()).await;
        deleted.map_err(|error| failed_to("delete the release's record", &error))?;
        join_all(self.overflow.iter().map(|blob| self.discard(site, blob))).await;
        Ok(())
    }

    async fn write_head(&mut self, site: &Site, record: &Record) -> Result<(), Error> {
        for packed in &self.imported {
            self.write_blob(site, packed).await?;
        }
        self.imported.clear();
        let bytes = pack(record);
        let needed = record.revisions.iter().flat_map(Revision::blobs);
        let needed = BTreeSet::from_iter(needed.map(|blob| &blob.name));
        self.within_head.retain(|name, _| needed.contains(name));
        let format = if self.within_head.is_empty() {
            record.format()
        } else {
            FORMAT
        };
        let mut data = json!({"format": BASE64_STANDARD.encode(format.to_string())});
        for (name, bytes) in &self.within_head {
            data[format!("{BLOB_KEY}{name}")] = BASE64_STANDARD.encode(bytes).into();
        }
        let mut overflow = None;
        if bytes.len() + self.within_head.values().map(Vec::len).sum::<usize>() <= PART_SIZE {
            data["record"] = BASE64_STANDARD.encode(bytes).into();
        } else {
            let first_in_use = self.overflow.as_ref().is_some_and(|blob| blob.name == "a");
            let packed = Packed::new(if first_in_use { "b" } else { "a" }.to_owned(), bytes);
            self.write_blob(site, &packed).await?;
            data["overflow"] = BASE64_STANDARD
                .encode(json!(packed.blob).to_string())
                .into();
            overflow = Some(packed.blob);
        }
        let name = site.release.stored_name();
        let earlier = self.unanswered.replace(data.clone());
        let mut head = secret(site, &name, data);
        let at = self.secrets.at(site.home(), &name);
        let mut metadata = self.head.clone();
        let mut written = loop {
            metadata.iter().for_each(|it| head["metadata"] = it.clone());
            let label = ["metadata", "labels", PROJECT_LABEL];
            match &record.project {
                Some(project) => fields::set(&mut head, &label, project.name.as_str().into()),
                None => drop(fields::remove(&mut head, &label)),
            }
            let written = match &metadata {
                Some(_) => {
                    site.client
                        .replace(at, &head, Mode::Real, Shape::Metadata)
                        .await
                }
                None => {
                    site.client
                        .create(at, &head, Mode::Real, Shape::Metadata)
                        .await
                }
            };
            let conflict = match written {
                Err(error) if error.is_conflict() => error,
                written => break written?.object,
            };
            // The conflict may be with a write of ours whose answer was lost, or not waited for.
            let current = self.read(site, &name).await?.unwrap_or_default();
            if current["data"] == head["data"] {
                break current;
            }
            let newer = Some(current["metadata"].clone());
            if earlier.as_ref() != Some(&current["data"]) || newer == metadata {
                return Err(conflict);
            }
            metadata = newer;
        };
        self.unanswered = None;
        fields::remove(&mut written, &["metadata", "managedFields"]);
        self.head = fields::remove(&mut written, &["metadata"]);
        if let Some(replaced) = std::mem::replace(&mut self.overflow, overflow) {
            self.discard(site, &replaced).await;
        }
        Ok(())
    }

    async fn read(&self, site: &Site, name: &str) -> Result<Option<Value>, Error> {
        site.client
            .get(self.secrets.at(site.home(), name), Shape::Lean)
            .await
    }
}

fn secret(site: &Site, name: &str, data: Value) -> Value {
    let metadata = json!({"name": name, "labels": {RECORD_LABEL: site.release.name}});
    json!({"apiVersion": "v1", "kind": "Secret", "type": SECRET_TYPE, "metadata": metadata, "data": data})
}

fn entry(secret: &Value, key: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()
}

fn damaged(name: &str) -> Fault {
    Fault::new(FaultClass::Safeguard, format!("The release's record, Secret {name}, is damaged"))
        .advise("Restore it, or delete it to start the release's history afresh; objects that have left the set will then not be pruned.")
}
