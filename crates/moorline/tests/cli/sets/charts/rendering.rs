//! What the templates are told, and what becomes of their output.

use std::sync::{Arc, Mutex};

use moorline_testbed::proxy::{Action, After, Break, Proxy};
use serde_json::json;

use super::{Shop, assert_idle, hook, hooks_of, printing, with_each_helm};
use crate::sets::fixtures::{job, meddle, object, secret};
use crate::sets::{Findings, Sets};
use crate::support::Launch;
use crate::support::manifests::{config_map, deployment, with_metadata};

#[test]
fn templates_see_the_cluster_and_the_revision_and_an_unchanged_chart_writes_nothing() {
    with_each_helm("chart-life", |shop| {
        let facts = r#"{{ .Release.Name }} {{ .Release.Revision }} {{ .Release.IsUpgrade }} {{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }} {{ .Values.n }}"#;
        let looked_up = r#"{{ (lookup "v1" "ConfigMap" .Release.Namespace "outside").data.key }}"#;
        shop.template(
            "a.yaml",
            printing("facts", facts) + &printing("looked-up", looked_up),
        )
        .template("NOTES.txt", "Welcome to {{ .Release.Name }}");
        shop.kubectl("apply -f -", &config_map("outside", "one"));

        shop.deploy("--set n=1")
            .exits(0)
            .says(&["NOTES:", "Welcome to shop"]);
        assert_eq!(
            [shop.value("facts"), shop.value("looked-up")],
            ["shop 1 false true 1", "one"]
        );
        assert_idle(&shop.deploy("--set n=1"), 1);
        shop.plan("--set n=1 --detailed-exitcode").exits(0);

        shop.deploy("--set n=2").exits(0);
        assert_eq!(shop.value("facts"), "shop 2 true true 2");
        assert_idle(&shop.deploy("--set n=2"), 2);

        shop.kubectl("apply -f -", &config_map("outside", "two"));
        shop.deploy("--set n=2").exits(0);
        assert_eq!(
            [shop.value("facts"), shop.value("looked-up")],
            ["shop 3 true true 2", "two"]
        );

        std::fs::remove_dir_all(shop.path("shop")).unwrap();
        shop.ask("rollback", "--to 1").exits(0);
        assert_eq!(shop.value("facts"), "shop 1 false true 1");
        assert_eq!(
            shop.ask("history", "").json()["revisions"][0]["source"],
            "shop 1.0.0"
        );
        shop.ask("uninstall", "--release shop --yes").exits(0);
        assert_eq!(shop.names("v1", "configmaps"), ["outside"]);
        assert_eq!(shop.names("v1", "secrets"), crate::sets::NONE);
    });
}

#[test]
fn random_fields_keep_their_values_until_the_values_change() {
    let shop = Shop::new("chart-random");
    let web = deployment("web", 0, &["{{ .Values.v }}"]).replace(
        "metadata: {labels:",
        "metadata: {annotations: {at: '{{ now | unixEpoch }}'}, labels:",
    );
    let migration = job("migrate-{{ randAlpha 6 | lower }}", &["exit=0"]);
    shop.template(
        "a.yaml",
        secret("db", "password: 'pw{{ randAlphaNum 20 }}'") + &web,
    )
    .template("b.yaml", hook(&migration, "pre-upgrade", &[]));
    let password = || shop.live("v1", "secrets/db")["data"]["password"].clone();
    shop.deploy("--set v=1").exits(0);
    let first = password();
    assert_idle(&shop.deploy("--set v=1"), 1);
    shop.write("same.yaml", "v: 1");
    assert_idle(&shop.deploy("--values same.yaml"), 1);
    let plan = shop.plan("--set v=1 --detailed-exitcode");
    plan.exits(0)
        .prints(&["and kept: Secret/db: data.password", "No changes"]);

    shop.kubectl("delete secret db", "");
    let repair = shop.deploy("--set v=1");
    assert_eq!(hooks_of(repair.exits(0)).len(), 1);
    assert_eq!(password(), first);

    shop.plan("--set v=2")
        .exits(0)
        .prints(&["made anew: Secret/db: data.password"]);
    shop.deploy("--set v=2").exits(0);
    assert_ne!(password(), first);
}

