//! Ends a test bed's processes and removes its folders, however its owner ends.
//!
//! A killed process runs no destructor, but the kernel closes its pipes. So the cleaning is done
//! by a shell that waits for a pipe to close.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};

use anyhow::{Context, Result, bail};

/// Removal is retried because a dying process can still create a file, or hold its cgroup.
const CLEAN_UP: &str = r#"
trap '' HUP INT TERM
group=$1; shift
read -r _
kill -s KILL -- "-$group"
remove() {
    case $1 in
    /sys/*) [ ! -e "$1" ] || find "$1" -depth -type d -delete ;;
    *) rm -rf -- "$1" ;;
    esac
}
sleep 0.2
tries=0
for folder; do
    until remove "$folder" || [ $((tries += 1)) -gt 300 ]; do sleep 0.2; done
done
"#;

pub(crate) struct Keeper {
    cleaner: Child,
    /// Leads the process group that the kept processes join.
    leader: Child,
    folder: PathBuf,
    kept: Vec<Kept>,
}

struct Kept {
    name: String,
    log: PathBuf,
    child: Child,
}

impl Keeper {
    /// Creates `folder`, which must not exist. It is removed at the end, with the `others`.
    pub(crate) fn start(folder: &Path, others: &[PathBuf]) -> Result<Self> {
        DirBuilder::new()
            .mode(0o700)
            .create(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let leader = shell("read -r _").spawn().context("cannot run sh")?;
        let cleaner = shell(CLEAN_UP)
            .arg(leader.id().to_string())
            .args(others)
            .arg(folder)
            .spawn()?;
        Ok(Self {
            cleaner,
            leader,
            folder: folder.to_owned(),
            kept: Vec::new(),
        })
    }

    /// Starts a process whose output goes to `NAME.log` in the folder. Gives its id and its input.
    pub(crate) fn spawn(&mut self, name: &str, command: &mut Command) -> Result<(u32, ChildStdin)> {
        let log = self.folder.join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        let mut child = command
            .process_group(self.leader.id().try_into()?)
            .stdin(Stdio::piped())
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        let name = name.to_owned();
        let (id, input) = (child.id(), child.stdin.take());
        self.kept.push(Kept { name, log, child });
        Ok((id, input.context("no pipe")?))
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
fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", script, "moorline-testbed"])
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}
