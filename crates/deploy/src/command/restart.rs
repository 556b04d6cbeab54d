//! `restart`: replaces the pods of workloads, and proves that the new ones work.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use moorline_api::{Error, Freshness, Scope};
use moorline_json::{Value, json};
use moorline_object::{Fields, Resource, Shape};
use moorline_plan::release::selector_text;
use moorline_plan::{Action, Fault, FaultClass, Settings, Target, WriteState};
use moorline_verdict::Subject;

use super::stop::Stop;
use super::supervisor::Supervisor;
use crate::site::{Site, failed_to};
use crate::watch::{Observer, Tracker, Wait};
use crate::{Awaited, Event, ObjectReport, Phase, Report, Session, Takeover};

/// The workloads to restart. With none named, those annotated for it are.
#[derive(Clone, Debug, Default)]
pub struct Restart {
    pub deployments: Vec<String>,
    pub statefulsets: Vec<String>,
    pub daemonsets: Vec<String>,
}

const OPT_IN: &str = "shipit.shopify.io/restart";
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
/// Not the deploys' manager: the next deploy would remove the annotation, and so restart the pods again.
const FIELD_MANAGER: &str = "moorline-restart";

pub async fn restart(
    target: &Target,
    settings: &Settings,
    names: &Restart,
    session: &Session,
) -> Report {
    let mut supervisor = Supervisor::new(settings, session);
    session.emit(Event::Phase(Phase::Initializing));
    let report = async {
        let site = supervisor.connect(target).await?;
        let workloads = supervisor.run(find(&site, names)).await?;
        let unwritten = |(resource, workload): &(Resource, Arc<Value>)| {
            ObjectReport::new(
                &site.id(resource, workload.name()),
                Action::Restart,
                WriteState::NotWritten,
            )
        };
        let mut report = Report {
            objects: workloads.iter().map(unwritten).collect(),
            ..Report::default()
        };
        let mut tracker = Tracker::new(&site, &settings.policy, Observer::new(&site));
        let ended = supervisor.run(async {
            session.emit(Event::Phase(Phase::TriggeringRestart));
            for ((resource, workload), object) in workloads.iter().zip(&mut report.objects) {
                object.write = WriteState::Uncertain;
                let subject = trigger(&site, resource, workload).await;
                let subject = subject
                    .map_err(|error| failed_to("restart it", &error).about(&object.id, None))?;
                object.write = WriteState::Written;
                session.emit(Event::Written {
                    id: object.id.clone(),
                    action: Action::Restart,
                    takeover: Takeover::default(),
                });
                if settings.verify {
                    tracker.watch(subject);
                }
            }
            if settings.verify {
                session.emit(Event::Phase(Phase::WaitingForRollout));
                let awaited = |(resource, workload): &(Resource, Arc<Value>)| Awaited {
                    id: site.id(resource, workload.name()),
                    limit: moorline_verdict::limit(workload, None),
                };
                session.emit(Event::Batch {
                    predeploy: false,
                    objects: workloads.iter().map(awaited).collect(),
                });
                tracker
                    .settle(Wait::Confirmed(supervisor.watch_limit()))
                    .await;
            }
            Ok(())
        });
        let ended = ended.await;
        report.objects.sort_by(|a, b| a.id.cmp(&b.id));
        let ending = supervisor.conclude(&site, &mut tracker, ended, &mut report);
        report.outcome = ending.await.outcome();
        Ok(report)
    };
    let report = report.await;
    supervisor.finish(report).await
}

