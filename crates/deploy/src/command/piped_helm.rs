//! Says where the output of `helm template` is deployed otherwise than Helm would, and what Helm still holds.

use std::collections::BTreeSet;

use futures::future::join_all;
use moorline_api::{Freshness, Scope};
use moorline_json::Value;
use moorline_manifest::Layout;
use moorline_object::{Fields, Resource, Shape, kinds};
use moorline_plan::{Action, ObjectPlan, Release, Stage, recreation, set};

use crate::helm;
use crate::site::Site;

pub(super) async fn warn_of_differences(
    site: &Site,
    layout: &Layout,
    objects: &[ObjectPlan],
    is_first: bool,
) {
    if is_first && layout.is_from_helm {
        site.session.warn(
            "`helm template` does not see the cluster: `lookup` finds nothing, so a generated password changes on each deploy, and what depends on .Capabilities is left out, as is crds/ without --include-crds. --chart has none of these faults",
        );
    }
    for object in objects {
        warn_of_hook(site, object);
    }
    let secrets = objects.iter().filter(|object| {
        kinds::is_secret(&object.id().kind)
            && object.writes()
            && object.action() != Action::Create
            && object.declared.source.is_from_chart()
    });
    join_all(secrets.map(|object| warn_of_new_values(site, object))).await;
    let taken = objects.iter().filter(|object| object.held().is_none());
    let releases = taken.filter_map(|object| {
        let live = object.before.as_deref()?;
        live.annotation("meta.helm.sh/release-name").as_str()
    });
    for release in releases.collect::<BTreeSet<_>>() {
        warn_of_record(site, release, objects).await;
    }
}

fn warn_of_hook(site: &Site, object: &ObjectPlan) {
    let Some(events) = object.declared.manifest.annotation("helm.sh/hook").as_str() else {
        return;
    };
    if object.earlier_run().is_some() && object.before.is_some() {
        let (id, argument) = (object.id(), recreation::argument(object.id()));
        site.session.notice(format!("{id} is a Helm hook for {events} that has run, and is left as it is; --recreate {argument} would run it again"));
    } else if object.writes() && object.stage != Stage::Hooks && kinds::runs_once(&object.id().kind)
    {
        site.session.warn_about(
            Some(object.declared.source.to_string()),
            format!(
                "{} is a Helm hook for {events}, and runs here like any other object, whatever the event; deploy the chart with --chart to run it as Helm does, or render it with --no-hooks",
                object.id()
            ),
        );
    }
}

async fn warn_of_new_values(site: &Site, object: &ObjectPlan) -> Option<()> {
    let at = object.declared.address();
    let live = site.client.get(at, Shape::Lean).await.ok()??;
    let declared = object.declared.manifest["data"].as_object()?.iter();
    let changed =
        declared.filter(|(key, value)| live["data"].get(key).is_some_and(|v| v != *value));
    let keys: Vec<&str> = changed.map(|(key, _)| key.as_str()).collect();
    keys.first()?;
    site.session.warn_about(
        Some(object.declared.source.to_string()),
        format!(
            "{} gets a new {}. If the chart generates that and Helm kept it by `lookup`, set it in the chart's values",
            object.id(),
            keys.join(", ")
        ),
    );
    Some(())
}

async fn warn_of_record(site: &Site, release: &str, objects: &[ObjectPlan]) {
    let labels = format!("owner=helm,name={release}");
    let scope = Scope {
        labels: format!("{labels},status=deployed"),
        ..Scope::all(&Resource::builtin("Secret"), site.home(), Shape::Lean)
    };
    // Helm can keep its records elsewhere, so that none is found proves nothing.
    let listing = site.client.list(&scope, Freshness::Current).await;
    let records = listing.unwrap_or_default().items;
    let declared = |id: &_| objects.iter().any(|object| object.id().to_string() == *id);
    let held = records
        .iter()
        .filter_map(|record| objects_of(record, &site.release))
        .flatten();
    let orphans: BTreeSet<String> = held.filter(|id: &String| !declared(id)).collect();
    let orphans = match orphans.is_empty() {
        true => String::new(),
        false => format!(
            " These are Helm's and not in the set, so nothing will prune them: {}.",
            Vec::from_iter(orphans).join(", ")
        ),
    };
    site.session.warn(format!(
        "Helm's release {release} is being taken over, and its revisions are none to roll back to here. `helm uninstall` would delete the running objects: once this deploy has passed, make Helm forget them with `kubectl delete secrets -n {} -l {labels}`.{orphans}",
        site.home()
    ));
}

fn objects_of(record: &Value, ours: &Release) -> Option<Vec<String>> {
    let documents = helm::documents(&helm::decode(record)?).into_iter();
    let lasting = documents.filter(|it| !set::hook::is_marked(&it.body));
    Some(
        lasting
            .map(|it| set::provisional_id(&it.body, ours).to_string())
            .collect(),
    )
}
