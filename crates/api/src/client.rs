//! Sends requests, with bounded concurrency, deadlines, renewed credentials and retries.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response, header};
use jiff::Timestamp;
use kube::client::Body;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use crate::gate::Gate;
use crate::link::{Link, Links};
use crate::request::{Request, read_body, seconds};
use crate::retry::{self, Situation};
use crate::{Connection, Error, Status, credentials, transport};

/// A handle on one API server. Clones share connections and limits.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    gate: Option<Gate>,
    patience: Duration,
    /// Whether requests skip the queue and any pause; the lock's renewals must not wait behind a deploy.
    urgent: bool,
}

/// One attempt at a request, once it has ended.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub verb: &'static str,
    pub path: String,
    pub status: Option<u16>,
    /// An object that is merely absent is no failure.
    pub failed: bool,
    pub number: u32,
    pub duration: Duration,
}

struct Shared {
    links: Links,
    slots: Semaphore,
    state: Mutex<State>,
    listener: Box<dyn Fn(Attempt) + Send + Sync>,
}

#[derive(Default)]
struct State {
    last_answer: Option<Instant>,
    /// When the earliest request that has been answered was sent.
    first_asked: Option<Instant>,
    /// How long that took, with its handshakes, if the link is slow. Every limit grows by this.
    lag: Duration,
    /// The server's time at an instant of ours.
    clock: Option<(Instant, Timestamp)>,
    /// Set by a 429: all requests back off, not only the refused one.
    paused_until: Option<Instant>,
    last_outage: Option<Instant>,
}

const CONCURRENT_REQUESTS: usize = 32;
/// For the first attempt at a write; above the 30 s that an admission webhook may take.
const WRITE_TIMEOUT: Duration = Duration::from_secs(35);
/// For the first attempt at a read. Both double with each further attempt.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// To connect, to begin TLS, and the 32 s that kubectl gives its first request.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(75);
/// A link whose first answer takes longer is a slow one.
const USUAL_LAG: Duration = Duration::from_secs(3);

impl Client {
    /// `say` gets what a credential plugin has to tell the user.
    pub fn new(
        connection: Connection,
        listener: impl Fn(Attempt) + Send + Sync + 'static,
        say: impl Fn(String) + Send + Sync + 'static,
    ) -> Self {
        let shared = Shared {
            links: Links::new(connection, Arc::new(say)),
            slots: Semaphore::new(CONCURRENT_REQUESTS),
            state: Mutex::default(),
            listener: Box::new(listener),
        };
        Self {
            shared: Arc::new(shared),
            gate: None,
            patience: retry::PATIENCE,
            urgent: false,
        }
    }

    /// A handle that gives up on a request after `patience`, for what a run can do without.
    pub fn impatient(&self, patience: Duration) -> Self {
        Self {
            patience: patience.min(self.patience),
            ..self.clone()
        }
    }

    /// The API server's clock, up to a second behind; ours until the server has answered.
    pub fn server_time(&self) -> Timestamp {
        let clock = self.state().clock;
        clock
            .and_then(|(at, time)| time.checked_add(at.elapsed()).ok())
            .unwrap_or_else(Timestamp::now)
    }

    /// Returns once the requests that are waiting now have been sent.
    pub async fn wait_in_line(&self) {
        drop(self.wait_for_turn().await);
    }

    /// Returns once some request has made a connection. Further ones share that, and need not wait for its answer.
    pub async fn connected(&self) {
        // The sender is ours, so the wait cannot fail.
        let _ = (self.shared.links.connected.subscribe())
            .wait_for(|it| *it)
            .await;
    }

    /// Whether [`Self::server_time`] is the server's.
    pub(crate) fn knows_time(&self) -> bool {
        self.state().last_answer.is_some()
    }

    /// Zero, unless the link is slow.
    pub(crate) fn lag(&self) -> Duration {
        self.state().lag
    }

    pub(crate) fn gated(&self, gate: Gate) -> Self {
        Self {
            gate: Some(gate),
            ..self.clone()
        }
    }

    pub(crate) fn urgent(&self) -> Self {
        Self {
            urgent: true,
            ..self.clone()
        }
    }

