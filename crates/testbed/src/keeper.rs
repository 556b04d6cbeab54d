//! Ends a test bed's processes and removes its folders, however its owner ends.
//!
//! A killed process runs no destructor, but the kernel closes its pipes. So the cleaning is done
//! by a shell that waits for a pipe to close.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

/// Removal is retried because a dying process can still create a file.
const CLEAN_UP: &str = r#"
trap '' HUP INT TERM
group=$1; shift
read -r _
kill -s KILL -- "-$group"
for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.2; rm -rf -- "$@" && break; done
"#;

pub(crate) struct Keeper {
    cleaner: Child,
    /// Leads the process group that the kept processes join.
    leader: Child,
    kept: Vec<Kept>,
}

struct Kept {
    name: String,
    log: PathBuf,
    child: Child,
}

impl Keeper {
    pub(crate) fn start(folders: &[&Path]) -> Result<Self> {
        let leader = shell("read -r _").spawn().context("cannot run sh")?;
        let cleaner = shell(CLEAN_UP)
            .arg(leader.id().to_string())
            .args(folders)
            .spawn()?;
        Ok(Self {
            cleaner,
            leader,
            kept: Vec::new(),
        })
    }

    /// Starts a process whose output goes to `NAME.log` in `logs`.
    pub(crate) fn spawn(&mut self, name: &str, command: &mut Command, logs: &Path) -> Result<()> {
        let log = logs.join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        let child = command
            .process_group(self.leader.id().try_into()?)
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        let name = name.to_owned();
        self.kept.push(Kept { name, log, child });
        Ok(())
    }

    pub(crate) fn kill(&mut self, name: &str) -> Result<()> {
        for mut kept in self.kept.extract_if(.., |kept| kept.name == name) {
            kept.child.kill()?;
            kept.child.wait()?;
        }
        Ok(())
    }

    /// Fails, with the end of its log, if a process has exited.
    pub(crate) fn check(&mut self) -> Result<()> {
        for kept in &mut self.kept {
            if let Some(status) = kept.child.try_wait()? {
                let log = fs::read_to_string(&kept.log).unwrap_or_default();
                let mut last: Vec<_> = log.lines().rev().take(15).collect();
                last.reverse();
                bail!("{} ended ({status}):\n{}", kept.name, last.join("\n"));
            }
        }
        Ok(())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // `wait` first closes the child's input, which is the cleaner's signal.
        let _ = self.cleaner.wait();
        let _ = self.leader.wait();
        for kept in &mut self.kept {
            let _ = kept.child.kill();
            let _ = kept.child.wait();
        }
    }
}

/// A shell in a process group of its own, out of reach of signals sent to ours.
pub(crate) fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", script, "moorline-testbed"])
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}
