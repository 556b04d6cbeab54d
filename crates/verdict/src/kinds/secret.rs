//! A Secret is verified by existing; its data is never read.

use super::{RARELY_FAILS, Rule, existence};

pub(super) const RULE: Rule = Rule {
    timeout_advice: RARELY_FAILS,
    ..Rule::new("", "Secret", 30, existence::available)
};
