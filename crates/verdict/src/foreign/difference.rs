//! Whether a live object is the declared one, for a user who may not ask the server for a dry run.
//!
//! All that is declared must be there. What else is there may be a default or another writer's, so it
//! counts only where the object shows that the applying tool put it there.

use moorline_json::Value;
use moorline_object::kinds;

use super::defaults::{is_blank, is_respelt, is_template_default};
use crate::GroupKind;
use crate::field_sets::{self, child};
use crate::fields::Fields;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Maps to which the server adds no default.
const FREE_MAPS: [&str; 4] = ["data", "binaryData", "nodeSelector", "matchLabels"];

/// Lists of a pod that have no keys, and to which controllers add.
const GROWING_LISTS: [&str; 3] = ["envFrom", "readinessGates", "tolerations"];

/// The same place in each of the trees.
#[derive(Clone, Copy)]
struct Place<'a> {
    declared: &'a Value,
    live: &'a Value,
    /// What the applying tool owns.
    owned: &'a Value,
    last_applied: &'a Value,
    /// Of a custom resource.
    schema: &'a Value,
}

impl Place<'_> {
    fn at(self, key: &str) -> Self {
        let property = self.schema["properties"].get(key);
        Self {
            declared: &self.declared[key],
            live: &self.live[key],
            owned: &self.owned[format!("f:{key}")],
            last_applied: &self.last_applied[key],
            schema: property.unwrap_or(&self.schema["additionalProperties"]),
        }
    }
}

struct Comparison {
    /// A server-side apply owns just what it declared; any other write owns the defaults too.
    is_exact: bool,
    is_autoscaled: bool,
    is_custom: bool,
    /// Whether the defaults of a custom resource are known.
    has_schema: bool,
    /// Whether the object says who owns what.
    has_applier: bool,
}

/// Names only the field, since its value may be secret.
pub(super) fn first(declared: &Value, live: &Value, crd: Option<&Value>) -> Option<String> {
    let entries = live["metadata"]["managedFields"].items();
    let applier = entries
        .iter()
        .filter(|entry| entry["subresource"].text().is_empty())
        .max_by_key(|entry| {
            (
                overlap(&field_sets::of(entry), declared),
                entry["time"].time(),
            )
        })
        .unwrap_or(&Value::Null);
    let scales = |entry: &Value| {
        let manager = entry["manager"].text();
        entry["subresource"] == "scale" && !manager.starts_with("kubectl")
    };
    let version = live["apiVersion"].text().rsplit('/').next();
    let mut versions = crd
        .into_iter()
        .flat_map(|it| it["spec"]["versions"].items());
    let version = versions.find(|it| it["name"].as_str() == version);
    let schema = version.map_or(&Value::Null, |it| &it["schema"]["openAPIV3Schema"]);
    let comparison = Comparison {
        has_schema: schema.is_object() && applier["apiVersion"] == live["apiVersion"],
        has_applier: applier.is_object(),
        is_exact: applier["operation"] == "Apply",
        is_autoscaled: entries.iter().any(scales),
        is_custom: kinds::is_custom(&GroupKind::of(live).group),
    };
    let last_applied = match applier["manager"].text().contains("helm") || comparison.is_exact {
        true => Value::Null,
        false => serde_json::from_str(live.annotation(LAST_APPLIED).text()).unwrap_or_default(),
    };
    let root = Place {
        declared,
        live,
        owned: &field_sets::of(applier),
        last_applied: &last_applied,
        schema,
    };
    comparison.fields(root, "")
}

/// How many of the declared fields a manager owns.
fn overlap(owned: &Value, declared: &Value) -> usize {
    let keys = owned.as_object().into_iter().flatten();
    let shared = keys.map(|(key, below)| (below, child(declared, key)));
    let shared = shared.filter(|(_, declared)| !declared.is_null());
    shared
        .map(|(below, declared)| 1 + overlap(below, declared))
        .sum()
}

impl Comparison {
    fn values(&self, place: Place, path: &str) -> Option<String> {
        let is_theirs =
            path.ends_with(".caBundle") || (path == "spec.replicas" && self.is_autoscaled);
        match (place.declared, place.live) {
            _ if is_theirs => None,
            // An empty section can switch something on, where an empty map means nothing.
            (Value::Object(_), Value::Null) if self.is_custom && !is_map(place, path) => {
                Some(format!("its {path} is not as declared"))
            }
            (Value::Object(_), Value::Object(_) | Value::Null) => self.fields(place, path),
            (Value::Array(_), Value::Array(_) | Value::Null) => self.items(place, path),
            (declared, live)
                if declared == live || is_respelt(declared, live, path, self.is_custom) =>
            {
                None
            }
            _ => Some(format!("its {path} is not as declared")),
        }
    }

