//! Curve25519 keys, written as 64 hex digits, and the folder that keeps the private ones.

use std::fmt;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use crypto_box::{PublicKey, SecretKey};
use zeroize::Zeroizing;

use super::{Error, cipher};

/// Wiped from memory when dropped. `Debug` hides it.
#[derive(Clone)]
pub struct PrivateKey(pub(super) SecretKey);

/// A folder with one file per key pair: named for the public key, holding the private one.
#[derive(Clone, Debug)]
pub struct KeyFolder(PathBuf);

impl PrivateKey {
    pub fn generate() -> Result<Self, Error> {
        Ok(Self(SecretKey::from_bytes(*Zeroizing::new(
            cipher::random()?,
        ))))
    }

    /// Takes 64 hex digits, ignoring white space around them.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let bytes = from_hex(text.trim()).ok_or(Error::PrivateKey)?;
        Ok(Self(SecretKey::from_bytes(*bytes)))
    }

    /// The public half, in hex.
    pub fn public_key(&self) -> String {
        to_hex(self.0.public_key().as_bytes())
    }

    /// The key itself, in hex.
    pub fn expose(&self) -> Zeroizing<String> {
        Zeroizing::new(to_hex(&Zeroizing::new(self.0.to_bytes())))
    }

    pub(super) fn check_belongs_to(&self, public_key: &str) -> Result<(), Error> {
        if self.public_key().eq_ignore_ascii_case(public_key) {
            return Ok(());
        }
        Err(Error::KeyMismatch {
            public_key: public_key.to_owned(),
        })
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PrivateKey(..)")
    }
}

impl KeyFolder {
    /// The folder given, else `EJSON_KEYDIR`, else `/opt/ejson/keys`.
    pub fn locate(given: Option<PathBuf>) -> Self {
        let from_environment = || {
            std::env::var_os("EJSON_KEYDIR")
                .filter(|path| !path.is_empty())
                .map(PathBuf::from)
        };
        Self(
            given
                .or_else(from_environment)
                .unwrap_or_else(|| "/opt/ejson/keys".into()),
        )
    }

    pub fn read(&self, public_key: &str) -> Result<PrivateKey, Error> {
        // Spelling the name anew keeps anything but a key out of the path.
        let name = parse_public(public_key).ok_or(Error::PublicKey { line: 1 })?;
        let path = self.0.join(to_hex(name.as_bytes()));
        let bytes =
            Zeroizing::new(fs::read(&path).map_err(|error| Error::ReadKey { path, error })?);
        let key = PrivateKey::parse(&Zeroizing::new(
            crate::decode(&bytes).map_err(|_| Error::PrivateKey)?,
        ))?;
        key.check_belongs_to(public_key)?;
        Ok(key)
    }

    /// Stores the key, readable by its owner alone, and returns the file's path.
    pub fn write(&self, key: &PrivateKey) -> Result<PathBuf, Error> {
        let path = self.0.join(key.public_key());
        let store = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&self.0)?;
            let mut file = OpenOptions::new()
                .write(true)
                .create_new(true)
                .mode(0o400)
                .open(&path)?;
            file.write_all(key.expose().as_bytes())?;
            file.write_all(b"\n")?;
            file.sync_all()
        };
        match store() {
            Ok(()) => Ok(path),
            Err(error) => Err(Error::WriteKey { path, error }),
        }
    }
}

pub(super) fn parse_public(text: &str) -> Option<PublicKey> {
    from_hex(text).map(|bytes| PublicKey::from_bytes(*bytes))
}

fn from_hex(text: &str) -> Option<Zeroizing<[u8; 32]>> {
    let mut digits = text.chars().map(|digit| digit.to_digit(16));
    let mut bytes = Zeroizing::new([0; 32]);
    for byte in bytes.iter_mut() {
        *byte = u8::try_from(digits.next()?? * 16 + digits.next()??).ok()?;
    }
    digits.next().is_none().then_some(bytes)
}

fn to_hex(bytes: &[u8; 32]) -> String {
    // Sized once, so that growing leaves no copy of a private key behind.
    let mut text = String::with_capacity(64);
    text.extend(
        bytes
            .iter()
            .flat_map(|byte| [byte >> 4, byte & 15])
            .filter_map(|digit| char::from_digit(digit.into(), 16)),
    );
    text
}
