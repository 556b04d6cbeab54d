//! `cluster`: plan, apply, status and kubeconfig, and the parts that run on a host.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use moorline_cluster::{Event, Failure, Options, Spec};

use crate::arguments::{ClusterFile, Format, Hosts};
use crate::environment::Environment;
use crate::output::line::{Line, Tone, render_all};
use crate::output::{hosts, streams};
use crate::signals::Interruption;

type Outcome = Result<u8, Vec<Failure>>;

pub(super) fn run(command: &Hosts, environment: &Environment) -> u8 {
    let say = |lines: &[Line]| streams::to_stderr(&render_all(lines, environment.colours_stderr()));
    let started = Instant::now();
    let on_event = |event| say(&[hosts::event(&event, started.elapsed())]);
    let print =
        |lines: &[Line]| streams::print_result(&render_all(lines, environment.colours_stdout()));
    let outcome = match command {
        Hosts::Plan {
            file,
            binary,
            output,
        } => operate(file, async |spec| {
            let steps =
                moorline_cluster::plan(spec, &options(&binary.agent_binary, &on_event)).await?;
            Ok(match output {
                Format::Text => print(&hosts::plan(&steps)),
                Format::Json => streams::print_result(&hosts::plan_json(spec, &steps)),
            })
        }),
        Hosts::Apply {
            file,
            binary,
            yes,
            drain_timeout,
            timeout,
        } => operate(file, async |spec| {
            let options = Options {
                drain_timeout: *drain_timeout,
                timeout: *timeout,
                ..options(&binary.agent_binary, &on_event)
            };
            // On a thread of its own, so that signals and the lock's renewals go on meanwhile.
            let agree = async |what: Vec<String>| match yes {
                Some(true) => Ok(()),
                _ => tokio::task::spawn_blocking(move || ask(&what))
                    .await
                    .map_err(|error| error.to_string())?,
            };
            let steps = moorline_cluster::apply(spec, &options, &agree).await?;
            say(&[hosts::success(spec, steps)]);
            Ok(0)
        }),
        Hosts::Status { file, output } => operate(file, async |spec| {
            let status = moorline_cluster::status(spec).await;
            let code = match output {
                Format::Text => print(&hosts::status(&status)),
                Format::Json => streams::print_result(&hosts::status_json(spec, &status)),
            };
            let problems = status.problems();
            if problems.is_empty() {
                Ok(code)
            } else {
                Err(problems)
            }
        }),
        Hosts::Kubeconfig { file } => operate(file, async |spec| {
            let kubeconfig = moorline_cluster::kubeconfig(spec).await?;
            Ok(streams::print_result(&format!("{kubeconfig:#}\n")))
        }),
        #[cfg(target_os = "linux")]
        Hosts::Balancer => Ok(super::daemon::run(async |daemon| {
            let ended = daemon
                .run(None, moorline_cluster::balancer::run(daemon))
                .await;
            ended
                .map_err(|error| error.to_string())?
                .transpose()
                .map(|_| 0)
        })),
        #[cfg(target_os = "linux")]
        Hosts::Renew => Ok(super::daemon::run(async |_| {
            moorline_cluster::renew().await.map(|()| 0)
        })),
        #[cfg(target_os = "linux")]
        Hosts::Node => Ok(super::daemon::run(async |_| Ok(serve().await))),
    };
    outcome.unwrap_or_else(|failures| {
        say(&hosts::failures(&failures));
        1
    })
}

/// A signal drops the work, which closes its connections. What a host has begun, it finishes.
fn operate(file: &ClusterFile, work: impl AsyncFnOnce(&Spec) -> Outcome) -> Outcome {
    let failure = |message: String| Failure {
        host: None,
        message,
    };
    let spec = Spec::load(&file.filename).map_err(|problems| {
        problems
            .iter()
            .map(|problem| failure(problem.to_string()))
            .collect::<Vec<_>>()
    })?;
    let cannot_start = |error: io::Error| vec![failure(format!("cannot start: {error}"))];
    // On a thread of their own, the tunnel and the lock's renewals go on while a large plan is made.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let (interruption, (stop, stopped)) =
        (Interruption::default(), tokio::sync::oneshot::channel());
    interruption
        .watch(move || stop.send(()).unwrap_or_default())
        .map_err(cannot_start)?;
    let outcome = runtime.block_on(async {
        tokio::select! {
            outcome = work(&spec) => outcome,
            Ok(()) = stopped => Ok(1),
        }
    });
    runtime.shutdown_background();
    interruption.exit_code().map_or(outcome, Ok)
}

fn options<'a>(agent_binary: &Option<PathBuf>, on_event: &'a dyn Fn(Event)) -> Options<'a> {
    Options {
        agent_binary: agent_binary
            .clone()
            .or_else(|| std::env::current_exe().ok())
            .unwrap_or_default(),
        manifests: super::manifests::for_host_services(),
        drain_timeout: Duration::ZERO,
        timeout: Duration::ZERO,
        on_event,
    }
}

fn ask(what: &[String]) -> Result<(), String> {
    if !io::stdin().is_terminal() {
        return Err(format!(
            "this would {}; to agree without a terminal, give --yes",
            what.join(", and ")
        ));
    }
    let items = what
        .iter()
        .map(|item| Line::new(Tone::Plain, format!("  {item}")));
    let lines: Vec<_> = [Line::plain("This will:")]
        .into_iter()
        .chain(items)
        .collect();
    streams::to_stderr(&format!("{}Type yes to go on: ", render_all(&lines, false)));
    let mut answer = String::new();
    match io::stdin().read_line(&mut answer) {
        Ok(_) if answer.trim().eq_ignore_ascii_case("yes") => Ok(()),
        _ => Err("that was not agreed to, and was not done".to_owned()),
    }
}

/// The operator's run reads both streams, and may be gone.
#[cfg(target_os = "linux")]
async fn serve() -> u8 {
    let input = io::read_to_string(io::stdin())
        .map_err(|error| format!("the request cannot be read: {error}"));
    let say = |text: &str| drop(streams::to_stdout(text));
    let served = async { moorline_cluster::node::serve(&input?, &say).await }.await;
    served
        .map_err(|cause| streams::to_stderr(&format!("{cause}\n")))
        .is_err()
        .into()
}
