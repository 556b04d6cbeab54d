//! A request, and reading its reply.

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Response, header};
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::time::timeout;

use crate::{Error, Status};

pub(crate) const JSON: &str = "application/json";
const LARGEST_REPLY: usize = 1 << 30;

pub(crate) struct Request {
    pub(crate) verb: &'static str,
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) accept: &'static str,
    pub(crate) body: Option<(&'static str, Bytes)>,
    pub(crate) dry_run: bool,
    /// Whether it is meant for one version of an object, so that a conflict is the caller's to settle.
    pub(crate) is_guarded: bool,
}

impl Request {
    pub(crate) fn get(verb: &'static str, path: String, accept: &'static str) -> Self {
        Self {
            verb,
            method: Method::GET,
            path,
            accept,
            body: None,
            dry_run: false,
            is_guarded: false,
        }
    }

    /// Whether the server only lost a race of its own, which the same request may win next time.
    pub(crate) fn lost_race(&self, status: &Status) -> bool {
        // Quota admission counts each write in the quota, and passes on a conflict there as it is.
        let kind = status.about.as_deref().unwrap_or_default();
        let path = self.path.split('?').next().unwrap_or_default();
        let is_about_quota =
            kind.ends_with("resourcequotas") && path.rsplit('/').nth(1) != Some(kind);
        let is_unguarded =
            !self.is_guarded && status.message.contains("the object has been modified");
        status.code == 409 && status.reason == "Conflict" && (is_about_quota || is_unguarded)
    }

    pub(crate) fn changes_state(&self) -> bool {
        self.method != Method::GET && !self.dry_run
    }
}

pub(crate) fn with_query(path: String, pairs: &[(&str, &str)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new())
        .extend_pairs(given)
        .finish()
    {
        query if query.is_empty() => path,
        query => format!("{path}?{query}"),
    }
}

pub(crate) fn parse<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(bad_json)
}

/// The parser's message is not passed on, since it can quote a Secret.
pub(crate) fn bad_json(error: serde_json::Error) -> Error {
    Error::Reply(format!("bad JSON at column {}", error.column()))
}

/// A long reply on a slow link may take any time, but may not stop for longer than `pause`.
pub(crate) async fn read_body(
    response: Response<Body>,
    pause: Duration,
) -> Result<Response<Bytes>, Error> {
    let (head, body) = response.into_parts();
    let cut = |error: &dyn std::fmt::Display| {
        Error::Connection(format!("the reply was cut short: {error}"))
    };
    let (mut body, mut bytes) = (
        http_body_util::Limited::new(body, LARGEST_REPLY),
        Vec::new(),
    );
    while let Some(frame) = timeout(pause, body.frame())
        .await
        .map_err(|_| cut(&"it stalled"))?
    {
        let frame = frame.map_err(|error| cut(&error))?;
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
    }
    if head
        .headers
        .get(header::CONTENT_ENCODING)
        .is_some_and(|encoding| encoding == "gzip")
    {
        let mut plain = Vec::new();
        let mut decoder = flate2::bufread::GzDecoder::new(&bytes[..]).take(LARGEST_REPLY as u64);
        decoder
            .read_to_end(&mut plain)
            .map_err(|error| cut(&error))?;
        bytes = plain;
    }
    Ok(Response::from_parts(head, bytes.into()))
}

pub(crate) fn seconds(headers: &HeaderMap, name: header::HeaderName) -> Option<Duration> {
    headers
        .get(name)?
        .to_str()
        .ok()?
        .trim()
        .parse()
        .ok()
        .map(Duration::from_secs)
}
