//! Streams the logs of bare pods, and of the pods of a hook, from their first line, while they run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;
use moorline_api::{Freshness, LogRequest, Scope};
use moorline_json::Value;
use moorline_object::{Fields, ObjectId, Resource, Shape};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Tracker;
use crate::site::Site;
use crate::{Event, secrets};

pub(crate) struct LogStreams {
    site: Site,
    /// Each gives its pod, and whether the log was sent whole.
    tasks: JoinSet<(ObjectId, bool)>,
    open: BTreeSet<ObjectId>,
    /// Set once the pods have their verdicts, so that no further container is waited for.
    judged: watch::Sender<bool>,
    /// Set by each line.
    is_flowing: Arc<AtomicBool>,
}

#[derive(Clone)]
struct Stream {
    site: Site,
    id: ObjectId,
    states: watch::Receiver<Option<Arc<Value>>>,
    judged: watch::Receiver<bool>,
    is_flowing: Arc<AtomicBool>,
}

const REOPEN_AFTER: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(10);
/// How long the rest of a log may be silent once its pod has a verdict.
const DRAIN_TIME: Duration = Duration::from_secs(10);
/// For a container that is still running then, such as the healthy neighbour of a failed one.
const RUNNING_DRAIN_TIME: Duration = Duration::from_secs(1);

impl LogStreams {
    /// `pods` are watched by `tracker`, and come with their manifests.
    pub(crate) fn start(site: &Site, tracker: &mut Tracker, pods: &[(&ObjectId, &Value)]) -> Self {
        let mut streams = Self {
            site: site.clone(),
            tasks: JoinSet::new(),
            open: pods.iter().map(|(id, _)| (*id).clone()).collect(),
            judged: watch::Sender::new(false),
            is_flowing: Arc::default(),
        };
        for (id, pod) in pods {
            let stream = streams.stream((*id).clone(), tracker.follow(id));
            streams
                .tasks
                .spawn(stream.pod(containers(pod), pods.len() == 1));
        }
        streams
    }

    fn stream(&self, id: ObjectId, states: watch::Receiver<Option<Arc<Value>>>) -> Stream {
        Stream {
            site: self.site.clone(),
            id,
            states,
            judged: self.judged.subscribe(),
            is_flowing: self.is_flowing.clone(),
        }
    }

    /// Streams the log of each pod that the Job makes.
    pub(crate) fn follow_job(&mut self, job: &ObjectId, uid: &str) {
        let scope = Scope {
            labels: format!("controller-uid={uid}"),
            ..Scope::all(&Resource::builtin("Pod"), job.namespace(), Shape::Lean)
        };
        let model = self.stream(job.clone(), watch::channel(None).1);
        self.tasks.spawn(model.pods_of_job(scope));
    }

    /// Waits for the last lines, and names the pods whose logs were sent whole.
    pub(crate) async fn finish(mut self) -> BTreeSet<ObjectId> {
        self.judged.send_replace(true);
        let mut streamed = BTreeSet::new();
        loop {
            match tokio::time::timeout(DRAIN_TIME, self.tasks.join_next()).await {
                Ok(Some(Ok((pod, is_whole)))) => {
                    self.open.remove(&pod);
                    streamed.extend(is_whole.then_some(pod));
                }
                Err(_) if self.is_flowing.swap(false, Relaxed) => {}
                Ok(Some(Err(_))) => {}
                Ok(None) | Err(_) => break,
            }
        }
        streamed
    }
}

/// An interrupt or a timeout cuts a log too.
impl Drop for LogStreams {
    fn drop(&mut self) {
        for pod in &self.open {
            self.site.session.warn(format!(
                "The log of {pod} is cut short here. For all of it: kubectl logs -n {} {} --all-containers",
                pod.namespace(),
                pod.name
            ));
        }
    }
}

fn containers(pod: &Value) -> Vec<String> {
    let lists = ["initContainers", "containers"].map(|list| pod["spec"][list].items());
    let all = lists.into_iter().flatten();
    all.map(|it| it["name"].text().to_owned()).collect()
}

impl Stream {
    async fn pod(self, containers: Vec<String>, alone: bool) -> (ObjectId, bool) {
        self.site.session.emit(Event::LogOpened {
            pod: self.id.clone(),
            containers: containers.clone(),
            alone,
        });
        let whole = join_all(containers.iter().map(|it| self.container(it))).await;
        (self.id, whole.into_iter().all(|whole| whole))
    }

