//! The steps that concern the pods' network.

use std::net::IpAddr;
use std::time::Duration;

use futures::{StreamExt, stream};
use moorline_api::{FIELD_MANAGER, Mode, Resource, Shape};
use moorline_json::{Map, Value, json};
use moorline_object::Fields;
use tokio::time::{Instant, sleep};

use super::{Executor, drain, words};
use crate::Failure;
use crate::event::refuse_if_any;
use crate::names::{self, NAMESPACE, PROBE_PODS};
use crate::objects;
use crate::observe::HOSTS_AT_ONCE;
use crate::plan::Step;
use crate::record::Phase;
use crate::request::Request;

/// Long enough for a mesh that has only just been told of a host.
const TUNNEL_PATIENCE: Duration = Duration::from_secs(12);
const PAUSE: Duration = Duration::from_millis(250);
const LIMIT: Duration = Duration::from_secs(60);
const MESH_ANNOTATIONS: [&str; 5] = [
    "public-key",
    "key-generation",
    "endpoint",
    "address",
    "keepalive",
];

impl Executor<'_> {
    /// For all hosts before any moves, since one that has moved no longer hears those that have not.
    pub(super) async fn prove_takeover(&self, steps: &[Step]) -> Result<(), Vec<Failure>> {
        let hosts = steps
            .iter()
            .filter(|step| {
                matches!(
                    step,
                    Step::Configure {
                        takes_over: true,
                        ..
                    }
                )
            })
            .filter_map(Step::host);
        let prove = async |host: &str| {
            let cause = self.prove_tunnels(host).await.err()?;
            Some(Failure::on(
                host,
                format!("{cause}. No route was moved; to give the mesh up, set mesh: false"),
            ))
        };
        let outcomes: Vec<_> = stream::iter(hosts)
            .map(prove)
            .buffered(HOSTS_AT_ONCE)
            .collect()
            .await;
        refuse_if_any(outcomes.into_iter().flatten().collect())
    }

    /// To every member that is up. One that is down must not keep its replacement out.
    pub(super) async fn prove_tunnels(&self, host: &str) -> Result<(), String> {
        let cluster = self.cluster()?;
        let members = cluster.record.iter().flat_map(|record| &record.members);
        let up = Vec::from_iter(members.filter_map(|(name, member)| {
            let runs_mesh = self
                .facts(name)
                .is_ok_and(|facts| facts.running.contains(names::AGENT_UNIT));
            (name != host && member.phase == Phase::Joined && runs_mesh).then_some(name)
        }));
        let started = Instant::now();
        loop {
            let check = self.fleet.session(host)?.check_mesh().await?;
            let failure = |name: &&String| match check["peers"]
                .items()
                .iter()
                .find(|peer| peer["name"] == **name)
            {
                Some(peer) if peer["ok"] == true => None,
                Some(peer) => Some(format!("{name} ({})", peer["failure"].text())),
                None => Some(format!(
                    "{name} ({})",
                    check["problems"][0].as_str().unwrap_or("it is not a peer")
                )),
            };
            let failures = Vec::from_iter(up.iter().filter_map(failure));
            if failures.is_empty() {
                return Ok(());
            }
            if started.elapsed() > TUNNEL_PATIENCE {
                return Err(format!(
                    "it has no tunnel to {}; open UDP {} between the hosts",
                    failures.join(", "),
                    names::MESH_PORT
                ));
            }
            sleep(PAUSE).await;
        }
    }

    /// The pods go first, since only the mesh's own files tell which are on it.
    pub(super) async fn leave_mesh(&self, host: &str) -> Result<(), String> {
        let session = self.fleet.session(host)?;
        session
            .run(r#"rm -f "$1""#, &[names::MESH_CNI], &[], LIMIT)
            .await?;
        let (client, pods) = (self.client()?, Resource::builtin("Pod"));
        let fields = format!("spec.nodeName={host},status.phase!=Succeeded,status.phase!=Failed");
        let present = objects::pods(client, &fields).await.map_err(words)?;
        let script = "ls /var/lib/cni/networks/moorline 2>/dev/null || true";
        let leases = session.run(script, &[], &[], LIMIT).await?;
        for pod in on_mesh(&present, &leases) {
            let has_data = pod["spec"]["volumes"]
                .items()
                .iter()
                .any(|volume| volume["emptyDir"].is_object());
            if has_data || pod.controller().is_none() {
                self.progress(host)(&format!(
                    "{} has no network until you replace it",
                    objects::full_name(pod)
                ));
                continue;
            }
            client
                .delete(objects::address(&pods, pod), pod.uid())
                .await
                .map_err(words)?;
        }
        self.forget_mesh_key(host).await?;
        self.request(host, &Request::LeaveMesh).await
    }

    pub(crate) async fn forget_mesh_key(&self, node: &str) -> Result<(), String> {
        let annotations =
            MESH_ANNOTATIONS.map(|name| (format!("moorline.dev/mesh-{name}"), Value::Null));
        self.patch_node(
            node,
            &json!({"metadata": {"annotations": Map::from_iter(annotations)}}),
        )
        .await
    }

    /// They run the image that kubeadm gives every sandbox, so nothing new has to be mirrored.
    pub(super) async fn run_probe_pods(&self) -> Result<(), String> {
        let repository = self.cluster()?.configuration["imageRepository"]
            .as_str()
            .unwrap_or_default();
        let version = self.cluster()?.version().unwrap_or(self.spec.version());
        let script =
            r#"kubeadm config images list --kubernetes-version "$1" ${2:+--image-repository "$2"}"#;
        let session = self.fleet.session(&self.fleet.access()?.host)?;
        let images = session
            .run(script, &[&version.to_string(), repository], &[], LIMIT)
            .await?;
        let image = crate::kubeadm::image_of("pause", &images)?;
        let labels = json!({"k8s-app": PROBE_PODS});
        let pod = json!({
            "automountServiceAccountToken": false,
            "terminationGracePeriodSeconds": 1,
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": [{"operator": "Exists"}],
            "priorityClassName": "system-node-critical",
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65535},
            "containers": [{"name": "pause", "image": image, "securityContext": {
                "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
            }}],
        });
        let object = json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"name": PROBE_PODS, "namespace": NAMESPACE, "labels": {"app.kubernetes.io/name": "moorline"}},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        });
        let sets = objects::daemon_sets();
        let applied = self
            .client()?
            .apply(
                sets.at(NAMESPACE, PROBE_PODS),
                &object,
                Mode::Real,
                Shape::Metadata,
            )
            .await;
        applied.map(drop).map_err(words)
    }

    pub(super) async fn remove_probe_pods(&self) -> Result<(), String> {
        let (client, sets) = (self.client()?, objects::daemon_sets());
        let at = sets.at(NAMESPACE, PROBE_PODS);
        if let Some(set) = client.get(at, Shape::Metadata).await.map_err(words)? {
            client.delete(at, set.uid()).await.map_err(words)?;
        }
        Ok(())
    }

    /// kubeadm has the scheduler prefer a node without another DNS pod.
    pub(super) async fn spread_dns(
        &self,
        evicted: &str,
        marked: &str,
        nodes: &str,
    ) -> Result<(), String> {
        let (client, pods) = (self.client()?, Resource::builtin("Pod"));
        if let Some(pod) = client
            .get(pods.at(NAMESPACE, evicted), Shape::Metadata)
            .await
            .map_err(words)?
        {
            // A disruption budget may forbid it, which is its owner's choice.
            drain::evict(client, &pod).await;
        }
        let mark = json!({"metadata": {"annotations": {names::DNS_SPREAD: nodes}}});
        let patched = client
            .merge_patch(
                pods.at(NAMESPACE, marked),
                &mark,
                FIELD_MANAGER,
                Shape::Metadata,
            )
            .await;
        patched.map(drop).map_err(words)
    }
}

