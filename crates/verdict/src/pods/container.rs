//! What one container's status says, in the light of what it said before.

use std::time::Duration;

use moorline_json::Value;

use super::{Ailment, Doom, containers, is_finished};
use crate::assessment::{Symptom, Tolerance};
use crate::context::RuleContext;
use crate::fields::{Fields, non_empty, span};
use crate::memory::{ContainerHistory, Spell};
use crate::{ContainerFault, LogSource, Problem, Reason};

/// The least time for which a restarted container must run before it is believed.
const PROBATION: Duration = Duration::from_secs(10);
/// A run that lasted longer is no part of a crash loop that could be waited out.
const LONGEST_LOOP: Duration = Duration::from_secs(120);

pub(super) fn examine(
    cx: &mut RuleContext,
    pod: &Value,
    status: &Value,
    history: &mut ContainerHistory,
) -> Option<Ailment> {
    let name = status["name"].text();
    let spec = containers(pod)
        .find(|container| container["name"] == name)
        .unwrap_or(&Value::Null);
    let container = Container {
        pod,
        spec,
        status,
        name,
    };
    let restarts = status["restartCount"].count();
    let previous_restarts = history.restarts.replace(restarts);

    let started = &status["state"]["running"]["startedAt"];
    let credit = if previous_restarts.is_none() {
        cx.age(started.time().max(pod.created()))
    } else {
        Duration::ZERO
    };
    let previous_run = history.running.take();
    // A restart that follows a crash already seen is a new attempt, not a new crash.
    let crashed_unseen = previous_run.is_some() && previous_restarts < Some(restarts);
    if status["state"]["running"].is_object() {
        history.running = Some(Spell::continued(
            previous_run,
            format!("{restarts} {started}"),
            cx.now,
            credit,
        ));
    }

    let ailment = container
        .cannot_be_created(cx, history)
        .or_else(|| container.crash(cx, history, crashed_unseen));
    match &ailment {
        Some(ailment) => history.ailing = Some(ailment.symptom.problem.cause.clone()),
        None if status["state"]["waiting"].is_object() => {}
        None => {
            if let Some(cause) = history.ailing.take() {
                cx.remember(format!("recovered after: {cause}"));
            }
            (history.pull_error, history.backed_off, history.has_crashed) = (None, false, false);
        }
    }
    ailment
}

struct Container<'a> {
    pod: &'a Value,
    spec: &'a Value,
    status: &'a Value,
    name: &'a str,
}

