//! Manifests of static pods that were edited by hand.

use moorline_json::{Value, json};
use moorline_object::fields;

use super::assert_refused;
use super::site::Site;
use super::upkeep::{NEW, old_site, set};
use crate::manifest::Manifest;
use crate::patches::Patches;

const POD: &str = "kube-apiserver";

fn manifest(container: &Value, pod: &Value) -> Manifest {
    let mut document = json!({"spec": {"hostNetwork": true}});
    let mut first = json!({
        "command": [POD, "--allow-privileged=true"],
        "resources": {"requests": {"cpu": "250m"}},
    });
    for (key, value) in container.as_object().into_iter().flatten() {
        first[key] = value.clone();
    }
    for (key, value) in pod.as_object().into_iter().flatten() {
        fields::set(&mut document, &["spec", key], value.clone());
    }
    document["spec"]["containers"] = json!([first]);
    Manifest::parse(&document.to_string())
}

fn about_to_upgrade(live: Manifest, written: Option<Manifest>) -> Site {
    let mut site = old_site();
    let facts = site.facts("cp2");
    facts.manifests.insert(POD.to_owned(), live);
    (facts.written_manifests).extend(written.map(|it| (POD.to_owned(), it)));
    site.spec.settings.kubernetes_version = NEW;
    site
}

#[test]
fn any_edit_is_kept_until_the_settings_or_the_copy_have_it() {
    let (none, variable) = (Value::Null, json!([{"name": "GOGC", "value": "50"}]));
    let edits = [
        (
            json!({"command": [POD, "--allow-privileged=true", "-v=4"]}),
            none.clone(),
            "command",
            none.clone(),
        ),
        (
            none.clone(),
            json!({"resources": {}}),
            "spec.resources",
            none.clone(),
        ),
        (
            json!({"startupProbe": {"httpGet": {}, "initialDelaySeconds": 10, "failureThreshold": 90, "periodSeconds": 10, "timeoutSeconds": 15}}),
            none.clone(),
            "startupProbe",
            none.clone(),
        ),
        (
            json!({"resources": {"limits": {"memory": "4Gi"}}}),
            none.clone(),
            "resources",
            none.clone(),
        ),
        (
            none.clone(),
            json!({"dnsPolicy": "Default"}),
            "spec.dnsPolicy",
            none.clone(),
        ),
        (
            json!({"env": variable}),
            none.clone(),
            "env[GOGC]",
            json!({"extraEnvs": variable}),
        ),
        (
            json!({"volumeMounts": [{"name": "audit", "mountPath": "/audit"}]}),
            json!({"volumes": [{"name": "audit", "hostPath": {"path": "/srv/audit"}}]}),
            "volumes[audit]",
            json!({"extraVolumes": [{"name": "logs", "hostPath": "/srv/audit", "mountPath": "/audit"}]}),
        ),
    ];
    for written in [None, Some(manifest(&none, &none))] {
        about_to_upgrade(manifest(&none, &none), written.clone())
            .finish()
            .unwrap();
        for (container, pod, name, settings) in &edits {
            let edited = manifest(container, pod);
            let mut site = about_to_upgrade(edited.clone(), written.clone());
            assert_refused(&site, Some("cp2"), &format!("edited by hand in {name};"));
            match settings.is_null() {
                true => drop(
                    site.facts("cp2")
                        .written_manifests
                        .insert(POD.to_owned(), edited),
                ),
                false => set(
                    &mut site,
                    "ClusterConfiguration",
                    json!({"apiServer": settings}),
                ),
            }
            site.finish().unwrap();
        }
    }
}

#[test]
fn what_was_taken_out_is_an_edit_too() {
    let written = manifest(
        &json!({"livenessProbe": {"periodSeconds": 10}}),
        &Value::Null,
    );
    let edited = manifest(&json!({"command": [POD]}), &Value::Null);
    let site = about_to_upgrade(edited, Some(written));
    assert_refused(&site, Some("cp2"), "in --allow-privileged, livenessProbe;");
}

#[test]
fn a_patch_explains_only_its_own_pod_and_only_until_it_is_applied() {
    let plain = manifest(&Value::Null, &Value::Null);
    let edited = manifest(&json!({"resources": {}}), &Value::Null);
    for (pod, written, passes) in [
        (POD, None, true),
        ("etcd", None, false),
        (POD, Some(plain), false),
    ] {
        let mut site = about_to_upgrade(edited.clone(), written);
        let words = ["resources".to_owned()].into();
        site.facts("cp2")
            .patched_words
            .insert(pod.to_owned(), words);
        assert_eq!(site.finish().is_ok(), passes, "{pod}");
    }
}

