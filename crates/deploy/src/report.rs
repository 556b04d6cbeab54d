//! What a command found, once it has ended.

use std::time::Duration;

use moorline_manifest::Source;
use moorline_object::ObjectId;
use moorline_plan::hooks::{Hooks, Point};
use moorline_plan::merge::FieldChange;
use moorline_plan::record::Revision;
use moorline_plan::{
    Action, Fault, Foresight, Kept, ObjectPlan, Plan, Progress, RunOutcome, Warning, Wave,
    WriteResult, WriteState,
};
use moorline_verdict::{LogSource, Verdict};

/// The result of `deploy`, `rollback`, `status`, `uninstall`, `restart` or `run`. Its free text is masked like
/// that of an [`crate::Event`].
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub outcome: RunOutcome,
    pub context: Option<String>,
    pub release: Option<String>,
    /// The revision that this run made, confirmed or looked at.
    pub revision: Option<u64>,
    /// Why the run was refused or cut short.
    pub faults: Vec<Fault>,
    /// In id order, and then the hooks that ran.
    pub objects: Vec<ObjectReport>,
    /// What the chart has to say after a success.
    pub notes: Option<String>,
    /// Whether the run ended in a stage before the workloads, which were therefore not written.
    pub stopped_in_predeploy: bool,
    /// Whether `--create-namespace` made it, as it must before the server can check what goes into it.
    pub created_namespace: bool,
    pub pruned: Vec<ObjectId>,
    pub kept: Vec<Kept>,
    /// Objects that kubectl or krane applied and no release holds.
    pub leftovers: Vec<ObjectId>,
    /// Every warning that was sent as an event.
    pub warnings: Vec<Warning>,
    /// The rollback that `--rollback-on-failure` made.
    pub rollback: Option<Box<Report>>,
    pub duration: Duration,
}

#[derive(Clone, Debug)]
pub struct ObjectReport {
    pub id: ObjectId,
    pub source: Option<Source>,
    /// The event for which it ran, if it is a hook.
    pub hook: Option<&'static str>,
    pub action: Action,
    pub write: WriteState,
    pub takeover: Takeover,
    /// `None` if it was never judged. Still `Waiting` if the run ended first.
    pub verdict: Option<Verdict>,
    /// The global timeout, if that is what ended the wait for this object.
    pub cut_off: Option<Duration>,
    /// From its write to its last change of outcome.
    pub elapsed: Duration,
    /// Fetched only for an object that did not pass; routine events are left out.
    pub events: Vec<ClusterEvent>,
    /// The tails that its problems and evidence name.
    pub logs: Vec<LogTail>,
    /// Whether its log was already sent as events.
    pub log_streamed: bool,
    /// For `status`: how it differs from what was deployed.
    pub drift: Option<Drift>,
}

/// What a write takes from others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Takeover {
    /// Set when the object existed and this release did not hold it: `release web`, `kubectl`.
    pub object_from: Option<String>,
    /// Field managers, each with the fields that it loses.
    pub fields: Vec<(String, Vec<String>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Drift {
    Deleted,
    /// Another object has its name.
    Replaced,
    Edited {
        by: Vec<String>,
        fields: Vec<String>,
    },
}

#[derive(Clone, Debug)]
pub struct ClusterEvent {
    pub about: ObjectId,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    pub count: i64,
}

#[derive(Clone, Debug)]
pub struct LogTail {
    pub source: LogSource,
    /// The lines, or why they could not be read.
    pub lines: Result<Vec<String>, String>,
}

impl Report {
    /// Whether the run has changed the cluster, or may have.
    pub fn has_written(&self) -> bool {
        let is_written =
            |it: &ObjectReport| matches!(it.write, WriteState::Written | WriteState::Uncertain);
        self.created_namespace || !self.pruned.is_empty() || self.objects.iter().any(is_written)
    }
}

impl ObjectReport {
    pub(crate) fn of(object: &ObjectPlan, progress: &Progress) -> Self {
        let takeover = progress.writes.get(object.id()).map(|result| Takeover {
            object_from: object.taken_from.clone(),
            fields: match result {
                WriteResult::Written { fields_taken, .. } => fields_taken.clone(),
                WriteResult::Uncertain => Vec::new(),
            },
        });
        let (action, write) = match progress.created_for_hooks.contains(object.id()) {
            true => (Action::Create, WriteState::Written),
            false => (object.action(), progress.state(object)),
        };
        Self {
            source: Some(object.declared.source.clone()),
            takeover: takeover.unwrap_or_default(),
            ..Self::new(object.id(), action, write)
        }
    }

    pub(crate) fn new(id: &ObjectId, action: Action, write: WriteState) -> Self {
        Self {
            id: id.clone(),
            source: None,
            hook: None,
            action,
            write,
            takeover: Takeover::default(),
            verdict: None,
            cut_off: None,
            elapsed: Duration::ZERO,
            events: Vec::new(),
            logs: Vec::new(),
            log_streamed: false,
            drift: None,
        }
    }
}

/// What a deploy would do.
#[derive(Clone, Debug, Default)]
pub struct PlanReport {
    pub context: Option<String>,
    pub release: Option<String>,
    /// Why the deploy would be refused; the rest of the plan is as complete as it can be.
    pub faults: Vec<Fault>,
    /// The whole set, unchanged objects included, in id order.
    pub objects: Vec<PlannedObject>,
    /// In the order in which they would run.
    pub hooks: Vec<PlannedHook>,
    pub random: Vec<RandomField>,
    pub placed: Vec<PlacedUnit>,
    pub prunes: Vec<ObjectId>,
    pub kept: Vec<Kept>,
    pub leftovers: Vec<ObjectId>,
    pub warnings: Vec<Warning>,
    pub outline: Outline,
}

/// What the other releases of a project must know of one.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// Those that it will hold, but for generated names.
    pub objects: Vec<(ObjectId, Source)>,
    /// Those that have left its set.
    pub departures: Vec<ObjectId>,
    pub brings: Foresight,
}

