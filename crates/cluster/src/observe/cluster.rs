//! Reads the cluster: its record, its Nodes, etcd and the API servers.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV4;

use futures::future::{join_all, try_join_all};
use jiff::{SignedDuration, Timestamp};
use moorline_api::{Client, Error, Resource, Shape};
use moorline_json::Value;
use moorline_object::Fields;

use super::local_data::{self, Absence, Hazards};
use super::{Fleet, Surveys, addons};
use crate::access::Access;
use crate::first_document;
use crate::names::{self, NAMESPACE};
use crate::objects::{self, list};
use crate::record::{Phase, Record};
use crate::resources::Resources;
use crate::tokens;
use crate::version::Version;
use crate::world::{Cluster, Node};

const DEFAULT_LEASE_SECONDS: i64 = 40;
/// How long a Lease may have lapsed before that is more than a change of its holder.
const ELECTION: SignedDuration = SignedDuration::from_secs(30);

impl Fleet<'_> {
    pub(super) async fn read_cluster(
        &self,
        hosts: &Surveys,
        resources: &Resources,
    ) -> Result<Cluster, String> {
        let access = self.access()?;
        let (objects, etcd) = tokio::join!(
            read_objects(access, resources),
            access.etcd.members(|name| self.spec.is_dead(name))
        );
        let (mut cluster, record) =
            objects.map_err(|error| format!("on {}, {error}", access.host))?;
        if let Some(map) = record {
            let record = Record::parse(map["data"]["record.json"].text());
            cluster.record =
                Some(record.map_err(|fault| {
                    format!("the ConfigMap {NAMESPACE}/{} {fault}", names::RECORD)
                })?);
            cluster.record_version = Some(map["metadata"]["resourceVersion"].text().to_owned());
        }
        self.add_hazards(&mut cluster, hosts)
            .await
            .map_err(|error| format!("on {}, {error}", access.host))?;
        match etcd {
            Ok(members) => cluster.etcd = members,
            Err(cause) => cluster.etcd_error = Some(cause),
        }

        let recorded = cluster.record.iter().flat_map(|record| &record.members);
        let started = recorded
            .filter(|(name, _)| cluster.etcd_member(name).is_some() && !self.spec.is_dead(name));
        let seen = hosts.values().flatten().filter_map(|facts| facts.api);
        let servers: BTreeSet<SocketAddrV4> = started
            .filter_map(|(_, member)| member.api)
            .chain(seen)
            .collect();
        let check = async |api| {
            access
                .admin
                .check_ready(&access.etcd.way, api)
                .await
                .map(|()| api)
        };
        cluster.ready_api_servers = join_all(servers.into_iter().map(check))
            .await
            .into_iter()
            .flatten()
            .collect();
        Ok(cluster)
    }

    /// Only of the nodes that may be drained. A drain looks again, so one look at each is enough here.
    async fn add_hazards(&self, cluster: &mut Cluster, hosts: &Surveys) -> Result<(), String> {
        let (spec, record, client) = (self.spec, cluster.record.as_ref(), &self.access()?.client);
        let known = || self.hazards.lock();
        for (name, node) in &mut cluster.nodes {
            let is_unsettled = spec.host(name).is_some()
                && record.is_some_and(|record| record.phase(name) != Some(Phase::Joined));
            let has_new_settings = || {
                let (host, facts) = (spec.host(name)?, hosts.get(name)?.as_ref().ok()?);
                let applied = facts.settings(spec, host, record?);
                Some(!applied.has_kubelet_of(&applied.wanted(spec, &facts.patches)))
            };
            let lags =
                spec.host(name).is_some() && Version::parse(&node.version) < Some(spec.version());
            let earlier = known().get(name).filter(|_| !node.is_cordoned).cloned();
            let hazards = if is_unsettled || (spec.removal(name).is_some() && !spec.is_dead(name)) {
                local_data::on(client, name, Absence::ForGood).await
            } else if !lags && has_new_settings() != Some(true) {
                continue;
            } else if let Some(earlier) = earlier {
                Ok(earlier)
            } else {
                let hazards = local_data::on(client, name, Absence::Short).await;
                hazards.inspect(|hazards| drop(known().insert(name.clone(), hazards.clone())))
            };
            Hazards {
                local_data: node.local_data,
                bare_pods: node.bare_pods,
            } = hazards.map_err(|error| error.to_string())?;
        }
        Ok(())
    }
}

