//! The format of the files in `fixtures/`: timelines of one object, `it`, under both profiles.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use moorline_json::{Value, json};
use moorline_verdict::{Jobs, Policy, Subject, Write};
use serde::Deserialize;

use crate::world::{World, apply, id_of, yaml};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    pub name: String,
    #[serde(default)]
    unchanged: bool,
    /// How the manifest and the reply to the write differ from `it` at the first step.
    #[serde(default)]
    manifest: Value,
    #[serde(default)]
    written: Value,
    /// How the object differed before the write, if it was there.
    before: Option<Value>,
    /// The annotations of the CRD, for a custom resource.
    crd: Option<Value>,
    /// What the CRD says of version `v1`.
    version: Option<Value>,
    #[serde(default)]
    no_status: bool,
    #[serde(default)]
    replaced_pods: Vec<String>,
    stable_for: Option<u64>,
    grace: Option<u64>,
    #[serde(default)]
    jobs_started: bool,
    pub steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    /// In seconds since the write.
    #[serde(default)]
    pub at: u64,
    #[serde(default)]
    pub set: BTreeMap<String, Value>,
    #[serde(default)]
    pub unknown: BTreeMap<String, String>,
    pub both: Option<Expectation>,
    pub default: Option<Expectation>,
    pub krane: Option<Expectation>,
}

/// `outcome`, `status`, `reason`, `limit` and the lists must be equal; other texts must be contained.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Expectation {
    #[serde(rename = "is")]
    pub outcome: String,
    pub status: Option<String>,
    pub summary: Option<String>,
    pub limit: Option<String>,
    pub problems: Option<usize>,
    /// This and the next four are of the first problem.
    pub reason: Option<String>,
    pub cause: Option<String>,
    pub pods: Option<Vec<String>>,
    pub node: Option<String>,
    /// `pod/container`, followed by ` (previous)` for the run before the present one.
    pub log: Option<String>,
    pub note: Option<String>,
    pub notes: Option<usize>,
    /// Sought in the debug form of the facts.
    pub fact: Option<String>,
    pub events: Option<Vec<String>>,
    /// Every kind that has been queried so far.
    pub asked: Option<Vec<String>>,
}

pub(crate) fn load(file: &str) -> Vec<Case> {
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/verdict/fixtures/{file}.yaml"));
    yaml(&std::fs::read_to_string(path).unwrap())
}

impl Case {
    /// The defaults, then the flags that give krane's own verdicts.
    pub(crate) fn policies(&self) -> [Policy; 2] {
        let krane = Policy {
            failure_grace: Duration::ZERO,
            ..Policy::krane().lenient()
        };
        [Policy::default(), krane].map(|policy| Policy {
            stable_for: self
                .stable_for
                .map(Duration::from_secs)
                .or(policy.stable_for),
            failure_grace: self.grace.map_or(policy.failure_grace, Duration::from_secs),
            jobs: if self.jobs_started {
                Jobs::Started
            } else {
                policy.jobs
            },
            ..policy
        })
    }

    pub(crate) fn subject(&self) -> Subject {
        let mut world = World::default();
        self.steps[0].apply_to(&mut world);
        let variant = |recipe: &Value| {
            let mut object = Value::clone(&world.objects["it"]);
            apply(&mut object, recipe);
            Arc::new(object)
        };
        Subject {
            id: id_of(&world.objects["it"]),
            manifest: variant(&self.manifest),
            written: variant(&self.written),
            write: if self.unchanged {
                Write::Unchanged
            } else {
                Write::Changed
            },
            before: self.before.as_ref().map(variant),
            crd: self.crd.as_ref().map(|annotations| {
                let mut version = self.version.clone();
                version.iter_mut().for_each(|it| it["name"] = "v1".into());
                Arc::new(json!({"metadata": {"annotations": annotations}, "spec": {"versions": [version]}}))
            }),
            has_status: !self.no_status,
            custom: self.crd.is_some(),
            replaced_pods: self.replaced_pods.clone(),
        }
    }
}

impl Step {
    /// Every timeline starts with one ready node.
    pub(crate) fn apply_to(&self, world: &mut World) {
        if world.objects.is_empty() {
            world.set("node-1", &"node".into(), 0);
        }
        self.set
            .iter()
            .for_each(|(key, recipe)| world.set(key, recipe, self.at));
        world.unknown.extend(self.unknown.clone());
    }
}
