//! Things to put between the product and the API server: a proxy that injects faults, a slow
//! link and an HTTP CONNECT proxy.

mod exchange;
mod policy;
mod relay;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::task::AbortHandle;

pub use self::policy::{Action, After, Break, Request};
pub use self::relay::{ConnectProxy, Relay};
use crate::client::Client;
use crate::cluster::Cluster;
use crate::kubeconfig::Credentials;
use crate::server;
use crate::wait::{locked, must, wait_for};

/// Starts a token that stands for a user, since a client certificate cannot pass through a proxy.
const USER_TOKEN: &str = "proxy-user.";

/// A TLS proxy for the API server that asks a policy what to do with each request. Dropping it
/// closes its connections.
pub struct Proxy<'a> {
    cluster: &'a Cluster,
    state: Arc<State>,
    listener: Listener,
    kubeconfig: PathBuf,
}

struct State {
    upstream: Client,
    admin_token: String,
    policy: Box<dyn Fn(&Request) -> Action + Send + Sync>,
    requests: Mutex<Vec<Request>>,
    /// How many requests may yet change something.
    undecided: AtomicUsize,
}

/// A server that stops when this is dropped.
struct Listener {
    port: u16,
    task: AbortHandle,
}

impl<'a> Proxy<'a> {
    /// `policy` runs on a thread of its own for each request, and may block.
    #[track_caller]
    pub fn start(
        cluster: &'a Cluster,
        policy: impl Fn(&Request) -> Action + Send + Sync + 'static,
    ) -> Self {
        let state = Arc::new(State {
            // Shared, since new connections for each proxy cost the soak much of its time.
            upstream: cluster.client.clone(),
            admin_token: cluster.admin_token(),
            policy: Box::new(policy),
            requests: Mutex::default(),
            undecided: AtomicUsize::new(0),
        });
        let tls = must(cluster.site.authority.server_config());
        let shared = state.clone();
        let listener = Listener::start(cluster, move |socket| {
            let (state, tls) = (shared.clone(), tls.clone());
            async move {
                let hang_up = Arc::new(Notify::new());
                let handle = |request| exchange::handle(state.clone(), hang_up.clone(), request);
                tokio::select! {
                    _ = server::serve_tls(socket, tls, handle) => {}
                    () = hang_up.notified() => {}
                }
            }
        });
        let kubeconfig = write_kubeconfig(cluster, &listener, cluster.admin_token());
        Self {
            cluster,
            state,
            listener,
            kubeconfig,
        }
    }

    /// The administrator's kubeconfig, through this proxy.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.clone()
    }

    /// A kubeconfig, through this proxy, for a user who has no rights until a role is bound.
    #[track_caller]
    pub fn user_kubeconfig(&self, user: &str) -> PathBuf {
        write_kubeconfig(self.cluster, &self.listener, format!("{USER_TOKEN}{user}"))
    }

    /// Bearer tokens sent here are passed on; client certificates are not.
    pub fn server_url(&self) -> String {
        self.listener.url("https")
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        locked(&self.state.requests).clone()
    }

    /// Waits until the server has answered all that was passed on, such as a killed client's last write.
    #[track_caller]
    pub fn drain(&self) {
        wait_for("the proxy's requests to end", || {
            (self.state.undecided.load(Ordering::SeqCst) == 0).then_some(())
        });
    }
}

impl Listener {
    #[track_caller]
    fn start<F>(
        cluster: &Cluster,
        handle: impl Fn(tokio::net::TcpStream) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output: Send> + Send + 'static,
    {
        must(cluster.block_on(async {
            let (listener, port) = server::listen().await?;
            let task = tokio::spawn(server::accept(listener, handle)).abort_handle();
            Ok(Self { port, task })
        }))
    }

    fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.port)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[track_caller]
fn write_kubeconfig(cluster: &Cluster, listener: &Listener, token: String) -> PathBuf {
    cluster.write_kubeconfig(
        &cluster.kubeconfig_json(&listener.url("https"), &Credentials::Token(token)),
    )
}
