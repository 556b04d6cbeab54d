//! The list `kubeadm`: documents that are merged over the generated ones.

use std::collections::BTreeMap;

use moorline_json::Value;
use moorline_manifest::fields::{Mistakes, given};
use moorline_manifest::yaml::Node;

/// Each kind, and the fields in it that follow from the rest of the file.
const KINDS: [(&str, &[&str]); 5] = [
    (
        "ClusterConfiguration",
        &[
            "certificatesDir",
            "controlPlaneEndpoint",
            "etcd.external",
            "kubernetesVersion",
            "networking.podSubnet",
            "networking.serviceSubnet",
        ],
    ),
    (
        "InitConfiguration",
        &[
            "bootstrapTokens",
            "certificateKey",
            "dryRun",
            "localAPIEndpoint",
            "nodeRegistration.criSocket",
            "nodeRegistration.name",
        ],
    ),
    (
        "JoinConfiguration",
        &[
            "caCertPath",
            "controlPlane",
            "discovery",
            "dryRun",
            "nodeRegistration.criSocket",
            "nodeRegistration.name",
        ],
    ),
    ("KubeletConfiguration", &[]),
    ("KubeProxyConfiguration", &[]),
];

pub(super) fn read(documents: &[Node], mistakes: &mut Mistakes) -> BTreeMap<String, Value> {
    let mut overrides = BTreeMap::new();
    for document in documents {
        let kind = given(document, "kind").and_then(Node::as_str);
        let Some((kind, reserved)) = KINDS.into_iter().find(|(name, _)| kind == Some(name)) else {
            let kinds = KINDS.map(|(name, _)| name).join(", ");
            mistakes.add(
                document.line,
                format!("each entry of kubeadm needs a kind: {kinds}"),
            );
            continue;
        };
        for path in reserved {
            if let Some(node) = path.split('.').try_fold(document, Node::get) {
                mistakes.add(
                    node.line,
                    format!("Moorline sets {path} itself; take it out"),
                );
            }
        }
        let wanted = api_version(kind);
        mistakes.field(document, "apiVersion", |text| {
            (text == wanted).then_some(()).ok_or(wanted.to_owned())
        });
        if overrides
            .insert(kind.to_owned(), document.to_json())
            .is_some()
        {
            mistakes.add(
                document.line,
                format!("this is a second {kind}; merge the two"),
            );
        }
    }
    overrides
}

pub(crate) fn api_version(kind: &str) -> &'static str {
    match kind {
        "KubeletConfiguration" => "kubelet.config.k8s.io/v1beta1",
        "KubeProxyConfiguration" => "kubeproxy.config.k8s.io/v1alpha1",
        _ => "kubeadm.k8s.io/v1beta4",
    }
}
