//! Kubeconfigs, as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_json::{Value, json};
use moorline_object::Fields;

use crate::world::Authority;

/// A kubeconfig with one context.
pub(crate) fn document(server: &str, authority: &Authority, user: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "default",
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
        "clusters": [{"name": "default", "cluster": cluster(server, authority)}],
        "users": [{"name": "default", "user": user}],
    })
}

pub(crate) fn cluster(server: &str, authority: &Authority) -> Value {
    json!({
        "server": format!("https://{server}"),
        "certificate-authority-data": BASE64_STANDARD.encode(&authority.pem),
    })
}

/// What `client-certificate-data` or the like holds in the first entry of `list`, as kubeadm writes them.
pub(crate) fn data(kubeconfig: &Value, list: &str, key: &str) -> Option<Vec<u8>> {
    let entry = &kubeconfig[list][0][list.trim_end_matches('s')];
    let decoded = BASE64_STANDARD.decode(entry[key].text()).ok();
    decoded.filter(|bytes| !bytes.is_empty())
}
