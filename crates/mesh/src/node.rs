//! What a Node object says about its place in the mesh, and what this node says on its own.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::key::PublicKey;
use crate::network::{
    DEFAULT_PORT, Endpoint, joined, one_per_family, parse_address, parse_keepalive, parse_network,
    same_family,
};
use crate::roster::Roster;

/// Every annotation that an agent may set on its Node starts with this.
const ANNOTATION_PREFIX: &str = "moorline.dev/mesh-";

pub(crate) type Nodes = BTreeMap<String, NodeFacts>;

/// The few parts of a Node that matter here. Its conditions are not among them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NodeFacts {
    pub uid: String,
    pub created: String,
    pub pod_subnets: Vec<IpNet>,
    pub internal_address: Option<IpAddr>,
    pub announcement: Result<Option<Announcement>, String>,
}

/// A Node's mesh annotations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Announcement {
    pub key: PublicKey,
    pub generation: u64,
    pub endpoint: Option<Endpoint>,
    pub addresses: Vec<IpAddr>,
    pub keepalive: u16,
}

/// What the agent's flags say about this node, where no file does.
#[derive(Clone, Debug, Default)]
pub struct Preferences {
    pub endpoint: Option<Endpoint>,
    pub keepalive: u16,
}

impl NodeFacts {
    pub(crate) fn read(node: &Value) -> (String, Self) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let metadata = &node["metadata"];
        let subnets = node["spec"]["podCIDRs"].as_array().into_iter().flatten();
        let subnets = subnets
            .map(|subnet| parse_network(&text(subnet)))
            .collect::<Result<Vec<_>, _>>()
            .and_then(|subnets| one_per_family(subnets, IpNet::addr));
        let addresses = node["status"]["addresses"].as_array().into_iter().flatten();
        let facts = Self {
            uid: text(&metadata["uid"]),
            created: text(&metadata["creationTimestamp"]),
            internal_address: addresses
                .filter(|address| address["type"] == "InternalIP")
                .find_map(|address| address["address"].as_str()?.parse().ok()),
            announcement: match &subnets {
                Ok(_) => Announcement::read(&metadata["annotations"]),
                Err(cause) => Err(format!("spec.podCIDRs: {cause}")),
            },
            pod_subnets: subnets.unwrap_or_default(),
        };
        (text(&metadata["name"]), facts)
    }

    pub(crate) fn announced(&self) -> Option<&Announcement> {
        self.announcement.as_ref().ok()?.as_ref()
    }
}

impl Announcement {
    fn read(annotations: &Value) -> Result<Option<Self>, String> {
        let Some(key) = annotation(annotations, "public-key", str::parse::<PublicKey>)? else {
            return Ok(None);
        };
        let addresses = annotation(annotations, "address", |text| {
            let each: Result<_, _> = text.split(',').map(parse_address).collect();
            one_per_family(each?, |address| *address)
        })?;
        let generation = annotation(annotations, "key-generation", str::parse::<u32>)?;
        Ok(Some(Self {
            key,
            generation: generation.unwrap_or(1).max(1).into(),
            endpoint: annotation(annotations, "endpoint", str::parse)?,
            addresses: addresses.ok_or(format!("it has no {ANNOTATION_PREFIX}address"))?,
            keepalive: annotation(annotations, "keepalive", parse_keepalive)?.unwrap_or(0),
        }))
    }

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

    /// A merge patch that the server refuses if the Node has been replaced meanwhile.
    pub(crate) fn patch(&self, uid: &str) -> Value {
        let annotations: BTreeMap<_, _> = [
            ("public-key", Some(self.key.to_string())),
            ("key-generation", Some(self.generation.to_string())),
            ("endpoint", self.endpoint.as_ref().map(Endpoint::to_string)),
            ("address", Some(joined(&self.addresses, ","))),
            (
                "keepalive",
                (self.keepalive > 0).then(|| format!("{}s", self.keepalive)),
            ),
        ]
        .map(|(name, value)| (format!("{ANNOTATION_PREFIX}{name}"), value))
        .into();
        json!({"metadata": {"uid": uid, "annotations": annotations}})
    }
}

fn annotation<T, E: std::fmt::Display>(
    annotations: &Value,
    name: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, String> {
    let name = format!("{ANNOTATION_PREFIX}{name}");
    let parsed = annotations[&name].as_str().map(|text| parse(text.trim()));
    parsed
        .transpose()
        .map_err(|cause| format!("{name}: {cause}"))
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

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn address_like(family: IpAddr, number: u128) -> IpAddr {
    match (family, u32::try_from(number)) {
        (IpAddr::V4(_), Ok(number)) => Ipv4Addr::from_bits(number).into(),
        _ => Ipv6Addr::from_bits(number).into(),
    }
}
