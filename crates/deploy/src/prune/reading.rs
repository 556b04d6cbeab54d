//! Reads what the guard decides on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use moorline_api::{Error, Freshness, Scope};
use moorline_json::Value;
use moorline_object::{GroupKind, Resource, Shape, kinds};
use moorline_plan::Settings;
use moorline_plan::prune::{Candidate, Found, Listings, Operated, Search, Unreadable};

use crate::site::{ByName, Site};

/// What cannot be read is kept, so a broken aggregated API need not be waited for.
const CUSTOM_KIND_PATIENCE: Duration = Duration::from_secs(10);

struct KindRead {
    resource: Resource,
    objects: ByName,
    crd: Option<Arc<Value>>,
}

/// Each candidate with its object, or `None` if that is gone.
pub(super) async fn candidates<'a>(
    site: &Site,
    settings: &Settings,
    candidates: &'a [Candidate],
) -> Vec<(&'a Candidate, Result<Option<Found>, Unreadable>)> {
    let mut by_kind: BTreeMap<(&GroupKind, &str), Vec<&Candidate>> = BTreeMap::new();
    for candidate in candidates {
        let same_kind = by_kind
            .entry((&candidate.id.kind, candidate.id.namespace()))
            .or_default();
        same_kind.push(candidate);
    }
    let reads = by_kind
        .iter()
        .map(|(place, candidates)| read_kind(site, settings, *place, candidates));
    let reads = join_all(reads).await;
    let mut all = Vec::new();
    for (candidates, read) in by_kind.into_values().zip(reads) {
        all.extend(candidates.into_iter().map(|candidate| {
            let found = |read: &Option<KindRead>| {
                let read = read.as_ref()?;
                Some(Found {
                    live: read.objects.get(&candidate.id.name)?.clone(),
                    resource: read.resource.clone(),
                    crd: read.crd.clone(),
                })
            };
            (candidate, read.as_ref().map(found).map_err(unreadable))
        }));
    }
    all
}

/// `None` if the server no longer serves the kind.
async fn read_kind(
    site: &Site,
    settings: &Settings,
    (kind, namespace): (&GroupKind, &str),
    candidates: &[&Candidate],
) -> Result<Option<KindRead>, Error> {
    let custom = kinds::is_custom(&kind.group);
    let site = &patient_for(site, &kind.group);
    let Some(resource) = site.catalog.find(kind).await? else {
        return Ok(None);
    };
    let names = candidates
        .iter()
        .map(|candidate| candidate.id.name.as_str())
        .collect();
    let shape = match kinds::is_bulky(kind) {
        true => Shape::Metadata,
        false => Shape::Full,
    };
    let objects = site.look_up(&resource, namespace, &names, shape).await?;
    let mut crd = None;
    if custom && !settings.prune_data {
        let name = format!("{}.{}", resource.plural, resource.group);
        let definitions = Resource::builtin("CustomResourceDefinition");
        // A CRD that cannot be read says nothing, and so the object is kept.
        let read = site.client.get(definitions.at("", &name), Shape::Metadata);
        crd = read.await.ok().flatten().map(Arc::new);
    }
    Ok(Some(KindRead {
        resource,
        objects,
        crd,
    }))
}

pub(super) async fn search(site: &Site, searches: BTreeSet<Search>) -> Listings {
    let lists = searches.into_iter().map(|search| async move {
        let listed = list(site, &search).await;
        (search, listed.map_err(|error| unreadable(&error)))
    });
    join_all(lists).await.into_iter().collect()
}

/// The objects of each of these CRDs, in all namespaces.
pub(super) async fn instances(
    site: &Site,
    definitions: Vec<String>,
) -> BTreeMap<String, Result<Vec<Value>, Unreadable>> {
    let of = async |definition: &str| {
        let definitions = Resource::builtin("CustomResourceDefinition");
        let read = site.client.get(definitions.at("", definition), Shape::Lean);
        let Some(crd) = read.await? else {
            return Ok(Vec::new());
        };
        let Some(resource) = site.catalog.find(&kinds::defined_by(&crd)).await? else {
            return Ok(Vec::new());
        };
        list(
            site,
            &Search {
                resource,
                namespace: None,
                shape: Shape::Metadata,
            },
        )
        .await
    };
    let lists = join_all(definitions.iter().map(|definition| of(definition))).await;
    let lists = lists
        .into_iter()
        .map(|listed| listed.map_err(|error| unreadable(&error)));
    definitions.into_iter().zip(lists).collect()
}

/// As far as they can be listed.
pub(super) async fn operated(site: &Site, kinds: Vec<Operated>) -> Vec<Value> {
    if kinds.is_empty() {
        return Vec::new();
    }
    let survey = site.impatient(CUSTOM_KIND_PATIENCE).client.survey().await;
    let served = survey.unwrap_or_default().resources;
    let searches = kinds.iter().flat_map(|kind| {
        let matching = served.iter().filter(|it| {
            it.group == kind.group && ["*", &it.plural].contains(&kind.plural.as_str())
        });
        matching.map(|resource| Search {
            resource: resource.clone(),
            namespace: kind.namespace.clone().filter(|_| resource.namespaced),
            shape: Shape::Metadata,
        })
    });
    let listings = search(site, searches.collect()).await;
    listings.into_values().flatten().flatten().collect()
}

async fn list(site: &Site, search: &Search) -> Result<Vec<Value>, Error> {
    let resource = Resource {
        namespaced: search.namespace.is_some(),
        ..search.resource.clone()
    };
    let namespace = search.namespace.as_deref().unwrap_or_default();
    let scope = Scope::all(&resource, namespace, search.shape);
    let client = patient_for(site, &resource.group).client;
    Ok(client.list(&scope, Freshness::Current).await?.items)
}

fn unreadable(error: &Error) -> Unreadable {
    Unreadable {
        is_forbidden: error.is_forbidden(),
        message: error.to_string(),
    }
}

fn patient_for(site: &Site, group: &str) -> Site {
    match kinds::is_custom(group) {
        true => site.impatient(CUSTOM_KIND_PATIENCE),
        false => site.clone(),
    }
}
