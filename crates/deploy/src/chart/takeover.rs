//! Takes the revisions of a release that Helm holds into our record.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use moorline_json::{Value, json};
use moorline_object::{Fields, Resource, Shape};
use moorline_plan::record::{HeldObject, Rendered, Revision};
use moorline_plan::set::{Origin, hook};
use moorline_plan::{Declared, Fault, FaultClass, Plan, RunOutcome, Settings};

use crate::declare;
use crate::helm::{self, Records};
use crate::site::{Site, failed_to};
use crate::store::Store;

const NAMED: usize = 20;

/// Helm's last good revision, and its latest if that is another: each with its record's UID and its details.
pub(super) struct Held(Vec<(String, Value)>);

/// `None` unless Helm holds the release. Nothing is written yet.
pub(super) async fn import(
    site: &Site,
    settings: &Settings,
    records: &Records,
    store: &mut Store,
) -> Result<Option<Held>, Fault> {
    let name = &site.release.name;
    let Some(latest) = records
        .visible()
        .next()
        .filter(|it| it.label("status") != "uninstalled")
    else {
        return Ok(None);
    };
    let status = latest.label("status");
    if (status.starts_with("pending") || status == "uninstalling") && !settings.adopt {
        let fault = Fault::new(
            FaultClass::Safeguard,
            format!("Helm's release {name} is {status}"),
        );
        return Err(fault.advise("Wait for Helm to end. If it was killed, pass --adopt."));
    }
    let is_good = |it: &&Value| it.label("status") == "deployed";
    let good = records.visible().find(is_good);
    let good = good.or_else(|| {
        records
            .visible()
            .find(|it| it.label("status") == "superseded")
    });
    let earlier = good.filter(|it| *it != latest).map(|it| (it, true));
    let mut imported = Vec::new();
    for (record, has_passed) in earlier.into_iter().chain([(latest, good == Some(latest))]) {
        let release = helm::read(site, record)
            .await
            .map_err(|error| failed_to("read Helm's record", &error))?;
        let release = release.ok_or_else(|| {
            let fault = Fault::new(
                FaultClass::Safeguard,
                format!("Helm's record {} is damaged", record.name()),
            );
            fault.advise("Restore that Secret, or delete it.")
        })?;
        let details = json!({
            "metadata": release["chart"]["metadata"],
            "defaults": release["chart"]["values"],
            "values": release["config"],
            "notes": release["info"]["notes"],
        });
        let mut charts = store.record().revisions.iter().flat_map(|it| &it.chart);
        if !charts.any(|it| it.helm_record.as_deref() == Some(record.uid())) {
            let objects = declared(site, settings, &release).await;
            let held = held(site, &objects).await?;
            let number = store
                .record()
                .revisions
                .last()
                .map_or(1, |it| it.number.saturating_add(1));
            let rendered_as = rendered_as(site, records, &release).await;
            let revision = revision(
                (&release, rendered_as),
                record.uid(),
                &objects,
                number,
                has_passed,
            );
            let manifests = Vec::from_iter(objects.iter().map(|it| &*it.manifest));
            store.import(site, revision, (&manifests, &details), held);
        }
        imported.push((record.uid().to_owned(), details));
    }
    site.session.warn(format!(
        "Helm holds release {name}, at revision {}. A deploy takes it over once its checks and its first hooks have passed.",
        helm::version(latest)
    ));
    Ok(Some(Held(imported)))
}

/// The revision that its templates were told. A rollback copies what an earlier one rendered.
async fn rendered_as(site: &Site, records: &Records, release: &Value) -> u64 {
    let origin = |release: &Value| {
        let description = release["info"]["description"].text();
        let number = description.strip_prefix("Rollback to ");
        number
            .or(description.strip_prefix(helm::HANDED_BACK))?
            .parse::<u64>()
            .ok()
    };
    let (mut version, mut earlier) = (release["version"].as_u64().unwrap_or(1), origin(release));
    while let Some(number) = earlier.take().filter(|it| *it < version) {
        version = number;
        if let Some(record) = records.visible().find(|it| helm::version(it) == number) {
            let release = helm::read(site, record).await.ok().flatten();
            earlier = release.as_ref().and_then(origin);
        }
    }
    version
}

impl Held {
    /// The revision with this chart and these values. Of two, the one whose Secrets the cluster has.
    pub(super) async fn like<'a>(
        &self,
        site: &Site,
        store: &'a Store,
        given: &Value,
    ) -> Option<&'a Revision> {
        let alike = self.0.iter().filter(|(_, had)| is_same_input(had, given));
        let alike = Vec::from_iter(alike.filter_map(|(uid, _)| {
            let is_it = |it: &Rendered| it.helm_record.as_ref() == Some(uid) && it.inputs.is_none();
            store
                .record()
                .revisions
                .iter()
                .find(|it| it.chart.iter().any(is_it))
        }));
        match alike[..] {
            [good, latest] if !has_live_secrets(site, store, latest).await => Some(good),
            _ => alike.last().copied(),
        }
    }

    /// Helm goes on with the last values when it is given none, so a pipeline may never have named them.
    pub(super) fn lost_values(
        &self,
        site: &Site,
        settings: &Settings,
        given: &Value,
    ) -> Option<Fault> {
        if self.0.iter().any(|(_, had)| is_same_input(had, given)) {
            return None;
        }
        let mut all = self.0.iter().rev();
        all.find_map(|(_, had)| lost_values(site, settings, had, given))
    }
}

