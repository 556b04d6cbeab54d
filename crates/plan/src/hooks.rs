//! Hooks: objects that are made at one moment of a run, and are no part of what the release holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, ObjectId, fields, kinds};

use crate::record::{HookRun, Occasion, OwedHook, Record};
use crate::set::{Hook, HookEvent, hook};
use crate::{
    Declared, Fault, FaultClass, ObjectPlan, Operation, Release, Settings, definitions, digest,
    helm, prune, release,
};

/// On a hook's object: which run made it, so that a killed run is taken up and not repeated.
const RUN: &str = "moorline.dev/hook-run";
const PRUNE: [&str; 3] = ["metadata", "annotations", "moorline.dev/prune"];
const TTL: [&str; 2] = ["spec", "ttlSecondsAfterFinished"];
/// A Job gets its own time to live only once its end is in the record.
const PROVISIONAL_TTL: u64 = 7 * 24 * 3600;

#[derive(Clone, Default)]
pub struct Hooks {
    /// Those of the set, for any event.
    pub all: Vec<Declared>,
    /// Those that run in their place, where the set was rendered for an install and the run is an upgrade.
    pub instead: Option<Vec<Declared>>,
    pub is_of_chart: bool,
    /// `None` if none are to run.
    pub run: Option<HookRun>,
    /// Those under whose names the release holds an ordinary object too.
    pub twins: BTreeSet<ObjectId>,
}

/// When, in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    Before,
    /// With the writes of its wave.
    Beside,
    After,
    OnFailure,
}

/// One hook for one event.
#[derive(Clone, Copy)]
pub struct Due<'a> {
    pub object: &'a Declared,
    pub hook: &'a Hook,
    pub event: HookEvent,
    run: &'a str,
    is_twin: bool,
    is_of_chart: bool,
}

impl Hooks {
    /// Takes the hooks out of a set.
    pub fn split_off(set: &mut Vec<Declared>) -> Self {
        let all = Vec::from_iter(set.extract_if(.., |object| object.hook.is_some()));
        let ids = BTreeSet::from_iter(all.iter().map(|hook| &hook.id));
        let twins = set.iter().map(|it| &it.id).filter(|id| ids.contains(id));
        Self {
            twins: twins.cloned().collect(),
            all,
            ..Self::default()
        }
    }

    pub fn run_instead(&mut self, others: Vec<Declared>, set: &[ObjectPlan]) {
        let ids = others.iter().map(|it| &it.id);
        let twins = ids.filter(|id| set.iter().any(|it| it.id() == *id));
        self.twins.extend(twins.cloned());
        self.instead = Some(others);
    }

    /// Takes up the run that the record has for this `content`, or else starts one if there is a change.
    pub fn schedule(
        &mut self,
        record: &Record,
        (occasion, content): (Occasion, &str),
        has_changes: bool,
    ) {
        let is_it = |run: &&HookRun| run.occasion == occasion && run.content == content;
        let fresh = || HookRun {
            id: digest::random_text(digest::HEX_DIGITS, 16),
            occasion,
            content: content.to_owned(),
            passed: Vec::new(),
            owed: record.hook_run.as_ref().and_then(|it| it.owed.clone()),
        };
        let unfinished = record.hook_run.as_ref().filter(is_it).cloned();
        self.run = unfinished.or_else(|| has_changes.then(fresh));
        if self.upcoming().next().is_none() && self.due(Point::OnFailure).is_empty() {
            self.run = None;
        }
        self.run = self.run_after(self.run.iter().flat_map(|it| it.passed.clone()).collect());
    }

    /// The run as the record is to have it, once these have passed.
    pub fn run_after(&self, passed: Vec<String>) -> Option<HookRun> {
        let run = self.run.clone()?;
        let owed = match run.occasion {
            Occasion::Delete | Occasion::Test => run.owed,
            _ => self
                .upcoming()
                .find(|it| !passed.contains(&it.key()))
                .map(|it| OwedHook {
                    event: it.event.name().to_owned(),
                    object: it.declared().intent(),
                }),
        };
        Some(HookRun {
            passed,
            owed,
            ..run
        })
    }

    pub fn has(&self, id: &ObjectId) -> bool {
        self.all.iter().any(|hook| hook.id == *id)
    }

    /// In the order in which they run.
    pub fn due(&self, point: Point) -> Vec<Due<'_>> {
        let Some((run, event)) = (self.run.as_ref()).and_then(|it| Some((it, event(it, point)?)))
        else {
            return Vec::new();
        };
        let all = self.instead.as_ref().unwrap_or(&self.all);
        let due = all.iter().filter_map(|object| {
            let hook = object.hook.as_deref()?;
            hook.events.contains(&event).then_some(Due {
                object,
                hook,
                event,
                run: &run.id,
                is_twin: self.twins.contains(&object.id),
                is_of_chart: self.is_of_chart || hook.is_helms,
            })
        });
        let mut due = Vec::from_iter(due);
        // Argo CD makes those of one weight together, so what a Job reads cannot come after it.
        let is_late = |it: &Due| !it.hook.is_helms && it.is_awaited();
        due.sort_by_key(|it| {
            let id = &it.object.id;
            (it.hook.weight, is_late(it), &id.name, rank(&id.kind))
        });
        due
    }

    /// Those of a run that passes.
    pub fn upcoming(&self) -> impl Iterator<Item = Due<'_>> {
        let points = [Point::Before, Point::Beside, Point::After];
        points.into_iter().flat_map(|point| self.due(point))
    }
}

