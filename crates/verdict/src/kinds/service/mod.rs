//! A Service passes when it leads somewhere, or is not meant to.

mod backends;
mod ports;

use std::sync::Arc;
use std::time::Duration;

use moorline_json::{Value, json};

use self::backends::{is_idle, leaving_owner, workloads, workloads_behind};
use self::ports::{dead_port, has_every_port, is_reachable, missing_port};
use super::{Rule, backing};
use crate::assessment::{Assessment, Tolerance};
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::{Fact, Filter, Reason, Selector, Unknown, Write, annotations, events, pods};

pub(super) const RULE: Rule = Rule {
    absent: "Not found",
    ..Rule::new("", "Service", 420, assess)
};

const NEEDS_NONE: &str = "Doesn't require any endpoints";
const SELECTS_SOME: &str = "Selects at least 1 pod";
const SELECTS_NONE: &str = "Selects 0 pods";

/// In this time a workload that was written with the Service usually gets its first pod.
const FIRST_POD: Duration = Duration::from_millis(300);

fn assess(cx: &mut RuleContext) -> Assessment {
    let manifest = &cx.subject.manifest;
    let selector = Selector::from_map(&manifest["spec"]["selector"]);
    let is_balancer = manifest["spec"]["type"] == "LoadBalancer";
    if is_balancer
        && cx.live["status"]["loadBalancer"]["ingress"]
            .items()
            .is_empty()
    {
        let status = "LoadBalancer IP address is not provisioned yet";
        let cause = match events::complaint(cx, &["SyncLoadBalancerFailed", "AllocationFailed"]) {
            Some(message) => format!("its load balancer cannot be provisioned: {message}"),
            None => "it has no address yet; waiting for the cluster to provision a load balancer"
                .to_owned(),
        };
        let problem = Reason::NoAddress.because(cause)
            .advising("Check that the cluster has a load balancer controller, or use another type of Service.");
        let waiting = Assessment {
            timeout_facts: vec![Fact::NoAddress],
            ..Assessment::waiting(status, "waiting for a load balancer")
        };
        return waiting.with(problem, Tolerance::Unlimited);
    }
    if let Some(error) =
        ports::balancer_error(cx.live).filter(|_| is_balancer && cx.policy.checks.side_reports)
    {
        let problem =
            Reason::BalancerError.because(format!("its load balancer reports an error: {error}"));
        return Assessment::waiting("Unknown", "its load balancer reports an error")
            .with(problem, cx.grace_or_wait());
    }
    let is_exempt = annotations::get(manifest, "skip-endpoint-validation") == Some("true");
    if is_exempt || manifest["spec"]["type"] == "ExternalName" || selector.0.is_empty() {
        return Assessment::passed(NEEDS_NONE, "needs no endpoints");
    }
    if cx.policy.checks.backends {
        return by_endpoints(cx, &selector);
    }
    let assessment = by_any_pod(cx, &selector);
    if is_balancer && !assessment.status_is_pending {
        return Assessment::passed(assessment.status, "has an address");
    }
    assessment
}

fn by_any_pod(cx: &mut RuleContext, selector: &Selector) -> Assessment {
    let pods = match cx.pods(selector) {
        Ok(pods) => pods,
        Err(Unknown::Forbidden(_)) => return by_endpoints(cx, selector),
        Err(unknown) => return blocked("pods", &unknown),
    };
    if pods.iter().any(|pod| !pod.is_terminating()) {
        return Assessment::passed(SELECTS_SOME, "selects pods");
    }
    match workloads(cx, selector, &["Deployment", "StatefulSet"]) {
        Ok((found, _)) if !found.is_empty() && found.iter().all(|workload| is_idle(workload)) => {
            Assessment::passed(NEEDS_NONE, "scaled to zero")
        }
        Ok(_) if pods.is_empty() => {
            Assessment::waiting(SELECTS_NONE, "waiting for a pod to select")
        }
        Ok(_) => Assessment::passed(SELECTS_SOME, "selects pods"),
        Err(unknown) => blocked("workloads", &unknown),
    }
}

