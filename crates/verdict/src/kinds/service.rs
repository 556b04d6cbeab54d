//! A Service passes when it leads somewhere, or is not meant to.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Rule;
use crate::assessment::{Assessment, Tolerance};
use crate::fields::Fields;
use crate::look::Look;
use crate::pods::{self, backing};
use crate::{Filter, Found, Problem, Requirement, Selector, Unknown, Write, annotations, events};

pub(super) const RULE: Rule = Rule {
    absent: "Not found",
    timeout_advice: "This service does not seem to select any pods, which usually means that its spec.selector is wrong.",
    ..Rule::new("", "Service", 420, assess)
};

const NEEDS_NONE: &str = "Doesn't require any endpoints";
const SELECTS_SOME: &str = "Selects at least 1 pod";
const SELECTS_NONE: &str = "Selects 0 pods";

fn assess(look: &mut Look) -> Assessment {
    let manifest = &look.subject.manifest;
    let selector = Selector::from_map(&manifest["spec"]["selector"]);
    let is_balancer = manifest["spec"]["type"] == "LoadBalancer";
    if is_balancer
        && look.live["status"]["loadBalancer"]["ingress"]
            .items()
            .is_empty()
    {
        let status = "LoadBalancer IP address is not provisioned yet";
        let problem = Problem::new("NoAddress", "no load balancer has been provisioned for it");
        let is_slow = look.has_lasted("no address", events::PATIENCE * 10);
        let waiting = Assessment {
            krane_timeout: Some(status.to_owned()),
            ..Assessment::waiting(status, "waiting for a load balancer")
        };
        return waiting.with(
            problem,
            if is_slow {
                Tolerance::Unlimited
            } else {
                Tolerance::Unremarkable
            },
        );
    }
    let is_exempt = annotations::get(manifest, "skip-endpoint-validation") == Some("true");
    if is_exempt || manifest["spec"]["type"] == "ExternalName" || selector.0.is_empty() {
        return Assessment::passed(NEEDS_NONE, "needs no endpoints");
    }
    if look.fails_on_any() {
        return by_endpoints(look, &selector);
    }
    let assessment = by_any_pod(look, &selector);
    if is_balancer && !assessment.status_is_pending {
        return Assessment::passed(assessment.status, "has an address");
    }
    assessment
}

