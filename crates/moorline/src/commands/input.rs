//! Reads the files that `-f` names, and renders them if asked to.

use std::io;
use std::path::PathBuf;

use moorline_manifest::{self as manifest, LoadOptions, Loaded};

use crate::arguments::{Files, Profile, Templating};

/// Nesting in manifests and templates is bounded, but deep.
pub(super) const STACK_BYTES: usize = 16 << 20;

pub(super) struct Input {
    paths: Vec<PathBuf>,
    options: LoadOptions,
    /// `None` if templates are not rendered.
    templating: Option<Templating>,
}

impl Input {
    pub(super) fn new(files: &Files, templating: Option<Templating>, profile: Profile) -> Self {
        let options = LoadOptions {
            dialect: files.input.unwrap_or(profile.dialect()),
            recursive: files.recursive == Some(true),
        };
        Self { paths: files.paths(), options, templating }
    }

    pub(super) fn mistakes(&self) -> Vec<String> {
        let sha = self.templating.as_ref().and_then(|templating| templating.current_sha.as_ref());
        let checks = [
            (self.paths.is_empty(), "--filenames must be set and not empty"),
            (sha.is_some_and(|sha| sha.trim().is_empty()), "current-sha is optional but can not be blank"),
        ];
        checks.iter().filter(|(fails, _)| *fails).map(|(_, text)| (*text).to_owned()).collect()
    }

    /// Blocks for as long as stdin stays open.
    pub(super) fn load(&self) -> Loaded {
        let (files, mut errors) = manifest::read(&self.paths, &mut io::stdin().lock(), &self.options);
        let mut loaded = manifest::parse(files, self.options.dialect);
        errors.append(&mut loaded.errors);
        loaded.errors = errors;
        loaded.warnings.extend(manifest::left_out(&self.paths, &self.options));
        loaded
    }
}
