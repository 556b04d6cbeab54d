//! From the arguments of a cluster command to what the engine is asked to do. Nothing here does I/O.

use std::path::PathBuf;

use moorline_deploy::{Fault, FaultClass, PruneScope, Restart, Settings, Target, Task};

use super::input::Input;
use crate::arguments::{
    ChartFlags, DeployCommand, Format, Log, LogFormat, Place, PlanFormat, Profile, Release,
    Reporting, Run, Set, State, parse_selector,
};
use crate::environment::Environment;
use crate::output::{Invocation, Verb};

pub(super) struct Request {
    pub work: Work,
    pub target: Target,
    pub settings: Settings,
    pub invocation: Invocation,
    pub outputs: Outputs,
    /// The file of `--health-rules`, which is yet to be read.
    pub health_rules: Option<PathBuf>,
    /// Mistakes in the arguments. With any, the cluster is not contacted.
    pub faults: Vec<Fault>,
}

pub(super) enum Work {
    Deploy(Input, ChartFlags),
    Plan(Input, ChartFlags),
    Status,
    /// The words after the namespace, and the files if any are given.
    Verify(Vec<String>, Option<Input>),
    History(Option<u64>),
    List {
        all_namespaces: bool,
    },
    Uninstall {
        is_agreed: bool,
    },
    Rollback(Option<u64>),
    Test,
    HandBack,
    Restart(Restart),
    Run(Task),
}

#[derive(Default)]
pub(super) struct Outputs {
    pub json: bool,
    pub markdown: bool,
    pub detailed_exit_code: bool,
    pub junit: Option<PathBuf>,
}

impl Request {
    pub(super) fn new(command: DeployCommand, profile: Profile, environment: Environment) -> Self {
        let mut draft = Draft {
            profile,
            target: Target {
                strict_kubeconfig: profile == Profile::Krane,
                ..Target::default()
            },
            settings: profile.settings(),
            outputs: Outputs::default(),
            has_chart: false,
            mistakes: Vec::new(),
        };
        let health_rules = command.health_rules();
        let (verb, work, log) = draft.read(command);
        let Draft {
            target,
            mut settings,
            outputs,
            mistakes,
            ..
        } = draft;
        let log_format = log_format(
            log.log_format.unwrap_or(profile.log_format()),
            verb,
            &environment,
        );
        environment.adjust(&mut settings.diagnostics);
        settings.diagnostics.initial_status = log_format == LogFormat::Krane;
        let invocation = Invocation {
            verb,
            namespace: (!target.global).then(|| target.namespace.clone()),
            context: target.context.clone(),
            selector: target.selector.clone(),
            strict: settings.strict,
            prune: settings.prune,
            log_format,
            verbose_log_prefix: log.verbose_log_prefix == Some(true),
            environment,
        };
        let faults = mistakes
            .into_iter()
            .map(|text| Fault::new(FaultClass::Configuration, text));
        Self {
            work,
            target,
            settings,
            invocation,
            outputs,
            health_rules,
            faults: faults.collect(),
        }
    }
}

struct Draft {
    profile: Profile,
    target: Target,
    settings: Settings,
    outputs: Outputs,
    has_chart: bool,
    mistakes: Vec<String>,
}

