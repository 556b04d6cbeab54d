//! The commands that an operator runs.

mod apply;
mod backup;
mod restore;

use std::path::PathBuf;
use std::time::Duration;

use moorline_json::{Value, json};
use serde::Serialize;

pub use self::apply::apply;
pub use self::backup::backup;
pub use self::restore::restore;
use crate::names::API_SERVER_NAME;
use crate::observe::Fleet;
use crate::remote::Program;
use crate::resources::Resources;
use crate::{Download, Event, Failure, Spec, Status};

pub struct Options<'a> {
    /// The Moorline that hosts are given.
    pub agent_binary: PathBuf,
    /// The resource types and the agent's rights, in YAML.
    pub manifests: String,
    /// The further rights of agents that enforce NetworkPolicy.
    pub policy_rights: String,
    pub download: Download,
    pub drain_timeout: Duration,
    /// For each wait: for another run, for a joined host, and for the checks at the end.
    pub timeout: Duration,
    pub on_event: &'a dyn Fn(Event),
}

#[derive(Clone, Debug, Serialize)]
pub struct PlannedStep {
    pub host: Option<String>,
    pub step: String,
}

/// The steps that [`apply`] would take.
pub async fn plan(spec: &Spec, options: &Options<'_>) -> Result<Vec<PlannedStep>, Vec<Failure>> {
    let mut run = apply::Run::new(spec, options)?;
    let world = run.begin().await;
    let steps = run.forecast(&world).await?;
    let unreached = world
        .hosts
        .iter()
        .filter(|(name, _)| spec.removal(name).is_none());
    options.tell(unreached.filter_map(|(name, seen)| {
        Some(format!(
            "{name} is left out, since {}",
            seen.as_ref().err()?
        ))
    }));
    let planned = |step: crate::plan::Step| PlannedStep {
        host: step.host().map(str::to_owned),
        step: step.to_string(),
    };
    Ok(steps.into_iter().map(planned).collect())
}

pub async fn status(spec: &Spec) -> Status {
    let mut fleet = Fleet::new(spec, spec.hosts.iter());
    let world = fleet.observe(&Resources::default()).await;
    Status::read(spec, &fleet, &world).await
}

/// An administrator's kubeconfig with a context for each listed control plane, at its own
/// address. The current one, which has the cluster's name, leads to one that is ready.
pub async fn kubeconfig(spec: &Spec) -> Result<Value, Vec<Failure>> {
    let mut fleet = Fleet::new(spec, spec.control_planes());
    let mut hosts = Default::default();
    fleet.survey(&mut hosts).await;
    let entered = fleet.enter(&hosts).await;
    let access = entered.and_then(|()| fleet.access()).map_err(|cause| {
        crate::world::unreached(&hosts)
            .chain([Failure::new(format!(
                "the cluster cannot be asked: {cause}"
            ))])
            .collect::<Vec<_>>()
    })?;
    let facts = |name: &str| hosts.get(name).and_then(|seen| seen.as_ref().ok());
    let authority = &access.admin.authority;
    if let Some(reason) = facts(&access.host)
        .and_then(|facts| facts.foreignness(&spec.name, &authority.digest, &access.host))
    {
        return Err(vec![Failure::on(&access.host, reason)]);
    }

    let (mut clusters, mut contexts) = (Vec::new(), Vec::new());
    let context = |name: &str, cluster: &str| json!({"name": name, "context": {"cluster": cluster, "user": spec.name}});
    for host in spec.control_planes() {
        let port = facts(&host.name)
            .and_then(|facts| facts.api)
            .map_or(spec.api_port, |api| api.port());
        let mut cluster =
            crate::kubeconfig::cluster(&format!("{}:{port}", host.address), authority);
        cluster["tls-server-name"] = API_SERVER_NAME.into();
        let name = format!("{}-{}", spec.name, host.name);
        if host.name == access.host {
            contexts.insert(0, context(&spec.name, &name));
        }
        contexts.push(context(&name, &name));
        clusters.push(json!({"name": name, "cluster": cluster}));
    }
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": spec.name,
        "contexts": contexts,
        "clusters": clusters,
        "users": [{"name": spec.name, "user": access.admin.user}],
    }))
}

impl Options<'_> {
    fn load(&self) -> Result<(Program, Resources), Vec<Failure>> {
        let loaded = Program::read(&self.agent_binary).and_then(|program| {
            Ok((
                program,
                Resources::new(&self.manifests, &self.policy_rights)?,
            ))
        });
        loaded.map_err(|cause| vec![Failure::new(cause)])
    }

    fn tell(&self, notices: impl IntoIterator<Item = String>) {
        notices
            .into_iter()
            .map(Event::Notice)
            .for_each(self.on_event);
    }
}
