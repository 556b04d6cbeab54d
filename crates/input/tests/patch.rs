//! Patches, by their own laws and beside `kubectl patch --local`.

#![allow(clippy::unwrap_used)]

use std::process::Command;

use moorline_input::patch::Patches;
use moorline_json::{Value, json};
use moorline_manifest::{Document, Source};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::{Config, RngSeed};

fn patched(objects: &[Value], patch: &str) -> Result<Vec<Value>, Vec<String>> {
    let document = |body: &Value| Document {
        body: body.clone(),
        source: Source::named("chart"),
    };
    let mut documents = objects.iter().map(document).collect();
    let errors = match Patches::read("p.yaml", patch.to_owned()) {
        Ok(patches) => patches.apply(&mut documents, "home"),
        Err(errors) => errors,
    };
    match errors.is_empty() {
        true => Ok(documents.into_iter().map(|it| it.body).collect()),
        false => Err(errors.iter().map(ToString::to_string).collect()),
    }
}

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

/// Some of four items, in any order.
fn keyed(key: &'static str, rest: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let names = subsequence(vec![1, 2, 3, 4], 1..=4).prop_shuffle();
    (names, vec(rest, 4)).prop_map(move |(names, rests)| {
        let item = |(name, mut rest): (i32, Value)| {
            rest[key] = if key == "containerPort" {
                json!(name)
            } else {
                json!(format!("n{name}"))
            };
            rest
        };
        names.into_iter().zip(rests).map(item).collect()
    })
}

fn deployment() -> impl Strategy<Value = Value> {
    let field = |name: &'static str| "[a-c]".prop_map(move |text| json!({name: text}));
    let lists = (
        keyed("name", field("value")),
        keyed("containerPort", field("name")),
        keyed("mountPath", field("name")),
    );
    let container = (lists, vec("[a-c]", 1..3)).prop_map(
        |((env, ports, mounts), args)| json!({"env": env, "ports": ports, "volumeMounts": mounts, "args": args}),
    );
    let parts = (
        keyed("name", container),
        keyed("ip", Just(json!({}))),
        keyed("key", field("value")),
        btree_map("[a-d]", "[a-c]", 1..3),
    );
    parts.prop_map(|(containers, aliases, tolerations, selector)| {
        let spec = json!({"containers": containers, "hostAliases": aliases, "tolerations": tolerations, "nodeSelector": selector});
        object("apps/v1", "Deployment", json!({"template": {"spec": spec}}))
    })
}

fn by_kubectl(object: &Value, patch: &Value) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, object.to_string()).unwrap();
    let output = Command::new(
        moorline_testbed::programs::kubernetes()
            .unwrap()
            .join("kubectl"),
    )
    .env_clear()
    .args([
        "patch",
        "--local",
        "--output=json",
        "--patch",
        &patch.to_string(),
        "--filename",
    ])
    .arg(file.path())
    .output()
    .unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

proptest! {
    #![proptest_config(Config { cases: 48, max_shrink_iters: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_result_is_kubectls(object in deployment(), mut patch in deployment(), drops: bool) {
        if drops {
            let spec = &mut patch["spec"]["template"]["spec"];
            let alias = &object["spec"]["template"]["spec"]["hostAliases"][0]["ip"];
            spec["nodeSelector"]["a"] = Value::Null;
            spec["hostAliases"] = json!([{"ip": alias, "$patch": "delete"}]);
        }
        let expected = by_kubectl(&object, &patch);
        prop_assert_eq!(patched(&[object], &patch.to_string()), Ok(vec![expected]));
    }

    #[test]
    fn an_object_is_its_own_fixed_point_and_a_second_pass_adds_nothing(object in deployment(), patch in deployment()) {
        let objects = [object];
        prop_assert_eq!(&patched(&objects, &objects[0].to_string()).unwrap(), &objects);
        let once = patched(&objects, &patch.to_string()).unwrap();
        prop_assert_eq!(patched(&once, &patch.to_string()).unwrap(), once);
    }
}

#[test]
fn directives_delete_and_replace_and_a_custom_kind_has_no_merge_keys() {
    let ports = json!([{"port": 53}, {"port": 53, "protocol": "UDP"}]);
    let spec = json!({"ports": ports, "selector": {"a": "1"}});
    let objects = [
        object("v1", "Service", spec.clone()),
        object("a.example/v1", "Service", spec),
    ];
    let with = |version: &str, rest: &str| {
        let patch = format!(
            "apiVersion: {version}\nkind: Service\nmetadata: {{name: web, namespace: home}}\n{rest}"
        );
        patched(&objects, &patch).unwrap()
    };
    let udp = "spec: {ports: [{port: 53, protocol: UDP, name: dns}], selector: {$patch: replace, b: '2'}}";
    let named = json!({"port": 53, "protocol": "UDP", "name": "dns"});
    let expected = |version, ports| {
        object(
            version,
            "Service",
            json!({"ports": ports, "selector": {"b": "2"}}),
        )
    };
    assert_eq!(
        with("v1", udp),
        [expected("v1", json!([ports[0], named])), objects[1].clone()]
    );
    assert_eq!(
        with("a.example/v2", udp)[1],
        expected("a.example/v1", json!([named]))
    );
    let replaced = with(
        "v1",
        "spec: {ports: [{$patch: replace}, {port: 80}], selector: {$patch: delete}}",
    );
    assert_eq!(replaced[0]["spec"], json!({"ports": [{"port": 80}]}));
    assert_eq!(with("v1", "$patch: delete"), objects[1..]);
}

#[test]
fn each_mistake_has_its_line() {
    let objects = [object("v1", "Service", json!({"ports": [{"port": 53}]}))];
    let web = |rest| format!("kind: Service\nmetadata: {{name: web}}\nspec:\n  {rest}");
    for (patch, expected) in [
        (
            "# a\nkind: Service\nmetadata: {name: wbe}".into(),
            "p.yaml:2: the patch for Service/wbe matches no object: that kind has web",
        ),
        (
            "kind: Service\nmetadata: {name: web, namespace: b}".into(),
            "and namespace home",
        ),
        ("- {op: add}".into(), "p.yaml:1: this is a list"),
        ("spec: {}".into(), "p.yaml:1: a patch needs `kind`"),
        ("# nothing".into(), "p.yaml: holds no patch"),
        (
            web("ports: [{name: a}]"),
            "p.yaml:4: this item of spec.ports has no `port`",
        ),
        (
            web("ports: [{port: 1, $patch: delete}]"),
            "p.yaml:4: spec.ports has no such item",
        ),
        (
            web("externalIPs: [{$patch: delete}]"),
            "p.yaml:4: spec.externalIPs is replaced as a whole",
        ),
        (web("$patch: remove"), "p.yaml:4: $patch must be"),
        (
            web("$retainKeys: [a]"),
            "p.yaml:4: $retainKeys is not supported",
        ),
    ] {
        let errors = patched(&objects, &patch).unwrap_err();
        assert!(errors.concat().contains(expected), "{errors:?}");
    }
}
