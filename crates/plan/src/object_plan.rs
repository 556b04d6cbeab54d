//! What is to be done with one object.

use std::borrow::Cow;
use std::sync::Arc;

use moorline_json::Value;
use moorline_object::{Fields, ObjectId, fields, kinds};
use moorline_verdict::{Subject, Write};

use crate::merge::{
    Clash, FieldChange, account, diff, edits, extensions, last_applied, ownership, simulation,
    strategy,
};
use crate::record::{HeldObject, RunState};
use crate::{Declared, Stage, Turn, Wave, digest, release};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Update,
    Replace,
    /// Deleted and created again.
    Recreate,
    Restart,
    Unchanged,
    /// A pod or Job that already ran, and is not run again.
    AlreadyRan,
}

/// The request that makes an object what it is declared to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Keep,
    /// A pod or Job that is not run again. If it is gone, with how it ended.
    AlreadyRan(Option<RunState>),
    /// Server-side apply, which also creates.
    Apply,
    /// For what server-side apply refuses: the merge is made here, and sent whole.
    Merge,
    Create,
    Replace,
    Recreate,
}

#[derive(Clone)]
pub struct ObjectPlan {
    pub declared: Declared,
    pub stage: Stage,
    pub wave: Wave,
    /// The wave at whose end it must have passed, if a later one waits for it.
    pub awaited_in: Option<Wave>,
    pub operation: Operation,
    /// The value of the release label.
    pub label: String,
    /// The object as it was found.
    pub before: Option<Arc<Value>>,
    /// What the record had under this id.
    pub recorded: Option<HeldObject>,
    /// The manifest that was deployed before, if others own fields of the object.
    pub former: Option<Arc<Value>>,
    /// Who had it, if it exists and the release does not hold it: `release web`, `kubectl`.
    pub taken_from: Option<String>,
    /// Whether it may be taken from another release.
    pub adopts: bool,
    /// Whether it is deleted and created again if the server refuses to change it.
    pub may_recreate: bool,
    /// Whether the live replica count is left alone.
    pub keeps_replicas: bool,
    /// Whether it gets the last-applied annotation.
    pub annotated: bool,
    /// Whether the record's proof is that of the object as it was found.
    pub is_proven: bool,
    pub rehearsed: Rehearsed,
}

/// What the server's dry run has shown about a write.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rehearsed {
    /// Whether the manifest is valid only without people's edits.
    pub overrules_edits: bool,
    /// Where it is valid only without another manager's leftovers.
    pub clash: Option<Clash>,
    /// Whether owners' fields are booked under a version that is gone, and must move to the manifest's.
    pub restates_owners: bool,
    /// What the server takes in place of the planned operation.
    pub operation: Option<Operation>,
    /// The objects that must be written, or be gone, before the server can check this one.
    pub checked_after: Vec<ObjectId>,
    /// What has left the set and stands in its way, and so is pruned just before it is written.
    pub displaces: Vec<ObjectId>,
}

impl ObjectPlan {
    /// For an object that does not exist, and of which the record knows nothing.
    pub fn new(declared: Declared, operation: Operation, label: String) -> Self {
        Self {
            declared,
            stage: Stage::Main,
            wave: Wave::default(),
            awaited_in: None,
            operation,
            label,
            before: None,
            recorded: None,
            former: None,
            taken_from: None,
            adopts: false,
            may_recreate: false,
            keeps_replicas: false,
            annotated: false,
            is_proven: false,
            rehearsed: Rehearsed::default(),
        }
    }

