//! Runs `kustomize`, or else the one in `kubectl`. Plugins stay off, as they are by default.

use std::path::{Path, PathBuf};
use std::process::Command;

use moorline_json::json;

use crate::program::{self, Failure, Output};

pub(super) struct Built {
    pub output: Output,
    /// What the paths in origin annotations start from.
    pub base: PathBuf,
    /// Whether those annotations are ours, and must not be applied.
    pub is_traced: bool,
}

/// `directory` is canonical. One that asks for metadata of its own is built as it is.
pub(super) fn build(directory: &Path, has_own_metadata: bool) -> Result<Built, Failure> {
    let traced = (!has_own_metadata).then(|| traced(directory)).flatten();
    // Its errors are about the user's files alone.
    let plain = || {
        Ok(Built {
            output: run(directory)?,
            base: directory.to_owned(),
            is_traced: false,
        })
    };
    traced.map_or_else(plain, Ok)
}

/// No flag asks for origins, so a kustomization around the user's does.
fn traced(directory: &Path) -> Option<Built> {
    let wrapper = tempfile::tempdir().ok()?;
    let base = wrapper.path().canonicalize().ok()?;
    let up = PathBuf::from_iter(base.iter().skip(1).map(|_| ".."));
    let resource = up.join(directory.strip_prefix("/").ok()?);
    let text = json!({"resources": [resource.to_str()?], "buildMetadata": ["originAnnotations"]});
    std::fs::write(base.join("kustomization.yaml"), text.to_string()).ok()?;
    Some(Built {
        output: run(&base).ok()?,
        base,
        is_traced: true,
    })
}

fn run(directory: &Path) -> Result<Output, Failure> {
    let with = |name, verb| program::run(Command::new(name).arg(verb).arg(directory), b"");
    match with("kustomize", "build") {
        Err(Failure::NotFound) => with("kubectl", "kustomize"),
        result => result,
    }
}
