//! Decides what to do with each object, from what was declared, recorded and observed.

mod replicas;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_json::Value;
use moorline_object::{Fields, ObjectId, kinds};
use moorline_verdict::annotations;

use self::replicas::Autoscaled;
use crate::merge::{edits, last_applied, ownership};
use crate::record::{HeldObject, Record, Revision, RunState};
use crate::set::Method;
use crate::{
    Declared, Fault, FaultClass, ObjectPlan, OneOffs, Operation, Release, Settings, Stage, helm,
    order, recreation, release,
};

/// What was observed of the cluster.
#[derive(Default)]
pub struct Live {
    /// The set's objects that exist.
    pub objects: BTreeMap<ObjectId, Arc<Value>>,
    /// By namespace. One in which the user may not list them is missing.
    pub autoscalers: BTreeMap<String, Vec<Value>>,
    /// The stored manifests that [`Planner::wanted_formers`] asked for, by their digests.
    pub formers: BTreeMap<String, Arc<Value>>,
    /// Whether kubectl has applied one of the objects that were seen beside the set's.
    pub shows_kubectl: bool,
}

pub struct Planner<'a> {
    pub settings: &'a Settings,
    pub release: &'a Release,
    pub record: &'a Record,
    /// Whether the set is a stored revision, whose pods and Jobs have had their run.
    pub replaying: bool,
}

/// The characters from which the server makes a name's random end.
const NAME_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const NAME_SUFFIX: usize = 5;
const LONGEST_PREFIX: usize = 58;

