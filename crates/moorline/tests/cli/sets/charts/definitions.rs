//! A chart's `crds/`.

use serde_json::Value;

use super::{Shop, assert_idle, hook, printing, with_each_helm};
use crate::sets::fixtures::Widgets;
use crate::sets::{Findings, Sets};
use crate::support::manifests::config_map;

const FLAGS: &str = "--custom-resources exists";

fn live(shop: &Shop, widgets: &Widgets) -> Option<Value> {
    let path = format!(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{}",
        widgets.group
    );
    shop.cluster().get(&path)
}

fn fields(shop: &Shop, widgets: &Widgets) -> Vec<String> {
    let crd = live(shop, widgets).unwrap();
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema["properties"]["spec"]["properties"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect()
}

#[test]
fn definitions_are_used_at_once_upgraded_guarded_and_never_taken_back() {
    let shop = Shop::new("chart-crds");
    let widgets = Widgets::new(&shop);
    let define =
        |fields: &[&str]| shop.write("shop/crds/widget.yaml", widgets.crd(&["v1"], fields));
    define(&["size"]);
    shop.template("a.yaml", widgets.widget("w", "size: big"));
    shop.plan(FLAGS)
        .exits(0)
        .prints(&["+ create CustomResourceDefinition", "+ create Widget/w"]);
    shop.deploy(FLAGS).exits(0);
    assert_idle(&shop.deploy(FLAGS), 1);

    define(&["colour", "size"]);
    shop.deploy(FLAGS).exits(0);
    shop.ask("rollback", FLAGS).exits(0);
    assert_eq!(fields(&shop, &widgets), ["colour", "size"]);

    define(&["size"]);
    shop.deploy(FLAGS).exits(1).says(&[
        "v1 .spec.colour",
        "--allow-crd-loss",
        "Nothing was written",
    ]);
    shop.deploy(&format!("{FLAGS} --allow-crd-loss")).exits(0);
    assert_eq!(fields(&shop, &widgets), ["size"]);

    let other = Shop::new("chart-crds-too");
    other.write(
        "shop/crds/widget.yaml",
        widgets.crd(&["v1"], &["shape", "size"]),
    );
    other.template("a.yaml", widgets.widget("w", "size: small"));
    other.deploy(FLAGS).exits(0).says(&["is left as it is"]);
    shop.ask("uninstall", "--release shop --yes --prune-data")
        .exits(0);
    assert_eq!(fields(&shop, &widgets), ["size"]);
    other.deploy(FLAGS).exits(0);
    assert_eq!(fields(&shop, &widgets), ["shape", "size"]);
}

#[test]
fn a_stored_version_goes_only_with_the_flag_and_its_objects_stay() {
    let shop = Shop::new("chart-versions");
    let widgets = Widgets::new(&shop);
    shop.write("shop/crds/widget.yaml", widgets.crd(&["v1"], &["size"]))
        .write("shop/templates/a.yaml", printing("a", "1"));
    shop.deploy("").exits(0);
    shop.kubectl("create -f -", &widgets.widget("w", "size: big"));
    shop.write(
        "shop/crds/widget.yaml",
        widgets.crd(&["v1"], &["size"]).replace("\"v1\"", "\"v2\""),
    );
    shop.deploy("")
        .exits(1)
        .says(&["the stored version v1", "--allow-crd-loss", "1 error"]);
    shop.deploy("--allow-crd-loss").exits(0);
    assert_eq!(
        live(&shop, &widgets).unwrap()["status"]["storedVersions"],
        serde_json::json!(["v2"])
    );
    assert_eq!(
        shop.live(&format!("{}/v2", widgets.group), "widgets/w")["spec"]["size"],
        "big"
    );
}

#[test]
fn templates_see_the_definitions_of_enabled_subcharts_on_a_first_install() {
    with_each_helm("chart-asks", |shop| {
        let (on, off) = (Widgets::new(shop), Widgets::new(shop));
        let dependencies = "dependencies: [{name: one, version: 1.0.0}, {name: two, version: 1.0.0, condition: two.enabled}]";
        shop.write(
            "shop/Chart.yaml",
            shop.read("shop/Chart.yaml") + dependencies,
        )
        .write("shop/values.yaml", "two: {enabled: false}");
        for (name, widgets) in [("one", &on), ("two", &off)] {
            shop.write(
                &format!("{name}/Chart.yaml"),
                format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"),
            )
            .write(
                &format!("{name}/crds/widget.yaml"),
                widgets.crd(&["v1"], &["size"]),
            );
            shop.helm(&format!("package {name} -d shop/charts"))
                .exits(0);
        }
        let asks = format!(
            "{{{{ if not (.Capabilities.APIVersions.Has \"{}\") }}}}{{{{ fail \"no widgets\" }}}}{{{{ end }}}}\n",
            on.api_version()
        );
        shop.template(
            "a.yaml",
            asks + &on.widget("w", "size: '{{ required \"give a size\" .Values.size }}'"),
        );
        shop.template(
            "b.yaml",
            printing("b", "{{ required \"give a size\" .Values.size }}"),
        );
        shop.deploy(FLAGS)
            .exits(1)
            .says(&["give a size", "Nothing was written"]);
        shop.plan("--set size=1")
            .exits(0)
            .prints(&["+ create Widget/w"]);
        assert!(live(shop, &on).is_none());
        let flags = format!("{FLAGS} --set size=1");
        assert!(
            shop.deploy(&flags)
                .exits(0)
                .written()
                .contains(&"Widget/w".to_owned())
        );
        assert!(live(shop, &off).is_none());
        assert_idle(&shop.deploy(&flags), 1);
    });
}

#[test]
fn a_definition_that_is_a_hook_is_guarded_too_and_so_is_being_served() {
    let shop = Shop::new("chart-crd-hook");
    let widgets = Widgets::new(&shop);
    let define = |crd: String| {
        shop.template(
            "crd.yaml",
            hook(&crd, "pre-install,pre-upgrade,pre-rollback", &[]),
        )
    };
    define(widgets.crd(&["v1"], &["size"])).template("a.yaml", printing("a", "1"));
    shop.deploy("").exits(0);
    define(widgets.crd(&["v1"], &["colour", "size"]));
    shop.deploy("").exits(0);
    shop.ask("rollback", "").exits(0);
    assert_eq!(fields(&shop, &widgets), ["colour", "size"]);

    define(
        widgets
            .crd(&["v1"], &["colour", "size"])
            .replace("\"served\":true", "\"served\":false"),
    );
    shop.deploy("")
        .exits(1)
        .says(&["the last version that is served"]);
    define(widgets.crd(&["v1"], &["colour"]));
    shop.deploy("")
        .exits(1)
        .says(&["v1 .spec.size", "--allow-crd-loss", "Nothing was written"]);
    shop.deploy("--allow-crd-loss").exits(0);
    assert_eq!(fields(&shop, &widgets), ["colour"]);
}

#[test]
fn a_definition_that_is_created_ahead_of_a_hook_is_reported_as_created() {
    let shop = Shop::new("chart-crd-hook");
    let widgets = Widgets::new(&shop);
    shop.write("shop/crds/widget.yaml", widgets.crd(&["v1"], &["size"]));
    shop.template("a.yaml", hook(&config_map("a", "1"), "pre-install", &[]))
        .template("b.yaml", config_map("b", "1"));
    let run = shop.deploy("");
    run.exits(0).says(&["2 objects (2 created)"]);
    assert!(!run.stderr.contains("updated"), "{}", run.stderr);
    assert_idle(&shop.deploy(""), 1);
}
