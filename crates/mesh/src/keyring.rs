//! This node's private key, and the stages of replacing it.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};

use moorline_agent::StateFile;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use zeroize::Zeroizing;

use crate::error::{Doing, Error};
use crate::key::{PrivateKey, PublicKey};
use crate::store::Store;

const FORMAT: u32 = 1;

/// One file holds it all, so that a rotation is at exactly one stage whenever it is interrupted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Keyring {
    private_key: Secret,
    /// Made, and not in use until it has been published.
    next_private_key: Option<Secret>,
    /// Given up, and not yet shown to be gone from every peer.
    pub retired_public_key: Option<PublicKey>,
}

/// The only form in which a private key is serialized.
#[derive(Clone, Debug)]
struct Secret(PrivateKey);

/// Makes this node's key if it has none.
pub fn public_key(store: &Store) -> Result<PublicKey, Error> {
    Ok(Keyring::load_or_create(store)?.current().public())
}

impl Keyring {
    pub(crate) fn load(store: &Store) -> Result<Option<Self>, Error> {
        Ok(file(store).load()?)
    }

    pub(crate) fn load_or_create(store: &Store) -> Result<Self, Error> {
        Self::update(store, |_| Ok(false))
    }

    /// `change` says whether it changed anything.
    pub(crate) fn update(
        store: &Store,
        change: impl FnOnce(&mut Self) -> Result<bool, Error>,
    ) -> Result<Self, Error> {
        let folder = store.folder();
        let lock = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            let handle = File::open(folder)?;
            handle.lock().map(|()| handle)
        };
        let _lock = lock().doing(format_args!("open {}", folder.display()))?;
        let (mut keyring, is_new) = match Self::load(store)? {
            Some(keyring) => (keyring, false),
            None => (Self::generate()?, true),
        };
        if change(&mut keyring)? || is_new {
            file(store).save(&keyring)?;
        }
        // A copy or a restore often widens the mode.
        let path = store.key_path();
        if fs::metadata(&path).is_ok_and(|found| found.permissions().mode() & 0o077 != 0) {
            fs::set_permissions(&path, Permissions::from_mode(0o600))
                .doing(format_args!("make {} private", path.display()))?;
        }
        Ok(keyring)
    }

    pub(crate) fn current(&self) -> &PrivateKey {
        &self.private_key.0
    }

    pub(crate) fn next(&self) -> Option<PublicKey> {
        self.next_private_key.as_ref().map(|next| next.0.public())
    }

    /// The key that the others should be told.
    pub(crate) fn to_publish(&self) -> PublicKey {
        self.next().unwrap_or(self.current().public())
    }

    /// Does nothing while an earlier rotation is unfinished.
    pub(crate) fn begin_rotation(&mut self) -> Result<bool, Error> {
        let is_idle = self.next_private_key.is_none() && self.retired_public_key.is_none();
        if is_idle {
            self.next_private_key = Some(Secret::generate()?);
        }
        Ok(is_idle)
    }

    /// Takes the next key into use if it is the published one, and destroys the old private key.
    pub(crate) fn switch_to(&mut self, published: PublicKey) -> bool {
        let Some(next) = self
            .next_private_key
            .take_if(|next| next.0.public() == published)
        else {
            return false;
        };
        self.retired_public_key = Some(self.current().public());
        self.private_key = next;
        true
    }

    fn generate() -> Result<Self, Error> {
        Ok(Self {
            private_key: Secret::generate()?,
            next_private_key: None,
            retired_public_key: None,
        })
    }
}

fn file(store: &Store) -> StateFile<Keyring> {
    StateFile::new(store.key_path(), FORMAT)
}

impl Secret {
    fn generate() -> Result<Self, Error> {
        PrivateKey::generate()
            .map(Self)
            .doing("get random bytes for a key")
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.expose_base64())
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Zeroizing::new(String::deserialize(deserializer)?);
        PrivateKey::from_base64(&text)
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}
