//! Random identifiers.

use std::hash::{BuildHasher, RandomState};

pub(crate) fn hex_digits(byte_count: usize) -> String {
    let mut bytes = vec![0; byte_count];
    if getrandom::fill(&mut bytes).is_err() {
        // The standard library has other sources of entropy, and each new state has new keys.
        bytes.fill_with(|| RandomState::new().hash_one(0) as u8);
    }
    hex::encode(bytes)
}
