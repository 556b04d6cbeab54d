//! Hashes and random names.

use std::io::Write;

use ring::digest::{Context, SHA256};
use serde::Serialize;

/// 128 bits of SHA-256 over a value's JSON, in hex. Release records store these, so the result for a
/// given value must never change; that includes the sorted order of map keys.
pub fn of(value: &impl Serialize) -> String {
    let mut hasher = Hasher(Context::new(&SHA256));
    let mut buffered = std::io::BufWriter::new(&mut hasher);
    // Neither JSON values nor this writer can fail.
    let _ = serde_json::to_writer(&mut buffered, value);
    drop(buffered);
    hex(hasher.0.finish().as_ref())
}

pub fn of_bytes(bytes: &[u8]) -> String {
    hex(ring::digest::digest(&SHA256, bytes).as_ref())
}

/// A name needs to be unusual, not secret.
pub fn random_text(alphabet: &[u8], length: usize) -> String {
    let bytes = std::iter::repeat_with(|| fastrand::choice(alphabet)).take(length);
    bytes.flatten().map(|byte| char::from(*byte)).collect()
}

pub const HEX_DIGITS: &[u8] = b"0123456789abcdef";

fn hex(digest: &[u8]) -> String {
    format!(
        "{:032x}",
        digest
            .first_chunk()
            .map_or(0, |bytes| u128::from_be_bytes(*bytes))
    )
}

struct Hasher(Context);

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_digest_is_sha256_of_compact_json_with_sorted_keys() {
        // printf '{"a":1,"b":2}' | sha256sum
        assert_eq!(
            super::of(&moorline_json::json!({"b": 2, "a": 1})),
            "43258cff783fe7036d8a43033f830adf"
        );
    }
}
