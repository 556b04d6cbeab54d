//! What this node should say on its own Node.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;

use super::Roster;
use crate::key::PublicKey;
use crate::network::{DEFAULT_PORT, Endpoint, number, same_family};
use crate::node::{Announcement, NodeFacts, Preferences};

impl Announcement {
    /// What this node's Node should say. `None` until it has an address.
    pub(crate) fn own(
        roster: &Roster,
        facts: &NodeFacts,
        key: PublicKey,
        preferences: &Preferences,
    ) -> Option<Self> {
        let member = roster.own();
        let listed = member.filter(|member| member.listing.is_some());
        let published = facts.announced().map(|old| (old.key, old.generation));
        // The roster is ahead of the Node after the cluster is restored from a backup.
        let remembered = member
            .map(|member| (member.key, member.generation))
            .filter(|(_, generation)| *generation > published.map_or(0, |(_, old)| old));
        let generation = [published, remembered]
            .into_iter()
            .flatten()
            .map(|(old_key, old)| old + u64::from(old_key != key))
            .fold(1, u64::max);
        let internal = facts
            .internal_address
            .filter(|address| roster.networks.holding(*address).is_none());
        let internal =
            internal.map(|address| Endpoint::Address(SocketAddr::new(address, DEFAULT_PORT)));
        let endpoint = listed.and_then(|member| member.endpoint.clone());
        let addresses = match listed {
            Some(member) => member.addresses.clone(),
            None => choose_addresses(roster, facts),
        };
        (!addresses.is_empty()).then(|| Self {
            key,
            generation,
            endpoint: endpoint.or(preferences.endpoint.clone()).or(internal),
            addresses,
            keepalive: listed.map_or(preferences.keepalive, |member| member.keepalive),
        })
    }
}

/// An address once published is kept. A new one has the number that the node's pod subnet has in
/// the pod network, so that nodes which join together choose differently without talking. If a
/// file has given that away, it is raised by the count of all subnets, which keeps them apart.
fn choose_addresses(roster: &Roster, facts: &NodeFacts) -> Vec<IpAddr> {
    let taken: BTreeSet<_> = roster
        .peers()
        .flat_map(|(_, peer)| &peer.addresses)
        .collect();
    let published = facts.announced().into_iter().flat_map(|old| &old.addresses);
    let earlier: Vec<_> = published
        .chain(roster.own().into_iter().flat_map(|own| &own.addresses))
        .collect();
    let position = facts.pod_subnets.iter().find_map(|subnet| {
        let network = roster
            .networks
            .pod
            .iter()
            .find(|pod| pod.contains(subnet))?;
        let host_bits = u32::from(subnet.max_prefix_len() - subnet.prefix_len());
        let position_of =
            |address| (number(address) - number(network.network())).checked_shr(host_bits);
        Some((
            position_of(subnet.network())?,
            position_of(network.broadcast())?.saturating_add(1),
        ))
    });
    let choose = |mesh: &IpNet| {
        let first = number(mesh.network()) + 1;
        let count = number(mesh.broadcast())
            .checked_sub(first)
            .filter(|count| *count > 0);
        let fresh = position
            .zip(count)
            .into_iter()
            .flat_map(|((position, subnets), count)| {
                let apart = (0..count / subnets).map(move |round| round * subnets);
                apart.chain(0..count).map(move |step| {
                    address_like(mesh.addr(), first + (position % count + step) % count)
                })
            });
        let earlier = earlier.iter().map(|address| **address);
        earlier
            .filter(|address| same_family(*address, mesh.addr()) && mesh.contains(address))
            .chain(fresh)
            .find(|address| !taken.contains(address))
    };
    roster.networks.mesh.iter().filter_map(choose).collect()
}

fn address_like(family: IpAddr, number: u128) -> IpAddr {
    match (family, u32::try_from(number)) {
        (IpAddr::V4(_), Ok(number)) => Ipv4Addr::from_bits(number).into(),
        _ => Ipv6Addr::from_bits(number).into(),
    }
}
