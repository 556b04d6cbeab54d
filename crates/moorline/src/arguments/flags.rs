//! Groups of flags that several commands share, and how each overrides the profile's settings.
//! A flag that is not given is `None`, which leaves the profile's default in place.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use moorline_deploy::{OneOffs, PruneScope, PruneWhen, Replicas, Settings};
use moorline_manifest::Dialect;
use moorline_verdict::{Checks, CustomResources, Jobs, Timeouts};

use super::values::{choice, duration, message, timeout};

/// The positionals of a command that acts on either kind of release.
#[derive(Debug, Args)]
pub(crate) struct Place {
    /// The release's namespace; left out with --global
    #[arg(value_name = "NAMESPACE")]
    first: Option<String>,
    /// The kubeconfig context [default: the current one, or in-cluster credentials]
    #[arg(value_name = "CONTEXT")]
    second: Option<String>,
    /// Act on a cluster-scoped set, as global-deploy does
    #[arg(long)]
    global: Option<bool>,
    #[command(flatten)]
    pub state: State,
}

#[derive(Debug, Args)]
pub(crate) struct State {
    /// The namespace that keeps a cluster-scoped set's records [default: kube-system]
    #[arg(long, value_name = "NAME", help_heading = "Release")]
    pub state_namespace: Option<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Input")]
pub(crate) struct Files {
    /// Files, directories and https URLs; - is stdin
    #[arg(long, short, alias = "filename", num_args = 1.., value_name = "PATH")]
    pub filenames: Vec<PathBuf>,
    /// A directory with a kustomization, built by kustomize or kubectl
    #[arg(long, short, value_name = "DIR")]
    pub kustomize: Option<PathBuf>,
    /// The same as -f -
    #[arg(long)]
    pub stdin: Option<bool>,
    /// Read subdirectories too
    #[arg(long, short = 'R')]
    pub recursive: Option<bool>,
    /// Whose YAML typing and file rules apply [default: kubectl; krane profile: krane]
    #[arg(long, value_name = "DIALECT",
        value_parser = choice(&[("kubectl", Dialect::Kubectl), ("krane", Dialect::Krane)]))]
    pub input: Option<Dialect>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Input")]
pub(crate) struct Templating {
    /// Template variables: k=v,k2=v2, a JSON object, or @file.yaml; later ones are merged in
    #[arg(long, num_args = 1.., value_name = "BINDINGS")]
    pub bindings: Vec<String>,
    /// The value of current_sha in templates
    #[arg(long, value_name = "SHA")]
    pub current_sha: Option<String>,
    /// A directory that is searched first for partials
    #[arg(long, value_name = "DIR")]
    pub partials_dir: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Release")]
pub(crate) struct Release {
    /// The name under which the set is recorded [default: derived from --selector, or "default"]
    #[arg(long, value_name = "NAME")]
    pub release: Option<String>,
    /// Labels that every object must carry; pruning is confined to them
    #[arg(long, value_name = "KEY=VALUE,...")]
    pub selector: Option<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Applying")]
pub(crate) struct Applying {
    /// Take objects that another release holds
    #[arg(long)]
    adopt: Option<bool>,
    /// Delete and create this object if its change cannot be made in place
    #[arg(long, num_args = 1.., value_name = "KIND/NAME")]
    recreate: Vec<String>,
    /// What the history is to say of this revision
    #[arg(long, value_name = "TEXT", value_parser = message)]
    message: Option<String>,
    /// Who sets the replicas of an autoscaled workload [default: autoscaler]
    #[arg(long, value_name = "WHO", value_parser =
        choice(&[("autoscaler", Replicas::Autoscaler), ("manifest", Replicas::Manifest)]))]
    replicas: Option<Replicas>,
    /// When an unchanged generateName object, or replace-force pod or Job, is made afresh
    /// [default: once; krane profile: every-deploy]
    #[arg(long, value_name = "WHEN", value_parser =
        choice(&[("once", OneOffs::Once), ("every-deploy", OneOffs::EveryDeploy)]))]
    one_offs: Option<OneOffs>,
    /// Write kubectl's last-applied annotation, so that going back to krane works [krane profile: on]
    #[arg(long)]
    write_last_applied: Option<bool>,
    /// Run hooks [default: on]
    #[arg(long)]
    hooks: Option<bool>,
    #[command(flatten)]
    locking: Locking,
    /// How many revisions the release keeps, from now on [default: as last given, or 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    history_limit: Option<u16>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Deleting")]
pub(crate) struct Removal {
    /// Also delete volumes, claims, CRDs and custom resources
    #[arg(long)]
    prune_data: Option<bool>,
    /// How long each group of objects may take to go [default: 40s; krane profile: 300s]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    global_timeout: Option<Duration>,
    /// Run hooks [default: on]
    #[arg(long)]
    hooks: Option<bool>,
    #[command(flatten)]
    locking: Locking,
}

