//! The release record: what a release holds, what it ran, and its revisions.
//!
//! These types are stored in clusters. A later version must read them whole, so a change of meaning
//! needs a new [`FORMAT`] and a migration. `docs/reference/releases.md` says where they are kept.

mod decrypted;
pub mod delta;

use std::collections::BTreeSet;

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, ObjectId};
use moorline_verdict::RuleText;
use serde::{Deserialize, Serialize};

use crate::{Membership, Release, RunOutcome, release};

pub use decrypted::Decrypted;

pub const SECRET_TYPE: &str = "moorline.dev/release";

/// The newest format. A record is stored in the oldest one that can hold it.
pub const FORMAT: u32 = 2;

const HISTORY_LIMIT: usize = 10;

/// Far more than the one-off pods of all kept revisions.
const REMEMBERED_RUNS: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[serde(rename = "holdings")]
    pub objects: Vec<HeldObject>,
    /// Oldest first.
    pub runs: Vec<Run>,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// As it was last given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history_limit: Option<usize>,
    /// What the input lacked when it was last taken as the whole release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gaps: Option<BTreeSet<String>>,
    /// Whether an uninstall has begun since the last deploy.
    #[serde(default, skip_serializing_if = "is_false")]
    pub uninstalling: bool,
    #[serde(default, skip_serializing_if = "Decrypted::is_empty")]
    pub decrypted: Decrypted,
    /// The hooks of a run that has not succeeded yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook_run: Option<HookRun>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<Membership>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookRun {
    pub id: String,
    pub occasion: Occasion,
    /// A digest of the input whose hooks they are.
    pub content: String,
    pub passed: Vec<String>,
    /// The first hook that the latest revision still needs to pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owed: Option<OwedHook>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwedHook {
    pub event: String,
    pub object: HeldObject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Occasion {
    Install,
    Upgrade,
    Rollback,
    Delete,
    Test,
}

/// How a revision was rendered from a chart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rendered {
    /// A digest of the chart, its values and its patches. `None` for what Helm itself deployed.
    pub inputs: Option<String>,
    /// The same with the values as they were given, which is known without a render.
    pub spelling: Option<String>,
    /// The same with all else that went into the set, if nothing in the cluster can change what that renders.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole_input: Option<String>,
    /// A digest of what `lookup` found beyond the set itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub looked_up: Option<String>,
    /// What the templates were told.
    pub revision: u64,
    pub is_upgrade: bool,
    /// The UID of the record of Helm's that this was read from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm_record: Option<String>,
    /// What else a record of Helm's needs: the chart's metadata, its defaults, the values and the notes.
    pub details: Option<Blob>,
}

/// An object that the release applied, or meant to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HeldObject {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "is_false")]
    pub cluster_scoped: bool,
    /// Only if it is not the release's home.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// `None` for an intent to create or take over the object, which may not have happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The digest of its manifest.
    pub content: String,
    /// The digest of what was sent and of the fields that we then owned. `None` for an intent, so that
    /// whatever a killed run meant to write is written again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<String>,
    /// For an intent, the UID of the object that was there before, which does not have `content`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preceded_by: Option<String>,
    /// The `generateName` that its name came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// Whether it was left to krane's rule that only an object with the last-applied annotation is pruned.
    #[serde(skip_serializing_if = "is_false")]
    pub pruned_by_annotation: bool,
    /// Whether it was there before the release had it, so that a rollback must leave it.
    #[serde(skip_serializing_if = "is_false")]
    pub taken_over: bool,
    /// Whether it left the set earlier, and a safeguard kept it.
    #[serde(skip_serializing_if = "is_false")]
    pub kept: bool,
    /// For a workload that has left the set: what was written since, and has not been seen to pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaits: Vec<String>,
    /// The release of Helm's that it came with, until it is first written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_helm: Option<String>,
}

