use moorline_json::json;

use super::*;
use crate::fixtures::{annotated, key, node, nodes};

const NOW: &str = "2026-01-01T12:00:00Z";

/// In format 1, as an agent writes it.
fn report(number: u8, reached: &[u8]) -> Value {
    let reached: Vec<_> = reached
        .iter()
        .map(|peer| key(*peer).fingerprint())
        .collect();
    json!({
        "metadata": {"name": format!("node{number}"), "ownerReferences": [{"uid": format!("uid-{number}")}]},
        "jobs": {"mesh": {"heartbeat": NOW, "validSeconds": 40, "data": {
            "format": 1, "key": key(number).fingerprint(), "mtu": 1420,
            "reached": reached.join(" "), "unreached": "", "failures": {},
            "listed": {}, "revoked": {}, "barred": [], "problems": [],
        }}},
    })
}

fn with(mut report: Value, pointer: &str, value: Value) -> Value {
    *report.pointer_mut(pointer).unwrap() = value;
    report
}

fn judged(objects: &[Value], reports: &[Value]) -> Matrix {
    judge(&nodes(objects), reports, NOW.parse().unwrap())
}

#[test]
fn anything_short_of_proof_fails() {
    let both = [node(1), node(2)];
    assert!(judged(&both, &[report(1, &[2]), report(2, &[1])]).ok);
    assert!(!judged(&both, &[report(1, &[2])]).ok);
    assert!(!judged(&[], &[]).ok);
    for (pointer, value) in [
        ("/jobs/mesh/heartbeat", json!("2026-01-01T11:59:20Z")),
        ("/jobs/mesh/heartbeat", json!("2027-01-01T12:00:00Z")),
        ("/jobs/mesh/validSeconds", json!(0)),
        ("/jobs/mesh/data/format", json!(2)),
        ("/jobs/mesh/data/reached", json!("")),
        ("/jobs/mesh/data/reached", json!(7)),
        ("/jobs/mesh/data/unreached", json!(key(9).fingerprint())),
        ("/jobs/mesh/data/key", json!(key(9).fingerprint())),
        ("/jobs/mesh/data/problems", json!(["a bad file"])),
        (
            "/jobs/mesh/data/listed",
            json!({"laptop": key(9).fingerprint()}),
        ),
        ("/jobs/mesh/data/barred", json!(["node1"])),
        ("/metadata/ownerReferences/0/uid", json!("an earlier Node")),
    ] {
        let matrix = judged(
            &both,
            &[report(1, &[2]), with(report(2, &[1]), pointer, value)],
        );
        assert!(!matrix.ok, "{pointer}");
    }
}

#[test]
fn a_removed_or_replaced_key_is_named_where_it_is_still_trusted() {
    let revoked = json!({key(3).fingerprint(): "node3"});
    let listed = json!({"node3": key(3).fingerprint()});
    let reports = [
        with(report(1, &[2]), "/jobs/mesh/data/revoked", revoked),
        with(report(2, &[1, 3]), "/jobs/mesh/data/listed", listed),
    ];
    for objects in [vec![node(1), node(2)], vec![node(1), node(2), node(3)]] {
        let matrix = judged(&objects, &reports);
        assert_eq!(matrix.members, ["node1", "node2"]);
        assert!(matrix.nodes[0].ok);
        assert_eq!(
            matrix.nodes[1].removed_keys[0].name.as_deref(),
            Some("node3")
        );
    }
    let rotated = [annotated(node(1), "public-key", key(11)), node(2)];
    let matrix = judged(&rotated, &[report(2, &[1])]);
    assert_eq!(matrix.nodes[1].removed_keys[0].key, key(1).fingerprint());
    assert!(matrix.nodes[1].unreached.contains_key("node1"));
}
