//! A successor that cannot work while its predecessor is there, although pruning waits for a pass.

use moorline_json::Value;
use moorline_object::{Fields, ObjectId, kinds};
use moorline_verdict::Selector;

use super::Decision;
use crate::needs::{has_word, pod_spec};
use crate::remedy::Gate;
use crate::{ObjectPlan, quota};

/// An object of the set and one that has left it.
pub struct Rivalry<'a> {
    pub successor: &'a ObjectPlan,
    pub predecessor: &'a ObjectId,
    /// What both want, such as `node port 30080`.
    pub over: String,
    pub extent: Extent<'a>,
}

pub enum Extent<'a> {
    /// Only one can have it.
    Cluster,
    /// Only one pod on each node can. It holds the predecessor.
    Node(&'a Value),
    /// It depends on where pods are placed.
    Unknown,
}

impl Decision {
    /// All that has left the set and is still there.
    fn departed(&self) -> impl Iterator<Item = (&ObjectId, &Value)> {
        let doomed = self.doomed.iter().map(|it| (&it.candidate.id, &*it.live));
        doomed.chain(self.survivors.iter().map(|(id, live)| (id, &**live)))
    }

    /// Those that the manifests show.
    pub fn rivalries<'a>(&'a self, objects: &'a [ObjectPlan]) -> Vec<Rivalry<'a>> {
        let mut found = Vec::new();
        for (predecessor, live) in self.departed() {
            let held = exclusive(predecessor, live);
            let is_running = runs_pods(predecessor, live);
            for successor in objects.iter().filter(|_| is_running || !held.is_empty()) {
                let (id, manifest) = (successor.id(), &*successor.declared.manifest);
                let wanted = exclusive(id, manifest)
                    .into_iter()
                    .find(|it| held.contains(it));
                let by_pods = || {
                    let is_near = id.namespace == predecessor.namespace;
                    (is_running && successor.writes() && runs_pods(id, manifest))
                        .then(|| contended(manifest, live, is_near, objects))?
                };
                let contest = wanted.map(|over| (over, Extent::Cluster)).or_else(by_pods);
                found.extend(contest.map(|(over, extent)| Rivalry {
                    successor,
                    predecessor,
                    over,
                    extent,
                }));
            }
        }
        found
    }

    /// What the server's refusal of `object` is owed to: the gate itself, what the refusal names, or one
    /// that makes room in the quota and is not `spent` on another.
    pub fn blamed_by(
        &self,
        object: &ObjectId,
        message: &str,
        spent: impl Fn(&ObjectId) -> bool,
    ) -> Vec<&ObjectId> {
        let movable = || {
            self.departed()
                .filter(|(id, _)| !kinds::is_workload(&id.kind) && !kinds::holds_data(&id.kind))
        };
        let is_peer = |id: &ObjectId| id.kind == object.kind && id.namespace == object.namespace;
        let (gate, lower) = (Gate::of(message), message.to_lowercase());
        let says_taken = ["already", "exists", "conflict", "duplicate", "only one"]
            .iter()
            .any(|word| lower.contains(word));
        let named = movable().filter(|(id, live)| {
            gate.is_some_and(|gate| gate.is(id, live))
                || (is_peer(id) && says_taken && has_word(message, &id.name))
        });
        let roomy = movable()
            .find(|(id, live)| is_peer(id) && !spent(id) && quota::fits_without(message, live));
        named.chain(roomy).map(|(id, _)| id).collect()
    }

    pub fn live(&self, departed: &ObjectId) -> Option<&Value> {
        Some(self.departed().find(|(id, _)| *id == departed)?.1)
    }

    /// The workloads that still run in a namespace in which the set has a new one, each with that.
    pub fn overlaps<'a>(
        &'a self,
        objects: &'a [ObjectPlan],
    ) -> Vec<(&'a ObjectPlan, &'a ObjectId)> {
        let running: Vec<_> = self
            .departed()
            .filter(|(id, live)| runs_pods(id, live))
            .collect();
        let new = objects
            .iter()
            .filter(|it| it.before.is_none() && kinds::has_replicas(&it.id().kind));
        let overlap = |new: &'a ObjectPlan| {
            Some((
                new,
                running
                    .iter()
                    .find(|(id, _)| id.namespace == new.id().namespace)?
                    .0,
            ))
        };
        new.filter_map(overlap).collect()
    }
}

impl Rivalry<'_> {
    /// Whether the successor surely cannot work. `nodes` is `None` if they could not be listed.
    pub fn is_certain(&self, nodes: Option<&[Value]>) -> bool {
        let new = &*self.successor.declared.manifest;
        let old = match self.extent {
            Extent::Cluster => return true,
            Extent::Unknown => return false,
            Extent::Node(old) => old,
        };
        let [wanted, taken] = [new, old].map(|it| &pod_spec(it)["nodeSelector"]);
        let affinities = [new, old].map(|it| &pod_spec(it)["affinity"]["nodeAffinity"]);
        if wanted != taken || affinities[0] != affinities[1] {
            return false;
        }
        let selector = Selector::from_map(wanted);
        let eligible = nodes.map(|nodes| {
            nodes
                .iter()
                .filter(|node| selector.matches(node.labels()))
                .count()
        });
        let eligible = eligible.or(wanted["kubernetes.io/hostname"].as_str().map(|_| 1));
        let pods =
            usize::try_from(new.desired_replicas() + old.desired_replicas()).unwrap_or_default();
        [new, old].iter().any(|it| it["kind"] == "DaemonSet")
            || eligible.is_some_and(|nodes| pods > nodes)
    }
}

