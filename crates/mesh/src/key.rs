//! WireGuard's Curve25519 keys.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gotatun::x25519;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(pub(crate) [u8; 32]);

/// It has no `Display` and no `Serialize`, and its `Debug` shows the public half.
#[derive(Clone)]
pub(crate) struct PrivateKey {
    secret: Zeroizing<[u8; 32]>,
    public: PublicKey,
}

/// The text is never quoted: it could be a private key pasted in the wrong place.
#[derive(Debug, thiserror::Error)]
#[error("not a WireGuard key (44 characters of base64, as `moorline mesh key` prints)")]
pub struct BadKey;

const FINGERPRINT_LENGTH: usize = 8;

impl PublicKey {
    /// The start of its usual spelling, which stands for it in reports.
    pub(crate) fn fingerprint(&self) -> String {
        self.to_string().chars().take(FINGERPRINT_LENGTH).collect()
    }
}

impl FromStr for PublicKey {
    type Err = BadKey;

    fn from_str(text: &str) -> Result<Self, BadKey> {
        // No handshake can succeed with the zero key, which WireGuard uses for "none".
        // No real key has the highest bit, which X25519 ignores: with it, one key would have two spellings.
        let bytes = *decode(text)?;
        (bytes != [0; 32] && bytes[31] < 0x80)
            .then_some(Self(bytes))
            .ok_or(BadKey)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = BadKey;

    fn try_from(text: String) -> Result<Self, BadKey> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_STANDARD.encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PrivateKey {
    pub(crate) fn generate() -> Result<Self, getrandom::Error> {
        let mut secret = Zeroizing::new([0; 32]);
        getrandom::fill(secret.as_mut())?;
        // Clamped as `wg genkey` does, so that the kernel gives back the same bytes.
        secret[0] &= 0xf8;
        secret[31] = (secret[31] & 0x7f) | 0x40;
        Ok(Self::from_bytes(secret))
    }

    pub(crate) fn from_bytes(secret: Zeroizing<[u8; 32]>) -> Self {
        let public = x25519::PublicKey::from(&x25519::StaticSecret::from(*secret));
        Self {
            secret,
            public: PublicKey(public.to_bytes()),
        }
    }

    pub(crate) fn from_base64(text: &str) -> Result<Self, BadKey> {
        decode(text).map(Self::from_bytes)
    }

    pub(crate) fn public(&self) -> PublicKey {
        self.public
    }

    pub(crate) fn expose(&self) -> &[u8; 32] {
        &self.secret
    }

    pub(crate) fn expose_base64(&self) -> Zeroizing<String> {
        Zeroizing::new(BASE64_STANDARD.encode(self.expose()))
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey(of {})", self.public)
    }
}

fn decode(text: &str) -> Result<Zeroizing<[u8; 32]>, BadKey> {
    let bytes = Zeroizing::new(BASE64_STANDARD.decode(text.trim()).map_err(|_| BadKey)?);
    let bytes = bytes.as_slice().try_into().map_err(|_| BadKey)?;
    Ok(Zeroizing::new(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Alice's pair from RFC 7748, section 6.1.
    #[test]
    fn the_public_half_is_derived_and_is_all_that_debug_shows() {
        let key = PrivateKey::from_base64("dwdtCnMYpX08FsFyUbJmRd9ML4frwJkqsXf7pR25LCo=").unwrap();
        assert_eq!(
            format!("{key:?}"),
            "PrivateKey(of hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo=)"
        );
    }

    #[test]
    fn a_key_has_one_spelling() {
        let mut key: PublicKey = "hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo="
            .parse()
            .unwrap();
        key.0[31] |= 0x80;
        assert!(key.to_string().parse::<PublicKey>().is_err());
    }
}