    /// Sends a request and reads the whole reply.
    pub(crate) async fn send(&self, request: &Request) -> Result<Response<Bytes>, Error> {
        self.with_retries(request, true, read_body).await
    }

    /// Sends a request and returns once the reply has begun.
    pub(crate) async fn open(&self, request: &Request) -> Result<Response<Body>, Error> {
        self.with_retries(request, false, |response, _| async { Ok(response) })
            .await
    }

    pub(crate) fn mask_credentials(&self, text: &str) -> String {
        self.shared.links.mask(text)
    }

    async fn with_retries<T, F>(
        &self,
        request: &Request,
        is_short: bool,
        read: impl Fn(Response<Body>, Duration) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (mut started, mut erring_since) = (None, None);
        let (mut number, mut repeated, mut renewals) = (0, false, 0);
        // Only these earn it more time. After an outage, one lost request must not use up all patience.
        let mut timeouts = 0;
        loop {
            number += 1;
            let slot = self.wait_for_turn().await;
            let link = self.shared.links.get().await?;
            if let Some(gate) = self.gate.as_ref().filter(|_| request.changes_state()) {
                gate.pass().await?;
            }
            let began = Instant::now();
            let started = *started.get_or_insert(began);
            let (mut status, mut retry_after) = (None, None);
            let limit = self.time_limit(request, timeouts + 1);
            let exchange = async {
                let response = timeout(limit, self.exchange(&link, request, is_short)).await;
                let response = response.map_err(|_| silence(limit))??;
                status = Some(response.status().as_u16());
                if response.status().is_success() {
                    return read(response, limit).await;
                }
                retry_after = seconds(response.headers(), header::RETRY_AFTER);
                let reply = read_body(response, limit).await?;
                let text = String::from_utf8_lossy(reply.body());
                let mask = |text: &str| self.mask_credentials(text);
                let mut status = Status::parse(reply.status().as_u16(), &text, mask);
                (status.repeated, status.lost_race) = (repeated, request.lost_race(&status));
                Err(status.into())
            };
            // What a run can do without gets no more time for a reply that trickles in.
            let result = match self.patience < retry::PATIENCE {
                true => timeout(limit, exchange)
                    .await
                    .unwrap_or_else(|_| Err(silence(limit))),
                false => exchange.await,
            };
            timeouts += u32::from(began.elapsed() >= limit);
            if began.elapsed() >= limit && self.state().last_answer < Some(began) {
                self.shared.links.redial(&link).await;
            }
            drop(slot);
            (self.shared.listener)(Attempt {
                verb: request.verb,
                path: request.path.clone(),
                status,
                failed: result.as_ref().is_err_and(|error| !error.is_absent()),
                number,
                duration: began.elapsed(),
            });
            let error = match result {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            if error.code() == Some(401)
                && renewals < 2
                && credentials::renewable(&self.shared.links.config.auth_info)
            {
                renewals += 1;
                self.shared.links.renew(Some(&link)).await?;
                continue;
            }
            repeated |= error.code().is_none_or(|code| code >= 500);
            let is_first_for_a_read = request.method == Method::GET && erring_since.is_none();
            erring_since = (error.code() == Some(500)).then(|| erring_since.unwrap_or(began));
            let situation = Situation {
                failures: number,
                elapsed: started.elapsed(),
                erring_for: erring_since.map_or(Duration::ZERO, |since| since.elapsed()),
                is_first_for_a_read,
                retry_after,
                ..self.note_failure(&error)
            };
            let Some(wait) = retry::delay(&error, &situation) else {
                return Err(error);
            };
            if error.code() == Some(429) {
                let mut state = self.state();
                state.paused_until = state.paused_until.max(Some(Instant::now() + wait));
            }
            tokio::time::sleep(retry::jitter(wait)).await;
        }
    }

    async fn wait_for_turn(&self) -> Option<tokio::sync::SemaphorePermit<'_>> {
        if self.urgent {
            return None;
        }
        let slot = self.shared.slots.acquire().await.ok();
        let paused_until = self.state().paused_until;
        if let Some(until) = paused_until.filter(|until| *until > Instant::now()) {
            tokio::time::sleep_until(until).await;
        }
        slot
    }

