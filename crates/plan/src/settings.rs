//! Where a command acts and how. A profile is only a table of defaults for [`Settings`].

use std::collections::BTreeMap;
use std::time::Duration;

use moorline_object::ObjectId;
use moorline_verdict::Policy;
use serde::{Deserialize, Serialize};

/// The cluster, namespace and release that a command acts on.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// `None` is the current context, or in-cluster credentials.
    pub context: Option<String>,
    /// krane's rules for `KUBECONFIG`: `;` separates too, and every listed file must exist.
    pub strict_kubeconfig: bool,
    /// For a cluster-scoped set, the namespace that keeps its records.
    pub namespace: String,
    /// Whether the set is cluster-scoped, as in `global-deploy`.
    pub global: bool,
    /// `None` derives the name from the selector, or is `default` without one.
    pub release: Option<String>,
    pub selector: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub policy: Policy,
    pub verify: bool,
    /// Whether an unverified object fails the run.
    pub strict: bool,
    /// Caps the whole run under `Timeouts::Stall`, and each watch under `Timeouts::Krane`.
    pub global_timeout: Option<Duration>,
    pub lock_timeout: Duration,
    pub prune: bool,
    pub prune_scope: PruneScope,
    pub prune_when: PruneWhen,
    pub prune_data: bool,
    pub allow_mass_prune: bool,
    /// `None` protects the cluster's own namespaces only from pruning that is not confined to the release.
    pub protected_namespaces: Option<Vec<String>>,
    /// Whether objects that another release holds may be taken from it.
    pub adopt: bool,
    /// As `--recreate` has them.
    pub recreate: Vec<String>,
    pub allow_cluster_scoped: bool,
    /// Whether the set may hold cluster-scoped objects, and objects of any namespace.
    pub cluster_wide: bool,
    pub create_namespace: bool,
    pub selector_as_filter: bool,
    /// Whether a cluster-scoped or filtered set may be empty, in which case nothing is written or pruned.
    pub allow_empty: bool,
    /// Whether a server older than the oldest supported gets only a warning.
    pub allow_old_server: bool,
    pub replicas: Replicas,
    pub one_offs: OneOffs,
    pub write_last_applied: bool,
    pub rollback_on_failure: bool,
    /// Whether hooks run. They are stored either way.
    pub hooks: bool,
    /// Whether a chart's CRD may lose a field or a stored version.
    pub allow_crd_loss: bool,
    /// Whether a takeover from Helm may drop values that the release had.
    pub reset_values: bool,
    /// How many revisions the release keeps; `None` leaves that as it is.
    pub history_limit: Option<usize>,
    /// What the history is to say of a new revision.
    pub message: Option<String>,
    pub commit: Option<String>,
    pub project: Option<Membership>,
    /// Objects that are not deleted, each with the release of the same project that declares it.
    pub declared_elsewhere: BTreeMap<ObjectId, String>,
    pub diagnostics: Diagnostics,
}

/// A release's place in a project. Its record keeps that, for when the project no longer lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub name: String,
    pub environment: Option<String>,
    pub needs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PruneScope {
    /// Only objects that this release applied.
    Release,
    /// Also whatever has kubectl's last-applied annotation.
    Namespace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PruneWhen {
    Verified,
    Applied,
}

/// Who decides the replica count of a workload that an autoscaler targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replicas {
    Autoscaler,
    Manifest,
}

/// When an unchanged `generateName` object, or a `replace-force` pod or Job, is made afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OneOffs {
    Once,
    EveryDeploy,
}

/// What is fetched for the reader, beyond the verdicts.
#[derive(Clone, Debug)]
pub struct Diagnostics {
    /// Log lines per container in a failure report; `None` fetches no logs for it.
    pub log_lines: Option<usize>,
    pub events: bool,
    /// Whether to report every object's status before the first write, which costs reads.
    pub initial_status: bool,
    /// Whether a log is shown even if the Secrets of its pod cannot be read, and so cannot be masked.
    pub unmasked_logs: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            verify: true,
            strict: false,
            global_timeout: None,
            lock_timeout: Duration::from_secs(60),
            prune: true,
            prune_scope: PruneScope::Release,
            prune_when: PruneWhen::Verified,
            prune_data: false,
            allow_mass_prune: false,
            protected_namespaces: None,
            adopt: false,
            recreate: Vec::new(),
            allow_cluster_scoped: false,
            cluster_wide: false,
            create_namespace: false,
            selector_as_filter: false,
            allow_empty: false,
            allow_old_server: false,
            replicas: Replicas::Autoscaler,
            one_offs: OneOffs::Once,
            write_last_applied: false,
            rollback_on_failure: false,
            hooks: true,
            allow_crd_loss: false,
            reset_values: false,
            history_limit: None,
            message: None,
            commit: None,
            project: None,
            declared_elsewhere: BTreeMap::new(),
            diagnostics: Diagnostics {
                log_lines: Some(25),
                events: true,
                initial_status: false,
                unmasked_logs: false,
            },
        }
    }
}

const SYSTEM_NAMESPACES: [&str; 3] = ["default", "kube-system", "kube-public"];

impl Settings {
    pub fn protects(&self, namespace: &str) -> bool {
        match &self.protected_namespaces {
            Some(names) => names.iter().any(|name| name == namespace),
            None => {
                self.prune_scope == PruneScope::Namespace && SYSTEM_NAMESPACES.contains(&namespace)
            }
        }
    }

    pub fn takes_cluster_scoped(&self) -> bool {
        self.allow_cluster_scoped || self.cluster_wide
    }

    /// Whether pruning waits for a pass that this run will not look for.
    pub fn defers_pruning(&self) -> bool {
        !self.verify && self.prune_when == PruneWhen::Verified
    }

    /// krane's interface, with Moorline's safeguards.
    pub fn krane() -> Self {
        Self {
            policy: Policy::krane(),
            global_timeout: Some(Duration::from_secs(300)),
            lock_timeout: Duration::from_secs(300),
            allow_empty: true,
            allow_old_server: true,
            protected_namespaces: Some(SYSTEM_NAMESPACES.map(String::from).into()),
            one_offs: OneOffs::EveryDeploy,
            write_last_applied: true,
            ..Self::default()
        }
    }
}
