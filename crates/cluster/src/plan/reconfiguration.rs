//! Takes changed settings, and encryption, to one control plane after the other, and then publishes them.
//!
//! kubeadm's ConfigMaps come last, so that no joining host gets settings that no control plane has survived.

use moorline_json::{Value, json};

use super::turns::Seen;
use super::{Change, Purpose, Round, Situation, Step, record_step};
use crate::applied::Applied;
use crate::kubeadm;
use crate::kubeadm::Encryption;
use crate::patches::Patches;
use crate::request::Reconfiguration;
use crate::settings::{self, CLUSTER, KUBELET, PROXY};
use crate::version;

impl Situation<'_> {
    pub(super) fn objections_to_settings(&self) -> Vec<String> {
        let fixed = [
            (CLUSTER, &self.cluster.configuration),
            (KUBELET, &self.cluster.kubelet),
        ]
        .into_iter()
        .flat_map(|(kind, live)| settings::fixed_changes(kind, live, &self.changed(kind, live)));
        let mut problems = Vec::from_iter(fixed.map(|name| {
            format!(
                "{name} in kubeadm cannot change once the cluster exists; put it back as it was"
            )
        }));
        let is_encrypted =
            self.record.is_encrypting || kubeadm::has_our_encryption(&self.cluster.configuration);
        if is_encrypted && self.spec.settings.encrypt_secrets == Some(false) {
            problems.push("the cluster's Secrets are encrypted, which cannot be undone; take out encryptSecrets".to_owned());
        }
        let has_own = kubeadm::is_encrypted(&self.wanted_configuration())
            && !kubeadm::has_our_encryption(&self.wanted_configuration());
        if has_own && self.record.is_encrypting {
            problems.push(format!(
                "Moorline has begun to encrypt the Secrets; take {} out of kubeadm",
                kubeadm::ENCRYPTION_FLAG
            ));
        }
        problems
    }

    /// A restored record can be from before the API servers were given a key.
    pub(super) fn encryption_start(&self) -> Vec<Step> {
        let is_wanted = self.spec.settings.encrypt_secrets == Some(true)
            || self
                .control_planes()
                .any(|member| member.applied.encryption.is_some());
        if !is_wanted
            || self.record.is_encrypting
            || kubeadm::is_encrypted(&self.wanted_configuration())
        {
            return Vec::new();
        }
        let mut record = self.record.clone();
        record.is_encrypting = true;
        vec![record_step(record, Change::Encryption)]
    }

    pub(super) fn new_settings(&self) -> Round {
        self.in_turn(|member, is_first| {
            let (has, wanted) = (
                &member.applied,
                member.applied.wanted(self.spec, &member.facts.patches),
            );
            let change = Reconfiguration {
                cri_socket: member.host.cri_socket.clone(),
                components: has.components != wanted.components
                    || has.patches.components != wanted.patches.components,
                etcd: has.etcd != wanted.etcd || has.patches.etcd != wanted.patches.etcd,
                dns: has.patches.dns != wanted.patches.dns,
                certificates: has.certificate_names != wanted.certificate_names,
                applied: Applied {
                    components: wanted.components,
                    etcd: wanted.etcd,
                    certificate_names: wanted.certificate_names,
                    patches: Patches {
                        kubelet: has.patches.kubelet.clone(),
                        ..wanted.patches
                    },
                    ..has.clone()
                },
            };
            (change.applied != *has)
                .then(|| self.reconfiguration(member, Purpose::Settings, change, is_first))
        })
    }

    pub(super) fn encryption(&self, stage: Encryption) -> Round {
        self.in_turn(|member, is_first| {
            let change = Reconfiguration {
                cri_socket: member.host.cri_socket.clone(),
                components: true,
                etcd: false,
                certificates: false,
                dns: false,
                applied: Applied {
                    encryption: Some(stage),
                    ..member.applied.clone()
                },
            };
            (self.record.is_encrypting && member.applied.encryption < Some(stage)).then(|| {
                self.reconfiguration(
                    member,
                    Purpose::Encryption(stage),
                    change,
                    is_first && stage == Encryption::Reads,
                )
            })
        })
    }

    pub(super) fn publication(&self) -> Round {
        let (wanted, published) = (&self.spec.settings.kubeadm, &self.record.published);
        let lacks_key =
            self.record.is_encrypting && !kubeadm::is_encrypted(&self.cluster.configuration);
        let is_changed = [CLUSTER, KUBELET, PROXY]
            .iter()
            .any(|kind| settings::differs(kind, published, wanted));
        if !(is_changed || self.record.is_encrypting) {
            return Ok(Vec::new());
        }
        // One that was not seen has not been given the settings.
        let waits = self.waits_for_control_planes("")?;
        if !waits.is_empty() {
            return Ok(waits);
        }
        let mut record = self.record.clone();
        if !(is_changed || lacks_key) {
            record.is_encrypting = false;
            return Ok(vec![Step::RewriteSecrets {
                record: Box::new(record),
            }]);
        }
        // So that they can be taken back, wherever this is cut short.
        if !published.contains(wanted) {
            record.published.push(wanted.clone());
            return Ok(vec![record_step(record, Change::Settings)]);
        }
        let changes = |keys: &[&str]| {
            let new = settings::document(wanted, CLUSTER);
            published.iter().any(|old| {
                keys.iter()
                    .any(|key| settings::document(old, CLUSTER)[key] != new[key])
            })
        };
        let has_dns = self
            .cluster
            .addons
            .iter()
            .any(|pod| pod.app == crate::names::DNS_PODS);
        let addons = [
            ("coredns", has_dns && changes(&["dns", "imageRepository"])),
            (
                "kube-proxy",
                self.cluster.proxy.is_object()
                    && (changes(&["imageRepository"])
                        || settings::differs(PROXY, published, wanted)),
            ),
        ];
        record.published = vec![wanted.clone()];
        Ok(vec![Step::Publish {
            documents: self.documents(self.wanted_configuration(), self.record.is_encrypting),
            addons: addons
                .into_iter()
                .filter(|(_, is_due)| *is_due)
                .map(|(name, _)| name.to_owned())
                .collect(),
            record: Box::new(record),
        }])
    }

    /// The host keeps the versions that it runs, unless the file or `purpose` names one for etcd.
    pub(super) fn reconfiguration(
        &self,
        member: &Seen<'_>,
        purpose: Purpose,
        change: Reconfiguration,
        saves_etcd: bool,
    ) -> Step {
        let mut configuration = self.wanted_configuration();
        let etcd = match purpose {
            Purpose::Etcd(version) => Some(version.etcd_tag()),
            _ if self.pinned_etcd().is_some() => None,
            _ => member
                .facts
                .images
                .get("etcd")
                .and_then(|image| version::tag(image))
                .map(str::to_owned),
        };
        let versions = json!({"kubernetesVersion": member.facts.version_of("kube-apiserver"), "etcd": {"local": {"imageTag": etcd}}});
        kubeadm::merge(
            &mut configuration,
            &settings::without_blanks(versions)
                .as_object()
                .cloned()
                .unwrap_or_default()
                .into(),
        );
        Step::Reconfigure {
            host: member.host.name.clone(),
            purpose,
            documents: self.documents(configuration, change.applied.encryption.is_some()),
            change,
            saves_etcd,
        }
    }

    pub(super) fn pinned_etcd(&self) -> Option<String> {
        let configuration = self.wanted_configuration();
        configuration["etcd"]["local"]["imageTag"]
            .as_str()
            .map(str::to_owned)
    }

    pub(super) fn wanted_configuration(&self) -> Value {
        self.changed(CLUSTER, &self.cluster.configuration)
    }

    /// All three, so that a mistake in any is found before the first change.
    fn documents(&self, configuration: Value, has_key: bool) -> Vec<Value> {
        let others = [
            (KUBELET, &self.cluster.kubelet),
            (PROXY, &self.cluster.proxy),
        ];
        let others = others.map(|(kind, live)| {
            if live.is_object() {
                self.changed(kind, live)
            } else {
                Value::Null
            }
        });
        let first = if has_key {
            kubeadm::with_encryption(configuration)
        } else {
            configuration
        };
        [first].into_iter().chain(others).collect()
    }

    fn changed(&self, kind: &str, live: &Value) -> Value {
        settings::changed(
            kind,
            live,
            &self.record.published,
            &self.spec.settings.kubeadm,
        )
    }
}
