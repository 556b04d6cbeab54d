use moorline_manifest::Source;

use crate::{config_map, load};

const WEB: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    a: x
    a.b/c: x
data:
  a.b: x
spec:
  containers:
  - name: side
    ports: []
  - name: web
    image: x
    env:
    - name: "A,]"
      value: x
    - name: B
      value: x
    ports:
    - containerPort: 80
      protocol: UDP
    - containerPort: 80
      name: x
    args:
    - a
    - b
"#;

#[test]
fn every_notation_of_the_server_finds_its_line() {
    let loaded = load(&format!("{}---\n{WEB}", config_map("first")));
    for (path, line) in [
        ("spec.containers[1].image", 15),
        (r#".spec.containers[name="web"].env[name="B"].value"#, 20),
        (r#".spec.containers[name="web"].env[name="A,]"].value"#, 18),
        (
            r#".spec.containers[name="web"].ports[containerPort=80,protocol="TCP"].name"#,
            25,
        ),
        (
            r#".spec.containers[name="web"].ports[containerPort=80,protocol="UDP"]"#,
            22,
        ),
        (r#".spec.containers[name="web"].args[="b"]"#, 28),
        ("data[a.b]", 9),
        ("metadata.annotations.a.b/c", 7),
        ("metadata.annotations.a", 6),
        ("spec.containers.ports.containerPort", 22),
        ("spec.containers[1].missing.deeper", 14),
        ("spec.containers[7].image", 11),
        ("spec.containers[name=\"é", 11),
        ("specs", 1),
        ("", 1),
    ] {
        assert_eq!(
            loaded.documents[1].source.at_field(path).line(),
            line + 5,
            "{path}"
        );
    }
}

#[test]
fn fields_are_found_in_list_items_and_concatenated_json() {
    let item = "{\"apiVersion\": \"v1\", \"kind\": \"A\",\n\"metadata\": {\n\"name\": \"a\"}}";
    let loaded = load(&format!(
        "{item}\n{{\"kind\": \"List\", \"items\": [\n{item},\n{item}]}}"
    ));
    let lines: Vec<_> = loaded
        .documents
        .iter()
        .map(|document| document.source.at_field("metadata.name").line())
        .collect();
    assert_eq!(lines, [3, 7, 10]);
}

#[test]
fn a_source_without_a_file_shows_no_line() {
    assert_eq!(
        Source::named("release 3").at_field("spec").to_string(),
        "release 3"
    );
}
