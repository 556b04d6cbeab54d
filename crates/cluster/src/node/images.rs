//! The images of a control plane.

use std::path::Path;

use super::kubeadm::{CONFIGURATION, with_configuration};
use super::{delete, run};
use crate::names::{IMAGES, KUBERNETES};
use crate::secret::Secret;
use crate::version::Version;

pub(super) fn ctr(cri_socket: &str, words: &[&str]) -> Result<String, String> {
    run(
        "ctr",
        &[&["--address", cri_socket, "--namespace", "k8s.io"], words].concat(),
    )
}

/// One on each line.
pub(super) fn list(configuration: &Secret) -> Result<String, String> {
    kubeadm("kubeadm", "list", configuration)
}

/// Says whether one was sent. A member keeps it until its upgrade has ended, since a kubelet that is
/// short of disk deletes images that no pod uses yet.
pub(super) fn load_archive(version: Version, cri_socket: &str) -> Result<bool, String> {
    let archive = archive(version);
    if !Path::new(&archive).exists() {
        return Ok(false);
    }
    let loaded = ctr(cri_socket, &["images", "import", &archive]);
    loaded
        .map(|_| true)
        .map_err(|cause| format!("{IMAGES} cannot be loaded, which takes containerd: {cause}"))
}

pub(super) fn delete_archive(version: Version) -> Result<(), String> {
    delete(&archive(version))
}

fn archive(version: Version) -> String {
    format!("{KUBERNETES}/{version}/{IMAGES}")
}

/// Pulls only if one of `needed` is lacking, since a site may have no registry.
pub(super) fn ensure(
    program: &str,
    needed: &[&str],
    configuration: &Secret,
    cri_socket: &str,
) -> Result<(), String> {
    let present = ctr(cri_socket, &["images", "list", "--quiet"]).unwrap_or_default();
    // containerd puts a registry before a name that has none.
    let is_lacking = |image: &&&str| {
        !present.lines().any(|name| {
            ["", "docker.io/", "docker.io/library/"]
                .map(|start| name.strip_prefix(start))
                .contains(&Some(**image))
        })
    };
    match needed.iter().find(is_lacking) {
        None => Ok(()),
        Some(image) => kubeadm(program, "pull", configuration)
            .map(drop)
            .map_err(|cause| format!("it lacks the image {image}, and {cause}")),
    }
}

pub(super) fn kubeadm(program: &str, verb: &str, configuration: &Secret) -> Result<String, String> {
    with_configuration(configuration, || {
        run(
            program,
            &["config", "images", verb, "--config", CONFIGURATION],
        )
    })
}