impl Container<'_> {
    fn cannot_be_created(
        &self,
        cx: &RuleContext,
        history: &mut ContainerHistory,
    ) -> Option<Ailment> {
        let waiting = &self.status["state"]["waiting"];
        let (name, reason) = (self.name, waiting["reason"].text());
        let message = without_pod(waiting["message"].text());
        let image = self.spec["image"]
            .as_str()
            .unwrap_or(self.status["image"].text());
        let grace = Tolerance::For(cx.policy.failure_grace);
        let says = |fragments: &[&str]| fragments.iter().any(|fragment| message.contains(fragment));
        match reason {
            "ErrImagePull"
            | "ImagePullBackOff"
            | "ImageInspectError"
            | "RegistryUnavailable"
            | "SignatureValidationFailed" => {
                let detail = match reason {
                    "ImagePullBackOff" => message
                        .split_once("ErrImagePull: ")
                        .and_then(|(_, detail)| non_empty(detail)),
                    _ => non_empty(&message),
                };
                history.pull_error = detail.or(history.pull_error.take());
                Some(self.pull_failure(cx, image, history.pull_error.as_deref().unwrap_or(reason)))
            }
            "InvalidImageName" | "ErrImageNeverPull" => {
                let problem = Reason::Other(reason.to_owned()).because(format!(
                    "container {name} cannot use image {image}: {}",
                    self.or_reason(&message)
                ));
                Some(self.ailment(
                    problem,
                    Tolerance::None,
                    Some(ContainerFault::UnusableImage {
                        image: image.to_owned(),
                        why: format!("{reason}: {message}"),
                    }),
                ))
            }
            "CreateContainerConfigError" => {
                let problem = Reason::ContainerConfig.because(format!(
                    "container {name} cannot be configured: {}",
                    self.or_reason(&message)
                ));
                if message.contains("failed to sync") && message.contains("cache") {
                    return Some(self.ailment(problem, cx.grace_or_wait(), None));
                }
                let tolerance = if says(&["runAsNonRoot", "non-root policy"]) {
                    Tolerance::None
                } else {
                    grace
                };
                Some(self.ailment(
                    problem,
                    tolerance,
                    Some(ContainerFault::Configuration(message)),
                ))
            }
            "CreateContainerError" => {
                let problem = Reason::ContainerCreate.because(format!(
                    "container {name} cannot be created: {}",
                    self.or_reason(&message)
                ));
                // A busy runtime gets over these.
                if says(&["deadline exceeded", "is reserved", "already in use"]) {
                    return Some(self.ailment(problem, cx.grace_or_wait(), None));
                }
                let tolerance = if says(&["no command specified"]) || names_bad_command(&message) {
                    Tolerance::None
                } else {
                    grace
                };
                Some(self.ailment(problem, tolerance, Some(ContainerFault::Creation(message))))
            }
            _ => None,
        }
    }

    fn pull_failure(&self, cx: &RuleContext, image: &str, detail: &str) -> Ailment {
        let problem = Reason::ImagePull.because(format!(
            "container {} cannot pull image {image}: {}",
            self.name,
            root_cause(detail)
        ));
        let detail = detail.to_lowercase();
        if !detail.contains("not found") && !detail.contains("manifest unknown") {
            return self.ailment(problem, cx.grace_or_wait(), None);
        }
        let advice = "Check the name and tag, and that the image was pushed before the deploy.";
        let doom = ContainerFault::ImageNotFound(image.to_owned());
        self.ailment(
            problem.advising(advice),
            Tolerance::For(cx.policy.failure_grace),
            Some(doom),
        )
    }

    fn crash(
        &self,
        cx: &mut RuleContext,
        history: &mut ContainerHistory,
        crashed_unseen: bool,
    ) -> Option<Ailment> {
        let state = &self.status["state"];
        let has_ended = state["terminated"].is_object();
        let end = if has_ended {
            &state["terminated"]
        } else {
            &self.status["lastState"]["terminated"]
        };
        history.backed_off |= state["waiting"]["reason"] == "CrashLoopBackOff";
        let restarts = self.status["restartCount"].count();
        if !end.is_object() && restarts == 0 && !history.backed_off {
            return None;
        }
        if has_ended
            && !self.is_restarted_on_success()
            && (end["exitCode"] == 0 || self.is_dismissed_sidecar())
        {
            return None;
        }
        if let Some(run) = &history.running {
            let is_unready = self.status["ready"] != true && self.is_restarted_on_success();
            if cx.has_reached(run.reaches(probation(end))) && !(history.has_crashed && is_unready) {
                return None;
            }
        }
        history.has_crashed = true;

        let exit_code = end["exitCode"].as_i64();
        let message = without_pod(end["message"].text());
        let cannot_run = end["reason"] == "ContainerCannotRun" && exit_code != Some(128);
        let is_hopeless = history.running.is_none()
            && (cannot_run || end["reason"] == "StartError" && names_bad_command(&message));
        let doom = if history.backed_off && !(is_hopeless && end["reason"] == "StartError") {
            Some(ContainerFault::CrashLoop(exit_code))
        } else {
            is_hopeless.then(|| ContainerFault::CannotStart(exit_code, message.clone()))
        };
        let is_final = has_ended
            && self.pod["spec"]["restartPolicy"] == "Never"
            && self.spec["restartPolicy"].is_null();
        let tolerance = if is_hopeless || (is_final && cx.policy.checks.every_pod) {
            Tolerance::None
        } else if doom.is_none() && !cx.policy.checks.every_pod {
            Tolerance::Unlimited
        } else if history.running.is_some() && !crashed_unseen {
            Tolerance::Recovering
        } else {
            Tolerance::For(cx.policy.failure_grace)
        };
        let log = LogSource {
            pod: self.pod.name().to_owned(),
            container: self.name.to_owned(),
            previous: !has_ended,
        };
        let problem = Problem {
            exit_code,
            restarts: Some(restarts),
            log: Some(log),
            ..self.describe_end(end, &message)
        };
        Some(self.ailment(problem, tolerance, doom))
    }

    fn describe_end(&self, end: &Value, message: &str) -> Problem {
        let name = self.name;
        match (end["reason"].text(), end["exitCode"].as_i64()) {
            ("OOMKilled", _) => {
                let limit = self.spec["resources"]["limits"]["memory"].as_str();
                let limit = limit
                    .map(|limit| format!(" at its limit of {limit}"))
                    .unwrap_or_default();
                Reason::OOMKilled
                    .because(format!(
                        "container {name} ran out of memory{limit} (OOMKilled)"
                    ))
                    .advising("Raise resources.limits.memory, or make it use less.")
            }
            ("StartError" | "ContainerCannotRun", _) => {
                Reason::StartError.because(format!("container {name} cannot start: {message}"))
            }
            (_, Some(code)) => {
                let remark = if code == 0 {
                    ", but is meant to keep running"
                } else {
                    ""
                };
                let problem = Reason::Crashing
                    .because(format!("container {name} exited with code {code}{remark}"));
                let is_probed =
                    self.spec["livenessProbe"].is_object() || self.spec["startupProbe"].is_object();
                // A program that handles SIGTERM exits 0.
                if is_probed && matches!(code, 0 | 137 | 143) {
                    return problem
                        .advising("A failing liveness or startup probe may have stopped it.");
                }
                problem
            }
            (_, None) => Reason::Crashing.because(format!("container {name} crashed")),
        }
    }

    fn is_restarted_on_success(&self) -> bool {
        let is_init = self.pod["status"]["initContainerStatuses"]
            .items()
            .iter()
            .any(|status| status["name"] == self.name);
        let pod_restarts = !matches!(
            self.pod["spec"]["restartPolicy"].text(),
            "Never" | "OnFailure"
        );

        pod_restarts && (!is_init || self.spec["restartPolicy"] == "Always")
    }

    /// A sidecar of a pod that runs to completion is killed when the work is done.
    fn is_dismissed_sidecar(&self) -> bool {
        let mut workers = self.pod["status"]["containerStatuses"].items().iter();
        self.spec["restartPolicy"] == "Always"
            && (is_finished(self.pod)
                || workers.all(|status| status["state"]["terminated"].is_object()))
    }

    fn or_reason<'m>(&'m self, message: &'m str) -> &'m str {
        if message.is_empty() {
            self.status["state"]["waiting"]["reason"].text()
        } else {
            message
        }
    }

    fn ailment(
        &self,
        problem: Problem,
        tolerance: Tolerance,
        doom: Option<ContainerFault>,
    ) -> Ailment {
        let symptom = Symptom::new(
            Problem {
                container: Some(self.name.to_owned()),
                ..problem
            },
            tolerance,
        );
        Ailment {
            symptom,
            doom: doom.map(Doom::OfContainer),
        }
    }
}

