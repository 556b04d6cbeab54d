//! Keeps the manifests as kubeadm wrote them, so that a later run can tell what was edited by hand.

use super::static_pods::manifest;
use super::{delete, text, write};
use crate::names::WRITTEN;

pub(super) fn keep(pods: &[&str]) -> Result<(), String> {
    for pod in pods {
        let written = text(&manifest(pod))?;
        // A worker has none.
        if !written.is_empty() {
            write(&copy(pod), &written, 0o600)?;
        }
    }
    Ok(())
}

/// Before a change of the manifests counts, so that a power cut cannot make it look like an edit by hand.
pub(super) fn forget(pods: &[&str]) -> Result<(), String> {
    pods.iter().try_for_each(|pod| delete(&copy(pod)))
}

fn copy(pod: &str) -> String {
    format!("{WRITTEN}/{pod}.yaml")
}
