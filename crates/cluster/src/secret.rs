//! Text that must reach no log, message or command line.

use std::fmt;

use serde::{Deserialize, Serialize};

/// It has no `Display`, and its `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Secret(String);

impl Secret {
    pub(crate) fn new(text: String) -> Self {
        Self(text)
    }

    /// Six characters that name it, a dot, and sixteen that are the secret proper.
    pub(crate) fn bootstrap_token() -> Result<Self, String> {
        const ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
        let letter = |byte: u8| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]);
        let mut token: String = random::<22>()?.map(letter).iter().collect();
        token.insert(6, '.');
        Ok(Self(token))
    }

    pub(crate) fn certificate_key() -> Result<Self, String> {
        Ok(Self(hex::encode(random::<32>()?)))
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }

    /// Hides this in `text`. A token's name may stay, since the API server logs it too.
    pub(crate) fn mask(&self, text: &str) -> String {
        match self.0.rsplit('.').next() {
            Some(part) if !part.is_empty() => text.replace(part, "<hidden>"),
            _ => text.to_owned(),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], String> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| format!("no random numbers can be had: {error}"))?;
    Ok(bytes)
}
