//! Reads the live state that planning needs: one list per kind and namespace, narrowed by the release's label.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::{join, join_all, try_join, try_join_all};
use moorline_api::{Error, Freshness, Listing, Scope};
use moorline_json::Value;
use moorline_object::{Fields, GroupKind, Resource, Shape, kinds};
use moorline_plan::merge::last_applied;
use moorline_plan::remedy::Gate;
use moorline_plan::set::Method;
use moorline_plan::{Declared, Fault, Live, ObjectPlan, Replicas, Settings, digest, release};
use moorline_verdict::field_sets;
use tokio::time::Instant;

use crate::site::{ByName, READ_BY_NAME, Site, failed_to, gate_of};
use crate::store::Store;
use crate::watch::Observer;

/// For this many new objects of a kind, one short list shows their absence more cheaply than a read of each.
const WORTH_A_LIST: usize = 3;
const FEW: usize = 50;

/// The lists also become the observer's watches on the set. With `may_mend`, an object that cannot be read
/// while its conversion webhook is down is planned as a new one. The server cannot check or take that
/// until the webhook is up, and the write then finds what is there. `seems_new` changes only which requests are made.
pub(crate) async fn live(
    site: &Site,
    settings: &Settings,
    objects: &[Declared],
    observer: &Observer,
    (may_mend, seems_new): (bool, bool),
) -> Result<Live, Vec<Fault>> {
    let mut groups: BTreeMap<(&GroupKind, &str), Vec<&Declared>> = BTreeMap::new();
    for object in objects {
        let key = (&object.id.kind, object.id.namespace());
        groups.entry(key).or_default().push(object);
    }
    let shows_kubectl = Cell::new(false);
    let first_look = seems_new.then_some(&shows_kubectl);
    let reads = groups.values().map(async |objects| {
        match read_group(site, objects, observer, first_look).await {
            Err(error) if may_mend && is_unconverted(&error) => {
                read_convertible(site, objects, observer).await
            }
            read => read,
        }
    });
    let (reads, autoscalers) = join(join_all(reads), autoscalers(site, settings, objects)).await;

    let mut live = Live {
        shows_kubectl: shows_kubectl.get(),
        ..Live::default()
    };
    let mut faults = Vec::new();
    for (objects, read) in groups.values().zip(reads) {
        match read {
            Ok(found) => live.objects.extend(objects.iter().filter_map(|object| {
                Some((object.id.clone(), found.get(&object.id.name)?.clone()))
            })),
            Err(error) => faults.extend(objects.first().map(|object| {
                failed_to("read it", &error).about(&object.id, Some(object.source.clone()))
            })),
        }
    }
    for (namespace, listed) in autoscalers {
        match listed {
            Ok(listed) => drop(live.autoscalers.insert(namespace.to_owned(), listed)),
            Err(error) if error.is_forbidden() => {}
            Err(error) => faults.push(failed_to("list the autoscalers", &error)),
        }
    }
    if faults.is_empty() {
        Ok(live)
    } else {
        Err(faults)
    }
}

/// Whether each object is at the version that was planned from, or is still absent. False where an autoscaler
/// may have a say, since the plan does not tell which there were.
pub(crate) async fn is_as_planned(site: &Site, settings: &Settings, plans: &[ObjectPlan]) -> bool {
    let set = Vec::from_iter(plans.iter().map(|it| it.declared.clone()));
    let is_new = plans.iter().all(|it| it.before.is_none());
    let Ok(now) = live(site, settings, &set, &Observer::new(site), (false, is_new)).await else {
        return false;
    };
    let is_same = |it: &ObjectPlan| {
        is_untouched(
            it.before.as_deref(),
            now.objects.get(it.id()).map(|it| &**it),
        )
    };
    now.autoscalers.values().all(Vec::is_empty) && plans.iter().all(is_same)
}

fn is_untouched(then: Option<&Value>, now: Option<&Value>) -> bool {
    match (then, now) {
        (Some(then), Some(now)) => then.version().is_some() && then.version() == now.version(),
        (then, now) => then.is_none() && now.is_none(),
    }
}

/// The stored manifests that have these digests, as far as they can be read.
pub(crate) async fn formers(
    site: &Site,
    store: &Store,
    mut wanted: BTreeSet<String>,
) -> BTreeMap<String, Arc<Value>> {
    let mut found = BTreeMap::new();
    for revision in store.record().revisions.iter().rev() {
        if wanted.is_empty() {
            break;
        }
        for manifest in store.manifests(site, revision).await.unwrap_or_default() {
            let content = wanted.take(&digest::of(&manifest));
            found.extend(content.map(|content| (content, Arc::new(manifest))));
        }
    }
    found
}

pub(crate) fn is_from_kubectl(object: &Value) -> bool {
    object.annotation(last_applied::ANNOTATION).is_string()
}

