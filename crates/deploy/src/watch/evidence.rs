//! Fetches the events and logs that explain why an object did not pass.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all};
use jiff::Timestamp;
use moorline_api::{Client, Freshness, LogRequest, Scope};
use moorline_json::Value;
use moorline_object::{Fields, Resource, Shape, kinds};
use moorline_verdict::{EventSource, LogSource, Outcome, Verdict};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::Tracker;
use crate::site::Site;
use crate::{ClusterEvent, Diagnostics, LogTail, ObjectReport, secrets};

/// The verdict is in, so its explanation is not worth a long wait.
const PATIENCE: Duration = Duration::from_secs(8);
/// No report shows more than this many objects in full.
const EXPLAINED_OBJECTS: usize = 50;
const ROUTINE_EVENTS: [&str; 6] = [
    "Started",
    "Created",
    "SuccessfulCreate",
    "Scheduled",
    "Pulling",
    "Pulled",
];
/// These quote what a command in the container printed.
const QUOTING_EVENTS: [&str; 4] = [
    "Unhealthy",
    "ProbeWarning",
    "FailedPostStartHook",
    "FailedPreStopHook",
];
/// What a kubelet gives in place of such a log.
const LOG_IS_GONE: [&str; 2] = [
    "unable to retrieve container logs for ",
    "failed to try resolving symlinks in path \"/var/log/pods/",
];
/// Event times are cut to seconds, and come from other machines' clocks.
const EVENT_MARGIN: Duration = Duration::from_secs(5);

/// The logs of Jobs' failed attempts, read while there is time: a Job that gives up may delete its pods.
#[derive(Default)]
pub(super) struct SavedLogs {
    /// How many lines to save; `None` if logs are not to be read.
    pub(super) lines: Option<usize>,
    /// With the restart count at the time.
    asked: BTreeSet<(String, LogSource, Option<i64>)>,
    tails: Arc<Mutex<Tails>>,
    tasks: JoinSet<()>,
}

/// By namespace, pod and container.
type Tails = BTreeMap<(String, String, String), Vec<String>>;

impl SavedLogs {
    pub(super) fn save(&mut self, site: &Site, namespace: &str, verdict: &Verdict) {
        let problem = verdict
            .problems
            .iter()
            .find(|problem| problem.exit_code.is_some());
        let Some((count, problem)) = self.lines.zip(problem) else {
            return;
        };
        let namespace = namespace.to_owned();
        let is_new = |source: &LogSource| {
            self.asked
                .insert((namespace.clone(), source.clone(), problem.restarts))
        };
        if let Some(source) = problem.log.clone().filter(is_new) {
            let (site, tails) = (site.clone(), self.tails.clone());
            self.tasks.spawn(async move {
                let read = tail(&site, &namespace, &source, count).await;
                if let Some(lines) = read.lines.ok().filter(|lines| !lines.is_empty()) {
                    let mut tails = tails.lock();
                    tails.insert((namespace, source.pod, source.container), lines);
                }
            });
        }
    }

    /// Stands in for a log that is gone.
    fn restore(&self, namespace: &str, log: &mut LogTail) {
        let tails = self.tails.lock();
        let saved = tails.get(&(
            namespace.to_owned(),
            log.source.pod.clone(),
            log.source.container.clone(),
        ));
        if let Some(lines) = saved.filter(|_| !has_lines(&log.lines)) {
            log.lines = Ok(lines.clone());
        }
    }
}

pub(crate) async fn attach_evidence(
    site: &Site,
    diagnostics: &Diagnostics,
    tracker: &Tracker,
    objects: &mut [ObjectReport],
) {
    let client = &site.client.impatient(PATIENCE);
    let mut troubled: Vec<&mut ObjectReport> = objects
        .iter_mut()
        .filter(|object| needs_explaining(object))
        .collect();
    troubled.sort_by_key(|object| {
        object
            .verdict
            .as_ref()
            .map(|verdict| verdict.outcome != Outcome::Failed)
    });
    if !troubled.is_empty() {
        let _ = tokio::time::timeout(PATIENCE, secrets::of_history(site)).await;
    }
    let fetches = troubled
        .into_iter()
        .take(EXPLAINED_OBJECTS)
        .map(|object| async move {
            let Some(verdict) = &mut object.verdict else {
                return;
            };
            if diagnostics.log_lines.is_none() {
                verdict
                    .problems
                    .iter_mut()
                    .for_each(|problem| problem.journal.clear());
            }
            let (verdict, namespace) = (&*verdict, site.namespace_of(&object.id));
            let since = client
                .server_time()
                .checked_sub(tracker.age(&object.id) + EVENT_MARGIN)
                .unwrap_or(Timestamp::MIN);
            let event_sources = verdict
                .evidence
                .events
                .iter()
                .filter(|_| diagnostics.events);
            let events = join_all(event_sources.map(|source| events(site, client, source, since)));
            let logs = join_all(diagnostics.log_lines.iter().flat_map(|lines| {
                log_sources(verdict).map(|source| tail(site, namespace, source, *lines))
            }));
            let (events, mut logs) = join(events, logs).await;
            logs.iter_mut()
                .for_each(|log| tracker.saved_logs.restore(namespace, log));
            (object.events, object.logs) = (events.into_iter().flatten().collect(), logs);
        });
    let _ = tokio::time::timeout(PATIENCE * 2, join_all(fetches)).await;
}

