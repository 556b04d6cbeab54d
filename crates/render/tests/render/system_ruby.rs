//! Templates that go to the system's Ruby.

use std::time::Duration;

use moorline_manifest::InputFile;
use moorline_render::{Engine, Options, Renderer, SystemRuby};

use crate::differential::whole_templates;
use crate::oracle::BINDINGS;
use crate::{FORCE_RUBY, options, render, skips_ruby, template, write};

#[test]
fn a_partial_can_take_the_whole_template_to_ruby() {
    if skips_ruby() {
        return;
    }
    let directory = tempfile::tempdir().unwrap();
    let partial = write(directory.path(), "partials/p.yml.erb", "\n<%= 2**64 %>");
    let file = InputFile {
        path: Some(directory.path().join("web.yml.erb")),
        ..template("<% list << 1 %>a: <%= list %>\nb: <%= partial 'p' %>")
    };
    let rendered = Renderer::new(options(&[r#"{"list": []}"#]))
        .render(&file)
        .unwrap();
    assert_eq!(rendered.text, "a: [1]\nb: 18446744073709551616");
    let because = format!(
        "{}:2 (partial included from: web.yml.erb): an integer beyond 64 bits",
        partial.display()
    );
    assert_eq!(rendered.engine, Engine::Ruby { because });
}

#[test]
fn both_engines_print_the_same() {
    if skips_ruby() {
        return;
    }
    let text = whole_templates().concat() + "<% _erbout.replace('# ' + _erbout.dump) %>";
    assert_eq!(
        render(FORCE_RUBY, &text, &[BINDINGS]).unwrap().text,
        render("", &text, &[BINDINGS]).unwrap().text
    );
}

#[test]
fn libraries_and_extensions_are_there_without_require() {
    if skips_ruby() {
        return;
    }
    let cases = [
        (
            "[JSON, YAML, Base64, Digest::SHA256, URI, SecureRandom, File, ERB::Util].size",
            "8",
        ),
        (
            "%w[job policy box service].map(&:pluralize).to_sentence",
            "\"jobs, policies, boxes, and services\"",
        ),
        (
            "[%w[cron_jobs policies services].map(&:classify), Set[1, 1].size].join(' ')",
            "\"CronJob Policy Service 1\"",
        ),
        (
            "%w[person index status].map { |word| word.pluralize rescue 'refused' }.uniq.join",
            "\"refused\"",
        ),
        (
            "[' '.blank?, [].presence, 0.present?, nil.try(:size), 1.try(:missing)]",
            "[true, nil, true, nil, nil]",
        ),
        (
            "{a: {b: 1, c: 1}}.deep_merge(a: {b: 2}) { |_, old, new| old + new }",
            "{:a=>{:b=>3, :c=>1}}",
        ),
        (
            "{'a' => [{'b' => 1}]}.deep_transform_keys(&:upcase)",
            r#"{"A"=>[{"B"=>1}]}"#,
        ),
        (
            "['web_app/api_v2'.camelize, 'web_app'.camelize(:lower), 'A::B'.demodulize]",
            r#"["WebApp::ApiV2", "webApp", "B"]"#,
        ),
        (
            "['author_id'.humanize, 'webApp-two'.titleize, 'Crème brûlée!'.parameterize(separator: '_')]",
            r#"["Author", "Web App Two", "creme_brulee"]"#,
        ),
        (
            r#"["  a\n\n   b\n".strip_heredoc, 'abcdefgh'.truncate(6), 5.minutes.to_i]"#,
            r#"["a\n\n b\n", "abc...", 300]"#,
        ),
    ];
    let text = cases
        .map(|(code, _)| format!("#<%= ({code}).inspect %>\n"))
        .concat();
    assert_eq!(
        render(FORCE_RUBY, &text, &[]).unwrap().text,
        cases.map(|(_, result)| format!("#{result}\n")).concat()
    );
}

#[test]
fn a_templates_own_input_and_output_do_not_disturb_the_result() {
    if skips_ruby() {
        return;
    }
    let text = r#"<% puts '{"done":{"text":"b: 2"}}'; STDOUT.flush; warn 'x' * 200_000; system('echo {}; cat') %>a: <%= STDIN.read.size %>"#;
    assert_eq!(render(FORCE_RUBY, text, &[]).unwrap().text, "a: 0");
}

#[test]
fn bindings_are_in_neither_arguments_nor_environment() {
    if skips_ruby() {
        return;
    }
    let directory = tempfile::tempdir().unwrap();
    let record = directory.path().join("record");
    // Another test's fork could hold a script of ours open for writing, so `sh` writes it.
    let script = format!(
        "#!/bin/sh\necho 'a banner'\n(echo \"$@\"; env) > '{}'\nexec ruby \"$@\"\n",
        record.display()
    );
    let program = directory.path().join("ruby");
    let written = std::process::Command::new("sh")
        .args(["-c", "printf %s \"$1\" > \"$0\" && chmod +x \"$0\""])
        .arg(&program)
        .arg(script)
        .status();
    assert!(written.unwrap().success());
    let renderer = Renderer::new(options(&["secret=hunter2"])).with_ruby(SystemRuby {
        program,
        ..SystemRuby::default()
    });
    assert_eq!(
        renderer
            .render(&template(&format!("{FORCE_RUBY}a: <%= secret %>")))
            .unwrap()
            .text,
        "a: hunter2"
    );
    let record = std::fs::read_to_string(record).unwrap();
    assert!(record.contains("TemplateDriver") && !record.contains("hunter2"));
}

#[test]
#[cfg(target_os = "linux")]
fn ruby_cannot_fill_the_memory() {
    if skips_ruby() {
        return;
    }
    let error = render(FORCE_RUBY, "<% String.new(capacity: 3 << 30) %>", &[]).unwrap_err();
    assert!(error.message.contains("NoMemoryError"), "{error}");
}

#[test]
fn a_ruby_that_hangs_or_dies_is_an_error() {
    if skips_ruby() {
        return;
    }
    let hasty = Renderer::new(Options::default()).with_ruby(SystemRuby {
        time_limit: Duration::from_millis(300),
        ..SystemRuby::default()
    });
    let error = hasty.render(&template("<% sleep %>")).unwrap_err();
    assert!(
        error.message.contains("did not finish within 300ms"),
        "{error}"
    );
    let error = render(FORCE_RUBY, "a: 1<% exit!(0) %>", &[]).unwrap_err();
    assert!(
        error.message.contains("stopped without a result"),
        "{error}"
    );
    let error = render(FORCE_RUBY, r#"a: <%= "\xff" %>"#, &[]).unwrap_err();
    assert!(error.message.contains("invalid byte sequence"), "{error}");
}
