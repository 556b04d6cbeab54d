//! Tells a writer that only adds to what we wrote from one that undoes some of it.

use moorline_json::Value;

use crate::Subject;
use crate::fields::Fields;

/// Annotations whose only use is to start a rollout by changing.
const STAMPS: [&str; 2] = ["/restartedAt", "reloader.stakater.com/"];
/// To give a container these is to run something else in it.
const PROGRAM: [&str; 2] = ["command", "args"];

/// The same place in each version of an object.
#[derive(Clone, Copy)]
pub(super) struct Versions<'a> {
    pub declared: &'a Value,
    pub before: &'a Value,
    pub written: &'a Value,
    pub live: &'a Value,
}

impl<'a> Versions<'a> {
    pub(super) fn of(subject: &'a Subject, live: &'a Value) -> Self {
        Self {
            declared: &subject.manifest,
            before: subject.before.as_deref().unwrap_or(&Value::Null),
            written: &subject.written,
            live,
        }
    }

    pub(super) fn map(self, step: impl Fn(&'a Value) -> &'a Value) -> Self {
        Self {
            declared: step(self.declared),
            before: step(self.before),
            written: step(self.written),
            live: step(self.live),
        }
    }

    /// Whether all that was declared is as the server stored it, and nothing that was dropped is back.
    pub(super) fn hold(self) -> bool {
        self.hold_at("")
    }

    fn hold_at(self, key: &str) -> bool {
        match self.live {
            live if live == self.written => true,
            Value::Null => self.declared.is_null(),
            live if live == self.before => false,
            _ if self.written.is_null() && PROGRAM.contains(&key) => false,
            Value::Object(fields) => {
                let written = self.written.as_object().into_iter().flatten();
                let mut keys = fields.iter().chain(written).map(|(key, _)| key);
                keys.all(|key| self.map(|it| &it[key]).hold_at(key))
            }
            Value::Array(items) if items.iter().all(Value::is_object) => self.items_hold(),
            _ => self.declared.is_null() || STAMPS.iter().any(|stamp| key.contains(stamp)),
        }
    }

    fn items_hold(self) -> bool {
        let (written, live) = (self.written.items(), self.live.items());
        let is_kept = |item: &Value| {
            // Of two variables with one name, the later counts. One volume can have many mounts.
            let namesake = |list: &'a Value| {
                let is_same = |it: &&Value| {
                    it["name"] == item["name"] && it["mountPath"] == item["mountPath"]
                };
                list.items().iter().rfind(is_same).unwrap_or(&Value::Null)
            };
            match item["name"].is_string() {
                true => self.map(namesake).hold(),
                false => live.contains(item) || self.declared.is_null(),
            }
        };
        let is_back = |item: &Value| self.before.items().contains(item) && !written.contains(item);
        written.iter().all(is_kept) && !live.iter().any(is_back)
    }
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    fn holds(edit: impl Fn(&mut Value)) -> bool {
        let declared = json!({"containers": [{
            "name": "app", "image": "a:2", "tty": false, "env": [{"name": "A", "value": "1"}],
            "envFrom": [{"secretRef": {"name": "a"}}], "resources": {},
        }]});
        let mut written = declared.clone();
        written["containers"][0]["tty"] = Value::Null;
        written["grace"] = 30.into();
        let mut before = written.clone();
        before["grace"] = 60.into();
        before["nodeSelector"] = json!({"disk": "ssd"});
        push(&mut before, "env", json!({"name": "OLD", "value": "1"}));
        let mut live = written.clone();
        edit(&mut live);
        let (declared, before, written, live) = (&declared, &before, &written, &live);
        Versions {
            declared,
            before,
            written,
            live,
        }
        .hold()
    }

    fn push(pod: &mut Value, list: &str, item: Value) {
        pod["containers"][0][list]
            .as_array_mut()
            .unwrap()
            .push(item);
    }

    #[test]
    fn any_mix_of_additions_holds_until_one_undoing_joins_it() {
        let additions: [fn(&mut Value); 5] = [
            |it| push(it, "env", json!({"name": "HASH", "value": "x"})),
            |it| push(it, "envFrom", json!({"secretRef": {"name": "b"}})),
            |it| it["containers"][0]["resources"]["requests"] = json!({"cpu": "1"}),
            |it| it["initContainers"] = json!([{"name": "proxy", "args": ["x"]}]),
            |it| it["nodeSelector"]["zone"] = "a".into(),
        ];
        let undoings: [fn(&mut Value); 10] = [
            |it| it["containers"][0]["image"] = "a:3".into(),
            |it| it["containers"][0]["name"] = "other".into(),
            |it| it["containers"][0]["tty"] = true.into(),
            |it| it["containers"][0]["command"] = json!(["sleep"]),
            |it| it["containers"][0]["env"] = Value::Null,
            |it| it["containers"][0]["envFrom"][0]["secretRef"]["name"] = "c".into(),
            |it| push(it, "env", json!({"name": "A", "value": "2"})),
            |it| push(it, "env", json!({"name": "OLD", "value": "1"})),
            |it| it["nodeSelector"]["disk"] = "ssd".into(),
            |it| it["grace"] = 60.into(),
        ];
        for mix in 0..1 << additions.len() {
            let add = |pod: &mut Value| {
                let chosen = additions.iter().enumerate();
                (chosen.filter(|(bit, _)| mix >> bit & 1 == 1)).for_each(|(_, add)| add(pod));
            };
            assert!(holds(add), "{mix}");
            for (index, undo) in undoings.iter().enumerate() {
                let both = |pod: &mut Value| {
                    add(pod);
                    undo(pod);
                };
                assert!(!holds(both), "{mix}, {index}");
            }
        }
    }
}
