//! PersistentVolumeClaims, with the test as the provisioner.

use moorline_testbed::tiers::{RESIZE_STATUS, server_lacks};
use moorline_testbed::unique_name;
use serde_json::{Value, json};

use super::objects::*;
use super::story::*;
use crate::support::{Launch, Project};

fn claim(name: &str, class: &str) -> Value {
    let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name).with("spec", spec)
}

fn install_class<'a>(project: &Project<'a>, mode: &str) -> Installed<'a> {
    let class = json!({"metadata": {"name": project.namespace().name()}, "provisioner": "example.com/disk", "volumeBindingMode": mode, "allowVolumeExpansion": true});
    Installed::new(
        project.cluster(),
        "/apis/storage.k8s.io/v1/storageclasses",
        &class,
    )
}

fn provision<'a>(project: &Project<'a>) -> Installed<'a> {
    let is_wanted = |claim: &Value| {
        claim["metadata"]["annotations"]["volume.kubernetes.io/storage-provisioner"].is_string()
    };
    let claim = project.until("v1", "persistentvolumeclaims/data", is_wanted);
    let namespace = project.namespace().name();
    let volume = object("v1", "PersistentVolume", namespace).with(
        "spec",
        json!({
            "storageClassName": namespace,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": "disk.example.com", "volumeHandle": namespace},
            "claimRef": {"namespace": namespace, "name": "data", "uid": claim["metadata"]["uid"]},
        }),
    );
    Installed::new(project.cluster(), "/api/v1/persistentvolumes", &volume)
}

fn namespace_admin(project: &Project) -> std::path::PathBuf {
    let user = unique_name("admin");
    project.kubectl(
        &format!("create rolebinding admin --clusterrole cluster-admin --user {user}"),
        "",
    );
    project.cluster().user_kubeconfig(&user)
}

#[test]
fn a_claim_says_what_it_waits_for_and_passes_when_it_is_bound() {
    let project = Project::new("claim");
    let _class = install_class(&project, "Immediate");
    let mut running = project.begin("app", &[claim("data", project.namespace())], "");
    running.wait_for_stderr("to provide a volume");
    let _volume = provision(&project);
    running.finish().exits(0);
    assert_eq!(
        project.get("v1", "persistentvolumeclaims/data").unwrap()["status"]["phase"],
        "Bound"
    );
}

#[test]
fn a_claim_that_waits_for_its_first_consumer_does_not_hang_whatever_the_rights() {
    let project = Project::new("consumer");
    let _class = install_class(&project, "WaitForFirstConsumer");
    let unused = |name: &str| [claim(name, project.namespace())];
    project.ship("root", &unused("root"), "--strict").exits(0);

    let admin = namespace_admin(&project);
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let set = [
        claim("data", project.namespace()),
        deployment("web", &[]).with_pod("volumes", volumes),
    ];
    let mut used = project
        .deploying("app", &set, "--strict")
        .env("KUBECONFIG", &admin)
        .start();
    let run = project
        .deploying("spare", &unused("spare"), "")
        .env("KUBECONFIG", &admin)
        .run();
    run.exits(0)
        .judges("PersistentVolumeClaim/spare", "unverified")
        .because("UnusedClaim", "may not be read");
    used.wait_for_stderr("Deployment/web");
    let _volume = provision(&project);
    used.finish()
        .exits(0)
        .judges("PersistentVolumeClaim/data", "verified");
}

#[test]
fn a_missing_storage_class_fails_whatever_the_rights() {
    let project = Project::new("classless");
    let mut root = project.begin("root", &[claim("root", "no-such-class")], HASTY);
    let set = [claim("limited", "no-such-class"), gate()];
    let run = project
        .deploying("limited", &set, HASTY)
        .env("KUBECONFIG", namespace_admin(&project))
        .run();
    for (run, name) in [(run, "limited"), (root.finish(), "root")] {
        run.exits(1)
            .judges(&format!("PersistentVolumeClaim/{name}"), "failed")
            .because("MissingStorageClass", "no-such-class");
    }
}

#[test]
fn a_claim_that_grows_passes_only_at_its_new_size() {
    let project = Project::new("grow");
    let _class = install_class(&project, "Immediate");
    let sized = |size: &str| {
        [claim("data", project.namespace()).with("spec/resources/requests/storage", size)]
    };
    let mut running = project.begin("app", &sized("1Gi"), "");
    let _volume = provision(&project);
    running.finish().exits(0);

    let grow = |size: &str, status: Value| {
        let mut running = project.begin("app", &sized(size), HASTY);
        project.until("v1", "persistentvolumeclaims/data", |claim| {
            claim["spec"]["resources"]["requests"]["storage"] == size
        });
        project.patch(
            "v1",
            "persistentvolumeclaims/data/status",
            json!({"status": status}),
        );
        running.finish()
    };
    let condition = |name: &str| json!({"conditions": [{"type": name, "status": "True", "message": "the pool is full"}]});
    let id = "PersistentVolumeClaim/data";
    grow("2Gi", condition("FileSystemResizePending"))
        .exits(0)
        .judges(id, "unverified")
        .because("VolumeNotChanged", "1Gi of the 2Gi");
    grow(
        "2Gi",
        json!({"conditions": null, "capacity": {"storage": "2Gi"}}),
    )
    .exits(0);
    project.ship("app", &sized("2Gi"), "--strict").exits(0);
    grow("3Gi", condition("ControllerResizeError"))
        .exits(1)
        .judges(id, "failed")
        .because("VolumeNotChanged", "the pool is full");
    if server_lacks(RESIZE_STATUS) {
        return;
    }
    grow("4Gi", json!({"conditions": null, "allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"}}))
        .exits(1)
        .judges(id, "failed");
}
