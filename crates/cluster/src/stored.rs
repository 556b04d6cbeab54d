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
    let damaged = || "is damaged; restore it".to_owned();
    let document: Value = serde_json::from_str(text).map_err(|_| damaged())?;
    match document["format"].as_u64() {
        Some(FORMAT) => serde_json::from_value(document).map_err(|_| damaged()),
        Some(other) => Err(format!(
            "has format {other}, which this moorline cannot read; run the version that wrote it"
        )),
        None => Err(damaged()),
    }
}
