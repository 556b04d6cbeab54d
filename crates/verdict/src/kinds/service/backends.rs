//! The workloads and pods behind a Service.

use std::sync::Arc;

use moorline_json::Value;

use crate::context::RuleContext;
use crate::fields::Fields;
use crate::{Found, Requirement, Selector, Unknown};

/// The rarer kinds are listed only if the common ones explain nothing and `thorough` is set.
pub(super) fn workloads_behind(
    cx: &RuleContext,
    selector: &Selector,
    thorough: bool,
) -> Result<(Vec<Arc<Value>>, bool), Unknown> {
    let (common, saw_common) = workloads(cx, selector, &["Deployment", "StatefulSet"])?;
    if !common.is_empty() || !thorough {
        return Ok((common, saw_common));
    }
    let (rare, saw_rare) = workloads(cx, selector, &["DaemonSet", "Job", "CronJob"])?;
    Ok((rare, saw_common && saw_rare))
}

/// The workloads whose pods the selector would match, and whether every kind could be read.
pub(super) fn workloads(
    cx: &RuleContext,
    selector: &Selector,
    kinds: &[&str],
) -> Result<(Vec<Arc<Value>>, bool), Unknown> {
    let lists: Vec<Found> = kinds
        .iter()
        .map(|kind| {
            cx.all_in_namespace(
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
    for (kind, list) in kinds.iter().zip(lists) {
        match list {
            Ok(list) => matching.extend(
                list.into_iter()
                    .filter(|workload| makes_pods_for(selector, workload))
                    .filter(|workload| !is_leaving(cx, kind, workload.name())),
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
    let labels = &spec["template"]["metadata"]["labels"];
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
        let mut labels = labels.as_object().cloned().unwrap_or_default();
        labels.insert(pod_name.to_owned(), name.as_str().into());
        return selector.matches(&Value::Object(labels));
    }
    let index = "apps.kubernetes.io/pod-index";
    if workload["kind"] == "StatefulSet" && selector.0.iter().any(|(key, _)| key == index) {
        let others = selector.0.iter().filter(|(key, _)| key != index);
        return Selector(others.cloned().collect()).matches(labels);
    }
    selector.matches(labels)
}

/// Whether it is right for the workload to have no serving pod.
pub(super) fn is_idle(workload: &Value) -> bool {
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

/// The workload that runs the pod, if this deploy is about to prune it.
pub(super) fn leaving_owner(cx: &RuleContext, pod: &Value) -> Option<String> {
    let owner = &pod["metadata"]["ownerReferences"][0];
    let (kind, name) = (owner["kind"].text(), owner["name"].text());
    let deployment = name
        .strip_suffix(pod.label("pod-template-hash"))
        .and_then(|name| name.strip_suffix('-'))
        .filter(|_| kind == "ReplicaSet");
    let (kind, name) = deployment.map_or((kind, name), |name| ("Deployment", name));
    is_leaving(cx, kind, name).then(|| format!("{kind}/{name}"))
}

fn is_leaving(cx: &RuleContext, kind: &str, name: &str) -> bool {
    let mut leaving = cx.memory.leaving.iter();
    leaving.any(|id| id.kind.is("apps", kind) && id.name == name)
}
