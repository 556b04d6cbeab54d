//! A ServiceAccount is verified by existing.

use super::{RARELY_FAILS, Rule, existence};

pub(super) const RULE: Rule = Rule {
    timeout_advice: RARELY_FAILS,
    ..Rule::new("", "ServiceAccount", 30, existence::created)
};
