//! JSON that carries the version of its format.

use moorline_json::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) trait Stored: Serialize + DeserializeOwned {
    const FORMAT: u64 = 1;

    /// Turns a document of the format `from` into one of the next.
    fn migrate(_document: &mut Value, _from: u64) {}
}

/// It continues a sentence about the text, and never quotes it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("is damaged; restore it")]
    Damaged,
    #[error("has format {0}, which this moorline cannot read; run the version that wrote it")]
    Unknown(u64),
}

pub(crate) fn render<T: Stored>(value: &T) -> String {
    let mut document = moorline_json::to_value(value).unwrap_or_default();
    if let Some(fields) = document.as_object_mut() {
        fields.insert("format".to_owned(), T::FORMAT.into());
    }
    format!("{document}\n")
}

pub(crate) fn parse<T: Stored>(text: &str) -> Result<T, Unreadable> {
    let mut document: Value = serde_json::from_str(text).map_err(|_| Unreadable::Damaged)?;
    let format = document["format"].as_u64().ok_or(Unreadable::Damaged)?;
    if !(1..=T::FORMAT).contains(&format) {
        return Err(Unreadable::Unknown(format));
    }
    (format..T::FORMAT).for_each(|from| T::migrate(&mut document, from));
    moorline_json::from_value(&document).map_err(|_| Unreadable::Damaged)
}
