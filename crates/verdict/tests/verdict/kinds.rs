//! What is known of a kind before anything is judged.

use std::sync::Arc;

use moorline_json::{Value, json};
use moorline_verdict::{
    GroupKind, Policy, holds_up_later_stages, is_written_early, limit, limit_duration,
    metadata_suffices, status_before,
};

use crate::world::{World, id_of};

#[test]
fn each_kind_has_its_limit_and_its_status_while_absent() {
    let kinds = [
        ("v1", "ConfigMap", 30, "Not Found"),
        ("v1", "Secret", 30, "Not Found"),
        ("v1", "PodTemplate", 300, "Not Found"),
        ("v1", "ServiceAccount", 30, "Not Found"),
        ("v1", "ResourceQuota", 30, "Not Found"),
        ("v1", "PersistentVolumeClaim", 300, "Not Found"),
        ("v1", "Service", 420, "Not found"),
        ("v1", "Pod", 600, "Unknown"),
        ("v1", "LimitRange", 300, "Not Found"),
        ("networking.k8s.io/v1", "NetworkPolicy", 30, "Not Found"),
        ("networking.k8s.io/v1", "Ingress", 30, "Not Found"),
        ("rbac.authorization.k8s.io/v1", "Role", 30, "Not Found"),
        (
            "rbac.authorization.k8s.io/v1",
            "RoleBinding",
            30,
            "Not Found",
        ),
        ("batch/v1", "CronJob", 30, "Not Found"),
        ("batch/v1", "Job", 600, "Not Found"),
        ("policy/v1", "PodDisruptionBudget", 10, "Not Found"),
        ("apps/v1", "Deployment", 420, "Not Found"),
        ("apps/v1", "ReplicaSet", 300, "0 replicas"),
        ("apps/v1", "StatefulSet", 600, "Not Found"),
        ("apps/v1", "DaemonSet", 300, "Not Found"),
        (
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            180,
            "Not Found",
        ),
        (
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            120,
            "Not Found",
        ),
        ("any.example/v1", "Cloudsql", 600, "Unknown"),
        ("serving.knative.dev/v1", "Service", 300, "Not Found"),
    ];
    for (api_version, kind, seconds, absent) in kinds {
        let manifest = Arc::new(json!({"apiVersion": api_version, "kind": kind}));
        assert_eq!(
            limit(&manifest, None),
            format!("timeout: {seconds}s"),
            "{kind}"
        );
        assert_eq!(
            status_before(&id_of(&manifest), &manifest, None, false, &World::default()).unwrap(),
            absent,
            "{kind}"
        );
    }
}

#[test]
fn an_override_outranks_the_progress_deadline_and_the_instance_timeout() {
    let own = json!({"annotations": {"krane.shopify.io/timeout-override": "1m"}});
    let mut deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"progressDeadlineSeconds": 90}});
    assert_eq!(limit(&deployment, None), "progress deadline: 90s");
    deployment["metadata"] = own.clone();
    assert_eq!(limit(&deployment, None), "timeout override: 60s");

    let mut widget = json!({"apiVersion": "example.com/v1", "kind": "Widget"});
    assert_eq!(
        limit_duration(&widget, Some(&crd("instance-timeout", "soon"))).as_secs(),
        300
    );
    assert_eq!(
        limit_duration(&widget, Some(&crd("instance-timeout", "1h"))).as_secs(),
        3600
    );
    widget["metadata"] = own;
    assert_eq!(
        limit(&widget, Some(&crd("instance-timeout", "1h"))),
        "timeout: 60s"
    );
}

#[test]
fn the_status_before_a_write_waits_only_for_what_it_shows() {
    let mut world = World::default();
    world.set("web", &json!(["deployment", "rolled-out"]), 0);
    world.set("front", &json!("service"), 0);
    world.set("a", &json!("pod"), 0);
    let status = |world: &World, key: &str| {
        status_before(
            &id_of(&world.objects[key]),
            &world.objects[key],
            None,
            false,
            world,
        )
    };
    assert_eq!(status(&world, "front").unwrap(), "Selects at least 1 pod");
    world.unknown.insert("Pod".to_owned(), "loading".to_owned());
    assert_eq!(status(&world, "front"), None);
    assert_eq!(
        status(&world, "web").unwrap(),
        "1 replica, 1 updatedReplica, 1 availableReplica"
    );
    world
        .unknown
        .insert("Deployment".to_owned(), "loading".to_owned());
    assert_eq!(status(&world, "web"), None);
    world
        .unknown
        .insert("Deployment".to_owned(), "forbidden".to_owned());
    assert_eq!(status(&world, "web").unwrap(), "Unknown");
}

#[test]
fn custom_resources_are_written_early_by_profile_but_hold_up_later_stages_only_if_declared() {
    let cases = [
        ("Widget", crd("other", ""), [false, true]),
        ("Widget", crd("predeployed", "true"), [true, true]),
        ("Widget", crd("predeployed", "yes"), [false, false]),
        (
            "Widget",
            crd("instance-rollout-conditions", "true"),
            [true, true],
        ),
        ("Cloudsql", crd("other", ""), [true, true]),
        ("Cloudsql", crd("predeployed", "false"), [false, false]),
    ];
    for (kind, crd, expected) in cases {
        let kind = GroupKind::new("example.com", kind);
        assert_eq!(holds_up_later_stages(&kind, Some(&crd)), expected[0]);
        let holds = |policy| is_written_early(&kind, Some(&crd), &policy);
        assert_eq!(
            [Policy::default(), Policy::krane()].map(holds),
            expected,
            "{kind} {crd}"
        );
    }
}

#[test]
fn metadata_does_not_suffice_for_what_any_rule_reads() {
    for (group, kind) in [
        ("", "Secret"),
        ("", "ConfigMap"),
        ("rbac.authorization.k8s.io", "ClusterRole"),
    ] {
        assert!(metadata_suffices(&GroupKind::new(group, kind)), "{kind}");
    }
    let read = [
        ("", "Node"),
        ("", "Event"),
        ("batch", "CronJob"),
        ("storage.k8s.io", "StorageClass"),
        ("gateway.networking.k8s.io", "Gateway"),
        ("example.com", "Secret"),
    ];
    for (group, kind) in read {
        assert!(!metadata_suffices(&GroupKind::new(group, kind)), "{kind}");
    }
}

fn crd(name: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {format!("krane.shopify.io/{name}"): value}}})
}