fn event(run: &HookRun, point: Point) -> Option<HookEvent> {
    use {HookEvent as E, Occasion::*};
    Some(match (point, run.occasion) {
        (Point::Before, Install) => E::PreInstall,
        (Point::Before, Upgrade) => E::PreUpgrade,
        (Point::Before, Rollback) => E::PreRollback,
        (Point::Before, Delete) => E::PreDelete,
        (Point::Before, Test) => E::Test,
        (Point::After, Install) => E::PostInstall,
        (Point::After, Upgrade) => E::PostUpgrade,
        (Point::After, Rollback) => E::PostRollback,
        (Point::After, Delete) => E::PostDelete,
        (Point::Beside, Install | Upgrade) => E::Sync,
        (Point::OnFailure, Install | Upgrade) => E::Failure,
        _ => return None,
    })
}

/// Among namesakes, what is needed comes before what needs it.
fn rank(kind: &GroupKind) -> u8 {
    match kind.kind.as_str() {
        "Namespace" | "PriorityClass" | "CustomResourceDefinition" => 0,
        "RoleBinding" | "ClusterRoleBinding" => 2,
        _ if kinds::is_workload(kind) || kinds::runs_once(kind) => 3,
        _ if kinds::is_custom(&kind.group) || kinds::is_interceptor(kind) => 4,
        _ => 1,
    }
}