#[test]
fn a_checksum_restarts_pods_only_for_what_was_really_looked_up() {
    let shop = Shop::new("chart-checksum");
    let found = |kind: &str, name: &str| {
        format!("(lookup \"v1\" \"{kind}\" .Release.Namespace \"{name}\").data")
    };
    let password = format!(
        "{{{{ ({} | default dict).password | default (randAlphaNum 20 | b64enc) }}}}",
        found("Secret", "db")
    );
    let sums = format!(
        "own: '{{{{ include \"shop/templates/db.yaml\" . | sha256sum }}}}', outside: '{{{{ {} | toJson | sha256sum }}}}'",
        found("ConfigMap", "outside")
    );
    let web = deployment("web", 0, &[]).replace(
        "metadata: {labels:",
        &format!("metadata: {{annotations: {{ {sums} }}, labels:"),
    );
    shop.template(
        "db.yaml",
        object(
            "v1",
            "Secret",
            "db",
            &format!("data: {{password: '{password}'}}"),
        ),
    )
    .template("web.yaml", web);
    shop.kubectl("apply -f -", &config_map("outside", "one"));
    shop.deploy("").exits(0);
    assert_idle(&shop.deploy(""), 1);
    shop.kubectl("apply -f -", &config_map("outside", "two"));
    assert_eq!(shop.deploy("").exits(0).written(), ["Deployment/web"]);
    meddle(
        &shop,
        "rotator",
        "secret/db",
        &json!({"data": {"password": "cm90YXRlZC1wdw=="}}),
    );
    assert_eq!(
        shop.deploy("").exits(0).written(),
        ["Deployment/web", "Secret/db"]
    );
    assert_eq!(
        shop.live("v1", "secrets/db")["data"]["password"],
        "cm90YXRlZC1wdw=="
    );
}

