//! A control plane's own credentials, and its way to the servers.

use std::net::SocketAddrV4;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use moorline_api::{Client, Connection};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::static_pods::manifest;
use super::{read, text};
use crate::access::Admin;
use crate::https::{Https, Tls, Unanswered, Way};
use crate::manifest::Manifest;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Here;

impl Here {
    pub(super) async fn open((to, tls): (SocketAddrV4, &Tls)) -> Result<Https, String> {
        let open = async {
            tls.open(
                TcpStream::connect(to)
                    .await
                    .map_err(|error| error.to_string())?,
            )
            .await
        };
        timeout(CONNECT_LIMIT, open)
            .await
            .map_err(|_| format!("{to} gives no answer"))?
    }
}

impl Way for Here {
    async fn ask(
        &self,
        server: (SocketAddrV4, &Tls),
        path: &str,
        body: Option<String>,
        limit: Duration,
    ) -> Result<(u16, Bytes), Unanswered> {
        let exchange = async { Self::open(server).await?.ask(path, body).await };
        timeout(limit, exchange)
            .await
            .map_err(|_| Unanswered::Silence(server.0, limit))?
            .map_err(Unanswered::Failure)
    }
}

/// The administrator's, through the cluster's endpoint.
pub(super) fn client() -> Result<Client, String> {
    let connection =
        Connection::from_file(Path::new(Admin::FILES[0])).map_err(|error| error.to_string())?;
    Ok(Client::new(connection, |_| {}, |_| {}))
}

pub(super) fn admin() -> Result<Admin, String> {
    let [one, two, three, four] =
        Admin::FILES.map(|path| read(path)?.ok_or_else(|| format!("{path} is missing")));
    Admin::new([one?, two?, three?, four?])
}

/// What its API server advertises. Its etcd has the same address.
pub(super) fn api() -> Result<SocketAddrV4, String> {
    let path = manifest("kube-apiserver");
    let endpoint = Manifest::parse(&text(&path)?).endpoint();
    endpoint.ok_or_else(|| format!("{path} does not say where the API server listens"))
}
