//! Takes a host out of etcd, after a snapshot, and resets it.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Executor;
use crate::facts::Identity;
use crate::plan::{Cause, quorum};
use crate::request::{Request, Reset};

/// etcd refuses to lose a member for some seconds after any has connected.
const ETCD_PATIENCE: Duration = Duration::from_secs(60);

impl Executor<'_> {
    /// On the control plane that is gone through, which is never one that is about to go.
    pub(super) async fn snapshot(&self) -> Result<(), String> {
        let access = self.fleet.access()?;
        let saved = self
            .request(
                &access.host,
                &Request::Snapshot {
                    etcd: access.etcd.address,
                },
            )
            .await;
        saved.map_err(|cause| {
            format!(
                "{} cannot save a snapshot, so etcd was not changed: {cause}",
                access.host
            )
        })
    }

    /// Quorum is checked afresh before each try. It is done only once a survivor's list says so.
    pub(super) async fn remove_etcd_member(&self, id: &str) -> Result<(), String> {
        let (etcd, started) = (&self.fleet.access()?.etcd, Instant::now());
        loop {
            let attempt = async {
                let members = etcd.members(|name| self.spec.is_dead(name)).await?;
                if members.iter().all(|member| member.id != id) {
                    return Ok(true);
                }
                if let Some(objection) = quorum::objection_to_removal(&members, id) {
                    return Err(objection);
                }
                self.confirm_lock().await?;
                etcd.remove(id).await.map(|()| false)
            };
            match attempt.await {
                Ok(true) => return Ok(()),
                outcome if started.elapsed() > ETCD_PATIENCE => {
                    return Err(outcome
                        .err()
                        .unwrap_or_else(|| "etcd still lists it".to_owned()));
                }
                Ok(false) => {}
                Err(_) => sleep(Duration::from_secs(1)).await,
            }
        }
    }

    pub(super) async fn reset(&self, host: &str, cause: Cause) -> Result<(), String> {
        let (facts, target) = (self.facts(host)?, self.fleet.target(host)?);
        let of_cluster = self
            .world
            .cluster
            .as_ref()
            .ok()
            .filter(|_| cause != Cause::FailedInit);
        let member = of_cluster.and_then(|cluster| cluster.record.as_ref()?.members.get(host));
        let reset = Reset {
            authority: facts.authority.clone(),
            attempt: facts.attempt.clone(),
            identity: of_cluster.map(|cluster| Identity {
                cluster: self.spec.name.clone(),
                node: host.to_owned(),
                authority: Some(cluster.authority.digest.clone()),
                founding: None,
            }),
            cri_socket: target.cri_socket.clone(),
            etcd_folder: match of_cluster {
                Some(cluster) if target.etcd_folder.is_some() || facts.api.is_some() => {
                    Some(cluster.etcd_folder())
                }
                _ => target.etcd_folder.clone(),
            },
            is_removal: cause.is_removal(),
            has_mesh: self.spec.settings.mesh_network.is_some()
                || member.is_some_and(|member| member.mesh_address.is_some()),
        };
        self.request(host, &Request::Reset(Box::new(reset))).await
    }
}
