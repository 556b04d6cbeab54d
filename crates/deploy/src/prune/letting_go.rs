//! Takes the release's label off an object that stays, so that another may have it.

use moorline_api::Error;
use moorline_json::json;
use moorline_object::{FIELD_MANAGER, Fields, ObjectId, Shape};
use moorline_plan::{Fault, release};

use crate::site::{Site, failed_to};

const CONFLICT_RETRIES: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Heir {
    Anyone,
    /// It gets our fields too, or its server-side apply would conflict with them.
    Helm,
}

pub(crate) async fn let_go(site: &Site, id: ObjectId, heir: Heir) -> Result<(), Fault> {
    let mut conflicts = 0;
    loop {
        match attempt(site, &id, heir).await {
            Err(error) if error.is_conflict() && conflicts < CONFLICT_RETRIES => conflicts += 1,
            result => {
                return result.map_err(|error| failed_to("let go of it", &error).about(&id, None));
            }
        }
    }
}

async fn attempt(site: &Site, id: &ObjectId, heir: Heir) -> Result<(), Error> {
    let Some(resource) = site.catalog.find(&id.kind).await? else {
        return Ok(());
    };
    let (at, label) = (
        resource.address(id),
        site.release.label(id.namespace.as_deref()),
    );
    let live = site.client.get(at, Shape::Metadata).await?;
    let Some(live) = live.filter(|it| release::labelled(it) == Some(&label)) else {
        return Ok(());
    };
    let version = &live["metadata"]["resourceVersion"];
    let mut patch =
        json!({"metadata": {"labels": {release::LABEL: null}, "resourceVersion": version}});
    if heir == Heir::Helm {
        let mut owners = live["metadata"]["managedFields"].items().to_vec();
        let ours = owners
            .iter_mut()
            .filter(|it| it["manager"] == FIELD_MANAGER);
        ours.for_each(|it| it["manager"] = "helm".into());
        patch["metadata"]["managedFields"] = owners.into();
    }
    site.client
        .merge_patch(at, &patch, FIELD_MANAGER, Shape::Metadata)
        .await
        .map(drop)
}
