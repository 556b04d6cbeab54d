//! Finds a chart on this machine, in the cache, or where it is published.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use moorline_manifest::url;
use ring::digest::{SHA256, digest};
use tempfile::{NamedTempFile, TempDir};

use super::{complaint, helm};

/// Where a chart is.
#[derive(Clone, Default)]
pub struct Origin {
    /// A folder, an archive, `REPO/NAME`, a name in `repository`, or a URL.
    pub reference: String,
    pub repository: Option<String>,
    pub version: Option<String>,
    pub plain_http: bool,
    /// Whether it is fetched even if there is a path of that name.
    pub is_remote: bool,
    /// That of the archive, as `sha256:` and hex digits. Such a chart is cached.
    pub digest: Option<String>,
}

pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) is_local: bool,
    _download: Option<TempDir>,
}

pub(super) fn find(origin: &Origin) -> Result<Found, String> {
    let path = Path::new(&origin.reference);
    if !origin.is_remote && origin.repository.is_none() && path.exists() {
        let path = std::path::absolute(path).map_err(|it| it.to_string())?;
        return Ok(Found {
            path,
            is_local: true,
            _download: None,
        });
    }
    if origin.reference.starts_with(['.', '/']) {
        return Err("there is no such folder or archive".to_owned());
    }
    // Helm would quote the password's start as a bad port.
    let mut urls = origin.repository.iter().chain([&origin.reference]);
    if urls.any(|it| url::has_unescaped_password(it)) {
        return Err(
            "the password in its URL has a /, ? or #; write those as %2F, %3F and %23".to_owned(),
        );
    }
    let cached = origin.digest.as_deref().and_then(place_in_cache);
    if let Some(path) = cached.filter(|it| digest_of(it).ok() == origin.digest) {
        return Ok(Found {
            path,
            is_local: false,
            _download: None,
        });
    }
    let folder =
        TempDir::new().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
    let repository = origin.repository.iter().map(|it| format!("--repo={it}"));
    let version = origin.version.iter().map(|it| format!("--version={it}"));
    let plain_http = origin.plain_http.then(|| "--plain-http".to_owned());
    let flags = Vec::from_iter(repository.chain(version).chain(plain_http));
    let pulled = helm::pull(&origin.reference, &flags, folder.path());
    let path =
        pulled.map_err(|said| url::without_credentials_in(&complaint::read(&said).message))?;
    if let Some(locked) = &origin.digest {
        let found = keep(&path)?;
        if found != *locked {
            return Err(format!(
                "its digest is {found}, and the lock has {locked}; if that change is expected, run `moorline project lock`"
            ));
        }
    }
    Ok(Found {
        path,
        is_local: false,
        _download: Some(folder),
    })
}

/// Puts an archive into the cache, and gives its digest. Without a cache it is only fetched again.
pub(super) fn keep(archive: &Path) -> Result<String, String> {
    let digest = digest_of(archive).map_err(|error| format!("cannot be read: {error}"))?;
    let copy = |place: PathBuf| {
        let folder = place.parent()?;
        let copy = fs::create_dir_all(folder)
            .and_then(|()| NamedTempFile::new_in(folder))
            .ok()?;
        fs::copy(archive, copy.path()).ok()?;
        copy.persist(&place).ok()
    };
    place_in_cache(&digest).and_then(copy);
    Ok(digest)
}

fn digest_of(archive: &Path) -> io::Result<String> {
    Ok(format!(
        "sha256:{}",
        hex::encode(digest(&SHA256, &fs::read(archive)?))
    ))
}

fn place_in_cache(digest: &str) -> Option<PathBuf> {
    let name = digest
        .strip_prefix("sha256:")
        .filter(|it| hex::decode(it).is_ok())?;
    let chosen = env::var_os("XDG_CACHE_HOME")
        .filter(|it| !it.is_empty())
        .map(PathBuf::from);
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(cache.join(format!("moorline/charts/{name}.tgz")))
}