/// All workloads are read before any is changed.
async fn find(site: &Site, names: &Restart) -> Result<Vec<(Resource, Arc<Value>)>, Stop> {
    let by_kind = [
        ("Deployment", &names.deployments),
        ("StatefulSet", &names.statefulsets),
        ("DaemonSet", &names.daemonsets),
    ];
    let by_name = by_kind.iter().any(|(_, names)| !names.is_empty());
    let configuration = |message: String| Fault::new(FaultClass::Configuration, message);
    if by_name && !site.release.selector.is_empty() {
        return Err(configuration(
            "Can't specify workload names and selector at the same time".to_owned(),
        )
        .into());
    }
    let reads = by_kind.map(|(kind, names)| async move {
        let resource = Resource::builtin(kind);
        let names: BTreeSet<&str> = names.iter().map(String::as_str).collect();
        let found = if by_name {
            site.look_up(&resource, site.home(), &names, Shape::Full)
                .await
                .map(|found| found.into_values().collect())
        } else {
            opted_in(site, &resource).await
        };
        (resource, names, found)
    });
    let (mut workloads, mut faults) = (Vec::new(), Vec::new());
    for (resource, names, found) in join_all(reads).await {
        let found: Vec<Arc<Value>> =
            found.map_err(|error| failed_to(&format!("read the {}", resource.plural), &error))?;
        let missing = names
            .into_iter()
            .filter(|name| !found.iter().any(|workload| workload.name() == *name));
        faults.extend(missing.map(|name| {
            configuration(format!(
                "{} `{name}` not found in namespace `{}`",
                resource.kind,
                site.home()
            ))
        }));
        workloads.extend(
            found
                .into_iter()
                .map(|workload| (resource.clone(), workload)),
        );
    }
    if workloads.is_empty() && faults.is_empty() {
        let narrowed = if site.release.selector.is_empty() {
            String::new()
        } else {
            format!(" and matching {}", selector_text(&site.release.selector))
        };
        let message = format!(
            "No deployments, statefulsets, or daemonsets, with the `{OPT_IN}` annotation{narrowed} found"
        );
        faults.push(configuration(message).advise("Annotate the workloads, or name them with --deployments, --statefulsets or --daemonsets."));
    }
    Stop::unless_empty(faults).map(|()| workloads)
}

async fn opted_in(site: &Site, resource: &Resource) -> Result<Vec<Arc<Value>>, Error> {
    let scope = Scope {
        labels: selector_text(&site.release.selector),
        ..Scope::all(resource, site.home(), Shape::Full)
    };
    let workloads = site
        .client
        .list(&scope, Freshness::Current)
        .await?
        .items
        .into_iter();
    Ok(workloads
        .filter(|workload| workload.annotation(OPT_IN).is_string())
        .map(Arc::new)
        .collect())
}

async fn trigger(
    site: &Site,
    resource: &Resource,
    workload: &Arc<Value>,
) -> Result<Subject, Error> {
    let (written, replaced_pods) = if resource.kind == "StatefulSet"
        && workload["spec"]["updateStrategy"]["type"] == "OnDelete"
    {
        (workload.clone(), delete_pods(site, workload).await?)
    } else {
        let now = || {
            jiff::Timestamp::now()
                .strftime("%Y-%m-%dT%H:%M:%S+00:00")
                .to_string()
        };
        // The same second twice would change nothing.
        if workload["spec"]["template"]
            .annotation(RESTARTED_AT)
            .as_str()
            == Some(&now())
        {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let patch =
            json!({"spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: now()}}}}});
        let reply = site
            .client
            .merge_patch(
                resource.at(site.home(), workload.name()),
                &patch,
                FIELD_MANAGER,
                Shape::Full,
            )
            .await?;
        (Arc::new(reply.object), Vec::new())
    };
    Ok(Subject {
        replaced_pods,
        ..Subject::changed(site.id(resource, workload.name()), written.clone(), written)
    })
}

/// Returns their UIDs.
async fn delete_pods(site: &Site, owner: &Value) -> Result<Vec<String>, Error> {
    let pods = Resource::builtin("Pod");
    let labels = owner["spec"]["selector"]["matchLabels"].texts();
    let labels = selector_text(&labels);
    let mut owned = site
        .client
        .list(
            &Scope {
                labels,
                ..Scope::all(&pods, site.home(), Shape::Metadata)
            },
            Freshness::Current,
        )
        .await?
        .items;
    owned.retain(|pod| {
        pod.controller()
            .is_some_and(|controller| controller["uid"] == owner.uid())
    });
    try_join_all(owned.iter().map(|pod| {
        site.client
            .delete(pods.at(site.home(), pod.name()), pod.uid())
    }))
    .await?;
    Ok(owned.iter().map(|pod| pod.uid().to_owned()).collect())
}
