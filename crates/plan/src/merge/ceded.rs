//! Declared fields that are another writer's once the object exists: those that `ignore-fields` names,
//! and placeholders that are there to be filled in.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use moorline_json::{Text, Value};
use moorline_object::{Fields, GroupKind, kinds};
use moorline_verdict::annotations::{self, Finding};
use moorline_verdict::field_sets;

use super::edits;
use super::ownership::{self, is_leaf};
use super::path::{self, Path, Step};

#[derive(Clone, Default)]
pub struct Ceded {
    ignored: Vec<Path>,
    /// These are ceded only to someone who has written them.
    placeholders: Vec<Path>,
    /// An empty value of data may be meant, and then a person's edit of it is drift.
    is_data: bool,
}

/// Annotations and labels that ask a controller for a certificate authority.
const INJECTIONS: [&str; 5] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
    "config.openshift.io/inject-trusted-cabundle",
];

/// The errors and the warnings about a manifest's `ignore-fields`.
pub(crate) fn check(manifest: &Value) -> (Option<Finding>, Option<Finding>) {
    let finding = |message| Finding {
        field: "metadata.annotations[moorline.dev/ignore-fields]".to_owned(),
        message,
    };
    let error = |message| (Some(finding(message)), None);
    let Some(text) = annotations::get(manifest, "ignore-fields") else {
        return (None, None);
    };
    let paths = match path::parse_list(text) {
        Ok(paths) => paths,
        Err(text) => {
            return error(format!(
                "ignore-fields has '{text}', which is no path; write one as a plan shows it, such as spec.template.spec.containers[name=web].image"
            ));
        }
    };
    let identity = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];
    let identity = Vec::from_iter(identity.into_iter().filter_map(path::parse));
    let covers = |path: &Path, field: &Path| {
        path.len() <= field.len()
            && path
                .iter()
                .zip(field)
                .all(|(a, b)| a == b || *a == Step::Any)
    };
    if paths
        .iter()
        .any(|path| identity.iter().any(|field| covers(path, field)))
    {
        return error("ignore-fields cannot cover an object's kind or name".to_owned());
    }
    let idle = paths.iter().position(|path| !path::exists(manifest, path));
    let warning = |place: usize| {
        format!(
            "path {} of ignore-fields names no field of this manifest",
            place + 1
        )
    };
    (None, idle.map(warning).map(finding))
}

impl Ceded {
    pub(crate) fn of(kind: &GroupKind, manifest: &Value) -> Self {
        let text = annotations::get(manifest, "ignore-fields").unwrap_or_default();
        let mut ignored = path::parse_list(text).unwrap_or_default();
        // Binding fills it in, for good.
        if kind.is("", "PersistentVolumeClaim") && manifest["spec"]["volumeName"] == "" {
            ignored.extend(path::parse("spec.volumeName"));
        }
        Self {
            ignored,
            placeholders: placeholders(kind, manifest),
            is_data: manifest["data"].is_object(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ignored.is_empty() && self.placeholders.is_empty()
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.ignored.iter().chain(&self.placeholders)
    }

    /// What the manifest promises.
    pub(crate) fn remove_from(&self, manifest: &mut Value) {
        self.paths().for_each(|path| path::remove(manifest, path));
    }

    /// Makes a set of owned fields the same whoever has the ceded ones.
    pub fn remove_from_set(&self, set: &mut Value, manifest: &Value, live: &Value) {
        let is_watched = self.is_watched(live);
        let placeholders = self.placeholders.iter().filter(|_| !is_watched);
        for path in self.ignored.iter().chain(placeholders) {
            disown(set, manifest, path);
        }
    }

    /// Whether the placeholders count after all, since a person may have filled one in.
    pub(crate) fn is_watched(&self, live: &Value) -> bool {
        self.is_data && !self.placeholders.is_empty() && edits::has_people(live)
    }

    /// The body with the live values of the ceded fields. With `may_omit`, as for an apply, those that
    /// others own are left out instead, so that their next write meets no conflict.
    pub(crate) fn settle(&self, mut body: Value, live: &Value, may_omit: bool) -> Value {
        for (paths, is_placeholder) in [(&self.ignored, false), (&self.placeholders, true)] {
            let theirs = match is_placeholder && self.is_data {
                true => ownership::fields_of(live, edits::is_controller),
                false => ownership::others_fields(live),
            };
            let theirs = &Some(theirs).filter(|set| !is_leaf(set)).unwrap_or_default();
            let place = Place {
                live,
                theirs,
                is_placeholder,
                is_within_theirs: false,
                may_omit,
            };
            for path in paths {
                body = place.settle(body, path).unwrap_or_default();
            }
        }
        body
    }
}

fn placeholders(kind: &GroupKind, manifest: &Value) -> Vec<Path> {
    let is_injected = || {
        let is_set =
            |key: &&str| manifest.annotation(key).is_string() || manifest.labels()[key].is_string();
        INJECTIONS.iter().any(is_set)
    };
    let is_open = |bundle: &Value| {
        let text = BASE64_STANDARD.decode(bundle.text()).unwrap_or_default();
        bundle.is_string()
            && (is_injected() || !String::from_utf8_lossy(&text).contains("-----BEGIN"))
    };
    let mut texts = Vec::new();
    if kinds::is_interceptor(kind) {
        texts.extend(is_open(&manifest["spec"]["caBundle"]).then(|| "spec.caBundle".to_owned()));
        for webhook in manifest["webhooks"].items() {
            let field = |name: &str| format!("webhooks[name={}].{name}", webhook["name"].text());
            texts.extend(
                is_open(&webhook["clientConfig"]["caBundle"])
                    .then(|| field("clientConfig.caBundle")),
            );
            // Istio turns it to Fail once its server answers.
            let is_provisional =
                webhook["failurePolicy"] == "Ignore" && manifest.label("app") == "istiod";
            texts.extend(is_provisional.then(|| field("failurePolicy")));
        }
    } else if kinds::is_crd(kind) {
        let bundle = &manifest["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"];
        texts.extend(
            is_open(bundle).then(|| "spec.conversion.webhook.clientConfig.caBundle".to_owned()),
        );
    } else if kinds::is_secret(kind) || (kind.is("", "ConfigMap") && is_injected()) {
        let entries = manifest["data"].as_object().into_iter().flatten();
        texts.extend(
            entries
                .filter(|(_, value)| *value == "")
                .map(|(key, _)| format!("data[{key}]")),
        );
    } else if manifest["aggregationRule"].is_object() && manifest["rules"].is_array() {
        texts.push("rules".to_owned());
    }
    texts.iter().filter_map(|text| path::parse(text)).collect()
}

/// One node of the live object, and what others own at it.
#[derive(Clone, Copy)]
struct Place<'a> {
    live: &'a Value,
    theirs: &'a Value,
    is_placeholder: bool,
    /// Whether they own an atomic list or map around it, which can only be sent whole.
    is_within_theirs: bool,
    may_omit: bool,
}

impl<'a> Place<'a> {
    fn settle(self, declared: Value, path: &[Step]) -> Option<Value> {
        let Some((step, rest)) = path.split_first() else {
            return match self.is_within_theirs || !self.theirs.is_null() {
                false if self.is_placeholder => Some(declared),
                true if self.may_omit && !self.is_within_theirs => unowned(self.live, self.theirs),
                _ => Some(self.live.clone()).filter(|live| !live.is_null()),
            };
        };
        Some(match declared {
            // What is new as a whole gets its first values.
            _ if self.live.is_null() => declared,
            Value::Object(map) => {
                let entries = map.into_iter().filter_map(|(key, value)| {
                    let value = match step.leads_to_key(&key) {
                        true => self
                            .at(&self.live[&key], &format!("f:{key}"))
                            .settle(value, rest)?,
                        false => value,
                    };
                    Some((key, value))
                });
                entries.collect()
            }
            Value::Array(items) => {
                let items = items.into_iter().enumerate().filter_map(|(index, item)| {
                    let live = counterpart(self.live, step, index, &item);
                    if live.is_null() || !step.leads_to_item(index, &item) {
                        return Some(item);
                    }
                    let place = self.at(
                        live,
                        key_of(self.theirs, self.live, live).unwrap_or_default(),
                    );
                    // An item cannot do without its key.
                    let may_omit = self.may_omit && !rest.is_empty();
                    Self { may_omit, ..place }.settle(item, rest)
                });
                items.collect()
            }
            _ => declared,
        })
    }

