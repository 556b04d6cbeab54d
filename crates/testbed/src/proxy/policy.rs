//! What a proxy's policy sees, and what it can choose.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::server::parameter;

#[derive(Debug, Clone)]
pub struct Request {
    /// How many requests came before it.
    pub index: usize,
    pub method: String,
    pub path: String,
    /// Without the `?`, and not decoded.
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub is_http2: bool,
}

#[derive(Debug, Clone)]
pub enum Action {
    /// Forward it, even if the client has gone meanwhile.
    Pass,
    /// Answer without forwarding.
    Respond {
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
    },
    /// Close the connection without forwarding.
    DropConnection,
    /// Forward it, then close the connection instead of replying.
    DropReply,
    /// Forward it, then answer with this status: the write happened, yet seems to have failed.
    ReplaceReply(u16),
    /// Wait, then forward it.
    Delay(Duration),
    /// Neither forward nor answer.
    Hang,
    /// Forward it, and break the reply's body. Meant for watches and followed logs.
    Break(Break, After),
    /// Forward a list with its `limit` lowered to this. A list without a limit is left alone,
    /// since its client has not agreed to pages.
    Page(u32),
    /// Forward it to this path instead, as a gateway that serves the API under a prefix does.
    Reroute(String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Break {
    /// Close the connection, perhaps within an event.
    Cut,
    /// Send nothing more, and stay connected.
    Stall,
    /// End the watch between events, as the server does at its timeout.
    End,
    /// End the watch with a `410 Expired` event.
    Expire,
}

#[derive(Debug, Clone, Copy)]
pub enum After {
    Bytes(usize),
    Time(Duration),
}

impl Request {
    /// The decoded value of a query parameter.
    pub fn parameter(&self, name: &str) -> Option<String> {
        parameter(&self.query, name)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body as JSON, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.parameter("watch").as_deref(), Some("true" | "1"))
    }

    pub fn is_dry_run(&self) -> bool {
        self.parameter("dryRun").is_some()
            || (self.method == "DELETE" && self.json()["dryRun"][0] == "All")
    }

    /// Whether it is a POST, PUT, PATCH or DELETE, and not a dry run.
    pub fn is_write(&self) -> bool {
        matches!(self.method.as_str(), "POST" | "PUT" | "PATCH" | "DELETE") && !self.is_dry_run()
    }
}

impl Action {
    /// Answers with a Kubernetes `Status` for this code.
    pub fn status(code: u16) -> Self {
        Self::Respond {
            status: code,
            headers: vec![("content-type".to_owned(), "application/json".to_owned())],
            body: failure(code).to_string(),
        }
    }

    /// Answers 429 with a `Retry-After` header.
    pub fn throttle(seconds: u32) -> Self {
        let mut action = Self::status(429);
        if let Self::Respond { headers, .. } = &mut action {
            headers.push(("retry-after".to_owned(), seconds.to_string()));
        }
        action
    }
}

pub(super) fn failure(code: u16) -> Value {
    let phrase = StatusCode::from_u16(code)
        .ok()
        .and_then(|code| code.canonical_reason())
        .unwrap_or_default();
    let reason = match code {
        410 => "Expired".to_owned(),
        422 => "Invalid".to_owned(),
        500 => "InternalError".to_owned(),
        504 => "Timeout".to_owned(),
        _ => phrase.replace(' ', ""),
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": format!("injected fault: {phrase}"),
    })
}
