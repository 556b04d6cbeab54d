//! The promised format, which `schemas/` describes. These structs stand apart from the engine's
//! types so that no refactoring can change it. Fields may be added, never changed or removed.

use moorline_json::Value;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Document<'a, B> {
    #[serde(flatten)]
    pub head: Head<'a>,
    #[serde(flatten)]
    pub body: B,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Head<'a> {
    pub version: u32,
    pub command: &'a str,
    pub exit_code: u8,
    pub context: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub release: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Run<'a> {
    pub outcome: &'static str,
    pub revision: Option<u64>,
    pub duration_seconds: f64,
    pub faults: Vec<Fault<'a>>,
    pub warnings: Vec<Warning<'a>>,
    pub objects: Vec<Object<'a>>,
    pub pruned: Vec<Id<'a>>,
    pub kept: Vec<Kept<'a>>,
    pub leftovers: Vec<Id<'a>>,
    pub rollback: Option<Box<Run<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<&'a str>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Plan<'a> {
    pub outcome: &'static str,
    pub faults: Vec<Fault<'a>>,
    pub warnings: Vec<Warning<'a>>,
    pub objects: Vec<PlannedObject<'a>>,
    pub hooks: Vec<PlannedHook<'a>>,
    pub random_fields: Vec<RandomField<'a>>,
    pub placed_units: Vec<PlacedUnit<'a>>,
    pub prunes: Vec<Id<'a>>,
    pub kept: Vec<Kept<'a>>,
    pub leftovers: Vec<Id<'a>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Project<'a> {
    pub action: Option<&'static str>,
    pub project: Option<&'a str>,
    pub environment: Option<&'a str>,
    pub outcome: &'static str,
    pub duration_seconds: f64,
    pub faults: Vec<Fault<'a>>,
    pub cluster: Option<Cluster<'a>>,
    pub releases: Vec<Member<'a>>,
}

#[derive(Serialize)]
pub(super) struct Cluster<'a> {
    pub name: &'a str,
    pub changes: bool,
    pub steps: Vec<Step<'a>>,
}

#[derive(Serialize)]
pub(super) struct Step<'a> {
    pub host: Option<&'a str>,
    pub step: &'a str,
}

#[derive(Serialize)]
pub(super) struct Member<'a> {
    pub name: &'a str,
    pub namespace: Option<&'a str>,
    pub context: Option<&'a str>,
    pub outcome: String,
    pub reason: Option<&'a str>,
    pub run: Option<Run<'a>>,
    pub plan: Option<Plan<'a>>,
}

#[derive(Serialize)]
pub(super) struct PlacedUnit<'a> {
    pub unit: &'a str,
    pub node: Option<&'a str>,
    pub from: Option<&'a str>,
}

#[derive(Serialize)]
pub(super) struct History<'a> {
    pub outcome: &'static str,
    pub faults: Vec<Fault<'a>>,
    pub revisions: Vec<Revision<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifests: Option<&'a [Value]>,
}

#[derive(Serialize)]
pub(super) struct List<'a> {
    pub outcome: &'static str,
    pub faults: Vec<Fault<'a>>,
    pub releases: Vec<Release<'a>>,
}

#[derive(Serialize)]
pub(super) struct Release<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub global: bool,
    pub revision: Option<u64>,
    pub outcome: Option<&'static str>,
    pub source: Option<&'a str>,
    pub started: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Id<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub namespace: Option<&'a str>,
}

#[derive(Serialize)]
pub(super) struct Source<'a> {
    pub file: &'a str,
    pub line: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct Fault<'a> {
    pub class: &'static str,
    pub object: Option<Id<'a>>,
    pub source: Option<Source<'a>>,
    pub message: &'a str,
    pub advice: Option<&'a str>,
}

#[derive(Serialize)]
pub(super) struct Warning<'a> {
    pub manifest: Option<&'a str>,
    pub message: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Object<'a> {
    #[serde(flatten)]
    pub id: Id<'a>,
    pub source: Option<Source<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<&'static str>,
    pub action: &'static str,
    pub write: &'static str,
    pub verdict: Option<&'static str>,
    pub summary: Option<&'a str>,
    pub elapsed_seconds: f64,
    pub cut_off_by_global_timeout: bool,
    pub problems: Vec<Problem<'a>>,
    pub notes: &'a [String],
    pub events: Vec<Event<'a>>,
    pub logs: Vec<Log<'a>>,
    pub takeover: Option<Takeover<'a>>,
    pub drift: Option<Drift<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Problem<'a> {
    pub reason: &'a str,
    pub cause: &'a str,
    pub advice: Option<&'a str>,
    pub pods: &'a [String],
    pub node: Option<&'a str>,
    pub container: Option<&'a str>,
    pub exit_code: Option<i64>,
    pub restarts: Option<i64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub journal: &'a [String],
}

#[derive(Serialize)]
pub(super) struct Event<'a> {
    pub about: Id<'a>,
    pub warning: bool,
    pub reason: &'a str,
    pub message: &'a str,
    pub count: i64,
}

#[derive(Serialize)]
pub(super) struct Log<'a> {
    pub pod: &'a str,
    pub container: &'a str,
    pub previous: bool,
    pub lines: &'a [String],
    pub error: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Takeover<'a> {
    pub object_from: Option<&'a str>,
    pub fields: Vec<TakenFields<'a>>,
}

#[derive(Serialize)]
pub(super) struct TakenFields<'a> {
    pub manager: &'a str,
    pub paths: &'a [String],
}

#[derive(Serialize)]
pub(super) struct Drift<'a> {
    pub change: &'static str,
    pub by: &'a [String],
    pub fields: &'a [String],
}

#[derive(Serialize)]
pub(super) struct Kept<'a> {
    #[serde(flatten)]
    pub id: Id<'a>,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PlannedObject<'a> {
    #[serde(flatten)]
    pub id: Id<'a>,
    pub source: Option<Source<'a>>,
    pub action: &'static str,
    pub restarts: bool,
    pub changes: Vec<Change<'a>>,
    pub takeover: Option<Takeover<'a>>,
    pub checked_after: Vec<Id<'a>>,
    pub displaces: Vec<Id<'a>>,
    pub wave: i64,
    pub depth: usize,
}

#[derive(Serialize)]
pub(super) struct PlannedHook<'a> {
    #[serde(flatten)]
    pub id: Id<'a>,
    pub source: Source<'a>,
    pub event: &'static str,
}

#[derive(Serialize)]
pub(super) struct RandomField<'a> {
    #[serde(flatten)]
    pub id: Id<'a>,
    pub path: &'a str,
    pub kept: bool,
}

#[derive(Serialize)]
pub(super) struct Change<'a> {
    pub path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<&'a Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Revision<'a> {
    pub number: u64,
    pub started: String,
    pub by: &'a str,
    pub outcome: Option<&'static str>,
    pub objects: usize,
    pub rollback_to: Option<u64>,
    pub source: Option<&'a str>,
    pub commit: Option<&'a str>,
    pub message: Option<&'a str>,
    pub attempts: Vec<&'static str>,
}