/// A container has to outlive its last run by a margin, or a slow crash loop would pass.
fn probation(end: &Value) -> Duration {
    let last_run = end["startedAt"]
        .time()
        .zip(end["finishedAt"].time())
        .map(|(start, finish)| span(start, finish));
    last_run
        .filter(|run| *run <= LONGEST_LOOP)
        .map_or(PROBATION, |run| {
            PROBATION.max(run * 3 / 2 + Duration::from_secs(2))
        })
}

pub(super) fn names_bad_command(message: &str) -> bool {
    let causes = [
        "no such file or directory",
        "permission denied",
        "is a directory",
    ];
    message.contains("executable file not found")
        || message.contains("exec format error")
        || (message.contains("exec: ") && causes.iter().any(|cause| message.contains(cause)))
}

/// The kubelet names the pod in some messages, which would make each pod's fault look different.
fn without_pod(message: &str) -> String {
    message
        .split_once(" (pod: \"")
        .map_or(message, |(before, _)| before)
        .trim()
        .to_owned()
}

/// Drops the layers that the runtime wraps round a pull error, each of which repeats the image.
fn root_cause(error: &str) -> &str {
    let mut rest = error.split_once(" desc = ").map_or(error, |(_, rest)| rest);
    while let Some((_, inner)) = rest
        .split_once("\": ")
        .filter(|(layer, _)| layer.starts_with("failed to ") && !layer.contains(": "))
    {
        rest = inner;
    }
    rest
}
