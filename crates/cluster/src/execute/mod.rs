//! Does the steps of a round. None decides anything, and each may be cut short at any point.

mod assist;
mod drain;
mod join;
mod labels;
mod maintenance;
mod network;
mod removal;
mod restore;
mod upkeep;

use std::time::Duration;

use futures::{StreamExt, stream};
use moorline_api::{Client, FIELD_MANAGER, Lock, Mode, Resource, Shape};
use moorline_json::{Value, json};
use tokio::time::Instant;

use crate::artifacts::Artifacts;
use crate::event::refuse_if_any;
use crate::facts::Facts;
use crate::names::{self, NAMESPACE};
use crate::objects;
use crate::observe::local_data::Absence;
use crate::observe::{Fleet, HOSTS_AT_ONCE};
use crate::plan::{Change, Part, Purpose, Step};
use crate::record::Record;
use crate::remote::Program;
use crate::request::Request;
use crate::resources::Resources;
use crate::spec::{Host, Spec};
use crate::tokens;
use crate::world::{Cluster, World};
use crate::{Event, Failure, renewal, stored};

const LONG_STEP: Duration = Duration::from_secs(3);

pub(crate) struct Executor<'a> {
    pub spec: &'a Spec,
    pub fleet: &'a Fleet<'a>,
    /// What the round was planned from.
    pub world: &'a World,
    pub program: &'a Program,
    pub resources: &'a Resources,
    pub artifacts: &'a Artifacts,
    /// The cluster's lock, and a client that writes only while it is ours.
    pub lock: Option<&'a (Lock, Client)>,
    pub drain_limit: Duration,
    pub wait_limit: Duration,
    pub on_event: &'a dyn Fn(Event),
}

