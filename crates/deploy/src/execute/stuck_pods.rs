//! Lets a StatefulSet go back. Its controller waits for a broken pod to become ready before it replaces
//! any, even if the template that broke the pod has been withdrawn.

use std::time::Duration;

use moorline_api::{Error, Freshness, Scope};
use moorline_json::Value;
use moorline_object::{Fields, Resource, Shape};
use moorline_plan::{ObjectPlan, Progress, release};
use tokio::time::Instant;

use crate::site::Site;

/// How long the controller gets to name the revision that it now rolls to.
const OBSERVATION_LIMIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(200);

/// A pod that cannot be deleted is left for the verdict to report.
pub(crate) async fn delete_stuck_pods(site: &Site, objects: &[ObjectPlan], progress: &Progress) {
    for object in objects
        .iter()
        .filter(|object| object.id().kind.is("apps", "StatefulSet"))
    {
        if let Err(error) = delete_those_of(site, object, progress).await {
            site.session.warn(format!(
                "Could not replace the unready pods of {}: {error}",
                object.id()
            ));
        }
    }
}

async fn delete_those_of(
    site: &Site,
    object: &ObjectPlan,
    progress: &Progress,
) -> Result<(), Error> {
    let Some(set) = once_observed(site, object, progress).await? else {
        return Ok(());
    };
    let labels = set["spec"]["selector"]["matchLabels"].texts();
    let pods = Resource::builtin("Pod");
    let scope = Scope {
        labels: release::selector_text(&labels),
        ..Scope::all(&pods, object.id().namespace(), Shape::Lean)
    };
    let listing = site.client.list(&scope, Freshness::Current).await?;
    for pod in listing.items.iter().filter(|pod| is_stuck(&set, pod)) {
        site.session.notice(format!(
            "Deleting Pod/{}, which is not ready and would hold up the rollback of {}",
            pod.name(),
            object.id()
        ));
        site.client
            .delete(pods.at(object.id().namespace(), pod.name()), pod.uid())
            .await?;
    }
    Ok(())
}

async fn once_observed(
    site: &Site,
    object: &ObjectPlan,
    progress: &Progress,
) -> Result<Option<Value>, Error> {
    let deadline = Instant::now() + OBSERVATION_LIMIT;
    let written = progress.live(object).map(|set| &set["spec"]["template"]);
    while Instant::now() < deadline {
        match site
            .client
            .get(object.declared.address(), Shape::Lean)
            .await?
        {
            Some(set) if Some(&set["spec"]["template"]) != written => break,
            Some(set) if set["status"]["observedGeneration"] == set["metadata"]["generation"] => {
                return Ok(Some(set));
            }
            Some(_) => tokio::time::sleep(POLL).await,
            None => break,
        }
    }
    Ok(None)
}

/// Whether the pod is unready, and one that the controller means to replace anyway.
fn is_stuck(set: &Value, pod: &Value) -> bool {
    let strategy = &set["spec"]["updateStrategy"];
    let first_updated = [
        &set["spec"]["ordinals"]["start"],
        &strategy["rollingUpdate"]["partition"],
    ]
    .map(|count| count.as_u64().unwrap_or(0));
    let ordinal = pod
        .name()
        .rsplit('-')
        .next()
        .and_then(|ordinal| ordinal.parse::<u64>().ok());
    let is_ready = pod.condition("Ready").is_true();
    strategy["type"] == "RollingUpdate"
        && pod
            .controller()
            .is_some_and(|owner| owner["uid"] == set.uid())
        && ordinal >= Some(first_updated.into_iter().fold(0, u64::saturating_add))
        && pod.labels()["controller-revision-hash"] != set["status"]["updateRevision"]
        && !is_ready
        && !pod.is_terminating()
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn only_an_unready_pod_that_is_due_for_replacement_is_stuck() {
        let stuck = |strategy: Value, (name, owner, revision, ready)| {
            let set = json!({"metadata": {"uid": "set"}, "spec": {"updateStrategy": strategy}, "status": {"updateRevision": "good"}});
            let metadata = json!({"name": name, "labels": {"controller-revision-hash": revision}, "ownerReferences": [{"uid": owner, "controller": true}]});
            is_stuck(
                &set,
                &json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": ready}]}}),
            )
        };
        let rolling = || json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 1}});
        assert!(stuck(rolling(), ("db-1", "set", "bad", "False")));
        assert!(!stuck(rolling(), ("db-1", "set", "bad", "True")));
        assert!(!stuck(rolling(), ("db-1", "set", "good", "False")));
        assert!(!stuck(rolling(), ("db-1", "other", "bad", "False")));
        assert!(!stuck(rolling(), ("db-0", "set", "bad", "False")));
        assert!(!stuck(
            json!({"type": "OnDelete"}),
            ("db-1", "set", "bad", "False")
        ));
    }
}
