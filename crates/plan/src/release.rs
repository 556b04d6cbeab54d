//! A release's name, and the names and labels that follow from it. All of them are stored in clusters,
//! so none may change.

use std::collections::BTreeMap;

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, ObjectId};

use crate::{Fault, FaultClass, Target, digest};

pub const LABEL: &str = "moorline.dev/release";

const LONGEST_LABEL: usize = 63;

#[derive(Clone, Debug)]
pub struct Release {
    pub name: String,
    /// Where its records and its lock are, and the objects that name no namespace.
    pub home: String,
    pub global: bool,
    /// The labels that all its objects have.
    pub selector: BTreeMap<String, String>,
}

impl Release {
    pub fn of(target: &Target) -> Result<Self, Fault> {
        let name = target
            .release
            .clone()
            .unwrap_or_else(|| name_for(&target.selector));
        for (what, name) in [("namespace", &target.namespace), ("release name", &name)] {
            if !is_dns_label(name) {
                let fault = Fault::new(
                    FaultClass::Configuration,
                    format!("'{name}' is not a valid {what}"),
                );
                return Err(
                    fault.advise("Use up to 63 lower-case letters, digits and inner dashes.")
                );
            }
        }
        Ok(Self {
            name,
            home: target.namespace.clone(),
            selector: target.selector.clone(),
            global: target.global,
        })
    }

    /// `namespace` is `None` for a cluster-scoped object.
    pub fn id(&self, kind: GroupKind, name: &str, namespace: Option<&str>) -> ObjectId {
        ObjectId {
            is_abroad: namespace.is_some_and(|namespace| namespace != self.home),
            ..ObjectId::new(kind, name.to_owned(), namespace.map(str::to_owned))
        }
    }

    /// The value of [`LABEL`] for an object of this namespace. Outside the home it tells releases of one
    /// name in different namespaces apart.
    pub fn label(&self, namespace: Option<&str>) -> String {
        if self.global || namespace == Some(&self.home) {
            return self.name.clone();
        }
        let label = format!("{}.{}", self.name, self.home);
        if label.len() <= LONGEST_LABEL {
            label
        } else {
            shortened(&label, &label)
        }
    }

    /// The name of its Lease and of its record's first Secret.
    pub fn stored_name(&self) -> String {
        format!(
            "{}.{}",
            if self.global {
                "moorline-global"
            } else {
                "moorline"
            },
            self.name
        )
    }
}

/// The release that an object's label names.
pub fn labelled(object: &Value) -> Option<&str> {
    object.labels()[LABEL].as_str()
}

/// The release that a label's value stands for, in words.
pub fn describe(label: &str) -> String {
    match label.split_once('.') {
        Some((name, home)) => format!("release {name} of namespace {home}"),
        None => format!("release {label}"),
    }
}

/// A selector in the server's syntax.
pub fn selector_text(selector: &BTreeMap<String, String>) -> String {
    selector
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect::<Vec<_>>()
        .join(",")
}

fn name_for(selector: &BTreeMap<String, String>) -> String {
    if selector.is_empty() {
        return "default".to_owned();
    }
    let text = selector_text(selector);
    let lower = text.to_ascii_lowercase();
    let words: Vec<&str> = lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    shortened(&words.join("-"), &text)
}

/// A readable start, and a hash that keeps different `identity`s apart.
fn shortened(readable: &str, identity: &str) -> String {
    let start: String = readable.chars().take(40).collect();
    let hash: String = digest::of_bytes(identity.as_bytes())
        .chars()
        .take(8)
        .collect();
    format!("{}-{hash}", start.trim_end_matches(['-', '.']))
        .trim_start_matches('-')
        .to_owned()
}

pub(crate) fn is_dns_label(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=LONGEST_LABEL).contains(&name.len())
        && name.chars().all(allowed)
        && !name.starts_with('-')
        && !name.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(pairs: &[(&str, &str)]) -> String {
        name_for(
            &pairs
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect(),
        )
    }

    #[test]
    fn a_selector_gives_a_valid_name_of_its_own() {
        assert_eq!(named(&[]), "default");
        assert_eq!(named(&[("app", "web")]), "app-web-f95e1400");
        assert_ne!(named(&[("app", "Web")]), named(&[("app", "web")]));
        for odd in [
            named(&[("é", "")]),
            named(&[("app.kubernetes.io/name", &"x".repeat(63))]),
        ] {
            assert!(is_dns_label(&odd), "{odd}");
        }
    }

    #[test]
    fn an_object_outside_the_home_is_labelled_with_the_home_too() {
        let release = |namespace: &str| Release {
            name: "web".into(),
            home: namespace.into(),
            selector: BTreeMap::new(),
            global: false,
        };
        assert_eq!(release("shop").label(Some("shop")), "web");
        assert_eq!(release("shop").label(None), "web.shop");
        assert_eq!(release("shop").label(Some("other")), "web.shop");
        assert!(release(&"n".repeat(63)).label(None).len() <= LONGEST_LABEL);
    }
}
