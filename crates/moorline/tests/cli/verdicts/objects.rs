//! Manifests as JSON, so that a test can change any field.

use moorline_testbed::APP_IMAGE;
use serde_json::{Value, json};

pub(super) trait Edit {
    /// Sets the field at a path such as `spec/containers/0/image`. Null removes it.
    fn with(self, path: &str, value: impl Into<Value>) -> Value;
    /// The same, within the spec of a pod or of a workload's pods.
    fn with_pod(self, path: &str, value: impl Into<Value>) -> Value;
    /// The same, within the first container.
    fn with_app(self, path: &str, value: impl Into<Value>) -> Value;
    fn annotated(self, key: &str, value: &str) -> Value;
    fn limited_to(self, duration: &str) -> Value;
}

impl Edit for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Value {
        let (parents, last) = path.rsplit_once('/').unwrap_or(("", path));
        let parent = parents
            .split_terminator('/')
            .fold(&mut self, |parent, key| match key.parse::<usize>() {
                Ok(index) => &mut parent[index],
                Err(_) => &mut parent[key],
            });
        match value.into() {
            Value::Null => drop(parent.as_object_mut().unwrap().remove(last)),
            value => parent[last] = value,
        }
        self
    }

    fn with_pod(self, path: &str, value: impl Into<Value>) -> Value {
        let spec = if self["kind"] == "Pod" {
            "spec"
        } else {
            "spec/template/spec"
        };
        self.with(&format!("{spec}/{path}"), value)
    }

    fn with_app(self, path: &str, value: impl Into<Value>) -> Value {
        self.with_pod(&format!("containers/0/{path}"), value)
    }

    fn annotated(mut self, key: &str, value: &str) -> Value {
        self["metadata"]["annotations"][key] = value.into();
        self
    }

    fn limited_to(self, duration: &str) -> Value {
        self.annotated("moorline.dev/timeout-override", duration)
    }
}

pub(super) fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub(super) fn container(name: &str, args: &[&str]) -> Value {
    json!({"name": name, "image": APP_IMAGE, "args": args})
}

pub(super) fn probe() -> Value {
    json!({"httpGet": {"port": 8080}, "periodSeconds": 1})
}

/// Its pods have the label `app: NAME`, and one container, `app`, with a readiness probe.
pub(super) fn workload(kind: &str, name: &str, args: &[&str]) -> Value {
    let app = container("app", args).with("readinessProbe", probe());
    let spec = json!({
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [app]}},
    });
    object("apps/v1", kind, name).with("spec", spec)
}

pub(super) fn deployment(name: &str, args: &[&str]) -> Value {
    workload("Deployment", name, args)
}

pub(super) fn stateful_set(name: &str, replicas: u32, args: &[&str]) -> Value {
    workload("StatefulSet", name, args).with("spec/replicas", replicas)
}

pub(super) fn pod(name: &str, args: &[&str]) -> Value {
    let spec = json!({"restartPolicy": "Never", "containers": [container("app", args)]});
    object("v1", "Pod", name).with("spec", spec)
}

pub(super) fn job(name: &str, args: &[&str]) -> Value {
    object("batch/v1", "Job", name).with("spec/template/spec", pod(name, args)["spec"].take())
}

pub(super) fn service(name: &str, app: &str) -> Value {
    let spec = json!({"selector": {"app": app}, "ports": [{"name": "main", "port": 8080}]});
    object("v1", "Service", name).with("spec", spec)
}

/// A Service that keeps a deploy waiting until the test gives it an address.
pub(super) fn gate() -> Value {
    let spec = json!({"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{"port": 80}]});
    object("v1", "Service", "gate").with("spec", spec)
}

/// Pods that become ready only when the test admits them.
pub(super) fn gated(workload: Value) -> Value {
    workload.with_pod(
        "readinessGates",
        json!([{"conditionType": "example.com/admitted"}]),
    )
}

pub(super) fn env_from_secret(name: &str) -> Value {
    json!([{"secretRef": {"name": name}}])
}
