//! Reads the live state that planning needs: one list per kind, narrowed by the release's label.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::{join, join_all, try_join};
use moorline_api::{Error, Freshness, Resource, Scope, Shape};
use moorline_verdict::{GroupKind, ObjectId};
use serde_json::Value;

use crate::set::Declared;
use crate::site::{ByName, READ_BY_NAME, Site, failed_to};
use crate::watch::Observer;
use crate::{Fault, Replicas, Settings, kinds, release};

#[derive(Default)]
pub(crate) struct Live {
    /// The set's objects that exist.
    pub(crate) objects: BTreeMap<ObjectId, Arc<Value>>,
    /// `None` if the user may not list them.
    pub(crate) autoscalers: Option<Vec<Value>>,
}

/// The lists also become the observer's watches on the set.
pub(crate) async fn observe(
    site: &Site,
    settings: &Settings,
    objects: &[Declared],
    observer: &Observer,
) -> Result<Live, Vec<Fault>> {
    let mut by_kind: BTreeMap<&GroupKind, Vec<&Declared>> = BTreeMap::new();
    for object in objects {
        by_kind.entry(&object.id.kind).or_default().push(object);
    }
    let reads = join_all(
        by_kind
            .values()
            .map(|objects| read_kind(site, objects, observer)),
    );
    let (reads, autoscalers) = join(reads, autoscalers(site, settings, objects)).await;

    let mut live = Live::default();
    let mut faults = Vec::new();
    for (objects, read) in by_kind.values().zip(reads) {
        match read {
            Ok(found) => live.objects.extend(objects.iter().filter_map(|object| {
                Some((object.id.clone(), found.get(&object.id.name)?.clone()))
            })),
            Err(error) => {
                let first = objects.iter().take(1);
                faults.extend(first.map(|object| {
                    failed_to("read it", &error).about(&object.id, Some(object.source.clone()))
                }));
            }
        }
    }
    match autoscalers {
        Ok(autoscalers) => live.autoscalers = Some(autoscalers),
        Err(error) if error.is_forbidden() => {}
        Err(error) => faults.push(failed_to("list the autoscalers", &error)),
    }
    if faults.is_empty() {
        Ok(live)
    } else {
        Err(faults)
    }
}

async fn read_kind(
    site: &Site,
    objects: &[&Declared],
    observer: &Observer,
) -> Result<ByName, Error> {
    // A kind that the set itself defines may be served at another version already.
    let Some(first) = objects.iter().min_by_key(|object| object.served.pending) else {
        return Ok(ByName::new());
    };
    let resource = match first.served.pending {
        true => site.catalog.find(&first.id.kind).await?,
        false => Some(first.resource().clone()),
    };
    let labels = format!(
        "{}={}",
        release::LABEL,
        site.release.label(first.resource().namespaced)
    );
    let own = Scope {
        labels,
        ..site.scope(first.resource(), first.shape())
    };
    let names: BTreeSet<&str> = objects
        .iter()
        .map(|object| object.id.name.as_str())
        .collect();
    let look_up = async |names: &BTreeSet<&str>| match &resource {
        Some(resource) => site.look_up(resource, names, first.shape()).await,
        None => Ok(ByName::new()),
    };
    if first.served.pending {
        observer.expect_own(own);
        return look_up(&names).await;
    }
    // For a current list, a server with an older etcd reads every object of the kind in the namespace.
    // Where those are often thousands and ours are few, ours are read by name instead.
    let is_crowded = kinds::is_secret(&first.id.kind) || kinds::is_pod(&first.id.kind);
    if is_crowded && names.len() <= READ_BY_NAME {
        return Ok(
            try_join(observer.list_own(own, Freshness::Cached), look_up(&names))
                .await?
                .1,
        );
    }
    let mut found = observer.list_own(own, Freshness::Current).await?;
    let missing = names
        .into_iter()
        .filter(|name| !found.contains_key(*name))
        .collect();
    found.extend(look_up(&missing).await?);
    Ok(found)
}

async fn autoscalers(
    site: &Site,
    settings: &Settings,
    objects: &[Declared],
) -> Result<Vec<Value>, Error> {
    let scalable = |object: &Declared| {
        kinds::has_replicas(&object.id.kind) || object.manifest["spec"].get("replicas").is_some()
    };
    if settings.replicas == Replicas::Manifest
        || site.release.global
        || !objects.iter().any(scalable)
    {
        return Ok(Vec::new());
    }
    let scope = site.scope(&Resource::builtin("HorizontalPodAutoscaler"), Shape::Lean);
    Ok(site.client.list(&scope, Freshness::Current).await?.items)
}
