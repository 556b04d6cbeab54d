//! An Ingress is verified by existing, since many controllers never publish an address.

use super::{Rule, existence};

pub(super) const RULE: Rule = Rule::new("networking.k8s.io", "Ingress", 30, existence::created);
