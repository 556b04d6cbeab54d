//! Whether each port of a Service leads to a pod.

use std::sync::Arc;

use moorline_json::Value;

use super::backends::workloads_behind;
use crate::assessment::{Assessment, Tolerance};
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::{Problem, Reason, Selector, Unknown};

/// For a Service with `serving` pods. A dead port fails it if this run is the
/// cause, by changing the Service or its pods. One that was dead before leaves it unverified.
pub(super) fn check(
    cx: &mut RuleContext,
    selector: &Selector,
    serving: &[&Value],
    served: Assessment,
) -> Assessment {
    let is_dead = |name: &&str| !serving.iter().any(|pod| has_port(pod, name));
    let dead: Vec<&str> = named_targets(cx.live).filter(is_dead).collect();
    let Some(first) = dead.first() else {
        return served;
    };
    let before = cx.subject.before.as_deref().unwrap_or(&Value::Null);
    let is_our_doing = |name: &&str| {
        let mut former = cx.memory.former_templates.iter();
        former.any(|template| has_port(template, name))
            || cx.subject.has_new("/spec/selector")
            || (cx.subject.has_new("/spec/ports") && named_targets(before).all(|old| old != *name))
    };
    let Some(port) = dead.iter().copied().find(is_our_doing) else {
        return cx.held_back(served, dead_port(first));
    };
    let waiting = Assessment::waiting(
        served.status,
        format!("waiting for a pod with the port {port}"),
    );
    let tolerance = match workloads_behind(cx, selector, true) {
        // A rollout may yet bring pods that have it.
        Ok((found, _))
            if found
                .iter()
                .any(|it| has_port(&it["spec"]["template"], port)) =>
        {
            Tolerance::Unremarkable
        }
        Ok(_) | Err(Unknown::Forbidden(_)) => cx.grace_or_wait(),
        Err(unknown) => return waiting.blocked_by("workloads", &unknown),
    };
    waiting.with(dead_port(port), tolerance)
}

/// A balancer keeps its address while it fails to open a port.
pub(super) fn balancer_error(service: &Value) -> Option<String> {
    let condition = service.condition("LoadBalancerPortsError");
    if condition.is_true() {
        return Some(condition.explanation());
    }
    let addresses = service["status"]["loadBalancer"]["ingress"].items().iter();
    addresses
        .flat_map(|address| address["ports"].items())
        .find_map(|port| {
            let error = port["error"].as_str().filter(|error| !error.is_empty())?;
            Some(format!("{error} on port {}", port["port"]))
        })
}

pub(super) fn has_every_port(service: &Value, slices: &[Arc<Value>]) -> bool {
    let listed = || slices.iter().flat_map(|slice| slice["ports"].items());
    let mut ports = service["spec"]["ports"].items().iter();
    ports.all(|port| listed().any(|listed| listed["name"].text() == port["name"].text()))
}

pub(super) fn dead_port(name: &str) -> Problem {
    Reason::MissingPort
        .because(format!("none of its pods has a port named {name}"))
        .advising("Make targetPort match the name of a container's port, or give a number.")
}

/// Whether any port of the Service leads to the pod.
pub(super) fn is_reachable(service: &Value, pod: &Value) -> bool {
    let ports = service["spec"]["ports"].items();
    let leads_there = |port: &Value| {
        port["targetPort"]
            .as_str()
            .is_none_or(|name| has_port(pod, name))
    };
    ports.is_empty() || ports.iter().any(leads_there)
}

/// A named target port that none of these pods, or pod templates, has.
pub(super) fn missing_port<'a>(service: &'a Value, pods: &[&Value]) -> Option<&'a str> {
    named_targets(service).find(|name| !pods.iter().any(|pod| has_port(pod, name)))
}

fn named_targets(service: &Value) -> impl Iterator<Item = &str> {
    let ports = service["spec"]["ports"].items().iter();
    ports.filter_map(|port| port["targetPort"].as_str())
}

fn has_port(pod: &Value, name: &str) -> bool {
    crate::pods::lasting_containers(pod)
        .flat_map(|container| container["ports"].items())
        .any(|port| port["name"] == name)
}
