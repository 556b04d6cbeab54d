//! Reads and changes Kubernetes objects, in which any field may be missing or of the wrong type.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use moorline_json::Value;

pub trait Fields {
    fn text(&self) -> &str;
    /// Bounded, so that sums and products of counts cannot overflow.
    fn count(&self) -> i64;
    /// A number, or a string that holds one.
    fn integer(&self) -> Option<i64>;
    fn seconds(&self) -> Duration;
    fn items(&self) -> &[Value];
    /// A map of strings, such as labels.
    fn texts(&self) -> BTreeMap<String, String>;
    fn time(&self) -> Option<Timestamp>;
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    /// `resourceVersion`, which etcd-backed servers count upwards.
    fn version(&self) -> Option<u64>;
    /// The owner reference marked as controller.
    fn controller(&self) -> Option<&Value>;
    fn labels(&self) -> &Value;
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
    /// Of a Job.
    fn has_ended(&self) -> bool;
    /// Of an event.
    fn last_seen(&self) -> Option<Timestamp>;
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

    fn texts(&self) -> BTreeMap<String, String> {
        let entries = self.as_object().into_iter().flatten();
        entries
            .map(|(key, value)| (key.to_string(), value.text().to_owned()))
            .collect()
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

    fn version(&self) -> Option<u64> {
        self["metadata"]["resourceVersion"].text().parse().ok()
    }

    fn controller(&self) -> Option<&Value> {
        let mut owners = self["metadata"]["ownerReferences"].items().iter();
        owners.find(|owner| owner["controller"] == true)
    }

    fn labels(&self) -> &Value {
        &self["metadata"]["labels"]
    }

    fn label(&self, key: &str) -> &str {
        self.labels()[key].text()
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

    fn has_ended(&self) -> bool {
        self.condition("Complete").is_true() || self.condition("Failed").is_true()
    }

    fn last_seen(&self) -> Option<Timestamp> {
        let times = [
            &self["lastTimestamp"],
            &self["series"]["lastObservedTime"],
            &self["eventTime"],
        ];
        times.into_iter().filter_map(Value::time).max()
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

/// Sets a nested field, making the maps on the way. It does nothing if something else stands in their
/// place, which the server then reports.
pub fn set(object: &mut Value, path: &[&str], value: Value) {
    let Some((key, rest)) = path.split_first() else {
        *object = value;
        return;
    };
    if object.is_null() {
        *object = Value::Object(moorline_json::Map::new());
    }
    if let Some(map) = object.as_object_mut() {
        set(map.slot(*key), rest, value);
    }
}

pub fn remove(object: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    parents
        .iter()
        .try_fold(object, |value, key| value.get_mut(*key))?
        .as_object_mut()?
        .remove(last)
}

/// JSON that a YAML parser reads the same. It would refuse some characters, and take others for line breaks.
pub fn json_for_yaml(value: &Value) -> String {
    let mut text = String::new();
    for character in value.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(character));
            }
            _ => text.push(character),
        }
    }
    text
}
