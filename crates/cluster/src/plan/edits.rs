//! Finds what was changed in a static pod's manifest by hand. kubeadm writes a manifest from its
//! settings alone, and without such a change Secrets may be unreadable, or etcd start on old data.

use std::collections::{BTreeMap, BTreeSet};

use moorline_json::{Map, Value};
use moorline_object::Fields;

use super::Situation;
use super::step::listed;
use super::turns::Seen;
use crate::Failure;
use crate::facts::Facts;
use crate::kubeadm::ENCRYPTION_FLAG;
use crate::manifest::{self, Manifest, Part};
use crate::names::{COMPONENTS, ENCRYPTION, WRITTEN};
use crate::settings::{self, CLUSTER, NETWORK_FLAGS};
use crate::version::{self, Version};
use crate::world::Cluster;

/// Each pod, with its place in the ClusterConfiguration.
const PODS: [(&str, &str); 4] = [
    ("etcd", "etcd.local"),
    ("kube-apiserver", "apiServer"),
    ("kube-controller-manager", "controllerManager"),
    ("kube-scheduler", "scheduler"),
];

/// One pod of one host, with all that can explain its manifest.
struct StaticPod<'a> {
    name: &'a str,
    manifest: &'a Manifest,
    /// As kubeadm wrote it. Without that, it is held against what kubeadm is known to write.
    written: Option<&'a Manifest>,
    /// Its part of the cluster's settings, and of those that the file asks for.
    settings: [&'a Value; 2],
    /// The words of any patches that `written` may lack.
    patched: Option<&'a BTreeSet<String>>,
}

impl Situation<'_> {
    pub(super) fn edits_by_hand(&self, member: &Seen<'_>) -> Vec<Failure> {
        let (live, wanted) = (&self.cluster.configuration, self.wanted_configuration());
        let domain = live["networking"]["dnsDomain"].as_str();
        let file = settings::document(&self.spec.settings.kubeadm, CLUSTER);
        let (facts, note) = (member.facts, &member.applied);
        let (old, new) = (
            &note.patches,
            note.wanted(self.spec, &facts.patches).patches,
        );
        let is_upgraded = was_upgraded_by_hand(facts);
        let mut problems = Vec::new();
        for (name, place) in PODS {
            let Some(manifest) = facts.manifests.get(name) else {
                continue;
            };
            let written = (facts.written_manifests.get(name))
                .filter(|copy| !is_upgraded || copy.image() == manifest.image());
            let has_new_patches = match name {
                "etcd" => old.etcd != new.etcd,
                _ => old.components != new.components,
            };
            let pod = StaticPod {
                name,
                manifest,
                written,
                settings: [live, &wanted].map(|it| part_of(it, place)),
                patched: (facts.patched_words.get(name))
                    .filter(|_| written.is_none() || has_new_patches),
            };
            let flags =
                pod.lost_flags(domain.unwrap_or("cluster.local"), note.encryption.is_some());
            // Only a change of the file reaches the cluster's settings, and not every change may.
            let is_beyond_file = |flag: &&str| {
                NETWORK_FLAGS.contains(flag) || !values(part_of(&file, place), flag).is_empty()
            };
            let home = match flags.iter().any(is_beyond_file) {
                true => "the ConfigMap kube-system/kubeadm-config",
                false => "kubeadm",
            };
            if !flags.is_empty() {
                problems.push(format!(
                    "its {name} would lose {}, as only its manifest has that; put it in {place}.extraArgs in {home}, with any volume that it needs",
                    flags.join(", ")
                ));
            }
            let others = pod.other_losses();
            if !others.is_empty() {
                problems.push(format!(
                    "its {name} would lose what was edited by hand in {}; put it in the settings or patches in kubeadm, or give it up with `install -D -m 600 /etc/kubernetes/manifests/{name}.yaml {WRITTEN}/{name}.yaml`",
                    listed(&others)
                ));
            }
        }
        let moved = moved_etcd(self.cluster, facts).filter(|_| note.patches.etcd.is_empty());
        (problems.into_iter().chain(moved))
            .map(|problem| Failure::on(&member.host.name, problem))
            .collect()
    }
}

/// Then kubeadm has written manifests since the copies were made. Another version of only one pod is an edit.
fn was_upgraded_by_hand(facts: &Facts) -> bool {
    let differs = |pod: &&&str| {
        let version = |all: &BTreeMap<String, Manifest>| {
            Version::parse(version::tag(all.get(**pod)?.image()?)?)
        };
        let both = version(&facts.written_manifests).zip(version(&facts.manifests));
        both.is_some_and(|(copied, running)| copied != running)
    };
    COMPONENTS.iter().filter(differs).count() > 1
}

