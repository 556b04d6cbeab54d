//! A static pod's manifest as flags and other parts, and which of them kubeadm writes by itself.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;

use moorline_json::{Value, json};
use moorline_object::Fields;

use crate::first_document;
use crate::names::PKI;

const ENDPOINT: &str = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";
const KUBEADMS_VOLUMES: &str =
    "ca-certs etc-ca-certificates etc-pki etc-pki-ca-trust etc-pki-tls-certs etcd-certs etcd-data
     flexvolume-dir k8s-certs kubeconfig usr-local-share-ca-certificates usr-share-ca-certificates";

/// Each pod with the flags that kubeadm gives it. One without a value depends on the host or the
/// cluster, and one that ends in `=PKI` names a file in the folder of certificates.
const KUBEADMS_FLAGS: [(&str, &str); 4] = [
    (
        "etcd",
        "advertise-client-urls cert-file=PKI client-cert-auth=true data-dir
         experimental-initial-corrupt-check=true experimental-watch-progress-notify-interval=5s
         feature-gates=InitialCorruptCheck=true initial-advertise-peer-urls initial-cluster
         initial-cluster-state initial-cluster-token key-file=PKI listen-client-urls
         listen-metrics-urls=http://127.0.0.1:2381 listen-peer-urls name peer-cert-file=PKI
         peer-client-cert-auth=true peer-key-file=PKI peer-trusted-ca-file=PKI snapshot-count=10000
         trusted-ca-file=PKI watch-progress-notify-interval=5s",
    ),
    (
        "kube-apiserver",
        "advertise-address allow-privileged=true authorization-mode=Node,RBAC client-ca-file=PKI
         enable-admission-plugins=NodeRestriction enable-bootstrap-token-auth=true etcd-cafile=PKI
         etcd-certfile=PKI etcd-keyfile=PKI etcd-servers kubelet-client-certificate=PKI
         kubelet-client-key=PKI kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
         proxy-client-cert-file=PKI proxy-client-key-file=PKI
         requestheader-allowed-names=front-proxy-client requestheader-client-ca-file=PKI
         requestheader-extra-headers-prefix=X-Remote-Extra- requestheader-group-headers=X-Remote-Group
         requestheader-username-headers=X-Remote-User secure-port
         service-account-issuer=https://kubernetes.default.svc.DOMAIN service-account-key-file=PKI
         service-account-signing-key-file=PKI service-cluster-ip-range tls-cert-file=PKI
         tls-private-key-file=PKI",
    ),
    (
        "kube-controller-manager",
        "allocate-node-cidrs=true authentication-kubeconfig authorization-kubeconfig
         bind-address=127.0.0.1 client-ca-file=PKI cluster-cidr cluster-name cluster-signing-cert-file
         cluster-signing-key-file controllers=*,bootstrapsigner,tokencleaner kubeconfig leader-elect=true
         requestheader-client-ca-file=PKI root-ca-file=PKI service-account-private-key-file=PKI
         service-cluster-ip-range use-service-account-credentials=true",
    ),
    (
        "kube-scheduler",
        "authentication-kubeconfig authorization-kubeconfig bind-address=127.0.0.1 kubeconfig
         leader-elect=true",
    ),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Manifest {
    /// Names and values.
    pub flags: Vec<(String, String)>,
    /// Where on the host its `data-dir` is.
    pub data_folder: Option<String>,
    /// All else, by its field and, in a list, its name.
    pub parts: BTreeMap<Part, Value>,
}

pub(crate) type Part = (String, Option<String>);

impl Manifest {
    pub(crate) fn parse(text: &str) -> Self {
        let document = first_document(text);
        let pod = &document["spec"];
        let container = &pod["containers"][0];
        let words = [&container["command"], &container["args"]].map(Value::items);
        let flags = words.into_iter().flatten().filter_map(|word| {
            let flag = word.text().strip_prefix("--")?;
            let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
            Some((name.to_owned(), value.to_owned()))
        });
        let mut manifest = Self {
            flags: flags.collect(),
            data_folder: None,
            parts: parts(&document),
        };
        let on_host = |mount: &Value| {
            let mut volumes = pod["volumes"].items().iter();
            let volume = volumes.find(|volume| volume["name"] == mount["name"])?;
            let place = mount["mountPath"].text().trim_end_matches('/');
            let rest = manifest.flag("data-dir")?.strip_prefix(place)?;
            let start = volume["hostPath"]["path"].as_str()?.trim_end_matches('/');
            Some(format!("{start}{rest}").trim_end_matches('/').to_owned())
        };
        manifest.data_folder = container["volumeMounts"].items().iter().find_map(on_host);
        manifest
    }

    pub(crate) fn image(&self) -> Option<&str> {
        self.field("image")?.as_str()
    }

    /// What an API server advertises.
    pub(crate) fn endpoint(&self) -> Option<SocketAddrV4> {
        self.field("annotations")?[ENDPOINT].text().parse().ok()
    }

    fn field(&self, name: &str) -> Option<&Value> {
        self.parts.get(&(name.to_owned(), None))
    }

    /// Whether one of its kind leads through the Lease that has the pod's name.
    pub(crate) fn takes_the_usual_lease(&self) -> bool {
        let others = [
            "config",
            "leader-elect-resource-name",
            "leader-elect-resource-namespace",
        ];
        self.flag("leader-elect") == Some("true")
            && others.iter().all(|name| self.flag(name).is_none())
    }

    fn flag(&self, name: &str) -> Option<&str> {
        let flag = self.flags.iter().rfind(|(other, _)| other == name);
        flag.map(|(_, value)| value.as_str())
    }
}

fn parts(document: &Value) -> BTreeMap<Part, Value> {
    let (pod, mut parts) = (&document["spec"], BTreeMap::new());
    let container = &pod["containers"][0];
    let fields = [&document["metadata"], pod, container]
        .into_iter()
        .zip(["", "spec.", ""]);
    let fields = fields.flat_map(|(holder, level)| {
        (holder.as_object().into_iter().flatten()).map(move |(field, value)| (level, field, value))
    });
    for (level, field, value) in fields {
        let named = |item: &Value| (field.to_string(), Some(item["name"].text().to_owned()));
        let items = value.items().iter();
        match field.as_str() {
            "volumeMounts" | "creationTimestamp" => {}
            "command" | "args" => {
                let others = Vec::from_iter(items.filter(|word| !word.text().starts_with("--")));
                parts.extend(
                    (!others.is_empty()).then(|| ((field.to_string(), None), json!(others))),
                );
            }
            "containers" => parts.extend(items.skip(1).map(|item| (named(item), item.clone()))),
            "env" => parts.extend(items.map(|item| (named(item), item.clone()))),
            "volumes" => parts.extend(items.map(|volume| {
                let mounts = container["volumeMounts"].items().iter();
                let mounts = Vec::from_iter(mounts.filter(|it| it["name"] == volume["name"]));
                (named(volume), json!({"volume": volume, "mounts": mounts}))
            })),
            _ => drop(parts.insert((format!("{level}{field}"), None), value.clone())),
        }
    }
    parts
}

/// Whether kubeadm gives a pod this part without being asked to, as far as its versions agree.
pub(crate) fn is_kubeadms_part(pod: &str, (field, name): &Part, value: &Value) -> bool {
    let is_probe = |delay: i64, failures: i64, period: i64| {
        let numbers = [
            "initialDelaySeconds",
            "failureThreshold",
            "periodSeconds",
            "timeoutSeconds",
        ];
        value["httpGet"].is_object()
            && numbers.map(|it| value[it].count()) == [delay, failures, period, 15]
    };
    match field.as_str() {
        "command" => *value == json!([pod]),
        "volumes" => (KUBEADMS_VOLUMES.split_whitespace()).any(|own| Some(own) == name.as_deref()),
        "resources" => {
            let requests = match pod {
                "etcd" => json!({"cpu": "100m", "memory": "100Mi"}),
                "kube-apiserver" => json!({"cpu": "250m"}),
                "kube-controller-manager" => json!({"cpu": "200m"}),
                _ => json!({"cpu": "100m"}),
            };
            *value == json!({"requests": requests})
        }
        "livenessProbe" => is_probe(10, 8, 10),
        "readinessProbe" => is_probe(0, 3, 1),
        "startupProbe" => is_probe(10, 24, 10),
        "imagePullPolicy" => value == "IfNotPresent",
        "spec.hostNetwork" => *value == true,
        "spec.priorityClassName" => value == "system-node-critical",
        "spec.securityContext" => *value == json!({"seccompProfile": {"type": "RuntimeDefault"}}),
        "labels" => value.as_object().is_some_and(|labels| labels.len() == 2),
        "annotations" => (value.as_object().into_iter().flatten())
            .all(|(key, _)| key.starts_with("kubeadm.kubernetes.io/")),
        "name" | "namespace" | "image" | "ports" | "spec.priority" => true,
        _ => false,
    }
}

/// Whether kubeadm gives a pod this flag without being asked to.
pub(crate) fn is_kubeadms_flag(pod: &str, (name, value): (&str, &str), dns_domain: &str) -> bool {
    let lists = KUBEADMS_FLAGS.iter().filter(|(other, _)| *other == pod);
    let mut known = lists.flat_map(|(_, flags)| flags.split_whitespace());
    known.any(|known| match known.split_once('=') {
        None => known == name,
        Some((known, "PKI")) => known == name && value.starts_with(PKI),
        Some((known, usual)) => known == name && usual.replace("DOMAIN", dns_domain) == value,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etcds_data_is_where_its_volume_leads() {
        let manifest = Manifest::parse(
            "spec:
  containers:
  - command: [etcd, --data-dir=/var/lib/etcd, --debug]
    volumeMounts: [{name: certs, mountPath: /etc/pki}, {name: data, mountPath: /var/lib/etcd/}]
  volumes: [{name: certs, hostPath: {path: /etc/pki}}, {name: data, hostPath: {path: /srv/restored/}}]",
        );
        assert_eq!(manifest.data_folder.as_deref(), Some("/srv/restored"));
        assert_eq!(manifest.flag("debug"), Some("true"));
    }
}