/// Also gives the ConfigMap of the record, if there is one.
async fn read_objects(
    access: &Access,
    resources: &Resources,
) -> Result<(Cluster, Option<Value>), Error> {
    let client = &access.client;
    let (maps, nodes, leases) = (
        objects::config_maps(),
        Resource::builtin("Node"),
        Resource::builtin("Lease"),
    );
    let (kubelet, proxy, proxy_version, has_network_policies, addons, has_probe_pods, host_units) =
        tokio::try_join!(
            client.get(maps.at(NAMESPACE, "kubelet-config"), Shape::Lean),
            client.get(maps.at(NAMESPACE, "kube-proxy"), Shape::Lean),
            addons::proxy_version(client),
            addons::has_network_policies(client),
            addons::pods(client),
            addons::has_probe_pods(client),
            addons::host_units(client),
        )?;
    let (kubeadm, record, nodes, leases, tokens, presence, leaderless) = tokio::try_join!(
        client.get(maps.at(NAMESPACE, "kubeadm-config"), Shape::Lean),
        client.get(maps.at(NAMESPACE, names::RECORD), Shape::Lean),
        list(client, &nodes, "", ""),
        list(client, &leases, "kube-node-lease", ""),
        tokens::list(client),
        resources.presence(client),
        leaderless(client),
    )?;
    let configuration =
        kubeadm.map(|map| first_document(map["data"]["ClusterConfiguration"].text()));
    let is_in_use = record.is_none()
        && !objects::pods(client, "metadata.namespace!=kube-system")
            .await?
            .is_empty();
    let cluster = Cluster {
        authority: access.admin.authority.clone(),
        endpoint: endpoint(configuration.as_ref(), &access.admin.server),
        configuration: configuration.unwrap_or_default(),
        nodes: read_nodes(client, &nodes, &leases).await?,
        kubelet: kubelet
            .map(|map| first_document(map["data"]["kubelet"].text()))
            .unwrap_or_default(),
        proxy: proxy
            .filter(|_| proxy_version.is_some())
            .map(|map| first_document(map["data"]["config.conf"].text()))
            .unwrap_or_default(),
        proxy_version,
        has_network_policies,
        addons,
        has_probe_pods,
        host_units,
        has_resources: presence.are_current,
        has_policy_rights: presence.has_policy_rights,
        leaderless,
        has_tokens: !tokens.is_empty(),
        is_in_use,
        ..Cluster::default()
    };
    Ok((cluster, record))
}

async fn leaderless(client: &Client) -> Result<Vec<&'static str>, Error> {
    let look = async |pod| {
        let leases = Resource::builtin("Lease");
        let lease = client.get(leases.at(NAMESPACE, pod), Shape::Full).await?;
        let excused = client
            .server_time()
            .checked_sub(ELECTION)
            .unwrap_or_default();
        let has_lapsed = lease.is_some_and(|lease| seconds_left(&lease, excused) == 0);
        Ok::<_, Error>(has_lapsed.then_some(pod))
    };
    let found = try_join_all(names::ELECTED.map(look)).await?;
    Ok(found.into_iter().flatten().collect())
}

fn endpoint(configuration: Option<&Value>, admins_server: &str) -> String {
    match configuration.map_or("", |found| found["controlPlaneEndpoint"].text()) {
        endpoint if endpoint.contains(':') => endpoint.to_owned(),
        // This has the port that kubeadm chose.
        _ => admins_server.to_owned(),
    }
}

async fn read_nodes(
    client: &Client,
    objects: &[Value],
    leases: &[Value],
) -> Result<BTreeMap<String, Node>, Error> {
    let leases: BTreeMap<_, _> = leases.iter().map(|lease| (lease.name(), lease)).collect();
    let mut nodes = BTreeMap::new();
    for object in objects {
        let name = object.name();
        let mut node = node(object);
        // A Node that has only just registered has no Lease yet.
        let unleased = if node.is_ready {
            DEFAULT_LEASE_SECONDS
        } else {
            0
        };
        node.lease_seconds = leases
            .get(name)
            .map_or(unleased, |lease| seconds_left(lease, client.server_time()));
        node.is_drained =
            node.is_cordoned && objects::pods_to_evict(client, name).await?.is_empty();
        nodes.insert(name.to_owned(), node);
    }
    Ok(nodes)
}

fn node(object: &Value) -> Node {
    let ready = object.condition("Ready");
    let labels = object.labels().texts();
    let annotation = |key: &str| object["metadata"]["annotations"][key].as_str();
    let own_labels = annotation(names::OWN_LABELS)
        .unwrap_or_default()
        .split_terminator(',');
    let is_key = |key: &&str| {
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, key)
            .is_ok_and(|bytes| bytes.len() == 32)
    };
    Node {
        uid: object.uid().to_owned(),
        address: objects::internal_address(object),
        version: object["status"]["nodeInfo"]["kubeletVersion"]
            .text()
            .to_owned(),
        machine_id: object["status"]["nodeInfo"]["machineID"]
            .text()
            .to_lowercase(),
        is_cordoned: object["spec"]["unschedulable"] == true,
        is_in_maintenance: annotation(names::MAINTENANCE).is_some(),
        is_control_plane: labels.contains_key(names::CONTROL_PLANE_LABEL),
        is_ready: ready.is_true(),
        unreadiness: ready["message"].text().to_owned(),
        labels,
        own_labels: own_labels.map(str::to_owned).collect(),
        mesh_key: annotation("moorline.dev/mesh-public-key")
            .filter(is_key)
            .map(str::to_owned),
        ..Node::default()
    }
}

/// The server's own note of the last write is preferred, since the node's clock may be wrong.
fn seconds_left(lease: &Value, now: Timestamp) -> i64 {
    let written = lease["metadata"]["managedFields"]
        .items()
        .iter()
        .filter_map(|entry| entry["time"].time())
        .max();
    let duration = lease["spec"]["leaseDurationSeconds"]
        .as_i64()
        .unwrap_or(DEFAULT_LEASE_SECONDS);
    let age = written
        .or(lease["spec"]["renewTime"].time())
        .map_or(0, |renewed| now.as_second() - renewed.as_second());
    duration.saturating_sub(age).max(0)
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn a_node_whose_clock_is_behind_does_not_look_dead() {
        let lease = json!({
            "metadata": {"managedFields": [{"time": "2030-01-01T12:00:00Z"}]},
            "spec": {"leaseDurationSeconds": 40, "renewTime": "2030-01-01T11:00:00.000000Z"},
        });
        let left = |now: &str| seconds_left(&lease, now.parse().unwrap());
        assert_eq!(left("2030-01-01T12:00:10Z"), 30);
        assert_eq!(left("2030-01-01T12:00:41Z"), 0);
    }
}
