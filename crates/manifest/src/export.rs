//! Removes what the server wrote into an object, so that `kubectl get -o yaml` output deploys
//! like the manifest that it came from.

use moorline_json::Value;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const SERVER_METADATA: &[&str] = &[
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "managedFields",
    "selfLink",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

const SERVER_ANNOTATIONS: &[&str] = &[
    LAST_APPLIED,
    "deployment.kubernetes.io/revision",
    "deployment.kubernetes.io/revision-history",
];

const SERVER_FINALIZERS: &[&str] = &[
    "kubernetes.io/pvc-protection",
    "kubernetes.io/pv-protection",
    "service.kubernetes.io/load-balancer-cleanup",
    "batch.kubernetes.io/job-tracking",
    "foregroundDeletion",
    "orphan",
];

const JOB_LABELS: &[&str] = &[
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "job-name",
    "batch.kubernetes.io/job-name",
];

const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

const BIND_ANNOTATIONS: &[&str] = &[
    BOUND_BY_CONTROLLER,
    "pv.kubernetes.io/bind-completed",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.beta.kubernetes.io/storage-provisioner",
];

pub(crate) fn strip_server_fields(object: &mut Value) {
    let is_set = |pointer| {
        object
            .pointer(pointer)
            .is_some_and(|value| !value.is_null() && value != "")
    };
    if is_set("/metadata/uid") || is_set("/metadata/resourceVersion") {
        strip_assigned_values(object);
        remove(object, "", &["status"]);
    }
    remove(object, "/metadata", SERVER_METADATA);
    remove_and_tidy(object, "/metadata", "annotations", SERVER_ANNOTATIONS);
    for template in [
        "/spec/template",
        "/spec/jobTemplate",
        "/spec/jobTemplate/spec/template",
    ] {
        if let Some(template) = object.pointer_mut(template) {
            strip_null_timestamp(template);
        }
    }
}

/// Values that a person may also have written, and that are therefore removed only from exports.
fn strip_assigned_values(object: &mut Value) {
    // The manifest that was last applied tells a person's values from the server's.
    let applied: Option<Value> =
        annotation(object, LAST_APPLIED).and_then(|text| serde_json::from_str(text).ok());
    let declared = |pointer: &str| {
        applied
            .as_ref()
            .is_some_and(|applied| applied.pointer(pointer).is_some())
    };

    // Where the owner's UID does not exist, the garbage collector would delete the object.
    if !declared("/metadata/ownerReferences") {
        remove(object, "/metadata", &["ownerReferences"]);
    }
    drop_items(object, "/metadata", "finalizers", |name| {
        SERVER_FINALIZERS.iter().any(|known| name == known)
    });

    let (api_version, kind) = (
        text(object, "/apiVersion").to_owned(),
        text(object, "/kind").to_owned(),
    );
    match (api_version.as_str(), kind.as_str()) {
        ("v1", "Service") => strip_service(object, applied.as_ref()),
        ("v1", "PersistentVolumeClaim") => {
            let volume = text(object, "/spec/volumeName");
            let chosen_by_person = annotation(object, "pv.kubernetes.io/bind-completed").is_some()
                && annotation(object, BOUND_BY_CONTROLLER).is_none()
                && !volume.starts_with("pvc-");
            if !chosen_by_person && !declared("/spec/volumeName") {
                remove(object, "/spec", &["volumeName"]);
            }
            remove_and_tidy(object, "/metadata", "annotations", BIND_ANNOTATIONS);
        }
        ("v1", "PersistentVolume") => {
            remove(object, "/spec/claimRef", &["uid", "resourceVersion"]);
            remove_and_tidy(object, "/metadata", "annotations", &[BOUND_BY_CONTROLLER]);
        }
        ("v1", "Pod") => {
            if !declared("/spec/nodeName") {
                remove(object, "/spec", &["nodeName"]);
            }
            remove(object, "/spec", &["ephemeralContainers"]);
            strip_token_volume(object);
        }
        ("batch/v1", "Job")
            if object.pointer("/spec/manualSelector") != Some(&Value::Bool(true)) =>
        {
            remove(object, "/spec", &["selector"]);
            remove_and_tidy(object, "/metadata", "labels", JOB_LABELS);
            remove_and_tidy(object, "/spec/template/metadata", "labels", JOB_LABELS);
            if object.pointer("/spec/template/metadata") == Some(&Value::Object(Default::default()))
            {
                remove(object, "/spec/template", &["metadata"]);
            }
        }
        ("apps/v1", "DaemonSet") => {
            remove_and_tidy(
                object,
                "/metadata",
                "annotations",
                &["deprecated.daemonset.template.generation"],
            );
        }
        ("apps/v1", "StatefulSet") => {
            for claim in items(object, "/spec/volumeClaimTemplates") {
                remove(claim, "", &["status"]);
                strip_null_timestamp(claim);
            }
        }
        _ => {}
    }
}

fn strip_service(service: &mut Value, applied: Option<&Value>) {
    let declared =
        |pointer: &str| applied.is_some_and(|applied| applied.pointer(pointer).is_some());
    if text(service, "/spec/clusterIP") != "None"
        && !declared("/spec/clusterIP")
        && !declared("/spec/clusterIPs")
    {
        remove(service, "/spec", &["clusterIP", "clusterIPs"]);
    }
    if !declared("/spec/healthCheckNodePort") {
        remove(service, "/spec", &["healthCheckNodePort"]);
    }
    // Clients dial the ports of a NodePort Service, so those stay unless known to be assigned.
    if applied.is_none() && text(service, "/spec/type") == "NodePort" {
        return;
    }
    let applied_ports = applied.and_then(|applied| applied.pointer("/spec/ports")?.as_array());
    for port in items(service, "/spec/ports") {
        if !applied_ports
            .into_iter()
            .flatten()
            .any(|applied| applied.get("nodePort") == port.get("nodePort"))
        {
            remove(port, "", &["nodePort"]);
        }
    }
}

fn strip_token_volume(pod: &mut Value) {
    let is_injected = |entry: &Value| text(entry, "/name").starts_with("kube-api-access-");
    drop_items(pod, "/spec", "volumes", is_injected);
    for containers in ["/spec/containers", "/spec/initContainers"] {
        for container in items(pod, containers) {
            drop_items(container, "", "volumeMounts", is_injected);
        }
    }
}

/// Go's encoder writes `creationTimestamp: null` into every embedded template.
fn strip_null_timestamp(template: &mut Value) {
    if template.pointer("/metadata/creationTimestamp") == Some(&Value::Null) {
        remove_and_tidy(template, "", "metadata", &["creationTimestamp"]);
    }
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object.pointer("/metadata/annotations")?.get(name)?.as_str()
}

fn items<'a>(
    object: &'a mut Value,
    pointer: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object
        .pointer_mut(pointer)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

/// Says whether that emptied the mapping.
fn remove(object: &mut Value, pointer: &str, keys: &[&str]) -> bool {
    let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) else {
        return false;
    };
    let had_fields = !fields.is_empty();
    fields.retain(|key, _| !keys.contains(&key.as_str()));
    had_fields && fields.is_empty()
}

/// Removes keys from the mapping `field` of `parent`, and the mapping too if that empties it.
fn remove_and_tidy(object: &mut Value, parent: &str, field: &str, keys: &[&str]) {
    let mapping = object
        .pointer_mut(parent)
        .and_then(|parent| parent.get_mut(field));
    if mapping.is_some_and(|mapping| remove(mapping, "", keys)) {
        remove(object, parent, &[field]);
    }
}

/// Removes items from the list `field` of `parent`, and the list too if it ends up empty.
fn drop_items(object: &mut Value, parent: &str, field: &str, unwanted: impl Fn(&Value) -> bool) {
    let Some(list) = object
        .pointer_mut(parent)
        .and_then(|parent| parent.get_mut(field)?.as_array_mut())
    else {
        return;
    };
    list.retain(|item| !unwanted(item));
    if list.is_empty() {
        remove(object, parent, &[field]);
    }
}
