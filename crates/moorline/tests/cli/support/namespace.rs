//! What tests ask of, and do to, a project's namespace.

use std::path::PathBuf;

use moorline_testbed::{unique_name, wait_for};
use serde_json::{Value, json};

use super::Project;

impl Project<'_> {
    /// The names in a collection, without what is being deleted and what the cluster itself adds.
    pub(crate) fn names(&self, api_version: &str, plural: &str) -> Vec<String> {
        let objects = self
            .cluster()
            .list(&self.namespace().path(api_version, plural));
        let staying = objects
            .iter()
            .filter(|object| object["metadata"]["deletionTimestamp"].is_null());
        staying
            .map(|object| object["metadata"]["name"].as_str().unwrap().to_owned())
            .filter(|name| name != "kube-root-ca.crt")
            .collect()
    }

    /// The kubeconfig of a new user who has these rules in the namespace, and no other rights.
    pub(crate) fn user_with(&self, rules: Value) -> PathBuf {
        let (user, rbac) = (unique_name("user"), "rbac.authorization.k8s.io");
        let path = |plural| self.namespace().path(&format!("{rbac}/v1"), plural);
        self.cluster().create(
            &path("roles"),
            &json!({"metadata": {"name": user}, "rules": rules}),
        );
        self.cluster().create(
            &path("rolebindings"),
            &json!({
                "metadata": {"name": user},
                "roleRef": {"apiGroup": rbac, "kind": "Role", "name": user},
                "subjects": [{"apiGroup": rbac, "kind": "User", "name": user}],
            }),
        );
        let rule = &rules[0];
        let attributes = json!({
            "namespace": self.namespace().name(),
            "verb": rule["verbs"][0], "group": rule["apiGroups"][0], "resource": rule["resources"][0],
        });
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        wait_for("the user's rights", || {
            let answer = self.cluster().create(
                "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                &review,
            );
            (answer["status"]["allowed"] == true).then_some(())
        });
        self.cluster().user_kubeconfig(&user)
    }

    /// Lets the Service from [`super::manifests::gate`] pass.
    pub(crate) fn open_gate(&self) {
        let path = self.namespace().path("v1", "services/gate/status");
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}});
        self.cluster().wait_until(&path, |_| true);
        self.cluster().patch(&path, &status);
    }
}
