//! The declared set: loaded documents, checked and matched with the kinds that the server serves.

mod declared;
mod encrypted;
pub mod hook;
mod host_unit;
mod normalize;
mod nulls;
mod repeats;
mod scope;
mod secret;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_json::Value;
use moorline_manifest::{Document, InputError, Source};
use moorline_object::{Fields, GroupKind, ObjectId, fields, kinds};
use moorline_verdict::Selector;
use moorline_verdict::annotations::Finding;

use crate::merge::ceded;
use crate::release::selector_text;
use crate::{Fault, FaultClass, Release, Settings, Warning, record, release};

pub(crate) use scope::admits;

pub use declared::{Declared, Method, Served, shape_of};
pub use encrypted::CONCEALED;
pub use hook::{Hook, HookEvent};

/// The Secret that holds a namespace's EJSON keys.
pub const KEYS_SECRET: &str = "ejson-keys";

/// Where documents come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Files,
    /// A stored revision: checked when it was deployed, and with its generated names filled in.
    Record,
}

/// The sound objects of a set in id order, and what is wrong with the rest.
#[derive(Default)]
pub struct Declaration {
    pub objects: Vec<Declared>,
    pub faults: Vec<Fault>,
    pub warnings: Vec<Warning>,
}

/// Checks all documents. `served` says how the server serves a document's kind.
pub fn declare(
    release: &Release,
    settings: &Settings,
    documents: Vec<Document>,
    origin: Origin,
    served: impl Fn(&Value) -> Result<Arc<Served>, Fault>,
) -> Declaration {
    let mut all = Declaration::default();
    let mut first_seen: BTreeMap<ObjectId, Source> = BTreeMap::new();
    let mut out_of_scope = Vec::new();
    for Document { mut body, source } in documents {
        if origin == Origin::Files && hook::is_skipped(&body) {
            continue;
        }
        let mut id = provisional_id(&body, release);
        let served = match served(&body) {
            Ok(served) => served,
            Err(fault) => {
                // Its kind may be encrypted too.
                let encrypted = encrypted::check(&body).filter(|_| origin == Origin::Files);
                let fault =
                    encrypted.map_or(fault, |it| Fault::new(FaultClass::Validation, it.message));
                let source = source.at_field("kind");
                all.faults.push(fault.about(&id, Some(source)));
                continue;
            }
        };
        if !served.resource.namespaced {
            id = release.id(id.kind, &id.name, None);
        }
        if origin == Origin::Files {
            if kinds::is_secret(&id.kind) && body["type"] == record::SECRET_TYPE {
                let message = format!(
                    "{id} is a release's record, as in an export of all Secrets, and is left out"
                );
                all.warn(&source, message);
                continue;
            }
            host_unit::label(&mut body, &source, &release.selector);
            if settings.selector_as_filter
                && !Selector::equal_to(&release.selector).matches(body.labels())
            {
                continue;
            }
            if !scope::admits(release, settings, &id) {
                out_of_scope.push((id, source));
                continue;
            }
            let (mut findings, warnings) = check(release, &mut body, &id, &served);
            for warning in warnings {
                all.warn(&source.at_field(&warning.field), warning.message);
            }
            // A chart can have one name for several hooks, and for a hook and what takes its place.
            let is_hook = body.annotation(hook::OURS).is_string();
            if let Some(first) = (!body.name().is_empty() && !is_hook)
                .then(|| first_seen.insert(id.clone(), source.clone()))
                .flatten()
            {
                let message = format!("it is also defined at {first}; keep one of the two");
                findings.push(finding("metadata.name", message));
            }
            if !findings.is_empty() {
                let fault = |found: Finding| {
                    Fault::new(FaultClass::Validation, found.message)
                        .about(&id, Some(source.at_field(&found.field)))
                };
                all.faults.extend(findings.into_iter().map(fault));
                continue;
            }
        }
        all.objects.push(Declared::new(id, body, source, served));
    }
    all.faults.extend(scope::refusal(release, out_of_scope));
    all.objects.sort_by(|a, b| a.id.cmp(&b.id));
    let is_twin = |it: &&Declared| {
        it.hook.is_some() && kinds::runs_once(&it.id.kind) && first_seen.contains_key(&it.id)
    };
    let twins = all.objects.iter().filter(is_twin);
    let message = "it is a hook, and is also defined as none; keep one of the two";
    all.faults
        .extend(twins.map(|it| it.fault(FaultClass::Validation, message)));
    all.faults.extend(misspelt_rules(settings, &all.objects));
    all
}

