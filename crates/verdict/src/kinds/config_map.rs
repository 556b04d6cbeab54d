//! A ConfigMap is verified by existing.

use super::{RARELY_FAILS, Rule, existence};

pub(super) const RULE: Rule = Rule {
    timeout_advice: RARELY_FAILS,
    ..Rule::new("", "ConfigMap", 30, existence::available)
};
