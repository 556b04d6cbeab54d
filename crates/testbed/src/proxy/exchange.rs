//! One request's way through the fault proxy.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING,
};
use http::{HeaderName, Response, Version};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::json;
use tokio::sync::{Notify, mpsc, oneshot};

use super::policy::{Action, After, Break, Request, failure};
use super::{State, USER_TOKEN};
use crate::server::{self, Body};
use crate::wait::locked;

/// Lets what was sent reach the socket before it is closed.
const FLUSH: Duration = Duration::from_millis(50);

struct Exchange {
    state: Arc<State>,
    /// Closes the client's connection.
    hang_up: Arc<Notify>,
    request: Request,
}

pub(super) async fn handle(
    state: Arc<State>,
    hang_up: Arc<Notify>,
    request: http::Request<Incoming>,
) -> Response<Body> {
    // A task of its own, so that a client's death does not recall a request that it had sent.
    state.undecided.fetch_add(1, Ordering::SeqCst);
    let signal = hang_up.clone();
    let exchange = tokio::spawn(async move {
        let response = receive(state.clone(), signal, request).await;
        state.undecided.fetch_sub(1, Ordering::SeqCst);
        response
    });
    match exchange.await {
        Ok(Ok(Some(response))) => return response,
        Ok(Ok(None)) => {}
        _ => hang_up.notify_one(),
    }
    pending().await
}

/// Gives no response to hang, and an error to close the connection.
async fn receive(
    state: Arc<State>,
    hang_up: Arc<Notify>,
    request: http::Request<Incoming>,
) -> Result<Option<Response<Body>>> {
    let (head, body) = request.into_parts();
    let mut request = Request {
        index: 0,
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        query: head.uri.query().unwrap_or_default().to_owned(),
        headers: head.headers,
        body: body.collect().await?.to_bytes(),
        is_http2: head.version == Version::HTTP_2,
    };
    {
        let mut requests = locked(&state.requests);
        request.index = requests.len();
        requests.push(request.clone());
    }
    let (decided, decision) = oneshot::channel();
    let (asked, seen) = (state.clone(), request.clone());
    // Not the runtime's blocking pool, whose shutdown would wait for a policy that never returns.
    std::thread::Builder::new().spawn(move || decided.send((asked.policy)(&seen)))?;
    Exchange {
        state,
        hang_up,
        request,
    }
    .perform(decision.await?)
    .await
}

impl Exchange {
    async fn perform(mut self, mut action: Action) -> Result<Option<Response<Body>>> {
        let mut fault = None;
        if let Action::ReplaceReply(code) = action {
            self.forward().await?;
            action = Action::status(code);
        }
        match action {
            Action::Pass | Action::ReplaceReply(_) => {}
            Action::Respond {
                status,
                headers,
                body,
            } => {
                let mut response = server::respond(status, body);
                for (name, value) in headers {
                    response
                        .headers_mut()
                        .append(HeaderName::try_from(name)?, value.try_into()?);
                }
                return Ok(Some(response));
            }
            Action::DropConnection => bail!("dropped"),
            Action::DropReply => {
                self.forward().await?;
                bail!("dropped");
            }
            Action::Delay(delay) => tokio::time::sleep(delay).await,
            Action::Hang => return Ok(None),
            Action::Break(how, after) => {
                // Events cannot be told apart in a compressed body.
                self.request.headers.remove(ACCEPT_ENCODING);
                fault = Some((how, after));
            }
            Action::Page(limit) => self.request.query = paged(&self.request.query, limit),
            Action::Reroute(path) => self.request.path = path,
        }
        let (mut head, upstream) = self.forward().await?.into_parts();
        for name in [CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING] {
            head.headers.remove(name);
        }
        let (sender, body) = server::stream();
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = relay(upstream, &sender, fault) => outcome,
                () = sender.closed() => Ok(()),
            };
            if outcome.is_err() {
                tokio::time::sleep(FLUSH).await;
                self.hang_up.notify_one();
                // Dropping the sender any sooner would end the body properly.
                sender.closed().await;
            }
        });
        Ok(Some(Response::from_parts(head, body)))
    }

    async fn forward(&self) -> Result<Response<Incoming>> {
        let Request {
            method,
            path,
            query,
            headers,
            body,
            ..
        } = &self.request;
        let separator = if query.is_empty() { "" } else { "?" };
        let mut request = http::Request::builder()
            .method(method.as_str())
            .uri(format!("{path}{separator}{query}"))
            .body(Full::new(body.clone()))?;
        let sent = request.headers_mut();
        sent.clone_from(headers);
        for name in [HOST, CONNECTION, TRANSFER_ENCODING] {
            sent.remove(name);
        }
        let token = self
            .request
            .header("authorization")
            .and_then(|value| value.strip_prefix("Bearer "));
        if let Some(user) = token.and_then(|token| token.strip_prefix(USER_TOKEN)) {
            sent.insert(
                AUTHORIZATION,
                format!("Bearer {}", self.state.admin_token).try_into()?,
            );
            sent.insert("impersonate-user", user.try_into()?);
        }
        self.state.upstream.send(request).await
    }
}

/// Copies a body until it ends or its fault is due. An error closes the connection.
async fn relay(
    mut upstream: Incoming,
    client: &mpsc::Sender<Bytes>,
    fault: Option<(Break, After)>,
) -> Result<()> {
    let (mut allowance, time) = match fault {
        Some((_, After::Bytes(bytes))) => (bytes, Duration::MAX),
        Some((_, After::Time(time))) => (usize::MAX, time),
        None => (usize::MAX, Duration::MAX),
    };
    let mut timer = std::pin::pin!(tokio::time::sleep(time));
    let mut unsent = Bytes::new();
    let mut within_event = false;
    while allowance > 0 {
        unsent = tokio::select! {
            data = next_data(&mut upstream) => match data? {
                Some(data) => data,
                None => return Ok(()),
            },
            () = &mut timer => break,
        };
        let part = unsent.split_to(allowance.min(unsent.len()));
        allowance -= part.len();
        within_event = part.last().map_or(within_event, |&last| last != b'\n');
        client.send(part).await?;
    }
    let how = match fault {
        Some((Break::Stall, _)) => pending().await,
        Some((how @ (Break::End | Break::Expire), _)) => how,
        _ => bail!("cut"),
    };
    while within_event {
        let end = unsent.iter().position(|&byte| byte == b'\n');
        client
            .send(unsent.split_to(end.map_or(unsent.len(), |end| end + 1)))
            .await?;
        within_event = end.is_none();
        if within_event {
            let Some(data) = next_data(&mut upstream).await? else {
                return Ok(());
            };
            unsent = data;
        }
    }
    if how == Break::Expire {
        let event = json!({"type": "ERROR", "object": failure(410)});
        client.send(format!("{event}\n").into()).await?;
    }
    Ok(())
}

async fn next_data(body: &mut Incoming) -> Result<Option<Bytes>> {
    let frame = body.frame().await.transpose()?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

fn paged(query: &str, limit: u32) -> String {
    let asked = server::parameter(query, "limit").and_then(|asked| asked.parse::<u32>().ok());
    if asked.is_none_or(|asked| asked <= limit) {
        return query.to_owned();
    }
    // The server ignores the limit of a list at version 0.
    let kept = query
        .split('&')
        .filter(|pair| !pair.starts_with("limit=") && *pair != "resourceVersion=0");
    kept.chain([format!("limit={limit}").as_str()])
        .collect::<Vec<_>>()
        .join("&")
}
