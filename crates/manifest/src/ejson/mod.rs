//! EJSON: JSON whose string values are encrypted to a public key. Plaintext stays in memory.

mod cipher;
mod file;
mod key;
mod secrets;

use std::io;
use std::path::PathBuf;

pub use file::{decrypt, encrypt, public_key};
pub use key::{KeyFolder, PrivateKey};
pub use secrets::SecretsFile;

/// Displays as the cause and what to do; [`Error::line`] gives the place in the file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Syntax(crate::yaml::Error),
    #[error("an EJSON file must be a single JSON object; check its outermost braces")]
    NotAnObject,
    #[error(
        "`_public_key` is missing or is not 64 hex digits; set it to a public key from `moorline ejson keygen`"
    )]
    PublicKey { line: usize },
    #[error("the private key is not 64 hex digits; check that it was copied whole")]
    PrivateKey,
    #[error(
        "the private key does not belong to the public key {public_key}; use the key that was generated with it"
    )]
    KeyMismatch { public_key: String },
    #[error(
        "a value is not encrypted; run `moorline ejson encrypt` on the file, or start its key with `_` if it is no secret"
    )]
    Plaintext { line: usize },
    #[error(
        "an encrypted value is cut short or altered; write the plaintext in its place and run `moorline ejson encrypt`"
    )]
    Malformed { line: usize },
    #[error(
        "a value cannot be decrypted, because it was altered or encrypted for another public key; write the plaintext in its place and run `moorline ejson encrypt`"
    )]
    Undecryptable { line: usize },
    #[error(
        "a decrypted value is not UTF-8 text; encode binary data as base64 before encrypting it"
    )]
    NotText { line: usize },
    #[error(
        "cannot encrypt, because the system gives no random numbers; check the sandbox that this runs in"
    )]
    Randomness,
    #[error("cannot read the private key {}: {error}; put it there, or set EJSON_KEYDIR to the folder that holds it", path.display())]
    ReadKey { path: PathBuf, error: io::Error },
    #[error("cannot write the private key {}: {error}; set EJSON_KEYDIR to a folder that you may write to", path.display())]
    WriteKey { path: PathBuf, error: io::Error },
}

impl Error {
    /// The line of the EJSON file at fault, if it is one line.
    pub fn line(&self) -> Option<usize> {
        match self {
            Self::Syntax(error) => Some(error.line),
            Self::PublicKey { line }
            | Self::Plaintext { line }
            | Self::Malformed { line }
            | Self::Undecryptable { line }
            | Self::NotText { line } => Some(*line),
            Self::NotAnObject
            | Self::PrivateKey
            | Self::KeyMismatch { .. }
            | Self::Randomness
            | Self::ReadKey { .. }
            | Self::WriteKey { .. } => None,
        }
    }
}
