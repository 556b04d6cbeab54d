//! The objects that an object names.
//!
//! References stand in volumes, projections, variables, routes and operators' own fields alike, so the
//! whole object is walked, and a field counts by its name. A name too many only keeps or masks more.

use moorline_json::Value;
use moorline_object::Fields;

#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    /// `None` leaves it to the object that refers.
    pub namespace: Option<&'a str>,
    /// Whether the object can do without it, or the field may be no reference at all.
    pub is_optional: bool,
}

/// What stands under these is a user's own text, or does not need what it names.
const NO_REFERENCES: [&str; 10] = [
    "binaryData",
    "data",
    "labels",
    "managedFields",
    "matchLabels",
    "ownerReferences",
    "schema",
    "selector",
    "status",
    "subjects",
];

/// A field that has the word in its name holds the name of such an object, or a map with that `name`.
const BY_WORD: [(&str, &str); 13] = [
    ("secret", "Secret"),
    ("credentialname", "Secret"),
    ("certificateref", "Secret"),
    ("configmap", "ConfigMap"),
    ("serviceaccount", "ServiceAccount"),
    ("service", "Service"),
    ("backendref", "Service"),
    ("claimname", "PersistentVolumeClaim"),
    ("volumename", "PersistentVolume"),
    ("storageclass", "StorageClass"),
    ("priorityclass", "PriorityClass"),
    ("runtimeclass", "RuntimeClass"),
    ("ingressclass", "IngressClass"),
];

/// `value` is an object, or a part of one.
pub fn of(value: &Value) -> Vec<Reference<'_>> {
    let mut found = Vec::new();
    for (key, child) in value.as_object().into_iter().flatten() {
        walk(key, child, &mut found);
    }
    value
        .items()
        .iter()
        .for_each(|item| walk("", item, &mut found));
    found
}

fn walk<'a>(key: &str, value: &'a Value, found: &mut Vec<Reference<'a>>) {
    if value.is_array() {
        return value.items().iter().for_each(|item| walk(key, item, found));
    }
    if NO_REFERENCES.contains(&key) {
        return;
    }
    if let Some(name) = value.as_str().or(value["name"].as_str()) {
        let field = key.to_ascii_lowercase();
        let by_word = BY_WORD.iter().find(|(word, _)| field.contains(word));
        let namespace = value["namespace"].as_str();
        let is_optional =
            value["optional"] == true || !["secretRef", "secretKeyRef"].contains(&key);
        let kind = value["kind"].as_str().or(by_word.map(|(_, kind)| *kind));
        found.extend(kind.filter(|_| !name.is_empty()).map(|kind| Reference {
            kind,
            name,
            namespace,
            is_optional,
        }));
    }
    for (key, child) in value.as_object().into_iter().flatten() {
        walk(key, child, found);
    }
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    fn names(value: Value) -> String {
        let mut names: Vec<_> = of(&value)
            .iter()
            .map(|to| format!("{}/{}", to.kind, to.name))
            .collect();
        names.sort();
        names.join(" ")
    }

    #[test]
    fn every_way_for_a_pod_to_refer_to_an_object_is_found() {
        let spec = json!({
            "serviceAccountName": "account",
            "priorityClassName": "high",
            "imagePullSecrets": [{"name": "pull"}],
            "initContainers": [{"envFrom": [{"configMapRef": {"name": "env"}}]}],
            "containers": [{"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "key", "key": "a"}}}]}],
            "volumes": [
                {"name": "a", "secret": {"secretName": "mounted"}},
                {"name": "b", "projected": {"sources": [{"configMap": {"name": "projected"}}]}},
                {"name": "c", "persistentVolumeClaim": {"claimName": "data"}},
            ],
        });
        let expected = "ConfigMap/env ConfigMap/projected PersistentVolumeClaim/data PriorityClass/high Secret/key Secret/mounted Secret/pull ServiceAccount/account";
        assert_eq!(names(spec), expected);
    }

    #[test]
    fn routes_bindings_and_operators_fields_count_but_labels_and_subjects_do_not() {
        let object = json!({
            "metadata": {"name": "own", "labels": {"service": "a"}, "annotations": {"proxy.example/auth-secret": "users"}},
            "spec": {
                "tls": [{"secretName": "tls"}],
                "defaultBackend": {"service": {"name": "web"}},
                "backendRefs": [{"name": "api"}, {"kind": "Bucket", "name": "files"}],
                "superuserSecret": {"name": "admin"},
            },
            "roleRef": {"kind": "Role", "name": "reader"},
            "subjects": [{"kind": "ServiceAccount", "name": "gone"}],
        });
        let expected =
            "Bucket/files Role/reader Secret/admin Secret/tls Secret/users Service/api Service/web";
        assert_eq!(names(object), expected);
    }
}
