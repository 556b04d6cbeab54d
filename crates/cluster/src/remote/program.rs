//! The Moorline binary that hosts are given.

use std::path::Path;
use std::time::Duration;

use moorline_json::Value;

use super::Session;
use crate::digest;
use crate::world::Build;

const UPLOAD_LIMIT: Duration = Duration::from_secs(15 * 60);
const CHECK_LIMIT: Duration = Duration::from_secs(60);
const KEY_LIMIT: Duration = Duration::from_secs(60);
/// The digest is in the path, so that one `readlink` tells what is installed. The link is turned
/// only once the new program has arrived whole and has run.
const INSTALL: &str = concat!(
    r#"set -e; umask 022; home=/usr/local/libexec/moorline; mkdir -p "$home/$1" /usr/local/bin; "#,
    r#"draft=$home/$1/draft.$$; trap 'rm -f "$draft"' EXIT; cat >"$draft"; "#,
    r#"echo "$1  $draft" | sha256sum -c - >/dev/null; chmod 755 "$draft"; "#,
    r#"found=$("$draft" version) || { echo "the binary does not run there; give that of a release as --agent-binary" >&2; exit 1; }; "#,
    r#"[ "$found" = "$2" ] || { echo "the binary is $found, but $2 is needed" >&2; exit 1; }; "#,
    r#"sync "$draft"; mv -f "$draft" "$home/$1/moorline"; "#,
    r#"ln -s "$home/$1/moorline" "$draft"; mv -f "$draft" /usr/local/bin/moorline; "#,
    r#"for old in "$home"/*; do [ "$old" = "$home/$1" ] || rm -rf "$old"; done"#,
);

pub(crate) struct Program {
    pub build: Build,
    bytes: Vec<u8>,
}

impl Program {
    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            format!("the binary {} cannot be read: {cause}", path.display())
        };
        if !path
            .metadata()
            .map_err(|error| unreadable(&error))?
            .is_file()
        {
            return Err(unreadable(&"it is not a file"));
        }
        let bytes = std::fs::read(path).map_err(|error| unreadable(&error))?;
        let build = Build {
            digest: digest(&bytes),
            version: env!("CARGO_PKG_VERSION"),
            architecture: architecture(&bytes),
        };
        Ok(Self { build, bytes })
    }

    pub(crate) async fn install(&self, session: &Session) -> Result<(), String> {
        let version = concat!("moorline ", env!("CARGO_PKG_VERSION"));
        let arguments = [self.build.digest.as_str(), version];
        session
            .run(INSTALL, &arguments, &self.bytes, UPLOAD_LIMIT)
            .await
            .map(drop)
    }
}

impl Session {
    /// What `mesh check` finds there, whether or not it passes.
    pub(crate) async fn check_mesh(&self) -> Result<Value, String> {
        let output = self
            .moorline(&["mesh", "check", "--output", "json"], CHECK_LIMIT)
            .await?;
        let json = output
            .stdout
            .find('{')
            .and_then(|start| output.stdout.get(start..));
        let check = json.and_then(|json| serde_json::from_str(json).ok());
        check.ok_or_else(|| format!("its mesh cannot be checked: {}", output.stderr))
    }

    /// Does nothing if the host has one.
    pub(crate) async fn make_mesh_key(&self) -> Result<(), String> {
        self.moorline(&["mesh", "key"], KEY_LIMIT)
            .await?
            .into_result()
            .map(drop)
    }
}

/// From the header of a little-endian ELF file.
fn architecture(bytes: &[u8]) -> Option<&'static str> {
    match (bytes.get(..6)?, bytes.get(18..20)?) {
        (b"\x7fELF\x02\x01", [62, 0]) => Some("x86_64"),
        (b"\x7fELF\x02\x01", [183, 0]) => Some("aarch64"),
        (b"\x7fELF\x02\x01", [21, 0]) => Some("ppc64le"),
        (b"\x7fELF\x02\x01", [243, 0]) => Some("riscv64"),
        _ => None,
    }
}
