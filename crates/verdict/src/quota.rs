//! Whether a quota's refusal still holds. A controller keeps showing it while it backs off, for up to 17 minutes.

use moorline_json::Value;

use crate::context::RuleContext;
use crate::quantity::thousandths;
use crate::{Filter, Unknown};

/// Whether the quota that the refusal names is known to allow it now; `None` while that is being read.
pub(crate) fn has_room_now(cx: &RuleContext, refusal: &str) -> Option<bool> {
    let Some((name, requested)) = parse(refusal) else {
        return Some(false);
    };
    match cx.find("", "ResourceQuota", Filter::Name(name.to_owned())) {
        Ok(found) => Some(found.iter().any(|quota| fits(requested, &quota["status"]))),
        Err(Unknown::Loading) => None,
        Err(_) => Some(false),
    }
}

/// The quota's name, and a list such as `limits.cpu=500m,pods=1`.
fn parse(refusal: &str) -> Option<(&str, &str)> {
    let (_, rest) = refusal.split_once("exceeded quota: ")?;
    let (name, rest) = rest.split_once(", requested: ")?;
    Some((name, rest.split_once(", used: ")?.0))
}

fn fits(requested: &str, status: &Value) -> bool {
    let has_room = |request: &str| {
        let (resource, amount) = request.split_once('=')?;
        let [used, hard] =
            ["used", "hard"].map(|part| thousandths(status[part][resource].as_str()?));
        Some(used? + thousandths(amount)? <= hard?)
    };
    requested
        .split(',')
        .all(|request| has_room(request) == Some(true))
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn a_request_fits_only_if_each_of_its_resources_is_known_to() {
        let status = json!({
            "used": {"cpu": "100m", "memory": "1536Mi", "storage": "1e3", "pods": "2"},
            "hard": {"cpu": "0.3", "memory": "2Gi", "storage": "1M", "pods": "2"},
        });
        for requested in ["cpu=200m", "cpu=200m,memory=512Mi", "storage=999k"] {
            assert!(fits(requested, &status), "{requested}");
        }
        for requested in [
            "cpu=201m",
            "memory=513Mi",
            "storage=1M",
            "cpu=1m,pods=1",
            "gpu=1",
            "cpu=lots",
            "cpu=é",
            "",
        ] {
            assert!(!fits(requested, &status), "{requested}");
        }
    }
}