impl Draft {
    fn read(&mut self, command: DeployCommand) -> (Verb, Work, Log) {
        match command {
            DeployCommand::Deploy(deploy) => {
                self.namespaced(&deploy.namespace, deploy.context.as_deref());
                self.chart(&deploy.chart);
                deploy.namespaced.adjust(&mut self.settings);
                deploy.consents.adjust(&mut self.settings);
                (
                    Verb::Deploy,
                    Work::Deploy(self.set(deploy.set), deploy.chart),
                    self.reporting(deploy.reporting),
                )
            }
            DeployCommand::GlobalDeploy(deploy) => {
                self.global(&deploy.state, deploy.context.as_deref());
                (
                    Verb::GlobalDeploy,
                    Work::Deploy(self.set(deploy.set), ChartFlags::default()),
                    self.reporting(deploy.reporting),
                )
            }
            DeployCommand::Plan(plan) => {
                self.place(&plan.place);
                self.chart(&plan.chart);
                plan.namespaced.adjust(&mut self.settings);
                plan.consents.adjust(&mut self.settings);
                self.outputs.json = plan.output == PlanFormat::Json;
                self.outputs.markdown = plan.output == PlanFormat::Markdown;
                self.outputs.junit = plan.junit;
                self.outputs.detailed_exit_code = plan.detailed_exitcode == Some(true);
                (
                    Verb::Plan,
                    Work::Plan(self.set(plan.set), plan.chart),
                    plan.log,
                )
            }
            DeployCommand::Status(status) => {
                self.place(&status.place);
                self.release(&status.release);
                status.judging.adjust(&mut self.settings);
                (Verb::Status, Work::Status, self.reporting(status.reporting))
            }
            DeployCommand::Verify(verify) => {
                // The engine splits off a context, since that takes the kubeconfig.
                self.namespaced(&verify.namespace, verify.words.first().map(String::as_str));
                self.target.context = None;
                self.selector(verify.selector.as_deref());
                verify.waiting.adjust(&mut self.settings);
                let has_files =
                    !verify.files.paths().is_empty() || verify.files.kustomize.is_some();
                let input = has_files.then(|| Input::new(&verify.files, None, self.profile));
                (
                    Verb::Verify,
                    Work::Verify(verify.words, input),
                    self.reporting(verify.reporting),
                )
            }
            DeployCommand::History(history) => {
                self.place(&history.place);
                self.release(&history.release);
                self.outputs.json = history.printing.output == Format::Json;
                (
                    Verb::History,
                    Work::History(history.revision),
                    history.printing.log,
                )
            }
            DeployCommand::List(list) => {
                let all_namespaces = list.all_namespaces == Some(true);
                let (first, second) = (list.first.as_deref(), list.second.as_deref());
                match (all_namespaces, first) {
                    (true, _) => self.namespaced("default", first),
                    (false, Some(namespace)) => self.namespaced(namespace, second),
                    (false, None) => {}
                }
                self.require(
                    !all_namespaces || second.is_none(),
                    "-A takes no namespace, only a context",
                );
                self.outputs.json = list.printing.output == Format::Json;
                (Verb::List, Work::List { all_namespaces }, list.printing.log)
            }
            DeployCommand::Uninstall(uninstall) => {
                self.place(&uninstall.place);
                self.release(&uninstall.release);
                let is_named = self.target.release.is_some() || !self.target.selector.is_empty();
                self.require(
                    is_named,
                    "Name the release with --release; `moorline list` shows the names",
                );
                uninstall.removal.adjust(&mut self.settings);
                let is_agreed = uninstall.yes == Some(true);
                (
                    Verb::Uninstall,
                    Work::Uninstall { is_agreed },
                    self.reporting(uninstall.reporting),
                )
            }
            DeployCommand::Rollback(rollback) => {
                self.place(&rollback.place);
                self.release(&rollback.release);
                rollback.applying.adjust(&mut self.settings);
                rollback.verification.adjust(&mut self.settings);
                rollback.pruning.adjust(&mut self.settings);
                rollback.namespaced.adjust(&mut self.settings);
                self.confine_global_pruning();
                (
                    Verb::Rollback,
                    Work::Rollback(rollback.to),
                    self.reporting(rollback.reporting),
                )
            }
            DeployCommand::Test(test) => {
                self.namespaced(&test.namespace, test.context.as_deref());
                self.release(&test.release);
                test.locking.adjust(&mut self.settings);
                test.waiting.adjust(&mut self.settings);
                (Verb::Test, Work::Test, self.reporting(test.reporting))
            }
            DeployCommand::HandBack(back) => {
                self.namespaced(&back.namespace, back.context.as_deref());
                self.target.release = Some(back.release);
                back.locking.adjust(&mut self.settings);
                (
                    Verb::HandBack,
                    Work::HandBack,
                    self.reporting(back.reporting),
                )
            }
            DeployCommand::Restart(restart) => {
                self.namespaced(&restart.namespace, restart.context.as_deref());
                self.selector(restart.selector.as_deref());
                restart.verification.adjust(&mut self.settings);
                let names = Restart {
                    deployments: restart.deployments,
                    statefulsets: restart.statefulsets,
                    daemonsets: restart.daemonsets,
                };
                (
                    Verb::Restart,
                    Work::Restart(names),
                    self.reporting(restart.reporting),
                )
            }
            DeployCommand::Run(run) => {
                self.namespaced(&run.namespace, run.context.as_deref());
                run.verification.adjust(&mut self.settings);
                (
                    Verb::Run,
                    Work::Run(self.task(&run)),
                    self.reporting(run.reporting),
                )
            }
        }
    }

