//! The rules of one node, given the cluster's policies and pods. A pure function.
//!
//! A pod's address leads through a map to the chains of the policies that select it, and those match
//! peers by sets that policies share. Only parsed addresses and numbers become text; whatever has a
//! user's name or label is called by a digest.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use moorline_json::json;

use super::links::links;
use super::pods::{Holder, World};
use super::ranges::{self, Range};
use super::rules::{Rules, Table, digest};
use super::spec::{Peer, Policy, Port, Protocol, Rule, Selector};
use crate::layout::Family;
use crate::names::BRIDGE;
use crate::network::{joined, probe_address, shifted};
use crate::roster::Roster;

/// How IPv6 neighbours find each other, as ARP does it for IPv4.
const NEIGHBOURS: &str = "icmpv6 type { 131, 135, 136, 143 } accept";
/// Every packet from the side that opened a connection is judged, so a new policy ends it too.
const REPLIES: [&str; 2] = ["ct direction reply accept", "ct state related accept"];
/// kube-proxy marks what it is about to masquerade, with a bit that can be set. That arrives as this node's.
const MASQUERADED: &str = "meta mark != 0 accept";

/// What the mesh knows of this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    pub node: String,
    pub subnets: Vec<IpNet>,
    pub pod_networks: Vec<IpNet>,
    /// The addresses of all members' probe pods.
    pub probes: BTreeSet<IpAddr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Egress,
    Ingress,
    /// The ingress of other nodes' pods, for what this node's pods send them.
    Onward,
}

type ByNamespace<'a> = BTreeMap<&'a str, Vec<(IpAddr, Holder<'a>)>>;

struct Compiler<'a> {
    site: &'a Site,
    world: World<'a>,
    holders: BTreeMap<IpAddr, Holder<'a>>,
    by_namespace: ByNamespace<'a>,
    /// This node's part of that.
    local: ByNamespace<'a>,
    table: Table,
}

impl Site {
    /// `None` until this node has a pod subnet.
    pub(crate) fn of(roster: &Roster) -> Option<Self> {
        let own = roster.own().filter(|own| !own.pod_subnets.is_empty())?;
        let peers = roster.peers().flat_map(|(_, peer)| peer.probe_pod(own));
        let probes = own.pod_subnets.iter().filter_map(probe_address);
        Some(Self {
            node: roster.node.clone(),
            subnets: own.pod_subnets.clone(),
            pod_networks: roster.networks.pod.clone(),
            probes: probes.chain(peers).collect(),
        })
    }

    pub(super) fn is_local(&self, address: IpAddr) -> bool {
        self.subnets.iter().any(|subnet| subnet.contains(&address))
    }

    pub(super) fn is_in_pod_network(&self, address: IpAddr) -> bool {
        let mut networks = self.pod_networks.iter();
        networks.any(|network| network.contains(&address))
    }
}

/// A cluster without policies gets no rules at all.
pub(crate) fn compile(site: &Site, world: World<'_>) -> Rules {
    if world.policies.is_empty() {
        return Rules::default();
    }
    let holders = world.holders(site);
    let (mut by_namespace, mut local) = (ByNamespace::new(), ByNamespace::new());
    for (address, holder) in &holders {
        let own = site.is_local(*address).then_some(&mut local);
        for index in own.into_iter().chain([&mut by_namespace]) {
            let pods = index.entry(holder.namespace).or_default();
            pods.push((*address, *holder));
        }
    }
    let mut compiler = Compiler {
        site,
        world,
        holders,
        by_namespace,
        local,
        table: Table::default(),
    };
    compiler.screen();
    compiler.direction(Direction::Egress, ("sources", "from_pods", 90, "saddr"));
    compiler.direction(Direction::Ingress, ("destinations", "to_pods", 91, "daddr"));
    compiler.onward();
    Rules::new(compiler.table, links(site, world))
}

impl<'a> Compiler<'a> {
    /// Drops what would reach a pod, or leave one, under an address that no rule knows it by.
    fn screen(&mut self) {
        let mut rules = Vec::from_iter(REPLIES.map(String::from));
        rules.extend([
            NEIGHBOURS.to_owned(),
            "ip daddr { 224.0.0.0/4, 255.255.255.255 } drop".to_owned(),
            "ip6 daddr { fe80::/10, ff00::/8 } drop".to_owned(),
        ]);
        for subnet in &self.site.subnets {
            let (ip, ..) = words(Family::of(subnet.addr()));
            let node = joined(node_addresses(subnet), ", ");
            rules.push(format!(
                "{ip} saddr {subnet} {ip} saddr != {{ {node} }} accept"
            ));
        }
        rules.push("drop".to_owned());
        self.table.chain("screen", rules);
        let rule = format!("iifname \"{BRIDGE}\" jump screen");
        self.table.hook("arrivals", "prerouting", -140, vec![rule]);
    }