fn by_endpoints(cx: &mut RuleContext, selector: &Selector) -> Assessment {
    let ours = Selector::from_map(&json!({"kubernetes.io/service-name": cx.live.name()}));
    let slices = cx.find("discovery.k8s.io", "EndpointSlice", Filter::Labels(ours));
    let targets = slices.as_ref().map(|slices| ready_targets(cx.live, slices));
    let has_targets = targets.as_ref().is_ok_and(|targets| !targets.is_empty());
    let served = Assessment::passed(SELECTS_SOME, "has ready endpoints");
    let is_undisturbed = cx.subject.write == Write::Unchanged
        && cx.memory.pods.is_empty()
        && cx.memory.former_templates.is_empty()
        && cx.memory.leaving.is_empty();
    if is_undisturbed
        && has_targets
        && slices
            .as_ref()
            .is_ok_and(|slices| has_every_port(cx.live, slices))
    {
        return served;
    }
    // The slices of a Service that has just changed may still list the pods of its old selector.
    let pods = (cx.subject.write == Write::Changed || targets != Err(&Unknown::Loading))
        .then(|| cx.pods(selector));
    let pods = match (&targets, pods.unwrap_or(Err(Unknown::Loading))) {
        (Err(unknown @ (Unknown::Loading | Unknown::Unreadable(_))), _) => {
            return blocked("its endpoints", unknown);
        }
        (Err(_), Err(Unknown::Forbidden(_))) => {
            let problem =
                Reason::Unverified.because("neither its endpoints nor its pods may be read");
            return cx.held_back(
                Assessment::waiting("Unknown", "cannot see its endpoints"),
                problem,
            );
        }
        (Ok(_), Err(Unknown::Forbidden(_))) if has_targets => return served,
        (Ok(_), Err(Unknown::Forbidden(_))) => Vec::new(),
        (_, Err(unknown)) => return blocked("pods", &unknown),
        (_, Ok(pods)) => pods,
    };
    let takes_unready = cx.live["spec"]["publishNotReadyAddresses"] == true;
    if targets.is_err() {
        cx.note("EndpointSlices may not be read, so it is judged by its pods");
    }
    let serves = |pod: &Value| match &targets {
        Ok(targets) => targets.contains(&pod.name()),
        Err(_) => pods::is_ready(pod) || (takes_unready && pod["status"]["podIP"].is_string()),
    };
    // A crash loop is an endpoint for an instant at each restart, which must not renew the grace.
    let serving = |cx: &RuleContext| -> Vec<&Value> {
        let counts = |pod: &&Value| {
            serves(pod)
                && !pod.is_terminating()
                && is_reachable(cx.live, pod)
                && !pods::is_on_probation(cx, pod)
                && leaving_owner(cx, pod).is_none()
        };
        pods.iter().map(Arc::as_ref).filter(counts).collect()
    };
    if serving(cx).is_empty() {
        // Examining the pods may end a probation.
        let waiting = unserved(cx, selector, &pods);
        if serving(cx).is_empty() {
            return waiting;
        }
    }
    let serving = serving(cx);
    ports::check(cx, selector, &serving, served)
}

/// The names of the pods that receive traffic. A slice has no ports if its pods lack the named target port.
fn ready_targets<'a>(service: &Value, slices: &'a [Arc<Value>]) -> Vec<&'a str> {
    let has_ports = |slice: &&Arc<Value>| {
        !slice["ports"].items().is_empty() || service["spec"]["ports"].items().is_empty()
    };
    let endpoints = slices
        .iter()
        .filter(has_ports)
        .flat_map(|slice| slice["endpoints"].items());
    endpoints
        .filter(|endpoint| endpoint["conditions"]["ready"] != false)
        .map(|endpoint| endpoint["targetRef"]["name"].text())
        .collect()
}