impl Outline {
    pub(crate) fn of(plan: &Plan) -> Self {
        let named = plan
            .objects
            .iter()
            .filter(|it| it.declared.prefix().is_none());
        Self {
            objects: named
                .map(|it| (it.id().clone(), it.declared.source.clone()))
                .collect(),
            departures: plan.departures.iter().map(|it| it.id.clone()).collect(),
            brings: Foresight::of(plan),
        }
    }
}

#[derive(Clone, Debug)]
pub struct PlannedObject {
    pub id: ObjectId,
    pub source: Option<Source>,
    pub action: Action,
    pub takeover: Takeover,
    /// Empty for a create.
    pub changes: Vec<FieldChange>,
    /// Whether its pods will be replaced.
    pub restarts: bool,
    /// The objects of this set that must be written before the server can check this one.
    pub checked_after: Vec<ObjectId>,
    /// What is pruned just before it is written, since it cannot work beside that.
    pub displaces: Vec<ObjectId>,
    pub wave: Wave,
}

#[derive(Clone, Debug)]
pub struct PlannedHook {
    pub id: ObjectId,
    pub source: Source,
    pub event: &'static str,
    /// It runs after the writes of all waves up to this number.
    pub after_wave: i64,
}

/// A host unit that runs on one node of the agents' choice.
#[derive(Clone, Debug)]
pub struct PlacedUnit {
    pub unit: String,
    /// `None` if none can have it.
    pub node: Option<String>,
    /// Where it is now.
    pub from: Option<String>,
}

/// A field that a chart renders differently each time.
#[derive(Clone, Debug)]
pub struct RandomField {
    pub id: ObjectId,
    pub path: String,
    /// Whether it keeps the value that was stored.
    pub is_kept: bool,
}

impl PlannedObject {
    pub(crate) fn new(id: ObjectId, action: Action) -> Self {
        Self {
            id,
            source: None,
            action,
            takeover: Takeover::default(),
            changes: Vec::new(),
            restarts: false,
            checked_after: Vec::new(),
            displaces: Vec::new(),
            wave: Wave::default(),
        }
    }
}

impl PlannedHook {
    /// Those that have not passed yet.
    pub(crate) fn all(hooks: &Hooks) -> Vec<Self> {
        let passed = Vec::from_iter(hooks.run.iter().flat_map(|run| &run.passed));
        let at = |point| {
            let due = hooks
                .due(point)
                .into_iter()
                .filter(|due| !passed.contains(&&due.key()));
            Vec::from_iter(due.map(|due| Self {
                id: due.object.id.clone(),
                source: due.object.source.clone(),
                event: due.event.name(),
                after_wave: match point {
                    Point::Before => i64::MIN,
                    Point::Beside => due.hook.weight,
                    Point::After | Point::OnFailure => i64::MAX,
                },
            }))
        };
        [Point::Before, Point::Beside, Point::After]
            .map(at)
            .concat()
    }
}

impl PlanReport {
    pub fn has_changes(&self) -> bool {
        let writes = |object: &PlannedObject| {
            !matches!(object.action, Action::Unchanged | Action::AlreadyRan)
        };
        !self.prunes.is_empty() || !self.hooks.is_empty() || self.objects.iter().any(writes)
    }
}

/// A release's revisions, oldest first.
#[derive(Clone, Debug)]
pub struct History {
    pub context: String,
    pub release: String,
    pub revisions: Vec<RevisionSummary>,
    /// Those of the revision that was asked for, masked.
    pub manifests: Option<Vec<moorline_json::Value>>,
}

#[derive(Clone, Debug)]
pub struct RevisionSummary {
    pub number: u64,
    pub started: jiff::Timestamp,
    /// Such as `ci@runner-3`.
    pub by: String,
    /// What it was deployed from, if the record says.
    pub source: Option<String>,
    pub commit: Option<String>,
    pub message: Option<String>,
    /// `None` while it runs, or if it was killed.
    pub outcome: Option<RunOutcome>,
    /// How earlier deploys of it ended, oldest first.
    pub attempts: Vec<RunOutcome>,
    pub objects: usize,
    pub rollback_to: Option<u64>,
}

/// The releases of one namespace, or of all.
#[derive(Clone, Debug)]
pub struct Releases {
    pub context: String,
    /// `None` for all.
    pub namespace: Option<String>,
    /// By namespace, then name.
    pub releases: Vec<ReleaseSummary>,
}

#[derive(Clone, Debug)]
pub struct ReleaseSummary {
    pub name: String,
    /// Where its record is.
    pub namespace: String,
    pub global: bool,
    pub state: ReleaseState,
    pub latest: Option<RevisionSummary>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseState {
    Installed,
    /// An uninstall has begun, and not ended.
    Uninstalling,
    /// Only what an uninstall kept is left.
    Uninstalled,
    Unreadable,
}

impl RevisionSummary {
    pub(crate) fn of(revision: &Revision) -> Self {
        Self {
            number: revision.number,
            started: jiff::Timestamp::from_second(revision.started).unwrap_or_default(),
            by: revision.by.clone(),
            source: revision.source.clone(),
            commit: revision.commit.clone(),
            message: revision.message.clone(),
            attempts: revision.attempts.clone(),
            outcome: revision.outcome.map(|outcome| {
                match outcome.is_success() && revision.failed {
                    true => RunOutcome::Failed,
                    false => outcome,
                }
            }),
            objects: revision.objects,
            rollback_to: revision.rollback_to,
        }
    }
}