#[test]
fn an_edit_can_move_into_a_patch_of_its_pod() {
    let edited = manifest(&json!({"resources": {}}), &Value::Null);
    for (file, passes) in [("kube-apiserver", true), ("kubeletconfiguration", false)] {
        let mut site = about_to_upgrade(edited.clone(), Some(manifest(&Value::Null, &Value::Null)));
        set(
            &mut site,
            "JoinConfiguration",
            json!({"patches": {"directory": "/patches"}}),
        );
        let facts = site.facts("cp2");
        (facts.patches).insert(
            "/patches".to_owned(),
            Patches::of(&[&format!("1  {file}.yaml")]),
        );
        (facts.patched_words).insert(POD.to_owned(), ["resources".to_owned()].into());
        assert_eq!(site.finish().is_ok(), passes, "{file}");
    }
}

#[test]
fn a_mount_must_be_as_the_settings_have_it() {
    let volumes = json!({"volumes": [{"name": "audit", "hostPath": {"path": "/srv/audit"}}]});
    let volume = json!({"hostPath": "/srv/audit", "mountPath": "/audit", "readOnly": true});
    for mounts in [
        json!([]),
        json!([{"name": "audit", "mountPath": "/audit"}]),
        json!([{"name": "audit", "mountPath": "/audit", "readOnly": true, "subPath": "a"}]),
    ] {
        let mut site = about_to_upgrade(manifest(&json!({"volumeMounts": mounts}), &volumes), None);
        set(
            &mut site,
            "ClusterConfiguration",
            json!({"apiServer": {"extraVolumes": [volume]}}),
        );
        assert_refused(&site, Some("cp2"), "in volumes[audit];");
    }
}

#[test]
fn copies_from_before_an_upgrade_by_hand_do_not_count() {
    let of = |pod: &str, tag: &str| {
        Manifest::parse(
            &json!({"spec": {"containers": [{"image": format!("k/{pod}:{tag}")}]}}).to_string(),
        )
    };
    let mut site = about_to_upgrade(of(POD, "v1.33.4"), Some(of(POD, "v1.32.9")));
    assert_refused(&site, Some("cp2"), "in image;");
    let (facts, other) = (site.facts("cp2"), "kube-scheduler");
    facts
        .manifests
        .insert(other.to_owned(), of(other, "v1.33.4"));
    (facts.written_manifests).insert(other.to_owned(), of(other, "v1.32.9"));
    site.finish().unwrap();
}

#[test]
fn a_flag_or_a_folder_that_was_set_by_hand_is_not_dropped() {
    let flag = |name: &str, value: &str| json!({"extraArgs": [{"name": name, "value": value}]});
    for (pod, name, value, settings) in [
        (
            "kube-apiserver",
            "oidc-client-id",
            "lab",
            json!({"apiServer": flag("oidc-client-id", "lab")}),
        ),
        (
            "kube-apiserver",
            "authorization-mode",
            "Webhook",
            json!({"apiServer": flag("authorization-mode", "Webhook")}),
        ),
        (
            "kube-scheduler",
            "bind-address",
            "0.0.0.0",
            json!({"scheduler": flag("bind-address", "0.0.0.0")}),
        ),
        (
            "etcd",
            "quota-backend-bytes",
            "9",
            json!({"etcd": {"local": flag("quota-backend-bytes", "9")}}),
        ),
    ] {
        let mut site = old_site();
        // Earlier changes do not end the watch.
        site.spec.settings.encrypt_secrets = Some(true);
        set(
            &mut site,
            "ClusterConfiguration",
            json!({"controllerManager": flag("v", "2")}),
        );
        site.finish().unwrap();
        let flags = vec![(name.to_owned(), value.to_owned())];
        site.facts("cp3").manifests.insert(
            pod.to_owned(),
            Manifest {
                flags,
                ..Manifest::default()
            },
        );
        assert_eq!(site.plan(), Ok(Vec::new()));
        site.spec.settings.kubernetes_version = NEW;
        assert_refused(&site, Some("cp3"), &format!("{pod} would lose {name}, as"));
        set(&mut site, "ClusterConfiguration", settings);
        site.finish().unwrap();
    }

    let mut site = old_site();
    let data_folder = Some("/srv/restored".to_owned());
    site.facts("cp2").manifests.insert(
        "etcd".to_owned(),
        Manifest {
            data_folder,
            ..Manifest::default()
        },
    );
    site.spec.settings.kubernetes_version = NEW;
    assert_refused(&site, Some("cp2"), "keeps its data in /srv/restored");
    let flags = vec![("node-cidr-mask-size".to_owned(), "25".to_owned())];
    site.facts("cp2").manifests.insert(
        "kube-controller-manager".to_owned(),
        Manifest {
            flags,
            ..Manifest::default()
        },
    );
    let live = &mut site.truth.cluster.as_mut().unwrap().configuration;
    live["etcd"] = json!({"local": flag("data-dir", "/srv/restored")});
    assert_refused(
        &site,
        Some("cp2"),
        "in the ConfigMap kube-system/kubeadm-config",
    );
    site.truth.cluster.as_mut().unwrap().configuration["controllerManager"] =
        flag("node-cidr-mask-size", "25");
    site.finish().unwrap();
}
