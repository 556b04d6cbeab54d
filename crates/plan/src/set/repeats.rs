//! Lists with one key twice, which the server stores but server-side apply refuses.

use std::collections::BTreeSet;

use moorline_json::Value;
use moorline_object::Fields;

/// Each list, and the field that is its key.
const LISTS: [(&str, &str); 5] = [
    ("env", "name"),
    ("hostAliases", "ip"),
    ("imagePullSecrets", "name"),
    ("ports", "containerPort"),
    ("secrets", "name"),
];

/// In a manifest of a built-in kind: the first such list, and the key that it repeats.
pub(super) fn find(value: &Value) -> Option<(&'static str, &Value)> {
    let Value::Object(map) = value else {
        return value.items().iter().find_map(find);
    };
    let here = LISTS.into_iter().find_map(|(list, field)| {
        let mut seen = BTreeSet::new();
        let mut items = map
            .get(list)?
            .items()
            .iter()
            .filter(|item| !item[field].is_null());
        let protocol = |item: &Value| item["protocol"].as_str().unwrap_or("TCP").to_owned();
        let again = items.find(|item| !seen.insert((item[field].to_string(), protocol(item))))?;
        Some((list, &again[field]))
    });
    here.or_else(|| map.values().find_map(find))
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn a_port_repeats_only_with_its_protocol() {
        let pod =
            |second: Value| json!({"containers": [{"ports": [{"containerPort": 53}, second]}]});
        assert_eq!(
            find(&pod(json!({"containerPort": 53, "protocol": "UDP"}))),
            None
        );
        let twice = pod(json!({"containerPort": 53, "protocol": "TCP"}));
        assert_eq!(find(&twice), Some(("ports", &json!(53))));
    }
}
