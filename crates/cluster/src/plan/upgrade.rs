//! Raises the version of the control planes, and of etcd. The kubelets follow when all have it.

use super::turns::Seen;
use super::{Change, Purpose, Round, Situation, Step, fitness, preparation, record_step};
use crate::Failure;
use crate::applied::{self, Applied};
use crate::names::COMPONENTS;
use crate::request::{Preparation, Reconfiguration, Upgrade};
use crate::version::Version;

const LARGEST_KUBELET_LAG: i64 = 3;
/// From an earlier 3.5, etcd 3.6 turns promoted members back into learners, and brings removed ones back.
const ETCD_BEFORE_3_6: Version = Version::new(3, 5, 32);
const FIRST_WITH_ETCD_3_6: u32 = 34;

impl Situation<'_> {
    pub(super) fn objections_to_upgrade(&self) -> Vec<Failure> {
        let wanted = self.spec.version();
        let (Some(oldest), Some(newest)) = (self.versions().min(), self.versions().max()) else {
            return Vec::new();
        };
        let refusal = match self.record.upgrade {
            _ if wanted < newest => Some(format!(
                "the cluster has {newest}, and cannot be downgraded; make the file agree"
            )),
            _ if wanted.minors_ahead_of(oldest) > 1 => Some(format!(
                "the cluster has {oldest}, and no minor version can be skipped; go to v1.{} first",
                oldest.minor + 1
            )),
            Some(begun) if begun == newest && wanted.minors_ahead_of(begun) > 0 => Some(format!(
                "the upgrade to {begun} is not finished; apply that version first"
            )),
            _ => None,
        };
        if let Some(refusal) = refusal {
            return vec![Failure::new(format!(
                "kubernetesVersion is {wanted} in the file, but {refusal}"
            ))];
        }
        let mut failures = self.objections_to_etcd();
        if oldest == wanted {
            return failures;
        }
        for (name, node) in self
            .cluster
            .nodes
            .iter()
            .filter(|(name, _)| !self.spec.is_dead(name))
        {
            let problem = match Version::parse(&node.version) {
                Some(own) if wanted.minors_ahead_of(own) > LARGEST_KUBELET_LAG => format!(
                    "its kubelet has {own}, which would be more than {LARGEST_KUBELET_LAG} minor versions behind {wanted}; upgrade that first"
                ),
                Some(own) if own.minors_ahead_of(wanted) > 0 => format!(
                    "its kubelet has {own}, which is ahead of {wanted}; install that minor version"
                ),
                _ => continue,
            };
            failures.push(Failure::on(name, problem));
        }
        let unlisted = self
            .record
            .members
            .keys()
            .filter(|name| self.spec.host(name).is_none() && self.spec.removal(name).is_none());
        failures.extend(unlisted.map(|name| {
            Failure::on(
                name,
                "it is a member, and would be left out of the upgrade; list it, or remove it",
            )
        }));
        failures.extend(self.members().filter_map(|member| {
            Some(Failure::on(
                &member.host.name,
                fitness::old_cgroups(self.spec, member.facts)?,
            ))
        }));
        failures
    }

    /// Every host has what it needs before any is changed.
    pub(super) fn upgrade_start(&self) -> Round {
        let wanted = self.spec.version();
        if self.record.upgrade.is_none() && self.versions().all(|version| version == wanted) {
            return Ok(Vec::new());
        }
        let is_begun = self.record.upgrade == Some(wanted);
        if !is_begun {
            let waits = self.waits_for(self.joined(), |host| self.unreadiness(host))?;
            if !waits.is_empty() {
                return Ok(waits);
            }
        }
        let needy = self.members().filter(|member| {
            !member.facts.has_fetched(wanted)
                && (self.lags(&member.host.name) || self.awaits_upgrade(member))
        });
        let steps = Vec::from_iter(needy.map(|member| Step::Prepare {
            host: member.host.name.clone(),
            preparation: Preparation {
                interim_etcd: self.interim_etcd(&member, Some(wanted)),
                ..preparation::of_member(self.spec, member.host, member.facts)
            },
        }));
        if is_begun || !steps.is_empty() {
            return Ok(steps);
        }
        let mut record = self.record.clone();
        record.upgrade = Some(wanted);
        Ok(vec![record_step(record, Change::Upgrade(wanted))])
    }

    /// The version that its etcd needs first, if a pin or an upgrade takes it to 3.6.
    fn interim_etcd(&self, member: &Seen<'_>, upgrade: Option<Version>) -> Option<Version> {
        let is_leaving = match self.pinned_etcd().as_deref().map(Version::parse) {
            Some(pinned) => {
                pinned.is_some_and(|pinned| pinned.minors_ahead_of(ETCD_BEFORE_3_6) > 0)
            }
            None => upgrade.is_some_and(|version| version.minor >= FIRST_WITH_ETCD_3_6),
        };
        (is_leaving && member.facts.version_of("etcd")? < ETCD_BEFORE_3_6)
            .then_some(ETCD_BEFORE_3_6)
    }

    pub(super) fn etcd_stepping_stone(&self) -> Round {
        let pinned = self.pinned_etcd();
        self.in_turn(|member, is_first| {
            let version = self.interim_etcd(member, self.record.upgrade)?;
            // With a pin, it is then still short of the file's settings.
            let etcd = if pinned.is_some() {
                String::new()
            } else {
                member.applied.wanted(self.spec, &member.facts.patches).etcd
            };
            let change = Reconfiguration {
                cri_socket: member.host.cri_socket.clone(),
                components: false,
                etcd: true,
                certificates: false,
                dns: false,
                applied: Applied {
                    etcd,
                    ..member.applied.clone()
                },
            };
            Some(self.reconfiguration(
                member,
                Purpose::Etcd(version),
                change,
                is_first && self.record.upgrade.is_none(),
            ))
        })
    }

    pub(super) fn control_plane_upgrade(&self) -> Round {
        let Some(version) = self.record.upgrade else {
            return Ok(Vec::new());
        };
        let is_first = self.cluster.version() != Some(version);
        // kubeadm does the addons with the last control plane, and that may have died instead.
        let is_left_over = (is_first
            || self
                .cluster
                .proxy_version
                .is_some_and(|proxy| proxy < version))
            && !self
                .control_planes()
                .any(|member| self.awaits_upgrade(&member));
        self.in_turn(|member, _| {
            (is_left_over || self.awaits_upgrade(member)).then(|| Step::Upgrade {
                host: member.host.name.clone(),
                upgrade: Upgrade {
                    version,
                    is_first,
                    cri_socket: member.host.cri_socket.clone(),
                    patches: applied::patches(
                        &self.spec.settings.kubeadm,
                        member.applied.is_founder,
                    ),
                    applied: Applied {
                        upgraded_to: Some(version),
                        ..member.applied.clone()
                    },
                },
            })
        })
    }

    /// A control plane that is away has not been upgraded, and no kubelet may get ahead of it.
    pub(super) fn upgrade_barrier(&self) -> Round {
        match self.record.upgrade {
            Some(_) => self.waits_for(self.spec.control_planes(), |_| None),
            None => Ok(Vec::new()),
        }
    }

    pub(super) fn upgrade_end(&self) -> Round {
        if self.record.upgrade.is_none() {
            return Ok(Vec::new());
        }
        self.waits_for(self.joined().filter(|host| self.lags(&host.name)), |_| None)?;
        let mut record = self.record.clone();
        record.upgrade = None;
        Ok(vec![record_step(record, Change::UpgradeEnded)])
    }

    /// Whether its kubelet is older than the file's version. Outside an upgrade, that is left alone.
    pub(super) fn lags(&self, host: &str) -> bool {
        let own = self
            .cluster
            .nodes
            .get(host)
            .and_then(|node| Version::parse(&node.version));
        own.is_some_and(|own| own < self.spec.version())
    }

    /// Its manifests change before kubeadm has done the rest, so its note must agree.
    fn awaits_upgrade(&self, member: &Seen<'_>) -> bool {
        let wanted = self.spec.version();
        let is_behind = COMPONENTS
            .iter()
            .any(|pod| member.facts.version_of(pod).is_some_and(|own| own < wanted));
        let has_begun =
            member.facts.has_fetched(wanted) && member.applied.upgraded_to != Some(wanted);
        member.facts.api.is_some()
            && (is_behind || has_begun || self.cluster.version() != Some(wanted))
    }

    fn objections_to_etcd(&self) -> Vec<Failure> {
        let Some(pinned) = self.pinned_etcd().as_deref().and_then(Version::parse) else {
            return Vec::new();
        };
        let refusal = |member: Seen<'_>| {
            let own = member
                .facts
                .version_of("etcd")
                .filter(|own| !(0..=1).contains(&pinned.minors_ahead_of(*own)))?;
            Some(Failure::on(
                &member.host.name,
                format!(
                    "its etcd has {own}, and imageTag in kubeadm is {pinned}; etcd goes only forward, one minor version at a time"
                ),
            ))
        };
        self.control_planes().filter_map(refusal).collect()
    }

    /// The cluster's own, and those of the control planes that were seen.
    fn versions(&self) -> impl Iterator<Item = Version> {
        let seen = self
            .world
            .hosts
            .keys()
            .filter_map(|host| self.own_facts(host));
        let running =
            seen.flat_map(|facts| COMPONENTS.iter().filter_map(|pod| facts.version_of(pod)));
        self.cluster.version().into_iter().chain(running)
    }
}
