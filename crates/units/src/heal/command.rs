//! Runs the command that lists the managed units.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Duration;

use moorline_hostunit::UnitName;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

pub(super) type Listed = Result<BTreeSet<UnitName>, String>;

/// Ends whatever the shell has started, when the command is given up.
struct Group(Option<Pid>);

const LARGEST_OUTPUT: u64 = 16 << 20;

/// All or nothing: a command that fails may have printed anything.
pub(super) async fn run(command: String, limit: Duration) -> Listed {
    let silence = |_| Err(format!("did not end within {} s", limit.as_secs()));
    let names = tokio::time::timeout(limit, output(&command))
        .await
        .unwrap_or_else(silence)
        .and_then(|bytes| parse(&bytes));
    names.map_err(|cause| {
        format!("the --units-from command {cause}; nothing is done on its account")
    })
}

async fn output(command: &str) -> Result<Vec<u8>, String> {
    let broken = |error| format!("could not be run: {error}");
    let mut child = Command::new("/bin/sh")
        .args(["-c", command])
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .map_err(broken)?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (stdout, stderr) =
        tokio::try_join!(read(child.stdout.take()), read(child.stderr.take())).map_err(broken)?;
    let status = child.wait().await.map_err(broken)?;
    group.0 = None;
    if status.success() {
        return Ok(stdout);
    }
    let stderr = String::from_utf8_lossy(&stderr);
    let last_words = stderr
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .map(|line| format!(": {line:.200}"));
    Err(format!(
        "failed ({status}){}",
        last_words.unwrap_or_default()
    ))
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe
        && pipe.take(LARGEST_OUTPUT).read_to_end(&mut bytes).await? as u64 == LARGEST_OUTPUT
    {
        return Err(std::io::Error::other("it printed over 16 MiB"));
    }
    Ok(bytes)
}

/// Takes the first column. Headers and legends are no unit's name, and fall away.
fn parse(bytes: &[u8]) -> Listed {
    let text = moorline_manifest::decode(bytes)
        .map_err(|error| format!("printed something that is not text, in line {}", error.line))?;
    // systemctl marks a failed unit with a dot.
    let column = text.lines().filter_map(|line| {
        line.split_whitespace()
            .find(|word| !["●", "*", "×"].contains(word))
    });
    let names: BTreeSet<UnitName> = column
        .clone()
        .filter_map(|word| UnitName::parse(word).ok())
        .collect();
    match column.clone().find(|word| *word != "UNIT") {
        Some(word) if names.is_empty() => Err(format!(
            "printed no unit's name in its first column, but {word:.60}"
        )),
        _ => Ok(names),
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_column_is_read_once() {
        let names = parse(
            "\u{feff}UNIT\tMACHINE\r\na.service\t1\r\n\r\n a.service 2\n● b.timer x.service"
                .as_bytes(),
        );
        assert_eq!(
            Vec::from_iter(names.unwrap().iter().map(UnitName::as_str)),
            ["a.service", "b.timer"]
        );
        assert_eq!(parse(b"UNIT\n"), Ok(BTreeSet::new()));
        assert!(
            parse(b"10.0.0.1 a.service\n")
                .unwrap_err()
                .contains("10.0.0.1")
        );
    }
}
