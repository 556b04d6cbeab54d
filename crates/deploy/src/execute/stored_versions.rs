//! Moves a CRD's objects out of the versions that it drops, without which the server refuses the change.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use moorline_api::{Error, Freshness, Scope};
use moorline_json::json;
use moorline_object::{FIELD_MANAGER, Fields, Resource, Shape};
use moorline_plan::{ObjectPlan, definitions};

use super::PARALLEL_WRITES;
use crate::site::Site;

/// Until every API server stores in a new version.
const CACHE_LAG: Duration = Duration::from_secs(5);

pub(crate) async fn leave_dropped_versions(site: &Site, crd: &ObjectPlan) -> Result<(), Error> {
    let (manifest, at) = (&*crd.declared.manifest, crd.declared.address());
    let live = crd.before.as_deref();
    let Some(live) = live.filter(|live| !definitions::dropped_versions(live, manifest).is_empty())
    else {
        return Ok(());
    };
    let storage = definitions::storage_version(manifest);
    let both = definitions::with_dropped_versions(live, manifest);
    let patch = json!({"spec": {"versions": both["spec"]["versions"]}});
    site.client
        .merge_patch(at, &patch, FIELD_MANAGER, Shape::Metadata)
        .await?;
    tokio::time::sleep(CACHE_LAG).await;
    let (spec, nothing) = (&manifest["spec"], json!({}));
    let names = &spec["names"];
    let resource = Resource {
        namespaced: spec["scope"] != "Cluster",
        ..Resource::namespaced(
            spec["group"].text(),
            storage,
            names["kind"].text(),
            names["plural"].text(),
        )
    };
    let everywhere = Resource {
        namespaced: false,
        ..resource.clone()
    };
    let scope = Scope::all(&everywhere, "", Shape::Metadata);
    let objects = site.client.list(&scope, Freshness::Current).await?.items;
    // Any write stores an object anew, even one that changes nothing.
    let rewrites = stream::iter(&objects).map(async |object| {
        let at = resource.at(object["metadata"]["namespace"].text(), object.name());
        match site
            .client
            .merge_patch(at, &nothing, FIELD_MANAGER, Shape::Metadata)
            .await
        {
            Err(error) if !error.is_absent() => Err(error),
            _ => Ok(()),
        }
    });
    rewrites
        .buffer_unordered(PARALLEL_WRITES)
        .try_collect::<()>()
        .await?;
    site.client
        .patch_status(at, &json!({"status": {"storedVersions": [storage]}}))
        .await?;
    site.session.notice(format!(
        "The objects of {} are now stored as {storage}",
        crd.id()
    ));
    Ok(())
}