/// `shows_kubectl` is given for a release that seems new, which has to look at others' objects anyway.
async fn read_group(
    site: &Site,
    objects: &[&Declared],
    observer: &Observer,
    shows_kubectl: Option<&Cell<bool>>,
) -> Result<ByName, Error> {
    // A kind that the set itself defines may be served at another version already.
    let Some(first) = objects.iter().min_by_key(|object| object.served.pending) else {
        return Ok(ByName::new());
    };
    let resource = match first.served.pending {
        true => site.catalog.find(&first.id.kind).await?,
        false => Some(first.resource().clone()),
    };
    let own = own_scope(site, first);
    let names: BTreeSet<&str> = objects
        .iter()
        .map(|object| object.id.name.as_str())
        .collect();
    let look_up = async |names: &BTreeSet<&str>| match &resource {
        Some(resource) => {
            site.look_up(resource, first.id.namespace(), names, first.shape())
                .await
        }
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
    let (asked, at_most) = (Instant::now(), (names.len() <= READ_BY_NAME).then_some(FEW));
    if let Some(shows_kubectl) = shows_kubectl
        && let Some(mut listing) = list_all(site, first, first.shape(), at_most).await?
    {
        shows_kubectl.update(|shows| shows || listing.items.iter().any(is_from_kubectl));
        if !listing.is_partial {
            let label = site.release.label(first.id.namespace.as_deref());
            let others = listing
                .items
                .extract_if(.., |it| it.label(release::LABEL) != label);
            let others = others.filter(|it| names.contains(it.name()));
            let mut found =
                ByName::from_iter(others.map(|it| (it.name().to_owned(), Arc::new(it))));
            found.extend(observer.follow_own(own, listing, asked));
            return Ok(found);
        }
    }
    let mut found = observer.list_own(own, Freshness::Current).await?;
    let mut missing: BTreeSet<&str> = names
        .into_iter()
        .filter(|name| !found.contains_key(*name))
        .collect();
    if found.is_empty()
        && (WORTH_A_LIST..=READ_BY_NAME).contains(&missing.len())
        && shows_kubectl.is_none()
        && let Some(present) = list_all(site, first, Shape::Metadata, Some(FEW)).await?
        && !present.is_partial
    {
        missing.retain(|name| present.items.iter().any(|it| it.name() == *name));
    }
    found.extend(look_up(&missing).await?);
    Ok(found)
}

/// Everybody's objects of this one's kind and namespace, unless the server refuses.
async fn list_all(
    site: &Site,
    object: &Declared,
    shape: Shape,
    at_most: Option<usize>,
) -> Result<Option<Listing>, Error> {
    let scope = Scope {
        at_most,
        except: field_sets::FOLDED,
        ..Scope::all(object.resource(), object.id.namespace(), shape)
    };
    match site.client.list(&scope, Freshness::Current).await {
        Err(Error::Status(_)) => Ok(None),
        listing => listing.map(Some),
    }
}

async fn read_convertible(
    site: &Site,
    objects: &[&Declared],
    observer: &Observer,
) -> Result<ByName, Error> {
    let read =
        async |object: &&Declared| match site.client.get(object.address(), object.shape()).await {
            Err(error) if is_unconverted(&error) && object.method == Method::Apply => Ok(None),
            found => Ok::<_, Error>(found?.map(|found| (object.id.name.clone(), Arc::new(found)))),
        };
    let found = try_join_all(objects.iter().map(read)).await?;
    objects
        .iter()
        .take(1)
        .for_each(|first| observer.expect_own(own_scope(site, first)));
    Ok(found.into_iter().flatten().collect())
}

fn is_unconverted(error: &Error) -> bool {
    gate_of(error) == Some(Gate::Conversion)
}

/// The release's objects of this one's kind and namespace.
fn own_scope(site: &Site, object: &Declared) -> Scope {
    let label = site.release.label(object.id.namespace.as_deref());
    Scope {
        labels: format!("{}={label}", release::LABEL),
        except: field_sets::FOLDED,
        ..Scope::all(object.resource(), object.id.namespace(), object.shape())
    }
}

/// Those of each namespace in which the set has something to scale.
async fn autoscalers<'a>(
    site: &Site,
    settings: &Settings,
    objects: &'a [Declared],
) -> Vec<(&'a str, Result<Vec<Value>, Error>)> {
    let scalable = objects.iter().filter(|object| {
        kinds::has_replicas(&object.id.kind) || object.manifest["spec"].get("replicas").is_some()
    });
    let namespaces = scalable.filter_map(|object| object.id.namespace.as_deref());
    let namespaces = namespaces.filter(|_| settings.replicas == Replicas::Autoscaler);
    let lists = BTreeSet::from_iter(namespaces)
        .into_iter()
        .map(|namespace| async move {
            let autoscalers = Resource::builtin("HorizontalPodAutoscaler");
            let scope = Scope::all(&autoscalers, namespace, Shape::Lean);
            let listing = site.client.list(&scope, Freshness::Current).await;
            (namespace, listing.map(|listing| listing.items))
        });
    join_all(lists).await
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn only_an_equal_version_or_a_lasting_absence_shows_that_nothing_happened() {
        let [one, two, none] =
            ["1", "2", ""].map(|it| json!({"metadata": {"resourceVersion": it}}));
        let states = [None, Some(&one), Some(&two), Some(&none)];
        for then in states {
            for now in states {
                let expected = then == now && then != Some(&none);
                assert_eq!(is_untouched(then, now), expected, "{then:?}, {now:?}");
            }
        }
    }
}
