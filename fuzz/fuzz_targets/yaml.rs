#![no_main]

use moorline_json::{Value, json};
use moorline_manifest::{Dialect, FileKind, InputFile, Loaded, decode, parse, yaml};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = decode(bytes) else { return };
    let lines = text.split(['\n', '\r']).count();
    for dialect in [Dialect::Kubectl, Dialect::Krane] {
        for kind in [FileKind::Yaml, FileKind::Json] {
            let loaded = load(&text, kind, dialect);
            for problem in loaded.errors.iter().chain(&loaded.warnings) {
                assert!(problem.source.line() <= lines, "no such line: {problem}");
            }
        }
    }
    for document in yaml::parse(&text, Dialect::Kubectl).unwrap_or_default() {
        survives_as_json(&document.root.to_json());
    }
});

fn load(text: &str, kind: FileKind, dialect: Dialect) -> Loaded {
    let file = InputFile {
        name: "input".to_owned(),
        path: None,
        kind,
        text: text.to_owned(),
    };
    parse(vec![file], dialect)
}

/// Whatever was read means the same when it is saved as JSON and read again.
fn survives_as_json(value: &Value) {
    let object = json!({
        "apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": value,
    });
    let text = object.to_string();
    // One that was near the limit on nesting is now over it.
    if text.matches(['[', '{']).count() < 50 {
        let loaded = load(&text, FileKind::Json, Dialect::Kubectl);
        assert_eq!(loaded.errors, []);
        assert!(same(&loaded.documents[0].body["spec"], value), "{text}");
    }
}

/// Equality, except that a floating-point number matches any number.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(a, b)| same(a, b))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.keys().eq(right.keys())
                && left.values().zip(right.values()).all(|(a, b)| same(a, b))
        }
        _ => {
            left == right
                || (left.is_f64() && right.is_number())
                || (right.is_f64() && left.is_number())
        }
    }
}
