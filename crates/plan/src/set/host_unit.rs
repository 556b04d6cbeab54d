//! What a deploy adds to a HostUnit, and what it refuses in one.

use std::collections::BTreeMap;

use moorline_hostunit::rollout::MaxUnavailable;
use moorline_hostunit::{PLACED, Spec, State, UnitName};
use moorline_json::Value;
use moorline_manifest::{FileKind, Source};
use moorline_object::{Fields, fields};
use moorline_verdict::annotations;
use moorline_verdict::annotations::Finding;

use super::finding;

pub(super) fn label(body: &mut Value, source: &Source, selector: &BTreeMap<String, String>) {
    for (key, value) in selector.iter().filter(|_| source.is(FileKind::Unit)) {
        fields::set(body, &["metadata", "labels", key], value.as_str().into());
    }
}

pub(super) fn check(body: &mut Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    // The status admits nodes, so one from an export must not come along.
    fields::remove(body, &["status"]);
    if body["spec"].is_object() && body["spec"]["rollout"].is_null() {
        fields::set(body, &["spec", "rollout"], "gradual".into());
    }
    if let Some(spec) = Spec::of(body).ok().filter(Spec::is_placed) {
        fields::set(
            body,
            &["spec", "nodeSelector", PLACED],
            moorline_json::json!([spec.placed_mark()]),
        );
    }
    match UnitName::deployable(body["spec"]["unit"].text()) {
        Err(error) => findings.push(finding("spec.unit", error.to_string())),
        Ok(name) if name.is_template() && body["spec"]["state"].is_null() => {
            fields::set(body, &["spec", "state"], "loaded".into())
        }
        Ok(name)
            if name.is_template()
                && Spec::of(body).is_ok_and(|spec| spec.state == State::Launched) =>
        {
            findings.push(finding(
                "spec.state",
                "a template cannot be launched; declare its instances",
            ));
        }
        Ok(_) => {}
    }
    if let Some(Err(rule)) = annotations::get(body, "max-unavailable").map(MaxUnavailable::parse) {
        findings.push(finding(
            "metadata.annotations[moorline.dev/max-unavailable]",
            format!("moorline.dev/max-unavailable {rule}"),
        ));
    }
    if annotations::get(body, "deploy-method-override").is_some() || body.name().is_empty() {
        let message = "a HostUnit that is made afresh would stop on every node at once; give it a fixed name and no deploy-method-override";
        findings.push(finding("metadata", message));
    }
    findings
}
