//! A cluster in which every write works, and a deploy that can be killed between any two writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_json::{Value, json};
use moorline_manifest::{Document, Source};
use moorline_object::{FIELD_MANAGER, Fields, ObjectId, Resource, kinds};
use moorline_plan::prune::{Decision, Found, Unreadable, candidates};
use moorline_plan::record::{Blob, Record};
use moorline_plan::set::{self, Origin, Served};
use moorline_plan::{
    Judged, Ledger, Live, NewRevision, ObjectPlan, Plan, Planner, Progress, Release, Settings,
    Verdicts, WriteResult,
};
use moorline_verdict::Outcome;

pub(crate) const KINDS: usize = 5;
const NAMESPACES: [&str; 3] = ["home", "east", "west"];

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub kind: usize,
    pub namespace: usize,
    pub name: u8,
    pub version: u8,
}

impl Item {
    fn document(&self) -> Document {
        let (name, version) = (format!("n{}", self.name), self.version.to_string());
        let pod = json!({"containers": [{"name": "app", "image": version}]});
        // A run's spec cannot change, so its name does.
        let run = format!("{name}-v{version}");
        let (api_version, kind, (key, name), (field, value)) = match self.kind {
            0 => (
                "v1",
                "ConfigMap",
                ("name", name),
                ("data", json!({"v": version})),
            ),
            1 => (
                "v1",
                "Service",
                ("name", name),
                ("spec", json!({"externalName": version})),
            ),
            2 => (
                "apps/v1",
                "Deployment",
                ("name", name),
                ("spec", json!({"template": {"spec": pod}})),
            ),
            3 => (
                "batch/v1",
                "Job",
                ("name", run),
                ("spec", json!({"template": {"spec": pod}})),
            ),
            _ => ("v1", "Pod", ("generateName", run), ("spec", pod)),
        };
        let metadata = json!({key: name, "namespace": NAMESPACES[self.namespace]});
        Document {
            body: json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, field: value}),
            source: Source::named("set.yaml"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct World {
    pub objects: BTreeMap<ObjectId, Arc<Value>>,
    pub record: Record,
    /// How often each content has been started.
    pub runs: BTreeMap<String, usize>,
    clock: u64,
}

#[derive(Default)]
pub(crate) struct Deploy {
    /// How many writes it makes before it dies, the record's included.
    pub writes: Option<usize>,
    /// Whether its reads before pruning fail.
    pub is_blind: bool,
}

impl Deploy {
    pub(crate) fn killed_after(writes: Option<usize>) -> Self {
        Self {
            writes,
            ..Self::default()
        }
    }
}

fn release() -> Release {
    Release {
        name: "web".into(),
        home: NAMESPACES[0].into(),
        global: false,
        selector: BTreeMap::new(),
    }
}

fn resource_of(body: &Value) -> Resource {
    Resource::regular(body["apiVersion"].text(), body["kind"].text(), true)
}

impl World {
    pub(crate) fn deploy(&mut self, set: &[Item], how: &Deploy) -> Plan {
        let settings = Settings {
            cluster_wide: true,
            ..Settings::default()
        };
        let plan = self.plan(set, &settings);
        self.execute(&plan, &settings, how);
        plan
    }

    /// The objects that a later deploy would not know to be the release's.
    pub(crate) fn unrecorded(&self) -> Vec<ObjectId> {
        let release = release();
        let is_held = |id: &ObjectId, live: &Value| {
            let label = release.label(id.namespace.as_deref());
            let mut held = self.record.objects.iter();
            held.any(|held| held.id(&release) == *id && held.is(live, &label))
        };
        let lost = self.objects.iter().filter(|(id, live)| !is_held(id, live));
        lost.map(|(id, _)| id.clone()).collect()
    }

    /// With copies, labels and all.
    pub(crate) fn replace_all_by_strangers(&mut self) {
        for live in self.objects.values_mut() {
            Arc::make_mut(live)["metadata"]["uid"] = json!(format!("not-{}", live.uid()));
        }
    }

    fn plan(&self, set: &[Item], settings: &Settings) -> Plan {
        let release = &release();
        let documents = set.iter().map(Item::document).collect();
        let served = |body: &Value| {
            Ok(Arc::new(Served {
                resource: resource_of(body),
                crd: None,
                pending: false,
            }))
        };
        let declaration = set::declare(release, settings, documents, Origin::Files, served);
        assert!(declaration.faults.is_empty(), "{:?}", declaration.faults);
        let planner = Planner {
            settings,
            release,
            record: &self.record,
            replaying: false,
        };
        let objects = planner.name(declaration.objects, |_, _| format!("{:05}", self.clock));
        let live = Live {
            objects: self.objects.clone(),
            ..Live::default()
        };
        let (objects, faults) = planner.plan(objects, &live);
        assert!(faults.is_empty(), "{faults:?}");
        Plan {
            departures: candidates(release, &self.record, &objects, Vec::new()),
            content: Plan::content_of(objects.iter().map(|it| &it.declared), None),
            objects,
            ..Plan::default()
        }
    }

    /// `None` if it was killed.
    fn execute(&mut self, plan: &Plan, settings: &Settings, how: &Deploy) -> Option<()> {
        let mut lives = 0..how.writes.unwrap_or(usize::MAX);
        let (mut progress, mut verdicts) = (Progress::default(), Verdicts::default());
        let mut ledger = Ledger::new(settings, &release(), &self.record, plan);
        let revision = (!ledger.is_repeat()).then(|| NewRevision {
            started: 0,
            by: String::new(),
            source: None,
            commit: None,
            message: None,
            rollback_to: None,
            manifests: Blob {
                name: String::new(),
                parts: 0,
                digest: String::new(),
            },
            base: None,
            chart: None,
        });
        lives.next()?;
        self.record = ledger.intent(&self.record, &progress, revision, Vec::new());
        for turn in plan.turns() {
            for object in plan.turn(turn) {
                if object.writes() {
                    lives.next()?;
                    let result = WriteResult::Written {
                        object: self.write(object),
                        fields_taken: Vec::new(),
                    };
                    progress.writes.insert(object.id().clone(), result);
                }
                let passed = Judged {
                    outcome: Outcome::Passed,
                    is_complete: true,
                };
                verdicts.0.insert(object.id().clone(), passed);
            }
            lives.next()?;
            self.record = ledger.checkpoint(&self.record, &progress, &verdicts);
        }
        let decision = self.decide(plan, settings, how.is_blind);
        let mut pruned = Vec::new();
        for doomed in &decision.doomed {
            lives.next()?;
            self.objects.remove(&doomed.candidate.id);
            pruned.push(doomed.candidate.id.clone());
        }
        ledger.note_pruning(&decision, &pruned);
        lives.next()?;
        (self.record, _) = ledger.result(&self.record, &progress, &verdicts, verdicts.sum(false));
        Some(())
    }

    fn write(&mut self, object: &ObjectPlan) -> Arc<Value> {
        self.clock += 1;
        let existing = self.objects.get(object.id());
        if existing.is_none() && kinds::runs_once(&object.id().kind) {
            *self
                .runs
                .entry(object.declared.content.clone())
                .or_default() += 1;
        }
        let mut body = object.body();
        body["metadata"]["uid"] =
            json!(existing.map_or(self.clock.to_string(), |live| live.uid().to_owned()));
        body["metadata"]["managedFields"] = json!([
            {"manager": FIELD_MANAGER, "operation": "Apply", "time": self.clock.to_string(), "fieldsV1": {"f:spec": {}}}
        ]);
        let body = Arc::new(body);
        self.objects.insert(object.id().clone(), body.clone());
        body
    }

    fn decide(&self, plan: &Plan, settings: &Settings, is_blind: bool) -> Decision {
        let read = |id: &ObjectId| match is_blind {
            true => Err(Unreadable {
                is_forbidden: false,
                message: "no answer".into(),
            }),
            false => Ok(self.objects.get(id).map(|live| Found {
                resource: resource_of(live),
                live: live.clone(),
                crd: None,
            })),
        };
        let found = plan
            .departures
            .iter()
            .map(|departure| (departure, read(&departure.id)));
        Decision::new(&release(), settings, &plan.objects, found.collect())
    }
}