    fn chart(&mut self, flags: &ChartFlags) {
        self.has_chart = flags.chart.is_some();
        self.settings.cluster_wide |= self.has_chart;
        self.require(
            flags.chart.as_ref().is_none_or(|it| !it.trim().is_empty()),
            "--chart can not be blank",
        );
        self.require(
            !(self.has_chart && self.target.global),
            "A chart needs a namespace, and so cannot go with --global",
        );
    }

    fn place(&mut self, place: &Place) {
        match place.namespace() {
            Some(namespace) => self.namespaced(namespace, place.context()),
            None => self.global(&place.state, place.context()),
        }
    }

    fn global(&mut self, state: &State, context: Option<&str>) {
        self.target.global = true;
        self.namespaced(
            state.state_namespace.as_deref().unwrap_or("kube-system"),
            context,
        );
    }

    /// An empty word is usually an unset shell variable, and must not mean "the current one".
    fn namespaced(&mut self, namespace: &str, context: Option<&str>) {
        self.require(!namespace.trim().is_empty(), "Namespace can not be blank");
        self.require(
            context.is_none_or(|name| !name.trim().is_empty()),
            "Context can not be blank",
        );
        self.target.namespace = namespace.to_owned();
        self.target.context = context.map(String::from);
    }

    fn release(&mut self, release: &Release) {
        self.require(
            release.release.as_deref() != Some(""),
            "--release can not be blank",
        );
        self.target.release.clone_from(&release.release);
        self.selector(release.selector.as_deref());
    }

    fn selector(&mut self, text: Option<&str>) {
        match text.map(|text| parse_selector(text, self.profile)) {
            Some(Ok(selector)) => self.target.selector = selector,
            Some(Err(mistake)) => self.mistakes.push(mistake),
            None => {}
        }
    }

    fn set(&mut self, set: Set) -> Input {
        self.release(&set.release);
        set.adjust(&mut self.settings);
        // krane demands one, and a pipeline that forgets it must not get a new release.
        let is_as_in_krane = self.profile == Profile::Krane && set.pruning.prune_scope.is_none();
        let is_unnamed = self.target.selector.is_empty() && set.release.release.is_none();
        if is_as_in_krane && self.target.global && self.mistakes.is_empty() {
            self.require(!is_unnamed, "Selector is required");
        }
        self.confine_global_pruning();
        self.require(
            !self.settings.selector_as_filter || set.release.selector.is_some(),
            "--selector must be set when --selector-as-filter is set",
        );
        let of_pipeline = ["GITHUB_SHA", "CI_COMMIT_SHA"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok());
        self.settings.commit = set.templating.current_sha.clone().or(of_pipeline);
        let renders = set.render == Some(true);
        self.require(
            renders || !set.templating.is_given(),
            "--bindings, --current-sha and --partials-dir need --render",
        );
        let mut input = Input::new(&set.files, renders.then_some(set.templating), self.profile);
        (input.takes_units, input.has_chart) = (self.target.global, self.has_chart);
        self.mistakes.extend(input.mistakes());
        input
    }

