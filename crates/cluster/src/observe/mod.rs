//! Looks at the hosts and the cluster, and changes nothing.

pub(crate) mod addons;
mod cluster;
mod dropped_apis;
pub(crate) mod local_data;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::access::{Access, Admin};
use crate::facts::Facts;
use crate::remote::{Session, Target};
use crate::resources::Resources;
use crate::spec::{DEFAULT_CRI_SOCKET, Host, Role, Spec};
use crate::world::{Cluster, World};

/// sshd begins to refuse at ten logins that are under way, and a jump host gets all of ours.
const LOGINS_AT_ONCE: usize = 8;
pub(crate) const HOSTS_AT_ONCE: usize = 32;

type Surveys = BTreeMap<String, Result<Facts, String>>;

/// The connections of one run.
pub(crate) struct Fleet<'a> {
    spec: &'a Spec,
    targets: BTreeMap<String, Target>,
    /// A host that could not be reached is not tried again, since each try takes seconds.
    sessions: BTreeMap<String, Result<Arc<Session>, String>>,
    access: Option<Access>,
    /// A control plane that is about to lose its etcd member.
    avoided: Option<String>,
    /// One that is about to restart. It is gone through only if no other can be.
    disturbed: Option<String>,
    hazards: Mutex<BTreeMap<String, local_data::Hazards>>,
}

impl<'a> Fleet<'a> {
    pub(crate) fn new(spec: &'a Spec, hosts: impl Iterator<Item = &'a Host>) -> Self {
        let target = |host: &Host| Target {
            address: host.address,
            login: host.login.or(&spec.login),
            config: host.ssh_config.clone().or_else(|| spec.ssh_config.clone()),
            cri_socket: host.cri_socket.clone(),
            etcd_folder: (host.role == Role::ControlPlane).then(|| {
                crate::kubeadm::etcd_folder(&crate::kubeadm::cluster_configuration(&spec.settings))
            }),
        };
        Self {
            spec,
            targets: hosts
                .map(|host| (host.name.clone(), target(host)))
                .collect(),
            sessions: BTreeMap::new(),
            access: None,
            avoided: None,
            disturbed: None,
            hazards: Mutex::default(),
        }
    }

    /// The cluster is read last, so that it is no older than the news that a kubeadm has ended.
    pub(crate) async fn observe(&mut self, resources: &Resources) -> World {
        let mut hosts = Surveys::new();
        loop {
            self.survey(&mut hosts).await;
            let cluster = match self.enter(&hosts).await {
                Ok(()) => self.read_cluster(&hosts, resources).await,
                Err(cause) => Err(cause),
            };
            if let Ok(cluster) = &cluster {
                self.follow(cluster);
            }
            hosts.retain(|name, _| self.targets.contains_key(name));
            if hosts.len() == self.targets.len() {
                let now = self
                    .access
                    .as_ref()
                    .map_or_else(Timestamp::now, |access| access.client.server_time());
                return World {
                    hosts,
                    cluster,
                    now,
                };
            }
        }
    }

    /// Surveys the hosts that `hosts` lacks.
    pub(crate) async fn survey(&mut self, hosts: &mut Surveys) {
        self.sessions
            .retain(|_, session| session.as_ref().map_or(true, |session| session.is_open()));
        let closed = self
            .targets
            .iter()
            .filter(|(name, _)| !self.sessions.contains_key(*name));
        let logins = closed
            .map(async |(name, target)| (name.clone(), Session::open(target).await.map(Arc::new)));
        let opened: Vec<_> = stream::iter(logins)
            .buffer_unordered(LOGINS_AT_ONCE)
            .collect()
            .await;
        self.sessions.extend(opened);

        let unseen = self
            .targets
            .iter()
            .filter(|(name, _)| !hosts.contains_key(*name));
        let surveys = unseen.map(async |(name, target)| match self.session(name) {
            Ok(session) => (
                name.clone(),
                session.survey(target, &self.spec.settings).await,
            ),
            Err(cause) => (name.clone(), Err(cause)),
        });
        let seen: Vec<_> = stream::iter(surveys)
            .buffer_unordered(HOSTS_AT_ONCE)
            .collect()
            .await;
        hosts.extend(seen);
    }