#[derive(Debug, Args)]
pub(crate) struct Locking {
    /// How long to wait for another run on this release [default: 60s; krane profile: 300s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    lock_timeout: Option<Duration>,
}

#[derive(Debug, Args)]
pub(crate) struct Namespaced {
    /// Take cluster-scoped objects and objects of any namespace; NAMESPACE is the release's home
    #[arg(long, help_heading = "Applying")]
    cluster_wide: Option<bool>,
    /// Create the namespace if it is missing
    #[arg(long, help_heading = "Applying")]
    create_namespace: Option<bool>,
    /// Take cluster-scoped objects too, and let the set create its namespace
    #[arg(long, help_heading = "Applying")]
    allow_cluster_scoped: Option<bool>,
    /// Namespaces in which pruning is refused; '' for none. --prune-scope namespace has krane's default
    /// [default: none; krane profile: default kube-system kube-public]
    #[arg(long, num_args = 1.., value_name = "NAME", help_heading = "Pruning")]
    protected_namespaces: Vec<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Verifying")]
pub(crate) struct Verification {
    /// Watch until every object has a verdict [default: on]
    #[arg(long)]
    verify_result: Option<bool>,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Verifying")]
pub(crate) struct Waiting {
    /// Caps the run, or with --timeouts krane each watch [default: none; krane profile: 300s]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    global_timeout: Option<Duration>,
    /// With stall, progress restarts an object's time limit [default: stall; krane profile: krane]
    #[arg(long, value_name = "RULE",
        value_parser = choice(&[("stall", Timeouts::Stall), ("krane", Timeouts::Krane)]))]
    timeouts: Option<Timeouts>,
    #[command(flatten)]
    judging: Judging,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Verifying")]
pub(crate) struct Judging {
    /// Fail on an object that gives no sign of health; in status, on drift too
    #[arg(long)]
    strict: Option<bool>,
    /// Which problems fail a rollout before its time is up [default: any]
    #[arg(long, value_name = "RULE",
        value_parser = choice(&[("any", Checks::ANY), ("krane", Checks::KRANE)]))]
    fail_on: Option<Checks>,
    /// How long a failure that might heal is tolerated [default: 40s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    failure_grace: Option<Duration>,
    /// How long new pods must stay ready [default: until each container has run for 5s, unless there
    /// is a minReadySeconds]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    stable_for: Option<Duration>,
    /// When a Job passes [default: complete; krane profile: started]
    #[arg(long, value_name = "WHEN",
        value_parser = choice(&[("complete", Jobs::Complete), ("started", Jobs::Started)]))]
    jobs: Option<Jobs>,
    /// What judges a custom resource that has no rollout conditions [default: conditions]
    #[arg(long, value_name = "RULE", value_parser = choice(&[
        ("conditions", CustomResources::Conditions), ("exists", CustomResources::Exists)]))]
    custom_resources: Option<CustomResources>,
    /// Show a pod's log even if its Secrets cannot be read, and so cannot be masked
    #[arg(long, help_heading = "Output")]
    unmasked_logs: Option<bool>,
    /// Your own rules for health, in CEL, as in Flux's healthCheckExprs; the release keeps them
    #[arg(long, value_name = "FILE")]
    health_rules: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Pruning")]
pub(crate) struct Pruning {
    /// Delete what has left the set [default: on]
    #[arg(long)]
    prune: Option<bool>,
    /// Only what this release applied, or also whatever kubectl or krane applied
    /// [default: release]
    #[arg(long, value_name = "SCOPE", value_parser =
        choice(&[("release", PruneScope::Release), ("namespace", PruneScope::Namespace)]))]
    pub prune_scope: Option<PruneScope>,
    /// After a pass, or straight after the writes [default: verified]
    #[arg(long, value_name = "WHEN", value_parser =
        choice(&[("verified", PruneWhen::Verified), ("applied", PruneWhen::Applied)]))]
    prune_when: Option<PruneWhen>,
    /// Also prune volumes, claims, CRDs and custom resources
    #[arg(long)]
    prune_data: Option<bool>,
    /// Let a deploy prune most of the release, or despite a sign that input is missing
    #[arg(long)]
    allow_mass_prune: Option<bool>,
}

impl Place {
    /// `None` for a cluster-scoped set.
    pub(crate) fn namespace(&self) -> Option<&str> {
        self.first.as_deref().filter(|_| !self.is_global())
    }

    pub(crate) fn context(&self) -> Option<&str> {
        if self.is_global() {
            &self.first
        } else {
            &self.second
        }
        .as_deref()
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        match (self.is_global(), &self.first, &self.second) {
            (true, _, Some(_)) => Err("--global takes no namespace, only a context"),
            (false, None, _) => Err("NAMESPACE is required, unless --global is given"),
            (false, ..) if self.state.state_namespace.is_some() => {
                Err("--state-namespace needs --global")
            }
            _ => Ok(()),
        }
    }

    fn is_global(&self) -> bool {
        self.global == Some(true)
    }
}

