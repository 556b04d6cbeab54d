//! What going back to a stored revision deploys, and what it may prune.

use std::collections::BTreeSet;

use moorline_json::Value;
use moorline_manifest::{Document, Source};
use moorline_object::{Fields, GroupKind, ObjectId, kinds};
use moorline_plan::hooks::Hooks;
use moorline_plan::record::{Occasion, Revision};
use moorline_plan::set::{Hook, HookEvent, Method, Origin};
use moorline_plan::{Declared, Fault, Settings};
use moorline_verdict::annotations;

use super::stop::Stop;
use crate::site::Site;
use crate::store::Store;
use crate::{declare, observe};

pub(super) struct Restoration {
    pub(super) objects: Vec<Declared>,
    /// `None` if all that is not among the objects may be pruned.
    prunable: Option<BTreeSet<Key>>,
}

/// With the namespace, if that is not the home.
type Key = (GroupKind, String, Option<String>);

impl Restoration {
    /// A partial revision left the rest of the release as earlier ones had made it. What the latest
    /// revision has of that rest goes back to their manifests, and only what none of them had is pruned.
    pub(super) async fn of(
        site: &Site,
        settings: &Settings,
        store: &Store,
        target: &Revision,
    ) -> Result<Self, Stop> {
        let revisions = &store.record().revisions;
        // Reading them also has the Secret values of what is being undone masked.
        let undone = match revisions.last() {
            Some(latest) => documents(site, store, latest).await.unwrap_or_default(),
            None => Vec::new(),
        };
        let mut restored = documents(site, store, target).await?;
        let mut added: BTreeSet<Key> = undone.iter().map(|document| key(&document.body)).collect();
        restored
            .iter()
            .for_each(|document| _ = added.remove(&key(&document.body)));

        let mut earlier = revisions
            .iter()
            .rev()
            .filter(|revision| revision.number < target.number && revision.succeeded());
        let mut is_partial = target.partial;
        while is_partial && !added.is_empty() {
            let Some(revision) = earlier.next() else {
                site.session.warn(format!(
                    "Revision {} was only a part of the release, and the history has no whole one before it. The rest is neither restored nor pruned.",
                    target.number
                ));
                added.clear();
                break;
            };
            let rest = documents(site, store, revision).await?.into_iter();
            restored.extend(rest.filter(|document| {
                !kinds::runs_once(&GroupKind::of(&document.body))
                    && Hook::of(&document.body).is_none()
                    && added.remove(&key(&document.body))
            }));
            is_partial = revision.partial;
        }
        if target.chart.is_some() {
            keep_definitions(site, store, &mut restored).await;
        }
        // What took a deletion to change takes one to change back.
        let forced = undone.iter().map(|document| &document.body).filter(|body| {
            annotations::get(body, "deploy-method-override") == Some("replace-force")
        });
        let forced: BTreeSet<Key> = forced.map(key).collect();
        let mut objects = declared(site, settings, restored).await?;
        for object in objects
            .iter_mut()
            .filter(|object| forced.contains(&key(&object.manifest)))
        {
            object.method = Method::ReplaceForce;
        }
        Ok(Self {
            objects,
            prunable: target.partial.then_some(added),
        })
    }

    pub(super) fn may_prune(&self, id: &ObjectId) -> bool {
        self.prunable.as_ref().is_none_or(|prunable| {
            prunable.contains(&(
                id.kind.clone(),
                id.name.clone(),
                id.namespace.clone().filter(|_| id.is_abroad),
            ))
        })
    }
}

/// A chart's CRDs stay as they were last written, since objects may have their newer fields by now.
async fn keep_definitions(site: &Site, store: &Store, restored: &mut Vec<Document>) {
    let held = store.record().objects.iter();
    let held = held.filter(|it| !it.kept && kinds::is_crd(&GroupKind::new(&it.group, &it.kind)));
    let newest = observe::formers(site, store, held.map(|it| it.content.clone()).collect()).await;
    let keys = BTreeSet::from_iter(newest.values().map(|body| key(body)));
    restored.retain(|document| !keys.contains(&key(&document.body)));
    let source = Source::named("the latest revision");
    restored.extend(newest.into_values().map(|body| Document {
        body: (*body).clone(),
        source: source.clone(),
    }));
}

/// The latest revision's hooks for a test or an uninstall. A test starts afresh each time.
pub(super) async fn stored_hooks(
    site: &Site,
    settings: &Settings,
    store: &Store,
    occasion: Occasion,
) -> Result<Hooks, Stop> {
    let record = store.record();
    let Some(revision) = record
        .revisions
        .last()
        .filter(|it| it.has_hooks && settings.hooks)
    else {
        return Ok(Hooks::default());
    };
    let events: &[HookEvent] = match occasion {
        Occasion::Test => &[HookEvent::Test],
        _ => &[HookEvent::PreDelete, HookEvent::PostDelete],
    };
    let documents = documents(site, store, revision).await;
    let mut documents =
        documents.map_err(|fault| fault.advise("--no-hooks goes on without its hooks."))?;
    documents.retain(|it| {
        Hook::of(&it.body).is_some_and(|hook| events.iter().any(|it| hook.events.contains(it)))
    });
    let mut hooks = Hooks::split_off(&mut declared(site, settings, documents).await?);
    let held = record.objects.iter().map(|it| it.id(&site.release));
    hooks.twins = held.filter(|id| hooks.has(id)).collect();
    hooks.schedule(record, (occasion, &revision.content), true);
    Ok(hooks)
}

pub(super) async fn stored_set(
    site: &Site,
    settings: &Settings,
    store: &Store,
    revision: &Revision,
) -> Result<Vec<Declared>, Stop> {
    declared(site, settings, documents(site, store, revision).await?).await
}

async fn documents(
    site: &Site,
    store: &Store,
    revision: &Revision,
) -> Result<Vec<Document>, Fault> {
    let source = Source::named(&format!("revision {}", revision.number));
    let manifests = store.manifests(site, revision).await?.into_iter();
    let documents: Vec<_> = manifests
        .map(|body| Document {
            body,
            source: source.clone(),
        })
        .collect();
    declare::learn_secrets(&site.session, &documents, site.home());
    Ok(documents)
}

async fn declared(
    site: &Site,
    settings: &Settings,
    documents: Vec<Document>,
) -> Result<Vec<Declared>, Stop> {
    let (objects, faults) = declare::declare(site, settings, documents, Origin::Record).await;
    Stop::unless_empty(faults).map(|()| objects)
}

fn key(manifest: &Value) -> Key {
    let namespace = manifest["metadata"]["namespace"]
        .as_str()
        .map(str::to_owned);
    (
        GroupKind::of(manifest),
        manifest.name().to_owned(),
        namespace,
    )
}
