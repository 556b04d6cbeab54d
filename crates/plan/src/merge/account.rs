//! A pod's service account, which has two names.

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, fields, kinds};

use super::ownership;

const ACCOUNT: &str = "serviceAccountName";
const ACCOUNT_ALIAS: &str = "serviceAccount";

/// The server fills each of a pod's two names for its account from the other, so an account that is
/// dropped, or changed under the old name alone, would stay. Sending both has the effect that is meant.
pub(crate) fn settle(kind: &GroupKind, live: &Value, former: Option<&Value>, body: &mut Value) {
    let path: &[&str] = match kind.kind.as_str() {
        "CronJob" if kinds::is_workload(kind) => {
            &["spec", "jobTemplate", "spec", "template", "spec"]
        }
        _ if kinds::is_workload(kind) => &["spec", "template", "spec"],
        _ if kind.is("", "PodTemplate") => &["template", "spec"],
        _ => return,
    };
    let pod_spec = |object: &Value| path.iter().fold(object, |value, key| &value[key]).clone();
    let owns = |fields: Value| {
        let spec = path
            .iter()
            .fold(&fields, |set, key| &set[format!("f:{key}")]);
        [ACCOUNT, ACCOUNT_ALIAS].map(|name| spec[format!("f:{name}")].is_object()) != [false; 2]
    };
    let declared = pod_spec(body);
    let wanted = declared[ACCOUNT_ALIAS].text();
    // Of a PodTemplate only the metadata is at hand, which tells whether we have set an account.
    let differs = match live.get("spec") {
        Some(_) => pod_spec(live)[ACCOUNT].text() != wanted,
        None => owns(ownership::our_fields(live)),
    };
    if declared.is_object() && declared[ACCOUNT].text().is_empty() && differs {
        let was_declared = former.is_some_and(|former| pod_spec(former)[ACCOUNT].is_string());
        if was_declared
            || owns(ownership::our_fields(live))
            || !owns(ownership::others_fields(live))
        {
            for name in [ACCOUNT, ACCOUNT_ALIAS] {
                fields::set(body, &[path, &[name]].concat(), wanted.into());
            }
        }
    }
}