    /// Each direction has a hook of its own, so that all must accept. They are after DNAT and before
    /// masquerade; the hook `forward` would miss what IPVS sends on.
    fn direction(
        &mut self,
        direction: Direction,
        (hook, name, priority, own): (&str, &str, i16, &str),
    ) {
        let mut entries = Vec::new();
        let mut rules = Vec::from_iter(REPLIES.map(String::from));
        rules.push(NEIGHBOURS.to_owned());
        for subnet in &self.site.subnets {
            let family = Family::of(subnet.addr());
            let (ip, kind, number) = words(family);
            entries.push(format!("{ip} {own} {subnet} jump {name}"));
            let verdicts = self.verdicts(direction, subnet);
            let map = format!("{name}{number}");
            let map = self.table.set(&map, &format!("{kind} : verdict"), verdicts);
            rules.push(format!("{ip} {own} vmap {map}"));
            // A Service may lead a pod to itself, which no policy can forbid.
            let local = self.holders.keys().filter(|at| subnet.contains(*at));
            let pairs = local.map(|address| format!("{address} . {address}"));
            let kinds = format!("{kind} . {kind}");
            let itself = self.table.set(&format!("itself{number}"), &kinds, pairs);
            rules.push(format!("{ip} saddr . {ip} daddr {itself} accept"));
            if direction == Direction::Ingress {
                rules.extend(self.probes_to_dns(subnet));
            }
        }
        if direction == Direction::Ingress {
            rules.push("fib saddr type local accept".to_owned());
        }
        // Also the end for a pod that is not known yet.
        rules.push("drop".to_owned());
        self.table.chain(name, rules);
        self.table.hook(hook, "postrouting", priority, entries);
    }

    /// A packet that only the other node dropped would leave a connection here, and whatever its
    /// destination then sent from that port would pass as a reply.
    fn onward(&mut self) {
        let mut rules = Vec::from_iter(REPLIES.map(String::from));
        rules.push(MASQUERADED.to_owned());
        for subnet in &self.site.subnets {
            let (ip, kind, number) = words(Family::of(subnet.addr()));
            let senders = self.holders.keys().filter(|at| subnet.contains(*at));
            let senders = self.table.set(
                &format!("senders{number}"),
                kind,
                senders.map(IpAddr::to_string),
            );
            let isolated = self.isolated(Direction::Onward, subnet);
            let verdicts = isolated
                .iter()
                .map(|(address, chain)| format!("{address} : jump {chain}"));
            let map = self.table.set(
                &format!("onward{number}"),
                &format!("{kind} : verdict"),
                verdicts,
            );
            rules.push(format!("{ip} saddr {senders} {ip} daddr vmap {map}"));
        }
        self.table.hook("onward", "postrouting", 92, rules);
    }

    /// The elements of the map that leads each address of this subnet to its policies.
    fn verdicts(&mut self, direction: Direction, subnet: &IpNet) -> Vec<String> {
        let isolated = self.isolated(direction, subnet);
        let pods = self.holders.range(subnet.network()..=subnet.broadcast());
        let addresses = pods
            .map(|(address, _)| *address)
            .chain(node_addresses(subnet))
            .chain(probe_address(subnet));
        let verdict = |address| match isolated.get(&address) {
            Some(chain) => format!("{address} : jump {chain}"),
            None => format!("{address} : accept"),
        };
        addresses.map(verdict).collect()
    }

