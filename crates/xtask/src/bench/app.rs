//! The manifests that are deployed: of every ten objects, a Deployment, its Service and eight ConfigMaps.

use std::fs;
use std::path::Path;

use anyhow::Result;
use moorline_testbed::APP_IMAGE;
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub(super) struct App {
    pub(super) objects: usize,
    /// Only the first Deployment differs between revisions.
    pub(super) revision: u32,
    /// What the containers do; see `docs/testing.md`.
    pub(super) behaviour: &'static str,
}

impl App {
    pub(super) fn deployments(self) -> usize {
        self.objects / 10
    }

    /// Writes a chart whose one template is plain YAML, which Moorline and kubectl read too, and the
    /// same objects as JSON for the floor.
    pub(super) fn write(self, folder: &Path) -> Result<()> {
        let objects: Vec<Value> = (0..self.deployments())
            .flat_map(|index| self.service(index))
            .collect();
        let mut yaml = String::new();
        for object in &objects {
            yaml.push_str("---");
            write_yaml(object, 0, &mut yaml);
            yaml.push('\n');
        }
        fs::create_dir_all(folder.join("chart/templates"))?;
        fs::write(
            folder.join("chart/Chart.yaml"),
            "apiVersion: v2\nname: app\nversion: 1.0.0\n",
        )?;
        fs::write(folder.join(YAML), yaml)?;
        Ok(fs::write(folder.join(JSON), serde_json::to_vec(&objects)?)?)
    }

    fn service(self, index: usize) -> Vec<Value> {
        let name = format!("web-{index}");
        let labels = json!({"app": name});
        let object = |api_version: &str, kind: &str, name: &str, field: &str, body: Value| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": labels}, field: body});
        let container = json!({
            "name": "web",
            "image": APP_IMAGE,
            "args": [self.behaviour],
            "env": [{"name": "REVISION", "value": if index == 0 { self.revision } else { 1 }.to_string()}],
            "ports": [{"containerPort": 8080}],
            "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1},
        });
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        let deployment =
            json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template});
        let service = json!({"selector": labels, "ports": [{"port": 80, "targetPort": 8080}]});
        let settings = (0..8).map(|number| {
            let data = json!({"LOG_LEVEL": "info", "UPSTREAM": format!("http://{name}/{number}"), "WORKERS": "4"});
            object("v1", "ConfigMap", &format!("{name}-settings-{number}"), "data", data)
        });
        settings
            .chain([
                object("v1", "Service", &name, "spec", service),
                object("apps/v1", "Deployment", &name, "spec", deployment),
            ])
            .collect()
    }
}

pub(super) const YAML: &str = "chart/templates/app.yaml";
pub(super) const JSON: &str = "app.json";

/// Block style, as people write it; JSON would spare the tools their YAML parsers.
fn write_yaml(value: &Value, depth: usize, yaml: &mut String) {
    let entries: Vec<(String, &Value)> = match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, child)| (format!("{key}:"), child))
            .collect(),
        Value::Array(items) => items.iter().map(|item| ("-".to_owned(), item)).collect(),
        scalar => return yaml.push_str(&format!(" {scalar}")),
    };
    for (lead, child) in entries {
        yaml.push_str(&format!("\n{}{lead}", "  ".repeat(depth)));
        write_yaml(child, depth + 1, yaml);
    }
}
