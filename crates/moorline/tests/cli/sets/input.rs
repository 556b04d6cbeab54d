//! Every form of input means what the clean file means.

use serde_json::json;

use super::fixtures::{
    CLAIM, claim, daemon_set, job, object, secret, stateful_set, with_container, with_pod_spec,
    with_spec,
};
use super::{Findings, NONE, Sets};
use crate::support::manifests::{config_map, deployment, service};
use crate::support::{Launch, Project};

#[test]
fn every_form_of_the_same_set_changes_nothing() {
    let project = Project::new("forms");
    let (a, b) = (
        config_map("a", "é\n"),
        object("v1", "ConfigMap", "b", "data:\n  key: |\n    one\n    two"),
    );
    let clean = format!("{a}{b}");
    let map = |name, value| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}});
    let (json_a, json_b) = (map("a", "é\n"), map("b", "one\ntwo\n"));
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    project
        .write("flat/a.yaml", &a)
        .write("flat/b.yml", &b)
        .write("flat/notes.txt", "not a manifest")
        .write("deep/a.json", json_a.to_string())
        .write("deep/er/b.yaml", &b)
        .write("stream.json", format!("{json_a:#}\n{json_b}"))
        .write(
            "list.json",
            json!({"apiVersion": "v1", "kind": "List", "items": [json_a, json_b]}).to_string(),
        )
        .write(
            "gaps.yaml",
            format!("---\n# nothing\n---\n{a}---\n\n{b}---\n"),
        )
        .write("windows.yaml", &windows)
        .write("little.yaml", utf16(u16::to_le_bytes))
        .write("big.yaml", utf16(u16::to_be_bytes));

    assert_eq!(
        project.deploy("", &clean).exits(0).written(),
        ["ConfigMap/a", "ConfigMap/b"]
    );
    assert_eq!(project.live("v1", "configmaps/b")["data"], json_b["data"]);
    for form in [
        "flat",
        "flat/a.yaml flat/b.yml",
        "deep -R",
        "stream.json",
        "list.json",
        "gaps.yaml",
        "windows.yaml",
        "little.yaml",
        "big.yaml",
    ] {
        let run = project
            .moorline(&format!("deploy NS --output json -f {form}"))
            .run();
        assert_eq!(
            run.exits(0).ids("objects"),
            ["ConfigMap/a", "ConfigMap/b"],
            "{form}"
        );
        assert_eq!(run.written(), NONE, "{form}");
        assert_eq!(run.json()["revision"], 1, "{form}");
    }
}

#[test]
fn an_export_deploys_over_its_objects_and_in_their_place() {
    let project = Project::new("export");
    let set = deployment("web", 1, &[])
        + &service("web")
        + &job("seed", &["exit=0"])
        + &with_spec(
            &stateful_set("db", 0, &[]),
            &format!("volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {CLAIM}}}]"),
        )
        + &daemon_set("agent")
        + &claim("files")
        + &secret("token", "key: exported-value");
    project.kubectl("apply -f -", &set);
    project.kubectl("wait --for condition=Complete --timeout 4m job/seed", "");
    let kinds = "deployments,services,jobs,statefulsets,daemonsets,persistentvolumeclaims,secrets";
    let export = project.kubectl(&format!("get {kinds} -o yaml --show-managed-fields"), "");

    let plan = project.plan("", &export);
    for id in plan.exits(0).ids("objects") {
        assert_eq!(plan.object(&id)["changes"], json!([]), "{id}");
    }
    assert_eq!(project.deploy("", &export).exits(0).written().len(), 7);

    // By now the namespace also holds the release's record, which must not be deployed over another.
    let export = project.kubectl(&format!("get {kinds} -o yaml"), "");
    let copy = Project::new("import");
    let run = copy.deploy(
        "",
        &export.replace(project.namespace().name(), copy.namespace().name()),
    );
    assert_eq!(run.exits(0).written().len(), 7, "{run}");
    let address =
        |project: &Project<'_>| project.live("v1", "services/web")["spec"]["clusterIP"].clone();
    assert_ne!(address(&copy), address(&project));
    assert_eq!(copy.live("batch/v1", "jobs/seed")["status"]["succeeded"], 1);
    assert_eq!(
        copy.live("v1", "secrets/token")["data"],
        project.live("v1", "secrets/token")["data"]
    );
}

#[test]
fn values_reach_the_server_as_kubectl_would_send_them() {
    let project = Project::new("values");
    let odd = "tab\t cr\r nul\0 esc\u{1b} del\u{7f} nel\u{85} ls\u{2028} bom\u{feff} \u{ffff} 😀 <&> \\u0041 \"' #: {{x}} $(y) %s ";
    let escaped: String = odd
        .chars()
        .map(|c| format!("\\U{:08x}", u32::from(c)))
        .collect();
    let data = format!(
        "data:\n  exponent: \"1e3\"\n  pair: 1,1\n  word: \"on\"\n  date: 2001-02-03\n  empty:\n  odd: \"{escaped}\""
    );
    let web = with_pod_spec(
        &deployment("web", 0, &["no"]),
        "hostPID: no\n      enableServiceLinks: on\n      volumes: [{name: v, configMap: {name: values, defaultMode: 0644}}]",
    );
    let set = object("v1", "ConfigMap", "values", &data) + &with_container(&web, "stdin: yes");
    project.deploy("", &set).exits(0);

    let expected =
        json!({"exponent": "1e3", "pair": "1,1", "word": "on", "date": "2001-02-03", "odd": odd});
    assert_eq!(project.live("v1", "configmaps/values")["data"], expected);
    let pod = &project.live("apps/v1", "deployments/web")["spec"]["template"]["spec"];
    assert_eq!(pod["volumes"][0]["configMap"]["defaultMode"], 420);
    assert_eq!(
        (&pod["enableServiceLinks"], &pod["containers"][0]["stdin"]),
        (&json!(true), &json!(true))
    );
    assert_eq!(pod["containers"][0]["args"], json!(["no"]));

    let run = project.deploy("", &set.replace("[\"no\"]", "[no]"));
    run.exits(1)
        .says(&["Deployment/web", "args", "expected string", "quotes"]);
}