#[test]
fn values_have_helms_precedence_and_types() {
    with_each_helm("chart-values", |shop| {
        shop.template(
            "a.yaml",
            printing(
                "all",
                "{{ .Values | toJson | b64enc }} {{ .Values.big }} {{ .Values.n }}",
            ),
        );
        shop.write("shop/values.yaml", "kept: 1\ngone: 1\nmap: {a: 1, b: 1}\nlist: [1, 2]\n")
            .write("one.yaml", "gone: null\nmap: {b: 2, c: 2}\nbig: 12345678\nflag: yes\nodd: \"\\x85\\u2028\\x7f é\"\n")
            .write("two.json", r#"{"map": {"c": 3}, "list": [3], "s": 1}"#)
            .write("text", "from\na file");
        let flags = "--values one.yaml,two.json --set-string s=4 --set s=5,n=12345678 --set-json j={\"k\":[1]} --set-file f=text --set-literal l=a,b";
        shop.deploy(flags).exits(0);
        let ours = shop.value("all");
        shop.ask("uninstall", "--release shop --yes").exits(0);
        shop.helm(&format!("install shop ./shop {flags}")).exits(0);
        assert_eq!(ours, shop.value("all"));
    });
}

#[test]
fn errors_name_the_charts_file_and_line_and_nothing_is_written() {
    with_each_helm("chart-errors", |shop| {
        let misspelt = deployment("web", 0, &[]).replace("replicas", "replicaz");
        let padded =
            format!("{{{{- /* one\ntwo */}}}}\n{{{{- if true }}}}\n{misspelt}{{{{- end }}}}\n");
        shop.template("a.yaml", config_map("a", "1"))
            .template("web.yaml", padded);
        shop.deploy("")
            .exits(1)
            .says(&["shop/templates/web.yaml:10", "replicaz"]);
        let piped = shop.helm("template shop ./shop").stdout;
        shop.project
            .deploy("", &piped)
            .exits(1)
            .says(&["shop/templates/web.yaml (rendered):6"]);

        shop.template("web.yaml", "\n\n{{ required \"give a tag\" .Values.tag }}");
        shop.deploy("")
            .exits(1)
            .says(&["error: shop/templates/web.yaml:3", "give a tag"]);
        shop.write(
            "shop/values.schema.json",
            json!({"properties": {"tag": {"type": "string"}}}).to_string(),
        )
        .write("mine.yaml", "# mine\ntag: 1\n");
        shop.deploy("--values mine.yaml")
            .exits(1)
            .says(&["shop/values.schema.json", "mine.yaml:2"]);
        shop.deploy("-f mine.yaml").exits(1).says(&["--values"]);
        shop.command("deploy NS --chart shop --values -")
            .input("")
            .run()
            .exits(1)
            .says(&["is empty"]);
        let mut without = shop.command("deploy NS --chart shop");
        without.env("PATH", shop.path("bin")).run().exits(1).says(&[
            "`helm`",
            "install Helm",
            "1 error",
        ]);
        assert_eq!(shop.names("v1", "configmaps"), crate::sets::NONE);
    });
}

#[test]
fn a_patch_and_files_join_the_chart_and_render_prints_the_same() {
    let shop = Shop::new("chart-patch");
    shop.template("web.yaml", deployment("web", 0, &["kept"]));
    let patch = "kind: Deployment\nmetadata: {name: web}\nspec: {template: {spec: {containers: [{name: app, workingDir: /srv}]}}}\n";
    shop.write("patch.yaml", patch)
        .write("stray.yaml", patch.replace("web", "wbe"))
        .write("extra.yaml", config_map("extra", "1"));
    shop.deploy("--patch stray.yaml")
        .exits(1)
        .says(&["stray.yaml:1", "wbe"]);
    let run = shop.deploy("--patch patch.yaml -f extra.yaml");
    assert_eq!(
        run.exits(0).written(),
        ["ConfigMap/extra", "Deployment/web"]
    );
    let container =
        &shop.live("apps/v1", "deployments/web")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        [&container["workingDir"], &container["args"][0]],
        ["/srv", "kept"]
    );
    let render = shop
        .command("render --chart shop --patch patch.yaml -f extra.yaml")
        .run();
    render.exits(0).prints(&["name: extra", "workingDir: /srv"]);

    meddle(
        &shop,
        "someone",
        "configmap/extra",
        &json!({"data": {"key": "2"}}),
    );
    assert_eq!(
        shop.deploy("--patch patch.yaml -f extra.yaml")
            .exits(0)
            .written(),
        ["ConfigMap/extra"]
    );
}

#[test]
fn encrypted_values_reach_the_objects_and_no_output() {
    let shop = Shop::new("chart-sops");
    let task = job("migrate", &["log=with {{ .Values.token }}", "exit=0"]);
    let set = printing(
        "app",
        "url={{ .Values.token }} {{ .Values.token | b64enc }}",
    ) + &hook(&task, "pre-install", &[]);
    shop.template(
        "a.yaml",
        set + "{{ if .Values.fail }}{{ fail .Values.token }}{{ end }}",
    )
    .template("NOTES.txt", "log in with {{ .Values.token }}");
    let run = |line: &str| {
        let mut command = shop.command(&format!("{line} --chart shop --values secret.yaml"));
        let run = command.env("SOPS_AGE_KEY_FILE", shop.path("key.txt")).run();
        run.omits(&["hunter2", "aHVudGVyM"]);
        run
    };
    shop.encrypt("secret.yaml", "", "token: hunter2-first");
    shop.deploy("--values secret.yaml")
        .exits(1)
        .says(&["secret.yaml", "Nothing was written"]);
    run("deploy NS --output json")
        .exits(0)
        .says(&["| with ", "log in with "]);
    assert!(shop.value("app").starts_with("url=hunter2-first "));
    shop.encrypt("secret.yaml", "", "token: hunter2-first");
    assert_idle(&run("deploy NS --output json"), 1);
    shop.encrypt("secret.yaml", "", "token: hunter2-second");
    run("plan NS").exits(0).prints(&["update ConfigMap/app"]);
    run("render").exits(0).prints(&["name: app"]);
    run("deploy NS --set fail=1").exits(1);
    run("render --set fail=1").exits(1);
    shop.ask("history", "--revision 1")
        .exits(0)
        .omits(&["hunter2", "aHVudGVyM"]);
}

