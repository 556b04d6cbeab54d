//! The expected values are what `kubectl patch --local` 1.34.3 gave.

use moorline_json::{Value, json};
use moorline_manifest::{Dialect, yaml};

use crate::{assert_problems, config_map, load};

fn spec(text: &str) -> Option<Value> {
    let loaded = load(&format!("{}{text}", config_map("a")));
    assert_eq!(loaded.documents.len() + loaded.errors.len(), 1, "{text}");
    loaded
        .documents
        .first()
        .map(|document| document.body["spec"].clone())
}

#[test]
fn every_recorded_case_agrees() {
    let cases = include_str!("fixtures/yaml-as-kubectl.jsonl");
    assert_eq!(cases.lines().count(), 94);
    for case in cases
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        assert_eq!(
            spec(case["yaml"].as_str().unwrap()).as_ref(),
            case.get("spec"),
            "{}",
            case["name"]
        );
    }
}

#[test]
fn what_yaml_1_2_forbids_is_read_as_kubectl_reads_it() {
    for (text, expected) in [
        ("spec: {a: -}", json!({"a": "-"})),
        ("spec: {a:, b: 1}", json!({"a:": null, "b": 1})),
        ("spec: {\"a\":}", json!({"a": null})),
        ("spec: [a]#c", json!(["a"])),
        ("spec: |#c\n  a\n", json!("a\n")),
        ("spec:\n  a: [\n\tb,\n\tc\n  ]\n", json!({"a": ["b", "c"]})),
        ("spec:\n  - {\n\t\"b\": 1\n  }\n", json!([{"b": 1}])),
        ("a: &a k\nspec:\n  *a: 1\n", json!({"k": 1})),
        ("spec:\n  a:\n  |\n    x\n", json!({"a": "x\n"})),
        (
            "spec: {1.0: a, 1.10: b, 1e6: c, 0.00001: d}",
            json!({"1": "a", "1.1": "b", "1e+06": "c", "1e-05": "d"}),
        ),
    ] {
        assert_eq!(spec(text), Some(expected), "{text}");
    }
}

#[test]
fn text_that_resembles_those_forms_is_left_alone() {
    let script = "listen [::]:80; x=[a, -]; echo \\'\"#\n\tb:,\n";
    let text = format!(
        "spec:\n  a: |\n    {}\n  b: ['a\\', -, \"\\\\'\", \"\\\\/\"]\n",
        script.trim_end().replace('\n', "\n    ")
    );
    assert_eq!(
        spec(&text),
        Some(json!({"a": script, "b": ["a\\", "-", "\\'", "\\/"]}))
    );
    assert_eq!(
        spec("spec: [\"\\uFDD0\", \"a -]\"]"),
        Some(json!(["\u{fdd0}", "a -]"]))
    );
}

#[test]
fn tabs_and_stray_blocks_outside_brackets_stay_errors() {
    for text in [
        "spec:\n  a: [1]\n\tb: 2\n",
        "spec:\n  a: b\n  |\n    x\n",
        "spec: {<<: 1}",
        "a: &a [{p: 1}]\nspec: {<<: *a}",
    ] {
        assert_eq!(spec(text), None, "{text}");
    }
}

#[test]
fn text_that_is_not_yaml_is_named_for_what_it_is() {
    for (text, place, words) in [
        ("```yaml\na: 1\n```\n", ":1", "Markdown"),
        ("a: 1\n<<<<<<< HEAD\nb: 1\n", ":2", "merge conflict"),
        ("a: 1\nb:\u{a0}1\nc: 1\n", ":2", "no-break space"),
        ("// note\n{\n\"a\": 1,\n\"b\": 2}", ":1", "comments"),
        ("{\"a\": 1,\n// note\n\"b\": 2}", ":2", "comments"),
        ("{{- if .x }}\na: 1\n", ":1", "render the template"),
        ("a: 1\nb: {{ .x }}\n", ":2", "render the template"),
    ] {
        assert_problems(&load(text).errors, &[(place, words)]);
    }
}

#[test]
fn trees_keep_key_order_and_know_their_marker() {
    let documents = yaml::parse("z: 1.0\na: [yes]\nz: 2.0\n---\n--- x\n", Dialect::Krane).unwrap();
    let seen: Vec<_> = documents
        .iter()
        .map(|document| {
            (
                serde_json::to_string(&document.root).unwrap(),
                document.explicit_start,
            )
        })
        .collect();
    assert_eq!(
        seen,
        [
            (r#"{"z":2.0,"a":[true]}"#.into(), false),
            ("null".into(), true),
            ("\"x\"".into(), true)
        ]
    );
    assert!(
        yaml::parse("# only a comment\n", Dialect::Krane)
            .unwrap()
            .is_empty()
    );
}
