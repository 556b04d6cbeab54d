//! A RoleBinding is verified by existing.

use super::{RARELY_FAILS, Rule, existence};

pub(super) const RULE: Rule = Rule {
    timeout_advice: RARELY_FAILS,
    ..Rule::new(
        "rbac.authorization.k8s.io",
        "RoleBinding",
        30,
        existence::created,
    )
};