#[test]
fn a_release_over_a_mebibyte_is_stored_and_rolled_back() {
    let shop = Shop::new("chart-large");
    let part = printing("part-{{ . }}", "{{ $.Values.v }}{{ randBytes 450000 }}");
    shop.template(
        "a.yaml",
        format!("{{{{ range until 4 }}}}\n{part}{{{{ end }}}}"),
    );
    shop.deploy("--set v=a").exits(0);
    let first = shop.value("part-3");
    assert_idle(&shop.deploy("--set v=a"), 1);
    shop.deploy("--set v=b").exits(0);
    shop.ask("rollback", "").exits(0);
    assert!(shop.value("part-3") == first);
}

#[test]
fn an_object_of_another_helm_release_is_not_taken_unasked() {
    let shop = Shop::new("chart-rival");
    let marks =
        "annotations: {meta.helm.sh/release-name: other, meta.helm.sh/release-namespace: there}";
    shop.kubectl(
        "apply -f -",
        &with_metadata(&config_map("a", "theirs"), marks),
    );
    shop.template("a.yaml", config_map("a", "ours"));
    shop.deploy("")
        .exits(1)
        .says(&["Helm's release other of namespace there", "--adopt"]);
    shop.deploy("--adopt").exits(0);
    assert_eq!(shop.value("a"), "ours");
}

#[test]
fn a_secret_that_is_looked_up_in_another_namespace_is_masked() {
    let (shop, other) = (
        super::Shop::new("looked-up"),
        crate::support::Project::new("lender"),
    );
    other.kubectl(
        "create secret generic db --from-literal pw=Tangerine-Dream-99",
        "",
    );
    shop.template("a.yaml", printing("app", "none"))
        .deploy("")
        .exits(0);
    let url = format!(
        "pg://u:{{{{ (lookup `v1` `Secret` `{}` `db`).data.pw | b64dec }}}}@db",
        other.namespace().name()
    );
    let plan = shop.template("a.yaml", printing("app", &url)).plan("");
    plan.exits(0)
        .prints(&["pg://u:"])
        .omits(&["Tangerine-Dream-99"]);
}

#[test]
fn a_render_is_repeated_when_one_of_helms_own_requests_meets_a_passing_fault() {
    with_each_helm("chart-faults", |shop| {
        let looked_up = r#"{{ (lookup "v1" "ConfigMap" .Release.Namespace "outside").data.key }}"#;
        shop.template("a.yaml", printing("looked-up", looked_up));
        shop.kubectl("create -f -", &config_map("outside", "found"));
        let faults = Arc::new(Mutex::new(vec![
            ("/version", Action::status(503)),
            ("/outside", Action::status(500)),
            ("/outside", Action::Break(Break::Cut, After::Bytes(20))),
        ]));
        let left = faults.clone();
        let proxy = Proxy::start(shop.cluster(), move |request| {
            let agent = request.header("user-agent").unwrap_or_default();
            let mut left = left.lock().unwrap();
            let due = left.iter().position(|it| request.path.ends_with(it.0));
            due.filter(|_| !agent.starts_with("moorline"))
                .map_or(Action::Pass, |due| left.remove(due).1)
        });
        let mut deploy = shop.command("deploy NS CTX --chart shop");
        deploy.env("KUBECONFIG", proxy.kubeconfig()).run().exits(0);
        assert_eq!(shop.value("looked-up"), "found");
        assert!(faults.lock().unwrap().is_empty());
    });
}
