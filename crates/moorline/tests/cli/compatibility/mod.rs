//! What a release offered and stored, kept as it was then. No file here is ever regenerated:
//! `docs/compatibility.md` says what is promised.

use std::collections::BTreeSet;

use moorline_testbed::{ControlPlane, Options};
use serde_json::{Value, json};

use crate::support::help::EVERY_HELP;
use crate::support::manifests::{config_map, deployment, with_metadata};
use crate::support::{Launch, Project};

#[test]
fn every_command_and_flag_of_a_release_is_still_there() {
    let releases = [
        include_str!("commands-0.1.txt"),
        include_str!("commands-0.2.txt"),
    ];
    for line in releases.into_iter().flat_map(str::lines) {
        let (command, flags) = line.split_once(':').unwrap();
        let help = EVERY_HELP.iter().find(|help| help.command == command);
        let present = help.expect(command).flags();
        for flag in flags.split_whitespace() {
            assert!(
                present.iter().any(|(name, _)| name == flag),
                "{command} {flag}"
            );
        }
    }
}

#[test]
fn json_output_still_has_every_field_of_the_first_version() {
    let project = Project::new("fields");
    let mut printed = Vec::new();
    let mut run = |line: &str, set: &str, code| {
        let run = project
            .moorline(&format!("{line} -o json"))
            .input(set)
            .run();
        printed.push(run.exits(code).json());
    };
    let precious = "annotations: {moorline.dev/prune: 'false'}";
    let first = config_map("a", "1")
        + &config_map("old", "1")
        + &with_metadata(&config_map("kept", "1"), precious);
    let second = config_map("a", "2");
    let broken = second.clone() + &deployment("web", 1, &["log=no", "exit=3", "ready-after=1h"]);
    run("deploy NS -f -", &first, 0);
    run("plan NS -f -", &second, 0);
    run("deploy NS -f -", &second, 0);
    project.kubectl("delete configmap a", "");
    run("status NS --strict", "", 1);
    run("deploy NS -f - --failure-grace 0s", &broken, 1);
    run("rollback NS", "", 0);
    run("history NS", "", 0);
    run("deploy NS -f -", "kind: ConfigMap", 1);

    let kept = include_str!("output-v1.jsonl").lines();
    assert_eq!(kept.clone().count(), printed.len());
    for (then, now) in kept.zip(printed) {
        let then: Value = serde_json::from_str(then).unwrap();
        for field in ["version", "command", "outcome", "exitCode"] {
            assert_eq!(then[field], now[field]);
        }
        assert_keeps_fields(&then, &now);
    }
}

/// For the JSON of a node command, from a test that has the hosts for it.
#[cfg(target_os = "linux")]
#[track_caller]
pub(crate) fn assert_is_compatible(command: &str, now: &Value) {
    let kept: Value = serde_json::from_str(include_str!("node-output-v1.json")).unwrap();
    assert_eq!(kept[command]["version"], 1, "{command}");
    assert_eq!(now["version"], 1);
    assert_keeps_fields(&kept[command], now);
}

#[track_caller]
fn assert_keeps_fields(then: &Value, now: &Value) {
    let lost = Vec::from_iter(&fields(then, "") - &fields(now, ""));
    assert!(lost.is_empty(), "{lost:?} in {now}");
}

/// The path and type of each value. Whether events and logs came in time varies, so they are left out.
fn fields(value: &Value, path: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::from([path.to_owned()]);
    match value {
        Value::Object(entries) => {
            for (key, inner) in entries {
                found.extend(fields(inner, &format!("{path}.{key}")));
            }
        }
        Value::Array(_) if path.ends_with(".events") || path.ends_with(".logs") => {}
        Value::Array(items) => found.extend(
            items
                .iter()
                .flat_map(|item| fields(item, &format!("{path}[]"))),
        ),
        Value::Null => {}
        Value::Bool(_) => found.extend([format!("{path}: boolean")]),
        Value::Number(_) => found.extend([format!("{path}: number")]),
        Value::String(_) => found.extend([format!("{path}: string")]),
    }
    found
}

#[test]
fn an_ejson_file_and_key_of_the_first_release_are_read_whole() {
    let project = Project::offline();
    let file = include_str!("secrets-v1.ejson");
    let public_key = serde_json::from_str::<Value>(file).unwrap()["_public_key"].take();
    let key_path = format!("keys/{}", public_key.as_str().unwrap());
    project
        .write("secrets.ejson", file)
        .write(&key_path, include_str!("secrets-v1.key"));
    let run = project
        .moorline("ejson decrypt --keydir keys secrets.ejson")
        .run();
    let data = json!({"password": "sample é\n", "_user": "shop"});
    assert_eq!(
        run.exits(0).json()["kubernetes_secrets"],
        json!({"db": {"_type": "Opaque", "data": data}})
    );
}

/// The API server drops whatever a resource type does not describe.
#[test]
fn the_resource_types_keep_every_field_of_the_first_version() {
    let options = Options {
        nodes: 0,
        ..Options::default()
    };
    let cluster = ControlPlane::start(options).unwrap();
    let project = Project::on(&cluster, "types");
    let types = project.moorline("manifests --only crds").run();
    project
        .moorline("global-deploy -f -")
        .input(&types.exits(0).stdout)
        .run()
        .exits(0);
    for (plural, sample) in [
        (
            "hostunits",
            include_str!("../../../../hostunit/src/host-unit-v1alpha1.json"),
        ),
        (
            "nodereports",
            include_str!("../../../../hostunit/src/report-v1.json"),
        ),
    ] {
        let sample: Value = serde_json::from_str(sample).unwrap();
        let mut stored = cluster.create(&format!("/apis/moorline.dev/v1alpha1/{plural}"), &sample);
        stored["metadata"] = sample["metadata"].clone();
        assert_eq!(stored, sample);
    }
}