fn unserved(cx: &mut RuleContext, selector: &Selector, pods: &[Arc<Value>]) -> Assessment {
    let is_task = |pod: &Value| pod["metadata"]["ownerReferences"][0]["kind"] == "Job";
    let servers: Vec<_> = pods
        .iter()
        .filter(|pod| !pod.is_terminating() && !pods::is_finished(pod) && !is_task(pod))
        .filter(|pod| leaving_owner(cx, pod).is_none())
        .cloned()
        .collect();
    let mut assessment = Assessment::waiting(
        if pods.is_empty() {
            SELECTS_NONE
        } else {
            SELECTS_SOME
        },
        "waiting for a ready endpoint",
    );
    // Pods usually appear and get ready soon, which spares the lists of workloads.
    let is_lasting = cx.has_lasted("unserved", events::PATIENCE);
    let is_new = cx.subject.write == Write::Changed && cx.subject.before.is_none();
    if is_new && pods.is_empty() && !cx.has_reached(cx.since.saturating_add(FIRST_POD)) {
        return assessment;
    }
    let (behind, saw_all) = if servers.is_empty() || is_lasting {
        match workloads_behind(
            cx,
            selector,
            is_lasting || cx.subject.write == Write::Unchanged || !pods.is_empty(),
        ) {
            Ok(found) => found,
            Err(unknown) => return assessment.blocked_by("workloads", &unknown),
        }
    } else {
        (Vec::new(), false)
    };
    if servers.is_empty() && !behind.is_empty() && behind.iter().all(|workload| is_idle(workload)) {
        cx.note(
            "it has no endpoints, since what it selects is scaled to zero or runs only as a Job",
        );
        return Assessment::passed(NEEDS_NONE, "needs no endpoints now");
    }
    if servers.is_empty() && behind.is_empty() && is_lasting {
        let cause = match pods.iter().find_map(|pod| leaving_owner(cx, pod)) {
            Some(owner) => {
                format!("it selects only the pods of {owner}, which this deploy would prune")
            }
            None => format!(
                "its selector {} matches no running pod and no workload",
                selector_text(cx.live)
            ),
        };
        let problem = Reason::NoEndpoints.because(cause)
            .advising("Correct spec.selector, or annotate it with moorline.dev/skip-endpoint-validation: \"true\".");
        return assessment.with(
            problem,
            if saw_all {
                cx.grace_or_wait()
            } else {
                Tolerance::Unlimited
            },
        );
    }
    let busy: Vec<_> = behind
        .into_iter()
        .filter(|workload| !is_idle(workload))
        .collect();
    // A rollout may yet bring pods that have the port.
    let templates = busy.iter().map(|workload| &workload["spec"]["template"]);
    let candidates: Vec<&Value> = servers.iter().map(Arc::as_ref).chain(templates).collect();
    if let Some(port) = missing_port(cx.live, &candidates)
        && servers.iter().any(|pod| pods::is_ready(pod))
        && !candidates.iter().any(|pod| is_reachable(cx.live, pod))
    {
        let tolerance = if saw_all {
            cx.grace_or_wait()
        } else {
            Tolerance::Unlimited
        };
        assessment = assessment.with(dead_port(port), tolerance);
    }
    let is_own = |pod: &&Arc<Value>| !is_task(pod) && leaving_owner(cx, pod).is_none();
    let own: Vec<_> = pods.iter().filter(is_own).cloned().collect();
    backing::follow(cx, &busy, &own, &mut assessment);
    assessment.timeout_facts =
        Vec::from_iter((!servers.is_empty()).then_some(Fact::NoReadyEndpoint));
    assessment.with(
        Reason::NoEndpoints.because("it has no ready endpoint"),
        Tolerance::Unremarkable,
    )
}

fn selector_text(service: &Value) -> String {
    let labels = service["spec"]["selector"]
        .as_object()
        .into_iter()
        .flatten();
    let labels: Vec<_> = labels
        .map(|(key, value)| format!("{key}={}", value.text()))
        .collect();
    labels.join(",")
}

fn blocked(what: &str, unknown: &Unknown) -> Assessment {
    Assessment {
        status_is_pending: *unknown == Unknown::Loading,
        ..Assessment::waiting("Unknown", "").blocked_by(what, unknown)
    }
}
