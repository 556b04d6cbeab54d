//! The kept sample, which is never regenerated; see `docs/compatibility.md`.

use moorline_json::json;

use super::Spec;

#[test]
fn a_cluster_file_of_the_first_version_is_read_whole() {
    let spec = Spec::parse(include_str!("../../samples/cluster-v1alpha1.yaml")).unwrap();
    let settings = &spec.settings;
    assert_eq!(
        json!([
            spec.name,
            settings.kubernetes_version,
            spec.api_port,
            spec.login,
            spec.ssh_config
        ]),
        json!(["lab", "v1.34.3", 6441, {"user": "operator", "port": 2222}, "samples/ssh_config"])
    );
    assert_eq!(
        json!([
            settings.pod_network,
            settings.service_network,
            settings.mesh_network
        ]),
        json!(["10.244.0.0/16", "10.100.0.0/16", "10.200.0.0/16"])
    );
    assert_eq!(settings.kubeadm["KubeletConfiguration"]["maxPods"], 50);
    assert_eq!(json!(spec.host("cp1").unwrap().role), "control-plane");
    let host = spec.host("w1").unwrap();
    assert_eq!(
        json!([
            host.address,
            host.role,
            host.labels,
            host.mesh_address,
            host.cri_socket
        ]),
        json!(["192.0.2.14", "worker", {"disk": "ssd"}, "10.200.0.14", "/run/crio/crio.sock"])
    );
    assert_eq!(
        json!(host.login.or(&spec.login)),
        json!({"host": "w1.example", "user": "root", "port": 2222})
    );
    assert!(spec.removal("old").is_some() && !spec.is_dead("old") && spec.is_dead("burnt"));
}