    /// The pods that a policy selects, each with the chain that decides for it.
    fn isolated(&mut self, direction: Direction, subnet: &IpNet) -> BTreeMap<IpAddr, String> {
        let mut policies: BTreeMap<IpAddr, BTreeSet<String>> = BTreeMap::new();
        let mut judged: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (address, holder) in &self.holders {
            if Family::of(*address) == Family::of(subnet.addr())
                && subnet.contains(address) != (direction == Direction::Onward)
            {
                let pods = judged.entry(holder.namespace).or_default();
                pods.push((*address, holder.pod));
            }
        }
        for (id, policy) in self.world.policies {
            let Some(rules) = direction.rules(policy) else {
                continue;
            };
            let pods = judged.get(id.namespace.as_str()).into_iter().flatten();
            let selected: Vec<_> = pods
                .filter(|(_, pod)| policy.pods.matches(&pod.labels))
                .collect();
            if selected.is_empty() {
                continue;
            }
            let lines = rules.iter();
            let lines = lines.flat_map(|rule| self.lines(direction, subnet, &id.namespace, rule));
            let lines = lines.collect();
            let chain = self.shared_chain("policy", lines);
            for (address, _) in selected {
                policies.entry(*address).or_default().insert(chain.clone());
            }
        }
        let mut unions = BTreeMap::new();
        let union = |(address, chains): (IpAddr, BTreeSet<String>)| {
            let union: &String = unions.entry(chains).or_insert_with_key(|chains| {
                let jumps = chains.iter().map(|chain| format!("jump {chain}"));
                // The hooks for this node's pods have exceptions to make first.
                let end = (direction == Direction::Onward).then(|| "drop".to_owned());
                self.shared_chain("union", jumps.chain(end).collect())
            });
            (address, union.clone())
        };
        policies.into_iter().map(union).collect()
    }

    fn shared_chain(&mut self, kind: &str, rules: Vec<String>) -> String {
        let name = format!("{kind}_{}", digest(&rules.join("\n")));
        self.table.chain(&name, rules);
        name
    }

    fn lines(
        &mut self,
        direction: Direction,
        subnet: &IpNet,
        namespace: &str,
        rule: &Rule,
    ) -> Vec<String> {
        let family = Family::of(subnet.addr());
        let peers = match &rule.peers {
            Some(peers) => self.peers(direction, family, namespace, peers),
            None => vec![String::new()],
        };
        let ports = match &rule.ports {
            Some(ports) => self.ports(direction, subnet, ports),
            None => vec![String::new()],
        };
        let with_ports = |peer| ports.iter().map(move |port| format!("{peer}{port}accept"));
        peers.iter().flat_map(with_ports).collect()
    }

    /// Matches, of which any may hold. Each ends with a space.
    fn peers(
        &mut self,
        direction: Direction,
        family: Family,
        namespace: &str,
        peers: &[Peer],
    ) -> Vec<String> {
        let (mut sets, mut blocks) = (BTreeSet::new(), Vec::new());
        let is_alike = |network: &&IpNet| Family::of(network.addr()) == family;
        for peer in peers {
            match peer {
                Peer::Pods(namespaces, pods) => {
                    sets.insert(self.selected(
                        direction,
                        family,
                        namespace,
                        namespaces.as_ref(),
                        pods,
                    ));
                }
                Peer::Block(network, except) if is_alike(&network) => {
                    let holes = except.iter().map(ranges::of_network);
                    blocks.extend(ranges::without(ranges::of_network(network), holes));
                }
                Peer::Block(..) => {}
            }
        }
        // Written in full, since not every nft reads each short form of an IPv6 address.
        let address = |bits: u128| match family {
            Family::V4 => Ipv4Addr::from_bits(bits as u32).to_string(),
            Family::V6 => {
                let parts = Ipv6Addr::from_bits(bits).segments();
                joined(parts.map(|part| format!("{part:x}")), ":")
            }
        };
        sets.extend((!blocks.is_empty()).then(|| literal(blocks, address)));
        let side = match direction {
            Direction::Egress => "daddr",
            Direction::Ingress | Direction::Onward => "saddr",
        };
        let (ip, ..) = words(family);
        let matches = sets.iter().map(|set| format!("{ip} {side} {set} "));
        matches.collect()
    }

    fn selected(
        &mut self,
        direction: Direction,
        family: Family,
        own: &str,
        namespaces: Option<&Selector>,
        pods: &Selector,
    ) -> String {
        let (_, kind, number) = words(family);
        let scope = namespaces.map_or(json!(own), |selector| json!(selector));
        // Onward rules come from the whole cluster's policies, and only this node's pods can match them.
        let (word, candidates) = match direction {
            Direction::Onward => ("own", &self.local),
            _ => ("pods", &self.by_namespace),
        };
        let name = format!(
            "{word}{number}_{}",
            digest(&json!([scope, pods]).to_string())
        );
        let known = self.world.namespaces.iter();
        let matching = known
            .filter(|(_, labels)| namespaces.is_some_and(|selector| selector.matches(labels)))
            .map(|(id, _)| id.name.as_str());
        let addresses = matching
            .chain(namespaces.is_none().then_some(own))
            .filter_map(|namespace| candidates.get(namespace))
            .flatten()
            .filter(|(at, holder)| Family::of(*at) == family && pods.matches(&holder.pod.labels))
            .map(|(address, _)| address.to_string());
        self.table.set(&name, kind, addresses)
    }

