#![no_main]

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use moorline_json::{Value, json};
use moorline_verdict::{
    Cluster, Found, GroupKind, Judge, Now, ObjectId, Outcome, Policy, Query, Subject, validate,
};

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
    let id = ObjectId::new(
        GroupKind::new("example.com", "Widget"),
        "w".to_owned(),
        None,
    );
    let subject = Subject {
        crd: Some(Arc::new(crd)),
        custom: true,
        ..Subject::changed(id, WIDGET.clone(), WIDGET.clone())
    };
    let now = Now {
        elapsed: Duration::ZERO,
        server: jiff::Timestamp::UNIX_EPOCH,
    };
    let mut judge = Judge::new(subject, &Policy::default(), Duration::ZERO);
    assert!(judge.judge(&OneWidget, now).outcome != Outcome::Passed);
});
