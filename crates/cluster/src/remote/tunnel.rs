//! A port on our loopback that leads, over SSH, to one API server.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Session;

type Route = (Arc<Session>, SocketAddrV4);

/// It passes TLS through, so it gives other users of this machine no rights.
pub(crate) struct Tunnel {
    pub address: SocketAddr,
    route: watch::Sender<Route>,
    _server: JoinSet<()>,
}

impl Tunnel {
    pub(crate) async fn open(session: Arc<Session>, to: SocketAddrV4) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let (route, routes) = watch::channel((session, to));
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                match listener.accept().await {
                    Ok((client, _)) => drop(connections.spawn(relay(client, routes.clone()))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self {
            address,
            route,
            _server: server,
        })
    }

    /// If that is another way, the open connections are closed.
    pub(crate) fn lead_to(&self, session: &Arc<Session>, to: SocketAddrV4) {
        self.route.send_if_modified(|route| {
            let is_new = !Arc::ptr_eq(&route.0, session) || route.1 != to;
            *route = (session.clone(), to);
            is_new
        });
    }
}

async fn relay(mut client: TcpStream, mut routes: watch::Receiver<Route>) {
    let (session, to) = routes.borrow_and_update().clone();
    let Ok((_child, mut server)) = session.connect(to) else {
        return;
    };
    let _ = client.set_nodelay(true);
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
        _ = routes.changed() => {}
    }
}
