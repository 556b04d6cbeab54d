//! Runs another tool to its end.

use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use moorline_manifest::limits::{INPUT_BYTES, MIB};
use parking_lot::{Condvar, Mutex};

/// Escapes and a chart's own files come on top of the manifests.
const OUTPUT_BYTES: usize = 2 * INPUT_BYTES;

/// Is in the failure of a tool that was ended for its silence.
pub(crate) const SILENT: &str = "was silent, as when the cluster does not answer,";

/// How many tools are running. A project would otherwise start one for each release at once.
static RUNNING: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

struct Slot;

impl Slot {
    fn wait() -> Self {
        let most = std::thread::available_parallelism().map_or(1, usize::from) + 2;
        let mut running = RUNNING.0.lock();
        RUNNING
            .1
            .wait_while(&mut running, |running| *running >= most);
        *running += 1;
        Self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *RUNNING.0.lock() -= 1;
        RUNNING.1.notify_one();
    }
}

pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: String,
}

pub enum Failure {
    NotFound,
    /// What it said, or why it could not run.
    Failed(String),
}

/// `input` goes through a pipe, so that it is neither on disk nor on a command line.
pub fn run(command: &mut Command, input: &[u8]) -> Result<Output, Failure> {
    run_unless_silent(command, input, None)
}

/// The same for a tool that logs each request on stderr. It is ended once it has logged nothing for this long.
pub(crate) fn run_unless_silent(
    command: &mut Command,
    input: &[u8],
    silence: Option<Duration>,
) -> Result<Output, Failure> {
    let name = command.get_program().to_string_lossy().into_owned();
    let broken = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Failure::NotFound,
        _ => Failure::Failed(format!("cannot run {name}: {error}")),
    };
    let _slot = Slot::wait();
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = piped.stderr(Stdio::piped()).spawn().map_err(broken)?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (sign_of_life, signs) = mpsc::channel();
    // Apart, since a credential plugin can keep the pipe open after its tool was ended.
    let stderr = std::thread::spawn(|| read(stderr.map(|pipe| Announced(pipe, sign_of_life))));
    let (stdout, was_ended) = std::thread::scope(|scope| {
        // A tool that fails early does not read it, and its own words say more than a broken pipe.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
        let child = &mut child;
        let guard = silence.map(|silence| {
            scope.spawn(move || {
                loop {
                    match signs.recv_timeout(silence) {
                        Ok(()) => {}
                        Err(RecvTimeoutError::Timeout) => return child.kill().is_ok(),
                        Err(RecvTimeoutError::Disconnected) => return false,
                    }
                }
            })
        });
        (
            read(stdout),
            guard.is_some_and(|it| it.join().unwrap_or(false)),
        )
    });
    let status = child.wait().map_err(broken)?;
    if let Some(silence) = silence.filter(|_| was_ended && !status.success()) {
        return Err(Failure::Failed(format!("{name} {SILENT} for {silence:?}")));
    }
    let stdout = stdout.map_err(broken)?;
    let stderr = stderr.join().ok().and_then(Result::ok).unwrap_or_default();
    let stderr = String::from_utf8_lossy(&stderr).trim().to_owned();
    if stdout.len() > OUTPUT_BYTES {
        let limit = OUTPUT_BYTES / MIB;
        let message = format!("{name} printed more than the limit of {limit} MiB");
        return Err(Failure::Failed(message));
    }
    match (status.success(), stderr.is_empty()) {
        (true, _) => Ok(Output { stdout, stderr }),
        (false, true) => Err(Failure::Failed(format!("{name} failed ({status})"))),
        (false, false) => Err(Failure::Failed(stderr)),
    }
}

/// A pipe that tells of each read.
struct Announced<R>(R, mpsc::Sender<()>);

impl<R: Read> Read for Announced<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let _ = self.1.send(());
        self.0.read(buffer)
    }
}

/// Closes the pipe at the limit, which ends the tool.
fn read(pipe: Option<impl Read>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(OUTPUT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_tool_is_ended() {
        let silence = Some(Duration::from_millis(50));
        let outcome = run_unless_silent(Command::new("sleep").arg("600"), b"", silence);
        assert!(matches!(outcome, Err(Failure::Failed(said)) if said.contains(SILENT)));
    }
}
