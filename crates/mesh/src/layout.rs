//! What this node should look like, given the roster. A pure function.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use moorline_json::json;

use crate::firewall::Firewall;
use crate::key::PublicKey;
use crate::names::{BRIDGE, CNI_NETWORK, POLICY_GATE};
use crate::network::{DEFAULT_PORT, Endpoint, MTU_RANGE, probe_address, same_family, shifted};
use crate::roster::{Member, Roster};

/// WireGuard's headers over IPv6. An IPv4 underlay needs 60, but a peer can roam between the two.
const TUNNEL_OVERHEAD: u32 = 80;
/// Linux takes IPv6 off a link with less.
const LEAST_IPV6_MTU: u32 = 1280;
const USUAL_MTU: u32 = 1420;

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub key: PublicKey,
    pub listen_port: u16,
    pub mtu: u32,
    pub addresses: Vec<IpAddr>,
    pub peers: BTreeMap<PublicKey, Peer>,
    pub routes: BTreeSet<Route>,
    pub pod_subnets: Vec<IpNet>,
    pub firewall: Firewall,
    /// Whether a new pod must wait until NetworkPolicy is in force.
    pub awaits_policy: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Peer {
    pub name: String,
    pub endpoint: Option<SocketAddr>,
    pub allowed: BTreeSet<IpNet>,
    pub keepalive: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Route {
    /// Through the device, from this address of ours.
    Tunnel(IpNet, Option<IpAddr>),
    /// Under all others, so that nothing meant for the mesh leaves unencrypted by the default route.
    Unreachable(IpNet),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    V4,
    V6,
}

/// The address at which each endpoint is dialled. A name that has not resolved is missing.
pub(crate) type Resolved = BTreeMap<Endpoint, SocketAddr>;

impl Layout {
    /// `None` if this node is not a member.
    pub(crate) fn new(roster: &Roster, key: PublicKey, resolved: &Resolved) -> Option<Self> {
        let own = roster.own()?;
        let mut peers = BTreeMap::new();
        // Until a member has a pod subnet, the pod network may be another plugin's.
        let carries_pods = roster
            .members
            .values()
            .any(|member| !member.pod_subnets.is_empty());
        let (pods, services) = match carries_pods {
            true => (
                &roster.networks.pod[..],
                roster
                    .services
                    .as_ref()
                    .map_or(&[][..], |services| &services.networks),
            ),
            false => Default::default(),
        };
        let closed = [&roster.networks.mesh, pods].concat();
        let mut routes: BTreeSet<_> = closed.iter().copied().map(Route::Unreachable).collect();
        let addresses: Vec<_> = own
            .addresses
            .iter()
            .copied()
            .chain(own.pod_side())
            .collect();
        for (name, member) in roster.peers().filter(|(_, member)| member.key != key) {
            routes.extend(member.prefixes().map(|prefix| {
                let source = addresses
                    .iter()
                    .find(|ours| same_family(**ours, prefix.addr()));
                Route::Tunnel(prefix, source.copied())
            }));
            let keepalives = [own.keepalive, member.keepalive].into_iter();
            let peer = Peer {
                name: name.clone(),
                endpoint: member
                    .endpoint
                    .as_ref()
                    .and_then(|endpoint| match endpoint {
                        Endpoint::Address(address) => Some(*address),
                        Endpoint::Name(..) => resolved.get(endpoint).copied(),
                    }),
                allowed: member.prefixes().collect(),
                keepalive: keepalives.filter(|seconds| *seconds > 0).min().unwrap_or(0),
            };
            peers.insert(member.key, peer);
        }
        let endpoint_port = own.endpoint.as_ref().map(Endpoint::port);
        Some(Self {
            key,
            listen_port: own.listen_port.or(endpoint_port).unwrap_or(DEFAULT_PORT),
            mtu: choose_mtu(roster, None, None),
            addresses,
            peers,
            routes,
            pod_subnets: own.pod_subnets.clone(),
            firewall: Firewall::new(&roster.networks, own, &closed, services),
            awaits_policy: false,
        })
    }
}

impl Member {
    /// The first address of each pod subnet, which no pod gets. The device holds it, so that a probe
    /// can take the way that pods' packets take, even before there is a pod.
    pub(crate) fn pod_side(&self) -> impl Iterator<Item = IpAddr> {
        self.pod_subnets.iter().map(IpNet::network)
    }

    pub(crate) fn needs_probe_pod(&self) -> bool {
        self.pod_subnets
            .iter()
            .any(|subnet| probe_address(subnet).is_some())
    }

    /// The addresses of its probe pod that the probe pod of `caller` can call.
    pub(crate) fn probe_pod(&self, caller: &Self) -> Vec<IpAddr> {
        let is_in_reach = |address: &IpAddr| {
            let mut own = caller.pod_subnets.iter().filter_map(probe_address);
            !self.lacks_probe_pod && own.any(|own| same_family(own, *address))
        };
        let addresses = self.pod_subnets.iter().filter_map(probe_address);
        addresses.filter(is_in_reach).collect()
    }
}

impl Family {
    pub(crate) fn of(address: IpAddr) -> Self {
        if address.is_ipv4() {
            Self::V4
        } else {
            Self::V6
        }
    }
}

/// `underlay` is the smallest MTU on the way to any peer. While it is unknown, nothing changes.
pub(crate) fn choose_mtu(roster: &Roster, underlay: Option<u32>, current: Option<u32>) -> u32 {
    let measured = underlay.map(|mtu| mtu.saturating_sub(TUNNEL_OVERHEAD));
    let has_ipv6 = roster
        .networks
        .all()
        .any(|network| network.addr().is_ipv6());
    let least = if has_ipv6 {
        LEAST_IPV6_MTU
    } else {
        *MTU_RANGE.start()
    };
    let mtu = roster.mtu.or(measured).or(current).unwrap_or(USUAL_MTU);
    mtu.clamp(least, *MTU_RANGE.end())
}

pub(crate) fn cni_configuration(layout: &Layout) -> String {
    let ranges: Vec<_> = layout
        .pod_subnets
        .iter()
        .map(|subnet| match probe_address(subnet) {
            Some(kept) => json!([{"subnet": subnet, "rangeEnd": shifted(kept, -1)}]),
            None => json!([{"subnet": subnet}]),
        })
        .collect();
    let mut ipam = json!({"type": "host-local", "ranges": ranges});
    if layout.awaits_policy {
        // The plugin fails if it cannot read this file, and runtimes ignore what it finds there.
        ipam["resolvConf"] = POLICY_GATE.into();
    }
    let configuration = json!({
        // The plugins of Ubuntu 22.04 know no later one.
        "cniVersion": "0.4.0",
        "name": CNI_NETWORK,
        "plugins": [
            {
                "type": "bridge",
                "bridge": BRIDGE,
                "isDefaultGateway": true,
                "forceAddress": true,
                "hairpinMode": true,
                "ipMasq": false,
                "mtu": layout.mtu,
                "ipam": ipam,
            },
            {"type": "portmap", "capabilities": {"portMappings": true}},
        ],
    });
    format!("{configuration:#}\n")
}