/// A pod that is starting has its lease before the kubelet tells its address.
fn on_mesh<'a>(pods: &'a [Value], leases: &str) -> Vec<&'a Value> {
    let address = |pod: &Value| pod["status"]["podIP"].text().parse::<IpAddr>().ok();
    let leased = Vec::from_iter(leases.lines().filter_map(|line| line.parse().ok()));
    let is_told = |lease: &IpAddr| pods.iter().any(|pod| address(pod) == Some(*lease));
    let is_on_mesh = |pod: &&Value| match address(pod) {
        Some(address) => leased.contains(&address),
        None => pod["spec"]["hostNetwork"] != true && !leased.iter().all(is_told),
    };
    pods.iter().filter(is_on_mesh).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_starting_pod_is_on_the_mesh_if_a_lease_is_unaccounted_for() {
        let pods = [
            json!({"metadata": {"name": "initialising"}, "status": {"phase": "Pending", "podIP": "10.244.1.2"}}),
            json!({"metadata": {"name": "elsewhere"}, "status": {"podIP": "10.244.1.9"}}),
            json!({"metadata": {"name": "starting"}}),
            json!({"metadata": {"name": "host"}, "spec": {"hostNetwork": true}}),
        ];
        let names = |leases| Vec::from_iter(on_mesh(&pods, leases).iter().map(|pod| pod.name()));
        assert_eq!(
            names("10.244.1.2\nlast_reserved_ip.0\nlock"),
            ["initialising"]
        );
        assert_eq!(
            names("10.244.1.2\n10.244.1.3"),
            ["initialising", "starting"]
        );
    }
}
