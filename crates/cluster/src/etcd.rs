//! etcd, through its JSON gateway.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use moorline_json::{Value, json};
use moorline_object::Fields;

use crate::https::{Tls, Unanswered, Way};
use crate::names::ETCD_CLIENT_PORT;
use crate::remote::Session;
use crate::world::EtcdMember;

const LIMIT: Duration = Duration::from_secs(10);
const HEALTH_LIMIT: Duration = Duration::from_secs(5);
/// For a member that is said to be dead, and so is waited for in every round.
const SHORT_HEALTH_LIMIT: Duration = Duration::from_secs(2);
/// gRPC's codes for a timeout (2 and 4), a learner, no leader and damaged data. A lack of rights is none of them.
const CANNOT_SERVE: [u64; 5] = [2, 4, 9, 14, 15];

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Unanswered(#[from] Unanswered),
    #[error("{message}")]
    Refusal { code: u64, message: String },
    #[error("it answers HTTP {0}; is its gRPC gateway switched off?")]
    NoGateway(u16),
}

pub(crate) struct Etcd<W = Arc<Session>> {
    pub way: W,
    /// That of the host from which it is asked.
    pub address: Ipv4Addr,
    pub tls: Tls,
}

impl<W: Way> Etcd<W> {
    /// Each member is asked for its own health.
    pub(crate) async fn members(
        &self,
        is_dead: impl Fn(&str) -> bool,
    ) -> Result<Vec<EtcdMember>, String> {
        let mut members = self.list().await?;
        let checks = members
            .iter_mut()
            .filter(|member| !member.name.is_empty())
            .map(|member| {
                let limit = if is_dead(&member.name) {
                    SHORT_HEALTH_LIMIT
                } else {
                    HEALTH_LIMIT
                };
                async move { member.is_healthy = self.is_healthy(member.address, limit).await }
            });
        join_all(checks).await;
        members.sort_by(|one, other| (&one.name, &one.id).cmp(&(&other.name, &other.id)));
        Ok(members)
    }

    pub(crate) async fn remove(&self, id: &str) -> Result<(), String> {
        self.call("cluster/member/remove", &json!({"ID": id}))
            .await
            .map(drop)
    }

    /// Makes a voter of the member at this address. etcd refuses until it has caught up.
    pub(crate) async fn promote(&self, address: Ipv4Addr) -> Result<(), String> {
        for member in self.list().await? {
            if member.is_learner && member.address == Some(address) {
                self.call("cluster/member/promote", &json!({"ID": member.id}))
                    .await?;
            }
        }
        Ok(())
    }

    /// Whether it has a quorum, and a cluster's objects. One that has started on an empty disk has none.
    pub(crate) async fn holds_cluster(&self) -> Result<bool, String> {
        let key = BASE64_STANDARD.encode("/registry/configmaps/kube-system/kubeadm-config");
        let range = json!({"key": key, "keys_only": true});
        match self.ask("kv/range", &range).await {
            Ok(found) => Ok(!found["kvs"].items().is_empty()),
            Err(Error::Refusal { code, .. }) if CANNOT_SERVE.contains(&code) => Ok(false),
            // One that starts without a quorum takes connections, and answers none.
            Err(Error::Unanswered(Unanswered::Silence(..))) => Ok(false),
            Err(error) => Err(error.to_string()),
        }
    }

    async fn list(&self) -> Result<Vec<EtcdMember>, String> {
        let list = self
            .call("cluster/member/list", &json!({"linearizable": true}))
            .await?;
        let members: Vec<_> = list["members"].items().iter().map(member).collect();
        if members.is_empty() || members.iter().any(|member| member.id.is_empty()) {
            return Err("its list of members makes no sense".to_owned());
        }
        Ok(members)
    }

    /// etcd says so only after a read that a quorum has confirmed.
    pub(crate) async fn is_healthy(&self, address: Option<Ipv4Addr>, limit: Duration) -> bool {
        let Some(address) = address else {
            return false;
        };
        let server = (SocketAddrV4::new(address, ETCD_CLIENT_PORT), &self.tls);
        matches!(
            self.way.ask(server, "/health", None, limit).await,
            Ok((200, _))
        )
    }

    async fn call(&self, method: &str, body: &Value) -> Result<Value, String> {
        let reply = self.ask(method, body).await;
        reply.map_err(|error| error.to_string())
    }

    async fn ask(&self, method: &str, body: &Value) -> Result<Value, Error> {
        let server = (SocketAddrV4::new(self.address, ETCD_CLIENT_PORT), &self.tls);
        let path = format!("/v3/{method}");
        let asked = self.way.ask(server, &path, Some(body.to_string()), LIMIT);
        let (status, reply) = asked.await?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        match (status, reply["message"].as_str()) {
            (200, _) => Ok(reply),
            (_, Some(message)) => Err(Error::Refusal {
                code: reply["code"].as_u64().unwrap_or_default(),
                message: message.to_owned(),
            }),
            (_, None) => Err(Error::NoGateway(status)),
        }
    }
}

fn member(listed: &Value) -> EtcdMember {
    let peer = listed["peerURLs"][0].text().parse::<http::Uri>().ok();
    EtcdMember {
        id: listed["ID"].text().to_owned(),
        name: listed["name"].text().to_owned(),
        address: peer.and_then(|peer| peer.host()?.parse().ok()),
        is_learner: listed["isLearner"] == true,
        is_healthy: false,
    }
}
