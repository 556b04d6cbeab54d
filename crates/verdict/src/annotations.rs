//! Moorline's annotations, which also work under krane's two prefixes.

use serde_json::Value;

/// Something wrong with one field of a manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Such as `metadata.annotations[moorline.dev/timeout-override]`.
    pub field: String,
    pub message: String,
}

/// In order of precedence.
const PREFIXES: [&str; 3] = [
    "moorline.dev/",
    "kubernetes-deploy.shopify.io/",
    "krane.shopify.io/",
];

/// The value of the annotation `name` under any prefix.
pub fn get<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    let annotations = object["metadata"]["annotations"].as_object()?;
    PREFIXES
        .iter()
        .find_map(|prefix| annotations.get(&format!("{prefix}{name}"))?.as_str())
}
