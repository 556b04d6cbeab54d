//! The balancer on each node's loopback. It passes TLS through to an API server that is ready.

mod health;
mod members;
mod routes;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddrV4;
use std::path::Path;
use std::time::Duration;

use moorline_agent::{Daemon, Log};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::members::Members;
use self::routes::Routes;
use crate::https::Tls;
use crate::names::{self, BALANCER};

const CONNECT_LIMIT: Duration = Duration::from_secs(2);

/// Runs until it is dropped, or says why it cannot start.
pub async fn run(daemon: &Daemon) -> Result<Infallible, String> {
    let file = members::read_file(Path::new(names::BALANCER_FILE))?;
    let listener = TcpListener::bind(BALANCER)
        .await
        .map_err(|error| format!("cannot listen on {BALANCER}: {error}"))?;
    let log = &daemon.log;
    let members = watch::Sender::new(Members {
        file,
        learnt: Vec::new(),
    });
    let routes = watch::Sender::new(Routes::default());
    daemon.job("balancer").set_health(None);
    Ok(tokio::select! {
        biased;
        never = keep_routes(members.subscribe(), &routes, log) => never,
        never = members::follow_file(&members, log) => never,
        never = members::follow_nodes(&members, log) => never,
        never = accept(listener, &routes, log) => never,
    })
}

/// Keeps one health check running for each server.
async fn keep_routes(
    mut members: watch::Receiver<Members>,
    routes: &watch::Sender<Routes>,
    log: &Log,
) -> Infallible {
    let mut checks: BTreeMap<_, JoinSet<()>> = BTreeMap::new();
    loop {
        let Members { file, learnt } = members.borrow_and_update().clone();
        let servers = routes::merge(&file.servers, &learnt);
        routes.send_modify(|routes| routes.set_servers(&servers, &file.node));
        let tls = file.authority.as_ref().and_then(|pem| {
            let tls = Tls::new(names::API_SERVER_NAME, pem.as_bytes(), None);
            tls.map_err(|cause| log.warn(format_args!("no server is checked: {cause}")))
                .ok()
        });
        let mut earlier = std::mem::take(&mut checks);
        for server in servers {
            let key = (server.addresses.clone(), file.authority.clone());
            let check = earlier.remove(&key).unwrap_or_else(|| {
                log.info(format_args!("{} is at {:?}", server.name, server.addresses));
                let watch = tls
                    .clone()
                    .map(|tls| health::watch(server, tls, routes.clone(), log.clone()));
                watch.into_iter().collect()
            });
            checks.insert(key, check);
        }
        drop(earlier);
        if members.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

async fn accept(listener: TcpListener, routes: &watch::Sender<Routes>, log: &Log) -> Infallible {
    // At random, or the first connection of every node would go to one server.
    let mut turn = crate::secret::random::<1>().map_or(0, |[byte]| usize::from(byte));
    loop {
        match listener.accept().await {
            Ok((client, _)) => {
                log.resolved("accepting", "works again");
                turn = turn.wrapping_add(1);
                let order = routes.borrow().in_order(turn);
                tokio::spawn(relay(client, order, routes.subscribe()));
            }
            Err(error) => {
                log.problem("accepting", error);
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn relay(
    mut client: TcpStream,
    order: Vec<SocketAddrV4>,
    mut routes: watch::Receiver<Routes>,
) {
    for address in order {
        let Ok(Ok(mut server)) = timeout(CONNECT_LIMIT, connect(address)).await else {
            continue;
        };
        let _ = client.set_nodelay(true);
        tokio::select! {
            _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
            _ = routes.wait_for(|routes| routes.has_abandoned(address)) => {}
        }
        return;
    }
}

async fn connect(address: SocketAddrV4) -> std::io::Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.set_keepalive(true)?;
    socket.set_nodelay(true)?;
    socket.connect(address.into()).await
}
