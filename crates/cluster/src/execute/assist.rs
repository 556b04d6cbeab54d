//! Ends the needless waits of a control plane's `kubeadm join`, while that runs.

use std::convert::Infallible;
use std::net::SocketAddrV4;
use std::time::Duration;

use moorline_api::{Resource, Shape};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::{Executor, words};
use crate::names::{AT_ETCD, STUCK_AT_LEARNER};

const PAUSE: Duration = Duration::from_millis(250);
const RESTART: &str = "systemctl try-restart kubelet.service";
const RESTART_LIMIT: Duration = Duration::from_secs(60);

/// How far kubeadm has come.
#[derive(Default)]
pub(super) struct Cues {
    at_etcd: Notify,
    stuck_at_learner: Notify,
}

impl Cues {
    pub(super) fn hear(&self, news: &str) {
        match news {
            AT_ETCD => self.at_etcd.notify_one(),
            STUCK_AT_LEARNER => self.stuck_at_learner.notify_one(),
            _ => {}
        }
    }
}

impl Executor<'_> {
    /// It is kubeadm that ends the join, and judges it. A worker has no `api`, and needs no help.
    pub(super) async fn assist(
        &self,
        host: &str,
        api: Option<SocketAddrV4>,
        cues: &Cues,
    ) -> Infallible {
        if let Some(api) = api {
            let promote = async {
                // Only then: some releases of kubeadm fail if their promotion finds a voter.
                cues.stuck_at_learner.notified().await;
                while self.promote(api).await.is_err() {
                    sleep(PAUSE).await;
                }
            };
            let wake = async {
                cues.at_etcd.notified().await;
                // If this fails, the join only takes longer.
                let _ = self.wake_kubelet(host, api).await;
            };
            tokio::join!(promote, wake);
        }
        std::future::pending().await
    }

    async fn promote(&self, api: SocketAddrV4) -> Result<(), String> {
        self.confirm_lock().await?;
        self.fleet.access()?.etcd.promote(*api.ip()).await
    }

    /// The kubelet registers with the API server that it has yet to start. By the time that is
    /// ready, it has backed off for many seconds.
    async fn wake_kubelet(&self, host: &str, api: SocketAddrV4) -> Result<(), String> {
        let (admin, session) = (&self.fleet.access()?.admin, self.fleet.session(host)?);
        while admin.check_ready(session, api).await.is_err() {
            sleep(PAUSE).await;
        }
        let nodes = Resource::builtin("Node");
        let node = self.client()?.get(nodes.at("", host), Shape::Metadata);
        if node.await.map_err(words)?.is_none() {
            self.progress(host)("restart its kubelet, now that its API server is ready");
            session.run(RESTART, &[], &[], RESTART_LIMIT).await?;
        }
        Ok(())
    }
}
