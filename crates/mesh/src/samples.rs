//! The kept samples, which are never regenerated; see `docs/compatibility.md`.

use moorline_json::{Value, json};

use crate::file::MeshFile;
use crate::report::Report;

#[test]
fn a_mesh_file_of_the_first_version_is_read_whole() {
    let file = MeshFile::parse(include_bytes!("../samples/mesh-v1alpha1.yaml")).unwrap();
    assert_eq!(
        json!([file.networks.pod, file.networks.mesh, file.mtu]),
        json!([
            ["10.244.0.0/16", "fd00:244::/56"],
            ["10.200.0.0/16", "fd00:200::/64"],
            1380
        ])
    );
    let alpha = &file.nodes["alpha"];
    assert_eq!(
        json!([
            alpha.key,
            alpha.endpoint,
            alpha.listen_port,
            alpha.keepalive
        ]),
        json!([
            "hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo=",
            "alpha.example:51821",
            51820,
            25
        ])
    );
    assert_eq!(
        json!([alpha.addresses, alpha.pod_subnets]),
        json!([
            ["10.200.0.1", "fd00:200::1"],
            ["10.244.1.0/24", "fd00:244:0:1::/64"]
        ])
    );
    let removals = file
        .remove
        .iter()
        .map(|removal| json!([removal.name, removal.key]));
    assert_eq!(
        Value::from_iter(removals),
        json!([
            ["beta", null],
            ["gamma", "3p7bfXt9wbTTW2HC7OQ1Nz+DQ8hbeGdNrfx+FG+IK08="]
        ])
    );
}

#[test]
fn a_report_of_the_first_format_is_read_whole() {
    let sample: Value = serde_json::from_str(include_str!("../samples/report-v1.json")).unwrap();
    let read = Report::from_json(&sample).unwrap().to_json();
    for (field, value) in sample.as_object().unwrap() {
        assert_eq!(read[field], *value, "{field}");
    }
}
