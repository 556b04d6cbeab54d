//! An Ingress passes when its backends exist. Many controllers never publish an address.

use std::collections::BTreeSet;

use moorline_json::Value;

use super::{Rule, existence};
use crate::assessment::Assessment;
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::supersession::RELEASE_LABEL;
use crate::{Filter, Outcome, Reason, Unknown};

pub(super) const RULE: Rule = Rule::new("networking.k8s.io", "Ingress", 30, assess);

/// AWS's load balancer controller takes such a backend from an annotation.
const NO_SERVICE: &str = "use-annotation";

fn assess(cx: &mut RuleContext) -> Assessment {
    let mut assessment = existence::created(cx);
    if !cx.policy.checks.backends {
        return assessment;
    }
    let subject = cx.subject;
    let answers: Vec<_> = backends(&subject.manifest)
        .map(|backend| {
            let name = Filter::Name(backend["name"].text().to_owned());
            (backend, cx.find("", "Service", name))
        })
        .collect();
    let (mut doubts, mut dead_ports) = (BTreeSet::new(), BTreeSet::new());
    for (backend, found) in answers {
        let (name, port) = (backend["name"].text(), &backend["port"]);
        match found.as_ref().map(|found| found.first()) {
            Err(Unknown::Forbidden(_)) => {
                cx.note("Services may not be read, so its backends are not checked");
            }
            Err(unknown) => return assessment.blocked_by("its backends", unknown),
            Ok(None) => drop(doubts.insert(format!("its backend Service/{name} does not exist"))),
            Ok(Some(service)) if has_port(service, port) => {}
            Ok(Some(service)) => {
                let port = port["name"]
                    .as_str()
                    .map_or(port["number"].to_string(), String::from);
                // Another release may be about to add the port.
                let is_ours = service.label(RELEASE_LABEL) == cx.live.label(RELEASE_LABEL);
                let list = if is_ours {
                    &mut dead_ports
                } else {
                    &mut doubts
                };
                list.insert(format!("its backend Service/{name} has no port {port}"));
            }
        }
    }
    for cause in dead_ports {
        let problem = Reason::MissingPort
            .because(cause)
            .advising("Make the backend's port one of the Service's ports, by name or number.");
        assessment = assessment.spoilt_by(problem, cx.grace_or_wait());
        "a backend leads nowhere".clone_into(&mut assessment.summary);
    }
    if assessment.outcome == Outcome::Passed {
        for cause in doubts.into_iter().rev() {
            assessment = cx.held_back(assessment, Reason::MissingBackend.because(cause));
            "a backend is missing".clone_into(&mut assessment.summary);
        }
    }
    assessment
}

fn backends(ingress: &Value) -> impl Iterator<Item = &Value> {
    let rules = ingress["spec"]["rules"].items().iter();
    rules
        .flat_map(|rule| rule["http"]["paths"].items())
        .map(|path| &path["backend"])
        .chain([&ingress["spec"]["defaultBackend"]])
        .map(|backend| &backend["service"])
        .filter(|service| service["name"].is_string() && service["port"]["name"] != NO_SERVICE)
}

fn has_port(service: &Value, wanted: &Value) -> bool {
    let fits = |port: &Value| match wanted["name"].text() {
        "" => port["port"] == wanted["number"],
        name => port["name"] == name,
    };
    service["spec"]["type"] == "ExternalName" || service["spec"]["ports"].items().iter().any(fits)
}
