use moorline_render::{Bindings, BindingsError};

use crate::{engines, options, render, write};

fn inspected(names: &str, items: &[&str]) -> String {
    let mut results: Vec<_> = engines()
        .iter()
        .map(|engine| {
            render(engine, &format!("#<%= [{names}].inspect %>"), items)
                .unwrap()
                .text
        })
        .collect();
    results.dedup();
    assert_eq!(results.len(), 1, "{results:?}");
    results[0][1..].to_owned()
}

fn error(item: &str) -> BindingsError {
    Bindings::parse(&[item.to_owned()]).unwrap_err()
}

#[test]
fn pairs_are_csv_fields_of_text() {
    assert_eq!(
        inspected("a, b, c, d, e", &["a=1,b=x=y,c,d=,e= x "]),
        r#"["1", "x=y", nil, "", " x "]"#
    );
    assert_eq!(
        inspected("k, j, q", &[r#""k=a,b",j=c,"q=say ""hi""""#]),
        r#"["a,b", "c", "say \"hi\""]"#
    );
    assert_eq!(
        inspected("a, b, u", &["a=1\nb=2\n", "", "u=http://a//b"]),
        r#"["1", "2", "http://a//b"]"#
    );
}

#[test]
fn stray_quotes_and_blank_keys_are_refused() {
    for item in [r#"k="v""#, r#""k=v"#, r#""k=v"x"#, r#"{"a": 1"#] {
        assert_eq!(error(item), BindingsError::Malformed { item: 1 });
    }
    for (item, field) in [("=v", 1), ("a=1, =v", 2), ("a=1,,b=2", 2), ("a=1,", 2)] {
        assert_eq!(error(item), BindingsError::BlankKey { item: 1, field });
    }
}

#[test]
fn json_keeps_types_and_order_and_must_be_an_object() {
    let json = r#"{"a": {"z": 1, "y": 2.0, "x": [true, null, "é"]}, /* note */ "b": 12345678901234567890123, "c": 1e22}"#;
    assert_eq!(
        inspected("a, b, c", &[json]),
        r#"[{"z"=>1, "y"=>2.0, "x"=>[true, nil, "é"]}, 12345678901234567890123, 1.0e+22]"#
    );
    for item in ["5", "[1]", "null", r#""a=1""#] {
        assert_eq!(error(item), BindingsError::NotAnObject { item: 1 });
    }
}

#[test]
fn later_items_merge_into_maps_and_replace_the_rest() {
    let items = [
        r#"{"a": {"x": {"p": 1}, "l": [1], "s": {"k": 1}}, "b": 1}"#,
        r#"{"a": {"x": {"q": 2}, "l": [2], "s": null}}"#,
        "b=2",
    ];
    assert_eq!(
        inspected("a, b", &items),
        r#"[{"x"=>{"p"=>1, "q"=>2}, "l"=>[2], "s"=>nil}, "2"]"#
    );
}

#[test]
fn bindings_override_the_built_in_variables() {
    assert_eq!(
        inspected(
            "current_sha, deployment_id",
            &["current_sha=a,deployment_id=b"]
        ),
        r#"["a", "b"]"#
    );
}

#[test]
fn a_name_that_is_no_local_variable_fails_every_template() {
    for name in ["Foo", "a-b", " a"] {
        let error = render("", "a: 1", &[&format!("ok=1,{name}=1")]).unwrap_err();
        assert!(
            error.message.starts_with(&format!(
                "the binding `{name}` is not allowed as a local variable name"
            )),
            "{error}"
        );
    }
    let error = render("", "a: 1", &["password=hun,Ter"]).unwrap_err();
    assert!(
        error
            .message
            .starts_with("the name of binding 2 is not allowed"),
        "{error}"
    );
    assert_eq!(
        inspected("_a1, é", &["_a1=1,é=2,if=3,_1=4"]),
        r#"["1", "2"]"#
    );
}

#[test]
fn files_are_read_by_extension() {
    let directory = tempfile::tempdir().unwrap();
    let file = |name: &str, content: &str| {
        format!("@{}", write(directory.path(), name, content).display())
    };
    let json = file("a.json", "\u{feff}{\r\n  // note\r\n  \"a\": [1]\r\n}\r\n");
    let yaml = file(
        "b.yaml",
        "base: &base {x: yes, 80: 0755}\nb:\n  <<: *base\n  day: '2020-01-01'\n",
    );
    let yml = file("c.yml", "---\nc: 1.5\n");
    assert_eq!(
        inspected("a, b, c", &[&json, &yaml, &yml]),
        r#"[[1], {"x"=>true, "80"=>493, "day"=>"2020-01-01"}, 1.5]"#
    );
    assert_eq!(
        inspected("ports", &["@tests/render/cases/values.yml"]),
        "[[80, 443]]"
    );

    assert!(matches!(
        error(&file("d.txt", "a=1")),
        BindingsError::UnknownExtension { .. }
    ));
    assert!(matches!(
        error("@no/such/file.json"),
        BindingsError::MissingFile { .. }
    ));
    let bad = [
        ("date.yml", "a: 1\nb: 2020-01-01\n", Some(2)),
        ("time.yml", "a: 2020-01-01T10:00:00Z\n", Some(1)),
        ("symbol.yml", "a: [1]\n:hunter2: 1\n", Some(2)),
        ("syntax.yml", "a: 1\nb: hunter2: x\n", Some(2)),
        ("syntax.json", "{\n\"a\": hunter2}", Some(2)),
        ("list.yml", "- hunter2\n", None),
        ("list.json", "[\"hunter2\"]", None),
        ("empty.yml", "", None),
    ];
    for (name, content, expected) in bad {
        let error = error(&file(name, content));
        assert!(
            matches!(error, BindingsError::BadFile { line, .. } if line == expected),
            "{error}"
        );
        assert!(
            error.to_string().contains(name) && !error.to_string().contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn debug_output_hides_values() {
    let shown = format!(
        "{:?} {:?}",
        options(&["password=hunter2"]),
        render("", "a: <%= password %>", &["password=hunter2"])
    );
    assert!(
        shown.contains("password") && !shown.contains("hunter2"),
        "{shown}"
    );
}
