//! Renews a control plane's certificates, for `cluster apply` and for the host's own timer.

use std::net::SocketAddrV4;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use moorline_api::{Acquisition, Lock};

use super::kubeadm::{CONFIGURATION, with_configuration};
use super::local::{self, Here};
use super::static_pods::{self, Before};
use super::{Node, delete, link, read, run, timestamp, write};
use crate::certificates::{self, RENEWED, Term};
use crate::first_document;
use crate::kubeconfig;
use crate::names::{self, KUBELET_CERTIFICATE, PKI};
use crate::secret::Secret;

/// From before the renewal until its programs have read the new files.
const RESTART_DUE: &str = "/var/lib/moorline/cluster/restart-due";
const TIMER_LIMIT: Duration = Duration::from_secs(300);

impl Node<'_> {
    /// Without `configuration`, kubeadm reads the cluster's.
    pub(super) async fn renew_certificates(
        &self,
        configuration: Option<&Secret>,
        limit: Duration,
    ) -> Result<(), String> {
        let renew = |more: &[&str]| {
            self.kubeadm("renew", &[&["certs", "renew", "all"], more].concat(), &[])
        };
        write(RESTART_DUE, "", 0o644)?;
        match configuration {
            Some(configuration) => {
                with_configuration(configuration, || renew(&["--config", CONFIGURATION]))?
            }
            None => renew(&[])?,
        }
        static_pods::end_back_off()?;
        for pod in static_pods::ALL.map(Before::now) {
            pod.stop().await?;
            pod.await_successor(limit).await?;
        }
        delete(RESTART_DUE)
    }

    pub(super) fn sign_kubelet(&self, node: &str, configuration: &Secret) -> Result<(), String> {
        let name = format!("--client-name=system:node:{node}");
        let arguments = [
            "kubeconfig",
            "user",
            &name,
            "--org=system:nodes",
            "--config",
            CONFIGURATION,
        ];
        let kubeconfig = first_document(&with_configuration(configuration, || {
            run("kubeadm", &arguments)
        })?);
        let part = |key| kubeconfig::data(&kubeconfig, "users", key).unwrap_or_default();
        self.progress(
            &BASE64_STANDARD
                .encode([part("client-certificate-data"), part("client-key-data")].concat()),
        );
        Ok(())
    }
}

/// As the kubelet's own rotation would, which goes on from it.
pub(super) fn install_for_kubelet(pem: &Secret) -> Result<(), String> {
    let path = KUBELET_CERTIFICATE.replace("current", &timestamp());
    write(&path, pem.expose(), 0o600)?;
    link(&path, KUBELET_CERTIFICATE)?;
    run("systemctl", &["restart", "kubelet.service"]).map(drop)
}

/// `node` is called only once it is this host's turn, since a run waits for a host that is at work.
pub(super) async fn renew_if_due<'a>(
    node: impl FnOnce() -> Result<Node<'a>, String>,
) -> Result<(), String> {
    let is_due = || {
        Ok::<_, String>(
            Path::new(RESTART_DUE).exists()
                || terms()?.iter().any(|term| term.is_due(Timestamp::now())),
        )
    };
    if !Path::new(&format!("{PKI}/ca.key")).exists() || !is_due()? {
        return Ok(());
    }
    let client = local::client()?;
    let holder = format!(
        "the renewal on {} ({})",
        local::api()?.ip(),
        std::process::id()
    );
    let lock = match Lock::acquire(
        &client,
        (names::NAMESPACE, names::RECORD),
        &holder,
        TIMER_LIMIT,
        |_| {},
    )
    .await
    {
        Ok(Acquisition::Held(lock)) => lock,
        Ok(Acquisition::Busy(other)) => {
            return Err(format!(
                "certificates are not renewed while {other} holds the cluster's lock"
            ));
        }
        Err(error) => {
            return Err(format!(
                "certificates cannot be renewed: {error}; run `moorline cluster apply`"
            ));
        }
    };
    let renew = async {
        // Near their end, a short outage is the lesser harm.
        if !terms()?.iter().any(|term| term.is_ending(Timestamp::now())) {
            check_others()
                .await
                .map_err(|cause| format!("certificates are not renewed while {cause}"))?;
        }
        let node = node()?;
        if is_due()? {
            node.renew_certificates(None, TIMER_LIMIT).await
        } else {
            Ok(())
        }
    };
    let outcome = renew.await;
    lock.release().await;
    outcome
}

async fn check_others() -> Result<(), String> {
    let (admin, api) = (local::admin()?, local::api()?);
    for member in admin.etcd(Here, *api.ip()).members(|_| false).await? {
        let unwell = || format!("{} is not well", member.label());
        let address = member
            .address
            .filter(|_| member.is_healthy_voter())
            .ok_or_else(unwell)?;
        admin
            .check_ready(&Here, SocketAddrV4::new(address, api.port()))
            .await
            .map_err(|_| unwell())?;
    }
    Ok(())
}

fn terms() -> Result<Vec<Term>, String> {
    let mut terms = Vec::new();
    for path in RENEWED.map(|name| format!("/etc/kubernetes/{name}")) {
        let mut pem = read(&path)?.unwrap_or_default();
        if path.ends_with(".conf") {
            let kubeconfig = first_document(&String::from_utf8_lossy(&pem));
            pem = kubeconfig::data(&kubeconfig, "users", "client-certificate-data")
                .unwrap_or_default();
        }
        terms.extend(certificates::term(&path, &pem));
    }
    Ok(terms)
}
