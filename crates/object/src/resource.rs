//! Resource types, and the URLs of their objects.

use moorline_json::Value;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{GroupKind, ObjectId};

/// A kind as the server serves it, at one version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub has_status: bool,
    /// Whether its objects can be listed and deleted.
    pub prunable: bool,
}

/// One object.
#[derive(Clone, Copy, Debug)]
pub struct Address<'a> {
    pub resource: &'a Resource,
    /// Ignored for a cluster-scoped resource.
    pub namespace: &'a str,
    pub name: &'a str,
}

/// How much of an object is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    Full,
    /// All but `metadata.managedFields`, which is often the larger half.
    Lean,
    Metadata,
}

/// Kinds that every supported server has, so that reading them needs no discovery:
/// group, version, kind, plural, namespaced.
const WELL_KNOWN: [(&str, &str, &str, &str, bool); 17] = [
    ("", "v1", "Event", "events", true),
    ("", "v1", "Namespace", "namespaces", false),
    ("", "v1", "Node", "nodes", false),
    ("", "v1", "Pod", "pods", true),
    ("", "v1", "PodTemplate", "podtemplates", true),
    ("", "v1", "Secret", "secrets", true),
    ("", "v1", "Service", "services", true),
    (
        "apiextensions.k8s.io",
        "v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
        false,
    ),
    ("apps", "v1", "DaemonSet", "daemonsets", true),
    ("apps", "v1", "Deployment", "deployments", true),
    ("apps", "v1", "ReplicaSet", "replicasets", true),
    ("apps", "v1", "StatefulSet", "statefulsets", true),
    (
        "autoscaling",
        "v2",
        "HorizontalPodAutoscaler",
        "horizontalpodautoscalers",
        true,
    ),
    ("batch", "v1", "Job", "jobs", true),
    ("coordination.k8s.io", "v1", "Lease", "leases", true),
    (
        "discovery.k8s.io",
        "v1",
        "EndpointSlice",
        "endpointslices",
        true,
    ),
    (
        "storage.k8s.io",
        "v1",
        "StorageClass",
        "storageclasses",
        false,
    ),
];

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b':');

impl Resource {
    pub fn well_known(group: &str, kind: &str) -> Option<Self> {
        let (group, version, kind, plural, namespaced) = WELL_KNOWN
            .into_iter()
            .find(|row| row.0 == group && row.2 == kind)?;
        Some(Self {
            namespaced,
            ..Self::namespaced(group, version, kind, plural)
        })
    }

    /// A well-known kind that the caller names in its source. The tests check those names.
    pub fn builtin(kind: &str) -> Self {
        let row = WELL_KNOWN.into_iter().find(|row| row.2 == kind);
        debug_assert!(row.is_some(), "{kind} is not in the table");
        row.and_then(|row| Self::well_known(row.0, kind))
            .unwrap_or_else(|| Self::namespaced("", "v1", kind, ""))
    }

    /// A kind whose plural is regular, and whose status is of no interest.
    pub fn regular(api_version: &str, kind: &str, namespaced: bool) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let singular = kind.to_lowercase();
        let plural = singular
            .strip_suffix('y')
            .map_or(format!("{singular}s"), |stem| format!("{stem}ies"));
        Self {
            namespaced,
            has_status: false,
            ..Self::namespaced(group, version, kind, &plural)
        }
    }

    pub fn cluster_scoped(group: &str, version: &str, kind: &str) -> Self {
        Self::regular(&format!("{group}/{version}"), kind, false)
    }

    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    pub fn at<'a>(&'a self, namespace: &'a str, name: &'a str) -> Address<'a> {
        Address {
            resource: self,
            namespace,
            name,
        }
    }

    pub fn address<'a>(&'a self, id: &'a ObjectId) -> Address<'a> {
        self.at(id.namespace(), &id.name)
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind::new(&self.group, &self.kind)
    }

    pub fn namespaced(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            kind: kind.to_owned(),
            plural: plural.to_owned(),
            namespaced: true,
            has_status: false,
            prunable: true,
        }
    }

    pub fn collection_path(&self, namespace: &str) -> String {
        let root = group_version_path(&self.api_version());
        match self.namespaced {
            true => format!(
                "{root}/namespaces/{}/{}",
                segment(namespace),
                segment(&self.plural)
            ),
            false => format!("{root}/{}", segment(&self.plural)),
        }
    }

    /// Gives an object from the server its own `apiVersion` and `kind`, which list items and
    /// metadata-only replies lack, and cuts it down to `shape`.
    pub fn adopt(&self, object: &mut Value, shape: Shape) {
        let Some(fields) = object.as_object_mut() else {
            return;
        };
        match (
            shape,
            fields.get_mut("metadata").and_then(Value::as_object_mut),
        ) {
            (Shape::Lean, Some(metadata)) => drop(metadata.remove("managedFields")),
            (Shape::Metadata, _) => fields.retain(|key, _| key == "metadata"),
            _ => {}
        }
        fields.insert("apiVersion", self.api_version().into());
        fields.insert("kind", self.kind.as_str().into());
    }
}

impl Address<'_> {
    pub fn path(&self) -> String {
        format!(
            "{}/{}",
            self.resource.collection_path(self.namespace),
            segment(self.name)
        )
    }
}

impl Shape {
    pub fn accept_object(self) -> &'static str {
        match self {
            Self::Metadata => {
                "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
            }
            Self::Full | Self::Lean => "application/json",
        }
    }

    pub fn accept_list(self) -> &'static str {
        match self {
            Self::Metadata => {
                "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
            }
            Self::Full | Self::Lean => "application/json",
        }
    }
}

pub fn group_version_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(api_version)),
    }
}

/// Text as one part of a URL path.
pub fn segment(text: &str) -> String {
    match text {
        // An empty or dotted name would address the collection or its parent.
        "" => "%20".to_owned(),
        "." | ".." => text.replace('.', "%252E"),
        _ => utf8_percent_encode(text, PATH_SEGMENT).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_never_addresses_anything_but_one_object() {
        let pods = Resource::builtin("Pod");
        let path = |name| pods.at("shop", name).path();
        assert_eq!(path("web-1"), "/api/v1/namespaces/shop/pods/web-1");
        assert_eq!(
            path("a/log?x#y"),
            "/api/v1/namespaces/shop/pods/a%2Flog%3Fx%23y"
        );
        assert_eq!(path(""), "/api/v1/namespaces/shop/pods/%20");
        assert_eq!(path(".."), "/api/v1/namespaces/shop/pods/%252E%252E");
    }

    #[test]
    fn a_cluster_scoped_path_has_no_namespace() {
        let classes = Resource::builtin("StorageClass");
        assert_eq!(
            classes.at("shop", "fast").path(),
            "/apis/storage.k8s.io/v1/storageclasses/fast"
        );
    }
}
