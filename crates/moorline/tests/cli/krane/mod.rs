//! krane's commands and log, through a `krane` symlink with no kubectl, ejson or ruby on the `PATH`.

mod deploy;
mod refusals;
mod tasks;

use crate::support::Run;

/// The log's messages, without the level and time that every line must start with.
fn messages(run: &Run) -> Run {
    let message = |line: &str| {
        let (head, message) = line
            .split_once('\t')
            .unwrap_or_else(|| panic!("{line:?}\n{run}"));
        let (level, time) = head.split_once("][").unwrap();
        assert!(
            ["[DEBUG", "[INFO", "[WARN", "[ERROR", "[FATAL"].contains(&level),
            "{line}"
        );
        jiff::Timestamp::strptime("%Y-%m-%d %H:%M:%S %z]", time).unwrap();
        format!("{message}\n")
    };
    Run {
        code: run.code,
        stdout: run.stdout.clone(),
        stderr: run.stderr.lines().map(message).collect(),
    }
}
