//! A bare pod passes when it has run to a successful end, or is a server and stays ready.

use moorline_json::Value;

use super::Rule;
use crate::assessment::{Assessment, Tolerance};
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::pods::{self, Blame, PodGroup, Role};
use crate::{Completion, Outcome, Reason};

pub(super) const RULE: Rule = Rule {
    absent: "Unknown",
    has_completed,
    ..Rule::new("", "Pod", 600, assess)
};

fn assess(cx: &mut RuleContext) -> Assessment {
    let pod = cx.live;
    let phase = pod["status"]["phase"].as_str().unwrap_or("Unknown");
    let status = match pod["status"]["reason"].text() {
        "" => phase.to_owned(),
        reason => format!("{phase} (Reason: {reason})"),
    };
    let mut assessment = Assessment::waiting(status, phase.to_lowercase());
    let role = match is_server(pod) && !pods::is_finished(pod) && cx.policy.checks.every_pod {
        true => Role::Serving(pods::stability_window(cx, pod)),
        false => Role::Bare,
    };
    let reports = vec![pods::examine(cx, pod, role)];
    let group = PodGroup { reports };
    group.explain(cx, Blame::AnyPod, &mut assessment);
    if has_completed(pod) {
        (assessment.outcome, assessment.symptoms) = (Outcome::Passed, Vec::new());
    } else if assessment
        .symptoms
        .iter()
        .any(|symptom| symptom.tolerance == Tolerance::None)
    {
        assessment.outcome = Outcome::Failed;
    } else if group.proven() > 0 {
        (assessment.outcome, assessment.completion) = (Outcome::Passed, Completion::Started);
    } else if role == Role::Bare && pod["spec"]["restartPolicy"] == "Always" {
        let problem = Reason::NeverCompletes
            .because("a bare pod passes when it completes, but its restartPolicy is Always")
            .advising("Set restartPolicy to Never, or run it as a Deployment.");
        return assessment.with(problem, Tolerance::Unlimited);
    }
    assessment
}

/// `Always` is the default, so by itself it may be a task's oversight.
pub fn is_server(pod: &Value) -> bool {
    let serves = |it: &Value| it["readinessProbe"].is_object() || !it["ports"].items().is_empty();
    matches!(pod["spec"]["restartPolicy"].text(), "" | "Always")
        && pod["spec"]["containers"].items().iter().any(serves)
}

/// A pod that is deleted half-way, and exits 0 on the signal, also ends as `Succeeded`.
fn has_completed(pod: &Value) -> bool {
    let metadata = &pod["metadata"];
    let finished_first = || {
        let asked = metadata["deletionTimestamp"]
            .time()?
            .checked_sub(metadata["deletionGracePeriodSeconds"].seconds())
            .ok()?;
        let ends = pod["status"]["containerStatuses"]
            .items()
            .iter()
            .map(|status| status["state"]["terminated"]["finishedAt"].time());
        Some(ends.max()?? < asked)
    };
    pod["status"]["phase"] == "Succeeded"
        && (!pod.is_terminating() || finished_first() == Some(true))
}