impl Files {
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let stdin = (self.stdin == Some(true)).then(|| PathBuf::from("-"));
        self.filenames.iter().cloned().chain(stdin).collect()
    }
}

impl Templating {
    pub(crate) fn is_given(&self) -> bool {
        !self.bindings.is_empty() || self.current_sha.is_some() || self.partials_dir.is_some()
    }
}

impl super::definition::Set {
    pub(crate) fn adjust(&self, settings: &mut Settings) {
        set(&mut settings.selector_as_filter, self.selector_as_filter);
        set(&mut settings.rollback_on_failure, self.rollback_on_failure);
        self.applying.adjust(settings);
        self.verification.adjust(settings);
        self.pruning.adjust(settings);
    }
}

impl Applying {
    pub(crate) fn adjust(&self, settings: &mut Settings) {
        set(&mut settings.adopt, self.adopt);
        settings.recreate.clone_from(&self.recreate);
        settings.message.clone_from(&self.message);
        set(&mut settings.replicas, self.replicas);
        set(&mut settings.one_offs, self.one_offs);
        set(&mut settings.write_last_applied, self.write_last_applied);
        set(&mut settings.hooks, self.hooks);
        self.locking.adjust(settings);
        set(
            &mut settings.history_limit,
            self.history_limit.map(|limit| Some(limit.into())),
        );
    }
}

impl Removal {
    pub(crate) fn adjust(&self, settings: &mut Settings) {
        set(&mut settings.prune_data, self.prune_data);
        set(&mut settings.global_timeout, self.global_timeout.map(Some));
        set(&mut settings.hooks, self.hooks);
        self.locking.adjust(settings);
    }
}

impl Locking {
    pub(crate) fn adjust(&self, settings: &mut Settings) {
        set(&mut settings.lock_timeout, self.lock_timeout);
    }
}

impl Namespaced {
    pub(crate) fn adjust(&self, settings: &mut Settings) {
        set(&mut settings.cluster_wide, self.cluster_wide);
        set(&mut settings.create_namespace, self.create_namespace);
        set(
            &mut settings.allow_cluster_scoped,
            self.allow_cluster_scoped,
        );
        if !self.protected_namespaces.is_empty() {
            // Pipelines pass an empty list through layers of quoting, which may leave the quotes.
            let is_name = |name: &&String| !matches!(name.as_str(), "" | "''" | "\"\"");
            let names = self.protected_namespaces.iter().filter(is_name);
            settings.protected_namespaces = Some(names.cloned().collect());
        }
    }
}

impl Verification {
    pub(crate) fn adjust(&self, settings: &mut Settings) {
        set(&mut settings.verify, self.verify_result);
        self.waiting.adjust(settings);
    }
}

impl Waiting {
    pub(crate) fn health_rules(&self) -> Option<&Path> {
        self.judging.health_rules.as_deref()
    }

    pub(crate) fn adjust(&self, settings: &mut Settings) {
        set(&mut settings.global_timeout, self.global_timeout.map(Some));
        set(&mut settings.policy.timeouts, self.timeouts);
        self.judging.adjust(settings);
    }
}

impl Judging {
    pub(crate) fn adjust(&self, settings: &mut Settings) {
        set(&mut settings.strict, self.strict);
        set(&mut settings.diagnostics.unmasked_logs, self.unmasked_logs);
        let policy = &mut settings.policy;
        set(&mut policy.checks, self.fail_on);
        set(&mut policy.failure_grace, self.failure_grace);
        set(&mut policy.stable_for, self.stable_for.map(Some));
        set(&mut policy.jobs, self.jobs);
        set(&mut policy.custom_resources, self.custom_resources);
    }
}

impl super::DeployCommand {
    pub(crate) fn health_rules(&self) -> Option<PathBuf> {
        let judging = match self {
            Self::Deploy(it) => &it.set.verification.waiting.judging,
            Self::GlobalDeploy(it) => &it.set.verification.waiting.judging,
            Self::Plan(it) => &it.set.verification.waiting.judging,
            Self::Status(it) => &it.judging,
            Self::Verify(it) => &it.waiting.judging,
            Self::Rollback(it) => &it.verification.waiting.judging,
            Self::Restart(it) => &it.verification.waiting.judging,
            Self::Run(it) => &it.verification.waiting.judging,
            Self::Test(it) => &it.waiting.judging,
            Self::HandBack(_) | Self::History(_) | Self::List(_) | Self::Uninstall(_) => {
                return None;
            }
        };
        judging.health_rules.clone()
    }
}

impl Pruning {
    pub(crate) fn adjust(&self, settings: &mut Settings) {
        set(&mut settings.prune, self.prune);
        set(&mut settings.prune_scope, self.prune_scope);
        set(&mut settings.prune_when, self.prune_when);
        set(&mut settings.prune_data, self.prune_data);
        set(&mut settings.allow_mass_prune, self.allow_mass_prune);
    }
}

fn set<T>(setting: &mut T, flag: Option<T>) {
    if let Some(value) = flag {
        *setting = value;
    }
}