    /// Matches, of which any may hold. Each ends with a space.
    fn ports(
        &mut self,
        direction: Direction,
        subnet: &IpNet,
        ports: &[(Protocol, Port)],
    ) -> Vec<String> {
        let family = Family::of(subnet.addr());
        let (ip, kind, number) = words(family);
        let mut numbered: BTreeMap<Protocol, Vec<Range>> = BTreeMap::new();
        let mut matches = Vec::new();
        for (protocol, port) in ports {
            let wanted = match port {
                Port::Named(name) => name,
                Port::Range(first, last) => {
                    let ranges = numbered.entry(*protocol).or_default();
                    ranges.push(((*first).into(), (*last).into()));
                    continue;
                }
            };
            // A name means a port of the destination, which for ingress is on this node.
            let is_local = direction == Direction::Ingress;
            let key = json!([wanted, protocol, is_local]).to_string();
            let destinations = self.holders.iter().filter(|(at, _)| {
                Family::of(**at) == family && (!is_local || subnet.contains(*at))
            });
            let pairs = destinations.flat_map(|(address, holder)| {
                let ports = holder.pod.named_ports.iter();
                ports
                    .filter(|(name, its, _)| name == wanted && its == protocol)
                    .map(move |(.., port)| format!("{address} . {port}"))
            });
            let name = format!("ports{number}_{}", digest(&key));
            let set = self
                .table
                .set(&name, &format!("{kind} . inet_service"), pairs);
            matches.push(format!("{ip} daddr . {} dport {set} ", protocol.keyword()));
        }
        matches.extend(numbered.into_iter().map(|(protocol, ranges)| {
            let ports = literal(ranges, |port| port.to_string());
            format!("{} dport {ports} ", protocol.keyword())
        }));
        matches
    }

    /// No policy can select a probe pod as a peer, and `mesh check` must reach the cluster's DNS.
    fn probes_to_dns(&mut self, subnet: &IpNet) -> Option<String> {
        let family = Family::of(subnet.addr());
        let (ip, kind, number) = words(family);
        let servers = self.by_namespace.get("kube-system")?.iter();
        let servers = servers.filter(|(address, holder)| {
            let app = holder.pod.labels.get("k8s-app");
            subnet.contains(address) && app.is_some_and(|app| app == "kube-dns")
        });
        let servers: Vec<_> = servers.map(|(address, _)| address.to_string()).collect();
        if servers.is_empty() {
            return None;
        }
        let probes = self.site.probes.iter();
        let probes = probes
            .filter(|at| Family::of(**at) == family && !self.holders.contains_key(*at))
            .map(IpAddr::to_string);
        let probes = self.table.set(&format!("probes{number}"), kind, probes);
        let servers = self.table.set(&format!("resolvers{number}"), kind, servers);
        Some(format!(
            "{ip} saddr {probes} {ip} daddr {servers} meta l4proto udp accept"
        ))
    }
}

impl Direction {
    fn rules(self, policy: &Policy) -> Option<&[Rule]> {
        match self {
            Self::Egress => policy.egress.as_deref(),
            Self::Ingress | Self::Onward => policy.ingress.as_deref(),
        }
    }
}

/// The one that the tunnel's device holds, and the pods' gateway.
fn node_addresses(subnet: &IpNet) -> [IpAddr; 2] {
    [subnet.network(), shifted(subnet.network(), 1)]
}

fn literal(ranges: Vec<Range>, text: impl Fn(u128) -> String) -> String {
    let ranges = ranges::merged(ranges).into_iter();
    let texts = ranges.map(|(first, last)| match first == last {
        true => text(first),
        false => format!("{}-{}", text(first), text(last)),
    });
    format!("{{ {} }}", joined(texts, ", "))
}

/// What nft calls its header and its addresses, and how our names end.
pub(super) fn words(family: Family) -> (&'static str, &'static str, u8) {
    match family {
        Family::V4 => ("ip", "ipv4_addr", 4),
        Family::V6 => ("ip6", "ipv6_addr", 6),
    }
}