fn needs_explaining(object: &ObjectReport) -> bool {
    object
        .verdict
        .as_ref()
        .is_some_and(|verdict| match verdict.outcome {
            Outcome::Failed | Outcome::TimedOut => true,
            Outcome::Waiting => object.cut_off.is_some() || !verdict.problems.is_empty(),
            Outcome::Passed | Outcome::Unverified => false,
        })
}

fn log_sources(verdict: &Verdict) -> impl Iterator<Item = &LogSource> {
    let mut seen = BTreeSet::new();
    let of_problems = verdict
        .problems
        .iter()
        .filter_map(|problem| problem.log.as_ref());
    of_problems
        .chain(&verdict.evidence.logs)
        .filter(move |source| seen.insert(*source))
}

async fn events(
    site: &Site,
    client: &Client,
    source: &EventSource,
    since: Timestamp,
) -> Vec<ClusterEvent> {
    // Events about cluster-scoped objects go to `default`.
    let namespace = source.id.namespace.as_deref().unwrap_or("default");
    let scope = Scope {
        fields: format!("involvedObject.uid={}", source.uid),
        ..Scope::all(&Resource::builtin("Event"), namespace, Shape::Lean)
    };
    let mut events = match client.list(&scope, Freshness::Current).await {
        Ok(listing) => listing.items,
        Err(error) => {
            site.session
                .warn(format!("Events could not be read: {error}"));
            Vec::new()
        }
    };
    events.retain(|event| {
        !ROUTINE_EVENTS.contains(&event["reason"].text())
            && event.last_seen().is_none_or(|seen| seen >= since)
    });
    events.sort_by_key(Fields::last_seen);
    let withheld = match kinds::is_pod(&source.id.kind) && !events.is_empty() {
        true => secrets::of_pod(site, namespace, &source.id.name)
            .await
            .err(),
        false => None,
    };
    let event = |event: &Value| ClusterEvent {
        about: source.id.clone(),
        warning: event["type"] == "Warning",
        reason: event["reason"].text().to_owned(),
        message: withheld
            .clone()
            .filter(|_| QUOTING_EVENTS.contains(&event["reason"].text()))
            .unwrap_or_else(|| event["message"].text().to_owned()),
        count: [&event["count"], &event["series"]["count"]]
            .into_iter()
            .find_map(Value::as_i64)
            .unwrap_or(1),
    };
    events.iter().map(event).collect()
}

/// The container may have restarted since it was judged, which moves the crashed run's log from
/// "present" to "previous" or out of reach. So the other run is tried when the named one is empty.
async fn tail(site: &Site, namespace: &str, source: &LogSource, count: usize) -> LogTail {
    let client = &site.client.impatient(PATIENCE);
    let read = |previous: bool| async move {
        let request = LogRequest {
            namespace,
            pod: &source.pod,
            container: &source.container,
            previous,
            tail: Some(count),
        };
        let mut lines = Vec::new();
        let result = client.read_log(request, |line| lines.push(line)).await;
        // The kubelet says this with status 200.
        lines.retain(|line| !LOG_IS_GONE.iter().any(|start| line.starts_with(start)));
        result.map(|()| lines).map_err(|error| error.to_string())
    };
    let either = async {
        secrets::of_pod(site, namespace, &source.pod).await?;
        let named = read(source.previous).await;
        if has_lines(&named) {
            return named;
        }
        Some(read(!source.previous).await)
            .filter(has_lines)
            .unwrap_or(named)
    };
    let lines = either.await;
    LogTail {
        source: source.clone(),
        lines,
    }
}

fn has_lines(lines: &Result<Vec<String>, String>) -> bool {
    lines.as_ref().is_ok_and(|lines| !lines.is_empty())
}
