//! `hand-back`: makes a chart's release Helm's again, and forgets it.

use futures::future::try_join_all;
use moorline_json::{Value, json};
use moorline_object::Fields;
use moorline_plan::record::Revision;
use moorline_plan::set::Hook;
use moorline_plan::{Ending, Fault, FaultClass, Settings, Target, set};

use super::releases::existing_record;
use super::stop::Stop;
use super::supervisor::Supervisor;
use crate::helm::{HANDED_BACK, Records};
use crate::prune::{Heir, let_go};
use crate::site::{Site, failed_to};
use crate::store::Store;
use crate::{Report, Session};

pub async fn hand_back(target: &Target, settings: &Settings, session: &Session) -> Report {
    let mut supervisor = Supervisor::new(settings, session);
    let report = async {
        let mut site = supervisor.connect_to_release(target).await?;
        supervisor.lock(&mut site).await?;
        let site = &site;
        let store = supervisor.run(existing_record(site)).await?;
        let (records, release) = supervisor.run(helms_release(site, &store)).await?;
        // Our record goes last, so that a run that is cut short can be repeated.
        let hand_over = async {
            records
                .restore(site, &release)
                .await
                .map_err(|error| failed_to("write Helm's record", &error))?;
            let held = store.record().objects.iter();
            try_join_all(held.map(|it| let_go(site, it.id(&site.release), Heir::Helm))).await?;
            Ok(store.delete(site).await?)
        };
        let ended = supervisor.run(hand_over).await;
        let ending = Ending {
            has_begun: true,
            ..Ending::unjudged(ended.as_ref().err().map(Stop::stopped))
        };
        Ok(Report {
            outcome: ending.outcome(),
            revision: release["version"].as_u64(),
            faults: ended.err().map(Stop::into_faults).unwrap_or_default(),
            ..Report::default()
        })
    };
    let report = report.await;
    supervisor.finish(report).await
}

async fn helms_release(site: &Site, store: &Store) -> Result<(Records, Value), Stop> {
    let refusal = |message: String, advice: &str| {
        Fault::new(FaultClass::Configuration, message).advise(advice)
    };
    let name = &site.release.name;
    let latest = store.record().revisions.last();
    let Some((revision, blob)) =
        latest.and_then(|it| Some((it, it.chart.as_ref()?.details.as_ref()?)))
    else {
        return Err(refusal(
            format!("The latest revision of release {name} is not from a chart"),
            "Deploy it with --chart first.",
        )
        .into());
    };
    if !revision.succeeded() {
        let message = format!(
            "Revision {} has not succeeded, so the cluster may have only a part of it",
            revision.number
        );
        return Err(refusal(message, "Deploy or roll back first.").into());
    }
    let damaged = || {
        refusal(
            format!(
                "The values of revision {} are missing or damaged",
                revision.number
            ),
            "Deploy the chart with another value first.",
        )
    };
    let details = store.details(site, blob).await?.ok_or_else(damaged)?;
    let manifests = store.manifests(site, revision).await?;
    let records = Records::list(site)
        .await
        .map_err(|error| failed_to("look for Helm's records", &error))?;
    let version = records.next_version().max(revision.number);
    let release = release(site, (revision, version), &manifests, &details);
    Ok((records, release))
}

/// Helm would prune what the chart did not render, so that is left out.
fn release(
    site: &Site,
    (revision, version): (&Revision, u64),
    manifests: &[Value],
    details: &Value,
) -> Value {
    use moorline_plan::helm::{is_definition, is_marked_for};
    let path = format!(
        "{}/templates/handed-back.yaml",
        details["metadata"]["name"].text()
    );
    let (mut manifest, mut hooks) = (String::new(), Vec::new());
    for body in manifests.iter().filter(|it| !is_definition(it)) {
        let text = moorline_object::json_for_yaml(body);
        match Hook::of(body) {
            Some(hook) if hook.is_helms => hooks.push(json!({
                "name": body.name(), "kind": body["kind"], "path": path, "manifest": text, "weight": hook.weight,
                "events": Vec::from_iter(hook.events.iter().map(|it| it.name())), "delete_policies": hook.policies(),
            })),
            None if is_marked_for(body, &site.release) => manifest += &format!("---\n# Source: {path}\n{text}\n"),
            None => {
                let id = set::provisional_id(body, &site.release);
                site.session.warn(format!("{id} is not from the chart. It stays, and no release holds it."));
            }
            Some(_) => {}
        }
    }
    let started = jiff::Timestamp::from_second(revision.started)
        .unwrap_or_default()
        .to_string();
    let rendered_as = revision.chart.as_ref().map_or(version, |it| it.revision);
    json!({
        "name": site.release.name,
        "namespace": site.home(),
        "version": version,
        "info": {
            "first_deployed": started, "last_deployed": started, "status": "deployed",
            "description": format!("{HANDED_BACK}{rendered_as}"), "notes": details["notes"].text(),
        },
        "chart": {"metadata": details["metadata"], "values": details["defaults"]},
        "config": details["values"],
        "manifest": manifest,
        "hooks": hooks,
    })
}
