//! What a rule remembers from one look at an object to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use moorline_hostunit::rollout::SetProgress;
use moorline_json::Value;

use crate::assessment::Symptom;
use crate::{Now, ObjectId, Reason};

#[derive(Default)]
pub(crate) struct Memory {
    /// By UID.
    pub pods: BTreeMap<String, PodHistory>,
    /// What went wrong and has since healed, or happened to pods that may be gone.
    pub incidents: BTreeSet<String>,
    /// The latest cause of each fault that kept pods from existing or starting, by reason.
    pub setbacks: BTreeMap<Reason, String>,
    /// The nodes that a DaemonSet answers for.
    pub relevant_nodes: Option<BTreeSet<String>>,
    pub skipped_nodes: BTreeSet<String>,
    /// A Job's last failed attempts, whose pods the controller may delete when it gives up.
    pub failed_attempts: Vec<Symptom>,
    pub job_started: bool,
    pub custom: CustomHistory,
    /// For a HostUnit; `None` if there is no time to wait for newer reports.
    pub first_reports: Option<FirstReports>,
    /// The workloads that this deploy prunes if it passes.
    pub leaving: Arc<[ObjectId]>,
    /// The pod templates that others have made of ours by adding to it.
    pub added_templates: Vec<Value>,
    /// The pod templates that a Service selected, and that this run has replaced.
    pub former_templates: Vec<Arc<Value>>,
    /// Since when each named state has held at every look.
    pub states: BTreeMap<String, Duration>,
}

/// What one pod has shown so far.
#[derive(Default)]
pub(crate) struct PodHistory {
    pub containers: BTreeMap<String, ContainerHistory>,
    pub ready: Option<Spell>,
    pub was_ready: bool,
}

#[derive(Default)]
pub(crate) struct ContainerHistory {
    pub restarts: Option<i64>,
    pub running: Option<Spell>,
    /// A back-off may not repeat why the pull failed.
    pub pull_error: Option<String>,
    /// Between restarts a crash loop often shows no back-off.
    pub backed_off: bool,
    /// The cause of the fault that has not healed yet.
    pub ailing: Option<String>,
    pub has_crashed: bool,
}

/// An unbroken stretch of being ready or of running.
#[derive(Clone)]
pub(crate) struct Spell {
    /// Changes when the stretch was broken between two looks.
    pub mark: String,
    pub seen_at: Duration,
    /// How long it had lasted when first seen.
    pub credit: Duration,
}

/// What a custom resource has shown so far.
#[derive(Default)]
pub(crate) struct CustomHistory {
    /// What it has said while at work.
    pub steps: BTreeSet<String>,
    pub has_erred: bool,
    /// Whether its controller was seen at work on this change.
    pub has_reacted: bool,
}

/// What each node's report said at the first look. A deploy, unlike `status`, can wait for more: an
/// agent may have died since, and a failure may be one that this run is about to cure.
#[derive(Default)]
pub(crate) struct FirstReports {
    pub nodes: BTreeMap<String, FirstReport>,
    pub retry: Option<u64>,
    pub set: SetProgress,
}

pub(crate) struct FirstReport {
    pub heartbeat: String,
    /// For a unit that was failing already: its latest failure before this run asked for a retry.
    pub failures: Option<u64>,
}

impl Spell {
    pub(crate) fn continued(old: Option<Self>, mark: String, now: Now, credit: Duration) -> Self {
        old.filter(|spell| spell.mark == mark).unwrap_or(Self {
            mark,
            seen_at: now.elapsed,
            credit,
        })
    }

    /// The moment at which it will have lasted this long.
    pub(crate) fn reaches(&self, window: Duration) -> Duration {
        (self.seen_at).saturating_add(window.saturating_sub(self.credit))
    }
}