fn misspelt_rules(settings: &Settings, objects: &[Declared]) -> Vec<Fault> {
    let kinds = BTreeSet::from_iter(objects.iter().map(|object| &object.id.kind));
    let fault = |kind: &GroupKind| {
        let named = settings.policy.health_rules.near_miss(kind)?;
        let message = format!("A health rule is for {named}, so it would not judge {kind}");
        let advice = "Correct its kind and apiVersion, or give that kind a rule of its own.";
        Some(Fault::new(FaultClass::Configuration, message).advise(advice))
    };
    kinds.into_iter().filter_map(fault).collect()
}

impl Declaration {
    fn warn(&mut self, source: &Source, message: String) {
        let source = Some(source.to_string());
        self.warnings.push(Warning { source, message });
    }
}

/// The id of a document before its kind's scope is known.
pub fn provisional_id(body: &Value, release: &Release) -> ObjectId {
    let metadata = &body["metadata"];
    let given = |text: &&str| !text.is_empty();
    let name = Some(body.name()).filter(given);
    let namespace = metadata["namespace"].as_str().filter(given);
    release.id(
        GroupKind::of(body),
        name.unwrap_or(metadata["generateName"].text()),
        Some(namespace.unwrap_or(&release.home)),
    )
}

pub fn problem_fault(class: FaultClass, problem: InputError) -> Fault {
    Fault {
        source: Some(problem.source),
        ..Fault::new(class, problem.message)
    }
}

/// Brings a manifest into the form in which it is sent. Gives its errors, and its warnings.
fn check(
    release: &Release,
    body: &mut Value,
    id: &ObjectId,
    served: &Served,
) -> (Vec<Finding>, Vec<Finding>) {
    if let Some(found) = encrypted::check(body) {
        return (vec![found], Vec::new());
    }
    let mut errors = normalize::check_metadata(body);
    errors.extend(hook::adopt(body));
    let namespace = &body["metadata"]["namespace"];
    let is_text = namespace.is_null() || namespace.is_string();
    if id.namespace.is_some() && !(is_text && release::is_dns_label(id.namespace())) {
        let message =
            "metadata.namespace must be a string of lower-case letters, digits and inner dashes";
        errors.push(finding("metadata.namespace", message));
    }
    // Digests of manifests are stored, so naming the home or not must give the same one.
    if !id.is_abroad {
        fields::remove(body, &["metadata", "namespace"]);
    }
    errors.extend(selector_mismatch(&release.selector, body.labels()));
    if kinds::is_secret(&id.kind) {
        errors.extend(secret::fold_string_data(body));
    }
    if kinds::is_host_unit(&id.kind) {
        errors.extend(host_unit::check(body));
    }
    let (invalid, mut warnings) = moorline_verdict::validate(body, served.crd.as_deref());
    let (mistake, warning) = ceded::check(body);
    errors.extend(invalid.into_iter().chain(mistake));
    warnings.extend(warning);
    warnings.extend(normalize::normalize(body, &id.kind, served));
    (errors, warnings)
}

fn selector_mismatch(selector: &BTreeMap<String, String>, labels: &Value) -> Option<Finding> {
    if Selector::equal_to(selector).matches(labels) {
        return None;
    }
    let selector = selector_text(selector);
    let labels: Vec<String> = labels
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| format!("{key}={}", value.text()))
        .collect();
    let mismatch = match labels.len() {
        0 => format!("selector {selector} passed in, but no labels were defined"),
        1 => format!(
            "selector {selector} does not match label {}",
            labels.join(",")
        ),
        _ => format!(
            "selector {selector} does not match labels {}",
            labels.join(",")
        ),
    };
    Some(finding(
        "metadata.labels",
        format!("{mismatch}; add the labels, or pass --selector-as-filter to leave it out"),
    ))
}

fn finding(field: impl Into<String>, message: impl Into<String>) -> Finding {
    Finding {
        field: field.into(),
        message: message.into(),
    }
}
