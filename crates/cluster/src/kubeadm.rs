//! The documents that kubeadm is given. Nothing is left for it to detect.

use std::net::SocketAddrV4;

use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_json::{Value, json};
use moorline_object::Fields;
use serde::{Deserialize, Serialize};

use crate::names::{BALANCER, ENCRYPTION};
use crate::secret::Secret;
use crate::spec::{Host, Settings, api_version};
use crate::version::Version;

/// By this a later run knows the bootstrap tokens that a killed one left.
pub(crate) const TOKEN_DESCRIPTION: &str = "For one join by moorline cluster apply";
/// On the joining host, in memory, while kubeadm runs.
pub(crate) const DISCOVERY_FILE: &str = "/run/moorline-cluster/discovery.json";
pub(crate) const ENCRYPTION_FLAG: &str = "encryption-provider-config";

/// No API server writes with the key before all can read with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Encryption {
    Reads,
    Writes,
}

pub(crate) fn init(settings: &Settings, host: &Host, api: SocketAddrV4, token: &Secret) -> Secret {
    let init = json!({
        "kind": "InitConfiguration",
        // kubeadm insists on making one. Nobody is told it, and it is deleted at once.
        "bootstrapTokens": [{"token": token.expose(), "ttl": "1m", "description": TOKEN_DESCRIPTION}],
        "localAPIEndpoint": endpoint(api),
        "nodeRegistration": registration(host),
    });
    let documents = [
        with_node_address(overridden(init, settings), host),
        cluster_configuration(settings),
        overridden(json!({"kind": "KubeletConfiguration"}), settings),
        overridden(json!({"kind": "KubeProxyConfiguration"}), settings),
    ];
    stream(&documents)
}

/// `control_plane` is what its API server advertises, and the key to the uploaded certificates.
pub(crate) fn join(
    settings: &Settings,
    host: &Host,
    token: &Secret,
    control_plane: Option<(SocketAddrV4, &Secret)>,
) -> Secret {
    let mut join = json!({
        "kind": "JoinConfiguration",
        "discovery": {"file": {"kubeConfigPath": DISCOVERY_FILE}, "tlsBootstrapToken": token.expose()},
        "nodeRegistration": registration(host),
    });
    if let Some((api, key)) = control_plane {
        join["controlPlane"] =
            json!({"localAPIEndpoint": endpoint(api), "certificateKey": key.expose()});
    }
    stream(&[with_node_address(overridden(join, settings), host)])
}

/// For a control plane that is set up again around a restored etcd, whose objects stay as they are.
pub(crate) fn restoration(
    settings: &Settings,
    host: &Host,
    api: SocketAddrV4,
    documents: &[Value],
) -> Secret {
    let mut init = with_node_address(overridden(of_host(host, api), settings), host);
    init["skipPhases"] = json!([
        "preflight",
        "upload-config/kubeadm",
        "upload-certs",
        "bootstrap-token",
        "addon",
        "show-join-command"
    ]);
    stream(&[&[init], documents].concat())
}

/// For one of kubeadm's phases on a member. Without the first document it would advertise the
/// address of the default route.
pub(crate) fn phase(
    host: &Host,
    api: SocketAddrV4,
    patches: Option<&str>,
    documents: &[Value],
) -> Secret {
    let mut init = of_host(host, api);
    if let Some(folder) = patches {
        init["patches"] = json!({"directory": folder});
    }
    stream(&[&[init], documents].concat())
}

/// For the control plane `host`, which uploads the certificates that a joining one needs.
pub(crate) fn upload(version: Version, host: &Host, api: SocketAddrV4, key: &Secret) -> Secret {
    let mut init = of_host(host, api);
    init["certificateKey"] = key.expose().into();
    stream(&[
        init,
        json!({"apiVersion": api_version("ClusterConfiguration"), "kind": "ClusterConfiguration", "kubernetesVersion": version}),
    ])
}

