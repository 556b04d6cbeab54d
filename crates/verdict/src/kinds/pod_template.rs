//! A PodTemplate is verified by existing.

use super::{RARELY_FAILS, Rule, existence};

pub(super) const RULE: Rule = Rule {
    timeout_advice: RARELY_FAILS,
    ..Rule::new("", "PodTemplate", 300, existence::available)
};
