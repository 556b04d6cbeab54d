//! A small API client that shares no code with the product's.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use serde_json::Value;

use crate::pki::Identity;

pub(crate) const JSON: &str = "application/json";
pub(crate) const MERGE: &str = "application/merge-patch+json";
pub(crate) const STRATEGIC: &str = "application/strategic-merge-patch+json";
pub(crate) const APPLY: &str = "application/apply-patch+yaml";

/// Longer than the API server's own limit for a request.
const REQUEST_LIMIT: Duration = Duration::from_secs(90);

/// The API server's answer.
#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    pub body: Bytes,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body as JSON, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    connections: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    server: String,
    token: String,
    /// The API server names field managers after this.
    agent: &'static str,
}

impl Client {
    pub(crate) fn new(
        server: String,
        authority: &Identity,
        token: String,
        agent: &'static str,
    ) -> Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(authority.client_config()?)
            .https_only()
            .enable_http1()
            .wrap_connector(tcp);
        Ok(Self {
            connections: legacy::Client::builder(TokioExecutor::new()).build(connector),
            server,
            token,
            agent,
        })
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Reply> {
        self.call("GET", path, JSON, &Value::Null).await
    }

    pub(crate) async fn call(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Reply> {
        let exchange = async {
            let response = self.open(method, path, content_type, body).await?;
            let status = response.status().as_u16();
            let body = response.into_body().collect().await?.to_bytes();
            Ok(Reply { status, body })
        };
        tokio::time::timeout(REQUEST_LIMIT, exchange)
            .await
            .with_context(|| format!("no answer to {method} {path}"))?
    }

    pub(crate) async fn open(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Response<Incoming>> {
        let body = match body {
            Value::Null => Vec::new(),
            body => serde_json::to_vec(body)?,
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", content_type)
            .header("user-agent", self.agent)
            .body(Full::from(body))?;
        self.send(request).await
    }

    /// Sends a request to this client's server, whatever host it names, and adds no credentials.
    pub(crate) async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>> {
        let path = request.uri().path_and_query().context("no path")?;
        *request.uri_mut() = format!("{}{path}", self.server).parse()?;
        Ok(self.connections.request(request).await?)
    }
}
