//! The kubelet's `/containerLogs` endpoint, which the API server calls.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Response, Uri};
use jiff::Timestamp;

use super::Kubelet;
use super::container::ContainerRun;
use super::pod::PodRun;
use super::run::Run;
use crate::server::{self, Body, parameter, respond};
use crate::wait::locked;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

struct Query {
    follow: bool,
    previous: bool,
    timestamps: bool,
    tail: Option<usize>,
    limit: usize,
    since: Option<Timestamp>,
}

pub(super) fn serve(kubelet: &Kubelet, uri: &Uri) -> Response<Body> {
    let segments: Vec<_> = uri.path().split('/').collect();
    let ["", "containerLogs", namespace, name, container] = segments[..] else {
        return respond(404, "the stand-in kubelet serves only logs");
    };
    let Some(pod) = locked(&kubelet.runs)
        .get(&(namespace.to_owned(), name.to_owned()))
        .cloned()
    else {
        return respond(404, format!("pod \"{name}\" does not exist"));
    };
    let query = Query::parse(uri.query().unwrap_or_default());
    let chosen = match locked(&pod)
        .containers
        .iter()
        .find(|found| found.spec.name == container)
    {
        Some(container) => choose(container, name, query.previous),
        None => Err(format!(
            "container \"{container}\" in pod \"{name}\" is not available"
        )),
    };
    match chosen {
        Ok((id, true)) => Response::new(stream(pod, id, query)),
        // A kubelet has sent its status by the time that it finds the log gone.
        Ok((id, false)) => respond(200, format!("unable to retrieve container logs for {id}")),
        Err(message) => respond(400, message),
    }
}

/// The id of the run whose log is meant, and whether that is still there: a kubelet keeps only
/// the latest run that has ended.
fn choose(container: &ContainerRun, pod: &str, previous: bool) -> Result<(String, bool), String> {
    let subject = format!("container \"{}\" in pod \"{pod}\"", container.spec.name);
    let (current, last) = container.shown_runs();
    let run = if previous { last } else { current.or(last) };
    let is_kept = !previous || current.is_none_or(|current| current.exit.is_none());
    run.map(|run| (run.id.clone(), is_kept))
        .ok_or_else(|| match &container.waiting {
            Some((reason, _)) if !previous => {
                let reason = match *reason {
                    "ErrImagePull" => "image can't be pulled",
                    "ImagePullBackOff" => "trying and failing to pull image",
                    reason => reason,
                };
                format!("{subject} is waiting to start: {reason}")
            }
            _ => format!("previous terminated {subject} not found"),
        })
}

fn stream(pod: Arc<Mutex<PodRun>>, id: String, mut query: Query) -> Body {
    let (sender, body) = server::stream();
    tokio::spawn(async move {
        let mut sent = None;
        loop {
            let (mut text, running) = {
                let pod = locked(&pod);
                let Some(run) = pod
                    .containers
                    .iter()
                    .find_map(|container| container.run(&id))
                else {
                    return;
                };
                (query.new_text(run, &mut sent), run.exit.is_none())
            };
            text.truncate(query.limit);
            query.limit -= text.len();
            if !text.is_empty() && sender.send(text.into()).await.is_err() {
                return;
            }
            let is_deleted = Arc::strong_count(&pod) == 1;
            if !(query.follow && running) || query.limit == 0 || is_deleted || sender.is_closed() {
                return;
            }
            tokio::time::sleep(FOLLOW_INTERVAL).await;
        }
    });
    body
}

impl Query {
    fn parse(query: &str) -> Self {
        let flag = |name| parameter(query, name).is_some_and(|value| value == "true");
        let number = |name| parameter(query, name).and_then(|value| value.parse::<u32>().ok());
        let since_time = parameter(query, "sinceTime").and_then(|time| time.parse().ok());
        let since_seconds =
            number("sinceSeconds").map(|age| Timestamp::now() - Duration::from_secs(age.into()));
        Self {
            follow: flag("follow"),
            previous: flag("previous"),
            timestamps: flag("timestamps"),
            tail: number("tailLines").map(|lines| lines as usize),
            limit: number("limitBytes").map_or(usize::MAX, |bytes| bytes as usize),
            since: since_time.or(since_seconds),
        }
    }

    /// What has been logged since the first `sent` lines, which it brings up to date.
    fn new_text(&self, run: &Run, sent: &mut Option<usize>) -> Vec<u8> {
        let until = run
            .exit
            .as_ref()
            .map_or_else(Timestamp::now, |exit| exit.at);
        let lines = &run.script.lines;
        let written = lines.partition_point(|(age, _)| run.started + *age <= until);
        let tail_start = self.tail.map_or(0, |tail| written.saturating_sub(tail));
        let first = sent.replace(written).unwrap_or(tail_start);
        let mut text = String::new();
        for (number, (age, line)) in (0..).zip(lines).take(written).skip(first) {
            // No two lines of a real log have the same time.
            let at = run.started + *age + Duration::from_nanos(number);
            if self.since.is_some_and(|since| at < since) {
                continue;
            }
            for line in line.split('\n') {
                if self.timestamps {
                    text.push_str(&format!("{at:.9} "));
                }
                text.push_str(line);
                text.push('\n');
            }
        }
        text.into_bytes()
    }
}
