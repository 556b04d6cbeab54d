//! The commands and their arguments. Doc comments here are the text of `--help`.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::Profile;
use super::chart::{ChartFlags, Consents, Pretence};
use super::ejson::Ejson;
use super::flags::{
    Applying, Files, Judging, Locking, Namespaced, Place, Pruning, Release, Removal, State,
    Templating, Verification, Waiting,
};
use super::output::{Format, Log, Printing, Reporting};

/// Deploys to Kubernetes and proves that it worked, or says why not.
#[derive(Debug, Parser)]
#[command(
    args_override_self = true,
    max_term_width = 100,
    after_help = "\
Every switch has a negative form: --no-prune is --prune=false.
Exit codes: 0 success; 1 failure, refusal or usage error; 70 only timeouts; 130 or 143 interrupted.

Example:
  moorline plan shop-production -f deploy/
  moorline deploy shop-production -f deploy/"
)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// The table of defaults [env: MOORLINE_PROFILE]
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<Profile>,
    /// Print the version
    #[arg(long, short = 'V')]
    pub version: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Deploying(Box<DeployCommand>),
    /// Deploy many releases from one file, in the order of their needs
    #[command(subcommand, arg_required_else_help = false)]
    #[command(after_help = "Example:\n  moorline project plan\n  moorline project apply")]
    Project(Box<super::Project>),
    /// Print ERB templates or a chart as YAML; prints nothing unless all of it renders
    #[command(after_help = "Example:
  moorline render -f deploy/ --bindings environment=production --current-sha \"$REVISION\"")]
    Render(Box<Render>),
    /// Make keys for EJSON files, and encrypt or decrypt them
    #[command(subcommand, arg_required_else_help = false)]
    #[command(after_help = "Example:\n  moorline ejson encrypt deploy/secrets.ejson")]
    Ejson(Ejson),
    /// Encrypt the pod network with WireGuard, and prove that it works
    #[cfg(target_os = "linux")]
    #[command(subcommand, arg_required_else_help = false)]
    #[command(after_help = "Example:\n  moorline mesh check")]
    Mesh(super::Mesh),
    /// Keep systemd units running on hosts
    #[command(subcommand, arg_required_else_help = false)]
    #[command(after_help = "Example:
  moorline global-deploy -f units/ --selector app=shop
  moorline units list")]
    Units(super::Units),
    /// Run a node's jobs, and report on them to the cluster
    #[cfg(target_os = "linux")]
    #[command(after_help = "Example:
  moorline agent --node worker-1 --units --kubeconfig /etc/kubernetes/kubelet.conf")]
    Agent(super::Agent),
    /// Print the resource types, rights and DaemonSet that the agent needs
    #[command(after_help = "Example:
  moorline manifests --image registry.example/moorline:1 | kubectl apply -f -
  moorline manifests --only crds rbac | kubectl apply -f -")]
    Manifests(super::Manifests),
    /// Turn hosts into a kubeadm cluster over SSH, and add and remove nodes
    #[command(subcommand, arg_required_else_help = false)]
    #[command(after_help = "Example:\n  moorline cluster apply -f cluster.yaml")]
    Cluster(super::Cluster),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Example:\n  moorline completions bash > moorline.bash")]
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
    /// Print the version
    #[command(after_help = "Example:\n  moorline version")]
    Version,
}

