use moorline_json::json;
use moorline_manifest::{Dialect, FileKind, parse};

use crate::{assert_problems, bodies, config_map, file, load, load_as, names};

fn json_config_map(name: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}).to_string()
}

#[test]
fn documents_load_in_order_with_their_lines_and_empty_ones_are_skipped() {
    let loaded = load(&format!(
        "---\n# note\n{}---\n---#c\nnull\n--- # c\n{{}}\n---\n{}...\n{}",
        config_map("a"),
        config_map("b"),
        config_map("c")
    ));
    let places: Vec<_> = loaded
        .documents
        .iter()
        .map(|document| document.source.to_string())
        .collect();
    assert_eq!(places, ["app.yaml:3", "app.yaml:13", "app.yaml:18"]);
    assert_eq!(names(&loaded), ["a", "b", "c"]);
    assert_eq!((loaded.errors, loaded.warnings), (vec![], vec![]));
}

#[test]
fn json_objects_may_follow_each_other_and_mix_with_yaml() {
    let [a, b, c] = ["a", "b", "c"].map(json_config_map);
    let loaded = load(&format!("{a}{b}\n\n{c}\n---\n{}", config_map("d")));
    assert_eq!(names(&loaded), ["a", "b", "c", "d"]);
    assert_eq!(loaded.documents[2].source.line(), 3);
    let escapes = load(
        r#"{"apiVersion":"v1","kind":"A","metadata":{"name":"a"},"v":["\/\ud83d\ude00\"",1e2,-0.5,"no"]}"#,
    );
    assert_eq!(bodies(escapes)[0]["v"], json!(["/😀\"", 100, -0.5, "no"]));
}

#[test]
fn a_cut_off_json_stream_is_an_error_at_its_end() {
    let loaded = load(&format!("{}\n{{\"kind\":\n\"A\",\n", json_config_map("a")));
    assert_problems(&loaded.errors, &[(":3", "invalid JSON")]);
}

#[test]
fn lists_are_flattened_and_typed_lists_type_their_items() {
    let loaded = load(&format!(
        "apiVersion: v1\nkind: List\nitems:\n- {}\n- apiVersion: v1\n  kind: SecretList\n  items:\n  - metadata: {{name: b}}\n- {{kind: List, items: []}}\n",
        json_config_map("a")
    ));
    assert_eq!(loaded.documents[1].source.line(), 8);
    assert_eq!(
        bodies(loaded)[1..],
        [json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b"}})]
    );
    assert_problems(&load("kind: List\nitem: []").errors, &[(":1", "`items`")]);
}

#[test]
fn a_custom_kind_that_ends_in_list_is_an_object() {
    for rest in ["spec: {}", "items: [10.0.0.1]", "items: []"] {
        for dialect in [Dialect::Kubectl, Dialect::Krane] {
            let loaded = load_as(
                &format!("apiVersion: x.io/v1\nkind: AllowList\nmetadata: {{name: a}}\n{rest}"),
                dialect,
            );
            assert_eq!(names(&loaded), ["a"]);
        }
    }
}

#[test]
fn krane_rules_use_kranes_words() {
    let text = "kind: List\nitems: []\n---\napiVersion: v1\nmetadata: {name: a}\n---\ntext\n---\nfalse\n---\n' '\n---\n[]\n---\napiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}\n";
    assert_problems(
        &load_as(text, Dialect::Krane).errors,
        &[
            (":1", "Template must specify one of"),
            (":4", "Template is missing required field 'kind'"),
            (":7", "Template is not a valid Kubernetes manifest"),
            (":15", "Template is missing required field spec.containers"),
        ],
    );
}

#[test]
fn every_error_of_every_file_is_reported() {
    let first = format!(
        "a: 'open\n---\n{}---\na:\n\tb: 1\n---\nkind: A\nmetadata:\n  name: 12\n",
        config_map("good")
    );
    let files = vec![
        file("a.yaml", FileKind::Yaml, &first),
        file("b.yaml.erb", FileKind::Erb, ""),
        file("c.json", FileKind::Json, "[{}]"),
        file(
            "kustomization.yaml",
            FileKind::Yaml,
            "apiVersion: a/v1\nkind: Kustomization\n",
        ),
        file(
            "secrets.ejson",
            FileKind::Ejson,
            "{\n\"_public_key\": \"short\"}",
        ),
    ];
    let loaded = parse(files, Dialect::Kubectl);
    assert_eq!(names(&loaded), ["good"]);
    assert_problems(
        &loaded.errors,
        &[
            ("a.yaml:1", "closing quote"),
            ("a.yaml:9", "indent with spaces"),
            ("a.yaml:11", "'apiVersion'"),
            ("a.yaml:13", "metadata.name is a number"),
            (
                "b.yaml.erb",
                "ERB template discovered with rendering disabled; add --render",
            ),
            ("c.json:1", "is a list"),
            ("kustomization.yaml:1", "with -k"),
            ("secrets.ejson:2", "64 hex digits"),
        ],
    );
}

#[test]
fn the_last_duplicate_key_wins_with_a_warning_but_overriding_a_merge_is_silent() {
    let loaded = load(&format!(
        "{}data:\n  <<: {{b: x}}\n  a: x\n  b: z\n  a: z\n",
        config_map("a")
    ));
    assert_problems(&loaded.warnings, &[(":9", "also set on line 7")]);
    assert_eq!(bodies(loaded)[0]["data"], json!({"a": "z", "b": "z"}));
}

#[test]
fn objects_that_ran_together_are_refused_also_in_a_list() {
    let loaded = load(&(config_map("a") + &config_map("b")));
    assert_problems(&loaded.errors, &[(":6", "`---`")]);
    let items = "- kind: A\n  metadata: {name: a}\n  kind: B\n  metadata: {name: b}\n";
    let loaded = load(&format!("kind: List\nitems:\n{items}"));
    assert_problems(&loaded.errors, &[(":5", "also set on line 3")]);
}

#[test]
fn a_file_without_objects_gets_a_warning() {
    assert_problems(&load("").warnings, &[("app.yaml", "holds no objects")]);
}

#[test]
fn no_message_or_debug_output_quotes_the_file() {
    for broken in [
        "a: *MARKER",
        "a: &MARKER.x 1",
        "a: !MARKER!x b",
        "a: !!int MARKER",
        "a: !!binary MARKER*",
        "a: \"MARKER\\q\"",
        "MARKER: 1\n  MARKER: 2",
        "MARKER: 1\nMARKER: 2",
        "a: MARKER\nMARKER\nb: 1",
        "[MARKER]: 1",
        "<<: MARKER",
        "---\nMARKER",
        "---\n{\"MARKER\": MARKER\"}\"",
        "---\nkind: MARKER\nmetadata: {name: [MARKER]}",
    ] {
        for dialect in [Dialect::Kubectl, Dialect::Krane] {
            let input = file(
                "a.yaml",
                FileKind::Yaml,
                &format!("{}{broken}", config_map("MARKER")),
            );
            let shown = format!("{input:?}");
            let loaded = parse(vec![input], dialect);
            assert!(
                dialect == Dialect::Krane || loaded.errors.len() + loaded.warnings.len() > 0,
                "{broken}"
            );
            assert!(
                !format!("{shown}{loaded:?}").contains("MARKER"),
                "{loaded:?}"
            );
        }
    }
}
