//! No template overflows the stack, fills the memory or runs for ever.

use moorline_render::Bindings;

use crate::differential::{EXPRESSIONS, whole_templates};
use crate::oracle::BINDINGS;
use crate::{Random, options, render, template, without_ruby};

#[test]
fn runaway_templates_meet_a_budget() {
    let cases = [
        ("loop { }", "steps"),
        ("a = [1]; 60.times { a = [a, a] }; a == a.dup", "steps"),
        (
            "def down(n) = [n].each { |m| down(m + 1) }; down(0)",
            "nesting deeper",
        ),
        ("a = []; a << a; a.inspect", "nesting deeper"),
        (
            "a = []; 100_000.times { a = [{k: a.each}] }; a.flatten.size.missing",
            "Integer#missing",
        ),
        ("s = 'x' * 1000; loop { s += s }", "allocating"),
        ("s = 'x' * 1000; loop { s << s }", "allocating"),
        ("'x' * 10**12", "allocating"),
        ("'x'.ljust(10**12)", "allocating"),
        ("[1] * 10**12", "allocating"),
        ("[][10**12] = 1", "allocating"),
        ("(1..10**15).to_a", "allocating"),
        ("a = (1..10_000).to_a; a.product(a)", "allocating"),
    ];
    for (code, limit) in cases {
        let error = render("", &format!("<% {code} %>"), &[]).unwrap_err();
        assert!(
            error.message.contains(limit) && error.line == Some(1),
            "{code}: {error}"
        );
    }
}

#[test]
fn deeply_nested_code_is_refused() {
    let nested = |open: &str, close: &str| {
        format!("<%= {}1{} %>", open.repeat(12_000), close.repeat(12_000))
    };
    for text in [
        nested("(", ")"),
        nested("[", "]"),
        nested("\"#{", "}\""),
        nested("!", ""),
        nested("", "+1"),
        nested("", ".abs"),
    ] {
        assert!(render("", &text, &[]).is_err());
    }
    assert!(
        Bindings::parse(&[format!("{}1{}", "{\"a\":".repeat(5_000), "}".repeat(5_000))]).is_err()
    );
}

#[test]
fn a_large_template_fits_the_budgets() {
    let text = "<% 5_000.times do |i| %>\n---\nkind: ConfigMap\nmetadata: {name: <%= \"map-#{i}\".downcase %>}\ndata: <%= labels.to_json %>\n<% end %>";
    assert_eq!(
        render("", text, &[BINDINGS])
            .unwrap()
            .text
            .matches("ConfigMap")
            .count(),
        5_000
    );
}

#[test]
fn corrupted_templates_give_a_result_or_an_error() {
    const DEBRIS: [&str; 20] = [
        "<%",
        "%>",
        "-%>",
        "<%=",
        "\"",
        "'",
        "#{",
        "}",
        "(",
        "]",
        "\\",
        "\0",
        "é",
        "\n",
        " end ",
        "-",
        "*",
        "9223372036854775807",
        "/",
        "...",
    ];
    let mut sources = whole_templates();
    sources.extend(
        EXPRESSIONS
            .lines()
            .filter(|line| !line.contains("while") && !line.contains("File"))
            .map(|line| format!("#<%= ({line}).to_json %>")),
    );
    let options = options(&[BINDINGS]);
    let mut random = Random(7);
    let mut rendered = 0;
    for _ in 0..2_000 {
        let mut text: Vec<char> = sources[random.below(sources.len())].chars().collect();
        for _ in 0..=random.below(2) {
            let start = random.below(text.len());
            let end = (start + random.below(3)).min(text.len());
            text.splice(start..end, random.string(&DEBRIS, 1).chars());
        }
        match without_ruby(options.clone()).render(&template(&String::from_iter(text))) {
            Ok(_) => rendered += 1,
            Err(error) => assert!(error.file == "web.yml.erb" && !error.message.is_empty()),
        }
    }
    assert!((100..1_900).contains(&rendered), "{rendered}");
}
