//! Moorline's annotations, which also work under krane's two prefixes.

use moorline_json::{Text, Value};

/// Something wrong with one field of a manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Such as `metadata.annotations[moorline.dev/timeout-override]`.
    pub field: String,
    pub message: String,
}

pub(crate) const DEPRECATED_PREFIX: &str = "kubernetes-deploy.shopify.io/";
/// In order of precedence.
const PREFIXES: [&str; 3] = ["moorline.dev/", DEPRECATED_PREFIX, "krane.shopify.io/"];

/// The value of the annotation `name` under any prefix.
pub fn get<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    entry(object, name)?.1.as_str()
}

/// The key as the user wrote it, and its value of whatever type.
pub(crate) fn entry<'a>(object: &'a Value, name: &str) -> Option<(&'a Text, &'a Value)> {
    let annotations = object["metadata"]["annotations"].as_object()?;
    PREFIXES.iter().find_map(|prefix| {
        (annotations.iter()).find(|(key, _)| key.strip_prefix(prefix) == Some(name))
    })
}
