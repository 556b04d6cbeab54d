//! What is in a seed's namespaces, read past the proxy.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::release::Form;
use super::revision::{FLEETING, Revision, STAMP};
use crate::faults::text;

/// The path and plural of each kind in use.
pub(super) const KINDS: [(&str, &str); 6] = [
    ("api/v1", "secrets"),
    ("api/v1", "configmaps"),
    ("api/v1", "services"),
    ("api/v1", "pods"),
    ("apis/apps/v1", "deployments"),
    ("apis/batch/v1", "jobs"),
];

const RECORDS: [&str; 2] = ["moorline.dev/release", "helm.sh/release.v1"];

/// Objects by [`key`].
pub(super) type Snapshot = BTreeMap<String, Value>;

/// Each with its key, but for those of controllers and the records of releases.
pub(super) fn objects_in(namespaces: &[String]) -> Vec<(String, Value)> {
    let mut objects = Vec::new();
    for (root, plural) in KINDS {
        for namespace in namespaces {
            let path = format!("/{root}/namespaces/{namespace}/{plural}");
            let listed = moorline_testbed::shared().list(&path).into_iter();
            let declared = listed.filter(|object| {
                !object["metadata"]["ownerReferences"].is_array()
                    && object["metadata"]["name"] != "kube-root-ca.crt"
                    && !RECORDS.iter().any(|kind| object["type"] == *kind)
            });
            objects.extend(declared.map(|object| (key(plural, &object), object)));
        }
    }
    objects
}

/// Leaves out those that are being deleted.
pub(super) fn staying(objects: Vec<(String, Value)>) -> Snapshot {
    let stays = |(_, object): &(String, Value)| object["metadata"]["deletionTimestamp"].is_null();
    objects.into_iter().filter(stays).collect()
}

/// The UIDs of the Jobs that have had a pod, by key. Events tell also of those that came and went within a run.
pub(super) fn started_jobs(namespaces: &[String]) -> BTreeMap<String, BTreeSet<String>> {
    let mut jobs = BTreeMap::<_, BTreeSet<_>>::new();
    for namespace in namespaces {
        let selector = "involvedObject.kind=Job,reason=SuccessfulCreate";
        let path = format!("/api/v1/namespaces/{namespace}/events?fieldSelector={selector}");
        for event in moorline_testbed::shared().list(&path) {
            let job = &event["involvedObject"];
            let key = format!("jobs/{}@{namespace}", text(&job["name"]));
            jobs.entry(key).or_default().insert(text(&job["uid"]));
        }
    }
    jobs
}

/// Why the revision has not passed, if it has not.
pub(super) fn shortfall(revision: &Revision, now: &Snapshot) -> Option<String> {
    if let Some(defect) = revision.defect {
        return Some(format!("it has the defect {defect:?}"));
    }
    revision.objects.iter().find_map(|(key, wanted)| {
        let Some(object) = now.get(key) else {
            return (!key.contains(FLEETING)).then(|| format!("{key} is missing"));
        };
        let is_sound = stamp(object) == *wanted && is_healthy(revision.release.form, key, object);
        (!is_sound).then(|| format!("{key} is {object}"))
    })
}

fn is_healthy(form: Form, key: &str, object: &Value) -> bool {
    let status = &object["status"];
    match key.split_once('/').unwrap().0 {
        "deployments" => {
            status["observedGeneration"] == object["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "availableReplicas"]
                    .iter()
                    .all(|count| status[count] == 1)
        }
        "pods" => status["phase"] == "Succeeded",
        "jobs" if form == Form::Krane => status["startTime"].is_string(),
        "jobs" => status["succeeded"] == 1,
        "configmaps" => object["data"]["key"] == stamp(object),
        _ => true,
    }
}

/// `plural/name@namespace`, without the random end of a generated name.
pub(super) fn key(plural: &str, object: &Value) -> String {
    let metadata = &object["metadata"];
    let declared = metadata["annotations"]["declared-as"].as_str();
    let name = declared.or(metadata["name"].as_str()).unwrap();
    format!("{plural}/{name}@{}", text(&metadata["namespace"]))
}

pub(super) fn stamp(object: &Value) -> String {
    text(&object["metadata"]["annotations"][STAMP])
}

pub(super) fn uid(object: &Value) -> String {
    text(&object["metadata"]["uid"])
}
