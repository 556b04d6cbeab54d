//! The way into a cluster: a control plane's own credentials, held in memory, over its SSH
//! connection. So the operator's machine needs to reach nothing but sshd.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use moorline_api::{Client, Connection};
use moorline_json::{Value, json};

use crate::etcd::Etcd;
use crate::https::{Tls, Way};
use crate::names::API_SERVER_NAME;
use crate::remote::{Session, Tunnel};
use crate::world::Authority;
use crate::{certificates, first_document, kubeconfig};

const READINESS_LIMIT: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Access {
    /// The control plane that is gone through.
    pub host: String,
    pub admin: Admin,
    pub client: Client,
    pub etcd: Etcd,
    tunnel: Tunnel,
}

/// What `admin.conf` holds, and etcd's client certificate. It has no `Debug`.
pub(crate) struct Admin {
    pub authority: Authority,
    /// As `host:port`.
    pub server: String,
    /// The `user` of a kubeconfig.
    pub user: Value,
    pub tls: Tls,
    etcd_tls: Tls,
}

impl Admin {
    pub(crate) const FILES: [&str; 4] = [
        "/etc/kubernetes/admin.conf",
        "/etc/kubernetes/pki/etcd/ca.crt",
        "/etc/kubernetes/pki/etcd/healthcheck-client.crt",
        "/etc/kubernetes/pki/etcd/healthcheck-client.key",
    ];

    pub(crate) async fn fetch(session: &Session) -> Result<Self, String> {
        Self::new(session.read(Self::FILES).await?)
    }

    /// From the contents of [`Self::FILES`].
    pub(crate) fn new(
        [kubeconfig, etcd_authority, etcd_certificate, etcd_key]: [Vec<u8>; 4],
    ) -> Result<Self, String> {
        let kubeconfig = first_document(&String::from_utf8_lossy(&kubeconfig));
        let (cluster, user) = (
            &kubeconfig["clusters"][0]["cluster"],
            &kubeconfig["users"][0]["user"],
        );
        let data = |list: &str, key: &str| {
            kubeconfig::data(&kubeconfig, list, key)
                .ok_or_else(|| format!("its admin.conf has no {key}"))
        };
        let authority = data("clusters", "certificate-authority-data")?;
        let (certificate, key) = (
            data("users", "client-certificate-data")?,
            data("users", "client-key-data")?,
        );
        let server = cluster["server"].as_str().unwrap_or_default();
        Ok(Self {
            tls: Tls::new(API_SERVER_NAME, &authority, Some((&certificate, &key)))?,
            etcd_tls: Tls::new(
                "localhost",
                &etcd_authority,
                Some((&etcd_certificate, &etcd_key)),
            )?,
            authority: Authority {
                digest: certificates::digest(&authority),
                pem: String::from_utf8_lossy(&authority).into_owned(),
            },
            server: server.trim_start_matches("https://").to_owned(),
            // Only these, since a kubeconfig can also name a program to run.
            user: json!({
                "client-certificate-data": user["client-certificate-data"],
                "client-key-data": user["client-key-data"],
            }),
        })
    }

    pub(crate) fn etcd<W>(&self, way: W, address: Ipv4Addr) -> Etcd<W> {
        Etcd {
            way,
            address,
            tls: self.etcd_tls.clone(),
        }
    }

    pub(crate) async fn check_ready(
        &self,
        way: &impl Way,
        api: SocketAddrV4,
    ) -> Result<(), String> {
        match way
            .ask((api, &self.tls), "/readyz", None, READINESS_LIMIT)
            .await
            .map_err(|error| error.to_string())?
        {
            (200, _) => Ok(()),
            (401 | 403, _) => {
                Err("its API server refuses admin.conf, which may have expired".to_owned())
            }
            (_, reply) => {
                let reply = String::from_utf8_lossy(&reply);
                let failed = reply
                    .lines()
                    .filter_map(|line| line.strip_prefix("[-]")?.split(' ').next());
                Err(format!(
                    "its API server is not ready ({})",
                    failed.collect::<Vec<_>>().join(", ")
                ))
            }
        }
    }
}

impl Access {
    pub(crate) async fn open(
        host: &str,
        session: &Arc<Session>,
        api: SocketAddrV4,
        admin: Admin,
    ) -> Result<Self, String> {
        let tunnel = Tunnel::open(session.clone(), api)
            .await
            .map_err(|error| format!("no local port can be opened: {error}"))?;
        let mut kubeconfig =
            kubeconfig::document(&tunnel.address.to_string(), &admin.authority, &admin.user);
        kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = API_SERVER_NAME.into();
        let connection =
            Connection::from_document(kubeconfig).map_err(|error| error.to_string())?;
        Ok(Self {
            host: host.to_owned(),
            client: Client::new(connection, |_| {}, |_| {}).impatient(PATIENCE),
            etcd: admin.etcd(session.clone(), *api.ip()),
            admin,
            tunnel,
        })
    }

    /// Goes through another control plane of the same cluster. The client, and a lock, carry on.
    pub(crate) fn move_to(&mut self, host: &str, session: &Arc<Session>, api: SocketAddrV4) {
        self.tunnel.lead_to(session, api);
        host.clone_into(&mut self.host);
        (self.etcd.way, self.etcd.address) = (session.clone(), *api.ip());
    }
}
