//! What the commands that run on a node share.

use moorline_agent::{Daemon, Log};

use crate::output::streams;

/// Runs a command on one thread, logs its error, and gives its exit code.
pub(super) fn run(command: impl AsyncFnOnce(&Daemon) -> Result<u8, String>) -> u8 {
    let daemon = Daemon::new(Log::new(streams::to_stderr));
    let result = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| format!("cannot start: {error}"))
        .and_then(|runtime| {
            let result = runtime.block_on(command(&daemon));
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_background();
            result
        });
    result.unwrap_or_else(|message| {
        daemon.log.error(message);
        1
    })
}
