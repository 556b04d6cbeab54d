//! A cgroup of a machine's own in every hierarchy, so that machines never share `/kubepods`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub(super) const ROOT: &str = "/sys/fs/cgroup";
/// What a kubelet needs of cgroup v2.
const CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];

pub(super) struct Cgroups(pub(super) Vec<Cgroup>);

#[derive(Debug, PartialEq)]
pub(super) struct Cgroup {
    /// Where its hierarchy is mounted, here and in the machine.
    pub(super) mount: PathBuf,
    pub(super) folder: PathBuf,
}

impl Cgroups {
    /// Places cgroups under ours where it can, so that our limits apply to the machine.
    pub(super) fn plan(name: &str) -> Result<Self> {
        let mounts = fs::read_to_string("/proc/self/mountinfo")?;
        let mut cgroups = Self(own_cgroups(
            &fs::read_to_string("/proc/self/cgroup")?,
            &mounts,
        ));
        ensure!(!cgroups.0.is_empty(), "no cgroups are mounted at {ROOT}");
        let is_unified = cgroups.unified().is_some();
        for cgroup in &mut cgroups.0 {
            let parent = if is_unified {
                delegating_ancestor(&cgroup.folder)?
            } else {
                &cgroup.folder
            };
            cgroup.folder = parent.join(name);
        }
        Ok(cgroups)
    }

    pub(super) fn folders(&self) -> Vec<PathBuf> {
        self.0.iter().map(|cgroup| cgroup.folder.clone()).collect()
    }

    /// The only cgroup, on a host with cgroup v2 alone.
    pub(super) fn unified(&self) -> Option<&Cgroup> {
        self.0.iter().find(|cgroup| cgroup.mount == Path::new(ROOT))
    }

    pub(super) fn create(&self) -> Result<()> {
        for Cgroup { folder, .. } in &self.0 {
            fs::create_dir(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
            // A new v1 cpuset has no processors, and so takes no processes.
            for file in ["cpuset.cpus", "cpuset.mems"] {
                if self.unified().is_none() && folder.join(file).exists() {
                    fs::write(folder.join(file), fs::read(folder.with_file_name(file))?)?;
                }
            }
        }
        Ok(())
    }

    /// Under v2 only a cgroup without processes can pass controllers on, so they move to a leaf.
    pub(super) fn delegate(&self) -> Result<()> {
        let Some(Cgroup { folder, .. }) = self.unified() else {
            return Ok(());
        };
        let leaf = folder.join("init.scope");
        fs::create_dir(&leaf)?;
        for process in fs::read_to_string(folder.join("cgroup.procs"))?.lines() {
            fs::write(leaf.join("cgroup.procs"), process)?;
        }
        for controller in fs::read_to_string(folder.join("cgroup.controllers"))?.split_whitespace()
        {
            fs::write(
                folder.join("cgroup.subtree_control"),
                format!("+{controller}"),
            )?;
        }
        Ok(())
    }
}

/// Under v2 our own cgroup cannot pass controllers on, and we change no other's settings.
fn delegating_ancestor(folder: &Path) -> Result<&Path> {
    let delegates = |folder: &&Path| {
        let enabled = fs::read_to_string(folder.join("cgroup.subtree_control")).unwrap_or_default();
        CONTROLLERS
            .iter()
            .all(|wanted| enabled.split_whitespace().any(|name| name == *wanted))
    };
    folder.ancestors().find(delegates).with_context(|| {
        format!(
            "no cgroup above {} has {} in its cgroup.subtree_control",
            folder.display(),
            CONTROLLERS.join(", ")
        )
    })
}

/// From the text of `/proc/self/cgroup` and `/proc/self/mountinfo`.
fn own_cgroups(memberships: &str, mounts: &str) -> Vec<Cgroup> {
    let locate = |controllers: &str, path: &str, mount: &str| {
        let (place, filesystem) = mount.split_once(" - ")?;
        let [_, _, _, root, mount, ..] = place.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let [kind, _, options] = filesystem.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let holds_them = match controllers.split(',').next()? {
            "" => kind == "cgroup2",
            first => kind == "cgroup" && options.split(',').any(|option| option == first),
        };
        let below_root = Path::new(path).strip_prefix(root).ok()?;
        (holds_them && mount.starts_with(ROOT)).then(|| Cgroup {
            mount: mount.into(),
            folder: Path::new(mount).join(below_root),
        })
    };
    memberships
        .lines()
        .filter_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            mounts
                .lines()
                .find_map(|mount| locate(controllers, path, mount))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_cgroups_are_found_under_either_version() {
        let v1 = "30 2 0:9 /box /sys/fs/cgroup/cpu,cpuacct rw shared:4 - cgroup cgroup rw,cpu,cpuacct\n\
                  31 2 0:8 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset";
        let found = Cgroups(own_cgroups("2:cpuset:/\n1:cpu,cpuacct:/box/job\n0::/", v1));
        assert_eq!(
            found.folders(),
            ["/sys/fs/cgroup/cpuset", "/sys/fs/cgroup/cpu,cpuacct/job"].map(PathBuf::from)
        );
        assert_eq!(found.unified(), None);
        let found = Cgroups(own_cgroups(
            "0::/user.slice",
            "30 2 0:9 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw",
        ));
        assert_eq!(
            found.unified().unwrap().folder,
            Path::new("/sys/fs/cgroup/user.slice")
        );
    }

    #[test]
    fn the_nearest_cgroup_that_passes_on_every_controller_is_the_parent() {
        let root = tempfile::tempdir().unwrap();
        let own = root.path().join("slice/scope");
        fs::create_dir_all(&own).unwrap();
        fs::write(
            root.path().join("slice/cgroup.subtree_control"),
            "cpuset memory pids",
        )
        .unwrap();
        assert!(delegating_ancestor(&own).is_err());
        fs::write(
            root.path().join("cgroup.subtree_control"),
            "cpuset cpu io memory pids\n",
        )
        .unwrap();
        assert_eq!(delegating_ancestor(&own).unwrap(), root.path());
    }
}