    fn at(self, live: &'a Value, key: &str) -> Self {
        Self {
            live,
            theirs: &self.theirs[key],
            is_within_theirs: self.is_within_theirs || is_leaf(self.theirs),
            ..self
        }
    }
}

fn counterpart<'a>(list: &'a Value, step: &Step, index: usize, item: &Value) -> &'a Value {
    let key = match step {
        Step::Item(key, _) => key,
        _ if item["name"].is_string() => "name",
        _ => return &list[index],
    };
    let found = list.items().iter().find(|live| live[key] == item[key]);
    found.unwrap_or(&Value::Null)
}

/// The key under which a set has this item of a list.
pub(super) fn key_of<'a>(set: &'a Value, list: &Value, item: &Value) -> Option<&'a str> {
    let mut keys = set.as_object()?.keys().map(|key| key.as_str());
    keys.find(|key| std::ptr::eq(field_sets::child(list, key), item))
}

/// What is left of a value without the parts in `set`.
fn unowned(value: &Value, set: &Value) -> Option<Value> {
    match value {
        _ if value.is_null() || is_leaf(set) => None,
        _ if set.is_null() => Some(value.clone()),
        Value::Object(map) => {
            let own = |(key, value): (&Text, &Value)| {
                Some((key.clone(), unowned(value, &set[format!("f:{key}")])?))
            };
            Some(map.iter().filter_map(own).collect())
        }
        Value::Array(items) => {
            let is_theirs = |item: &&Value| {
                key_of(set, value, item)
                    .is_some_and(|key| is_leaf(&set[key]) || set[key]["."].is_object())
            };
            Some(
                items
                    .iter()
                    .filter(|item| !is_theirs(item))
                    .cloned()
                    .collect(),
            )
        }
        _ => None,
    }
}

/// Removes the path from a set of fields, and says whether that has emptied the set.
fn disown(set: &mut Value, declared: &Value, path: &[Step]) -> bool {
    let (Some((step, rest)), Some(nodes)) = (path.split_first(), set.as_object_mut()) else {
        return true;
    };
    let had = nodes.len();
    nodes.retain(|key, node| {
        let child = field_sets::child(declared, key);
        let is_meant = match key.strip_prefix("f:") {
            Some(name) => step.leads_to_key(name),
            None => (declared.items().iter().enumerate())
                .any(|(index, item)| std::ptr::eq(item, child) && step.leads_to_item(index, item)),
        };
        !is_meant || !disown(node, child, rest)
    });
    had > 0 && nodes.is_empty()
}
