use moorline_json::json;

use super::table::TABLE;
use super::*;
use crate::GroupKind;
use crate::fields::Fields;

/// Each fixture, with the object that it describes.
fn fixtures() -> Vec<(Value, Value)> {
    let (root, _) = moorline_manifest::yaml::single_document(include_str!("fixtures.yaml"));
    let object = |fixture: &Value| {
        let (kind, group) = fixture["of"].text().split_once('.').unwrap();
        let mut status = fixture["status"].clone();
        if let Some(conditions) = fixture["c"].as_array() {
            let condition = |c: &Value| {
                let time = c[4].as_u64().map(|it| format!("2026-01-01T00:{it:02}:00Z"));
                json!({"type": c[0], "status": c[1], "reason": c[2], "message": c[3], "lastTransitionTime": time})
            };
            status["conditions"] = conditions.iter().map(condition).collect();
        }
        json!({
            "apiVersion": format!("{group}/{}", fixture["version"].as_str().unwrap_or("v1")),
            "kind": kind,
            "metadata": {"generation": 2, "annotations": fixture["annotations"]},
            "spec": fixture["spec"],
            "status": status,
        })
    };
    let fixtures = root.unwrap().to_json();
    Vec::from_iter(fixtures.items().iter().map(|it| (it.clone(), object(it))))
}

fn entry_of(object: &Value) -> Option<&'static Entry> {
    entry_for(&GroupKind::of(object))
}

#[test]
fn every_fixture_is_read_as_labelled() {
    let mut wrong = Vec::new();
    for (fixture, object) in fixtures() {
        let reading = read(&object, entry_of(&object));
        let label: Health = moorline_json::from_value(&fixture["is"]).unwrap();
        if reading.health != label || !reading.cause.contains(fixture["says"].text()) {
            wrong.push(format!("{fixture}: {reading:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_entry_and_case_of_the_table_decides_a_fixture_and_is_in_the_manual() {
    assert_eq!(table::parse().err(), None);
    let manual = include_str!("../../../../docs/reference/custom-resources.md");
    let objects = Vec::from_iter(fixtures().into_iter().map(|(_, object)| object));
    for entry in TABLE.iter() {
        let is_its = |it: &&Value| entry_of(it).is_some_and(|found| std::ptr::eq(found, entry));
        let deciding = |it: &Value| entry.cases.iter().position(|case| case.read(it).is_some());
        let decided = Vec::from_iter(objects.iter().filter(is_its).map(deciding));
        assert!(!decided.is_empty(), "{entry:?}");
        for (index, case) in entry.cases.iter().enumerate() {
            assert!(
                decided.contains(&Some(index)),
                "{}: {case:?}",
                entry.operator
            );
        }
        assert!(manual.contains(&entry.operator), "{}", entry.operator);
    }
}

#[test]
fn the_order_of_conditions_does_not_matter_and_an_error_spoils_any_conventional_pass() {
    for (fixture, mut object) in fixtures() {
        let health = read(&object, entry_of(&object)).health;
        let Some(conditions) = object["status"]["conditions"].as_array_mut() else {
            continue;
        };
        conditions.reverse();
        assert_eq!(read(&object, entry_of(&object)).health, health, "{fixture}");
        let conditions = object["status"]["conditions"].as_array_mut().unwrap();
        conditions.push(json!({"type": "ReconcileFailed", "status": "True"}));
        let spoilt = read(&object, None).health;
        assert!(
            ![Health::Healthy, Health::Promising, Health::Silent].contains(&spoilt),
            "{fixture}"
        );
    }
}

#[test]
fn only_a_pause_of_the_whole_resource_counts_as_declared() {
    let declares = |spec: Value| Reading::is_pause_declared(&json!({"spec": spec}));
    assert!(declares(json!({"suspend": true})) && declares(json!({"job": {"state": "suspended"}})));
    assert!(
        !declares(json!({"suspend": false})) && !declares(json!({"backup": {"suspend": true}}))
    );
    let annotations = json!({"example.com/pause-reconciliation": "true"});
    assert!(Reading::is_pause_declared(
        &json!({"metadata": {"annotations": annotations}})
    ));
}
