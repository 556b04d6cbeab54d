//! How each host stands: the table of `cluster status`, and the proof at the end of an apply.

mod condition;
mod network;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use moorline_hostunit::{GROUP, REPORT_KIND, VERSION};
use moorline_json::Value;
use moorline_object::Fields;
use serde::Serialize;

pub use self::condition::Condition;
use self::condition::{Remedy, etcd, readiness, stray_problem, units};
use crate::Failure;
use crate::manifest::Manifest;
use crate::objects;
use crate::observe::{Fleet, HOSTS_AT_ONCE};
use crate::spec::{Role, Spec};
use crate::world::{Cluster, World};

#[derive(Clone, Debug)]
pub struct Status {
    /// Why the cluster could not be asked.
    problem: Option<String>,
    pub hosts: Vec<HostStatus>,
    /// Which of the control plane's elected programs nobody runs.
    vacancies: Vec<String>,
    /// What is wrong with etcd members that belong to no host.
    strays: Vec<String>,
    /// What is wrong with the cluster, and fails no apply.
    flaws: Vec<String>,
}

/// A condition is `None` where it does not apply, or could not be looked at.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostStatus {
    pub name: String,
    pub role: Role,
    /// Whether the file has it in `hosts`.
    pub listed: bool,
    pub version: Option<String>,
    pub ssh: Option<Condition>,
    pub ready: Option<Condition>,
    pub etcd: Option<Condition>,
    pub mesh: Option<Condition>,
    /// The pods' network, where that is not the mesh.
    pub pods: Option<Condition>,
    pub units: Option<Condition>,
    pub certificates: Option<Condition>,
    /// When the first of its certificates expires, in RFC 3339.
    pub certificates_expire: Option<String>,
}

impl Status {
    pub(crate) async fn read(spec: &Spec, fleet: &Fleet<'_>, world: &World) -> Self {
        let cluster = world.cluster.as_ref().ok();
        let members = cluster
            .and_then(|cluster| cluster.record.as_ref())
            .map(|record| &record.members);
        let mut others: BTreeSet<_> = cluster
            .iter()
            .flat_map(|cluster| cluster.nodes.keys())
            .collect();
        others.extend(members.iter().flat_map(|members| members.keys()));
        others.retain(|name| spec.host(name).is_none());
        let reports = read_reports(fleet, world).await;

        let host = async |name: &String| {
            let (listed, member) = (
                spec.host(name),
                members.and_then(|members| members.get(name)),
            );
            let node = cluster.and_then(|cluster| cluster.nodes.get(name));
            let by_label = node
                .filter(|node| node.is_control_plane)
                .map_or(Role::Worker, |_| Role::ControlPlane);
            let role = listed
                .map(|host| host.role)
                .or(member.map(|member| member.role))
                .unwrap_or(by_label);
            let has_mesh = spec.settings.mesh_network.is_some();
            let mesh = match world.facts(name).filter(|_| has_mesh) {
                Some(facts) => Some(network::mesh(name, facts, fleet, world).await),
                None => None,
            };
            HostStatus {
                name: name.clone(),
                role,
                listed: listed.is_some(),
                version: node.map(|node| node.version.clone()),
                ssh: world.hosts.get(name).map(|seen| match seen {
                    Ok(_) => Condition::met("ok"),
                    Err(cause) => Condition::unmet("unreachable", cause, Remedy::Fail),
                }),
                ready: cluster.map(|cluster| readiness(name, cluster, has_mesh)),
                etcd: cluster
                    .filter(|_| role == Role::ControlPlane)
                    .map(|cluster| etcd(name, cluster)),
                mesh,
                pods: if has_mesh {
                    None
                } else {
                    network::pods(name, fleet, world).await
                },
                certificates: world
                    .facts(name)
                    .and_then(|facts| condition::certificates(&facts.certificates, world.now)),
                units: cluster.map(|_| units(name, &reports, world.now)),
                certificates_expire: world
                    .facts(name)
                    .and_then(|facts| facts.certificates.iter().map(|term| term.end).min())
                    .map(|time| time.to_string()),
            }
        };
        let names = spec.hosts.iter().map(|host| &host.name).chain(others);
        Self {
            problem: world
                .cluster
                .as_ref()
                .err()
                .map(|cause| format!("the cluster cannot be asked: {cause}")),
            vacancies: vacancies(world),
            strays: cluster
                .iter()
                .flat_map(|cluster| cluster.stray_etcd_members())
                .filter_map(stray_problem)
                .collect(),
            flaws: cluster
                .map(|cluster| flaws(spec, cluster))
                .unwrap_or_default(),
            hosts: stream::iter(names)
                .map(host)
                .buffered(HOSTS_AT_ONCE)
                .collect()
                .await,
        }
    }

