//! One object of the set.

use std::sync::Arc;

use moorline_json::Value;
use moorline_manifest::Source;
use moorline_object::{Address, Fields, GroupKind, ObjectId, Resource, Shape, fields, kinds};
use moorline_verdict::annotations;

use super::{Hook, repeats};
use crate::merge::ceded::Ceded;
use crate::record::HeldObject;
use crate::{Fault, FaultClass, digest};

#[derive(Clone)]
pub struct Declared {
    /// Until a name is generated, its name is the `generateName`.
    pub id: ObjectId,
    /// It names a namespace only if that is not the release's home.
    pub manifest: Arc<Value>,
    pub source: Source,
    /// A digest of the manifest without any generated name.
    pub content: String,
    pub method: Method,
    /// Whether server-side apply would refuse one of its lists.
    pub repeats_keys: bool,
    pub ceded: Ceded,
    pub served: Arc<Served>,
    pub hook: Option<Box<Hook>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Apply,
    Create,
    Replace,
    ReplaceForce,
}

/// How the server serves a kind.
pub struct Served {
    pub resource: Resource,
    /// The set's own definition of a custom kind, else the cluster's if it can be read.
    pub crd: Option<Arc<Value>>,
    /// Whether the server serves it only after a CRD of this set is written.
    pub pending: bool,
}

/// How much of an object its own rule reads.
pub fn shape_of(kind: &GroupKind) -> Shape {
    match moorline_verdict::metadata_suffices(kind) {
        true => Shape::Metadata,
        false => Shape::Full,
    }
}

impl Declared {
    pub fn new(id: ObjectId, mut manifest: Value, source: Source, served: Arc<Served>) -> Self {
        let generated = manifest["metadata"]["generateName"].is_string();
        let name = generated
            .then(|| fields::remove(&mut manifest, &["metadata", "name"]))
            .flatten();
        let content = digest::of(&manifest);
        if let Some(name) = name {
            fields::set(&mut manifest, &["metadata", "name"], name);
        }
        let method = match annotations::get(&manifest, "deploy-method-override") {
            // A disruption budget is updated in place, so that its pods are never left unprotected.
            _ if id.kind.is("policy", "PodDisruptionBudget") => Method::Apply,
            Some("create") => Method::Create,
            Some("replace") => Method::Replace,
            Some("replace-force") => Method::ReplaceForce,
            _ => Method::Apply,
        };
        Self {
            repeats_keys: !kinds::is_custom(&id.kind.group) && repeats::find(&manifest).is_some(),
            hook: Hook::of(&manifest).map(Box::new),
            ceded: Ceded::of(&id.kind, &manifest),
            id,
            manifest: Arc::new(manifest),
            source,
            content,
            method,
            served,
        }
    }

    /// The manifest without the fields that are somebody else's.
    pub fn promised(&self) -> Arc<Value> {
        let mut manifest = self.manifest.clone();
        if !self.ceded.is_empty() {
            self.ceded.remove_from(Arc::make_mut(&mut manifest));
        }
        manifest
    }

    pub fn resource(&self) -> &Resource {
        &self.served.resource
    }

    pub fn address(&self) -> Address<'_> {
        self.resource().address(&self.id)
    }

    /// How much of the live object planning and judging need.
    pub fn shape(&self) -> Shape {
        shape_of(&self.id.kind)
    }

    /// How much of the answer to a write is needed, which also shows what the server discarded.
    pub fn reply_shape(&self) -> Shape {
        match kinds::is_bulky(&self.id.kind) {
            true => self.shape(),
            false => Shape::Full,
        }
    }

    /// The `generateName`, for an object whose name is or will be generated.
    pub fn prefix(&self) -> Option<&str> {
        self.manifest["metadata"]["generateName"].as_str()
    }

    pub fn needs_name(&self) -> bool {
        self.manifest.name().is_empty()
    }

    pub fn give_name(&mut self, name: String) {
        fields::set(
            Arc::make_mut(&mut self.manifest),
            &["metadata", "name"],
            name.as_str().into(),
        );
        self.id.name = name;
    }

    /// What the record has of it before it is written.
    pub fn intent(&self) -> HeldObject {
        let id = &self.id;
        HeldObject {
            group: id.kind.group.clone(),
            kind: id.kind.kind.clone(),
            name: id.name.clone(),
            cluster_scoped: id.namespace.is_none(),
            namespace: id.namespace.clone().filter(|_| id.is_abroad),
            content: self.content.clone(),
            prefix: self.prefix().map(str::to_owned),
            ..HeldObject::default()
        }
    }

    pub fn fault(&self, class: FaultClass, message: impl Into<String>) -> Fault {
        Fault::new(class, message).about(&self.id, Some(self.source.clone()))
    }
}
