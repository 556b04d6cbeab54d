//! `--chart`, with both major versions of Helm.

mod chance;
mod definitions;
mod hooks;
mod rendering;
mod sources;
mod takeover;
mod unread_apis;

use std::path::PathBuf;
use std::process::Command;

use moorline_testbed::programs;

pub(super) use self::sources::serve;
use super::{Findings, items, text};
use crate::support::{Launch, Project, Run};

/// A project with the chart `shop`, and a `helm`.
struct Shop {
    project: Project<'static>,
    helm: PathBuf,
}

fn with_each_helm(hint: &str, test: impl Fn(&Shop) + Sync) {
    std::thread::scope(|scope| {
        for helm in [programs::helm_3(), programs::helm()] {
            scope.spawn(|| test(&Shop::with(hint, helm.unwrap())));
        }
    });
}

impl Shop {
    fn new(hint: &str) -> Self {
        Self::with(hint, programs::helm().unwrap())
    }

    fn with(hint: &str, helm: PathBuf) -> Self {
        let project = Project::new(hint);
        project.write(
            "shop/Chart.yaml",
            "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
        );
        Self { project, helm }
    }

    fn template(&self, name: &str, text: impl AsRef<[u8]>) -> &Self {
        self.project.write(&format!("shop/templates/{name}"), text);
        self
    }

    fn with_helm(&self, mut command: Command) -> Command {
        command
            .env("PATH", self.helm.parent().unwrap())
            .env("HOME", self.project.path("home"));
        command
    }

    fn command(&self, line: &str) -> Command {
        self.with_helm(self.project.moorline(line))
    }

    fn deploy(&self, flags: &str) -> Run {
        self.command(&format!("deploy NS CTX --chart shop --output json {flags}"))
            .run()
    }

    fn plan(&self, flags: &str) -> Run {
        self.command(&format!("plan NS CTX --chart shop {flags}"))
            .run()
    }

    fn helm(&self, line: &str) -> Run {
        self.with_helm(self.project.command(&self.helm, &format!("{line} -n NS")))
            .run()
    }

    /// The one value of a ConfigMap.
    #[track_caller]
    fn value(&self, name: &str) -> String {
        text(
            &self
                .project
                .get("v1", &format!("configmaps/{name}"))
                .unwrap()["data"]["key"],
        )
    }
}

impl std::ops::Deref for Shop {
    type Target = Project<'static>;

    fn deref(&self) -> &Self::Target {
        &self.project
    }
}

/// A ConfigMap whose one value is this template.
fn printing(name: &str, template: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  key: '{template}'\n"
    )
}

/// `settings` are such as `weight: "1", delete-policy: hook-failed`.
fn hook(manifest: &str, events: &str, settings: &[&str]) -> String {
    let settings = String::from_iter(settings.iter().map(|it| format!(", helm.sh/hook-{it}")));
    let line = format!("annotations: {{helm.sh/hook: '{events}'{settings}}}");
    crate::support::manifests::with_metadata(manifest, &line)
}

/// Each as `pre-install Job/migrate`.
pub(super) fn hooks_of(run: &Run) -> Vec<String> {
    let objects = items(&run.json()["objects"]).into_iter();
    let hooks = objects.filter(|it| it["hook"].is_string());
    hooks
        .map(|it| format!("{} {}", text(&it["hook"]), super::id(&it)))
        .collect()
}

#[track_caller]
fn assert_idle(run: &Run, revision: u64) {
    assert_eq!(run.exits(0).written(), super::NONE, "{run}");
    assert_eq!(run.json()["revision"], revision, "{run}");
}
