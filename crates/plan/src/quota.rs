//! Whether a quota has room, now or once an object is gone.

use moorline_json::Value;
use moorline_object::Fields;
use moorline_verdict::thousandths;

use crate::needs::pod_spec;

/// What is too small for a new workload's pods beside those that run now.
pub fn shortage(workload: &Value, quota: &Value) -> Option<String> {
    if quota["spec"]["scopes"].is_array() || quota["spec"]["scopeSelector"].is_object() {
        return None;
    }
    let (resource, _) = quota["status"]["hard"]
        .as_object()?
        .iter()
        .find(|(resource, hard)| {
            let wanted = of_pod(pod_spec(workload), resource) * workload.desired_replicas() as f64;
            let both =
                thousandths(quota["status"]["used"][resource].text()).zip(thousandths(hard.text()));
            wanted > 0.0 && both.is_some_and(|(used, hard)| used + wanted > hard)
        })?;
    Some(format!("the {resource} of quota {}", quota.name()))
}

/// Whether a request that a quota has refused fits once `peer`, an object of its kind, is gone.
pub fn fits_without(refusal: &str, peer: &Value) -> bool {
    let amounts = |part: &str| {
        let list = refusal.split_once(part)?.1.split(' ').next()?;
        let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
        pairs
            .map(|(resource, amount)| Some((resource, thousandths(amount)?)))
            .collect::<Option<Vec<_>>>()
    };
    let fits = || {
        let (wanted, used, hard) = (
            amounts("requested: ")?,
            amounts("used: ")?,
            amounts("limited: ")?,
        );
        let mut all = wanted.iter().zip(&used).zip(&hard);
        Some(
            !wanted.is_empty()
                && all.all(|(((resource, wanted), used), hard)| {
                    used.1 - usage(peer, resource) + wanted <= hard.1
                }),
        )
    };
    refusal.contains("exceeded quota") && fits() == Some(true)
}

/// In thousandths.
fn usage(object: &Value, resource: &str) -> f64 {
    let spec = &object["spec"];
    let count = match resource {
        "services.loadbalancers" => usize::from(spec["type"] == "LoadBalancer"),
        "services.nodeports" => spec["ports"]
            .items()
            .iter()
            .filter(|it| it["nodePort"].is_number())
            .count(),
        _ if resource.ends_with("requests.storage") => {
            return thousandths(spec["resources"]["requests"]["storage"].text())
                .unwrap_or_default();
        }
        _ if object["kind"] != "Pod" || resource.starts_with("count/") => 1,
        _ if ["Succeeded", "Failed"].contains(&object["status"]["phase"].text()) => 0,
        _ => return of_pod(spec, resource),
    };
    count as f64 * 1000.0
}

fn of_pod(spec: &Value, resource: &str) -> f64 {
    if ["pods", "count/pods"].contains(&resource) {
        return 1000.0;
    }
    let (part, name) = resource.split_once('.').unwrap_or(("requests", resource));
    let amount = |container: &Value| thousandths(container["resources"][part][name].text());
    spec["containers"].items().iter().filter_map(amount).sum()
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn only_what_uses_the_lacking_resource_makes_room() {
        let refusal = |resource: &str, [wanted, used, hard]: [&str; 3]| {
            format!(
                "exceeded quota: all, requested: {resource}={wanted}, used: {resource}={used}, limited: {resource}={hard}"
            )
        };
        let service = json!({"kind": "Service", "spec": {"ports": [{"port": 80}]}});
        let claim = json!({"spec": {"resources": {"requests": {"storage": "1Gi"}}}});
        assert!(fits_without(
            &refusal("services", ["1", "2", "2"]),
            &service
        ));
        assert!(!fits_without(
            &refusal("services", ["1", "3", "2"]),
            &service
        ));
        assert!(!fits_without(
            &refusal("services.nodeports", ["1", "1", "1"]),
            &service
        ));
        assert!(fits_without(
            &refusal("requests.storage", ["2Gi", "1Gi", "2Gi"]),
            &claim
        ));
        assert!(!fits_without(
            &refusal("requests.storage", ["3Gi", "1Gi", "2Gi"]),
            &claim
        ));
    }
}