/// A Service's manifest without the node ports and addresses that `holder` has. The server looks at those
/// first, and says nothing of the rest if one is taken.
pub fn without_addresses_of(holder: &Value, manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    if holder["kind"] != "Service" {
        return manifest;
    }
    let held = &holder["spec"];
    let ports = held["ports"].items().iter().map(|port| &port["nodePort"]);
    let taken = Vec::from_iter(
        ports.chain(["healthCheckNodePort", "clusterIP", "clusterIPs"].map(|key| &held[key])),
    );
    let free = |place: &mut Value| {
        let is_taken = |key: &str, value: &Value| {
            ["nodePort", "healthCheckNodePort", "clusterIP", "clusterIPs"].contains(&key)
                && taken.contains(&value)
                && held["clusterIP"] != "None"
        };
        place
            .as_object_mut()
            .into_iter()
            .for_each(|map| map.retain(|key, value| !is_taken(key, value)));
    };
    manifest.get_mut("spec").into_iter().for_each(free);
    let ports = manifest
        .pointer_mut("/spec/ports")
        .and_then(Value::as_array_mut);
    ports.into_iter().flatten().for_each(free);
    manifest
}

fn runs_pods(id: &ObjectId, object: &Value) -> bool {
    id.kind.is("apps", "DaemonSet")
        || (kinds::has_replicas(&id.kind) && object.desired_replicas() > 0)
}

fn exclusive(id: &ObjectId, object: &Value) -> Vec<String> {
    let spec = &object["spec"];
    let given = |what: &str, value: &Value| match value {
        Value::String(text) if !["", "None"].contains(&text.as_str()) => {
            Some(format!("{what} {text}"))
        }
        Value::Number(number) if *value != 0 => Some(format!("{what} {number}")),
        _ => None,
    };
    if id.kind.is("", "Service") {
        let ports = spec["ports"].items().iter().map(|port| &port["nodePort"]);
        let ports = ports
            .chain([&spec["healthCheckNodePort"]])
            .map(|port| given("node port", port));
        let addresses = ["clusterIP", "loadBalancerIP"].map(|key| given("address", &spec[key]));
        ports.chain(addresses).flatten().collect()
    } else if id.kind.is("", "PersistentVolumeClaim") {
        Vec::from_iter(given("volume", &spec["volumeName"]))
    } else {
        let target = &spec["scaleTargetRef"];
        let kind = target["kind"].as_str().unwrap_or("Deployment");
        let scaling = |name| format!("the scaling of {kind}/{name} in {}", id.namespace());
        Vec::from_iter(target["name"].as_str().map(scaling))
    }
}

fn contended<'a>(
    new: &Value,
    old: &'a Value,
    is_near: bool,
    objects: &[ObjectPlan],
) -> Option<(String, Extent<'a>)> {
    let (wanted, taken) = (host_ports(new), host_ports(old));
    if let Some((port, _)) = wanted.iter().find(|port| taken.contains(port)) {
        return Some((format!("host port {port}"), Extent::Node(old)));
    }
    if is_near && (shuns(new, old) || shuns(old, new)) {
        return Some((
            "a node without the other's pods".to_owned(),
            Extent::Node(old),
        ));
    }
    let claims = |it| {
        pod_spec(it)["volumes"]
            .items()
            .iter()
            .filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str())
    };
    let shared = claims(new).find(|name| is_near && claims(old).any(|other| other == *name))?;
    let is_claim =
        |it: &&ObjectPlan| it.id().kind.is("", "PersistentVolumeClaim") && it.id().name == shared;
    let modes = &objects.iter().find(is_claim)?.declared.manifest["spec"]["accessModes"];
    let extent = match modes.items() {
        [mode] if mode == "ReadWriteOncePod" => Extent::Cluster,
        [mode] if mode == "ReadWriteOnce" => Extent::Unknown,
        _ => return None,
    };
    Some((format!("claim {shared}"), extent))
}

fn host_ports(workload: &Value) -> Vec<(i64, &str)> {
    let spec = pod_spec(workload);
    let key = if spec["hostNetwork"] == true {
        "containerPort"
    } else {
        "hostPort"
    };
    let ports = spec["containers"]
        .items()
        .iter()
        .flat_map(|it| it["ports"].items());
    let ports = ports.map(|port| {
        (
            port[key].count(),
            port["protocol"].as_str().unwrap_or("TCP"),
        )
    });
    ports.filter(|(number, _)| *number > 0).collect()
}

/// Whether the pods of one refuse a node with a pod of the other.
fn shuns(one: &Value, other: &Value) -> bool {
    let terms = &pod_spec(one)["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    terms.items().iter().any(|term| {
        term["topologyKey"] == "kubernetes.io/hostname"
            && term["labelSelector"].is_object()
            && Selector::of_labels(&term["labelSelector"])
                .matches(other["spec"]["template"].labels())
    })
}
