//! Checks a manifest's annotations and required fields, before any write.

use moorline_json::Value;

use crate::annotations::{self, DEPRECATED_PREFIX, Finding};
use crate::fields::Fields;
use crate::required_rollout::RequiredRollout;
use crate::rollout_conditions::{self, RolloutConditions};
use crate::{GroupKind, parse_duration};

/// Errors and warnings, in that order. `crd` defines the manifest's kind, if it is a custom one.
pub fn validate(manifest: &Value, crd: Option<&Value>) -> (Vec<Finding>, Vec<Finding>) {
    let kind = GroupKind::of(manifest);
    let mut errors = Vec::new();
    let mut warnings = Vec::from_iter(deprecated_prefix(manifest));
    errors.extend(check(manifest, "timeout-override", timeout_override));
    errors.extend(check(manifest, "deploy-method-override", |key, value| {
        one_of(key, value, &["create", "replace", "replace-force"])
    }));
    errors.extend(check(manifest, "prune", |key, value| {
        one_of(key, value, &["true", "false"])
    }));
    if kind.is("apps", "Deployment") {
        errors.extend(check(manifest, "required-rollout", |key, value| {
            required_rollout(key, value, manifest)
        }));
        warnings.extend(check(manifest, "required-rollout", |key, value| {
            needs_no_pod(key, value, manifest)
        }));
    }
    if kind.is("", "Pod") && manifest["spec"]["containers"].items().is_empty() {
        let message = "Template is missing required field spec.containers".to_owned();
        errors.push(Finding {
            field: "spec.containers".to_owned(),
            message,
        });
    }
    if kind.is("apiextensions.k8s.io", "CustomResourceDefinition") {
        errors.extend(check(
            manifest,
            rollout_conditions::ANNOTATION,
            |key, value| {
                let error = RolloutConditions::parse(value).err()?;
                Some(format!(
                    "Annotation {key} on {} is invalid: {error}",
                    manifest.name()
                ))
            },
        ));
    }
    errors.extend(crd.and_then(invalid_definition));
    (errors, warnings)
}

/// `complaint` is given the key as written and the value.
fn check(
    manifest: &Value,
    name: &str,
    complaint: impl Fn(&str, &str) -> Option<String>,
) -> Option<Finding> {
    let (key, value) = annotations::entry(manifest, name)?;
    let text = match value {
        Value::String(text) => text.to_string(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    Some(Finding {
        field: format!("metadata.annotations[{key}]"),
        message: complaint(key, &text)?,
    })
}

fn timeout_override(key: &str, value: &str) -> Option<String> {
    let cause = match parse_duration(value) {
        Err(error) => error.to_string(),
        Ok(..=0) => "Value must be greater than 0".to_owned(),
        Ok(86_401..) => "Value must be less than 24h".to_owned(),
        Ok(_) => return None,
    };
    Some(format!("{key} annotation is invalid: {cause}"))
}

fn one_of(key: &str, value: &str, allowed: &[&str]) -> Option<String> {
    (!allowed.contains(&value)).then(|| {
        format!(
            "'{key}: {value}' is invalid. Acceptable values: {}",
            allowed.join(", ")
        )
    })
}

fn required_rollout(key: &str, value: &str, manifest: &Value) -> Option<String> {
    let strategy = manifest["spec"]["strategy"]["type"].text();
    match RequiredRollout::parse(value) {
        None => Some(format!(
            "'{key}: {value}' is invalid. Acceptable values: maxUnavailable, full, none, or a whole percentage from 0% to 100%"
        )),
        Some(RequiredRollout::MaxUnavailable)
            if !strategy.is_empty() && !strategy.eq_ignore_ascii_case("RollingUpdate") =>
        {
            Some(format!(
                "'{key}: {value}' is incompatible with strategy '{strategy}'"
            ))
        }
        Some(_) => None,
    }
}

fn needs_no_pod(key: &str, value: &str, manifest: &Value) -> Option<String> {
    let required =
        RequiredRollout::parse(value).filter(|required| *required != RequiredRollout::None)?;
    (manifest["spec"]["replicas"].count() > 0 && required.minimum(manifest) == 0).then(|| {
        format!("'{key}: {value}' lets every replica be unavailable, so under --fail-on krane it passes with no ready pod")
    })
}

fn invalid_definition(crd: &Value) -> Option<Finding> {
    let finding = check(crd, rollout_conditions::ANNOTATION, |key, value| {
        let error = RolloutConditions::parse(value).err()?;
        Some(format!(
            "The CRD that specifies this resource is using invalid rollout conditions. Correct the annotation {key} on {}: {error}",
            crd.name()
        ))
    })?;
    Some(Finding {
        field: "kind".to_owned(),
        ..finding
    })
}

fn deprecated_prefix(manifest: &Value) -> Option<Finding> {
    let key = manifest["metadata"]["annotations"]
        .as_object()?
        .keys()
        .find(|key| key.starts_with(DEPRECATED_PREFIX))?;
    let prefix = DEPRECATED_PREFIX.trim_end_matches('/');
    Some(Finding {
        field: format!("metadata.annotations[{key}]"),
        message: format!(
            "{prefix} as a prefix for annotations is deprecated: use 'moorline.dev' or 'krane.shopify.io' instead"
        ),
    })
}