    /// Finds a listed control plane whose API server is ready.
    pub(crate) async fn enter(&mut self, hosts: &Surveys) -> Result<(), String> {
        let mut causes = Vec::new();
        let mut candidates = Vec::new();
        for name in self.spec.control_planes().map(|host| host.name.as_str()) {
            match hosts.get(name) {
                Some(Ok(facts)) => candidates.extend(facts.api.map(|api| (name, api, facts))),
                _ => causes.push(format!("{name} cannot be reached")),
            }
        }
        candidates.retain(|(name, ..)| self.avoided.as_deref() != Some(name));
        candidates.sort_by_key(|(name, _, facts)| {
            let is_ours = facts
                .identity
                .as_ref()
                .is_some_and(|own| own.cluster == self.spec.name);
            let is_current = self
                .access
                .as_ref()
                .is_some_and(|access| access.host == *name);
            (
                facts.attempt.is_some(),
                !is_ours,
                self.disturbed.as_deref() == Some(name),
                !is_current,
            )
        });
        for (name, api, facts) in candidates {
            let session = self.session(name)?.clone();
            let known = self
                .access
                .as_mut()
                .filter(|access| facts.authority.as_ref() == Some(&access.admin.authority.digest));
            let entered = match known {
                Some(access) => {
                    let readiness = access.admin.check_ready(&session, api).await;
                    readiness.map(|()| access.move_to(name, &session, api))
                }
                None => {
                    let open = async {
                        let admin = Admin::fetch(&session).await?;
                        admin.check_ready(&session, api).await?;
                        Access::open(name, &session, api, admin).await
                    };
                    open.await.map(|access| self.access = Some(access))
                }
            };
            match entered {
                Ok(()) => return Ok(()),
                Err(cause) => causes.push(format!("on {name}, {cause}")),
            }
        }
        if causes.is_empty() {
            causes.push("no listed control plane has an API server".to_owned());
        }
        Err(causes.join("; "))
    }

    pub(crate) fn avoid(&mut self, host: &str) {
        self.avoided = Some(host.to_owned());
    }

    /// Whether that is news.
    pub(crate) fn spare(&mut self, host: &str) -> bool {
        self.disturbed.replace(host.to_owned()).as_deref() != Some(host)
    }

    pub(crate) fn session(&self, host: &str) -> Result<&Arc<Session>, String> {
        let session = self.sessions.get(host).ok_or("its address is not known")?;
        session.as_ref().map_err(String::clone)
    }

    pub(crate) fn target(&self, host: &str) -> Result<&Target, String> {
        self.targets
            .get(host)
            .ok_or_else(|| "its address is not known".to_owned())
    }

    pub(crate) fn access(&self) -> Result<&Access, String> {
        self.access
            .as_ref()
            .ok_or_else(|| "no API server has answered".to_owned())
    }

    /// Takes in the hosts that only the cluster knows the way to, except the dead.
    fn follow(&mut self, cluster: &Cluster) {
        let members = cluster
            .record
            .iter()
            .flat_map(|record| record.members.keys());
        let mut names: BTreeSet<_> = members
            .chain(self.spec.remove.iter().map(|removal| &removal.name))
            .collect();
        names.retain(|name| self.spec.host(name).is_none() && !self.spec.is_dead(name));
        let target = |name: &String| {
            let member = cluster
                .record
                .as_ref()
                .and_then(|record| record.members.get(name));
            let node = cluster.nodes.get(name);
            let is_control_plane = member.is_some_and(|member| member.role == Role::ControlPlane)
                || cluster.etcd_member(name).is_some();
            let removal = self.spec.removal(name);
            let logins = [
                removal.map(|removal| &removal.login),
                member.map(|member| &member.ssh),
            ];
            Some(Target {
                address: member
                    .map(|member| member.address)
                    .or(node.and_then(|node| node.address))?,
                login: logins
                    .into_iter()
                    .flatten()
                    .rfold(self.spec.login.clone(), |defaults, login| {
                        login.or(&defaults)
                    }),
                config: removal
                    .and_then(|removal| removal.ssh_config.clone())
                    .or_else(|| self.spec.ssh_config.clone()),
                cri_socket: member
                    .map_or(DEFAULT_CRI_SOCKET, |member| &member.cri_socket)
                    .to_owned(),
                etcd_folder: is_control_plane.then(|| cluster.etcd_folder()),
            })
        };
        let unlisted: Vec<_> = names
            .into_iter()
            .filter_map(|name| Some((name.clone(), target(name)?)))
            .collect();
        self.targets
            .retain(|name, _| self.spec.host(name).is_some());
        self.targets.extend(unlisted);
        self.sessions
            .retain(|name, _| self.targets.contains_key(name));
    }
}
