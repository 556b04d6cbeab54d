//! `cluster restore`: start every control plane from a backup, and then apply the file.

use std::path::Path;

use moorline_json::Value;
use tokio::time::Instant;

use super::apply::{Outcome, Run, pause};
use super::{Options, backup};
use crate::access::Admin;
use crate::backup::Backup;
use crate::facts::Facts;
use crate::names::{ETCD_CLIENT_PORT, MESH_FILE};
use crate::plan::Restoration;
use crate::record::Record;
use crate::world::World;
use crate::{Failure, Question, Spec};

/// `identity` is a file with the age key of an encrypted backup. Gives the number of steps that it took.
pub async fn restore(
    spec: &Spec,
    options: &Options<'_>,
    (from, identity): (&Path, Option<&Path>),
    agree: &impl AsyncFn(Vec<Question>) -> Result<(), String>,
) -> Outcome<usize> {
    let fail = |cause| vec![Failure::new(cause)];
    let backup = backup::open(from, identity).map_err(fail)?;
    let mut run = Run::new(spec, options)?;
    run.check_restore(&backup).await?;
    let what = format!(
        "put the cluster {} back as it was at {}, without what has changed in it since",
        spec.name, backup.contents.taken
    );
    agree(vec![Question {
        what,
        loses_data: false,
    }])
    .await
    .map_err(fail)?;
    run.lock_founder().await.map_err(fail)?;
    let record = run.start_from(&backup).await?;

    let started = Instant::now();
    let world = loop {
        match run.observe().await {
            World {
                cluster: Err(cause),
                ..
            } if started.elapsed() > options.timeout => {
                return Err(fail(format!(
                    "the restored cluster cannot be asked: {cause}"
                )));
            }
            World {
                cluster: Err(_), ..
            } => pause(started).await,
            world => break world,
        }
    };
    run.lock_cluster().await.map_err(fail)?;
    run.executor(&world)
        .conclude_restore(&record)
        .await
        .map_err(fail)?;
    run.is_unsettled = true;
    run.finish(agree).await.map(|steps| steps + 1)
}

impl Run<'_> {
    async fn start_from(&mut self, backup: &Backup) -> Outcome<Record> {
        loop {
            let (mut world, meshes, is_alive) = self.check_restore(backup).await?;
            let restoration = self.restoration(backup, &world, &meshes);
            let (round, record) = (restoration.next()?, restoration.record());
            // The steps are for the cluster as it will be.
            world.cluster = Ok(backup.contents.cluster.clone());
            if !round.is_empty() {
                self.execute(&world, round).await?;
                continue;
            }
            let (executor, record) = (self.executor(&world), record?);
            let has_data = |name: &str| {
                world
                    .facts(name)
                    .is_some_and(|facts| facts.restoring.is_some())
            };
            // Once it is alive again, what has been written to it since must stay.
            if !is_alive && !self.spec.control_planes().all(|host| has_data(&host.name)) {
                executor.replace_etcd(backup, &record).await?;
            }
            return executor
                .start_restored(&backup.contents, &record)
                .await
                .map(|()| record);
        }
    }

    /// Gives what was seen, the hosts' mesh files, and whether a restore of this backup has brought it to life.
    async fn check_restore(&mut self, backup: &Backup) -> Outcome<(World, Vec<Value>, bool)> {
        let mut hosts = Default::default();
        self.fleet.survey(&mut hosts).await;
        let world = World {
            hosts,
            cluster: Err("it is being restored".to_owned()),
            now: jiff::Timestamp::now(),
        };
        let seen = Vec::from_iter(
            self.spec
                .hosts
                .iter()
                .filter_map(|host| Some((host.name.as_str(), world.facts(&host.name)?))),
        );
        let look = async |(name, facts): &(&str, &Facts)| {
            let mesh = match facts.files.contains_key(MESH_FILE) {
                true => self
                    .fleet
                    .session(name)?
                    .read([MESH_FILE])
                    .await
                    .map(|[file]| serde_json::from_slice(&file).ok())?,
                false => None,
            };
            Ok::<_, String>((mesh, self.is_serving(name, facts).await?))
        };
        let (mut meshes, mut serving) = (Vec::<Value>::new(), Vec::new());
        for ((name, _), found) in seen
            .iter()
            .zip(futures::future::join_all(seen.iter().map(look)).await)
        {
            let (mesh, is_serving) = found.map_err(|cause| {
                vec![Failure::on(
                    name,
                    format!("nothing is restored while it may be alive: {cause}"),
                )]
            })?;
            meshes.extend(mesh);
            serving.extend(is_serving.then(|| (*name).to_owned()));
        }
        self.restoration(backup, &world, &meshes).check(&serving)?;
        Ok((world, meshes, !serving.is_empty()))
    }

    /// An etcd that listens is taken for lost only if it was asked.
    async fn is_serving(&self, name: &str, facts: &Facts) -> Result<bool, String> {
        let Some(api) = facts
            .api
            .filter(|_| facts.listening.contains(&ETCD_CLIENT_PORT))
        else {
            return Ok(false);
        };
        let session = self.fleet.session(name)?;
        let admin = Admin::fetch(session).await?;
        admin.etcd(session.clone(), *api.ip()).holds_cluster().await
    }

    fn restoration<'a>(
        &'a self,
        backup: &'a Backup,
        world: &'a World,
        meshes: &'a [Value],
    ) -> Restoration<'a> {
        Restoration {
            spec: self.spec,
            build: &self.program.build,
            world,
            backup: &backup.contents,
            meshes,
        }
    }
}
