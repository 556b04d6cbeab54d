//! Files in memory, and archives of them that depend on nothing but their content.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use tar::{EntryType, Header};

/// By path, with no leading slash.
#[derive(Clone, Default)]
pub(super) struct Tree(BTreeMap<String, Entry>);

#[derive(Clone)]
enum Entry {
    File { mode: u32, content: Rc<Vec<u8>> },
    Folder { mode: u32 },
    Link(String),
}

pub(super) struct Packer {
    /// Seconds since 1970.
    pub time: u64,
    /// A flag of gzip.
    pub level: &'static str,
}

impl Tree {
    pub(super) fn file(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        self.add(path, 0o644, content.into());
    }

    pub(super) fn program(&mut self, path: &str, content: Vec<u8>) {
        self.add(path, 0o755, content);
    }

    pub(super) fn folder(&mut self, path: &str, mode: u32) {
        self.0.insert(path.to_owned(), Entry::Folder { mode });
    }

    pub(super) fn link(&mut self, path: &str, target: &str) {
        self.0.insert(path.to_owned(), Entry::Link(target.into()));
    }

    pub(super) fn under(self, folder: &str) -> Self {
        let moved = |(path, entry)| (format!("{folder}/{path}"), entry);
        Self(self.0.into_iter().map(moved).collect())
    }

    /// Adds the folders that the files are in. The tarball goes without, so that unpacking it
    /// leaves the owners and modes of a host's own folders alone.
    pub(super) fn with_folders(mut self) -> Self {
        for path in Vec::from_iter(self.0.keys().cloned()) {
            for (end, _) in path.match_indices('/') {
                let folder = self.0.entry(path[..end].to_owned());
                folder.or_insert(Entry::Folder { mode: 0o755 });
            }
        }
        self
    }

    pub(super) fn kibibytes(&self) -> usize {
        let size = |entry: &Entry| match entry {
            Entry::File { content, .. } => content.len().div_ceil(1024),
            Entry::Folder { .. } | Entry::Link(_) => 1,
        };
        self.0.values().map(size).sum()
    }

    fn add(&mut self, path: &str, mode: u32, content: Vec<u8>) {
        let content = Rc::new(content);
        self.0.insert(path.into(), Entry::File { mode, content });
    }
}

impl Packer {
    pub(super) fn tar(&self, tree: &Tree) -> Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, entry) in &tree.0 {
            let (kind, mode, content) = match entry {
                Entry::File { mode, content } => (EntryType::Regular, *mode, &content[..]),
                Entry::Folder { mode } => (EntryType::Directory, *mode, &[][..]),
                Entry::Link(_) => (EntryType::Symlink, 0o777, &[][..]),
            };
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_size(content.len() as u64);
            header.set_mtime(self.time);
            header.set_uid(0);
            header.set_gid(0);
            if let Entry::Link(target) = entry {
                header.set_link_name(target)?;
            }
            archive.append_data(&mut header, path, content)?;
        }
        Ok(archive.into_inner()?)
    }

    /// Uses the system's gzip, since this program is built without optimisation.
    pub(super) fn gzip(&self, content: &[u8]) -> Result<Vec<u8>> {
        let mut input = tempfile::tempfile()?;
        input.write_all(content)?;
        input.rewind()?;
        let output = Command::new("gzip")
            .args(["--no-name", self.level])
            .stdin(input)
            .output()
            .context("cannot run gzip")?;
        ensure!(output.status.success(), "gzip failed");
        Ok(output.stdout)
    }
}

pub(super) fn sha256(content: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, content))
}
