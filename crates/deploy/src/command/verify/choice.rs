//! Which objects `verify` judges: those declared, those named, or those found in the namespace.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use moorline_api::{Connection, Freshness, Scope};
use moorline_json::{Value, json};
use moorline_manifest::{Document, Loaded, Source};
use moorline_object::{Fields, ObjectId, Resource, Shape, kinds};
use moorline_plan::release::selector_text;
use moorline_plan::set::Origin;
use moorline_plan::{Declared, Fault, FaultClass, Settings, Target, set};
use moorline_verdict::{Expected, Subject, Write};

use crate::command::stop::Stop;
use crate::declare;
use crate::site::{Site, failed_to};

pub(super) struct Chosen {
    pub(super) subject: Subject,
    pub(super) resource: Resource,
    pub(super) source: Option<Source>,
    /// `None` for a Secret that may not be read.
    pub(super) expected: Option<Expected>,
}

/// The built-in kinds that have a health, with kubectl's short names. Bare pods are judged only by name,
/// since a namespace often holds finished ones that belong to no release.
const WITH_HEALTH: [(&str, &str); 9] = [
    ("DaemonSet", "ds"),
    ("Deployment", "deploy"),
    ("HorizontalPodAutoscaler", "hpa"),
    ("Ingress", "ing"),
    ("Job", ""),
    ("PersistentVolumeClaim", "pvc"),
    ("PodDisruptionBudget", "pdb"),
    ("Service", "svc"),
    ("StatefulSet", "sts"),
];
const OTHER_SHORT_NAMES: [(&str, &str); 5] = [
    ("ConfigMap", "cm"),
    ("CronJob", "cj"),
    ("CustomResourceDefinition", "crd"),
    ("Pod", "po"),
    ("ReplicaSet", "rs"),
];

/// A context's name may have a slash too, so the kubeconfig decides what the first word is.
pub(super) fn split_off_context<'a>(
    target: &Target,
    words: &'a [String],
) -> (Target, &'a [String]) {
    let mut target = target.clone();
    match words.split_first() {
        Some((first, rest))
            if !first.contains('/')
                || Connection::resolve(Some(first), target.strict_kubeconfig).is_ok() =>
        {
            target.context = Some(first.clone());
            (target, rest)
        }
        _ => (target, words),
    }
}

/// In id order.
pub(super) async fn choose(
    site: &Site,
    settings: &Settings,
    names: &[String],
    input: Option<Loaded>,
) -> Result<Vec<Chosen>, Stop> {
    let settings = &Settings {
        cluster_wide: true,
        selector_as_filter: true,
        ..settings.clone()
    };
    let (mut objects, mut faults) = (BTreeMap::new(), Vec::new());
    if !names.is_empty() || input.is_none() {
        let served = site.client.survey().await;
        let served =
            served.map_err(|error| failed_to("find out which kinds are served", &error))?;
        let stubs = match names {
            [] => sweep(site, &served.resources, &mut faults).await,
            names => {
                let stubs = names.iter().map(|name| named(name, &served.resources));
                stubs
                    .filter_map(|stub| stub.map_err(|it| faults.push(it)).ok())
                    .collect()
            }
        };
        let (found, more) = declare::declare(site, settings, stubs, Origin::Record).await;
        objects.extend(
            found
                .into_iter()
                .map(|it| (it.id.clone(), chosen(it, Expected::Any))),
        );
        faults.extend(more);
    }
    if let Some(input) = input {
        let documents = lasting(site, input, &mut faults);
        let key = |body: &Value| set::provisional_id(body, &site.release);
        let written: BTreeMap<_, _> = documents
            .iter()
            .map(|it| (key(&it.body), it.body.clone()))
            .collect();
        let (mut declared, more) = declare::declare(site, settings, documents, Origin::Files).await;
        for object in &mut declared {
            let mut manifest = object.promised();
            // A null matches anything, as another writer's field should.
            if !object.ceded.is_empty() {
                add_nulls(Arc::make_mut(&mut manifest), &object.manifest, |_| true);
            }
            // Charts leave many keys empty. A tool that sends those owns what the server fills in there.
            if let Some(written) = written.get(&key(&manifest)) {
                add_nulls(Arc::make_mut(&mut manifest), written, Value::is_null);
            }
            object.manifest = manifest;
        }
        let declared = declared
            .into_iter()
            .map(|it| chosen(it, Expected::AsDeclared));
        objects.extend(declared.map(|it| (it.subject.id.clone(), it)));
        faults.extend(more);
    }
    let mut objects: Vec<Chosen> = objects.into_values().collect();
    faults.extend(check_rights(site, &mut objects).await);
    if objects.is_empty() && faults.is_empty() {
        let fault = Fault::new(FaultClass::Input, "There is nothing to verify");
        faults.push(fault.advise("Check the namespace, the selector and the files."));
    }
    Stop::unless_empty(faults).map(|()| objects)
}

