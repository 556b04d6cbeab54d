//! Sees a change of CoreDNS through. kubeadm only writes its Deployment.

use std::time::Duration;

use moorline_api::{Mode, Resource, Shape};
use moorline_json::Value;
use tokio::time::{Instant, sleep};

use super::local;
use crate::names::NAMESPACE;

const NAME: &str = "coredns";
const PAUSE: Duration = Duration::from_millis(250);

fn deployments() -> Resource {
    Resource::regular("apps/v1", "Deployment", true)
}

/// If the pods that `rewrite` asks for do not come up, the Deployment is put back.
pub(super) async fn change(
    limit: Duration,
    rewrite: impl FnOnce() -> Result<(), String>,
) -> Result<(), String> {
    let (client, deployments) = (local::client()?, deployments());
    let at = deployments.at(NAMESPACE, NAME);
    let old = client.get(at, Shape::Full).await;
    let old = old.map_err(|error| format!("CoreDNS cannot be read: {error}"))?;
    rewrite()?;
    match (await_rollout(limit).await, old) {
        (Err(cause), Some(mut old)) => {
            old["metadata"]["resourceVersion"].take();
            match client.replace(at, &old, Mode::Real, Shape::Metadata).await {
                Ok(_) => Err(format!("{cause}\nCoreDNS has its old Deployment again")),
                Err(error) => Err(format!("{cause}\nIt cannot be put back: {error}")),
            }
        }
        (outcome, _) => outcome,
    }
}

/// One old pod can answer for a rollout that is stuck, until a drain evicts it.
pub(super) async fn await_rollout(limit: Duration) -> Result<(), String> {
    let (client, deployments, started) = (local::client()?, deployments(), Instant::now());
    loop {
        let problem = match client.get(deployments.at(NAMESPACE, NAME), Shape::Lean).await {
            Ok(found) if found.as_ref().is_none_or(has_rolled_out) => return Ok(()),
            Ok(_) => "CoreDNS's new pods do not come up; see `kubectl -n kube-system describe pods -l k8s-app=kube-dns`".to_owned(),
            Err(error) => format!("CoreDNS cannot be read: {error}"),
        };
        if started.elapsed() > limit {
            return Err(problem);
        }
        sleep(PAUSE).await;
    }
}

/// A replica for which no node has room does not count against it. The API leaves out a count of 0.
fn has_rolled_out(deployment: &Value) -> bool {
    let count = |key: &str| deployment["status"][key].as_u64().unwrap_or_default();
    deployment["metadata"]["generation"] == count("observedGeneration")
        && count("updatedReplicas") == count("replicas")
        && (count("availableReplicas") > 0 || deployment["spec"]["replicas"] == 0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn coredns_has_rolled_out_when_only_new_pods_are_left_and_one_serves() {
        let cases = [
            ([2, 2, 2, 2], true),
            ([2, 2, 2, 1], true),
            ([1, 2, 2, 2], false),
            ([2, 3, 2, 1], false),
            ([2, 2, 2, 0], false),
        ];
        for ([observed, all, new, available], expected) in cases {
            let deployment = moorline_json::json!({"metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": {
                "observedGeneration": observed, "replicas": all, "updatedReplicas": new, "availableReplicas": available,
            }});
            assert_eq!(super::has_rolled_out(&deployment), expected, "{deployment}");
        }
    }
}