    fn confine_global_pruning(&mut self) {
        let is_unconfined = self.target.global
            && self.settings.prune_scope == PruneScope::Namespace
            && self.target.selector.is_empty()
            && self.mistakes.is_empty();
        self.require(
            !is_unconfined,
            "Selector is required: without one, --prune-scope namespace reaches the whole cluster",
        );
    }

    fn task(&mut self, run: &Run) -> Task {
        self.require(
            !run.template.trim().is_empty(),
            "--template can not be blank",
        );
        let mut env = Vec::new();
        for entry in run
            .env_vars
            .iter()
            .flat_map(|text| text.split(','))
            .filter(|e| !e.is_empty())
        {
            let (name, value) = entry.split_once('=').unwrap_or((entry, ""));
            // The entry is not quoted, since its value may be a secret.
            self.require(
                !name.is_empty(),
                "--env-vars has an entry with no name before its =",
            );
            env.push((name.to_owned(), value.to_owned()));
        }
        let words = |text: &String| text.split_whitespace().map(String::from).collect();
        Task {
            template: run.template.clone(),
            command: [&run.command, &run.trailing_command]
                .into_iter()
                .find(|c| !c.is_empty())
                .cloned(),
            arguments: run.arguments.as_ref().map(words),
            env,
        }
    }

    fn reporting(&mut self, reporting: Reporting) -> Log {
        self.outputs.json = reporting.output == Format::Json;
        self.outputs.junit = reporting.junit;
        reporting.log
    }

    fn require(&mut self, holds: bool, mistake: &str) {
        if !holds {
            self.mistakes.push(mistake.to_owned());
        }
    }
}

pub(super) fn log_format(wanted: LogFormat, verb: Verb, environment: &Environment) -> LogFormat {
    match wanted {
        // These have no progress to show, and krane has no layout for them.
        _ if !verb.waits() || matches!(verb, Verb::Uninstall | Verb::HandBack) => LogFormat::Plain,
        LogFormat::Krane if matches!(verb, Verb::Verify | Verb::Test) => LogFormat::Plain,
        LogFormat::Krane => LogFormat::Krane,
        LogFormat::Live if environment.terminal => LogFormat::Live,
        LogFormat::Auto if environment.terminal && !environment.ci => LogFormat::Live,
        _ => LogFormat::Plain,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::{Command, parse};

    fn settings(profile: Profile, flags: &str) -> Settings {
        let line = format!("deploy ns ctx -f dir --log-format plain {flags}");
        let Ok(Command::Deploying(command)) =
            parse(profile, line.split_whitespace().map(Into::into))
        else {
            panic!("{line}");
        };
        let mut settings = Request::new(*command, profile, Environment::read()).settings;
        // These have no flag.
        settings.allow_empty = false;
        settings.allow_old_server = false;
        settings.policy.custom_resources_first = false;
        settings.policy.names_krane_flags = false;
        settings
    }

    #[test]
    fn each_flag_sets_one_row_and_together_they_make_the_krane_profile() {
        let rows = [
            "--jobs started",
            "--timeouts krane",
            "--global-timeout 5m",
            "--one-offs every-deploy",
            "--lock-timeout 300s",
            "--write-last-applied",
            "--protected-namespaces default kube-system kube-public",
        ];
        let text = |profile, flags: &str| format!("{:#?}", settings(profile, flags));
        for row in rows {
            assert_ne!(
                text(Profile::Default, row),
                text(Profile::Default, ""),
                "{row}"
            );
            assert_eq!(text(Profile::Krane, row), text(Profile::Krane, ""), "{row}");
        }
        assert_eq!(
            text(Profile::Default, &rows.join(" ")),
            text(Profile::Krane, "")
        );
        assert!(!settings(Profile::Krane, "--no-write-last-applied").write_last_applied);
    }
}
