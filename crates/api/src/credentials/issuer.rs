//! Asks an OIDC issuer for new tokens.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LOCATION};
use http::request::Builder;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Limited};
use moorline_json::Value;

use crate::{kubeconfig, transport};

const MOST_REDIRECTS: usize = 10;
const LARGEST_REPLY: usize = 1 << 20;
const NOT_A_URL: &str = "its issuer's address is not a URL";

pub(super) struct Issuer<'a> {
    pub(super) url: &'a str,
    pub(super) client_id: &'a str,
    /// Empty for a public client.
    pub(super) client_secret: &'a str,
    /// As PEM; without it, the system's are trusted.
    pub(super) authority: Option<Vec<u8>>,
}

impl Issuer<'_> {
    /// Gives the reply of the token endpoint.
    pub(super) async fn refresh(self, token: &str) -> Result<Value, String> {
        let endpoint = self.token_endpoint().await?;
        let post = |request: Builder, client: &[(&str, &str)]| {
            let form = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("grant_type", "refresh_token"), ("refresh_token", token)])
                .extend_pairs(client.iter().filter(|(_, value)| !value.is_empty()))
                .finish();
            let request = request
                .method("POST")
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            self.send(&endpoint, request, form)
        };
        // Issuers differ in where they want the client named. kubectl tries both, in this order.
        let client = [
            ("client_id", self.client_id),
            ("client_secret", self.client_secret),
        ];
        let login = client
            .map(|(_, part)| form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>());
        let login = format!("Basic {}", BASE64_STANDARD.encode(login.join(":")));
        let mut reply = post(Request::builder().header(AUTHORIZATION, login), &[]).await?;
        if refusal(&reply).is_some() {
            reply = post(Request::builder(), &client).await?;
        }
        match refusal(&reply) {
            Some(refusal) => Err(format!("its issuer answered {refusal}; log in again")),
            None => Ok(fields(&reply)),
        }
    }

    async fn token_endpoint(&self) -> Result<String, String> {
        let mut url = format!(
            "{}/.well-known/openid-configuration",
            self.url.trim_end_matches('/')
        );
        for _ in 0..MOST_REDIRECTS {
            let reply = self.send(&url, Request::builder(), String::new()).await?;
            let status = reply.status();
            let location = reply
                .headers()
                .get(LOCATION)
                .filter(|_| status.is_redirection());
            url = match location.and_then(|location| location.to_str().ok()) {
                Some(path) if path.starts_with('/') => {
                    format!("{}{path}", split(&url).ok_or(NOT_A_URL)?.0)
                }
                Some(other) => other.to_owned(),
                None => {
                    let endpoint = fields(&reply)["token_endpoint"].as_str().map(str::to_owned);
                    return endpoint.ok_or(format!(
                        "its issuer names no token_endpoint (HTTP {status}); check idp-issuer-url"
                    ));
                }
            };
        }
        Err("its issuer redirects without end".to_owned())
    }

    async fn send(
        &self,
        url: &str,
        request: Builder,
        body: String,
    ) -> Result<Response<Bytes>, String> {
        if !url.starts_with("https://") && !self.url.starts_with("http://") {
            return Err("its issuer points to an address without HTTPS".to_owned());
        }
        let (origin, path) = split(url).ok_or(NOT_A_URL)?;
        let config = kubeconfig::anonymous(
            origin.parse().map_err(|_| NOT_A_URL)?,
            self.authority.as_deref(),
        )?;
        let http = transport::build(&config, None, &Default::default())
            .map_err(|error| error.to_string())?;
        let request = request
            .uri(path)
            .header(ACCEPT, "application/json")
            .body(body.into_bytes().into());
        let failed = |cause| format!("its issuer at {origin} cannot be asked: {cause}");
        let reply = http.send(request.map_err(|_| NOT_A_URL)?).await;
        let (head, body) = reply
            .map_err(|error| failed(transport::cause(&error)))?
            .into_parts();
        let body = Limited::new(body, LARGEST_REPLY).collect().await;
        let body = body.map_err(|error| failed(error.to_string()))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}

/// The origin, without any password, and the rest.
fn split(url: &str) -> Option<(String, String)> {
    let url: Uri = url.parse().ok()?;
    let host = url.authority()?.as_str().rsplit('@').next()?;
    Some((
        format!("{}://{host}", url.scheme()?),
        url.path_and_query()?.to_string(),
    ))
}

/// Some issuers answer with a form, and not with JSON.
fn fields(reply: &Response<Bytes>) -> Value {
    serde_json::from_slice(reply.body())
        .unwrap_or_else(|_| form_urlencoded::parse(reply.body()).collect())
}

/// Only a standard code is quoted, since an issuer's own words can hold the token.
fn refusal(reply: &Response<Bytes>) -> Option<String> {
    const CODES: [&str; 6] = [
        "invalid_client",
        "invalid_grant",
        "invalid_request",
        "invalid_scope",
        "unauthorized_client",
        "unsupported_grant_type",
    ];
    let error = &fields(reply)["error"];
    match CODES.into_iter().find(|code| error == code) {
        None if reply.status().is_success() => None,
        None => Some(format!("HTTP {}", reply.status())),
        Some(code) => Some(code.to_owned()),
    }
}
