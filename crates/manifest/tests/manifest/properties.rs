//! Seeded, so that a failure repeats.

use fastrand::Rng;
use moorline_json::{Value, json};
use moorline_manifest::{Dialect, FileKind, decode, ejson, parse};

use crate::{bodies, file, load, load_as};

const PIECES: &[&str] = &[
    "a", "yes", "0644", "1e3", "~", " ", "\n", "\t", ": ", "- ", "-]", "b:,", "#", "\"", "'", "\\",
    "\\'", "/", "[", "]", "{", "}", ",", "&a ", "*a", "!", "|", ">", "?", "%", "---", "...", "é",
    "😀", "<<: ",
];

fn text(random: &mut Rng) -> String {
    (0..random.usize(0..5))
        .map(|_| *random.choice(PIECES).unwrap())
        .collect()
}

fn value(random: &mut Rng, depth: u32) -> Value {
    match random.u32(..if depth == 0 { 6 } else { 10 }) {
        0 => json!(random.choice([None, Some(true), Some(false)])),
        1 => json!(random.i64(..)),
        2 => json!(f64::from(random.i16(..)) + 0.25),
        3..6 => json!(text(random)),
        6 | 7 => (0..random.usize(0..4))
            .map(|_| value(random, depth - 1))
            .collect(),
        _ => (0..random.usize(0..4))
            .map(|_| (text(random), value(random, depth - 1)))
            .collect(),
    }
}

fn objects(random: &mut Rng) -> Vec<Value> {
    let object = |_| json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}, "spec": value(random, 3)});
    (0..3).map(object).collect()
}

/// Writes what follows a `key:` or a `-`, in a style picked at random.
fn yaml(value: &Value, indent: usize, random: &mut Rng) -> String {
    let line = format!("\n{}", " ".repeat(indent));
    match value {
        _ if indent > 0 && random.u8(..5) == 0 => format!(" {value} # note"),
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .map(|item| format!("{line}-{}", yaml(item, indent + 2, random)))
            .collect(),
        Value::Object(fields) if !fields.is_empty() => fields
            .iter()
            .map(|(key, item)| format!("{line}{}:{}", json!(key), yaml(item, indent + 2, random)))
            .collect(),
        Value::String(text) if !text.is_empty() && text.trim() == text && random.bool() => {
            format!(" |-{line}{}", text.replace('\n', &line))
        }
        Value::String(text) if !text.contains('\n') => format!(" '{}'", text.replace('\'', "''")),
        _ => format!(" {value}"),
    }
}

fn stream(objects: &[Value], random: &mut Rng) -> String {
    objects
        .iter()
        .map(|object| format!("---{}\n", yaml(object, 0, random)))
        .collect()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn objects_survive_being_written_as_yaml_or_json() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let objects = objects(random);
        let yaml = stream(&objects, random);
        for dialect in [Dialect::Kubectl, Dialect::Krane] {
            assert_eq!(
                bodies(load_as(&yaml, dialect)),
                objects,
                "seed {seed}\n{yaml}"
            );
        }
        let concatenated: String = objects.iter().map(|object| format!("{object:#}")).collect();
        assert_eq!(bodies(load(&concatenated)), objects, "seed {seed}");
        assert_eq!(
            bodies(load(&json!({"kind": "List", "items": objects}).to_string())),
            objects,
            "seed {seed}"
        );
    }
}

#[test]
fn other_ways_of_saving_a_file_load_like_the_clean_one() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let objects = objects(random);
        let clean = stream(&objects, random);
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let variants = [
            utf16(&windows, u16::to_le_bytes),
            utf16(&windows, u16::to_be_bytes),
            utf16(&clean, u16::to_le_bytes),
            utf16(&clean, u16::to_be_bytes),
            windows.into_bytes(),
            clean.replace("\n---\n", "\n\u{feff}---\n").into_bytes(),
            clean.replace("\n---\n", "\n---\n\u{feff}").into_bytes(),
            clean
                .replace("\n---\n", "\n...\n---\n# empty\n--- \n---\n")
                .into_bytes(),
            clean.trim_end_matches('\n').into(),
        ];
        for (number, bytes) in variants.iter().enumerate() {
            assert_eq!(
                bodies(load(&decode(bytes).unwrap())),
                objects,
                "seed {seed}, variant {number}"
            );
        }
    }
}

#[test]
fn corrupted_input_gives_objects_or_errors_on_lines_that_exist() {
    let key = ejson::PrivateKey::parse(&"11".repeat(32)).unwrap();
    let secrets = json!({"_public_key": key.public_key(), "kubernetes_secrets": {"a": {"_type": "Opaque", "data": {"_a": "é"}}}});
    let mut refused = 0;
    for seed in 0..2000 {
        let random = &mut Rng::with_seed(seed);
        let (kind, clean) = match seed % 8 {
            0 => (FileKind::Ejson, format!("{secrets:#}")),
            1 | 2 => (FileKind::Json, format!("{:#}", objects(random)[0])),
            _ => (FileKind::Yaml, stream(&objects(random), random)),
        };
        let mut bytes = clean.into_bytes();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..bytes.len());
            let end = bytes.len().min(start + random.usize(..4));
            let inserted = if random.u8(..10) == 0 {
                vec![random.u8(..)]
            } else {
                text(random).into_bytes()
            };
            bytes.splice(start..end, inserted);
        }
        let Ok(corrupted) = decode(&bytes) else {
            continue;
        };
        let lines = 0..=corrupted.lines().count();
        let dialect = if random.bool() {
            Dialect::Kubectl
        } else {
            Dialect::Krane
        };
        let mut loaded = parse(vec![file("a", kind, &corrupted)], dialect);
        for secrets in &loaded.secrets_files {
            loaded.errors.extend(
                secrets
                    .secrets(&key, &Default::default())
                    .err()
                    .into_iter()
                    .flatten(),
            );
        }
        for document in &loaded.documents {
            assert!(document.body["kind"].is_string(), "seed {seed}");
            assert!(
                lines.contains(
                    &document
                        .source
                        .at_field(&format!("spec.{}", text(random)))
                        .line()
                ),
                "seed {seed}"
            );
        }
        assert!(
            loaded
                .errors
                .iter()
                .all(|error| lines.contains(&error.source.line())),
            "seed {seed}"
        );
        refused += usize::from(!loaded.errors.is_empty());
    }
    assert!(refused > 500, "only {refused} inputs were refused");
}
