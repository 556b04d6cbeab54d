#![no_main]

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use moorline_verdict::{
    Cluster, Found, GroupKind, Judge, Now, ObjectId, Outcome, Policy, Query, Subject, Write,
    validate,
};
use serde_json::{Value, json};

static WIDGET: LazyLock<Arc<Value>> = LazyLock::new(|| {
    let list = json!([{"id": "a", "size": "1"}, {"id": "é", "size": 1.5, "on": false}, [[], null]]);
    Arc::new(json!({
        "apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w", "generation": 1},
        "status": {"observedGeneration": 1, "phase": "Ok", "n": 3, "x.y/z": 2, "list": list},
    }))
});

struct OneWidget;

impl Cluster for OneWidget {
    fn find(&self, query: &Query) -> Found {
        Ok(Vec::from_iter(
            (query.kind.kind == "Widget").then(|| WIDGET.clone()),
        ))
    }
}

libfuzzer_sys::fuzz_target!(|path: &str| {
    let condition = json!({"path": path, "value": "nowhere in the widget", "error_msg_path": path});
    let conditions = json!({"success_conditions": [condition], "failure_conditions": [condition]});
    let crd = json!({"metadata": {"annotations": {
        "moorline.dev/instance-rollout-conditions": conditions.to_string(),
    }}});
    validate(&WIDGET, Some(&crd));
    let subject = Subject {
        id: ObjectId {
            kind: GroupKind::new("example.com", "Widget"),
            name: "w".to_owned(),
            namespace: None,
        },
        manifest: WIDGET.clone(),
        written: WIDGET.clone(),
        write: Write::Changed,
        crd: Some(Arc::new(crd)),
        has_status: true,
        custom: true,
        replaced_pods: Vec::new(),
    };
    let now = Now {
        elapsed: Duration::ZERO,
        server: jiff::Timestamp::UNIX_EPOCH,
    };
    let mut judge = Judge::new(subject, &Policy::default(), Duration::ZERO);
    assert!(judge.judge(&OneWidget, now).outcome != Outcome::Passed);
});
