//! Generated revisions of a small application.

use std::collections::BTreeMap;

use moorline_testbed::{APP_IMAGE, MISSING_IMAGE};
use serde_json::json;

use super::release::{Form, Release};
use crate::support::dice::Dice;
use crate::support::manifests::{config_map, deployment, pod, service, with_metadata};

/// The annotation that says which revision's content an object has.
pub(super) const STAMP: &str = "stamp";

/// Starts every value of a Secret.
pub(super) const MARKER: &str = "MARKER";

/// Is in the name of every hook. None is ever pruned.
pub(super) const HOOK: &str = "hook-";

/// Is in the name of a hook that is deleted once it has passed.
pub(super) const FLEETING: &str = "hook-fleeting-";

/// Someone else's ConfigMap in each namespace, which charts look up.
pub(super) const LANDMARK: &str = "plain";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Defect {
    Crash,
    MissingImage,
    FailedMigration,
    FailedHook,
}

pub(super) struct Revision {
    pub(super) release: Release,
    pub(super) defect: Option<Defect>,
    pub(super) yaml: String,
    pub(super) password: String,
    /// Each object's stamp, by `plural/name@namespace`.
    pub(super) objects: BTreeMap<String, String>,
    stamp: String,
    /// Where objects are being added.
    namespace: String,
}

impl Revision {
    /// One of the release's namespaces gets the defect.
    pub(super) fn generate(
        dice: &mut Dice,
        release: &Release,
        number: usize,
        defect: Option<Defect>,
    ) -> Self {
        let mut revision = Self {
            release: release.clone(),
            defect,
            yaml: String::new(),
            password: format!("{MARKER}-{}{number}-0451", release.prefix),
            objects: BTreeMap::new(),
            stamp: format!("r{number}"),
            namespace: String::new(),
        };
        let broken = dice.pick(&release.namespaces);
        for namespace in &release.namespaces {
            revision.namespace.clone_from(namespace);
            let defect = defect.filter(|_| *namespace == broken);
            revision.add_settings(dice);
            revision.add_workloads(dice, defect);
            revision.add_migration(dice, defect == Some(Defect::FailedMigration));
            revision.add_hook(dice, defect == Some(Defect::FailedHook));
        }
        revision
    }

    fn add_settings(&mut self, dice: &mut Dice) {
        let stamp = self.stamp.clone();
        for name in ["a", "b", "c", "d"] {
            if !dice.one_in(3) {
                let value = dice.pick(&["r0", &stamp]);
                self.add("configmaps", name, value, |name| config_map(name, value));
            }
        }
        // If a failed lookup were taken for an absence, the release would pass without this one.
        let looks_up = self.release.form == Form::Chart && dice.one_in(4);
        let own = format!("only-{stamp}");
        self.add("configmaps", &own, &stamp, |name| match looks_up {
            true => format!(
                "{{{{ if lookup \"v1\" \"ConfigMap\" .Release.Namespace \"{LANDMARK}\" }}}}\n{}{{{{ end }}}}\n",
                config_map(name, &stamp)
            ),
            false => config_map(name, &stamp),
        });

        let name = dice.pick(&["db", &format!("db-{stamp}")]).to_owned();
        let data = format!("stringData:\n  password: {}", self.password);
        self.add("secrets", &name, &stamp, |name| {
            format!("---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\n{data}\n")
        });
    }

    fn add_workloads(&mut self, dice: &mut Dice, defect: Option<Defect>) {
        let (log, stamp) = (self.log(), self.stamp.clone());
        self.add("deployments", "web", &stamp, |name| match defect {
            Some(Defect::Crash) => deployment(name, 1, &[&log, "ready-after=1h", "exit=3"]),
            Some(Defect::MissingImage) => {
                deployment(name, 1, &[&log]).replace(APP_IMAGE, MISSING_IMAGE)
            }
            _ => deployment(name, 1, &[&log, "ready-after=1s"]),
        });
        if dice.one_in(3) {
            self.add("deployments", "worker", "r0", |it| deployment(it, 1, &[]));
        }
        if dice.one_in(2) {
            self.add("services", "web", "r0", service);
        }
    }

    fn add_migration(&mut self, dice: &mut Dice, fails: bool) {
        let (log, stamp) = (self.log(), self.stamp.clone());
        let (name, steps) = (format!("migrate-{stamp}"), steps(&log, fails));
        match if fails { 0 } else { dice.below(5) } {
            0 | 1 => self.add("pods", &name, &stamp, |name| pod(name, &steps)),
            // Under the krane profile such a pod runs with every deploy.
            2 if self.release.form == Form::Plain => self.add("pods", &name, &stamp, |name| {
                pod(name, &steps).replacen("  name:", "  generateName:", 1)
            }),
            3 => self.add("jobs", &name, &stamp, |name| job(name, &steps)),
            _ => {}
        }
    }

    fn add_hook(&mut self, dice: &mut Dice, fails: bool) {
        let is_chart = self.release.form == Form::Chart;
        let events = [
            "pre-install,pre-upgrade",
            "post-install,post-upgrade",
            "sync",
        ];
        let events = dice.pick(&events[..if is_chart { 2 } else { 3 }]);
        if dice.one_in(4) && !fails {
            return;
        }
        let (log, stamp) = (self.log(), self.stamp.clone());
        let (name, policy) = dice.pick(&[
            (format!("{HOOK}{stamp}"), "before-hook-creation"),
            // The Job that an earlier revision left must not pass for this one's.
            (format!("{HOOK}always"), "before-hook-creation"),
            (format!("{FLEETING}{stamp}"), "hook-succeeded"),
        ]);
        let tool = if is_chart { "helm.sh" } else { "moorline.dev" };
        let marks = format!("{tool}/hook: '{events}', {tool}/hook-delete-policy: {policy}");
        let start = self.yaml.len();
        self.add("jobs", &name, &stamp, |name| job(name, &steps(&log, fails)));
        let hook = self.yaml.split_off(start);
        self.yaml += &hook.replacen("annotations: {", &format!("annotations: {{{marks}, "), 1);
    }

    /// Pods print the password, and may still do so when its Secret is on its way out.
    fn log(&self) -> String {
        let (stamp, password) = (&self.stamp, &self.password);
        format!("log={stamp} connects with \u{1b}[1m{password}\u{1b}[0m")
    }

    fn add(&mut self, plural: &str, name: &str, stamp: &str, manifest: impl Fn(&str) -> String) {
        let name = format!("{}{name}", self.release.prefix);
        let line = format!("annotations: {{{STAMP}: {stamp}, declared-as: {name}}}");
        let place = format!("namespace: {}", self.namespace);
        self.yaml += &with_metadata(&with_metadata(&manifest(&name), &line), &place);
        self.objects.insert(
            format!("{plural}/{name}@{}", self.namespace),
            stamp.to_owned(),
        );
    }
}

fn steps(log: &str, fails: bool) -> [&str; 3] {
    [log, "sleep=500ms", if fails { "exit=1" } else { "exit=0" }]
}

fn job(name: &str, args: &[&str]) -> String {
    let container = json!({"name": "app", "image": APP_IMAGE, "args": args});
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    let spec = json!({"backoffLimit": 0, "template": template});
    format!("---\napiVersion: batch/v1\nkind: Job\nmetadata:\n  name: {name}\nspec: {spec}\n")
}
