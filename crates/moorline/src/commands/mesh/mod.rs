//! The `mesh` commands.

mod keep;

use std::time::Duration;

use moorline_agent::Log;
use moorline_api::{Client, Connection};
use moorline_json::json;
use moorline_mesh::{Error, Rotation, RotationEnd, Store, tunnel};
use serde::Serialize;
use tokio::time::{Instant, sleep};

pub(super) use self::keep::for_agent;
use super::daemon;
use crate::arguments::{Format, Mesh, MeshCheck, MeshDown, MeshQuery, RotateKey};
use crate::environment::Environment;
use crate::output::line::Line;
use crate::output::{mesh as text, result, streams};

/// More threads than this only pass the tunnel's few stages of work between processors.
const MOST_TUNNEL_THREADS: usize = 4;
const RECHECK: Duration = Duration::from_millis(500);

pub(super) fn run(command: &Mesh, environment: &Environment) -> u8 {
    match command {
        Mesh::Up(arguments) => daemon::run(async |daemon| keep::up(arguments, daemon).await),
        Mesh::Tunnel { if_needed } => run_tunnel(*if_needed == Some(true)),
        Mesh::Key(query) => once(query.output, async |_| Ok(key(query, environment))),
        Mesh::Status(query) => once(query.output, async |_| {
            let status = moorline_mesh::status(&Store::new(&query.state.state_dir)).await;
            Ok(show(query, environment, status, text::status, |_| true))
        }),
        Mesh::Check(arguments) => once(arguments.query.output, async |log| {
            Ok(match arguments.all {
                Some(true) => check_all(arguments, environment, log).await,
                _ => check(arguments, environment).await,
            })
        }),
        Mesh::RotateKey(arguments) => once(Format::Text, async |log| {
            rotate_key(arguments, log)
                .await
                .map_err(|error| error.to_string())
        }),
        Mesh::Down(arguments) => once(Format::Text, async |log| down(arguments, log).await),
    }
}

fn once(format: Format, command: impl AsyncFnOnce(&Log) -> Result<u8, String>) -> u8 {
    daemon::once(format, async |daemon| command(&daemon.log).await)
}

fn key(query: &MeshQuery, environment: &Environment) -> u8 {
    let key = moorline_mesh::public_key(&Store::new(&query.state.state_dir));
    let key = key.map(|key| json!({"publicKey": key}));
    let line = |key: &moorline_json::Value| {
        vec![Line::plain(key["publicKey"].as_str().unwrap_or_default())]
    };
    show(query, environment, key, line, |_| true)
}

async fn check(arguments: &MeshCheck, environment: &Environment) -> u8 {
    let store = Store::new(&arguments.query.state.state_dir);
    let attempt = async || moorline_mesh::check(&store, arguments.timeout).await;
    let check = until_passed(arguments.wait, attempt, |check| check.ok).await;
    show(&arguments.query, environment, check, text::check, |check| {
        check.ok
    })
}

async fn check_all(arguments: &MeshCheck, environment: &Environment, log: &Log) -> u8 {
    let matrix = match Connection::resolve(arguments.context.as_deref(), false) {
        Ok(connection) => {
            let log = log.clone();
            let client = Client::new(connection, |_| {}, move |message| log.info(message));
            let attempt = async || moorline_mesh::check_all(&client).await;
            until_passed(arguments.wait, attempt, |matrix| matrix.ok).await
        }
        Err(error) => Err(Error::Refused(error.to_string())),
    };
    show(
        &arguments.query,
        environment,
        matrix,
        text::matrix,
        |matrix| matrix.ok,
    )
}

async fn until_passed<T>(
    wait: Duration,
    attempt: impl AsyncFn() -> Result<T, Error>,
    passes: impl Fn(&T) -> bool,
) -> Result<T, Error> {
    let started = Instant::now();
    loop {
        let result = attempt().await;
        if result.as_ref().is_ok_and(&passes) || started.elapsed() >= wait {
            return result;
        }
        sleep(RECHECK.min(started.elapsed())).await;
    }
}

fn show<T: Serialize>(
    query: &MeshQuery,
    environment: &Environment,
    outcome: Result<T, Error>,
    as_text: impl Fn(&T) -> Vec<Line>,
    passes: impl Fn(&T) -> bool,
) -> u8 {
    let value = match outcome {
        Ok(value) => value,
        Err(error) => return result::fail(query.output, environment, &[error.to_string()]),
    };
    let code = result::print(query.output, environment, &as_text(&value), &value);
    if passes(&value) { code } else { 1 }
}

async fn rotate_key(arguments: &RotateKey, log: &Log) -> Result<u8, Error> {
    let store = Store::new(&arguments.state.state_dir);
    let rotation = Rotation::begin_or_resume(&store)?;
    let Rotation { node, old, new, .. } = &rotation;
    let verb = if rotation.is_resumed {
        "resuming the rotation"
    } else {
        "rotating"
    };
    log.info(format_args!("{verb} from {old} to {new}"));
    let code = streams::print_result(&format!("{new}\n"));
    let edit = rotation.stale_file.as_ref().map(|file| {
        format!(
            "set the publicKey of {node} to {new} in {}, on every node",
            file.display()
        )
    });
    if let Some(edit) = edit.as_ref().filter(|_| !rotation.follows_nodes) {
        log.info(format_args!(
            "to publish it, {edit}; this node switches when its own copy has it"
        ));
    }
    let again = "run this again to resume";
    match rotation.finish(&store, arguments.timeout).await? {
        RotationEnd::Done => {
            log.info("every peer answers under the new key, and the old private key is destroyed");
            if let Some(edit) = edit.filter(|_| rotation.follows_nodes) {
                log.warn(format_args!(
                    "a node that joins from the file alone needs the new key too: {edit}"
                ));
            }
            Ok(code)
        }
        RotationEnd::Unpublished => Err(Error::Refused(format!(
            "the new key is not published yet, so the old one is still in use; see `moorline mesh status`, and {again}"
        ))),
        RotationEnd::Unreached(names) => Err(Error::Refused(format!(
            "the new key is in use, but these peers do not answer and may still trust the old one: {}; {again}",
            names.join(", ")
        ))),
    }
}

async fn down(arguments: &MeshDown, log: &Log) -> Result<u8, String> {
    let store = Store::new(&arguments.state.state_dir);
    let teardown = moorline_mesh::down(&store, arguments.keep_key == Some(true))
        .await
        .map_err(|error| error.to_string())?;
    teardown
        .removed
        .iter()
        .for_each(|what| log.info(format_args!("removed {what}")));
    for to in &teardown.restored {
        log.info(format_args!("put back the earlier route to {to}"));
    }
    teardown.errors.iter().for_each(|error| log.error(error));
    if teardown.removed.is_empty() && teardown.errors.is_empty() {
        log.info("there was nothing to remove");
    }
    Ok((!teardown.errors.is_empty()).into())
}

fn run_tunnel(if_needed: bool) -> u8 {
    // A task that panicked would leave a device that carries nothing. A process that ends is started again.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::exit(101);
    }));
    // The other processors make and take the traffic. One worker would be no more than this thread.
    let workers = match std::thread::available_parallelism().map_or(1, usize::from) / 2 {
        0 | 1 => 0,
        half => half.min(MOST_TUNNEL_THREADS),
    };
    daemon::run_with_workers(workers, async |_| {
        tunnel::run(if_needed)
            .await
            .map(|()| 0)
            .map_err(|error| error.to_string())
    })
}