    fn time_limit(&self, request: &Request, attempt: u32) -> Duration {
        let state = self.state();
        let limit = match request.method {
            _ if state.last_answer.is_none() => FIRST_CONTACT_TIMEOUT,
            Method::GET => retry::doubling(READ_TIMEOUT, self.patience, attempt),
            _ => retry::doubling(WRITE_TIMEOUT, self.patience, attempt),
        };
        limit.min(self.patience) + state.lag
    }

    /// Gives the part of the situation that all requests share.
    fn note_failure(&self, error: &Error) -> Situation {
        let mut state = self.state();
        if matches!(error, Error::Connection(_)) {
            state.last_outage = Some(Instant::now());
        }
        Situation {
            patience: self.patience + state.lag,
            server_has_answered: state.last_answer.is_some(),
            settling: state
                .last_outage
                .is_some_and(|at| at.elapsed() < retry::SETTLING_TIME),
            ..Situation::default()
        }
    }

    async fn exchange(
        &self,
        link: &Link,
        request: &Request,
        is_short: bool,
    ) -> Result<Response<Body>, Error> {
        let mut builder = http::Request::builder()
            .method(request.method.clone())
            .uri(&request.path)
            .header(header::ACCEPT, request.accept)
            .header(
                header::USER_AGENT,
                concat!("moorline/", env!("CARGO_PKG_VERSION")),
            );
        if is_short && !self.shared.links.config.disable_compression {
            builder = builder.header(header::ACCEPT_ENCODING, "gzip");
        }
        if let Some(token) = &link.credentials.token {
            let mut value = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
                Error::Credentials("the token holds characters that a token cannot have".into())
            })?;
            value.set_sensitive(true);
            builder = builder.header(header::AUTHORIZATION, value);
        }
        let built = match &request.body {
            Some((content_type, body)) => builder
                .header(header::CONTENT_TYPE, *content_type)
                .body(Body::from(body.clone())),
            None => builder.body(Body::empty()),
        };
        let built = built.map_err(|error| Status {
            code: 400,
            message: error.to_string(),
            ..Status::default()
        })?;
        let asked = Instant::now();
        let lane = (!is_short)
            .then(|| link.lane(&self.shared.links))
            .transpose()?;
        let sent = lane.as_deref().unwrap_or(&link.http).send(built).await;
        let mut response = sent.map_err(|error| self.classify(&error))?;
        response.extensions_mut().insert(lane);
        self.note_answer(response.headers(), asked);
        Ok(response)
    }

    fn classify(&self, error: &kube::Error) -> Error {
        let from_provider =
            matches!(error, kube::Error::Service(cause) if cause.is::<kube::client::AuthError>());
        if from_provider || matches!(error, kube::Error::Auth(_)) {
            return Error::Credentials(transport::describe_provider(
                &self.shared.links.config.auth_info,
            ));
        }
        let cause = self.mask_credentials(&transport::cause(error));
        if cause.contains("invalid peer certificate") || cause.contains("received fatal alert") {
            return Error::Tls(format!("TLS failed: {cause}"));
        }
        Error::Connection(cause)
    }

    /// The `Date` header is cut to whole seconds, so the latest reading seen is the best one.
    fn note_answer(&self, headers: &HeaderMap, asked: Instant) {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let date = headers
            .get(header::DATE)
            .and_then(|date| parser.parse_timestamp(date.as_bytes()).ok());
        let mut state = self.state();
        state.last_answer = Some(Instant::now());
        if state.first_asked.is_none_or(|first| asked < first) {
            let took = Some(asked.elapsed()).filter(|took| *took > USUAL_LAG);
            (state.first_asked, state.lag) = (Some(asked), took.unwrap_or_default());
        }
        let estimate = state
            .clock
            .and_then(|(at, time)| time.checked_add(at.elapsed()).ok());
        if date > estimate {
            state.clock = date.map(|date| (Instant::now(), date));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock()
    }
}

fn silence(limit: Duration) -> Error {
    Error::Connection(format!("no answer within {} s", limit.as_secs()))
}
