use moorline_json::{Value, json};
use moorline_verdict::annotations::Finding;
use moorline_verdict::validate;

use crate::world::apply;

#[test]
fn bad_annotation_values_are_errors_that_name_the_key_as_written() {
    let cases = [
        (
            "timeout-override",
            "0s",
            "annotation is invalid: Value must be greater than 0",
        ),
        ("timeout-override", "24h1s", "Value must be less than 24h"),
        ("timeout-override", "", "annotation is invalid"),
        ("timeout-override", "300", "annotation is invalid"),
        (
            "deploy-method-override",
            "patch",
            "Acceptable values: create, replace, replace-force",
        ),
        ("prune", "no", "Acceptable values: true, false"),
        (
            "required-rollout",
            "maxunavailable",
            "is invalid. Acceptable values: maxUnavailable, full, none",
        ),
        ("required-rollout", "abc50%", "is invalid"),
        ("required-rollout", "-5%", "is invalid"),
        ("required-rollout", "150%", "is invalid"),
        ("required-rollout", "12.5%", "is invalid"),
    ];
    for prefix in [
        "moorline.dev",
        "krane.shopify.io",
        "kubernetes-deploy.shopify.io",
    ] {
        for (name, value, fragment) in cases {
            let key = format!("{prefix}/{name}");
            let (errors, _) = validate(&annotated("deployment", &key, value), None);
            assert!(
                only(&errors).contains(fragment) && only(&errors).contains(&key),
                "{errors:?}"
            );
            assert_eq!(errors[0].field, format!("metadata.annotations[{key}]"));
        }
    }
}

#[test]
fn good_values_pass_in_silence() {
    let cases = [
        ("deployment", "timeout-override", "24h"),
        ("deployment", "required-rollout", "100%"),
        ("deployment", "required-rollout", "none"),
        ("deployment", "deploy-method-override", "replace-force"),
        ("deployment", "prune", "false"),
        ("stateful-set", "required-rollout", "anything"),
        ("crd", "instance-timeout", "soon"),
        ("crd", "instance-rollout-conditions", " TRUE "),
    ];
    for (part, name, value) in cases {
        assert_eq!(
            validate(
                &annotated(part, &format!("krane.shopify.io/{name}"), value),
                None
            ),
            (vec![], vec![]),
            "{name}"
        );
    }
}

#[test]
fn the_old_prefix_warns_once_and_outranks_the_newer_one() {
    let mut manifest = annotated(
        "deployment",
        "kubernetes-deploy.shopify.io/timeout-override",
        "1m",
    );
    manifest["metadata"]["annotations"]["kubernetes-deploy.shopify.io/required-rollout"] =
        "full".into();
    manifest["metadata"]["annotations"]["krane.shopify.io/timeout-override"] = "nonsense".into();
    let (errors, warnings) = validate(&manifest, None);
    assert_eq!(errors, []);
    assert!(only(&warnings).contains("as a prefix for annotations is deprecated"));
}

#[test]
fn max_unavailable_needs_a_rolling_update_and_warns_if_it_covers_every_replica() {
    let mut manifest = annotated(
        "deployment",
        "krane.shopify.io/required-rollout",
        "maxUnavailable",
    );
    manifest["spec"]["strategy"] = json!({"type": "Recreate"});
    assert!(
        only(&validate(&manifest, None).0).contains("is incompatible with strategy 'Recreate'")
    );
    manifest["spec"]["strategy"] =
        json!({"type": "rollingUpdate", "rollingUpdate": {"maxUnavailable": 1}});
    let (errors, warnings) = validate(&manifest, None);
    assert_eq!(errors, []);
    assert!(only(&warnings).contains("no ready pod"));
}

#[test]
fn a_pod_needs_containers() {
    assert!(
        only(&validate(&json!({"apiVersion": "v1", "kind": "Pod"}), None).0)
            .contains("spec.containers")
    );
}

#[test]
fn invalid_rollout_conditions_fail_the_crd_and_its_instances() {
    let cases = [
        ("{", "Rollout conditions are not valid JSON"),
        ("false", "Error parsing rollout conditions"),
        ("{}", "must contain at least one entry"),
        (
            r#"{"success_conditions": {}}"#,
            "should be Array but found Hash",
        ),
        (
            r#"{"success_conditions": [{"path": "a"}]}"#,
            "Missing required key(s) for success_condition: value",
        ),
        (
            r#"{"success_conditions": [{"path": "a", "value": 1}], "failure_conditions": [{}]}"#,
            "failure_condition: path, value",
        ),
    ];
    let key = "krane.shopify.io/instance-rollout-conditions";
    for (value, fragment) in cases {
        let crd = annotated("crd", key, value);
        let own = only(&validate(&crd, None).0);
        assert!(
            own.starts_with(&format!("Annotation {key} on thing is invalid"))
                && own.contains(fragment),
            "{own}"
        );
        let instance = only(
            &validate(
                &json!({"apiVersion": "example.com/v1", "kind": "Widget"}),
                Some(&crd),
            )
            .0,
        );
        assert!(
            ["invalid rollout conditions", "thing", key, fragment]
                .iter()
                .all(|part| instance.contains(part)),
            "{instance}"
        );
    }
}

fn annotated(part: &str, key: &str, value: &str) -> Value {
    let mut manifest = json!({"metadata": {"name": "thing", "annotations": {key: value}}});
    apply(&mut manifest, &part.into());
    manifest
}

fn only(findings: &[Finding]) -> String {
    assert_eq!(findings.len(), 1, "{findings:?}");
    findings[0].message.clone()
}
