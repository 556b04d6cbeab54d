//! Errors name the place and the cause, and no value.

use crate::{FORCE_RUBY, engines, render, skips_ruby};

#[test]
fn ruby_errors_have_a_file_a_line_and_a_cause() {
    let cases = [
        (
            "a: 1\nb: <%= missing %>\n",
            2,
            "undefined local variable or method `missing'",
        ),
        (
            "<%# one\ntwo\nthree %>\n<%= missing(1) %>\n",
            4,
            "undefined method `missing'",
        ),
        (
            "<%- if true -%>\n<%\n  x = nil\n  x.upcase\n%>\n<% end %>",
            4,
            "undefined method `upcase' for nil",
        ),
        ("\n\n<%= 1 / 0 %>", 3, "divided by 0"),
        (
            "<%= 'a' + nil %>",
            1,
            "no implicit conversion of nil into String",
        ),
        (
            "<%= ENV.fetch('NO_SUCH_VARIABLE') %>",
            1,
            "key not found: 'NO_SUCH_VARIABLE'",
        ),
        ("<%= {}.fetch(:size) %>", 1, "key not found: :size"),
        (
            "<%= File.read(\"no/such/file\") %>",
            1,
            "No such file or directory: \"no/such/file\"",
        ),
        (
            "\n<% raise RuntimeError, 'Set the region first' %>",
            2,
            "Set the region first",
        ),
        ("<% x = 1; raise \"bad size #{x}\" %>", 1, "bad size #{x}"),
        (
            "a: 1\n<%= 1 + * 2 %>\nb: 2\n",
            2,
            "Ruby syntax error: unexpected",
        ),
        (
            "a: 1\n<% end %>\n",
            2,
            "Ruby syntax error: unexpected 'end'",
        ),
    ];
    for engine in engines() {
        for (text, line, cause) in cases {
            let error = render(engine, text, &[]).unwrap_err().to_string();
            assert!(
                error.starts_with(&format!("web.yml.erb:{line}: {cause}")),
                "{error}"
            );
        }
    }
}

#[test]
fn an_unclosed_block_is_blamed_on_its_opening() {
    let error = render("", "a: 1\n<% if true %>\nb: 2\nc: 3\n", &[]).unwrap_err();
    assert!(
        error.line == Some(2) && error.message.contains("`end`"),
        "{error}"
    );
}

#[test]
fn without_ruby_the_error_names_the_construct() {
    let cases = [
        ("`date`", "a shell command in backticks"),
        ("'hunter2'.crypt('ab')", "`String#crypt(String)`"),
        ("Math::PI", "the constant `Math::PI`"),
        ("2**64", "an integer beyond 64 bits"),
    ];
    for (code, construct) in cases {
        let error = render("", &format!("a: 1\nb: <%= {code} %>"), &[])
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with(&format!(
                "web.yml.erb:2: {construct} needs Ruby, and no `no-such-ruby` was found on PATH"
            )),
            "{error}"
        );
    }
}

#[test]
fn a_branch_that_is_not_taken_needs_no_ruby() {
    assert_eq!(
        render("", "a: <%= false ? `date` : 1 %>", &[])
            .unwrap()
            .text,
        "a: 1"
    );
}

#[test]
fn no_error_shows_a_binding_or_the_text_of_a_template() {
    let codes = [
        "missing",
        "secret.missing",
        "[secret].missing",
        "Integer(secret)",
        "Float('hunter2')",
        "{}.fetch(secret)",
        "ENV.fetch(secret)",
        "raise secret",
        "raise \"bad #{secret}\"",
        "abort secret",
        "JSON.parse(secret)",
        "YAML.load(\"#{secret}: [\")",
        "File.read(secret)",
        "require secret",
        "send(secret)",
        "Object.const_get(secret.capitalize)",
        "URI.parse(secret + ' x')",
        "secret.freeze << 'x'",
        "secret > 1",
        "1 + secret",
        "Regexp.new(secret + '(')",
        "eval(secret + ' (')",
        "secret + ': ['",
        "'%z' % secret",
        "secret.to_sym + 1",
        "/hunter2(/",
        "'a' hunter2",
        "<<hunter2",
        "1hunter2",
        "/a/hunter2",
        "@1hunter2",
        "throw secret",
        "secret.encode(secret)",
        "Time.parse(secret)",
        "(case secret; in 1 then 1; end)",
    ];
    let templates =
        codes.map(|code| format!("kind: Secret\nliteral: hunter2\nvalue: <%= {code} %>\n"));
    for engine in engines() {
        for text in &templates {
            let error = render(engine, text, &["secret=hunter2"]).unwrap_err();
            assert!(
                !format!("{error} {error:?}")
                    .to_lowercase()
                    .contains("nter2"),
                "{error}"
            );
        }
    }
}

#[test]
fn ruby_names_what_is_missing() {
    if skips_ruby() {
        return;
    }
    let cases = [
        (
            "'a'.upcsae",
            "undefined method `upcsae' for an instance of String",
        ),
        ("Rails.env", "uninitialized constant Rails"),
        (
            "require 'no_such_gem'",
            "cannot load such file: 'no_such_gem' (LoadError)",
        ),
        ("exit 0", "Ruby raised SystemExit"),
    ];
    for (code, cause) in cases {
        let error = render(FORCE_RUBY, &format!("\n<%= {code} %>"), &[])
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with(&format!("web.yml.erb:2: {cause}")),
            "{error}"
        );
    }
}