fn of_host(host: &Host, api: SocketAddrV4) -> Value {
    json!({
        "apiVersion": api_version("InitConfiguration"),
        "kind": "InitConfiguration",
        "localAPIEndpoint": endpoint(api),
        "nodeRegistration": registration(host),
    })
}

pub(crate) fn cluster_configuration(settings: &Settings) -> Value {
    let document = json!({
        "kind": "ClusterConfiguration",
        "kubernetesVersion": settings.kubernetes_version,
        "controlPlaneEndpoint": BALANCER,
        "networking": {"podSubnet": settings.pod_network, "serviceSubnet": settings.service_network},
    });
    // After the merge, which would let a user's list of arguments replace ours.
    match (overridden(document, settings), settings.encrypt_secrets) {
        (document, Some(false)) => document,
        (document, _) => with_encryption(document),
    }
}

pub(crate) fn with_encryption(mut cluster_configuration: Value) -> Value {
    if !is_encrypted(&cluster_configuration) {
        let mut arguments = cluster_configuration["apiServer"]["extraArgs"]
            .items()
            .to_vec();
        arguments.push(json!({"name": ENCRYPTION_FLAG, "value": ENCRYPTION}));
        merge(
            &mut cluster_configuration,
            &json!({"apiServer": {"extraArgs": arguments}}),
        );
    }
    cluster_configuration
}

pub(crate) fn is_encrypted(cluster_configuration: &Value) -> bool {
    argument(cluster_configuration, "apiServer", ENCRYPTION_FLAG).is_some()
}

/// Whether its API servers need the key that Moorline made.
pub(crate) fn has_our_encryption(cluster_configuration: &Value) -> bool {
    argument(cluster_configuration, "apiServer", ENCRYPTION_FLAG) == Some(ENCRYPTION)
}

pub(crate) fn new_key() -> Result<Secret, String> {
    Ok(Secret::new(
        BASE64_STANDARD.encode(crate::secret::random::<32>()?),
    ))
}

/// The API server's settings for encrypting Secrets. With a `stage`, it still reads plain ones.
pub(crate) fn encryption(key: &Secret, stage: Option<Encryption>) -> Secret {
    let (sealed, plain) = (
        json!({"secretbox": {"keys": [{"name": "1", "secret": key.expose()}]}}),
        json!({"identity": {}}),
    );
    let providers = match stage {
        None => json!([sealed]),
        Some(Encryption::Reads) => json!([plain, sealed]),
        Some(Encryption::Writes) => json!([sealed, plain]),
    };
    let settings = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets"], "providers": providers}],
    });
    Secret::new(format!("{settings}\n"))
}

/// The key in a file that [`encryption`] has made.
pub(crate) fn key_in(file: &[u8]) -> Option<Secret> {
    let settings: Value = serde_json::from_slice(file).ok()?;
    let mut providers = settings["resources"][0]["providers"].items().iter();
    let key = providers.find_map(|provider| provider["secretbox"]["keys"][0]["secret"].as_str())?;
    Some(Secret::new(key.to_owned()))
}

pub(crate) fn argument<'a>(
    cluster_configuration: &'a Value,
    component: &str,
    name: &str,
) -> Option<&'a str> {
    let mut arguments = cluster_configuration[component]["extraArgs"].items().iter();
    arguments.rfind(|argument| argument["name"] == name)?["value"].as_str()
}

pub(crate) fn etcd_folder(cluster_configuration: &Value) -> String {
    let etcd = &cluster_configuration["etcd"];
    let folder = argument(etcd, "local", "data-dir").or(etcd["local"]["dataDir"].as_str());
    folder.unwrap_or("/var/lib/etcd").to_owned()
}

fn endpoint(api: SocketAddrV4) -> Value {
    json!({"advertiseAddress": api.ip(), "bindPort": api.port()})
}

fn registration(host: &Host) -> Value {
    json!({"name": host.name, "criSocket": format!("unix://{}", host.cri_socket)})
}

