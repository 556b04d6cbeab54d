//! Small manifests, each one YAML document that can be concatenated with others. `args` tell the
//! test image how to behave; see `docs/testing.md`.

use moorline_testbed::APP_IMAGE;
use serde_json::json;

pub(crate) fn config_map(name: &str, value: &str) -> String {
    let value = json!(value);
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  key: {value}\n"
    )
}

/// Its pods have the label `app: NAME`, and one container, `app`, with a readiness probe.
pub(crate) fn deployment(name: &str, replicas: u32, args: &[&str]) -> String {
    let args = json!(args);
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  replicas: {replicas}
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      containers:
        - name: app
          image: {APP_IMAGE}
          args: {args}
          readinessProbe: {{httpGet: {{port: 8080}}, periodSeconds: 1}}
"
    )
}

/// Selects the pods of the [`deployment`] of the same name.
pub(crate) fn service(name: &str) -> String {
    format!(
        "---
apiVersion: v1
kind: Service
metadata:
  name: {name}
spec:
  selector: {{app: {name}}}
  ports: [{{port: 8080}}]
"
    )
}

/// A load balancer that holds up the verdict until the test gives it an address.
pub(crate) fn gate() -> String {
    let spec = "{type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}";
    format!("---\napiVersion: v1\nkind: Service\nmetadata:\n  name: gate\nspec: {spec}\n")
}

/// Runs once.
pub(crate) fn pod(name: &str, args: &[&str]) -> String {
    let args = json!(args);
    format!(
        "---
apiVersion: v1
kind: Pod
metadata:
  name: {name}
spec:
  restartPolicy: Never
  containers:
    - name: app
      image: {APP_IMAGE}
      args: {args}
"
    )
}

/// Adds a line such as `labels: {a: b}` to the metadata of one of these manifests.
pub(crate) fn with_metadata(manifest: &str, line: &str) -> String {
    manifest.replacen("\nmetadata:\n", &format!("\nmetadata:\n  {line}\n"), 1)
}
