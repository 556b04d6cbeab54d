//! One encrypted value: `EJ[1:sender's public key:nonce:box]`, a NaCl box in base64.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crypto_box::aead::rand_core::RngCore;
use crypto_box::aead::{Aead, OsRng};
use crypto_box::{PublicKey, SalsaBox};
use zeroize::Zeroizing;

use super::{Error, PrivateKey};

pub(super) struct Ciphertext {
    sender: [u8; 32],
    nonce: [u8; 24],
    sealed: Vec<u8>,
}

impl Ciphertext {
    /// `None` for plaintext. A damaged value is an error: encrypting it again would hide the loss.
    pub(super) fn parse(value: &str, line: usize) -> Result<Option<Self>, Error> {
        let versioned = value
            .strip_prefix("EJ[")
            .and_then(|rest| rest.strip_prefix(|digit: char| digit.is_ascii_digit()));
        let Some(fields) = versioned.and_then(|rest| rest.strip_prefix(':')) else {
            return Ok(None);
        };
        let parse = || {
            let mut fields = fields
                .strip_suffix(']')?
                .splitn(3, ':')
                .map(|field| STANDARD.decode(field).ok());
            Some(Self {
                sender: fields.next()??.try_into().ok()?,
                nonce: fields.next()??.try_into().ok()?,
                sealed: fields.next()??,
            })
        };
        parse().map(Some).ok_or(Error::Malformed { line })
    }
}

/// Encrypts under a key pair of its own that is then thrown away.
pub(super) struct Encrypter {
    sender: PublicKey,
    cipher: SalsaBox,
}

impl Encrypter {
    pub(super) fn new(recipient: &PublicKey) -> Result<Self, Error> {
        let PrivateKey(key) = PrivateKey::generate()?;
        Ok(Self {
            sender: key.public_key(),
            cipher: SalsaBox::new(recipient, &key),
        })
    }

    pub(super) fn encrypt(&self, plaintext: &str, line: usize) -> Result<String, Error> {
        let nonce: [u8; 24] = random()?;
        let sealed = self
            .cipher
            .encrypt(&nonce.into(), plaintext.as_bytes())
            .map_err(|_| Error::Malformed { line })?;
        let [sender, nonce, sealed] = [self.sender.as_bytes().as_slice(), &nonce, &sealed]
            .map(|field| STANDARD.encode(field));
        Ok(format!("EJ[1:{sender}:{nonce}:{sealed}]"))
    }
}

pub(super) struct Decrypter<'a> {
    key: &'a PrivateKey,
    /// Key agreement is the slow part, and values that were encrypted together share a sender.
    ciphers: HashMap<[u8; 32], SalsaBox>,
}

impl<'a> Decrypter<'a> {
    pub(super) fn new(key: &'a PrivateKey) -> Self {
        Self {
            key,
            ciphers: HashMap::new(),
        }
    }

    pub(super) fn decrypt(&mut self, value: &str, line: usize) -> Result<Zeroizing<String>, Error> {
        let Ciphertext {
            sender,
            nonce,
            sealed,
        } = Ciphertext::parse(value, line)?.ok_or(Error::Plaintext { line })?;
        let cipher = self
            .ciphers
            .entry(sender)
            .or_insert_with(|| SalsaBox::new(&sender.into(), &self.key.0));
        let bytes = cipher
            .decrypt(&nonce.into(), sealed.as_slice())
            .map_err(|_| Error::Undecryptable { line })?;
        String::from_utf8(bytes)
            .map(Zeroizing::new)
            .map_err(|_| Error::NotText { line })
    }
}

pub(super) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    OsRng
        .try_fill_bytes(&mut bytes)
        .map_err(|_| Error::Randomness)?;
    Ok(bytes)
}
