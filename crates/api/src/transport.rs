//! The HTTP stack: TCP, an optional proxy, TLS, and HTTP/2 where the server offers it.
//!
//! kube's default stack speaks HTTP/1.1 only, so every watch and parallel write would pay for a
//! handshake, and it notices a dead connection only after minutes.

use std::future::ready;
use std::io;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt;
use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use kube::config::AuthInfo;
use rustls::pki_types::ServerName;
use tokio::sync::watch;
use tokio::time::timeout;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::{Error, tls};

// None of these is shorter than kubectl's.
/// For looking up the name, connecting, and getting through a proxy.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const TLS_TIMEOUT: Duration = Duration::from_secs(12);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(40);

/// Turns true with the first connection.
pub(crate) type Connected = watch::Sender<bool>;

/// Builds a client that presents `identity`. Bearer tokens are the caller's to add.
pub(crate) fn build(
    config: &Config,
    identity: Option<&[u8]>,
    connected: &Connected,
) -> Result<kube::Client, Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PING_INTERVAL));
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));

    let Some(proxy) = config.proxy_url.clone() else {
        return over(tcp, config, identity, connected);
    };
    let login = login_of(&proxy);
    match proxy.scheme_str() {
        Some("socks5" | "socks5h") => {
            let socks = SocksV5::new(proxy, tcp);
            match login {
                Some((user, password)) => {
                    over(socks.with_auth(user, password), config, identity, connected)
                }
                None => over(socks, config, identity, connected),
            }
        }
        Some("http") | None => over(tunnel(proxy, tcp, login), config, identity, connected),
        Some("https") => {
            let tls = HttpsConnectorBuilder::new().with_tls_config(tls::config(config, None)?);
            let to_proxy = tls.https_only().enable_http1().wrap_connector(tcp);
            over(tunnel(proxy, to_proxy, login), config, identity, connected)
        }
        Some(other) => Err(Error::Tls(format!(
            "the proxy scheme {other} is not one of http, https and socks5"
        ))),
    }
}

fn tunnel<C>(proxy: Uri, connector: C, login: Option<(String, String)>) -> Tunnel<C> {
    let header = login.map(|(user, password)| {
        format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!("{user}:{password}"))
        )
    });
    match header.and_then(|header| HeaderValue::try_from(header).ok()) {
        Some(header) => Tunnel::new(proxy, connector).with_auth(header),
        None => Tunnel::new(proxy, connector),
    }
}

/// The user and password in a URL.
pub(crate) fn login_of(url: &Uri) -> Option<(String, String)> {
    let (login, _) = url.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |text| {
        percent_encoding::percent_decode_str(text)
            .decode_utf8_lossy()
            .into_owned()
    };
    Some((decode(user), decode(password)))
}

fn over<C>(
    connector: C,
    config: &Config,
    identity: Option<&[u8]>,
    connected: &Connected,
) -> Result<kube::Client, Error>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let settings = tls::config(config, identity)?;
    let name = config.tls_server_name.as_ref().map(|name| {
        ServerName::try_from(name.clone())
            .map_err(|_| Error::Tls(format!("tls-server-name {name} is not a host name")))
    });
    let (name, connected) = (name.transpose()?, connected.clone());
    let connector = service_fn(move |server: Uri| {
        let mut tls = HttpsConnectorBuilder::new()
            .with_tls_config(settings.clone())
            .https_or_http();
        if let Some(name) = name.clone() {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let connecting = connector
            .clone()
            .map_err(Into::<BoxError>::into)
            .oneshot(server.clone())
            .boxed();
        let connected = connected.clone();
        // In two steps, so that each has its own time.
        Box::pin(async move {
            let mut stream = Some(within(CONNECT_TIMEOUT, "connect", connecting).await?);
            let tcp = service_fn(move |_: Uri| {
                ready(stream.take().ok_or(io::Error::other("used twice")))
            });
            // kubectl's switch, for balancers that mishandle HTTP/2.
            let tls = match std::env::var_os("DISABLE_HTTP2").filter(|value| !value.is_empty()) {
                Some(_) => tls.enable_http1().wrap_connector(tcp),
                None => tls.enable_all_versions().wrap_connector(tcp),
            };
            let begun = within(TLS_TIMEOUT, "begin TLS", tls.oneshot(server).boxed()).await;
            begun.inspect(|_| connected.send_modify(|it| *it = true))
        })
    });
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .build::<_, Body>(connector);

    // kube keeps the ways to log in that need no renewal by us: basic and GCP.
    let mut rest = config.clone();
    rest.auth_info
        .auth_provider
        .take_if(|provider| provider.name == "oidc");
    (
        rest.auth_info.token,
        rest.auth_info.token_file,
        rest.auth_info.exec,
    ) = (None, None, None);
    let login = rest
        .auth_layer()
        .map_err(|_| Error::Credentials(describe_provider(&rest.auth_info)))?;
    let impersonation = config
        .extra_headers_layer()
        .map_err(|error| Error::Credentials(error.to_string()))?;
    let stack = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(login)
        .layer(impersonation)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(stack, ""))
}

async fn within<T>(
    limit: Duration,
    step: &str,
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    match timeout(limit, work).await {
        Ok(result) => result,
        Err(_) => Err(format!(
            "no answer within {} s, while trying to {step}",
            limit.as_secs()
        )
        .into()),
    }
}

/// The innermost cause, since the outer ones only name layers.
pub(crate) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}

/// kube's own message can hold the output of the provider's command.
pub(crate) fn describe_provider(user: &AuthInfo) -> String {
    let name = user
        .auth_provider
        .as_ref()
        .map_or("", |provider| &provider.name);
    format!("the auth-provider {name} gave no credentials; log in again, or use an exec plugin")
}
