//! What the commands that run on a node share.

use moorline_agent::{Daemon, Log};

use super::runtime;
use crate::arguments::Format;
use crate::output::streams;

/// For a service, which takes its signals through [`Daemon::run`].
pub(super) fn run(command: impl AsyncFnOnce(&Daemon) -> Result<u8, String>) -> u8 {
    run_with_workers(0, command)
}

pub(super) fn run_with_workers(
    workers: usize,
    command: impl AsyncFnOnce(&Daemon) -> Result<u8, String>,
) -> u8 {
    runtime::run(workers, logged(command)).unwrap_or_else(|error| {
        Log::new(streams::to_stderr).error(runtime::cannot_start(&error));
        1
    })
}

/// For a command that ends by itself.
pub(super) fn once(format: Format, command: impl AsyncFnOnce(&Daemon) -> Result<u8, String>) -> u8 {
    runtime::until_signal(0, format, logged(command))
}

/// Logs the command's error, and gives its exit code.
async fn logged(command: impl AsyncFnOnce(&Daemon) -> Result<u8, String>) -> u8 {
    let daemon = Daemon::new(Log::new(streams::to_stderr));
    command(&daemon).await.unwrap_or_else(|message| {
        daemon.log.error(message);
        1
    })
}
