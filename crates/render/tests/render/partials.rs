//! Partials, under each engine.

use std::path::PathBuf;

use moorline_manifest::InputFile;
use moorline_render::{Options, RenderError};
use tempfile::TempDir;

use crate::{engines, options, renderer, template, write};

/// A directory with the template at `app/web.yml.erb`.
struct Project(TempDir);

impl Project {
    fn with(files: &[(&str, &str)]) -> Project {
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in files {
            write(directory.path(), name, text);
        }
        Project(directory)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn render(&self, text: &str) -> Result<String, RenderError> {
        render_at(Some(self.path("app/web.yml.erb")), None, text)
    }
}

/// Both engines must give the same text or the same error.
fn render_at(
    path: Option<PathBuf>,
    partials_dir: Option<PathBuf>,
    text: &str,
) -> Result<String, RenderError> {
    let options = Options {
        partials_dir,
        task_id: Some("id".to_owned()),
        ..options(&[r#"{"env": "prod", "list": []}"#])
    };
    let render = |engine: &&str| {
        renderer(engine, options.clone()).render(&InputFile {
            path: path.clone(),
            ..template(&format!("{engine}{text}"))
        })
    };
    let mut results: Vec<_> = engines()
        .iter()
        .map(render)
        .map(|result| result.map(|rendered| rendered.text))
        .collect();
    results.dedup();
    assert_eq!(results.len(), 1, "{results:#?}");
    results.remove(0)
}

#[test]
fn a_lone_document_becomes_one_line_of_json() {
    let project = Project::with(&[
        (
            "app/partials/map.yml.erb",
            "# note\nz: yes\na:\n  - 0755\n  - 1.0\n  - '<&> é'\n  - ~\ntext: |\n  one\n  two\n80: y\n",
        ),
        ("app/partials/scalar.yml.erb", "Never\n"),
        (
            "app/partials/merged.yml.erb",
            "a: 0\n<<: <%= partial 'pod/labels' %>\nb: 3\n",
        ),
        ("app/partials/pod/labels.yml.erb", "a: 1\nb: 2\n"),
    ]);
    let expected = r#"k:
    {"z":true,"a":[493,1.0,"<&> é",null],"text":"one\ntwo\n","80":"y"}"#;
    assert_eq!(
        project.render("k:\n    <%= partial 'map' %>").unwrap(),
        expected
    );
    assert_eq!(
        project.render("k: <%= partial 'scalar' %>").unwrap(),
        r#"k: "Never""#
    );
    assert_eq!(
        project.render("<%= partial 'merged' %>").unwrap(),
        r#"{"a":1,"b":3}"#
    );
}

#[test]
fn anything_else_is_returned_as_rendered() {
    for text in [
        "---\na:  yes # note\n",
        "a: 1\n---\nb: 2\n",
        "# nothing\n",
        "",
    ] {
        let project = Project::with(&[("app/partials/p.yml.erb", text)]);
        assert_eq!(project.render("<%= partial 'p' %>").unwrap(), text);
    }
}

#[test]
fn lookup_goes_by_directory_and_then_extension() {
    let order = [
        "given/p.yaml.erb",
        "given/p.yml.erb",
        "app/partials/p.yaml.erb",
        "app/partials/p.yml.erb",
        "partials/p.yaml.erb",
        "partials/p.yml.erb",
    ];
    let project = Project::with(&order.map(|name| (name, name)));
    for name in order {
        let text = render_at(
            Some(project.path("app/web.yml.erb")),
            Some(project.path("given")),
            "a: <%= partial 'p' %>",
        );
        assert_eq!(text.unwrap(), format!("a: \"{name}\""));
        std::fs::remove_file(project.path(name)).unwrap();
    }
}

#[test]
fn nested_calls_search_from_the_top_template_as_it_was_named() {
    let project = Project::with(&[
        ("partials/outer.yml.erb", "<%= partial 'inner' %>"),
        ("partials/partials/inner.yml.erb", "wrong"),
        ("app/partials/inner.yml.erb", "right"),
        ("far/real/partials/inner.yml.erb", "linked"),
        ("far/partials/outer.yml.erb", "wrong"),
        ("far/real/web.yml.erb", ""),
    ]);
    std::os::unix::fs::symlink(
        project.path("far/real/web.yml.erb"),
        project.path("app/web.yml.erb"),
    )
    .unwrap();
    assert_eq!(
        project.render("a: <%= partial 'outer' %>").unwrap(),
        "a: \"right\""
    );
    std::os::unix::fs::symlink(project.path("far/real"), project.path("link")).unwrap();
    assert_eq!(
        render_at(
            Some(project.path("link/web.yml.erb")),
            None,
            "a: <%= partial 'outer' %>"
        )
        .unwrap(),
        "a: \"linked\""
    );
}

#[test]
fn standard_input_has_only_the_given_directory() {
    let project = Project::with(&[("given/p.yml.erb", "1")]);
    assert_eq!(
        render_at(None, Some(project.path("given")), "a: <%= partial 'p' %>").unwrap(),
        "a: 1"
    );
    assert!(
        render_at(None, None, "a: <%= partial 'p' %>")
            .unwrap_err()
            .message
            .ends_with("give --partials-dir")
    );
}

#[test]
fn a_partial_sees_bindings_and_its_own_arguments_only() {
    let project = Project::with(&[
        (
            "app/partials/p.yml.erb",
            "#<%= [env, deployment_id, locals, defined?(mine), defined?(size), @mine] %>",
        ),
        ("app/partials/outer.yml.erb", "<%= partial 'p' %>"),
    ]);
    let seen = |call: &str| {
        project
            .render(&format!(
                "<% mine = @mine = 1; env = 'changed' %><%= {call} %>"
            ))
            .unwrap()
    };
    assert_eq!(seen("partial 'p'"), r#"#["prod", "id", {}, nil, nil, nil]"#);
    assert_eq!(
        seen("partial 'p', env: 2, 'size' => 3"),
        r#"#[2, "id", {:env=>2, "size"=>3}, nil, "local-variable", nil]"#
    );
    assert_eq!(
        seen("partial('outer', {size: 3})"),
        r#"#["prod", "id", {}, nil, nil, nil]"#
    );
    assert!(
        project
            .render("<%= partial 'p', 'a-b' => 1 %>")
            .unwrap_err()
            .message
            .contains("not allowed as a local variable name")
    );
}

#[test]
fn objects_methods_and_constants_are_shared_with_partials() {
    let project = Project::with(&[(
        "app/partials/p.yml.erb",
        "<% list << twice(BASE); given << 1 %>",
    )]);
    let text = "<% BASE = 2; def twice(n) = n * 2; mine = []; partial 'p', given: mine %>a: <%= list + mine %>";
    assert_eq!(project.render(text).unwrap(), "a: [4, 1]");
}

#[test]
fn partials_recurse_but_not_without_end() {
    let project = Project::with(&[
        (
            "app/partials/down.yml.erb",
            "n: <%= n %>\n<% if n > 0 %>next: <%= partial 'down', n: n - 1 %><% end %>",
        ),
        ("app/partials/endless.yml.erb", "<%= partial 'endless' %>"),
    ]);
    assert_eq!(
        project.render("<%= partial 'down', n: 2 %>").unwrap(),
        r#"{"n":2,"next":{"n":1,"next":{"n":0}}}"#
    );
    let error = project.render("<%= partial 'endless' %>").unwrap_err();
    assert!(
        error.message.contains("nested more than 200 deep"),
        "{error}"
    );
    assert_eq!(error.included_from, ["web.yml.erb", "endless.yml.erb"]);
}

#[test]
fn a_missing_partial_is_the_callers_fault() {
    let project = Project::with(&[("app/partials/outer.yml.erb", "\n\n<%= partial 'gone' %>")]);
    let message = format!(
        "Could not find partial 'gone' in any of {}:{}",
        project.path("app/partials").display(),
        project.path("partials").display()
    );
    assert_eq!(
        project
            .render("\n<%= partial 'gone' %>")
            .unwrap_err()
            .to_string(),
        format!("web.yml.erb:2: {message}")
    );
    let outer = project.path("app/partials/outer.yml.erb");
    assert_eq!(
        project
            .render("<%= partial 'outer' %>")
            .unwrap_err()
            .to_string(),
        format!(
            "{}:3 (partial included from: web.yml.erb): {message}",
            outer.display()
        )
    );
    assert_eq!(
        project
            .render("a: <%= partial('gone') rescue 1 %>")
            .unwrap(),
        "a: 1"
    );
}

#[test]
fn an_error_in_a_partial_names_the_way_there() {
    for (text, line, message) in [
        (
            "a: 1\nb: <%= missing %>",
            Some(2),
            "undefined local variable or method `missing'",
        ),
        ("a: b: c", None, "Template is not valid YAML"),
    ] {
        let project = Project::with(&[
            ("app/partials/a.yml.erb", "<%= partial 'b' %>"),
            ("partials/b.yml.erb", text),
        ]);
        let error = project.render("<%= partial 'a' %>").unwrap_err();
        assert_eq!(
            (PathBuf::from(&error.file), error.line),
            (project.path("partials/b.yml.erb"), line)
        );
        assert!(
            error.to_string().contains(&format!(
                "(partial included from: web.yml.erb -> a.yml.erb): {message}"
            )),
            "{error}"
        );
    }
}

#[test]
fn a_partial_saved_on_windows_reads_the_same() {
    let project = Project::with(&[(
        "app/partials/p.yml.erb",
        "\u{feff}<% if true -%>\r\na: 1\r\n<% end -%>\r\n",
    )]);
    assert_eq!(project.render("<%= partial 'p' %>").unwrap(), r#"{"a":1}"#);
}