impl StaticPod<'_> {
    fn lost_flags(&self, dns_domain: &str, is_encrypted: bool) -> Vec<&str> {
        let is_known = |flag @ (name, value): &&(String, String)| {
            let is_written = match self.written {
                Some(written) => written.flags.contains(flag),
                None => manifest::is_kubeadms_flag(self.name, (name, value), dns_domain),
            };
            is_written
                || self.replaces(name)
                || values(self.settings[1], name).contains(&value.as_str())
                || (is_encrypted && name == ENCRYPTION_FLAG && value == ENCRYPTION)
        };
        let unknown = self.manifest.flags.iter().filter(|flag| !is_known(flag));
        unknown.map(|(name, _)| name.as_str()).collect()
    }

    /// Parts that were added, changed or taken out, and flags that were taken out.
    fn other_losses(&self) -> BTreeSet<String> {
        let Manifest { flags, parts, .. } = self.manifest;
        let changed = parts.iter().filter(|(part, value)| {
            let is_written = match self.written {
                Some(written) => written.parts.get(part) == Some(value),
                None => manifest::is_kubeadms_part(self.name, part, value),
            };
            !is_written && !self.settings.iter().any(|it| is_in(it, part, value))
        });
        let written = self.written.into_iter();
        let [live, wanted] = self.settings;
        let gone = (written.clone().flat_map(|written| &written.parts)).filter(|(part, value)| {
            let is_to_go = is_in(live, part, value) && !is_in(wanted, part, value);
            !parts.contains_key(part) && !is_to_go
        });
        let lost = (changed.chain(gone).map(|(part, _)| part))
            .filter(|(field, name)| {
                !self.is_patched(name.as_deref().unwrap_or(field.trim_start_matches("spec.")))
            })
            .map(|(field, name)| match name {
                Some(name) => format!("{field}[{name}]"),
                None => field.clone(),
            });
        let gone_flags = (written.flat_map(|written| &written.flags)).filter(|(name, _)| {
            flags.iter().all(|(other, _)| other != name) && !self.replaces(name)
        });
        lost.chain(gone_flags.map(|(name, _)| format!("--{name}")))
            .collect()
    }

    /// A flag that the file changes is meant to be replaced.
    fn replaces(&self, flag: &str) -> bool {
        values(self.settings[0], flag) != values(self.settings[1], flag) || self.is_patched(flag)
    }

    fn is_patched(&self, word: &str) -> bool {
        self.patched.is_some_and(|words| words.contains(word))
    }
}

/// Whether kubeadm makes just this part from a pod's settings.
fn is_in(settings: &Value, (field, _): &Part, value: &Value) -> bool {
    let gives = |volume: &Value| {
        let (path, [mount]) = (&value["volume"]["hostPath"], value["mounts"].items()) else {
            return false;
        };
        let mut keys = mount.as_object().into_iter().flat_map(Map::keys);
        keys.all(|key| ["name", "mountPath", "readOnly"].contains(&key.as_str()))
            && mount["mountPath"] == volume["mountPath"]
            && (mount["readOnly"] == true) == (volume["readOnly"] == true)
            && path["path"] == volume["hostPath"]
            && path["type"].text() == volume["pathType"].text()
    };
    match field.as_str() {
        "env" => settings["extraEnvs"].items().contains(value),
        "volumes" => settings["extraVolumes"].items().iter().any(gives),
        _ => false,
    }
}

pub(super) fn moved_etcd(cluster: &Cluster, facts: &Facts) -> Option<String> {
    let own = facts.manifests.get("etcd")?.data_folder.as_ref()?;
    let folder = cluster.etcd_folder();
    (own != folder.trim_end_matches('/')).then(|| format!(
        "its etcd keeps its data in {own}, and kubeadm would start it from {folder}; stop it, move the data there, and correct its manifest"
    ))
}

fn part_of<'a>(configuration: &'a Value, place: &str) -> &'a Value {
    place.split('.').fold(configuration, |part, key| &part[key])
}

fn values<'a>(settings: &'a Value, name: &str) -> Vec<&'a str> {
    let flags = settings["extraArgs"].items().iter();
    let named = flags.filter(|flag| flag["name"] == name);
    named.map(|flag| flag["value"].text()).collect()
}
