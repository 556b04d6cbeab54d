//! What the server makes of a manifest by itself.

use moorline_json::Value;

use crate::quantity::thousandths;

/// Fields that are, or hold, quantities.
const QUANTITIES: &str = "averageValue capacity default defaultRequest divisor hard limits max min overhead requests sizeLimit target";
/// Fields that the server fills in when they are empty or zero.
const FILLED_IN: &str = "clusterIP dnsPolicy failureThreshold imagePullPolicy nodeName nodePort periodSeconds protocol restartPolicy \
    schedulerName serviceAccountName sessionAffinity successThreshold targetPort timeoutSeconds type volumeName";

/// All that the server adds to a pod template, with the value where that is always the same.
const TEMPLATE_DEFAULTS: &str = "apiVersion cachingMode defaultMode=420 divisor=0 dnsPolicy=ClusterFirst enableServiceLinks=true \
    expirationSeconds=3600 failureThreshold=3 fsType hostPort imagePullPolicy iscsiInterface keyring kind path=/ \
    periodSeconds=10 pool procMount=Default protocol=TCP pullPolicy readOnly=false resizePolicy restartPolicy=Always \
    schedulerName=default-scheduler scheme=HTTP serviceAccount serviceAccountName storageMode successThreshold=1 \
    terminationGracePeriodSeconds=30 terminationMessagePath=/dev/termination-log terminationMessagePolicy=File \
    timeoutSeconds=1 user volumeMode=Filesystem";

pub(super) fn is_template_default(key: &str, value: &Value) -> bool {
    let text = value.as_str().map_or(value.to_string(), String::from);
    let mut defaults = TEMPLATE_DEFAULTS.split(' ');
    defaults.any(|it| it == key || it.split_once('=') == Some((key, &text)))
}

/// The server leaves out zero values, fills in empty ones and rewrites quantities. It stores a custom
/// resource as it is, and only its operator may rewrite what its pods are to have.
pub(super) fn is_respelt(declared: &Value, live: &Value, path: &str, is_custom: bool) -> bool {
    let amount = |value: &Value| match value {
        Value::String(text) => thousandths(text),
        _ => thousandths(&value.to_string()),
    };
    let passes = |names: &str| {
        path.split('.')
            .any(|step| names.split(' ').any(|it| it == step))
    };
    // In a ConfigMap or Secret every byte counts.
    let is_data = path.starts_with("data.") || path.starts_with("binaryData.");
    let is_quantity = (declared.is_number() && live.is_number())
        || passes(if is_custom {
            "limits requests"
        } else {
            QUANTITIES
        });
    let is_respelt = (is_zero(declared) && !is_custom && (live.is_null() || passes(FILLED_IN)))
        || (is_quantity && amount(declared).is_some() && amount(declared) == amount(live));
    declared.is_null() || (is_respelt && !is_data)
}

fn is_zero(value: &Value) -> bool {
    *value == false || value.as_f64() == Some(0.0) || is_blank(value)
}

pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(_) | Value::Number(_) => false,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
    }
}
