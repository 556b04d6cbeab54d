//! Keeps the manifests as kubeadm wrote them, so that a later run can tell what was edited by hand.

use super::static_pods::manifest;
use super::{delete, text, write};
use crate::names::WRITTEN;

pub(super) fn keep(pods: &[&str]) -> Result<(), String> {
    for pod in pods {
        let written = text(&manifest(pod))?;
        // A worker has none.
        if !written.is_empty() {
            write(&format!("{WRITTEN}/{pod}.yaml"), &written, 0o600)?;
        }
    }
    Ok(())
}

pub(super) fn forget() -> Result<(), String> {
    delete(WRITTEN)
}
