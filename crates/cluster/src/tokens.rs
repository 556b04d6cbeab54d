//! Bootstrap tokens, and the uploaded certificates that a control plane's token can read.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use moorline_api::{Client, Error, Mode, Resource, Shape};
use moorline_json::{Value, json};
use moorline_object::Fields;

use crate::kubeadm::TOKEN_DESCRIPTION;
use crate::names::NAMESPACE;
use crate::objects;
use crate::secret::Secret;

const TYPE: &str = "bootstrap.kubernetes.io/token";
/// It must outlast the pulling of images, which comes before its use.
const LIFETIME: SignedDuration = SignedDuration::from_mins(15);
const WITH_CERTIFICATES: &str = "moorline.dev/with-certificates";

/// Gives its Secret, for [`revoke`].
pub(crate) async fn create(
    client: &Client,
    token: &Secret,
    with_certificates: bool,
) -> Result<Value, Error> {
    let (id, secret) = token.expose().split_once('.').unwrap_or_default();
    let now = client.server_time();
    let object = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": format!("bootstrap-token-{id}"),
            "namespace": NAMESPACE,
            "labels": {WITH_CERTIFICATES: with_certificates.to_string()},
        },
        "type": TYPE,
        "stringData": {
            "description": TOKEN_DESCRIPTION,
            "token-id": id,
            "token-secret": secret,
            "expiration": format!("{:.0}", now.checked_add(LIFETIME).unwrap_or(now)),
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        },
    });
    let secrets = Resource::builtin("Secret");
    // An apply, since a create that is tried again would conflict with itself.
    let reply = client
        .apply(
            objects::address(&secrets, &object),
            &object,
            Mode::Real,
            Shape::Metadata,
        )
        .await?;
    Ok(reply.object)
}

/// The Secrets of the tokens that we made.
pub(crate) async fn list(client: &Client) -> Result<Vec<Value>, Error> {
    let mut tokens = objects::list(
        client,
        &Resource::builtin("Secret"),
        NAMESPACE,
        &format!("type={TYPE}"),
    )
    .await?;
    tokens.retain(|token| {
        token["data"]["description"].text() == BASE64_STANDARD.encode(TOKEN_DESCRIPTION)
    });
    Ok(tokens)
}

/// The token goes last, since it is what tells a later run that something is left.
pub(crate) async fn revoke(client: &Client, token: &Value) -> Result<(), Error> {
    let secrets = Resource::builtin("Secret");
    let delete = async |of: &Value| {
        client
            .delete(secrets.at(NAMESPACE, of["name"].text()), of["uid"].text())
            .await
    };
    if token["metadata"]["labels"][WITH_CERTIFICATES] == "true"
        && let Some(certificates) = client
            .get(secrets.at(NAMESPACE, "kubeadm-certs"), Shape::Metadata)
            .await?
    {
        // kubeadm makes a token of no use, only so that its expiry takes the certificates along.
        let owners = certificates["metadata"]["ownerReferences"].items().iter();
        for owner in owners.filter(|owner| owner["name"].text().starts_with("bootstrap-token-")) {
            delete(owner).await?;
        }
        delete(&certificates["metadata"]).await?;
    }
    delete(&token["metadata"]).await.map(drop)
}
