//! Which units are managed, and where their files are.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glob::Pattern;
use moorline_hostunit::{Kind, UnitName};

use crate::inspect::Listing;

pub struct Sources {
    names: Vec<UnitName>,
    patterns: Vec<Pattern>,
    pub(super) folders: Vec<PathBuf>,
    pub(super) command: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct Managed {
    pub(super) units: BTreeSet<UnitName>,
    /// Sources that could not be read, and so added nothing.
    pub(super) failures: Vec<String>,
}

/// systemd's folders, the strongest first.
pub(super) struct SearchPath(pub(super) Vec<PathBuf>);

const FLEET_FOLDER: &str = "/run/fleet/units";

impl Sources {
    /// With no source at all, fleet's folder is the one.
    pub fn new(
        globs: &[String],
        folders: &[PathBuf],
        command: Option<&str>,
    ) -> Result<Self, String> {
        let mut sources = Self {
            names: Vec::new(),
            patterns: Vec::new(),
            folders: folders.to_vec(),
            command: command.map(str::to_owned),
        };
        for glob in globs {
            if glob.contains(['*', '?', '[']) {
                sources.patterns.push(
                    Pattern::new(glob).map_err(|error| format!("--unit {glob}: {}", error.msg))?,
                );
            } else {
                let name = if Kind::of(glob).is_some() {
                    glob.clone()
                } else {
                    format!("{glob}.service")
                };
                sources
                    .names
                    .push(UnitName::parse(&name).map_err(|error| format!("--unit: {error}"))?);
            }
        }
        if globs.is_empty() && folders.is_empty() && command.is_none() {
            sources.folders.push(FLEET_FOLDER.into());
        }
        Ok(sources)
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    /// `listed` is what the command printed, which covers other hosts too.
    pub(super) fn resolve(
        &self,
        listed: &BTreeSet<UnitName>,
        listing: &Listing,
        path: &SearchPath,
    ) -> Managed {
        let mut managed = Managed::default();
        let mut units: BTreeSet<UnitName> = self.names.iter().cloned().collect();
        for folder in &self.folders {
            match names_in(folder) {
                Ok(names) => units.extend(names),
                Err(error) => managed.failures.push(format!(
                    "{} cannot be read: {error}; check --unit-dir",
                    folder.display()
                )),
            }
        }
        let in_memory = || listing.keys().filter_map(|name| UnitName::parse(name).ok());
        if !self.patterns.is_empty() {
            units.extend(
                in_memory()
                    .chain(path.names())
                    .filter(|name| self.matches(name.as_str())),
            );
        }
        // A template that is here does not make every host's instance ours.
        let is_here = |name: &&UnitName| {
            listing.contains_key(name.as_str())
                || path.0.iter().any(|folder| {
                    folder.join(name.as_str()).is_symlink() || folder.join(name.as_str()).exists()
                })
        };
        units.extend(listed.iter().filter(is_here).cloned());
        let instances: Vec<UnitName> = in_memory()
            .filter(|name| {
                name.template()
                    .is_some_and(|template| units.contains(&template))
            })
            .collect();
        managed.units = units
            .into_iter()
            .chain(instances)
            .filter(|name| !name.is_template())
            .collect();
        managed
    }
}

impl SearchPath {
    /// The file that a reload would give the unit.
    pub(super) fn find(&self, name: &UnitName) -> Option<PathBuf> {
        let entry = |name: &UnitName| {
            self.0
                .iter()
                .map(|folder| folder.join(name.as_str()))
                .find(|path| path.symlink_metadata().is_ok())
        };
        entry(name)
            .or_else(|| entry(&name.template()?))
            .filter(|path| path.exists())
    }

    /// Tells one version of the unit's file from the next.
    pub(super) fn version(&self, name: &UnitName) -> Option<String> {
        let file = fs::metadata(self.find(name)?).ok()?;
        Some(format!(
            "{}:{}:{}.{}",
            file.ino(),
            file.size(),
            file.mtime(),
            file.mtime_nsec()
        ))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = UnitName> {
        self.0
            .iter()
            .filter_map(|folder| names_in(folder).ok())
            .flatten()
    }
}

fn names_in(folder: &Path) -> std::io::Result<Vec<UnitName>> {
    let names = fs::read_dir(folder)?
        .map(|entry| Ok(UnitName::parse(&entry?.file_name().to_string_lossy()).ok()));
    names.filter_map(Result::transpose).collect()
}
