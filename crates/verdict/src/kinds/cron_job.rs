//! A CronJob is verified by existing; the Jobs that it starts are not judged.

use super::{RARELY_FAILS, Rule, existence};

pub(super) const RULE: Rule = Rule {
    timeout_advice: RARELY_FAILS,
    ..Rule::new("batch", "CronJob", 30, existence::exists)
};
