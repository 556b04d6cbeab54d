//! How each host stands: the table of `cluster status`, and the proof at the end of an apply.

mod condition;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use moorline_hostunit::{GROUP, REPORT_KIND, VERSION};
use serde::Serialize;
use serde_json::Value;

pub use self::condition::Condition;
use self::condition::{Remedy, etcd, readiness, stray_problem, units};
use crate::Failure;
use crate::facts::Facts;
use crate::objects::{self, text};
use crate::observe::{Fleet, HOSTS_AT_ONCE};
use crate::spec::{Role, Spec};
use crate::world::World;

const MESH_CHECK_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Status {
    /// Why the cluster could not be asked.
    problem: Option<String>,
    pub hosts: Vec<HostStatus>,
    /// What is wrong with etcd members that belong to no host.
    strays: Vec<String>,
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
    pub units: Option<Condition>,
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
                Some(facts) => Some(check_mesh(name, facts, fleet, world).await),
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
                units: cluster.map(|_| units(name, &reports, world.now)),
                certificates_expire: world
                    .facts(name)
                    .and_then(|facts| facts.expiry)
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
            strays: cluster
                .iter()
                .flat_map(|cluster| cluster.stray_etcd_members())
                .filter_map(stray_problem)
                .collect(),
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
            .chain(&self.strays)
            .map(Failure::new)
            .chain(of_hosts)
            .collect()
    }

    /// What keeps an apply from success: what may yet come right, and what will not.
    pub(crate) fn shortfalls(&self) -> (Vec<Failure>, Vec<Failure>) {
        let (mut awaited, mut lasting) = (
            Vec::from_iter(self.problem.iter().map(Failure::new)),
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
        let conditions = [&self.ssh, &self.ready, &self.etcd, &self.mesh, &self.units];
        conditions
            .into_iter()
            .flatten()
            .filter_map(|condition| Some((condition.problem.as_ref()?, condition.remedy)))
    }
}

async fn check_mesh(name: &str, facts: &Facts, fleet: &Fleet<'_>, world: &World) -> Condition {
    if facts.program.is_none() || facts.identity.is_none() {
        return Condition::unmet(
            "not set up",
            "its mesh has not been set up; run `moorline cluster apply`",
            Remedy::Wait,
        );
    }
    if !facts.filters_bridges {
        let problem = "its pods cannot reach each other through a Service; \
            load br_netfilter, and leave net.bridge.bridge-nf-call-iptables at 1";
        return Condition::unmet("no br_netfilter", problem, Remedy::Fail);
    }
    let check = async {
        fleet
            .session(name)?
            .moorline(&["mesh", "check", "--output", "json"], MESH_CHECK_LIMIT)
            .await
    };
    match check.await {
        Ok(output) => condition::mesh(output, world),
        Err(cause) => Condition::unmet(
            "unknown",
            format!("its mesh cannot be checked: {cause}"),
            Remedy::Wait,
        ),
    }
}

async fn read_reports(fleet: &Fleet<'_>, world: &World) -> Result<BTreeMap<String, Value>, String> {
    world.cluster.as_ref().map_err(String::clone)?;
    let resource = moorline_api::Resource::cluster_scoped(GROUP, VERSION, REPORT_KIND);
    let reports = objects::list(&fleet.access()?.client, &resource, "", "")
        .await
        .map_err(|error| error.to_string())?;
    Ok(reports
        .into_iter()
        .map(|report| (text(&report, "/metadata/name").to_owned(), report))
        .collect())
}
