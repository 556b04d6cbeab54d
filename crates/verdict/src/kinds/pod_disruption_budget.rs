//! A PodDisruptionBudget passes when its controller has seen it.

use super::{RARELY_FAILS, Rule};
use crate::assessment::Assessment;
use crate::fields::Fields;
use crate::look::Look;

pub(super) const RULE: Rule = Rule {
    timeout_advice: RARELY_FAILS,
    ..Rule::new("policy", "PodDisruptionBudget", 10, assess)
};

fn assess(look: &mut Look) -> Assessment {
    if look.live.is_current() {
        Assessment::passed("Available", "in effect")
    } else {
        Assessment::waiting("Available", "waiting for its controller")
    }
}
