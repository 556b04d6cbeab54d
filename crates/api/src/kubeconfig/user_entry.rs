//! Reads a user's auth-provider from its file again, and saves new tokens there.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kube::config::{AuthInfo, Context};
use moorline_json::Value;
use moorline_object::fields;
use tokio::time::{Instant, sleep};

use super::file::{self, Kubeconfig};

/// Where a user is defined.
pub(crate) struct UserEntry {
    pub(crate) path: PathBuf,
    name: String,
}

/// Longer than a refresh may take.
const TURN_PATIENCE: Duration = Duration::from_secs(100);
/// kubectl holds its lock only while it writes, so an older one was left by a crash.
const WRITER_PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(50);

impl UserEntry {
    pub(super) fn of(kubeconfig: &Kubeconfig, context: &str) -> Option<Self> {
        let name = kubeconfig.get::<Context>("context", context).ok()??.user?;
        let path = kubeconfig.file_of("user", &name)?.to_owned();
        // A pipe can be read only once.
        path.is_file().then_some(Self { path, name })
    }

    /// Keeps our other runs waiting until the result is dropped. The folder is locked, since the file
    /// gets replaced. kubectl's own lock is not, since a kill would leave it behind.
    pub(crate) async fn take_turn(&self) -> Option<File> {
        let folder = File::open(self.path.canonicalize().ok()?.parent()?).ok()?;
        let started = Instant::now();
        while matches!(folder.try_lock(), Err(TryLockError::WouldBlock))
            && started.elapsed() < TURN_PATIENCE
        {
            sleep(PAUSE).await;
        }
        Some(folder)
    }

    pub(crate) fn provider_settings(&self) -> Option<HashMap<String, String>> {
        let mut kubeconfig = Kubeconfig::default();
        kubeconfig.add_file(&self.path).ok()?;
        let user: AuthInfo = kubeconfig.get("user", &self.name).ok()??;
        Some(user.auth_provider?.config)
    }

    /// Sets these among its auth-provider's settings.
    pub(crate) async fn save(&self, settings: &[(&str, String)]) -> Result<(), String> {
        let mut lock = self.path.clone().into_os_string();
        lock.push(".lock");
        let started = Instant::now();
        let is_ours = loop {
            match File::create_new(&lock).map_err(|error| error.kind()) {
                Err(ErrorKind::AlreadyExists) if started.elapsed() < WRITER_PATIENCE => {
                    sleep(PAUSE).await
                }
                made => break made.is_ok(),
            }
        };
        let saved = file::read(&self.path)
            .and_then(|text| edited(&text, &self.name, settings))
            .and_then(|text| replace(&self.path, &text).map_err(|error| error.to_string()));
        if is_ours {
            let _ = fs::remove_file(lock);
        }
        saved
    }
}

/// Keeps comments and layout where it can. Whatever it gives has been read back.
fn edited(text: &str, user: &str, settings: &[(&str, String)]) -> Result<String, String> {
    let mut documents = file::parse(text)?;
    let lists = documents
        .iter_mut()
        .filter_map(|document| document.get_mut("users")?.as_array_mut());
    let entry = lists.flatten().find(|entry| entry["name"] == user);
    let config = entry.and_then(|entry| entry.pointer_mut("/user/auth-provider/config"));
    let config = config.ok_or("its user has gone from it")?;
    let mut in_place = text.to_owned();
    for (key, new) in settings {
        if let Some(old) = config[key].as_str().filter(|old| !old.is_empty()) {
            in_place = in_place.replace(old, new);
        }
        fields::set(config, &[key], new.as_str().into());
    }
    let all = |write: fn(&Value) -> String| {
        documents
            .iter()
            .map(write)
            .collect::<Vec<_>>()
            .join("---\n")
    };
    let as_yaml = all(|document| serde_saphyr::to_string(document).unwrap_or_default());
    let as_json = all(|document| format!("{document:#}\n"));
    let texts = match text.trim_start().starts_with('{') {
        true => [in_place, as_json, as_yaml],
        false => [in_place, as_yaml, as_json],
    };
    let is_right = |text: &String| file::parse(text).is_ok_and(|read| read == documents);
    let text = texts.into_iter().find(is_right);
    text.ok_or_else(|| "it would not read the same afterwards".to_owned())
}

/// Keeps a link to the file, and its mode and owner.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    // This fails for a file that was made read-only, which a rename would not.
    let mut old = OpenOptions::new().write(true).open(&path)?;
    let kept = old.metadata()?;
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).ok();
    let draft = draft.filter(|draft| fchown(draft, Some(kept.uid()), Some(kept.gid())).is_ok());
    if let Some(mut draft) = draft {
        draft.as_file().set_permissions(kept.permissions())?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        if draft.persist(&path).is_ok() {
            return Ok(());
        }
    }
    // Such as a file that is mounted alone into a container.
    old.write_all(text.as_bytes())?;
    old.set_len(text.len() as u64)?;
    old.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_users_own_tokens_change() {
        let user = |name: &str, config: &str| {
            format!(
                "- {{name: {name}, user: {{auth-provider: {{name: oidc, config: {{{config}}}}}}}}}\n"
            )
        };
        let file = |mine, other| {
            format!(
                "# Mine\nusers:\n{}{}",
                user("me", mine),
                user("'no'", other)
            )
        };
        let edit = |text: String| edited(&text, "me", &[("id-token", "0644".to_owned())]).unwrap();
        let wanted = file("id-token: '0644'", "id-token: theirs");
        assert_eq!(edit(file("id-token: 'old'", "id-token: theirs")), wanted);
        for mine in ["", "id-token: ''", "id-token: theirs", "id-token: e"] {
            let text = edit(file(mine, "id-token: theirs"));
            assert_eq!(file::parse(&text), file::parse(&wanted), "{mine}");
        }
    }
}
