//! A NetworkPolicy is verified by existing.

use super::{RARELY_FAILS, Rule, existence};

pub(super) const RULE: Rule = Rule {
    timeout_advice: RARELY_FAILS,
    ..Rule::new("networking.k8s.io", "NetworkPolicy", 30, existence::created)
};
