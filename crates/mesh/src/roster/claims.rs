//! Who holds which key and which addresses. WireGuard would silently give a prefix that is claimed
//! twice to the later peer, so no such claim may reach it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use super::Member;
use crate::key::PublicKey;
use crate::network::{Endpoint, Networks, joined, overlap};

#[derive(Default)]
pub(super) struct Claims {
    keys: BTreeMap<PublicKey, String>,
    /// Disjoint prefixes, by their first address.
    prefixes: BTreeMap<IpAddr, (IpNet, String)>,
}

impl Claims {
    pub(super) fn add(&mut self, name: &str, member: &Member) {
        self.keys.insert(member.key, name.to_owned());
        for prefix in member.prefixes() {
            self.prefixes
                .insert(prefix.network(), (prefix, name.to_owned()));
        }
    }

    pub(super) fn release(&mut self, member: &Member) {
        self.keys.remove(&member.key);
        for prefix in member.prefixes() {
            self.prefixes.remove(&prefix.network());
        }
    }

    /// A prefix that overlaps this one, and its holder.
    pub(super) fn holder(&self, prefix: &IpNet) -> Option<&(IpNet, String)> {
        let (_, nearest) = self.prefixes.range(..=prefix.broadcast()).next_back()?;
        overlap(&nearest.0, prefix).then_some(nearest)
    }

    /// Says why a member that has no claim here cannot be added.
    pub(super) fn check(&self, name: &str, member: &Member) -> Result<(), String> {
        if let Some(other) = self.keys.get(&member.key) {
            return Err(format!(
                "{name} has the same public key as {other}; each node needs a key of its own"
            ));
        }
        for prefix in member.prefixes() {
            if let Some((held, other)) = self.holder(&prefix) {
                return Err(if member.pod_subnets.contains(&prefix) {
                    format!(
                        "the pod subnet {prefix} of {name} overlaps {held} of {other}; change one"
                    )
                } else {
                    format!(
                        "{name} has the same address as {other}, {}; change one",
                        prefix.addr()
                    )
                });
            }
        }
        Ok(())
    }
}

/// Says why a member does not belong in these networks.
pub(super) fn check_fit(name: &str, member: &Member, networks: &Networks) -> Result<(), String> {
    for address in &member.addresses {
        if !networks
            .mesh
            .iter()
            .any(|network| network.contains(address))
        {
            let mesh = joined(&networks.mesh, ", ");
            return Err(format!(
                "the address {address} of {name} is outside the mesh network {mesh}; change either"
            ));
        }
    }
    for subnet in &member.pod_subnets {
        if !networks.pod.iter().any(|network| network.contains(subnet)) {
            let pod = joined(&networks.pod, ", ");
            return Err(format!(
                "the pod subnet {subnet} of {name} is outside the pod network {pod}; change either"
            ));
        }
    }
    if let Some(Endpoint::Address(endpoint)) = &member.endpoint
        && let Some(network) = networks.holding(endpoint.ip())
    {
        return Err(format!(
            "the endpoint {endpoint} of {name} is inside {network}, which the tunnel itself carries; the pod and mesh networks must not overlap the underlay"
        ));
    }
    Ok(())
}
