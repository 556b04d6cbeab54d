//! The HTTP stack: TCP, an optional proxy, TLS, and HTTP/2 where the server offers it.
//!
//! kube's default stack speaks HTTP/1.1 only, so every watch and parallel write would pay for a
//! handshake, and it notices a dead connection only after minutes.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use kube::config::AuthInfo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tower::{BoxError, Service, ServiceBuilder};

use crate::{Error, trust};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// Builds a client that presents `identity`. Bearer tokens are the caller's to add.
pub(crate) fn build(config: &Config, identity: Option<&[u8]>) -> Result<kube::Client, Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PING_INTERVAL));
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));

    let Some(proxy) = config.proxy_url.clone() else {
        return over(tcp, config, identity);
    };
    let login = login_of(&proxy);
    match proxy.scheme_str() {
        Some("socks5" | "socks5h") => {
            let socks = SocksV5::new(proxy, tcp);
            match login {
                Some((user, password)) => over(socks.with_auth(user, password), config, identity),
                None => over(socks, config, identity),
            }
        }
        Some("http") | None => over(tunnel(proxy, tcp, login), config, identity),
        Some("https") => {
            let tls = HttpsConnectorBuilder::new().with_tls_config(tls_config(config, None)?);
            let to_proxy = tls.https_only().enable_http1().wrap_connector(tcp);
            over(tunnel(proxy, to_proxy, login), config, identity)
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

fn over<C>(connector: C, config: &Config, identity: Option<&[u8]>) -> Result<kube::Client, Error>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(tls_config(config, identity)?)
        .https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = name
            .clone()
            .try_into()
            .map_err(|_| Error::Tls(format!("tls-server-name {name} is not a host name")))?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    // kubectl's switch, for balancers that mishandle HTTP/2.
    let connector = match std::env::var_os("DISABLE_HTTP2").filter(|value| !value.is_empty()) {
        Some(_) => tls.enable_http1().wrap_connector(connector),
        None => tls.enable_all_versions().wrap_connector(connector),
    };
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .build::<_, Body>(connector);

    // kube keeps the ways to log in that need no renewal by us: basic, OIDC and GCP.
    let mut rest = config.clone();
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

/// kube's own message can hold the output of the provider's command.
pub(crate) fn describe_provider(user: &AuthInfo) -> String {
    let name = user
        .auth_provider
        .as_ref()
        .map_or("", |provider| &provider.name);
    format!("the auth-provider {name} gave no credentials; log in again, or use an exec plugin")
}

fn tls_config(config: &Config, identity: Option<&[u8]>) -> Result<rustls::ClientConfig, Error> {
    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();
    // These need no trust store, and a small image may have none.
    if config.accept_invalid_certs || config.cluster_url.scheme_str() == Some("http") {
        anonymous.root_cert = Some(Vec::new());
    }
    let mut tls = anonymous
        .rustls_client_config()
        .map_err(|error| Error::Tls(error.to_string()))?;
    if !config.accept_invalid_certs && config.root_cert_file.is_none() {
        trust::accept_listed_servers(&mut tls, config.root_cert.as_deref().unwrap_or_default());
    }
    if let Some(pem) = identity {
        let key = certified_key(pem, tls.crypto_provider()).ok_or_else(|| {
            Error::Credentials(
                "the client certificate or its key is not valid PEM of a supported type".into(),
            )
        })?;
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(key));
    }
    Ok(tls)
}

/// Leaves the certificate unparsed: rustls refuses the version 1 certificates that
/// `openssl x509 -req` makes, which the API server accepts.
fn certified_key(pem: &[u8], provider: &rustls::crypto::CryptoProvider) -> Option<CertifiedKey> {
    let chain: Vec<CertificateDer<'static>> = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .ok()?;
    let key = provider
        .key_provider
        .load_private_key(PrivateKeyDer::from_pem_slice(pem).ok()?)
        .ok()?;
    (!chain.is_empty()).then(|| CertifiedKey::new(chain, key))
}