/// A bare pod or Job that was started. It outlives the object, so that none runs twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub content: String,
    pub state: RunState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunState {
    Started,
    Passed,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u64,
    /// Seconds since 1970, by the API server's clock.
    pub started: i64,
    pub by: String,
    /// What it was deployed from, as the command line had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub outcome: Option<RunOutcome>,
    /// How the last few earlier deploys of it ended, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<RunOutcome>,
    /// The digest of the whole set.
    pub content: String,
    pub objects: usize,
    pub rollback_to: Option<u64>,
    /// Whether the release held more than this set, which was not to be pruned.
    #[serde(default, skip_serializing_if = "is_false")]
    pub partial: bool,
    /// Whether it has failed since it got its outcome, and not passed again.
    #[serde(default, skip_serializing_if = "is_false")]
    pub failed: bool,
    /// The user's rules that it was judged by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health_rules: Vec<RuleText>,
    pub manifests: Blob,
    /// An earlier revision's manifests, to which numbers among its own refer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Blob>,
    /// Whether some of its manifests are hooks.
    #[serde(default, skip_serializing_if = "is_false")]
    pub has_hooks: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<Rendered>,
}

/// Gzipped JSON that is split over Secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    /// Its Secrets are named `RECORD.NAME.0`, `RECORD.NAME.1` and so on.
    pub name: String,
    pub parts: usize,
    pub digest: String,
}

impl Record {
    pub fn run_state(&self, content: &str) -> Option<RunState> {
        self.runs
            .iter()
            .find(|run| run.content == content)
            .map(|run| run.state)
    }

    pub fn note_run(&mut self, content: &str, state: RunState) {
        match self.runs.iter_mut().find(|run| run.content == content) {
            Some(run) => run.state = state,
            None => self.runs.push(Run {
                content: content.to_owned(),
                state,
            }),
        }
        self.runs
            .drain(..self.runs.len().saturating_sub(REMEMBERED_RUNS));
    }

    pub fn revision(&self, number: u64) -> Option<&Revision> {
        self.revisions
            .iter()
            .find(|revision| revision.number == number)
    }

    /// A first install that has failed is still to be done.
    pub fn occasion(&self) -> Occasion {
        match self.revisions.iter().any(Revision::succeeded) {
            true => Occasion::Upgrade,
            false => Occasion::Install,
        }
    }

    /// The newest revision that differs from the latest and passed, or else one that was only applied.
    /// Never one whose manifests failed when they were last judged.
    pub fn rollback_target(&self) -> Option<&Revision> {
        let (latest, earlier) = self.revisions.split_last()?;
        let has_failed = |content: &str| {
            let same = self.revisions.iter().filter(|r| r.content == content);
            same.rev().find_map(Revision::verdict) == Some(false)
        };
        let targets = earlier.iter().rev().filter(|revision| {
            revision.succeeded()
                && revision.content != latest.content
                && !has_failed(&revision.content)
        });
        let mut passed = targets.clone().filter(|revision| revision.passed());
        passed.next().or(targets.clone().next())
    }

    /// A longer history than the default is there because someone asked for it.
    pub fn history_limit(&self) -> usize {
        let ended = self.revisions.iter().filter(|r| r.outcome.is_some());
        self.history_limit
            .unwrap_or(ended.count().max(HISTORY_LIMIT))
    }

    pub fn format(&self) -> u32 {
        let is_new = |it: &Revision| {
            it.base.is_some() || !it.health_rules.is_empty() || it.has_hooks || it.chart.is_some()
        };
        let is_abroad = |held: &HeldObject| held.namespace.is_some();
        match self.revisions.iter().any(is_new) || self.objects.iter().any(is_abroad) {
            true => FORMAT,
            false => 1,
        }
    }

    /// Drops the oldest revisions beyond `limit`, but never the one that a rollback would go to.
    /// Gives the blobs that no revision needs any more.
    pub fn trim(&mut self, limit: usize) -> Vec<Blob> {
        let latest = self.revisions.last();
        let fallback = self
            .rollback_target()
            .filter(|_| !latest.is_some_and(|latest| latest.succeeded() && !latest.failed));
        let spared = [latest, fallback].map(|revision| revision.map(|revision| revision.number));
        let excess = self.revisions.len().saturating_sub(limit);
        let dropped: Vec<Revision> = self
            .revisions
            .extract_if(.., |revision| !spared.contains(&Some(revision.number)))
            .take(excess)
            .collect();
        let needed = self.revisions.iter().flat_map(Revision::blobs);
        let mut seen: BTreeSet<&str> = needed.map(|blob| blob.name.as_str()).collect();
        let blobs = dropped.iter().flat_map(Revision::blobs);
        blobs
            .filter(|blob| seen.insert(&blob.name))
            .cloned()
            .collect()
    }
}