    /// The pods learn of the verdict only after a last look, so that each has its end to go by.
    async fn pods_of_job(mut self, scope: Scope) -> (ObjectId, bool) {
        let (client, looked) = (
            self.site.client.impatient(PATIENCE),
            watch::Sender::new(false),
        );
        let (mut followed, mut tasks) = (BTreeMap::new(), JoinSet::new());
        loop {
            let is_last = *self.judged.borrow();
            let listing = client.list(&scope, Freshness::Current).await;
            for pod in listing.unwrap_or_default().items {
                let states = followed.entry(pod.name().to_owned()).or_insert_with(|| {
                    let (sender, states) = watch::channel(None);
                    let id = self.site.release.id(
                        scope.resource.group_kind(),
                        pod.name(),
                        Some(&scope.namespace),
                    );
                    let stream = Self {
                        id,
                        states,
                        judged: looked.subscribe(),
                        ..self.clone()
                    };
                    tasks.spawn(stream.pod(containers(&pod), true));
                    sender
                });
                if states.borrow().as_deref() != Some(&pod) {
                    states.send_replace(Some(Arc::new(pod)));
                }
            }
            if is_last {
                break;
            }
            let _ = tokio::time::timeout(REOPEN_AFTER, self.judged.changed()).await;
        }
        looked.send_replace(true);
        tasks.join_all().await;
        (self.id, true)
    }

    /// Whether all of the container's log was sent.
    async fn container(&self, name: &str) -> bool {
        let mut judged = self.judged.clone();
        let outlived = async {
            let _ = judged.wait_for(|judged| *judged).await;
            match &self.status(name)["state"] {
                state if state["terminated"].is_object() => std::future::pending().await,
                state if state["running"].is_object() => {
                    tokio::time::sleep(RUNNING_DRAIN_TIME).await;
                    self.site.session.notice(format!(
                        "The log of container {name} of {} is cut short here, since it is still running",
                        self.id
                    ));
                }
                _ => {}
            }
        };
        tokio::select! {
            whole = self.runs(name) => whole,
            () = outlived => true,
        }
    }

    /// Follows each run of the container. A stream that is cut is opened again from the start, and the
    /// lines already sent are skipped: timestamps cannot tell lines apart.
    async fn runs(&self, name: &str) -> bool {
        let client = self.site.client.impatient(PATIENCE);
        let mut states = self.states.clone();
        let (mut run, mut sent) = (None, 0);
        loop {
            let status = self.status(name);
            let ended = status["state"]["terminated"].is_object();
            if !ended && !status["state"]["running"].is_object() {
                if states.changed().await.is_err() {
                    return false;
                }
                continue;
            }
            if run.as_ref() != Some(&status["restartCount"]) {
                (run, sent) = (Some(status["restartCount"].clone()), 0);
                if let Err(why) =
                    secrets::of_pod(&self.site, self.id.namespace(), &self.id.name).await
                {
                    let message = format!("The log of {} is {why}", self.id);
                    self.site.session.warn(message);
                    return false;
                }
            }
            let request = LogRequest {
                namespace: self.id.namespace(),
                pod: &self.id.name,
                container: name,
                previous: false,
                tail: None,
            };
            let mut read = 0;
            let result = client.read_log(request, |line| {
                read += 1;
                if read > sent {
                    sent = read;
                    self.is_flowing.store(true, Relaxed);
                    self.site.session.emit(Event::Log {
                        pod: self.id.clone(),
                        container: name.to_owned(),
                        line,
                    });
                }
            });
            let result = result.await;
            let judged = *self.judged.borrow();
            match result {
                Ok(()) if ended && judged => return true,
                Err(error) if error.is_forbidden() || (judged && error.status().is_some()) => {
                    self.site
                        .session
                        .warn(format!("The log of {} could not be read: {error}", self.id));
                    return false;
                }
                // The container may yet be restarted.
                Ok(()) if ended => {
                    let mut judged = self.judged.clone();
                    tokio::select! {
                        _ = judged.wait_for(|judged| *judged) => return true,
                        Ok(()) = states.changed() => {}
                    }
                }
                _ => drop(tokio::time::timeout(REOPEN_AFTER, states.changed()).await),
            }
        }
    }

    fn status(&self, container: &str) -> Value {
        let pod = self.states.borrow().clone().unwrap_or_default();
        let statuses = pod["status"]["initContainerStatuses"]
            .items()
            .iter()
            .chain(pod["status"]["containerStatuses"].items().iter());
        statuses
            .into_iter()
            .find(|status| status["name"] == container)
            .cloned()
            .unwrap_or_default()
    }
}
