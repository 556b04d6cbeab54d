//! The Secrets and ConfigMaps without which a pod cannot start.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::spec::{Container, Pod};

/// A kind, `secret` or `configmap`, and a name.
pub(super) type Source = (&'static str, String);

/// The keys of each source that exists.
#[derive(Default)]
pub(super) struct Sources(pub(super) BTreeMap<Source, BTreeSet<String>>);

struct Need {
    source: Source,
    keys: Vec<String>,
}

impl Sources {
    pub(super) fn wanted(pod: &Pod) -> BTreeSet<Source> {
        let containers = pod.spec.init_containers.iter().chain(&pod.spec.containers);
        let mounted = mounted_volumes(pod).flat_map(volume_needs);
        containers
            .flat_map(environment_needs)
            .chain(mounted)
            .map(|need| need.source)
            .collect()
    }

    /// The message of a `FailedMount` event.
    pub(super) fn mount_error(&self, pod: &Pod) -> Option<String> {
        mounted_volumes(pod).find_map(|volume| {
            let cause = volume_needs(volume).iter().find_map(|need| {
                self.lack(need, |key| match need.source.0 {
                    "secret" => format!("references non-existent secret key: {key}"),
                    _ => format!("configmap references non-existent config key: {key}"),
                })
            })?;
            Some(format!(
                "MountVolume.SetUp failed for volume {} : {cause}",
                volume["name"]
            ))
        })
    }

    /// The message of a `CreateContainerConfigError`.
    pub(super) fn environment_error(&self, pod: &Pod, container: &Container) -> Option<String> {
        environment_needs(container).iter().find_map(|need| {
            let (kind, name) = &need.source;
            let kind = if *kind == "secret" {
                "Secret"
            } else {
                "ConfigMap"
            };
            self.lack(need, |key| {
                format!(
                    "couldn't find key {key} in {kind} {}/{name}",
                    pod.metadata.namespace
                )
            })
        })
    }

    fn lack(&self, need: &Need, missing_key: impl Fn(&String) -> String) -> Option<String> {
        let (kind, name) = &need.source;
        match self.0.get(&need.source) {
            None => Some(format!("{kind} \"{name}\" not found")),
            Some(keys) => need
                .keys
                .iter()
                .find(|key| !keys.contains(*key))
                .map(missing_key),
        }
    }
}

/// A kubelet ignores a volume that no container mounts.
fn mounted_volumes(pod: &Pod) -> impl Iterator<Item = &Value> {
    pod.spec.volumes.iter().filter(|volume| {
        let containers = pod.spec.init_containers.iter().chain(&pod.spec.containers);
        containers
            .flat_map(|container| &container.volume_mounts)
            .any(|mount| mount["name"] == volume["name"])
    })
}

fn volume_needs(volume: &Value) -> Vec<Need> {
    let projected = volume["projected"]["sources"]
        .as_array()
        .into_iter()
        .flatten();
    std::iter::once(volume)
        .chain(projected)
        .flat_map(|source| {
            [
                need("secret", &source["secret"]),
                need("configmap", &source["configMap"]),
            ]
        })
        .flatten()
        // Every pod mounts this one, and every namespace soon has it.
        .filter(|need| need.source.1 != "kube-root-ca.crt")
        .collect()
}

fn environment_needs(container: &Container) -> Vec<Need> {
    let whole = container.env_from.iter().flat_map(|from| {
        [
            need("secret", &from["secretRef"]),
            need("configmap", &from["configMapRef"]),
        ]
    });
    let single = container
        .env
        .iter()
        .map(|variable| &variable["valueFrom"])
        .flat_map(|from| {
            [
                need("secret", &from["secretKeyRef"]),
                need("configmap", &from["configMapKeyRef"]),
            ]
        });
    whole.chain(single).flatten().collect()
}

fn need(kind: &'static str, reference: &Value) -> Option<Need> {
    let name = reference["name"]
        .as_str()
        .or(reference["secretName"].as_str())?;
    let items = reference["items"].as_array().into_iter().flatten();
    let keys = items
        .chain([reference])
        .filter_map(|item| item["key"].as_str());
    (reference["optional"] != true).then(|| Need {
        source: (kind, name.to_owned()),
        keys: keys.map(str::to_owned).collect(),
    })
}
