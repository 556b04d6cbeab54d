//! What would be seen after each step, if it worked.

use jiff::SignedDuration;
use moorline_object::Fields;

use super::{Awaited, Part, Step};
use crate::applied::Applied;
use crate::facts::{Facts, TokenClaims, Traces};
use crate::names;
use crate::setup::{Setup, stamp_path};
use crate::spec::Spec;
use crate::version::Version;
use crate::world::{Addon, Authority, Build, Cluster, EtcdMember, Node, World};
use crate::{digest, stored};

impl World {
    /// Makes this what would be seen after the step.
    pub(super) fn suppose(&mut self, spec: &Spec, build: &Build, step: &Step) {
        if let Step::Init { host, .. } = step {
            let authority = Authority {
                pem: String::new(),
                digest: format!("the CA of {host}"),
            };
            let configuration = crate::kubeadm::cluster_configuration(&spec.settings);
            let has_dns = configuration["dns"]["disabled"] != true;
            let dns = Addon {
                app: names::DNS_PODS.to_owned(),
                node: host.clone(),
                is_ready: true,
                ..Addon::default()
            };
            self.cluster = Ok(Cluster {
                authority,
                endpoint: names::BALANCER.to_string(),
                configuration,
                has_tokens: true,
                addons: vec![dns; if has_dns { 2 } else { 0 }],
                ..Cluster::default()
            });
        }
        if let Step::Undo {
            cause: super::Cause::FailedInit,
            ..
        } = step
        {
            self.cluster = Err("it was reset".to_owned());
        }
        if let Ok(cluster) = &mut self.cluster {
            cluster.suppose(spec, step);
        }
        let authority = self
            .cluster
            .as_ref()
            .ok()
            .map(|cluster| cluster.authority.digest.clone());
        let (now, bans) = (
            self.now,
            self.cluster
                .as_ref()
                .ok()
                .and_then(|cluster| cluster.record.as_ref()),
        );
        let Some((host, Some(Ok(facts)))) =
            step.host().map(|host| (host, self.hosts.get_mut(host)))
        else {
            return;
        };
        match step {
            Step::Install { .. } => {
                facts.program = Some(build.digest.clone());
                let earlier = bans
                    .and_then(|record| record.removed.get(host))
                    .map_or(0, |removed| removed.mesh_keys.len());
                if spec.settings.mesh_network.is_some() {
                    facts
                        .mesh_key
                        .get_or_insert_with(|| format!("key {earlier} of {host}"));
                }
            }
            Step::Configure {
                setup, token_for, ..
            } => {
                facts.suppose(setup);
                if let Some(uid) = token_for {
                    facts.token = Some(TokenClaims {
                        node: host.to_owned(),
                        node_uid: uid.clone(),
                        issued: now,
                        expires: now
                            .checked_add(SignedDuration::from_hours(24 * 30))
                            .unwrap_or(now),
                    });
                }
            }
            Step::LeaveMesh { .. } => facts
                .files
                .retain(|path, _| ![names::MESH_FILE, names::MESH_CNI].contains(&path.as_str())),
            Step::Prepare { preparation, .. } => facts.suppose_prepared(preparation),
            Step::PutBack { .. } => facts.has_unfinished_change = false,
            Step::RenewCertificates { .. } => {
                facts.certificates.retain(|term| !term.is_renewable());
                facts.is_restart_due = false;
            }
            Step::RenewKubeletCertificate { .. } => facts
                .certificates
                .retain(|term| term.file != names::KUBELET_CERTIFICATE),
            Step::Reconfigure {
                change, documents, ..
            } => {
                facts.applied = Some(change.applied.clone());
                // What kubeadm has just written has no edits.
                facts.manifests.retain(|pod, _| match pod.as_str() {
                    "etcd" => !change.etcd,
                    _ => !change.components,
                });
                if let Some(configuration) = documents.first().filter(|_| change.etcd) {
                    let tag = configuration["etcd"]["local"]["imageTag"].text();
                    facts
                        .images
                        .insert("etcd".to_owned(), format!("etcd:{tag}"));
                }
            }
            Step::Upgrade { upgrade, .. } => {
                facts.applied = Some(upgrade.applied.clone());
                facts.manifests.clear();
                facts.suppose_version(upgrade.version);
            }
            Step::Roll {
                change: Some(change),
                ..
            } => facts.applied = Some(change.applied.clone()),
            Step::Init { api, .. } | Step::Join { api: Some(api), .. } => {
                facts.suppose_version(spec.version());
                (facts.traces, facts.authority, facts.api) = (Traces::Node, authority, Some(*api));
            }
            Step::Join { api: None, .. }
            | Step::Await {
                what: Awaited::Membership,
                ..
            } => {
                (facts.traces, facts.authority) = (Traces::Node, authority);
            }
            Step::Undo {
                cause,
                part: Part::Reset,
                ..
            } => facts.suppose_reset(cause.is_removal()),
            _ => {}
        }
        if let Step::Init { .. } | Step::Join { .. } = step {
            let is_founder = matches!(step, Step::Init { .. });
            facts.applied = Some(Applied::at_start(spec, &facts.patches, is_founder));
        }
        if matches!(step, Step::Init { .. } | Step::Join { .. })
            && spec.settings.mesh_network.is_some()
        {
            facts
                .files
                .insert(names::MESH_CNI.to_owned(), String::new());
        }
    }
}

