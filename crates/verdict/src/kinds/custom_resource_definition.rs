//! A CRD passes when its names are accepted and it is served.

use super::Rule;
use crate::Problem;
use crate::assessment::Assessment;
use crate::fields::Fields;
use crate::look::Look;

pub(super) const RULE: Rule = Rule {
    timeout_advice: "The names that this CRD asks for were neither accepted nor rejected in time.",
    ..Rule::new(
        "apiextensions.k8s.io",
        "CustomResourceDefinition",
        120,
        assess,
    )
};

fn assess(look: &mut Look) -> Assessment {
    let names = look.live.condition("NamesAccepted");
    if names.is_false() {
        let problem = Problem::new(
            "NamesRejected",
            format!("its names were rejected: {}", names.explanation()),
        );
        let rejected = Assessment::waiting(names.explanation(), "names rejected").failed(problem);
        Assessment {
            krane_failure: Some(names.explanation()),
            ..rejected
        }
    } else if !names.is_true() {
        Assessment::waiting("Unknown", "waiting for its names to be accepted")
    } else if look.live.condition("Established").is_true() {
        Assessment::passed("Names accepted", "established")
    } else {
        let krane_timeout = Some(
            "The names of this CRD were accepted, but it was not established in time.".to_owned(),
        );
        Assessment {
            krane_timeout,
            ..Assessment::waiting("Names accepted", "waiting to be established")
        }
    }
}
