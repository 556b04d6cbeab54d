//! The steps that prepare a host, and that change its settings or certificates.

use std::fs::File;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt, stream};
use moorline_api::{FIELD_MANAGER, Freshness, Resource, Scope, Shape};
use moorline_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Executor, words};
use crate::applied;
use crate::kubeadm::Encryption;
use crate::names::{ENCRYPTION, KUBERNETES, NAMESPACE};
use crate::request::{Kubeadm, Preparation, Reconfiguration, Request};
use crate::secret::Secret;
use crate::{artifacts, kubeadm, objects};

const PAUSE: Duration = Duration::from_millis(500);
const WRITES_AT_ONCE: usize = 8;
/// kube-proxy has no probe, so without this its pods would be replaced as fast as they crash.
const PROXY_STEADY_SECONDS: u32 = 5;

impl Executor<'_> {
    pub(super) async fn prepare(
        &self,
        host: &str,
        preparation: &Preparation,
    ) -> Result<(), String> {
        for (name, path) in artifacts::wanted(preparation, &self.facts(host)?.architecture) {
            if let Some(artifact) = self.artifacts.get(&path).await? {
                let file = File::open(&artifact.path)
                    .map_err(|error| format!("{path} cannot be read: {error}"))?;
                let place = format!("{KUBERNETES}/{}/{name}", preparation.version);
                self.fleet
                    .session(host)?
                    .upload(file.into(), &place, &artifact.digest, false)
                    .await?;
            }
        }
        let mut configuration = self.cluster_configuration();
        configuration["kubernetesVersion"] = json!(preparation.version);
        let interim = preparation.interim_etcd.map(|version| {
            let mut interim = configuration.clone();
            kubeadm::merge(
                &mut interim,
                &json!({"etcd": {"local": {"imageTag": version.etcd_tag()}}}),
            );
            self.documents(host, &[interim])
        });
        let (configuration, interim) = (
            self.documents(host, &[configuration])?,
            interim.transpose()?,
        );
        self.request(
            host,
            &Request::Prepare {
                preparation: preparation.clone(),
                configuration,
                interim,
            },
        )
        .await
    }

    pub(super) async fn reconfigure(
        &self,
        host: &str,
        change: &Reconfiguration,
        documents: &[Value],
        stage: Option<Encryption>,
    ) -> Result<(), String> {
        let key = match stage {
            Some(_) => Some(self.encryption_key().await?),
            None => None,
        };
        let kubeadm = Kubeadm {
            configuration: self.documents(host, documents)?,
            encryption: key.as_ref().map(|key| kubeadm::encryption(key, stage)),
            secrets: Vec::from_iter(key),
        };
        self.request(
            host,
            &Request::Reconfigure {
                change: change.clone(),
                kubeadm,
                limit: self.wait_limit,
            },
        )
        .await
    }

    /// That of the control plane that has come furthest. A new one is made only if none has any.
    async fn encryption_key(&self) -> Result<Secret, String> {
        let seen = self
            .spec
            .control_planes()
            .filter_map(|host| Some((&host.name, self.world.facts(&host.name)?)));
        let holders = seen.filter(|(_, facts)| facts.has_encryption_key);
        let Some((name, _)) = holders.max_by_key(|(_, facts)| {
            facts
                .applied
                .as_ref()
                .and_then(|applied| applied.encryption)
        }) else {
            return kubeadm::new_key();
        };
        let [file] = self.fleet.session(name)?.read([ENCRYPTION]).await?;
        kubeadm::key_in(&file)
            .ok_or_else(|| format!("{ENCRYPTION} on {name} is not Moorline's; move it away"))
    }

    pub(super) async fn publish(
        &self,
        documents: &[Value],
        addons: &[String],
    ) -> Result<(), String> {
        let host = &self.fleet.access()?.host;
        self.request(
            host,
            &Request::Publish {
                configuration: self.documents(host, documents)?,
                addons: addons.to_vec(),
                limit: self.wait_limit,
            },
        )
        .await?;
        match addons.iter().any(|addon| addon == "kube-proxy") {
            true => {
                self.restart_proxy(&crate::digest(json!(documents).to_string()))
                    .await
            }
            false => Ok(()),
        }
    }

    async fn restart_proxy(&self, settings: &str) -> Result<(), String> {
        let (client, sets, started) = (self.client()?, objects::daemon_sets(), Instant::now());
        let at = sets.at(NAMESPACE, "kube-proxy");
        let patch = json!({"spec": {
            "minReadySeconds": PROXY_STEADY_SECONDS,
            "template": {"metadata": {"annotations": {"moorline.dev/digest": settings}}},
        }});
        client
            .merge_patch(at, &patch, FIELD_MANAGER, Shape::Metadata)
            .await
            .map_err(words)?;
        let (mut updated, mut since) = (Value::Null, started);
        loop {
            let set = client
                .get(at, Shape::Lean)
                .await
                .map_err(words)?
                .ok_or("the DaemonSet kube-proxy was deleted meanwhile")?;
            let status = &set["status"];
            if has_rolled_out(&set) {
                return Ok(());
            }
            if status["updatedNumberScheduled"] != updated {
                (updated, since) = (status["updatedNumberScheduled"].clone(), Instant::now());
            }
            if since.elapsed() > self.wait_limit {
                return Err("kube-proxy does not come back on a node; see `kubectl -n kube-system logs -l k8s-app=kube-proxy`, correct the file, and apply again".to_owned());
            }
            sleep(PAUSE).await;
        }
    }

    /// An API server stores again what it read as plain text, even if nothing has changed.
    pub(super) async fn rewrite_secrets(&self) -> Result<(), String> {
        let (client, everywhere, secrets) = (
            self.client()?,
            Resource::regular("v1", "Secret", false),
            Resource::builtin("Secret"),
        );
        let listed = client
            .list(
                &Scope::all(&everywhere, "", Shape::Metadata),
                Freshness::Current,
            )
            .await
            .map_err(words)?;
        let rewrite = async |secret: &Value| match client
            .merge_patch(
                objects::address(&secrets, secret),
                &json!({}),
                FIELD_MANAGER,
                Shape::Metadata,
            )
            .await
        {
            Err(error) if !error.is_absent() => {
                Err(format!("{}: {}", objects::full_name(secret), words(error)))
            }
            _ => Ok(()),
        };
        stream::iter(&listed.items)
            .map(rewrite)
            .buffer_unordered(WRITES_AT_ONCE)
            .try_collect()
            .await
    }

    pub(super) async fn renew_certificates(&self, host: &str) -> Result<(), String> {
        let configuration = self.own_documents(host)?;
        self.request(
            host,
            &Request::RenewCertificates {
                configuration,
                limit: self.wait_limit,
            },
        )
        .await
    }

    pub(super) async fn renew_kubelet_certificate(
        &self,
        host: &str,
        signer: &str,
    ) -> Result<(), String> {
        let (request, answer) = (
            Request::SignKubelet {
                node: host.to_owned(),
                configuration: self.own_documents(signer)?,
            },
            std::cell::Cell::new(Vec::new()),
        );
        let keep = |line: &str| answer.set(BASE64_STANDARD.decode(line).unwrap_or_default());
        self.fleet
            .session(signer)?
            .request(&request, &keep)
            .await
            .map_err(|cause| format!("{signer} cannot sign it: {cause}"))?;
        let pem = answer.take();
        crate::certificates::common_name(&pem)
            .ok_or_else(|| format!("{signer} has given no certificate"))?;
        self.request(
            host,
            &Request::InstallKubeletCertificate {
                pem: Secret::new(String::from_utf8_lossy(&pem).into_owned()),
            },
        )
        .await
    }

    /// The cluster's, or the file's if no cluster can be asked.
    fn cluster_configuration(&self) -> Value {
        let live = self
            .cluster()
            .ok()
            .map(|cluster| &cluster.configuration)
            .filter(|live| live.is_object());
        live.cloned()
            .unwrap_or_else(|| kubeadm::cluster_configuration(&self.spec.settings))
    }

    /// With the version that a control plane runs, which its kubeadm is sure to know.
    fn own_documents(&self, host: &str) -> Result<Secret, String> {
        let mut configuration = self.cluster_configuration();
        kubeadm::merge(
            &mut configuration,
            &json!({"kubernetesVersion": self.facts(host)?.version_of("kube-apiserver")}),
        );
        self.documents(host, &[configuration])
    }

    pub(super) fn documents(&self, host: &str, documents: &[Value]) -> Result<Secret, String> {
        let (listed, spec) = (self.listed(host)?, self.spec);
        let api = self
            .facts(host)?
            .api
            .unwrap_or(std::net::SocketAddrV4::new(listed.address, spec.api_port));
        Ok(kubeadm::phase(
            listed,
            api,
            applied::patches(
                &spec.settings.kubeadm,
                self.facts(host)?.is_founder(spec, listed),
            )
            .as_deref(),
            documents,
        ))
    }
}

/// The API leaves out a count of 0.
fn has_rolled_out(daemon_set: &Value) -> bool {
    let status = &daemon_set["status"];
    let count = |key: &str| status[key].as_u64().unwrap_or_default();
    daemon_set["metadata"]["generation"] == count("observedGeneration")
        && ["updatedNumberScheduled", "numberAvailable"]
            .iter()
            .all(|key| count(key) == count("desiredNumberScheduled"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kube_proxy_has_rolled_out_only_when_its_new_pods_are_all_available() {
        let set = |observed: u8, available: u8| {
            json!({"metadata": {"generation": 2}, "status": {
                "observedGeneration": observed, "desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberAvailable": available,
            }})
        };
        let sets = [set(2, 3), set(1, 3), set(2, 2), Value::Null];
        assert_eq!(
            sets.each_ref().map(has_rolled_out),
            [true, false, false, false]
        );
    }
}
