//! The loader and EJSON, through the crate's public interface.

#![cfg(test)]

mod ejson;
mod exports;
mod field_lines;
mod files;
mod limits;
mod objects;
mod properties;
mod yaml_as_kubectl;
mod yaml_as_ruby;

use std::io::Write;
use std::process::{Command, Stdio};

use moorline_json::Value;
use moorline_manifest::{Dialect, FileKind, InputError, InputFile, Loaded};

fn file(name: &str, kind: FileKind, text: &str) -> InputFile {
    InputFile {
        name: name.to_owned(),
        path: Some(name.into()),
        kind,
        text: text.to_owned(),
    }
}

fn load_as(text: &str, dialect: Dialect) -> Loaded {
    moorline_manifest::parse(vec![file("app.yaml", FileKind::Yaml, text)], dialect)
}

fn load(text: &str) -> Loaded {
    load_as(text, Dialect::Kubectl)
}

/// The objects of a load that must have had no errors.
fn bodies(loaded: Loaded) -> Vec<Value> {
    assert_eq!(loaded.errors, []);
    loaded
        .documents
        .into_iter()
        .map(|document| document.body)
        .collect()
}

fn names(loaded: &Loaded) -> Vec<&str> {
    loaded
        .documents
        .iter()
        .map(|document| document.body["metadata"]["name"].as_str().unwrap())
        .collect()
}

/// Four lines.
fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

/// Each problem is given by how its place ends and by a part of its message.
#[track_caller]
fn assert_problems(problems: &[InputError], expected: &[(&str, &str)]) {
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    for (problem, (place, words)) in problems.iter().zip(expected) {
        assert!(
            problem.source.to_string().ends_with(place) && problem.message.contains(words),
            "wanted {place}: {words}\n   got {problem}"
        );
    }
}

fn skipped(tier: &str) -> bool {
    std::env::var("MOORLINE_SKIP")
        .is_ok_and(|tiers| tiers.split(',').any(|name| name.trim() == tier))
}

/// Runs an independent implementation that reads all its JSON input and then prints JSON.
fn ask(program: &str, arguments: &[&str], input: &Value) -> Value {
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {program}: {error}; run `cargo xtask test`"));
    let written = child
        .stdin
        .take()
        .unwrap()
        .write_all(input.to_string().as_bytes());
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success() && written.is_ok(),
        "{program} failed"
    );
    serde_json::from_slice(&output.stdout).unwrap()
}