#[derive(Debug, Subcommand)]
pub(crate) enum DeployCommand {
    /// Apply a chart or manifests to a namespace, verify the rollout, and prune what left the set
    #[command(after_help = "Example:
  moorline deploy shop-production --chart charts/shop --values production.yaml
  moorline deploy shop-production -f deploy/
  moorline deploy shop-production my-context -f deploy/ --render --current-sha \"$REVISION\"")]
    Deploy(Deploy),
    /// Deploy cluster-scoped objects
    #[command(after_help = "Example:
  moorline global-deploy my-context -f cluster/ --selector team=platform")]
    GlobalDeploy(GlobalDeploy),
    /// Show what a deploy would change, and write nothing
    #[command(after_help = "Example:
  moorline plan shop-production -f deploy/ --output markdown > plan.md
  moorline plan --global my-context -f cluster/ --detailed-exitcode")]
    Plan(Plan),
    /// Judge a release as it is now, and show its drift
    #[command(after_help = "Example:\n  moorline status shop-production --strict")]
    Status(Status),
    /// Wait for and judge what another tool applied, and write nothing
    #[command(after_help = "Example:
  moorline verify shop-production deployment/web
  moorline verify shop-production my-context -f deploy/")]
    Verify(Verify),
    /// List a release's revisions
    #[command(after_help = "Example:\n  moorline history shop-production --release web")]
    History(History),
    /// List the releases of a namespace, or of all
    #[command(after_help = "Example:\n  moorline list shop-production\n  moorline list -A")]
    List(List),
    /// Delete a release's objects, and then its record; data is kept unless --prune-data
    #[command(after_help = "Example:\n  moorline uninstall shop-production --release web")]
    Uninstall(Uninstall),
    /// Deploy an earlier revision of a release again
    #[command(after_help = "Example:\n  moorline rollback shop-production --to 41")]
    Rollback(Rollback),
    /// Run the test hooks of a release, and stream their logs
    #[command(after_help = "Example:\n  moorline test shop-production --release shop")]
    Test(Test),
    /// Return a chart's release to Helm, and forget it
    #[command(after_help = "Example:\n  moorline hand-back shop-production --release shop")]
    HandBack(HandBack),
    /// Replace the pods of workloads, and verify the rollout
    #[command(after_help = "Example:\n  moorline restart shop-production --deployments web jobs")]
    Restart(Restart),
    /// Run one pod from a PodTemplate in the cluster, and stream its logs
    #[command(after_help = "Example:
  moorline run shop-production --template task --env-vars DRY=1 -- rake db:migrate")]
    Run(Run),
}

#[derive(Debug, Args)]
pub(crate) struct Deploy {
    /// The namespace to deploy to
    pub namespace: String,
    /// The kubeconfig context [default: the current one, or in-cluster credentials]
    pub context: Option<String>,
    #[command(flatten)]
    pub set: Set,
    #[command(flatten)]
    pub chart: ChartFlags,
    #[command(flatten)]
    pub consents: Consents,
    #[command(flatten)]
    pub namespaced: Namespaced,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, Args)]
pub(crate) struct GlobalDeploy {
    /// The kubeconfig context [default: the current one, or in-cluster credentials]
    pub context: Option<String>,
    #[command(flatten)]
    pub set: Set,
    #[command(flatten)]
    pub state: State,
    #[command(flatten)]
    pub reporting: Reporting,
}

/// What `deploy`, `global-deploy` and `plan` share.
#[derive(Debug, Args)]
pub(crate) struct Set {
    #[command(flatten)]
    pub files: Files,
    /// Render ERB templates in memory first; one error refuses the whole set
    #[arg(long, help_heading = "Input")]
    pub render: Option<bool>,
    #[command(flatten)]
    pub templating: Templating,
    #[command(flatten)]
    pub release: Release,
    /// Leave out objects that do not match --selector, instead of refusing the set
    #[arg(long, help_heading = "Release")]
    pub selector_as_filter: Option<bool>,
    /// After a failure, deploy the last good revision again; the exit code is still a failure
    #[arg(long, help_heading = "Release")]
    pub rollback_on_failure: Option<bool>,
    #[command(flatten)]
    pub applying: Applying,
    #[command(flatten)]
    pub verification: Verification,
    #[command(flatten)]
    pub pruning: Pruning,
}

#[derive(Debug, Args)]
pub(crate) struct Plan {
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub set: Set,
    #[command(flatten)]
    pub chart: ChartFlags,
    #[command(flatten)]
    pub consents: Consents,
    #[command(flatten)]
    pub namespaced: Namespaced,
    /// How the plan is printed on stdout
    #[arg(
        long,
        short,
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "Output"
    )]
    pub output: PlanFormat,
    /// Exit with 2 if the deploy would change anything
    #[arg(long, help_heading = "Output")]
    pub detailed_exitcode: Option<bool>,
    /// Write a JUnit report, with an error for each reason to refuse the deploy
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub junit: Option<PathBuf>,
    #[command(flatten)]
    pub log: Log,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum PlanFormat {
    Text,
    Json,
    Markdown,
}

impl From<Format> for PlanFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => Self::Text,
            Format::Json => Self::Json,
        }
    }
}

#[derive(Debug, Args)]
pub(crate) struct Status {
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub release: Release,
    #[command(flatten)]
    pub judging: Judging,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, Args)]
pub(crate) struct Verify {
    /// The objects' namespace
    pub namespace: String,
    /// The kubeconfig context, if not the current one; then objects, as in deployment/web
    /// [default: those of -f, or else all that have a health]
    #[arg(value_name = "CONTEXT | KIND/NAME")]
    pub words: Vec<String>,
    #[command(flatten)]
    pub files: Files,
    /// Judge only the objects of -f, or of the namespace, that have these labels
    #[arg(long, value_name = "KEY=VALUE,...")]
    pub selector: Option<String>,
    #[command(flatten)]
    pub waiting: Waiting,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, Args)]