/// Puts a null in place of each wanted part of `written` that `manifest` lacks.
fn add_nulls(manifest: &mut Value, written: &Value, is_wanted: fn(&Value) -> bool) {
    match (manifest, written) {
        (Value::Object(fields), Value::Object(written)) => {
            for (key, value) in written {
                match fields.get_mut(key) {
                    Some(field) => add_nulls(field, value, is_wanted),
                    None if is_wanted(value) => fields.insert(key.clone(), Value::Null),
                    None => {}
                }
            }
        }
        (Value::Array(items), Value::Array(written)) if items.len() == written.len() => {
            items
                .iter_mut()
                .zip(written)
                .for_each(|(item, written)| add_nulls(item, written, is_wanted));
        }
        (Value::Array(items), Value::Array(written)) => {
            let lacking = written
                .iter()
                .filter(|it| !it.is_null() && !items.contains(it) && is_wanted(it));
            let count = written.len().min(items.len() + lacking.count());
            items.resize(count.max(items.len()), Value::Null);
        }
        _ => {}
    }
}

fn chosen(object: Declared, expected: Expected) -> Chosen {
    Chosen {
        resource: object.resource().clone(),
        subject: Subject {
            custom: kinds::is_custom(&object.id.kind.group),
            has_status: object.resource().has_status,
            crd: object.served.crd.clone(),
            write: Write::Unchanged,
            ..Subject::changed(object.id, object.manifest, Arc::default())
        },
        source: (expected == Expected::AsDeclared).then_some(object.source),
        expected: Some(expected),
    }
}

/// The documents whose objects will be there to be found.
fn lasting(site: &Site, input: Loaded, faults: &mut Vec<Fault>) -> Vec<Document> {
    let mut documents = input.documents;
    site.session.learn_decrypted(&input.decrypted);
    declare::learn_secrets(&site.session, &documents, site.home());
    let errors = input.errors.into_iter();
    faults.extend(errors.map(|problem| set::problem_fault(FaultClass::Input, problem)));
    let warn =
        |source: &Source, text: &str| site.session.warn_about(Some(source.to_string()), text);
    for warning in &input.warnings {
        warn(&warning.source, &warning.message);
    }
    if !input.secrets_files.is_empty() {
        site.session
            .warn("The Secrets of EJSON files are not verified.");
    }
    documents.retain(|Document { body, source }| {
        let is_hook = set::hook::is_marked(body);
        let is_fleeting = is_hook || body.name().is_empty();
        if is_fleeting {
            warn(
                source,
                "a hook, or an object with a generated name, is not verified",
            );
        }
        !is_fleeting
    });
    documents
}

