//! The one way out of a network of hosts: to the API server of a control plane.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;

use crate::cluster::Cluster;
use crate::kubeconfig::Credentials;
use crate::machine::{Network, within};
use crate::server;

/// Passes TLS through unread. It stops listening when dropped.
pub struct Gateway {
    address: SocketAddr,
    ca_pem: String,
    task: AbortHandle,
}

impl Gateway {
    pub(super) fn start(network: &Network, cluster: &Cluster) -> Result<Self> {
        let listener = within(&[network.namespace().to_owned()], || {
            Ok(TcpListener::bind((Network::HUB, 0))?)
        })?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let port = cluster.site.api_port;
        let _runtime = cluster.runtime.enter();
        let relay = server::accept(listener.try_into()?, move |mut client| async move {
            let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
        Ok(Self {
            address,
            ca_pem: cluster.ca_pem().to_owned(),
            task: tokio::spawn(relay).abort_handle(),
        })
    }

    /// Where hosts find the API server, whose certificate is for the name `localhost`.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The text of a kubeconfig for use on a host.
    pub fn kubeconfig(&self, credentials: &Credentials) -> String {
        let server = format!("https://{}", self.address);
        let mut document: Value = crate::kubeconfig::document(&server, &self.ca_pem, credentials);
        document["clusters"][0]["cluster"]["tls-server-name"] = json!("localhost");
        document.to_string()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.task.abort();
    }
}
