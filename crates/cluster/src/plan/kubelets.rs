//! Changes the kubelets: those of the control planes one at a time, then the workers' in batches.

use super::turns::Seen;
use super::{Round, Situation, Step};
use crate::Failure;
use crate::applied::{self, Applied};
use crate::event::refuse_if_any;
use crate::patches::Patches;
use crate::request::KubeletChange;
use crate::spec::Role;

impl Situation<'_> {
    pub(super) fn kubelets(&self) -> Round {
        let mut due = Vec::new();
        for member in self.members() {
            let (change, node) = (
                self.kubelet_change(&member),
                self.cluster.nodes.get(&member.host.name),
            );
            due.extend(
                node.filter(|node| change.is_some() || node.is_in_maintenance)
                    .map(|node| (member.host, node, change)),
            );
        }
        let drains = self.cluster.nodes.len() > 1;
        let drained = due.iter().filter(|(.., change)| drains && change.is_some());
        refuse_if_any(drained.flat_map(|(host, node, _)| node.bare_pods.iter().map(|pod| {
            Failure::on(&host.name, format!("it must be drained, and nothing would replace the pod {pod}, which has no controller; delete it yourself"))
        })).collect())?;

        // Those that an earlier run has begun come back before any other is touched.
        due.sort_by_key(|(host, node, _)| (!node.is_in_maintenance, host.role == Role::Worker));
        let Some((role, is_resumed)) = due
            .first()
            .map(|(host, node, _)| (host.role, node.is_in_maintenance))
        else {
            return Ok(Vec::new());
        };
        due.retain(|(host, node, _)| host.role == role && node.is_in_maintenance == is_resumed);
        due.truncate(if role == Role::Worker {
            self.spec.max_unavailable
        } else {
            1
        });
        if !is_resumed {
            let waits = [
                self.waits_for(self.joined(), |host| self.unreadiness(host))?,
                self.waits_for_control_planes("")?,
            ]
            .concat();
            if !waits.is_empty() {
                return Ok(waits);
            }
        }
        let steps = due.into_iter().map(|(host, node, change)| Step::Roll {
            host: host.name.clone(),
            local_data: change
                .iter()
                .filter(|_| drains)
                .flat_map(|_| node.local_data.clone())
                .collect(),
            change,
            drains,
        });
        Ok(steps.collect())
    }

    pub(super) fn unreadiness(&self, host: &str) -> Option<String> {
        let node = self.cluster.nodes.get(host).filter(|node| !node.is_ready)?;
        Some(format!("it is not Ready ({})", node.unreadiness))
    }

    fn kubelet_change(&self, member: &Seen<'_>) -> Option<KubeletChange> {
        let (overrides, host) = (&self.spec.settings.kubeadm, member.host);
        let wanted = member.applied.wanted(self.spec, &member.facts.patches);
        let version = self.record.upgrade.filter(|_| self.lags(&host.name));
        let flags = (!member.applied.has_kubelet_of(&wanted)).then(|| {
            (
                member.applied.kubelet_flags.clone(),
                applied::kubelet_flags(overrides, wanted.is_founder),
            )
        });
        (version.is_some() || flags.is_some()).then(|| KubeletChange {
            version,
            is_worker: host.role == Role::Worker,
            flags,
            patches: applied::patches(overrides, wanted.is_founder),
            applied: Applied {
                kubelet: wanted.kubelet,
                kubelet_flags: wanted.kubelet_flags,
                patches: Patches {
                    kubelet: wanted.patches.kubelet,
                    ..member.applied.patches.clone()
                },
                ..member.applied.clone()
            },
        })
    }
}
