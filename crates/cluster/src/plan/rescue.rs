//! Renews certificates, and mends what keeps a host from working at all. The latter needs no API server.

use super::{Round, Situation, Step, arrival, fitness};
use crate::Failure;
use crate::certificates::Term;
use crate::event::refuse_if_any;
use crate::facts::{Facts, Traces};
use crate::names::{KUBELET_CERTIFICATE, PKI};
use crate::spec::Spec;
use crate::world::{Build, World};

pub(super) fn next(spec: &Spec, build: &Build, world: &World) -> Round {
    let members = members(spec, world);
    let signer = members
        .iter()
        .find(|(_, facts)| facts.can_sign())
        .map(|(name, _)| *name);
    let each = |step: &dyn Fn(String, &Facts) -> Option<Step>| {
        Vec::from_iter(
            members
                .iter()
                .filter_map(|(host, facts)| step((*host).to_owned(), facts)),
        )
    };
    // It is the kubelet that starts a control plane again.
    let rounds = [
        each(&|host, facts| {
            has_expired(facts, |term| term.file == KUBELET_CERTIFICATE).then_some(())?;
            Some(Step::RenewKubeletCertificate {
                host,
                signer: signer?.to_owned(),
            })
        }),
        // All at once, since none comes back without a quorum.
        each(&|host, facts| {
            (facts.can_sign() && has_expired(facts, Term::is_renewable))
                .then_some(Step::RenewCertificates { host })
        }),
        each(&|host, facts| {
            facts
                .has_unfinished_change
                .then_some(Step::PutBack { host })
        }),
    ];
    // A restore cannot be finished with expired certificates.
    let restoring = members
        .iter()
        .filter(|(_, facts)| facts.restoring.is_some() && rounds[..2].iter().all(Vec::is_empty));
    let advice = "a restore was cut short; run `moorline cluster restore` again";
    refuse_if_any(
        restoring
            .map(|(host, _)| Failure::on(host, advice))
            .collect(),
    )?;
    let Some(round) = rounds.into_iter().find(|round| !round.is_empty()) else {
        return Ok(Vec::new());
    };
    let mut failures = Vec::new();
    for (host, facts) in &members {
        if has_expired(facts, |term| term.file == format!("{PKI}/ca.crt")) {
            failures.push(Failure::on(host, "the cluster's CA has expired by its clock, and kubeadm cannot replace a CA; check that clock"));
        }
        // By a wrong clock, good certificates would be replaced with ones that are not valid yet.
        failures.extend(fitness::wrong_clock(facts).map(|problem| Failure::on(host, problem)));
        failures.extend(
            fitness::to_install(build, facts)
                .into_iter()
                .map(|problem| Failure::on(host, problem)),
        );
    }
    refuse_if_any(failures)?;
    let installations = each(&|host, facts| {
        arrival::needs_installation(facts, build, false).then_some(Step::Install { host })
    });
    Ok(if installations.is_empty() {
        round
    } else {
        installations
    })
}

impl Situation<'_> {
    /// The hosts' timers do this too, so it is seldom left for an apply. It must not hold up a repair.
    pub(super) fn renewals(&self) -> Vec<Step> {
        let round = self.in_turn(|member, _| {
            let facts = member.facts;
            let is_due = facts.is_restart_due
                || facts
                    .certificates
                    .iter()
                    .any(|term| term.is_due(facts.time));
            (is_due && facts.can_sign()).then(|| Step::RenewCertificates {
                host: member.host.name.clone(),
            })
        });
        round.unwrap_or_default()
    }
}

pub(super) fn has_expired(facts: &Facts, is_meant: impl Fn(&Term) -> bool) -> bool {
    facts
        .certificates
        .iter()
        .any(|term| is_meant(term) && term.end <= facts.time)
}

/// The listed hosts that are nodes of this cluster. If it cannot be asked, its control planes must agree on a CA.
fn members<'a>(spec: &'a Spec, world: &'a World) -> Vec<(&'a str, &'a Facts)> {
    let mut authorities = Vec::from_iter(
        spec.control_planes()
            .filter_map(|host| world.facts(&host.name)?.authority.as_ref()),
    );
    authorities.dedup();
    let authority = match (&world.cluster, &authorities[..]) {
        (Ok(cluster), _) => &cluster.authority.digest,
        (Err(_), [only]) => only,
        (Err(_), _) => return Vec::new(),
    };
    let member = |name: &'a str| {
        let facts = world.facts(name)?;
        let is_own = facts.authority.as_ref() == Some(authority)
            && facts.foreignness(&spec.name, authority, name).is_none();
        (is_own && facts.traces == Traces::Node && facts.attempt.is_none()).then_some((name, facts))
    };
    spec.hosts
        .iter()
        .filter_map(|host| member(&host.name))
        .collect()
}
