//! Built-in variables, tags, and what is printed for a file.

use moorline_manifest::{FileKind, InputFile};
use moorline_render::{Engine, Options, Renderer};

use crate::{engines, options, render, renderer, template};

fn plain(text: &str) -> InputFile {
    InputFile {
        name: "web.yml".to_owned(),
        kind: FileKind::Yaml,
        ..template(text)
    }
}

fn deployment_id(renderer: &Renderer) -> String {
    renderer
        .render(&template("#<%= deployment_id %>"))
        .unwrap()
        .text[1..]
        .to_owned()
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
}

#[test]
fn current_sha_is_the_option_or_nil() {
    for engine in engines() {
        let file = template(&format!("{engine}a: x<%= current_sha %>"));
        let with_sha = Options {
            current_sha: Some("abc".to_owned()),
            ..Options::default()
        };
        assert_eq!(
            renderer(engine, with_sha).render(&file).unwrap().text,
            "a: xabc"
        );
        assert_eq!(
            renderer(engine, Options::default())
                .render(&file)
                .unwrap()
                .text,
            "a: x"
        );
    }
}

#[test]
fn deployment_id_is_the_task_id_or_drawn_once_for_a_run() {
    let with_sha = Options {
        current_sha: Some("0123456789abcdef".to_owned()),
        ..Options::default()
    };
    assert_eq!(
        deployment_id(&Renderer::new(Options {
            task_id: Some("Task 7".to_owned()),
            ..with_sha.clone()
        })),
        "Task 7"
    );
    assert!(is_hex(
        deployment_id(&Renderer::new(with_sha))
            .strip_prefix("01234567-")
            .unwrap(),
        8
    ));

    let run = Renderer::new(Options::default());
    let id = deployment_id(&run);
    assert!(is_hex(&id, 16));
    let elsewhere = InputFile {
        path: Some("other/web.yml.erb".into()),
        ..template("#<%= deployment_id %>")
    };
    assert_eq!(run.render(&elsewhere).unwrap().text, format!("#{id}"));
    assert_ne!(deployment_id(&Renderer::new(Options::default())), id);
}

#[test]
fn tags_print_trim_and_escape() {
    let cases = [
        (
            "a: <%= '<&\"' %><% 1 %><%# note %> <%% x %>",
            "a: <&\" <% x %>",
        ),
        ("a: \"x\n% y\"", "a: \"x\n% y\""),
        (
            "a:\n  <% if true %>\n  b: 1\n  <% end %>\n",
            "a:\n  \n  b: 1\n  \n",
        ),
        (
            "a:\n  <%- if true -%>\n  b: 1\n  <%- end -%>\n",
            "a:\n  b: 1\n",
        ),
        (
            "a: <%= nil %>\nb: <%= %w[a b] %>\n# <%= {'k' => 1, s: []} %>",
            "a: \nb: [\"a\", \"b\"]\n# {\"k\"=>1, :s=>[]}",
        ),
        ("a: <%= never closed", "a:  never closed"),
        ("a: é<%= 'ü' %>", "a: éü"),
    ];
    for engine in engines() {
        for (text, expected) in cases {
            assert_eq!(render(engine, text, &[]).unwrap().text, expected);
        }
    }
}

#[test]
fn text_is_printed_verbatim_with_a_marker_and_a_final_newline() {
    let cases = [
        ("a:   1 # note\na: 2", "---\na:   1 # note\na: 2\n"),
        ("---\na: 1\n", "---\na: 1\n"),
        ("# note\n---\na: 1\n\n", "# note\n---\na: 1\n\n"),
        (
            "# note\na: 1\n---\nb: 2\n",
            "---\n# note\na: 1\n---\nb: 2\n",
        ),
        ("--- # note\na: 1\n", "--- # note\na: 1\n"),
        ("# only a note", "# only a note\n"),
        ("---\n---\n[]\n---\nfalse\n", "---\n---\n[]\n---\nfalse\n"),
    ];
    let renderer = Renderer::new(Options::default());
    for (text, expected) in cases {
        for file in [plain(text), template(text)] {
            let rendered = renderer.render(&file).unwrap();
            assert_eq!(
                (
                    rendered.text.as_str(),
                    rendered.printable().as_str(),
                    rendered.is_blank()
                ),
                (text, expected, false)
            );
        }
    }
}

#[test]
fn a_plain_file_is_not_evaluated() {
    let rendered = Renderer::new(options(&["Not-A-Name=1"]))
        .render(&plain("a: <%= 1 %>\n"))
        .unwrap();
    assert_eq!(
        (rendered.text.as_str(), rendered.engine),
        ("a: <%= 1 %>\n", Engine::None)
    );
}

#[test]
fn white_space_alone_prints_nothing() {
    for text in ["", " \n\n", "\t\n", "<% if false %>a: 1<% end %>\n"] {
        let rendered = render("", text, &[]).unwrap();
        assert!(rendered.is_blank());
        assert_eq!(rendered.printable(), "");
    }
}

#[test]
fn the_result_must_be_yaml_mappings() {
    let error = render("", "a: 1\nb: <%= 'c: d' %>\n", &[])
        .unwrap_err()
        .to_string();
    assert!(
        error
            .starts_with("web.yml.erb: Template is not valid YAML: at line 2 of the rendered text"),
        "{error}"
    );
    let error = render("", "a: 1\n---\n- b\n", &[]).unwrap_err().to_string();
    assert!(
        error.contains("not a valid Kubernetes manifest: the document at line 3"),
        "{error}"
    );
    let renderer = Renderer::new(Options::default());
    assert_eq!(
        renderer.render(&plain("a: 1\nb: c: d\n")).unwrap_err().line,
        Some(2)
    );
    assert_eq!(
        renderer
            .render(&plain("a: 1\n---\ntext\n"))
            .unwrap_err()
            .line,
        Some(3)
    );
}

#[test]
fn methods_defined_by_one_file_serve_later_ones() {
    for first in engines() {
        for second in engines() {
            let run = Renderer::new(Options::default());
            run.render(&template(&format!(
                "{first}a: é\n<% def twice(n)\n n * 2\nend %>\n<% def other = 1 %>"
            )))
            .unwrap();
            let later = |text: &str| {
                run.render(&InputFile {
                    name: "later.yml.erb".to_owned(),
                    ..template(&format!("{second}{text}"))
                })
            };
            assert_eq!(later("b: <%= twice(2) %>").unwrap().text, "b: 4");
            let error = later("b: <%= twice(nil) %>").unwrap_err();
            assert_eq!((error.file.as_str(), error.line), ("web.yml.erb", Some(3)));
        }
    }
}
