//! What the test bed's servers have in common: a port on loopback, TLS and streamed bodies.

use std::io;
use std::net::Ipv4Addr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{Either, Full};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

pub(crate) type Body = Either<Full<Bytes>, Stream>;

/// A body that ends when its sender is dropped.
pub(crate) struct Stream(mpsc::Receiver<Bytes>);

impl hyper::body::Body for Stream {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let next = self.0.poll_recv(context);
        next.map(|bytes| bytes.map(|bytes| Ok(Frame::data(bytes))))
    }
}

pub(crate) fn stream() -> (mpsc::Sender<Bytes>, Body) {
    let (sender, receiver) = mpsc::channel(4);
    (sender, Either::Right(Stream(receiver)))
}

pub(crate) fn respond(status: u16, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Either::Left(Full::new(body.into())));
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}

pub(crate) async fn listen() -> io::Result<(TcpListener, u16)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let port = listener.local_addr()?.port();
    Ok((listener, port))
}

/// Runs `handle` on each connection. Cancelling this closes them all.
pub(crate) async fn accept<F>(listener: TcpListener, handle: impl Fn(TcpStream) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                let _ = socket.set_nodelay(true);
                connections.spawn(handle(socket));
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

/// Serves one TLS connection, in the version of HTTP that the client chose.
pub(crate) async fn serve_tls<F>(
    socket: TcpStream,
    tls: Arc<ServerConfig>,
    handle: impl Fn(Request<Incoming>) -> F,
) -> anyhow::Result<()>
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let socket = TlsAcceptor::from(tls).accept(socket).await?;
    let multiplexed = socket.get_ref().1.alpn_protocol() == Some(b"h2");
    let service = service_fn(move |request| {
        let response = handle(request);
        async { io::Result::Ok(response.await) }
    });
    let socket = TokioIo::new(socket);
    if multiplexed {
        let mut server = http2::Builder::new(TokioExecutor::new());
        server.max_concurrent_streams(1000);
        server.serve_connection(socket, service).await?;
    } else {
        http1::Builder::new()
            .serve_connection(socket, service)
            .await?;
    }
    Ok(())
}

/// The decoded value of a query parameter.
pub(crate) fn parameter(query: &str, name: &str) -> Option<String> {
    form_urlencoded::parse(query.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}