    /// Every problem of a listed host, or of the cluster.
    pub fn problems(&self) -> Vec<Failure> {
        let listed = self.hosts.iter().filter(|host| host.listed);
        let of_hosts = listed.flat_map(|host| {
            host.unmet()
                .map(|(problem, _)| Failure::on(&host.name, problem))
        });
        self.problem
            .iter()
            .chain(&self.vacancies)
            .chain(&self.strays)
            .chain(&self.flaws)
            .map(Failure::new)
            .chain(of_hosts)
            .collect()
    }

    /// An apply cannot mend these, and tells of them.
    pub(crate) fn notices(&self) -> impl Iterator<Item = String> {
        let ending = self.hosts.iter().filter_map(|host| {
            let problem = host.certificates.as_ref()?.problem.as_ref()?;
            Some(Failure::on(&host.name, problem).to_string())
        });
        self.flaws.iter().cloned().chain(ending)
    }

    /// What keeps an apply from success: what may yet come right, and what will not.
    pub(crate) fn shortfalls(&self) -> (Vec<Failure>, Vec<Failure>) {
        let (mut awaited, mut lasting) = (
            Vec::from_iter(self.problem.iter().chain(&self.vacancies).map(Failure::new)),
            Vec::from_iter(self.strays.iter().map(Failure::new)),
        );
        for host in &self.hosts {
            if let Some(cause) = host.ssh.as_ref().and_then(|ssh| ssh.problem.as_ref()) {
                let message = format!(
                    "{cause}; it may still trust removed hosts, so apply again when it is back"
                );
                lasting.push(Failure::on(&host.name, message));
                continue;
            }
            for (problem, remedy) in host.unmet().filter(|_| host.listed) {
                match remedy {
                    Remedy::Wait => awaited.push(Failure::on(&host.name, problem)),
                    Remedy::Fail => lasting.push(Failure::on(&host.name, problem)),
                    Remedy::Ignore => {}
                }
            }
        }
        (awaited, lasting)
    }
}

impl HostStatus {
    fn unmet(&self) -> impl Iterator<Item = (&String, Remedy)> {
        let conditions = [
            &self.ssh,
            &self.ready,
            &self.etcd,
            &self.mesh,
            &self.pods,
            &self.units,
            &self.certificates,
        ];
        conditions
            .into_iter()
            .flatten()
            .filter_map(|condition| Some((condition.problem.as_ref()?, condition.remedy)))
    }
}

/// Why the pods of one host have no working network.
pub(crate) async fn network_problem(
    spec: &Spec,
    fleet: &Fleet<'_>,
    world: &World,
    host: &str,
) -> Option<String> {
    let condition = match spec.settings.mesh_network {
        Some(_) => network::mesh(host, world.facts(host)?, fleet, world).await,
        None => network::pods(host, fleet, world).await?,
    };
    condition
        .problem
        .filter(|_| condition.remedy != Remedy::Ignore)
}

fn vacancies(world: &World) -> Vec<String> {
    let is_elected = |pod: &&&str| {
        let mut manifests = world
            .hosts
            .values()
            .flatten()
            .filter_map(|facts| facts.manifests.get(**pod));
        manifests.all(Manifest::takes_the_usual_lease)
    };
    let lapsed = world.cluster.iter().flat_map(|cluster| &cluster.leaderless);
    let words =
        |pod| format!("no {pod} is at work; see `kubectl -n kube-system logs -l component={pod}`");
    lapsed.filter(is_elected).map(words).collect()
}

fn flaws(spec: &Spec, cluster: &Cluster) -> Vec<String> {
    let Some(record) = &cluster.record else {
        return Vec::new();
    };
    let unfinished = record.upgrade.map(|version| {
        format!("the upgrade to {version} is not finished; run `moorline cluster apply`")
    });
    let is_ignored = cluster.has_network_policies
        && record.network.mesh_network.is_some()
        && !record.network.enforces_policies;
    let unenforced = (is_ignored && spec.settings.network_policy.is_none())
        .then(|| "the cluster has NetworkPolicies, and the mesh does not enforce them; set networkPolicy to true, or to false if something else does".to_owned());
    unfinished.into_iter().chain(unenforced).collect()
}

async fn read_reports(fleet: &Fleet<'_>, world: &World) -> Result<BTreeMap<String, Value>, String> {
    world.cluster.as_ref().map_err(String::clone)?;
    let resource = moorline_api::Resource::cluster_scoped(GROUP, VERSION, REPORT_KIND);
    let reports = objects::list(&fleet.access()?.client, &resource, "", "")
        .await
        .map_err(|error| error.to_string())?;
    Ok(reports
        .into_iter()
        .map(|report| (report.name().to_owned(), report))
        .collect())
}