impl Due<'_> {
    /// What the record has once it has passed.
    pub fn key(&self) -> String {
        digest::of(&(self.run, self.event.name(), &self.object.content))
    }

    /// Whether it does something of which the end is waited for. Helm waits for no other kinds.
    pub fn is_awaited(&self) -> bool {
        let kind = &self.object.id.kind;
        kinds::runs_once(kind) || (!self.hook.is_helms && kinds::may_serve(kind))
    }

    /// Whether it can fail after it is made, though nothing waits for that.
    pub fn is_unwatched(&self) -> bool {
        let kind = &self.object.id.kind;
        !self.is_awaited() && kinds::may_serve(kind) && !kind.is("batch", "CronJob")
    }

    pub fn made(&self, live: &Value) -> bool {
        live.annotation(RUN) == self.key().as_str()
    }

    pub fn time_to_live(&self) -> Option<u64> {
        let ttl = self.object.manifest["spec"]["ttlSecondsAfterFinished"].as_u64();
        ttl.filter(|ttl| *ttl < PROVISIONAL_TTL && self.object.id.kind.is("batch", "Job"))
    }

    /// The object as this run makes it. A generated name is the same each time that the run is taken up.
    pub fn declared(&self) -> Declared {
        let (mut object, key) = (self.object.clone(), self.key());
        if let Some(prefix) = self.object.prefix() {
            let name = prefix.chars().take(58).chain(key.chars().take(5));
            object.give_name(name.collect());
        }
        let manifest = Arc::make_mut(&mut object.manifest);
        fields::set(manifest, &["metadata", "annotations", RUN], key.into());
        if self.time_to_live().is_some() {
            fields::set(manifest, &TTL, PROVISIONAL_TTL.into());
        }
        object
    }

    /// Whether the release's own object of this name is there by then, and stands for it.
    pub fn is_stood_in_for(&self) -> bool {
        use HookEvent::{PostDelete, PreInstall, PreRollback, PreUpgrade};
        self.is_twin
            && !matches!(
                self.event,
                PreInstall | PreUpgrade | PreRollback | PostDelete
            )
    }

    /// What to do about `live`.
    pub fn plan(
        &self,
        release: &Release,
        live: Option<Arc<Value>>,
        settings: &Settings,
    ) -> Result<ObjectPlan, Fault> {
        let (mut declared, adopts) = (self.declared(), settings.adopt);
        // The write makes it look like any hook, so the mark is all that later runs have to go by.
        if live.as_deref().is_some_and(|it| self.must_outlast(it)) {
            fields::set(
                Arc::make_mut(&mut declared.manifest),
                &PRUNE,
                "false".into(),
            );
        }
        let label = release.label(declared.id.namespace.as_deref());
        let runs = kinds::runs_once(&declared.id.kind);
        let apply = match declared.repeats_keys {
            true => Operation::Merge,
            false => Operation::Apply,
        };
        let refuse = |why: String| {
            let fault = declared.fault(FaultClass::Safeguard, why);
            Err(fault.advise("Pass --adopt if this hook may replace it."))
        };
        let operation = match live.as_deref().map(|it| (it, release::labelled(it))) {
            None => apply,
            Some((_, Some(other))) if other != label && !adopts => {
                let holder = release::describe(other);
                return refuse(format!(
                    "it is a hook, and {holder} has an object of its name"
                ));
            }
            Some((live, None)) if !adopts && let Some(why) = self.stranger(live, release) => {
                return refuse(format!("it is a hook, and {why}"));
            }
            Some((live, _))
                if self.made(live)
                    && self.event != HookEvent::Failure
                    && !has_failed(live)
                    && !live.is_terminating() =>
            {
                Operation::Keep
            }
            Some(_) if runs => Operation::Recreate,
            Some((live, _)) if !self.is_twin && self.is_replaced(live) => Operation::Recreate,
            Some(_) => apply,
        };
        let plan = ObjectPlan {
            before: live,
            adopts,
            ..ObjectPlan::new(declared, operation, label)
        };
        self.guard_definition(plan, settings)
    }

    /// Only a deploy can be allowed to take something from a CRD. At any other time it stays as it is.
    fn guard_definition(&self, plan: ObjectPlan, settings: &Settings) -> Result<ObjectPlan, Fault> {
        use HookEvent::{PostInstall, PostUpgrade, PreInstall, PreUpgrade, Sync};
        let is_deploy = matches!(
            self.event,
            PreInstall | PreUpgrade | Sync | PostInstall | PostUpgrade
        );
        match definitions::refusal(&plan).filter(|_| self.is_of_chart) {
            Some(_) if !is_deploy => Ok(ObjectPlan {
                operation: Operation::Keep,
                ..plan
            }),
            Some(fault) if !settings.allow_crd_loss => Err(fault),
            _ => Ok(plan),
        }
    }

    /// Why an object that no release of ours has labelled is not this one's.
    fn stranger(&self, live: &Value, release: &Release) -> Option<String> {
        const INSTANCE: &str = "app.kubernetes.io/instance";
        let id = &self.object.id;
        if let Some(other) = helm::other_holder(live, release) {
            return Some(format!("{other} has an object of its name"));
        }
        // Helm leaves no mark of its own on a hook.
        let (own, other) = (self.object.manifest.label(INSTANCE), live.label(INSTANCE));
        if hook::is_marked(live) {
            return (own == release.name && !other.is_empty() && other != own)
                .then(|| format!("a hook of its name is labelled as one of release {other}"));
        }
        let is_taken_anyway = self.is_twin
            || helm::is_marked_for(live, release)
            || (id.kind.is("", "Namespace") && id.name == release.home);
        (!is_taken_anyway || kinds::runs_once(&id.kind))
            .then(|| "one of its name exists that is none".to_owned())
    }

    /// What was no hook, or was marked to be kept, is never deleted as one.
    fn must_outlast(&self, live: &Value) -> bool {
        !self.is_twin
            && !kinds::runs_once(&self.object.id.kind)
            && prune::keep_mark(&self.object.manifest).is_none()
            && (!hook::is_marked(live) || prune::keep_mark(live).is_some())
    }

    /// Whether `live` is this run's to delete.
    pub fn may_delete(&self, live: &Value) -> bool {
        self.made(live)
            && (kinds::runs_once(&self.object.id.kind) || prune::keep_mark(live).is_none())
    }

    /// What may hold data, is marked to be kept, or was no hook is changed in place.
    fn is_replaced(&self, live: &Value) -> bool {
        let kind = &self.object.id.kind;
        let is_asked = match kinds::is_custom(&kind.group) {
            true => self.is_awaited() || (self.hook.has_policy && self.hook.replaces),
            false => self.hook.replaces,
        };
        is_asked && hook::is_marked(live) && !holds_data(kind) && prune::keep_mark(live).is_none()
    }

    /// Whether its policy has it deleted at the end of its event. `is_new` says that this very command created it.
    pub fn is_cleaned_up(&self, has_passed: bool, is_new: bool) -> bool {
        let (kind, manifest) = (&self.object.id.kind, &self.object.manifest);
        let is_asked = match has_passed {
            true => self.hook.goes_on_success,
            false => self.hook.goes_on_failure,
        };
        let is_scratch = is_new && kind.is("", "PersistentVolumeClaim");
        is_asked
            && !self.is_twin
            && (kinds::runs_once(kind) || prune::keep_mark(manifest).is_none())
            && (is_scratch || !holds_data(kind))
    }
}

fn holds_data(kind: &GroupKind) -> bool {
    kinds::holds_data(kind) || kind.is("apps", "StatefulSet")
}

fn has_failed(live: &Value) -> bool {
    let phase = live["status"]["phase"].text();
    live.condition("Failed").is_true() || matches!(phase, "Failed" | "Error")
}
