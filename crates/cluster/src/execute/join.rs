//! `kubeadm init` and `kubeadm join`, each with secrets that serve it alone.

use std::net::SocketAddrV4;

use futures::future::join_all;
use moorline_json::json;

use super::Executor;
use super::assist::Cues;
use crate::applied::Applied;
use crate::names::{ENCRYPTION, ETCD_PEER_PORT};
use crate::request::{Kubeadm, Request};
use crate::secret::Secret;
use crate::spec::Host;
use crate::tokens;
use crate::{kubeadm, kubeconfig};

impl Executor<'_> {
    pub(super) async fn init(&self, host: &Host, api: SocketAddrV4) -> Result<(), String> {
        let token = Secret::bootstrap_token()?;
        let configuration = kubeadm::init(&self.spec.settings, host, api, &token);
        let is_encrypted =
            kubeadm::has_our_encryption(&kubeadm::cluster_configuration(&self.spec.settings));
        let key = is_encrypted.then(kubeadm::new_key).transpose()?;
        let encryption = key.map(|key| kubeadm::encryption(&key, None));
        self.request(
            &host.name,
            &Request::Init {
                kubeadm: Kubeadm {
                    configuration,
                    secrets: vec![token],
                    encryption,
                },
                applied: Applied::at_start(self.spec, &self.facts(&host.name)?.patches, true),
            },
        )
        .await
    }

    pub(super) async fn join(&self, host: &Host, api: Option<SocketAddrV4>) -> Result<(), String> {
        if let Some(api) = api {
            self.check_reach(host, api).await?;
            self.snapshot().await?;
        } else if self.spec.settings.mesh_network.is_some() {
            // It would join through the underlay, turn Ready, and take pods that nothing reaches.
            self.prove_tunnels(&host.name)
                .await
                .map_err(|cause| format!("{cause}. It was not joined"))?;
        }
        let token = Secret::bootstrap_token()?;
        let stored = tokens::create(self.client()?, &token, api.is_some()).await;
        let stored = stored
            .map_err(|error| token.mask(&format!("no bootstrap token can be made: {error}")))?;
        let joined = self.join_with(host, api, token).await;
        // If this fails, the next round or run finds the token, and deletes it.
        let _ = tokens::revoke(self.client()?, &stored).await;
        match (joined, api) {
            (Err(cause), Some(api)) => Err(self.with_unstarted_member(cause, api).await),
            (outcome, _) => outcome,
        }
    }

    async fn join_with(
        &self,
        host: &Host,
        api: Option<SocketAddrV4>,
        token: Secret,
    ) -> Result<(), String> {
        let key = Secret::certificate_key()?;
        if api.is_some() {
            self.upload_certificates(&key).await?;
        }
        let cluster = self.cluster()?;
        let discovery = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "", "cluster": kubeconfig::cluster(&cluster.endpoint, &cluster.authority)}],
        });
        let configuration = kubeadm::join(
            &self.spec.settings,
            host,
            &token,
            api.map(|api| (api, &key)),
        );
        let kubeadm = Kubeadm {
            configuration,
            secrets: vec![token, key],
            encryption: match api {
                Some(_) => self.encryption().await?,
                None => None,
            },
        };
        self.confirm_lock().await?;
        let request = Request::Join {
            kubeadm,
            discovery: discovery.to_string(),
            applied: Applied::at_start(self.spec, &self.facts(&host.name)?.patches, false),
        };
        let cues = Cues::default();
        let on_news = |news: &str| {
            cues.hear(news);
            self.progress(&host.name)(news);
        };
        tokio::select! {
            outcome = self.fleet.session(&host.name)?.request(&request, &on_news) => outcome,
            never = self.assist(&host.name, api, &cues) => match never {},
        }
    }

    /// kubeadm does not carry this from one control plane to the next.
    async fn encryption(&self) -> Result<Option<Secret>, String> {
        if !kubeadm::has_our_encryption(&self.cluster()?.configuration) {
            return Ok(None);
        }
        let name = &self.fleet.access()?.host;
        let read = self.fleet.session(name)?.read([ENCRYPTION]).await;
        let [settings] =
            read.map_err(|cause| format!("{name} cannot give the key to the Secrets: {cause}"))?;
        Ok(Some(Secret::new(
            String::from_utf8_lossy(&settings).into_owned(),
        )))
    }

    async fn upload_certificates(&self, key: &Secret) -> Result<(), String> {
        let name = &self.fleet.access()?.host;
        let (host, api) = (
            self.listed(name)?,
            self.facts(name)?.api.ok_or("no API server")?,
        );
        let configuration = kubeadm::upload(self.spec.version(), host, api, key);
        let request = Request::UploadCertificates(Kubeadm {
            configuration,
            secrets: vec![key.clone()],
            encryption: None,
        });
        let uploaded = self.fleet.session(name)?.request(&request, &|_| {}).await;
        uploaded.map_err(|cause| format!("{name} cannot upload the certificates: {cause}"))
    }

    /// A voter that the others cannot reach would take the cluster down.
    async fn check_reach(&self, host: &Host, api: SocketAddrV4) -> Result<(), String> {
        let address = SocketAddrV4::new(*api.ip(), ETCD_PEER_PORT);
        let members = self
            .cluster()?
            .etcd
            .iter()
            .map(|member| member.name.as_str());
        let callers: Vec<_> = members
            .filter(|name| self.facts(name).is_ok_and(|facts| facts.identity.is_some()))
            .collect();
        let call = async |caller: &&str| {
            let outcome = self.request(caller, &Request::Call { address }).await;
            outcome.map_err(|cause| {
                format!("{caller} cannot reach it at {address}, so it was not joined: {cause}")
            })
        };
        let listen = Request::Listen {
            address,
            callers: callers.len(),
        };
        let (heard, calls) = tokio::join!(
            self.request(&host.name, &listen),
            join_all(callers.iter().map(call))
        );
        let failures: Vec<_> = calls
            .into_iter()
            .chain([heard])
            .filter_map(Result::err)
            .collect();
        if failures.is_empty() {
            Ok(())
        } else {
            Err(failures.join("\n"))
        }
    }

    /// kubeadm's own words for this speak only of a learner that is not in sync.
    async fn with_unstarted_member(&self, cause: String, api: SocketAddrV4) -> String {
        let Ok(access) = self.fleet.access() else {
            return cause;
        };
        let members = access.etcd.members(|_| false).await.unwrap_or_default();
        match members
            .iter()
            .find(|member| member.address == Some(*api.ip()) && !member.is_healthy_voter())
        {
            Some(member) => format!(
                "{cause}\netcd is left with the member {}; the next run removes it",
                member.label()
            ),
            None => cause,
        }
    }
}