/// After the merge, which would let a user's list of arguments replace ours.
fn with_node_address(mut document: Value, host: &Host) -> Value {
    if let Some(registration) = document["nodeRegistration"].as_object_mut() {
        let arguments = registration.slot("kubeletExtraArgs");
        if arguments.is_null() {
            *arguments = json!([]);
        }
        if let Some(arguments) = arguments.as_array_mut() {
            arguments.push(json!({"name": "node-ip", "value": host.address}));
        }
    }
    document
}

fn overridden(mut document: Value, settings: &Settings) -> Value {
    let kind = document["kind"].as_str().unwrap_or_default().to_owned();
    document["apiVersion"] = api_version(&kind).into();
    if let Some(own) = settings.kubeadm.get(&kind) {
        merge(&mut document, own);
    }
    document
}

/// Mappings are merged and all else is replaced. An empty value takes nothing away.
pub(crate) fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over.iter().filter(|(_, value)| !value.is_null()) {
                merge(base.slot(key.clone()), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}

fn stream(documents: &[Value]) -> Secret {
    let texts: Vec<_> = documents
        .iter()
        .filter(|document| !document.is_null())
        .map(|document| format!("---\n{document}\n"))
        .collect();
    Secret::new(texts.concat())
}

/// The first that a manifest, or `kubeadm config images list`, names.
pub(crate) fn image_of<'a>(name: &str, text: &'a str) -> Result<&'a str, String> {
    let mut words = text.split_whitespace();
    let image = words.find(|word| word.contains(&format!("/{name}:")));
    image.ok_or_else(|| format!("kubeadm names no image of {name}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Spec;

    #[test]
    fn secrets_are_encrypted_beside_a_users_arguments_unless_those_see_to_it() {
        let mut settings = Spec::parse(include_str!("../samples/cluster-v1alpha1.yaml"))
            .unwrap()
            .settings;
        for (name, count, is_ours) in [("v", 2, true), (ENCRYPTION_FLAG, 1, false)] {
            let own = json!({"apiServer": {"extraArgs": [{"name": name, "value": "2"}]}});
            settings
                .kubeadm
                .insert("ClusterConfiguration".to_owned(), own);
            let document = cluster_configuration(&settings);
            assert_eq!(document["apiServer"]["extraArgs"].items().len(), count);
            assert_eq!(has_our_encryption(&document), is_ours);
        }
    }

    #[test]
    fn a_users_settings_are_merged_without_displacing_the_explicit_ones() {
        let spec = Spec::parse(
            "apiVersion: moorline.dev/v1alpha1
kind: Cluster
name: lab
kubernetesVersion: v1.34.3
podNetwork: 10.244.0.0/16
hosts: [{name: cp1, address: 192.0.2.11, role: control-plane, criSocket: /run/crio/crio.sock}]
kubeadm:
  - {kind: JoinConfiguration, nodeRegistration: {kubeletExtraArgs: [{name: v, value: '2'}]}}
  - {kind: ClusterConfiguration, networking: }",
        )
        .unwrap();
        let secret = Secret::new("secret".to_owned());
        let api = "10.243.0.7:7000".parse().unwrap();
        let text = join(
            &spec.settings,
            &spec.hosts[0],
            &secret,
            Some((api, &secret)),
        );
        let document: Value = serde_json::from_str(&text.expose()[4..]).unwrap();
        assert_eq!(
            document["nodeRegistration"],
            json!({"name": "cp1", "criSocket": "unix:///run/crio/crio.sock", "kubeletExtraArgs": [
                {"name": "v", "value": "2"}, {"name": "node-ip", "value": "192.0.2.11"},
            ]})
        );
        assert_eq!(
            document["controlPlane"]["localAPIEndpoint"],
            json!({"advertiseAddress": "10.243.0.7", "bindPort": 7000})
        );
        let networking = &cluster_configuration(&spec.settings)["networking"];
        assert_eq!(networking["podSubnet"], "10.244.0.0/16");
    }
}
