//! Spares configuration that a pod, or a workload of the set, still uses.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join3;
use moorline_api::{Error, Freshness, Resource, Shape};
use moorline_verdict::ObjectId;
use serde_json::Value;

use super::{Decision, Moment};
use crate::object::Object;
use crate::plan::Step;
use crate::site::Site;
use crate::{KeepReason, Kept, kinds};

const CONFIGURATION: [&str; 4] = [
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "PersistentVolumeClaim",
];

/// Users by the kind and name of what they use.
type Users = BTreeMap<(&'static str, String), String>;

pub(super) async fn spare_what_is_used(
    site: &Site,
    decision: &mut Decision,
    steps: &[Step],
    moment: Moment,
) {
    let kind_of = |id: &ObjectId| CONFIGURATION.into_iter().find(|kind| id.kind.is("", kind));
    if !decision
        .doomed
        .iter()
        .any(|doomed| kind_of(&doomed.candidate.id).is_some())
    {
        return;
    }
    // The pods of these are on their way out.
    let mut leaving: BTreeSet<&str> = decision
        .doomed
        .iter()
        .map(|doomed| doomed.uid.as_str())
        .collect();
    if moment == Moment::Forecast {
        leaving.extend(
            steps
                .iter()
                .filter(|step| step.writes())
                .filter_map(|step| step.live.as_deref())
                .map(Object::uid),
        );
    }
    let users = pods_users(site, &leaving).await.map(|mut users| {
        for step in steps
            .iter()
            .filter(|step| kinds::is_workload(&step.id().kind))
        {
            let spec = &step.object.manifest["spec"];
            let spec = if spec["jobTemplate"].is_object() {
                &spec["jobTemplate"]["spec"]
            } else {
                spec
            };
            note_uses(
                &spec["template"]["spec"],
                &step.id().to_string(),
                &mut users,
            );
        }
        users
    });
    decision.doomed.retain(|doomed| {
        let id = &doomed.candidate.id;
        let reason = kind_of(id).and_then(|kind| match &users {
            Ok(users) => users
                .get(&(kind, id.name.clone()))
                .cloned()
                .map(KeepReason::InUse),
            Err(error) => Some(KeepReason::Unknown(format!(
                "a pod may still use it, and pods could not be listed: {error}"
            ))),
        });
        decision.kept.extend(reason.clone().map(|reason| Kept {
            id: id.clone(),
            reason,
        }));
        reason.is_none()
    });
}

/// Deleting a CRD deletes all objects of its kind, whatever safeguard keeps them.
pub(super) fn spare_definitions(decision: &mut Decision, steps: &[Step]) {
    let declared = steps
        .iter()
        .map(|step| (step.id(), step.object.resource().plural.as_str()));
    let kept = decision.kept.iter().map(|kept| &kept.id);
    let kept = kept.map(|id| {
        (
            id,
            decision.plurals.get(&id.kind).map_or("", String::as_str),
        )
    });
    let users: BTreeMap<(String, String), String> = declared
        .chain(kept)
        .filter(|(id, _)| kinds::is_custom(&id.kind.group))
        .map(|(id, plural)| ((plural.to_owned(), id.kind.group.clone()), id.to_string()))
        .collect();
    decision.doomed.retain(|doomed| {
        let id = &doomed.candidate.id;
        let user = id
            .name
            .split_once('.')
            .filter(|_| kinds::is_crd(&id.kind))
            .and_then(|(plural, group)| {
                // An object that could not be read has no known plural, and keeps its whole group.
                [plural, ""]
                    .iter()
                    .find_map(|plural| users.get(&((*plural).to_owned(), group.to_owned())))
            });
        decision.kept.extend(user.map(|user| Kept {
            id: id.clone(),
            reason: KeepReason::InUse(user.clone()),
        }));
        user.is_none()
    });
}

async fn pods_users(site: &Site, leaving: &BTreeSet<&str>) -> Result<Users, Error> {
    let list = |kind: &'static str, shape: Shape| async move {
        match site
            .client
            .list(
                &site.scope(&Resource::builtin(kind), shape),
                Freshness::Current,
            )
            .await
        {
            // Without the owners in between, more is kept, which is safe.
            Err(error) if error.is_forbidden() && kind != "Pod" => Ok(Vec::new()),
            listing => listing.map(|listing| listing.items),
        }
    };
    let (pods, replica_sets, jobs) = try_join3(
        list("Pod", Shape::Lean),
        list("ReplicaSet", Shape::Lean),
        list("Job", Shape::Metadata),
    )
    .await?;
    let is_leaving = |object: &Value, leaving: &BTreeSet<&str>| {
        leaving.contains(object.uid())
            || object
                .controller()
                .is_some_and(|owner| leaving.contains(owner["uid"].text()))
    };
    let owners = replica_sets
        .iter()
        .chain(&jobs)
        .filter(|owner| is_leaving(owner, leaving) || owner["spec"]["replicas"] == 0);
    let leaving: BTreeSet<&str> = owners
        .map(Object::uid)
        .chain(leaving.iter().copied())
        .collect();

    let mut users = Users::new();
    let is_finished = |pod: &Value| matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed");
    for pod in pods
        .iter()
        .filter(|pod| !pod.is_terminating() && !is_finished(pod) && !is_leaving(pod, &leaving))
    {
        note_uses(&pod["spec"], &format!("Pod/{}", pod.name()), &mut users);
    }
    Ok(users)
}

/// Walks a pod's spec, since references stand in volumes, projections, variables and volume drivers alike.
fn note_uses(value: &Value, user: &str, users: &mut Users) {
    value.items().for_each(|item| note_uses(item, user, users));
    for (key, child) in value.as_object().into_iter().flatten() {
        let mut note = |kind: &'static str, name: &Value| {
            if let Some(name) = name.as_str() {
                users
                    .entry((kind, name.to_owned()))
                    .or_insert_with(|| user.to_owned());
            }
        };
        match key.as_str() {
            "configMap" | "configMapRef" | "configMapKeyRef" => note("ConfigMap", &child["name"]),
            "secret" | "secretRef" | "secretKeyRef" | "nodePublishSecretRef" => {
                note("Secret", &child["name"])
            }
            "secretName" => note("Secret", child),
            "imagePullSecrets" => child
                .items()
                .for_each(|secret| note("Secret", &secret["name"])),
            "serviceAccountName" | "serviceAccount" => note("ServiceAccount", child),
            "claimName" => note("PersistentVolumeClaim", child),
            _ => {}
        }
        note_uses(child, user, users);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_to_refer_to_configuration_is_found() {
        let spec = json!({
            "serviceAccountName": "account",
            "imagePullSecrets": [{"name": "pull"}],
            "initContainers": [{"envFrom": [{"configMapRef": {"name": "env"}}]}],
            "containers": [{"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "key", "key": "a"}}}]}],
            "volumes": [
                {"name": "a", "secret": {"secretName": "mounted"}},
                {"name": "b", "projected": {"sources": [{"configMap": {"name": "projected"}}]}},
                {"name": "c", "persistentVolumeClaim": {"claimName": "data"}},
            ],
        });
        let mut users = Users::new();
        note_uses(&spec, "Pod/a", &mut users);
        let used: Vec<String> = users
            .keys()
            .map(|(kind, name)| format!("{kind}/{name}"))
            .collect();
        let expected = "ConfigMap/env ConfigMap/projected PersistentVolumeClaim/data Secret/key Secret/mounted Secret/pull ServiceAccount/account";
        assert_eq!(used.join(" "), expected);
    }
}
