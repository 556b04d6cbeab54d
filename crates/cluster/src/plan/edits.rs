//! Finds what was changed in a static pod's manifest by hand. kubeadm writes a manifest from its
//! settings alone, and without such a change Secrets may be unreadable, or etcd start on old data.

use moorline_object::Fields;
use serde_json::Value;

use super::Situation;
use super::step::listed;
use super::turns::Seen;
use crate::applied::{self, Applied};
use crate::facts::Facts;
use crate::kubeadm::ENCRYPTION_FLAG;
use crate::names::ENCRYPTION;
use crate::settings::{self, CLUSTER, NETWORK_FLAGS};
use crate::world::Cluster;
use crate::{Failure, manifest};

/// Each pod, with its place in the ClusterConfiguration.
const PODS: [(&str, &str); 4] = [
    ("etcd", "etcd.local"),
    ("kube-apiserver", "apiServer"),
    ("kube-controller-manager", "controllerManager"),
    ("kube-scheduler", "scheduler"),
];

impl Situation<'_> {
    pub(super) fn edits_by_hand(&self, member: &Seen<'_>) -> Vec<Failure> {
        let (live, wanted) = (&self.cluster.configuration, self.wanted_configuration());
        let domain = live["networking"]["dnsDomain"].as_str();
        let lost = PODS.into_iter().filter_map(|(pod, place)| {
            let manifest = member.facts.manifests.get(pod);
            let manifest = manifest.filter(|_| self.has_known_settings(member, pod))?;
            let is_known = |(name, value): &&(String, String)| {
                let [old, new] = [live, &wanted].map(|it| values(it, place, name));
                // A flag that the file changes is meant to be replaced.
                old != new
                    || new.contains(&value.as_str())
                    || (name == ENCRYPTION_FLAG && value == ENCRYPTION && member.applied.encryption.is_some())
                    || member.facts.patched_flags.contains(name)
                    || manifest::is_kubeadms(pod, (name, value), domain.unwrap_or("cluster.local"))
            };
            let unknown = manifest.flags.iter().filter(|flag| !is_known(flag));
            let names = Vec::from_iter(unknown.map(|(name, _)| name));
            // Only a change of the file reaches the cluster's settings, and not every change may.
            let file = settings::document(&self.spec.settings.kubeadm, CLUSTER);
            let is_beyond_file = |name: &&String| {
                NETWORK_FLAGS.contains(&name.as_str()) || !values(&file, place, name).is_empty()
            };
            let home = match names.iter().any(is_beyond_file) {
                true => "the ConfigMap kube-system/kubeadm-config",
                false => "kubeadm",
            };
            (!names.is_empty()).then(|| format!(
                "its {pod} would lose {}, as only its manifest has that; put it in {place}.extraArgs in {home}, with any volume that it needs",
                listed(names)
            ))
        });
        let moved = moved_etcd(self.cluster, member.facts);
        let problems = lost.chain(moved.filter(|_| member.applied.patches.etcd.is_empty()));
        problems
            .map(|problem| Failure::on(&member.host.name, problem))
            .collect()
    }

    /// Not if we gave it settings or patches that have been changed since, and are on no record.
    fn has_known_settings(&self, member: &Seen<'_>, pod: &str) -> bool {
        let part = |note: &Applied| match pod {
            "etcd" => (note.etcd.clone(), note.patches.etcd.clone()),
            _ => (note.components.clone(), note.patches.components.clone()),
        };
        let (file, is_founder) = (&self.spec.settings.kubeadm, member.applied.is_founder);
        // The folder of patches is not published.
        let with_our_folder = self.record.published.iter().map(|old| {
            let mut mixed = file.clone();
            mixed.insert(
                CLUSTER.to_owned(),
                old.get(CLUSTER).cloned().unwrap_or_default(),
            );
            mixed
        });
        let mut known = with_our_folder
            .chain(self.record.published.iter().cloned())
            .chain([file.clone()]);
        let (settings, patches) = part(&member.applied);
        let folder = applied::patches(file, is_founder);
        let has_its_patches = folder.is_some_and(|it| member.facts.patches.contains_key(&it))
            && patches == part(&member.applied.wanted(self.spec, &member.facts.patches)).1;
        (patches.is_empty() || has_its_patches)
            && known.any(|known| part(&Applied::of(&known, is_founder)).0 == settings)
    }
}

pub(super) fn moved_etcd(cluster: &Cluster, facts: &Facts) -> Option<String> {
    let own = facts.manifests.get("etcd")?.data_folder.as_ref()?;
    let folder = cluster.etcd_folder();
    (own != folder.trim_end_matches('/')).then(|| format!(
        "its etcd keeps its data in {own}, and kubeadm would start it from {folder}; stop it, move the data there, and correct its manifest"
    ))
}

fn values<'a>(configuration: &'a Value, place: &str, name: &str) -> Vec<&'a str> {
    let part = place.split('.').fold(configuration, |part, key| &part[key]);
    let flags = part["extraArgs"].items().iter();
    let named = flags.filter(|flag| flag["name"] == name);
    named.map(|flag| flag["value"].text()).collect()
}
