//! What a rule may ask about the cluster.

use std::sync::Arc;

use moorline_json::Value;

use crate::{GroupKind, ObjectId, Selector};

/// The observed state. A query for something not yet observed answers [`Unknown::Loading`] and
/// starts a watch, so a rule asks for everything it is sure to need before it returns on an unknown.
pub trait Cluster {
    fn find(&self, query: &Query) -> Found;
}

/// The matching objects in name order. Empty means that there are none, never that a read failed.
pub type Found = Result<Vec<Arc<Value>>, Unknown>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub kind: GroupKind,
    /// `None` for a cluster-scoped kind.
    pub namespace: Option<String>,
    pub filter: Filter,
}

impl Query {
    pub fn named(id: &ObjectId) -> Self {
        Self {
            kind: id.kind.clone(),
            namespace: id.namespace.clone(),
            filter: Filter::Name(id.name.clone()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Filter {
    Name(String),
    /// By name, and with more than its metadata whatever its kind.
    Whole(String),
    /// An empty selector matches every object.
    Labels(Selector),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unknown {
    /// The first answer is on its way.
    Loading,
    /// The user has no right to read this; it will stay unknown.
    Forbidden(String),
    /// Reading fails at present and is being retried.
    Unreadable(String),
}

/// Whether no rule reads more of the kind than `metadata`, so that a lighter watch will do.
pub fn metadata_suffices(kind: &GroupKind) -> bool {
    match kind.group.as_str() {
        "" => matches!(
            kind.kind.as_str(),
            "ConfigMap"
                | "Secret"
                | "ServiceAccount"
                | "PodTemplate"
                | "LimitRange"
                | "Namespace"
                | "Endpoints"
        ),
        "admissionregistration.k8s.io" => kind.kind != "ValidatingAdmissionPolicy",
        "certificates.k8s.io" => kind.kind != "CertificateSigningRequest",
        "flowcontrol.apiserver.k8s.io" => kind.kind != "FlowSchema",
        "networking.k8s.io" => kind.kind != "ServiceCIDR",
        "storage.k8s.io" => !matches!(kind.kind.as_str(), "StorageClass" | "VolumeAttachment"),
        "coordination.k8s.io"
        | "node.k8s.io"
        | "rbac.authorization.k8s.io"
        | "resource.k8s.io"
        | "scheduling.k8s.io" => true,
        _ => false,
    }
}