pub(crate) struct History {
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub release: Release,
    /// Print the manifests of this revision, with Secret values masked
    #[arg(long, value_name = "N")]
    pub revision: Option<u64>,
    #[command(flatten)]
    pub printing: Printing,
}

#[derive(Debug, Args)]
pub(crate) struct List {
    /// The namespace; left out with -A [default: the context's]
    #[arg(value_name = "NAMESPACE")]
    pub first: Option<String>,
    /// The kubeconfig context [default: the current one, or in-cluster credentials]
    #[arg(value_name = "CONTEXT")]
    pub second: Option<String>,
    /// List the releases of all namespaces
    #[arg(long, short = 'A')]
    pub all_namespaces: Option<bool>,
    #[command(flatten)]
    pub printing: Printing,
}

#[derive(Debug, Args)]
pub(crate) struct Uninstall {
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub release: Release,
    /// Go on without asking
    #[arg(long, short)]
    pub yes: Option<bool>,
    #[command(flatten)]
    pub removal: Removal,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, Args)]
pub(crate) struct Rollback {
    #[command(flatten)]
    pub place: Place,
    /// The revision to go back to [default: the last good one before the present one]
    #[arg(long, value_name = "N")]
    pub to: Option<u64>,
    #[command(flatten)]
    pub release: Release,
    #[command(flatten)]
    pub applying: Applying,
    #[command(flatten)]
    pub verification: Verification,
    #[command(flatten)]
    pub pruning: Pruning,
    #[command(flatten)]
    pub namespaced: Namespaced,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, Args)]
pub(crate) struct Test {
    /// The release's namespace
    pub namespace: String,
    /// The kubeconfig context [default: the current one, or in-cluster credentials]
    pub context: Option<String>,
    #[command(flatten)]
    pub release: Release,
    #[command(flatten)]
    pub locking: Locking,
    #[command(flatten)]
    pub waiting: Waiting,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, Args)]
pub(crate) struct HandBack {
    /// The release's namespace
    pub namespace: String,
    /// The kubeconfig context [default: the current one, or in-cluster credentials]
    pub context: Option<String>,
    /// The release
    #[arg(long, value_name = "NAME")]
    pub release: String,
    #[command(flatten)]
    pub locking: Locking,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, Args)]
pub(crate) struct Restart {
    /// The workloads' namespace
    pub namespace: String,
    /// The kubeconfig context [default: the current one, or in-cluster credentials]
    pub context: Option<String>,
    /// Deployments to restart [default: workloads annotated shipit.shopify.io/restart]
    #[arg(long, num_args = 1.., value_name = "NAME")]
    pub deployments: Vec<String>,
    /// StatefulSets to restart
    #[arg(long, num_args = 1.., value_name = "NAME")]
    pub statefulsets: Vec<String>,
    /// DaemonSets to restart
    #[arg(long, num_args = 1.., value_name = "NAME")]
    pub daemonsets: Vec<String>,
    /// Restart only the annotated workloads that have these labels
    #[arg(long, value_name = "KEY=VALUE,...")]
    pub selector: Option<String>,
    #[command(flatten)]
    pub verification: Verification,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, Args)]
pub(crate) struct Run {
    /// The namespace of the PodTemplate and of the pod
    pub namespace: String,
    /// The kubeconfig context [default: the current one, or in-cluster credentials]
    pub context: Option<String>,
    /// The name of a PodTemplate that has a container called task-runner
    #[arg(long, short = 'f', value_name = "NAME")]
    pub template: String,
    /// Replaces the container's command
    #[arg(long, num_args = 1.., value_name = "WORD")]
    pub command: Vec<String>,
    /// Replaces the container's args; split on whitespace, with no quoting
    #[arg(long, value_name = "TEXT")]
    pub arguments: Option<String>,
    /// Added to the container's environment
    #[arg(long, value_name = "NAME=VALUE,...")]
    pub env_vars: Option<String>,
    /// Like --command, but its words may start with a dash
    #[arg(last = true, conflicts_with = "command", value_name = "COMMAND")]
    pub trailing_command: Vec<String>,
    #[command(flatten)]
    pub verification: Verification,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, Args)]
pub(crate) struct Render {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub templating: Templating,
    #[command(flatten)]
    pub chart: ChartFlags,
    #[command(flatten)]
    pub pretence: Pretence,
    #[command(flatten)]
    pub log: Log,
}