    fn fields(&self, place: Place, path: &str) -> Option<String> {
        let below = |key: &str| match path {
            "" => key.to_owned(),
            _ => format!("{path}.{key}"),
        };
        let is_compared = |key: &str| match path {
            "" => !["apiVersion", "kind", "status"].contains(&key),
            "metadata" => ["labels", "annotations"].contains(&key),
            _ => key != LAST_APPLIED,
        };
        let keys = |value: &Value| -> Vec<String> {
            let keys = value.as_object().into_iter().flat_map(|map| map.keys());
            keys.filter(|key| is_compared(key))
                .map(ToString::to_string)
                .collect()
        };
        let was_dropped = |key: &String| {
            // Tools add their own labels and annotations to what they apply.
            place.declared.get(key).is_none()
                && !below(key).starts_with("metadata")
                && below(key) != "spec.replicas"
                && self.is_from_tool(place.at(key), path, key)
        };
        let mut declared = keys(place.declared).into_iter();
        let wrong = declared.find_map(|key| self.values(place.at(&key), &below(&key)));
        wrong.or_else(|| {
            let key = keys(place.live).into_iter().find(was_dropped)?;
            Some(format!(
                "it still has {}, which is not declared",
                below(&key)
            ))
        })
    }

    /// Whether the applying tool put this field there, and not the server or another writer.
    fn is_from_tool(&self, place: Place, parent: &str, key: &str) -> bool {
        if is_blank(place.live) {
            return false;
        }
        let Some(owned) = place
            .owned
            .as_object()
            .filter(|_| place.last_applied.is_null())
        else {
            return !place.last_applied.is_null();
        };
        let is_free = [key, last_step(parent)]
            .iter()
            .any(|it| FREE_MAPS.contains(it));
        let is_default = match self.is_custom {
            true => !self.has_schema || !place.schema["default"].is_null(),
            false => !is_in_template(parent) || is_template_default(key, place.live),
        };
        let mut fields = owned.keys().filter_map(|it| it.strip_prefix("f:"));
        let path = format!("{parent}.{key}");
        self.is_exact
            || is_free
            || owned.keys().any(|it| it.starts_with("k:"))
            || (!is_default && owned.is_empty())
            || (!is_default && fields.any(|it| self.is_from_tool(place.at(it), &path, it)))
    }

    fn items(&self, place: Place, path: &str) -> Option<String> {
        let (declared, live) = (place.declared.items(), place.live.items());
        let owned_items: Vec<(&Value, &Value)> = (place.owned.as_object().into_iter().flatten())
            .map(|(key, below)| (child(place.live, key), below))
            .filter(|(item, _)| !item.is_null())
            .collect();
        let ownership = |item: &Value| {
            let found = owned_items.iter().find(|(it, _)| std::ptr::eq(*it, item));
            found.map(|(_, below)| *below)
        };
        let compare = |index: usize, declared: &Value, live: &Value| {
            let label = declared["name"]
                .as_str()
                .map_or(index.to_string(), String::from);
            let mut earlier = place.last_applied.items().iter();
            let place = Place {
                declared,
                live,
                owned: ownership(live).unwrap_or(&Value::Null),
                last_applied: earlier
                    .find(|it| it["name"].is_string() && it["name"] == live["name"])
                    .unwrap_or(&Value::Null),
                schema: &place.schema["items"],
            };
            self.values(place, &format!("{path}[{label}]"))
        };
        // A list without keys is written whole, so whoever adds to one takes it from the tool.
        let has_grown = self.has_applier
            && place.owned.is_null()
            && !self.is_custom
            && GROWING_LISTS.contains(&last_step(path))
            && place.last_applied.items().len() <= declared.len();
        if owned_items.is_empty() && !has_grown && !path.ends_with("tolerations") {
            let mut pairs = declared.iter().zip(live).enumerate();
            let wrong = pairs.find_map(|(index, (ours, theirs))| compare(index, ours, theirs));
            let is_filled_in = declared.is_empty() && place.owned.is_null();
            let has_other_length = declared.len() != live.len() && !is_filled_in;
            return wrong.or(has_other_length.then(|| format!("its {path} is not as declared")));
        }
        let mut unmatched: Vec<&Value> = live.iter().collect();
        for (index, item) in declared.iter().enumerate() {
            match unmatched
                .iter()
                .position(|it| compare(index, item, it).is_none())
            {
                Some(found) => drop(unmatched.remove(found)),
                None => {
                    let namesake = unmatched.iter().find(|it| it["name"] == item["name"]);
                    let difference = namesake.and_then(|it| compare(index, item, it));
                    return difference.or(Some(format!("its {path} lacks a declared item")));
                }
            }
        }
        let is_injected = |it: &Value| it["key"].text().starts_with("node.kubernetes.io/");
        let is_left_over = |it: &&Value| match owned_items.is_empty() {
            true => !is_injected(it) && !has_grown,
            false => ownership(it).is_some(),
        };
        let left_over = unmatched.iter().any(is_left_over);
        left_over.then(|| format!("its {path} still has an item that is not declared"))
    }
}

fn last_step(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

fn is_in_template(path: &str) -> bool {
    path.contains("spec.template")
}

fn is_map(place: Place, path: &str) -> bool {
    let mut names = ["annotations", "labels"].iter().chain(&FREE_MAPS);
    place.schema.get("additionalProperties").is_some() || names.any(|it| *it == last_step(path))
}
