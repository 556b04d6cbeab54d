//! Small requests over any stream: health checks, and etcd's JSON gateway.

use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

const LARGEST_REPLY: usize = 1 << 20;
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// A place from which servers are asked: a host over SSH, or this machine.
pub(crate) trait Way {
    async fn ask(
        &self,
        server: (SocketAddrV4, &Tls),
        path: &str,
        body: Option<String>,
        limit: Duration,
    ) -> Result<(u16, Bytes), Unanswered>;
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unanswered {
    #[error("{} gives no answer within {} s", .0, .1.as_secs())]
    Silence(SocketAddrV4, Duration),
    #[error("{0}")]
    Failure(String),
}

/// Whom to trust, under which name, and who we are.
#[derive(Clone)]
pub(crate) struct Tls {
    config: Arc<ClientConfig>,
    server: &'static str,
}

/// One connection, which closes when this is dropped. Its methods have no deadline.
pub(crate) struct Https {
    sender: SendRequest<Full<Bytes>>,
    server: &'static str,
    _driver: JoinSet<hyper::Result<()>>,
}

impl Tls {
    /// `identity` is a certificate and its key. All are in PEM.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, and builds anywhere"
    )]
    pub(crate) fn new(
        server: &'static str,
        authority: &[u8],
        identity: Option<(&[u8], &[u8])>,
    ) -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        let (added, _) =
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authority).flatten());
        if added == 0 {
            return Err("the CA is not a certificate".to_owned());
        }
        let builder =
            ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
                .with_safe_default_protocol_versions()
                .map_err(|error| error.to_string())?
                .with_root_certificates(roots);
        let config = match identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let chain = CertificateDer::pem_slice_iter(certificate)
                    .flatten()
                    .collect();
                let key = PrivateKeyDer::from_pem_slice(key)
                    .map_err(|_| "the client's key is not PEM")?;
                builder
                    .with_client_auth_cert(chain, key)
                    .map_err(|error| error.to_string())?
            }
        };
        Ok(Self {
            config: config.into(),
            server,
        })
    }

    pub(crate) async fn open(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<Https, String> {
        let name = ServerName::try_from(self.server).map_err(|error| error.to_string())?;
        let connector = TlsConnector::from(self.config.clone());
        let stream = connector
            .connect(name, stream)
            .await
            .map_err(|error| error.to_string())?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream))
            .await
            .map_err(|error| error.to_string())?;
        let mut driver = JoinSet::new();
        driver.spawn(connection);
        Ok(Https {
            sender,
            server: self.server,
            _driver: driver,
        })
    }
}

impl Https {
    /// Posts `body` if there is one, or else gets. Gives the status and the reply.
    pub(crate) async fn ask(
        &mut self,
        path: &str,
        body: Option<String>,
    ) -> Result<(u16, Bytes), String> {
        let response = self.send(path, body).await?;
        let status = response.status().as_u16();
        let body = Limited::new(response.into_body(), LARGEST_REPLY)
            .collect()
            .await;
        Ok((status, body.map_err(|error| error.to_string())?.to_bytes()))
    }

    /// The same, for a reply of any length.
    pub(crate) async fn read_lines(
        &mut self,
        path: &str,
        body: Option<String>,
        on_line: &mut impl FnMut(&[u8]) -> Result<(), String>,
    ) -> Result<(), String> {
        let silence = |_| format!("no answer for {} s", SILENCE_LIMIT.as_secs());
        let response = timeout(SILENCE_LIMIT, self.send(path, body))
            .await
            .map_err(silence)??;
        let (status, mut body, mut unread) = (response.status(), response.into_body(), Vec::new());
        while let Some(frame) = timeout(SILENCE_LIMIT, body.frame())
            .await
            .map_err(silence)?
        {
            let data = frame
                .map_err(|error| error.to_string())?
                .into_data()
                .unwrap_or_default();
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                unread.extend(piece);
                if piece.ends_with(b"\n") {
                    on_line(&std::mem::take(&mut unread))?;
                }
            }
        }
        if !unread.is_empty() {
            on_line(&unread)?;
        }
        status
            .is_success()
            .then_some(())
            .ok_or_else(|| format!("it answers HTTP {status}"))
    }

    async fn send(
        &mut self,
        path: &str,
        body: Option<String>,
    ) -> Result<Response<Incoming>, String> {
        let request = Request::builder()
            .method(if body.is_some() {
                Method::POST
            } else {
                Method::GET
            })
            .uri(path)
            .header(http::header::HOST, self.server)
            .body(Full::from(body.unwrap_or_default()))
            .map_err(|error| error.to_string())?;
        self.sender
            .ready()
            .await
            .map_err(|error| error.to_string())?;
        self.sender
            .send_request(request)
            .await
            .map_err(|error| error.to_string())
    }
}
