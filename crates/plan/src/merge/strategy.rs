//! Switches a workload away from rolling updates.
//!
//! The server gave it settings for them that nobody owns. An apply cannot remove those, and the server
//! refuses them under any other strategy, so a patch comes first.

use moorline_json::{Value, json};

pub const SETTINGS: &str = "rollingUpdate";

/// The field of `spec` that holds the strategy, if it is being switched.
pub fn switch(manifest: &Value, live: &Value) -> Option<&'static str> {
    ["strategy", "updateStrategy"].into_iter().find(|field| {
        let (wanted, present) = (&manifest["spec"][field], &live["spec"][field]);
        manifest["apiVersion"] == "apps/v1"
            && matches!(wanted["type"].as_str(), Some("Recreate" | "OnDelete"))
            && wanted["type"] != present["type"]
            && wanted[SETTINGS].is_null()
            && present[SETTINGS].is_object()
    })
}

pub fn patch(manifest: &Value, field: &str) -> Value {
    json!({"spec": {field: {"type": manifest["spec"][field]["type"], SETTINGS: null}}})
}
