//! An APIService passes when the API server can reach it.

use super::{Rule, existence};
use crate::assessment::{Assessment, Tolerance};
use crate::fields::Fields;
use crate::look::Look;
use crate::{CustomResources, Problem};

pub(super) const RULE: Rule = Rule::new("apiregistration.k8s.io", "APIService", 300, assess);

fn assess(look: &mut Look) -> Assessment {
    if look.policy.custom_resources == CustomResources::Exists {
        return existence::unmonitored(look);
    }
    let available = look.live.condition("Available");
    if available.is_true() {
        return Assessment::passed("Available", "available");
    }
    let waiting = Assessment::waiting("Exists", "waiting to be available");
    if available.is_null() {
        return waiting;
    }
    waiting.with(
        Problem::new(
            "NotReady",
            format!("it is not available: {}", available.explanation()),
        ),
        Tolerance::Unlimited,
    )
}