    pub fn turn(&self) -> Turn<'_> {
        (self.wave, &self.stage)
    }

    pub fn id(&self) -> &ObjectId {
        &self.declared.id
    }

    pub fn action(&self) -> Action {
        match self.operation {
            Operation::Keep => Action::Unchanged,
            Operation::AlreadyRan(_) => Action::AlreadyRan,
            Operation::Apply | Operation::Merge if self.before.is_some() => Action::Update,
            Operation::Apply | Operation::Merge | Operation::Create => Action::Create,
            Operation::Replace => Action::Replace,
            Operation::Recreate => Action::Recreate,
        }
    }

    pub fn writes(&self) -> bool {
        !matches!(self.operation, Operation::Keep | Operation::AlreadyRan(_))
    }

    /// Whether the write merges with what others have set.
    pub fn is_applied(&self) -> bool {
        matches!(self.operation, Operation::Apply | Operation::Merge)
    }

    /// For a pod or Job that is gone and is not run again: how it ended.
    pub fn earlier_run(&self) -> Option<RunState> {
        match self.operation {
            Operation::AlreadyRan(state) => state,
            _ => None,
        }
    }

    pub fn with(self, rehearsed: Rehearsed) -> Self {
        Self {
            operation: rehearsed.operation.unwrap_or(self.operation),
            rehearsed,
            ..self
        }
    }

    /// Whether what is sent depends on live values, so that `before` must be whole and current.
    pub fn shares_fields(&self) -> bool {
        let Declared {
            ceded, manifest, ..
        } = &self.declared;
        (self.before.as_deref())
            .is_some_and(|live| !ceded.is_empty() || extensions::are_possible(manifest, live))
    }

    /// What is sent. A count that is left alone is left out, and what is another writer's stays as it is.
    pub fn body(&self) -> Value {
        let mut body = self.own_body();
        let Some(live) = self.before.as_deref().filter(|_| self.shares_fields()) else {
            return body;
        };
        if let Some(former) = self.last_written().filter(|_| self.is_applied()) {
            let mut former = former.clone();
            self.declared.ceded.remove_from(&mut former);
            body = extensions::keep(body, &former, live);
        }
        body = self.declared.ceded.settle(body, live, self.is_applied());
        self.put_label(&mut body);
        body
    }

    /// The manifest that the live object was written from, if that is known. To a takeover, which has
    /// none, all that a controller owns is that controller's.
    fn last_written(&self) -> Option<&Value> {
        let Declared {
            manifest, content, ..
        } = &self.declared;
        match self.held() {
            Some((held, _)) if held.proof.is_none() => None,
            Some((held, _)) if held.content != *content => self.former.as_deref(),
            _ => self.former.as_deref().or(Some(manifest)),
        }
    }

    fn put_label(&self, body: &mut Value) {
        let label = self.label.as_str().into();
        fields::set(body, &["metadata", "labels", release::LABEL], label);
    }

    fn own_body(&self) -> Value {
        let mut body = (*self.declared.manifest).clone();
        if self.keeps_replicas && self.before.is_some() {
            fields::remove(&mut body, &["spec", "replicas"]);
        }
        if let Some(value) = self
            .annotated
            .then(|| last_applied::value(self.id(), &body))
            .flatten()
        {
            fields::set(
                &mut body,
                &["metadata", "annotations", last_applied::ANNOTATION],
                value.into(),
            );
        }
        self.put_label(&mut body);
        if let Some(live) = &self.before {
            account::settle(&self.id().kind, live, self.former.as_deref(), &mut body);
        }
        body
    }

    /// Whether the live pods have another service account than the manifest gives them.
    pub(crate) fn changes_account(&self) -> bool {
        let live = self
            .before
            .as_deref()
            .filter(|_| kinds::is_workload(&self.id().kind));
        live.is_some_and(|live| {
            let mut body = (*self.declared.manifest).clone();
            account::settle(&self.id().kind, live, None, &mut body);
            body != *self.declared.manifest
        })
    }

    /// The body with the live count in it, for a write that would reset a count that it lacks.
    pub fn body_with_count(&self, live: &Value) -> Value {
        self.with_count(self.body(), live)
    }

    fn with_count(&self, mut body: Value, live: &Value) -> Value {
        if let Some(count) = live["spec"].get("replicas").filter(|_| self.keeps_replicas) {
            fields::set(&mut body, &["spec", "replicas"], count.clone());
        }
        body
    }

    /// `live`, with the fields that are to be taken from others booked to a predecessor.
    pub fn claimed<'a>(&self, live: &'a Value) -> Cow<'a, Value> {
        if !edits::has_co_owners(live) {
            return Cow::Borrowed(live);
        }
        let claim = edits::Claim {
            former: self.former.as_deref(),
            desired: &self.with_count(self.own_body(), live),
            overrule: self.rehearsed.overrules_edits,
            clash: self.rehearsed.clash.as_ref(),
        };
        edits::claimed(live, claim)
    }

    /// Whether `live` needs its owners rewritten before an apply.
    pub fn needs_adoption(&self, live: &Value) -> bool {
        ownership::has_predecessors(live)
            || (self.keeps_replicas && ownership::we_own_replicas(live))
            || (self.rehearsed.restates_owners
                && ownership::has_version(live, |it| self.declared.manifest["apiVersion"] != it))
    }

    /// The `managedFields` that it then gets.
    pub fn owners(&self, live: &Value) -> Value {
        let mut owners = ownership::adopted(live, self.keeps_replicas);
        for owner in owners
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter(|_| self.rehearsed.restates_owners)
        {
            fields::set(
                owner,
                &["apiVersion"],
                self.declared.manifest["apiVersion"].clone(),
            );
        }
        owners
    }

    /// Whether the CRD shows that a version under which fields are booked is gone.
    pub fn has_stale_owners(&self) -> bool {
        let both = self
            .before
            .as_deref()
            .zip(self.declared.served.crd.as_deref());
        both.is_some_and(|(live, crd)| {
            let versions = crd["spec"]["versions"].items();
            ownership::has_version(live, |it| {
                versions
                    .iter()
                    .all(|known| it.rsplit('/').next() != known["name"].as_str())
            })
        })
    }

    /// Equal proofs mean that the same thing was sent and that nobody has changed any of it since.
    pub fn proof(&self, live: &Value) -> String {
        self.proof_under(live, self.keeps_replicas, self.annotated)
    }

    /// Whether the object is as the release last wrote it, under whichever settings that was.
    pub fn is_intact(&self) -> bool {
        let settings = [(false, false), (false, true), (true, false), (true, true)];
        self.held().is_some_and(|(held, live)| {
            let mut proofs = settings.into_iter().map(|(keeps_replicas, annotated)| {
                self.proof_under(live, keeps_replicas, annotated)
            });
            proofs.any(|proof| held.proof == Some(proof))
        })
    }

    fn proof_under(&self, live: &Value, keeps_replicas: bool, annotated: bool) -> String {
        let Declared {
            ceded, manifest, ..
        } = &self.declared;
        let narrow = |set: &mut Value| {
            ceded.remove_from_set(set, manifest, live);
            // A placeholder that we have lost would look like one that was taken out.
            fields::set(set, &["watched"], ceded.is_watched(live).into());
        };
        digest::of(&(
            &self.declared.content,
            keeps_replicas,
            annotated,
            ownership::fingerprint(live, (!ceded.is_empty()).then_some(&narrow)),
        ))
    }

    /// On a takeover the label is bookkeeping, but to an object of the release its loss is a change.
    pub fn lost_label(&self) -> Option<FieldChange> {
        let (_, live) = self.held().filter(|_| self.taken_from.is_none())?;
        release::labelled(live).is_none().then(|| FieldChange {
            path: diff::field_path("metadata.labels", release::LABEL),
            before: None,
            after: Some(self.label.as_str().into()),
        })
    }

    /// On a takeover kubectl's fields come with the object; later, they are someone's edit.
    pub fn fields_taken(&self, before: &Value, after: &Value) -> Vec<(String, Vec<String>)> {
        let is_ours = self.held().is_some() && self.taken_from.is_none();
        ownership::taken(before, after, is_ours)
    }

    /// The live object, if it is the one that the release holds.
    pub fn held(&self) -> Option<(&HeldObject, &Value)> {
        self.recorded
            .as_ref()
            .zip(self.before.as_deref())
            .filter(|(held, live)| held.is(live, &self.label))
    }

    /// What an apply of `desired` will leave once our predecessors' fields are ours.
    pub fn expected(&self, live: &Value, desired: &Value) -> Value {
        let mut expected = simulation::after_adoption(&self.claimed(live), desired);
        if let Some(field) = strategy::switch(&self.declared.manifest, live) {
            fields::remove(&mut expected, &["spec", field, strategy::SETTINGS]);
        }
        expected
    }

    /// What to judge. `written` is the answer to our write, if there was one.
    pub fn subject(&self, written: Option<&Arc<Value>>) -> Option<Subject> {
        let live = written.or(self.before.as_ref());
        Some(Subject {
            id: self.id().clone(),
            manifest: self.declared.promised(),
            written: live.filter(|_| self.earlier_run().is_none())?.clone(),
            write: written.map_or(Write::Unchanged, |_| Write::Changed),
            before: written.and(self.before.clone()),
            crd: self.declared.served.crd.clone(),
            has_status: self.declared.resource().has_status,
            custom: kinds::is_custom(&self.id().kind.group),
            replaced_pods: Vec::new(),
        })
    }
}