fn is_same_input(had: &Value, given: &Value) -> bool {
    let values = |details: &Value| details["values"].as_object().cloned().unwrap_or_default();
    values(had) == values(given)
        && ["name", "version"]
            .iter()
            .all(|key| had["metadata"][key] == given["metadata"][key])
}

async fn has_live_secrets(site: &Site, store: &Store, revision: &Revision) -> bool {
    let manifests = store.manifests(site, revision).await.unwrap_or_default();
    let secrets = Resource::builtin("Secret");
    let own = manifests
        .iter()
        .filter(|it| it["kind"] == "Secret" && !hook::is_marked(it));
    let reads = own.map(async |it| {
        let namespace = it["metadata"]["namespace"].as_str().unwrap_or(site.home());
        let live = site
            .client
            .get(secrets.at(namespace, it.name()), Shape::Lean)
            .await;
        let live = live.ok().flatten().unwrap_or_default();
        let mut entries = it["data"].as_object().into_iter().flatten();
        entries.all(|(key, value)| live["data"][key] == *value)
    });
    !join_all(reads).await.contains(&false)
}

/// What the server no longer serves is left out, and so is gone already.
async fn declared(site: &Site, settings: &Settings, release: &Value) -> Vec<Declared> {
    let mut documents = helm::documents(release);
    declare::learn_secrets(&site.session, &documents, site.home());
    documents
        .iter_mut()
        .for_each(|it| moorline_plan::helm::mark(&mut it.body, &site.release));
    let settings = Settings {
        cluster_wide: true,
        selector_as_filter: true,
        ..settings.clone()
    };
    let (mut objects, _) =
        declare::declare(&site.silent(), &settings, documents, Origin::Files).await;
    objects.retain(|it| it.hook.is_some() || !it.needs_name());
    objects.sort_by_key(|it| it.hook.is_some());
    objects
}

/// Those that exist and still have this release's marks.
async fn held(site: &Site, objects: &[Declared]) -> Result<Vec<HeldObject>, Fault> {
    let mut groups: BTreeMap<_, Vec<&Declared>> = BTreeMap::new();
    for object in objects
        .iter()
        .filter(|it| it.hook.is_none() && !it.served.pending)
    {
        groups
            .entry((object.resource(), object.id.namespace()))
            .or_default()
            .push(object);
    }
    let reads = groups.iter().map(async |((resource, namespace), objects)| {
        let names = objects.iter().map(|it| it.id.name.as_str()).collect();
        let found = site
            .look_up(resource, namespace, &names, Shape::Metadata)
            .await;
        let found =
            found.map_err(|error| failed_to("read the objects of Helm's release", &error))?;
        let held = objects.iter().filter_map(|object| {
            let live = found.get(&object.id.name)?;
            moorline_plan::helm::is_marked_for(live, &site.release).then(|| HeldObject {
                uid: Some(live.uid().to_owned()),
                from_helm: Some(site.release.name.clone()),
                ..object.intent()
            })
        });
        Ok::<_, Fault>(Vec::from_iter(held))
    });
    Ok(try_join_all(reads).await?.concat())
}

/// It keeps Helm's number, unless the record is past that.
fn revision(
    (release, rendered_as): (&Value, u64),
    uid: &str,
    objects: &[Declared],
    number: u64,
    has_passed: bool,
) -> Revision {
    let (version, chart) = (
        release["version"].as_u64().unwrap_or(1),
        &release["chart"]["metadata"],
    );
    let started = release["info"]["last_deployed"]
        .text()
        .parse::<jiff::Timestamp>();
    Revision {
        number: number.max(version),
        started: started.map_or(0, |it| it.as_second()),
        by: "helm".to_owned(),
        source: Some(format!(
            "{} {}",
            chart["name"].text(),
            chart["version"].text()
        )),
        outcome: Some(if has_passed {
            RunOutcome::Applied
        } else {
            RunOutcome::Failed
        }),
        content: Plan::content_of(objects.iter(), None),
        objects: objects.iter().filter(|it| it.hook.is_none()).count(),
        has_hooks: objects.iter().any(|it| it.hook.is_some()),
        chart: Some(Rendered {
            inputs: None,
            spelling: None,
            whole_input: None,
            looked_up: None,
            revision: rendered_as,
            is_upgrade: rendered_as > 1,
            helm_record: Some(uid.to_owned()),
            details: None,
        }),
        ..Revision::default()
    }
}

fn lost_values(site: &Site, settings: &Settings, had: &Value, given: &Value) -> Option<Fault> {
    let mut dropped = moorline_plan::helm::dropped_values(&had["values"], &given["values"]);
    dropped.first()?;
    if dropped.len() > NAMED {
        let more = dropped.split_off(NAMED).len();
        dropped.push(format!("and {more} more"));
    }
    let (name, home) = (&site.release.name, site.home());
    let message = format!(
        "Helm's release {name} has values that this deploy does not give: {}",
        dropped.join(", ")
    );
    if settings.reset_values {
        site.session.warn(message);
        return None;
    }
    Some(Fault::new(FaultClass::Safeguard, message).advise(format!(
        "Save them with `helm get values {name} -n {home} -o yaml` and give that file with --values, or pass --reset-values to drop them."
    )))
}
