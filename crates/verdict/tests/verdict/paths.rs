//! The JSONPath dialect, seen through rollout conditions.

use std::sync::Arc;
use std::time::Duration;

use moorline_json::{Value, json};
use moorline_verdict::{Judge, Outcome, Policy, Subject, Write, validate};

use crate::world::{World, id_of, now};

#[test]
fn a_condition_holds_when_the_first_match_equals_its_value() {
    let cases = json!([
        ["$.status.phase", "Ok"],
        [".status.phase", "Ok"],
        ["status.phase", "Ok"],
        ["{.status.phase}", null],
        ["$.status.a-b c:d", 1],
        ["$.status['x.y/z']", 2],
        ["$.status[\"x.y/z\"]", 2],
        ["$.status.'x.y/z'", 2],
        ["$.status.n", 3.0],
        ["$.status.absent", null],
        ["$.status.phase.length", 2],
        ["$.status.list.length", null],
        ["$.status.list[0].id", "a"],
        ["$.status.list[-1].id", "c"],
        ["$.status.list[3].id", null],
        ["$.status.list[-4].id", "c"],
        ["$.status.list[*].on", false],
        ["$.status.list.*.id", "a"],
        ["$.status.list[1:2].id", "b"],
        ["$.status.list[2,0].id", "c"],
        ["$.status.list.id", null],
        ["$..on", false],
        ["$.status[?(@.phase == \"Ok\")].n", 3],
        ["$.status.list[?(@.id == 'b')].size", 10],
        ["$.status.list[?(@.id==b)].size", 10],
        ["$.status.list[?(@.id = 'b')].size", null],
        ["$.status.list[?(@.id != 'a')].id", "b"],
        ["$.status.list[?(@.absent != 'a')].id", null],
        ["$.status.list[?(@.size == 1)].id", "a"],
        ["$.status.list[?(@.size > '9')].id", "b"],
        ["$.status.list[?(@.size <= 1)].id", "a"],
        ["$.status.list[?(@.size >= 11)].id", null],
        ["$.status.list[?(@.size < 1)].id", null],
        ["$.status.list[?(@.on)].id", "c"],
        ["$.status.list[?(@.on == false)].id", "b"],
        ["$.status.list[?(@.id =~ /^B/i)].id", "b"],
        [
            "$.status.list[?(@.id == 'a' || @.id == 'c' && @.on)].id",
            "c"
        ],
        [
            "$.status.list[?(@.id == 'a' || (@.id == 'c' && @.on))].id",
            "a"
        ],
        ["$.status.list[?(@.text == 'x, y]')].id", "c"],
        ["$.status.list[?(@.my-key == 1)].id", null],
        ["$.status.list[?(@['my-key'] == 1)].id", "c"]
    ]);
    for case in cases.as_array().unwrap() {
        assert!(holds(&case[0], &case[1]), "{case}");
        assert!(!holds(&case[0], &json!("something else")), "{case}");
    }
}

#[test]
fn values_are_compared_with_their_types() {
    assert!(!holds(&json!("$.status.n"), &json!("3")));
    assert!(!holds(&json!("$.status.list[2].on"), &json!("true")));
}

#[test]
fn a_broken_path_is_a_validation_error() {
    let deep = format!("$.a[?{}@.b{}]", "(".repeat(5000), ")".repeat(5000));
    for path in [
        "$.a[",
        "$.a]",
        "$.a[b]",
        "$.a[]",
        "$.a[1:2:0]",
        "$.a['b]",
        "$.a[?(@.b == 1]",
        "$.a[?(b)]",
        "$.a[?(@.b =~ /(/)]",
        &deep,
    ] {
        let (errors, _) = validate(&widget(), Some(&crd(&json!(path), &json!(1))));
        assert!(
            errors[0]
                .message
                .contains("Error parsing rollout conditions: the path"),
            "{path}"
        );
    }
}

#[test]
fn every_prefix_of_a_path_is_an_error_or_finds_something_else() {
    let path = "$..list[?((@.id =~ /^é|c/i) && @['my-key'] >= 1)].text";
    assert!(holds(&json!(path), &json!("x, y]")));
    for (end, _) in path.char_indices() {
        assert!(!holds(&json!(path[..end]), &json!("x, y]")));
    }
}

fn widget() -> Value {
    let list = json!([{"id": "a", "size": "1"}, {"id": "b", "size": 10, "on": false}, {"id": "c", "on": true, "text": "x, y]", "my-key": 1}]);
    json!({
        "apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w", "generation": 1},
        "status": {"observedGeneration": 1, "phase": "Ok", "n": 3, "a-b c:d": 1, "x.y/z": 2, "list": list},
    })
}

fn crd(path: &Value, value: &Value) -> Value {
    let conditions = json!({"success_conditions": [{"path": path, "value": value}]}).to_string();
    json!({"metadata": {"annotations": {"krane.shopify.io/instance-rollout-conditions": conditions}}})
}

fn holds(path: &Value, value: &Value) -> bool {
    let widget = Arc::new(widget());
    let world = World {
        objects: [("it".to_owned(), widget.clone())].into(),
        ..World::default()
    };
    let subject = Subject {
        id: id_of(&widget),
        manifest: widget.clone(),
        written: widget,
        write: Write::Changed,
        before: None,
        crd: Some(Arc::new(crd(path, value))),
        has_status: true,
        custom: true,
        replaced_pods: Vec::new(),
    };
    Judge::new(subject, &Policy::default(), Duration::ZERO)
        .judge(&world, now(Duration::ZERO))
        .outcome
        == Outcome::Passed
}
