//! Keeps a connection with current credentials, and remembers them so that they can be hidden.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::credentials::{self, Credentials, HIDDEN, Provider, Voice};
use crate::{Connection, Error, transport};

pub(crate) struct Links {
    pub(crate) config: kube::Config,
    pub(crate) connected: transport::Connected,
    current: tokio::sync::Mutex<Current>,
    secrets: Mutex<Vec<String>>,
    oidc: Option<Provider>,
    say: Arc<Voice>,
}

pub(crate) struct Link {
    pub(crate) http: kube::Client,
    pub(crate) credentials: Credentials,
    /// The first shares the connection of `http`. Each open watch or log holds its lane's `Arc`.
    lanes: Mutex<Vec<Arc<kube::Client>>>,
}

/// A server takes 100 streams on one connection, and short requests must never wait behind watches.
const STREAMS_IN_A_LANE: usize = 50;

impl Link {
    fn new(http: kube::Client, credentials: Credentials) -> Self {
        let lanes = Mutex::new(vec![Arc::new(http.clone())]);
        Self {
            http,
            credentials,
            lanes,
        }
    }

    /// A connection that has room for one more reply that may never end.
    pub(crate) fn lane(&self, links: &Links) -> Result<Arc<kube::Client>, Error> {
        let mut lanes = self.lanes.lock();
        if let Some(lane) = lanes
            .iter()
            .find(|it| Arc::strong_count(it) <= STREAMS_IN_A_LANE)
        {
            return Ok(lane.clone());
        }
        let lane = Arc::new(transport::build(
            &links.config,
            self.credentials.identity.as_deref(),
            &links.connected,
        )?);
        lanes.push(lane.clone());
        Ok(lane)
    }
}

#[derive(Default)]
struct Current {
    link: Option<Arc<Link>>,
    failure: Option<(Instant, Error)>,
}

/// A plugin that has failed is not run again for each of the requests that were waiting for it.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(2);

impl Links {
    pub(crate) fn new(connection: Connection, say: Arc<Voice>) -> Self {
        let config = connection.config;
        let mut secrets = credentials::header_secrets(&config.auth_info);
        let proxy_login = config.proxy_url.as_ref().and_then(transport::login_of);
        secrets.extend(proxy_login.map(|(_, password)| password));
        Self {
            oidc: Provider::of(&config.auth_info, connection.user_entry, say.clone()),
            config,
            connected: transport::Connected::default(),
            current: tokio::sync::Mutex::default(),
            secrets: Mutex::new(secrets),
            say,
        }
    }

    pub(crate) async fn get(&self) -> Result<Arc<Link>, Error> {
        let link = self.current.lock().await.link.clone();
        match link {
            Some(link) if !link.credentials.is_due() => Ok(link),
            // Renewal is early, so the old credentials serve until the server refuses them.
            Some(link) => Ok(self.renew(Some(&link)).await.unwrap_or(link)),
            None => self.renew(None).await,
        }
    }

    /// Replaces `stale`, unless another request has already done so.
    pub(crate) async fn renew(&self, stale: Option<&Arc<Link>>) -> Result<Arc<Link>, Error> {
        let mut current = self.current.lock().await;
        let is_newer = |link: &&Arc<Link>| stale.is_none_or(|stale| !Arc::ptr_eq(link, stale));
        if let Some(link) = current.link.as_ref().filter(is_newer) {
            return Ok(link.clone());
        }
        if let Some((at, error)) = &current.failure
            && at.elapsed() < REST_AFTER_FAILURE
        {
            return Err(error.clone());
        }
        let link = self.connect(stale).await;
        match &link {
            Ok(link) => (current.link, current.failure) = (Some(link.clone()), None),
            Err(error) => current.failure = Some((Instant::now(), error.clone())),
        }
        link
    }

    /// Sends further requests over new connections. The old ones may be dead or only slow, so what is
    /// under way on them goes on.
    pub(crate) async fn redial(&self, silent: &Arc<Link>) {
        let mut current = self.current.lock().await;
        let credentials = silent.credentials.clone();
        if let Some(link) = current
            .link
            .as_mut()
            .filter(|link| Arc::ptr_eq(link, silent))
            && let Ok(http) = transport::build(
                &self.config,
                credentials.identity.as_deref(),
                &self.connected,
            )
        {
            *link = Arc::new(Link::new(http, credentials));
        }
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        let secrets = self.secrets();
        let secrets = secrets.iter().filter(|secret| !secret.is_empty());
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    async fn connect(&self, stale: Option<&Arc<Link>>) -> Result<Arc<Link>, Error> {
        let (user, old) = (
            &self.config.auth_info,
            stale.map(|stale| &stale.credentials),
        );
        let credentials = Credentials::obtain(user, self.oidc.as_ref(), old, &*self.say).await?;
        let same = stale.filter(|stale| stale.credentials.identity == credentials.identity);
        let link = match same {
            Some(stale) => Link {
                http: stale.http.clone(),
                credentials: credentials.clone(),
                // Its watches go on, and count for as long as they do.
                lanes: Mutex::new(stale.lanes.lock().clone()),
            },
            None => Link::new(
                transport::build(
                    &self.config,
                    credentials.identity.as_deref(),
                    &self.connected,
                )?,
                credentials.clone(),
            ),
        };
        let mut secrets = self.secrets();
        let token = credentials.token.clone();
        let token = token.filter(|token| !secrets.contains(token));
        secrets.extend(token);
        // Longest first, so that one which holds another is hidden whole.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Ok(Arc::new(link))
    }

    fn secrets(&self) -> MutexGuard<'_, Vec<String>> {
        self.secrets.lock()
    }
}
