//! Reads Kubernetes objects, in which any field may be missing or of the wrong type.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

pub(crate) trait Fields {
    fn text(&self) -> &str;
    /// Bounded, so that sums and products of counts cannot overflow.
    fn count(&self) -> i64;
    /// A number, or a string that holds one.
    fn integer(&self) -> Option<i64>;
    fn seconds(&self) -> Duration;
    fn items(&self) -> &[Value];
    fn time(&self) -> Option<Timestamp>;
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    fn label(&self, key: &str) -> &str;
    fn annotation(&self, key: &str) -> &Value;
    fn created(&self) -> Option<Timestamp>;
    /// The status condition of this type, or null.
    fn condition(&self, name: &str) -> &Value;
    /// Whether the controller has seen the latest spec.
    fn is_current(&self) -> bool;
    fn is_terminating(&self) -> bool;
    fn is_owned_by(&self, owner: &Value) -> bool;
    fn desired_replicas(&self) -> i64;
    /// Of a condition.
    fn is_true(&self) -> bool;
    fn is_false(&self) -> bool;
    /// Of a condition: `reason (message)`, or whichever of the two it has.
    fn explanation(&self) -> String;
}

impl Fields for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn count(&self) -> i64 {
        self.as_i64().unwrap_or_default().clamp(0, i32::MAX.into())
    }

    fn integer(&self) -> Option<i64> {
        let whole = |number: &f64| number.fract() == 0.0;
        self.as_i64()
            .or_else(|| self.as_f64().filter(whole).map(|n| n as i64))
            .or_else(|| self.text().trim().parse().ok())
    }

    fn seconds(&self) -> Duration {
        Duration::from_secs(self.count().unsigned_abs())
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn time(&self) -> Option<Timestamp> {
        self.as_str()?.parse().ok()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn label(&self, key: &str) -> &str {
        self["metadata"]["labels"][key].text()
    }

    fn annotation(&self, key: &str) -> &Value {
        &self["metadata"]["annotations"][key]
    }

    fn created(&self) -> Option<Timestamp> {
        self["metadata"]["creationTimestamp"].time()
    }

    fn condition(&self, name: &str) -> &Value {
        self["status"]["conditions"]
            .items()
            .iter()
            .find(|condition| condition["type"] == name)
            .unwrap_or(&Value::Null)
    }

    fn is_current(&self) -> bool {
        let observed = self["status"]["observedGeneration"].integer();
        observed.is_some() && observed == self["metadata"]["generation"].integer()
    }

    fn is_terminating(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }

    fn is_owned_by(&self, owner: &Value) -> bool {
        self["metadata"]["ownerReferences"]
            .items()
            .iter()
            .any(|reference| reference["uid"] == owner.uid())
    }

    fn desired_replicas(&self) -> i64 {
        let replicas = &self["spec"]["replicas"];
        if replicas.is_i64() {
            replicas.count()
        } else {
            1
        }
    }

    fn is_true(&self) -> bool {
        self["status"] == "True"
    }

    fn is_false(&self) -> bool {
        self["status"] == "False"
    }

    fn explanation(&self) -> String {
        match (self["reason"].text(), self["message"].text()) {
            ("", "") => "no reason given".to_owned(),
            (only, "") | ("", only) => only.to_owned(),
            (reason, message) => format!("{reason} ({message})"),
        }
    }
}

/// Zero if `later` is not later.
pub(crate) fn span(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::try_from(later.duration_since(earlier)).unwrap_or_default()
}

pub(crate) fn count_of<T>(items: impl IntoIterator<Item = T>) -> i64 {
    i64::try_from(items.into_iter().count()).unwrap_or(i64::MAX)
}

pub(crate) fn plural(count: i64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
