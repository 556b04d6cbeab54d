//! A host's note of the settings that it runs with. The host writes it together with each change.

use moorline_json::{Value, json};
use moorline_object::Fields;
use serde::{Deserialize, Serialize};

use crate::kubeadm::Encryption;
use crate::patches::{Folders, Patches};
use crate::settings::{self, CLUSTER, KUBELET};
use crate::spec::{Overrides, Spec};
use crate::stored::Stored;
use crate::version::Version;

/// The first four are digests of parts of the list `kubeadm`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Applied {
    /// The API server, the controller manager and the scheduler.
    pub components: String,
    pub etcd: String,
    pub certificate_names: String,
    pub kubelet: String,
    pub patches: Patches,
    /// Whether its own settings are those of `InitConfiguration`, and not of `JoinConfiguration`.
    pub is_founder: bool,
    /// The names of the kubelet's flags that came from the file.
    pub kubelet_flags: Vec<String>,
    /// Only in a cluster that was made without encryption.
    pub encryption: Option<Encryption>,
    /// The version with which it joined, or to which `kubeadm upgrade` has last run to its end there.
    pub upgraded_to: Option<Version>,
}

impl Stored for Applied {}

impl Applied {
    /// The note of a host that was set up with these settings.
    pub(crate) fn of(overrides: &Overrides, is_founder: bool) -> Self {
        let mut cluster = settings::document(overrides, CLUSTER);
        let mut take = |pointer| cluster.pointer_mut(pointer).map(Value::take);
        let names = [
            "/apiServer/certSANs",
            "/etcd/local/serverCertSANs",
            "/etcd/local/peerCertSANs",
        ]
        .map(&mut take);
        let etcd = take("/etcd");
        let patches = patches(overrides, is_founder);
        let flags = kubelet_flags(overrides, is_founder);
        let digest = |parts: Value| crate::digest(settings::without_blanks(parts).to_string());
        Self {
            etcd: digest(
                json!({"etcd": etcd, "repository": cluster["imageRepository"], "patches": patches}),
            ),
            components: digest(json!({"cluster": cluster, "patches": patches})),
            certificate_names: digest(json!(names)),
            kubelet: digest(
                json!({"file": settings::document(overrides, KUBELET), "flags": flags, "patches": patches}),
            ),
            kubelet_flags: flags.into_iter().map(|(name, _)| name).collect(),
            patches: Patches::default(),
            is_founder,
            encryption: None,
            upgraded_to: None,
        }
    }

    /// The note that this host is to have. A folder of patches that has gone changes nothing.
    pub(crate) fn wanted(&self, spec: &Spec, folders: &Folders) -> Self {
        Self::with_patches(spec, self.is_founder, folders, &self.patches)
    }

    /// After `kubeadm init` or `kubeadm join`.
    pub(crate) fn at_start(spec: &Spec, folders: &Folders, is_founder: bool) -> Self {
        Self {
            upgraded_to: Some(spec.version()),
            ..Self::with_patches(spec, is_founder, folders, &Patches::default())
        }
    }

    fn with_patches(spec: &Spec, is_founder: bool, folders: &Folders, if_gone: &Patches) -> Self {
        let overrides = &spec.settings.kubeadm;
        let patches = patches(overrides, is_founder)
            .map(|folder| folders.get(&folder).unwrap_or(if_gone).clone());
        Self {
            patches: patches.unwrap_or_default(),
            ..Self::of(overrides, is_founder)
        }
    }

    pub(crate) fn has_kubelet_of(&self, other: &Self) -> bool {
        self.kubelet == other.kubelet && self.patches.kubelet == other.patches.kubelet
    }
}

/// The folder on the host, which kubeadm must be told of each time.
pub(crate) fn patches(overrides: &Overrides, is_founder: bool) -> Option<String> {
    let folder = own_document(overrides, is_founder)["patches"]["directory"].as_str();
    folder.map(str::to_owned)
}

pub(crate) fn kubelet_flags(overrides: &Overrides, is_founder: bool) -> Vec<(String, String)> {
    let flags = own_document(overrides, is_founder)["nodeRegistration"]["kubeletExtraArgs"].items();
    let flags = flags.iter().filter(|flag| flag["name"] != "node-ip");
    flags
        .map(|flag| {
            (
                flag["name"].text().to_owned(),
                flag["value"].text().to_owned(),
            )
        })
        .collect()
}

fn own_document(overrides: &Overrides, is_founder: bool) -> &Value {
    let kind = if is_founder {
        "InitConfiguration"
    } else {
        "JoinConfiguration"
    };
    overrides.get(kind).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stored;

    /// Other digests for the same file would drain every node of a cluster that has such notes.
    #[test]
    fn a_note_of_settings_of_format_1_still_matches_its_file() {
        let spec = Spec::parse(include_str!("../samples/cluster-v1alpha1.yaml")).unwrap();
        let noted = Applied {
            encryption: Some(Encryption::Writes),
            upgraded_to: Some(spec.version()),
            ..Applied::of(&spec.settings.kubeadm, true)
        };
        assert_eq!(
            stored::parse(include_str!("../samples/applied-v1.json")).as_ref(),
            Ok(&noted),
            "{}",
            stored::render(&noted)
        );
    }
}
