//! `serde_json`'s own tree is the model: digests in release records were made from it.

use moorline_json::{Except, Map, Value, from_value, json, parse};
use proptest::prelude::*;

const KEY: &str = "[ab01~/é]{0,3}|[ab]{24,25}";

/// With keys in any order, some of them twice, and maps on both sides of the change of form.
fn text() -> impl Strategy<Value = String> {
    let scalar = prop_oneof![
        "null|true|false|-0|1e2|0\\.5|-9223372036854775808|18446744073709551616",
        any::<u64>().prop_map(|number| number.to_string()),
        ".{0,30}".prop_map(|text| serde_json::json!(text).to_string()),
    ];
    scalar.prop_recursive(3, 200, 20, |inner| {
        let entry = (KEY, inner.clone()).prop_map(|(key, value)| format!("\"{key}\":{value}"));
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(|all| format!("[{}]", all.join(","))),
            prop::collection::vec(entry, 0..40).prop_map(|all| format!("{{{}}}", all.join(","))),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        failure_persistence: None,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn text_is_read_and_written_alike(text in text(), pointer in "(/?[ab01~]{0,2}){0,3}") {
        let ours = parse(&text, Except::Nothing).unwrap();
        let model: serde_json::Value = serde_json::from_str(&text).unwrap();
        prop_assert_eq!(format!("{ours} {ours:#}"), format!("{model} {model:#}"));
        prop_assert_eq!(&from_value::<serde_json::Value>(&ours).unwrap(), &model);
        let found = model.pointer(&pointer).cloned().map(Value::from);
        prop_assert_eq!(ours.pointer(&pointer), found.as_ref());
    }

    #[test]
    fn a_map_changes_alike(steps in prop::collection::vec((KEY, 0..8), 0..120)) {
        let (mut ours, mut model) = (Map::new(), serde_json::Map::new());
        for (key, step) in steps {
            prop_assert_eq!(ours.get(&key).cloned(), model.get(&key).cloned().map(Value::from));
            match step {
                0 => prop_assert_eq!(ours.remove(&key), model.remove(&key).map(Value::from)),
                1 => {
                    ours.retain(|other, _| *other != key);
                    model.retain(|other, _| *other != key);
                }
                _ => {
                    ours.insert(&key, step.into());
                    model.insert(key, step.into());
                }
            }
        }
        let ours = Value::Object(ours);
        prop_assert_eq!(ours.to_string(), serde_json::json!(model).to_string());
        prop_assert_eq!(ours, json!(model));
    }
}

#[test]
fn only_the_field_at_the_path_is_left_out_or_kept_as_text() {
    let owned = json!({"name": "a", "managedFields": [{"fieldsV1": {"f:spec": {}}}]});
    let mut object = json!({"managedFields": 1, "metadata": owned, "spec": {"metadata": owned}});
    let text = object.to_string();
    let folded = parse(
        &text,
        Except::AsText(&["metadata", "managedFields", "fieldsV1"]),
    );
    object["metadata"]["managedFields"][0]["fieldsV1"] = r#"{"f:spec":{}}"#.into();
    assert_eq!(folded.unwrap(), object);
    let lean = parse(&text, Except::LeftOut(&["metadata", "managedFields"]));
    object["metadata"] = json!({"name": "a"});
    assert_eq!(lean.unwrap(), object);
}
