//! A release's name, and the names and labels that follow from it. All of them are stored in clusters,
//! so none may change.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::object::Object;
use crate::{Fault, FaultClass, Target, digest};

pub(crate) const LABEL: &str = "moorline.dev/release";

const LONGEST_LABEL: usize = 63;

#[derive(Clone, Debug)]
pub(crate) struct Release {
    pub(crate) name: String,
    /// Where its records and its lock are.
    pub(crate) namespace: String,
    pub(crate) global: bool,
}

impl Release {
    pub(crate) fn of(target: &Target) -> Result<Self, Fault> {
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
            namespace: target.namespace.clone(),
            global: target.global,
        })
    }

    /// The value of [`LABEL`]. On a cluster-scoped object it tells releases of one name in different
    /// namespaces apart.
    pub(crate) fn label(&self, namespaced: bool) -> String {
        if namespaced || self.global {
            return self.name.clone();
        }
        let label = format!("{}.{}", self.name, self.namespace);
        if label.len() <= LONGEST_LABEL {
            label
        } else {
            shortened(&label, &label)
        }
    }

    /// The name of its Lease and of its record's first Secret.
    pub(crate) fn stored_name(&self) -> String {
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
pub(crate) fn labelled(object: &Value) -> Option<&str> {
    object.labels()[LABEL].as_str()
}

/// A selector in the server's syntax.
pub(crate) fn selector_text(selector: &BTreeMap<String, String>) -> String {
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

fn is_dns_label(name: &str) -> bool {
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
    fn a_cluster_scoped_object_is_labelled_with_the_namespace_too() {
        let release = |namespace: &str| Release {
            name: "web".into(),
            namespace: namespace.into(),
            global: false,
        };
        assert_eq!(release("shop").label(true), "web");
        assert_eq!(release("shop").label(false), "web.shop");
        assert!(release(&"n".repeat(63)).label(false).len() <= LONGEST_LABEL);
    }
}
