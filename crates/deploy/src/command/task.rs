//! `run`: makes a pod from a PodTemplate, streams its log and judges its end.

use std::sync::Arc;

use moorline_api::Mode;
use moorline_json::{Value, json};
use moorline_object::{Fields, Resource, Shape, fields};
use moorline_plan::{Action, Fault, FaultClass, Settings, Target, WriteState, digest};
use moorline_verdict::Subject;

use super::stop::Stop;
use super::supervisor::Supervisor;
use crate::site::{Site, failed_to};
use crate::watch::{LogStreams, Observer, Tracker, Wait};
use crate::{Awaited, Event, ObjectReport, Phase, Report, Session, Takeover, secrets};

/// The template to run, and what to change in its container named `task-runner`.
#[derive(Clone, Debug, Default)]
pub struct Task {
    pub template: String,
    pub command: Option<Vec<String>>,
    pub arguments: Option<Vec<String>>,
    pub env: Vec<(String, String)>,
}

const CONTAINER: &str = "task-runner";
const RANDOM_DIGITS: usize = 16;
/// With the dash and the random digits, a name has at most 63 characters.
const LONGEST_PREFIX: usize = 46;

pub async fn run(target: &Target, settings: &Settings, task: &Task, session: &Session) -> Report {
    let mut supervisor = Supervisor::new(settings, session);
    secrets::of_variables(session, &task.env);
    session.emit(Event::Phase(Phase::Initializing));
    let report = async {
        let site = supervisor.connect(target).await?;
        let pod = Arc::new(
            supervisor
                .run(prepare_pod(&site, task, settings.verify))
                .await?,
        );
        let id = site.id(&Resource::builtin("Pod"), pod.name());
        let mut object = ObjectReport::new(&id, Action::Create, WriteState::Uncertain);
        let mut tracker = Tracker::new(&site, &settings.policy, Observer::new(&site));
        let ended = supervisor.run(async {
            session.emit(Event::Phase(Phase::RunningPod));
            session.emit(Event::Batch {
                predeploy: false,
                objects: vec![Awaited {
                    id: id.clone(),
                    limit: moorline_verdict::limit(&pod, None),
                }],
            });
            let written = Arc::new(create(&site, &pod, &mut object.write).await?);
            session.emit(Event::Written {
                id: id.clone(),
                action: Action::Create,
                takeover: Takeover::default(),
            });
            if settings.verify {
                session.emit(Event::Phase(Phase::StreamingLogs));
                tracker.watch(Subject::changed(id.clone(), pod.clone(), written));
                let logs = LogStreams::start(&site, &mut tracker, &[(&id, &pod)]);
                tracker
                    .settle(Wait::Verdicts(supervisor.watch_limit()))
                    .await;
                object.log_streamed = logs.finish().await.contains(&id);
            }
            Ok(())
        });
        let ended = ended.await;
        let mut report = Report {
            objects: vec![object],
            ..Report::default()
        };
        let ending = supervisor.conclude(&site, &mut tracker, ended, &mut report);
        report.outcome = ending.await.outcome();
        Ok(report)
    };
    let report = report.await;
    supervisor.finish(report).await
}

async fn prepare_pod(site: &Site, task: &Task, verify: bool) -> Result<Value, Stop> {
    let template = site
        .client
        .get(
            Resource::builtin("PodTemplate").at(site.home(), &task.template),
            Shape::Lean,
        )
        .await;
    let template = template
        .map_err(|error| failed_to("read the pod template", &error))?
        .ok_or_else(|| {
            let message = format!(
                "Pod template `{}` not found in namespace `{}`, context `{}`",
                task.template,
                site.home(),
                site.context
            );
            Fault::new(FaultClass::Configuration, message).advise(
                "--template names a PodTemplate in the cluster, not a file. Deploy it first.",
            )
        })?;
    let mut pod = pod_from(
        &template,
        task,
        &digest::random_text(digest::HEX_DIGITS, RANDOM_DIGITS),
    )?;
    if verify && pod["spec"]["restartPolicy"] != "Never" {
        site.session.warn(format!(
            "Changed Pod RestartPolicy from '{}' to 'Never', so that its end can be judged.",
            pod["spec"]["restartPolicy"].text()
        ));
        fields::set(&mut pod, &["spec", "restartPolicy"], "Never".into());
    }
    let (errors, warnings) = moorline_verdict::validate(&pod, None);
    warnings
        .into_iter()
        .for_each(|warning| site.session.warn(warning.message));
    Stop::unless_empty(
        errors
            .into_iter()
            .map(|error| Fault::new(FaultClass::Validation, error.message))
            .collect(),
    )
    .map(|()| pod)
}

