use moorline_json::json;

use crate::{bodies, load};

#[test]
fn exports_load_like_the_manifests_they_came_from() {
    let exported = bodies(load(include_str!("fixtures/exported.yaml")));
    let clean = bodies(load(include_str!("fixtures/clean.yaml")));
    assert_eq!(exported.len(), clean.len());
    for (exported, clean) in exported.iter().zip(&clean) {
        assert_eq!(exported, clean);
    }
}

#[test]
fn values_that_a_person_wrote_are_kept() {
    let objects = [
        (
            "v1",
            "Service",
            json!({"clusterIP": "10.0.0.10", "ports": [{"nodePort": 30080}]}),
        ),
        ("v1", "PersistentVolumeClaim", json!({"volumeName": "disk"})),
        ("v1", "Pod", json!({"nodeName": "alpha"})),
    ];
    for (api_version, kind, spec) in objects {
        let written = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        let mut exported = written.clone();
        exported["metadata"]["uid"] = json!("1");
        exported["metadata"]["annotations"] =
            json!({"kubectl.kubernetes.io/last-applied-configuration": written.to_string()});
        assert_eq!(
            bodies(load(&format!("{written}{exported}"))),
            [written.clone(), written]
        );
    }
}

#[test]
fn values_that_cannot_be_the_servers_survive_an_export() {
    let objects = [
        (
            "v1",
            "Service",
            json!({"clusterIP": "None", "clusterIPs": ["None"]}),
        ),
        (
            "v1",
            "Service",
            json!({"type": "NodePort", "ports": [{"nodePort": 30080}]}),
        ),
        (
            "v1",
            "PersistentVolumeClaim",
            json!({"volumeName": "bound-by-hand"}),
        ),
        (
            "batch/v1",
            "Job",
            json!({"manualSelector": true, "selector": {"matchLabels": {"a": "b"}}}),
        ),
        (
            "serving.example.com/v1",
            "Service",
            json!({"clusterIP": "10.0.0.1"}),
        ),
    ];
    for (api_version, kind, spec) in objects {
        let metadata = json!({"name": "a", "uid": "1", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
        let exported =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        assert_eq!(bodies(load(&exported.to_string()))[0]["spec"], spec);
    }
}