impl HeldObject {
    pub fn id(&self, release: &Release) -> ObjectId {
        let namespace = self.namespace.as_deref().unwrap_or(&release.home);
        let kind = GroupKind::new(&self.group, &self.kind);
        release.id(
            kind,
            &self.name,
            (!self.cluster_scoped).then_some(namespace),
        )
    }

    /// Whether `live` is the object that this stands for: by UID, or for an intent by the label that
    /// the write would have given it. A label of another release means that it was adopted.
    pub fn is(&self, live: &Value, label: &str) -> bool {
        match (&self.uid, release::labelled(live)) {
            (_, Some(other)) if other != label => false,
            (Some(uid), _) => uid == live.uid(),
            (None, labelled) => labelled.is_some(),
        }
    }
}

impl Revision {
    pub fn succeeded(&self) -> bool {
        self.outcome.is_some_and(RunOutcome::is_success)
    }

    /// Whether it was judged, and once found good.
    pub fn passed(&self) -> bool {
        self.succeeded() && self.outcome != Some(RunOutcome::Applied)
    }

    /// Whether it was good when it was last judged, if it ever was.
    pub fn verdict(&self) -> Option<bool> {
        let has_failed = matches!(
            self.outcome,
            Some(RunOutcome::Failed | RunOutcome::TimedOut)
        );
        match has_failed || self.failed {
            true => Some(false),
            false => self.passed().then_some(true),
        }
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let details = self.chart.iter().flat_map(|chart| &chart.details);
        self.base.iter().chain([&self.manifests]).chain(details)
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    fn history(outcomes: &[RunOutcome]) -> Record {
        let revisions = (1..).zip(outcomes).map(|(number, outcome)| Revision {
            number,
            outcome: Some(*outcome),
            content: number.to_string(),
            ..Revision::default()
        });
        Record {
            revisions: revisions.collect(),
            ..Record::default()
        }
    }

    fn kept(mut record: Record, limit: usize) -> Vec<u64> {
        record.trim(limit);
        record
            .revisions
            .iter()
            .map(|revision| revision.number)
            .collect()
    }

    #[test]
    fn history_is_bounded_but_keeps_the_last_good_revision_through_failures() {
        use RunOutcome::{Failed, Verified};
        assert_eq!(kept(history(&[Verified; 5]), 3), [3, 4, 5]);
        assert_eq!(
            kept(history(&[Verified, Verified, Failed, Failed, Failed]), 3),
            [2, 4, 5]
        );
        assert_eq!(kept(history(&[Verified, Failed]), 0), [1, 2]);
    }

    #[test]
    fn a_rollback_prefers_a_pass_and_never_takes_what_failed() {
        use RunOutcome::{Applied, Failed, Verified};
        let target = |record: &Record| record.rollback_target().map(|revision| revision.number);
        assert_eq!(target(&history(&[Verified, Applied, Failed])), Some(1));
        assert_eq!(target(&history(&[Applied, Applied, Failed])), Some(2));
        let mut record = history(&[Verified, Verified, Verified, Failed, Failed]);
        record.revisions[2].failed = true;
        assert_eq!(target(&record), Some(2));
        record.revisions[3].content = "2".into();
        assert_eq!(target(&record), Some(1));
    }

    #[test]
    fn a_held_object_is_matched_by_uid_and_an_intent_by_label() {
        let live = |uid: &str, label: Option<&str>| json!({"metadata": {"uid": uid, "labels": {release::LABEL: label}}});
        let held = HeldObject {
            uid: Some("1".into()),
            ..HeldObject::default()
        };
        assert!(held.is(&live("1", Some("web")), "web") && held.is(&live("1", None), "web"));
        assert!(
            !held.is(&live("2", Some("web")), "web") && !held.is(&live("1", Some("other")), "web")
        );
        let intent = HeldObject::default();
        assert!(intent.is(&live("2", Some("web")), "web"));
        assert!(!intent.is(&live("2", None), "web"));
    }
}
