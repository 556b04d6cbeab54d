//! What matters of a static pod's manifest, and which of its flags kubeadm writes by itself.

use moorline_object::Fields;
use serde_json::Value;

use crate::first_document;
use crate::names::PKI;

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
}

impl Manifest {
    pub(crate) fn parse(text: &str) -> Self {
        let pod = &first_document(text)["spec"];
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

/// Whether kubeadm gives a pod this flag without being asked to.
pub(crate) fn is_kubeadms(pod: &str, (name, value): (&str, &str), dns_domain: &str) -> bool {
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
