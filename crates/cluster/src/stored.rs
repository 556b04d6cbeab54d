//! JSON that carries the version of its format.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const FORMAT: u64 = 1;

pub(crate) fn render(value: &impl Serialize) -> String {
    let mut document = serde_json::to_value(value).unwrap_or_default();
    if let Some(fields) = document.as_object_mut() {
        fields.insert("format".to_owned(), FORMAT.into());
    }
    format!("{document}\n")
}

/// An error continues a sentence about the text, and never quotes it.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let damaged = || "is damaged".to_owned();
    let document: Value = serde_json::from_str(text).map_err(|_| damaged())?;
    match document["format"].as_u64() {
        Some(FORMAT) => serde_json::from_value(document).map_err(|_| damaged()),
        Some(other) => Err(format!(
            "has format {other}, which this moorline cannot read"
        )),
        None => Err(damaged()),
    }
}

/// The SHA-256 of `content`, as `sha256sum` prints it.
pub(crate) fn digest(content: impl AsRef<[u8]>) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, content.as_ref()).as_ref())
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