fn named(word: &str, served: &[Resource]) -> Result<Document, Fault> {
    let mistake = |cause: &str, advice: &str| {
        Fault::new(FaultClass::Configuration, format!("{word:?} {cause}")).advise(advice)
    };
    let parts = word.split_once('/');
    let Some((kind, name)) = parts.filter(|(_, name)| !name.is_empty() && !name.contains('/'))
    else {
        return Err(mistake(
            "is not KIND/NAME",
            "Name an object as in deployment/web.",
        ));
    };
    let kind = kind.to_lowercase();
    let (kind, group) = kind
        .split_once('.')
        .map_or((&*kind, None), |it| (it.0, Some(it.1)));
    let mut short_names = WITH_HEALTH.iter().chain(&OTHER_SHORT_NAMES);
    let long = short_names
        .find(|it| it.1 == kind && !kind.is_empty())
        .map_or(kind, |it| it.0);
    let mut fitting: Vec<&Resource> = served
        .iter()
        .filter(|it| it.kind.eq_ignore_ascii_case(long) || it.plural == kind)
        .filter(|it| group.is_none_or(|group| it.group == group))
        .collect();
    if let Some(built_in) = fitting
        .iter()
        .copied()
        .find(|it| !kinds::is_custom(&it.group))
    {
        fitting = vec![built_in];
    }
    match fitting[..] {
        [resource] => Ok(stub(resource, name)),
        [] => Err(mistake(
            "is of no kind that the cluster serves, nor a context",
            "`kubectl api-resources` lists the kinds.",
        )),
        _ => {
            let full = fitting
                .iter()
                .map(|it| format!("{}/{name}", it.group_kind()));
            let advice = format!("Write one of {}.", Vec::from_iter(full).join(", "));
            Err(mistake("could be of several kinds", &advice))
        }
    }
}

fn stub(resource: &Resource, name: &str) -> Document {
    let api_version = resource.api_version();
    Document {
        body: json!({"apiVersion": api_version, "kind": resource.kind, "metadata": {"name": name}}),
        source: Source::named("the command line"),
    }
}

/// What has a health and matches the selector, less what is judged through its owner or is on its way out.
async fn sweep(site: &Site, served: &[Resource], faults: &mut Vec<Fault>) -> Vec<Document> {
    let is_swept = |it: &&Resource| match kinds::is_custom(&it.group) {
        true => it.namespaced && it.prunable,
        false => WITH_HEALTH.iter().any(|(kind, _)| *kind == it.kind),
    };
    let lists = served.iter().filter(is_swept).map(|resource| async move {
        let scope = Scope {
            labels: selector_text(&site.release.selector),
            ..Scope::all(resource, site.home(), Shape::Metadata)
        };
        (resource, site.client.list(&scope, Freshness::Current).await)
    });
    let (mut found, mut unread) = (Vec::new(), Vec::new());
    for (resource, listing) in join_all(lists).await {
        match listing {
            Ok(listing) => found.extend(listing.items.into_iter().map(|it| (resource, it))),
            // Its CRD has just been deleted.
            Err(error) if error.code() == Some(404) => {}
            Err(error) if error.is_forbidden() && resource.group != "apps" => {
                unread.push(resource.group_kind().to_string());
            }
            Err(error) => faults.push(failed_to(&format!("list the {}", resource.plural), &error)),
        }
    }
    if !unread.is_empty() {
        let kinds = unread.join(", ");
        site.session.warn(format!(
            "You may not list these kinds, so they are not verified: {kinds}"
        ));
    }
    // An owner's verdict does not always cover its workloads, so those stay.
    let is_part = |resource: &Resource, object: &Value| {
        resource.group != "apps" && !object["metadata"]["ownerReferences"].items().is_empty()
    };
    let wanted = found
        .iter()
        .filter(|(resource, it)| !it.is_terminating() && !is_part(resource, it));
    wanted
        .map(|(resource, object)| stub(resource, object.name()))
        .collect()
}

/// A missing right is told at once, and not as a timeout. Few who only read may read Secrets.
async fn check_rights(site: &Site, objects: &mut [Chosen]) -> Vec<Fault> {
    let samples = objects
        .iter()
        .map(|it| ((&it.subject.id.kind, &it.subject.id.namespace), it));
    let samples: BTreeMap<_, _> = samples.collect();
    let reads = samples.into_iter().map(|(place, sample)| async move {
        let at = sample.resource.address(&sample.subject.id);
        let error = site.client.get(at, Shape::Metadata).await.err()?;
        error
            .is_forbidden()
            .then(|| ((place.0.clone(), place.1.clone()), error))
    });
    let mut faults = Vec::new();
    for ((kind, namespace), error) in join_all(reads).await.into_iter().flatten() {
        if kinds::is_secret(&kind) {
            let is_there = |id: &ObjectId| id.kind == kind && id.namespace == namespace;
            let secrets = objects.iter_mut().filter(|it| is_there(&it.subject.id));
            secrets.for_each(|secret| secret.expected = None);
        } else {
            faults.push(failed_to(&format!("read a {kind}"), &error));
        }
    }
    faults
}
