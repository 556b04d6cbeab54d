//! Starts every control plane from a backup, and brings the restored objects up to date.

use std::fs::File;
use std::io::Seek;
use std::net::SocketAddrV4;
use std::time::Duration;

use futures::future::join_all;
use moorline_api::Resource;

use super::{Executor, words};
use crate::applied::Applied;
use crate::backup::{Backup, Contents};
use crate::event::refuse_if_any;
use crate::kubeadm::Encryption;
use crate::names::{ETCD_PEER_PORT, RESTORE, SNAPSHOT};
use crate::record::Record;
use crate::request::{Kubeadm, Request, Restore};
use crate::spec::Host;
use crate::{Event, Failure, kubeadm};

const LIMIT: Duration = Duration::from_secs(60);
/// More than any etcd writes.
const REVISIONS_PER_MILLISECOND: u64 = 100;

impl Executor<'_> {
    /// No control plane is stopped before all have their new data.
    pub(crate) async fn replace_etcd(
        &self,
        backup: &Backup,
        record: &Record,
    ) -> Result<(), Vec<Failure>> {
        let fail = |cause| vec![Failure::new(cause)];
        let peer = |host: &Host| {
            api(host, record).map(|api| format!("https://{}:{ETCD_PEER_PORT}", api.ip()))
        };
        let peers = self
            .spec
            .control_planes()
            .map(|host| Ok(format!("{}={}", host.name, peer(host)?)));
        let peers = peers
            .collect::<Result<Vec<_>, String>>()
            .map_err(fail)?
            .join(",");
        // A member of the old cluster that comes back is then a stranger.
        let token = hex::encode(crate::secret::random::<8>().map_err(fail)?);
        // By the clock, so that it is also ahead of what any earlier restore has led to.
        let revision = self.world.now.as_millisecond().unsigned_abs() * REVISIONS_PER_MILLISECOND;
        let sending = tokio::sync::Mutex::new(&backup.snapshot);
        self.on_control_planes("unpack the snapshot", async |host| {
            let file = sending.lock().await;
            let source =
                rewound(&file).map_err(|error| format!("the snapshot cannot be read: {error}"))?;
            self.fleet
                .session(&host.name)?
                .upload(
                    source.into(),
                    &format!("{RESTORE}/{SNAPSHOT}"),
                    &backup.digest,
                    true,
                )
                .await?;
            drop(file);
            Ok(Restore::Unpack {
                configuration: self.documents(
                    &host.name,
                    std::slice::from_ref(&backup.contents.cluster.configuration),
                )?,
                cri_socket: host.cri_socket.clone(),
                revision,
                membership: vec![
                    format!("--name={}", host.name),
                    format!("--initial-cluster={peers}"),
                    format!("--initial-cluster-token={token}"),
                    format!("--initial-advertise-peer-urls={}", peer(host)?),
                ],
            })
        })
        .await?;
        let etcd_folder = backup.contents.cluster.etcd_folder();
        self.on_control_planes(
            "stop its control plane, and set etcd's data aside",
            async |_| {
                Ok(Restore::Fence {
                    etcd_folder: etcd_folder.clone(),
                })
            },
        )
        .await
    }

    pub(crate) async fn start_restored(
        &self,
        backup: &Contents,
        record: &Record,
    ) -> Result<(), Vec<Failure>> {
        let cluster = &backup.cluster;
        let configuration = match backup.encryption {
            Some(_) => kubeadm::with_encryption(cluster.configuration.clone()),
            None => cluster.configuration.clone(),
        };
        let documents = [
            configuration,
            cluster.kubelet.clone(),
            cluster.proxy.clone(),
        ];
        self.on_control_planes("start its control plane from the snapshot", async |host| {
            let settings = match &record.published[..] {
                [only] => Applied::of(only, true),
                _ => Applied::default(),
            };
            let is_encrypting = record.is_encrypting && backup.encryption.is_some();
            Ok(Restore::Start {
                kubeadm: Kubeadm {
                    configuration: kubeadm::restoration(
                        &self.spec.settings,
                        host,
                        api(host, record)?,
                        &documents,
                    ),
                    secrets: Vec::new(),
                    encryption: backup.encryption.clone(),
                },
                keys: backup.keys.clone(),
                applied: Box::new(Applied {
                    encryption: is_encrypting.then_some(Encryption::Reads),
                    upgraded_to: cluster.version(),
                    ..settings
                }),
                etcd_folder: cluster.etcd_folder(),
                taken: backup.taken.clone(),
                limit: self.wait_limit,
            })
        })
        .await
    }

    /// The marks on the control planes go last, since they keep an apply away until all this is done.
    pub(crate) async fn conclude_restore(&self, record: &Record) -> Result<(), String> {
        let nodes = Resource::builtin("Node");
        for (name, node) in &self.cluster()?.nodes {
            if record.has_removed(name) {
                self.client()?
                    .delete(nodes.at("", name), &node.uid)
                    .await
                    .map_err(words)?;
            } else if node.mesh_key.as_ref().is_some_and(|key| record.bans(key)) {
                self.forget_mesh_key(name).await?;
            }
        }
        if !self.store(record).await? {
            return Err("the cluster's record was changed meanwhile; run this again".to_owned());
        }
        let workers = self
            .spec
            .hosts
            .iter()
            .filter(|host| host.role == crate::Role::Worker && self.facts(&host.name).is_ok());
        // One that has joined since the backup registers again only then.
        let restarts =
            workers.map(|host| self.script(host, "systemctl try-restart kubelet.service || true"));
        join_all(restarts)
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
        let deletions = self
            .spec
            .control_planes()
            .map(|host| self.script(host, r#"rm -rf "$1""#));
        join_all(deletions).await.into_iter().collect()
    }

    async fn script(&self, host: &Host, script: &'static str) -> Result<(), String> {
        let ran = self
            .fleet
            .session(&host.name)?
            .run(script, &[RESTORE], &[], LIMIT)
            .await;
        ran.map(drop)
            .map_err(|cause| format!("on {}, {cause}", host.name))
    }

    async fn on_control_planes(
        &self,
        step: &str,
        request: impl AsyncFn(&Host) -> Result<Restore, String>,
    ) -> Result<(), Vec<Failure>> {
        let on_one = async |host: &Host| {
            (self.on_event)(Event::Started {
                host: Some(host.name.clone()),
                step: step.to_owned(),
            });
            let done = async {
                self.request(
                    &host.name,
                    &Request::Restore(Box::new(request(host).await?)),
                )
                .await
            };
            Some(Failure::on(
                &host.name,
                format!("{step}: {}", done.await.err()?),
            ))
        };
        let outcomes = join_all(self.spec.control_planes().map(on_one)).await;
        refuse_if_any(outcomes.into_iter().flatten().collect())
    }
}

fn api(host: &Host, record: &Record) -> Result<SocketAddrV4, String> {
    let member = record.members.get(&host.name);
    member
        .and_then(|member| member.api)
        .ok_or_else(|| format!("{} is not recorded as a control plane", host.name))
}

fn rewound(file: &File) -> std::io::Result<File> {
    let mut copy = file.try_clone()?;
    copy.rewind().map(|()| copy)
}
