//! Finds objects of any kind that carry kubectl's last-applied annotation.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use moorline_api::{Error, Freshness, Scope};
use moorline_json::Value;
use moorline_object::{Fields, ObjectId, Resource, Shape, kinds};
use moorline_plan::merge::last_applied;
use moorline_plan::prune::NEVER_PRUNED;
use moorline_plan::set::KEYS_SECRET;
use moorline_plan::{Fault, FaultClass, ObjectPlan, Settings, release};
use tokio::time::Instant;

use crate::site::{Site, failed_to};

/// A broken aggregated API costs this much, and its kinds are skipped.
const CUSTOM_KIND_PATIENCE: Duration = Duration::from_secs(5);
const NAMED: usize = 6;

#[derive(Default)]
struct Scan {
    objects: Vec<(ObjectId, Value)>,
    unreadable: Vec<(String, Error)>,
    /// If lists may come from the census, the moment after which they must have been asked for.
    shares_since: Option<Instant>,
}

/// What `--prune-scope namespace` looks at. Kinds that cannot be read are named in a warning.
pub(crate) async fn annotated(site: &Site, objects: &[ObjectPlan]) -> Result<Vec<ObjectId>, Fault> {
    let survey = site
        .client
        .survey()
        .await
        .map_err(|error| failed_to("find out which kinds the cluster has", &error))?;
    let mut scan = Scan::default();
    scan.read(site, &survey.resources, objects).await;
    // Any other failure on a built-in kind is the server's, and skipping it would hide that.
    if let Some((kind, error)) = scan
        .unreadable
        .iter()
        .find(|(kind, error)| !error.is_forbidden() && !is_custom(kind))
    {
        return Err(failed_to(
            &format!("list {kind} to find what to prune"),
            error,
        ));
    }
    let skipped: Vec<String> = survey
        .unreadable
        .into_iter()
        .chain(scan.unreadable.into_iter().map(|(kind, _)| kind))
        .collect();
    if !skipped.is_empty() {
        let more = if skipped.len() > NAMED {
            format!(" and {} more", skipped.len() - NAMED)
        } else {
            String::new()
        };
        let named = skipped
            .into_iter()
            .take(NAMED)
            .collect::<Vec<_>>()
            .join(", ");
        site.session.warn(format!(
            "These cannot be listed, so what others applied of them is not pruned: {named}{more}"
        ));
    }
    Ok(scan.objects.into_iter().map(|(id, _)| id).collect())
}

/// What krane or kubectl applied, and no release holds. It is only advice, so faults are passed over.
///
/// With `since`, what was asked for after that moment serves too, also if a project's other releases asked.
pub(crate) async fn leftovers(
    site: &Site,
    since: Option<Instant>,
    settings: &Settings,
) -> Vec<ObjectId> {
    let site = &site.impatient(CUSTOM_KIND_PATIENCE);
    let survey = (site.census)
        .survey(&site.client, since.unwrap_or_else(Instant::now))
        .await;
    let is_plain =
        settings.project.is_some() && !site.release.global && site.release.selector.is_empty();
    let mut scan = Scan {
        shares_since: since.filter(|_| is_plain && site.census.join()),
        ..Scan::default()
    };
    scan.read(site, &survey.resources, &[]).await;
    let unheld = scan
        .objects
        .into_iter()
        .filter(|(_, object)| release::labelled(object).is_none() && object.controller().is_none());
    unheld
        .map(|(id, _)| id)
        .filter(|id| !(kinds::is_secret(&id.kind) && id.name == KEYS_SECRET))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

/// Refuses to go on while pruning by annotation could take the namespace's EJSON keys.
pub(crate) async fn protect_ejson_keys(site: &Site) -> Option<Fault> {
    if site.release.global {
        return None;
    }
    match site.client.get(Resource::builtin("Secret").at(site.home(), KEYS_SECRET), Shape::Metadata).await {
        Ok(keys) => keys?.annotation(last_applied::ANNOTATION).as_str().map(|_| {
            let message = format!("Deploy cannot proceed because protected resource Secret/{KEYS_SECRET} would be pruned.");
            let advice = format!("Remove its annotation: kubectl annotate secret {KEYS_SECRET} {}-", last_applied::ANNOTATION);
            Fault::new(FaultClass::Safeguard, message).advise(advice)
        }),
        // A user who may not read it cannot find it to prune either.
        Err(error) if error.is_forbidden() => None,
        Err(error) => Some(failed_to(&format!("read Secret {KEYS_SECRET}"), &error)),
    }
}

impl Scan {
    async fn read(&mut self, site: &Site, resources: &[Resource], objects: &[ObjectPlan]) {
        let in_scope = |resource: &&Resource| {
            resource.prunable
                && resource.namespaced != site.release.global
                && !NEVER_PRUNED.contains(&resource.kind.as_str())
        };
        let shares_since = self.shares_since;
        let lists = resources
            .iter()
            .filter(in_scope)
            .map(|resource| async move {
                let labels = release::selector_text(&site.release.selector);
                let scope = Scope {
                    labels,
                    mentioning: last_applied::ANNOTATION,
                    ..Scope::all(resource, site.home(), Shape::Metadata)
                };
                let client = if kinds::is_custom(&resource.group) {
                    site.client.impatient(CUSTOM_KIND_PATIENCE)
                } else {
                    site.client.clone()
                };
                if let Some(since) = shares_since
                    && let Some(found) = site.census.list(&client, &scope, since).await
                {
                    return (resource, Ok(found));
                }
                let listing = client.list(&scope, Freshness::Current).await;
                (resource, listing.map(|listing| listing.items))
            });
        for (resource, listing) in join_all(lists).await {
            match listing {
                Ok(items) => {
                    let annotated = items
                        .into_iter()
                        .filter(|object| object.annotation(last_applied::ANNOTATION).is_string());
                    let found = annotated.map(|object| (site.id(resource, object.name()), object));
                    self.objects.extend(found.filter(|(id, _)| {
                        objects
                            .binary_search_by(|object| object.id().cmp(id))
                            .is_err()
                    }));
                }
                Err(error) => self.unreadable.push((
                    format!("{}.{}", resource.plural, resource.group)
                        .trim_end_matches('.')
                        .to_owned(),
                    error,
                )),
            }
        }
    }
}

fn is_custom(plural_and_group: &str) -> bool {
    plural_and_group
        .split_once('.')
        .is_some_and(|(_, group)| kinds::is_custom(group))
}
