//! The krane dialect against Ruby's own YAML library.

use moorline_json::{Value, json};
use moorline_manifest::{Dialect, yaml};

use crate::{ask, skipped};

const LOAD_EACH: &str = "
texts = JSON.parse(STDIN.read.force_encoding('UTF-8'))
puts JSON.generate(texts.map { |text| JSON.parse(JSON.generate(YAML.load_stream(text))) rescue nil })";

/// Null if the text is refused.
fn ours(text: &str) -> Value {
    yaml::parse(text, Dialect::Krane).map_or(Value::Null, |documents| {
        documents
            .iter()
            .map(|document| moorline_json::to_value(&document.root).unwrap())
            .collect()
    })
}

fn rubys(texts: &[String]) -> Vec<Value> {
    let answers = ask(
        "ruby",
        &["-W0", "-ryaml", "-rjson", "-e", LOAD_EACH],
        &json!(texts),
    );
    assert_eq!(answers.as_array().unwrap().len(), texts.len());
    moorline_json::from_value(&answers).unwrap()
}

#[test]
fn unquoted_values_are_typed_as_krane_types_them() {
    let typed = ours("[yes, oFF, nUll, 0755, 1_000, 0x1F, 1.5, y, n, 1e3, 089, 0o17]");
    assert_eq!(
        typed,
        json!([[
            true, false, null, 493, 1000, 31, 1.5, "y", "n", "1e3", "089", "0o17"
        ]])
    );
}

#[test]
fn values_that_ruby_would_change_stay_text() {
    for text in [
        "80,443",
        "1,000.5",
        "12:30",
        "1:02:03.5",
        "2001-12-14",
        "2001-12-14T21:59:43Z",
        ":8080",
    ] {
        assert_eq!(ours(&format!("v: {text}")), json!([{"v": text}]));
    }
}

#[test]
fn merges_duplicates_tags_and_streams_agree_with_ruby() {
    if skipped("ruby") {
        return;
    }
    let texts = [
        "a: &a {p: 1, q: 2}\nb: {<<: *a, q: 3}\nc: {q: 3, <<: *a}",
        "a: &a {p: 1}\nb: &b {p: 2, r: 1}\nc: {<<: [*a, *b]}\nd: {<<: *a, <<: *b}",
        "a: {'<<': {p: 1}}\nb: {!!str <<: {p: 1}}",
        "a: {<<: 1}\nb: {<<: [1]}\nc: {<<: []}\nd:\n  <<:\n",
        "a: &a [{p: 1}]\nb: {<<: *a}",
        "a: 1\nb: 2\na: 3",
        "{on: a, y: b, 0644: c}",
        "[!!str 1, !!int '12', !foo 12, !!float 1, !!binary aGk=, !binary aGk=]",
        "[YES, tRUE, Off, NULL, ~, Y, nO, nope, offer]",
        "a: [-f, -, a?b]\nb: \"a\\/b\"#c",
        "a: \"\\'\"",
        "a: &a.b 1",
        "a: .inf",
        "a: |\n  no final newline",
        "a: |\n  x\n---\nb: >\n  y\n...\n---\n",
        "%YAML 1.1\n---\na: 1\n...\n%YAML 1.1\n---\nb: 1\n",
        "# comment\n---\n# comment\n",
        "a: &a 1\n---\nb: *a",
        "",
    ]
    .map(String::from);
    for (text, expected) in texts.iter().zip(rubys(&texts)) {
        assert_eq!(ours(text), expected, "{text}");
    }
}

#[test]
fn generated_numbers_agree_with_ruby() {
    if skipped("ruby") {
        return;
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut scalar = || {
        (0..random.usize(2..6))
            .map(|_| char::from(*random.choice(b"000112789_..+-eExob").unwrap()))
            .collect::<String>()
    };
    // Ruby's releases disagree with each other about an underscore that does not join two digits.
    let settled = |text: &String| !text.contains("__") && !text.ends_with('_');
    let texts: Vec<_> = (0..4000)
        .map(|_| format!("v: {}", scalar()))
        .filter(settled)
        .collect();
    let mut numbers = 0;
    // Ruby raises on a few near-numbers such as `.e+1`, which are text here.
    for (text, expected) in texts
        .iter()
        .zip(rubys(&texts))
        .filter(|(_, expected)| !expected.is_null())
    {
        assert_eq!(ours(text), expected, "{text}");
        numbers += usize::from(expected[0]["v"].is_number());
    }
    assert!(numbers > 300, "only {numbers} of the samples were numbers");
}