fn pod_from(template: &Value, task: &Task, random: &str) -> Result<Value, Fault> {
    let inner = &template["template"];
    let prefix: String = Some(inner.name())
        .filter(|name| !name.is_empty())
        .unwrap_or(template.name())
        .chars()
        .take(LONGEST_PREFIX)
        .collect();
    let name = format!("{}-{random}", prefix.trim_end_matches(['-', '.']));
    let metadata = json!({"name": name, "labels": inner.labels(), "annotations": inner["metadata"]["annotations"]});
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": inner["spec"]});

    let containers = pod
        .pointer_mut("/spec/containers")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    let container = containers
        .into_iter()
        .find(|container| container["name"] == CONTAINER)
        .ok_or_else(|| {
            let message =
                format!("Pod spec does not contain a template container called '{CONTAINER}'");
            Fault::new(FaultClass::Validation, message)
                .advise("Give that name to the container that runs the task.")
        })?;
    for (field, words) in [("command", &task.command), ("args", &task.arguments)] {
        words
            .iter()
            .for_each(|words| fields::set(container, &[field], json!(words)));
    }
    let added = task
        .env
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}));
    let env: Vec<Value> = container["env"]
        .items()
        .iter()
        .cloned()
        .chain(added)
        .collect();
    fields::set(container, &["env"], env.into());
    Ok(pod)
}

async fn create(site: &Site, pod: &Value, state: &mut WriteState) -> Result<Value, Fault> {
    let pods = Resource::builtin("Pod");
    let at = pods.at(site.home(), pod.name());
    let created = match site.client.create(at, pod, Mode::Real, Shape::Full).await {
        // The name is random, so the pod that has it is from an attempt whose answer was lost.
        Err(error) if error.is_conflict() => site
            .client
            .get(at, Shape::Full)
            .await
            .and_then(|pod| pod.ok_or(error)),
        created => created.map(|reply| reply.object),
    };
    match &created {
        Ok(_) => *state = WriteState::Written,
        Err(error)
            if error
                .status()
                .is_some_and(|status| status.code < 500 && !status.repeated) =>
        {
            *state = WriteState::NotWritten
        }
        Err(_) => {}
    }
    created.map_err(|error| {
        Fault::new(
            FaultClass::Cluster,
            format!("Failed to create pod: {error}"),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_task_container_is_changed() {
        let containers = json!([{"name": "proxy"}, {"name": CONTAINER, "command": ["rake"], "env": [{"name": "A", "value": "1"}]}]);
        let template =
            json!({"metadata": {"name": "task"}, "template": {"spec": {"containers": containers}}});
        let task = Task {
            arguments: Some(vec!["db:seed".into()]),
            env: vec![("B".into(), "2".into())],
            ..Task::default()
        };
        let pod = pod_from(&template, &task, "0f").unwrap();
        assert_eq!(pod.name(), "task-0f");
        let env = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]);
        assert_eq!(
            pod["spec"]["containers"],
            json!([{"name": "proxy"}, {"name": CONTAINER, "command": ["rake"], "args": ["db:seed"], "env": env}])
        );
    }

    #[test]
    fn a_long_name_loses_its_middle_and_keeps_its_random_end() {
        let inner = json!({"metadata": {"name": format!("{}-tail", "x".repeat(45))}, "spec": {"containers": [{"name": CONTAINER}]}});
        let pod = pod_from(
            &json!({"template": inner}),
            &Task::default(),
            &"f".repeat(RANDOM_DIGITS),
        )
        .unwrap();
        assert_eq!(pod.name(), format!("{}-{}", "x".repeat(45), "f".repeat(16)));
    }
}