impl Planner<'_> {
    /// Names the objects that have only a `generateName`. The name is made here and not by the server,
    /// so that it is in the record before the write, and a repeated request creates nothing twice.
    pub fn name(
        &self,
        mut objects: Vec<Declared>,
        random: impl Fn(&[u8], usize) -> String,
    ) -> Vec<Declared> {
        let mut reusable: Vec<&HeldObject> = self
            .record
            .objects
            .iter()
            .filter(|held| held.prefix.is_some())
            .collect();
        for object in objects.iter_mut().filter(|object| object.needs_name()) {
            let again = !self.runs_afresh(&object.content);
            let same = reusable
                .iter()
                .position(|held| again && held.content == object.content);
            let name = same
                .map(|index| reusable.remove(index).name.clone())
                .unwrap_or_else(|| {
                    let prefix: String = object.id.name.chars().take(LONGEST_PREFIX).collect();
                    // What will not be written gets the same name each time, and so makes no new revision.
                    match self.earlier_run(object).filter(|_| again) {
                        Some(_) => prefix
                            .chars()
                            .chain(object.content.chars().take(NAME_SUFFIX))
                            .collect(),
                        None => prefix + &random(NAME_ALPHABET, NAME_SUFFIX),
                    }
                });
            object.give_name(name);
        }
        objects.sort_by(|a, b| a.id.cmp(&b.id));
        objects
    }

    /// The digests of the manifests that were deployed last, for changed objects of which others own
    /// fields. Without one, a dropped field that another manager owns stays.
    pub fn wanted_formers(&self, objects: &[Declared], live: &Live) -> BTreeSet<String> {
        let recorded = self.recorded();
        let wanted = objects.iter().filter_map(|declared| {
            let (held, found) = (recorded.get(&declared.id)?, live.objects.get(&declared.id)?);
            let is_wanted = held.content != declared.content
                && edits::has_co_owners(found)
                && found.annotation(last_applied::ANNOTATION).is_null();
            is_wanted.then(|| held.content.clone())
        });
        wanted.collect()
    }

    /// One plan per object, in the same order, and the reasons to refuse the set.
    pub fn plan(&self, objects: Vec<Declared>, live: &Live) -> (Vec<ObjectPlan>, Vec<Fault>) {
        let recorded = self.recorded();
        let is_leaving = |id: &ObjectId, autoscaler: &Value| {
            let label = self.release.label(id.namespace.as_deref());
            self.settings.prune
                && annotations::get(autoscaler, "prune") != Some("false")
                && recorded
                    .get(id)
                    .is_some_and(|held| held.is(autoscaler, &label))
        };
        let autoscaled = Autoscaled::of(&objects, live, is_leaving);
        let mut workloads = live
            .objects
            .keys()
            .filter(|id| kinds::is_workload(&id.kind));
        let has_workload = workloads.clone().next().is_some();
        let is_installed = self.record.revisions.iter().any(Revision::succeeded)
            || workloads.any(|id| recorded.get(id).is_none_or(|held| held.taken_over));
        // After a failed install, what it has written may already be serving.
        let events: &[&str] = match (is_installed, has_workload) {
            (true, _) => &["pre-upgrade"],
            (false, true) => &["pre-install", "pre-upgrade"],
            (false, false) => &["pre-install"],
        };
        let (named, mut faults) = recreation::named(&self.settings.recreate, &objects);
        // An earlier revision need not have them.
        faults.retain(|_| !self.replaying);
        let plans = objects.into_iter().map(|declared| {
            let before = live.objects.get(&declared.id).cloned();
            let annotation = before
                .as_ref()
                .and_then(|found| found.annotation(last_applied::ANNOTATION).as_str());
            let label = self.release.label(declared.id.namespace.as_deref());
            let mut draft = ObjectPlan {
                stage: Stage::of(&declared, &self.settings.policy, events),
                recorded: recorded.get(&declared.id).map(|held| (*held).clone()),
                keeps_replicas: self.keeps_replicas(&declared, before.as_ref(), &autoscaled, live),
                annotated: declared.method == Method::Apply
                    && (self.settings.write_last_applied || annotation.is_some()),
                may_recreate: named.contains(&declared.id)
                    || before
                        .as_ref()
                        .is_some_and(|live| recreation::is_spent_hook(&declared, live)),
                before,
                adopts: self.settings.adopt,
                ..ObjectPlan::new(declared, Operation::Keep, label)
            };
            draft.is_proven = is_proven(&draft);
            let is_left = !named.contains(draft.id()) && self.is_past_hook(&draft, is_installed);
            match self.decide(&draft) {
                _ if is_left => draft.operation = Operation::AlreadyRan(Some(RunState::Passed)),
                Ok(decision) => (draft.operation, draft.taken_from) = decision,
                Err(fault) => faults.push(fault),
            }
            ObjectPlan {
                former: former(&draft, live),
                ..draft
            }
        });
        (order::by_needs(plans.collect()), faults)
    }

    fn recorded(&self) -> BTreeMap<ObjectId, &HeldObject> {
        let held = self.record.objects.iter();
        held.map(|held| (held.id(self.release), held)).collect()
    }

    /// The operation, and from whom it takes the object.
    fn decide(&self, object: &ObjectPlan) -> Result<(Operation, Option<String>), Fault> {
        let declared = &object.declared;
        if let Some(operation) = self.already_ran(object) {
            return Ok((operation, None));
        }
        let apply = match declared.repeats_keys {
            true => Operation::Merge,
            false => Operation::Apply,
        };
        let Some(live) = &object.before else {
            let is_applied = declared.method == Method::Apply;
            return Ok((if is_applied { apply } else { Operation::Create }, None));
        };
        let taken_from = match object.held() {
            Some((held, _)) if held.from_helm.is_some() && release::labelled(live).is_none() => {
                Some("Helm".to_owned())
            }
            Some(_) => None,
            None => self.previous_holder(object, live)?,
        };
        let refuse =
            |class, message: &str, advice: &str| Err(declared.fault(class, message).advise(advice));
        // A record without marks is from when a dropped service account could stay.
        let is_settled = self.record.gaps.is_some() || !object.changes_account();
        let mend = if object.is_proven && is_settled {
            Operation::Keep
        } else {
            apply
        };
        let operation = match declared.method {
            // What was only edited is put right in place.
            Method::ReplaceForce if has_content(object) && !self.runs_afresh(&declared.content) => {
                mend
            }
            Method::ReplaceForce => Operation::Recreate,
            _ if kinds::is_pod(&declared.id.kind) && object.may_recreate => Operation::Recreate,
            _ if kinds::is_pod(&declared.id.kind) => {
                return refuse(
                    FaultClass::Validation,
                    "it existed before the deploy started",
                    "Bare pods must have unique names on every deploy: use generateName, or put the deployment_id in the name.",
                );
            }
            _ if live.is_terminating() => {
                return refuse(
                    FaultClass::Validation,
                    "it is being deleted",
                    "Wait until it is gone, or remove the finalizer that holds it.",
                );
            }
            Method::Create if has_content(object) && (self.replaying || self.is_resuming()) => {
                Operation::Keep
            }
            Method::Create if declared.prefix().is_some() => Operation::Keep,
            Method::Create => {
                return refuse(
                    FaultClass::Replace,
                    "it already exists, and its deploy-method-override is create",
                    "Delete it, or use another method.",
                );
            }
            Method::Replace => Operation::Replace,
            Method::Apply => mend,
        };
        Ok((operation, taken_from))
    }

    /// Whether a changed hook has no reason to run: it has with this content, or was for the install.
    fn is_past_hook(&self, object: &ObjectPlan, is_installed: bool) -> bool {
        let declared = &object.declared;
        if declared.method != Method::Apply
            || !kinds::runs_once(&declared.id.kind)
            || has_content(object)
        {
            return false;
        }
        let has_passed = |content: &str| self.record.run_state(content) == Some(RunState::Passed);
        let has_succeeded = match &object.before {
            Some(live) => recreation::has_succeeded(live),
            None => {
                !self.runs_afresh(&declared.content)
                    && object
                        .recorded
                        .as_ref()
                        .is_some_and(|held| has_passed(&held.content))
            }
        };
        (object.may_recreate
            && has_passed(&declared.content)
            && !self.runs_afresh(&declared.content))
            || (recreation::is_for_install(declared) && has_succeeded && is_installed)
    }

    /// For a pod or Job that is watched or accepted instead of being written.
    fn already_ran(&self, object: &ObjectPlan) -> Option<Operation> {
        let Declared {
            id,
            content,
            method,
            ..
        } = &object.declared;
        if !kinds::runs_once(&id.kind) {
            return None;
        }
        if has_content(object) {
            // A Job that was edited is put right like any object, which does not run it again.
            let needs_repair =
                !kinds::is_pod(&id.kind) && *method == Method::Apply && !object.is_proven;
            let is_forced = *method == Method::ReplaceForce && self.runs_afresh(content);
            return (!needs_repair && !is_forced).then_some(Operation::AlreadyRan(None));
        }
        // A write that leaves the object in place starts no run.
        let stays = object.before.is_some() && !self.replaying && *method != Method::ReplaceForce;
        let run = self.earlier_run(&object.declared)?;
        (!stays && !self.runs_afresh(content)).then_some(Operation::AlreadyRan(Some(run)))
    }

    /// The run of this content that makes another needless.
    fn earlier_run(&self, object: &Declared) -> Option<RunState> {
        self.record
            .run_state(&object.content)
            .filter(|state| match state {
                RunState::Passed => true,
                // Nothing cleans up a bare pod but a person, who deletes an unfinished one to have it run again.
                RunState::Started => !kinds::is_pod(&object.id.kind),
                RunState::Failed => false,
            })
    }

    /// Whether an unchanged object is made anew, if it is gone or has `generateName` or `replace-force`.
    fn runs_afresh(&self, content: &str) -> bool {
        let every_deploy = self.settings.one_offs == OneOffs::EveryDeploy && !self.is_resuming();
        !self.replaying
            && (every_deploy || self.record.run_state(content) == Some(RunState::Failed))
    }

    /// Whether the last run was killed, so that what it started is still this deploy's.
    fn is_resuming(&self) -> bool {
        self.record
            .revisions
            .last()
            .is_some_and(|revision| revision.outcome.is_none())
    }

    fn previous_holder(&self, object: &ObjectPlan, live: &Value) -> Result<Option<String>, Fault> {
        match release::labelled(live) {
            Some(label) if label == object.label => Ok(None),
            Some(other) if self.settings.adopt => Ok(Some(release::describe(other))),
            Some(other) => Err(object
                .declared
                .fault(
                    FaultClass::Safeguard,
                    format!(
                        "{} holds it, and this is {}",
                        release::describe(other),
                        release::describe(&object.label)
                    ),
                )
                .advise(
                    "Pass --adopt to take it over, or --release if this deploy is that release.",
                )),
            None if let Some(other) = helm::rival(&object.declared.manifest, live)
                && !self.settings.adopt =>
            {
                let message = format!("{other} holds it");
                Err(object.declared.fault(FaultClass::Safeguard, message).advise(
                    "To take that release over, give its name with --release, and its namespace. To take only this object, pass --adopt.",
                ))
            }
            None => Ok(Some(
                ownership::first_manager(live)
                    .unwrap_or("an unknown writer")
                    .to_owned(),
            )),
        }
    }
}

/// Whether the live object is the release's, and was written from this very manifest.
fn has_content(object: &ObjectPlan) -> bool {
    object.held().is_some_and(|(held, live)| {
        held.content == object.declared.content
            && held.preceded_by.as_deref() != Some(live.uid())
            && !live.is_terminating()
    })
}

fn is_proven(object: &ObjectPlan) -> bool {
    object
        .held()
        .is_some_and(|(held, live)| held.proof == Some(object.proof(live)))
}

fn former(object: &ObjectPlan, live: &Live) -> Option<Arc<Value>> {
    let found = object
        .before
        .as_deref()
        .filter(|found| object.is_applied() && edits::has_co_owners(found))?;
    match found.annotation(last_applied::ANNOTATION).as_str() {
        Some(text) => serde_json::from_str(text).ok(),
        None => live.formers.get(&object.held()?.0.content).cloned(),
    }
}
