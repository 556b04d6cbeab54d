//! An agent's token. It is bound to its Node, so it names that node and ends when the Node does.

use moorline_api::{Client, Resource};
use moorline_json::json;
use moorline_object::Fields;

use crate::names;
use crate::secret::Secret;

const SERVICE_ACCOUNT: &str = "moorline-agent";
const LIFETIME_SECONDS: u64 = 30 * 24 * 60 * 60;

pub(crate) async fn issue(client: &Client, node: &str, uid: &str) -> Result<Secret, String> {
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": {
            "expirationSeconds": LIFETIME_SECONDS,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid},
        },
    });
    let accounts = Resource::regular("v1", "ServiceAccount", true);
    let reply = client
        .post(
            accounts.at(names::NAMESPACE, SERVICE_ACCOUNT),
            "token",
            &request,
        )
        .await;
    let reply = reply.map_err(|error| format!("no token was issued: {error}"))?;
    match reply["status"]["token"].text() {
        "" => Err("the API server issued an empty token".to_owned()),
        token => Ok(Secret::new(token.to_owned())),
    }
}

/// On a host: trades the agent's token for a new one, which the agent picks up by itself.
#[cfg(target_os = "linux")]
pub(crate) async fn renew() -> Result<(), String> {
    use std::path::Path;

    let path = Path::new(names::TOKEN);
    let old = std::fs::read_to_string(path)
        .map_err(|error| format!("{} cannot be read: {error}", names::TOKEN))?;
    let claims = old
        .split('.')
        .nth(1)
        .and_then(crate::facts::TokenClaims::parse);
    let advice = "`moorline cluster apply` issues a new one";
    let claims =
        claims.ok_or_else(|| format!("{} is not a Node's token; {advice}", names::TOKEN))?;
    let connection = moorline_api::Connection::from_file(Path::new(names::KUBECONFIG));
    let client = Client::new(
        connection.map_err(|error| error.to_string())?,
        |_| {},
        |_| {},
    );
    let token = issue(&client, &claims.node, &claims.node_uid).await?;
    moorline_agent::write_atomically(path, token.expose().as_bytes(), 0o600)
        .map_err(|error| format!("{} cannot be written: {error}", names::TOKEN))
}
