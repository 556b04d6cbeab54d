//! Objects that have no health, in each of the wordings that krane has for them.

use super::Rule;
use crate::CustomResources;
use crate::assessment::Assessment;
use crate::look::Look;

/// For a built-in kind without a rule of its own.
pub(super) const RULE: Rule = Rule::new("", "", 300, unmonitored);

pub(super) fn available(_: &mut Look) -> Assessment {
    Assessment::passed("Available", "exists")
}

pub(super) fn created(_: &mut Look) -> Assessment {
    Assessment::passed("Created", "exists")
}

pub(super) fn exists(_: &mut Look) -> Assessment {
    Assessment::passed("Exists", "exists")
}

pub(super) fn unmonitored(look: &mut Look) -> Assessment {
    if look.policy.custom_resources == CustomResources::Exists {
        let id = &look.subject.id;
        look.note(format!(
            "Don't know how to monitor resources of type {}. Assuming {id} deployed successfully.",
            id.kind.kind
        ));
    }
    exists(look)
}
