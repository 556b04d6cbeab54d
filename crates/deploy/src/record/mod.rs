//! The release record: what a release holds, what it ran, and its revisions.
//!
//! These types are stored in clusters. A later version must read them whole, so a change of meaning
//! needs a new [`FORMAT`] and a migration. `docs/releases.md` describes the layout.

mod store;

use moorline_verdict::{GroupKind, ObjectId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use store::{SECRET_TYPE, Store};

use crate::object::Object;
use crate::{RunOutcome, release};

const FORMAT: u32 = 1;

/// Far more than the one-off pods of all kept revisions.
const REMEMBERED_RUNS: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) holdings: Vec<Holding>,
    /// Oldest first.
    pub(crate) runs: Vec<Run>,
    /// Oldest first.
    pub(crate) revisions: Vec<Revision>,
}

/// An object that the release applied, or meant to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Holding {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) group: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) cluster_scoped: bool,
    /// `None` for an intent to create or take over the object, which may not have happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) uid: Option<String>,
    /// The digest of its manifest.
    pub(crate) content: String,
    /// The digest of what was sent and of the fields that we then owned. `None` for an intent, so that
    /// whatever a killed run meant to write is written again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) proof: Option<String>,
    /// For an intent, the UID of the object that was there before, which does not have `content`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) preceded_by: Option<String>,
    /// The `generateName` that its name came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prefix: Option<String>,
    /// Whether it was left to krane's rule that only an object with the last-applied annotation is pruned.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) pruned_by_annotation: bool,
    /// Whether it was there before the release had it, so that a rollback must leave it.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) taken_over: bool,
    /// Whether it left the set earlier, and a safeguard kept it.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) kept: bool,
}

/// A bare pod or Job that was started. It outlives the object, so that none runs twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) content: String,
    pub(crate) state: RunState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RunState {
    Started,
    Passed,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Revision {
    pub(crate) number: u64,
    /// Seconds since 1970, by the API server's clock.
    pub(crate) started: i64,
    pub(crate) by: String,
    pub(crate) outcome: Option<RunOutcome>,
    /// The digest of the whole set.
    pub(crate) content: String,
    pub(crate) objects: usize,
    pub(crate) rollback_to: Option<u64>,
    /// Whether the release held more than this set, which was not to be pruned.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) partial: bool,
    pub(crate) manifests: Blob,
}

/// Gzipped JSON that is split over Secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Blob {
    /// Its Secrets are named `RECORD.NAME.0`, `RECORD.NAME.1` and so on.
    name: String,
    parts: usize,
    digest: String,
}

impl Record {
    pub(crate) fn run_state(&self, content: &str) -> Option<RunState> {
        self.runs
            .iter()
            .find(|run| run.content == content)
            .map(|run| run.state)
    }

    pub(crate) fn note_run(&mut self, content: &str, state: RunState) {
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

    pub(crate) fn revision(&self, number: u64) -> Option<&Revision> {
        self.revisions
            .iter()
            .find(|revision| revision.number == number)
    }

    /// The newest revision that succeeded and differs from the latest.
    pub(crate) fn rollback_target(&self) -> Option<&Revision> {
        let (latest, earlier) = self.revisions.split_last()?;
        earlier
            .iter()
            .rev()
            .find(|revision| revision.succeeded() && revision.content != latest.content)
    }

    /// Drops the oldest revisions beyond `limit`, but never the one that a rollback would go to.
    pub(crate) fn trim(&mut self, limit: usize) -> Vec<Revision> {
        let latest = self.revisions.last();
        let fallback = self
            .rollback_target()
            .filter(|_| !latest.is_some_and(Revision::succeeded));
        let spared = [latest, fallback].map(|revision| revision.map(|revision| revision.number));
        let excess = self.revisions.len().saturating_sub(limit);
        self.revisions
            .extract_if(.., |revision| !spared.contains(&Some(revision.number)))
            .take(excess)
            .collect()
    }
}

impl Holding {
    pub(crate) fn id(&self, namespace: &str) -> ObjectId {
        ObjectId {
            kind: GroupKind::new(&self.group, &self.kind),
            name: self.name.clone(),
            namespace: (!self.cluster_scoped).then(|| namespace.to_owned()),
        }
    }

    /// Whether `live` is the object that this stands for: by UID, or for an intent by the label that
    /// the write would have given it. A label of another release means that it was adopted.
    pub(crate) fn is(&self, live: &Value, label: &str) -> bool {
        match (&self.uid, release::labelled(live)) {
            (_, Some(other)) if other != label => false,
            (Some(uid), _) => uid == live.uid(),
            (None, labelled) => labelled.is_some(),
        }
    }
}

impl Revision {
    pub(crate) fn succeeded(&self) -> bool {
        self.outcome.is_some_and(RunOutcome::is_success)
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn history(outcomes: &[RunOutcome]) -> Record {
        let revisions = (1..).zip(outcomes).map(|(number, outcome)| Revision {
            number,
            started: 0,
            by: String::new(),
            outcome: Some(*outcome),
            content: number.to_string(),
            objects: 1,
            rollback_to: None,
            partial: false,
            manifests: Blob {
                name: String::new(),
                parts: 1,
                digest: String::new(),
            },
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
    fn a_holding_is_matched_by_uid_and_an_intent_by_label() {
        let live = |uid: &str, label: Option<&str>| json!({"metadata": {"uid": uid, "labels": {release::LABEL: label}}});
        let held = Holding {
            uid: Some("1".into()),
            ..Holding::default()
        };
        assert!(held.is(&live("1", Some("web")), "web") && held.is(&live("1", None), "web"));
        assert!(
            !held.is(&live("2", Some("web")), "web") && !held.is(&live("1", Some("other")), "web")
        );
        let intent = Holding::default();
        assert!(intent.is(&live("2", Some("web")), "web"));
        assert!(!intent.is(&live("2", None), "web"));
    }
}