impl Facts {
    fn suppose(&mut self, setup: &Setup) {
        for (path, content) in &setup.files {
            self.files.insert(path.clone(), digest(content));
            if path == names::IDENTITY {
                self.identity = stored::parse(content).ok();
            }
        }
        for (unit, stamp) in &setup.services {
            self.files.insert(stamp_path(unit), digest(stamp));
            self.running.insert(unit.clone());
        }
        self.kubeguard_peers
            .retain(|peer| !setup.retired.contains(peer));
        self.attempt.take_if(|_| setup.has_joined);
    }

    fn suppose_version(&mut self, version: Version) {
        for pod in names::COMPONENTS {
            self.images
                .insert(pod.to_owned(), format!("{pod}:{version}"));
        }
    }

    fn suppose_reset(&mut self, is_removal: bool) {
        self.traces = Traces::None;
        (self.authority, self.node_name, self.api, self.attempt) = (None, None, None, None);
        self.listening.clear();
        self.images.clear();
        self.applied = None;
        if is_removal {
            (self.identity, self.mesh_key, self.token) = (None, None, None);
            self.files.clear();
            self.running.clear();
        }
    }
}

impl Cluster {
    fn suppose(&mut self, spec: &Spec, step: &Step) {
        match step {
            Step::Record { record, .. } | Step::RewriteSecrets { record } => {
                self.record = Some((**record).clone())
            }
            Step::Publish {
                documents, record, ..
            } => {
                self.record = Some((**record).clone());
                let stored = [&mut self.configuration, &mut self.kubelet, &mut self.proxy];
                stored
                    .into_iter()
                    .zip(documents)
                    .for_each(|(old, new)| old.clone_from(new));
            }
            Step::Upgrade { upgrade, .. } => {
                self.configuration["kubernetesVersion"] = upgrade.version.to_string().into();
                self.proxy_version = self.proxy_version.and(Some(upgrade.version));
            }
            Step::Roll { host, change, .. } => {
                if let Some(node) = self.nodes.get_mut(host) {
                    (node.is_ready, node.is_in_maintenance) = (true, false);
                    if let Some(version) = change.as_ref().and_then(|change| change.version) {
                        node.version = version.to_string();
                    }
                }
            }
            Step::Await {
                host,
                what: Awaited::Health(_),
            }
            | Step::Reconfigure { host, .. }
            | Step::RenewCertificates { host } => {
                self.suppose_well(host);
            }
            Step::ApplyResources { for_policies } => {
                (self.has_resources, self.has_policy_rights) = (true, *for_policies)
            }
            Step::RevokeTokens => self.has_tokens = false,
            Step::ProbePods { are_wanted } => self.has_probe_pods = *are_wanted,
            Step::SpreadDns { .. } => self.addons.clear(),
            Step::Label { host, labels, .. } => {
                if let Some(node) = self.nodes.get_mut(host) {
                    node.labels.extend(labels.clone());
                    node.own_labels = labels.keys().cloned().collect();
                }
            }
            Step::Init { host, api } => self.suppose_member(spec, host, Some(*api)),
            Step::Join { host, api } => self.suppose_member(spec, host, *api),
            Step::Await {
                host,
                what: Awaited::Membership,
            } => {
                let member = self
                    .record
                    .as_ref()
                    .and_then(|record| record.members.get(host));
                self.suppose_member(spec, host, member.and_then(|member| member.api));
            }
            Step::Undo { host, part, .. } => match part {
                Part::Drain { .. } => self
                    .nodes
                    .get_mut(host)
                    .into_iter()
                    .for_each(|node| node.is_drained = true),
                Part::EtcdMember { id } => {
                    let address = self
                        .etcd
                        .iter()
                        .find(|member| member.id == *id)
                        .and_then(|member| member.address);
                    self.ready_api_servers
                        .retain(|api| Some(*api.ip()) != address);
                    self.etcd.retain(|member| member.id != *id);
                }
                Part::Reset => {}
                Part::Node { .. } => drop(self.nodes.remove(host)),
            },
            Step::Await { .. }
            | Step::Install { .. }
            | Step::Prepare { .. }
            | Step::PutBack { .. }
            | Step::RenewKubeletCertificate { .. }
            | Step::Configure { .. }
            | Step::LeaveMesh { .. } => {}
        }
    }

    fn suppose_well(&mut self, host: &str) {
        self.nodes
            .get_mut(host)
            .into_iter()
            .for_each(|node| node.is_ready = true);
        let member = self
            .record
            .as_ref()
            .and_then(|record| record.members.get(host));
        self.ready_api_servers
            .extend(member.and_then(|member| member.api));
        let id = self.etcd_member(host).map(|member| member.id.clone());
        for member in self
            .etcd
            .iter_mut()
            .filter(|member| Some(&member.id) == id.as_ref())
        {
            (member.is_healthy, member.is_learner) = (true, false);
        }
    }

    fn suppose_member(&mut self, spec: &Spec, host: &str, api: Option<std::net::SocketAddrV4>) {
        let node = self.nodes.entry(host.to_owned()).or_insert_with(|| Node {
            uid: format!("the UID of {host}"),
            address: spec.host(host).map(|host| host.address),
            version: spec.version().to_string(),
            is_ready: true,
            lease_seconds: 40,
            ..Node::default()
        });
        let Some(api) = api else {
            return;
        };
        node.is_control_plane = true;
        self.ready_api_servers.insert(api);
        self.etcd.retain(|member| member.address != Some(*api.ip()));
        self.etcd.push(EtcdMember {
            id: format!("the id of {host}"),
            name: host.to_owned(),
            address: Some(*api.ip()),
            is_learner: false,
            is_healthy: true,
        });
    }
}
