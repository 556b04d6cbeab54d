//! What policies need to know of pods, and which pod has which address.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use moorline_json::Value;

use super::compile::Site;
use super::sandboxes::Sandboxes;
use super::spec::{Labels, Policy, Protocol, items, labels, number};

/// On the mirror of a static pod: the UID by which its kubelet knows it.
const MIRROR: &str = "kubernetes.io/config.mirror";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pod {
    uid: String,
    node: String,
    addresses: Vec<IpAddr>,
    is_ending: bool,
    pub(super) labels: Labels,
    pub(super) named_ports: Vec<(String, Protocol, u16)>,
}

#[derive(Clone, Copy)]
pub(crate) struct World<'a> {
    pub policies: &'a BTreeMap<Id, Policy>,
    pub namespaces: &'a BTreeMap<Id, Labels>,
    pub pods: &'a BTreeMap<Id, Pod>,
    pub sandboxes: &'a Sandboxes,
}

#[derive(Clone, Copy)]
pub(super) struct Holder<'a> {
    pub namespace: &'a str,
    pub pod: &'a Pod,
}

impl Id {
    pub(crate) fn of(object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        Self {
            namespace: text("namespace").to_owned(),
            name: text("name").to_owned(),
        }
    }
}

impl Pod {
    /// Leaves what [`Self::read`] needs, since a list of all pods is held at once.
    pub(crate) fn trim(object: &mut Value) {
        let keep = |part: &mut Value, fields: &[&str]| {
            if let Some(part) = part.as_object_mut() {
                part.retain(|field, _| fields.contains(&field.as_str()));
            }
        };
        for (path, fields) in [
            ("/metadata/annotations", &[MIRROR][..]),
            (
                "/spec",
                &["nodeName", "hostNetwork", "containers", "initContainers"],
            ),
            ("/status", &["phase", "podIPs"]),
        ] {
            object
                .pointer_mut(path)
                .into_iter()
                .for_each(|part| keep(part, fields));
        }
        for path in ["/spec/containers", "/spec/initContainers"] {
            let containers = object.pointer_mut(path).and_then(Value::as_array_mut);
            for container in containers.into_iter().flatten() {
                keep(container, &["ports", "restartPolicy"]);
            }
        }
    }

    /// `None` for one that has no address of its own, whatever its status shows.
    pub(crate) fn read(object: &Value) -> Option<Self> {
        let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
        let has_finished = status["phase"] == "Succeeded" || status["phase"] == "Failed";
        if has_finished || spec["hostNetwork"] == true {
            return None;
        }
        let sidecars = items(&spec["initContainers"]).iter();
        let sidecars = sidecars.filter(|container| container["restartPolicy"] == "Always");
        let containers = items(&spec["containers"]).iter().chain(sidecars);
        let named = |port: &Value| {
            Some((
                port["name"].as_str()?.to_owned(),
                Protocol::read(&port["protocol"])?,
                number(&port["containerPort"])?,
            ))
        };
        let uid = metadata["annotations"][MIRROR].as_str();
        let addresses = items(&status["podIPs"]).iter();
        Some(Self {
            uid: uid.or(metadata["uid"].as_str())?.to_owned(),
            node: spec["nodeName"].as_str()?.to_owned(),
            addresses: addresses
                .filter_map(|entry| entry["ip"].as_str()?.parse().ok())
                .collect(),
            is_ending: !metadata["deletionTimestamp"].is_null(),
            labels: labels(object),
            named_ports: containers
                .flat_map(|container| items(&container["ports"]))
                .filter_map(named)
                .collect(),
        })
    }
}

impl<'a> World<'a> {
    /// An address that is in doubt is nobody's.
    pub(super) fn holders(self, site: &Site) -> BTreeMap<IpAddr, Holder<'a>> {
        let mut claims: BTreeMap<IpAddr, Vec<Holder<'a>>> = BTreeMap::new();
        let mut claim = |address: &IpAddr, id: &'a Id, pod: &'a Pod| {
            let namespace = id.namespace.as_str();
            let claimants = claims.entry(*address).or_default();
            claimants.push(Holder { namespace, pod });
        };
        // The runtime knows an address before a container starts, and a status only afterwards.
        let (mut placed, mut taken) = (BTreeSet::new(), BTreeSet::<IpAddr>::new());
        for sandbox in &self.sandboxes.recorded {
            let found = self.pods.get_key_value(&sandbox.pod).filter(|(_, pod)| {
                pod.node == site.node && sandbox.uid.as_ref().is_none_or(|uid| *uid == pod.uid)
            });
            let addresses = sandbox.addresses.iter().filter(|at| site.is_local(**at));
            taken.extend(addresses.clone());
            if let Some((id, pod)) = found {
                placed.insert(id);
                addresses.for_each(|address| claim(address, id, pod));
            }
        }
        for (id, pod) in self.pods {
            let is_believed = |address: &&IpAddr| match site.is_local(**address) {
                true => {
                    pod.node == site.node
                        && self.sandboxes.has_others
                        && !placed.contains(id)
                        && !taken.contains(*address)
                }
                false => site.is_in_pod_network(**address),
            };
            let addresses = pod.addresses.iter().filter(is_believed);
            addresses.for_each(|address| claim(address, id, pod));
        }
        let settled = claims.into_iter().filter_map(|(address, mut claimants)| {
            if claimants.len() > 1 {
                claimants.retain(|holder| !holder.pod.is_ending);
            }
            (claimants.len() == 1).then(|| (address, claimants[0]))
        });
        settled.collect()
    }

    /// The pods of this node that another network plugin has given their addresses.
    pub(crate) fn strays(self, site: &Site) -> Vec<&'a Id> {
        let is_stray = |pod: &Pod| {
            pod.node == site.node && !pod.addresses.iter().all(|address| site.is_local(*address))
        };
        let strays = self.pods.iter().filter(|(_, pod)| is_stray(pod));
        strays.map(|(id, _)| id).collect()
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
