//! Pods for tests.

use moorline_testbed::{APP_IMAGE, Cluster, Namespace};
use serde_json::{Value, json};

pub(crate) fn container(arguments: &[&str]) -> Value {
    json!({"name": "app", "image": APP_IMAGE, "args": arguments})
}

/// Creates a pod and gives its path.
pub(crate) fn start(cluster: &Cluster, namespace: &Namespace, name: &str, spec: Value) -> String {
    cluster.create(
        &namespace.path("v1", "pods"),
        &json!({"metadata": {"name": name}, "spec": spec}),
    );
    namespace.path("v1", &format!("pods/{name}"))
}

pub(crate) fn app(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

pub(crate) fn waits_for(reason: &str) -> impl Fn(&Value) -> bool {
    move |pod| app(pod)["state"]["waiting"]["reason"] == reason
}

pub(crate) fn has_phase(phase: &str) -> impl Fn(&Value) -> bool {
    move |pod| pod["status"]["phase"] == phase
}

pub(crate) fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// Waits for an event with this reason, and gives its message.
pub(crate) fn event(cluster: &Cluster, namespace: &Namespace, pod: &str, reason: &str) -> String {
    let path = namespace.path(
        "v1",
        &format!("events?fieldSelector=involvedObject.name={pod},reason={reason}"),
    );
    let events = cluster.wait_until(&path, |events| events["items"][0].is_object());
    events["items"][0]["message"].as_str().unwrap().to_owned()
}

pub(crate) fn log(cluster: &Cluster, pod: &str, query: &str) -> String {
    cluster
        .request(
            "GET",
            &format!("{pod}/log?{query}"),
            "application/json",
            &Value::Null,
        )
        .text()
}