impl Executor<'_> {
    /// After a failure, steps that have begun run to their end, and no other begins.
    pub(crate) async fn run(&self, steps: &[Step]) -> Result<(), Vec<Failure>> {
        self.prove_takeover(steps).await?;
        let has_failed = std::cell::Cell::new(false);
        let run = async |step: &Step| {
            if has_failed.get() {
                return None;
            }
            let (host, words, started) = (
                step.host().map(str::to_owned),
                step.to_string(),
                Instant::now(),
            );
            (self.on_event)(Event::Started {
                host: host.clone(),
                step: words.clone(),
            });
            match self.step(step).await {
                Ok(()) => {
                    if started.elapsed() > LONG_STEP {
                        (self.on_event)(Event::Finished {
                            host,
                            took: started.elapsed(),
                        });
                    }
                    None
                }
                Err(cause) => {
                    has_failed.set(true);
                    Some(Failure {
                        host,
                        message: format!("{words}: {cause}"),
                    })
                }
            }
        };
        let outcomes: Vec<_> = stream::iter(steps)
            .map(run)
            .buffer_unordered(HOSTS_AT_ONCE)
            .collect()
            .await;
        refuse_if_any(outcomes.into_iter().flatten().collect())
    }

    async fn step(&self, step: &Step) -> Result<(), String> {
        self.confirm_lock().await?;
        match step {
            Step::Await { .. } => Ok(()),
            Step::Install { host } => self.install(host).await,
            Step::Configure {
                host,
                setup,
                token_for,
                ..
            } => {
                let token = match token_for {
                    Some(uid) => Some(renewal::issue(self.client()?, host, uid).await?),
                    None => None,
                };
                self.request(
                    host,
                    &Request::Configure {
                        setup: setup.clone(),
                        token,
                    },
                )
                .await
            }
            Step::Init { host, api } => self.init(self.listed(host)?, *api).await,
            Step::Join { host, api } => self.join(self.listed(host)?, *api).await,
            Step::Record { record, change } => {
                // Here, since tries that fail later would push the snapshot out.
                if let Change::Upgrade(_) = change {
                    self.snapshot().await?;
                }
                self.store(record).await.map(drop)
            }
            Step::Prepare { host, preparation } => self.prepare(host, preparation).await,
            Step::PutBack { host } => {
                self.request(
                    host,
                    &Request::PutBack {
                        limit: self.wait_limit,
                    },
                )
                .await
            }
            Step::RenewCertificates { host } => self.renew_certificates(host).await,
            Step::RenewKubeletCertificate { host, signer } => {
                self.renew_kubelet_certificate(host, signer).await
            }
            Step::Reconfigure {
                host,
                purpose,
                change,
                documents,
                saves_etcd,
            } => {
                if *saves_etcd {
                    self.snapshot().await?;
                }
                let stage = match purpose {
                    Purpose::Encryption(stage) => Some(*stage),
                    Purpose::Settings | Purpose::Etcd(_) => None,
                };
                self.reconfigure(host, change, documents, stage).await
            }
            Step::Publish {
                documents,
                addons,
                record,
            } => {
                self.publish(documents, addons).await?;
                self.store(record).await.map(drop)
            }
            Step::RewriteSecrets { record } => {
                self.rewrite_secrets().await?;
                self.store(record).await.map(drop)
            }
            Step::Upgrade { host, upgrade } => {
                let (upgrade, limit) = (upgrade.clone(), self.wait_limit);
                let upgraded = self
                    .request(host, &Request::Upgrade { upgrade, limit })
                    .await;
                upgraded.map_err(|cause| {
                    format!(
                        "{cause}\nNo other host is changed; repair it or remove it, and apply again"
                    )
                })
            }
            Step::Roll {
                host,
                change,
                drains,
                local_data,
            } => {
                self.roll(host, change.as_ref(), drains.then_some(local_data))
                    .await
            }
            Step::ApplyResources { for_policies } => self
                .resources
                .apply(self.client()?, *for_policies)
                .await
                .map_err(words),
            Step::Label {
                host,
                labels,
                stops,
                starts,
            } => {
                self.label(host, labels).await?;
                self.await_units(host, stops, starts).await
            }
            Step::LeaveMesh { host } => self.leave_mesh(host).await,
            Step::ProbePods { are_wanted: true } => self.run_probe_pods().await,
            Step::ProbePods { are_wanted: false } => self.remove_probe_pods().await,
            Step::SpreadDns {
                evicted,
                marked,
                nodes,
            } => self.spread_dns(evicted, marked, nodes).await,
            Step::RevokeTokens => {
                for token in tokens::list(self.client()?).await.map_err(words)? {
                    tokens::revoke(self.client()?, &token)
                        .await
                        .map_err(words)?;
                }
                Ok(())
            }
            Step::Undo { host, cause, part } => match part {
                Part::Drain { local_data } => drain::drain(
                    self.client()?,
                    host,
                    (Absence::ForGood, local_data),
                    self.drain_limit,
                    &self.progress(host),
                )
                .await
                .map(drop),
                Part::EtcdMember { id } => {
                    self.snapshot().await?;
                    self.remove_etcd_member(id).await
                }
                Part::Reset => self.reset(host, *cause).await,
                Part::Node { uid } => {
                    let nodes = Resource::builtin("Node");
                    self.client()?
                        .delete(nodes.at("", host), uid)
                        .await
                        .map(drop)
                        .map_err(words)
                }
            },
        }
    }

    async fn install(&self, host: &str) -> Result<(), String> {
        let session = self.fleet.session(host)?;
        if self.facts(host)?.program.as_ref() != Some(&self.program.build.digest) {
            self.program.install(session).await?;
        }
        if self.spec.settings.mesh_network.is_some() && self.spec.host(host).is_some() {
            session.make_mesh_key().await?;
        }
        Ok(())
    }

    /// Only over the version that was read, so that no other run's change is lost. False if there was one.
    async fn store(&self, record: &Record) -> Result<bool, String> {
        let version = &self.cluster()?.record_version;
        let object = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": names::RECORD, "namespace": NAMESPACE, "resourceVersion": version},
            "data": {"record.json": stored::render(record)},
        });
        let maps = objects::config_maps();
        let (client, at) = (self.client()?, objects::address(&maps, &object));
        let written = match version {
            Some(_) => {
                client
                    .replace(at, &object, Mode::Real, Shape::Metadata)
                    .await
            }
            None => {
                client
                    .create(at, &object, Mode::Real, Shape::Metadata)
                    .await
            }
        };
        match written {
            // The next round is planned from what is there.
            Err(error) if error.is_conflict() => Ok(false),
            written => written.map(|_| true).map_err(words),
        }
    }

    async fn request(&self, host: &str, request: &Request) -> Result<(), String> {
        self.fleet
            .session(host)?
            .request(request, &self.progress(host))
            .await
    }

    async fn patch_node(&self, name: &str, patch: &Value) -> Result<(), String> {
        let nodes = Resource::builtin("Node");
        let patched =
            self.client()?
                .merge_patch(nodes.at("", name), patch, FIELD_MANAGER, Shape::Metadata);
        patched.await.map(drop).map_err(words)
    }

    async fn confirm_lock(&self) -> Result<(), String> {
        match self.lock {
            Some((lock, _)) => lock.confirm().await.map_err(words),
            None => Ok(()),
        }
    }

    fn progress(&self, host: &str) -> impl Fn(&str) {
        move |news| {
            (self.on_event)(Event::Progress {
                host: host.to_owned(),
                news: news.to_owned(),
            })
        }
    }

    fn client(&self) -> Result<&Client, String> {
        self.lock
            .map(|(_, client)| client)
            .ok_or_else(|| "the cluster is not locked".to_owned())
    }

    fn cluster(&self) -> Result<&Cluster, String> {
        self.world.cluster.as_ref().map_err(String::clone)
    }

    fn facts(&self, host: &str) -> Result<&Facts, String> {
        self.world
            .facts(host)
            .ok_or_else(|| format!("{host} cannot be reached"))
    }

    fn listed(&self, host: &str) -> Result<&Host, String> {
        self.spec
            .host(host)
            .ok_or_else(|| format!("{host} is not listed"))
    }
}

/// The client's own words for the lock are those of a deploy.
pub(crate) fn words(error: moorline_api::Error) -> String {
    error
        .to_string()
        .replace("the release's lock", "the cluster's lock")
}