fn by_any_pod(look: &mut Look, selector: &Selector) -> Assessment {
    let pods = match look.pods(selector) {
        Ok(pods) => pods,
        Err(Unknown::Forbidden(_)) => return by_endpoints(look, selector),
        Err(unknown) => return blocked("pods", &unknown),
    };
    if pods.iter().any(|pod| !pod.is_terminating()) {
        return Assessment::passed(SELECTS_SOME, "selects pods");
    }
    match workloads(look, selector, &["Deployment", "StatefulSet"]) {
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

fn by_endpoints(look: &mut Look, selector: &Selector) -> Assessment {
    let ours = Selector::from_map(&json!({"kubernetes.io/service-name": look.live.name()}));
    let slices = look.find("discovery.k8s.io", "EndpointSlice", Filter::Labels(ours));
    let targets = slices
        .as_ref()
        .map(|slices| ready_targets(look.live, slices));
    let has_targets = targets.as_ref().is_ok_and(|targets| !targets.is_empty());
    let served = Assessment::passed(SELECTS_SOME, "has ready endpoints");
    if look.subject.write == Write::Unchanged && has_targets && look.memory.pods.is_empty() {
        return served;
    }
    // The slices of a Service that has just changed may still list the pods of its old selector.
    let pods = (look.subject.write == Write::Changed || targets != Err(&Unknown::Loading))
        .then(|| look.pods(selector));
    let pods = match (&targets, pods.unwrap_or(Err(Unknown::Loading))) {
        (Err(unknown @ (Unknown::Loading | Unknown::Unreadable(_))), _) => {
            return blocked("its endpoints", unknown);
        }
        (Err(_), Err(Unknown::Forbidden(_))) => {
            let problem = Problem::new(
                "Unverified",
                "neither its endpoints nor its pods may be read",
            );
            return look.held_back(
                Assessment::waiting("Unknown", "cannot see its endpoints"),
                problem,
            );
        }
        (Ok(_), Err(Unknown::Forbidden(_))) if has_targets => return served,
        (Ok(_), Err(Unknown::Forbidden(_))) => Vec::new(),
        (_, Err(unknown)) => return blocked("pods", &unknown),
        (_, Ok(pods)) => pods,
    };
    let takes_unready = look.live["spec"]["publishNotReadyAddresses"] == true;
    if targets.is_err() {
        look.note("EndpointSlices may not be read, so it is judged by its pods");
    }
    let serves = |pod: &Value| match &targets {
        Ok(targets) => targets.contains(&pod.name()),
        Err(_) => pods::is_ready(pod) || (takes_unready && pod["status"]["podIP"].is_string()),
    };
    // A crash loop is an endpoint for an instant at each restart, which must not renew the grace.
    let is_served = |look: &Look| {
        pods.iter()
            .any(|pod| serves(pod) && !pods::is_on_probation(look, pod))
    };
    if is_served(look) {
        return served;
    }
    let waiting = unserved(look, selector, &pods);
    if is_served(look) { served } else { waiting }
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

fn unserved(look: &mut Look, selector: &Selector, pods: &[Arc<Value>]) -> Assessment {
    let is_task = |pod: &Value| pod["metadata"]["ownerReferences"][0]["kind"] == "Job";
    let servers: Vec<_> = pods
        .iter()
        .filter(|pod| !pod.is_terminating() && !pods::is_finished(pod) && !is_task(pod))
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
    let is_lasting = look.has_lasted("unserved", events::PATIENCE);
    let (behind, saw_all) = if servers.is_empty() || is_lasting {
        match workloads_behind(
            look,
            selector,
            is_lasting || look.subject.write == Write::Unchanged || !pods.is_empty(),
        ) {
            Ok(found) => found,
            Err(unknown) => return assessment.blocked_by("workloads", &unknown),
        }
    } else {
        (Vec::new(), false)
    };
    if servers.is_empty() && !behind.is_empty() && behind.iter().all(|workload| is_idle(workload)) {
        look.note(
            "it has no endpoints, since what it selects is scaled to zero or runs only as a Job",
        );
        return Assessment::passed(NEEDS_NONE, "needs no endpoints now");
    }
    if servers.is_empty() && behind.is_empty() && is_lasting {
        let problem = Problem::new("NoEndpoints", "its selector matches no running pod and no workload")
            .advising("Correct spec.selector, or annotate it with moorline.dev/skip-endpoint-validation: \"true\".");
        return assessment.with(
            problem,
            if saw_all {
                look.grace_or_wait()
            } else {
                Tolerance::Unlimited
            },
        );
    }
    if let Some(port) = missing_port(look.live, &servers) {
        let problem = Problem::new(
            "NoEndpoints",
            format!("none of its pods has a port named {port}"),
        );
        assessment = assessment.with(problem, Tolerance::Unlimited);
    }
    let busy: Vec<_> = behind
        .into_iter()
        .filter(|workload| !is_idle(workload))
        .collect();
    let own: Vec<_> = pods.iter().filter(|pod| !is_task(pod)).cloned().collect();
    backing::follow(look, &busy, &own, &mut assessment);
    assessment.krane_timeout = (!servers.is_empty())
        .then(|| "None of the pods that this service selects is a ready endpoint.".to_owned());
    assessment.with(
        Problem::new("NoEndpoints", "it has no ready endpoint"),
        Tolerance::Unremarkable,
    )
}

fn missing_port<'a>(service: &'a Value, pods: &[Arc<Value>]) -> Option<&'a str> {
    let offered: Vec<_> = pods
        .iter()
        .flat_map(|pod| pod["spec"]["containers"].items())
        .flat_map(|container| container["ports"].items())
        .collect();
    let mut wanted = service["spec"]["ports"]
        .items()
        .iter()
        .filter_map(|port| port["targetPort"].as_str());
    wanted.find(|name| {
        pods.iter().any(|pod| pods::is_ready(pod))
            && offered.iter().all(|port| port["name"] != *name)
    })
}

/// The rarer kinds are listed only if the common ones explain nothing and `thorough` is set.
fn workloads_behind(
    look: &Look,
    selector: &Selector,
    thorough: bool,
) -> Result<(Vec<Arc<Value>>, bool), Unknown> {
    let (common, saw_common) = workloads(look, selector, &["Deployment", "StatefulSet"])?;
    if !common.is_empty() || !thorough {
        return Ok((common, saw_common));
    }
    let (rare, saw_rare) = workloads(look, selector, &["DaemonSet", "Job", "CronJob"])?;
    Ok((rare, saw_common && saw_rare))
}

/// The workloads whose pods the selector would match, and whether every kind could be read.
fn workloads(
    look: &Look,
    selector: &Selector,
    kinds: &[&str],
) -> Result<(Vec<Arc<Value>>, bool), Unknown> {
    let lists: Vec<Found> = kinds
        .iter()
        .map(|kind| {
            look.all_in_namespace(
                if kind.ends_with("Job") {
                    "batch"
                } else {
                    "apps"
                },
                kind,
            )
        })
        .collect();
    let (mut matching, mut saw_all) = (Vec::new(), true);
    for list in lists {
        match list {
            Ok(list) => matching.extend(
                list.into_iter()
                    .filter(|workload| makes_pods_for(selector, workload)),
            ),
            Err(Unknown::Forbidden(_)) => saw_all = false,
            Err(unknown) => return Err(unknown),
        }
    }
    Ok((matching, saw_all))
}

fn makes_pods_for(selector: &Selector, workload: &Value) -> bool {
    let spec = workload["spec"]
        .get("jobTemplate")
        .map_or(&workload["spec"], |job| &job["spec"]);
    let mut labels = spec["template"]["metadata"]["labels"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    // A Service may pick out one pod of a StatefulSet by the label that the controller adds.
    let pod_name = "statefulset.kubernetes.io/pod-name";
    let wanted = selector
        .0
        .iter()
        .find_map(|(key, requirement)| match requirement {
            Requirement::In(names) if key == pod_name => names.first(),
            _ => None,
        });
    if let Some(name) = wanted.filter(|name| {
        name.rsplit_once('-')
            .is_some_and(|(set, _)| set == workload.name())
    }) {
        labels.insert(pod_name.to_owned(), name.as_str().into());
    }
    selector.matches(&Value::Object(labels))
}

/// Whether it is right for the workload to have no serving pod.
fn is_idle(workload: &Value) -> bool {
    match workload["kind"].text() {
        "Job" | "CronJob" => true,
        "DaemonSet" => {
            workload.is_current() && workload["status"]["desiredNumberScheduled"].count() == 0
        }
        _ => {
            workload.desired_replicas() == 0
                || (workload["spec"]["paused"] == true
                    && workload.is_current()
                    && workload["status"]["replicas"].count() == 0)
        }
    }
}

fn blocked(what: &str, unknown: &Unknown) -> Assessment {
    Assessment {
        status_is_pending: *unknown == Unknown::Loading,
        ..Assessment::waiting("Unknown", "").blocked_by(what, unknown)
    }
}
